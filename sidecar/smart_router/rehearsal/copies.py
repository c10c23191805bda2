"""Which requests may be sent again, and how a copy differs from the agent's own.

A second sending must not act on the world, cost more than its tokens, or change what the provider
holds. Whatever we do not know is taken to do so.
"""

import re
from collections.abc import Mapping
from typing import NamedTuple

from smart_router.dialects.base import Json, objects

# With any of these the provider runs a tool, or adds the reply to something that it keeps.
# `prompt` is a stored template, which may hold tools that we cannot see.
_ACTING_FIELDS = (
    *("conversation", "background", "prompt", "thread", "container", "mcp_servers"),
    *("web_search_options", "search_parameters", "enable_search", "data_sources", "plugins"),
)
# These multiply a token's price, which the budget would not count.
_DEARER = {"service_tier": "priority", "serviceTier": "priority", "speed": "fast"}
_SEARCHING_MODELS = re.compile(r"search|sonar|compound|:online", re.IGNORECASE)
_RUN_BY_THE_AGENT = ("function", "custom", "namespace")
_FUNCTION_GROUPS = {"functionDeclarations", "function_declarations"}

# For each API, the names of its limit on a reply's tokens. A request with none gets the first.
_LIMITS = {
    "chat": ("max_completion_tokens", "max_tokens"),
    "responses": ("max_output_tokens",),
    "messages": ("max_tokens",),
    "gemini": ("maxOutputTokens", "max_output_tokens"),
}


class Copy(NamedTuple):
    request: Json
    most_output: int  # tokens in a reply


def may_act(request: Json, model: str = "") -> bool:
    """`request` may also be only some of its fields, such as a client's extra arguments."""
    # An empty object can switch a feature on.
    if any(request.get(field) not in (None, False, []) for field in _ACTING_FIELDS):
        return True
    if any(str(request.get(field)).lower() == value for field, value in _DEARER.items()):
        return True
    holders = [request, *objects(request.get("input"))]  # an item can load further tools
    tools = (tool for holder in holders for tool in objects(holder.get("tools")))
    searches = _SEARCHING_MODELS.search(model.rpartition("/")[2])
    return bool(searches) or not all(map(_is_the_agents, tools))


def _is_the_agents(tool: Json) -> bool:
    if "type" in tool:
        inner = objects(tool.get("tools"))
        return tool["type"] in _RUN_BY_THE_AGENT and all(map(_is_the_agents, inner))
    return "input_schema" in tool or tool.keys() <= _FUNCTION_GROUPS


def output_limit(wanted: int, settings: Json) -> int:
    """Within the agent's own limit, and above a fixed budget for thinking, as Claude demands."""
    thinking = sum(each.get("budget_tokens") or 0 for each in objects(settings.get("thinking")))
    own = (settings.get(name) for names in _LIMITS.values() for name in names)
    return min([wanted + thinking, *filter(None, own)])


def copy_of(api: str, request: Json, wanted_output: int) -> Copy:
    """It is not stored, and its reply has a limit, so that its worst cost is known."""
    if api == "responses" or request.get("store"):  # Responses are stored by default
        request = request | {"store": False}
    if api != "gemini":
        return _limited(api, request, wanted_output)
    key = "generation_config" if "generation_config" in request else "generationConfig"
    settings, limit = _limited(api, request.get(key) or {}, wanted_output)
    return Copy(request | {key: settings}, limit)


def _limited(api: str, settings: Json, wanted: int) -> Copy:
    limit = output_limit(wanted, settings)
    names = [name for name in _LIMITS[api] if settings.get(name)] or _LIMITS[api][:1]
    return Copy(settings | dict.fromkeys(names, limit), limit)


def repeating_headers(headers: Mapping[str, str]) -> set[str]:
    """With these, the provider would repeat its first answer."""
    return {name for name in headers if name.lower().endswith("idempotency-key")}
