"""A user's message, and which parts of it are embedded.

A short message is read whole, clause by clause. A long one, or one with many lines or numbers, is
usually a request beside something pasted, such as a log. Lines that repeat the same words are read
once, and that often leaves little enough to read it all. Otherwise the passages that sound most
like a request are read, and the rest are reported as unread.
"""

import re
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from smart_router.routing.arrays import Floats, unit
from smart_router.routing.reading.text import (
    CLAUSE_BREAK,
    asks_for_something,
    clauses,
    filler_share,
)

_SHORT_CHARS, _LONG_CHARS = 300, 1200
# Between those two lengths, either of these shows that something was pasted.
_MANY_LINES, _MANY_DIGITS = 5, 0.1
_PASSAGE_CHARS = 240  # about what the embedder reads of a log
# These bound the time that embedding takes.
_MOST_PASSAGES = 16
_MOST_CHARS = 2000
_MOST_UNREAD = 256  # more are joined, which bounds the time of the keyword search

_WINDOW = re.compile(rf"\S.{{0,{_PASSAGE_CHARS - 1}}}(?!\S)|\S{{{_PASSAGE_CHARS}}}", re.DOTALL)
_BREAK = re.compile(rf"{CLAUSE_BREAK.pattern}|\s(?=\S{{0,12}}\d\d:\d\d:\d\d)")  # or a timestamp
_ID_CHARS, _DIGITS = 8, re.compile(r"\d\d")
_WORD_WITHOUT_DIGITS = re.compile(r"\b[^\W\d]+\b")
_ASKING = re.compile(r"\b(?:please|you|i|me|my|we|us|our)\b|\?", re.IGNORECASE)
# If this share of its history is in languages that the embedder does not know, a router has been
# validated on such messages, and may prune them.
_USUAL_FOREIGN_SHARE = 0.25


class Passages(NamedTuple):
    passages: list[str]  # never empty
    unread: list[str]
    pasted: bool  # the passages are not the clauses of one request


@dataclass(frozen=True)
class EmbeddedMessage:
    """The whole message comes first. Its clauses follow, if it has several."""

    texts: list[str]
    vectors: Floats
    readable: bool = True  # the embedder knows its language
    original: str = ""  # all that the user wrote
    unread: list[str] = field(default_factory=list)  # passages of a long one, never embedded
    pasted: bool = False  # it holds a log or a document beside the request

    @classmethod
    def of(
        cls, original: str, reading: Passages, vectors: Floats, readable: bool
    ) -> "EmbeddedMessage":
        """The whole is the mean of its clauses: it ranks as well, for half the embedding time."""
        texts = reading.passages
        if len(texts) > 1:
            whole = unit(np.array([len(text) for text in texts], np.float32) @ vectors)
            texts, vectors = [" ".join(texts), *texts], np.vstack([whole, vectors])
        return cls(texts, vectors, readable, original, reading.unread, reading.pasted)

    @property
    def meaning(self) -> Floats:
        """The vector of the whole, or zeros if it is blank."""
        return np.asarray(self.vectors[0] * bool(self.texts[0]))

    def parts(self) -> list["EmbeddedMessage"]:
        """What to score. In the mean of pasted text a request would drown, so each such
        passage is scored as a message of its own."""
        if not self.pasted or len(self.texts) == 1:
            return [self]
        return [
            EmbeddedMessage([self.texts[at]], self.vectors[[at]])
            for at in range(1, len(self.texts))
        ]

    def is_obscure(self, foreign_share: float) -> bool:
        """Whether it may hold a request that the judges cannot see."""
        return bool(self.unread) or (not self.readable and foreign_share < _USUAL_FOREIGN_SHARE)

    def is_doubtful(self, foreign_share: float) -> bool:
        """Whether it is too little to choose a whole session's menu by."""
        return self.is_obscure(foreign_share) or not asks_for_something(self.texts[0])


def read(message: str) -> Passages:
    if not _holds_pasted_text(message):
        return Passages(clauses(message.strip()), [], pasted=False)
    distinct = _distinct_passages(message)
    kept, room = set(), _MOST_CHARS
    for passage in _likeliest_first(distinct)[:_MOST_PASSAGES]:
        if (room := room - len(passage)) >= 0:
            kept.add(passage)
    unread = [passage for passage in distinct if passage not in kept]
    step = max(-(-len(unread) // _MOST_UNREAD), 1)
    return Passages(
        [passage for passage in distinct if passage in kept] or [""],
        [" ".join(unread[at : at + step]) for at in range(0, len(unread), step)],
        pasted=True,
    )


def _holds_pasted_text(message: str) -> bool:
    if not _SHORT_CHARS < len(message) <= _LONG_CHARS:
        return len(message) > _LONG_CHARS
    digits = sum(map(str.isdigit, message)) / len(message)
    return message.count("\n") + 1 >= _MANY_LINES or digits >= _MANY_DIGITS


def _distinct_passages(message: str) -> list[str]:
    """Of passages that differ only in their numbers and ids, the first."""
    first: dict[frozenset[str], str] = {}
    for piece in _BREAK.split(message):
        for passage in _WINDOW.findall(piece):
            if words := frozenset(_WORD_WITHOUT_DIGITS.findall(passage)):
                first.setdefault(words, passage)
    return list(dict.fromkeys(map(_without_ids, first.values())))


def _without_ids(passage: str) -> str:
    """Timestamps, hashes and the like take most of the embedder's time, and blur the meaning."""
    pieces = passage.split()
    kept = [piece for piece in pieces if len(piece) < _ID_CHARS or not _DIGITS.search(piece)]
    return " ".join(kept or pieces)


def _likeliest_first(passages: list[str]) -> list[str]:
    """A request usually stands at one end, speaks of me and you, and is plain prose."""
    ends = {*passages[:2], *passages[-2:]}

    def likelihood(passage: str) -> float:
        return 2 * (passage in ends) + bool(_ASKING.search(passage)) + filler_share(passage)

    return sorted(passages, key=likelihood, reverse=True)
