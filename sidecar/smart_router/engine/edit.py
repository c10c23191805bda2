"""What the engine has decided, for a dialect to carry out: on a request, and on a reply."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from smart_router.engine import own_tools
from smart_router.engine.conversation import Conversation, Marks, Reply, ToolCall, Toolset
from smart_router.engine.tags import Tag, untag
from smart_router.protocol import Tool


class Result(NamedTuple):
    """Of a call that we answer ourselves."""

    id: str
    name: str
    content: dict[str, Any]
    loads: tuple[str, ...] = ()  # the tools to load with it, by the API's own means


class HandOver(NamedTuple):
    text: str = ""
    loads: tuple[str, ...] = ()


class HiddenStep(NamedTuple):
    verbatim: str
    results: tuple[Result, ...]


@dataclass(frozen=True)
class Edit:
    """How the model's request differs from the agent's."""

    withheld: frozenset[str] = frozenset()
    added: tuple[Tool, ...] = ()
    native: bool = False  # what is withheld may be loaded later, by the API's own means
    ordered: bool = False  # the agent's tools are sorted by name
    dispatcher: str | None = None  # the name of call_tool, where it is declared
    # What follows a message, by its place. A hidden step may hold words that the agent was
    # streamed, and so sends back in its next message. There they are to be left out.
    after: Mapping[int, Sequence[HandOver | HiddenStep]] = field(default_factory=dict)
    marks: Marks = field(default_factory=Marks)  # to add
    thinking_from: int = 0  # the model's thoughts before this place are dropped
    count_tokens: bool = False  # for us alone, so the agent must not see the counts

    # Where the provider holds the conversation:
    results: tuple[Result, ...] = ()  # of our calls that it holds. They come first.
    resume: str = ""  # the id of the reply to go on from, in place of the agent's
    # The hidden step that this same request has just led to: its id, and our results.
    answering: tuple[str, tuple[Result, ...]] | None = None
    results_as_text: bool = False  # it does not hold the calls that the agent answers

    # For the reply:
    own: frozenset[str] = frozenset()  # calls to these are ours to answer
    tag: Tag | None = None

    @property
    def changes_tools(self) -> bool:
        return bool(self.withheld or self.added or self.ordered)

    @property
    def changes_prompt(self) -> bool:
        return self.changes_tools or bool(self.after) or any(self.marks)

    def declared_tokens(self, tools: Toolset) -> float:
        withheld = sum(map(tools.sizes.__getitem__, self.withheld))
        return tools.tokens - withheld + sum(tool.tokens() for tool in self.added)

    def as_written(self, call: ToolCall) -> ToolCall:
        """An earlier call, or its result, as the model is to see it."""
        call = call._replace(id=untag(call.id)[0])
        if self.dispatcher and call.plain and call.name in self.withheld:
            return own_tools.as_dispatched(call, self.dispatcher)
        return call


@dataclass(frozen=True)
class Delivery:
    """How a reply is shown to the agent."""

    tag: Tag | None = None
    own: frozenset[str] = frozenset()  # our tools, to leave out where a reply repeats the tools
    # By a call's place in the reply: the call to show instead, or None to leave it out.
    replaced: Mapping[int, ToolCall | None] = field(default_factory=dict)
    continues: bool = False  # another reply will be joined on, so this one must not seem to end
    hide_counts: bool = False
    error: str = ""  # to give the agent in place of the reply
    # How much longer the prompt would have been without us. Agents take a reply's token counts
    # for the size of their context, which hidden steps must not make seem larger than that.
    spared_tokens: int = 0
    # The agent's next request will hold the reply, as one of these gists or one of these ids.
    gists: tuple[str, ...] = ()
    ids: tuple[str, ...] = ()

    @classmethod
    def of(cls, edit: Edit, conversation: Conversation) -> "Delivery":
        """As far as it is known before the reply is whole."""
        tools = conversation.tools
        spared = tools.tokens - edit.declared_tokens(tools) if edit.answering else 0
        return cls(
            edit.tag,
            edit.own,
            hide_counts=edit.count_tokens,
            spared_tokens=max(round(spared), 0),
        )

    def calls(self, reply: Reply) -> list[ToolCall]:
        return [call for at, made in enumerate(reply.calls) if (call := self.shown(at, made))]

    def shown(self, place: int, call: ToolCall) -> ToolCall | None:
        shown = self.replaced.get(place, call)
        if shown and shown.plain and self.tag:
            return shown._replace(id=self.tag.on(shown.id))
        return shown
