"""The variables that a command will see: its environment, and the `.env` files that it may load.

A loader leaves a variable alone once we have set it. So an address in such a file must be found
here, or the agent's calls and its key would go to the provider's public host instead.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import pairwise
from os.path import exists, isdir, relpath
from pathlib import Path

from dotenv import dotenv_values

from smart_router.errors import InputError

_FILES = (".env", ".env.local")
_OTHER_FILES = re.compile(r"\.env[.-](?!example|sample|template|dist).+|.+\.env")
_FILE_FLAGS = ("--env-file", "--env-file-if-exists")  # of node, uv, bun and deno


@dataclass(frozen=True)
class Settings:
    environment: Mapping[str, str]
    files: Mapping[str, Mapping[str, str]]  # by each file's name

    def read(self, variable: str) -> str:
        if variable in self.environment:
            return self.environment[variable]
        holders = self.files_with(variable)
        values = {self.files[name][variable] for name in holders}
        if len(values) > 1:
            raise InputError(
                f"{' and '.join(holders)} give {variable} different values. "
                "Set the one that your agent uses in the environment."
            )
        return values.pop() if values else ""

    def files_with(self, variable: str) -> list[str]:
        return [name for name, values in self.files.items() if variable in values]

    def holding(self, url: str) -> list[str]:
        sources = self.environment, *self.files.values()
        found = (name for each in sources for name, it in each.items() if it.rstrip("/") == url)
        return list(dict.fromkeys(found))


def settings_of(command: Sequence[str], environment: Mapping[str, str]) -> Settings:
    paths = dict.fromkeys(path.absolute() for path in _env_files(command))
    return Settings(dict(environment), {relpath(path): _read(path) for path in paths})


def others_in_this_folder() -> Settings:
    """Files such as `.env.development`, which only the agent's own code may choose to load."""
    files = {}
    for path in sorted(Path().glob("*.env*")):
        if _OTHER_FILES.fullmatch(path.name) and path.is_file():
            with suppress(InputError, OSError):  # it may be encrypted, or someone else's
                files[path.name] = _read(path)
    return Settings({}, files)


def _env_files(command: Sequence[str]) -> Iterator[Path]:
    """Those that the command names, and the nearest to this folder and to the command's files."""
    words = [part for word in command for part in word.split("=", 1)]
    yield from (Path(w) for flag, w in pairwise(words) if flag in _FILE_FLAGS and _is_file(w))
    for start in (Path(word).absolute() for word in [".", *command] if exists(word)):  # noqa: PTH110
        for folder in [start, *start.parents]:
            if found := [folder / name for name in _FILES if _is_file(folder / name)]:
                yield from found
                break


def _is_file(path: str | Path) -> bool:
    """A password manager may serve `.env` through a pipe, and a virtualenv may have that name."""
    return exists(path) and not isdir(path)  # noqa: PTH110, PTH112 - a long word makes Path raise


def _read(path: Path) -> dict[str, str]:
    try:
        with path.open(encoding="utf-8-sig") as text:
            values = dotenv_values(stream=text)
    except UnicodeError as error:
        raise InputError(f"{relpath(path)} is not UTF-8 text, so save it as that") from error
    return {name: value for name, value in values.items() if value}
