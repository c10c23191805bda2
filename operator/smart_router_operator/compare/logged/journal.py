"""What has been paid for so far, so that the same command goes on where it was stopped."""

import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from pydantic import ValidationError

from smart_router.engine.conversation import digest_of
from smart_router.protocol import Rehearsal, Wire


class Rehearsed(Wire):
    rehearsal: Rehearsal  # its id is the step's key
    routed_tools: list[str]


class Journal:
    """It holds labels, counts and tools' names. It goes when the run is whole."""

    def __init__(self, upstream: str, keys: Sequence[str]) -> None:
        cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
        self._path = cache / "smart-router" / f"compare-{digest_of(upstream, *keys)}.jsonl"
        self._path.parent.mkdir(parents=True, exist_ok=True)
        self.done: dict[str, Rehearsed] = {}
        for line in self._path.read_bytes().splitlines() if self._path.exists() else ():
            with suppress(ValidationError):  # a line that was cut short
                entry = Rehearsed.model_validate_json(line)
                self.done[entry.rehearsal.id] = entry

    def add(self, entry: Rehearsed) -> None:
        self.done[entry.rehearsal.id] = entry
        with self._path.open("a", encoding="utf-8") as file:
            file.write(f"\n{entry.model_dump_json()}")

    def discard(self) -> None:
        self._path.unlink(missing_ok=True)
