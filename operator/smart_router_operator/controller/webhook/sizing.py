"""The sidecar's requests and limits, fitted to its namespace.

The pod's annotations and the chart say what we would like. Each LimitRange and ResourceQuota then
narrows that, so that the API server has no reason to refuse the pod on our account. A quota is
shared with the agent's other pods, so we take only a part of what it has left. If too little
remains for a sidecar that works, the pod goes without one.

Amounts are whole millicores and whole bytes.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from typing import NamedTuple

from kubernetes.utils import quantity

from smart_router.errors import SmartRouterError
from smart_router_operator.api.specs import QUANTITY, SIDECAR_MIB, SIDECAR_MILLICORES, Resources
from smart_router_operator.controller.state import NamespaceRule
from smart_router_operator.controller.webhook.pod_spec import PodWishes
from smart_router_operator.kube.requests import Json, Kind

_MI = 2**20
_QUOTA_SHARE = 4  # we take a quarter of what is spare
_parse: Callable[[object], Decimal] = quantity.parse_quantity


class NoRoomError(SmartRouterError):
    """The namespace's rules leave too little for a sidecar."""


class _Resource(NamedTuple):
    name: str
    default: dict[str, str]  # with a limit, since a quota may refuse a pod that lacks one
    least: dict[str, int]  # that the sidecar works with
    ample_limit: int  # to meet a ratio, the limit falls this far before the request rises
    per_unit: int
    step: int

    def amount(self, text: object) -> int:
        return math.ceil(_parse(text) * self.per_unit)

    def text(self, amount: int) -> str:
        if self.name == "cpu":
            return f"{amount}m"
        return str(amount) if amount % _MI else f"{amount // _MI}Mi"


_RESOURCES = (
    _Resource(
        "cpu",
        default={"requests": f"{SIDECAR_MILLICORES}m", "limits": "1"},
        least={"requests": 10, "limits": 100},
        ample_limit=500,
        per_unit=1000,
        step=1,
    ),
    _Resource(
        "memory",
        default={"requests": f"{SIDECAR_MIB}Mi", "limits": "1Gi"},
        least={"requests": 128 * _MI, "limits": 320 * _MI},
        ample_limit=512 * _MI,
        per_unit=1,
        step=_MI,
    ),
)


class _Ceiling(NamedTuple):
    side: str  # requests or limits
    most: int
    fair: int  # what we take if that is enough
    rule: str


@dataclass
class _Bounds:
    minimum: int = 0
    ratio: Decimal | None = None
    ceilings: list[_Ceiling] = field(default_factory=list)


def sidecar_resources(
    pod_spec: Json, wishes: PodWishes, defaults: Resources, rules: Sequence[NamespaceRule]
) -> Json:
    resources: Json = {"requests": {}, "limits": {}}
    for resource in _RESOURCES:
        texts = _wanted(resource, wishes, defaults)
        wanted = {side: resource.amount(text) for side, text in texts.items()}
        for side, amount in _fit(resource, wanted, _bounds(resource, pod_spec, rules)).items():
            unchanged = amount == wanted[side]
            resources[side][resource.name] = texts[side] if unchanged else resource.text(amount)
    return resources


def _wanted(resource: _Resource, wishes: PodWishes, defaults: Resources) -> dict[str, str]:
    name = resource.name
    default_request = str(defaults.requests.get(name, resource.default["requests"]))
    default_limit = str(defaults.limits.get(name, resource.default["limits"]))
    request = wishes.get(f"{name}-request", QUANTITY, "a quantity")
    limit = wishes.get(f"{name}-limit", QUANTITY, "a quantity")
    if request and limit and _parse(request) > _parse(limit):
        wishes.ignore(f"{name}-request", "it exceeds the limit")
        request = None
    limit = limit or max(default_limit, request or "0", key=_parse)
    return {"requests": request or min(default_request, limit, key=_parse), "limits": limit}


def _fit(resource: _Resource, wanted: dict[str, int], bounds: _Bounds) -> dict[str, int]:
    least = {side: max(min(resource.least[side], wanted[side]), bounds.minimum) for side in wanted}
    size = {side: max(amount, bounds.minimum) for side, amount in wanted.items()}
    for ceiling in bounds.ceilings:
        size[ceiling.side] = min(size[ceiling.side], max(ceiling.fair, least[ceiling.side]))
    size["requests"] = min(size.values())
    if ratio := bounds.ratio:
        size["limits"] = min(
            size["limits"], max(int(size["requests"] * ratio), resource.ample_limit)
        )
        for ceiling in bounds.ceilings:
            if ceiling.side == "requests":
                allowed = max(int(ceiling.most * ratio), least["limits"])
                size["limits"] = min(size["limits"], allowed)
        size["requests"] = max(size["requests"], math.ceil(size["limits"] / ratio))
    for side, most, _, rule in bounds.ceilings:
        if size[side] > most:
            raise NoRoomError(
                f"{rule} leaves it {resource.text(max(most, 0))} of {side}.{resource.name}, "
                f"and it needs {resource.text(size[side])}"
            )
    return size


def _bounds(resource: _Resource, pod_spec: Json, rules: Sequence[NamespaceRule]) -> _Bounds:
    bounds = _Bounds()
    own = {side: _pod_total(resource, pod_spec, side) for side in ("requests", "limits")}
    for rule in rules:
        if rule.kind is Kind.LIMIT_RANGE:
            _add_limit_range(bounds, resource, rule, own)
        elif _quota_applies(rule.spec, pod_spec):
            bounds.ceilings += _quota_ceilings(resource, rule, own)
    return bounds


def _pod_total(resource: _Resource, pod_spec: Json, side: str) -> int:
    """Of the containers that run beside ours. Other init containers have ended by then."""
    native = [each for each in pod_spec.get("initContainers") or () if each.get("restartPolicy")]
    lists = [(each.get("resources") or {}).get(side) for each in pod_spec["containers"] + native]
    lists.append(pod_spec.get("overhead"))
    return sum(resource.amount((each or {}).get(resource.name, 0)) for each in lists)


def _add_limit_range(
    bounds: _Bounds, resource: _Resource, rule: NamespaceRule, own: dict[str, int]
) -> None:
    for item in rule.spec.get("limits") or ():
        low, high, ratio = (
            item.get(key, {}).get(resource.name) for key in ("min", "max", "maxLimitRequestRatio")
        )
        if low and item["type"] == "Container":
            bounds.minimum = max(bounds.minimum, resource.amount(low))
        if ratio:  # a pod keeps to its ratio if each of its containers does
            bounds.ratio = min(_parse(ratio), bounds.ratio or _parse(ratio))
        for side in own if high else ():
            most = resource.amount(high) - (own[side] if item["type"] == "Pod" else 0)
            bounds.ceilings.append(_Ceiling(side, most, most, f"the LimitRange {rule.name}"))


def _quota_ceilings(
    resource: _Resource, quota: NamespaceRule, own: dict[str, int]
) -> Iterator[_Ceiling]:
    name, hard = resource.name, quota.spec.get("hard") or {}
    sides = {name: "requests", f"requests.{name}": "requests", f"limits.{name}": "limits"}
    for key in sorted(sides.keys() & hard.keys()):
        side = sides[key]
        spare = resource.amount(hard[key]) - resource.amount(quota.used.get(key, 0)) - own[side]
        if spare >= own[side]:  # the next replica, or a rolling update, needs that much
            spare -= own[side]
        fair = spare // _QUOTA_SHARE // resource.step * resource.step
        yield _Ceiling(side, spare, fair, f"the ResourceQuota {quota.name}")


def _quota_applies(quota: Json, pod_spec: Json) -> bool:
    """A scope that we do not know counts as matching, which at worst makes the sidecar smaller."""
    terms = [{"scopeName": name, "operator": "Exists"} for name in quota.get("scopes") or ()]
    terms += (quota.get("scopeSelector") or {}).get("matchExpressions") or ()
    return all(_in_scope(term, pod_spec) for term in terms)


def _in_scope(term: Json, pod_spec: Json) -> bool:
    if term["scopeName"] == "PriorityClass":
        priority = pod_spec.get("priorityClassName")
        found = priority in term["values"] if term.get("values") else bool(priority)
        return found == (term["operator"] in ("In", "Exists"))
    ends = pod_spec.get("activeDeadlineSeconds") is not None
    return {"Terminating": ends, "NotTerminating": not ends}.get(term["scopeName"], True)
