"""What an app's pods and their sidecars say: which serve, which record, and why some do not."""

from collections.abc import Iterator
from datetime import datetime, timedelta

from smart_router.protocol import UPGRADE_TOGETHER, Mode
from smart_router.storage.rollout import Rollout
from smart_router.storage.store import StoreCause
from smart_router_operator.api import names, statuses
from smart_router_operator.api.statuses import (
    RECONCILING,
    STALLED,
    Condition,
    Pods,
    not_ready,
    true,
)
from smart_router_operator.controller.lifecycle import pauses
from smart_router_operator.controller.state import App, Generation, Holdout, Pod, Sighting

_MAX_ERROR = 300
_MOST_ADVICE = 5
_NOT_INJECTED = "created before the install or while the webhook was down; restart it"
_LOSS_SHOWN = timedelta(hours=1)
_REASONS = {
    StoreCause.DOWN: "StoreDown",
    StoreCause.FULL: "StoreFull",
    StoreCause.QUOTA: "StoreQuota",
    StoreCause.REFUSED: "WritesFailing",
}


def lags(seen: Sighting, rollout: Rollout) -> bool:
    """Whether the sidecar shows no sign of having read the rollout."""
    wanted = rollout.generation.name if rollout.generation else None
    behind = seen.status.generation != wanted and not seen.status.error
    return behind or seen.status.mode is not rollout.split.mode


def count(app: App, live: Generation | None) -> Pods:
    injected = [pod for pod in app.pods if pod.injected]
    seen = [app.sightings[pod.uid].status for pod in injected if pod.uid in app.sightings]
    in_use = [(each.generation, each.sha256) for each in seen]
    return Pods(
        total=len(app.pods),
        serving=in_use.count((live.name, live.sha256)) if live else 0,
        unknown=len(injected) - len(seen),
        without_sidecar=len(app.pods) - len(injected),
        proxied=sum(pod.proxied for pod in app.pods) or None,
    )


def column(pods: Pods) -> str:
    return f"{pods.serving}/{pods.total}" + (f" ({pods.unknown} unknown)" if pods.unknown else "")


def not_serving(app: App, live: Generation) -> list[Condition]:
    """The not-Ready conditions, if the app has or wants pods and none uses the generation."""
    pods = count(app, live)
    if not app.pods and (refused := pauses.standing_refusals(app)):
        return not_ready("PodsRefused", refused[0].message, STALLED)
    # A NetworkPolicy may block our polls of sidecars that work, so silence is not a fault.
    out_of_reach = (
        any(pod.status_url and not pod.blockage for pod in app.pods) and not app.sightings
    )
    if not app.pods or pods.serving or out_of_reach:
        return []
    message = f"{live.name} is Live, but 0 of {pods.total} pods serve it"
    if cause := next(_sidecar_conditions(app), None):
        mends_itself = cause.reason == "BadArtifact"
        state = RECONCILING if mends_itself else STALLED
        return not_ready("NotServing", f"{message}. {cause.message}", state)
    return not_ready("Loading", f"{message} yet", RECONCILING)


def conditions(app: App, now: datetime) -> Iterator[Condition]:
    yield from _sidecar_conditions(app)
    if refused := pauses.standing_refusals(app):
        yield true(statuses.PODS_REFUSED, refused[0].reason, refused[0].message)
    if pause := paused(app, now):
        yield pause
    if left := [pod for pod in app.pods if pod.injected and pod.not_proxied]:
        message = f"{len(left)} of {len(app.pods)} pods call a model directly. {left[0].name}: "
        yield true(statuses.NOT_PROXIED, "LeftAlone", message + str(left[0].not_proxied))
    seen = (app.sightings[pod.uid] for pod in app.pods if pod.uid in app.sightings)
    if advice := sorted({line[:_MAX_ERROR] for each in seen for line in each.status.client_advice}):
        yield true(statuses.CLIENT_CHANGED, "BehindBaseUrl", " ".join(advice[:_MOST_ADVICE]))


def paused(app: App, now: datetime) -> Condition | None:
    pause = app.pause
    if pause is None or not pause.holds(now):
        return None
    if pauses.must_idle(app):
        retry = "Routing is off until the pods that crashed are replaced"
    elif pause.held_by:
        retry = "It is tried again once those pods can be created"
    else:
        retry = f"It is tried again at {pause.until:%H:%M} UTC"
    message = (
        f"New pods start without the sidecar. {pause.message.rstrip('.')}. {retry}. "
        f"To try at once, delete the ConfigMap {names.pause_name(app.key.name)}"
    )
    return true(statuses.INJECTION_PAUSED, pause.reason, message)


def _sidecar_conditions(app: App) -> Iterator[Condition]:
    errors = [(pod, error) for pod in app.pods if pod.injected and (error := _error(app, pod))]
    if errors:
        pod, (reason, text) = errors[0]
        message = f"{len(errors)} of {len(app.pods)} sidecars have a problem. {pod.name}: "
        yield true(statuses.SIDECARS_FAILING, reason, message + text[:_MAX_ERROR])
    if missing := [pod for pod in app.pods if not pod.injected]:
        first = f"{missing[0].name}: {missing[0].trouble or _NOT_INJECTED}"
        message = f"{len(missing)} of {len(app.pods)} pods lack the sidecar. {first}"
        yield true(statuses.SIDECARS_MISSING, "NotInjected", message)


def _error(app: App, pod: Pod) -> tuple[str, str] | None:
    """A reason and its text."""
    if pod.trouble:
        stripped = pod.blockage and pod.blockage.reason == "RestartPolicyStripped"
        return "RestartPolicyStripped" if stripped else "SidecarError", pod.trouble
    if (seen := app.sightings.get(pod.uid)) is None:
        return None
    if seen.status.proxy_error:  # first, since the agent's calls fail
        return "ProxyError", seen.status.proxy_error
    if seen.status.mismatch:
        return "ReleaseMismatch", f"{seen.status.mismatch} {UPGRADE_TOGETHER}"
    if seen.status.error:
        return "BadArtifact" if seen.status.artifact_fault else "SidecarError", seen.status.error
    return None


def recording_conditions(app: App, holdout: Holdout, now: datetime) -> Iterator[Condition]:
    if holdout.split.mode is not Mode.DISABLED and (cause := _why_not_recording(app)):
        yield true(statuses.NOT_RECORDING, *cause)
    losses = [
        (pod.name, seen.status)
        for pod in app.pods
        if (seen := app.sightings.get(pod.uid))
        and seen.status.history_lost_at
        and now.timestamp() - seen.status.history_lost_at.timestamp() < _LOSS_SHOWN.total_seconds()
    ]
    if losses:
        lost = sum(status.history_lost for _, status in losses)
        crashed = any(status.crashes for _, status in losses)
        how = "when their server crashed" if crashed else "before they reached the store"
        message = f"Sidecars lost {lost:,} parts of sessions {how}. See the log of {losses[0][0]}"
        yield true(statuses.HISTORY_LOST, "ServerCrashed" if crashed else "Dropped", message)


def _why_not_recording(app: App) -> tuple[str, str] | None:
    if app.store_fault:  # an idle sidecar would not notice
        return app.store_fault
    for pod in app.pods:
        if (seen := app.sightings.get(pod.uid)) and (cause := seen.status.recording_cause):
            error = (seen.status.recording_error or cause)[:_MAX_ERROR]
            return _REASONS[cause], f"{pod.name} cannot save history: {error}"
    if app.pods and not any(pod.injected for pod in app.pods):
        return "NoSidecars", "No pod of the app has the sidecar"
    return None
