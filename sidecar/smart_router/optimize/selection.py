"""Whether content goes to Headroom. Decided on what the caller states, never on what it says."""

from collections.abc import Callable
from contextlib import AbstractAsyncContextManager
from enum import StrEnum

from pydantic import BaseModel, ConfigDict, Field, StrictBool

from smart_router.errors import InputError
from smart_router.limits import MIB
from smart_router.optimize.headroom import McpSession
from smart_router.optimize.outcome import Reason

# Below this, a round trip of 50 to 100 ms buys a few dozen tokens at best.
FEWEST_CHARACTERS = 500
MOST_BYTES = 1 * MIB

SessionFactory = Callable[[str, str], AbstractAsyncContextManager[McpSession]]


class Origin(StrEnum):
    SHELL = "shell"
    CLI = "cli"
    JSON = "json"
    API = "api"
    MCP = "mcp"
    RAG = "rag"
    CONVERSATION = "conversation"
    GATEWAY = "gateway"
    MULTI_AGENT = "multi-agent"
    UNKNOWN = "unknown"


def stated_origin(origin: Origin | str) -> Origin:
    try:
        return Origin(origin)
    except ValueError:
        raise InputError(f"origin must be one of: {', '.join(Origin)}.") from None


def reason_to_withhold(origin: Origin, allow_external: bool) -> Reason | None:
    if origin is Origin.UNKNOWN:
        return Reason.UNKNOWN_ORIGIN
    if origin in (Origin.SHELL, Origin.CLI):
        return Reason.COMMAND_OUTPUT
    # Not truthiness: "false", read from a variable, is no permission.
    return None if allow_external is True else Reason.NOT_PERMITTED


def reason_unfit(content: str) -> Reason | None:
    if len(content) < FEWEST_CHARACTERS:
        return Reason.SMALL
    try:
        too_large = len(content) > MOST_BYTES or len(content.encode()) > MOST_BYTES
    except UnicodeEncodeError:
        return Reason.NOT_TEXT
    return Reason.TOO_LARGE if too_large else None


class _Setting(BaseModel):
    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        allow_inf_nan=False,
        use_attribute_docstrings=True,
        defer_build=True,
    )


class ToolPolicy(_Setting):
    """What you state about one tool's results."""

    origin: Origin
    """Where they come from. Those of `SHELL`, `CLI` and `UNKNOWN` are never sent."""

    allow_external: StrictBool = False
    """Whether they may be disclosed to Headroom."""

    allow_lossy: StrictBool = False
    """Whether the model may get a version with parts left out."""


class OptimizeConfig(_Setting):
    """Which tools' results are compressed, and by which Headroom."""

    tools: dict[str, ToolPolicy]
    """By the name that the model sees."""

    sessions: SessionFactory = Field(exclude=True)
    """Given the user's id and the session's, opens an MCP session that serves no one else."""

    max_open_scopes: int = Field(default=4, ge=1)
    """Past this, results are left as they are. Each `IsolatedHeadroom` takes about 165 MB."""

    idle_seconds: float = Field(default=60, gt=0)
    """How long an unused scope stays open. Closing it loses nothing."""

    deadline_seconds: float = Field(default=5, gt=0)
    """The longest that a model call waits for its results, Headroom's start included."""
