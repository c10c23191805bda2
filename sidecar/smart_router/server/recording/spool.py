"""Holds history in bounded memory until the store has it, and records the catalogues in use.

While the store is down or full, everything waits and is tried again. An object that the store
refuses is different: it steps aside so that the others can go, and is soon given up.
"""

import asyncio
import logging
import time
import uuid
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import lru_cache, partial

from smart_router.backoff import Backoff
from smart_router.errors import describe
from smart_router.limits import MIB
from smart_router.protocol import CatalogRequest, Session, short_hash
from smart_router.server.deciding.catalogs import PostedCatalog, PostedCatalogs
from smart_router.server.deciding.policy import Policy
from smart_router.server.metrics import SidecarMetrics
from smart_router.server.options import SidecarOptions
from smart_router.server.recording.privacy import Privacy
from smart_router.server.vitals import Vitals
from smart_router.storage import history
from smart_router.storage.backends import open_store
from smart_router.storage.store import (
    AlreadyExistsError,
    Keys,
    StoreAddress,
    StoreCause,
    StoreError,
    StoreRefusedError,
)

log = logging.getLogger(__name__)

CAPACITY_BYTES = 16 * MIB
_LONGEST_LINE_BYTES = 4 * MIB
_BATCH_BYTES = 1 * MIB
_SHORTEST_PAUSE_SECONDS = 1.0
_FIRST_RETRY_SECONDS = 0.5
_LONGEST_RETRY_SECONDS = 30
_LAST_FLUSH_SECONDS = 8
# How many flush periods a refused batch waits before each further attempt. A new IAM grant can take
# some minutes to work.
_PERIODS_AFTER_REFUSAL = (1, 10)


@dataclass(frozen=True)
class RecordingFault:
    cause: StoreCause
    message: str


@dataclass(eq=False)
class _Batch:
    """Keeps its key over retries, so a write whose answer was lost is not stored twice."""

    key: str
    lines: list[bytes]
    refusals: int = 0
    due: float = 0


class Spool:
    def __init__(
        self,
        options: SidecarOptions,
        catalogs: PostedCatalogs,
        metrics: SidecarMetrics,
        vitals: Vitals,
    ) -> None:
        self.privacy = Privacy()
        self.fault: RecordingFault | None = None
        self._flush_seconds = options.flush_seconds
        self._catalogs = catalogs
        self._metrics = metrics
        self._vitals = vitals
        self._address: StoreAddress | None = None
        self._keys = Keys("", "")
        self._open = lru_cache(1)(partial(open_store, token_file=options.token_file))
        self._lines: deque[bytes] = deque()  # JSON, which is several times smaller than models
        self._batches: list[_Batch] = []
        self._bytes = 0
        self._unbatched = 0  # the part of those bytes that is in `_lines`
        self._due = asyncio.Event()
        metrics.spool_depth.set_function(lambda: vitals.waiting)
        metrics.watch_recording(lambda: self.fault.cause if self.fault else None)

    def aim(self, policy: Policy) -> None:
        """The last store stays the target when the rollout goes away, so what waits is not lost."""
        rollout = policy.rollout
        self.privacy.follow(rollout)
        if rollout.store is not None:
            self._address, self._keys = rollout.store, Keys(rollout.namespace, rollout.app)

    def add(self, part: Session) -> None:
        if self._address is None:
            return
        dated = part.model_copy(update={"time": part.time or datetime.now(UTC)})
        kept = self.privacy.storable(dated)
        line = kept.model_dump_json(exclude_defaults=True).encode()
        if len(line) > min(CAPACITY_BYTES - self._bytes, _LONGEST_LINE_BYTES):
            self._count_dropped(1)
            return
        self._lines.append(line)
        self._bytes += len(line)
        self._vitals.waiting += 1
        self._unbatched += len(line)
        if self._unbatched >= _BATCH_BYTES:
            self._due.set()

    def note_use(self, catalog: PostedCatalog) -> None:
        today = datetime.now(UTC).date()
        if catalog.used_on != today:
            catalog.used_on = today
            self._due.set()

    async def run(self) -> None:
        """The first sessions show in the store at once; steady traffic makes few objects."""
        pauses = Backoff(_SHORTEST_PAUSE_SECONDS, self._flush_seconds)
        while True:
            with suppress(TimeoutError):
                async with asyncio.timeout(pauses.next()):
                    await self._due.wait()
            if not self._vitals.waiting:
                pauses.reset()
            await self._flush_until_it_works()

    async def close(self) -> None:
        for batch in self._batches:
            batch.due = 0
        with suppress(TimeoutError):
            async with asyncio.timeout(_LAST_FLUSH_SECONDS):
                await self._flush_until_it_works()
        if left := self._vitals.waiting:
            log.error("stopping with %d session parts that the store never took", left)

    async def _flush_until_it_works(self) -> None:
        pauses = Backoff(_FIRST_RETRY_SECONDS, _LONGEST_RETRY_SECONDS)
        while self._address:
            self._due.clear()
            try:
                await self._write_history()
                await self._write_catalogs()
                return
            except Exception as error:  # the store is down or full
                self._failed(error)
            await asyncio.sleep(pauses.next())
        self._due.clear()

    async def _write_history(self) -> None:
        for batch in [each for each in self._batches if each.due <= time.monotonic()]:
            await self._write(batch)
        # What arrives meanwhile waits, or a busy app would write tiny objects.
        waiting = len(self._lines)
        while waiting > 0:
            batch = self._next_batch()
            await self._write(batch)
            waiting -= len(batch.lines)

    def _next_batch(self) -> _Batch:
        lines, size = [], 0
        while self._lines and size < _BATCH_BYTES:
            lines.append(self._lines.popleft())
            size += len(lines[-1])
        now = datetime.now(UTC)
        key = history.history_key(self._keys, now, f"{now:%H%M%S}-{uuid.uuid4().hex}")
        self._batches.append(_Batch(key, lines))
        self._unbatched -= size
        return self._batches[-1]

    async def _write(self, batch: _Batch) -> None:
        try:
            sessions = map(Session.model_validate_json, batch.lines)
            await asyncio.to_thread(self._put, batch.key, partial(history.encode, sessions))
        except StoreRefusedError as error:
            self._failed(error)
            if batch.refusals < len(_PERIODS_AFTER_REFUSAL):
                pause = self._flush_seconds * _PERIODS_AFTER_REFUSAL[batch.refusals]
                batch.refusals, batch.due = batch.refusals + 1, time.monotonic() + pause
                return
            self._count_dropped(len(batch.lines))
        else:
            self._metrics.history_written.inc(len(batch.lines))
            if self.fault and self.fault.cause is StoreCause.REFUSED:
                for catalog in self._catalogs.all():  # they were probably refused as well
                    catalog.recorded_on = None
            self._worked()
        self._batches.remove(batch)
        self._bytes -= sum(map(len, batch.lines))
        self._vitals.waiting -= len(batch.lines)

    async def _write_catalogs(self) -> None:
        # One at a time, so that a slow store keeps no forgotten catalogue in memory.
        for _ in range(len(self._catalogs.all())):
            unrecorded = (it for it in self._catalogs.all() if it.used_on != it.recorded_on)
            if (catalog := next(unrecorded, None)) is None:
                return
            day, name = catalog.used_on, short_hash(catalog.digest + catalog.agent)
            key = f"{self._keys.catalogs}{day}/{name}.json"
            try:
                await asyncio.to_thread(self._put, key, partial(_describe_catalog, catalog))
                self._worked()
            except StoreRefusedError as error:
                # Cloud Storage may say this when another replica has written the same catalogue.
                # If it refuses everything, the history will show that.
                log.info("a catalogue was not recorded: %s", describe(error))
            catalog.recorded_on = day

    def _put(self, key: str, encode: Callable[[], bytes]) -> None:
        """It blocks, and so does opening a store."""
        assert self._address
        with suppress(AlreadyExistsError):  # an earlier attempt, or another replica, wrote it
            self._open(self._address).put(key, encode())

    def _failed(self, error: Exception) -> None:
        """The first message for a cause stands, since the operator acts on each change of it."""
        self._metrics.store_errors.inc()
        cause = error.cause if isinstance(error, StoreError) else StoreCause.DOWN
        if self.fault is None or self.fault.cause != cause:
            self.fault = RecordingFault(cause, describe(error))
            log.warning("cannot record to the store: %s", self.fault.message)

    def _worked(self) -> None:
        if self.fault:
            log.info("recording to the store again")
        self.fault = None

    def _count_dropped(self, parts: int) -> None:
        self._metrics.history_dropped.inc(parts)
        self._vitals.dropped += parts


def _describe_catalog(catalog: PostedCatalog) -> bytes:
    record = CatalogRequest(agent=catalog.agent, tools=catalog.tools)
    return record.model_dump_json(exclude_none=True).encode()
