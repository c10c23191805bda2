"""The store that history goes to, and whether it is taking it."""

import asyncio
import logging
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from smart_router.server.deciding.loading import describe
from smart_router.storage.backends import open_store
from smart_router.storage.store import (
    AlreadyExistsError,
    Keys,
    Store,
    StoreAddress,
    StoreCause,
    StoreError,
)

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class RecordingFault:
    cause: StoreCause
    message: str


class Destination:
    def __init__(self, token_file: Path) -> None:
        self.address: StoreAddress | None = None
        self.keys = Keys("", "")
        self.fault: RecordingFault | None = None
        self._token_file = token_file
        self._opened: tuple[StoreAddress, Store] | None = None

    async def put(self, key: str, data: bytes) -> None:
        assert self.address
        await asyncio.to_thread(self._put, self.address, key, data)

    def _put(self, address: StoreAddress, key: str, data: bytes) -> None:
        if self._opened is None or self._opened[0] != address:
            self._opened = address, open_store(address, self._token_file)
        with suppress(AlreadyExistsError):  # an earlier attempt, or another replica, wrote it
            self._opened[1].put(key, data)

    def failed(self, error: Exception) -> None:
        """The first message for a cause stands, since the operator acts on each change of it."""
        cause = error.cause if isinstance(error, StoreError) else StoreCause.DOWN
        if self.fault is None or self.fault.cause != cause:
            self.fault = RecordingFault(cause, describe(error))
            log.warning("cannot record to the store: %s", self.fault.message)

    def worked(self) -> None:
        if self.fault:
            log.info("recording to the store again")
        self.fault = None
