"""The history format: JSON Lines, plain or gzip, a line being a `Session` or a part of one."""

import gc
import gzip
import io
import json
import re
import sys
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from functools import lru_cache

from pydantic import ValidationError

from smart_router.errors import InputError, first_problem
from smart_router.protocol import Arm, Call, Reason, Session, TopUp, Turn
from smart_router.session.key import SessionKey
from smart_router.storage.outcomes import attach_outcomes, is_late_outcome, latest_outcome
from smart_router.storage.store import Keys

FORMAT_VERSION = 1
GZIP_MARK = b"\x1f\x8b"

# On every line, so that files can be joined and split. Users' own lines go without.
_VERSION_KEY = "historyFormat"
_VERSION = re.compile(rf'{{"{_VERSION_KEY}": ?(\d{{1,9}})')
_UNDATED = datetime.max.replace(tzinfo=UTC)


def day_prefix(prefix: str, time: datetime) -> str:
    return f"{prefix}{time.astimezone(UTC):%Y-%m-%d}/"


def history_key(keys: Keys, now: datetime, name: str) -> str:
    return f"{day_prefix(keys.history, now)}{name}.jsonl.gz"


def encode(sessions: Iterable[Session]) -> bytes:
    """The same sessions give the same bytes."""
    packed = io.BytesIO()
    with gzip.GzipFile(fileobj=packed, mode="wb", compresslevel=6, mtime=0) as file:
        for session in sessions:
            file.write(_line(session))
    return packed.getvalue()


def _line(session: Session) -> bytes:
    fields = {_VERSION_KEY: FORMAT_VERSION, **session.model_dump(exclude_defaults=True)}
    if session.menu is not None:
        fields["pruned"] = session.pruned  # left out, it would be inferred
    text = json.dumps(
        fields, ensure_ascii=False, separators=(",", ":"), default=lambda time: time.isoformat()
    )
    return text.encode() + b"\n"


def decode(data: bytes, label: str) -> list[Session]:
    """Reads what `encode` wrote. Users' files go through the operator's readers."""
    try:
        lines = (gzip.decompress(data) if data.startswith(GZIP_MARK) else data).splitlines()
    except (EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise InputError(f"{label}: the gzip data is damaged or cut short") from error
    sessions = []
    for number, line in enumerate(lines, 1):
        try:
            if text := line.decode("utf-8-sig").strip():
                check_format(text)
                sessions.append(compact(Session.model_validate_json(text)))
        except ValueError as error:
            problem = first_problem(error) if isinstance(error, ValidationError) else error
            raise InputError(f"{label}:{number}: {problem}") from error
    return sessions


def check_format(line: str) -> None:
    if (found := _VERSION.match(line)) and int(found[1]) > FORMAT_VERSION:
        raise InputError(
            f"history format {found[1]} is newer than this release reads ({FORMAT_VERSION}); "
            "upgrade smart-router"
        )


@contextmanager
def bulk_loading() -> Iterator[None]:
    """Pauses the cycle collector, which would walk the growing history again and again."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def compact(session: Session) -> Session:
    """Makes a session that was just parsed share its tool names with the others."""
    if _was_pruned(session):
        session = session.model_copy(update={"pruned": True})
    if session.menu:
        session.menu[:] = map(sys.intern, session.menu)
    for turn in session.turns:
        for position, call in enumerate(turn.calls):
            if not call.args:
                turn.calls[position] = _bare_call(call.name, call.cached)
    return session


def _was_pruned(session: Session) -> bool:
    """For a line that gives its arm and menu, and leaves `pruned` out."""
    return (
        session.arm is Arm.ROUTED
        and session.menu is not None
        and session.reason in (None, Reason.ROUTED, Reason.REUSED)
        and "pruned" not in session.model_fields_set
    )


@lru_cache(maxsize=16384)
def _bare_call(name: str, cached: bool) -> Call:
    return Call(name=name, cached=cached)


def merge_parts(parts: Iterable[Session]) -> list[Session]:
    """One `Session` for each agent in each session, in the order that they first appear.

    A late outcome goes to its session. It is dropped if that session is not among the parts.
    """
    groups: dict[SessionKey, list[Session]] = {}
    late: list[Session] = []
    rehearsed: list[Session] = []
    with bulk_loading():
        for part in parts:
            if part.rehearsals:
                rehearsed.append(part)
            if is_late_outcome(part):
                late.append(part)
            elif part.turns or not part.rehearsals:
                groups.setdefault(SessionKey.of(part), []).append(part)
        _adopt(groups, lambda key: key._replace(owner="") if key.birth else key)
        _adopt(groups, lambda key: key._replace(owner="", birth=""))
        sessions = {key: _merged(group) for key, group in groups.items()}
        _attach_rehearsals(sessions, rehearsed)
        return attach_outcomes(list(sessions.values()), late)[0]


def _attach_rehearsals(sessions: dict[SessionKey, Session], parts: list[Session]) -> None:
    """A rehearsal comes after its step. It never moves a session's end or makes a session."""
    for part in parts:
        if session := sessions.get(key := SessionKey.of(part)):
            by_id = {each.id: each for each in (*session.rehearsals, *part.rehearsals)}
            sessions[key] = session.model_copy(update={"rehearsals": list(by_id.values())})


def _adopt(
    groups: dict[SessionKey, list[Session]], bared: Callable[[SessionKey], SessionKey]
) -> None:
    """Parts that lack an owner, or a birth too, join the only session that fits what they have."""
    ownerless: dict[SessionKey, list[SessionKey]] = {}
    for key in groups:
        if (bare := bared(key)) != key and bare in groups:
            ownerless.setdefault(bare, []).append(key)
    for bare, owned in ownerless.items():
        if len(owned) == 1:
            known = {"owner": owned[0].owner, "birth": owned[0].birth}
            groups[owned[0]][:0] = [part.model_copy(update=known) for part in groups.pop(bare)]


def _merged(parts: list[Session]) -> Session:
    outcome = latest_outcome(parts)  # a repeated part may have been scored since
    joined = _join(_distinct(parts))
    return joined if joined.outcome == outcome else joined.model_copy(update={"outcome": outcome})


def _distinct(parts: list[Session]) -> list[Session]:
    """In order of time, without repeats or the parts that a merged line already holds."""
    if len(parts) == 1:
        return parts
    parts.sort(key=lambda part: (part.time or _UNDATED, -_span(part)))
    kept: dict[str | bytes, Session] = {}
    held_until: datetime | None = None
    for part in parts:
        last = part.ended or part.time
        if held_until and last and last <= held_until:
            continue
        if _span(part):
            held_until = part.ended
        kept.setdefault(part.part or _line(part.model_copy(update={"ended": None})), part)
    return list(kept.values())


def _span(session: Session) -> timedelta:
    """Nothing, unless the line holds several parts."""
    return session.ended - session.time if session.ended and session.time else timedelta()


def _join(parts: list[Session]) -> Session:
    first = parts[0]
    ended = max(filter(None, (part.ended or part.time for part in parts)), default=None)
    if len(parts) == 1:
        return first if ended == first.ended else first.model_copy(update={"ended": ended})
    # A tool that appears in the middle of a session is sent, which widens the later menus.
    offered = (name for part in parts for name in part.menu or ())
    return first.model_copy(
        update={
            "turns": list(_marked_turns(parts)),
            "ended": ended,
            "arm": next((part.arm for part in parts if part.arm), None),
            "menu": None if first.menu is None else list(dict.fromkeys(offered)),
            "pruned": any(part.pruned for part in parts),
            "missed": any(part.missed for part in parts),
            "failed": any(part.failed for part in parts),
            "cancelled": any(part.cancelled for part in parts),
            "top_up": next((p.top_up for p in parts if p.top_up is not TopUp.NONE), TopUp.NONE),
            "overhead": [usage for part in parts for usage in part.overhead],
            "optimized_tokens": sum(part.optimized_tokens for part in parts),
        }
    )


def _marked_turns(parts: list[Session]) -> Iterator[Turn]:
    """Keeps which turn failed, and in which the session lost its menu."""
    reasons = {None, Reason.REUSED, parts[0].reason}
    for part in parts:
        marks: dict[str, object] = {} if part.reason in reasons else {"reason": part.reason}
        if part.failed or part.cancelled:
            marks["failed"] = True
        reasons.add(part.reason)
        marked = marks and len(part.turns) == 1
        yield from [part.turns[0].model_copy(update=marks)] if marked else part.turns
