"""The lifecycle's rules: an app's resources and Job results in, its new records out. No I/O."""

from dataclasses import replace
from datetime import datetime
from itertools import count
from typing import Any, TypeVar

from pydantic import ValidationError

from smart_router.errors import first_problem
from smart_router_operator.api import names
from smart_router_operator.api.orders import Failure, RetrainResult, TrainResult
from smart_router_operator.api.records import (
    HoldoutRecord,
    Outcome,
    Reading,
    Record,
    RetrainReading,
    Trigger,
    WatchdogReading,
    Withdrawal,
)
from smart_router_operator.api.specs import GenerationSpec
from smart_router_operator.api.verdicts import WatchdogResult
from smart_router_operator.controller.lifecycle.lineage import Line, Lineage, training_job_name
from smart_router_operator.controller.state import App, Generation, Job
from smart_router_operator.kube.requests import Kind

KEPT_SUCCESSORS = 10  # of each line, beside those that are protected
KEPT_BANS = 500  # they take 34 kB, and an object's annotations may take 256
_Result = TypeVar("_Result", TrainResult, RetrainResult, WatchdogResult)
_LOST = "the Job's pod was deleted before its result could be read"
_MAX_ATTEMPTS = 5


def advance(app: App, now: datetime) -> App:
    """The app with its records brought up to date, successors added and old ones left out."""
    # Verdicts come before trainings, so that a result is never weighed against a withdrawn rival.
    learning = _enrol, _take_verdicts, _take_trainings, _promote, _take_checks
    for step in (*learning, _abandon_overtaken, _remember, _start_successors, _prune):
        app = step(app, now)
    return app


def _enrol(app: App, now: datetime) -> App:
    for new in sorted(app.new, key=lambda each: (each.created, each.name)):
        record = Record(
            subject=app.key.subject(new.name),
            line=new.name,
            line_id=new.uid,
            intent=_next_intent(app),
            model=new.spec.fingerprint(),
            retrain_token=new.retrain_token,
        )
        app = app.having(Generation(**vars(new), record=record))
    return replace(app, new=())


def _abandon_overtaken(app: App, now: datetime) -> App:
    """An edit cancels the running Job, which may be stuck on the very thing the edit fixes."""
    for line in Lineage(app, now).lines:
        overtaken = line.members if line.request == "edit" and line.may_train else line.members[:-1]
        message = "A later change overtook it before it had finished training"
        for each in overtaken:
            if not each.finished:
                app = app.having(each.noting(outcome="abandoned", message=message, finished_at=now))
    return app


def _promote(app: App, now: datetime) -> App:
    live = Lineage(app, now).live
    return app.having(live.noting(promoted_at=now)) if live and not live.record.promoted_at else app


def _remember(app: App, now: datetime) -> App:
    """Copies what must outlive any one generation to the resources that users keep."""
    lineage, holdout = Lineage(app, now), app.holdout
    banned = sorted(lineage.banned)[-KEPT_BANS:]
    for line in lineage.lines:
        app = app.having(line.applied.noting(banned=banned, last_number=line.last_number))
    if holdout and holdout.record:
        record = holdout.record.model_copy(update={"banned": banned})
        app = replace(app, holdout=replace(holdout, record=record))
    return app


def _start_successors(app: App, now: datetime) -> App:
    lineage = Lineage(app, now)
    for line in lineage.lines:
        if line.may_train and line.head.finished and (trigger := lineage.successor_due(line)):
            app = app.having(_successor(app, line, trigger, now))
    return app


def _successor(app: App, line: Line, trigger: Trigger, now: datetime) -> Generation:
    applied = line.applied
    numbered = ((n, names.successor_name(applied.name, n)) for n in count(line.last_number + 1))
    number, name = next(each for each in numbered if each[1] not in app.taken_names)
    record = Record(
        subject=app.key.subject(name),
        line=applied.name,
        line_id=applied.record.line_id,
        number=number,
        intent=_next_intent(app) if line.request else line.head.record.intent,
        trigger=trigger,
        repair=line.head.record.repair + 1 if trigger == "repair" else 0,
        model=applied.spec.fingerprint(),
        retrain_token=applied.retrain_token or line.head.record.retrain_token,
    )
    spec = GenerationSpec.model_validate({"app": app.key.name, **applied.spec.model_part()})
    return Generation(kind=Kind.GENERATION, name=name, created=now, spec=spec, record=record)


def _next_intent(app: App) -> int:
    return 1 + max((each.record.intent for each in app.generations), default=0)


def _prune(app: App, now: datetime) -> App:
    lineage = Lineage(app, now)
    protected = {each.name for each in (lineage.live, lineage.fallback, lineage.pinned) if each}
    old: set[str] = set()
    for line in lineage.lines:
        # Without these, the line would forget what outranks what, or that it has halted.
        protected.update(each.name for each in line.accepted[-1:] + line.last_two_served)
        old.update(each.name for each in line.members[1:-KEPT_SUCCESSORS])
    gone = old - protected
    return replace(app, generations=tuple(it for it in app.generations if it.name not in gone))


def _take_trainings(app: App, now: datetime) -> App:
    for line in Lineage(app, now).lines:
        job = None if line.head.finished else app.job(training_job_name(line.head, line))
        if job and job.finished_at and job.answer is not None:
            app = _take_training(app, line, job, now)
    return app


def _take_training(app: App, line: Line, job: Job, now: datetime) -> App:
    lineage, head = Lineage(app, now), line.head
    result, error = _read(TrainResult, job)
    attempt = head.record.attempt + 1
    if result is None:
        if error == _LOST and attempt < _MAX_ATTEMPTS:
            return app.having(head.noting(attempt=attempt))
        failed = head.noting(outcome="failed", message=error, job=job.name, finished_at=now)
        return app.having(failed)
    if _must_compare_again(lineage, line, job, result):
        app = app.having(head.noting(attempt=attempt, candidate=result.sha256))
    else:
        outcome, message = _judge(lineage, line, result)
        facts = {"result": result, "job": job.name, "finished_at": now, "candidate": None}
        app = app.having(head.noting(outcome=outcome, message=message, **facts))
    return _note_passed_gate(app, job) if result.live_passed_gate else app


def _must_compare_again(lineage: Lineage, line: Line, job: Job, result: TrainResult) -> bool:
    if line.head.record.trigger != "schedule" or lineage.superseded(line):
        return False
    rival = lineage.rival and lineage.rival.sha256
    if result.outcome == "rejected":
        return job.artifact not in (None, rival)  # it may have lost only to one that has gone
    return result.outcome == "passed" and rival not in (None, job.artifact)


def _judge(lineage: Lineage, line: Line, result: TrainResult) -> tuple[Outcome, str]:
    if result.outcome == "rejected":
        return "rejected", result.message
    if not result.sha256:
        return "failed", "the Job's result names no artifact"
    if result.sha256 in lineage.banned:
        return "rejected", "Training gave an artifact that the watchdog withdrew: add newer history"
    live = lineage.live
    if live is None or line.head.record.trigger not in ("schedule", "withdrawal", "repair"):
        return "accepted", result.message
    if lineage.superseded(line):
        return "rejected", f"{live.name}, of a newer line, went Live meanwhile"
    if line.head.record.repair and lineage.live_artifact_damaged:  # any router beats a damaged one
        return "accepted", result.message
    if result.outcome == "observing" or (result.outcome == "unvalidated" and live.trained):
        return "rejected", f"Too little history to replace {live.name}. {result.message}"
    return "accepted", result.message


def _take_checks(app: App, now: datetime) -> App:
    for line in Lineage(app, now).lines:
        for job in _unread(app, "retrain", line.applied.name, line.applied.record.check):
            result, error = _read(RetrainResult, job)
            due = result and result.due and line.head.finished
            check = RetrainReading(
                **_reading(job, error), result=result, due_after=line.last_number if due else None
            )
            applied = next(each for each in app.generations if each.name == line.applied.name)
            app = app.having(applied.noting(check=check))
            if result and result.passed_gate:
                app = _note_passed_gate(app, job)
    return app


def _note_passed_gate(app: App, job: Job) -> App:
    checked = (each for each in app.generations if job.artifact and each.sha256 == job.artifact)
    return app.having(*(each.noting(passed_gate_at=job.finished_at) for each in checked))


def _take_verdicts(app: App, now: datetime) -> App:
    holdout = app.holdout
    if holdout is None:
        return app
    settings, record = holdout.spec.watchdog, holdout.record
    reading = record.reading if record else None
    since = record.expected_since if record and record.schedule == settings.schedule else now
    for job in _unread(app, "watchdog", None, reading):
        result, error = _read(WatchdogResult, job)
        reading = WatchdogReading(**_reading(job, error), result=result)
        if result:
            since = max(since, reading.at)
        if result and result.withdraw and not settings.dry_run:
            app = _withdraw(app, job.artifact, result.message, now)
    record = HoldoutRecord(
        subject=app.key.subject(holdout.name),
        schedule=settings.schedule,
        expected_since=since,
        reading=reading,
        banned=record.banned if record else [],
    )
    return replace(app, holdout=replace(holdout, record=record))


def _withdraw(app: App, sha256: str | None, message: str, now: datetime) -> App:
    """The verdict is on an artifact, and holds even if another has been promoted since."""
    for line in Lineage(app, now).lines:
        withdrawal = Withdrawal(at=now, message=message, last_number=line.last_number)
        for each in line.accepted:
            if each.sha256 == sha256 and not each.observing and not each.record.withdrawal:
                app = app.having(each.noting(withdrawal=withdrawal))
    return app


def _unread(app: App, task: str, line: str | None, last: Reading | None) -> list[Job]:
    """The CronJob's Jobs that ended after the last one that was read, oldest first."""
    ended = {
        (job.finished_at, job.name): job
        for job in app.jobs
        if (job.task, job.line) == (task, line) and job.finished_at and job.answer is not None
    }
    return [ended[end] for end in sorted(ended) if last is None or end > (last.at, last.job)]


def _reading(job: Job, error: str | None) -> dict[str, Any]:
    return {"job": job.name, "at": job.finished_at, "artifact": job.artifact, "error": error}


def _read(model: type[_Result], job: Job) -> tuple[_Result | None, str | None]:
    if not job.answer:
        return None, _LOST
    try:
        if job.failure:
            return None, Failure.model_validate_json(job.answer).error
        return model.model_validate_json(job.answer), None
    except ValidationError as error:
        return None, f"the result of the Job {job.name} is unreadable: {first_problem(error)}"
