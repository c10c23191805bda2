"""Reads API objects into `state`, keeping only what is used: a pod shrinks to a few fields."""

from collections.abc import Iterable
from contextlib import suppress
from datetime import datetime, timedelta
from typing import Any, TypeVar

from pydantic import ValidationError

from smart_router.errors import first_problem
from smart_router.protocol import Wire
from smart_router_operator.api import names
from smart_router_operator.api.records import HoldoutRecord, InjectionPause, Record
from smart_router_operator.api.specs import GenerationSpec, HoldoutSpec
from smart_router_operator.controller.state import (
    App,
    AppKey,
    Blockage,
    Generation,
    Holdout,
    Job,
    ManagedObject,
    NamespaceRule,
    NewGeneration,
    Object,
    Pod,
    Unreadable,
)
from smart_router_operator.controller.webhook.injection import find_sidecar
from smart_router_operator.controller.webhook.proxying import has_proxy
from smart_router_operator.kube.requests import Json, Kind

_Record = TypeVar("_Record", Record, HoldoutRecord)
_Stored = TypeVar("_Stored", bound=Wire)
_Object = TypeVar("_Object", bound=Object)
_RULES = (Kind.LIMIT_RANGE, Kind.RESOURCE_QUOTA)
WHOLE_NAMESPACE = "*"  # stands for the app of those two kinds. No label can have this value
STARTING = {"ContainerCreating", "PodInitializing"}
PULL_FAILURES = {"ErrImagePull", "ImagePullBackOff", "ErrImageNeverPull", "InvalidImageName"}
_STRIPPED = (
    "another mutating webhook has removed the sidecar's `restartPolicy: Always`, so the agent "
    "never starts. Upgrade that webhook, or exempt these pods from it"
)
_START_GRACE = timedelta(seconds=20)  # the kubelet tries a second time after 10 s
_PROBE_GRACE = timedelta(seconds=45)
_CRASHES = 3  # restarts that count as a crash loop; the kubelet has then waited 30 s in all


def app_of(kind: Kind, body: Json) -> AppKey | None:
    """The app that an object belongs to. None if it is not ours, has ended or is being deleted."""
    meta = body["metadata"]
    labels = meta.get("labels") or {}
    if kind is Kind.GENERATION:
        name = body.get("spec", {}).get("app")
    elif kind is Kind.HOLDOUT:
        name = meta["name"]
    elif kind in _RULES:
        name = WHOLE_NAMESPACE
    elif kind is Kind.POD:
        ended = body.get("status", {}).get("phase") in ("Succeeded", "Failed")
        name = None if ended else labels.get(names.APP_LABEL)
    else:
        ours = labels.get(names.MANAGED_LABEL) == names.MANAGER
        name = labels.get(names.APP_LABEL) if ours else None
    return AppKey(meta["namespace"], name) if name and not meta.get("deletionTimestamp") else None


def read(kind: Kind, body: Json, app: AppKey) -> Object:
    meta = body["metadata"]
    notes = meta.get("annotations") or {}
    common: dict[str, Any] = {
        "kind": kind,
        "name": meta["name"],
        "uid": meta["uid"],
        "version": meta["resourceVersion"],
        "owners": frozenset(owner["uid"] for owner in meta.get("ownerReferences") or ()),
    }
    if kind is Kind.POD:
        return _pod(body, common)
    if kind is Kind.JOB:
        return _job(body, notes, common)
    if kind in _RULES:
        used = (body.get("status") or {}).get("used") or {}
        return NamespaceRule(**common, spec=body.get("spec") or {}, used=used)
    if kind is Kind.CONFIG_MAP:
        data = body.get("data") or {}
        pause = _parsed(InjectionPause, data.get(names.PAUSE_KEY))
        return ManagedObject(**common, digest=names.digest(data), pause=pause)
    if kind is Kind.CRON_JOB:
        # Admission may rewrite a pod template, so comparing that would write for ever.
        return ManagedObject(**common, digest=notes.get(names.DIGEST_ANNOTATION, ""))
    common |= {
        "created": datetime.fromisoformat(meta["creationTimestamp"]),
        "revision": meta["generation"],
        "status": body.get("status") or {},
    }
    try:
        return _resource(body.get("spec") or {}, notes, app.subject(meta["name"]), common)
    except ValidationError as error:
        return Unreadable(**common, problem=first_problem(error))


def gather(key: AppKey, objects: Iterable[Object]) -> App:
    ordered = sorted(objects, key=lambda each: (each.name, each.kind.title))

    def every(wanted: type[_Object]) -> tuple[_Object, ...]:
        return tuple(each for each in ordered if isinstance(each, wanted))

    return App(
        key,
        generations=every(Generation),
        new=every(NewGeneration),
        holdout=next(iter(every(Holdout)), None),
        unreadable=every(Unreadable),
        children=every(ManagedObject),
        jobs=every(Job),
        pods=every(Pod),
        rules=every(NamespaceRule),
    )


def _resource(spec: Json, notes: Json, subject: str, common: Json) -> Object:
    if common["kind"] is Kind.HOLDOUT:
        return Holdout(
            **common,
            spec=HoldoutSpec.model_validate(spec),
            record=_record(HoldoutRecord, notes, subject),
            disabled=names.is_disabled(notes),
        )
    common = common | {
        "spec": GenerationSpec.model_validate(spec),
        "retrain_token": notes.get(names.RETRAIN_ANNOTATION) or None,
    }
    record = _record(Record, notes, subject)
    return Generation(**common, record=record) if record else NewGeneration(**common)


def _record(model: type[_Record], notes: Json, subject: str) -> _Record | None:
    """One that is damaged, or came with a copy of another object, counts as none."""
    record = _parsed(model, notes.get(names.RECORD_ANNOTATION))
    return record if record and record.subject == subject else None


def _parsed(model: type[_Stored], text: str | None) -> _Stored | None:
    try:
        return model.model_validate_json(text or "")
    except ValidationError:
        return None


def _job(body: Json, notes: Json, common: Json) -> Job:
    conditions = body.get("status", {}).get("conditions") or ()
    true = {each["type"]: each for each in conditions if each["status"] == "True"}
    failed = true.get("Failed")
    end = failed or true.get("Complete")
    ended_at = datetime.fromisoformat(end["lastTransitionTime"]) if end else None
    failure = f"{failed.get('reason')}: {failed.get('message')}" if failed else None
    # Where our container ended before its pod did, that counts, whatever became of the Job.
    with suppress(KeyError, ValueError):
        code = notes[names.EXIT_CODE_ANNOTATION]
        ended_at = datetime.fromisoformat(notes[names.ENDED_AT_ANNOTATION])
        failure = None if code == "0" else f"its container ended with status {code}"
    return Job(
        **common,
        task=body["metadata"]["labels"].get(names.JOB_LABEL, ""),
        line=notes.get(names.LINE_ANNOTATION),
        artifact=notes.get(names.ARTIFACT_ANNOTATION),
        finished_at=ended_at,
        failure=failure,
        obstacle=notes.get(names.WARNING_ANNOTATION),
        answer=notes.get(names.ANSWER_ANNOTATION),
    )


def _pod(body: Json, common: Json) -> Pod:
    """Where its sidecar answers, and whether that keeps the agent from running."""
    meta, status = body["metadata"], body.get("status", {})
    notes, sidecar = meta.get("annotations") or {}, find_sidecar(body)
    created = datetime.fromisoformat(meta["creationTimestamp"])
    agent_started = any(map(_has_run, status.get("containerStatuses") or ()))
    url, trouble, blockage = None, notes.get(names.WARNING_ANNOTATION), None
    if sidecar:
        ours = sidecar_status(body)
        url = _status_url(sidecar, ours, status.get("podIP"))
        trouble = _trouble(ours) if sidecar.get("restartPolicy") else _STRIPPED
        since = created
        if agent_started and _waiting(ours) in PULL_FAILURES and (stopped := _stopped_at(body)):
            agent_started, since = False, stopped  # it waits for us again, as after a reboot
        blockage = _crashing(ours) if agent_started else _blocking(sidecar, ours, since)
    return Pod(
        **common,
        injected=sidecar is not None,
        status_url=url,
        trouble=trouble,
        rollout=notes.get(names.ROLLOUT_ANNOTATION),
        created=created,
        wishes=names.wishes_digest(notes),
        has_controller=any(each.get("controller") for each in meta.get("ownerReferences") or ()),
        agent_started=agent_started,
        blockage=blockage,
        proxied=sidecar is not None and has_proxy(sidecar),
        not_proxied=notes.get(names.NOT_PROXIED_ANNOTATION),
    )


def sidecar_status(pod: Json) -> Json:
    containers = pod.get("status", {}).get("initContainerStatuses") or ()
    return next((each for each in containers if each["name"] == names.SIDECAR_CONTAINER), {})


def _has_run(container: Json) -> bool:
    return "waiting" not in container.get("state", {}) or bool(container.get("lastState"))


def _stopped_at(body: Json) -> datetime | None:
    """When the pod's own containers stopped, if all of them are only waiting for their turn."""
    if body["spec"].get("restartPolicy", "Always") != "Always":
        return None  # their work may be done
    containers = body["status"]["containerStatuses"]
    if any("running" in each.get("state", {}) or _waiting(each) for each in containers):
        return None
    conditions = (it for it in body["status"].get("conditions", ()) if it["type"] == "Ready")
    times = [each.get("lastTransitionTime") for each in conditions]
    times += [_last_end(each).get("finishedAt") for each in containers]
    return max(map(datetime.fromisoformat, filter(None, times)), default=None)


def _status_url(sidecar: Json, ours: Json, address: str | None) -> str | None:
    ports = {port.get("name"): port["containerPort"] for port in sidecar.get("ports") or ()}
    if address and (port := ports.get(names.STATUS_PORT_NAME)):
        host = f"[{address}]" if ":" in address else address
        return f"http://{host}:{port}/status" if "running" in ours.get("state", {}) else None
    return None


def _waiting(ours: Json) -> str | None:
    reason = ours.get("state", {}).get("waiting", {}).get("reason")
    return None if reason in STARTING else reason


def _last_end(ours: Json) -> Json:
    ends = (ours.get(key, {}).get("terminated") for key in ("state", "lastState"))
    return next(filter(None, ends), {})


def _trouble(ours: Json) -> str | None:
    reason, before = _waiting(ours), _last_end(ours).get("reason")
    return f"{reason} after {before}" if reason and before else reason


def _blocking(sidecar: Json, ours: Json, since: datetime) -> Blockage | None:
    """How the sidecar holds up an agent that has been waiting to start, if it does."""
    if not sidecar.get("restartPolicy"):
        return Blockage("RestartPolicyStripped", _STRIPPED, since)
    if _waiting(ours) in PULL_FAILURES:
        message = f"the sidecar's image {sidecar['image']} cannot be pulled"
        return Blockage("ImagePull", message, since + _START_GRACE)
    running = ours.get("state", {}).get("running")
    if running is None and (why := _last_end(ours).get("reason") or _waiting(ours)):
        return Blockage("CannotStart", f"the sidecar cannot start ({why})", since + _START_GRACE)
    if running and has_proxy(sidecar) and not ours.get("started"):
        due = datetime.fromisoformat(running["startedAt"]) + _PROBE_GRACE
        return Blockage("CannotStart", "the sidecar's proxy does not open its port", due)
    return None


def _crashing(ours: Json) -> Blockage | None:
    """Whether the sidecar keeps crashing beside a running agent, which keeps its pod unready."""
    end = _last_end(ours)
    if ours.get("restartCount", 0) < _CRASHES or "running" in ours.get("state", {}):
        return None
    if not end.get("finishedAt"):  # the kubelet lost track of it, as when a node restarts
        return None
    ended_at = datetime.fromisoformat(end["finishedAt"])
    lived = ended_at - datetime.fromisoformat(end.get("startedAt") or end["finishedAt"])
    if _waiting(ours) != "CrashLoopBackOff" and lived > _PROBE_GRACE:
        return None  # its restarts may be days apart
    message = f"the sidecar keeps crashing ({end.get('reason')})"
    if end.get("reason") == "OOMKilled":
        message += f". Raise the annotation {names.GROUP}/memory-limit"
    return Blockage("Crashing", message, ended_at)
