"""The one pure function from an app's objects to the writes that it needs next.

Writes come in stages, and a stage waits until those before it need nothing. So facts are safe
before anything acts on them, and a status never runs ahead of what it reports.
"""

import json
from collections.abc import Iterable, Iterator
from datetime import datetime
from itertools import takewhile

from smart_router.storage.rollout import Rollout
from smart_router_operator.api import names, statuses
from smart_router_operator.api.records import HoldoutRecord, Record
from smart_router_operator.api.statuses import (
    READY,
    RECONCILING,
    STALLED,
    HoldoutStatus,
    Phase,
    Status,
    not_ready,
)
from smart_router_operator.controller import writes
from smart_router_operator.controller.children import Children
from smart_router_operator.controller.lifecycle import pauses
from smart_router_operator.controller.lifecycle.lineage import Lineage, training_job_name
from smart_router_operator.controller.lifecycle.rules import advance
from smart_router_operator.controller.state import App, Generation, Installation, Object, Resource
from smart_router_operator.controller.status.generation import (
    generation_status,
    is_setback,
    orphan_status,
    standing,
)
from smart_router_operator.controller.status.holdout import holdout_status
from smart_router_operator.controller.status.serving_pods import lags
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
    pause = pauses.next_pause(app, installation, now)
    yield unrefused(_sync(app, Kind.CONFIG_MAP, children.config_maps(pause)))
    yield unrefused(map(writes.delete_unchanged, pauses.pods_to_replace(app, now)))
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


def status_writes(app: App, lineage: Lineage, now: datetime) -> Iterator[Write]:
    for orphan in lineage.orphans:
        yield from _write(orphan, orphan_status(orphan), now)
    members = [each for line in lineage.lines for each in line.members]
    # The Live one last, so that no reader ever sees two.
    for each in sorted(members, key=lineage.is_live):
        status = generation_status(app, lineage, each, now)
        shown = _with_refusals(status, app) if each.is_applied else status
        yield from _write(each, shown, now, *_phase_events(app, lineage, each))
    if holdout := app.holdout:
        split = holdout_status(app, lineage, holdout, now)
        yield from _write(holdout, _with_refusals(split, app), now, *_split_events(holdout, split))
    for broken in app.unreadable:
        message = f"This operator cannot read the spec; do its CRDs match it? {broken.problem}"
        yield from _write(broken, Status(conditions=not_ready("Invalid", message, STALLED)), now)


def _with_refusals(status: Status, app: App) -> Status:
    """A pod that cannot be annotated only hears of a rollout later, which is no failure."""
    for (kind, name), why in app.refusals.items():
        if kind is not Kind.POD:
            message = f"Cannot write the {kind.title} {name}, and will try again: {why}"
            rest = [it for it in status.conditions if it.type not in (READY, RECONCILING, STALLED)]
            conditions = not_ready("WriteRefused", message, RECONCILING) + rest
            return status.model_copy(update={"conditions": conditions})
    return status


def _write(resource: Resource, status: Status, now: datetime, *events: Event) -> Iterator[Write]:
    body = _stamped(resource, status, now)
    if body != resource.status:
        patch = [
            {"op": "replace", "path": "/metadata/resourceVersion", "value": resource.version},
            {"op": "add", "path": "/status", "value": body},
        ]
        told = (*events, *_trouble_events(resource, status))
        yield Write("status", resource.kind, resource.name, patch, told)


def _stamped(resource: Resource, status: Status, now: datetime) -> Json:
    body = status.model_dump(mode="json", exclude_none=True)
    before = _conditions_of(resource)
    for condition in body["conditions"]:
        old = before.get(condition["type"], {})
        since = old.get("lastTransitionTime") if old.get("status") == condition["status"] else None
        condition["lastTransitionTime"] = since or f"{now:%Y-%m-%dT%H:%M:%SZ}"
        condition["observedGeneration"] = resource.revision
    at_work = any(each.type == RECONCILING for each in status.conditions)
    observed = resource.status.get("observedGeneration", -1) if at_work else resource.revision
    return body | {"observedGeneration": observed}


def _conditions_of(resource: Resource) -> dict[str, Json]:
    return {each["type"]: each for each in resource.status.get("conditions", ())}


def _phase_events(app: App, lineage: Lineage, generation: Generation) -> Iterator[Event]:
    phase, reason, message = standing(app, lineage, generation)
    # A withdrawal by the watchdog was announced with its record.
    if phase == generation.status.get("phase") or reason in ("WatchdogFailed", "Pending"):
        return
    warning = is_setback(generation, phase) or reason == "JobWaiting"
    yield Event(generation, reason if phase is Phase.PENDING else phase, message, warning)
    if not generation.is_applied and phase in (Phase.LIVE, Phase.FAILED, Phase.REJECTED):
        applied = lineage.line_of(generation).applied
        yield Event(applied, f"Successor{phase}", f"{generation.name}: {message}", warning)


def _split_events(holdout: Resource, status: HoldoutStatus) -> Iterator[Event]:
    before = holdout.status
    if status.mode != before.get("mode"):
        yield Event(holdout, "ModeChanged", f"The mode is {status.mode}")
    if status.live_generation != before.get("liveGeneration"):
        yield Event(holdout, "LiveChanged", f"{status.live_generation or 'No generation'} is Live")
    if status.watchdog and status.verdict not in (None, before.get("verdict")):
        message = f"{status.verdict}: {status.watchdog.message}"
        yield Event(holdout, "Verdict", message, warning=status.verdict in ("fail", "error"))


def _trouble_events(resource: Resource, status: Status) -> Iterator[Event]:
    before, after = _conditions_of(resource), {each.type: each for each in status.conditions}
    for kind in statuses.TROUBLES:
        if kind in after and kind not in before:
            yield Event(resource, kind, after[kind].message, warning=True)
        elif kind in before and kind not in after:
            yield Event(resource, "Recovered", f"{kind} no longer holds")
