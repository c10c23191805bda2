"""ADK's session JSON: from `adk web`, its API server, `adk run --save_session` or its database."""

from collections.abc import Iterator
from datetime import UTC, datetime

from smart_router.dialects.base import text_of
from smart_router.engine.conversation import ToolCall
from smart_router.errors import InputError
from smart_router.protocol import STAMP_KEY, Session
from smart_router.session.key import owner_of
from smart_router.session.usage import usage_of
from smart_router_operator.history.readers.calls.messages import (
    LoggedMessage,
    as_written,
    tokens_in,
)
from smart_router_operator.history.readers.events import EventKind, LoggedEvent, sessions_of
from smart_router_operator.history.readers.fields import (
    Json,
    as_object,
    as_objects,
    as_text,
    at,
    field,
    object_in,
)
from smart_router_operator.history.readers.times import parse_time

# After one of these, ADK does not go back to the model.
_STOPPING_ACTIONS = (
    *("skip_summarization", "escalate", "end_of_agent"),
    *("requested_auth_configs", "requested_tool_confirmations"),
)


def adk_sessions(record: Json) -> list[Session]:
    session_id = as_text(field(record, "id", "session_id"), "id")
    if not session_id:
        raise InputError("the ADK session has no `id`")
    owner = owner_of(as_text(field(record, "user_id"), "userId"))
    events: list[LoggedEvent] = []
    running = False
    for number, event in enumerate(as_objects(record["events"], "events"), 1):
        if event.get("partial"):
            continue
        with at(f"event {number}"):
            logged, waits = list(events_of(event)), _waits(event)
            running = running and not any(each.kind == "message" for each in logged)
            if waits is not None and waits != running:
                time, running = parse_time(event.get("timestamp")), waits
                logged.append(LoggedEvent("start" if waits else "end", time))
        events += logged
    return sessions_of({"id": session_id, "owner": owner, "api": "adk"}, events, datetime.now(UTC))


def _parts(event: Json) -> list[Json]:
    return as_objects(as_object(event.get("content"), "content").get("parts"), "parts")


def events_of(event: Json) -> Iterator[LoggedEvent]:
    if "author" not in event:
        raise InputError("it has no `author`, so this is not an ADK session")
    time, author = parse_time(event.get("timestamp")), as_text(event["author"], "author")
    parts = _parts(event)
    # Tool results, and a person's answer to a confirmation, continue the turn.
    said = [part for part in parts if not field(part, "function_response")]
    results = (object_in(field(part, "function_response")).get("response") for part in parts)
    if tokens := tokens_in(sum(len(as_written(result)) for result in results)):
        yield LoggedEvent("result", time, tokens=tokens)
    if author == "user":
        if said:
            yield LoggedEvent("message", time, text=text_of(said))
        return
    model = field(event, "model_version")
    counts = as_object(field(event, "usage_metadata"), "usageMetadata")
    usage = usage_of(counts, model, field(event, "cache_creation_token_count"))
    stamp = stamp_in(event)
    failed = field(event, "error_code") and not parts
    written = (as_object(field(part, "function_call"), "functionCall") for part in parts)
    calls = tuple(
        ToolCall("", as_text(each.get("name"), "name"), each.get("args"))
        for each in written
        if each
    )
    if said or usage or failed:
        # A callback or a custom agent can speak too, with no model call to bill.
        billed = usage or (said and (model or field(event, "finish_reason")))
        cache = object_in(field(event, "cache_metadata"))
        kind: EventKind = "reply" if billed else "said" if said else "seen"
        tokens = LoggedMessage("assistant", text_of(said), calls).tokens()
        yield LoggedEvent(kind, time, author, usage=usage, stamp=stamp, cache=cache, tokens=tokens)
    for call in calls:
        yield LoggedEvent("call", time, author, call.name, object_in(call.arguments))
    if failed:
        yield LoggedEvent("failure", time)


def stamp_in(holder: Json) -> Json:
    return object_in(object_in(field(holder, "custom_metadata")).get(STAMP_KEY))


def _waits(event: Json) -> bool | None:
    """Whether it is a message, call or result that awaits an answer. None if it is no step."""
    actions = object_in(event.get("actions"))
    if field(event, "long_running_tool_ids") or any(field(actions, a) for a in _STOPPING_ACTIONS):
        return False
    if not (parts := _parts(event)):
        return None
    exchanges = (field(part, "function_call", "function_response") for part in parts)
    return event["author"] == "user" or any(exchanges)
