"""What the operator tells an app's sidecars, and what they answer."""

from datetime import datetime
from enum import StrEnum

from pydantic import ValidationInfo, field_validator

from smart_router.limits import DEFAULT_MAX_DECLARATIONS
from smart_router.protocol import PROTOCOL, FromSidecar, HistoryText, Mode, TopUp, Wire, short_hash
from smart_router.providers.pricing import Price
from smart_router.session.arms import Split
from smart_router.storage.store import StoreAddress, StoreCause

ROLLOUT_KEY = "rollout.json"  # in the ConfigMap
STATUS_PORT = 7879
DAY_ZERO = "day-zero"  # the generation of a sidecar that is run by hand with no artifact


class LiveGeneration(Wire):
    name: str
    artifact: str  # its key in the store
    sha256: str
    observing: bool = False  # untrained: decide and record as in shadow, and prune nothing
    expires_at: datetime | None = None


class Rollout(Wire):
    """Write it with `exclude_unset`, which keeps a price override partial."""

    namespace: str = ""
    app: str = ""
    split: Split = Split()
    generation: LiveGeneration | None = None
    withdrawn: list[str] = []
    store: StoreAddress | None = None
    never_prune: list[str] = []
    top_up: TopUp = TopUp.APPEND
    recovery: bool = True
    keep_cache: bool = True
    history_text: HistoryText = "none"
    redact: list[str] = []  # regular expressions, beside the built-in ones
    pricing: dict[str, Price] = {}
    max_declarations: int = DEFAULT_MAX_DECLARATIONS
    rehearse_usd_per_day: float = 0

    @field_validator("recovery")
    @classmethod
    def _always_with_lean(cls, recovery: bool, info: ValidationInfo) -> bool:
        return recovery or info.data.get("top_up") is TopUp.LEAN

    def epoch(self, artifact_sha256: str | None) -> str:
        """Names a stretch of traffic under one treatment. Statistics never pool two."""
        shares = float(self.split.route_fraction), float(self.split.holdout_fraction)
        treatment = self.split.mode, self.top_up, self.recovery, self.keep_cache
        return short_hash("/".join(map(str, (artifact_sha256, *shares, *treatment))))


class ArtifactFault(StrEnum):
    """Why the rollout's artifact must be made again."""

    CORRUPT = "corrupt"
    MISSING = "missing"


class SidecarStatus(FromSidecar):
    """GET /status"""

    mode: Mode
    generation: str | None = None  # the one that is loaded and in use
    sha256: str | None = None
    error: str | None = None  # what in the rollout it cannot follow
    artifact_fault: ArtifactFault | None = None
    recording_cause: StoreCause | None = None
    recording_error: str | None = None  # the same, for a person
    crashes: int = 0  # of the server, in this pod
    history_lost: int = 0  # session parts that those crashes lost
    history_lost_at: datetime | None = None  # the last time that one did
    proxy_error: str | None = None  # why the proxy is not serving
    client_advice: list[str] = []  # for each client that the proxy's address changes, what to do
    plugin_protocol: int | None = None  # of the front end that last asked for a menu

    @property
    def mismatch(self) -> str | None:
        """Which parts are of releases that cannot work together."""
        if self.protocol != PROTOCOL:
            return "The sidecar is of another release, so this release's plugin prunes nothing."
        if self.plugin_protocol not in (None, PROTOCOL):
            return "The plugin and the sidecar are of different releases, so nothing is pruned."
        return None
