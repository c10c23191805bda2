"""Keeps the cache true. kopf's watches bring the news, and an audit catches what they miss.

kopf reports no deletion that happened while a watch was broken, and its own liveness endpoint
does not look at the watches.
"""

import asyncio
import logging
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from itertools import product

from smart_router_operator.api import names
from smart_router_operator.controller.runtime import kopf_thread
from smart_router_operator.controller.runtime.cache import (
    Address,
    ClusterCache,
    address_of,
    version_of,
)
from smart_router_operator.controller.state import AppKey
from smart_router_operator.kube.client import AsyncCluster
from smart_router_operator.kube.requests import Json, Kind
from smart_router_operator.kube.rights import is_deleted

_OURS = f"{names.MANAGED_LABEL}={names.MANAGER},{names.APP_LABEL}"
_SELECTORS = {
    Kind.GENERATION: "",
    Kind.HOLDOUT: "",
    Kind.CONFIG_MAP: _OURS,
    Kind.JOB: _OURS,
    Kind.CRON_JOB: _OURS,
    Kind.POD: names.APP_LABEL,
    Kind.LIMIT_RANGE: "",
    Kind.RESOURCE_QUOTA: "",
}
_STRIKES = 3  # kopf reconnects a quiet watch after 70 s, which may cost it two audits
_log = logging.getLogger(__name__)


class Watches:
    def __init__(
        self,
        api: AsyncCluster,
        cache: ClusterCache,
        namespaces: Sequence[str],
        changed: Callable[[Iterable[AppKey]], None],
        refused: Callable[[Json], None] = lambda event: None,
    ) -> None:
        """`refused` is given each `FailedCreate` Event."""
        self.failure: str | None = None  # from when kopf gives up until it runs again
        self.deleted: set[str] = set()  # of `namespaces`
        self._must_restart = asyncio.Event()
        self._refused = refused
        self._api, self._cache, self._namespaces, self._changed = api, cache, namespaces, changed
        # For each watch, the audits that have found it behind since it last said anything.
        self._strikes: Counter[tuple[Kind, str | None]] = Counter()

    @property
    def stalled(self) -> list[str]:
        return [kind.plural for (kind, _), count in self._strikes.items() if count >= _STRIKES]

    def hear(self, kind: Kind, body: Json, *, deleted: bool) -> None:
        namespace = body["metadata"]["namespace"] if self._namespaces else None
        self._strikes.pop((kind, namespace), None)
        self._changed(self._cache.put(kind, body, deleted=deleted))

    async def rescope(self) -> None:
        """Leaves out the namespaces that have been deleted, and takes back those that return."""
        deleted = {each for each in self._namespaces if await is_deleted(self._api, each)}
        for each in deleted - self.deleted:
            _log.warning("the namespace %s has been deleted; remove it from watchNamespaces", each)
        if deleted != self.deleted:
            self.deleted = deleted
            self._must_restart.set()

    def scopes(self) -> Sequence[str | None]:
        """None is the whole cluster."""
        if not self._namespaces:
            return [None]
        return [each for each in self._namespaces if each not in self.deleted]

    async def load(self) -> None:
        """Fills the cache. Acting on a part of an app could revive what was withdrawn."""
        await self.rescope()
        self._must_restart.clear()
        for kind, gone in product(_SELECTORS, self.deleted):
            self._strikes.pop((kind, gone), None)
            for address in self._cache.versions(kind):
                if address.namespace == gone:
                    self._changed(self._cache.forget(address))
        changed: set[AppKey] = set()
        for kind in _SELECTORS:
            for namespace in self.scopes():
                changed |= await self._fetch(kind, namespace)
        self._changed(changed)

    async def audit(self, grace_seconds: float) -> None:
        """`grace_seconds` is how long an event may be on its way."""
        before = {kind: self._cache.versions(kind) for kind in _SELECTORS}
        listed = {
            (kind, namespace): await self._versions(kind, namespace)
            for kind in _SELECTORS
            for namespace in self.scopes()
        }
        await asyncio.sleep(grace_seconds)
        for (kind, namespace), versions in listed.items():
            gone = [
                address
                for address, version in before[kind].items()
                if namespace in (None, address.namespace)
                and address not in versions
                and self._cache.version(address) == version
            ]
            ghosts = {app for address in gone for app in self._cache.forget(address)}
            self._changed(ghosts)
            behind = any(self._cache.version(at) < version for at, version in versions.items())
            if ghosts or behind:
                _log.warning("the watch on %s has missed a change", kind.plural)
                self._strikes[kind, namespace] += 1
            if behind:
                self._changed(await self._fetch(kind, namespace))

    async def _versions(self, kind: Kind, namespace: str | None) -> dict[Address, int]:
        found = self._api.each(kind, namespace, only_metadata=True, labelSelector=_SELECTORS[kind])
        return {address_of(kind, body): version_of(body) async for body in found}

    async def _fetch(self, kind: Kind, namespace: str | None) -> set[AppKey]:
        changed = set()
        async for body in self._api.each(kind, namespace, labelSelector=_SELECTORS[kind]):
            changed |= self._cache.put(kind, body)
        return changed

    async def run(self) -> None:
        """Until kopf gives up, or the scopes change. One forbidden watch ends all of kopf's."""
        self.failure = None
        async with asyncio.TaskGroup() as group:
            watching = group.create_task(self._watch())
            await self._must_restart.wait()
            watching.cancel()

    async def _watch(self) -> None:
        if not (scopes := self.scopes()):
            return  # given no namespace, kopf would watch the whole cluster
        reason = await kopf_thread.watch(_SELECTORS, list(filter(None, scopes)), self._dispatch)
        self.failure = f"its watches have stopped: {reason}"
        _log.error("%s", self.failure)
        self._must_restart.set()

    def _dispatch(self, kind: Kind, body: Json, deleted: bool) -> None:
        if kind is not Kind.EVENT:
            self.hear(kind, body, deleted=deleted)
        elif not deleted:
            self._refused(body)
