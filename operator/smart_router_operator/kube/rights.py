"""The rights that the operator needs, and which of them it lacks."""

from collections.abc import Sequence

from smart_router_operator.api import names
from smart_router_operator.kube.client import ApiError, AsyncCluster
from smart_router_operator.kube.requests import Json, Kind, WriteRequest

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
