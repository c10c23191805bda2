"""What fails silently in the agent's own process."""

import asyncio
from collections.abc import Iterator, Sequence
from difflib import get_close_matches

import httpx
from google.adk.agents.context_cache_config import ContextCacheConfig
from google.adk.plugins import BasePlugin
from pydantic import ValidationError

from smart_router.adk.config import RouterConfig, misplaced_variables
from smart_router.adk.judge import ToolJudge
from smart_router.adk.plugin import SmartRouterPlugin
from smart_router.adk.setup import setup_problems
from smart_router.errors import first_problem
from smart_router.protocol import UPGRADE_TOGETHER, Mode, Opinion, Tool
from smart_router.results.gates import cache_order_problem, gate
from smart_router.storage.rollout import SidecarStatus
from smart_router_operator.doctor.findings import Diagnosis, error, warning
from smart_router_operator.qualify.agents import Inspected, inspect_app
from smart_router_operator.qualify.inputs import all_tools
from smart_router_operator.qualify.payoff import qualify
from smart_router_operator.qualify.project import describe, users_code

_SIDECAR_SECONDS = 3
_JUDGE_SECONDS = 20  # far over its real deadline, since a first call may load a model
_PLUGIN_LINE = "App(name=..., root_agent=..., plugins=[SmartRouterPlugin()])"


def examine_app(target: str, *, offline: bool) -> list[Diagnosis]:
    project, agents = inspect_app(target)
    findings = list(_context_cache(project.context_cache, agents))
    plugins = project.plugins or []
    router = next((each for each in plugins if isinstance(each, SmartRouterPlugin)), None)
    if router is None:
        return [_no_plugin(target, bare_agent=project.plugins is None), *findings]
    config = router.config
    findings += [error(each.code, each.problem, each.fix) for each in setup_problems(plugins)]
    findings += _settings(config)
    findings += _cache_names(config, agents)
    findings += _gated_tools(config, agents, plugins)
    tools = all_tools([each.declared for each in agents])
    with users_code():
        for judge in config.judges:
            findings += _try_judge(judge, tools)
    if not offline:
        findings += _ask_sidecar(config.sidecar_url)
    return findings


def _no_plugin(target: str, *, bare_agent: bool) -> Diagnosis:
    if bare_agent:
        problem = f"{target} is an agent, and plugins belong to an App or a Runner."
        return error("no-plugin", problem, f"Point --app at one of those: {_PLUGIN_LINE}")
    problem = "SmartRouterPlugin is not among the plugins, so nothing is routed or recorded."
    return error("no-plugin", problem, f"Add it, first in the list: {_PLUGIN_LINE}")


def _context_cache(
    config: ContextCacheConfig | None, agents: Sequence[Inspected]
) -> Iterator[Diagnosis]:
    for each in agents:
        name, generation = each.agent.name, each.agent.generate_content_config
        if generation and generation.cached_content and each.declared.tools:
            yield error(
                "fixed-cache",
                f"{name} sets cached_content. The model reads its tools from that cache, so "
                "pruning changes nothing.",
                "Remove cached_content; a ContextCacheConfig on the App caches the pruned list.",
            )
        sizes = qualify(each.declared, history_tokens=0)
        if (
            config
            and max(sizes.pruned.prefix, sizes.cache_floor) < config.min_tokens <= sizes.full.prefix
        ):
            yield warning(
                "cache-min-tokens",
                f"Pruning would take {name} from about {sizes.full.prefix:,} tokens to "
                f"{sizes.pruned.prefix:,}. Under min_tokens={config.min_tokens:,}, ADK creates no "
                "context cache.",
                "Leave min_tokens out of the ContextCacheConfig; the model's floor still applies.",
            )


def _settings(config: RouterConfig) -> Iterator[Diagnosis]:
    if config.mode is Mode.DISABLED:
        yield warning(
            "switched-off",
            "The plugin's kill switch is on, so it does nothing.",
            "Unset SMART_ROUTER_MODE, and `mode` in its config.",
        )
    if misplaced := misplaced_variables(config):
        yield warning(
            "misplaced-variable",
            f"The plugin ignores {', '.join(misplaced)}.",
            "Set that in the Holdout or the RouterGeneration, or on a sidecar started by hand.",
        )


def _cache_names(config: RouterConfig, agents: Sequence[Inspected]) -> Iterator[Diagnosis]:
    known = {name for each in agents for name in each.tools}
    stale = [name for names in config.invalidates.values() for name in names]
    settings = {
        "cacheable_tools": [*config.cacheable_tools],
        "invalidates": [*config.invalidates, *stale],
    }
    for setting, names in settings.items():
        for name in sorted(set(names) - known):
            similar = get_close_matches(name, known, n=1)
            yield error(
                "unknown-tool",
                f"{setting} names {name!r}, which matches no tool.",
                f"Did you mean {similar[0]!r}?" if similar else "Use the name that the model sees.",
            )


def _gated_tools(
    config: RouterConfig, agents: Sequence[Inspected], plugins: Sequence[BasePlugin]
) -> Iterator[Diagnosis]:
    if cache_order_problem(plugins):
        return  # already reported, and it would be every tool's reason
    for each in agents:
        for name in sorted(config.cacheable_tools.keys() & each.tools.keys()):
            if reason := gate(each.tools[name], each.agent):
                fix = f"If that check must run on every call, take {name!r} out of cacheable_tools."
                yield warning("never-cached", f"{each.agent.name}: {reason}", fix)


def _try_judge(judge: ToolJudge, tools: Sequence[Tool]) -> list[Diagnosis]:
    """The plugin leaves out a judge that fails, and a lazy import fails only when it is called."""

    async def ask() -> None:
        async with asyncio.timeout(_JUDGE_SECONDS):
            scores = await judge.predict("What can you do for me?", tools)
        Opinion(name=judge.name, weight=judge.weight, scores=dict(scores))

    try:
        asyncio.run(ask())
    except ImportError as missing:
        problem = f"The judge {judge.name!r} lacks a dependency ({missing}), so it is left out."
        return [error("judge-dependency", problem, "Install it in the agent's image.")]
    except Exception as failure:
        why = first_problem(failure) if isinstance(failure, ValidationError) else describe(failure)
        problem = f"The judge {judge.name!r} failed on a trial message ({why})."
        fix = "Its predict must return {tool name: probability}. Check it where the agent runs."
        return [warning("judge-failed", problem, fix)]
    return []


def _ask_sidecar(url: str) -> list[Diagnosis]:
    try:
        reply = httpx.get(f"{url.rstrip('/')}/status", timeout=_SIDECAR_SECONDS, trust_env=False)
        status = SidecarStatus.model_validate_json(reply.raise_for_status().content)
    except (httpx.HTTPError, httpx.InvalidURL, ValidationError):
        problem = f"No sidecar answers at {url}, so every request goes out untouched."
        fix = (
            "Start `smart-router sidecar`, or set SMART_ROUTER_SIDECAR_URL. Where none is meant "
            "to run, as in CI, pass --offline."
        )
        return [error("no-sidecar", problem, fix)]
    if status.mismatch:
        return [error("release-mismatch", status.mismatch, UPGRADE_TOGETHER)]
    if status.error:
        problem = f"The sidecar reports a fault: {status.error}"
        return [error("sidecar-error", problem, "Read the sidecar's log.")]
    return []
