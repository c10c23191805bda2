"""All that the readers ask of the proxy's dialects: each API's shapes, and our own edits."""

from typing import Any, Literal

from smart_router.dialects.base import Dialect
from smart_router.dialects.detect import (
    CHAT,
    GEMINI,
    MESSAGES,
    RESPONSES,
    dialect_of_reply,
    dialect_of_request,
)
from smart_router.dialects.shapes import Message, objects
from smart_router.dialects.sse import EventCutter, parse_event
from smart_router.protocol import Usage
from smart_router.proxy.call_ids import untag
from smart_router.session.own_tools import hand_over_text, read_dispatch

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

_DIALECTS: dict[Api, Dialect] = {
    "chat": CHAT,
    "responses": RESPONSES,
    "messages": MESSAGES,
    "gemini": GEMINI,
}
_APIS: dict[Dialect | None, Api] = {dialect: api for api, dialect in _DIALECTS.items()}


def is_tagged(call_id: str) -> bool:
    """Whether the proxy has marked it as a routed session's."""
    return untag(call_id)[1] is not None


def api_of_request(request: Json) -> Api | None:
    return _APIS.get(dialect_of_request(request))


def api_of_reply(body: Json) -> Api | None:
    return _APIS.get(dialect_of_reply(body))


def message_in(api: Api, entry: Json) -> Message:
    return _DIALECTS[api].message(entry)


def entries_said(api: Api, body: Json) -> list[Json]:
    """A reply as the entries that a client would add to the conversation."""
    return _DIALECTS[api].said(body)


def usage_by(api: Api, body: Json) -> Usage | None:
    return _DIALECTS[api].usage(body)


def events_in(stream: str) -> list[Json]:
    return list(filter(None, map(parse_event, EventCutter().cut(f"{stream}\n\n".encode()))))


def assembled(api: Api, events: list[Any]) -> Json:
    """The body that a plain call would have returned."""
    assembly = _DIALECTS[api].assembly()
    for event in objects(events):
        assembly.add(event)
    return assembly.body()
