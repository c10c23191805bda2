"""What the operator finds out by asking: refused pods, the store's health and its own rights.

Every replica keeps these up to date, so that a new leader starts with the whole truth.
"""

import logging
import ssl
from collections import defaultdict
from collections.abc import Callable, Container, Iterable, Sequence
from dataclasses import replace

import aiohttp

from smart_router.storage.store import StoreAddress
from smart_router_operator.api import names
from smart_router_operator.controller.runtime.cache import ClusterCache
from smart_router_operator.controller.state import App, AppKey, Fault
from smart_router_operator.kube import workloads
from smart_router_operator.kube.client import AsyncCluster
from smart_router_operator.kube.requests import Json, Kind, WriteRequest
from smart_router_operator.kube.workloads import RefusedWorkload
from smart_router_operator.printing import some

_SILENCES_BEFORE_DOWN = 3  # fewer may be a restart
_STORE_FULL = Fault("StoreFull", "The store is full. Enlarge it, or lower history.retentionDays")
_RIGHTS_SHOWN = 5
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


class Monitors:
    def __init__(
        self, api: AsyncCluster, cache: ClusterCache, changed: Callable[[Iterable[AppKey]], None]
    ) -> None:
        self.store_fault: Fault | None = None
        self.missing_rights = ""
        self.refused: dict[AppKey, tuple[RefusedWorkload, ...]] = {}
        self._api, self._cache, self._changed = api, cache, changed
        self._refusals: dict[str, Json] = {}  # each workload's latest Event, by the workload's UID
        self._store_silences = 0

    def added_to(self, app: App) -> App:
        return replace(
            app,
            store_fault=self.store_fault,
            missing_rights=self.missing_rights,
            refused_workloads=self.refused.get(app.key, ()),
        )

    def hear_refusal(self, event: Json) -> None:
        uid = event["involvedObject"].get("uid", "")
        self._refusals[uid] = max(event, self._refusals.get(uid, event), key=workloads.happened_at)

    async def check_refusals(self, deleted_namespaces: Container[str] = ()) -> None:
        """Follows each workload with a `FailedCreate` Event until it has its pods."""
        before = self.refused
        began = {each.uid: each.first_at for found in before.values() for each in found}
        after: defaultdict[AppKey, tuple[RefusedWorkload, ...]] = defaultdict(tuple)
        for uid, event in list(self._refusals.items()):
            namespace = event["metadata"]["namespace"]
            if namespace not in deleted_namespaces and (found := await self._refusal(event)):
                key = AppKey(namespace, found.app)
                after[key] += (replace(found, first_at=began.get(uid, found.first_at)),)
            elif self._refusals[uid] is event:
                del self._refusals[uid]
        self.refused = dict(after)
        self._changed([key for key in {*before, *after} if before.get(key) != after.get(key)])

    async def _refusal(self, event: Json) -> RefusedWorkload | None:
        address = workloads.workload_of(event)
        workload = await self._api.get(*address) if address else None
        return workloads.refusal(event, workload) if workload else None

    async def check_store(self, store: StoreAddress) -> None:
        """Asks the built-in store, since an app with no traffic would never find out."""
        before = self.store_fault
        try:
            full = store.url.startswith("https://") and await _is_full(store)
        except (aiohttp.ClientError, OSError) as error:
            self._store_silences += 1
            if self._store_silences == _SILENCES_BEFORE_DOWN:
                _log.warning("the store does not answer: %r", error)
                message = f"The store at {store.url} does not answer. Check that its pod runs"
                self.store_fault = Fault("StoreDown", message)
        else:
            self._store_silences, self.store_fault = 0, _STORE_FULL if full else None
        if self.store_fault != before:
            self._changed(self._cache.apps())

    async def check_rights(self, scopes: Sequence[str | None]) -> None:
        if found := some(await _missing_rights(self._api, scopes), _RIGHTS_SHOWN):
            _log.error("the operator lacks these rights: %s", found)
        if found != self.missing_rights:
            self.missing_rights = found
            self._changed(self._cache.apps())


async def _is_full(store: StoreAddress) -> bool:
    tls = ssl.create_default_context(cadata=store.ca)
    async with aiohttp.ClientSession(timeout=_PROBE_TIMEOUT, raise_for_status=True) as http:
        answer = await http.get(f"{store.url.rstrip('/')}/healthz", ssl=tls)
        return bool((await answer.json()).get("full"))


async def _missing_rights(api: AsyncCluster, scopes: Sequence[str | None]) -> list[str]:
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
