"""The folder that runs of `try` add to."""

import json
import shutil
from datetime import datetime
from pathlib import Path

from smart_router.errors import InputError
from smart_router.protocol import Session
from smart_router.storage.directory import DirectoryStore
from smart_router.storage.store import Keys
from smart_router_operator.api.orders import HistorySource
from smart_router_operator.history.sources import load_history, recorded_catalogs, union
from smart_router_operator.store.transfer import CATALOG_FILE, RECEIPT_FILE

KEYS = Keys("default", "default")
_REPLACED = (CATALOG_FILE, "report.html", "report.json")
EVERY_DAY = 365 * 100


def catalog_in(path: Path) -> Path:
    """A folder that `try` or `pull` wrote stands for its catalogue."""
    is_ours = Folder(path).is_ours or (path / RECEIPT_FILE).is_file()
    return path / CATALOG_FILE if is_ours else path


class Folder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.history = path / "history"
        self._store = DirectoryStore(self.history)

    @property
    def is_ours(self) -> bool:
        return (self.history / KEYS.history).is_dir()

    def prepare(self) -> None:
        if self.path.exists() and not self.path.is_dir():
            raise InputError(f"{self.path} is a file; --out takes a folder")
        for file in (self.path / name for name in _REPLACED):
            if file.exists() and not self.is_ours:
                raise InputError(f"{file} is not from an earlier `try`; choose another --out")
        is_new = not self.path.exists()
        (self.history / KEYS.history).mkdir(parents=True, exist_ok=True)
        # Each run has a budget of its own. An earlier one holds shares that it never spent.
        shutil.rmtree(self.history / KEYS.budget, ignore_errors=True)
        if is_new:  # the history holds users' words
            (self.path / ".gitignore").write_text("*\n")

    def objects(self) -> int:
        """How many files the history has. It only ever gains them."""
        return len(self._store.entries(KEYS.history))

    def sessions(self) -> list[Session]:
        return load_history([HistorySource(recorded_days=EVERY_DAY)], self._store, KEYS)

    def sessions_since(self, began: datetime) -> list[Session]:
        return [each for each in self.sessions() if (each.ended or each.time or began) >= began]

    def write_tools(self) -> None:
        tools = union(recorded_catalogs(self._store, KEYS, EVERY_DAY))
        declarations = [tool.model_dump(exclude_none=True) for tool in tools]
        (self.path / CATALOG_FILE).write_text(json.dumps(declarations, indent=2) + "\n")
