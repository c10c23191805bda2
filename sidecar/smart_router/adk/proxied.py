"""In a pod that has the proxy too, it must neither route nor record what the plugin has seen.

Only the plugin knows the agent's own redaction, and whether it has been switched off. So each
request is given a header that tells the proxy to relay it unread.
"""

import os
import re
from typing import Any

from google.adk.models import FallbackModel
from google.adk.models.base_llm import BaseLlm
from google.adk.models.llm_request import LlmRequest
from google.genai import types

from smart_router.protocol import ROUTED_HEADER, State

_HEADERS = {ROUTED_HEADER: "plugin"}
_ADDRESS_VARIABLES = ("_BASE_URL", "_API_BASE", "_API_URL", "_ENDPOINT")
_A_PROXYS_ADDRESS = re.compile(r"http://(127\.0\.0\.1|localhost):\d+/\w")
_CLIENTS = ("_anthropic_client", "_openai_client")


def has_proxy(policy: State | None) -> bool:
    """A plugin that is off, or has lost its sidecar, can only tell by the environment."""
    if policy is not None and policy.proxy_port is not None:
        return True
    addresses = (os.environ[name] for name in os.environ if name.endswith(_ADDRESS_VARIABLES))
    return any(map(_A_PROXYS_ADDRESS.match, addresses))


def mark(request: LlmRequest) -> None:
    options = request.config.http_options or types.HttpOptions()
    headers = (options.headers or {}) | _HEADERS
    request.config.http_options = options.model_copy(update={"headers": headers})


async def marking(model: BaseLlm) -> BaseLlm:
    """ADK's Claude and OpenAI models ignore a request's headers, so a copy's client sends ours."""
    return await with_client_options(model, default_headers=_HEADERS)


async def with_client_options(model: BaseLlm, **options: Any) -> BaseLlm:
    """A copy whose Claude or OpenAI client has these options. Other models are left alone."""
    own: Any = model
    if isinstance(model, FallbackModel):
        delegates = map(model._delegate, model.models)
        models = [await with_client_options(each, **options) for each in delegates]
        return model.model_copy(update={"models": models})
    if not (name := next((each for each in _CLIENTS if hasattr(type(model), each)), None)):
        return model
    made = hasattr(model, "_get_anthropic_client")  # which makes it without blocking the loop
    client = await own._get_anthropic_client() if made else getattr(model, name)
    copy = model.model_copy()
    vars(copy)[name] = client.with_options(**options)
    return copy
