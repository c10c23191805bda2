"""Sessions as arrays, and how they are dealt into folds."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from smart_router.protocol import Session
from smart_router.routing.arrays import Flags, Floats, Ints
from smart_router.routing.catalog.index import IndexedCatalog
from smart_router.routing.reading.message import EmbeddedMessage
from smart_router.session.record import shows_its_needs
from smart_router_operator.training.courses import Course

FOLDS = 5
_NEAR_COPY = 0.9  # cosine
_ROUTINE_SHARE = 0.05
_MANY_RUNS = 20  # more than one task usually has
_BLOCK = 512


@dataclass(frozen=True)
class Examples:
    sessions: list[Session]
    messages: list[EmbeddedMessage]  # their openings
    vectors: Floats
    needed: Flags  # by session and tool
    control: Flags  # whole and untouched. Only these validate, or show that a tool was not needed.
    families: Ints  # near copies of one opening, which stay in one fold
    courses: list[Course]  # of the first sessions, since every later turn has to be embedded

    @classmethod
    def of(
        cls,
        sessions: Sequence[Session],
        messages: list[EmbeddedMessage],
        courses: list[Course],
        catalog: IndexedCatalog,
    ) -> "Examples":
        vectors = np.array([message.vectors[0] for message in messages])
        needed = np.array([catalog.mask(session.needed) for session in sessions])
        control = np.array([shows_its_needs(session) for session in sessions])
        return cls(list(sessions), messages, vectors, needed, control, _families(vectors), courses)

    def __len__(self) -> int:
        return len(self.messages)

    def take(self, rows: Ints) -> "Examples":
        """The rows must be in order."""
        return Examples(
            [self.sessions[row] for row in rows.tolist()],
            [self.messages[row] for row in rows.tolist()],
            self.vectors[rows],
            self.needed[rows],
            self.control[rows],
            self.families[rows],
            [self.courses[row] for row in rows.tolist() if row < len(self.courses)],
        )

    def dealt(self, count: int) -> Ints:
        """Each session's fold, of that many."""
        return np.unique(self.families, return_inverse=True)[1] % count

    def folds(self) -> Iterator[tuple["Examples", "Examples"]]:
        """Pairs of what to fit on and what to hold out."""
        fold = self.dealt(FOLDS)
        for number in range(FOLDS):
            yield (
                self.take(np.flatnonzero(fold != number)),
                self.take(np.flatnonzero(fold == number)),
            )

    def first(self, count: int) -> "Examples":
        return self.take(np.arange(min(count, len(self))))


def _families(vectors: Floats) -> Ints:
    """Validating an opening on its near copy would flatter the router.

    Near copies that recur often are a kind of request, though, and are dealt out by wording. Exact
    copies that make up much of the history are dealt out one by one. A few copies in a few
    wordings are one task, run again.
    """
    own = np.arange(len(vectors))
    first_copy = own.copy()
    for start in range(0, len(vectors), _BLOCK):
        alike = vectors[start : start + _BLOCK] @ vectors[: start + _BLOCK].T >= _NEAR_COPY
        first_copy[start : start + _BLOCK] = alike.argmax(axis=1)
    _, first, same, counts = np.unique(
        vectors, return_index=True, return_inverse=True, return_counts=True, axis=0
    )
    runs = np.bincount(first_copy)[first_copy]
    wordings = np.bincount(first_copy[first], minlength=len(vectors))[first_copy]
    recurring = (runs >= len(vectors) / 100) & ((wordings >= FOLDS) | (runs >= _MANY_RUNS))
    is_routine = counts[same] > max(FOLDS, _ROUTINE_SHARE * len(vectors))
    return np.where(is_routine, own, np.where(recurring, first[same], first_copy))
