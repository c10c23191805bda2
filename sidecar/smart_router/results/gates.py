"""What stands between a model's call and the tool, and so must never be skipped by a cache hit."""

from collections.abc import Sequence
from dataclasses import dataclass

from google.adk.plugins.base_plugin import BasePlugin
from google.adk.tools.agent_tool import AgentTool
from google.adk.tools.base_tool import BaseTool

ROUTER_NAME = "smart_router"
CACHE_NAME = "smart_router_cache"

# ADK has no common way to ask whether a tool authenticates; these are where its tools keep that.
_AUTHENTICATION = (
    *("_credentials_manager", "_auth_config", "_header_provider"),
    *("auth_scheme", "_auth_scheme", "auth_credential", "_auth_credential"),
)


@dataclass(frozen=True)
class Problem:
    code: str
    problem: str
    fix: str


def cache_order_problem(plugins: Sequence[BasePlugin]) -> Problem | None:
    """ADK stops at the first plugin that answers, so the order decides what a hit goes past."""
    names = [plugin.name for plugin in plugins]
    router = names.index(ROUTER_NAME)
    cache = names.index(CACHE_NAME) if CACHE_NAME in names else router
    fix = "Put the router first and router.cache last: plugins=[router, ..., router.cache]."
    for plugin in plugins[cache + 1 :]:
        if plugin.name != ROUTER_NAME and _implements(plugin, "before_tool_callback"):
            why = f"Nothing is cached, because a hit would skip the plugin {plugin.name!r}."
            return Problem("cache-order", why, fix)
    for plugin in plugins[:router]:
        if _implements(plugin, "on_tool_error_callback") and not is_analytics(plugin):
            why = f"Nothing is cached, because the plugin {plugin.name!r} could hide an error."
            return Problem("cache-order", why, fix)
    return None


def is_analytics(plugin: BasePlugin) -> bool:
    # By name, because importing it needs BigQuery's client.
    return any(base.__name__ == "BigQueryAgentAnalyticsPlugin" for base in type(plugin).__mro__)


def _implements(plugin: BasePlugin, hook: str) -> bool:
    return getattr(getattr(plugin, hook), "__func__", None) is not getattr(BasePlugin, hook)


def gate(tool: BaseTool, agent: object) -> str | None:
    """Why this tool's results must not be cached, even with the plugins in order."""
    reason = _own_gate(tool)
    if getattr(agent, "canonical_before_tool_callbacks", None):
        reason = (
            "a hit would skip the agent's before_tool_callback. Move that check into a plugin and"
            " use plugins=[router, that_plugin, router.cache]"
        )
    return reason and f"The tool {tool.name!r} is not cached, because {reason}."


def _own_gate(tool: BaseTool) -> str | None:
    if _may_ask_for_confirmation(tool):
        return "a hit would skip its confirmation"
    holders = (tool, getattr(tool, "_rest_api_tool", None))
    if any(getattr(holder, name, None) for holder in holders for name in _AUTHENTICATION):
        return "a hit would skip its authentication"
    if isinstance(tool, AgentTool) or type(tool).__name__ == "NodeTool":
        return "a hit would skip whatever guards the tools inside it"
    if tool.is_long_running:
        return "it is long-running, so what it returns is not its result"
    return None


def _may_ask_for_confirmation(tool: BaseTool) -> bool:
    own_check = not tool.check_require_confirmation.__module__.startswith("google.adk.")
    return own_check or bool(getattr(tool, "_require_confirmation", False))
