"""Parses and writes request bodies, without doing either again for the same tools. No I/O.

The tools are most of a request, and an agent sends the same bytes for them every time. So those
bytes are looked for, and only the rest is parsed. Open requests then share one copy of them too.
"""

import json
import re
import secrets
from itertools import islice
from typing import Any, NamedTuple

from cachetools import LRUCache
from pydantic_core import from_json

from smart_router.dialects.base import Json, SharedTools
from smart_router.limits import MIB

_TOOLS_KEY = re.compile(r'"tools"\s*:\s*')
_MOST_PLACES_TRIED = 8  # a message may hold the same key
_MOST_KNOWN_BYTES = 4 * MIB
_LEAST_SHARE_BYTES = _MOST_KNOWN_BYTES // 16  # which bounds how many lists are looked for
_SOUGHT_BYTES = 256  # to search for all of a long list costs more than to compare it
_COMPACT = (",", ":")
_STAND_IN = secrets.token_hex()


def dumped(body: Json) -> bytes:
    if not isinstance(tools := body.get("tools"), SharedTools):
        return json.dumps(body, separators=_COMPACT).encode()
    text = json.dumps(body | {"tools": _STAND_IN}, separators=_COMPACT)
    text = text.replace(f'"{_STAND_IN}"', tools.text, 1)  # in steps, to hold one copy fewer
    return text.encode()


class ParsedBody(NamedTuple):
    value: Any
    pieces: list[bytes]  # joined, they are the body as it came


class BodyParser:
    def __init__(self) -> None:
        self._known: LRUCache[bytes, tuple[bytes, object]] = LRUCache(
            _MOST_KNOWN_BYTES, getsizeof=lambda known: max(len(known[0]), _LEAST_SHARE_BYTES)
        )

    def parse(self, raw: bytes) -> ParsedBody:
        if len(raw) > _MOST_KNOWN_BYTES:
            # Straight from the bytes, because one emoji makes the decoded text four times as large.
            return ParsedBody(from_json(raw, cache_strings=False), [raw])
        for written in list(self._known):
            start = raw.find(written[:_SOUGHT_BYTES])
            if start < 0 or not raw.startswith(written, start):
                continue
            before, after = raw[:start], raw[start + len(written) :]
            try:
                value = json.loads(b'%s"%s"%s' % (before, _STAND_IN.encode(), after))
            except ValueError:
                continue
            if isinstance(value, dict) and value.get("tools") == _STAND_IN:
                value["tools"] = self._known[written][1]
                return ParsedBody(value, [before, written, after])
        text = raw.decode()
        value = json.loads(text)
        if isinstance(value, dict) and isinstance(tools := value.get("tools"), list) and tools:
            self._learn(text, tools)
        return ParsedBody(value, [raw])

    def _learn(self, text: str, tools: object) -> None:
        for key in islice(_TOOLS_KEY.finditer(text), _MOST_PLACES_TRIED):
            try:
                value, end = json.JSONDecoder().raw_decode(text, key.end())
            except ValueError:
                continue
            if value == tools:
                written = text[key.end() : end].encode()
                self._known[written] = written, tools
                return
