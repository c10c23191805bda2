"""BM25 over a catalogue."""

import copy
from collections import Counter
from collections.abc import Sequence
from functools import cache
from itertools import chain
from typing import Self

import numpy as np

from smart_router.routing.arrays import Floats, Ints
from smart_router.routing.reading.text import terms

_SATURATION = 1.2
_LENGTH_PENALTY = 0.75


class KeywordIndex:
    def __init__(self, documents: Sequence[str]) -> None:
        self._size = len(documents)
        self._term_numbers: dict[str, int] = {}
        terms_of = cache(terms)  # most words recur, and taking them apart is the slow step
        postings = [
            (self._term_numbers.setdefault(term, len(self._term_numbers)), document, count)
            for document, text in enumerate(documents)
            for term, count in Counter(chain.from_iterable(map(terms_of, text.split()))).items()
        ]
        table = np.array(postings, np.int32).reshape(-1, 3)
        term, document, count = table[np.argsort(table[:, 0], kind="stable")].T
        spread = np.bincount(term)
        length = np.bincount(document, count, self._size)
        rarity = np.log1p((self._size - spread + 0.5) / (spread + 0.5))
        damping = 1 - _LENGTH_PENALTY + _LENGTH_PENALTY * length / max(length.mean(), 1)
        weight = (
            rarity[term] * count * (_SATURATION + 1) / (count + _SATURATION * damping[document])
        )
        # In units of the rarest word's weight, so that catalogues of any size score alike.
        self._weights = (weight / np.log1p(self._size)).astype(np.float32)
        rarities = np.bincount(document, rarity[term], self._size)
        self._shares = (rarity[term] / rarities[document]).astype(np.float32)
        self._documents = document.astype(np.intp)
        self._starts = [0, *np.cumsum(spread).tolist()]
        self._shown: Ints | slice = slice(None)

    def subset(self, positions: Ints) -> Self:
        """Scores only these documents. Words stay as rare as they are in all of them."""
        part = copy.copy(self)
        part._shown = np.arange(self._size)[self._shown][positions]
        return part

    def scores(self, queries: Sequence[str]) -> Floats:
        return self._summed(queries, self._weights)

    def coverage(self, queries: Sequence[str]) -> Floats:
        """The share of each document's words that a query has. Rare words count for more."""
        return self._summed(queries, self._shares)

    def is_in_one_document(self, word: str) -> bool:
        numbers = [self._term_numbers[term] for term in terms(word) if term in self._term_numbers]
        return any(self._starts[number + 1] - self._starts[number] == 1 for number in numbers)

    def _summed(self, queries: Sequence[str], weights: Floats) -> Floats:
        scores = np.zeros((len(queries), self._size), np.float32)
        for row, query in zip(scores, queries, strict=True):
            for term in dict.fromkeys(terms(query)):
                if (number := self._term_numbers.get(term)) is not None:
                    span = slice(self._starts[number], self._starts[number + 1])
                    row[self._documents[span]] += weights[span]
        return scores[:, self._shown]
