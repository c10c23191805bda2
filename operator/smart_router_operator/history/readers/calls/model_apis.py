"""All that the readers ask of the proxy's dialects: each API's shapes, and our own edits."""

from typing import Any, Literal

from smart_router.dialects import DIALECTS
from smart_router.dialects.base import objects
from smart_router.dialects.sse import EventCutter, parse_event
from smart_router.engine.conversation import Message
from smart_router.engine.own_tools import hand_over_text, read_dispatch
from smart_router.engine.tags import untag
from smart_router.protocol import Usage

__all__ = ["read_dispatch"]

Api = Literal["chat", "responses", "messages", "gemini"]
Json = dict[str, Any]

HAND_OVER = hand_over_text([], "").removesuffix(":")  # how the text that hands tools over begins
# How the descriptions of our two tools begin, today and in logs of earlier releases.
OWN_DESCRIPTIONS = (
    "Calls a tool whose declaration is given in the conversation",
    "Gets you more tools",
    "More tools exist than are declared here",
)

_CLAUDE_BLOCKS = ("tool_use", "tool_result", "thinking", "redacted_thinking")


def is_tagged(call_id: str) -> bool:
    """Whether the proxy has marked it as a routed session's."""
    return untag(call_id)[1] is not None


def api_of_request(request: Json) -> Api | None:
    """By shape alone. Plain text messages read the same in Chat Completions and in Messages."""
    if "contents" in request:
        return "gemini"
    if "messages" not in request:
        return "responses" if "input" in request else None
    entries = objects(request["messages"])
    if any(entry.get("tool_calls") for entry in entries):
        return "chat"
    blocks = (block for entry in entries for block in objects(entry.get("content")))
    claude = (
        "system" in request
        or any("input_schema" in tool for tool in objects(request.get("tools")))
        or any(block.get("type") in _CLAUDE_BLOCKS for block in blocks)
    )
    return "messages" if claude else "chat"


def api_of_reply(body: Json) -> Api | None:
    if "choices" in body:
        return "chat"
    if body.keys() & {"candidates", "usageMetadata"}:
        return "gemini"
    if isinstance(body.get("output"), list):
        return "responses"
    return "messages" if isinstance(body.get("content"), list) else None


def message_in(api: Api, entry: Json) -> Message:
    return DIALECTS[api].message(entry)


def entries_said(api: Api, body: Json) -> list[Json]:
    """A reply as the entries that a client would add to the conversation."""
    return DIALECTS[api].said(body)


def usage_by(api: Api, body: Json) -> Usage | None:
    return DIALECTS[api].usage(body)


def events_in(stream: str) -> list[Json]:
    return list(filter(None, map(parse_event, EventCutter().cut(f"{stream}\n\n".encode()))))


def assembled(api: Api, events: list[Any]) -> Json:
    """The body that a plain call would have returned."""
    assembly = DIALECTS[api].stream()
    for event in objects(events):
        assembly.add(event)
    return assembly.body()
