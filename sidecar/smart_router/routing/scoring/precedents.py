"""What past sessions did next, from the steps that were most like this one.

Two steps are alike if their sessions opened alike, their turns' messages are alike, and the same
tools have been called so far. So the weights move with every call. No user's words are kept, only
vectors.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from smart_router.routing.arrays import Flags, Floats, Ints, best, unit
from smart_router.routing.scoring.memory import Memory

_VOTERS = 512  # steps
# How much each kind of likeness counts, in three views of the past. The first looks for the same
# situation, the second for the same kind of session, and the third for the same latest call.
_BY_TEXT = np.array([(3, 7, 1.2), (2, 2, 2), (1, 1, 1)], np.float32)  # opening, turn, instruction
# Tools that only we have called, tools that only they had, the latest call, and who spoke last.
_BY_CALLS = np.array([(-1.1, -0.6, 1, 1.5), (-0.6, -0.2, 0, 0), (-0.5, -0.3, 3, 3)], np.float32)


@dataclass(frozen=True)
class Voters:
    """The past steps that speak for one turn."""

    steps: Ints
    likeness: Floats  # by text alone, with a row for each view
    nearest: float  # the similarity of the most alike message


@dataclass(frozen=True)
class Precedents:
    """A tool is given as its place in `tools`. Rows of them are padded with one past the last."""

    tools: list[str]
    instructions: list[str]  # digests
    centre: Floats
    projection: Floats
    messages: Floats  # one for each turn; zeros where history lacks its text
    # For each session:
    opening: Ints  # its row of `messages`
    instruction: Ints
    order: Ints  # its tools, by their first call
    # For each step:
    session: Ints
    message: Ints
    opens_turn: Flags
    done: Ints  # how many of its session's tools had been called before it
    latest: Ints  # the call before it
    calls: Ints

    @classmethod
    def of_openings(cls, tools: list[str], memory: Memory) -> Self:
        """For an artifact that holds no steps: each session as one step that made every call."""
        each = np.arange(len(memory.openings), dtype=np.int32)
        none = np.zeros_like(each)
        return cls(
            tools=tools,
            instructions=[""],
            centre=memory.centre,
            projection=memory.projection,
            messages=memory.openings,
            opening=each,
            instruction=none,
            order=memory.calls,
            session=each,
            message=each,
            opens_turn=none == 0,
            done=none,
            latest=none + len(tools),
            calls=memory.calls,
        )

    @cached_property
    def sessions(self) -> Floats:
        """How many called each tool, and then a zero."""
        counts = np.bincount(self.order.ravel(), minlength=len(self.tools) + 1)
        return np.append(counts[:-1], 0).astype(np.float32)

    def voters(self, opening: Floats, message: Floats, instruction: str) -> Voters:
        """The vectors are the embedder's, or zeros for a message that says nothing."""
        of_message = self._similarity(message)
        of_opening = of_message if opening is message else self._similarity(opening)
        same = np.array([each == instruction for each in self.instructions], np.float32)
        kinds = np.array(
            [
                of_opening.take(self.opening).take(self.session),
                of_message.take(self.message),
                same.take(self.instruction).take(self.session),
            ]
        )
        steps = best(_BY_TEXT[0] @ kinds, _VOTERS)
        return Voters(steps, _BY_TEXT @ kinds.take(steps, axis=1), float(of_message.max()))

    def votes(self, voters: Voters, called: list[int], opens_turn: bool) -> dict[str, Floats]:
        """Shares of the voters, for each tool and then a zero. `called` has the latest last."""
        padding, steps = len(self.tools), voters.steps
        order, calls = self.order.take(self.session.take(steps), 0), self.calls.take(steps, 0)
        done, ours = self.done.take(steps), np.zeros(padding + 1, bool)
        ours[called] = True
        ours[padding] = False
        is_done = np.arange(order.shape[1]) < done[:, None]
        shared, count = (ours.take(order) & is_done).sum(axis=1), int(ours.sum())
        kinds = np.array(
            [
                count - shared,
                done - shared,
                self.latest.take(steps) == (called[-1] if called else padding),
                self.opens_turn.take(steps) == opens_turn,
            ],
            np.float32,
        )
        kinds[:2] /= max(count, 1) ** 0.5  # two long sessions always differ somewhere
        likeness = voters.likeness + _BY_CALLS @ kinds
        weights = np.exp(likeness - likeness.max(axis=1, keepdims=True))
        situation, kind, sequel = weights / weights.sum(axis=1, keepdims=True)

        def tally(ballots: Ints, shares: Floats) -> Floats:
            summed = np.bincount(ballots.ravel(), shares.repeat(ballots.shape[1]), padding + 1)
            summed[padding] = 0
            return np.asarray(summed)

        return {
            "next_votes": tally(calls, situation),
            "later_votes": tally(np.where(is_done, padding, order), situation),
            "session_votes": tally(order, kind),
            "sequel_votes": tally(calls, sequel),
        }

    def _similarity(self, vector: Floats) -> Floats:
        return np.asarray(self.messages @ placed(vector, self.centre, self.projection))


def placed(vectors: Floats, centre: Floats, projection: Floats) -> Floats:
    """Where messages lie among the precedents. One that says nothing is like no other."""
    return np.asarray(unit(vectors - centre) @ projection * vectors.any(axis=-1, keepdims=True))
