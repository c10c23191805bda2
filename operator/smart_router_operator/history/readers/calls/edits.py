"""Recognises a routed session in a log, and takes our edits out of it.

A log made between the router and the model shows our two tools, the text that hands tools over, or
the API's own way to load them. A log made on the agent's side shows only the tags on its call ids.
"""

import re
from dataclasses import dataclass, field

from smart_router.dialects.base import objects
from smart_router.engine.conversation import ToolCall
from smart_router.engine.own_tools import hand_over_text, read_dispatch
from smart_router.engine.tags import untag
from smart_router.protocol import CALL_TOOL, FIND_TOOLS
from smart_router_operator.history.readers.calls.bodies import LoggedRequest, LoggedResponse
from smart_router_operator.history.readers.calls.messages import LoggedMessage
from smart_router_operator.history.readers.fields import Json, first_text, object_in
from smart_router_operator.history.readers.tools.declarations import ToolList

_HAND_OVER = hand_over_text([], "").removesuffix(":")  # how the text that hands tools over begins
_HANDED = re.compile(rf"\n?{re.escape(_HAND_OVER)}(\w*{CALL_TOOL}):((?:\n\{{.*)*)")
_CALL_THROUGH = re.compile(rf'"call_through": ?"(\w*{CALL_TOOL})"')


@dataclass
class Unedited:
    """A model call as the agent saw it."""

    request: list[LoggedMessage]
    reply: list[LoggedMessage]
    pruned: bool = False
    edited: bool = False  # the log shows what the model was sent, and not all of the agent's tools
    hidden: bool = False  # the model only asked for tools, so the agent never saw this call
    loaded: list[Json] = field(default_factory=list)  # the declarations inside the conversation
    # The tools that the current turn was handed, and those that it asked for.
    handed: list[str] = field(default_factory=list)
    found: list[str] = field(default_factory=list)


def unedited(request: LoggedRequest, response: LoggedResponse, tools: ToolList | None) -> Unedited:
    messages = request.messages
    ours = set(tools.ours if tools else ()) | _dispatchers(messages)
    calls = (call for each in (*messages, *response.messages) for call in each.calls)
    if not ours and not _loads_natively(messages, tools):
        return Unedited(messages, response.messages, any(untag(call.id)[1] for call in calls))
    if not (tools and FIND_TOOLS in tools.names):
        ours.add(FIND_TOOLS)
    seen = Unedited([], [_with_real_calls(each, ours) for each in response.messages], True, True)
    had_calls, has_calls = (any(m.calls for m in said) for said in (response.messages, seen.reply))
    if had_calls and not has_calls:
        seen.reply, seen.hidden = [], True
    _take_out(messages, ours, seen)
    return seen


def _dispatchers(messages: list[LoggedMessage]) -> set[str]:
    """An agent may have a `call_tool` of its own, so only our words say which one is ours."""
    texts = [text for each in messages for text in (each.text, *each.results) if CALL_TOOL in text]
    marks = (mark.search(text) for text in texts for mark in (_HANDED, _CALL_THROUGH))
    return {found[1] for found in marks if found}


def _loads_natively(messages: list[LoggedMessage], tools: ToolList | None) -> bool:
    """Tools are held back or arrive later, and the agent has no tool search that would do that."""
    if not tools or tools.has_search:
        return False
    begun = next((at for at, each in enumerate(messages) if each.role == "user"), 0)
    return bool(tools.deferred) or any(each.loads for each in messages[begun:])


def _with_real_calls(message: LoggedMessage, ours: set[str]) -> LoggedMessage:
    def real(call: ToolCall) -> ToolCall:
        is_dispatch = call.name in ours and call.name != FIND_TOOLS
        return ToolCall(call.id, *read_dispatch(object_in(call.arguments))) if is_dispatch else call

    calls = (call for call in map(real, message.calls) if call.name not in ours)
    return message._replace(calls=tuple(calls))


def _take_out(messages: list[LoggedMessage], ours: set[str], seen: Unedited) -> None:
    asking = False  # the model called only our tools, so the results that follow are ours
    staged = False  # we wrote that call ourselves, because the API loads tools only in a result
    for logged in messages:
        message, loads = _without_hand_overs(_with_real_calls(logged, ours))
        if message.role == "assistant":
            asking = bool(logged.calls) and not message.calls
            staged = any("_loaded_" in call.id for call in logged.calls)
        only_ours = message.role == "user" and bool(loads) and not message.text
        if message.role == "user" and not only_ours:
            asking, seen.handed, seen.found = False, [], []
        if asking:
            for result in message.results:
                listed = object_in(result).get("tools") or ()
                loads += objects([{"name": t} if isinstance(t, str) else t for t in listed])
        elif not only_ours:
            seen.request.append(message)
        arrivals = seen.found if asking and not staged else seen.handed
        arrivals += (first_text(tool, "name") for tool in loads)
        seen.loaded += (tool for tool in loads if len(tool) > 1)


def _without_hand_overs(message: LoggedMessage) -> tuple[LoggedMessage, list[Json]]:
    texts = (message.text, *message.results)
    lines = "".join(found[2] for text in texts for found in _HANDED.finditer(text)).split("\n")
    loads = [*message.loads, *filter(None, map(object_in, lines))]
    text, *results = (_HANDED.sub("", text) for text in texts)
    return message._replace(text=text, results=tuple(results)), loads
