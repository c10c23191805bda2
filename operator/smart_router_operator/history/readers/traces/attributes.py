"""What a span says, by the GenAI conventions or by those of a framework or a tracer.

A span often says the same thing in several of these, and any of them may be cut short. So each
fact has a list of places, and the first that can be read wins.
"""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, Literal

from smart_router.dialects.base import MALFORMED, objects
from smart_router.protocol import Usage
from smart_router_operator.history.readers.calls.bodies import (
    LoggedRequest,
    LoggedResponse,
    read_request,
    read_response,
)
from smart_router_operator.history.readers.calls.usage import fullest, usage_from
from smart_router_operator.history.readers.fields import (
    Json,
    decoded,
    first_text,
    is_dump,
    object_in,
    written_value,
)
from smart_router_operator.history.readers.notes import Notes
from smart_router_operator.history.readers.traces.spans import LoggedSpan

SpanKind = Literal["model", "tool", "agent", "other"]

_KIND_KEYS = (
    *("gen_ai.operation.name", "openinference.span.kind", "traceloop.span.kind"),
    *("llm.request.type", "ai.operationId", "langfuse.observation.type"),
)
_KINDS: dict[str, SpanKind] = {
    **dict.fromkeys(("chat", "generate_content", "text_completion", "completion"), "model"),
    **dict.fromkeys(("llm", "generation", "call_llm", "responses"), "model"),
    **dict.fromkeys(("execute_tool", "tool", "ai.toolcall"), "tool"),
    **dict.fromkeys(("invoke_agent", "agent_run", "agent"), "agent"),
    **dict.fromkeys(("embeddings", "embedding"), "other"),
}
_NAMED = re.compile(r"(call_llm|execute_tool|invoke_agent|agent_run)(?: \[?(.*?)\]?)?")
_SESSION_KEYS = (
    *("gcp.vertex.agent.session_id", "session.id", "langfuse.session.id"),
    *("gen_ai.conversation.id", "traceloop.association.properties.session_id"),
    *("langfuse.observation.metadata.thread_id", "langsmith.metadata.thread_id"),
    *("traceloop.association.properties.thread_id", "ai.telemetry.metadata.sessionId"),
)
_USER_KEYS = (
    *("user.id", "langfuse.user.id", "enduser.id"),
    *("traceloop.association.properties.user_id", "ai.telemetry.metadata.userId"),
)
_NAME_KEYS = (
    *("tool_name", "gen_ai.tool.name", "tool.name"),
    *("ai.toolCall.name", "traceloop.entity.name"),
)
_ARGUMENT_KEYS = (
    *("gen_ai.tool.call.arguments", "gcp.vertex.agent.tool_call_args", "ai.toolCall.args"),
    *("langfuse.observation.input", "input.value", "traceloop.entity.input"),
)
_INPUT_KEYS = (
    *("gcp.vertex.agent.llm_request", "gen_ai.input.messages", "langfuse.observation.input"),
    *("input.value", "gen_ai.prompt", "traceloop.entity.input"),
    *("ai.prompt.messages", "ai.prompt", "user_prompt"),
)
_OUTPUT_KEYS = (
    *("gcp.vertex.agent.llm_response", "gen_ai.output.messages", "langfuse.observation.output"),
    *("output.value", "gen_ai.completion", "ai.response.toolCalls", "ai.response.text"),
)
_MODEL_KEYS = ("gen_ai.response.model", "llm.model_name", "langfuse.observation.model.name")
_COUNT_PREFIXES = ("gen_ai.usage.", "llm.token_count.", "ai.usage.")
_REPLY_ID = "resp_"  # of the Responses API
_MESSAGE_EVENT = re.compile(r"gen_ai\.(user|assistant|tool|system)\.message")


def kind_of(span: LoggedSpan) -> SpanKind:
    if "._prepare_" in span.name:  # LlamaIndex marks the building of a request as a model call
        return "other"
    for key in _KIND_KEYS:
        if kind := _KINDS.get(str(span.attributes.get(key)).lower()):
            return kind
    if named := _NAMED.fullmatch(span.name):
        return _KINDS[named[1]]
    is_model = "gen_ai.request.model" in span.attributes and "gen_ai.system" in span.attributes
    return "model" if is_model else "other"


def name_of(span: LoggedSpan) -> str:
    """Of the tool or the agent that the span is."""
    named = _NAMED.fullmatch(span.name)
    stated = first_text(span.attributes, *_NAME_KEYS)
    return stated or (named and named[2]) or span.name


def identity_of(span: LoggedSpan) -> tuple[str, str, str]:
    """Its session, user and agent, as far as it names them."""
    attributes, metadata = span.attributes, object_in(span.attributes.get("metadata"))
    session = first_text(attributes, *_SESSION_KEYS).strip('"') or first_text(
        metadata, "thread_id", "session_id", "conversation_id"
    )
    user = first_text(attributes, *_USER_KEYS) or first_text(metadata, "user_id")
    agent = first_text(attributes, "gen_ai.agent.name", "agent.name")
    session = "" if session.startswith(_REPLY_ID) else session
    return session, user, agent or first_text(metadata, "lc_agent_name")


def continued_by(span: LoggedSpan) -> str:
    """The reply that it follows on, which some frameworks log as the conversation's id."""
    parameters = object_in(span.attributes.get("llm.invocation_parameters"))
    named = first_text(span.attributes, "gen_ai.conversation.id")
    return named if named.startswith(_REPLY_ID) else first_text(parameters, "previous_response_id")


def tools_of(span: LoggedSpan) -> Any:
    return next(filter(None, _tool_lists(_with_events(span))), None)


def is_from_adk(span: LoggedSpan) -> bool:
    return span.name == "call_llm" or "gcp.vertex.agent.event_id" in span.attributes


def call_id_of(span: LoggedSpan) -> str:
    return first_text(span.attributes, "gen_ai.tool.call.id", "tool_call.id", "ai.toolCall.id")


def arguments_of(span: LoggedSpan) -> Json:
    return next(filter(None, (object_in(span.attributes.get(key)) for key in _ARGUMENT_KEYS)), {})


def request_of(span: LoggedSpan, notes: Notes) -> LoggedRequest:
    attributes, request = _with_events(span), LoggedRequest()
    said = [
        {"role": found[1], "content": None} | body
        for name, body in span.events
        if (found := _MESSAGE_EVENT.fullmatch(name))
    ]
    logged = False
    for value in _places(attributes, _INPUT_KEYS, ("llm.input_messages.", "gen_ai.prompt."), said):
        logged = True
        with suppress(*MALFORMED):
            request = read_request(value, notes)
        if request.messages:
            break
    if logged and not request.messages:
        notes.add("The messages of {} model calls are cut short, or have a shape that is not read.")
    asked = first_text(attributes, "gen_ai.request.model") or request.model
    request.model = asked or first_text(attributes, *_MODEL_KEYS)
    request.tools = request.tools or tools_of(span)
    request.instruction = request.instruction or _instruction(attributes)
    return request


def _instruction(attributes: Json) -> str:
    """Where it stands apart from the messages."""
    if parts := objects(decoded(attributes.get("gen_ai.system_instructions"))):
        return "\n".join(first_text(part, "content", "text") for part in parts)
    if attributes.get("llm.input_messages.0.message.role") == "system":
        return first_text(attributes, "llm.input_messages.0.message.content")
    return first_text(attributes, "gen_ai.system_instructions")


def _tool_lists(attributes: Json) -> Iterator[Any]:
    yield [
        object_in(each.get("tool")).get("json_schema", {})
        for each in _numbered(attributes, "llm.tools.")
    ]
    yield _numbered(attributes, "llm.request.functions.")
    yield attributes.get("gen_ai.tool.definitions")
    yield attributes.get("ai.prompt.tools")
    of_pydantic_ai = object_in(attributes.get("model_request_parameters"))
    yield objects(of_pydantic_ai.get("function_tools")) + objects(
        of_pydantic_ai.get("output_tools")
    )
    for key in ("llm.invocation_parameters", "langfuse.observation.model.parameters", "metadata"):
        parameters = object_in(attributes.get(key))
        yield parameters.get("tools") or parameters.get("functions")
    yield attributes.get("langfuse.observation.metadata.tools")


def response_of(span: LoggedSpan, notes: Notes) -> LoggedResponse:
    attributes, response = _with_events(span), LoggedResponse()
    said = [
        object_in(body.get("message")) or {"content": decoded(body.get("message"))}
        for name, body in span.events
        if name == "gen_ai.choice"
    ]
    lists = ("llm.output_messages.", "gen_ai.completion.")
    logged = False
    for value in _places(attributes, _OUTPUT_KEYS, lists, said):
        logged = True
        with suppress(*MALFORMED):
            read = read_response(value)
            response = read if read.messages or not response.messages else response
        if any(message.text or message.calls for message in response.messages):
            break
    if logged and not (response.messages or response.failed or span.failed):
        notes.add("The replies of {} model calls are cut short, or have a shape that is not read.")
    model = (
        (response.usage and response.usage.model) or first_text(attributes, *_MODEL_KEYS) or None
    )
    if usage := fullest(response.usage, *_counts(attributes)):
        response.usage = (
            usage if usage.model == model else usage.model_copy(update={"model": model})
        )
    response.id = response.id or first_text(attributes, "gen_ai.response.id")
    response.failed = response.failed or span.failed
    return response


def _counts(attributes: Json) -> Iterator[Usage | None]:
    for prefix in _COUNT_PREFIXES:
        keys = (key for key in attributes if key.startswith(prefix))
        yield usage_from({key.removeprefix(prefix): attributes[key] for key in keys})
    yield usage_from(object_in(attributes.get("langfuse.observation.usage_details")), apart=True)
    yield usage_from(object_in(written_value(attributes.get("metadata.usage_object"))))  # LiteLLM's


def _with_events(span: LoggedSpan) -> Json:
    """Some tracers put a call's content into an event, under the attributes' own names."""
    attributes = span.attributes
    for _, body in span.events:
        attributes = body | attributes
    return attributes


def _places(
    attributes: Json, keys: tuple[str, ...], prefixes: tuple[str, ...], events: list[Json]
) -> Iterator[Any]:
    """JSON comes before numbered attributes, of which a tracer keeps only so many."""
    texts = []
    for key in keys:
        value = decoded(attributes.get(key))
        if isinstance(value, str):
            texts.append(value)
        elif value:
            yield value
    for prefix in prefixes:
        if entries := _numbered(attributes, prefix):
            yield [entry.get("message", entry) for entry in entries]
    if events:
        yield events
    for text in filter(None, texts):
        yield None if is_dump(text) else text


def _numbered(attributes: Json, prefix: str) -> list[Any]:
    """Puts `prefix.0.role` and its like back together, as a list of objects."""
    tree: Json = {}
    for key, value in attributes.items():
        if key.startswith(prefix) and key[len(prefix) :][:1].isdecimal():
            *path, last = key.removeprefix(prefix).split(".")
            node = tree
            for step in path:
                node = node.setdefault(step, {})
            node[last] = value
    return _as_lists(tree) or []


def _as_lists(node: Any) -> Any:
    if not isinstance(node, dict):
        return node
    if node and all(key.isdecimal() for key in node):
        return [_as_lists(node[key]) for key in sorted(node, key=int)]
    if node.keys() & {"tool_call", "message_content"} and len(node) == 1:
        return _as_lists(*node.values())
    return {key: _as_lists(value) for key, value in node.items()}
