"""From one conversation's logged calls to its sessions.

Each request repeats the conversation, in whole or in part, so the work is to find what is new in
it: the turns after the one that is current, and the calls that the log has not yet shown.
"""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from datetime import datetime
from typing import Any, NamedTuple

from smart_router.engine.habits import CacheHabits
from smart_router.protocol import CacheLoss, Call, Session, short_hash
from smart_router.storage.redaction import without_secrets
from smart_router_operator.history.readers.calls.logged import LoggedCall, Said
from smart_router_operator.history.readers.events import (
    ADK_OWN_TOOLS,
    EventKind,
    LoggedEvent,
    sessions_of,
)
from smart_router_operator.history.readers.fields import Json
from smart_router_operator.history.readers.notes import Notes

Habits = defaultdict[tuple[str, str], CacheHabits]  # by agent and model


class _Asked(NamedTuple):
    """A turn as a request repeats it."""

    user: str | None  # None: the request starts in the middle of a turn
    tokens: int  # of the user's message
    replies: list[Said]
    depth: int = 0  # of the user's message

    @property
    def calls(self) -> list[Call]:
        return [call for reply in self.replies for call in reply.calls]


class SessionMaker:
    """Takes a log's conversations one by one. `patterns` are the user's, for redaction."""

    def __init__(
        self,
        notes: Notes,
        logged_until: datetime | None = None,
        patterns: Sequence[re.Pattern[str]] = (),
    ) -> None:
        self._notes, self._logged_until, self._patterns = notes, logged_until, patterns
        self._unnamed: Counter[str] = Counter()  # numbers the conversations that are alike
        self._habits: Habits = defaultdict(CacheHabits)

    def sessions(self, calls: Sequence[LoggedCall]) -> list[Session]:
        first = calls[0]
        name = first.session or first.group or self._name(calls[-1])
        who = {"id": name, "owner": first.owner, "root": first.root}
        agents: dict[str, _Agent] = {}
        for call in calls:
            if call.agent not in agents:
                took_over = bool(agents) and call.billed
                agents[call.agent] = _Agent(self._notes, self._habits, took_over)
            agents[call.agent].add(call)
        own_tools = ADK_OWN_TOOLS if any(call.from_adk for call in calls) else frozenset()
        return [
            session
            for agent in agents.values()
            for session in sessions_of(who, agent.events, self._logged_until, own_tools)
        ]

    def _name(self, last: LoggedCall) -> str:
        """From the content, so that a session stays in or out of the held-out tenth for good.

        Anyone can test a guess against a plain hash, so it covers only what `push` stores anyway.
        """
        turns = _turns_asked(last)
        opening = [without_secrets(turn.user or "", self._patterns) for turn in turns[:1]]
        said = [*opening, *(turn.tokens for turn in turns[1:])]
        called = ([call.name for call in turn.calls] for turn in turns)
        content = short_hash(json.dumps(list(zip(said, called, strict=True))))
        self._unnamed[content] += 1
        return f"{content}-{self._unnamed[content]}"


def _turns_asked(call: LoggedCall) -> list[_Asked]:
    turns: list[_Asked] = []
    for said in reversed([*call.messages()]):
        if said.user is None:
            if turns or said.calls:
                turns = turns or [_Asked(None, 0, [])]
                turns[-1].replies.append(said)
        elif call.billed and said.before and said.before.user is not None:
            # The model got both at once, as when an app puts context before the user's words.
            user, tokens = f"{turns[-1].user}\n{said.user}", turns[-1].tokens + said.tokens
            turns[-1] = turns[-1]._replace(user=user, tokens=tokens)
        else:
            turns.append(_Asked(said.user, said.tokens, [], said.depth))
    return turns


def _prompt(call: LoggedCall) -> Json:
    shown = {
        "api": "adk" if call.from_adk else call.api,
        "instruction": call.instruction,
        "menu_tokens" if call.edited else "tool_tokens": call.tools and call.tools.tokens,
    }
    return {key: value for key, value in shown.items() if value}


class _Agent:
    """One agent's events, as its calls reveal them."""

    def __init__(self, notes: Notes, habits: Habits, took_over: bool) -> None:
        self.events: list[LoggedEvent] = []
        self._notes = notes
        self._habits = habits
        self._took_over = took_over  # from another agent, which had the earlier turns
        self._messages: list[str | None] = []
        self._calls_in_turn = self._replies_in_turn = 0
        self._results_read = False  # those that follow the latest reply
        self._last: LoggedCall | None = None
        self._last_whole: LoggedCall | None = None

    def add(self, call: LoggedCall) -> None:
        last, asked = self._last, _turns_asked(call)
        repeated = bool(last and call.asked and call.asked is last.asked)
        if not repeated:
            self._catch_up(call, asked)
            self._read_results(call, call.depth)
        is_new = call.answered and not (repeated and last and call.answered is last.answered)
        tokens = call.answered.tokens if call.answered else None
        if call.unfinished:
            self._emit("start", call)
        # Two replies with no event between them would be taken for chunks of one streamed reply.
        self._emit("seen", call, stamp=call.stamp, prompt=_prompt(call))
        if call.failed:
            self._emit("error", call)
        elif call.hidden:
            self._emit("search", call, usage=call.usage)
        elif call.billed:
            lost = self._lost_cache(call)
            self._emit("reply", call, usage=call.usage, stamp=call.stamp, tokens=tokens, lost=lost)
            if is_new:
                self._replies_in_turn, self._results_read = self._replies_in_turn + 1, False
        if is_new and call.answered:
            self._called(call, call.answered.calls)
        self._last = call

    def _lost_cache(self, call: LoggedCall) -> list[CacheLoss]:
        if not call.prefix:
            return []
        (seen, model, marked), last = call.prefix, self._last_whole
        self._last_whole = call
        continues = (
            last is None
            or bool(call.continues)
            or (call.extends(last) and call.results[: last.depth] == last.results[: last.depth])
        )
        before = last.prefix.seen if last and last.prefix else None
        habits = self._habits[call.agent, model]
        return habits.losses_of(seen, before, model, marked=marked, continues=continues)

    def _catch_up(self, call: LoggedCall, asked: list[_Asked]) -> None:
        last = self._last
        if not asked or (last and asked[-1].user is None):
            if not last or (call.group != last.group and not call.continues and not asked):
                self._begin(call, _Asked(None, 0, []))
            return
        if (place := self._current_turn(call, asked)) is not None:
            self._replay(call, asked[place])
            new = asked[place + 1 :]
        elif last:
            rewritten = call.billed or asked[0].user in self._messages
            new = asked[-1:] if rewritten else asked
        else:
            new = asked[-1:] if self._took_over else asked
            earlier = [*call.messages()] if self._took_over else []
            self._grow(call, sum(said.tokens for said in earlier[len(new[0].replies) + 1 :]))
        for turn in new:
            self._begin(call, turn)
            if call.usage and (turn is not new[-1] or turn.calls):
                self._emit("reply", call)
                self._notes.add("{} turns have no token counts: only later requests show them.")
            self._replay(call, turn)

    def _replay(self, call: LoggedCall, turn: _Asked) -> None:
        """The replies and calls of the current turn that the log has not yet shown."""
        made = 0
        for number, reply in enumerate(turn.replies):
            if number >= self._replies_in_turn:
                self._read_results(call, reply.depth - 1)
                self._emit("said", call, tokens=reply.tokens)
                self._replies_in_turn, self._results_read = number + 1, False
            self._called(call, reply.calls[max(self._calls_in_turn - made, 0) :])
            made += len(reply.calls)

    def _read_results(self, call: LoggedCall, depth: int) -> None:
        if call.results and not self._results_read:
            self._grow(call, call.results[depth])
            self._results_read = True

    def _grow(self, call: LoggedCall, tokens: int) -> None:
        if tokens:
            self._emit("result", call, tokens=tokens)

    def _current_turn(self, call: LoggedCall, asked: list[_Asked]) -> int | None:
        """Its place in the request. An app may have dropped or summarised the turns before it."""
        if not self._last:
            return None
        places = [place for place, turn in enumerate(asked) if turn.user == self._messages[-1]]
        # Users repeat themselves, so where the request extends the last one, count.
        if len(places) > 1 and call.extends(self._last):
            return len(_turns_asked(self._last)) - 1
        return places[-1] if places else None

    def _begin(self, call: LoggedCall, turn: _Asked) -> None:
        self._messages.append(turn.user)
        if turn.depth:
            self._read_results(call, turn.depth - 1)
        self._calls_in_turn = self._replies_in_turn = 0
        self._results_read = False
        self._emit("message", call, text=turn.user or "", tokens=turn.tokens)
        self._emit("seen", call)

    def _called(self, call: LoggedCall, calls: Sequence[Call]) -> None:
        self._calls_in_turn += len(calls)
        self.events += (LoggedEvent("call", call.time, call.agent, c.name, c.args) for c in calls)

    def _emit(self, kind: EventKind, call: LoggedCall, **more: Any) -> None:
        self.events.append(LoggedEvent(kind, call.time, call.agent, **more))
