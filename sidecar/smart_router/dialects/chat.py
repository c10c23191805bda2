"""OpenAI's Chat Completions, which most gateways and self-hosted servers speak too."""

import re
from collections.abc import Sequence
from itertools import takewhile
from typing import Any, Self

from smart_router.dialects.base import (
    NO_TOOLS,
    CallMap,
    Json,
    JsonDialect,
    Stream,
    blocks_of,
    error_in,
    media_in,
    name_of,
    objects,
    text_of,
    toolset_of,
    uses_tool_search,
    without,
)
from smart_router.dialects.cache_marks import declared_with_marks, marked, marks_in
from smart_router.dialects.openai_usage import counts_in, read_usage, with_hidden_usage
from smart_router.engine.conversation import (
    Abilities,
    Conversation,
    Marks,
    Message,
    Reply,
    Role,
    ToolCall,
    Toolset,
    compact,
)
from smart_router.engine.edit import Delivery, Edit, HandOver, Result
from smart_router.protocol import Usage
from smart_router.providers.families import family_of

_ROLES: dict[object, Role] = {
    "user": "user",
    "assistant": "assistant",
    "tool": "tool",
    "function": "tool",
}
_SIGNATURE = "extra_content"  # Gemini signs a reply's first call, and wants it on the first again
_SHOWN = ("content", "reasoning_content", "reasoning", "refusal", "audio")
_THOUGHTS = ("thinking_blocks", "reasoning_details")  # where gateways put Claude's thinking
_CUT_OFF = ("length", "max_tokens", "model_length")
_SENT_WHOLE = ("role", "type", "id", "index", "format")  # a stream may repeat these


class ChatStream(Stream):
    """Chunks whose deltas add up to one message."""

    def __init__(self, hidden: Sequence[Json] = (), earlier: Self | None = None) -> None:
        super().__init__(hidden, earlier)
        self._id: object = earlier._id if earlier else None
        self._body: Json = {}
        self._message: Json = {"role": "assistant", "content": None}
        self._finish: str | None = None
        self._calls: list[Json] = []
        self._added, self._shown = _Places(), _Places()
        self._indexes: dict[int, int] = {}  # as the agent counts the calls that it is shown

    def add(self, event: Json) -> None:
        about = {"id": event.get("id"), "model": event.get("model"), "error": error_in(event)}
        self._body |= {key: value for key, value in about.items() if value}
        self._body["usage"] = counts_in(event) or self._body.get("usage")
        for choice in objects(event.get("choices"))[:1]:
            delta = choice.get("delta") or {}
            self._message = _grown(self._message, without(delta, "tool_calls"))
            self.has_content |= any(map(delta.get, _SHOWN))
            for piece in objects(delta.get("tool_calls")):
                self._add_call(piece)
            self._finish = choice.get("finish_reason") or self._finish
            self.finishes += bool(choice.get("finish_reason"))
        self.ended = "error" in self._body

    def _add_call(self, piece: Json) -> None:
        place, begins = self._added.of(piece)
        if begins:
            self._calls.append({})
        elif (name := _read_call(piece).name) and name == self.names[place] and "function" in piece:
            piece = piece | {"function": without(piece["function"], "name")}  # said again
        self._calls[place] = _grown(self._calls[place], without(piece, "index"))
        self.names = [_read_call(call).name for call in self._calls]

    def body(self) -> Json:
        calls = [{"type": "function"} | call for call in self._calls]
        message = self._message | ({"tool_calls": calls} if calls else {})
        return self._body | {"choices": [{"message": message, "finish_reason": self._finish}]}

    def show(self, event: Json, delivery: Delivery) -> list[Json]:
        self._id = self._id or event.get("id")
        hides_usage = delivery.hide_counts or delivery.continues
        if delivery.continues and error_in(event):
            return []
        if event.get("usage") and not event.get("choices") and hides_usage:
            return []
        event = without(event, "usage", "x_groq") if delivery.continues else event
        event = with_hidden_usage(event, self.hidden, delivery.spared_tokens)
        event = event | {"id": self._id} if self.joined else event
        choices = [self._choice(choice, delivery) for choice in objects(event.get("choices"))[:1]]
        return [event | {"choices": choices} if choices else event]

    def _choice(self, choice: Json, delivery: Delivery) -> Json:
        choice = with_hidden_usage(choice, self.hidden, delivery.spared_tokens)
        if delivery.continues:
            choice = without(choice, "usage") | {"finish_reason": None}
        if delivery.continues or delivery.replaced:  # some servers repeat the reply so far
            choice = without(choice, "message")
        delta = choice.get("delta") or {}
        if not delta.get("tool_calls") and not self.joined:
            return choice
        pieces = [
            p for piece in objects(delta.get("tool_calls")) for p in self._call(piece, delivery)
        ]
        delta = without(delta, "tool_calls", *(["role"] if self.joined else []))
        return choice | {"delta": delta | ({"tool_calls": pieces} if pieces else {})}

    def _call(self, piece: Json, delivery: Delivery) -> list[Json]:
        place, begins = self._shown.of(piece)
        if delivery.continues or (place in delivery.replaced and not begins):
            return []
        if place in delivery.replaced:  # it goes out whole, in its first piece
            piece = {"type": "function"} | self._calls[place]
        if (shown := delivery.shown(place, _read_call(piece))) is None:
            return []
        is_first = not self._indexes and place > 0
        following = max(self._indexes.values(), default=-1) + 1
        written = 0 if delivery.replaced else piece.get("index") or 0
        index = self._indexes.setdefault(place, max(following, written))
        piece = _write_call(piece, shown) | (_signature(self._calls[0]) if is_first else {})
        return [piece | {"index": index} if delivery.replaced else piece]


class _Places:
    """Which call a delta belongs to. Some servers give every call the index 0, or none."""

    def __init__(self) -> None:
        self._latest: dict[object, tuple[int, str]] = {}
        self._count = 0

    def of(self, piece: Json) -> tuple[int, bool]:
        """The call's place in the reply, and whether it begins here."""
        call, index = _read_call(piece), piece.get("index")
        place, known_id = self._latest.get(index, (-1, ""))
        begins = place < 0 or bool(call.name and known_id and call.id not in ("", known_id))
        if begins:
            place, known_id, self._count = self._count, "", self._count + 1
        self._latest[index] = place, known_id or call.id
        return place, begins


def _grown(whole: Any, piece: Any) -> Any:
    """Adds a delta to what has come so far, whatever its fields are."""
    if isinstance(whole, dict) and isinstance(piece, dict):
        grown = dict(whole)
        for key, value in piece.items():
            is_said = key in _SENT_WHOLE and grown.get(key) not in (None, "")
            if value is not None and not is_said:
                grown[key] = _grown(grown.get(key), value)
        return grown
    if isinstance(whole, list) and isinstance(piece, list):
        items = list(whole)
        for item in piece:
            if items and _is_same_item(items[-1], item):
                item = _grown(items.pop(), item)
            items.append(item)
        return items
    return whole + piece if isinstance(whole, str) and isinstance(piece, str) else piece


def _is_same_item(one: object, other: object) -> bool:
    if not (isinstance(one, dict) and isinstance(other, dict)):
        return False
    if "index" not in one and (one.get("type") != "thinking" or one.get("signature")):
        return False  # Claude's thinking has no index here, and ends with its signature
    return all(other.get(key) in (None, one.get(key)) for key in ("index", "type", "id"))


class ChatDialect(JsonDialect):
    name = "chat"
    conversation_key = "messages"
    paths = re.compile(r"/chat/completions$")
    stream = ChatStream

    def read(self, request: Json, model: str = "") -> Conversation:
        model, entries = str(request.get("model") or model), self.entries(request)
        head = _head(entries)
        choice = request.get("tool_choice")
        allowed = [each.get("allowed_tools") or {} for each in objects(choice)]
        chosen = [*objects(choice), *(t for each in allowed for t in objects(each.get("tools")))]
        family = family_of(model)
        is_claude = family.caches_on_request
        counts = (request.get("stream_options") or {}).get("include_usage")
        return Conversation(
            model=model,
            abilities=Abilities(self.name, binds_prefix=family.binds_prefix, takes_marks=is_claude),
            tools=self.toolset(request) if (request.get("n") or 1) == 1 else NO_TOOLS,
            instruction="\n".join(text_of(entry.get("content")) for entry in entries[:head]),
            messages=[self.message(entry) for entry in entries],
            forced=frozenset(filter(None, map(_name, chosen))),
            must_call=choice in ("required", "any"),
            marks=marks_in(request, entries[:head], entries[head:]) if is_claude else Marks(),
            cache_key=str(request.get("prompt_cache_key") or ""),
            uncounted=bool(request.get("stream")) and not counts,
        )

    def message(self, entry: Json) -> Message:
        role, content = _ROLES.get(entry.get("role"), "system"), entry.get("content")
        if role == "tool":
            return Message(role, results=text_of(content), media=media_in(content))
        calls = tuple(map(_read_call, objects(entry.get("tool_calls"))))
        thoughts = (thought for key in _THOUGHTS for thought in objects(entry.get(key)))
        return Message(
            role,
            text_of(content),
            calls,
            media=media_in(content),
            author=str(entry.get("name") or ""),
            thinking=any(thought.get("signature") for thought in thoughts),
        )

    def _toolset(self, tools: list[Json]) -> Toolset:
        if uses_tool_search(tools):
            return NO_TOOLS
        functions = [tool["function"] for tool in tools if _name(tool)]
        others = [_read_call(tool).name for tool in tools if not _name(tool)]
        return toolset_of(functions, "parameters", others)

    def write(self, request: Json, conversation: Conversation, edit: Edit) -> Json:
        request = super().write(request, conversation, edit)
        if any(edit.marks):
            entries = self.entries(request)
            request, entries = marked(request, entries, _head(entries), edit.marks)
            request = request | {"messages": entries}
        if edit.count_tokens:
            options = (request.get("stream_options") or {}) | {"include_usage": True}
            request = request | {"stream_options": options}
        return request

    def _declaring(self, tools: list[Json], edit: Edit) -> list[Json]:
        ours = [
            {"type": "function", "function": tool.model_dump(exclude_none=True)}
            for tool in edit.added
        ]
        return declared_with_marks(
            tools,
            _name,
            lambda tool: _name(tool) in edit.withheld,
            added=ours,
            ordered=edit.ordered,
        )

    def _with_calls(self, entry: Json, change: CallMap) -> Json:
        if entry.get("tool_call_id"):
            call = change(ToolCall(entry["tool_call_id"], entry.get("name") or "", None))
            named = {"name": call.name} if entry.get("name") else {}
            return entry | {"tool_call_id": call.id} | named
        if calls := entry.get("tool_calls"):
            return entry | {"tool_calls": [_write_call(c, change(_read_call(c))) for c in calls]}
        return entry

    def _handing(self, last: Json, given: HandOver, conversation: Conversation) -> list[Json]:
        # Not a message of its own, because many chat templates insist that the roles alternate.
        content = last.get("content")
        if last.get("role") == "tool" and isinstance(content, str):  # some take only text there
            return [last | {"content": f"{content}\n\n{given.text}"}]
        return [last | {"content": [*blocks_of(content), *blocks_of(given.text)]}]

    def _answering(self, results: Sequence[Result], conversation: Conversation) -> list[Json]:
        return [
            {"role": "tool", "tool_call_id": result.id, "content": compact(result.content)}
            for result in results
        ]

    def _without(self, entry: Json, said: Sequence[Json]) -> Json | None:
        spoken = "".join(self.message(one).text for one in said)
        if not spoken or not isinstance(entry.get("content"), str):
            return entry
        return entry | {"content": entry["content"].removeprefix(spoken)}

    def _without_thinking(self, entry: Json) -> Json | None:
        return without(entry, *_THOUGHTS)

    def said(self, body: Json) -> list[Json]:
        return [choice["message"] for choice in objects(body.get("choices"))[:1]]

    def reply(self, body: Json) -> Reply:
        choices = objects(body.get("choices"))[:1]
        cut_off = any(str(choice.get("finish_reason")).lower() in _CUT_OFF for choice in choices)
        return self._reply(body, cut_off=cut_off)

    def usage(self, body: Json) -> Usage | None:
        return read_usage(body)

    def show(self, body: Json, delivery: Delivery, hidden: Sequence[Json]) -> Json:
        body = with_hidden_usage(body, hidden, delivery.spared_tokens)
        choice = body["choices"][0]
        if not (written := choice["message"].get("tool_calls")):
            return body
        shown = ((each, delivery.shown(at, _read_call(each))) for at, each in enumerate(written))
        calls = [_write_call(each, call) for each, call in shown if call]
        message = without(choice["message"], "tool_calls")
        if calls:
            message["tool_calls"] = [calls[0] | _signature(written[0]), *calls[1:]]
        return body | {"choices": [choice | {"message": message}]}


def _head(entries: Sequence[Json]) -> int:
    """How many of the entries are the instruction."""
    return sum(1 for _ in takewhile(lambda entry: entry.get("role") not in _ROLES, entries))


def _name(tool: Json) -> str:
    return name_of(tool.get("function") or {})


def _read_call(written: Json) -> ToolCall:
    if custom := written.get("custom"):
        name, text = custom.get("name") or "", custom.get("input")
        return ToolCall(written.get("id") or "", name, text, plain=False)
    function = written.get("function") or {}
    return ToolCall(written.get("id") or "", function.get("name") or "", function.get("arguments"))


def _write_call(written: Json, call: ToolCall) -> Json:
    before = _read_call(written)
    if call.id != before.id:
        written = written | {"id": call.id}
    if call.name == before.name:
        return written
    function = written["function"] | {"name": call.name, "arguments": call.written()}
    return written | {"function": function}


def _signature(written: Json) -> Json:
    return {_SIGNATURE: written[_SIGNATURE]} if written.get(_SIGNATURE) else {}
