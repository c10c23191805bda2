"""Gemini's generateContent, on the Gemini API and on Vertex.

The API takes every key in camelCase or in snake_case.
"""

import functools
import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Self

from pydantic.alias_generators import to_camel, to_snake

from smart_router.dialects.base import (
    NO_TOOLS,
    CallMap,
    Json,
    JsonDialect,
    Stream,
    name_of,
    objects,
    summed,
    text_of,
    without,
)
from smart_router.engine.conversation import (
    Abilities,
    Cause,
    Conversation,
    Message,
    Refusal,
    Reply,
    ToolCall,
    Toolset,
    compact,
)
from smart_router.engine.edit import Delivery, Edit, HandOver, Result
from smart_router.protocol import Tool, Usage
from smart_router.session.usage import usage_of

_FUNCTIONS = "functionDeclarations"
_SIGNATURE = "thoughtSignature"
_WRAPPED = "generateContentRequest"  # how the Gemini API is asked to count a whole request
_STOPPED_CALLS = {
    "UNEXPECTED_TOOL_CALL": Cause.UNDECLARED_CALL,
    "MALFORMED_FUNCTION_CALL": Cause.MALFORMED_CALL,
}
_ACTS = ("executableCode", "codeExecutionResult", "toolCall", "toolResponse")
_COUNTS = ("minItems", "maxItems", "minLength", "maxLength", "minProperties", "maxProperties")

_snake = functools.cache(to_snake)


def ending(finish: str | None, why: str | None, *, has_parts: bool, has_calls: bool) -> Json:
    """What a finish reason says of a `Reply`. ADK gives these reasons for every model."""
    cause = _STOPPED_CALLS.get(finish or "")
    refusal = Refusal(why or "", cause) if cause and not has_calls else None
    return {
        "cut_off": finish == "MAX_TOKENS",
        "failed": refusal is not None or (finish not in (None, "STOP") and not has_parts),
        "refusal": refusal,
    }


def billed_together(counts: Json, hidden: Sequence[Json], spared_tokens: int) -> Json:
    """The counts of several calls, in camelCase.

    Agents take `promptTokenCount` for the size of their context. So what would make it larger than
    it is without us goes into `toolUsePromptTokenCount`, which is billed as input too.
    """
    total = summed(counts, hidden)
    largest = (counts.get("promptTokenCount") or 0) + spared_tokens
    if (surplus := (total.get("promptTokenCount") or 0) - largest) > 0:
        total["toolUsePromptTokenCount"] = (total.get("toolUsePromptTokenCount") or 0) + surplus
        total["promptTokenCount"] = largest
    return total


class GeminiStream(Stream):
    """Each event is a small reply, and a call arrives whole."""

    def __init__(self, hidden: Sequence[Json] = (), earlier: Self | None = None) -> None:
        super().__init__(hidden, earlier)
        self._body: Json = {}
        self._candidate: Json = {}
        self._parts: list[Json] = []
        self._calls_shown = 0
        self._signature: object = None

    def add(self, event: Json) -> None:
        counts = (self._body.get("usageMetadata") or {}) | (event.get("usageMetadata") or {})
        self._body |= event | {"usageMetadata": counts}  # Vertex may give them without numbers
        self._candidate |= _candidate(event)
        finish = _candidate(event).get("finishReason")
        self.finishes += bool(finish)
        self.ended = finish in _STOPPED_CALLS or "error" in event
        for part in _parts(event):
            last = self._parts[-1] if self._parts else {}
            is_words = "text" in part and last.keys() == part.keys() <= {"text", "thought"}
            if is_words and last.get("thought") == part.get("thought"):
                self._parts[-1] = last | {"text": last["text"] + part["text"]}
            elif part != {"text": ""}:
                self._parts.append(part)
            if call := _read_call(part):
                self.names.append(call.name)
            else:
                self.has_content |= any(without(part, _SIGNATURE, "thought").values())

    def body(self) -> Json:
        content = {"role": "model", "parts": self._parts}
        return self._body | {"candidates": [self._candidate | {"content": content}]}

    def show(self, event: Json, delivery: Delivery) -> list[Json]:
        counts = event.get("usageMetadata") or {}
        if self.hidden and counts.get("promptTokenCount"):
            earlier = [body.get("usageMetadata") or {} for body in self.hidden]
            event = event | {
                "usageMetadata": billed_together(counts, earlier, delivery.spared_tokens)
            }
        written = _parts(event)
        parts = [shown for part in written for shown in self._part(part, delivery)]
        if parts == written and not delivery.continues:
            return [event]
        candidate = _candidate(event)
        if delivery.continues:
            candidate = without(candidate, "finishReason", "finishMessage")
            event = without(event, "usageMetadata")
        if not parts and "finishReason" not in candidate:
            return []
        content = (candidate.get("content") or {}) | {"parts": parts or [{"text": ""}]}
        return [event | {"candidates": [candidate | {"content": content}]}]

    def _part(self, part: Json, delivery: Delivery) -> list[Json]:
        if (call := _read_call(part)) is None:
            return [part]
        shown = delivery.shown(self._calls_shown, call)
        self._calls_shown += 1
        # Gemini signs a reply's first call, and wants that signature on the first one sent back.
        self._signature = self._signature or part.get(_SIGNATURE)
        if shown is None or delivery.continues:
            return []
        signed = {_SIGNATURE: self._signature} if self._signature else {}
        self._signature = None
        return [(part if shown == call else _write_call(part, shown)) | signed]


class GeminiDialect(JsonDialect):
    name = "gemini"
    conversation_key = "contents"
    paths = re.compile(r"/(?P<model>[^/:]+):(streamG|g)enerateContent$")
    other_paths = re.compile(r"/(?P<model>[^/:]+):countTokens$")
    stream = GeminiStream

    def read(self, request: Json, model: str = "") -> Conversation:
        request = _get(request, _WRAPPED) or request
        calling = _get(_get(request, "toolConfig"), "functionCallingConfig")
        instruction = _get(request, "systemInstruction")
        must_stay_whole = (
            _get(request, "cachedContent")
            or _get(calling, "streamFunctionCallArguments")
            or (_get(_get(request, "generationConfig"), "candidateCount") or 1) > 1
        )
        forced = frozenset(_get(calling, "allowedFunctionNames") or ())
        return Conversation(
            model=model,
            abilities=Abilities(self.name, keeps_ids=False),
            tools=NO_TOOLS if must_stay_whole else self.toolset(request),
            instruction=text_of(
                instruction.get("parts") if isinstance(instruction, dict) else instruction
            ),
            messages=[self.message(entry) for entry in self.entries(request)],
            forced=forced,
            must_call=str(_get(calling, "mode")).upper() == "ANY" and not forced,
        )

    def message(self, entry: Json) -> Message:
        parts = objects(entry.get("parts"))
        if entry.get("role") == "model":
            return Message("assistant", text_of(parts), tuple(filter(None, map(_read_call, parts))))
        results = [result for part in parts if (result := _get(part, "functionResponse"))]
        others = [p for p in parts if "text" not in p and not _get(p, "functionResponse")]
        others += [medium for result in results for medium in objects(result.get("parts"))]
        return Message(
            "tool" if results else "user",
            text_of(parts),
            results="".join(compact(result.get("response")) for result in results),
            media=tuple(map(repr, others)),
        )

    def _toolset(self, tools: list[Json]) -> Toolset:
        declarations = (each for tool in tools for each in objects(_get(tool, _FUNCTIONS)))
        return Toolset({each["name"]: read_tool(each) for each in declarations})

    def write(self, request: Json, conversation: Conversation, edit: Edit) -> Json:
        if inner := _get(request, _WRAPPED):
            return request | {_spelling(request, _WRAPPED): self.write(inner, conversation, edit)}
        return super().write(request, conversation, edit)

    def _declaring(self, tools: list[Json], edit: Edit) -> list[Json]:
        """The functions end up in one group, where the last group was."""
        groups = [tool for tool in tools if _get(tool, _FUNCTIONS)]
        functions = (each for tool in groups for each in objects(_get(tool, _FUNCTIONS)))
        kept = [each for each in functions if each["name"] not in edit.withheld]
        kept = sorted(kept, key=name_of) if edit.ordered else kept
        kept += [
            {"name": t.name, "description": t.description, "parametersJsonSchema": t.parameters}
            for t in edit.added
        ]
        edited = (
            without(tool, _FUNCTIONS, _snake(_FUNCTIONS))
            | ({_spelling(tool, _FUNCTIONS): kept} if kept and tool is groups[-1] else {})
            for tool in tools
        )
        return list(filter(None, edited))

    def _with_calls(self, entry: Json, change: CallMap) -> Json:
        def changed(part: Json) -> Json:
            if call := _read_call(part):
                return part if (new := change(call)) == call else _write_call(part, new)
            if call := _read_call(part, "functionResponse"):
                new = change(call)._replace(arguments=None)
                return part if new == call else _write_call(part, new, "functionResponse")
            return part

        return entry | {"parts": [changed(part) for part in objects(entry.get("parts"))]}

    def _handing(self, last: Json, given: HandOver, conversation: Conversation) -> list[Json]:
        parts, text = objects(last.get("parts")), {"text": given.text}
        if any(_get(part, "functionResponse") for part in parts):  # which must stand alone
            return [last, {"role": "user", "parts": [text]}]
        return [last | {"parts": [*parts, text]}]

    def _answering(self, results: Sequence[Result], conversation: Conversation) -> list[Json]:
        responses = (
            ({"id": each.id} if each.id else {}) | {"name": each.name, "response": each.content}
            for each in results
        )
        return [{"role": "user", "parts": [{"functionResponse": each} for each in responses]}]

    def _without(self, entry: Json, said: Sequence[Json]) -> Json | None:
        # Its text may be said twice. Clients cut and join streamed parts in too many ways to undo.
        acts = [act for one in said for part in objects(one["parts"]) if (act := _act_in(part))]
        parts = [part for part in objects(entry.get("parts")) if _act_in(part) not in acts]
        return entry | {"parts": parts} if parts else None

    def said(self, body: Json) -> list[Json]:
        return [{"role": "model", "parts": parts}] if (parts := _parts(body)) else []

    def reply(self, body: Json) -> Reply:
        parts, candidate = _parts(body), _candidate(body)
        reply = self._reply(body, id=_get(body, "responseId") or "")
        finish, why = _get(candidate, "finishReason"), _get(candidate, "finishMessage")
        ends = ending(finish, why, has_parts=bool(parts), has_calls=bool(reply.calls))
        return reply if reply.failed else replace(reply, **ends)

    def usage(self, body: Json) -> Usage | None:
        usage = usage_of(_get(body, "usageMetadata") or {}, _get(body, "modelVersion"))
        return usage if usage and usage.prompt else None

    def show(self, body: Json, delivery: Delivery, hidden: Sequence[Json]) -> Json:
        # The agent must learn of what the provider ran, even in a step that is otherwise hidden.
        if ran := [part for each in hidden for part in _parts(each) if _act_in(part)]:
            content = {"role": "model", "parts": [*ran, *_parts(body)]}
            body = body | {"candidates": [_candidate(body) | {"content": content}]}
        return GeminiStream(hidden).show(body, delivery)[0]


def _spelling(holder: Json, key: str) -> str:
    """The key as `holder` has it."""
    return _snake(key) if key not in holder and _snake(key) in holder else key


def _get(holder: Json | None, key: str) -> Any:
    return holder.get(_spelling(holder, key)) if holder else None


def _read_call(part: Json, key: str = "functionCall") -> ToolCall | None:
    if not (call := _get(part, key)):
        return None
    return ToolCall(call.get("id") or "", call.get("name") or "", call.get("args"))


def _write_call(part: Json, call: ToolCall, key: str = "functionCall") -> Json:
    fields = {"id": call.id or None, "name": call.name, "args": call.arguments}
    written = _get(part, key) | {name: each for name, each in fields.items() if each is not None}
    return part | {_spelling(part, key): written}


def _act_in(part: Json) -> object:
    """What the provider ran, or what came of that."""
    return next(filter(None, (_get(part, key) for key in _ACTS)), None)


def _candidate(body: Json) -> Json:
    return next(iter(objects(body.get("candidates"))), {})


def _parts(body: Json) -> list[Json]:
    return objects((_candidate(body).get("content") or {}).get("parts"))


def read_tool(declaration: Json) -> Tool:
    def schema(key: str) -> Json | None:
        own = declaration.get(key)
        return json_schema(own) if own else _get(declaration, f"{key}JsonSchema")

    return Tool(
        name=declaration["name"],
        description=declaration.get("description") or "",
        parameters=schema("parameters"),
        response=schema("response"),
    )


def json_schema(schema: Json) -> Json:
    """Gemini's own `Schema`, a subset of OpenAPI's, as JSON Schema."""
    plain = {
        to_camel(key) if "_" in key else key: value
        for key, value in schema.items()
        if value is not None
    }
    plain.pop("propertyOrdering", None)
    kind = str(plain.pop("type", "")).lower()
    if plain.pop("nullable", False) and kind:
        plain["type"] = [kind, "null"]
    elif kind not in ("", "type_unspecified"):
        plain["type"] = kind
    if "properties" in plain:
        plain["properties"] = {name: json_schema(one) for name, one in plain["properties"].items()}
    if "items" in plain:
        plain["items"] = json_schema(plain["items"])
    if "anyOf" in plain:
        plain["anyOf"] = [json_schema(one) for one in plain["anyOf"]]
    return plain | {key: int(plain[key]) for key in _COUNTS if key in plain}
