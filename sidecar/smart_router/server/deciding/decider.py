"""Answers /v1/route. This is the fail-open boundary: whatever goes wrong, the answer is valid."""

import logging
import time
from datetime import UTC, datetime
from functools import partial

import numpy as np
from cachetools import LRUCache

from smart_router.errors import describe
from smart_router.inference.engine import Engine, Index
from smart_router.inference.live_judge import CANDIDATES, LiveJudge
from smart_router.limits import MIB
from smart_router.protocol import (
    CHARS_PER_TOKEN,
    Mode,
    Opinion,
    Reason,
    RouteReply,
    RouteRequest,
    SearchReply,
    SearchRequest,
    Tool,
    TopUpReply,
    TopUpRequest,
    Usage,
    short_hash,
)
from smart_router.routing.choosing.options import widest
from smart_router.routing.outcome import Conditions, MenuChoice
from smart_router.routing.router import MIN_TOOLS
from smart_router.server.deciding.cache_guard import Forecasts
from smart_router.server.deciding.catalogs import PostedCatalog, PostedCatalogs
from smart_router.server.deciding.policy import Policy
from smart_router.server.deciding.queue import Caller, DecisionQueue, OverloadedError
from smart_router.server.deciding.rollouts import Rollouts
from smart_router.server.metrics import SidecarMetrics
from smart_router.session.key import SessionKey

log = logging.getLogger(__name__)

_QUIET_SECONDS = 60

Key = tuple[str, str, str]

_CAPACITY_BYTES = 4 * MIB
_BYTES_PER_REPLY = 2048
_BYTES_PER_NAME = 8  # the text is the catalogue's


class Decider:
    def __init__(
        self,
        rollouts: Rollouts,
        catalogs: PostedCatalogs,
        guards: Forecasts,
        metrics: SidecarMetrics,
    ) -> None:
        self._rollouts = rollouts
        self._catalogs = catalogs
        self._guards = guards
        self._workers = DecisionQueue()
        self._metrics = metrics
        self._answers = Answers()
        self._quiet_until: dict[str, float] = {}
        rollouts.listeners.append(self._answers.review)

    async def route(
        self, request: RouteRequest, catalog: PostedCatalog | None, caller: Caller
    ) -> RouteReply:
        """`catalog` is None only where the request is to be skipped."""
        if catalog and not self._rollouts.policy.obstacle(request, datetime.now(UTC)):
            await self._catalogs.ready(catalog)
        # From here on, one policy and one artifact, even if they are swapped meanwhile.
        policy, now = self._rollouts.policy, datetime.now(UTC)
        conditions = policy.conditions(request, len(catalog.tokens) if catalog else 0)
        choice, more = None, dict[str, object]()
        key = key_of(request, by_message=caller.is_front_end)
        is_new = self._answers.recall(key) is None
        if catalog and not policy.obstacle(request, now) and (is_new or request.explain):
            more["overhead"] = spent = self._embedding_cost(request.message)
            choice = await self._try_to_choose(request, catalog, conditions, spent, caller)
        reply = self._answers.recall(key)  # a retry may have been answered meanwhile
        if reply is None or request.skip or policy.mode is Mode.DISABLED:
            reply = self._decide(request, catalog, choice, policy, now)
            self._answers.keep(key, reply)
        elif reply.tools is not None:
            more["reason"] = Reason.REUSED
        if choice and choice.explanation:
            more["ranking"] = choice.explanation.ranking
        if catalog and self._rollouts.policy.mode is Mode.ACTIVE:
            stand_in = _widest(catalog, conditions)
            more |= {"widest": stand_in, "tools": stand_in if reply.tools is None else reply.tools}
        return reply.model_copy(update=more)

    async def top_up(
        self, request: TopUpRequest, engine: Engine, index: Index, caller: Caller
    ) -> TopUpReply:
        conditions = self._rollouts.policy.turn_conditions(request, request.top_up)
        work = partial(engine.top_up, index, request, conditions)
        tools = await self._workers.run(work, caller, remote=engine.embedder.remote)
        spent = [] if request.step else self._embedding_cost(request.message)
        return TopUpReply(tools=tools, overhead=spent)

    async def search(
        self, request: SearchRequest, engine: Engine, index: Index, caller: Caller
    ) -> SearchReply:
        work = partial(engine.search, index, request.query, request.exclude)
        return SearchReply(
            tools=await self._workers.run(work, caller, remote=engine.embedder.remote)
        )

    def _decide(
        self,
        request: RouteRequest,
        catalog: PostedCatalog | None,
        choice: MenuChoice | None,
        policy: Policy,
        now: datetime,
    ) -> RouteReply:
        clock, generation = time.monotonic(), policy.loaded.name if policy.loaded else None
        suspended = self._guards.suspended(request.agent, generation, clock)
        reply = policy.decide(request, choice, now, suspended=suspended)
        reply = self._rollouts.policy.reviewed(reply)
        if catalog and choice:
            self._guards.expect(request, reply, choice, catalog, clock)
        return reply

    def _embedding_cost(self, message: str) -> list[Usage]:
        """An estimate, since Gemini's API does not say."""
        engine = self._catalogs.engine
        if engine is None or not engine.embedder.remote:
            return []
        from smart_router.inference.gemini import DEFAULT_MODEL  # loaded by now

        model = engine.settings.embedder.model or DEFAULT_MODEL
        return [Usage(prompt=len(message) // CHARS_PER_TOKEN + 1, model=model)]

    async def _try_to_choose(
        self,
        request: RouteRequest,
        catalog: PostedCatalog,
        conditions: Conditions,
        spent: list[Usage],
        caller: Caller,
    ) -> MenuChoice | None:
        engine, index, judge = self._catalogs.engine, catalog.index, self._rollouts.judge
        if engine is None or index is None:
            self._give_up("indexing", "their catalogue is not indexed yet")
            return None
        run, remote = partial(self._workers.run, caller=caller), engine.embedder.remote
        text, opinions, explain = request.message, request.opinions, request.explain
        try:
            if not (judge and index.router and len(index.tools) >= MIN_TOOLS and text.strip()):
                decide = partial(engine.decide, index, text, conditions, opinions, explain)
                return await run(decide, remote=remote)
            # In steps, so that the message is embedded once and no worker waits for the judge.
            message = await run(partial(engine.embed, text), remote=remote)
            best = await run(partial(index.router.best_tools, message, CANDIDATES))
            more = await self._opinions(judge, text, [index.tools[at] for at in best], spent)
            return await run(
                partial(engine.decide, index, message, conditions, opinions + more, explain)
            )
        except OverloadedError as error:
            self._give_up("overload", describe(error))
        except Exception as error:
            self._give_up("error", describe(error))
        return None

    async def _opinions(
        self, judge: LiveJudge, message: str, tools: list[Tool], spent: list[Usage]
    ) -> list[Opinion]:
        try:
            opinion = await judge.opinion(message, tools, spent)
        except Exception as error:
            outcome = "timeout" if isinstance(error, TimeoutError) else "error"
            self._metrics.live_judge.labels(outcome).inc()
            if judge.alone:
                raise
            self._warn("judge", f"deciding without llm_live: {describe(error)}")
            return []
        self._metrics.live_judge.labels("answered").inc()
        return [opinion]

    def _give_up(self, cause: str, why: str) -> None:
        self._metrics.fail_open.labels(cause).inc()
        self._warn(cause, f"new sessions get the full list: {why}")

    def _warn(self, cause: str, text: str) -> None:
        now = time.monotonic()
        if now >= self._quiet_until.get(cause, now):
            self._quiet_until[cause] = now + _QUIET_SECONDS
            log.warning("%s", text)


def _widest(catalog: PostedCatalog, conditions: Conditions) -> list[str] | None:
    """What stands for the full list, where the model would refuse that."""
    if len(catalog.tokens) <= conditions.max_declarations:
        return None
    if catalog.index and catalog.index.router:
        return catalog.index.router.widest(conditions)
    # With no router to ask, any fixed set is better than a refused request.
    names = list(catalog.tokens)
    required = np.array([name in conditions.never_prune for name in names])
    kept = widest(names, np.zeros(len(names)), required, conditions.max_declarations)
    return [name for name, keep in zip(names, kept, strict=True) if keep]


class Answers:
    """What recent sessions were told, so that a retry gets the same answer."""

    def __init__(self) -> None:
        self._given: LRUCache[Key, RouteReply] = LRUCache(_CAPACITY_BYTES, _size)

    def keep(self, key: Key, reply: RouteReply) -> None:
        if not reply.undecided and reply.reason is not Reason.DISABLED:
            self._given[key] = reply

    def recall(self, key: Key) -> RouteReply | None:
        return self._given.get(key)

    def review(self, policy: Policy) -> None:
        for key, reply in list(self._given.items()):
            self._given[key] = policy.reviewed(reply)


def key_of(request: RouteRequest, *, by_message: bool) -> Key:
    """A menu holds only for the tools that it was chosen from.

    Behind a front end, two callers may give the same session id, and must not share an answer.
    Other programs rely on us to keep a session's menu, whatever its next message says.
    """
    message = short_hash(request.message) if by_message else ""
    return SessionKey.of(request).digest(), request.catalog, message


def _size(reply: RouteReply) -> int:
    names = len(reply.menu or ()) + len(reply.hand_over) + len(reply.listed or ())
    return _BYTES_PER_REPLY + _BYTES_PER_NAME * names
