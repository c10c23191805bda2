"""One logged message, in any spelling.

The four model APIs are read by their dialects. What frameworks, tracers and fine-tuning files have
made of them is first respelled as Chat Completions.
"""

import math
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from smart_router.dialects import CHAT, GEMINI, MESSAGES, RESPONSES
from smart_router.dialects.base import objects
from smart_router.engine.conversation import Message, ToolCall, compact
from smart_router.errors import InputError
from smart_router.protocol import CHARS_PER_TOKEN
from smart_router_operator.history.readers.fields import (
    Json,
    decoded,
    field,
    first_text,
    object_in,
    written_value,
)

_ROLES = {
    **dict.fromkeys(("user", "human", "customer"), "user"),
    **dict.fromkeys(("assistant", "ai", "model", "gpt", "bot", "chatbot"), "assistant"),
    **dict.fromkeys(("function_call", "tool_call"), "call"),
    **dict.fromkeys(("tool", "function", "observation", "ipython", "tool_result"), "tool"),
    **dict.fromkeys(("function_response", "tool_response"), "tool"),
    **dict.fromkeys(("system", "developer"), "system"),
}
_CLAUDE_BLOCKS = ("tool_use", "tool_result")
_CALL_PARTS = ("tool_call", "tool-call")
_RESULT_PARTS = ("tool_call_response", "tool-result", "tool-return")
_NO_CALLS = (*_RESULT_PARTS, "tool-error", "tool-approval-request", "tool-approval-response")
# Models with no API for calls write them into their text.
_CALL_IN_TEXT = re.compile(
    r"(?:<(?:tool_?calls?|function_?call)>|\[TOOL_CALLS\])(.*?)"
    r"(?=</(?:tool_?calls?|function_?call|s)>|<tool_call>|<\|endoftext|$)",
    re.DOTALL | re.IGNORECASE,
)
_NAME_IN_TEXT = re.compile(r"""["']name["']\s*:\s*["']([^"']+)|<function=([^>]+)>""")
_ARGUMENTS_IN_TEXT = re.compile(r"""["'](?:arguments|args|input|parameters)["']|\[ARGS\]""")
# What ADK and chat templates put into the user's mouth.
_NOT_THE_USER = {
    re.compile(r"For context:(\s*\[\w+\] |\s*$| below is a transcript of what another agent)"): (
        "assistant"
    ),
    re.compile("<tool_response>"): "tool",
    re.compile("<<<BEGIN_SYSTEM_INSTRUCTION>>>"): "system",
}
_PRINTED_MESSAGE = re.compile(r"\w*Message\(\w+=")  # by Python's `repr`
_BLOCKS_AS_TEXT = re.compile(r'\[\{"(type|text|toolUse|toolResult)":')
_MEDIA = ("image", "image_url", "input_image", "audio", "file", "input_file", "document", "media")


class LoggedMessage(NamedTuple):
    role: str  # system, user, assistant, or tool for one that holds results
    text: str = ""  # without thoughts and results
    calls: tuple[ToolCall, ...] = ()
    results: tuple[str, ...] = ()  # what the tools returned
    loads: tuple[Json, ...] = ()  # the tools that it loads, of which some have only a name

    def tokens(self) -> int:
        calls = sum(len(call.name) + len(as_written(call.arguments)) for call in self.calls)
        return tokens_in(len(self.text) + sum(map(len, self.results)) + calls)


def as_one(reply: Sequence[LoggedMessage]) -> LoggedMessage:
    """The Responses API writes one reply as several items."""
    text = "\n".join(message.text for message in reply if message.text)
    calls = tuple(call for message in reply for call in message.calls)
    results = tuple(result for message in reply for result in message.results)
    return LoggedMessage("assistant", text, calls, results)


def tokens_in(characters: int) -> int:
    return math.ceil(characters / CHARS_PER_TOKEN)


def as_written(value: Any) -> str:
    """A result or a call's arguments as the model reads them. Pictures and files are left out."""
    if value is None or isinstance(value, str):
        return value or ""
    if isinstance(value, dict) and value.keys() == {"type", "value"}:  # the AI SDK's wrapping
        return as_written(value["value"])
    if isinstance(value, list) and all(isinstance(p, dict) and "type" in p for p in value):
        blocks = (block for block in value if block["type"] not in _MEDIA)
        return "\n".join(as_written(field(block, "text", "content") or block) for block in blocks)
    return compact(value)


def is_message(value: Any) -> bool:
    if isinstance(value, list):  # LangChain's short form
        return len(value) == 2 and isinstance(value[0], str) and value[0] in _ROLES
    if not isinstance(value, dict) or "turns" in value:
        return False
    typed = value.get("type") in ("human", "ai", "system", "function_call", "reasoning")
    return typed or "lc" in value or "role" in value or value.keys() >= {"from", "value"}


def read_message(entry: Any) -> LoggedMessage | None:
    """None if its role is not one that we know."""
    entry = _unwrapped(entry)
    kind = re.sub("[ -]", "_", first_text(entry, "role", "from", "type").strip().lower())
    if _is_responses_item(first_text(entry, "type"), entry):
        message = RESPONSES.message(entry | {"role": None})
    elif entry.get("type") == "additional_tools":
        message = Message("system")
    elif role := _ROLES.get(kind or ("user" if "parts" in entry else "")):
        message = _read(entry, role)
    else:
        return None
    if message.role == "user":
        for mark, role in _NOT_THE_USER.items():
            if mark.match(message.text):
                return LoggedMessage(role, results=(message.text,))
    results = _results(entry) if message.role == "tool" else ()
    loads = _loads(entry) if message.role in ("system", "tool") else ()
    return LoggedMessage(message.role, message.text, message.calls, results, tuple(loads))


def _loads(block: Json) -> list[Json]:
    if block.get("type") == "tool_reference":
        return [{"name": first_text(block, "tool_name", "name")}]
    if block.get("type") == "additional_tools":
        return objects(block.get("tools"))
    inside = objects(block.get("tool") or block.get("content"))
    return [tool for each in inside for tool in _loads(each)]


def _results(entry: Json) -> tuple[str, ...]:
    content = field(entry, "content", "parts", "contents", "value", "text", "output")
    holders = (
        object_in(field(part, "function_response", "tool_result")) or part
        for part in objects(content)
        if part.get("type") in (*_RESULT_PARTS, "tool_result")
        or field(part, "function_response", "tool_result")
    )
    results = [field(holder, "response", "result", "output", "content") for holder in holders]
    return tuple(map(as_written, results or [content]))


def _unwrapped(entry: Any) -> Json:
    """LangChain has three ways to write a message down."""
    if isinstance(entry, str) and not _PRINTED_MESSAGE.match(entry):
        return {"role": "user", "content": entry}
    if is_message(entry) and isinstance(entry, list):
        return {"role": entry[0], "content": entry[1]}
    if not isinstance(entry, dict):
        raise InputError("a message must be a JSON object")
    if "lc" in entry and "kwargs" in entry:
        kind = entry["id"][-1].removesuffix("Chunk").removesuffix("Message")
        return dict(entry["kwargs"], type=kind)
    if isinstance(entry.get("data"), dict) and "content" not in entry:
        return entry | dict(entry["data"])
    return entry


def _is_responses_item(kind: str, entry: Json) -> bool:
    return kind == "reasoning" or (kind.endswith(("_call", "_output")) and "content" not in entry)


def _read(entry: Json, role: str) -> Message:
    content = field(entry, "content", "parts", "contents", "value", "text")
    parts = objects(
        [{"text": each} if isinstance(each, str) else each for each in _listed(content)]
    )
    kinds = [part.get("type") for part in parts]
    calls = _calls(entry, parts)
    text = "\n".join(filter(None, map(_text, parts)))
    if role == "call":
        role, calls = "assistant", calls or (_written_calls(text) if text else parts)
    if role == "user" and not entry.keys() & {"content", "parts", "contents", "value", "text"}:
        raise InputError("it has no `content`")
    if "parts" in entry and not (calls or any(kinds)) and role in ("user", "assistant"):
        return GEMINI.message({"role": role.replace("assistant", "model"), "parts": parts})
    if not calls and any(kind in _CLAUDE_BLOCKS for kind in kinds):
        return MESSAGES.message({"role": role, "content": parts})
    if role == "user" and any(p.get("type") in _RESULT_PARTS or "toolResult" in p for p in parts):
        role = "tool"
    if role == "assistant" and not calls:
        calls = [call for found in _CALL_IN_TEXT.findall(text) for call in _written_calls(found)]
    return CHAT.message({"role": role, "content": text, "tool_calls": list(map(_as_chat, calls))})


def _listed(content: Any) -> list[Any]:
    if isinstance(content, str) and _BLOCKS_AS_TEXT.match(content):
        content = decoded(content)
    if isinstance(content, list):
        return content
    return [] if content is None else [content if isinstance(content, dict) else str(content)]


def _text(part: Json) -> str:
    if part.get("thought") or part.get("type") in ("thinking", "reasoning"):
        return ""
    keys = ("text", "content", "value") if part.get("type") == "text" else ("text",)
    return first_text(part, *keys)


def _calls(entry: Json, parts: list[Json]) -> list[Json]:
    extra = object_in(entry.get("additional_kwargs"))
    for holder in (entry, extra):
        if listed := field(holder, "tool_calls") or field(holder, "function_call"):
            if not (calls := objects(decoded(listed))):
                raise InputError("tool_calls must be a list of JSON objects")
            return calls
    # Version 4 of Vercel's AI SDK has `parts` beside `content`, and earlier ones only this list.
    found = (
        list(filter(None, map(_call_in, each))) for each in (parts, objects(entry.get("parts")))
    )
    return next(filter(None, found), objects(entry.get("toolInvocations")))


def _call_in(part: Json) -> Json | None:
    kind = first_text(part, "type")
    if kind == "dynamic-tool" or (kind in _CALL_PARTS and "state" not in part):
        return part
    if kind.startswith("tool-") and "toolInvocation" not in part:  # the AI SDK's `tool-NAME`
        is_call = "state" in part or kind not in _NO_CALLS
        return part | {"name": kind.removeprefix("tool-")} if is_call else None
    return object_in(part.get("toolInvocation") or part.get("toolUse"))


def _written_calls(text: str) -> list[Json]:
    """Where the text cannot be parsed, a `name` among the arguments is not the tool's."""
    found = _NAME_IN_TEXT.search(_ARGUMENTS_IN_TEXT.split(text, 1)[0])
    return objects(written_value(text)) or [{"name": found and (found[1] or found[2])}]


def _as_chat(call: Json) -> Json:
    call_id = first_text(call, "call_id", "id", "toolCallId", "toolUseId")
    call = object_in(field(call, "function", "custom", "value")) or call
    name = first_text(call, "name", "toolName", "tool_name")
    arguments = field(call, "arguments", "args", "input", "parameters")
    return {"id": call_id, "type": "function", "function": {"name": name, "arguments": arguments}}
