"""Whole requests from a log, each with the reply that it got, so that they can be sent again."""

import pickle
import zlib
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import Any, NamedTuple

from smart_router.dialects import DIALECTS
from smart_router.dialects.base import objects
from smart_router.engine.conversation import ToolCall
from smart_router_operator.history.readers.calls.bodies import LoggedRequest, api_of_request
from smart_router_operator.history.readers.calls.messages import (
    LoggedMessage,
    as_one,
    as_written,
    read_message,
)
from smart_router_operator.history.readers.fields import Json
from smart_router_operator.history.readers.tools.declarations import ToolList, tool_of

# A log's row may hold the request's keys among its own, which no provider would take.
_SENT_KEYS = (
    *("system", "instructions", "systemInstruction", "tool_choice", "toolConfig"),
    *("parallel_tool_calls", "temperature", "top_p", "thinking", "reasoning_effort"),
    *("max_tokens", "max_completion_tokens", "max_output_tokens", "generationConfig"),
)


class Exchange(NamedTuple):
    """One model step."""

    session: str
    agent: str
    api: str  # the name of its dialect
    model: str  # empty if the log does not say
    request: Json  # in the API's own JSON. It has no `tools` if the log has none.
    text: str  # of the real reply
    calls: tuple[ToolCall, ...]


def packed(request: LoggedRequest, tools: ToolList | None, reply: list[LoggedMessage]) -> bytes:
    """Small enough to keep for every call of a log. `exchanges_of` unpacks it."""
    api, body = _as_sent(request) or ("chat", _as_chat(request, tools))
    if request.model and api != "gemini":
        body["model"] = request.model
    return zlib.compress(pickle.dumps((api, request.model, body, reply)), 1)


def exchanges_of(session: str, agent: str, calls: Sequence[bytes]) -> Iterator[Exchange]:
    """A request also shows the steps before it, which the log may not have as calls."""
    done = 0
    for call in calls:
        api, model, body, reply = pickle.loads(zlib.decompress(call))
        key = DIALECTS[api].conversation_key
        entries = body[key]
        read = [read_message(entry) or LoggedMessage("system") for entry in entries]
        steps = {len(entries): reply} if reply else {}
        for role, run in groupby(enumerate(read), lambda placed: placed[1].role):
            places, said_there = zip(*run, strict=True)
            if role == "assistant" and places[0] >= max(done, 1):
                steps[places[0]] = said_there
        for place, messages in sorted(steps.items()):
            said, request = as_one(messages), body | {key: entries[:place]}
            yield Exchange(session, agent, api, model, request, said.text, said.calls)
        done = len(entries) + bool(reply)


def _as_sent(request: LoggedRequest) -> tuple[str, Json] | None:
    """None if the log has a framework's messages, and not an API's."""
    body = request.body
    if "config" in body or not (api := api_of_request(body)):
        return None
    key = DIALECTS[api].conversation_key
    entries, tools = body.get(key), request.tools or []
    if api == "responses" and isinstance(entries, str):
        entries = [{"role": "user", "content": entries}]
    if not isinstance(entries, list) or objects(tools) != tools:
        return None
    if not all(_is_entry(api, entry) for entry in entries):
        return None
    if api == "chat" and not all("type" in tool and "name" not in tool for tool in tools):
        return None
    sent = {name: body[name] for name in _SENT_KEYS if body.get(name) is not None}
    return api, sent | {key: entries} | ({"tools": tools} if tools else {})


def _is_entry(api: str, entry: Any) -> bool:
    if not isinstance(entry, dict) or ("parts" in entry) != (api == "gemini"):
        return False
    if api in ("gemini", "responses"):
        return True
    blocks = (str(block.get("type")) for block in objects(entry.get("content")))
    return (
        entry.get("role") in ("system", "developer", "user", "assistant", "tool")
        and (entry["role"] != "tool" or "tool_call_id" in entry)
        and all(
            call.keys() >= {"id", "type", "function"} for call in objects(entry.get("tool_calls"))
        )
        and not any(kind == "None" or "-" in kind for kind in blocks)
    )


def _as_chat(request: LoggedRequest, tools: ToolList | None) -> Json:
    entries: list[Json] = []
    if request.instruction:
        entries.append({"role": "system", "content": request.instruction})
    waiting: list[str] = []
    for at, message in enumerate(request.messages):
        if message.role == "tool":
            for result in message.results[: len(waiting)]:
                entries.append({"role": "tool", "tool_call_id": waiting.pop(0), "content": result})
        elif message.role != "system" and (message.text or message.calls):
            entry: Json = {"role": message.role, "content": message.text or None}
            for number, call in enumerate(message.calls):
                waiting.append(f"call_{at}_{number}")
                function = {"name": call.name, "arguments": as_written(call.arguments) or "{}"}
                made = {"id": waiting[-1], "type": "function", "function": function}
                entry.setdefault("tool_calls", []).append(made)
            entries.append(entry)
    functions = (
        tool_of(each).model_dump(exclude={"response"}, exclude_none=True)
        for each in (tools.declarations if tools else ())
    )
    declared = [{"type": "function", "function": function} for function in functions]
    return {"messages": entries} | ({"tools": declared} if declared else {})
