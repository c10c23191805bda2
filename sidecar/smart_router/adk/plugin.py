"""The ADK plugin: which callback does what. None of them ever raises."""

import asyncio
import functools
import weakref
from collections.abc import Callable, Coroutine, Iterable
from typing import Any, ParamSpec, TypeVar, cast

from google.adk.agents.base_agent import BaseAgent
from google.adk.agents.callback_context import CallbackContext
from google.adk.agents.invocation_context import InvocationContext
from google.adk.events.event import Event
from google.adk.models.llm_request import LlmRequest
from google.adk.models.llm_response import LlmResponse
from google.adk.plugins.base_plugin import BasePlugin
from google.adk.tools.base_tool import BaseTool
from google.adk.tools.tool_context import ToolContext
from pydantic import ValidationError

from smart_router.adk import persistence, proxied
from smart_router.adk.agent_tree import fixed_tool_lists
from smart_router.adk.config import RouterConfig, load_config, validated, with_kill_switch
from smart_router.adk.routed_model import RoutedModel, agent_of, intercept
from smart_router.adk.setup import setup_problems
from smart_router.adk.steering import Steering
from smart_router.adk.turns import AgentTurn, Runs
from smart_router.client.advisor import Advisor
from smart_router.client.link import Link
from smart_router.client.notices import Notices
from smart_router.dialects.adk import ADK, calls_in, parts_of
from smart_router.errors import InputError, first_problem
from smart_router.limits import MIB
from smart_router.protocol import STAMP_KEY, OutcomeReport, Reason
from smart_router.results.cache import ResultCache
from smart_router.results.compression import ResultCompression
from smart_router.results.gates import CACHE_NAME, ROUTER_NAME
from smart_router.results.stored_results import StoredResults
from smart_router.session.text import well_formed_json

P = ParamSpec("P")
T = TypeVar("T")

_REHEARSING_SECONDS = 2  # ADK gives close() five, and the history needs two
_OF_A_PROCESS = (
    *("_notices", "_link", "_steering", "_results", "_compression", "_runs", "_introduced"),
)


def _fails_open(
    hook: Callable[P, Coroutine[Any, Any, T]],
) -> Callable[P, Coroutine[Any, Any, T | None]]:
    """ADK hands a plugin's exception to the agent's caller, so ours stop here."""

    @functools.wraps(hook)
    async def guarded(*args: P.args, **kwargs: P.kwargs) -> T | None:
        try:
            return await hook(*args, **kwargs)
        except Exception:
            notices = cast("SmartRouterPlugin", args[0])._notices
            notices.warn(f"Smart Router's {hook.__name__} failed and was skipped.", exc_info=True)
            return None

    return guarded


class SmartRouterPlugin(BasePlugin):
    """Sends each session only the tools that it is likely to need.

        router = SmartRouterPlugin()
        app = App(name="support", root_agent=agent, plugins=[router])

    Keyword arguments are `RouterConfig`'s fields. They override `config`, or without one the
    environment.
    """

    def __init__(self, config: RouterConfig | None = None, **overrides: Any) -> None:
        super().__init__(name=ROUTER_NAME)
        if config is None:
            config = load_config(**overrides)
        self.config = with_kill_switch(validated(dict(config) | overrides))
        # List it after other plugins to let them see every tool call, hits included.
        self.cache: BasePlugin = _CachePlugin(self)
        self._start()

    def __getstate__(self) -> dict[str, Any]:
        """A copy takes the settings. It makes its own connections, locks and caches."""
        return {name: value for name, value in vars(self).items() if name not in _OF_A_PROCESS}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, config=with_kill_switch(state["config"]))
        self._start()

    def _start(self) -> None:
        config = self.config
        self._notices = Notices()
        self._link = Link(config.sidecar_url, self._notices)
        room = config.cache_megabytes * MIB
        results = StoredResults(config.cacheable_tools, room, config.cache_check_every)
        self._results = ResultCache(results, config.invalidates, self._link, self._notices)
        optimize, outbox = config.optimize, self._link.outbox
        self._compression = ResultCompression(optimize, outbox, self._notices) if optimize else None
        self._steering = Steering(config, Advisor(self._link, self._notices), self._compression)
        self._runs = Runs()
        self._introduced: set[str] = set()
        weakref.finalize(self, self._link.abandon)

    async def report_outcome(self, *, user_id: str, session_id: str, score: float) -> None:
        """Records how well a session went, from 0 to 1. Call it at any time, on any replica."""
        try:
            given = {"user": user_id, "session": session_id, "score": score}
            outcome = OutcomeReport.model_validate(well_formed_json(given))
        except ValidationError as error:
            raise InputError(f"report_outcome: {first_problem(error)}") from error
        if not self._steering.switched_off:
            self._link.outbox.add(outcome)
            self._link.start()

    @_fails_open
    async def before_run_callback(self, *, invocation_context: InvocationContext) -> None:
        for abandoned in self._runs.close_abandoned():
            abandoned.abandon()
            self._record(abandoned.turns.values())
        self._runs.open(invocation_context)
        if not self._steering.switched_off:
            self._link.start()
            await self._introduce(invocation_context)

    @_fails_open
    async def before_agent_callback(
        self, *, agent: BaseAgent, callback_context: CallbackContext
    ) -> None:
        context = callback_context._invocation_context
        if _is_live(context):
            await self._steering.go_live(persistence.turn_of(self._runs.open(context), agent.name))
            await self._end_turn(context, agent.name)  # a connection may last for hours

    @_fails_open
    async def before_model_callback(
        self, *, callback_context: CallbackContext, llm_request: LlmRequest
    ) -> None:
        context = callback_context._invocation_context
        await self._steering.wait_for_policy()
        if _is_live(context):
            return
        if proxied.has_proxy(self._steering.policy):
            proxied.mark(llm_request)
        run = self._runs.open(context)
        turn = persistence.turn_of(run, callback_context.agent_name)
        intercept(context, lambda model: RoutedModel(model, self._steering, context, run, turn))

    @_fails_open
    async def after_model_callback(
        self, *, callback_context: CallbackContext, llm_response: LlmResponse
    ) -> None:
        if (turn := self._turn(callback_context)) is None:
            return
        context = callback_context._invocation_context
        if context.agent is not agent_of(context):
            turn.dialogue.release(Reason.FAIL_OPEN)
            self._notices.warn("This version of ADK does not let Smart Router edit its requests.")
        if whole := not llm_response.partial:
            parts = parts_of(llm_response)  # a callback may have answered for a model that failed
            turn.dialogue.turn.failed = bool(llm_response.error_code) and not parts
            turn.answered = not calls_in(parts)
        if not self._steering.disabled and (stamp := turn.stamp(whole=whole)):
            llm_response.custom_metadata = (llm_response.custom_metadata or {}) | {STAMP_KEY: stamp}

    @_fails_open
    async def on_model_error_callback(
        self, *, callback_context: CallbackContext, llm_request: LlmRequest, error: BaseException
    ) -> None:
        if isinstance(error, asyncio.CancelledError):  # no callback follows
            await self._cancel_turn(callback_context)

    @_fails_open
    async def on_event_callback(
        self, *, invocation_context: InvocationContext, event: Event
    ) -> None:
        if run := self._runs.get(invocation_context):
            persistence.save_with(run, event)

    @_fails_open
    async def before_tool_callback(
        self, *, tool: BaseTool, tool_args: dict[str, Any], tool_context: ToolContext
    ) -> Any:
        self._results.invalidate(tool, tool_context)
        if tool_context._invocation_context.plugin_manager.get_plugin(CACHE_NAME):
            return None
        return await self._answer_from_cache(tool, tool_args, tool_context)

    @_fails_open
    async def after_tool_callback(
        self, *, tool: BaseTool, tool_args: dict[str, Any], tool_context: ToolContext, result: Any
    ) -> None:
        self._results.invalidate(tool, tool_context)
        self._results.store(tool, tool_context, result)

    @_fails_open
    async def on_tool_error_callback(
        self,
        *,
        tool: BaseTool,
        tool_args: dict[str, Any],
        tool_context: ToolContext,
        error: BaseException,
    ) -> None:
        self._results.invalidate(tool, tool_context)  # a write that failed may have half happened
        self._results.abandon(tool_context)
        if isinstance(error, asyncio.CancelledError):  # perhaps no callback follows
            await self._cancel_turn(tool_context)

    @_fails_open
    async def after_run_callback(self, *, invocation_context: InvocationContext) -> None:
        await self._finish(invocation_context, failed=False)

    @_fails_open
    async def on_run_error_callback(
        self, *, invocation_context: InvocationContext, error: Exception
    ) -> None:
        await self._finish(invocation_context, failed=True)

    @_fails_open
    async def close(self) -> None:
        """Sends the history that is waiting. The plugin starts again on its next use."""
        await self._steering.rehearser.finish(_REHEARSING_SECONDS)
        if flushing := self._link.stop():
            await asyncio.wrap_future(flushing)
        if self._compression:
            await self._compression.close()

    def _turn(self, context: CallbackContext) -> AgentTurn | None:
        run = self._runs.get(context._invocation_context)
        return run.turns.get(context.agent_name) if run else None

    def _treated_turn(self, context: ToolContext) -> AgentTurn | None:
        """The calling agent's turn if its session is in the routed arm of `active`."""
        turn = self._turn(context)
        return turn if turn and turn.dialogue.state.treated(self._steering.policy) else None

    @_fails_open
    async def _answer_from_cache(
        self, tool: BaseTool, args: dict[str, Any], context: ToolContext
    ) -> Any:
        turn = self._treated_turn(context)
        if turn is None or (hit := self._results.look_up(tool, args, context)) is None:
            return None
        turn.dialogue.turn.mark_cached(tool.name)
        return hit.value

    async def _introduce(self, context: InvocationContext) -> None:
        """Once for each app: checks the set-up, and has the agents' tools indexed."""
        if context.app_name in self._introduced:
            return
        self._introduced.add(context.app_name)
        if problems := setup_problems(context.plugin_manager.plugins):
            self._notices.warn(" ".join(f"{each.problem} {each.fix}" for each in problems))
        async for agent, request in fixed_tool_lists(getattr(context.agent, "root_agent", None)):
            if (tools := ADK.toolset(request)).prunable:
                self._link.register(self._steering.advisor.catalog(agent, tools))

    async def _finish(self, context: InvocationContext, *, failed: bool) -> None:
        if self._compression and (run := self._runs.get(context)):
            await self._compression.settle([turn.dialogue for turn in run.turns.values()])
        if run := self._runs.close(context):
            if failed:
                run.fail()
            self._record(run.turns.values())
            await persistence.save_now(run, context)

    async def _end_turn(self, context: InvocationContext, agent: str) -> None:
        """Saves and records one agent's turn without waiting for the end of the invocation."""
        if run := self._runs.get(context):
            await persistence.save_now(run, context)
            if turn := run.end_early(agent):
                self._record([turn])

    async def _cancel_turn(self, context: CallbackContext) -> None:
        if turn := self._turn(context):
            turn.dialogue.turn.cancelled = True
        await self._end_turn(context._invocation_context, context.agent_name)

    def _record(self, turns: Iterable[AgentTurn]) -> None:
        if self._steering.disabled:
            return
        for turn in turns:
            if part := turn.dialogue.end_turn():
                self._link.outbox.add(part)
        self._link.start()  # another runner may have closed the plugin in the meantime


class _CachePlugin(BasePlugin):
    """Marks the place in the list of plugins at which cached results are served."""

    def __init__(self, router: SmartRouterPlugin) -> None:
        super().__init__(name=CACHE_NAME)
        self._router = router

    async def before_tool_callback(
        self, *, tool: BaseTool, tool_args: dict[str, Any], tool_context: ToolContext
    ) -> Any:
        return await self._router._answer_from_cache(tool, tool_args, tool_context)


def _is_live(context: InvocationContext) -> bool:
    through_live_api = context.run_config is not None and context.run_config.support_cfc
    return context.live_request_queue is not None or through_live_api
