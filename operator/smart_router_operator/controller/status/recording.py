"""Whether an app's sessions reach the store. Without them, nothing is trained or watched."""

from collections.abc import Iterator
from datetime import datetime, timedelta

from smart_router.protocol import Mode
from smart_router.storage.store import StoreCause
from smart_router_operator.api import statuses
from smart_router_operator.api.statuses import Condition, true
from smart_router_operator.controller.state import App, Holdout
from smart_router_operator.controller.status.serving_pods import MAX_ERROR

_LOSS_SHOWN = timedelta(hours=1)
_REASONS = {
    StoreCause.DOWN: "StoreDown",
    StoreCause.FULL: "StoreFull",
    StoreCause.QUOTA: "StoreQuota",
    StoreCause.REFUSED: "WritesFailing",
}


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
            error = (seen.status.recording_error or cause)[:MAX_ERROR]
            return _REASONS[cause], f"{pod.name} cannot save history: {error}"
    if app.pods and not any(pod.injected for pod in app.pods):
        return "NoSidecars", "No pod of the app has the sidecar"
    return None
