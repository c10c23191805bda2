"""The result cache, as ADK's tool hooks see it."""

import weakref
from collections.abc import Mapping
from typing import Any

from google.adk.tools.base_tool import BaseTool
from google.adk.tools.tool_context import ToolContext

from smart_router.client.link import Link
from smart_router.client.notices import Notices
from smart_router.results.gates import cache_order_problem, gate
from smart_router.results.stored_results import CacheOwner, Hit, Key, StoredResults, Ticket


class ResultCache:
    def __init__(
        self,
        results: StoredResults,
        invalidates: Mapping[str, list[str]],
        link: Link,
        notices: Notices,
    ) -> None:
        self._invalidates = invalidates
        self._results = results
        self._link = link
        self._notices = notices
        # Only calls that really run are here, so a hit or another plugin's answer is never stored.
        self._running: weakref.WeakKeyDictionary[ToolContext, tuple[Ticket, dict[str, Any]]]
        self._running = weakref.WeakKeyDictionary()

    def look_up(self, tool: BaseTool, args: dict[str, Any], context: ToolContext) -> Hit | None:
        if tool.name not in self._results.lifetimes or self._is_gated(tool, context):
            return None
        found = self._results.look_up(Key.of(_scope(context), context.agent_name, tool.name, args))
        if isinstance(found, Hit):
            self._link.outbox.count("cache_hit")
            return found
        self._link.outbox.count("cache_checked" if found.expected else "cache_miss")
        self._running[context] = found, _effects(context)
        return None

    def store(self, tool: BaseTool, context: ToolContext, result: Any) -> None:
        if context not in self._running:
            return
        ticket, effects_before = self._running.pop(context)
        if _effects(context) != effects_before:
            self._results.abandon(ticket)
            self._results.block(tool.name)
            self._link.outbox.count("cache_blocked")
            self._notices.warn(
                f"The tool {tool.name!r} is no longer cached: it wrote to state or to"
                " tool_context.actions, which a hit would skip."
            )
        elif self._results.store(ticket, result):
            self._link.outbox.count("cache_stale")
            self._notices.warn(
                f"A cached result of {tool.name!r} was out of date. Each one found halves its"
                " lifetime. Shorten it in cacheable_tools, or name the write in invalidates."
            )

    def abandon(self, context: ToolContext) -> None:
        """The tool raised. What reaches after_tool now is some callback's fallback."""
        if context in self._running:
            self._results.abandon(self._running.pop(context)[0])

    def invalidate(self, tool: BaseTool, context: ToolContext) -> None:
        if stale := self._invalidates.get(tool.name):
            self._results.invalidate(_scope(context), stale)

    def _is_gated(self, tool: BaseTool, context: ToolContext) -> bool:
        invocation = context._invocation_context
        plugins = invocation.plugin_manager.plugins
        if cache_order_problem(plugins):  # already logged, with the other set-up problems
            return True
        if reason := gate(tool, invocation.agent):
            self._notices.warn(reason)
        return reason is not None or context.tool_confirmation is not None


def _scope(context: ToolContext) -> CacheOwner:
    return CacheOwner(context.session.app_name, context.user_id)


def _effects(context: ToolContext) -> dict[str, Any]:
    return context.actions.model_dump(exclude_defaults=True)
