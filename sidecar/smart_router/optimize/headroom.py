"""A session with Headroom: whom it serves, and its two MCP tools."""

import asyncio
import weakref
from dataclasses import dataclass, field
from typing import Any, Protocol, TypeVar

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from smart_router.optimize.outcome import OptimizeError, Reason, ScopeError

# Headroom counts the content as a chat message, which adds a few tokens to its bytes' worth.
_MOST_FRAMING_TOKENS = 64


class McpSession(Protocol):
    """What we use of an initialised `mcp.ClientSession`."""

    async def call_tool(self, name: str, arguments: dict[str, Any]) -> Any: ...


class UnusableReplyError(OptimizeError):
    """Whatever goes wrong with Headroom's tools leaves this module as one of these."""

    def __init__(self, reason: Reason) -> None:
        super().__init__(reason.value)
        self.reason = reason


class _Reply(BaseModel):
    model_config = ConfigDict(strict=True, frozen=True, defer_build=True)


class Compression(_Reply):
    compressed: str = Field(pattern=r"\S")
    hash: str = Field(pattern=r"^[\w-]{1,128}$")
    original_tokens: int = Field(gt=0)
    compressed_tokens: int = Field(gt=0)
    transforms: tuple[str, ...] = ()


class _Retrieval(_Reply):
    original_content: str


class _Refusal(_Reply):
    """A miss or an expiry. Headroom does not flag these as errors."""

    error: str


R = TypeVar("R", bound=_Reply)


async def compress(session: McpSession, content: str, seconds: float) -> Compression:
    reply = await _call(session, "headroom_compress", {"content": content}, Compression, seconds)
    if reply.original_tokens > len(content.encode()) + _MOST_FRAMING_TOKENS:
        raise UnusableReplyError(Reason.INVALID_REPLY)
    return reply


async def retrieve(session: McpSession, handle: str, seconds: float) -> str:
    reply = await _call(session, "headroom_retrieve", {"hash": handle}, _Retrieval, seconds)
    return reply.original_content


async def _call(
    session: McpSession, tool: str, arguments: dict[str, Any], shape: type[R], seconds: float
) -> R:
    async def ask() -> Any:
        return await session.call_tool(tool, arguments)

    if seconds <= 0:
        raise UnusableReplyError(Reason.TIMEOUT)
    # Not wait_for, which waits until the call has been cancelled. A stuck client can take long.
    call = asyncio.create_task(ask())
    call.add_done_callback(lambda _: call.cancelled() or call.exception())
    try:
        done, _ = await asyncio.wait([call], timeout=seconds)
    finally:
        call.cancel()
    if not done:
        raise UnusableReplyError(Reason.TIMEOUT)
    if call.cancelled():
        raise UnusableReplyError(Reason.FAILED)
    if error := call.exception():
        raise UnusableReplyError(Reason.FAILED) from error
    return _parsed(call.result(), shape)


def _parsed(result: Any, shape: type[R]) -> R:
    if getattr(result, "is_error", False) or getattr(result, "isError", False):  # mcp 2, mcp 1
        raise UnusableReplyError(Reason.FAILED)
    try:
        text = result.content[0].text
    except (AttributeError, LookupError, TypeError):
        raise UnusableReplyError(Reason.INVALID_REPLY) from None
    if reply := _validated(text, shape):
        return reply
    raise UnusableReplyError(Reason.FAILED if _validated(text, _Refusal) else Reason.INVALID_REPLY)


def _validated(text: Any, shape: type[R]) -> R | None:
    try:
        return shape.model_validate_json(text)
    except ValidationError:  # never chained: it quotes the content
        return None


@dataclass(frozen=True)
class Scope:
    tenant: str
    run: str
    issued: dict[str, bytes] = field(default_factory=dict, compare=False)  # handle: SHA-256


# By id(), since a user's session may be unhashable, or equal to another tenant's.
_scopes: dict[int, Scope] = {}


def claim(session: McpSession, tenant: str, run: str) -> Scope:
    """A session belongs for good to the first scope that uses it, whichever optimizer asks."""
    if not (tenant and run):  # or everyone without a name would share one scope
        raise ScopeError("Headroom is only used for a named tenant and run.")
    wanted = Scope(tenant, run)
    if id(session) not in _scopes:
        weakref.finalize(session, _scopes.pop, id(session), None)
    scope = _scopes.setdefault(id(session), wanted)
    if scope != wanted:
        raise ScopeError("This Headroom session serves another tenant or run. Open one for each.")
    return scope
