"""Who a session is.

An id alone is not enough. Two users may each have a session "1", and one user may delete a session
and make it again. So a key also holds a hash of the owner and a mark of the session's birth. Both
are empty in what does not know them, such as a log from another program.

That hash has no key, so that every replica draws the same arm, and a user's id could be found from
it by trying. So a sidecar never stores it.
"""

import hmac
import re
from typing import NamedTuple, Self

from smart_router.protocol import RouteRequest, Session, short_hash

_RANDOM_ID = re.compile(r"[0-9a-f]{16}|[0-9a-f]{8}-[0-9a-f]{4}-[0-9a-f]{4}", re.IGNORECASE)
_RANDOM_BIRTH = re.compile(r"[0-9a-f]{8}")  # as the plugin makes it


def keyed_hash(secret: str, *parts: str) -> str:
    """Without the secret, nobody who reads the history can test a guess at the parts."""
    text = "\0".join(parts).encode(errors="replace")
    return hmac.digest(secret.encode(errors="replace"), text, "sha256").hex()[:16]


def owner_of(user_id: str) -> str:
    return short_hash(user_id) if user_id else ""


def has_unique_id(session: Session) -> bool:
    """Whether no other user has a session with this id, so that its owner adds nothing."""
    return bool(_RANDOM_ID.search(session.root_id))


def with_keyed_owner(part: Session, secret: str) -> Session:
    """Replicas may have different keys, so the keyed owner only leads an outcome to its session.

    The id and the birth must then tell sessions apart by themselves.
    """
    if not part.owner:
        return part
    birth, is_outcome = part.birth, not (part.turns or part.rehearsals or part.birth)
    if not (is_outcome or has_unique_id(part) or _RANDOM_BIRTH.fullmatch(birth)):
        birth = keyed_hash(secret, part.owner, birth)
    keyed = f"{keyed_hash(secret)[:8]}-{keyed_hash(secret, 'owner', part.owner)}"
    return part.model_copy(update={"owner": "", "keyed_owner": keyed, "birth": birth})


def have_one_owner(one: Session, other: Session) -> bool | None:
    """None if that cannot be told, as when two keys were used."""
    if one.owner and other.owner:
        return one.owner == other.owner
    key, other_key = (each.keyed_owner.partition("-")[0] for each in (one, other))
    return one.keyed_owner == other.keyed_owner if key and key == other_key else None


class SessionKey(NamedTuple):
    """One agent's part in one session."""

    owner: str
    birth: str
    id: str
    agent: str

    @classmethod
    def of(cls, source: Session | RouteRequest) -> Self:
        if isinstance(source, Session):
            return cls(source.owner, source.birth, source.id, source.agent)
        return cls(source.user, source.birth, source.session, source.agent)

    def digest(self) -> str:
        """Of one size, however long the names that callers send."""
        return short_hash(repr(tuple(self)))


def root_key(source: Session | RouteRequest) -> str:
    """What a session shares with its sub-agents: they have one arm, and are judged as one."""
    key = SessionKey.of(source)
    # A log may have given a recorded session its owner, and not given its sub-agents theirs.
    owner = "" if isinstance(source, Session) and source.keyed_owner else key.owner
    return "/".join(filter(None, (owner, key.birth, source.root or key.id)))
