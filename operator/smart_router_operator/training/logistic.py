"""Logistic regression over (message, tool) pairs."""

from dataclasses import dataclass

import numpy as np

from smart_router.routing.arrays import Flags, Floats, sigmoid
from smart_router.routing.scoring.evidence import Evidence
from smart_router.routing.scoring.judges import Linear

_WHOLE_RANKS = 20  # unneeded tools further down are sampled, and weighted to make up for it
_NEWTON_STEPS = 25
_PULL_TO_PRIOR = 3.0


@dataclass(frozen=True)
class Pairs:
    evidence: Evidence  # one-dimensional
    needed: Flags
    weights: Floats

    @classmethod
    def sample(cls, evidence: Evidence, needed: Flags, labelled: Flags) -> "Pairs":
        chance = np.minimum(_WHOLE_RANKS * np.exp(evidence["rank"]), 1)
        chance[needed | (evidence.get("near_votes", 0) > np.float32(4))] = 1
        return cls.drawn(evidence, needed, labelled, chance)

    @classmethod
    def drawn(cls, evidence: Evidence, needed: Flags, labelled: Flags, chance: Floats) -> "Pairs":
        """Each labelled pair is kept with its `chance`."""
        kept = labelled & (np.random.default_rng(0).random(chance.shape, np.float32) < chance)
        sampled = {kind: values[kept] for kind, values in evidence.items()}
        return cls(sampled, needed[kept], 1 / chance[kept])


def fit_linear(pairs: Pairs, kinds: list[str], prior: Linear) -> Linear:
    """On a small history the weights stay near the prior's."""
    rows = np.column_stack([*(pairs.evidence[kind] for kind in kinds), np.ones(len(pairs.needed))])
    start = np.array([*(prior.weights.get(kind, 0) for kind in kinds), prior.bias])
    pull = _PULL_TO_PRIOR * (rows.var(axis=0) + 0.01)

    def loss(weights: Floats) -> float:
        logits = rows @ weights
        surprise = np.logaddexp(0, logits) - logits * pairs.needed
        return float(pairs.weights @ surprise + pull @ (weights - start) ** 2 / 2)

    weights, current = start, loss(start)
    for _ in range(_NEWTON_STEPS):
        chances = sigmoid(rows @ weights)
        slope = (pairs.weights * (chances - pairs.needed)) @ rows + pull * (weights - start)
        curvature = (rows.T * (pairs.weights * chances * (1 - chances))) @ rows + np.diag(pull)
        step = np.linalg.solve(curvature, slope)
        if slope @ step < 0.1:
            break
        while (tried := loss(weights - step)) > current:
            step /= 2
        weights, current = weights - step, tried
    return Linear(weights=dict(zip(kinds, weights.tolist(), strict=False)), bias=weights[-1])
