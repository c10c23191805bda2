"""What the operator finds out by asking: refused pods, the store's health and its own rights.

Every replica keeps these up to date, so that a new leader starts with the whole truth.
"""

import logging
import ssl
from collections import defaultdict
from collections.abc import Callable, Container, Iterable, Sequence
from dataclasses import dataclass, field, replace

import aiohttp

from smart_router.storage.store import StoreAddress
from smart_router_operator.api import names
from smart_router_operator.controller.state import App, AppKey, Fault
from smart_router_operator.kube import workloads
from smart_router_operator.kube.client import ApiError, AsyncCluster
from smart_router_operator.kube.requests import Json, Kind, WriteRequest
from smart_router_operator.kube.workloads import RefusedWorkload

_FAILURES_BEFORE_DOWN = 3  # fewer may be a restart
_PROBE_TIMEOUT = aiohttp.ClientTimeout(total=4)
# In each namespace that it watches. The chart grants exactly these.
RIGHTS = {
    (names.GROUP, "routergenerations"): "get list watch create patch delete",
    (names.GROUP, "holdouts"): "get list watch patch",
    (names.GROUP, "routergenerations/status"): "patch",
    (names.GROUP, "holdouts/status"): "patch",
    ("batch", "jobs"): "get list watch create patch delete",
    ("batch", "cronjobs"): "get list watch create update delete",
    ("", "configmaps"): "get list watch create update delete",
    ("", "secrets"): "create",
    ("", "pods"): "list watch patch delete",
    ("", "events"): "list watch create",
    ("", "limitranges"): "list watch",
    ("", "resourcequotas"): "list watch",
    ("apps", "replicasets"): "get",
    ("apps", "statefulsets"): "get",
    ("apps", "daemonsets"): "get",
}
_log = logging.getLogger(__name__)


@dataclass
class Observations:
    store_fault: Fault | None = None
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
        self._fault: Fault | None = None

    async def look(self, store: StoreAddress) -> Fault | None:
        if not store.url.startswith("https://"):
            return None
        try:
            full = await _is_full(store)
        except (aiohttp.ClientError, OSError) as error:
            self._failures += 1
            if self._failures == _FAILURES_BEFORE_DOWN:
                _log.warning("the store does not answer: %r", error)
                message = f"The store at {store.url} does not answer. Check that its pod runs"
                self._fault = Fault("StoreDown", message)
        else:
            message = "The store's volume is full. Enlarge it, or lower history.retentionDays"
            self._failures, self._fault = 0, Fault("StoreFull", message) if full else None
        return self._fault


async def _is_full(store: StoreAddress) -> bool:
    tls = ssl.create_default_context(cadata=store.ca)
    async with aiohttp.ClientSession(timeout=_PROBE_TIMEOUT, raise_for_status=True) as http:
        answer = await http.get(f"{store.url.rstrip('/')}/healthz", ssl=tls)
        return bool((await answer.json()).get("full"))


async def is_deleted(api: AsyncCluster, namespace: str) -> bool:
    """A namespace takes our Role with it, as soon as its deletion begins."""
    try:
        found = await api.get(Kind.NAMESPACE, "", namespace)
    except ApiError as error:
        if error.status != 403:
            raise
        return False  # we cannot tell, so a missing right there is still reported
    return found is None or "deletionTimestamp" in found["metadata"]


async def missing_rights(api: AsyncCluster, scopes: Sequence[str | None]) -> list[str]:
    """Such as "delete pods in shop". The scope None is the whole cluster."""
    missing = []
    for namespace in (each or "" for each in scopes):
        # One request lists what RBAC grants. Another authorizer may grant the rest.
        review = await _review(api, Kind.RULES_REVIEW, {"namespace": namespace or "default"})
        rules = review.get("resourceRules") or ()
        for (group, resource), verbs in RIGHTS.items():
            denied = [
                verb
                for verb in verbs.split()
                if not any(_grants(rule, group, resource, verb) for rule in rules)
                and not await _allowed(api, namespace, group, resource, verb)
            ]
            if denied:
                where = f" in {namespace}" if namespace else ""
                missing.append(f"{'/'.join(denied)} {resource}{where}")
    return missing


def _grants(rule: Json, group: str, resource: str, verb: str) -> bool:
    wanted = {"apiGroups": group, "resources": resource, "verbs": verb}
    matches = all({value, "*"} & set(rule.get(key) or ()) for key, value in wanted.items())
    return matches and not rule.get("resourceNames")


async def _allowed(api: AsyncCluster, namespace: str, group: str, resource: str, verb: str) -> bool:
    plural, _, part = resource.partition("/")
    about = {"namespace": namespace, "group": group, "resource": plural, "subresource": part}
    review = await _review(api, Kind.ACCESS_REVIEW, {"resourceAttributes": about | {"verb": verb}})
    return bool(review["allowed"])


async def _review(api: AsyncCluster, kind: Kind, spec: Json) -> Json:
    return dict((await api.write("", WriteRequest.review(kind, spec)))["status"])
