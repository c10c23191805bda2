"""A logged model call, made small enough that a million fit in memory.

Every request repeats its conversation so far. So each message is kept once, linked to the one
before it, and a call holds only its last. Calls that began alike share the same objects, which is
also how `conversations.py` sees that one continues another.
"""

import sys
from array import array
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import lru_cache
from typing import Any

from smart_router.dialects.shapes import ToolCall
from smart_router.protocol import CALL_TOOL, Call, Instruction, Usage
from smart_router.session.instruction import read_instruction
from smart_router.session.usage import answering_model
from smart_router_operator.history.readers.calls.bodies import LoggedRequest, LoggedResponse
from smart_router_operator.history.readers.calls.messages import LoggedMessage
from smart_router_operator.history.readers.calls.model_apis import HAND_OVER, read_dispatch
from smart_router_operator.history.readers.fields import MAX_TEXT_CHARS, Json, object_in
from smart_router_operator.history.readers.notes import Notes
from smart_router_operator.history.readers.tools.declarations import LoggedTools, ToolList

# Each `Usage` would otherwise have a set of these of its own, which outweighs its counts.
_USAGE_FIELDS = set(Usage.model_fields)
_REDACTED = ("redacted-by-litellm", "__REDACTED__", "[REDACTED]")


@dataclass(slots=True, eq=False)
class Said:
    """A user's message, or the model's reply."""

    before: "Said | None"
    user: str | None  # None for the model's
    calls: tuple[Call, ...]
    depth: int
    has_called: bool  # here or before
    tokens: int

    def backwards(self) -> Iterator["Said"]:
        said: Said | None = self
        while said:
            yield said
            said = said.before


@dataclass(slots=True, eq=False)
class LoggedCall:
    asked: Said | None = None  # None where the log has no messages
    answered: Said | None = None
    usage: Usage | None = None
    tools: ToolList | None = None
    instruction: Instruction | None = None
    # The tokens of the tools' results that follow each message, by its depth. They are kept here
    # because conversations that got different results share their `Said`.
    results: Sequence[int] = ()
    api: str | None = None
    billed: bool = True  # false for a saved conversation, or a tool's own span
    failed: bool = False
    unfinished: bool = False
    stamp: Json | None = None
    time: datetime | None = None
    session: str = ""
    root: str | None = None
    owner: str = ""
    agent: str = ""
    group: str = ""  # a trace's or a row's id. Calls that share one are in one conversation.
    by_row_id: bool = False  # `group` is a row's id, which may be no more than a line number
    reply_id: str = ""
    continues: str = ""  # an earlier call's `reply_id`
    from_adk: bool = False

    @property
    def depth(self) -> int:
        return self.asked.depth if self.asked else 0


class CallMaker:
    def __init__(self, tools: LoggedTools, notes: Notes) -> None:
        self.notes = notes
        self._tools = tools
        self._said: dict[int, Said] = {}
        self._instructions: dict[str, Instruction] = {}
        self._instruction = lru_cache(maxsize=64)(self._read_instruction)

    def make(self, request: LoggedRequest, response: LoggedResponse) -> LoggedCall:
        routed = any(HAND_OVER in message.text for message in request.messages)
        as_seen = _without_our_edits if routed else list
        asked, results = None, array("I", [0])
        for message in _spoken(as_seen(request.messages)):
            if message.role == "tool":
                results[-1] += message.tokens()
            else:
                asked = self._after(asked, message)
                results.append(0)
        tools = self._tools.listed(request.tools)
        # A routed request lacks some of the agent's tools, which its instruction may name.
        names = tools.names if tools and tools.names and not routed else None
        replies = [message for message in as_seen(response.messages) if message.role == "assistant"]
        if usage := response.usage:
            model = answering_model(request.model, usage.model)
            counts: dict[str, Any] = dict(usage, model=model and sys.intern(model))
            usage = Usage.model_construct(_USAGE_FIELDS, **counts)
        return LoggedCall(
            asked=asked,
            answered=self._after(asked, _as_one(replies)) if replies else None,
            usage=usage,
            tools=tools,
            instruction=self._instruction(request.instruction, names),
            results=results if request.messages else (),
            failed=response.failed,
            stamp=response.stamp or ({"pruned": True} if routed else None),
            reply_id=response.id if response.id.startswith("resp") else "",
            continues=request.continues,
        )

    def forget_messages(self) -> None:
        """Once all calls are made, so that each message goes when its conversation is done."""
        self._said.clear()

    def _read_instruction(self, text: str, tools: frozenset[str] | None) -> Instruction | None:
        if not text:
            return None
        instruction = read_instruction(text, tools)
        return self._instructions.setdefault(repr(instruction), instruction)

    def _after(self, before: Said | None, message: LoggedMessage) -> Said:
        calls = [(call.name, object_in(call.arguments)) for call in message.calls]
        key = hash((before, message.role, message.text.strip(), repr(calls)))
        if key not in self._said:
            named = [(name, args) for name, args in calls if name]
            self.notes.add(
                "Left out {} tool calls that have no name, or whose notation is not read.",
                len(calls) - len(named),
            )
            # Only a conversation's first arguments are ever read.
            has_called = bool(before and before.has_called)
            text = "" if message.text in _REDACTED else message.text[:MAX_TEXT_CHARS]
            self._said[key] = Said(
                before=before,
                user=text if message.role == "user" else None,
                calls=tuple(Call(name=n, args={} if has_called else args) for n, args in named),
                depth=before.depth + 1 if before else 1,
                has_called=has_called or bool(named),
                tokens=message.tokens(),
            )
        return self._said[key]


def _without_our_edits(messages: Sequence[LoggedMessage]) -> list[LoggedMessage]:
    """A log made between the router and the model shows tools being handed over and dispatched."""

    def real(call: ToolCall) -> ToolCall:
        if not call.name.endswith(CALL_TOOL):
            return call
        return ToolCall(call.id, *read_dispatch(object_in(call.arguments)))

    return [
        each._replace(
            text=each.text.partition(f"\n{HAND_OVER}")[0], calls=tuple(map(real, each.calls))
        )
        for each in messages
        if not each.text.startswith(HAND_OVER)
    ]


def _spoken(messages: Sequence[LoggedMessage]) -> Iterator[LoggedMessage]:
    """The Responses API writes one reply as several items, and those become one message."""
    reply: list[LoggedMessage] = []
    for message in messages:
        if message.role == "assistant":
            reply.append(message)
            continue
        if reply:
            said = _as_one(reply)
            if message.role == "tool" and not said.calls:  # a result proves that there was a call
                said = said._replace(calls=(ToolCall("", "", {}),))
            yield said
            reply = []
        if message.role != "system":
            yield message
    if reply:
        yield _as_one(reply)


def _as_one(reply: Sequence[LoggedMessage]) -> LoggedMessage:
    text = "\n".join(message.text for message in reply if message.text)
    calls = tuple(call for message in reply for call in message.calls)
    return LoggedMessage("assistant", text, calls, "".join(message.results for message in reply))
