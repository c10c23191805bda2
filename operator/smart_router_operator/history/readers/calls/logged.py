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
from typing import Any, NamedTuple

from smart_router.dialects.base import objects
from smart_router.dialects.cache_marks import marks_in
from smart_router.engine.conversation import ToolCall, digest_of
from smart_router.engine.state import Seen
from smart_router.protocol import Call, Instruction, Usage
from smart_router.session.instruction import read_instruction
from smart_router.session.usage import answering_model
from smart_router_operator.history.readers.calls.bodies import LoggedRequest, LoggedResponse
from smart_router_operator.history.readers.calls.edits import Unedited, unedited
from smart_router_operator.history.readers.calls.exchanges import packed
from smart_router_operator.history.readers.calls.messages import LoggedMessage, as_one
from smart_router_operator.history.readers.fields import MAX_TEXT_CHARS, Json, object_in
from smart_router_operator.history.readers.notes import Notes
from smart_router_operator.history.readers.tools.declarations import LoggedTools, ToolList

# Pydantic gives each model its own set of field names, which takes more memory than a call's
# counts do. So every `Usage` here shares this one.
_USAGE_FIELDS = set(Usage.model_fields)
_REDACTED = ("redacted-by-litellm", "__REDACTED__", "[REDACTED]", "<REDACTED>")


@dataclass(slots=True, eq=False)
class Said:
    """A user's message, or the model's reply."""

    before: "Said | None"
    user: str | None  # None for the model's
    calls: tuple[Call, ...]
    depth: int
    has_called: bool  # here or before
    tokens: int

    @property
    def is_answer(self) -> bool:
        """The model's last words in a turn."""
        return self.user is None and not self.calls


class Prefix(NamedTuple):
    """What a provider's cache goes by, beside the messages."""

    seen: Seen
    model: str
    marked: bool


@dataclass(slots=True, eq=False)
class LoggedCall:
    asked: Said | None = None  # None where the log has no messages
    answered: Said | None = None
    usage: Usage | None = None
    tools: ToolList | None = None
    loaded: ToolList | None = None  # those that were handed over
    instruction: Instruction | None = None
    prefix: Prefix | None = None  # where the log holds the whole request, as the agent made it
    # The tokens of the tools' results that follow each message, by its depth. They are kept here
    # because conversations that got different results share their `Said`.
    results: Sequence[int] = ()
    api: str | None = None
    billed: bool = True  # false for a saved conversation, or a tool's own span
    failed: bool = False
    edited: bool = False  # the log shows the request after we had pruned it
    hidden: bool = False  # the model only asked us for tools, so the agent never saw this call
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
    span: str = ""  # its name, which differs between the instrumentors that saw one call
    whole: bytes | None = None  # the request and its reply, where they are wanted

    @property
    def depth(self) -> int:
        return self.asked.depth if self.asked else 0

    def messages(self) -> Iterator[Said]:
        """Those of the request, the latest first."""
        said = self.asked
        while said:
            yield said
            said = said.before

    def extends(self, earlier: "LoggedCall") -> bool:
        """Whether its request begins with the messages of the earlier one."""
        return any(said is earlier.asked for said in self.messages())


class CallMaker:
    def __init__(self, tools: LoggedTools, notes: Notes, keeps_requests: bool = False) -> None:
        self.notes = notes
        self._keeps_requests = keeps_requests
        self._tools = tools
        self._said: dict[int, Said] = {}
        self._instructions: dict[str, Instruction] = {}
        self._instruction = lru_cache(maxsize=64)(self._read_instruction)

    def make(self, request: LoggedRequest, response: LoggedResponse) -> LoggedCall:
        tools = self._tools.listed(request.tools)
        seen = unedited(request, response, tools)
        asked, results = None, array("I", [0])
        for message in _spoken(seen.request):
            if message.role == "tool":
                results[-1] += message.tokens()
            else:
                asked = self._after(asked, message)
                results.append(0)
        replies = [message for message in seen.reply if message.role == "assistant"]
        # An edited request lacks some of the agent's tools, which its instruction may name.
        names = tools.names if tools and tools.names and not seen.edited else None
        is_whole = self._keeps_requests and asked and not (request.continues or response.failed)
        stamp = response.stamp or _stamp(seen, tools)
        is_routed = stamp and stamp.get("pruned")
        return LoggedCall(
            asked=asked,
            answered=self._after(asked, as_one(replies)) if replies else None,
            usage=response.usage and _compact(response.usage, request.model),
            tools=tools,
            loaded=self._tools.listed(seen.loaded),
            instruction=self._instruction(request.instruction, names),
            prefix=_prefix(request, response, tools) if asked and not is_routed else None,
            results=results if request.messages else (),
            failed=response.failed,
            edited=seen.edited,
            hidden=seen.hidden,
            stamp=stamp,
            reply_id=response.id if response.id.startswith("resp") else "",
            continues=request.continues,
            whole=packed(request, tools, replies) if is_whole else None,
        )

    def forget_messages(self) -> None:
        """Call it once all calls are made. Each message is then freed with its conversation."""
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


def _prefix(
    request: LoggedRequest, response: LoggedResponse, tools: ToolList | None
) -> Prefix | None:
    if not (tools and tools.tokens) or response.failed:
        return None
    # Tracers drop cache marks, so only a request in an API's own form can show that it had none.
    marked = True
    if entries := objects(request.body.get("messages")):
        marks = marks_in(request.body, [{"content": request.body.get("system")}, *entries], entries)
        usage = response.usage
        is_marked_later = not any(marks) and usage and (usage.cached or usage.cache_written)
        marked = marks.conversation or bool(is_marked_later)  # as by a gateway
    return _shared_prefix(tools, request.instruction, request.model, marked)


@lru_cache(maxsize=64)
def _shared_prefix(tools: ToolList, instruction: str, model: str, marked: bool) -> Prefix:
    digests = {"tools": tools.digest, "order": tools.order, "instruction": digest_of(instruction)}
    return Prefix(Seen(**digests, stop="", exact="", time=0), model, marked)


def _compact(usage: Usage, asked_model: str) -> Usage:
    model = answering_model(asked_model, usage.model)
    counts: dict[str, Any] = dict(usage, model=model and sys.intern(model))
    return Usage.model_construct(_USAGE_FIELDS, **counts)


def _stamp(seen: Unedited, tools: ToolList | None) -> Json | None:
    """What the plugin would have written on the reply."""
    if not seen.pruned:
        return None
    menu = sorted(tools.names - tools.deferred) if seen.edited and tools and tools.names else None
    return {"pruned": True, "menu": menu, "handed": seen.handed, "found": seen.found}


def _spoken(messages: Sequence[LoggedMessage]) -> Iterator[LoggedMessage]:
    """Without the instruction, and with each reply as one message."""
    reply: list[LoggedMessage] = []
    for message in messages:
        if message.role == "assistant":
            reply.append(message)
            continue
        if reply:
            said = as_one(reply)
            if message.role == "tool" and not said.calls:  # a result proves that there was a call
                said = said._replace(calls=(ToolCall("", "", {}),))
            yield said
            reply = []
        if message.role != "system":
            yield message
    if reply:
        yield as_one(reply)
