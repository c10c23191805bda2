"""The built-in judges, set up for one catalogue and what was learned from its history."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from smart_router.routing.arrays import Flags, Floats, Ints, sigmoid
from smart_router.routing.catalog.index import IndexedCatalog
from smart_router.routing.reading.message import EmbeddedMessage
from smart_router.routing.scoring.evidence import Evidence, best_of_parts, catalog_evidence
from smart_router.routing.scoring.judges import Booster, prototype_chances
from smart_router.routing.scoring.memory import Memory, history_evidence, uncalled_match

# The prototype's weight beside the booster, so that history alone never rules a tool out.
_PROTOTYPE_SHARE = 0.01
# With this chance from the prototype, a message plainly describes a tool. A request that history
# knows well needs more, since its words often fit a sibling of the tool that it really needs.
_PLAINLY, _PLAINLY_IF_FAMILIAR = 0.6, 0.85
# Similarity to the nearest past opening. Below the first value a request is new to history, and
# above the second it is familiar.
_STRANGE, _FAMILIAR = 0.6, 0.78
_SAY_ON_THE_FAMILIAR = 0.25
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

    def novelty(self, evidence: Evidence) -> Floats:
        """For each message, from 0 to 1: how strongly it asks for tools that were never called."""
        excess = uncalled_match(evidence) - self.usual_uncalled_match
        return np.asarray(np.maximum(excess, 0) / max(1 - self.usual_uncalled_match, 0.01))

    def blind_spot(self, evidence: Evidence) -> Floats:
        """For each message, the chances of the tools that history wrongly rules out.

        Where most tools were never called, every message matches some and `novelty` sees nothing.
        Then the sign is a request that is unlike every past opening.
        """
        new_tools = np.count_nonzero(self.memory.sessions == 1) / len(self.memory.openings)
        blindness = max(1 - new_tools / _OFTEN_NEW, 0)
        unusual = blindness * _strangeness(evidence) * uncalled_match(evidence) ** 2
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
        """The tools that a message describes so well that history may not rule them out."""
        familiar = 1 - _strangeness(evidence) if self._learned else 0
        plainly = _PLAINLY + (_PLAINLY_IF_FAMILIAR - _PLAINLY) * familiar
        return np.asarray(prototype_chances(evidence) >= plainly)

    def inexperience(self, evidence: Evidence) -> Floats | float:
        """From 0 to 1: how little history has seen of each tool, and of such a request."""
        if self._learned is None:
            return 1
        say = np.maximum(_strangeness(evidence), _SAY_ON_THE_FAMILIAR)
        return np.asarray(say * np.exp(-evidence["frequency"]))

    def is_familiar(self, evidence: Evidence) -> bool:
        """Whether some past opening is at all like this one message."""
        return self._learned is None or bool(_strangeness(evidence).min() < 1)

    def called_together(self, called: Sequence[str]) -> Floats:
        """Of the past sessions that called the latest of these, the share that needed each tool."""
        columns = [self._column_of[name] for name in called if name in self._column_of]
        if self._learned is None or not columns:
            return np.zeros(len(self.catalog), np.float32)
        return self._learned.memory.together_with(columns[-1]).take(self._columns)


def _strangeness(evidence: Evidence) -> Floats:
    """For each message, from 0 to 1: how unlike every past opening it is."""
    nearest = evidence["nearest_opening"][:, :1]
    return np.asarray(np.clip((_FAMILIAR - nearest) / (_FAMILIAR - _STRANGE), 0, 1))
