"""Removes the data of deleted namespaces, which no Job is left to prune.

The first sweep that finds a namespace gone leaves a marker, whose age then survives our restarts.
Each app's data goes once the marker is older than the app's retention period. A namespace that
comes back before then has all of its data again. If the API server is silent, nothing is removed.
"""

import asyncio
import logging
import re
import shutil
import time
from pathlib import Path

from smart_router.storage.directory import DirectoryStore
from smart_router.storage.store import Keys, StoreError
from smart_router_operator.kube.client import ApiError, AsyncCluster
from smart_router_operator.kube.requests import Kind
from smart_router_operator.store.space import Space

_MARKERS = ".deleted"
_NAMESPACE = re.compile(r"[a-z0-9][a-z0-9-]{0,62}")  # not lost+found, nor a folder of ours
_DAY_SECONDS = 86_400
_log = logging.getLogger(__name__)


class Sweeper:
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
