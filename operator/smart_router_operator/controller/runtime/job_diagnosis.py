"""What a Job's pods and Events say: why it waits, or how it ended."""

from pydantic import ValidationError

from smart_router_operator.api import names
from smart_router_operator.api.orders import Failure
from smart_router_operator.controller.runtime.objects import STARTING
from smart_router_operator.controller.state import Job
from smart_router_operator.kube.requests import Json

_MAX_CAUSE = 600


def needs_events(job: Job, pods: list[Json]) -> bool:
    """Whether the pods do not say why the Job waits. Some causes show only in Events."""
    newest = _newest(pods)
    silent = newest is None or (_phase(newest) == "Pending" and _waiting(newest) is None)
    return silent and not job.finished_at


def notes(job: Job, pods: list[Json], events: list[Json]) -> dict[str, str | None]:
    """The Job's annotations that should change. A deadline deletes the pods, and their evidence."""
    if job.finished_at:
        return {names.ANSWER_ANNOTATION: _answer(job, pods)}
    newest = _newest(pods)
    if newest and _outlived(newest):
        end = _end(newest)
        failure = Failure(error=_crash(newest) or "").model_dump_json()
        return {
            names.ANSWER_ANNOTATION: failure if end["exitCode"] else end.get("message") or "{}",
            names.ENDED_AT_ANNOTATION: end.get("finishedAt") or _created(newest),
            names.EXIT_CODE_ANNOTATION: str(end["exitCode"]),
        }
    if newest and _phase(newest) == "Running":
        obstacle = None
    else:
        found = (newest and _waiting(newest)) or _warning(events, newest)
        # The kubelet alternates between two reasons for one bad image; the first says more.
        reasons = [(each or "").partition(":")[0] for each in (job.obstacle, found)]
        repeated = reasons == ["ErrImagePull", "ImagePullBackOff"]
        obstacle = job.obstacle if repeated or not found else found
    return {} if obstacle == job.obstacle else {names.WARNING_ANNOTATION: obstacle}


def _outlived(pod: Json) -> bool:
    """Our container has ended, and one that a mesh added keeps the pod running."""
    containers = pod.get("status", {}).get("containerStatuses") or ()
    others_run = any("terminated" not in each["state"] for each in containers)
    return bool(_end(pod)) and others_run and not pod["metadata"].get("deletionTimestamp")


def _answer(job: Job, pods: list[Json]) -> str:
    if not job.failure:
        done = [pod for pod in pods if _phase(pod) == "Succeeded"]
        return str(_end(done[0]).get("message") or "{}") if done else ""
    newest = _newest(pods)
    if job.failure.startswith("DeadlineExceeded"):
        cause = job.obstacle or (newest and _waiting(newest)) or "it was slow, or hung"
        error = f"the Job passed its deadline (job.deadlineSeconds): {cause}"
    else:
        error = (newest and _crash(newest)) or job.obstacle or job.failure
    return Failure(error=error).model_dump_json()


def _crash(pod: Json) -> str | None:
    end = _end(pod)
    if end.get("reason") == "OOMKilled":
        ours = next(it for it in pod["spec"]["containers"] if it["name"] == names.JOB_CONTAINER)
        limits = ours.get("resources", {}).get("limits", {})
        limit = limits.get("memory", "the node's")
        return (
            f"the Job ran out of memory (OOMKilled at {limit}): raise job.resources.limits.memory"
        )
    text = end.get("message") or pod["status"].get("message") or ""
    try:
        return Failure.model_validate_json(text).error
    except ValidationError:
        last_line = text.strip().rpartition("\n")[2][:_MAX_CAUSE]
        how = f"ended with status {end['exitCode']}" if end else "was stopped"
        return f"the Job's pod {how}: {last_line}".removesuffix(": ") if end or text else None


def _waiting(pod: Json) -> str | None:
    for condition in pod.get("status", {}).get("conditions") or ():
        if condition["type"] == "PodScheduled" and condition["status"] == "False":
            return _cause(condition)
    waiting = _state(pod).get("waiting")
    return _cause(waiting) if waiting and waiting.get("reason") not in STARTING else None


def _warning(events: list[Json], pod: Json | None) -> str | None:
    """Scheduling is left to the pod's condition, which ends when the problem does."""
    wanted = ("FailedMount", "FailedAttachVolume", "FailedCreatePodSandBox")
    found = [each for each in events if each.get("reason") in (wanted if pod else ["FailedCreate"])]
    if found and pod:
        # The latest: a busy kubelet's first attempt often just times out.
        return _cause(max(found, key=lambda event: event.get("lastTimestamp") or _created(event)))
    # The oldest: each retry words it anew, with another pod's name.
    return _cause(min(found, key=_created)) if found else None


def _cause(report: Json) -> str:
    return f"{report.get('reason')}: {report.get('message', '')}".removesuffix(": ")[:_MAX_CAUSE]


def subject_of_events(job: Job, pods: list[Json]) -> str:
    newest = _newest(pods)
    return str(newest["metadata"]["uid"]) if newest else job.uid


def _newest(pods: list[Json]) -> Json | None:
    return max(pods, key=_created, default=None)


def _created(body: Json) -> str:
    return str(body["metadata"]["creationTimestamp"])


def _phase(pod: Json) -> str:
    return str(pod.get("status", {}).get("phase", "Pending"))


def _state(pod: Json) -> Json:
    containers = pod.get("status", {}).get("containerStatuses") or ()
    return next((it["state"] for it in containers if it["name"] == names.JOB_CONTAINER), {})


def _end(pod: Json) -> Json:
    return dict(_state(pod).get("terminated", {}))
