"""Runs every case in both arms.

Each arm has a sidecar: one in shadow, which changes nothing, and one that routes every session.
So both arms' tokens are counted by the code that counts them in production.
"""

import asyncio
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path

from google.adk.apps import App
from google.adk.plugins import BasePlugin

from smart_router import RouterConfig, SmartRouterPlugin
from smart_router.errors import InputError
from smart_router.protocol import Mode, Session
from smart_router_operator.compare.evaluator import AdkEvaluator, Scored
from smart_router_operator.compare.pairs import CaseRun, RunPair
from smart_router_operator.qualify.project import Project
from smart_router_operator.trial.folder import Folder
from smart_router_operator.trial.sidecar import running, without_own_settings

_SHADOW = ("--mode", "shadow")
_ACTIVE = ("--mode", "active", "--route-fraction", "1", "--holdout-fraction", "0")
# A run that gave up waiting for the router would get the full list, and prove nothing.
_DEADLINE_SECONDS = 60
_USUAL_PARALLELISM = 4  # as in `adk eval`


def run_pairs(
    project: Project,
    evaluator: AdkEvaluator,
    repeats: int,
    routing_flags: Sequence[str],
    progress: Callable[[str, float], None],
) -> list[RunPair]:
    progress("Starting the router", 0)
    cases = [case for _ in range(repeats) for case in evaluator.cases]
    variables = without_own_settings()
    records: dict[str, list[Session]] = {}  # by session id, one for each agent
    with tempfile.TemporaryDirectory(prefix="smart-router-") as scratch:
        folder = Folder(Path(scratch))
        store = f"--store={folder.history}"
        with (
            running([store, *_SHADOW], variables) as control,
            running([store, *_ACTIVE, *routing_flags], variables) as routed,
        ):
            urls = control.url, routed.url
            scored = asyncio.run(_run_all(project, evaluator, cases, urls, progress))
        for session in folder.sessions():
            records.setdefault(session.root_id, []).append(session)

    def as_run(run: Scored) -> CaseRun:
        return CaseRun(run.scores, run.error, records.get(run.session, []))

    return [RunPair(case, *map(as_run, pair)) for case, pair in zip(cases, scored, strict=True)]


async def _run_all(
    project: Project,
    evaluator: AdkEvaluator,
    cases: Sequence[str],
    urls: tuple[str, str],
    progress: Callable[[str, float], None],
) -> list[list[Scored]]:
    room, done = asyncio.Semaphore(evaluator.config.parallelism or _USUAL_PARALLELISM), 0

    async def run_pair(number: int, case: str) -> list[Scored]:
        nonlocal done
        # Tools may keep state between runs, so the arms take turns at going first.
        first = (number % len(evaluator.cases) + number // len(evaluator.cases)) % 2
        runs = {}
        async with room:
            for url in (urls[first], urls[1 - first]):
                runs[url] = await evaluator.run(_app(project, url), case)
                done += 1
                progress("Running the cases", done / (2 * len(cases)))
        return [runs[url] for url in urls]

    progress("Running the cases", 0)
    return await asyncio.gather(*map(run_pair, range(len(cases)), cases))


def require_routing(project: Project) -> None:
    if _router(project, RouterConfig().sidecar_url).config.mode is Mode.DISABLED:
        raise InputError("the plugin's mode is off (see SMART_ROUTER_MODE), so nothing is routed")


def _own_router(project: Project) -> SmartRouterPlugin | None:
    return next((p for p in project.plugins or [] if isinstance(p, SmartRouterPlugin)), None)


def _router(project: Project, url: str) -> SmartRouterPlugin:
    own = _own_router(project)
    config = own.config if own else RouterConfig()
    return SmartRouterPlugin(config, sidecar_url=url, deadline_seconds=_DEADLINE_SECONDS)


def _app(project: Project, url: str) -> App:
    """With a plugin of its own, since ADK closes the plugins at the end of each run."""
    own, router = _own_router(project), _router(project, url)
    plugins: list[BasePlugin] = [router, *(project.plugins or [])]
    if own:
        ours = {own.name: router, own.cache.name: router.cache}
        plugins = [ours.get(plugin.name, plugin) for plugin in project.plugins or []]
    app = project.app or App(
        name="compare", root_agent=project.root, context_cache_config=project.context_cache
    )
    return app.model_copy(update={"plugins": plugins})
