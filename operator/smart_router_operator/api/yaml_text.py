"""Reads the text of a YAML file that a person has edited."""

from pathlib import Path

from yaml.reader import Reader

from smart_router.errors import InputError


def read_yaml_text(path: Path) -> str:
    try:
        text = path.read_text(encoding="utf-8-sig", errors="surrogateescape")
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error
    # Bytes that are not UTF-8 have become surrogates, and UTF-16 is full of NULs.
    if Reader.NON_PRINTABLE.search(text):
        raise InputError(f"{path}: not UTF-8 text. Save it as UTF-8")
    # Editors insert tabs and no-break spaces, which YAML refuses and nobody can see.
    return text.expandtabs(2).replace("\xa0", " ")
