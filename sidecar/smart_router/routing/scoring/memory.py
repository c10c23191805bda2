"""The evidence that comes from history. It keeps vectors of past openings, never their text."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from smart_router.routing.arrays import Floats, Ints, best, log_softmax, rows_of, unit
from smart_router.routing.catalog.index import IndexedCatalog
from smart_router.routing.reading.message import EmbeddedMessage
from smart_router.routing.scoring.evidence import Evidence

_VOTERS = 100
# The nearest openings predict the request itself, and a wider circle predicts its follow-ups.
_SHARPNESS = {"near_votes": 25.0, "wide_votes": 6.0}
_NO_VOTES = 1e-4
_LEAST_HEAD = -20.0


@dataclass(frozen=True)
class Memory:
    """Columns are the tools that history ever called. `columns` maps a catalogue onto them."""

    centre: Floats
    projection: Floats  # to fewer dimensions, which makes the search for voters quick
    openings: Floats
    calls: Ints  # the columns that each opening needed, padded with one past the last
    centroids: Floats
    head_weights: Floats
    head_bias: Floats
    sessions: Floats  # how many needed each tool

    def __post_init__(self) -> None:
        # Stored by column, a large matrix meets one vector in half the time.
        for name in ("openings", "centroids", "head_weights"):
            object.__setattr__(self, name, np.asfortranarray(getattr(self, name)))


def history_evidence(
    memory: Memory, columns: Ints, catalog: IndexedCatalog, messages: Sequence[EmbeddedMessage]
) -> Evidence:
    """`columns` gives each tool's column in the memory; one past the last if it has none."""
    vectors = np.array([message.vectors[0] for message in messages]) - memory.centre
    closeness = (memory.openings @ unit(vectors @ memory.projection).T).T
    voters = best(closeness, _VOTERS)
    closeness = closeness[rows_of(voters), voters]
    nearest = closeness.max(axis=1, keepdims=True)

    def by_tool(values: Floats, never_called: float) -> Floats:
        filler = np.full((len(values), 1), never_called, np.float32)
        return np.concatenate([values, filler], axis=1, dtype=np.float32).take(columns, axis=1)

    votes = {
        kind: by_tool(_tally(memory, voters, np.exp(sharpness * (closeness - nearest))), 0)
        for kind, sharpness in _SHARPNESS.items()
    }
    head = log_softmax(vectors @ memory.head_weights.T + memory.head_bias)
    shape = (len(messages), len(catalog))
    return {kind: np.log1p(share / _NO_VOTES) for kind, share in votes.items()} | {
        "similar_to_voted": catalog.likeness_to_best(votes["near_votes"]),
        "centroid": by_tool(unit(vectors) @ memory.centroids.T, 0),
        "head": by_tool(np.maximum(head, _LEAST_HEAD), _LEAST_HEAD),
        "frequency": np.broadcast_to(by_tool(np.log1p(memory.sessions[None]), 0), shape),
        "nearest_opening": np.broadcast_to(nearest, shape),
    }


def uncalled_match(evidence: Evidence) -> Floats:
    """How much of each message is about tools that history never called, from 0 to 1."""
    match = np.exp(evidence["message_match"]) * (evidence["frequency"] == 0)
    return np.asarray(match.sum(axis=1, keepdims=True))


def _tally(memory: Memory, voters: Ints, weights: Floats) -> Floats:
    """The weighted share of each message's voters that needed each tool."""
    width = len(memory.sessions) + 1
    ballots = memory.calls[voters] + (rows_of(voters) * width)[:, :, None]
    shares = np.repeat(weights / weights.sum(axis=1, keepdims=True), ballots.shape[2])
    tally = np.bincount(ballots.ravel(), shares, len(voters) * width)
    return tally.reshape(-1, width)[:, :-1].astype(np.float32)
