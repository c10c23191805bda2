"""The operator's metrics. An app's series go when the app does."""

from collections import Counter as Tally
from collections.abc import Iterator
from datetime import datetime

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector
from prometheus_client.core import GaugeMetricFamily

from smart_router_operator.api.statuses import TROUBLES, Phase
from smart_router_operator.controller.state import App, AppKey
from smart_router_operator.controller.writes import Write
from smart_router_operator.kube.requests import Json

_PREFIX = "smart_router_operator_"
_APP = ["namespace", "app"]
_GAUGES = {
    "generations": ("Generations, by phase.", ["phase"]),
    "pods": ("Pods, by what their sidecar serves.", ["state"]),
    "condition": ("1 while any of the app's resources has this condition.", ["type"]),
    "trouble": ("1 for the reason of each such condition that holds.", ["type", "reason"]),
    "expires_timestamp_seconds": ("When the Live generation expires.", []),
    "saved_usd": ("Dollars saved under this generation and split.", ["basis"]),
    "saved_usd_low": ("The lower end of their interval.", ["basis"]),
    "saved_usd_high": ("The upper end of their interval.", ["basis"]),
    "saved_usd_per_month": ("The saving as a monthly rate.", ["basis"]),
    "saving_ratio": ("The simulated share of the bill that each cause saves.", ["cause"]),
    "lost_cache_ratio": ("The share of sessions that break their own cache.", ["cause", "fix"]),
    "rehearsal": ("A rehearsed figure, or an end of its interval.", ["model", "figure", "bound"]),
    "rehearsal_usd": ("What rehearsals cost under this generation and split.", []),
}
_Sample = tuple[str, list[str], float]


class OperatorMetrics:
    def __init__(self) -> None:
        registry = self.registry = CollectorRegistry()
        self._samples: dict[AppKey, list[_Sample]] = {}

        def counter(name: str, meaning: str, labels: list[str]) -> Counter:
            return Counter(_PREFIX + name, meaning, labels, registry=registry)

        def gauge(name: str, meaning: str) -> Gauge:
            return Gauge(_PREFIX + name, meaning, registry=registry)

        self.reconcile_seconds = Histogram(
            _PREFIX + "reconcile_seconds", "One pass over one app.", registry=registry
        )
        self.reconcile_errors = counter("reconcile_errors", "Failed passes and writes.", [])
        self.injections = counter("injections", "Pods that the webhook saw.", ["outcome"])
        self._writes = counter("writes", "Writes to the API server, but for Events.", ["kind"])
        self._withdrawals = counter("withdrawals", "Withdrawals by the watchdog.", _APP)
        self.stalled_watches = gauge("stalled_watches", "Watches that bring no news.")
        self.missing_rights = gauge("missing_rights", "1 while it lacks a right that it needs.")
        self.ready = gauge("ready", "1 while it has its rights and its watches run.")
        self.leader = gauge("leader", "1 on the replica that reconciles.")
        ProcessCollector(registry=registry)
        registry.register(self)

    def step_down(self) -> None:
        """The new leader speaks for the apps."""
        self.leader.set(0)
        self._samples.clear()
        self._withdrawals.clear()

    def wrote(self, app: AppKey, write: Write) -> None:
        self._writes.labels(write.kind.title).inc()
        if write.withdraws:
            self._withdrawals.labels(*app).inc()

    def observe(self, app: App) -> None:
        others = [*app.unreadable, *([app.holdout] if app.holdout else [])]
        if statuses := [*_generation_statuses(app), *(each.status for each in others)]:
            self._samples[app.key] = list(_samples(statuses))
            self._withdrawals.labels(*app.key)  # increase() cannot see a series begin at 1
        elif self._samples.pop(app.key, None) is not None:
            self._withdrawals.remove(*app.key)

    def collect(self) -> Iterator[GaugeMetricFamily]:
        families = {
            name: GaugeMetricFamily(_PREFIX + name, meaning, labels=_APP + labels)
            for name, (meaning, labels) in _GAUGES.items()
        }
        for app, samples in self._samples.items():
            for name, labels, value in samples:
                families[name].add_metric([*app, *labels], value)
        yield from families.values()


def _generation_statuses(app: App) -> Iterator[Json]:
    """A successor that failed stays Stalled, which is no trouble once a later one has started."""
    newest = max((each.rank for each in app.generations), default=None)
    for each in app.generations:
        current = each.is_applied or each.rank == newest or each.status.get("phase") == Phase.LIVE
        yield each.status if current else each.status | {"conditions": []}


def _samples(statuses: list[Json]) -> Iterator[_Sample]:
    for phase, count in Tally(each["phase"] for each in statuses if "phase" in each).items():
        yield "generations", [phase], count
    held = {(it["type"], it["reason"]) for each in statuses for it in each.get("conditions", ())}
    for kind in TROUBLES:
        reasons = [reason for its, reason in held if its == kind]
        yield "condition", [kind], bool(reasons)
        yield from (("trouble", [kind, reason], 1) for reason in reasons)
    if pods := next((each["pods"] for each in statuses if "pods" in each), None):
        states = {"serving": pods["serving"], "unknown": pods["unknown"]}
        states["without_sidecar"] = pods["withoutSidecar"]
        states["other"] = pods["total"] - sum(states.values())
        yield from (("pods", [state], count) for state, count in states.items())
    for status in statuses:
        yield from _dollars(status)
        if "verdict" in status:  # with no verdict, the watchdog's figures are of an earlier epoch
            yield from _causes(status["watchdog"])
        if "rehearsal" in status:
            yield from _rehearsed(status["rehearsal"])
    expiries = [it.get("expiresAt") for it in statuses if it.get("phase") == Phase.LIVE]
    if expiry := next(filter(None, expiries), None):
        yield "expires_timestamp_seconds", [], datetime.fromisoformat(expiry).timestamp()


def _rehearsed(summary: Json) -> Iterator[_Sample]:
    yield "rehearsal_usd", [], summary.get("usd", 0)
    for model in summary.get("models", ()):
        for figure, estimate in model.items():
            for bound in ("value", "low", "high") if isinstance(estimate, dict) else ():
                yield "rehearsal", [model["model"], figure, bound], estimate[bound]


def _causes(watchdog: Json) -> Iterator[_Sample]:
    for cause, share in watchdog.get("savingByCause", {}).items():
        yield "saving_ratio", [cause], share
    for loss in watchdog.get("lostCache", ()):
        yield "lost_cache_ratio", [loss["cause"], loss["fix"]], loss["shareOfSessions"]


def _dollars(status: Json) -> Iterator[_Sample]:
    basis = ["estimated" if status.get("savedUsdEstimated") else "measured"]
    low, high = status.get("savedUsdInterval", (None, None))
    figures = {
        "saved_usd": status.get("savedUsd"),
        "saved_usd_low": low,
        "saved_usd_high": high,
        "saved_usd_per_month": status.get("savedUsdPerMonth"),
    }
    return ((name, basis, value) for name, value in figures.items() if value is not None)
