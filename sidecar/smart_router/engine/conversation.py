"""A request and a reply in our own types. The dialects translate into these."""

import hashlib
import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from functools import cached_property
from itertools import dropwhile, groupby
from typing import Literal, NamedTuple, Self

from smart_router.engine.tags import untag
from smart_router.limits import MOST_CALLS_TOLD
from smart_router.protocol import CHARS_PER_TOKEN, CONTROL_NAMES, Tool, Usage, catalog_digest
from smart_router.session.text import well_formed

Role = Literal["system", "user", "assistant", "tool"]

# Frameworks end a run, or pass it to another agent, through tools whose names begin like this.
ENDING_TOOLS = ("final_result", "set_model_response", "finish_task", "task_completed")
PASSING_TOOLS = ("transfer_to_", "transfer_back_to_")
_FLOW_TOOLS = (*ENDING_TOOLS, *PASSING_TOOLS)
_TOKENS_PER_MEDIUM = 258  # what Gemini charges for a small picture or a page


class ToolCall(NamedTuple):
    id: str  # empty where the API gives none
    name: str
    arguments: object  # as the API writes them: an object, or JSON text
    plain: bool = True  # not free-form, in a namespace, or made from code

    def parsed(self) -> object:
        """The arguments as a value. Text that is not JSON stays text."""
        if not isinstance(self.arguments, str):
            return {} if self.arguments is None else self.arguments
        try:
            return json.loads(self.arguments or "{}")
        except (ValueError, RecursionError):
            return self.arguments

    def written(self) -> str:
        """The arguments as JSON text."""
        return self.arguments if isinstance(self.arguments, str) else compact(self.parsed())


def compact(value: object) -> str:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"), default=str)


class Message(NamedTuple):
    """One entry of a conversation. An entry that holds tools' results has the role `tool`."""

    role: Role
    text: str = ""  # without thoughts and results
    calls: tuple[ToolCall, ...] = ()
    results: str = ""
    media: tuple[str, ...] = ()  # whatever tells each picture or file from any other
    reference: str = ""  # the id of an entry that the provider holds, if it is no more than that
    author: str = ""  # where the API lets a message name one
    thinking: bool = False  # it holds thoughts that the provider checks when they come back

    @property
    def tokens(self) -> float:
        calls = sum(len(call.name) + len(call.written()) for call in self.calls)
        characters = len(self.text) + len(self.results) + calls
        return characters / CHARS_PER_TOKEN + len(self.media) * _TOKENS_PER_MEDIUM


@dataclass(eq=False)
class Toolset:
    """An agent's tools. Requests with the same tools share one, so each figure is found once."""

    functions: Mapping[str, Tool]  # the plain ones, in the request's order
    others: Sequence[str] = ()  # the names of the other declarations, or "" for one with none
    kept: frozenset[str] = frozenset()  # functions that the agent's framework depends on
    strict: frozenset[str] = frozenset()  # functions whose arguments the provider guarantees

    @cached_property
    def prunable(self) -> frozenset[str]:
        names = self.functions.keys() - self.kept - CONTROL_NAMES
        return frozenset(name for name in names if not name.startswith(_FLOW_TOOLS))

    @cached_property
    def catalog(self) -> list[Tool]:
        return [tool for name, tool in self.functions.items() if name in self.prunable]

    @property
    def count(self) -> int:
        return len(self.functions) + len(self.others)

    @cached_property
    def sizes(self) -> dict[str, float]:
        return {name: tool.tokens() for name, tool in self.functions.items()}

    @cached_property
    def tokens(self) -> float:
        return sum(self.sizes.values())

    @cached_property
    def catalog_digest(self) -> str:
        return catalog_digest(self.catalog)

    @cached_property
    def digest(self) -> str:
        """The same for the same tools in any order."""
        beside = sorted([*self.others, *(self.functions.keys() - self.prunable)])
        return digest_of(self.catalog_digest, *beside)

    @cached_property
    def order(self) -> str:
        return digest_of(self.digest, *self.functions)

    def has(self, name: str) -> bool:
        return name in self.functions or name in self.others


@dataclass(frozen=True)
class Abilities:
    """What a request's API and model can do."""

    api: str
    loads_tools: bool = False  # in mid-conversation, by the API's own means
    binds_prefix: bool = False  # the model refuses its own thoughts once what came before differs
    takes_marks: bool = False  # it caches only up to a mark, and the dialect can add marks
    has_models_limit: bool = True  # the model's limit on declarations holds in this API
    keeps_ids: bool = True  # every call has an id, which the agent sends back
    resumes: bool = False  # a request may name the last reply, and leave the conversation out
    keeps_state: bool = False  # a session's state is stored with its conversation

    @property
    def tags(self) -> bool:
        """Whether a routed session's call ids are to carry what another replica needs to know."""
        return self.keeps_ids and not self.keeps_state


class Marks(NamedTuple):
    """Cache marks at the end of each part of a prompt."""

    tools: bool = False
    instruction: bool = False
    conversation: bool = False


@dataclass(frozen=True)
class Progress:
    """How far a session has come, as the router needs to know it."""

    opening: str = ""
    previous: str = ""
    message: str = ""  # the user's latest
    turn: int = -1  # the number of that message, from 0
    step: int = 0  # the model's replies since
    called: tuple[str, ...] = ()

    def after_message(self, text: str) -> "Progress":
        opening = self.opening if self.turn >= 0 else text
        return Progress(opening, self.message, text, self.turn + 1, 0, self.called)

    def after_reply(self, calls: Sequence[ToolCall]) -> "Progress":
        called = (*self.called, *(call.name for call in calls))[-MOST_CALLS_TOLD:]
        return Progress(self.opening, self.previous, self.message, self.turn, self.step + 1, called)


class Stop(NamedTuple):
    """A point at which the model was asked, or is asked now.

    Our edits are filed under a stop's keys, so they follow a conversation through retries, rewinds
    and branches.
    """

    key: str  # covers what the user and the model said, and so outlasts a trimmed result
    exact: str  # covers everything up to here but the instruction
    place: int  # of the last message before the model spoke
    progress: Progress
    added: float  # the tokens that came since the model last spoke
    tokens: float  # of all the messages up to here
    calls: tuple[ToolCall, ...]  # those of the model's reply just before
    reply: str = ""  # the gist of its reply from here, if the conversation holds one


@dataclass(eq=False)
class Conversation:
    model: str
    abilities: Abilities
    tools: Toolset
    instruction: str
    messages: Sequence[Message]  # one for each of the request's entries
    forced: frozenset[str] = frozenset()  # the tools that the request's tool choice names
    must_call: bool = False  # every reply must call some tool, so a tool ends the run
    marks: Marks = field(default_factory=Marks)  # the agent's own
    template: str = ""  # a prompt that the provider holds, and the values to fill it with
    cache_key: str = ""  # the provider keeps a separate cache for each
    stored: str = ""  # the id under which the provider holds the earlier messages
    appends: bool = False  # it adds each request and reply to that same id
    uncounted: bool = False  # the reply would come without token counts
    # What a front end knows better than the messages do:
    window: int | None = None  # the model's, if the agent takes a reply's bill for its context
    placed: bool = False  # the last stop's progress is the front end's, and no other's is known
    late: bool = False  # the model has answered before, and we cannot know with which tools
    opens: bool = False  # nothing shows that the user has sent a message before this one

    @cached_property
    def stops(self) -> list[Stop]:
        return list(self._stops())

    def at(
        self, progress: Progress, *, opens: bool = False, calls: tuple[ToolCall, ...] = ()
    ) -> Self:
        """Where the front end knows better than the messages how far the session has come.

        `calls` are those of the last reply, for a conversation that the provider holds.
        """
        known, (*earlier, last) = replace(self, placed=True, opens=opens), self.stops
        known.stops = [*earlier, last._replace(progress=progress, calls=last.calls or calls)]
        return known

    @cached_property
    def instruction_digest(self) -> str:
        return digest_of(self.instruction)

    @cached_property
    def has_thinking(self) -> bool:
        return any(message.thinking for message in self.messages)

    @property
    def bound(self) -> bool:
        """Whether the model would now refuse a change to the tools or the earlier messages."""
        return self.abilities.binds_prefix and self.has_thinking

    def takes_over_at(self, stop: Stop) -> bool:
        """Whether the calls before this stop were another agent's, which passed the user on."""
        return any(
            not self.tools.has(call.name)
            or (call.name.startswith(PASSING_TOOLS) and not untag(call.id)[1])
            for call in stop.calls
            if call.plain
        )

    def gist(self, text: str, calls: Sequence[ToolCall]) -> str:
        """The same for a reply and for the copy that an agent sends back."""
        if not calls:
            return digest_of("".join(text.split()))
        by_id = self.abilities.keeps_ids
        return digest_of(*(untag(call.id)[0] if by_id else call.name for call in calls))

    def _stops(self) -> Iterator[Stop]:
        # A stored conversation says little, so its keys begin with the id of the earlier part.
        key = exact = self.stored
        progress, total = Progress(), 0.0
        stop: Stop | None = None
        made: tuple[ToolCall, ...] = ()
        numbered = enumerate(self.messages)
        for by_model, group in groupby(numbered, lambda pair: pair[1].role == "assistant"):
            run = list(group)
            size = sum(message.tokens for _, message in run if message.role != "system")
            total += size
            if by_model:
                made = tuple(call for _, message in run for call in message.calls)
                gist = self.gist("".join(message.text for _, message in run), made)
                if (reference := run[-1][1].reference) and not made:
                    gist = digest_of(reference)
                exact = digest_of(exact, gist)
                if stop:  # a greeting before the user's first message counts as instruction
                    yield stop._replace(reply=gist)
                    key, progress, stop = digest_of(key, gist), progress.after_reply(made), None
                continue
            if not run[0][0]:  # the first entries may be the instruction
                run = list(dropwhile(lambda pair: pair[1].role == "system", run))
            heard = [pair for pair in run if pair[1].role != "system"]
            parts = (part for _, m in run for part in (m.text, m.results, m.author, *m.media))
            exact = digest_of(exact, *filter(None, parts))
            if not heard:
                continue
            # Agents may put the user's next message in the entry that holds the last results.
            if said := [m.text for _, m in heard if m.role == "user" or m.text]:
                progress = progress.after_message(well_formed("\n".join(said)))
            key = digest_of(key, *said)
            stop = Stop(key, exact, heard[-1][0], progress, size, total, made)
        if stop:
            yield stop


def digest_of(first: str = "", *others: str) -> str:
    """Part by part, since one of them may be a picture of many megabytes."""
    digest = hashlib.sha256(first.encode(errors="replace"))
    for part in others:
        digest.update(b"\0")
        digest.update(part.encode(errors="replace"))
    return digest.hexdigest()[:16]


class Cause(Enum):
    """What a provider gives as its reason for a refusal."""

    UNKNOWN = auto()
    TOKEN_COUNTS = auto()  # it cannot count a stream's tokens
    THINKING = auto()  # the model's earlier thoughts no longer fit the conversation
    LOADING = auto()  # it cannot load a tool in mid-conversation
    UNANSWERED_CALL = auto()  # it holds a call for which the request has no result
    UNKNOWN_CALL = auto()  # the request has a result for a call that it does not hold
    UNDECLARED_CALL = auto()  # the model called a tool that was not declared
    MALFORMED_CALL = auto()  # the model wrote a call that could not be read
    CRASH = auto()  # its own error, which is a refusal only if it keeps happening


class Refusal(NamedTuple):
    text: str
    cause: Cause = Cause.UNKNOWN
    call_id: str = ""


@dataclass(frozen=True)
class Reply:
    id: str = ""
    text: str = ""
    calls: tuple[ToolCall, ...] = ()
    waits: bool = False  # for the agent to do something that is not among `calls`
    usage: Usage | None = None
    cut_off: bool = False  # by the limit on its tokens
    failed: bool = False
    refusal: Refusal | None = None
    rate_limited: bool = False
    streamed: bool = False  # whatever words it has have reached the agent already
    begun: bool = False  # the agent has been streamed some words or thoughts of it
    reference: str = ""  # the id of its last entry, which an agent may send in place of the entry
    # The reply as the model wrote it, so that it can be repeated. Only its dialect reads this.
    verbatim: str = ""
