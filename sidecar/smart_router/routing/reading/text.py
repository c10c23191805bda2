"""Words and clauses."""

import re
from collections.abc import Callable
from functools import lru_cache

from Stemmer import Stemmer

# What a hosted judge is shown of a long message: both ends, where the request usually is.
_MAX_CHARS = 1200
_MAX_CLAUSES = 8
_MIN_CLAUSE_WORDS = 4
_LONGEST_WORD = 40  # which bounds the cache of stems

# It opens with a letter, not a look-behind, which lets the search skip ahead.
_CAMEL_HUMP = re.compile(r"[A-Z](?:(?<=[a-z0-9].)|(?<=[A-Z].)(?=[a-z]{2}))")
# A run of letters, or one character of the scripts that are written without spaces.
_WORD = re.compile(r"[\u3040-\u30ff\u3400-\u9fff]|[^\W\d_\u3040-\u30ff\u3400-\u9fff]{2,}")
_PLAIN_WORD = re.compile(r"(?<![\w@./-])[^\W\d_]{2,40}(?![\w@/-])")  # no ids, paths or addresses
_SHORT_WORD = 3  # letters
_WEAK_VOTE, _ACCENTED_VOTE = 0.4, 1.5
CLAUSE_BREAK = re.compile(
    r"(?<=[.!?;])\s+|(?<=[。！？；\n])"
    r"|,\s+(?=(?:and|then|also|as well as)\b)|\s(?=and (?:then|also)\b)"
)
_FILLER_TEXT = """
    a about also am an and any are as at be been but by can could did do does for from had has have
    how i if in into is it its just like ll me my need of on or our please re should so some that
    the their them then there these they this those to us ve want was we were what when where which
    who will with would you your
"""
_SMALL_TALK_TEXT = """
    afternoon anybody anyone assist assistance bonjour day doing evening going good got greetings
    hallo hello help here hey hi hiya hola howdy morning ok okay question quick something thank
    thanks today up yes yo
"""
_FILLER = frozenset(_FILLER_TEXT.split())
_SMALL_TALK = _FILLER | frozenset(_SMALL_TALK_TEXT.split())


def words(text: str) -> list[str]:
    """Lower-case words, with identifiers taken apart."""
    return _WORD.findall(_CAMEL_HUMP.sub(lambda hump: f" {hump[0]}", text).lower())


def terms(text: str) -> list[str]:
    """The stems that keyword search matches on."""
    return [_stem(word[:_LONGEST_WORD]) for word in words(text) if word not in _FILLER]


@lru_cache(maxsize=1 << 14)
def _stem(word: str) -> str:
    # A stemmer is cheap to make, and threads must not share one.
    return str(Stemmer("english", 0).stemWord(word))


def filler_share(text: str) -> float:
    """How much of it is small words such as "the", of which prose is full and a log is not."""
    pieces = text.lower().split()
    return sum(piece in _FILLER for piece in pieces) / max(len(pieces), 1)


def shorten(message: str) -> str:
    if len(message) > _MAX_CHARS:
        message = f"{message[: _MAX_CHARS // 2]}\n{message[-_MAX_CHARS // 2 :]}"
    return message.strip()


def clauses(message: str) -> list[str]:
    """The parts that may each ask for a different tool. Never empty."""
    parts: list[str] = []
    for piece in CLAUSE_BREAK.split(message):
        if parts and min(len(parts[-1].split()), len(piece.split())) < _MIN_CLAUSE_WORDS:
            parts[-1] = f"{parts[-1]} {piece.strip()}"
        else:
            parts.append(piece.strip())
    per_clause = -(-len(parts) // _MAX_CLAUSES)
    return [" ".join(parts[at : at + per_clause]) for at in range(0, len(parts), per_clause)]


def asks_for_something(message: str) -> bool:
    """False for a greeting or an empty message."""
    return not _SMALL_TALK.issuperset(words(message))


def is_english(text: str, is_in_vocabulary: Callable[[str], bool]) -> bool:
    """Each word votes, by whether an English vocabulary has it whole.

    A name says little, since it is rare in any language. A vocabulary also has most short words of
    other languages, so those count against English unless they are its own small words.
    """
    votes = 0.0
    for place, word in enumerate(_PLAIN_WORD.findall(text.lower() if text.isupper() else text)):
        lower = word.lower()
        weight = _WEAK_VOTE if place and word != lower else 1
        if lower in _SMALL_TALK:
            votes += 1
        elif not word.isascii():
            votes -= _ACCENTED_VOTE * weight
        elif not is_in_vocabulary(lower):
            votes -= weight
        else:
            votes += weight if len(word) > _SHORT_WORD else -_WEAK_VOTE * weight
    return votes >= 0
