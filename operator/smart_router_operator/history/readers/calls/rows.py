"""A row that holds messages: a saved conversation, a fine-tuning example or a logged request."""

import re
from typing import Any

from smart_router.dialects.base import objects
from smart_router.errors import InputError
from smart_router.session.key import owner_of
from smart_router_operator.history.readers.calls.bodies import (
    CONVERSATION_KEYS,
    LoggedResponse,
    api_of_reply,
    api_of_request,
    read_request,
    read_response,
)
from smart_router_operator.history.readers.calls.logged import CallMaker, LoggedCall
from smart_router_operator.history.readers.calls.messages import LoggedMessage, is_message
from smart_router_operator.history.readers.calls.usage import usage_from, usage_in
from smart_router_operator.history.readers.fields import (
    Json,
    decoded,
    field,
    first_text,
    has_list,
    object_in,
)
from smart_router_operator.history.readers.times import parse_time

_REQUEST_KEYS = (
    *("request", "request_body", "proxy_server_request", "body", "input", "params"),
    *("input_body_json", "model_input"),
)
_RESPONSE_KEYS = (
    *("response", "response_body", "output", "model_output"),
    *("completion", "preferred_output", "chosen"),
)
_SESSION_KEYS = (
    *("conversation_id", "conversationId", "session_id", "sessionId", "thread_id", "threadId"),
)
_ID_KEYS = ("id", "request_id", "requestId", "custom_id")
_NOT_A_CONVERSATION = re.compile("embedding|image|speech|transcription|moderation|rerank|mcp")


def are_messages(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and is_message(value[0])


def _is_litellms(row: Json) -> bool:
    return "call_type" in row and ("startTime" in row or "request_id" in row)


def _is_bedrocks(row: Json) -> bool:
    return row.get("schemaType") == "ModelInvocationLog"


def request_in(row: Json, depth: int = 0) -> Json | None:
    """The part of a row that holds the request, if any does."""
    if has_list(row, *CONVERSATION_KEYS):
        return row
    listed = decoded(field(row, *CONVERSATION_KEYS, "conversation", "input", "prompt", "query"))
    if are_messages(listed):
        return row | {"messages": listed}
    for key in _REQUEST_KEYS if depth < 2 else ():
        if body := request_in(object_in(field(row, key)), depth + 1):
            return body
    if are_messages(row.get("chosen")) and _has_user(read_response(row["chosen"])):
        return row | {"messages": row["chosen"]}
    if isinstance(row.get("input"), str | list) and row.keys() & {"model", "tools"}:
        # The Responses API, where an object written as text is what the user sent.
        is_data = (sent := object_in(row["input"])) and not is_message(sent)
        return row | {"messages": [row["input"]]} if is_data else row
    return {} if _is_litellms(row) or _is_bedrocks(row) else None


def row_id(row: Json) -> str:
    return first_text(row, *_ID_KEYS)


def call_of_row(row: Json, body: Json, maker: CallMaker) -> LoggedCall | None:
    if _is_litellms(row) and _NOT_A_CONVERSATION.search(first_text(row, "call_type")):
        maker.notes.add("Left out {} requests that are no conversation, such as for embeddings.")
        return None
    if _is_bedrocks(row) and not body:
        maker.notes.add(
            "Left out {} of Bedrock's records that hold no messages, such as embeddings, errors "
            "and large requests, which it saves apart."
        )
        return None
    if row.get("label") is False:
        maker.notes.add("Left out {} examples whose `label` is false, which marks a bad reply.")
        return None
    request = read_request(
        {k: v for k, v in body.items() if k not in ("role", "type")}, maker.notes
    )
    holders = (object_in(row.get("model_parameters")), object_in(row.get("proxy_server_request")))
    request.tools = request.tools or next(filter(None, (h.get("tools") for h in holders)), None)
    if _is_litellms(row) or _is_bedrocks(row):
        request.model = first_text(row, "model", "modelId") or request.model
    logged = row if "choices" in row else field(row, *_RESPONSE_KEYS) or _reply_in(row)
    response = _response(row, logged)
    if decoded(logged) and not response.messages and not response.failed:
        maker.notes.add("Left out {} responses that have no known shape, with any calls in them.")
    if _has_user(response):
        request.messages = _continued(request.messages, response.messages)
        logged, response.messages = None, []
    beside = objects(decoded(field(row, "tool_calls")))
    awaits = all(each.role != "assistant" for each in request.messages[-1:])
    if beside and awaits and not any(each.calls for each in response.messages):
        response.messages += read_response({"tool_calls": beside}).messages
    call = maker.make(request, response)
    # Counts beside a finished conversation are its total, which cannot be priced as one call.
    finished = bool(call.asked and call.asked.is_answer)
    call.billed = bool(logged or response.failed or _is_litellms(row) or call.usage) and not (
        finished and not logged
    )
    if call.usage and not call.billed:
        maker.notes.add("Left out the token counts of {} conversations, which give only a total.")
        call.usage = None
    if str(row.get("cache_hit")).lower() == "true":  # LiteLLM answered from its own cache
        call.billed, call.usage = False, None
    call.api = api_of_request(body) if call.billed else None
    _identify(call, row, body)
    return call


def _has_user(response: LoggedResponse) -> bool:
    """A response with a user's message in it is a whole conversation, and not one reply."""
    return any(each.role == "user" for each in response.messages)


def _continued(prompt: list[LoggedMessage], rest: list[LoggedMessage]) -> list[LoggedMessage]:
    """`rest` may begin by repeating the prompt."""
    asked, said = ([each for each in part if each.role != "system"] for part in (prompt, rest))
    return said if said[: len(asked)] == asked else asked + said


def _reply_in(row: Json) -> Json | None:
    """An API's reply is known by its shape, whatever the log calls it."""
    bodies = (object_in(row[key]) for key in row if key not in _REQUEST_KEYS)
    for body in filter(api_of_reply, bodies):
        if usage_in(body) or any(each.calls for each in read_response(body).messages):
            return body
    return None


def _response(row: Json, logged: Any) -> LoggedResponse:
    try:
        response = read_response(logged)
    except InputError as error:
        raise InputError(f"response: {error}") from error
    response.usage = (
        response.usage
        or usage_in(row)
        or usage_in({"usage": object_in(row.get("metadata")).get("usage_object")})
        or usage_from({key: row[key] for key in row if key.endswith("_tokens")})
    )
    failed = row.get("status") in ("failure", "error") or row.get("error") or row.get("errorCode")
    response.failed = response.failed or bool(failed and not response.messages)
    return response


def _identify(call: LoggedCall, row: Json, body: Json) -> None:
    holders = (row, object_in(row.get("metadata")), object_in(body.get("metadata")))
    session = next(filter(None, (first_text(each, *_SESSION_KEYS) for each in holders)), "")
    if _is_litellms(row):
        # LiteLLM makes these up for each request, unless the client sent one.
        call.group = session or first_text(row, "trace_id") or row_id(row)
        user = first_text(row, "end_user")
    else:
        call.session, call.group = session, "" if session else row_id(row)
        call.by_row_id = bool(call.group)
        user = first_text(row, "user_id", "userId") or first_text(body, "user")
    call.owner = owner_of(user)
    call.agent = row["agent"] if isinstance(row.get("agent"), str) else ""
    # Beside a timestamp, `time` is how long the request took.
    call.time = parse_time(field(row, "timestamp", "created_at", "start_time", "time", "created"))
