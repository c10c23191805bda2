"""ADK's own requests and responses, which the plugin sees whatever the model is."""

import functools
import threading
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from http import HTTPStatus
from typing import Any

from cachetools import LRUCache
from google.adk.agents.context_cache_config import ContextCacheConfig
from google.adk.models.llm_request import LlmRequest
from google.adk.models.llm_response import LlmResponse
from google.adk.tools._function_tool_declarations import build_response_json_schema
from google.adk.tools.base_tool import BaseTool
from google.adk.tools.function_tool import FunctionTool
from google.genai import types

from smart_router.dialects.base import (
    CallMap,
    Dialect,
    Json,
    error_in,
    failure,
    objects,
    refusal_of,
)
from smart_router.dialects.gemini import billed_together, ending
from smart_router.engine.conversation import (
    Abilities,
    Conversation,
    Marks,
    Message,
    Reply,
    ToolCall,
    Toolset,
    compact,
)
from smart_router.engine.edit import Delivery, Edit, HandOver, HiddenStep, Result
from smart_router.protocol import Tool, Usage
from smart_router.providers.families import family_of
from smart_router.session.text import well_formed, well_formed_json
from smart_router.session.usage import usage_of

# Named, not imported: several need optional packages, and two are private.
_CONTROL_CLASSES = frozenset(
    {
        *("_SingleTurnAgentTool", "_TaskAgentTool", "ModelConsultTool", "ComputerUseTool"),
        *("GoogleSearchAgentTool", "DiscoveryEngineSearchTool", "VertexAiLoadProfilesTool"),
        *("LoadArtifactsTool", "LoadMemoryTool", "LoadMcpResourceTool"),
        *("ListSkillsTool", "SearchSkillsTool", "LoadSkillTool", "UnloadSkillTool"),
        *("LoadSkillResourceTool", "RunSkillScriptTool", "RetrieveOriginal"),
    }
)
_CONTROL_PACKAGES = ("google.adk.", "smart_router.")
_FORCING_KEYS = ("tool_choice", "toolChoice", "function_call", "tool_config", "toolConfig")
_PASSED_ON = ("_additional_args", "extra_request_args")  # LiteLlm's and OpenAIResponsesLlm's
_MOST_TOOLSETS = 64
_CLAUDES_CACHE_SECONDS = 300
# Stands in for the user where the model is to go on from its own last reply.
_GO_ON = types.Content(role="user", parts=[types.Part(text="Continue.")])

_Declarations = dict[str, types.FunctionDeclaration]


class AdkDialect(Dialect[types.Content]):
    name = "adk"

    def __init__(self) -> None:
        self._toolsets: LRUCache[tuple[str, ...], tuple[_Declarations, Toolset]]
        self._toolsets = LRUCache(_MOST_TOOLSETS)
        self._lock = threading.Lock()

    def read(self, request: LlmRequest, model: object = None) -> Conversation:
        """`model` is the agent's, whose own settings may force a tool or mark the cache."""
        # What ADK puts in this request alone, such as a dynamic instruction, is not conversation.
        passing = set(map(id, getattr(request, "_transient_user_contents", ())))
        messages = [
            Message("system") if id(content) in passing else self.message(content)
            for content in request.contents
        ]
        spoken = [message.role for message in messages if message.role != "system"]
        messages += [Message("tool")] if spoken[-1:] in ([], ["assistant"]) else []
        names = [request.model, *(getattr(each, "model", each) for each in _models(model))]
        families = [family_of(name) for name in names if isinstance(name, str)]
        chained = bool(getattr(model, "use_interactions_api", False))
        settings = getattr(model, "_additional_args", None) or {}
        marked = request.cache_config is not None or "cache_control_injection_points" in settings
        choices, tools = _choices(request, model), self.toolset(request)
        forced = frozenset(choices).intersection(tools.functions)
        instruction = request.config.system_instruction
        is_content = isinstance(instruction, types.Content)
        return Conversation(
            model=request.model or "",
            abilities=Abilities(
                self.name,
                binds_prefix=any(family.binds_prefix for family in families),
                takes_marks=bool(families) and all(each.caches_on_request for each in families),
                keeps_ids=False,
                resumes=chained,
                keeps_state=True,
            ),
            tools=tools,
            instruction=text_of(instruction) if is_content else str(instruction or ""),  # type: ignore[arg-type]
            messages=messages,
            forced=forced,
            must_call=not forced and any(c.lower() in ("any", "required") for c in choices),
            marks=Marks(marked, marked, marked),
            stored=(request.previous_interaction_id or "") if chained else "",
        )

    def toolset(self, request: LlmRequest) -> Toolset:
        """Of two tools with one name it keeps the last, which is the one that ADK runs."""
        declarations = {each.name: each for each in _declared(request) if each.name}
        key = tuple(declarations)
        with self._lock:
            known = self._toolsets.get(key)
            if known is None or known[0] != declarations:
                runs = request.tools_dict
                functions = {name: as_tool(d, runs.get(name)) for name, d in declarations.items()}
                kept = frozenset(name for name, t in runs.items() if _is_control_class(type(t)))
                known = self._toolsets[key] = declarations, Toolset(functions, kept=kept)
        return known[1]

    def message(self, entry: types.Content) -> Message:
        parts, text = entry.parts or (), text_of(entry)
        if entry.role == "model":
            thinking = any(part.thought and part.thought_signature for part in parts)
            return Message("assistant", text, calls_in(parts), thinking=thinking)
        results = [part.function_response for part in parts if part.function_response]
        media = [part.inline_data or part.file_data for part in parts]
        return Message(
            "tool" if results else "user",
            text,
            results="".join(compact(result.response) for result in results),
            media=tuple(each.mime_type or "" for each in media if each),
        )

    def write(self, request: LlmRequest, conversation: Conversation, edit: Edit) -> LlmRequest:
        if not (edit.changes_prompt or edit.thinking_from or edit.results):
            return request
        entries = [*request.contents, _GO_ON][: len(conversation.messages)]
        contents = self._woven(entries, conversation, replace(edit, results=()))
        contents = contents[:-1] if contents[-1] is _GO_ON else contents
        if edit.results:  # ADK sends a stored conversation only what follows the model's last reply
            contents[-1:-1] = self._answering(edit.results, conversation)
        # Copies, because a model's client may edit what it is given. ADK knows its own by identity.
        own = set(map(id, getattr(request, "_transient_user_contents", ())))
        contents = [each if id(each) in own else _with_parts(each, each.parts) for each in contents]
        config = request.config.model_copy(update={"tools": _declaring(request, edit)})
        sent = request.model_copy(update={"config": config, "contents": contents})
        latest = edit.after.get(conversation.stops[-1].place, ())
        if edit.answering and edit.answering[0] and any(isinstance(a, HiddenStep) for a in latest):
            sent.previous_interaction_id = edit.answering[0]
        if any(edit.marks) and request.cache_config is None:  # ADK then sets the marks itself
            sent.cache_config = ContextCacheConfig.model_construct(
                ttl_seconds=_CLAUDES_CACHE_SECONDS
            )
        return sent

    def _with_calls(self, entry: types.Content, change: CallMap) -> types.Content:
        def changed(part: types.Part) -> types.Part:
            if call := next(iter(calls_in([part])), None):
                return _with_call(part, change(call))
            if not (result := part.function_response):
                return part
            name = change(ToolCall("", result.name or "", None)).name
            renamed = {"function_response": result.model_copy(update={"name": name})}
            return part.model_copy(update=renamed)

        return _with_parts(entry, [changed(part) for part in entry.parts or ()])

    def _handing(
        self, last: types.Content, given: HandOver, conversation: Conversation
    ) -> list[types.Content]:
        return [last, types.Content(role="user", parts=[types.Part(text=given.text)])]

    def _answering(
        self, results: Sequence[Result], conversation: Conversation
    ) -> list[types.Content]:
        responses = (
            types.FunctionResponse(id=each.id or None, name=each.name, response=each.content)
            for each in results
        )
        return [
            types.Content(role="user", parts=[types.Part(function_response=r) for r in responses])
        ]

    def _revived(self, verbatim: str) -> list[types.Content]:
        return [types.Content.model_validate_json(verbatim)]

    def _without_thinking(self, entry: types.Content) -> types.Content | None:
        parts = [part for part in entry.parts or () if not part.thought]
        if len(parts) == len(entry.parts or ()):
            return entry
        return _with_parts(entry, parts) if parts else None

    def reply(self, response: LlmResponse, conversation: Conversation, called_at: float) -> Reply:
        parts = parts_of(response)
        calls = calls_in(parts)
        finish = response.finish_reason.value if response.finish_reason else None
        ends = ending(finish, response.error_message, has_parts=bool(parts), has_calls=bool(calls))
        ends["failed"] = bool(ends["refusal"] or (response.error_code and not parts))
        return Reply(
            id=(response.interaction_id or "") if conversation.abilities.resumes else "",
            text=text_of(response.content),
            calls=calls,
            usage=_usage(response, called_at),
            verbatim=_verbatim(parts) if calls else "",
            **ends,
        )

    def show(
        self, response: LlmResponse, delivery: Delivery, hidden: Sequence[LlmResponse]
    ) -> LlmResponse:
        """The response as ADK gets it, with the tokens of the `hidden` ones added."""
        changes: Json = {}
        if delivery.error:
            message = f"Smart Router: {delivery.error}"
            changes = {
                "content": None,
                "error_code": "UNEXPECTED_TOOL_CALL",
                "error_message": message,
            }
        elif delivery.replaced:
            changes["content"] = types.Content(role="model", parts=_shown(response, delivery))
        if hidden and response.usage_metadata:
            own, *earlier = (_counts(each) for each in (response, *hidden))
            counts = billed_together(own, earlier, delivery.spared_tokens)
            changes["usage_metadata"] = type(response.usage_metadata).model_validate(counts)
            written = sum(each.cache_creation_token_count or 0 for each in (response, *hidden))
            changes["cache_creation_token_count"] = written or None
        return response.model_copy(update=changes) if changes else response


ADK = AdkDialect()


def parts_of(response: LlmResponse) -> list[types.Part]:
    return (response.content.parts if response.content else None) or []


def response_with(response: LlmResponse, parts: list[types.Part]) -> LlmResponse:
    return response.model_copy(update={"content": types.Content(role="model", parts=parts)})


def joined(responses: list[LlmResponse]) -> LlmResponse:
    """One streamed reply can end in several whole responses. Later ones have the totals."""
    if len(responses) == 1:
        return responses[0]
    fields = {name: each for one in responses for name, each in one if each is not None}
    parts = [part for response in responses for part in parts_of(response)]
    last = responses[-1].model_copy(update=fields)
    return response_with(last, parts) if parts else last


def failure_of(error: Exception) -> Reply | None:
    """None unless the provider has answered, with a status or with an error inside a stream."""
    status, body = getattr(error, "status_code", None), getattr(error, "body", None)
    if status in (None, HTTPStatus.OK) and isinstance(body, dict):
        return Reply(failed=True, refusal=refusal_of(error_in(body) or body))
    status = status or getattr(error, "code", None)
    return failure(status, str(error)) if status else None


def calls_in(parts: Sequence[types.Part]) -> tuple[ToolCall, ...]:
    calls = (part.function_call for part in parts if part.function_call)
    return tuple(ToolCall(call.id or "", call.name or "", call.args) for call in calls)


def text_of(content: types.Content | None) -> str:
    parts = (content.parts if content else None) or ()
    return well_formed("\n".join(part.text for part in parts if part.text and not part.thought))


def _with_parts(content: types.Content, parts: Sequence[types.Part] | None) -> types.Content:
    return content.model_copy(update={"parts": list(parts or ())})


def _with_call(part: types.Part, call: ToolCall) -> types.Part:
    if part.function_call is None or part.function_call.name == call.name:
        return part
    changed = part.function_call.model_copy(update={"name": call.name, "args": call.parsed()})
    return part.model_copy(update={"function_call": changed})


def _shown(response: LlmResponse, delivery: Delivery) -> list[types.Part]:
    parts, place, signature = [], 0, None
    for part in parts_of(response):
        if not part.function_call:
            parts.append(part)
            continue
        shown, place = delivery.shown(place, calls_in([part])[0]), place + 1
        # Gemini signs a reply's first call, and wants that signature on the first one sent back.
        signature = signature or part.thought_signature
        if shown:
            parts.append(
                _with_call(part, shown).model_copy(update={"thought_signature": signature})
            )
            signature = None
    return parts


def _verbatim(parts: Sequence[types.Part]) -> str:
    clean = [types.Part(**well_formed_json(part.model_dump(exclude_none=True))) for part in parts]
    return types.Content(role="model", parts=clean).model_dump_json(exclude_none=True)


def _counts(response: LlmResponse) -> Json:
    counts = response.usage_metadata
    return counts.model_dump(by_alias=True, exclude_none=True) if counts else {}


def _usage(response: LlmResponse, called_at: float) -> Usage | None:
    usage = usage_of(_counts(response), response.model_version, response.cache_creation_token_count)
    if usage is None or not usage.prompt:
        return None
    cache = response.cache_metadata
    if not cache or not cache.created_at or cache.created_at < called_at:
        return usage
    seconds = round(max((cache.expire_time or 0) - cache.created_at, 0))
    return usage.model_copy(
        update={"cache_created": usage.cached, "cache_created_seconds": seconds}
    )


@functools.lru_cache(maxsize=256)
def _is_control_class(kind: type) -> bool:
    """ADK's own tools and ours, which are never pruned and never recorded."""
    return any(
        base.__name__ in _CONTROL_CLASSES and base.__module__.startswith(_CONTROL_PACKAGES)
        for base in kind.__mro__
    )


def _declared(request: LlmRequest) -> Iterator[types.FunctionDeclaration]:
    for entry in request.config.tools or ():
        if isinstance(entry, types.Tool):
            yield from entry.function_declarations or ()


def _choices(request: LlmRequest, model: object) -> list[str]:
    """Every word in the tool choice of the request, or of its model's own settings."""
    config = request.config.tool_config  # ADK also takes a dict from a callback
    config = config.model_dump(mode="json") if isinstance(config, types.ToolConfig) else config  # type: ignore[assignment]
    return list(_forced_in([{"tool_config": config}, *extra_arguments(request, model)]))


def extra_arguments(request: LlmRequest, model: object) -> list[Json]:
    """Fields that reach the provider as they are. Some models pass on any that they were given."""
    options = request.config.http_options
    settings = objects(
        [getattr(each, name, None) for each in _models(model) for name in _PASSED_ON]
    )
    bodies = [options and options.extra_body, *(each.get("extra_body") for each in settings)]
    return [*settings, *objects(bodies)]


def _models(model: object) -> list[object]:
    """A FallbackModel holds several."""
    return [model, *getattr(model, "models", ())]


def _forced_in(value: object, forcing: bool = False) -> Iterator[str]:
    if isinstance(value, str) and forcing:
        yield value
    elif isinstance(value, Mapping):
        for key, child in value.items():
            yield from _forced_in(child, forcing or key in _FORCING_KEYS)
    elif isinstance(value, list | tuple):
        for child in value:
            yield from _forced_in(child, forcing)


def request_for(tools: Sequence[BaseTool]) -> LlmRequest:
    """A request that declares these tools, as ADK would."""
    request = LlmRequest()
    request.append_tools(list(tools))
    return request


def catalog_tools(request: LlmRequest) -> list[Tool]:
    return ADK.toolset(request).catalog


def as_tool(declaration: types.FunctionDeclaration, tool: BaseTool | None = None) -> Tool:
    response = _json_schema(declaration.response_json_schema, declaration.response)
    if response is None and isinstance(tool, FunctionTool):
        # Outside Vertex AI, ADK leaves the return type out of the declaration.
        response = build_response_json_schema(tool.func)
    return Tool(
        name=declaration.name or "",
        description=well_formed(declaration.description or ""),
        parameters=_json_schema(declaration.parameters_json_schema, declaration.parameters),
        response=response,
    )


def _json_schema(as_json: Any, as_gemini: types.Schema | None) -> dict[str, Any] | None:
    if isinstance(as_json, dict):
        return dict(well_formed_json(as_json))
    if as_gemini is None:
        return None
    return dict(
        well_formed_json(as_gemini.model_dump(mode="json", by_alias=True, exclude_none=True))
    )


def _declaring(request: LlmRequest, edit: Edit) -> list[Any] | None:
    """The request's `config.tools`. The functions end up in one group, where the last one was."""
    if not edit.changes_tools:
        return request.config.tools
    kept = [each for each in _declared(request) if each.name not in edit.withheld]
    kept = sorted(kept, key=lambda each: each.name or "") if edit.ordered else kept
    kept += [
        types.FunctionDeclaration(
            name=tool.name, description=tool.description, parameters_json_schema=tool.parameters
        )
        for tool in edit.added
    ]
    entries: list[Any] = []
    for entry in reversed(request.config.tools or ()):
        if isinstance(entry, types.Tool) and entry.function_declarations:
            entry, kept = entry.model_copy(update={"function_declarations": kept or None}), []
            if all(value is None for _, value in entry):
                continue
        entries.insert(0, entry)
    return entries
