"""Array types, and the few operations that several parts of routing need."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating[Any]]
Ints = NDArray[np.integer[Any]]
Flags = NDArray[np.bool_]


def unit(vectors: Floats) -> Floats:
    lengths = np.sqrt((vectors * vectors).sum(axis=-1, keepdims=True))
    scaled: Floats = vectors / np.maximum(lengths, 1e-9)
    return scaled


def log_softmax(scores: Floats) -> Floats:
    shifted = scores - scores.max(axis=-1, keepdims=True)
    shares: Floats = shifted - np.log(np.exp(shifted).sum(axis=-1, keepdims=True))
    return shares


def sigmoid(logits: Floats) -> Floats:
    chances: Floats = 1 / (1 + np.exp(-np.maximum(logits, -40)))
    return chances


def best(scores: Floats, count: int) -> Ints:
    """The positions of each row's `count` highest scores, in no order."""
    count = min(count, scores.shape[-1])
    return np.argpartition(scores, -count, axis=-1)[..., -count:]


def rows_of(matrix: NDArray[Any]) -> Ints:
    """A column of row numbers, for `matrix[rows_of(matrix), positions]`."""
    return np.arange(len(matrix))[:, None]


def padded(rows: list[list[int]], fill: int) -> Ints:
    """Ragged rows as a matrix that is at least one column wide."""
    matrix = np.full((len(rows), max([1, *map(len, rows)])), fill, np.int32)
    for number, row in enumerate(rows):
        matrix[number, : len(row)] = row
    return matrix
