"""The tag that a routed session's call ids carry to the agent and back.

It tells another replica that the session was routed, which session it is, and whether that replica
has worked out the same menu. The provider never sees it. An id is tagged only if it stays valid,
so an agent's saved conversation still works once the proxy is gone.
"""

import re
import secrets
from collections.abc import Iterable
from typing import NamedTuple

from smart_router.protocol import short_hash

NO_NONCE = "00000"
TAG_START = "_sr"
# Agents have saved conversations whose tags have one more letter.
_TAG = rf"{TAG_START}[cd]?([\w-]{{5}})([0-9a-f]{{2}})"
_TAGGED = re.compile(f"(.+){_TAG}", re.ASCII | re.DOTALL)
_TAGGED_IN_JSON = re.compile(rf'("(?:call|toolu)_[\w-]+){_TAG}"'.encode())
_TAG_LENGTH = 10
_LONGEST_IDS = (40, 64)  # in Chat Completions, and in the other APIs
# Some servers insist on a form of their own, such as nine letters. These two forms are free.
_TAGGABLE = re.compile(r"(call|toolu)_[\w-]+", re.ASCII)


class Tag(NamedTuple):
    nonce: str  # tells apart the sessions that open with the same words
    menu: str

    def on(self, call_id: str) -> str:
        return f"{call_id}{TAG_START}{self.nonce}{self.menu}" if has_room(call_id) else call_id


def has_room(call_id: str) -> bool:
    """A conversation may move to another API, so an id stays within every limit that it meets."""
    fits = all(not longest - _TAG_LENGTH < len(call_id) <= longest for longest in _LONGEST_IDS)
    return fits and bool(_TAGGABLE.fullmatch(call_id))


def new_nonce() -> str:
    return secrets.token_urlsafe()[: len(NO_NONCE)]


def menu_check(menu: Iterable[str] | None) -> str:
    return short_hash(" ".join(sorted(menu or ())))[:2]


def untag_all(body: bytes) -> bytes:
    """For a request that is relayed unread."""
    return _TAGGED_IN_JSON.sub(rb'\1"', body)


def untag(call_id: str) -> tuple[str, Tag | None]:
    """The id as the provider gave it, and its tag."""
    if TAG_START in call_id and (found := _TAGGED.fullmatch(call_id)):
        return found[1], Tag(found[2], found[3])
    return call_id, None
