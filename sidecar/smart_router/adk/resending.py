"""Sends copies of an ADK request for a rehearsal, through the agent's own model."""

import copy
import time
from contextlib import aclosing
from typing import Any

from google.adk.models import FallbackModel
from google.adk.models.base_llm import BaseLlm
from google.adk.models.llm_request import LlmRequest
from google.genai import types

from smart_router.adk.proxied import with_client_options
from smart_router.dialects.adk import ADK, extra_arguments, failure_of, joined
from smart_router.engine.conversation import Conversation, Reply
from smart_router.engine.edit import Edit
from smart_router.rehearsal.copies import may_act, output_limit, repeating_headers
from smart_router.rehearsal.rehearser import Resender


def kept(request: LlmRequest) -> LlmRequest:
    """A model edits the request that it is given, as when it moves the tools into a cache."""
    config = request.config.model_copy()
    config.http_options = copy.copy(config.http_options) or types.HttpOptions()
    return request.model_copy(update={"config": config, "contents": list(request.contents)})


def resender(
    model: BaseLlm, request: LlmRequest, stream: bool, heard: Conversation, wanted_output: int
) -> Resender | None:
    """None if the request must not be sent twice."""
    if isinstance(model, FallbackModel):  # the others may be dearer, and have other hosts
        model = model._delegate(model.models[0])
    if _may_act(model, request, heard):
        return None
    request = kept(request)
    config, options = request.config, request.config.http_options
    assert options
    config.max_output_tokens = limit = output_limit(wanted_output, _settings(model, request))
    options.retry_options = types.HttpRetryOptions(attempts=0)
    repeating = repeating_headers(headers := options.headers or {})
    options.headers = {name: value for name, value in headers.items() if name not in repeating}
    if not heard.abilities.takes_marks:  # ADK would create a cache, which Gemini stores and bills
        request.cache_config = request.cache_metadata = None
    if hasattr(model, "store"):
        model = model.model_copy(update={"store": False})

    async def send(edit: Edit) -> Reply:
        once, called_at = await with_client_options(model, max_retries=0), time.time()
        responses = once.generate_content_async(kept(ADK.write(request, heard, edit)), stream)
        try:
            async with aclosing(responses):
                whole = [response async for response in responses if not response.partial]
        except Exception as error:
            if (reply := failure_of(error)) is None:
                raise
            return reply
        return ADK.reply(joined(whole), heard, called_at) if whole else Reply(cut_off=True)

    return Resender(send, limit)


def _may_act(model: BaseLlm, request: LlmRequest, heard: Conversation) -> bool:
    """A model's own arguments cannot be changed for one request, so they must be harmless."""
    tools = [
        {name: value for name, value in tool if value is not None}
        if isinstance(tool, types.Tool)
        else {"type": "run by Google's client"}
        for tool in request.config.tools or ()
    ]
    return (
        heard.abilities.resumes  # the Interactions API stores every reply
        or may_act({"tools": tools}, heard.model)
        or any(
            may_act(extra)
            or extra.get("store")
            or repeating_headers(extra.get("extra_headers") or {})
            for extra in extra_arguments(request, model)
        )
    )


def _settings(model: BaseLlm, request: LlmRequest) -> dict[str, Any]:
    """Whatever bears on the length of a reply, in the providers' words."""
    config = request.config
    budget = max((config.thinking_config and config.thinking_config.thinking_budget) or 0, 0)
    own = {
        "max_tokens": config.max_output_tokens or getattr(model, "max_tokens", None),
        "thinking": {"budget_tokens": budget},
    }
    return own | {k: v for extra in extra_arguments(request, model) for k, v in extra.items()}
