"""How a sidecar was started."""

import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Self

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from smart_router.errors import InputError, first_problem
from smart_router.limits import DEFAULT_MAX_DECLARATIONS
from smart_router.protocol import DEFAULT_PORT, Fraction, HistoryText, Mode, TopUp
from smart_router.providers.pricing import Price
from smart_router.routing.settings import Judge
from smart_router.session.arms import Split
from smart_router.storage.redaction import compile_pattern
from smart_router.storage.rollout import Rollout
from smart_router.storage.store import TOKEN_FILE, StoreAddress

log = logging.getLogger(__name__)


def _split_at_commas(text: str) -> list[str]:
    return [name.strip() for name in text.split(",") if name.strip()]


_Commas = BeforeValidator(_split_at_commas)
_Pattern = Annotated[str, AfterValidator(lambda text: compile_pattern(text).pattern)]
_Port = Annotated[int, Field(ge=0, le=65535)]
_Seconds = Annotated[float, Field(gt=0)]
_Name = Annotated[str, Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9_.-]{0,252}$")]


class _RolloutFlags(BaseModel):
    """The flags that stand in for the operator's rollout. Most have the name of its field."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    artifact: Path | None = None
    mode: Annotated[Mode, BeforeValidator(str.lower)] = Mode.DISABLED
    route_fraction: Fraction = 0
    holdout_fraction: Fraction = 0.1
    never_prune: Annotated[list[str], _Commas] = []
    recovery: bool = True
    top_up: TopUp = TopUp.APPEND
    keep_cache: bool = True
    max_declarations: int = Field(default=DEFAULT_MAX_DECLARATIONS, ge=1)
    pricing: dict[str, Price] = {}
    rehearse_usd_per_day: float = Field(default=0, ge=0)
    store: str | None = None
    namespace: _Name = "default"
    app: _Name = "default"
    history_text: HistoryText = "none"
    redact: list[_Pattern] = []

    def rollout_by_hand(self) -> Rollout:
        flags, store = dict(self), StoreAddress(url=self.store) if self.store else None
        return Rollout.model_validate(flags | {"split": Split(**flags), "store": store})


class SidecarOptions(_RolloutFlags):
    """One field for each flag. `smart-router sidecar --help` says what they mean."""

    port: _Port = DEFAULT_PORT
    status_port: _Port | None = None
    status_host: str | None = None
    rollout: Path | None = None
    supervise: bool = False
    token_file: Path = Path(TOKEN_FILE)
    flush_seconds: _Seconds = 30
    memory_mib: int | None = Field(default=None, gt=0)
    judges: Annotated[list[Judge], _Commas] = []  # empty: the artifact's own
    judge_model: str = "gemini-3.5-flash-lite"
    judge_deadline: _Seconds = 0.7  # inside the plugin's one second

    @classmethod
    def parse(cls, flags: Mapping[str, object]) -> Self:
        try:
            options = cls.model_validate(flags)
        except ValidationError as error:
            field = str(error.errors()[0]["loc"][0])
            problem = first_problem(error).partition(": ")[2]
            raise InputError(f"{_flag(field)} (SMART_ROUTER_{field.upper()}): {problem}") from error
        if options.rollout and (ignored := sorted(flags.keys() & _RolloutFlags.model_fields)):
            log.warning("ignoring %s: the rollout decides", ", ".join(map(_flag, ignored)))
        return options


def _flag(field: str) -> str:
    return "--" + field.replace("_", "-")
