"""Mistakes in how the plugins are put together, each with its fix."""

from collections.abc import Sequence

from google.adk.plugins.base_plugin import BasePlugin

from smart_router.protocol import STAMP_KEY
from smart_router.results.gates import (
    ROUTER_NAME,
    Problem,
    cache_order_problem,
    is_analytics,
)


def setup_problems(plugins: Sequence[BasePlugin]) -> list[Problem]:
    names = [plugin.name for plugin in plugins]
    if ROUTER_NAME not in names:
        return [Problem("no-plugin", "The router is not a plugin.", "Use plugins=[router, ...].")]
    problems = []
    router = names.index(ROUTER_NAME)
    if any(map(is_analytics, plugins[:router])):
        problems.append(
            Problem(
                "analytics-order",
                "The analytics plugin comes before the router, so its token counts get no stamp.",
                "Use plugins=[router, analytics].",
            )
        )
    if any(is_analytics(plugin) and not _logs_stamps(plugin) for plugin in plugins):
        problems.append(
            Problem(
                "analytics-allowlist",
                "The analytics plugin leaves the router's stamps out of its rows.",
                f'Pass it BigQueryLoggerConfig(custom_metadata_allowlist=["{STAMP_KEY}"]).',
            )
        )
    caches = getattr(getattr(plugins[router], "config", None), "cacheable_tools", None)
    if caches and (problem := cache_order_problem(plugins)):
        problems.append(problem)
    return problems


def _logs_stamps(analytics: BasePlugin) -> bool:
    config = getattr(analytics, "config", None)
    return any(
        key == STAMP_KEY or (key.endswith("*") and STAMP_KEY.startswith(key[:-1]))
        for key in getattr(config, "custom_metadata_allowlist", None) or ()
    )
