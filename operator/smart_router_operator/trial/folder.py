"""The folder that runs of `try` add to."""

import json
from pathlib import Path

from smart_router.errors import InputError
from smart_router.protocol import Session, Tool
from smart_router.storage.directory import DirectoryStore
from smart_router.storage.store import Keys
from smart_router_operator.api.orders import HistorySource
from smart_router_operator.history.sources import load_history, recorded_catalogs, union

KEYS = Keys("default", "default")
_REPLACED = ("tools.json", "report.html", "report.json")
_EVERY_DAY = 365 * 100


class Folder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.history = path / "history"
        self._store = DirectoryStore(self.history)

    def prepare(self) -> None:
        ours = self.history / KEYS.history
        if self.path.exists() and not self.path.is_dir():
            raise InputError(f"{self.path} is a file; --out takes a folder")
        for file in (self.path / name for name in _REPLACED):
            if file.exists() and not ours.is_dir():
                raise InputError(f"{file} is not from an earlier `try`; choose another --out")
        is_new = not self.path.exists()
        ours.mkdir(parents=True, exist_ok=True)
        if is_new:  # the history holds users' words
            (self.path / ".gitignore").write_text("*\n")

    def objects(self) -> int:
        """How many files the history has. It only ever gains them."""
        return len(self._store.entries(KEYS.history))

    def sessions(self) -> list[Session]:
        return load_history([HistorySource(recorded_days=_EVERY_DAY)], self._store, KEYS)

    def catalogs(self) -> dict[str, list[Tool]]:
        """Each agent's tools."""
        return recorded_catalogs(self._store, KEYS, _EVERY_DAY)

    def write_tools(self) -> None:
        declarations = [tool.model_dump(exclude_none=True) for tool in union(self.catalogs())]
        (self.path / "tools.json").write_text(json.dumps(declarations, indent=2) + "\n")
