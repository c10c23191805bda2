"""What the operator reports on the two resources. It is all derived, and decides nothing."""

from datetime import datetime
from enum import StrEnum
from typing import Literal

from pydantic import Field

from smart_router.protocol import Mode
from smart_router_operator.api.orders import Drift
from smart_router_operator.api.rehearsals import RehearsalSummary
from smart_router_operator.api.specs import Documented
from smart_router_operator.api.verdicts import Dollars, Verdict, WatchdogFigures

READY = "Ready"
# The rest appear only while they are true, but for WATCHDOG_PASSED.
RECONCILING = "Reconciling"
STALLED = "Stalled"
WITHDRAWN = "Withdrawn"
SIDECARS_MISSING = "SidecarsMissing"
SIDECARS_FAILING = "SidecarsFailing"
RETRAIN_FAILING = "RetrainFailing"
WATCHDOG_OVERDUE = "WatchdogOverdue"
WATCHDOG_PASSED = "WatchdogPassed"
BILL_MAY_RISE = "BillMayRise"
PODS_REFUSED = "PodsRefused"
INJECTION_PAUSED = "InjectionPaused"
NOT_PROXIED = "NotProxied"
CLIENT_CHANGED = "ClientChanged"
NOT_RECORDING = "NotRecording"
HISTORY_LOST = "HistoryLost"
OPERATOR_FORBIDDEN = "OperatorForbidden"
OPERATOR_UNREADY = "OperatorUnready"  # its /readyz gives this or the one above as its reason
TROUBLES = (
    *(STALLED, SIDECARS_MISSING, SIDECARS_FAILING, RETRAIN_FAILING, WATCHDOG_OVERDUE),
    *(BILL_MAY_RISE, PODS_REFUSED, INJECTION_PAUSED, NOT_PROXIED, NOT_RECORDING, HISTORY_LOST),
    *(OPERATOR_FORBIDDEN, CLIENT_CHANGED),
)
# The reasons of a `Stalled` that only repeats one of the conditions above.
POD_REASONS = ("NotServing", PODS_REFUSED)

Truth = Literal["True", "False", "Unknown"]


class Phase(StrEnum):
    PENDING = "Pending"
    TRAINING = "Training"
    LIVE = "Live"
    SUPERSEDED = "Superseded"
    REJECTED = "Rejected"
    FAILED = "Failed"
    WITHDRAWN = "Withdrawn"


class Condition(Documented):
    type: str
    status: Truth
    reason: str
    message: str
    observed_generation: int | None = None
    last_transition_time: datetime | None = None


def true(kind: str, reason: str, message: str) -> Condition:
    return Condition(type=kind, status="True", reason=reason, message=message)


def ready(reason: str, message: str) -> list[Condition]:
    return [true(READY, reason, message)]


def not_ready(reason: str, message: str, because: str | None = None) -> list[Condition]:
    """`because` is RECONCILING if the operator is at work, and STALLED if a person must act."""
    first = Condition(type=READY, status="False", reason=reason, message=message)
    return [first, true(because, reason, message)] if because else [first]


class Pods(Documented):
    total: int
    """The app's pods, not counting those that have ended or are being deleted."""
    serving: int
    """Pods whose sidecar is using the Live generation."""
    unknown: int
    """Pods whose sidecar has not started, or cannot be reached."""
    without_sidecar: int
    """Pods that have no sidecar."""
    proxied: int | None = None
    """Pods whose model calls go through the proxy."""


class Status(Documented):
    observed_generation: int = -1
    """The last `metadata.generation` that the operator finished reconciling."""
    conditions: list[Condition] = Field(
        default=[],
        json_schema_extra={"x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": ["type"]},
    )
    """`Ready` is always present. docs/reference/lifecycle.md lists the others."""
    pods: Pods | None = None
    """Counts of the app's pods. A RouterGeneration has them only while it is Live."""
    columns: dict[str, str] = {}
    """Figures as `kubectl get` prints them."""


class RetrainStatus(Documented):
    due_at: datetime | None = None
    """When the Live generation will be old enough to retrain."""
    last_run: datetime | None = None
    """When the last scheduled check ended."""
    message: str | None = None
    """What that check found."""
    drift: Drift | None = None
    """How recent sessions differ from those that the live artifact was trained on."""


class GenerationStatus(Status):
    phase: Phase | None = None
    """The state of this generation alone. Its conditions also cover its successors."""
    line: str | None = None
    """The generation that you applied: this one, or the one that it descends from."""
    trigger: str | None = None
    """What started it: applied, edit, annotation, withdrawal, repair or schedule."""
    job: str | None = None
    """Its training Job, while that runs or if it failed."""
    artifact: str | None = None
    """The artifact's SHA-256."""
    complete: float | None = None
    """The share of held-out sessions that had every tool they needed."""
    estimated_saving: float | None = None
    """The simulated saving on the same sessions."""
    sessions: int | None = None
    """How many sessions its history held."""
    promoted_at: datetime | None = None
    """When it first went Live."""
    expires_at: datetime | None = None
    """When sidecars stop using it."""
    live_generation: str | None = None
    """The app's Live generation. Successors do not have this field."""
    last_handled_retrain: str | None = None
    """The last value of the annotation `smartrouter.dev/retrain` that was acted on."""
    retrain: RetrainStatus | None = None
    """The state of scheduled retraining. Successors do not have this field."""


class WatchdogStatus(WatchdogFigures):
    last_run: datetime
    """When the watchdog's last Job ended."""


class HoldoutStatus(Dollars, Status):
    mode: Mode | None = None
    """The mode in force, after the annotation `smartrouter.dev/disabled`."""
    routed_share: float | None = None
    """The share of all sessions that is routed."""
    live_generation: str | None = None
    """The app's Live generation."""
    artifact: str | None = None
    """The SHA-256 of the Live generation's artifact."""
    gates: str | None = None
    """How the Live generation did on held-out sessions."""
    retrain: RetrainStatus | None = None
    """The state of scheduled retraining, as on a RouterGeneration."""
    verdict: Verdict | None = None
    """The watchdog's last verdict on the current generation and split."""
    rehearsal: RehearsalSummary | None = None
    """What each model did with fewer tools, and the advice that follows from it."""
    watchdog: WatchdogStatus | None = None
    """The watchdog's last run."""
