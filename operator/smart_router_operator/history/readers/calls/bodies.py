"""What a log holds of a model's request and of its response, however it was wrapped."""

import dataclasses
import re
from dataclasses import dataclass
from itertools import takewhile
from typing import Any

from smart_router.dialects import DIALECTS
from smart_router.dialects.base import objects, text_of
from smart_router.dialects.sse import EventCutter, parse_event
from smart_router.errors import InputError
from smart_router.protocol import Usage
from smart_router_operator.history.readers.adk.sessions import stamp_in
from smart_router_operator.history.readers.calls.messages import (
    LoggedMessage,
    is_message,
    read_message,
)
from smart_router_operator.history.readers.calls.usage import usage_in
from smart_router_operator.history.readers.fields import (
    Json,
    at,
    decoded,
    field,
    first_text,
    is_dump,
    object_in,
)
from smart_router_operator.history.readers.notes import Notes

_CLAUDE_BLOCKS = ("tool_use", "tool_result", "thinking", "redacted_thinking")
CONVERSATION_KEYS = ("messages", "conversations", "contents")
_MESSAGE_KEYS = {"content", "parts", "tool_calls", "toolCalls", "function_call"}
_EVENTS = re.compile(r"^data: ?\{", re.MULTILINE)
_TOOLS_IN_TEXT = re.compile(r"<tools>\s*([\[{].*)", re.DOTALL)


@dataclass
class LoggedRequest:
    messages: list[LoggedMessage] = dataclasses.field(default_factory=list)
    tools: Any = None  # as logged
    model: str = ""
    instruction: str = ""
    body: Json = dataclasses.field(default_factory=dict)  # as logged
    continues: str = ""  # the id under which the provider holds the conversation's earlier part


@dataclass
class LoggedResponse:
    messages: list[LoggedMessage] = dataclasses.field(default_factory=list)
    usage: Usage | None = None
    id: str = ""
    failed: bool = False
    stamp: Json | None = None  # the plugin's decision


def api_of_request(request: Json) -> str | None:
    """By shape alone. Plain text messages read the same in Chat Completions and in Messages."""
    if "contents" in request:
        return "gemini"
    if "input" in request and ("messages" not in request or _is_for_responses(request)):
        return "responses"
    if "messages" not in request:
        return None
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


def _is_for_responses(request: Json) -> bool:
    """Other logs keep Chat's messages under `input` too."""
    parts = [*objects(request.get("tools")), *objects(request["input"])]
    flat = (each.get("type") in ("function", "function_call") and "name" in each for each in parts)
    return "instructions" in request or any(flat)


def api_of_reply(body: Json) -> str | None:
    if "choices" in body:
        return "chat"
    if body.keys() & {"candidates", "usageMetadata"}:
        return "gemini"
    if isinstance(body.get("output"), list):
        return "responses"
    return "messages" if isinstance(body.get("content"), list) else None


def read_request(value: Any, notes: Notes) -> LoggedRequest:
    value = decoded(value)
    body = value if isinstance(value, dict) and not _is_one_message(value) else {"input": value}
    entries = decoded(field(body, *CONVERSATION_KEYS, "input", "new_message", "prompt"))
    if isinstance(entries, dict) and not is_message(entries):
        return read_request(entries, notes)
    entries = _entries(entries)
    # Langfuse's LangChain handler lists the tools as if they were messages.
    listed = [each["content"] for each in entries if _is_listed_tool(each)]
    holders = (body, object_in(body.get("config")), object_in(body.get("toolConfig")))
    tools = (field(holder, "tools", "functions", "tool_definitions") for holder in holders)
    messages = _messages([each for each in entries if not _is_listed_tool(each)], notes)
    return LoggedRequest(
        messages=messages,
        tools=next(filter(None, tools), listed) or _written_tools(body, messages),
        model=first_text(body, "model", "modelId"),
        body=body if body is value else {},
        instruction=_instruction(body, messages),
        continues=first_text(body, "previous_response_id"),
    )


def _instruction(body: Json, messages: list[LoggedMessage]) -> str:
    holders = (body, object_in(body.get("config")))
    stated = (field(h, "system", "instructions", "system_instruction") for h in holders)
    texts = [text_of(each.get("parts") if isinstance(each, dict) else each) for each in stated]
    texts += (each.text for each in takewhile(lambda each: each.role == "system", messages))
    return "\n".join(filter(None, texts))


def _written_tools(body: Json, messages: list[LoggedMessage]) -> str | None:
    """Hermes lists them in the system prompt, and Qwen puts one on each line there."""
    prompts = (first_text(body, "system"), *(m.text for m in messages[:1] if m.role == "system"))
    if not (found := _TOOLS_IN_TEXT.search("\n".join(prompts))):
        return None
    text = found[1].partition("</tools>")[0]
    return text if text.startswith("[") else "[" + text.replace("}\n{", "},{") + "]"


def _is_one_message(value: Json) -> bool:
    return is_message(value) and field(value, *CONVERSATION_KEYS) is None


def _entries(value: Any) -> list[Any]:
    if not isinstance(value, list):
        return [value] if value else []
    if value and isinstance(value[0], list) and not is_message(value[0]):
        return value[0]  # LangChain's batch of one
    return value


def _is_listed_tool(entry: Any) -> bool:
    if not isinstance(entry, dict) or entry.get("role") != "tool" or "tool_call_id" in entry:
        return False
    keys = {"function", "input_schema", "parameters", "function_declarations"}
    return isinstance(entry.get("content"), dict) and bool(entry["content"].keys() & keys)


def _messages(entries: list[Any], notes: Notes) -> list[LoggedMessage]:
    messages: list[LoggedMessage] = []
    for number, entry in enumerate(entries, 1):
        with at(f"message {number}"):
            if message := read_message(entry):
                messages.append(message)
            elif any(each.role == "user" for each in messages):
                notes.add("Left out {} messages whose role is not user, assistant, tool or system.")
            else:  # it may be the opening
                raise InputError("its `role` must be user, assistant or system")
    return messages


def read_response(value: Any) -> LoggedResponse:
    """Empty if it has no shape that we know."""
    value = decoded(value)
    if isinstance(value, list):
        return _from_list(value)
    if not isinstance(value, dict):
        return _from_text(str(value or ""))
    if body := value.get("body") or value.get("outputBodyJson"):  # a batch's result, or a log's
        return read_response(body)
    if generations := objects(_entries(value.get("generations"))):  # LangChain's
        first = generations[0]
        return read_response(first.get("message") or first.get("text"))
    if isinstance(value.get("content"), dict) or field(value, "error_code"):
        return _from_adk(value)
    response = LoggedResponse(id=first_text(value, "id"), failed=bool(value.get("error")))
    api = None if is_message(value) else api_of_reply(value)
    if api and api != "messages":
        # A stream's last chunk, or a text completion, has choices with no message.
        said = DIALECTS[api].said(value) if api != "chat" or _has_message(value) else []
        response.messages = [message for entry in said for message in _said(entry)]
    elif is_message(value) or value.keys() & _MESSAGE_KEYS:
        response.messages = _said(value)
    elif wrapped := field(value, "message", "output"):
        inner = read_response(wrapped)
        response.messages, response.usage = inner.messages, inner.usage
    response.usage = usage_in(object_in(value.get("kwargs")) or value) or response.usage
    return response


def _from_text(text: str) -> LoggedResponse:
    if _EVENTS.search(text):
        events = map(parse_event, EventCutter().cut(f"{text}\n\n".encode()))
        return _from_list(list(filter(None, events)))
    return LoggedResponse(_said({"content": text}) if text and not is_dump(text) else [])


def _streaming(first: Json) -> str | None:
    """The API whose stream begins so."""
    if first.keys() & {"choices", "candidates"}:
        api = api_of_reply(first)
        return None if api == "chat" and _has_message(first) else api
    kind = first_text(first, "type")
    return "messages" if kind == "message_start" else "responses" if "response." in kind else None


def _has_message(body: Json) -> bool:
    return any(choice.get("message") for choice in objects(body["choices"])[:1])


def _said(entry: Any) -> list[LoggedMessage]:
    if isinstance(entry, dict) and not entry.get("role") and not entry.get("type"):
        entry = entry | {"role": "assistant"}
    return [message] if (message := read_message(entry)) else []


def _from_list(entries: list[Any]) -> LoggedResponse:
    first = entries[0] if entries and isinstance(entries[0], dict) else {}
    if api := _streaming(first):
        stream = DIALECTS[api].stream()
        for event in objects(entries):
            stream.add(event)
        return read_response(stream.body())
    if first.get("type") in ("text", "thinking", "tool_use"):  # one message's blocks
        return LoggedResponse(_said({"content": entries}))
    if first.keys() & {"function", "toolName"}:
        return LoggedResponse(_said({"tool_calls": entries}))
    responses = list(map(read_response, entries))
    usage = next((each.usage for each in responses if each.usage), None)
    return LoggedResponse([message for each in responses for message in each.messages], usage)


def _from_adk(response: Json) -> LoggedResponse:
    content = object_in(response.get("content"))
    return LoggedResponse(
        messages=_said({"role": "model", "parts": content.get("parts") or []}),
        usage=usage_in(response),
        failed=bool(field(response, "error_code") and not content.get("parts")),
        stamp=stamp_in(response) or None,
    )
