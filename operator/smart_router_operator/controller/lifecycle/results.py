"""The lifecycle's steps that turn what Jobs answered into records."""

from dataclasses import replace
from datetime import datetime
from typing import Any, TypeVar

from pydantic import ValidationError

from smart_router.errors import first_problem
from smart_router_operator.api import names
from smart_router_operator.api.orders import Failure, RetrainResult, TrainResult
from smart_router_operator.api.records import (
    HoldoutRecord,
    Outcome,
    Reading,
    RetrainReading,
    WatchdogReading,
    Withdrawal,
)
from smart_router_operator.api.verdicts import WatchdogResult
from smart_router_operator.controller.lifecycle.lineage import Line, Lineage
from smart_router_operator.controller.state import App, Generation, Job

_Result = TypeVar("_Result", TrainResult, RetrainResult, WatchdogResult)
_LOST = "the Job's pod was deleted before its result could be read"
_MAX_ATTEMPTS = 5


def training_job_name(generation: Generation, line: Line) -> str:
    """Changes with `spec.job`, so that mending a node selector replaces a Job that is stuck."""
    settings = line.applied.spec.job.model_dump_json(exclude_defaults=True)
    attempt = names.digest(generation.uid, generation.record.attempt, settings)[:5]
    return names.training_job_name(generation.name, attempt)


def take_trainings(app: App, now: datetime) -> App:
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
    if line.head.record.repair and lineage.live_artifact_damaged:  # anything beats that
        return "accepted", result.message
    if result.outcome == "observing" or (result.outcome == "unvalidated" and live.trained):
        return "rejected", f"Too little history to replace {live.name}. {result.message}"
    return "accepted", result.message


def take_checks(app: App, now: datetime) -> App:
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


def take_verdicts(app: App, now: datetime) -> App:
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
        subject=app.subject(holdout.name),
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
