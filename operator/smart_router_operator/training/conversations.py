"""Whole sessions, turn by turn, as a router that was not fitted on them would score them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from smart_router.protocol import Session
from smart_router.routing.arrays import Flags, Ints
from smart_router.routing.reading.message import EmbeddedMessage
from smart_router.routing.scoring.scorer import Scorer
from smart_router.routing.scoring.turns import TurnContext, TurnScores, score_turns

_BLOCK = 128


def has_its_text(session: Session) -> bool:
    """False if a later turn called a tool and history kept the text of no later turn."""
    later = session.turns[1:]
    return any(turn.user for turn in later) or not any(turn.calls for turn in later)


def contexts_of(session: Session, messages: Sequence[EmbeddedMessage]) -> list[TurnContext]:
    contexts: list[TurnContext] = []
    called: list[str] = []
    for number, (turn, message) in enumerate(zip(session.turns, messages, strict=True)):
        previous = messages[number - 1] if number and messages[number - 1].original else None
        contexts.append(TurnContext(message, previous, number, called))
        called = [*called, *(call.name for call in turn.calls)]
    return contexts


@dataclass(frozen=True)
class Conversations:
    """One row for each turn. A session's turns follow each other."""

    turns: list[TurnContext]
    scores: TurnScores
    needed: Flags  # called in this turn
    called: Flags  # in an earlier one
    sessions: Ints  # the number of the turn's session
    numbers: Ints  # its own number in that session

    @classmethod
    def of(
        cls, held_out: Sequence[tuple[Scorer, Session, Sequence[EmbeddedMessage]]]
    ) -> "Conversations":
        catalog = held_out[0][0].catalog
        by_scorer: dict[Scorer, list[TurnContext]] = {}
        for scorer, session, messages in held_out:
            by_scorer.setdefault(scorer, []).extend(contexts_of(session, messages))
        blocks = [
            score_turns(scorer, turns[start : start + _BLOCK])
            for scorer, turns in by_scorer.items()
            for start in range(0, len(turns), _BLOCK)
        ]
        turns = [turn for own in by_scorer.values() for turn in own]
        calls = [turn.calls for _, session, _ in held_out for turn in session.turns]
        numbers = np.array([turn.number for turn in turns])
        return cls(
            turns=turns,
            scores=_joined(blocks),
            needed=np.array([catalog.mask(call.name for call in own) for own in calls]),
            called=np.array([catalog.mask(turn.called) for turn in turns]),
            sessions=np.cumsum(numbers == 0) - 1,
            numbers=numbers,
        )

    def __len__(self) -> int:
        return int(self.sessions[-1]) + 1

    def by_number(self) -> list[Ints]:
        """The rows of every first turn, then those of every second turn, and so on."""
        return [np.flatnonzero(self.numbers == number) for number in range(self.numbers.max() + 1)]

    def scores_at(self, rows: Ints) -> TurnScores:
        trained = {kind: values[rows] for kind, values in self.scores.trained.items()}
        return TurnScores(self.scores.untrained[rows], trained, self.scores.asked_for[rows])


def _joined(blocks: Sequence[TurnScores]) -> TurnScores:
    """If one fold had no calls to learn from, all are left with the turn judge alone."""
    kinds = blocks[0].trained if all(block.trained for block in blocks) else {}
    return TurnScores(
        np.vstack([block.untrained for block in blocks]),
        {kind: np.vstack([block.trained[kind] for block in blocks]) for kind in kinds},
        np.vstack([block.asked_for for block in blocks]),
    )
