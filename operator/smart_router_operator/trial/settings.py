"""The variables that a command will see: its environment, and the `.env` files that it may load.

A loader leaves a variable alone once we have set it. So an address in such a file must be found
here, or the agent's calls and its key would go to the provider's public host instead.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from io import StringIO
from itertools import pairwise
from os.path import exists, isdir, isfile, relpath
from pathlib import Path

from dotenv import dotenv_values

from smart_router.errors import InputError

_FILES = (".env", ".env.local")
_OTHER_FILES = re.compile(r"\.env[.-](?!example|sample|template|dist).+|.*\.env")
_ADDRESS = re.compile(r"""^[^#\n]*?\b(\w+)["']?[ \t]*[=:][ \t]*["'`]?(https?://[^\s"'`]+)""", re.M)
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


def possible_addresses(settings: Settings) -> dict[str, dict[str, str]]:
    """By file, what only some loaders would find: in `.env.development`, or in another spelling."""
    nearby = (path for folder in ("", "*/") for path in sorted(Path().glob(f"{folder}*.env*")))
    others = (str(path) for path in nearby if _OTHER_FILES.fullmatch(path.name))
    files = {}
    for file in filter(isfile, [*settings.files, *others]):
        with suppress(OSError):  # it may be someone else's
            text = Path(file).read_text(encoding="utf-8-sig", errors="replace")
            files[file] = {name.upper(): url for name, url in _ADDRESS.findall(text)}
    return files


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
    """As in Node's loaders, a comment in another encoding does no harm."""
    text = path.read_text(encoding="utf-8-sig", errors="replace")
    if "\0" in text:
        raise InputError(f"{relpath(path)} is not UTF-8 text, so save it as that")
    return {name: value for name, value in dotenv_values(stream=StringIO(text)).items() if value}
