"""Our own history format, as other programs write it: nulls, numeric ids, any timestamp."""

import json
import re

from pydantic import ValidationError

from smart_router.errors import InputError
from smart_router.protocol import Session, Turn
from smart_router.session.key import owner_of
from smart_router.storage.history import check_format
from smart_router_operator.history.readers.fields import (
    Json,
    as_objects,
    as_text,
    first_text,
    object_in,
    without_nulls,
)
from smart_router_operator.history.readers.notes import Notes
from smart_router_operator.history.readers.times import parse_time

_TEXT_FIELDS = ("id", "root", "part", "agent", "generation", "epoch", "birth")
_OTHERS_KEYS = ('"userId"', '"user_id"', '"messages"')
_OF_THE_PROMPT = ("instruction", "tool_tokens")
_HASH = re.compile(r"[0-9a-f]{16}")


def clean_session(text: str) -> Session | None:
    """The quick way, for a line that needs no tidying. None sends it the long way."""
    if '"turns"' not in text or any(key in text for key in _OTHERS_KEYS):
        return None
    check_format(text)
    try:
        session = Session.model_validate_json(text)
    except ValidationError:
        return None
    # Pydantic keeps a time with no zone as it is, and takes 20260131093000 for milliseconds.
    times = filter(None, (session.time, session.ended))
    if not all(time.tzinfo is not None and 2000 <= time.year < 2100 for time in times):
        return None
    if session.owner and not _HASH.fullmatch(session.owner):
        return None
    return session if session.id and all(turn.model_fields_set for turn in session.turns) else None


def native_session(record: Json, notes: Notes) -> Session:
    check_format(json.dumps({"historyFormat": record.get("historyFormat")}))
    fields = {key: value for key, value in record.items() if value not in (None, "")}
    fields |= {key: as_text(fields[key], key) for key in _TEXT_FIELDS if key in fields}
    fields |= {key: parse_time(fields[key]) for key in ("time", "ended") if key in fields}
    fields["turns"] = [_turn(turn) for turn in as_objects(record.get("turns"), "turns")]
    owner = first_text(record, "owner", "userId", "user_id")
    is_hashed = record.get("owner") == owner and _HASH.fullmatch(owner)
    fields["owner"] = owner if is_hashed else owner_of(owner)
    outcome = fields.get("outcome")
    if fields["turns"] and isinstance(outcome, str | dict | list) and not _is_number(outcome):
        # Another program's key of that name must not cost the session.
        notes.add("Left out {} outcomes that are not numbers.")
        del fields["outcome"]
    return Session.model_validate(fields)


def with_steps(session: Session, logged: Session) -> Session:
    """Takes the sizes from the same session as its `messages` show it, where the two agree."""
    turns = session.turns
    if _names_called(session) == _names_called(logged):
        turns = [
            turn.model_copy(update={"steps": turn.steps or other.steps})
            for turn, other in zip(turns, logged.turns, strict=True)
        ]
    known = {key: getattr(session, key) or getattr(logged, key) for key in _OF_THE_PROMPT}
    return session.model_copy(update=known | {"turns": turns})


def _names_called(session: Session) -> list[list[str]]:
    return [[call.name for call in turn.calls] for turn in session.turns]


def _is_number(value: object) -> bool:
    return str(value).strip().replace(".", "", 1).isdecimal()


def _turn(turn: Json) -> Json:
    if turn and not turn.keys() & Turn.model_fields.keys():
        raise InputError("a turn has none of the keys `user`, `calls` and `usage`")
    return without_nulls(turn) | {
        "user": as_text(turn.get("user"), "user"),
        "calls": [
            without_nulls(call) | {"args": object_in(call.get("args"))}
            for call in as_objects(turn.get("calls"), "calls")
        ],
        "usage": [without_nulls(usage) for usage in as_objects(turn.get("usage"), "usage")],
    }
