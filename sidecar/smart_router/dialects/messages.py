"""Anthropic's Messages API, which Claude on Vertex speaks too.

A pruned tool stays in the request with `defer_loading`, which keeps it out of the prompt and of the
cache's key. A tool reference later in the conversation loads it.
"""

import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import count
from typing import Self

from smart_router.dialects.base import (
    MARK,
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
    summed,
    text_of,
    toolset_of,
    uses_tool_search,
    without,
)
from smart_router.dialects.cache_marks import declared_with_marks, marked, marks_in
from smart_router.engine.conversation import (
    Abilities,
    Conversation,
    Message,
    Reply,
    ToolCall,
    Toolset,
    compact,
    digest_of,
)
from smart_router.engine.edit import Delivery, Edit, HandOver, Result
from smart_router.protocol import FIND_TOOLS, Usage
from smart_router.providers.families import family_of

_TOOL_CHANGES_BETA = "mid-conversation-tool-changes-2026-07-01"
_BINDING_BETA = "thinking-binding-controls-2026-08-01"
_TAKE_A_BINDING = ("adaptive", "enabled")  # the types of `thinking` that do
_MODEL = re.compile(r"claude-([a-z]+)-(\d)(?:[-.](\d)(?!\d))?")
# The first version of each line that takes a `tool_addition`. Lines not named here all do.
_ADDS_TOOLS_SINCE = {"opus": (4, 8), "sonnet": (5, 5), "haiku": (5, 5)}
_DEFERS_SINCE = (4, 5)
_START, _DELTA = "content_block_start", "content_block_delta"
_THOUGHTS = ("thinking", "redacted_thinking")
_CUT_OFF = ("max_tokens", "model_context_window_exceeded")
_COUNTS = ("input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens")


class MessagesStream(Stream):
    """Numbered content blocks, each of which starts, grows and stops."""

    def __init__(self, hidden: Sequence[Json] = (), earlier: Self | None = None) -> None:
        super().__init__(hidden, earlier)
        self._numbering: Numbering = Numbering("index", earlier._numbering if earlier else None)
        self._body: Json = {}
        self._blocks: dict[int, Json] = {}
        self._places: dict[int, int] = {}  # of the calls, by their blocks

    def add(self, event: Json) -> None:
        kind = event.get("type")
        if kind == _DELTA:
            block, delta = self._blocks[event["index"]], event["delta"]
            self.has_content |= bool(delta.get("text") or delta.get("thinking"))
            for key, value in without(delta, "type").items():
                if key == "citation":
                    block["citations"] = [*(block.get("citations") or ()), value]
                else:
                    block[key] = (block.get(key) or "") + value if isinstance(value, str) else value
        elif kind == _START:
            block = self._blocks[event["index"]] = dict(event["content_block"])
            self.has_content |= _was_run_by_the_provider(block)
            if _is_call(block):
                self._places[event["index"]] = len(self._places)
                self.names.append(block["name"] if _read_call(block).plain else "-")
        elif kind == "message_start":
            self._body = dict(event["message"])
        elif kind == "message_delta":
            self.finishes += 1
            counts = {key: value for key, value in (event.get("usage") or {}).items() if value}
            self._body |= (event.get("delta") or {}) | {"usage": self._counts | counts}
        elif event.get("error"):
            self._body["error"] = event["error"]
        self.ended |= kind == "message_stop" or "error" in self._body

    @property
    def _counts(self) -> Json:
        return self._body.get("usage") or {}

    def body(self) -> Json:
        content = [dict(block) for block in self._blocks.values()]
        for block in content:
            if written := block.pop("partial_json", None):
                block["input"] = ToolCall("", "", written).parsed()
        return self._body | {"content": content}

    def show(self, event: Json, delivery: Delivery) -> list[Json]:
        kind = event.get("type")
        if "index" in event:
            at = event["index"]
            events = (
                self._call(event, self._places[at], delivery) if at in self._places else [event]
            )
            return self._numbering.of(at, events)
        if self.joined if kind == "message_start" else delivery.continues:
            return []
        if self.hidden and kind == "message_start":
            earlier = [without(body.get("usage") or {}, "output_tokens") for body in self.hidden]
            counts = summed(event["message"].get("usage") or {}, earlier)
            return [event | {"message": event["message"] | {"usage": counts}}]
        if self.hidden and kind == "message_delta":
            return [event | {"usage": _with_hidden(self._counts, self.hidden)}]
        return [event]

    @staticmethod
    def _call(event: Json, place: int, delivery: Delivery) -> list[Json]:
        if delivery.continues:
            return []
        if event["type"] != _START:
            left_out = delivery.replaced.get(place) is None or event["type"] == _DELTA
            return [] if place in delivery.replaced and left_out else [event]
        block = event["content_block"]
        if (shown := delivery.shown(place, _read_call(block))) is None:
            return []
        if place not in delivery.replaced:
            return [event | {"content_block": _write_call(block, shown)}]
        delta = {"type": "input_json_delta", "partial_json": shown.written()}
        return [
            event | {"content_block": _write_call(block, shown._replace(arguments={}))},
            {"type": _DELTA, "index": event["index"], "delta": delta},
        ]

    def error_event(self, error: Json) -> Json:
        return {"type": "error", "error": error}


class MessagesDialect(JsonDialect):
    name = "messages"
    conversation_key = "messages"
    paths = re.compile(r"/v1/messages$|/anthropic/models/(?P<model>[^/:]+):(streamR|r)awPredict$")
    other_paths = re.compile(r"/v1/messages/count_tokens$|/models/count-tokens:rawPredict$")
    stream = MessagesStream

    def read(self, request: Json, model: str = "") -> Conversation:
        model, entries = model or str(request.get("model") or ""), self.entries(request)
        family, choice = family_of(model), request.get("tool_choice") or {}
        # Older models load a tool only from a tool result. A call that we make up for that has no
        # thinking before it, and under a fixed thinking budget a turn must open with some.
        budgeted = (request.get("thinking") or {}).get("type") == "enabled"
        loads = _adds_tools(model) or (_version(model)[1] >= _DEFERS_SINCE and not budgeted)
        return Conversation(
            model=model,
            abilities=Abilities(
                self.name,
                loads_tools=loads,
                binds_prefix=family.binds_prefix,
                takes_marks=family.caches_on_request,
            ),
            tools=NO_TOOLS if request.get("thread") else self.toolset(request),
            instruction=text_of(request.get("system")),
            messages=[self.message(entry) for entry in entries],
            forced=frozenset(filter(None, [choice.get("name")])),
            must_call=choice.get("type") == "any",
            marks=marks_in(request, [{"content": request.get("system")}], entries),
        )

    def message(self, entry: Json) -> Message:
        content = entry.get("content")
        blocks, text = objects(content), text_of(content)
        if entry.get("role") == "assistant":
            calls = tuple(_read_call(block) for block in blocks if _is_call(block))
            return Message("assistant", text, calls, thinking=any(map(_signature, blocks)))
        results = [block.get("content") for block in blocks if block.get("type") == "tool_result"]
        media = tuple(each for holder in (content, *results) for each in media_in(holder))
        if results:
            return Message("tool", text, results="\n".join(map(text_of, results)), media=media)
        return Message("user" if entry.get("role") == "user" else "system", text, media=media)

    def _toolset(self, tools: list[Json]) -> Toolset:
        if any(map(is_called_from_code, tools)) or uses_tool_search(tools):
            return NO_TOOLS
        others = [name_of(tool) for tool in tools if not _is_function(tool)]
        return toolset_of(list(filter(_is_function, tools)), "input_schema", others)

    def write(self, request: Json, conversation: Conversation, edit: Edit) -> Json:
        thinking = request.get("thinking") or {}
        if edit.thinking_from and thinking.get("type") in _TAKE_A_BINDING:
            # Claude then drops only the thoughts that no longer fit. Otherwise we take them out.
            binding = {"block_binding": {"prefix_mismatch_behavior": "drop_block"}}
            request, edit = (
                request | {"thinking": thinking | binding},
                replace(edit, thinking_from=0),
            )
        request = super().write(request, conversation, edit)
        if any(edit.marks):
            head = [{"content": request["system"]}] if request.get("system") else []
            request, entries = marked(request, head + self.entries(request), len(head), edit.marks)
            system = {"system": entries[0]["content"]} if head else {}
            request = request | system | {"messages": entries[len(head) :]}
        return request

    def headers(self, written: Json) -> dict[str, list[str]]:
        asides = (entry for entry in self.entries(written) if entry.get("role") == "system")
        blocks = (block for entry in asides for block in objects(entry.get("content")))
        needed = {
            _TOOL_CHANGES_BETA: any(block.get("type") == "tool_addition" for block in blocks),
            _BINDING_BETA: "block_binding" in (written.get("thinking") or {}),
        }
        betas = [beta for beta, used in needed.items() if used]
        return {"anthropic-beta": betas} if betas else {}

    def _declaring(self, tools: list[Json], edit: Edit) -> list[Json]:
        def goes(tool: Json) -> bool:
            return _is_function(tool) and tool["name"] in edit.withheld

        ours = [
            {"name": tool.name, "description": tool.description, "input_schema": tool.parameters}
            for tool in edit.added
        ]
        declared = declared_with_marks(tools, name_of, goes, added=ours, ordered=edit.ordered)
        deferred = sorted(filter(goes, tools), key=name_of) if edit.native else []
        return [*declared, *(without(tool, MARK) | {"defer_loading": True} for tool in deferred)]

    def _with_calls(self, entry: Json, change: CallMap) -> Json:
        def changed(block: Json) -> Json:
            if block.get("type") == "tool_result":
                return block | {"tool_use_id": change(ToolCall(block["tool_use_id"], "", None)).id}
            return _write_call(block, change(_read_call(block))) if _is_call(block) else block

        return entry | {"content": [changed(block) for block in entry["content"]]}

    def _handing(self, last: Json, given: HandOver, conversation: Conversation) -> list[Json]:
        if given.text:
            last = last | {"content": [*blocks_of(last.get("content")), *blocks_of(given.text)]}
        if not given.loads:
            return [last]
        if _adds_tools(conversation.model):
            references = ({"type": "tool_reference", "name": name} for name in given.loads)
            additions = [{"type": "tool_addition", "tool": tool} for tool in references]
            if last.get("role") == "system":
                return [last | {"content": [*blocks_of(last["content"]), *additions]}]
            return [last, {"role": "system", "content": additions}]
        query = " ".join(given.loads)
        call = ToolCall(f"toolu_loaded_{digest_of(query)}", FIND_TOOLS, {"query": query})
        asking = {"role": "assistant", "content": [_write_call({"type": "tool_use"}, call)]}
        result = Result(call.id, call.name, {}, given.loads)
        return [last, asking, *self._answering([result], conversation)]

    def _answering(self, results: Sequence[Result], conversation: Conversation) -> list[Json]:
        blocks = [
            {
                "type": "tool_result",
                "tool_use_id": result.id,
                "content": [{"type": "tool_reference", "tool_name": name} for name in result.loads]
                or compact(result.content),
            }
            for result in results
        ]
        # A result that loads tools can hold nothing else, so the rest of it comes after.
        rests = (without(result.content, "tools") for result in results if result.loads)
        blocks += [{"type": "text", "text": compact(rest)} for rest in rests if rest]
        return [{"role": "user", "content": blocks}]

    def _without(self, entry: Json, said: Sequence[Json]) -> Json | None:
        spoken = [_gist(block) for one in said for block in objects(one["content"])]
        blocks = blocks_of(entry["content"])
        while len(blocks) > 1 and _gist(blocks[0]) and _gist(blocks[0]) in spoken:
            spoken.remove(_gist(blocks.pop(0)))
        return entry | {"content": blocks}

    def _without_thinking(self, entry: Json) -> Json | None:
        if not any(block.get("type") in _THOUGHTS for block in objects(entry.get("content"))):
            return entry
        blocks = [block for block in entry["content"] if block.get("type") not in _THOUGHTS]
        return entry | {"content": blocks} if blocks else None

    def said(self, body: Json) -> list[Json]:
        # Claude may write an empty text, but refuses one that is sent back.
        blocks = [b for b in objects(body.get("content")) if not _is_blank(b)]
        return [{"role": "assistant", "content": blocks}] if blocks else []

    def reply(self, body: Json) -> Reply:
        return self._reply(body, cut_off=body.get("stop_reason") in _CUT_OFF)

    def usage(self, body: Json) -> Usage | None:
        counts = body.get("usage") or {}
        # The totals leave out what the provider did beside answering, such as compacting.
        beside = objects(counts.get("iterations"))
        counts = summed(counts, [one for one in beside if one.get("type", "message") != "message"])
        uncached, read, written = (counts.get(key) or 0 for key in _COUNTS)
        if not (prompt := uncached + read + written):
            return None
        lifetimes = counts.get("cache_creation") or {}
        return Usage(
            prompt=prompt,
            cached=read,
            cache_written=written,
            cache_written_long=lifetimes.get("ephemeral_1h_input_tokens") or 0,
            output=counts.get("output_tokens") or 0,
            model=body.get("model") or None,
        )

    def show(self, body: Json, delivery: Delivery, hidden: Sequence[Json]) -> Json:
        earlier = (block for each in hidden for block in objects(each.get("content")))
        places, content = count(), list(filter(_was_run_by_the_provider, earlier))
        for block in body["content"]:
            if not _is_call(block):
                content.append(block)
            elif shown := delivery.shown(next(places), _read_call(block)):
                content.append(_write_call(block, shown))
        counts = {"usage": _with_hidden(body.get("usage") or {}, hidden)} if hidden else {}
        return body | {"content": content} | counts


def _with_hidden(counts: Json, hidden: Sequence[Json]) -> Json:
    """As the provider reports a loop of its own: the last iteration is the context's size."""
    earlier = [body.get("usage") or {} for body in hidden]
    iterations = [
        iteration
        for each in (*earlier, counts)
        for iteration in each.get("iterations")
        or [{"type": "message"} | {key: each.get(key) or 0 for key in (*_COUNTS, "output_tokens")}]
    ]
    return summed(counts, earlier) | {"iterations": iterations}


def _is_function(tool: Json) -> bool:
    return tool.get("type") in (None, "custom") and "name" in tool


def _is_blank(block: Json) -> bool:
    return block.get("type") == "text" and not text_of(block).strip()


def _is_call(block: Json) -> bool:
    return block.get("type") == "tool_use"


def _was_run_by_the_provider(block: Json) -> bool:
    """The agent must learn of such a call, even one in a step that is otherwise hidden."""
    return str(block.get("type")).endswith(("_tool_use", "_tool_result"))


def _read_call(block: Json) -> ToolCall:
    plain = is_direct(block) and not block.get("toolset_name")
    return ToolCall(block.get("id") or "", block["name"], block.get("input"), plain)


def _write_call(block: Json, call: ToolCall) -> Json:
    return block | {"id": call.id, "name": call.name, "input": call.parsed()}


def _signature(block: Json) -> str:
    return str(block.get("signature") or block.get("data") or "")


def _gist(block: Json) -> str:
    """What tells a block apart, whichever optional fields a client adds to it."""
    return _signature(block) or block.get("text") or block.get("id") or block.get("tool_use_id", "")


def _version(model: str) -> tuple[str, tuple[int, int]]:
    found = _MODEL.search(model)
    return (found[1], (int(found[2]), int(found[3] or 0))) if found else ("", (0, 0))


def _adds_tools(model: str) -> bool:
    line, version = _version(model)
    return version >= _ADDS_TOOLS_SINCE.get(line, _DEFERS_SINCE)
