"""From evidence to the chance that a session needs each tool."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from smart_router.protocol import Opinion, Wire
from smart_router.routing.arrays import Flags, Floats, Ints, best, rows_of, sigmoid
from smart_router.routing.catalog.index import IndexedCatalog
from smart_router.routing.scoring.evidence import Evidence, upstream_chance

BOOSTED_CANDIDATES = 48
# With this chance from the prototype, a message plainly describes a tool. A request that history
# knows well needs more, since its words often fit a sibling of the tool that it really needs.
_PLAINLY, _PLAINLY_IF_FAMILIAR = 0.6, 0.85
# Similarity to the nearest past message. Below the first value a request is new to history, and
# above the second it is familiar.
_STRANGE, _FAMILIAR = 0.6, 0.78
_SAY_ON_THE_FAMILIAR = 0.25


class Linear(Wire):
    """A logistic model."""

    weights: dict[str, float]
    bias: float

    def logits(self, evidence: Evidence) -> Floats:
        terms = [weight * evidence[kind] for kind, weight in self.weights.items()]
        return sum(terms[1:], terms[0] + self.bias)

    def logits_of(self, evidence: Evidence) -> Floats:
        """From those of its kinds that the evidence has."""
        terms = [w * evidence[kind] for kind, w in self.weights.items() if kind in evidence]
        return sum(terms[1:], terms[0] + self.bias)


# The `prototype` judge. tests/bench/fit_weights.py fits it on public corpora's train splits.
PROTOTYPE = Linear(
    weights={
        "similarity": -3.34,
        "keywords": 1.69,
        "message_match": 0.0,
        "clause_match": 0.37,
        "rank": 0.72,
        "similar_tools": 2.27,
        "catalog_size": -0.41,
    },
    bias=0.9,
)


def prototype_chances(evidence: Evidence) -> Floats:
    """The graph's evidence is not fitted, because the corpora seldom label look-up calls."""
    return np.asarray(np.maximum(sigmoid(PROTOTYPE.logits(evidence)), upstream_chance(evidence)))


def strangeness(nearest: Floats | float) -> Floats:
    """From 0 to 1: how unlike every past message one is, given its similarity to the nearest."""
    return np.asarray(np.minimum(np.maximum((_FAMILIAR - nearest) / (_FAMILIAR - _STRANGE), 0), 1))


def plainly_described(evidence: Evidence, strange: Floats | float) -> Flags:
    """The tools that a message describes so well that history may not rule them out."""
    plainly = _PLAINLY_IF_FAMILIAR - (_PLAINLY_IF_FAMILIAR - _PLAINLY) * strange
    return np.asarray(prototype_chances(evidence) >= plainly)


def inexperience(nearest: Floats | float, sessions: Floats) -> Floats:
    """From 0 to 1: how little history has seen of such a request, and of each tool."""
    return np.asarray(np.maximum(strangeness(nearest), _SAY_ON_THE_FAMILIAR) / (1 + sessions))


@dataclass(frozen=True)
class Trees:
    """An xgboost booster, as full binary trees in heap order.

    Walking them in numpy spares the sidecar xgboost's memory and its cost per call, and makes the
    artifact independent of xgboost's own format.
    """

    features: Ints  # (trees, inner nodes)
    thresholds: Floats  # a value at or above it goes right
    leaves: Floats  # (trees, leaves)

    def margins(self, rows: Floats) -> Floats:
        trees, inner = self.features.shape
        first_node, first_value = np.arange(trees) * inner, rows_of(rows) * rows.shape[1]
        node = np.zeros((len(rows), trees), np.intp)
        for _ in range(inner.bit_length()):
            at = node + first_node
            value = rows.take(self.features.take(at) + first_value)
            node = 2 * node + 1 + (value >= self.thresholds.take(at))
        margins: Floats = self.leaves.take(node + (np.arange(trees) * (inner + 1) - inner))
        return np.asarray(margins.sum(axis=1))


@dataclass(frozen=True)
class Booster:
    """The `xgboost` judge: a linear model scores every tool, and trees correct the best ones.

    It sees only evidence, never which tool it is about, so its size does not grow with the
    catalogue.
    """

    linear: Linear
    trees: Trees
    newcomers: Linear  # for where history is silent: a tool or a request that is new since

    def logits(self, evidence: Evidence) -> Floats:
        logits = self.linear.logits(evidence)
        candidates, rows = candidate_rows(self.linear, evidence, logits)
        logits[rows_of(logits), candidates] += self.trees.margins(rows).reshape(candidates.shape)
        return logits


def candidate_rows(linear: Linear, evidence: Evidence, logits: Floats) -> tuple[Ints, Floats]:
    """Each message's best tools, and for each pair a row of what the trees read."""
    candidates = best(logits, BOOSTED_CANDIDATES)
    messages = rows_of(logits)
    columns = [logits, *(evidence[kind] for kind in linear.weights)]
    rows = np.empty((*candidates.shape, len(columns) + 1), np.float32)
    for number, column in enumerate(columns):
        rows[:, :, number] = column[messages, candidates]
    rows[:, :, -1] = logits.max(axis=1, keepdims=True)  # how well any tool explains the message
    return candidates, rows.reshape(-1, rows.shape[2])


def with_opinions(chances: Floats, catalog: IndexedCatalog, opinions: Sequence[Opinion]) -> Floats:
    """A weighted mean, for each tool, of our own chance and of the judges that scored it."""
    if not opinions:
        return chances
    total, weight = chances.copy(), np.ones_like(chances)
    for opinion in opinions:
        for name, score in opinion.scores.items():
            if (position := catalog.positions.get(name)) is not None:
                total[:, position] += opinion.weight * score
                weight[:, position] += opinion.weight
    return total / weight
