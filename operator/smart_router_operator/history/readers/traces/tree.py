"""Gathers spans, which come in any order and over any number of files, into model calls.

A span is read as it arrives and only its gist is kept. Most spans, such as HTTP calls, leave
nothing but the link to their parent. Once all have come, the tree says which agent and session each
call belongs to, and which nested spans describe one and the same call.
"""

import sys
from array import array
from collections import Counter
from dataclasses import dataclass, field, replace
from itertools import dropwhile

from smart_router.dialects.base import MALFORMED
from smart_router.engine.conversation import ToolCall
from smart_router.errors import InputError
from smart_router.session.key import owner_of
from smart_router_operator.history.readers.calls.bodies import (
    LoggedRequest,
    LoggedResponse,
    read_request,
)
from smart_router_operator.history.readers.calls.logged import CallMaker, LoggedCall
from smart_router_operator.history.readers.calls.messages import LoggedMessage
from smart_router_operator.history.readers.calls.usage import fullest
from smart_router_operator.history.readers.fields import first_text, object_in
from smart_router_operator.history.readers.notes import Notes
from smart_router_operator.history.readers.scores import LoggedScore, Scores
from smart_router_operator.history.readers.times import parse_time
from smart_router_operator.history.readers.traces import attributes
from smart_router_operator.history.readers.traces.spans import LoggedSpan
from smart_router_operator.history.readers.traces.twins import without_twins

# These name a kind of step: LangGraph's model call, Claude Code's turn, ADK's parallel calls.
_NOT_NAMES = ("agent", "claude_code.interaction", "(merged)", "(merged tools)")


@dataclass(slots=True, eq=False)
class _Node:
    kind: attributes.SpanKind
    name: str  # of a tool
    call: LoggedCall  # for an agent, only who, when and with which tools


@dataclass(slots=True)
class _Trace:
    links: "array[int]" = field(default_factory=lambda: array("q"))  # span, parent, span, ...
    nodes: dict[int, _Node] = field(default_factory=dict)
    root: LoggedCall | None = None  # what the outermost span was given and gave back
    session: str = ""
    owner: str = ""
    failed: bool = False
    ended: bool | None = None  # None until its root is seen


class Traces:
    def __init__(self, maker: CallMaker, scores: Scores) -> None:
        self._maker, self._scores, self._notes = maker, scores, maker.notes
        self._traces: dict[str, _Trace] = {}

    def add(self, span: LoggedSpan) -> None:
        if not span.trace or not span.id:
            raise InputError("a span has no id, or no trace id")
        trace = self._traces.get(span.trace) or self._traces.setdefault(span.trace, _Trace())
        kind, is_root = attributes.kind_of(span), not span.parent.strip("0")
        session, user, agent = attributes.identity_of(span)
        if session and (is_root or not trace.session):
            trace.session = sys.intern(session)
        if user and (is_root or not trace.owner):
            trace.owner = sys.intern(owner_of(user))
        if is_root:
            self._add_root(trace, span, kind)
        else:
            trace.links.extend((hash(span.id), hash(span.parent)))
        if kind != "other":
            name = attributes.name_of(span)
            name = "" if kind == "model" or name in _NOT_NAMES else sys.intern(name)
            call = self._call_of(span, kind, name)
            call.time, call.session = parse_time(span.time), sys.intern(session)
            call.agent = sys.intern(agent or (name if kind == "agent" else ""))
            call.continues = call.continues or attributes.continued_by(span)
            call.from_adk, call.span = attributes.is_from_adk(span), sys.intern(span.name)
            trace.nodes[hash(span.id)] = _Node(kind, name, call)
        self._add_events(span)

    def _call_of(self, span: LoggedSpan, kind: attributes.SpanKind, name: str) -> LoggedCall:
        if kind == "model":
            request = attributes.request_of(span, self._notes)
            return self._maker.make(request, attributes.response_of(span, self._notes))
        request, response = LoggedRequest(), LoggedResponse()
        if kind == "agent":
            request.tools = attributes.tools_of(span)
        elif name:
            ran = ToolCall(attributes.call_id_of(span), name, attributes.arguments_of(span))
            response.messages = [LoggedMessage("assistant", calls=(ran,))]
        call = self._maker.make(request, response)
        call.billed = False
        return call

    def _add_root(self, trace: _Trace, span: LoggedSpan, kind: attributes.SpanKind) -> None:
        trace.failed, trace.ended = trace.failed or span.failed, span.ended
        if kind in ("model", "tool"):
            return
        # A root's input and output can be anything, so what cannot be read is no loss.
        request = attributes.request_of(span, Notes())
        keys = ("output.value", "langfuse.observation.output")
        outputs = (object_in(span.attributes.get(key)).get("messages") for key in keys)
        try:
            whole = read_request(next(filter(None, outputs), None), Notes()).messages
        except MALFORMED:
            whole = []
        has_user = any(message.role == "user" for message in whole)
        messages = whole if has_user else request.messages + whole
        call = self._maker.make(LoggedRequest(messages), LoggedResponse())
        if call.asked and not (trace.root and trace.root.depth >= call.depth):
            trace.root, call.billed, call.time = call, False, parse_time(span.time)

    def _add_events(self, span: LoggedSpan) -> None:
        for name, body in span.events:
            if name == "gen_ai.evaluation.result":
                key, value = "gen_ai.evaluation.name", body.get("gen_ai.evaluation.score.value")
                self._scores.add(
                    LoggedScore(first_text(body, key), value, parse_time(span.time), span.trace)
                )
        if span.name.startswith("gen_ai.") and span.name.endswith((".message", ".choice")):
            self._notes.add(
                "Left out {} log records that hold one message each. To put messages on the spans, "
                "set OTEL_SEMCONV_STABILITY_OPT_IN=gen_ai_latest_experimental."
            )

    def calls(self) -> list[LoggedCall]:
        """Frees each trace once its calls are taken."""
        calls = []
        for name in list(self._traces):
            trace = self._traces.pop(name)
            for call in _calls_of(trace, self._notes):
                call.group, call.owner = name, trace.owner
                call.session = call.session or trace.session
                calls.append(call)
        return without_twins(calls)


def _calls_of(trace: _Trace, notes: Notes) -> list[LoggedCall]:
    parents = dict(zip(trace.links[::2], trace.links[1::2], strict=True))
    above = {node: _ancestors(span, parents, trace.nodes) for span, node in trace.nodes.items()}
    models = _model_calls(above, notes)
    # Replies say what was called. Only where they show no call do the tools' own spans count.
    replied = any(node.call.answered and node.call.answered.calls for node in models)
    tools = [node for node in above if node.kind == "tool" and node.name and not replied]
    if not any(node.call.tools for node in models):  # some tracers list them on the agent's span
        for node in (*models, *tools):
            agents = (each.call.tools for each in above[node] if each.kind == "agent")
            node.call.tools = next(agents, None)
    calls = [_placed(node, above[node]) for node in (*models, *tools)]
    calls.sort(key=lambda call: call.time.timestamp() if call.time else 0)
    if any(call.asked for call in calls):
        # A tool that ran before any model call had waited for a confirmation. The trace in which
        # the model called it has counted it already.
        calls = list(dropwhile(lambda call: not call.billed, calls))
    elif trace.root and calls:
        first = next((call for call in calls if call.tools), calls[0])
        first.asked, first.results = trace.root.asked, trace.root.results
    elif trace.root:
        notes.add(
            "{} traces have no model call, so they were read from their input and output alone. "
            "Their token counts, and perhaps their tool calls, are missing: export whole traces."
        )
        calls = [trace.root]
    if not calls:
        notes.add("Left out {} traces that hold no model call, tool call or message.")
        return []
    last = calls[-1]
    waiting = bool(last.answered and last.answered.calls)
    last.unfinished = trace.ended is False or (trace.ended is None and waiting and last.billed)
    if trace.failed and not last.failed:
        calls.append(
            replace(last, asked=None, results=(), answered=None, billed=False, failed=True)
        )
    return calls


def _ancestors(span: int, parents: dict[int, int], nodes: dict[int, _Node]) -> list[_Node]:
    """The nearest first."""
    seen = {span: None}
    while (span := parents.get(span, span)) not in seen:
        seen[span] = None
    return [nodes[each] for each in list(seen)[1:] if each in nodes]


def _model_calls(above: dict[_Node, list[_Node]], notes: Notes) -> list[_Node]:
    """A framework's span for a call may hold its client library's. The innermost counts."""
    wrappers = {node: _wrappers(above[node]) for node in above if node.kind == "model"}
    wrapping = {outer for outers in wrappers.values() for outer in outers}
    innermost = [node for node in wrappers if node not in wrapping]
    wrapped = Counter(outer for node in innermost for outer in wrappers[node])
    for node in innermost:
        for outer in wrappers[node]:
            _fill(node.call, outer.call, is_same=wrapped[outer] == 1)
    kept = [node for node in innermost if not _is_a_tools_own(node, above[node])]
    notes.add("Left out {} model calls that tools made for themselves.", len(innermost) - len(kept))
    return kept


def _wrappers(ancestors: list[_Node]) -> list[_Node]:
    others = (place for place, node in enumerate(ancestors) if node.kind != "model")
    return ancestors[: next(others, None)]


def _is_a_tools_own(node: _Node, ancestors: list[_Node]) -> bool:
    nearest = next((each.kind for each in ancestors if each.kind != "model"), None)
    return nearest == "tool" and not node.call.tools


def _fill(inner: LoggedCall, outer: LoggedCall, is_same: bool) -> None:
    """The outer span has the request as the agent saw it, unless it spans a whole run."""
    is_fuller = is_same and outer.depth >= inner.depth
    if outer.asked and not outer.asked.is_answer and (is_fuller or not inner.asked):
        inner.asked, inner.results = outer.asked, outer.results
    inner.tools = outer.tools or inner.tools
    inner.instruction = inner.instruction or outer.instruction
    inner.from_adk = inner.from_adk or outer.from_adk
    if is_same:
        inner.answered = outer.answered or inner.answered
        inner.usage = fullest(inner.usage, outer.usage)
        inner.whole, inner.prefix = inner.whole or outer.whole, inner.prefix or outer.prefix
    if outer.stamp and (is_same or not inner.stamp):
        inner.stamp = outer.stamp


def _placed(node: _Node, ancestors: list[_Node]) -> LoggedCall:
    """An agent that runs inside a tool serves the session outside it."""
    call = node.call
    tools = [place for place, each in enumerate(ancestors) if each.kind == "tool"]
    inside = [node, *ancestors[: tools[0] if tools else None]]
    call.agent = next(filter(None, (each.call.agent for each in inside)), "")
    call.session = next(filter(None, (each.call.session for each in [node, *ancestors])), "")
    call.continues = next(filter(None, (each.call.continues for each in inside)), "")
    if tools:
        call.agent = call.agent or ancestors[tools[0]].name
        outermost = next(filter(None, (each.call.session for each in reversed(ancestors))), "")
        call.root = outermost if outermost not in ("", call.session) else None
    return call
