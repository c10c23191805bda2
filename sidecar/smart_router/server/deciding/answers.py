"""What recent sessions were told, so that asking again gets the same answer. No I/O.

A front end keeps each decision for longer than this process lives. This covers a retry.
"""

from cachetools import LRUCache

from smart_router.limits import MIB
from smart_router.protocol import Reason, RouteReply, RouteRequest, short_hash
from smart_router.server.deciding.policy import Policy
from smart_router.session.key import SessionKey

Key = tuple[str, str, str]

_CAPACITY_BYTES = 4 * MIB
_BYTES_PER_REPLY = 2048
_BYTES_PER_NAME = 8  # the text is the catalogue's


class Answers:
    def __init__(self) -> None:
        self._given: LRUCache[Key, RouteReply] = LRUCache(_CAPACITY_BYTES, _size)

    def keep(self, key: Key, reply: RouteReply) -> None:
        if not reply.undecided and reply.reason is not Reason.DISABLED:
            self._given[key] = reply

    def recall(self, key: Key) -> RouteReply | None:
        return self._given.get(key)

    def review(self, policy: Policy) -> None:
        for key, reply in list(self._given.items()):
            self._given[key] = policy.reviewed(reply)


def key_of(request: RouteRequest, *, by_message: bool) -> Key:
    """A menu holds only for the tools that it was chosen from.

    Behind a front end, two callers may give the same session id, and must not share an answer.
    Other programs rely on us to keep a session's menu, whatever its next message says.
    """
    message = short_hash(request.message) if by_message else ""
    return SessionKey.of(request).digest(), request.catalog, message


def _size(reply: RouteReply) -> int:
    names = len(reply.menu or ()) + len(reply.hand_over) + len(reply.listed or ())
    return _BYTES_PER_REPLY + _BYTES_PER_NAME * names
