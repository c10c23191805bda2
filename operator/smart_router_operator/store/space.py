"""The room on the store's volume: whether a write fits, and what can be removed.

Sidecars are stopped a little short of both limits, so that history never crowds out the Jobs that
train on it and prune it. What each namespace holds is tallied as it writes and deletes, and counted
afresh from the disk now and then.
"""

import asyncio
import logging
import re
import shutil
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from pydantic import ByteSize, TypeAdapter

from smart_router.errors import InputError
from smart_router.limits import MIB
from smart_router.storage.directory import FULL_MESSAGE, DirectoryStore
from smart_router.storage.store import Keys, StoreError, StoreFullError, StoreQuotaError
from smart_router_operator.kube.client import ApiError, AsyncCluster
from smart_router_operator.kube.requests import Kind
from smart_router_operator.store.callers import Caller

_MAX_RESERVE_BYTES = 256 * MIB
_BLOCK_BYTES = 4096  # what even the smallest object takes of the disk
_USUAL_WRITE_BYTES = 64 * 1024
_MARKERS = ".deleted"
_NAMESPACE = re.compile(r"[a-z0-9][a-z0-9-]{0,62}")  # not lost+found, nor a folder of ours
_DAY_SECONDS = 86_400
_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class NamespaceQuota:
    amount: float = 0.8
    is_share: bool = True  # of the volume; otherwise the amount is in bytes

    @classmethod
    def parse(cls, text: str) -> Self:
        with suppress(ValueError):
            if not text.endswith("%"):
                unit = "" if text.endswith("B") else "B"  # Kubernetes writes 2Gi for 2GiB
                if size := TypeAdapter(ByteSize).validate_python(text + unit):
                    return cls(size, is_share=False)
            elif 0 < (percent := float(text[:-1])) <= 100:
                return cls(percent / 100)
        raise InputError(
            f"--namespace-quota takes a share such as 80% or a size such as 2Gi, not {text!r}"
        )

    def bytes_of(self, volume_bytes: int) -> int:
        return int(self.amount * volume_bytes if self.is_share else self.amount)


class Space:
    def __init__(self, root: Path, quota: NamespaceQuota) -> None:
        self._root = root
        self._quota = quota
        self._held: Counter[str] = Counter()

    def is_full(self) -> bool:
        """Whether the volume is too full for history."""
        volume = shutil.disk_usage(self._root)
        return volume.free - _USUAL_WRITE_BYTES < _reserve(volume.total)

    @contextmanager
    def taking(self, caller: Caller, size: int) -> Iterator[None]:
        """Counts a write from its start, so that many at once cannot pass the quota together."""
        volume, namespace = shutil.disk_usage(self._root), caller.namespace
        if volume.free - size < (_reserve(volume.total) if caller.is_sidecar else 0):
            raise StoreFullError(FULL_MESSAGE)
        quota, taken = self._quota.bytes_of(volume.total), _on_disk(size)
        if self._held[namespace] + taken > quota - (_reserve(quota) if caller.is_sidecar else 0):
            raise StoreQuotaError(
                f"the namespace {namespace} has filled its quota of {quota / MIB:,.1f} MiB in the "
                "store: raise the chart's store.namespaceQuota, or lower history.retentionDays"
            )
        self._held[namespace] += taken
        try:
            yield
        except BaseException:
            self._held[namespace] -= taken
            raise

    def give_back(self, namespace: str, size: int) -> None:
        self._held[namespace] -= _on_disk(size)

    async def recount(self, namespace: str) -> None:
        before = self._held[namespace]
        entries = DirectoryStore(self._root).scan(namespace)
        found = await asyncio.to_thread(sum, (_on_disk(entry.size) for entry in entries))
        self._held[namespace] += found - before  # keeps what was written meanwhile


def _reserve(limit: int) -> int:
    """The part of a limit that only Jobs may use."""
    return min(limit // 10, _MAX_RESERVE_BYTES)


def _on_disk(size: int) -> int:
    return (size // _BLOCK_BYTES + 1) * _BLOCK_BYTES


class Sweeper:
    """Removes the data of deleted namespaces, which no Job is left to prune.

    The first sweep that finds a namespace gone leaves a marker, whose age survives our restarts.
    An app's data goes once the marker is older than the app's retention period. If the API server
    is silent, nothing is removed.
    """

    def __init__(self, root: Path, api: AsyncCluster, space: Space, default_days: float) -> None:
        self._root = root
        self._api = api
        self._space = space
        self._default_days = default_days

    async def run(self, pause_seconds: float) -> None:
        while True:
            for folder in self._root.iterdir():
                if _NAMESPACE.fullmatch(folder.name) and folder.is_dir():
                    await self._sweep(folder.name)
            await asyncio.sleep(pause_seconds)

    async def _sweep(self, namespace: str) -> None:
        marker = self._root / _MARKERS / namespace
        try:
            await self._space.recount(namespace)
            if await self._api.get(Kind.NAMESPACE, "", namespace) is not None:
                marker.unlink(missing_ok=True)
            elif marker.exists():
                await asyncio.to_thread(self._remove_expired, namespace, marker)
                await self._space.recount(namespace)
            else:
                marker.parent.mkdir(exist_ok=True)
                marker.touch()
                _log.info("the namespace %s is gone; its retention period starts now", namespace)
        except (ApiError, StoreError, OSError) as error:
            _log.warning("cannot sweep the namespace %s: %s", namespace, error)

    def _remove_expired(self, namespace: str, marker: Path) -> None:
        days_gone = (time.time() - marker.stat().st_mtime) / _DAY_SECONDS
        folder = self._root / namespace
        for app in list(folder.iterdir()):
            keys = Keys(namespace, app.name)
            if self._is_ours(app, keys) and days_gone > self._retention_days(keys):
                shutil.rmtree(app)
                _log.info("removed %s/%s, whose namespace is gone", namespace, app.name)
        if not any(folder.iterdir()):
            marker.unlink()
            folder.rmdir()

    def _is_ours(self, app: Path, keys: Keys) -> bool:
        """A user's own claim may hold other data, in folders whose names could be namespaces'."""
        kinds = keys.artifacts, keys.history, keys.catalogs, keys.reports, keys.ledger
        known = {self._root / prefix for prefix in (*kinds, keys.retention, keys.budget)}
        return app.is_dir() and known.issuperset(app.iterdir())

    def _retention_days(self, keys: Keys) -> float:
        notes = DirectoryStore(self._root).entries(keys.retention)
        names = (note.key.removeprefix(keys.retention) for note in notes)
        return max((int(name) for name in names if name.isdigit()), default=self._default_days)
