"""Translates each model API to and from the engine's types. It decides nothing, and does no I/O.

To add an API, write a `JsonDialect` and list it here. Nothing here is public API.
"""

from typing import NamedTuple

from smart_router.dialects.base import JsonDialect
from smart_router.dialects.chat import ChatDialect
from smart_router.dialects.gemini import GeminiDialect
from smart_router.dialects.messages import MessagesDialect
from smart_router.dialects.responses import ResponsesDialect

__all__: list[str] = []

CHAT, RESPONSES = ChatDialect(), ResponsesDialect()
MESSAGES, GEMINI = MessagesDialect(), GeminiDialect()
DIALECTS = {dialect.name: dialect for dialect in (CHAT, RESPONSES, MESSAGES, GEMINI)}


class Endpoint(NamedTuple):
    dialect: JsonDialect
    model: str  # where the path names it
    generates: bool  # if not, it only carries a conversation, to count or to compact it


def endpoint_of(path: str) -> Endpoint | None:
    for dialect in DIALECTS.values():
        for pattern, generates in (dialect.other_paths, False), (dialect.paths, True):
            if found := pattern and pattern.search(path):
                return Endpoint(dialect, found.groupdict().get("model") or "", generates)
    return None
