"""What the operator asks of a Job, and what the Job answers.

A Job runs `smart-router job KIND` with its order, as JSON, in `ORDER_VARIABLE`. It has no API
rights, so it answers in its termination message and puts the full report in the store. It exits
with 0 after a result, and after a `Failure` with 2 (bad input: do not retry) or 1 (retry).
"""

from datetime import datetime
from typing import Literal

from smart_router.protocol import Wire
from smart_router.routing.settings import ModelSettings
from smart_router.storage.rollout import LiveGeneration, Rollout
from smart_router.storage.store import Keys
from smart_router_operator.api.specs import BigQuerySource, Limits
from smart_router_operator.api.verdicts import Share

ORDER_VARIABLE = "SMART_ROUTER_JOB"
RESULT_FILE = "/dev/termination-log"
MAX_RESULT_BYTES = 4096
DEFAULT_RECORDED_DAYS = 35

Kind = Literal["train", "retrain", "watchdog"]


class Failure(Wire):
    error: str


class Mounted(Wire):
    """A file or folder from a ConfigMap or a volume."""

    path: str
    label: str  # what messages call it, such as "support-history/history.jsonl.gz"


class HistorySource(Wire):
    """Exactly one place is set."""

    recorded_days: int | None = None
    mounted: Mounted | None = None
    uri: str | None = None
    big_query: BigQuerySource | None = None
    database: Mounted | None = None  # a file that holds the URL of ADK's session database
    score: str | None = None  # the log's score that is the sessions' outcome


class Order(Wire):
    """Write it with `exclude_unset`, as a `Rollout` is."""

    rollout: Rollout  # the app, its store, its split and its live generation
    history: list[HistorySource]

    @property
    def keys(self) -> Keys:
        return Keys(self.rollout.namespace, self.rollout.app)

    @property
    def recorded_days(self) -> int:
        """How far back to look for the catalogues that sidecars recorded."""
        days = (source.recorded_days for source in self.history)
        return max(filter(None, days), default=DEFAULT_RECORDED_DAYS)


class TrainOrder(Order):
    """`job train`"""

    generation: str
    catalog: Mounted | None = None  # None: the union of the recorded ones
    model: ModelSettings = ModelSettings()
    must_beat: LiveGeneration | None = None  # set for a scheduled successor
    candidate_sha256: str | None = None  # already trained: only compare it again


# rejected: a gate or the comparison failed. observing: there is too little history to train.
# unvalidated: it may prune, though there was no history to check it by.
TrainOutcome = Literal["passed", "rejected", "observing", "unvalidated"]


class TrainResult(Wire):
    outcome: TrainOutcome
    message: str
    sha256: str | None = None
    complete: float | None = None
    saving: float | None = None  # estimated
    cold_menus: bool = False  # with nothing to estimate on, its menus may miss the cache
    sessions: int = 0
    sessions_needed: int = 0
    compared_with: str | None = None  # the SHA-256 of the artifact that it had to beat
    live_passed_gate: bool = False  # that artifact passed here, which puts off its expiry


class RetrainOrder(Order):
    """`job retrain`: is a successor due?"""

    catalog: Mounted | None = None
    model: ModelSettings = ModelSettings()
    promoted_at: datetime | None = None
    max_age_days: int = 14


class Drift(Wire):
    """How recent control sessions differ from those that the live artifact was trained on."""

    unseen_calls: Share  # calls to tools that no training session called
    changed_tools: Share  # declarations added, edited or removed
    complete: Share  # on the held-out tenth
    confidence: float | None = None
    trained_confidence: float | None = None


class RetrainResult(Wire):
    due: bool
    message: str
    generation: str | None = None  # the live one that was checked
    passed_gate: bool = False  # on recent sessions, which puts off its expiry
    drift: Drift | None = None
    artifact_lost: bool | None = None  # the live one is missing or damaged, so it cannot serve
    sessions: int = 0  # these two while no trained generation is Live
    sessions_needed: int = 0


class WatchdogOrder(Order, Limits):
    """`job watchdog`: also prunes the app's part of the store."""

    retention_days: int = 35
    keep_artifacts: list[str] = []  # the SHA-256 of every generation that still exists
