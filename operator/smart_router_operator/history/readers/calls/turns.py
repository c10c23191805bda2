"""From one conversation's logged calls to its sessions.

Each request repeats the conversation, in whole or in part, so the work is to find what is new in
it: the turns after the one that is current, and the calls that the log has not yet shown.
"""

import json
from collections import Counter
from collections.abc import Sequence
from datetime import datetime
from typing import NamedTuple

from smart_router.protocol import Call, Session, short_hash
from smart_router_operator.history.readers.calls.logged import LoggedCall, Said
from smart_router_operator.history.readers.events import (
    ADK_OWN_TOOLS,
    EventKind,
    LoggedEvent,
    sessions_of,
)
from smart_router_operator.history.readers.fields import Json
from smart_router_operator.history.readers.notes import Notes


class _Asked(NamedTuple):
    """A turn as a request repeats it."""

    user: str | None  # None: the request starts in the middle of a turn
    tokens: int  # of the user's message
    replies: list[Said]
    depth: int = 0  # of the user's message

    @property
    def calls(self) -> list[Call]:
        return [call for reply in self.replies for call in reply.calls]


def sessions_of_calls(
    calls: Sequence[LoggedCall], logged_until: datetime | None, unnamed: Counter[str], notes: Notes
) -> list[Session]:
    """`unnamed` counts the conversations that have no id, which may well repeat."""
    first = calls[0]
    who = {"id": first.session or first.group or _name(calls, unnamed), "owner": first.owner}
    agents: dict[str, _Agent] = {}
    for call in calls:
        if call.agent not in agents:
            agents[call.agent] = _Agent(notes, took_over=bool(agents) and call.billed)
        agents[call.agent].add(call)
    own_tools = ADK_OWN_TOOLS if any(call.from_adk for call in calls) else frozenset()
    return [
        session
        for agent in agents.values()
        for session in sessions_of(
            who | {"root": first.root}, agent.events, logged_until, own_tools
        )
    ]


def _name(calls: Sequence[LoggedCall], unnamed: Counter[str]) -> str:
    """From the content, so that a session stays in or out of the held-out tenth for good."""
    turns = [(t.user or "", [call.name for call in t.calls]) for t in _turns_asked(calls[-1])]
    content = short_hash(json.dumps(turns))
    unnamed[content] += 1
    return f"{content}-{unnamed[content]}"


def _turns_asked(call: LoggedCall) -> list[_Asked]:
    turns: list[_Asked] = []
    for said in reversed([*call.asked.backwards()] if call.asked else []):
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

    def __init__(self, notes: Notes, took_over: bool) -> None:
        self.events: list[LoggedEvent] = []
        self._notes = notes
        self._took_over = took_over  # so the turns before its first were another agent's
        self._messages: list[str | None] = []
        self._calls_in_turn = self._replies_in_turn = 0
        self._results_read = False  # those that follow the latest reply
        self._last: LoggedCall | None = None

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
        # This also keeps two calls from being taken for one streamed reply.
        seen = LoggedEvent("seen", call.time, call.agent, stamp=call.stamp, prompt=_prompt(call))
        self.events.append(seen)
        if call.failed:
            self._emit("error", call)
        elif call.hidden:
            self.events.append(LoggedEvent("search", call.time, call.agent, usage=call.usage))
        elif call.billed:
            usage, stamp = call.usage, call.stamp
            self.events.append(
                LoggedEvent("reply", call.time, call.agent, usage=usage, stamp=stamp, tokens=tokens)
            )
            if is_new:
                self._replies_in_turn, self._results_read = self._replies_in_turn + 1, False
        if is_new and call.answered:
            self._called(call, call.answered.calls)
        self._last = call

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
            earlier = [*call.asked.backwards()] if call.asked and self._took_over else []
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
                self.events.append(LoggedEvent("said", call.time, call.agent, tokens=reply.tokens))
                self._replies_in_turn, self._results_read = number + 1, False
            self._called(call, reply.calls[max(self._calls_in_turn - made, 0) :])
            made += len(reply.calls)

    def _read_results(self, call: LoggedCall, depth: int) -> None:
        if call.results and not self._results_read:
            self._grow(call, call.results[depth])
            self._results_read = True

    def _grow(self, call: LoggedCall, tokens: int) -> None:
        if tokens:
            self.events.append(LoggedEvent("result", call.time, tokens=tokens))

    def _current_turn(self, call: LoggedCall, asked: list[_Asked]) -> int | None:
        """Its place in the request. An app may have dropped or summarised the turns before it."""
        if not self._last:
            return None
        places = [place for place, turn in enumerate(asked) if turn.user == self._messages[-1]]
        # Users repeat themselves, so where the request extends the last one, count.
        earlier = call.asked.backwards() if call.asked else ()
        if len(places) > 1 and any(said is self._last.asked for said in earlier):
            return len(_turns_asked(self._last)) - 1
        return places[-1] if places else None

    def _begin(self, call: LoggedCall, turn: _Asked) -> None:
        self._messages.append(turn.user)
        if turn.depth:
            self._read_results(call, turn.depth - 1)
        self._calls_in_turn = self._replies_in_turn = 0
        self._results_read = False
        text = turn.user or ""
        self.events.append(LoggedEvent("message", call.time, text=text, tokens=turn.tokens))
        self._emit("seen", call)

    def _called(self, call: LoggedCall, calls: Sequence[Call]) -> None:
        self._calls_in_turn += len(calls)
        self.events += (LoggedEvent("call", call.time, call.agent, c.name, c.args) for c in calls)

    def _emit(self, kind: EventKind, call: LoggedCall) -> None:
        self.events.append(LoggedEvent(kind, call.time, call.agent))
