"""OpenAI's Responses API, in which the provider may hold the conversation."""

import re
from collections.abc import Sequence
from itertools import count, takewhile
from typing import Self
from weakref import WeakKeyDictionary

from smart_router.dialects.base import (
    NO_TOOLS,
    CallMap,
    Json,
    JsonDialect,
    Numbering,
    Stream,
    blocks_of,
    is_called_from_code,
    is_direct,
    media_in,
    name_of,
    objects,
    text_of,
    toolset_of,
    uses_tool_search,
    without,
)
from smart_router.dialects.openai_usage import read_usage, with_hidden_usage
from smart_router.engine.conversation import (
    Abilities,
    Conversation,
    Message,
    Reply,
    Role,
    ToolCall,
    Toolset,
    compact,
)
from smart_router.engine.edit import Delivery, Edit, HandOver, Result
from smart_router.protocol import FIND_TOOLS, Usage

# Other servers speak this API too, but only OpenAI's is known to take `additional_tools`.
_OPENAI_MODEL = re.compile(r"(ft:)?(gpt-\d|o\d|codex)")
_OPENINGS = ("response.created", "response.queued", "response.in_progress")
_ENDINGS = ("response.completed", "response.incomplete", "response.failed", "response.done")
_ADDED, _DONE = "response.output_item.added", "response.output_item.done"
_ARGUMENTS = "response.function_call_arguments"
_RESULT, _LOADED, _REFERENCE = "function_call_output", "additional_tools", "item_reference"
_THE_MODELS_OWN = ("message", "reasoning", "function_call")  # any other item is an act


class ResponsesStream(Stream):
    """Numbered events about output items, and the whole reply at the end."""

    def __init__(self, hidden: Sequence[Json] = (), earlier: Self | None = None) -> None:
        super().__init__(hidden, earlier)
        self._numbering: Numbering = Numbering(
            "output_index", earlier._numbering if earlier else None
        )
        self._shown: list[Json] = earlier._shown if earlier else []  # the items so far
        self._sequence: int | None = earlier._sequence if earlier else None
        self._body: Json = {}
        self._items: dict[int, Json] = {}
        self._places: dict[int, int] = {}  # of the calls, by their items
        self._indexes: dict[str, int] = {}  # of the items, by their ids

    def _index_of(self, event: Json) -> int | None:
        """Of the item that an event is about. Some servers give only its id."""
        name = event.get("item_id") or (event.get("item") or {}).get("id")
        counted = self._indexes.setdefault(name, len(self._indexes)) if name else None
        index: int | None = event.get("output_index", counted)
        return index

    def add(self, event: Json) -> None:
        kind, at = str(event.get("type")), self._index_of(event)
        if kind in (_ADDED, _DONE) and at is not None:
            item = self._items[at] = event["item"]
            self.has_content |= item.get("type") not in _THE_MODELS_OWN
            if _is_call(item):
                place, call = self._places.setdefault(at, len(self._places)), _read_call(item)
                self.names[place : place + 1] = [call.name if call.plain else "-"]
        elif kind in _OPENINGS:
            self._body = event["response"]
        elif kind in _ENDINGS:
            self._body, self.ended = event["response"], True
        elif kind == "error" or event.get("error"):
            self._body, self.ended = self._body | {"error": event.get("error") or event}, True
        else:
            self.has_content |= kind.endswith(".delta") and not kind.startswith(_ARGUMENTS)

    def body(self) -> Json:
        return self._body | {"output": self._body.get("output") or [*self._items.values()]}

    def show(self, event: Json, delivery: Delivery) -> list[Json]:
        return [self._numbered(shown) for shown in self._edited(event, delivery)]

    def _numbered(self, event: Json) -> Json:
        if "sequence_number" not in event:
            return event
        number = event["sequence_number"] if self._sequence is None else self._sequence + 1
        self._sequence = number
        return event if number == event["sequence_number"] else event | {"sequence_number": number}

    def _edited(self, event: Json, delivery: Delivery) -> list[Json]:
        kind = event.get("type")
        if kind in _OPENINGS:
            response = _without_own_tools(event["response"], delivery)
            return [] if self.joined else [event | {"response": response}]
        if kind in _ENDINGS:
            response = _shown(event["response"], delivery, self.hidden)
            self._shown = [*self._shown, *objects(response.get("output"))]
            response = response | {"output": self._shown} if self.joined else response
            return [] if delivery.continues else [event | {"response": response}]
        if (at := self._index_of(event)) is None:
            return [] if delivery.continues else [event]
        events = self._call(event, self._places[at], delivery) if at in self._places else [event]
        return self._numbering.of(at, events)

    @staticmethod
    def _call(event: Json, place: int, delivery: Delivery) -> list[Json]:
        if delivery.continues:
            return []
        if "item" in event:
            shown = delivery.shown(place, _read_call(event["item"]))
            if shown and event["type"] == _ADDED and place in delivery.replaced:
                shown = shown._replace(arguments="")
            return [event | {"item": _write_call(event["item"], shown)}] if shown else []
        if place not in delivery.replaced:
            return [event]
        real = delivery.replaced[place]
        if real is None or event["type"] != f"{_ARGUMENTS}.done":
            return []
        about = without(event, "arguments", "name")
        return [
            about | {"type": f"{_ARGUMENTS}.delta", "delta": real.written()},
            about | {"name": real.name, "arguments": real.written()},
        ]

    def error_event(self, error: Json) -> Json:
        return error | {"type": "error", "error": error}


class ResponsesDialect(JsonDialect):
    name = "responses"
    conversation_key = "input"
    paths = re.compile(r"/responses$")
    other_paths = re.compile(r"/responses/(compact|input_tokens)$")
    stream = ResponsesStream

    def __init__(self) -> None:
        super().__init__()
        self._declarations: WeakKeyDictionary[Toolset, dict[str, Json]] = WeakKeyDictionary()

    def read(self, request: Json, model: str = "") -> Conversation:
        model, choice = str(request.get("model") or model), request.get("tool_choice")
        messages = [self.message(entry) for entry in self.entries(request)]
        head = takewhile(lambda message: message.role == "system", messages)
        texts = [text_of(request.get("instructions")), *(message.text for message in head)]
        chosen = [*objects(choice), *(t for c in objects(choice) for t in objects(c.get("tools")))]
        return Conversation(
            model=model,
            abilities=Abilities(
                self.name,
                loads_tools=bool(_OPENAI_MODEL.match(model)),
                has_models_limit=False,  # the limit of 128 tools is that of Chat Completions
                resumes=True,
            ),
            # A background reply is fetched later, by a request in which we could answer no call.
            tools=NO_TOOLS if request.get("background") else self.toolset(request),
            instruction="\n".join(filter(None, texts)),
            messages=messages,
            forced=frozenset(each["name"] for each in chosen if each.get("name")),
            must_call=choice == "required",
            template=compact(request.get("prompt") or ""),
            cache_key=str(request.get("prompt_cache_key") or ""),
            stored=request.get("previous_response_id") or _conversation_id(request),
            appends=bool(request.get("conversation")),
        )

    def entries(self, request: Json) -> list[Json]:
        if isinstance(request.get("input"), str):
            return [{"role": "user", "content": request["input"]}]
        return objects(request.get("input"))

    def message(self, entry: Json) -> Message:
        role, kind = entry.get("role"), str(entry.get("type") or _REFERENCE)
        if role:
            content = entry.get("content")
            known: Role = role if role in ("user", "assistant") else "system"
            return Message(known, text_of(content), media=media_in(content))
        if _is_call(entry):
            return Message("assistant", calls=(_read_call(entry),))
        if kind.endswith(("_output", "_response")):
            output = entry.get("output")
            return Message("tool", results=text_of(output), media=media_in(output))
        reference = str(entry.get("id")) if kind == _REFERENCE else ""
        return Message("assistant", reference=reference, thinking=kind == "reasoning")

    def _toolset(self, tools: list[Json]) -> Toolset:
        every = [*tools, *(inner for tool in tools for inner in objects(tool.get("tools")))]
        if any(map(is_called_from_code, every)) or uses_tool_search(every):
            return NO_TOOLS
        functions = {tool["name"]: tool for tool in tools if _is_function(tool)}
        others = [name_of(tool) for tool in tools if not _is_function(tool)]
        toolset = toolset_of(list(functions.values()), "parameters", others)
        self._declarations[toolset] = functions
        return toolset

    def write(self, request: Json, conversation: Conversation, edit: Edit) -> Json:
        written = super().write(request, conversation, edit)
        if edit.answering and conversation.appends:  # it has been given all the rest
            written = written | {"input": self._answering(edit.answering[1], conversation)}
        if edit.results_as_text:
            ours = {result.id for result in edit.results}
            written = written | {"input": [_as_text(item, ours) for item in self.entries(written)]}
        return written | {"previous_response_id": edit.resume} if edit.resume else written

    def _declaring(self, tools: list[Json], edit: Edit) -> list[Json]:
        kept = [t for t in tools if not (_is_function(t) and t["name"] in edit.withheld)]
        # This API is strict unless told otherwise, and a strict object can hold no free keys.
        ours = [
            {"type": "function", **tool.model_dump(exclude_none=True), "strict": False}
            for tool in edit.added
        ]
        return [*(sorted(kept, key=name_of) if edit.ordered else kept), *ours]

    def _with_calls(self, entry: Json, change: CallMap) -> Json:
        if _is_call(entry):
            return _write_call(entry, change(_read_call(entry)))
        if entry.get("type") == _RESULT and entry.get("call_id"):
            return entry | {"call_id": change(ToolCall(entry["call_id"], "", None)).id}
        return entry

    def _handing(self, last: Json, given: HandOver, conversation: Conversation) -> list[Json]:
        text = blocks_of(given.text, "input_text")
        entries = [last, {"role": "user", "content": text}] if text else [last]
        if text and last.get("role") == "user":
            entries = [last | {"content": [*blocks_of(last.get("content"), "input_text"), *text]}]
        return [*entries, *self._loading(given.loads, conversation)]

    def _answering(self, results: Sequence[Result], conversation: Conversation) -> list[Json]:
        outputs = [
            {"type": _RESULT, "call_id": result.id, "output": compact(result.content)}
            for result in results
        ]
        loads = [name for result in results for name in result.loads]
        return [*outputs, *self._loading(loads, conversation)]

    def _loading(self, names: Sequence[str], conversation: Conversation) -> list[Json]:
        tools = [self._declarations[conversation.tools][name] for name in names]
        return [{"type": _LOADED, "role": "developer", "tools": tools}] if tools else []

    def _without(self, entry: Json, said: Sequence[Json]) -> Json | None:
        repeated = entry.get("id") and any(entry["id"] == item.get("id") for item in said)
        return None if repeated else entry

    def _without_thinking(self, entry: Json) -> Json | None:
        # Reasoning is refused without the call that it led to, and an item's id without its
        # reasoning. Other items cannot do without their ids.
        if entry.get("type") == "reasoning":
            return None
        return without(entry, "id") if _is_call(entry) or entry.get("role") else entry

    def said(self, body: Json) -> list[Json]:
        output = objects(body.get("output"))
        return list(filter(_stands_alone, output)) if body.get("store") is False else output

    def reply(self, body: Json) -> Reply:
        output = self.said(body)
        done = {item.get("call_id") for item in output if self.message(item).role == "tool"}
        others = (item for item in output if not _is_call(item))
        shown = [item for item in output if item.get("name") != FIND_TOOLS]
        return self._reply(
            body,
            cut_off=body.get("status") == "incomplete",
            waits=any(_is_for_the_agent(item, done) for item in others),
            reference=str(shown[-1].get("id") or "") if shown else "",
        )

    def usage(self, body: Json) -> Usage | None:
        return read_usage(body)

    def show(self, body: Json, delivery: Delivery, hidden: Sequence[Json]) -> Json:
        # The agent must learn of what the provider ran, even in a step that is otherwise hidden.
        earlier = (item for each in hidden for item in self.said(each))
        ran = [item for item in earlier if item.get("type") not in _THE_MODELS_OWN]
        body = body | {"output": [*ran, *objects(body.get("output"))]} if ran else body
        return _shown(body, delivery, hidden)


def _shown(response: Json, delivery: Delivery, hidden: Sequence[Json]) -> Json:
    places, output = count(), []
    for item in objects(response.get("output")):
        if not _is_call(item):
            # A compaction repeats the items that it keeps, and ours are not the agent's to hold.
            output += [] if delivery.own and item.get("type") == _LOADED else [item]
        elif (call := delivery.shown(next(places), _read_call(item))) and not delivery.continues:
            output.append(_write_call(item, call))
    response = with_hidden_usage(response, hidden, delivery.spared_tokens)
    return _without_own_tools(response, delivery) | (
        {"output": output} if "output" in response else {}
    )


def _without_own_tools(response: Json, delivery: Delivery) -> Json:
    tools = objects(response.get("tools"))
    kept = [tool for tool in tools if not (_is_function(tool) and tool["name"] in delivery.own)]
    return response if len(kept) == len(tools) else response | {"tools": kept}


def _stands_alone(item: Json) -> bool:
    """Reasoning with neither form of its content is only a reference to a stored item."""
    has_content = item.get("encrypted_content") or item.get("content")
    return item.get("type") != "reasoning" or bool(has_content)


def _is_for_the_agent(item: Json, done: set[object]) -> bool:
    """Such as a free-form call, or a shell command that the provider has not run itself."""
    unanswered = item.get("call_id") is not None and item["call_id"] not in done
    return unanswered or item.get("type") == "mcp_approval_request"


def _conversation_id(request: Json) -> str:
    conversation = request.get("conversation")
    return str((conversation.get("id") if isinstance(conversation, dict) else conversation) or "")


def _is_function(tool: Json) -> bool:
    return tool.get("type") == "function"


def _is_call(item: Json) -> bool:
    return item.get("type") == "function_call"


def _read_call(item: Json) -> ToolCall:
    plain = is_direct(item) and not item.get("namespace")
    return ToolCall(item.get("call_id") or "", item.get("name") or "", item.get("arguments"), plain)


def _write_call(item: Json, call: ToolCall) -> Json:
    if call.name == (item.get("name") or ""):
        return item | {"call_id": call.id}
    return item | {"call_id": call.id, "name": call.name, "arguments": call.written()}


def _as_text(item: Json, ours: set[str]) -> Json:
    if item.get("type") != _RESULT or item["call_id"] in ours:
        return item
    heading = blocks_of("The result of your last tool call:", "input_text")
    return {"role": "user", "content": [*heading, *blocks_of(item["output"], "input_text")]}
