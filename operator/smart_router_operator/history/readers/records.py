"""Tells a history's formats apart by their keys, and hands each record to its reader."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

from smart_router.dialects.base import MALFORMED
from smart_router.errors import InputError
from smart_router.protocol import Session, Tool
from smart_router.storage.history import compact
from smart_router_operator.history.readers.adk import analytics
from smart_router_operator.history.readers.adk.evalsets import eval_sessions, is_eval_set
from smart_router_operator.history.readers.adk.sessions import adk_sessions
from smart_router_operator.history.readers.calls.bodies import LoggedResponse, read_request
from smart_router_operator.history.readers.calls.conversations import conversations
from smart_router_operator.history.readers.calls.exchanges import Exchange, exchanges_of
from smart_router_operator.history.readers.calls.logged import CallMaker, LoggedCall
from smart_router_operator.history.readers.calls.rows import (
    are_messages,
    call_of_row,
    request_in,
    row_id,
)
from smart_router_operator.history.readers.calls.turns import SessionMaker
from smart_router_operator.history.readers.fields import (
    Json,
    as_text,
    at,
    decoded,
    field,
    has_list,
    keys_of,
    object_in,
)
from smart_router_operator.history.readers.native import native_session, with_steps
from smart_router_operator.history.readers.notes import Notes
from smart_router_operator.history.readers.scores import OUTCOME, LoggedScore, Scores
from smart_router_operator.history.readers.times import parse_time
from smart_router_operator.history.readers.tools.declarations import LoggedTools
from smart_router_operator.history.readers.tools.openapi import is_openapi
from smart_router_operator.history.readers.traces.spans import trace_records
from smart_router_operator.history.readers.traces.tree import Traces

# What APIs put around their records.
_WRAPPERS = ("sessions", "data", "runs", "traces", "spans", "scores", "trace", "result")


def is_log(value: Any) -> bool:
    """Whether it is of a format that can hold the tools that requests declared."""
    if isinstance(value, list):
        return bool(value) and is_log(value[0])
    if not isinstance(value, dict) or "description" in value:
        return False
    return (
        analytics.is_row(value)
        or trace_records(value) is not None
        or request_in(value) is not None
        or (inner := _unwrapped(value)) == []
        or is_log(inner)
    )


class Records:
    def __init__(self, notes: Notes, wants_tools: bool, wants_requests: bool) -> None:
        self.parts: list[Session] = []  # in our own format
        self.logged: list[Session] = []  # by other programs, each of them whole
        self.apis: set[str] = set()  # of the requests, once `catalogs` has been called
        self.scores = Scores(notes)
        self.tools = LoggedTools(notes, wants_tools)
        self._notes, self._wants_tools = notes, wants_tools
        self._maker = CallMaker(self.tools, notes, wants_requests)
        self._wants_requests = wants_requests
        self._traces = Traces(self._maker, self.scores)
        self._export = analytics.Export()
        self._rows: dict[object, LoggedCall] = {}
        self._copies: Counter[object] = Counter()

    def next_file(self) -> None:
        self._copies.clear()

    def add(self, value: Any) -> None:
        if isinstance(value, str):  # ADK saves an eval run's results as JSON inside JSON
            value = decoded(value)
        if are_messages(value):
            value = {"messages": value}
        if isinstance(value, dict) and self._add_record(value):
            return
        if is_eval_set(value):
            self.logged += eval_sessions(value, self._notes)
        elif isinstance(value, list):
            for number, item in enumerate(value, 1):
                with at(f"item {number}"):
                    self.add(item)
        elif isinstance(inner := _unwrapped(value), list | dict):
            self.add(inner or [])
        else:
            raise InputError(_refusal(value))

    def _add_record(self, record: Json) -> bool:
        if has_list(record, "turns") and not (self._wants_requests and "messages" in record):
            self.parts.append(self._native(record))
        elif analytics.is_row(record):
            self._add_analytics(record)
        elif not has_list(record, "messages") and (found := trace_records(record)) is not None:
            for each in found:
                if isinstance(each, LoggedScore):
                    self.scores.add(each)
                else:
                    self._traces.add(each)
        elif (body := request_in(record)) is not None:
            self._add_row(record, body)
        elif has_list(record, "events"):
            self.logged += (sessions := adk_sessions(record))
            self._notes.add("Left out {} sessions that have no events of an agent.", not sessions)
        elif "id" in record and record.get("outcome") not in (None, ""):
            self.parts.append(native_session(record, self._notes))
        else:
            return False
        return True

    def _native(self, record: Json) -> Session:
        session = compact(native_session(record, self._notes))
        if not are_messages(record.get("messages")):
            return session
        # The turns are the record, so messages that cannot be read cost only the sizes.
        with suppress(*MALFORMED, InputError):
            maker = CallMaker(self.tools, Notes())
            call = maker.make(read_request(record, maker.notes), LoggedResponse())
            call.billed = False
            [logged] = SessionMaker(maker.notes).sessions([call])
            return with_steps(session, logged)
        return session

    def _add_analytics(self, row: Json) -> None:
        if not self._wants_tools:
            self._notes.add("Left out {} rows that have no session_id.", not row.get("session_id"))
            self._export.add(row)
        elif row["event_type"] == "LLM_REQUEST":
            tools = object_in(row.get("attributes")).get("tools")
            agent, time = as_text(row.get("agent"), "agent"), parse_time(row["timestamp"])
            self.tools.add_analytics(agent, tools, time)

    def _add_row(self, row: Json, body: Json) -> None:
        if not (call := call_of_row(row, body, self._maker)):
            return
        # Exports overlap, so a row counts once. But in one file, rows with no id may well be alike.
        who = call.owner, call.session, call.agent
        key = hash((who, row_id(row), call.time, call.asked, call.answered))
        copy = self._copies[key] = 1 if row_id(row) else self._copies[key] + 1
        call = self._rows.setdefault(hash((key, copy)), call)
        if row.get("outcome") not in (None, ""):
            self.scores.add_outcome(LoggedScore(OUTCOME, row["outcome"], call.time, _mark(call)))

    def _calls(self) -> list[LoggedCall]:
        """Keeps no reference to the calls, so that each is freed once its session is made."""
        self._maker.forget_messages()
        rows, self._rows = self._rows, {}
        return [*rows.values(), *self._traces.calls()]

    def logged_sessions(self, patterns: Sequence[re.Pattern[str]]) -> list[Session]:
        """With the outcomes after them, as parts of their own. Call it once."""
        calls, sessions = self._calls(), self.logged + self._export.sessions()
        until = max(filter(None, (call.time for call in calls)), default=None)
        maker = SessionMaker(self._notes, until, patterns)
        by_trace: dict[str, tuple[str, str]] = {}
        waiting = conversations(calls, self._notes)[::-1]
        del calls
        while waiting:
            conversation = waiting.pop()
            found = maker.sessions(conversation)
            sessions += found
            self._notes.add(
                "{} conversations end with a user's message and no reply, so any calls that it "
                "led to are missing.",
                _lacks_a_reply(conversation[-1]),
            )
            if self.scores and not found[0].root:
                by_trace |= dict.fromkeys(map(_mark, conversation), (found[0].owner, found[0].id))
        self._notes.add(
            "{} logged sessions have no opening message, so training leaves them out. If these are "
            "traces, have the tracer capture the messages' content. See docs/reference/logs.md.",
            sum(bool(session.turns) and not session.opening for session in sessions),
        )
        return sessions + self.scores.outcomes(by_trace)

    def exchanges(self) -> Iterator[Exchange]:
        maker = SessionMaker(Notes())
        for calls in conversations(self._calls(), self._notes):
            for session in maker.sessions(calls):
                whole = [c.whole for c in calls if c.whole and c.agent == session.agent]
                self._notes.add("Left out {} sessions that were routed.", session.pruned)
                if not session.pruned and not any(call.continues for call in calls):
                    yield from exchanges_of(session.id, session.agent, whole)

    def catalogs(self) -> dict[str, list[Tool]]:
        for call in self._calls():
            self.apis.update(filter(None, [call.api]))
            self.tools.add(call.agent, call.tools, call.time, call.from_adk)
            self.tools.add(call.agent, call.loaded, call.time, call.from_adk)
        return self.tools.catalogs()


def _lacks_a_reply(call: LoggedCall) -> bool:
    return bool(call.asked and call.asked.user and not (call.billed or call.answered))


def _mark(call: LoggedCall) -> str:
    """What a score knows its call by. The call must be one that is kept, or its id is reused."""
    return call.group or str(id(call))


def _unwrapped(value: Any) -> Any:
    may_wrap = isinstance(value, dict) and not value.keys() & {"tools", "custom_id"}
    return field(value, *_WRAPPERS) if may_wrap else None


def _refusal(value: Any) -> str:
    if is_openapi(value):
        return "not a session but an OpenAPI document; give it as --catalog"
    if look := look_of_row(value):
        return look
    keys = value.keys() if isinstance(value, dict) else set()
    declares = keys & {"tools", "function", "functionDeclarations", "parameters", "inputSchema"}
    if declares:
        return "not a session but a catalogue; give it as --catalog"
    if "traceID" in keys:
        return "not a session but a list of search results; fetch each trace by its id"
    return (
        f"not a session. {keys_of(value)} A history holds objects with `turns` or `messages`, "
        "ADK's sessions, eval sets or analytics rows, OpenTelemetry spans, or what Langfuse, "
        "LangSmith or LiteLLM export"
    )


def look_of_row(row: Any) -> str | None:
    """For a JSON record that no reader took."""
    keys = row.keys() if isinstance(row, dict) else set()
    if "custom_id" in keys and keys & {"response", "result"}:
        return (
            "this looks like a batch's results, which lack the requests. Put each result under "
            "`response` in the input row that has the same `custom_id`"
        )
    if keys & {"prompt", "query", "question", "instruction", "chat", "chosen"}:
        return (
            f"this looks like a dataset's example in a layout that is not read. {keys_of(row)} "
            "Rewrite each row with `messages` and `tools`, as in OpenAI's fine-tuning files"
        )
    return None
