"""Finds the tools that a message calls by name."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable

_RUN = re.compile(r"[a-z0-9_]+")
_PLAIN_WORD = re.compile(r"[A-Za-z][a-z]*")
_WHOLE = r"(?<![A-Za-z0-9_]){}(?![A-Za-z0-9_])"
# How people show that they mean the tool `search`, and not the verb.
_AS_A_NAME = (
    r"(?:\b(?:use|using|call|run|invoke|try|via|with|tool)\s+(?:the\s+)?|[`'\"“‘@]){0}\b"
    r"|\b{0}(?:\(|\s+(?:tool|function|command|plugin)\b)"
)


class NameFinder:
    """A name such as `get_order` counts wherever it stands, and so does a word that only one tool
    uses. A name that is an everyday word counts where the message treats it as a name.
    """

    def __init__(self, names: Iterable[str], is_distinctive: Callable[[str], bool]) -> None:
        self._is_distinctive = is_distinctive
        # Only names whose longest part occurs are searched for, since a message can be very long.
        self._by_part: dict[str, list[str]] = defaultdict(list)
        for name in names:
            self._by_part[max(_RUN.findall(name.lower()), key=len, default="")].append(name)

    def named_in(self, text: str) -> list[str]:
        parts = self._by_part.keys() & {"", *_RUN.findall(text.lower())}
        return [name for part in parts for name in self._by_part[part] if self._occurs(name, text)]

    def _occurs(self, name: str, text: str) -> bool:
        escaped = re.escape(name)
        if not _PLAIN_WORD.fullmatch(name):
            return bool(re.search(_WHOLE.format(escaped), text, re.IGNORECASE))
        if self._is_distinctive(name) and re.search(_WHOLE.format(escaped), text):
            return True
        return bool(re.search(_AS_A_NAME.format(escaped), text, re.IGNORECASE))
