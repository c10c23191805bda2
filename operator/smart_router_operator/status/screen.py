"""An app's status as one screen of labelled lines."""

from datetime import datetime

from smart_router.protocol import Mode, TopUp
from smart_router_operator.rehearsal.lines import Line
from smart_router_operator.status.lines import (
    NO_DATA,
    drift_lines,
    traffic_lines,
    verdict_lines,
)
from smart_router_operator.status.summary import AppStatus, Cycle, NextRetrain

_UNITS = (("days", 86400), ("hours", 3600), ("minutes", 60))
_JOBS = {"watchdog": "watchdog", "retrain": "retrain check"}


def screen(status: AppStatus, now: datetime) -> list[Line]:
    return [
        ("App", f"{status.namespace}/{status.app}: {_mode(status)}"),
        *(("Problem", problem) for problem in status.problems),
        *_live(status.live, now),
        ("Watchdog", _verdict(status)),
        *verdict_lines(status.watchdog),
        *traffic_lines(status.watchdog),
        *drift_lines(status.drift),
        ("Next retrain", _next_retrain(status.next_retrain, now)),
        ("Last cycle", _last_cycle(status, now)),
        ("Last runs", _last_runs(status, now)),
    ]


def _mode(status: AppStatus) -> str:
    split, pods = status.split, status.pods
    text = split.mode.value if split else "disabled, having no Holdout"
    if split and split.mode is Mode.ACTIVE:
        text += f", set to route {split.routed_share:.1%} of sessions"
    if status.top_up is not TopUp.NONE:
        text += f", with top-up {status.top_up}"
    if pods:
        text += f"; {pods.serving} of {pods.total} pods serving" if pods.total else "; no pods"
    if pods and pods.proxied:
        text += f", {pods.proxied} through the proxy"
    return text


def _live(live: Cycle | None, now: datetime) -> list[Line]:
    if live is None or live.training is None:
        return [("Live", "none, so every session has the full list")]
    facts = [live.name, f"artifact {(live.training.sha256 or '')[:12]}"]
    if live.training.outcome == "unvalidated":
        facts.insert(1, "unvalidated")
    if live.promoted_at:
        facts.append(f"promoted {_when(live.promoted_at, now)}")
    if live.expires_at:
        verb = "expires" if live.expires_at > now else "expired"
        facts.append(f"{verb} {_when(live.expires_at, now)}")
    return [("Live", ", ".join(facts)), ("Gates", live.training.message)]


def _verdict(status: AppStatus) -> str:
    result = status.watchdog
    if result is None:
        return NO_DATA
    text: str = result.verdict
    if status.watchdog_outdated:
        text += f", on an earlier generation or split ({result.generation or 'none Live'})"
    if result.verdict in ("fail", "error"):
        return f"{text}. {result.message}"
    if result.verdict == "pass" and not result.shadow:
        return text
    # The rest of the message is figures, which have lines of their own.
    return f"{text}. {result.message.partition('. ')[0].rstrip('.')}."


def _next_retrain(retrain: NextRetrain, now: datetime) -> str:
    text = retrain.why
    if retrain.due_at:
        text += f" Due by age {_when(retrain.due_at, now)}."
    return f"{text} Checked at `{retrain.schedule}` UTC." if retrain.schedule else text


def _last_cycle(status: AppStatus, now: datetime) -> str:
    cycle = status.last_cycle
    if cycle is None:
        return "none yet"
    text = f"{cycle.name} ({cycle.trigger}) is {cycle.phase or 'Pending'}"
    if cycle.finished_at:
        text += f"; its Job ended {_when(cycle.finished_at, now)}"
    shown = ("", *(each.message for each in (status.live, status.watchdog) if each))
    return text if cycle.message in shown else f"{text}. {cycle.message}"


def _last_runs(status: AppStatus, now: datetime) -> str:
    parts = {kind: f"{name} never" for kind, name in _JOBS.items()}
    for kind, run in status.last_runs.items():
        if kind in _JOBS:
            outcome = f" (failed: {run.error})" if run.error else ""
            parts[kind] = f"{_JOBS[kind]} {_when(run.time, now)}{outcome}"
    return ", ".join(parts.values())


def _when(time: datetime, now: datetime) -> str:
    seconds = (time - now).total_seconds()
    for unit, length in _UNITS:
        if abs(seconds) >= 2 * length:
            span = f"{round(abs(seconds) / length)} {unit}"
            return f"in {span}" if seconds > 0 else f"{span} ago"
    return "in a moment" if seconds > 0 else "just now"
