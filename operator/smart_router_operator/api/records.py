"""The facts that the operator keeps in each resource's `smartrouter.dev/record` annotation.

Backups keep annotations and drop status, so whatever must not be forgotten is here. Which
generation is Live is not: it follows from these facts, so no crash can leave two.
"""

from datetime import datetime
from typing import Any, Literal, Self

from pydantic import model_validator

from smart_router.protocol import Wire
from smart_router_operator.api.orders import RetrainResult, TrainResult
from smart_router_operator.api.verdicts import WatchdogResult

Trigger = Literal["applied", "edit", "annotation", "withdrawal", "repair", "schedule"]
# accepted: fit to serve. abandoned: an edit overtook its training.
Outcome = Literal["accepted", "rejected", "failed", "abandoned"]


class Withdrawal(Wire):
    """The watchdog's, which is permanent."""

    at: datetime
    message: str
    last_number: int  # of its line then; a higher one means that a successor has started


class Reading(Wire):
    """What a CronJob's latest Job said."""

    job: str
    at: datetime
    artifact: str | None = None  # the live one when it started
    error: str | None = None


class RetrainReading(Reading):
    result: RetrainResult | None = None
    due_after: int | None = None  # a successor is due while this is the line's last number


class WatchdogReading(Reading):
    result: WatchdogResult | None = None


class Record(Wire):
    subject: str  # NAMESPACE/APP/NAME, so that a copy of the object inherits nothing
    line: str  # the applied generation's name
    line_id: str  # its first UID: a restore keeps this, and deleting and applying again does not
    number: int = 1
    # Counts what users asked of the app. Automatic successors inherit it, and the highest serves.
    intent: int
    trigger: Trigger = "applied"
    model: str  # the fingerprint of the fields that it is trained from
    retrain_token: str | None = None
    repair: int = 0  # how many repairs in a row its line has made, with this one

    attempt: int = 0
    candidate: str | None = None  # trained, and to be compared again
    outcome: Outcome | None = None
    message: str = ""
    job: str | None = None
    result: TrainResult | None = None
    finished_at: datetime | None = None
    promoted_at: datetime | None = None
    passed_gate_at: datetime | None = None
    withdrawal: Withdrawal | None = None

    # On an applied one, what its line must remember when successors are pruned or deleted.
    last_number: int = 1
    banned: list[str] = []  # every artifact of the app that the watchdog withdrew
    check: RetrainReading | None = None

    @model_validator(mode="before")
    @classmethod
    def _read_a_stored_repair(cls, fields: Any) -> Any:
        """Stored records may give a repair the trigger `withdrawal`."""
        is_repair = isinstance(fields, dict) and fields.get("repair")
        return fields | {"trigger": "repair"} if is_repair else fields


class HoldoutRecord(Wire):
    subject: str
    schedule: str
    expected_since: datetime  # the last run that gave a result, or the last change of schedule
    reading: WatchdogReading | None = None
    banned: list[str] = []  # so that deleting a generation and applying it again revives nothing


class InjectionPause(Wire):
    """Why an app's new pods get no sidecar. It has a ConfigMap, as the app may have no resource."""

    reason: str
    message: str
    since: datetime
    until: datetime
    count: int = 1  # of pauses in a row
    surroundings: str  # a digest of the sidecar's image and the namespace's limits
    wishes: list[str] = []  # digests of the annotations of the pods that it covers
    held_by: list[str] = []  # UIDs of crashed pods and refused workloads, which it outlasts

    def holds(self, now: datetime) -> bool:
        return bool(self.held_by) or now < self.until

    def ended(self, now: datetime) -> Self:
        """Ends it early, because its cause may be gone. The next pause starts short again."""
        return self.model_copy(update={"until": now, "held_by": [], "count": 0})
