"""The built-in judges, set up for one catalogue and what was learned from its history."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from smart_router.routing.arrays import Flags, Floats, Ints, sigmoid
from smart_router.routing.catalog.index import IndexedCatalog
from smart_router.routing.reading.message import EmbeddedMessage
from smart_router.routing.scoring.evidence import Evidence, best_of_parts, catalog_evidence
from smart_router.routing.scoring.judges import (
    Booster,
    inexperience,
    plainly_described,
    prototype_chances,
    strangeness,
)
from smart_router.routing.scoring.memory import Memory, history_evidence, uncalled_match

# The prototype's weight beside the booster, so that history alone never rules a tool out.
_PROTOTYPE_SHARE = 0.01
# If this share of past sessions needed a tool that no other did, the booster expects new tools.
_OFTEN_NEW = 0.1
# A familiar request with an unusual id in it looks new too, but no uncalled tool gets this chance.
_CLEAR_REQUEST = 0.1


@dataclass(frozen=True)
class Learned:
    """The `xgboost` judge with the history that it reads."""

    called: list[str]  # the memory's columns
    memory: Memory
    booster: Booster
    with_prototype: bool
    usual_uncalled_match: float  # 99% of past openings match uncalled tools less than this

    @cached_property
    def blindness(self) -> float:
        """From 0 to 1: how firmly history has taught that an uncalled tool is never needed."""
        new_tools = np.count_nonzero(self.memory.sessions == 1) / len(self.memory.openings)
        return float(max(1 - new_tools / _OFTEN_NEW, 0))

    def novelty(self, evidence: Evidence) -> Floats:
        """For each message, from 0 to 1: how strongly it asks for tools that were never called."""
        excess = uncalled_match(evidence) - self.usual_uncalled_match
        return np.asarray(np.maximum(excess, 0) / max(1 - self.usual_uncalled_match, 0.01))

    def blind_spot(self, evidence: Evidence) -> Floats:
        """For each message, the chances of the tools that history wrongly rules out.

        Where most tools were never called, every message matches some and `novelty` sees nothing.
        Then the sign is a request that is unlike every past opening.
        """
        unusual = self.blindness * _strangeness(evidence) * uncalled_match(evidence) ** 2
        chances = unusual * (evidence["frequency"] == 0) * prototype_chances(evidence)
        return np.asarray(chances * (chances.max(axis=1, keepdims=True) >= _CLEAR_REQUEST))


class Scorer:
    """The built-in judges, set up for one catalogue."""

    def __init__(
        self, catalog: IndexedCatalog, learned: Learned | None, newcomers: Sequence[str] = ()
    ) -> None:
        self.catalog, self._learned = catalog, learned
        self.has_history = learned is not None
        self._newcomers = catalog.mask(newcomers)
        self._column_of = {name: at for at, name in enumerate(learned.called if learned else [])}
        never_called = len(self._column_of)
        self._columns = np.array(
            [self._column_of.get(name, never_called) for name in catalog.names]
        )

    def subset(self, catalog: IndexedCatalog, positions: Ints) -> Self:
        part = copy.copy(self)
        part.catalog = catalog
        part._newcomers, part._columns = self._newcomers[positions], self._columns[positions]
        return part

    def evidence(self, messages: Sequence[EmbeddedMessage]) -> Evidence:
        evidence = catalog_evidence(self.catalog, messages)
        if self._learned is None:
            return evidence
        memory = self._learned.memory
        return evidence | history_evidence(memory, self._columns, self.catalog, messages)

    def chances_of(self, messages: Sequence[EmbeddedMessage]) -> Floats:
        evidence = self.evidence([part for message in messages for part in message.parts()])
        return best_of_parts(self.chances(evidence), messages)

    def chances(self, evidence: Evidence) -> Floats:
        """Shared menus are built on these."""
        prototype = prototype_chances(evidence)
        if self._learned is None:
            return prototype
        booster = self._learned.booster
        logits = booster.logits(evidence)
        if self._newcomers.any():
            logits = np.where(self._newcomers, booster.newcomers.logits(evidence), logits)
        chances = sigmoid(logits)
        if (novelty := self._learned.novelty(evidence)).any():
            # The booster has learned that an uncalled tool is never needed, whatever is asked.
            chances = np.maximum(chances, novelty * sigmoid(booster.newcomers.logits(evidence)))
        if self._learned.with_prototype:
            chances += _PROTOTYPE_SHARE * (prototype - chances)
        return chances

    def wary_chances(self, evidence: Evidence) -> Floats:
        """These also cover history's blind spot, which is one session's risk and no menu's."""
        chances = self.chances(evidence)
        if self._learned is None:
            return chances
        return np.asarray(np.maximum(chances, self._learned.blind_spot(evidence)))

    def plainly_described(self, evidence: Evidence) -> Flags:
        return plainly_described(evidence, _strangeness(evidence) if self._learned else 1)

    def inexperience(self, evidence: Evidence) -> Floats | float:
        if self._learned is None:
            return 1
        return inexperience(evidence["nearest_opening"][:, :1], np.expm1(evidence["frequency"]))

    def is_familiar(self, evidence: Evidence) -> bool:
        """Whether some past opening is at all like this one message."""
        return self._learned is None or bool(_strangeness(evidence).min() < 1)


def _strangeness(evidence: Evidence) -> Floats:
    return strangeness(evidence["nearest_opening"][:, :1])
