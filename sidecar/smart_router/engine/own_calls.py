"""Reads the calls that the model makes to our own two tools, during one model step."""

from collections.abc import Generator
from dataclasses import dataclass, field
from typing import Any

from smart_router.engine import own_tools
from smart_router.engine.conversation import Reply, ToolCall, Toolset
from smart_router.engine.dialogue import Context
from smart_router.engine.edit import Edit
from smart_router.engine.state import Answer, SessionState
from smart_router.protocol import FIND_TOOLS, SearchReply, SearchRequest
from smart_router.session.text import well_formed

_MOST_FOUND = 5
_MOST_QUERY_CHARACTERS = 4000

# By its place in the reply: the real call inside each of ours, or our answer to it.
Readings = dict[int, ToolCall | Answer]


@dataclass
class OwnCalls:
    tools: Toolset
    context: Context
    found: list[str] = field(default_factory=list)  # what the model has been given for asking
    guessed: list[str] = field(default_factory=list)  # what it has called by the name alone
    is_stuck: bool = False  # a search has failed, so searching again cannot help
    _tried: set[str] = field(default_factory=set)

    def read(
        self, reply: Reply, edit: Edit, state: SessionState
    ) -> Generator[SearchRequest, Any, Readings]:
        readings: Readings = {}
        for place, call in enumerate(reply.calls):
            if not (call.plain and call.name in edit.own):
                continue
            query = own_tools.query_in(call)
            if query is not None and FIND_TOOLS in edit.own:
                reading: ToolCall | Answer = yield from self._search(call, query, edit)
            else:
                reading = self._unwrap(call, edit.withheld.difference(state.handed, self.found))
            if isinstance(reading, Answer):
                new = edit.withheld.difference(self.found)
                self.found += [name for name in reading.tools if name in new]
            readings[place] = reading
        return readings

    def _unwrap(self, call: ToolCall, unseen: frozenset[str]) -> ToolCall | Answer:
        reading = own_tools.unwrap(call, self.tools, unseen, self._tried)
        if isinstance(reading, ToolCall):
            self.context.counts["call_tool"] += 1
            self.guessed += [reading.name] if reading.name in unseen else []
        else:
            event = "call_tool_bad_arguments" if reading.tools else "call_tool_unknown_name"
            self.context.counts[event] += 1
            self._tried.update(reading.tools)
        return reading

    def _search(
        self, call: ToolCall, query: str, edit: Edit
    ) -> Generator[SearchRequest, Any, Answer]:
        """It may find tools that are declared. The model must be told so, or it gives up."""
        self.context.counts["find_tools"] += 1
        tools, query = self.tools, well_formed(query[:_MOST_QUERY_CHARACTERS])
        names, says_more = own_tools.named_in(query, {*tools.functions, *tools.others})
        if says_more:
            reply: SearchReply | None = yield SearchRequest(catalog="", query=query, exclude=names)
            best = reply.tools if reply else own_tools.likeliest(tools.functions, query)
            self.is_stuck |= not (reply or best or names)
            best = [name for name in best if name in tools.functions]
            declared = [name for name in best[:_MOST_FOUND] if name not in edit.withheld]
            if reply and declared:  # they have taken the places of tools that the model lacks
                held = sorted(tools.prunable.difference(edit.withheld).union(names))
                reply = yield SearchRequest(catalog="", query=query, exclude=held)
                best = reply.tools if reply else best
            names += [*declared, *[name for name in best if name in edit.withheld][:_MOST_FOUND]]
        names = list(dict.fromkeys(names))
        return Answer(
            id=call.id,
            name=call.name,
            tools=[name for name in names if name in edit.withheld],
            declared=[name for name in names if name not in edit.withheld],
        )
