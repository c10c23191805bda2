"""Tells a user's own message from one that a model wrote, such as a summary or a sub-agent's task.

A framework sends those as if a user had, often inside a template. So the start of each line that a
model writes is remembered, and looked for in a message before that is recorded as an opening.
"""

import heapq
import re
from collections.abc import Iterable, Iterator, Sequence

from cachetools import LRUCache

from smart_router.engine.conversation import PASSING_TOOLS, ToolCall

# In characters. The longer a piece is, the less likely a user is to write it by chance.
_ARGUMENT, _PHRASE, _PIECE = 4, 20, 60
_MOST_LINES = 16  # of one reply
_RECENT_SECONDS = 120
# For a summary that we did not see written, as on another replica.
_SAYS_IT_IS_A_SUMMARY = re.compile(
    r"<summary>|(conversation|chat)[ _]summary|continued from a previous conversation"
    r"|summary (so far|of (\w+ ){0,3}(conversation|chat)\b)",
    re.IGNORECASE,
)


class ModelWords:
    def __init__(self) -> None:
        self._recent: LRUCache[str, tuple[str, float]] = LRUCache(1024)  # by whom, and when
        self._lasting: LRUCache[int, bool] = LRUCache(20_000)  # hashes of whole pieces

    def note(self, agent: str, text: str, calls: Sequence[ToolCall], now: float) -> None:
        for piece in [*_pieces([text], _PHRASE), *_pieces(_arguments(calls), _ARGUMENT)]:
            self._recent[piece] = agent, now
            if len(piece) == _PIECE:
                self._lasting[hash(piece)] = True

    def note_results(self, calls: Sequence[ToolCall]) -> None:
        """A call that has its result starts no sub-agent any more."""
        for piece in _pieces(_arguments(calls), _ARGUMENT):
            self._recent.pop(piece, None)

    def are_in(self, message: str, agent: str, now: float) -> bool:
        def is_quoted(piece: str, writer: str, time: float) -> bool:
            # An agent's own users often write a word that it has just used in a call.
            is_telling = writer != agent or len(piece) >= _PHRASE or piece == message.strip()
            return is_telling and time > now - _RECENT_SECONDS

        pieces = (message[at : at + _PIECE] for at in range(len(message) - _PIECE + 1))
        return (
            bool(_SAYS_IT_IS_A_SUMMARY.search(message))
            or any(is_quoted(p, *self._recent[p]) for p in list(self._recent) if p in message)
            or any(hash(piece) in self._lasting for piece in pieces)
        )


def _pieces(texts: Iterable[str], shortest: int) -> list[str]:
    lines = (line.strip() for text in texts for line in text.splitlines())
    longest = heapq.nlargest(_MOST_LINES, lines, key=len)
    return [line[:_PIECE] for line in longest if len(line) >= shortest]


def _arguments(calls: Sequence[ToolCall]) -> Iterator[str]:
    """Every text in them, at any depth. An agent that takes over gets the user's own message."""
    values = [call.parsed() for call in calls if not call.name.startswith(PASSING_TOOLS)]
    for value in values:
        if isinstance(value, dict | list):
            values += value.values() if isinstance(value, dict) else value
        elif isinstance(value, str):
            yield value
