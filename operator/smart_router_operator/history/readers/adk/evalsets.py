"""ADK's eval sets, in the present form and the two before it, and the results of running one."""

import json
from dataclasses import replace
from typing import Any

from smart_router.dialects.base import text_of
from smart_router.protocol import Session, short_hash
from smart_router.session.key import owner_of
from smart_router_operator.history.readers.adk.sessions import events_of
from smart_router_operator.history.readers.events import LoggedEvent, sessions_of
from smart_router_operator.history.readers.fields import (
    Json,
    as_object,
    as_objects,
    as_text,
    at,
    field,
    first_text,
    has_list,
    object_in,
)
from smart_router_operator.history.readers.notes import Notes
from smart_router_operator.history.readers.times import parse_time

_OUTCOMES = {1: 1.0, "PASSED": 1.0, 2: 0.0, "FAILED": 0.0}  # by ADK's `EvalStatus`


def is_eval_set(value: Any) -> bool:
    if isinstance(value, list):
        return _are_old_turns(value)
    if not isinstance(value, dict):
        return False
    is_case = field(value, "eval_id") is not None or _are_old_turns(value.get("data"))
    return is_case or has_list(value, "eval_cases", "eval_case_results") or _are_old_turns([value])


def _are_old_turns(value: Any) -> bool:
    first = value[0] if isinstance(value, list) and value else None
    keys = {"expected_tool_use", "reference"}
    return isinstance(first, dict) and "query" in first and bool(first.keys() & keys)


def eval_sessions(value: Any, notes: Notes) -> list[Session]:
    if isinstance(value, list) or "query" in value:
        value = {"data": value if isinstance(value, list) else [value]}
    cases = field(value, "eval_cases", "eval_case_results")
    sessions = []
    for number, case in enumerate([value] if cases is None else as_objects(cases, "eval_cases"), 1):
        with at(f"case {number}"):
            sessions += _case(case, first_text(value, "eval_set_id", "evalSetId"), notes)
    # A case that calls no tool names no agent, though it is for the same one as the others.
    agent = next((each.agent for each in sessions if each.agent), "")
    return [each.model_copy(update={"agent": each.agent or agent}) for each in sessions]


def _case(case: Json, eval_set: str, notes: Notes) -> list[Session]:
    turns = _turns(case)
    if not turns:
        notes.add("Left out {} eval cases that have no conversation, such as simulated ones.")
    name = first_text(case, "session_id", "sessionId", "eval_id", "evalId", "name")
    user = field(object_in(field(case, "session_input", "initial_session")) or case, "user_id")
    who = {
        "id": "/".join(filter(None, (eval_set, name or short_hash(json.dumps(turns))))),
        "owner": owner_of(as_text(user, "user_id")),
        "outcome": _OUTCOMES.get(field(case, "final_eval_status")),
    }
    steps = [as_object(field(turn, "intermediate_data"), "intermediate_data") for turn in turns]
    notes.add(
        "{} turns of eval cases do not say which tools they expect. They count as calling none.",
        sum(field(turn, "intermediate_data") is None for turn in turns),
    )
    logged = [as_objects(field(each, "invocation_events"), "invocation_events") for each in steps]
    authors = [event.get("author") for events in logged for event in events]
    agent = next((author for author in authors if author != "user"), "")
    events: list[LoggedEvent] = []
    for turn, step, happened in zip(turns, steps, logged, strict=True):
        time = parse_time(field(turn, "creation_timestamp") or None)
        parts = as_object(field(turn, "user_content"), "user_content").get("parts")
        events.append(LoggedEvent("message", time, text=text_of(parts)))
        calls = [
            {"function_call": call} for call in as_objects(field(step, "tool_uses"), "tool_uses")
        ]
        for event in happened or [{"author": agent, "content": {"parts": calls or [{"text": ""}]}}]:
            if event.get("author") != "user":
                agent = event.get("author")
                events += events_of(event | {"timestamp": time})
    # A case that only lists its calls does not show the steps that made them.
    shown = (replace(e, kind="seen") if e.kind == "said" and not all(logged) else e for e in events)
    return sessions_of(who | {"api": "adk"}, shown)


def _turns(case: Json) -> list[Json]:
    """As invocations of the present form."""
    if results := field(case, "eval_metric_result_per_invocation"):
        return [field(each, "actual_invocation") for each in as_objects(results, "results")]
    if "data" not in case:
        return as_objects(case.get("conversation"), "conversation")
    return [_old_turn(turn) for turn in as_objects(case["data"], "data")]


def _old_turn(turn: Json) -> Json:
    uses = [
        {"name": use.get("tool_name"), "args": use.get("tool_input")}
        for use in as_objects(turn.get("expected_tool_use"), "expected_tool_use")
    ]
    return {
        "user_content": {"parts": [{"text": as_text(turn.get("query"), "query")}]},
        "intermediate_data": {"tool_uses": uses} if "expected_tool_use" in turn else None,
    }
