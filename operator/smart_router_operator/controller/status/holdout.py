"""A Holdout's status."""

from collections.abc import Iterator
from datetime import datetime, timedelta
from itertools import islice

from cronsim import CronSim, CronSimError

from smart_router.protocol import Mode, TopUp
from smart_router.session.arms import Split
from smart_router_operator.api import names, statuses
from smart_router_operator.api.records import WatchdogReading
from smart_router_operator.api.statuses import (
    STALLED,
    Condition,
    HoldoutStatus,
    Truth,
    WatchdogStatus,
    not_ready,
    ready,
    true,
)
from smart_router_operator.api.verdicts import Dollars, usd
from smart_router_operator.controller.lifecycle.lineage import Lineage
from smart_router_operator.controller.lifecycle.pauses import must_idle, standing_refusals
from smart_router_operator.controller.state import App, Holdout
from smart_router_operator.controller.status import serving_pods
from smart_router_operator.controller.status.generation import retrain_status

_MISSED_RUNS = 2  # one may be lost to a restart
_GRACE = timedelta(minutes=5)  # for the second of them to finish
_NOTABLE_RISE = 0.001  # less would print as 0.0%
_MACROS = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
}
_TRUTH: dict[str, Truth] = {"pass": "True", "fail": "False"}


def holdout_status(app: App, lineage: Lineage, holdout: Holdout, now: datetime) -> HoldoutStatus:
    split, live = Split() if must_idle(app) else holdout.split, lineage.live
    reading = holdout.record.reading if holdout.record else None
    last = _watchdog(reading) if reading else None
    current = last if reading and _still_holds(reading, lineage, holdout) else None
    routed = round(split.routed_share, 6) if split.mode is Mode.ACTIVE else 0
    columns = {"routed": f"{100 * routed:.3g}%"}
    if current and current.cost_change is not None:
        columns["costChange"] = f"{current.cost_change:+.1%}"
    if current and current.saved_usd is not None:
        columns["saved"] = usd(current.saved_usd) + (" est." if current.saved_usd_estimated else "")
    return HoldoutStatus(
        conditions=[
            *_readiness(app, lineage, holdout, now),
            _passed(current, holdout),
            *_bill_may_rise(lineage, holdout, current),
            *_overdue(app, holdout, now),
            *serving_pods.conditions(app, now),
            *serving_pods.recording_conditions(app, holdout, now),
            *_forbidden(app),
        ],
        pods=serving_pods.count(app, live),
        columns=columns,
        mode=split.mode,
        routed_share=routed,
        live_generation=live.name if live else None,
        artifact=live.sha256 if live else None,
        gates=live.record.message if live else None,
        retrain=retrain_status(lineage, lineage.line_of(live)) if live else None,
        verdict=current.verdict if current else None,
        rehearsal=reading.result.rehearsal if current and reading and reading.result else None,
        watchdog=last,
        **{name: getattr(current, name, None) for name in Dollars.model_fields},
    )


def _still_holds(reading: WatchdogReading, lineage: Lineage, holdout: Holdout) -> bool:
    """Figures must not stand beside a generation or a split that they were not measured on."""
    if reading.result is None or lineage.live is None:
        return True
    sha256 = lineage.live.sha256
    same_epoch = reading.result.epoch in (None, holdout.epoch(sha256))
    return same_epoch and reading.artifact == sha256


def _watchdog(reading: WatchdogReading) -> WatchdogStatus:
    if reading.result is None:
        return WatchdogStatus(last_run=reading.at, verdict="error", message=reading.error or "")
    return WatchdogStatus.model_validate(reading.result.model_dump() | {"lastRun": reading.at})


def _readiness(app: App, lineage: Lineage, holdout: Holdout, now: datetime) -> list[Condition]:
    """Ready says that the split is in force. It need not wait for a generation."""
    live, mode = lineage.live, holdout.split.mode
    if holdout.disabled:
        return ready("Disabled", f"Disabled by the annotation {names.DISABLED_ANNOTATION}")
    if lineage.pin and not (live and live.name == lineage.pin):
        named = [each for each in app.generations if each.name == lineage.pin]
        message = f"The pinned generation {lineage.pin} cannot serve, and no other is promoted"
        if any(not each.finished for each in named):
            return not_ready("PinTraining", message, statuses.RECONCILING)
        return not_ready("PinUnusable", message, STALLED)
    if refused := standing_refusals(app):
        return not_ready(statuses.PODS_REFUSED, refused[0].message, STALLED)
    if pause := serving_pods.paused(app, now):
        return not_ready(statuses.INJECTION_PAUSED, pause.message)
    if mode is Mode.DISABLED:
        return ready("Disabled", "Nothing is decided or recorded")
    return _in_service(app, lineage, holdout)


def _in_service(app: App, lineage: Lineage, holdout: Holdout) -> list[Condition]:
    live, mode = lineage.live, holdout.split.mode
    if live is None:
        return ready("NoGeneration", "No generation is Live, so every session gets the full list")
    if lineage.expired(live):
        return ready("Expired", f"{live.name} has expired, so every session gets the full list")
    if not_serving := serving_pods.not_serving(app, live):
        return not_serving
    if mode is Mode.SHADOW or live.observing:
        return ready("Shadow", f"{live.name} decides and records, and prunes nothing")
    message = f"{live.name} routes {holdout.split.routed_share:.1%} of sessions"
    return ready("Active", message if live.trained else f"{message}, and is unvalidated")


def _bill_may_rise(
    lineage: Lineage, holdout: Holdout, current: WatchdogStatus | None
) -> Iterator[Condition]:
    """Goes by the best figure at hand: a measured saving, shadow's estimate, or training's."""
    live = lineage.live
    if live is None or live.observing or holdout.split.mode is Mode.DISABLED:
        return
    if current and current.cost_interval and current.cost_interval[1] < 0:
        return
    trained = live.record.result
    source, saving = "training", trained.saving if trained else None
    if current and current.estimated_saving is not None:
        source, saving = "the sessions seen in shadow", current.estimated_saving
    if saving is not None and saving <= -_NOTABLE_RISE:
        message = f"Routing is expected to raise the bill by {-saving:.1%}, going by {source}"
        if holdout.spec.top_up is not TopUp.LEAN:
            message += ". With topUp: lean, all sessions share one cached prefix"
        yield true(statuses.BILL_MAY_RISE, "NegativeSaving", message)
    elif saving is None and trained and trained.cold_menus:
        yield true(statuses.BILL_MAY_RISE, "ColdMenus", live.record.message)


def _forbidden(app: App) -> Iterator[Condition]:
    if app.missing_rights:
        message = f"The operator lacks these rights: {app.missing_rights}"
        yield true(statuses.OPERATOR_FORBIDDEN, "MissingRights", f"{message}. It injects no pods")


def _passed(current: WatchdogStatus | None, holdout: Holdout) -> Condition:
    if current is None:
        reason, message = "NotRun", "The watchdog has not yet judged this generation and split"
    else:
        dry = current.verdict == "fail" and holdout.spec.watchdog.dry_run
        reason = current.verdict.capitalize()
        message = f"dryRun, so nothing was withdrawn. {current.message}" if dry else current.message
    status = _TRUTH.get(current.verdict if current else "", "Unknown")
    return Condition(type=statuses.WATCHDOG_PASSED, status=status, reason=reason, message=message)


def _overdue(app: App, holdout: Holdout, now: datetime) -> list[Condition]:
    record = holdout.record
    if record is None:
        return []
    schedule = _MACROS.get(record.schedule, record.schedule).replace("?", "*")
    try:
        due = list(islice(CronSim(schedule, record.expected_since), _MISSED_RUNS))
    except CronSimError as error:  # such as 31 February, which Kubernetes accepts
        message = f"The watchdog's schedule never comes round: {error}"
        return [true(statuses.WATCHDOG_OVERDUE, "BadSchedule", message)]
    if not due or now < due[-1] + _GRACE:
        return []
    waiting = (job.obstacle for job in app.jobs if job.task == "watchdog" and not job.finished_at)
    cause = next(filter(None, waiting), None) or (record.reading and record.reading.error)
    message = f"No verdict since {record.expected_since:%Y-%m-%d %H:%M} UTC, so nothing guards it"
    hint = cause or f"See the CronJob {names.watchdog_name(holdout.name)}"
    return [true(statuses.WATCHDOG_OVERDUE, "NoRecentVerdict", f"{message}. {hint}")]
