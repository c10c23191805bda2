"""What the operator finds out by asking: refused pods, the store's health and its own rights.

Every replica keeps these up to date, so that a new leader starts with the whole truth.
"""

import logging
import ssl
from collections import defaultdict
from collections.abc import Callable, Container, Iterable
from dataclasses import dataclass, field, replace

import aiohttp

from smart_router.storage.store import StoreAddress
from smart_router_operator.controller.state import App, AppKey, StoreFault
from smart_router_operator.kube import workloads
from smart_router_operator.kube.client import ApiError, AsyncCluster
from smart_router_operator.kube.requests import Json
from smart_router_operator.kube.workloads import RefusedWorkload

_FAILURES_BEFORE_DOWN = 3  # fewer may be a restart
_PROBE_TIMEOUT = aiohttp.ClientTimeout(total=4)
_log = logging.getLogger(__name__)


@dataclass
class Observations:
    store_fault: StoreFault | None = None
    missing_rights: tuple[str, ...] = ()
    refused: dict[AppKey, tuple[RefusedWorkload, ...]] = field(default_factory=dict)

    def added_to(self, app: App) -> App:
        return replace(
            app,
            store_fault=self.store_fault,
            missing_rights=self.missing_rights,
            refused_workloads=self.refused.get(app.key, ()),
        )


class RefusalMonitor:
    """Follows each workload with a `FailedCreate` Event until it has its pods."""

    def __init__(
        self,
        api: AsyncCluster,
        observations: Observations,
        changed: Callable[[Iterable[AppKey]], None],
    ) -> None:
        self._api, self._observations, self._changed = api, observations, changed
        self._latest: dict[str, Json] = {}  # by the workload's UID

    def hear(self, event: Json) -> None:
        if workloads.workload_of(event):
            uid = event["involvedObject"].get("uid", "")
            known = self._latest.get(uid, event)
            self._latest[uid] = max(event, known, key=workloads.happened_at)

    async def look(self, deleted_namespaces: Container[str] = ()) -> None:
        before = self._observations.refused
        began = {each.uid: each.first_at for found in before.values() for each in found}
        after: defaultdict[AppKey, tuple[RefusedWorkload, ...]] = defaultdict(tuple)
        for uid, event in list(self._latest.items()):
            namespace = event["metadata"]["namespace"]
            if namespace not in deleted_namespaces and (found := await self._refusal(event)):
                key = AppKey(namespace, found.app)
                after[key] += (replace(found, first_at=began.get(uid, found.first_at)),)
            elif self._latest[uid] is event:
                del self._latest[uid]
        self._observations.refused = dict(after)
        self._changed([key for key in {*before, *after} if before.get(key) != after.get(key)])

    async def _refusal(self, event: Json) -> RefusedWorkload | None:
        address = workloads.workload_of(event)
        workload = await self._api.get(*address) if address else None
        return workloads.refusal(event, workload) if workload else None


class StoreMonitor:
    """Asks the built-in store, since an app with no traffic would never find out."""

    def __init__(self) -> None:
        self._failures = 0
        self._fault: StoreFault | None = None

    async def look(self, store: StoreAddress) -> StoreFault | None:
        if not store.url.startswith("https://"):
            return None
        try:
            full = await _is_full(store)
        except (aiohttp.ClientError, OSError) as error:
            self._failures += 1
            if self._failures == _FAILURES_BEFORE_DOWN:
                _log.warning("the store does not answer: %r", error)
                message = f"The store at {store.url} does not answer. Check that its pod runs"
                self._fault = StoreFault("StoreDown", message)
        else:
            message = "The store's volume is full. Enlarge it, or lower history.retentionDays"
            self._failures, self._fault = 0, StoreFault("StoreFull", message) if full else None
        return self._fault


async def _is_full(store: StoreAddress) -> bool:
    tls = ssl.create_default_context(cadata=store.ca)
    async with aiohttp.ClientSession(timeout=_PROBE_TIMEOUT, raise_for_status=True) as http:
        answer = await http.get(f"{store.url.rstrip('/')}/healthz", ssl=tls)
        return bool((await answer.json()).get("full"))


def log_failure(doing: str, error: ApiError) -> None:
    hint = " (are the CRDs installed?)" if error.status == 404 else ""
    _log.warning("cannot %s%s, and will try again: %s", doing, hint, error)
