"""Fits the memory from which history's evidence is read."""

import numpy as np

from smart_router.routing.arrays import Floats, Ints, padded, unit
from smart_router.routing.scoring.memory import Memory
from smart_router_operator.training.examples import Examples

_PROJECTED_DIMENSIONS = 128
_MAX_BALLOT = 24  # tools that one past session can vote for
_HEAD_TEMPERATURE = 4.0


def remember(examples: Examples) -> tuple[Memory, Ints]:
    """Also returns the positions, in the catalogue, of the memory's columns."""
    called = np.flatnonzero(examples.needed.any(axis=0))
    needed = examples.needed[:, called].astype(np.float32)
    centre, projection = main_directions(examples.vectors)
    vectors = examples.vectors - centre
    sessions, sums = needed.sum(axis=0), needed.T @ vectors
    head_weights, head_bias = _linear_head(vectors, needed, sums)
    ballots = [np.flatnonzero(row)[:_MAX_BALLOT].tolist() for row in needed]
    memory = Memory(
        centre=centre,
        projection=projection,
        openings=unit(vectors @ projection),
        calls=padded(ballots, fill=len(called)),
        centroids=unit(sums),
        head_weights=head_weights,
        head_bias=head_bias,
        sessions=sessions,
    )
    return memory, called


def main_directions(vectors: Floats) -> tuple[Floats, Floats]:
    """The vectors' centre, and the projection that keeps most of how they differ."""
    centre = vectors.mean(axis=0)
    directions = np.linalg.eigh((vectors - centre).T @ (vectors - centre)).eigenvectors
    return centre, np.ascontiguousarray(directions[:, -_PROJECTED_DIMENSIONS:])


def _linear_head(vectors: Floats, needed: Floats, sums: Floats) -> tuple[Floats, Floats]:
    """Linear discriminant analysis, shrunk so that it holds up on a few examples a tool."""
    sessions = needed.sum(axis=0)
    pairs, dimensions = max(float(sessions.sum()), 1), vectors.shape[1]
    means = sums / (sessions[:, None] + 1)
    spread = ((vectors.T * needed.sum(axis=1)) @ vectors - means.T @ sums) / pairs
    shrinkage = (0.5 + dimensions / len(vectors)) * np.trace(spread) / dimensions + 1e-6
    weights = np.linalg.solve(spread + shrinkage * np.eye(dimensions), means.T).T
    bias = -(weights * means).sum(axis=1) / 2
    return (
        (weights / _HEAD_TEMPERATURE).astype(np.float32),
        (bias / _HEAD_TEMPERATURE + np.log(sessions)).astype(np.float32),
    )
