"""Whether content goes to Headroom. Decided on what the caller states, never on what it says."""

from enum import StrEnum

from smart_router.errors import InputError
from smart_router.limits import MIB
from smart_router.optimize.outcome import Reason

# Below this, a round trip of 50 to 100 ms buys a few dozen tokens at best.
FEWEST_CHARACTERS = 500
MOST_BYTES = 1 * MIB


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
