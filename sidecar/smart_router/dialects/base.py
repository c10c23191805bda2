"""What every dialect does, and the parts that the APIs which speak JSON have in common.

A dialect never changes what it is given. An edit returns a copy that shares everything else with
the original, so fields that we do not know come through. A conversation is a list of *entries*,
which are messages, items or contents according to the API.

JSON of the wrong shape raises one of `MALFORMED`. The proxy then relays the request unread, so that
the provider can say what is wrong with it.
"""

import json
import re
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from http import HTTPStatus
from typing import Any, ClassVar, Generic, Self, TypeVar

from cachetools import LRUCache

from smart_router.engine.conversation import (
    Cause,
    Conversation,
    Message,
    Refusal,
    Reply,
    ToolCall,
    Toolset,
    compact,
    digest_of,
)
from smart_router.engine.edit import Delivery, Edit, HandOver, HiddenStep, Result
from smart_router.limits import MAX_CATALOG_TOOLS
from smart_router.protocol import Tool, Usage

Json = dict[str, Any]
Entry = TypeVar("Entry")
CallMap = Callable[[ToolCall], ToolCall]

MALFORMED = (AttributeError, LookupError, TypeError, ValueError, RecursionError)
MARK = "cache_control"
NO_TOOLS = Toolset({})
# Some servers answer 404 to an item or a feature that they lack.
REFUSALS = (HTTPStatus.BAD_REQUEST, HTTPStatus.NOT_FOUND, HTTPStatus.UNPROCESSABLE_ENTITY)

_MOST_LISTS = 16
_NO_FAULT_OF_THE_REQUEST = re.compile(
    r"\b(40[1238]|429|5\d\d)\b|rate.?limit|too.?many.?req|quota|billing|exhausted|auth|permission"
    r"|overload|unavailable|time.?out|deadline|internal|(server|api).?error|filter|policy",
    re.IGNORECASE,
)
_ABOUT_TOOLS = re.compile(r"\b(schema|function|tool)s?\b", re.IGNORECASE)
_CAUSES = {
    Cause.UNANSWERED_CALL: r"no tool output found for \w+ call (?P<id>[\w-]+)",
    Cause.UNKNOWN_CALL: r"no tool call found for",
    Cause.MALFORMED_CALL: r"tool_use_failed",
    Cause.TOKEN_COUNTS: r"stream_options|include_usage",
    Cause.LOADING: r"defer_loading|tool_addition|tool_reference|additional_tools|tool-changes",
    Cause.THINKING: r"thinking|reasoning",
}


class Dialect(ABC, Generic[Entry]):
    """How one API's entries are read and edited."""

    name: ClassVar[str]

    @abstractmethod
    def message(self, entry: Entry) -> Message: ...

    @abstractmethod
    def _with_calls(self, entry: Entry, change: CallMap) -> Entry:
        """Results are passed as calls with no arguments, and only their id and name are used."""

    @abstractmethod
    def _handing(self, last: Entry, given: HandOver, conversation: Conversation) -> list[Entry]:
        """What replaces the last entry, so that this comes after it."""

    @abstractmethod
    def _answering(self, results: Sequence[Result], conversation: Conversation) -> list[Entry]: ...

    def _revived(self, verbatim: str) -> list[Entry]:
        entries: list[Entry] = json.loads(verbatim)
        return entries

    def _without(self, entry: Entry, said: Sequence[Entry]) -> Entry | None:
        """A model's entry less what `said` already holds, or None if nothing is left."""
        return entry

    def _without_thinking(self, entry: Entry) -> Entry | None:
        return entry

    def _woven(
        self, entries: Sequence[Entry], conversation: Conversation, edit: Edit
    ) -> list[Entry]:
        """The agent's entries as the model is to see them, with ours between."""
        woven = self._answering(edit.results, conversation) if edit.results else []
        said: list[Entry] = []
        for place, (written, message) in enumerate(
            zip(entries, conversation.messages, strict=True)
        ):
            entry: Entry | None = written
            if message.calls or message.role == "tool":
                entry = self._with_calls(written, edit.as_written)
            if entry and said and message.role == "assistant":
                entry = self._without(entry, said)
            added = [entry] if entry else []
            said = said if message.role == "assistant" else []
            for addition in edit.after.get(place, ()):
                if isinstance(addition, HiddenStep):
                    revived = self._revived(addition.verbatim)
                    said += revived
                    added += [*revived, *self._answering(addition.results, conversation)]
                else:
                    added[-1:] = self._handing(added[-1], addition, conversation)
            thinks = place >= edit.thinking_from
            woven += added if thinks else filter(None, map(self._without_thinking, added))
        return woven


class Stream(ABC):
    """One streamed reply. It puts the events together, and edits them for the agent.

    If the agent has been sent part of an `earlier` reply, this one is joined on to that.
    """

    def __init__(self, hidden: Sequence[Json] = (), earlier: Self | None = None) -> None:
        self.hidden = hidden  # the bodies of the replies that the agent must be billed for too
        self.joined = earlier is not None
        self.ended = False  # the last event that says anything has come
        self.finishes = 0  # events with a finish reason. Some servers put one in every event.
        self.has_content = False  # there has been something that a user could be shown
        self.names: list[str] = []  # of the calls so far. The last may not be whole yet.

    @abstractmethod
    def add(self, event: Json) -> None: ...

    @abstractmethod
    def body(self) -> Json:
        """What a plain call would have returned."""

    @abstractmethod
    def show(self, event: Json, delivery: Delivery) -> list[Json]:
        """What to send in its place. An event that needs no change comes back equal."""

    def error_event(self, error: Json) -> Json:
        return {"error": error}


class Numbering:
    """Numbers the parts of joined replies without gaps, though some parts are hidden."""

    def __init__(self, key: str, earlier: "Numbering | None") -> None:
        self._key = key  # where an event has its part's number
        self._next: int = earlier._next if earlier else 0
        self._numbers: dict[int, int] = {}

    def of(self, at: int, events: list[Json]) -> list[Json]:
        """`events` are those to be shown for the part that this reply numbers `at`."""
        if events and at not in self._numbers:
            self._numbers[at], self._next = self._next, self._next + 1
        number = self._numbers.get(at)
        return [one if number == at else one | {self._key: number} for one in events]


class SharedTools(list[Json]):
    """A list that many requests send, so it is written only once and never changed."""

    def __init__(self, tools: list[Json]) -> None:
        super().__init__(tools)
        self.text = json.dumps(tools, separators=(",", ":"))


class JsonDialect(Dialect[Json]):
    conversation_key: ClassVar[str]
    paths: ClassVar[re.Pattern[str]]
    other_paths: ClassVar[re.Pattern[str] | None] = None  # of requests that generate nothing
    stream: ClassVar[type[Stream]]

    def __init__(self) -> None:
        # The tools are most of a request, and an agent sends the same ones every time.
        self._toolsets: LRUCache[str, Toolset] = LRUCache(
            MAX_CATALOG_TOOLS, getsizeof=lambda tools: max(tools.count, 1)
        )
        self._by_identity: LRUCache[int, tuple[object, Toolset]] = LRUCache(_MOST_LISTS)
        self._edited: LRUCache[object, SharedTools] = LRUCache(_MOST_LISTS * 2)
        self._lock = threading.Lock()

    @abstractmethod
    def read(self, request: Json, model: str = "") -> Conversation:
        """It has `NO_TOOLS` if it uses something that our edits would break."""

    def write(self, request: Json, conversation: Conversation, edit: Edit) -> Json:
        """The request itself, if it needs no change."""
        written = request
        if edit.changes_tools:
            written = written | {
                "tools": self._declared(request["tools"], conversation.tools, edit)
            }
        entries = self.entries(request)
        if (woven := self._woven(entries, conversation, edit)) != entries:
            written = written | {self.conversation_key: woven}
        return written

    def headers(self, written: Json) -> dict[str, list[str]]:
        """Values that a written request needs in headers which hold a list."""
        return {}

    @abstractmethod
    def said(self, body: Json) -> list[Json]:
        """A reply as the entries that an agent would add to its conversation."""

    @abstractmethod
    def reply(self, body: Json) -> Reply: ...

    @abstractmethod
    def show(self, body: Json, delivery: Delivery, hidden: Sequence[Json]) -> Json:
        """A plain reply as the agent gets it, with the tokens of the `hidden` ones added."""

    @abstractmethod
    def usage(self, body: Json) -> Usage | None: ...

    def entries(self, request: Json) -> list[Json]:
        return objects(request.get(self.conversation_key))

    @abstractmethod
    def _toolset(self, tools: list[Json]) -> Toolset: ...

    @abstractmethod
    def _declaring(self, tools: list[Json], edit: Edit) -> list[Json]: ...

    def toolset(self, request: Json) -> Toolset:
        written = request.get("tools")
        with self._lock:
            if id(written) not in self._by_identity:
                key = digest_of(json.dumps(written))
                if (toolset := self._toolsets.get(key)) is None:
                    toolset = self._toolset(objects(written))
                    toolset = NO_TOOLS if toolset.count > MAX_CATALOG_TOOLS else toolset
                    self._toolsets[key] = toolset
                self._by_identity[id(written)] = written, toolset  # which keeps the id taken
            return self._by_identity[id(written)][1]

    def _declared(self, written: object, tools: Toolset, edit: Edit) -> SharedTools:
        added = tuple((tool.name, tool.description) for tool in edit.added)
        key = (tools, edit.withheld, added, edit.native, edit.ordered)
        with self._lock:
            if key not in self._edited:
                self._edited[key] = SharedTools(self._declaring(objects(written), edit))
            return self._edited[key]

    def _reply(self, body: Json, **more: Any) -> Reply:
        said = self.said(body)
        messages = [self.message(entry) for entry in said]
        calls = tuple(call for message in messages for call in message.calls)
        try:
            usage = self.usage(body)
        except MALFORMED:  # odd counts must not hide the calls
            usage = None
        error = error_in(body)
        fields: Json = {
            "id": str(body.get("id") or ""),
            "text": "".join(message.text for message in messages),
            "calls": calls,
            "usage": usage,
            "failed": bool(error),
            "refusal": refusal_of(error) if error else None,
            "verbatim": json.dumps(said) if calls else "",
        }
        return Reply(**fields | more)


def error_in(body: Json) -> object:
    """Gateways answer 200 at once, and pass the provider's error on in the body."""
    if body.get("object") == "error":
        return body
    holders = (body, *objects(body.get("choices"))[:1])
    return next(filter(None, (holder.get("error") for holder in holders)), None)


def refusal_of(error: object) -> Refusal | None:
    """For an error that came with no status. It is a refusal unless it says otherwise."""
    given = (each.get(key) for each in objects(error) for key in ("type", "code", "status"))
    kinds = [kind for kind in given if kind not in (None, "error")]
    text = compact(kinds or error)  # a message may quote a tool with a name like `get_policy`
    is_refusal = _ABOUT_TOOLS.search(text) or not _NO_FAULT_OF_THE_REQUEST.search(text)
    return refusal_in(compact(error)) if is_refusal else None


def failure(status: object, text: str) -> Reply:
    """The reply that an error with this HTTP status stands for."""
    if status == HTTPStatus.INTERNAL_SERVER_ERROR:
        return Reply(failed=True, refusal=Refusal(text, Cause.CRASH))
    refusal = refusal_in(text) if status in REFUSALS else None
    return Reply(failed=True, refusal=refusal, rate_limited=status == HTTPStatus.TOO_MANY_REQUESTS)


def refusal_in(text: str) -> Refusal:
    for cause, pattern in _CAUSES.items():
        if found := re.search(pattern, text, re.IGNORECASE):
            return Refusal(text, cause, found.groupdict().get("id", ""))
    return Refusal(text)


def objects(value: object) -> list[Json]:
    """The objects in a field that should be a list of them."""
    values = value if isinstance(value, list) else [value]
    return [item for item in values if isinstance(item, dict)]


def uses_tool_search(tools: Sequence[Json]) -> bool:
    """Whether the agent has the provider load its tools, which leaves us nothing to prune."""
    return any(
        tool.get("defer_loading") or str(tool.get("type")).startswith("tool_search")
        for tool in tools
    )


def is_called_from_code(tool: Json) -> bool:
    return tool.get("allowed_callers") not in (None, [], ["direct"])


def is_direct(call: Json) -> bool:
    """Whether the model made this call itself, and not through code that it wrote."""
    return bool((call.get("caller") or {}).get("type", "direct") == "direct")


def name_of(tool: Json) -> str:
    return str(tool.get("name") or "")


def toolset_of(functions: Sequence[Json], schema_key: str, others: Sequence[str]) -> Toolset:
    tools = (
        Tool(
            name=each["name"],
            description=each.get("description") or "",
            parameters=each.get(schema_key),
        )
        for each in functions
    )
    strict = frozenset(each["name"] for each in functions if each.get("strict"))
    return Toolset({tool.name: tool for tool in tools}, others, strict=strict)


def text_of(content: object) -> str:
    """The words in a string, or in a list of blocks of which some are text."""
    if isinstance(content, str):
        return content
    blocks = (block for block in objects(content) if not block.get("thought"))
    return "\n".join(text for block in blocks if isinstance(text := block.get("text"), str))


def media_in(content: object) -> tuple[str, ...]:
    """The blocks that are neither text nor a tool's result."""
    blocks = (b for b in objects(content) if "text" not in b and b.get("type") != "tool_result")
    return tuple(repr(without(block, MARK)) for block in blocks)


def blocks_of(content: object, kind: str = "text") -> list[Json]:
    """Content as a list of blocks, of which a string is short for one."""
    if isinstance(content, str):
        return [{"type": kind, "text": content}] if content else []
    return objects(content)


def without(holder: Json, *keys: str) -> Json:
    return {key: value for key, value in holder.items() if key not in keys}


def summed(counts: Json, others: Sequence[Json]) -> Json:
    """Adds up token counts, however they are spelled and nested."""
    total = dict(counts)
    for key, value in ((key, value) for other in others for key, value in other.items()):
        if isinstance(value, dict):
            total[key] = summed(total.get(key) or {}, [value])
        elif isinstance(value, int | float) and not isinstance(value, bool):
            total[key] = (total.get(key) or 0) + value
    return total
