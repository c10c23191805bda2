"""What routing reads from an agent's instruction."""

import calendar
import re
from collections.abc import Collection
from itertools import islice

from smart_router.protocol import CHARS_PER_TOKEN, Instruction, short_hash

_WORDS_READ = 64  # an instruction says who the agent is first, and what varies comes later
_CALENDAR = (*calendar.day_name, *calendar.day_abbr, *calendar.month_name, *calendar.month_abbr)
_OF_A_DATE = {word.lower() for word in _CALENDAR} | {"am", "pm", "at"}
_WORD = re.compile(r"[\w@+-]+(?:\.[\w@+-]+)*")
_ID_OR_ZONE = re.compile(r"[\d@]|^[A-Z]{2,3}T$")
_NAME = re.compile(r"\w(?:[\w.-]*\w)?")
_EVERYDAY_WORD = re.compile(r"[A-Za-z][a-z]*|[A-Z]+|\d+")
# How a writer shows that a word such as `search` means the tool, and not the verb.
_MARKED_AS_A_NAME = re.compile(r"(?i:\b(?:call|use|run|invoke)\s+(?:the\s+)?|`)(\w+)")


def faint_digest(instruction: str) -> str:
    """Of an instruction's opening, less whatever looks like a date, a time, an id or an address.

    Logs and routers must match it where no key is at hand. So it is only one byte: enough to tell
    an app's few instructions apart, and too little to confirm a guess at a secret in one.
    """
    words = (found[0] for found in _WORD.finditer(instruction[: _WORDS_READ * 32]))
    steady = (w for w in words if w.lower() not in _OF_A_DATE and not _ID_OR_ZONE.search(w))
    return short_hash(" ".join(islice(steady, _WORDS_READ)))[:2]


def read_instruction(text: str, tools: Collection[str] | None) -> Instruction:
    """A log may not list the agent's `tools`. Then every word that may be a name is kept."""
    names = {word for word in set(_NAME.findall(text)) if not _EVERYDAY_WORD.fullmatch(word)}
    names.update(_MARKED_AS_A_NAME.findall(text))
    return Instruction(
        digest=faint_digest(text),
        tokens=round(len(text) / CHARS_PER_TOKEN),
        names=sorted(names if tools is None else names.intersection(tools)),
    )
