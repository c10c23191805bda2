"""The log of ADK's BigQuery analytics plugin.

An *entry* is the little that history needs of a row. `bigquery.py` has BigQuery make the entries
and gather them by session; `Export` does the same to the rows of an exported file.
"""

import json
import sys
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import datetime
from functools import lru_cache
from typing import Any

from smart_router.errors import InputError
from smart_router.protocol import Session
from smart_router.session.instruction import read_instruction
from smart_router.session.key import owner_of
from smart_router.session.usage import usage_of
from smart_router_operator.history.readers.adk.sessions import stamp_in
from smart_router_operator.history.readers.events import EventKind, LoggedEvent, sessions_of
from smart_router_operator.history.readers.fields import (
    MAX_TEXT_CHARS,
    Json,
    as_object,
    as_objects,
    as_text,
    at,
    first_text,
    object_in,
)
from smart_router_operator.history.readers.times import parse_time

MESSAGE, REPLY, CALL = "USER_MESSAGE_RECEIVED", "LLM_RESPONSE", "TOOL_STARTING"
OUTCOME = "OUTCOME"  # a row that the app adds itself
_KINDS: dict[str, EventKind] = {
    "INVOCATION_STARTING": "start",
    "INVOCATION_COMPLETED": "end",
    "LLM_REQUEST": "request",
    "AGENT_RESPONSE": "answer",
    "LLM_ERROR": "error",
    "TOOL_ERROR": "error",
    "AGENT_ERROR": "failure",
    "INVOCATION_ERROR": "failure",
}
ENTRY_TYPES = (MESSAGE, REPLY, CALL, OUTCOME, *_KINDS)
_ORDER = {"message": -3, "start": -2, "request": -1, "end": 1}

OFFLOADED = "... [OFFLOADED]"
_TRUNCATED = "...[TRUNCATED]"


@dataclass
class Trail:
    """One session's entries."""

    session: str
    user: str
    parent: str | None = None
    events: list[LoggedEvent] = field(default_factory=list)
    outcomes: list[Session] = field(default_factory=list)

    def add(self, entry: Json) -> None:
        if not (time := parse_time(entry["time"])):
            raise InputError("the row has no timestamp")
        if entry["type"] != OUTCOME:
            self.events.append(_event_of(entry, time))
        elif entry["score"] is None:
            raise InputError('an OUTCOME row needs the content {"score": NUMBER}')
        else:
            owner, score = owner_of(self.user), entry["score"]
            self.outcomes.append(
                Session(id=self.session, turns=[], owner=owner, time=time, outcome=score)
            )


def is_row(record: Any) -> bool:
    return isinstance(record, dict) and "event_type" in record and "timestamp" in record


def _event_of(entry: Json, time: datetime) -> LoggedEvent:
    kind, agent = entry["type"], sys.intern(as_text(entry["agent"], "agent"))
    if kind == MESSAGE:
        # An offloaded text is missing from the summary, and its part keeps the first words.
        words = as_text(entry["summary"] or entry["offloaded"], "text_summary")
        if words.startswith("Function response: "):  # a confirmation, which continues the turn
            return LoggedEvent("resumption", time)
        words = words.removesuffix(OFFLOADED).removesuffix(_TRUNCATED)
        return LoggedEvent("message", time, text=words[:MAX_TEXT_CHARS].replace(" | ", "\n"))
    if kind == CALL:
        tool = as_text(entry["tool"], "tool")
        return LoggedEvent("call", time, agent, tool, object_in(entry["args"]))
    if kind in _KINDS:
        words = first_text(entry, "instruction")
        return LoggedEvent(_KINDS[kind], time, agent, prompt=_prompt(words) if words else None)
    usage = usage_of(object_in(entry["usage"]), entry["model"])
    stamp, cache = object_in(entry["stamp"]) or None, object_in(entry["cache"]) or None
    return LoggedEvent("reply", time, agent, usage=usage, stamp=stamp, cache=cache)


@lru_cache(maxsize=64)
def _prompt(instruction: str) -> Json:
    return {"instruction": read_instruction(instruction, None)}


def sessions_of_trails(trails: Iterable[Trail], logged_until: datetime | None) -> list[Session]:
    """The sessions, and after them the outcomes as parts of their own."""
    trails = list(trails)
    parents = {(trail.user, trail.session): trail.parent for trail in trails}
    # The plugin can be told to leave event types out. Then a missing end or reply proves nothing.
    logged = {event.kind for trail in trails for event in trail.events}
    idle = {first for first, last in (("start", "end"), ("request", "reply")) if last not in logged}
    sessions: list[Session] = []
    for trail in _in_order(trails):
        who = {"id": trail.session, "owner": owner_of(trail.user), "root": _root(trail, parents)}
        who["api"] = "adk"
        events = (event for event in trail.events if event.kind not in idle)
        with at(f"session {trail.session}"):
            sessions += sessions_of(who, events, logged_until)
    return sessions + [outcome for trail in trails for outcome in trail.outcomes]


def _in_order(trails: Iterable[Trail]) -> list[Trail]:
    trails = [trail for trail in trails if trail.events]
    for trail in trails:
        trail.events.sort(key=_when)
    return sorted(trails, key=lambda trail: (_when(trail.events[0]), trail.session, trail.user))


def _when(event: LoggedEvent) -> tuple[Any, int]:
    """Rows of one instant are put in the order in which they must have happened."""
    return event.time, _ORDER.get(event.kind, 0)


def _root(trail: Trail, parents: dict[tuple[str, str], str | None]) -> str | None:
    """An AgentTool's session can start another; all belong to the user's own."""
    root, seen = trail.parent, {trail.session}
    while root and root not in seen and parents.get((trail.user, root)):
        seen.add(root)
        root = parents[trail.user, root]
    return root


class Export:
    """Gathers exported rows, which come in any order and over any number of files."""

    def __init__(self) -> None:
        self._trails: dict[tuple[str, str], Trail] = {}
        self._unmarked: dict[tuple[str, str], Trail] = {}
        self._seen: set[int] = set()

    def add(self, row: Json) -> None:
        if row["event_type"] not in ENTRY_TYPES or not row.get("session_id"):
            return
        identity = hash(as_text(row.get("event_id"), "event_id") or json.dumps(row))
        if identity in self._seen:
            return
        self._seen.add(identity)
        attributes = object_in(row.get("attributes"))
        key = as_text(row["session_id"], "session_id"), as_text(row.get("user_id"), "user_id")
        trail = self._trails.setdefault(key, Trail(*key))
        parent = as_object(attributes.get("adk"), "adk").get("parent_session_id")
        trail.parent = trail.parent or as_text(parent, "parent_session_id") or None
        marked = attributes.get("cache_type") or attributes.get("finish_reason")
        if row["event_type"] == REPLY and not marked:
            trail = self._unmarked.setdefault(key, Trail(*key))
        trail.add(_entry(row, attributes))

    def sessions(self) -> list[Session]:
        # Since ADK 2.8 a whole reply is marked, and the unmarked ones are streamed chunks.
        for key, unmarked in self._unmarked.items():
            if not any(event.kind == "reply" for event in self._trails[key].events):
                self._trails[key].events += unmarked.events
        times = (event.time for trail in self._trails.values() for event in trail.events)
        return sessions_of_trails(self._trails.values(), max(filter(None, times), default=None))


def _entry(row: Json, attributes: Json) -> Json:
    content = object_in(row.get("content"))
    parts = as_objects(row.get("content_parts"), "content_parts")
    texts = (as_text(part.get("text"), "text") for part in parts)
    counts = object_in(content.get("usage"))
    return {
        "type": row["event_type"],
        "time": row["timestamp"],
        # An AGENT_RESPONSE is logged under the agent that began the run.
        "agent": attributes.get("source_event_author") or row.get("agent"),
        "summary": content.get("text_summary"),
        "offloaded": next((text for text in texts if text.endswith(OFFLOADED)), None),
        "instruction": content.get("system_prompt"),
        "tool": content.get("tool"),
        "args": content.get("args"),
        "score": content.get("score"),
        "usage": attributes.get("usage_metadata")
        or {
            "prompt_token_count": counts.get("prompt"),
            "candidates_token_count": counts.get("completion"),
        },
        "model": attributes.get("model_version"),
        "cache": attributes.get("cache_metadata"),
        "stamp": stamp_in(attributes),
    }
