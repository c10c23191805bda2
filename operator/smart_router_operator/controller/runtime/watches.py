"""Keeps the cache true. kopf's watches bring the news, and an audit catches what they miss.

kopf reports no deletion that happened while a watch was broken, and its own liveness endpoint
does not look at the watches.
"""

import asyncio
import logging
import threading
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from concurrent.futures import Future
from itertools import product
from typing import Any, cast

import kopf

from smart_router_operator.api import names
from smart_router_operator.controller.runtime.cache import (
    Address,
    ClusterCache,
    address_of,
    version_of,
)
from smart_router_operator.controller.state import AppKey
from smart_router_operator.kube.client import PAGE, ApiError, AsyncCluster, own_cluster
from smart_router_operator.kube.requests import Json, Kind
from smart_router_operator.kube.workloads import REFUSAL_EVENTS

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
Listener = Callable[[Kind, Json, bool], None]  # the last says whether the object was deleted
_SHUTDOWN_SECONDS = 3  # kopf gives its workers 2 s to finish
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
        deleted = {each for each in self._namespaces if await _is_deleted(self._api, each)}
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
        reason = await watch_with_kopf(_SELECTORS, list(filter(None, scopes)), self._dispatch)
        self.failure = f"its watches have stopped: {reason}"
        _log.error("%s", self.failure)
        self._must_restart.set()

    def _dispatch(self, kind: Kind, body: Json, deleted: bool) -> None:
        if kind is not Kind.EVENT:
            self.hear(kind, body, deleted=deleted)
        elif not deleted:
            self._refused(body)


async def _is_deleted(api: AsyncCluster, namespace: str) -> bool:
    """A namespace takes our Role with it, as soon as its deletion begins."""
    try:
        found = await api.get(Kind.NAMESPACE, "", namespace)
    except ApiError as error:
        if error.status != 403:
            raise
        return False  # we cannot tell, so a missing right there is still reported
    return found is None or "deletionTimestamp" in found["metadata"]


async def watch_with_kopf(
    selectors: Mapping[Kind, str], namespaces: Sequence[str], hear: Listener
) -> str:
    """Calls `hear` on this event loop until kopf gives up, and then returns its reason.

    On the main thread kopf takes the signals over, and when it gives up it waits for every task in
    the process, ours included. So it gets a thread and an event loop of its own.
    """
    loop, stop = asyncio.get_running_loop(), threading.Event()
    ended: Future[str] = Future()
    ended.set_running_or_notify_cancel()

    async def deliver(kind: Kind, event: kopf.RawEvent) -> None:
        hear(kind, cast(Json, event["object"]), event["type"] == "DELETED")

    async def on_event(*, event: kopf.RawEvent, param: Any = None, **_: Any) -> None:
        if not stop.is_set():  # waiting keeps a long list from piling up in memory
            await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(deliver(param, event), loop))

    def run() -> None:
        try:
            asyncio.run(_run_kopf(selectors, namespaces, on_event, stop))
        except Exception as error:
            ended.set_result(str(error.__cause__ or error))
        else:
            ended.set_result("they ended")

    threading.Thread(target=run, name="kopf", daemon=True).start()
    try:
        return await asyncio.wrap_future(ended)
    finally:
        stop.set()


async def _run_kopf(
    selectors: Mapping[Kind, str], namespaces: Sequence[str], on_event: Any, stop: threading.Event
) -> None:
    """Handlers of bare events make kopf write no finalizer and no annotation."""
    registry, settings = kopf.OperatorRegistry(), _kopf_settings()
    for kind in (*selectors, Kind.EVENT):
        resource = kind.api_version, kind.plural
        kopf.on.event(*resource, id=kind.plural, param=kind, registry=registry)(on_event)
        if selector := selectors.get(kind):
            settings.watching.label_selectors[resource] = selector
    settings.watching.field_selectors[Kind.EVENT.api_version, Kind.EVENT.plural] = REFUSAL_EVENTS

    kopf.on.login(registry=registry)(_login)

    async def until_stopped() -> None:
        # kopf would wait for the flag in an executor's thread, which holds up the process's exit.
        while not stop.is_set():
            await asyncio.sleep(1)

    # It warns that it will not handle signals, which is what we want.
    logging.getLogger("kopf._core.reactor.running").setLevel(logging.ERROR)
    roots = await kopf.spawn_tasks(
        registry=registry,
        settings=settings,
        standalone=True,
        identity=cast(Any, "smart-router"),  # kopf would look its UID up in /etc/passwd
        clusterwide=not namespaces,
        namespaces=namespaces,
    )
    stopped = asyncio.create_task(until_stopped())
    ended, _ = await asyncio.wait({*roots, stopped}, return_when=asyncio.FIRST_COMPLETED)
    await _shut_down(roots)
    for task in ended:
        if not task.cancelled():
            task.result()  # raises what made kopf give up


async def _login(**unused: Any) -> kopf.ConnectionInfo:
    """kopf calls this again when its token has expired."""
    cluster = own_cluster()
    scheme, _, token = next(iter(cluster.credentials().values()), "").partition(" ")
    return kopf.ConnectionInfo(
        server=cluster.host,
        ca_path=cluster.settings.ssl_ca_cert,
        insecure=not cluster.settings.verify_ssl,
        certificate_path=cluster.settings.cert_file,
        private_key_path=cluster.settings.key_file,
        scheme=scheme or None,
        token=token or None,
    )


async def _shut_down(roots: Collection[asyncio.Task[Any]]) -> None:
    """Ends every other task on this event loop.

    kopf's own shutdown can hang after a watch has failed. It cancels the other watches only once,
    and one that is in the middle of a request ignores that.
    """
    tasks = set(roots)  # these go first, because they close kopf's connections
    while tasks:
        for task in tasks:
            task.cancel()
        await asyncio.wait(tasks, timeout=_SHUTDOWN_SECONDS)
        tasks = asyncio.all_tasks() - {asyncio.current_task()}


def _kopf_settings() -> kopf.OperatorSettings:
    settings = kopf.OperatorSettings()
    settings.scanning.disabled = True  # needs cluster-wide rights
    settings.posting.enabled = False
    settings.process.ultimate_exiting_timeout = None  # a SIGKILL, which would end the webhook too
    settings.watching.chunk_size = PAGE
    settings.watching.connect_timeout = 10
    settings.watching.server_timeout = 600
    settings.watching.client_timeout = 630
    # An object's worker holds its whole body for as long as it idles.
    settings.queueing.idle_timeout = 0.1
    return settings
