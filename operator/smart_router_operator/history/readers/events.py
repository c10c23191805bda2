"""From a conversation's events, however they were logged, to a `Session` for each agent.

Every reader of another program's log ends here, so the rules exist once: what a turn is, which
token counts belong to one model call, and when a run has failed or died.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Any, Literal

from smart_router.protocol import (
    CONTROL_NAMES,
    FIND_TOOLS,
    RETRIEVE_ORIGINAL,
    CacheLoss,
    Call,
    Session,
    Step,
    Turn,
    Usage,
)
from smart_router.storage.history import compact
from smart_router_operator.history.readers import fields
from smart_router_operator.history.readers.calls.messages import tokens_in
from smart_router_operator.history.readers.fields import Json, without_nulls

# These are never pruned, so their calls are left out of a history. The plugin knows ADK's built-in
# tools by their classes, but a log has only their names.
ADK_OWN_TOOLS = CONTROL_NAMES | {
    *(FIND_TOOLS, RETRIEVE_ORIGINAL, "adk_request_confirmation", "adk_request_credential"),
    *("load_artifacts", "load_memory", "load_mcp_resource", "google_search_agent"),
    *("discovery_engine_search", "list_skills", "search_skills", "load_skill", "unload_skill"),
    *("load_skill_resource", "run_skill_script"),
}
# An unfinished run that has been silent for less may still be going. This is a guess.
DEAD_AFTER = timedelta(minutes=15)

_DECISION_FIELDS = (
    *("arm", "reason", "generation", "epoch", "catalog", "menu", "root"),
    *("owner", "birth", "topUp"),
)

EventKind = Literal[
    "message",  # from the user
    "resumption",  # the user's answer to a confirmation
    "request",  # a model call begins; a run that ends before its answer was cut off
    "answer",  # the agent's last words, which a callback may have given in the model's place
    "reply",  # a model call, which is billed whether or not its counts were logged
    "said",  # a reply that the log shows, but not the model call that made it
    "search",  # a model call that only asked us for tools
    "result",  # of tools
    "seen",  # the agent saw the message, but this log holds no model call for it
    "call",
    "error",  # of a model or a tool; it fails the turn unless the model replies afterwards
    "failure",
    "start",  # of a run
    "end",
]


@dataclass(frozen=True, slots=True)
class LoggedEvent:
    kind: EventKind
    time: datetime | None
    agent: str = ""
    text: str = ""  # a message's words, or a call's tool
    args: Json | None = None
    usage: Usage | None = None
    stamp: Json | None = None  # the plugin's decision
    cache: Json | None = None  # ADK's `cache_metadata`
    tokens: int | None = None  # an estimate for a message, a result or a reply that the log shows
    prompt: Json | None = None  # the session's fields that a request shows
    lost: Sequence[CacheLoss] = ()  # why a reply's request could not read the cache


@dataclass(slots=True)
class _StepDraft:
    added: int
    output: int | None = None
    calls: int = 0
    hidden: int = 0
    usage: Usage | None = None
    before: Usage | None = None  # of the agent's last model call
    lost: Sequence[CacheLoss] = ()

    def finished(self) -> Step | None:
        """Where the log lacks the messages, the token counts tell how the prompt grew."""
        added, output, usage = self.added, self.output, self.usage
        if not added and output is None and not usage:
            return None
        if not added and usage and self.before:
            added = max(usage.prompt - self.before.prompt - self.before.output, 0)
        if output is None:
            output = usage.output if usage else 0
        return Step(
            calls=self.calls,
            added=added,
            output=output,
            hidden=self.hidden,
            lost_cache=[*self.lost],
        )


@dataclass
class _TurnDraft:
    user: str
    calls: list[Call] = field(default_factory=list)
    replies: list[Usage | None] = field(default_factory=list)
    handed: Any = None
    found: Any = None
    steps: list[_StepDraft] = field(default_factory=list)

    def finished(self) -> Turn:
        usage = [each for each in self.replies if each]
        steps = [step for each in self.steps if (step := each.finished())]
        whole = len(steps) == len(self.steps) and sum(s.calls for s in steps) == len(self.calls)
        return Turn(
            user=self.user,
            calls=self.calls,
            usage=usage,
            handed=self.handed or [],
            found=self.found or [],
            uncounted=len(self.replies) - len(usage),
            steps=steps if whole else [],
        )


@dataclass
class _Draft:
    """What one agent has done so far."""

    time: datetime | None
    ended: datetime | None = None
    turns: dict[int, _TurnDraft] = field(default_factory=dict)  # by the number of the message
    decision: Json = field(default_factory=dict)
    flags: set[str] = field(default_factory=set)
    caches: set[str] = field(default_factory=set)
    replying: bool = False  # its last event was a reply
    searches: int = 0  # since its last reply
    unread: int = 0  # the tokens that the conversation has gained since its last reply
    usage: Usage | None = None  # of its last model call

    def add(self, event: LoggedEvent, number: int, message: str, own: frozenset[str]) -> None:
        if number not in self.turns:
            self.turns[number], self.replying = _TurnDraft(message), False
        turn, self.ended = self.turns[number], event.time
        if event.stamp:
            self._stamp(event.stamp, turn)
        if event.kind == "reply":
            self._reply(event, turn)
        elif event.kind == "search":
            turn.replies.append(event.usage)
            self.searches += 1
        elif event.kind == "said":
            last = turn.steps[-1] if turn.steps else None
            self._step(event, turn, goes_on=bool(last and not self.unread and not last.output))
        elif event.kind == "call" and event.text not in own:
            turn.calls.append(Call(name=event.text, args=event.args or {}))
            for step in turn.steps[-1:]:
                step.calls += 1
        elif event.text == FIND_TOOLS and not self.decision.keys() & {"owner", "birth", "topUp"}:
            # Stored logs whose stamps lack those keys do not say what `find_tools` found.
            self.flags.add("missed")
        self.replying = event.kind == "reply"

    def _reply(self, event: LoggedEvent, turn: _TurnDraft) -> None:
        stamp = event.stamp or {}
        usage = Usage.model_validate(stamp["usage"]) if stamp.get("usage") else event.usage
        hidden = list(map(Usage.model_validate, stamp.get("hiddenUsage") or ()))
        last = turn.replies[-1] if self.replying else None
        # One streamed call can be logged as several replies, and the last has the totals.
        goes_on = self.replying and not (last and usage and last.prompt != usage.prompt)
        if goes_on:
            turn.replies.pop()
            hidden = [each for each in hidden if each not in turn.replies]
            usage = _with_cache_of(last, usage) if last and usage else usage or last
        turn.replies += [*hidden, usage and self._with_new_cache(usage, event.cache or {})]
        self._step(event, turn, goes_on)
        step = turn.steps[-1]
        step.hidden, step.lost = step.hidden + len(hidden), step.lost or event.lost
        step.usage = self.usage = usage

    def _step(self, event: LoggedEvent, turn: _TurnDraft, goes_on: bool) -> None:
        if not goes_on:
            turn.steps.append(_StepDraft(self.unread, hidden=self.searches, before=self.usage))
            self.unread = self.searches = 0
        if event.tokens is not None:
            turn.steps[-1].output = (turn.steps[-1].output or 0) + event.tokens

    def _with_new_cache(self, usage: Usage, cache: Json) -> Usage:
        """ADK makes an explicit cache for one session, so its first use pays for making it."""
        name = fields.field(cache, "cache_name")
        if not name or name in self.caches:
            return usage
        self.caches.add(name)
        made, expires = fields.field(cache, "created_at"), fields.field(cache, "expire_time")
        seconds = max(round(float(expires) - float(made)), 0) if made and expires else 0
        created = {"cache_created": usage.cached, "cache_created_seconds": seconds}
        return usage if usage.cache_created else usage.model_copy(update=created)

    def _stamp(self, stamp: Json, turn: _TurnDraft) -> None:
        if not self.decision:
            self.decision = without_nulls({key: stamp.get(key) for key in _DECISION_FIELDS})
        elif isinstance(menu := stamp.get("menu"), list) and "menu" in self.decision:
            self.decision["menu"] = menu  # tools that appeared since are sent too
        self.flags.update(flag for flag in ("pruned", "missed") if stamp.get(flag))
        turn.handed = stamp.get("handed") or turn.handed
        turn.found = stamp.get("found") or turn.found


def _with_cache_of(earlier: Usage, usage: Usage) -> Usage:
    created = earlier.model_dump(include={"cache_created", "cache_created_seconds"})
    return usage.model_copy(update=created) if earlier.cache_created else usage


class _Conversation:
    """An agent's turns are the user's messages that were current when it called the model."""

    def __init__(self, own_tools: frozenset[str]) -> None:
        self.drafts: dict[str, _Draft] = {}
        self._own_tools = own_tools
        self._number, self._message = 0, LoggedEvent("message", None)
        self._tokens = 0
        self._latest: _Draft | None = None
        self._erred: tuple[_Draft, datetime | None] | None = None
        self._unanswered: dict[str, LoggedEvent] = {}  # each agent's request
        # Who acted last in each run that has not ended, and when.
        self._open_runs: list[tuple[_Draft | None, datetime | None]] = []

    def add(self, event: LoggedEvent) -> None:
        if event.kind == "message":
            self._fail_if_erred()
            self._number, self._message = self._number + 1, event
            self._grow(event.tokens or tokens_in(len(event.text)))
        elif event.kind == "result":
            self._grow(event.tokens or 0)
        elif event.kind == "start":
            self._open_runs.append((self._latest, event.time))
        elif event.kind == "end":
            del self._open_runs[-1:]
            if not self._open_runs:  # while another run is open, the request may be its own
                self._cancel_unanswered()
        elif event.kind == "request":
            self._unanswered[event.agent] = event
        elif event.kind == "answer":
            self._unanswered.pop(event.agent, None)
        elif event.kind == "failure":
            if self._latest:
                self._latest.flags.add("failed")
        else:
            self._act(event)

    def _grow(self, tokens: int, speaker: _Draft | None = None) -> None:
        """Every agent reads what the others have added."""
        self._tokens += tokens
        for draft in self.drafts.values():
            draft.unread += 0 if draft is speaker else tokens

    def _act(self, event: LoggedEvent) -> None:
        if event.agent not in self.drafts:
            self.drafts[event.agent] = _Draft(self._message.time or event.time, unread=self._tokens)
        draft = self.drafts[event.agent]
        draft.add(event, self._number, self._message.text, self._own_tools)
        self._grow(event.tokens or 0, draft)
        self._latest = draft
        self._unanswered.pop(event.agent, None)
        if self._open_runs:
            self._open_runs[-1] = draft, event.time
        if event.kind in ("error", "reply"):
            self._erred = (draft, event.time) if event.kind == "error" else None

    def _cancel_unanswered(self) -> None:
        for request in list(self._unanswered.values()):
            self._act(request)
            self.drafts[request.agent].flags.add("cancelled")

    def _fail_if_erred(self) -> None:
        if self._erred:
            self._erred[0].flags.add("failed")
        self._erred = None

    def close(self, logged_until: datetime | None) -> None:
        def is_dead(time: datetime | None) -> bool:
            return not (time and logged_until) or logged_until - time > DEAD_AFTER

        if self._erred and (not self._open_runs or is_dead(self._erred[1])):
            self._fail_if_erred()
        for draft, time in self._open_runs:
            if draft and "failed" not in draft.flags and is_dead(time):
                draft.flags.add("cancelled")


def sessions_of(
    who: Json,
    events: Iterable[LoggedEvent],
    logged_until: datetime | None = None,
    own_tools: frozenset[str] = ADK_OWN_TOOLS,
) -> list[Session]:
    """`who` has the sessions' `id`, and any of their other fields that the reader knows."""
    sessions = []
    for life in _lives(list(events)):
        conversation, resuming = _Conversation(own_tools), False
        prompts: dict[str, Json] = {}
        for event in life:
            if event.prompt:  # the first request that shows a field settles it
                prompts[event.agent] = event.prompt | prompts.get(event.agent, {})
            # A tool that waited for a confirmation starts again, with no model call before.
            resuming = event.kind == "resumption" or (resuming and event.kind in ("call", "start"))
            if not resuming or event.kind == "start":
                conversation.add(event)
        conversation.close(logged_until)
        for agent, draft in conversation.drafts.items():
            sessions.append(_session(who | prompts.get(agent, {}), agent, draft))
    return sessions


def _session(who: Json, agent: str, draft: _Draft) -> Session:
    turns = [turn.finished() for turn in draft.turns.values()]
    known = {"agent": agent, "turns": turns, "time": draft.time, "ended": draft.ended}
    flags = {flag: flag in draft.flags for flag in ("pruned", "missed", "failed", "cancelled")}
    return compact(Session.model_validate(who | known | draft.decision | flags))


def _lives(events: Sequence[LoggedEvent]) -> Iterator[Sequence[LoggedEvent]]:
    """A session that was deleted and made again under its id shows a new birth in its stamps."""
    start, turn_start, birth = 0, 0, None
    for place, event in enumerate(events):
        if event.kind == "message":
            turn_start = place
        if event.stamp and event.stamp.get("birth"):
            if birth not in (None, event.stamp["birth"]) and turn_start > start:
                yield events[start:turn_start]
                start = turn_start
            birth = event.stamp["birth"]
    yield events[start:]
