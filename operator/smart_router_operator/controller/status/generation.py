"""A RouterGeneration's status. An applied generation's Ready also covers its successors."""

from datetime import datetime, timedelta
from typing import NamedTuple

from smart_router_operator.api import names, statuses
from smart_router_operator.api.statuses import (
    RECONCILING,
    STALLED,
    Condition,
    GenerationStatus,
    Phase,
    RetrainStatus,
    not_ready,
    ready,
    true,
)
from smart_router_operator.controller.lifecycle.lineage import Line, Lineage, training_job_name
from smart_router_operator.controller.state import App, Generation
from smart_router_operator.controller.status import serving_pods

_TRY_AGAIN = f"edit a model field, or set the annotation {names.RETRAIN_ANNOTATION} to a new value"


class Standing(NamedTuple):
    phase: Phase
    reason: str
    message: str


def standing(app: App, lineage: Lineage, generation: Generation) -> Standing:
    record = generation.record
    if record.withdrawal or generation.sha256 in lineage.banned:
        figures = record.withdrawal.message if record.withdrawal else "It had the same artifact."
        return Standing(Phase.WITHDRAWN, "WatchdogFailed", f"Withdrawn by the watchdog. {figures}")
    if lineage.withdrawn_by_user(generation):
        return Standing(Phase.WITHDRAWN, "Withdrawn", "Out of service while spec.withdrawn is set")
    if record.outcome is None:
        return _unfinished(app, lineage.line_of(generation))
    if record.outcome == "failed":
        return Standing(Phase.FAILED, "TrainingFailed", record.message)
    if record.outcome == "rejected":
        return Standing(Phase.REJECTED, "Rejected", record.message)
    if lineage.is_live(generation):
        return _live(app, lineage, generation)
    if lineage.is_held(generation):
        return Standing(Phase.PENDING, "Pinned", f"Trained, but the Holdout pins {lineage.pin}")
    if record.outcome == "abandoned":
        return Standing(Phase.SUPERSEDED, "Superseded", record.message)
    message = f"Superseded by {lineage.live.name}" if lineage.live else "Superseded"
    return Standing(Phase.SUPERSEDED, "Superseded", message)


def is_setback(generation: Generation, phase: Phase) -> bool:
    """Whether a person should look. A scheduled successor that was no better is routine."""
    is_routine = phase is Phase.REJECTED and generation.record.trigger == "schedule"
    return phase in (Phase.FAILED, Phase.REJECTED) and not is_routine


def _unfinished(app: App, line: Line) -> Standing:
    job = app.job(training_job_name(line.head, line))
    if job is None and line.applied.spec.suspend:
        return Standing(Phase.PENDING, "Suspended", "Not trained while spec.suspend is set")
    if job is None:
        return Standing(Phase.PENDING, "Pending", "Waiting for its Job")
    if job.obstacle:
        return Standing(Phase.PENDING, "JobWaiting", f"The Job cannot start. {job.obstacle}")
    doing = "Comparing it with the new Live one" if line.head.record.candidate else "Training"
    return Standing(Phase.TRAINING, "Training", f"{doing} in the Job {job.name}")


def _live(app: App, lineage: Lineage, live: Generation) -> Standing:
    if lineage.expired(live):
        message = f"Expired on {lineage.expires_at(live):%Y-%m-%d}, so sidecars send every tool"
        return Standing(Phase.LIVE, "Expired", message)
    if live.observing:
        return Standing(Phase.LIVE, "Observing", _observing(app, lineage.line_of(live), live))
    if not live.trained:
        return Standing(Phase.LIVE, "Unvalidated", live.record.message)
    return Standing(Phase.LIVE, "Live", live.record.message)


def _observing(app: App, line: Line, live: Generation) -> str:
    check = line.applied.record.check
    counted = check.result if check and check.artifact == live.sha256 else None
    progress = counted if counted and counted.sessions_needed else live.record.result
    has, needs = (progress.sessions, progress.sessions_needed) if progress else (0, 0)
    message = f"Observing, and pruning nothing: it has {has:,} of the {needs:,} sessions it needs"
    if not any(source.recorded for source in line.applied.spec.history):
        return f"{message}. Add to its history, or add `recorded` to spec.history"
    if app.holdout is None or app.holdout.spec.history.text == "none":
        return f"{message}, and gains none until the Holdout has history.text: turns"
    if app.holdout.split.mode == "disabled":
        return f"{message}, and gains none while the Holdout is disabled"
    return message


def generation_status(
    app: App, lineage: Lineage, generation: Generation, now: datetime
) -> GenerationStatus:
    record, line = generation.record, lineage.line_of(generation)
    own, result = standing(app, lineage, generation), record.result
    pods = serving_pods.count(app, generation) if own.phase is Phase.LIVE else None
    complete, saving = (result.complete, result.saving) if result else (None, None)
    columns = {
        "complete": None if complete is None else f"{complete:.1%}",
        "saving": None if saving is None else f"{saving:.1%}",
        "serving": serving_pods.column(pods) if pods else None,
    }
    job = app.job(record.job or training_job_name(generation, line))
    of_pods = serving_pods.conditions(app, now) if own.phase is Phase.LIVE else ()
    status = GenerationStatus(
        conditions=[*_conditions(app, lineage, generation, own), *of_pods],
        pods=pods,
        columns={name: text for name, text in columns.items() if text},
        phase=own.phase,
        line=record.line,
        trigger=record.trigger,
        job=job.name if job else None,
        artifact=generation.sha256,
        complete=complete,
        estimated_saving=saving,
        sessions=result.sessions if result else None,
        promoted_at=record.promoted_at,
        expires_at=lineage.expires_at(generation),
    )
    if not generation.is_applied:
        return status
    of_line = {
        "live_generation": lineage.live.name if lineage.live else None,
        "last_handled_retrain": line.head.record.retrain_token,
        "retrain": retrain_status(lineage, line),
    }
    return status.model_copy(update=of_line)


def orphan_status(generation: Generation) -> GenerationStatus:
    message = f"Out of service, since its applied generation {generation.record.line} is gone"
    conditions = not_ready("LineDeleted", message)
    return GenerationStatus(phase=Phase.WITHDRAWN, conditions=conditions)


def _conditions(app: App, lineage: Lineage, it: Generation, own: Standing) -> list[Condition]:
    line = lineage.line_of(it)
    conditions = _of_line(app, lineage, line) if it.is_applied else _readiness(app, it, own)
    if own.phase is Phase.WITHDRAWN:
        conditions.append(true(statuses.WITHDRAWN, own.reason, own.message))
    check = it.record.check
    if check and check.error and lineage.keeps_schedule(line):
        conditions.append(true(statuses.RETRAIN_FAILING, "JobFailed", check.error))
    return conditions


def _readiness(app: App, generation: Generation, own: Standing) -> list[Condition]:
    if own.phase is Phase.LIVE and own.reason != "Expired":
        return serving_pods.not_serving(app, generation) or ready(own.reason, own.message)
    if own.phase is Phase.SUPERSEDED:
        return ready(own.reason, own.message)
    if own.reason in ("Training", "Pending", "JobWaiting"):
        return not_ready(own.reason, own.message, RECONCILING)
    return not_ready(
        own.reason, own.message, STALLED if is_setback(generation, own.phase) else None
    )


def _of_line(app: App, lineage: Lineage, line: Line) -> list[Condition]:
    applied, head, live = line.applied, line.head, lineage.live
    if applied.spec.withdrawn:
        return not_ready("Withdrawn", "The line is out of service while spec.withdrawn is set")
    if line.halted and head.finished and not line.request:
        both = " and ".join(each.name for each in line.last_two_served)
        message = f"The watchdog withdrew {both} in a row. To train again, {_TRY_AGAIN}"
        return not_ready("WithdrawnTwice", message, STALLED)
    if live and (live.record.line, live.record.model) == (applied.name, applied.spec.fingerprint()):
        return _through(app, lineage, live)
    return _of_idle_line(app, lineage, line) if head.finished else _through(app, lineage, head)


def _of_idle_line(app: App, lineage: Lineage, line: Line) -> list[Condition]:
    """The conditions of a line that is not training, and is not Live with its current settings."""
    if lineage.successor_due(line):
        if line.applied.spec.suspend:
            return not_ready("Suspended", "A successor is due, but spec.suspend is set")
        return not_ready("Pending", "Starting a successor", RECONCILING)
    current = [each for each in line.accepted if each.record.model == line.head.record.model]
    if lineage.live and lineage.superseded(line):
        message = f"Superseded by {lineage.live.name}, of a newer line"
        if line.accepted:
            return ready("Superseded", message)
        return not_ready("Superseded", f"{message}. {line.head.record.message}")
    if lineage.pin and current and not lineage.withdrawn(current[-1]):
        return not_ready("Pinned", f"{current[-1].name} is trained; the Holdout pins {lineage.pin}")
    if standing(app, lineage, line.head).phase is Phase.SUPERSEDED:
        return not_ready("NotLive", f"No generation of the line is Live: {_TRY_AGAIN}", STALLED)
    return _through(app, lineage, line.head)


def _through(app: App, lineage: Lineage, member: Generation) -> list[Condition]:
    """The conditions of the whole line, taken from the state of one member."""
    own = standing(app, lineage, member)
    if not member.is_applied:
        own = own._replace(message=f"{member.name}: {own.message}")
    if own.phase is Phase.FAILED:  # mending a file or `spec.job` starts nothing by itself
        own = own._replace(message=f"{own.message.rstrip('.')}. To try again, {_TRY_AGAIN}")
    if own.phase is Phase.REJECTED:  # whatever started it, the line has nothing better
        return not_ready(own.reason, own.message, STALLED)
    return _readiness(app, member, own)


def retrain_status(lineage: Lineage, line: Line) -> RetrainStatus | None:
    if not lineage.keeps_schedule(line):
        return None
    check, rival = line.applied.record.check, lineage.rival
    since = rival.record.promoted_at if rival else None
    return RetrainStatus(
        due_at=since + timedelta(days=line.applied.spec.retrain.max_age_days) if since else None,
        last_run=check.at if check else None,
        message=(check.result.message if check.result else check.error) if check else None,
        drift=check.result.drift if check and check.result else None,
    )
