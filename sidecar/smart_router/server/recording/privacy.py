"""Applies `history.text` and `history.redact` to each part, and keys its owner."""

import logging
import math
import re
import time

from cachetools import LRUCache

from smart_router.errors import InputError
from smart_router.protocol import HistoryText, Session
from smart_router.secret import app_secret
from smart_router.session.key import SessionKey, with_keyed_owner
from smart_router.storage.redaction import SlowPatternError, compile_pattern, redacted
from smart_router.storage.rollout import Rollout

log = logging.getLogger(__name__)

_MOST_FIRSTS = 20_000
_PAUSE_SECONDS = 600  # after a slow pattern, which would otherwise hold up decisions again


class Privacy:
    def __init__(self) -> None:
        self._secret = app_secret()
        self._text: HistoryText = "none"
        self._sources: list[str] = []
        self._patterns: list[re.Pattern[str]] = []
        self._problem = ""
        self._textless_until = 0.0
        self._firsts: LRUCache[int, int] = LRUCache(_MOST_FIRSTS)

    @property
    def problem(self) -> str | None:
        return self._problem if time.monotonic() < self._textless_until else None

    def follow(self, rollout: Rollout) -> None:
        self._text = rollout.history_text
        if rollout.redact != self._sources:
            self._sources, self._textless_until = rollout.redact, 0
            try:
                self._patterns = list(map(compile_pattern, rollout.redact))
            except InputError as error:
                self._store_no_text(error, math.inf)

    def storable(self, part: Session) -> Session:
        part = with_keyed_owner(part, self._secret)
        if not self.problem and (self._text != "opening" or self._holds_the_opening(part)):
            try:
                return redacted(part, self._text, self._patterns)
            except SlowPatternError as error:
                self._store_no_text(error, _PAUSE_SECONDS)
        return redacted(part, "none")

    def _holds_the_opening(self, part: Session) -> bool:
        """It is its agent's first part, and no other agent's began with other words."""
        if not part.turns:
            return False
        key = SessionKey.of(part)
        if not self._is_first(key, part.part or time.monotonic_ns()) or not part.opening:
            return False
        return self._is_first((key.owner, key.birth, key.id), part.opening)

    def _is_first(self, group: object, member: object) -> bool:
        return self._firsts.setdefault(hash(group), hash(member)) == hash(member)

    def _store_no_text(self, error: InputError, seconds: float) -> None:
        self._problem = f"no message is being stored, because {error}; correct history.redact"
        self._textless_until = time.monotonic() + seconds
        log.error("%s", self._problem)
