"""The chance that a turn needs each tool.

Two judges speak. The turn judge reads only the catalogue, this message, the one before it and the
calls so far, so it is as good on a tool that history never called as on any other. The judge that
was trained on openings knows how this app's users speak, but it rules out what it never saw. Their
answers are blended, and the turn judge also keeps a say of its own wherever history knows little.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

import numpy as np

from smart_router.routing.arrays import Flags, Floats, log_softmax, logit, sigmoid, unit
from smart_router.routing.catalog.index import IndexedCatalog
from smart_router.routing.reading.message import EmbeddedMessage
from smart_router.routing.scoring.evidence import Evidence, best_of_parts, upstream_chance
from smart_router.routing.scoring.judges import Linear
from smart_router.routing.scoring.scorer import Scorer

# tests/bench/fit_turn_judge.py fits it on public corpora's train splits.
TURN_JUDGE = Linear(
    weights={
        "similarity": -2.21,
        "keywords": 1.0,
        "clause_match": 0.65,
        "rank": 0.39,
        "similar_tools": 1.39,
        "catalog_size": -0.09,
        "name_words": 0.82,
        "previous_message": 1.68,
        "like_called": 0.95,
        "downstream": 0.37,
        "call_rate": 0.82,
    },
    bias=-0.73,
)
# For a router whose history could not fit a blend of its own. It suited those corpora as a whole.
USUAL_BLEND = Linear(weights={"turn": 0.34, "opening": 0.63, "called_together": 0}, bias=-0.87)

_FAINT_LINK, _FAINT_SHARE = 0.005, 0.01
_LOWEST_CALL_RATE = 0.2  # or a long chat would leave the judge deaf to its next request
# Keywords alone judge the passages that were not embedded.
_UNREAD_SHARPNESS, _UNREAD_TRUST = 4.0, 0.3


@dataclass(frozen=True)
class TurnContext:
    """What is known when a user's message arrives."""

    message: EmbeddedMessage
    previous: EmbeddedMessage | None = None  # of the turn before
    number: int = 0  # how many turns came before
    called: Sequence[str] = ()  # so far, the latest last
    held: Collection[str] = ()  # declared or handed over


@dataclass(frozen=True)
class TurnScores:
    """One row for each turn, and one column for each tool."""

    untrained: Floats  # the turn judge's chance, less where history knows better
    trained: Evidence  # what a blend reads; empty without a trained judge
    asked_for: Flags  # named or plainly described

    def chances(self, blend: Linear) -> Floats:
        return sigmoid(blend.logits(self.trained)) if self.trained else self.untrained

    def confidence(self) -> float:
        """As the menus measure it, so that it can be held against training's."""
        return float((sigmoid(self.trained["opening"]) if self.trained else self.untrained).max())


def score_turns(
    scorer: Scorer, turns: Sequence[TurnContext], evidence: Evidence | None = None
) -> TurnScores:
    """`evidence` is the scorer's own on the parts of these messages, if the caller has it."""
    catalog, messages = scorer.catalog, [turn.message for turn in turns]
    parts = [replace(turn, message=part) for turn in turns for part in turn.message.parts()]
    evidence = evidence or scorer.evidence([part.message for part in parts])
    chances = turn_chances(evidence | turn_evidence(catalog, parts))
    untrained = best_of_parts(chances * scorer.inexperience(evidence), messages)
    asked_for = best_of_parts(scorer.plainly_described(evidence), messages)
    for row, message in enumerate(messages):
        asked_for[row] |= catalog.mentioned_in(message.original)
        if message.unread:
            untrained[row] = np.maximum(untrained[row], _by_keywords(catalog, message.unread))
    if not scorer.has_history:
        return TurnScores(untrained, {}, asked_for)
    together = np.array([scorer.called_together(turn.called) for turn in turns])
    trained = {
        "turn": logit(best_of_parts(chances, messages)),
        "opening": logit(best_of_parts(scorer.wary_chances(evidence), messages)),
        "called_together": np.log1p(together / _FAINT_SHARE),
    }
    return TurnScores(untrained, trained, asked_for)


def turn_evidence(catalog: IndexedCatalog, turns: Sequence[TurnContext]) -> Evidence:
    """What the turn judge reads beside the evidence of the message itself."""
    shape = (len(turns), len(catalog))
    # For each turn, the direction of the message before it and that of the tools called.
    directions = np.zeros((2, len(turns), turns[0].message.vectors.shape[1]), np.float32)
    latest, rates = np.zeros(shape, np.float32), np.zeros((len(turns), 1), np.float32)
    for row, turn in enumerate(turns):
        called = np.flatnonzero(catalog.mask(turn.called))
        if turn.previous:
            directions[0, row] = turn.previous.vectors[0]
        if len(called):
            directions[1, row] = unit(catalog.vectors_at(called).sum(axis=0))
            latest[row] = catalog.mask(turn.called[-1:])
        rates[row] = np.clip((len(called) + 1) / (turn.number + 1), _LOWEST_CALL_RATE, 2)
    previous, like_called = catalog.similarity(np.vstack([*directions])).reshape(2, *shape)
    return {
        "name_words": catalog.name_words.coverage([turn.message.texts[0] for turn in turns]),
        "previous_message": previous,
        "like_called": like_called,
        "downstream": np.log1p(catalog.downstream(latest) / _FAINT_LINK),
        "call_rate": np.broadcast_to(np.log(rates), shape),
    }


def turn_chances(evidence: Evidence) -> Floats:
    return np.asarray(np.maximum(sigmoid(TURN_JUDGE.logits(evidence)), upstream_chance(evidence)))


def _by_keywords(catalog: IndexedCatalog, passages: Sequence[str]) -> Floats:
    shares = log_softmax(_UNREAD_SHARPNESS * catalog.keywords.scores(passages))
    return np.asarray(_UNREAD_TRUST * np.exp(shares.max(axis=0)))
