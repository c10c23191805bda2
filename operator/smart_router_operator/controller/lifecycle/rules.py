"""The lifecycle's rules: an app's resources and Job results in, its new records out. No I/O."""

from dataclasses import replace
from datetime import datetime
from itertools import count

from smart_router_operator.api import names
from smart_router_operator.api.records import Record, Trigger
from smart_router_operator.api.specs import GenerationSpec
from smart_router_operator.controller.lifecycle.lineage import Line, Lineage
from smart_router_operator.controller.lifecycle.results import (
    take_checks,
    take_trainings,
    take_verdicts,
)
from smart_router_operator.controller.state import App, Generation
from smart_router_operator.kube.requests import Kind

KEPT_SUCCESSORS = 10  # of each line, beside those that are protected
KEPT_BANS = 500  # 34 kB of an annotation's 256


def advance(app: App, now: datetime) -> App:
    """The app with its records brought up to date, successors added and old ones left out."""
    for step in _STEPS:
        app = step(app, now)
    return app


def _enrol(app: App, now: datetime) -> App:
    for new in sorted(app.new, key=lambda each: (each.created, each.name)):
        record = Record(
            subject=app.subject(new.name),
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
        subject=app.subject(name),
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


# Verdicts come before trainings, so that a result is never weighed against a withdrawn rival.
_STEPS = (
    _enrol,
    take_verdicts,
    take_trainings,
    _promote,
    take_checks,
    _abandon_overtaken,
    _remember,
    _start_successors,
    _prune,
)
