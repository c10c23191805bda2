"""The plugin's settings. The mode, the split and the rest of the policy live in the Holdout."""

import json
import os
from collections.abc import Awaitable, Callable, Mapping
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationError

from smart_router.adk.judge import ToolJudge
from smart_router.client.notices import logger
from smart_router.errors import InputError, first_problem
from smart_router.optimize import OptimizeConfig
from smart_router.protocol import DEFAULT_PORT, Mode, Opinion

_PREFIX = "SMART_ROUTER_"
_TEXT_FIELDS = ("sidecar_url", "mode", "deadline_seconds", "cache_megabytes", "cache_check_every")
_JSON_FIELDS = ("cacheable_tools", "invalidates")
_SIDECAR_SETTINGS = (
    *("APP", "ARTIFACT", "FLUSH_SECONDS", "HISTORY_TEXT", "HOLDOUT_FRACTION", "JUDGES"),
    *("JUDGE_DEADLINE", "JUDGE_MODEL", "MAX_DECLARATIONS", "NAMESPACE", "NEVER_PRUNE", "PORT"),
    *("RECOVERY", "ROLLOUT", "ROUTE_FRACTION", "STATUS_HOST", "STATUS_PORT", "STORE"),
    *("SUPERVISE", "TOKEN_FILE", "TOP_UP", "PRICING", "PROXY_PORT", "UPSTREAM", "MEMORY_MIB"),
    *("KEEP_CACHE", "REDACT", "REHEARSE_USD_PER_DAY", "SECRET"),
)


def _has_valid_weight(judge: ToolJudge) -> ToolJudge:
    Opinion(name=judge.name, weight=judge.weight, scores={})
    return judge


Positive = Annotated[float, Field(gt=0)]
Judge = Annotated[ToolJudge, AfterValidator(_has_valid_weight)]


class RouterConfig(BaseModel):
    """What `SmartRouterPlugin` is given. `load_config` builds one from the environment."""

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        allow_inf_nan=False,
        arbitrary_types_allowed=True,
        use_attribute_docstrings=True,
    )

    sidecar_url: str = Field(default=f"http://127.0.0.1:{DEFAULT_PORT}", pattern=r"^http://[^/\s]")
    """Where the sidecar listens."""

    mode: Mode | None = None
    """`off` is a local kill switch. Any other mode is the Holdout's to set, and is ignored."""

    deadline_seconds: Positive = 1
    """The longest that a model call waits for a decision. A local one takes milliseconds; the
    default leaves room for a judge or an embedder that calls Gemini."""

    judges: tuple[Judge, ...] = Field(default=(), exclude=True)
    """Your own judges. They run side by side and get half of the deadline."""

    route_on: Callable[[str], str | Awaitable[str]] | None = Field(default=None, exclude=True)
    """Given a user's message, it returns the text to route on, such as the question without the
    page that came with it. The model still gets the whole message."""

    redact: Callable[[str], str | Awaitable[str]] | None = Field(default=None, exclude=True)
    """Applied to a message before it is recorded. If it fails, or is a coroutine that
    outlasts the deadline, no text is recorded."""

    cacheable_tools: dict[str, Positive] = {}
    """The tools whose results may be reused, each with its lifetime in seconds."""

    invalidates: dict[str, list[str]] = {}
    """For a tool that writes, the cached tools whose entries for that user it makes stale."""

    cache_megabytes: Positive = 16
    """The most that the result cache holds, measured as JSON."""

    cache_check_every: int = Field(default=20, ge=0)
    """One hit in this many, per tool, is run for real and compared. 0 never checks."""

    optimize: OptimizeConfig | None = None
    """The tools whose results Headroom compresses before the model reads them."""


def load_config(**overrides: Any) -> RouterConfig:
    """The defaults, then `SMART_ROUTER_<FIELD>` variables, then `overrides`."""
    config = with_kill_switch(validated(_from_environment(os.environ) | overrides))
    if misplaced := misplaced_variables(config):
        logger.warning(
            "The plugin ignores %s: that is for the sidecar. Set it in the Holdout or the"
            " RouterGeneration, or on a sidecar that you start by hand.",
            ", ".join(misplaced),
        )
    return config


def misplaced_variables(config: RouterConfig) -> list[str]:
    """What is set in this process but means something only to the sidecar."""
    misplaced = [_PREFIX + name for name in _SIDECAR_SETTINGS if os.environ.get(_PREFIX + name)]
    if config.mode not in (None, Mode.DISABLED):
        misplaced.append(f"{_PREFIX}MODE={config.mode}")
    return misplaced


def with_kill_switch(config: RouterConfig) -> RouterConfig:
    """`SMART_ROUTER_MODE=off` wins over anything in code, so that using it needs no new image."""
    if os.environ.get(f"{_PREFIX}MODE", "").strip().lower() in ("off", "disabled"):
        return config.model_copy(update={"mode": Mode.DISABLED})
    return config


def validated(fields: Mapping[str, Any]) -> RouterConfig:
    try:
        return RouterConfig.model_validate(fields)
    except ValidationError as error:
        raise InputError(f"Smart Router's configuration: {first_problem(error)}") from error


def _from_environment(environ: Mapping[str, str]) -> dict[str, Any]:
    fields: dict[str, Any] = {}
    for field in (*_TEXT_FIELDS, *_JSON_FIELDS):
        variable = _PREFIX + field.upper()
        if not (text := environ.get(variable, "").strip()):
            continue
        try:
            fields[field] = json.loads(text) if field in _JSON_FIELDS else text
        except ValueError as error:
            raise InputError(f"{variable} must be a JSON object: {error}") from error
    if "mode" in fields:
        fields["mode"] = fields["mode"].lower()
    return fields
