"""Plays recorded conversations through a router's top-up, turn by turn.

A history may lack the text of later turns, and then we cannot ask the router about them. If the
session was recorded under a top-up, what was handed over at the time stands in. Otherwise the turn
is *unread*. So each conversation is played to two ends: the worst, in which an unread turn gets
nothing, and the best, in which it gets what it needs.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Self

from smart_router.protocol import Session, TopUp, Turn
from smart_router.routing.outcome import Conditions, MenuChoice
from smart_router.routing.reading.message import EmbeddedMessage
from smart_router.routing.router import Router
from smart_router.routing.scoring.turns import TurnContext
from smart_router.session.misses import missed_tools

_BLOCK = 128  # turns that are scored at once

Menu = Collection[str] | None  # None is the full list
Messages = Sequence[EmbeddedMessage | None]  # one for each turn; None where history has no text


@dataclass(frozen=True)
class Played:
    """A session as it would have been recorded, with its menu and what each turn was handed."""

    at_worst: Session
    at_best: Session
    unread: tuple[int, ...] = ()  # the numbers of the turns with neither text nor a record

    @classmethod
    def as_recorded(cls, session: Session) -> Self:
        return cls(session, session)

    @classmethod
    def with_menu(cls, session: Session, menu: Menu) -> Self:
        """It keeps that menu to its end."""
        return cls.as_recorded(_given(session, menu, TopUp.NONE, [[] for _ in session.turns]))


def play(
    router: Router,
    sessions: Sequence[Session],
    messages: Sequence[Messages],
    choices: Sequence[MenuChoice],
    conditions: Conditions,
) -> list[Played]:
    """The sessions are of one agent, and `choices` are the router's for their openings."""
    widest = router.widest(conditions)
    topped_up = {
        row: _Conversation(sessions[row], messages[row], choice)
        for row, choice in enumerate(choices)
        if choice.menu and conditions.top_up is not TopUp.NONE
    }
    going = list(topped_up.values())
    while going := [each for each in going if not each.is_over]:
        asked = [(each, context) for each in going if (context := each.next_context())]
        for each in going:
            if each.next_message is None:
                each.pass_without_text()
        for start in range(0, len(asked), _BLOCK):
            block = asked[start : start + _BLOCK]
            answers = router.top_up([context for _, context in block], conditions)
            for (each, _), tools in zip(block, answers, strict=True):
                each.hand_over(tools)
    return [
        topped_up[row].played(conditions.top_up)
        if row in topped_up
        else Played.with_menu(session, choice.menu or widest)
        for row, (session, choice) in enumerate(zip(sessions, choices, strict=True))
    ]


class _Conversation:
    """One session in the middle of being played."""

    def __init__(self, session: Session, messages: Messages, choice: MenuChoice) -> None:
        self._session, self._messages, self._menu = session, messages, choice.menu
        self._held = set(choice.menu or ())
        self._handed: list[list[str]] = []  # for each turn so far
        self._hoped: list[list[str]] = []  # likewise, at best
        self._unread: list[int] = []
        self.hand_over(choice.hand_over)

    @property
    def is_over(self) -> bool:
        return len(self._handed) == len(self._session.turns)

    @property
    def next_message(self) -> EmbeddedMessage | None:
        return self._messages[len(self._handed)]

    def next_context(self) -> TurnContext | None:
        if (message := self.next_message) is None:
            return None
        number = len(self._handed)
        calls = (call.name for turn in self._session.turns[:number] for call in turn.calls)
        called = [name for name in calls if name in self._held]
        return TurnContext(message, self._messages[number - 1], number, called, self._held)

    def hand_over(self, tools: Sequence[str], perhaps: Sequence[str] = ()) -> None:
        new = [name for name in tools if name not in self._held]
        self._held.update(new)
        self._handed.append(new)
        self._hoped.append([*new, *perhaps])

    def pass_without_text(self) -> None:
        session, number = self._session, len(self._handed)
        turn = session.turns[number]
        needed = [call.name for call in turn.calls]
        if session.top_up is TopUp.NONE or session.menu is None:
            self._unread.append(number)
            self.hand_over([], perhaps=needed)
        else:
            # The record is silent on a tool that the session already held at the time.
            missed = missed_tools(session)
            self.hand_over(turn.handed, perhaps=[name for name in needed if name not in missed])

    def played(self, top_up: TopUp) -> Played:
        at_worst = _given(self._session, self._menu, top_up, self._handed)
        if self._hoped == self._handed:
            return Played(at_worst, at_worst, tuple(self._unread))
        at_best = _given(self._session, self._menu, top_up, self._hoped)
        return Played(at_worst, at_best, tuple(self._unread))


def _given(session: Session, menu: Menu, top_up: TopUp, handed: Sequence[list[str]]) -> Session:
    turns = [_handed(turn, tools) for turn, tools in zip(session.turns, handed, strict=True)]
    return session.model_copy(update={"menu": menu, "top_up": top_up, "turns": turns})


def _handed(turn: Turn, tools: list[str]) -> Turn:
    if turn.handed == tools and not turn.found:
        return turn
    return turn.model_copy(update={"handed": tools, "found": []})
