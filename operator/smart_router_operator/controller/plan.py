"""The one pure function from an app's objects to the writes that it needs next.

Writes come in stages, and a stage waits until those before it need nothing. So facts are safe
before anything acts on them, and a status never runs ahead of what it reports.
"""

import json
from collections.abc import Iterable, Iterator
from datetime import datetime
from itertools import takewhile

from smart_router.storage.rollout import Rollout
from smart_router_operator.api import names
from smart_router_operator.api.records import HoldoutRecord, InjectionPause, Record
from smart_router_operator.controller import writes
from smart_router_operator.controller.children import Children
from smart_router_operator.controller.lifecycle import pauses
from smart_router_operator.controller.lifecycle.lineage import Lineage, training_job_name
from smart_router_operator.controller.lifecycle.rules import advance
from smart_router_operator.controller.state import App, Generation, Installation, Object
from smart_router_operator.controller.status.serving_pods import lags
from smart_router_operator.controller.status.status_writes import status_writes
from smart_router_operator.controller.writes import Event, Write
from smart_router_operator.kube.requests import Json, Kind

KEPT_TRAINING_JOBS = 3  # of each line, for their logs


def plan(app: App, installation: Installation, now: datetime) -> list[Write]:
    """Apply these in order, read the app again, and ask again. Empty means that all is in place."""
    return next(filter(None, _stages(app, installation, now)), [])


def _stages(app: App, installation: Installation, now: datetime) -> Iterator[list[Write]]:
    def unrefused(stage: Iterable[Write]) -> list[Write]:
        return [write for write in stage if write.target not in app.refusals]

    advanced = advance(app, now)
    records = list(_record_writes(app, advanced, now))
    # A later record may say that an earlier one was written, so none overtakes a refused one.
    yield list(takewhile(lambda write: write.target not in app.refusals, records))

    lineage = Lineage(app, now)
    children = Children(app, lineage, installation)
    yield unrefused(_pause_writes(app, children, pauses.next_pause(app, installation, now)))
    yield unrefused(map(writes.delete_unchanged, pauses.pods_to_replace(app, now)))
    yield unrefused(_sync(app, Kind.CONFIG_MAP, filter(None, [children.config_map()])))
    yield unrefused(_pod_writes(app, children.served))
    if not records:
        yield unrefused(_successor_writes(app, advanced, lineage))
    yield unrefused(_job_writes(app, lineage, children))
    yield unrefused(_sync(app, Kind.CRON_JOB, children.cron_jobs()))
    yield unrefused(status_writes(app, lineage, now))


def _record_writes(app: App, advanced: App, now: datetime) -> Iterator[Write]:
    before = {each.name: each.record for each in app.generations}
    # An applied one goes after its successors, since its record sums up theirs.
    for each in sorted(advanced.generations, key=lambda each: each.is_applied):
        old = before.get(each.name)
        if not each.uid or each.record == old:
            continue
        events: tuple[Event, ...] = ()
        if each.record.withdrawal and not (old and old.withdrawal):
            applied = Lineage(advanced, now).line_of(each).applied
            told = {it.uid + it.kind.title: it for it in (each, applied, app.holdout) if it}
            message = f"The watchdog withdrew {each.name}. {each.record.withdrawal.message}"
            events = tuple(Event(it, "Withdrawn", message, warning=True) for it in told.values())
        patch = _record_patch(each, each.record)
        yield Write("patch", each.kind, each.name, patch, events, withdraws=bool(events))
    # Last: it marks a verdict as read, which must not happen before the withdrawal is safe.
    holdout = advanced.holdout
    if holdout and holdout.record and holdout != app.holdout:
        yield Write("patch", holdout.kind, holdout.name, _record_patch(holdout, holdout.record))


def _record_patch(target: Object, record: Record | HoldoutRecord) -> Json:
    return {"metadata": {"resourceVersion": target.version, "annotations": _annotation(record)}}


def _annotation(record: Record | HoldoutRecord) -> dict[str, str]:
    return {names.RECORD_ANNOTATION: record.model_dump_json(exclude_defaults=True)}


def _successor_writes(app: App, advanced: App, lineage: Lineage) -> Iterator[Write]:
    kept = {each.name for each in advanced.generations}
    for line in lineage.lines:
        owner = line.applied.reference() | {"controller": True}
        for each in line.members[1:]:
            if each.name not in kept:
                yield writes.delete(each)
            elif line.applied.uid not in each.owners:  # restored from a backup
                patch = {"metadata": {"uid": each.uid, "ownerReferences": [owner]}}
                yield Write("patch", each.kind, each.name, patch)
        for each in advanced.generations:
            if not each.uid and each.record.line == line.applied.name:
                message = f"Started {each.name} (trigger: {each.record.trigger})"
                event = Event(line.applied, "SuccessorStarted", message)
                yield writes.create(Kind.GENERATION, _successor_body(each, owner), event)


def _successor_body(successor: Generation, owner: Json) -> Json:
    return {
        "metadata": {
            "name": successor.name,
            "annotations": _annotation(successor.record),
            "ownerReferences": [owner],
        },
        "spec": {"app": successor.spec.app, **successor.spec.model_part()},
    }


def _sync(app: App, kind: Kind, wanted: Iterable[Json]) -> Iterator[Write]:
    unwanted = {child.name: child for child in app.children if child.kind is kind}
    for body in wanted:
        metadata = body["metadata"]
        if kind is Kind.CONFIG_MAP:
            digest = names.digest(body["data"])
        else:
            digest = names.digest(json.dumps(body["spec"], sort_keys=True))
            metadata["annotations"] = {names.DIGEST_ANNOTATION: digest}
        found = unwanted.pop(metadata["name"], None)
        owners = frozenset(owner["uid"] for owner in metadata["ownerReferences"])
        if found is None:
            yield writes.create(kind, body)
        elif (found.digest, found.owners) != (digest, owners):
            metadata["resourceVersion"] = found.version
            yield Write("replace", kind, found.name, kind.header() | body)
    yield from map(writes.delete, unwanted.values())


def _pause_writes(app: App, children: Children, pause: InjectionPause | None) -> Iterator[Write]:
    found = app.pause_config_map
    if pause is None:
        yield from [writes.delete(found)] if found else []
    elif found is None:
        yield writes.create(Kind.CONFIG_MAP, children.pause_config_map(pause))
    elif pause != found.pause:
        body = Kind.CONFIG_MAP.header() | children.pause_config_map(pause)
        body["metadata"]["resourceVersion"] = found.version
        yield Write("replace", Kind.CONFIG_MAP, found.name, body)


def _pod_writes(app: App, rollout: Rollout) -> Iterator[Write]:
    """Any change to a pod makes the kubelet refresh its volumes at once, not within a minute."""
    config_map = app.child(Kind.CONFIG_MAP, names.rollout_name(app.key.name))
    version = config_map.version if config_map else None
    again = names.told_again(version)
    for pod in app.pods:
        seen = app.sightings.get(pod.uid)
        if pod.injected and pod.rollout not in (version, again):
            yield writes.annotate(pod, {names.ROLLOUT_ANNOTATION: version})
        # The kubelet may have heard of the pod's change before it heard of the ConfigMap's.
        elif version and seen and pod.rollout == seen.rollout == version and lags(seen, rollout):
            yield writes.annotate(pod, {names.ROLLOUT_ANNOTATION: again})


def _job_writes(app: App, lineage: Lineage, children: Children) -> Iterator[Write]:
    kept: set[str | None] = set()
    for line in lineage.lines:
        kept.update(each.record.job for each in line.members[-KEPT_TRAINING_JOBS:])
        if line.head.finished or lineage.withdrawn_by_user(line.head):
            continue
        name = training_job_name(line.head, line)
        kept.add(name)
        if line.may_train and app.job(name) is None:
            yield writes.create(Kind.JOB, children.training_job(line))
    for job in app.jobs:
        if job.task == "train" and job.name not in kept:
            yield writes.delete(job)
