"""The evidence that needs no history: one number for each (message, tool) and kind."""

from collections.abc import Sequence
from typing import TypeVar, cast

import numpy as np

from smart_router.routing.arrays import Flags, Floats, log_softmax, rows_of
from smart_router.routing.catalog.index import IndexedCatalog
from smart_router.routing.reading.message import EmbeddedMessage

Evidence = dict[str, Floats]
_Rows = TypeVar("_Rows", Floats, Flags)

# How cosine and BM25 add up to a tool's share of a text.
_SIMILARITY_WEIGHT = 15.0
_KEYWORD_WEIGHT = 1.0
_FAINT_LINK = 0.005


def best_of_parts(values: _Rows, messages: Sequence[EmbeddedMessage]) -> _Rows:
    """From a row for each of the messages' `parts` to one for each message."""
    if len(values) == len(messages):
        return values
    starts = np.cumsum([0, *(len(message.parts()) for message in messages[:-1])])
    return cast(_Rows, np.maximum.reduceat(values, starts))


def catalog_evidence(catalog: IndexedCatalog, messages: Sequence[EmbeddedMessage]) -> Evidence:
    texts = [text for message in messages for text in message.texts]
    vectors = np.concatenate([message.vectors for message in messages])
    ends = np.cumsum([len(message.texts) for message in messages]).tolist()
    wholes = [0, *ends[:-1]]

    def best_clause(values: Floats) -> Floats:
        return np.array([values[a:b].max(axis=0) for a, b in zip(wholes, ends, strict=True)])

    similarity = catalog.similarity(vectors)
    keywords = catalog.keywords.scores(texts)
    share = log_softmax(_SIMILARITY_WEIGHT * similarity + _KEYWORD_WEIGHT * keywords)
    clause_share = best_clause(share)
    match = np.exp(clause_share)
    return {
        "similarity": similarity[wholes],
        "keywords": np.log1p(keywords[wholes]),
        "message_match": share[wholes],
        "clause_match": clause_share,
        "rank": _log_rank(clause_share + share[wholes]),
        "upstream": np.log1p(catalog.upstream(match) / _FAINT_LINK),
        "similar_tools": catalog.likeness_to_best(match),
        "catalog_size": np.broadcast_to(np.float32(np.log(len(catalog))), match.shape),
    }


def upstream_chance(evidence: Evidence) -> Floats:
    return np.asarray(np.expm1(evidence["upstream"]) * _FAINT_LINK)


def _log_rank(scores: Floats) -> Floats:
    """0 for the best tool, falling as the logarithm of the rank."""
    ranks = np.empty_like(scores)
    ladder = -np.log(np.arange(scores.shape[1], 0, -1, dtype=np.float32))
    ranks[rows_of(scores), scores.argsort(axis=1)] = ladder
    return ranks
