"""The result cache's memory: bounded, per user, and with no knowledge of ADK."""

import copy
import json
import re
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from cachetools import LRUCache
from pydantic import BaseModel
from pydantic_core import to_json

from smart_router.protocol import short_hash

_ENTRY_OVERHEAD_BYTES = 1024  # keys and bookkeeping, so that tiny results are bounded too
# Keys are compared in lower case and without underscores.
_ERROR_KEYS = ("error", "errors", "errormessage", "errorcode", "errordetails", "iserror")
_FAILED_STATUS = re.compile(
    "error|failed|failure|timeout|pending|denied|refused|rejected|blocked|forbidden|unauthorized"
    r"|[45]\d\d",
    re.IGNORECASE,
)


class CacheOwner(NamedTuple):
    app: str
    user: str


class Key(NamedTuple):
    scope: CacheOwner
    agent: str
    tool: str
    arguments: str

    @classmethod
    def of(cls, scope: CacheOwner, agent: str, tool: str, arguments: Mapping[str, Any]) -> "Key":
        return cls(scope, agent, tool, json.dumps(arguments, sort_keys=True, default=repr))


class Ticket(NamedTuple):
    """Permission to store the result of a call that is about to run."""

    key: Key
    issued_at: float
    version: object
    expected: str | None  # the digest of the entry that this call checks


class _Entry(NamedTuple):
    ticket: Ticket
    value: Any
    digest: str
    size: int


@dataclass(frozen=True)
class Hit:
    value: Any


def is_failure(result: Any) -> bool:
    """Tools report failure by convention, so this errs towards storing less."""
    if isinstance(result, BaseModel):
        result = dict(result)
    if isinstance(result, str):
        try:
            result = json.loads(result)
        except ValueError:
            return bool(result.lstrip()[:5].lower() == "error")
    if isinstance(result, list):
        return len(result) == 1 and _wraps_failure(result[0])
    if not isinstance(result, Mapping):
        return result is None
    fields = {str(key).lower().replace("_", ""): value for key, value in result.items()}
    return (
        any(fields.get(key) for key in _ERROR_KEYS)
        or fields == {"error": ""}  # str() of an exception with no message
        or any(fields.get(key) is False for key in ("ok", "success"))
        or any(_FAILED_STATUS.fullmatch(str(fields.get(key))) for key in ("status", "statuscode"))
        or (fields.keys() == {"result"} and _wraps_failure(fields["result"]))
    )


def _wraps_failure(only_item: Any) -> bool:
    return only_item is not None and is_failure(only_item)


class StoredResults:
    def __init__(
        self,
        lifetimes: Mapping[str, float],
        most_bytes: float,
        check_every: int,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self.lifetimes = dict(lifetimes)
        self._check_every = check_every
        self._clock = clock
        self._entries: LRUCache[Key, _Entry] = LRUCache(most_bytes, lambda entry: entry.size)
        # A user's reads of a tool are good for as long as the version that they began under.
        self._versions: LRUCache[tuple[CacheOwner, str], object]
        self._versions = LRUCache(most_bytes / _ENTRY_OVERHEAD_BYTES + 1)
        self._hits: Counter[str] = Counter()
        self._lock = threading.Lock()

    def look_up(self, key: Key) -> Hit | Ticket:
        with self._lock:
            now, entry = self._clock(), self._entries.get(key)
            version = self._versions.setdefault((key.scope, key.tool), object())
            oldest = now - self.lifetimes.get(key.tool, 0)
            if not entry or entry.ticket.version is not version or entry.ticket.issued_at <= oldest:
                return Ticket(key, now, version, None)
            self._hits[key.tool] += 1
            if self._check_every and self._hits[key.tool] % self._check_every == 0:
                return Ticket(key, now, version, entry.digest)
        return Hit(copy.deepcopy(entry.value))

    def store(self, ticket: Ticket, result: Any) -> bool:
        """True if the call was a check and found the entry stale, which halves the lifetime."""
        entry, key = _entry_for(ticket, result), ticket.key
        with self._lock:
            is_current = ticket.version is self._versions.get((key.scope, key.tool))
            if not is_current or key.tool not in self.lifetimes:
                return False
            self._entries.pop(key, None)
            if entry and entry.size <= self._entries.maxsize:
                self._entries[key] = entry
            stale = ticket.expected is not None and ticket.expected != (entry and entry.digest)
            if stale:
                self.lifetimes[key.tool] /= 2
            return stale

    def abandon(self, ticket: Ticket) -> None:
        with self._lock:
            self._entries.pop(ticket.key, None)

    def invalidate(self, scope: CacheOwner, tools: Iterable[str]) -> None:
        """Also voids the reads in flight, which may have seen the world before the write."""
        with self._lock:
            for tool in tools:
                self._versions.pop((scope, tool), None)

    def block(self, tool: str) -> None:
        with self._lock:
            self.lifetimes.pop(tool, None)


def _entry_for(ticket: Ticket, result: Any) -> _Entry | None:
    if is_failure(result) or not isinstance(result, dict | list | str | int | float | BaseModel):
        return None
    try:
        value = copy.deepcopy(result)
        text = to_json(value).decode()
    except (TypeError, ValueError):  # it holds something live, such as a connection
        return None
    size = len(text) + len(ticket.key.arguments) + _ENTRY_OVERHEAD_BYTES
    return _Entry(ticket, value, short_hash(text), size)
