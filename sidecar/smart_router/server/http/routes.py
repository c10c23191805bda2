"""The HTTP routes."""

import logging
import re
import time
import uuid
from datetime import UTC, datetime

from aiohttp import web
from aiohttp.typedefs import Handler
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest

from smart_router.errors import describe
from smart_router.inference.engine import Engine, Index
from smart_router.protocol import (
    PATIENCE_HEADER,
    PROTOCOL,
    UPGRADE_TOGETHER,
    USER_AGENT,
    CatalogReply,
    Events,
    Mode,
    OutcomeReport,
    RehearsalReply,
    RehearsalRequest,
    RouteRequest,
    SearchRequest,
    Session,
    TopUpRequest,
    Wire,
)
from smart_router.server.deciding.cache_guard import Forecasts
from smart_router.server.deciding.catalogs import PostedCatalog, PostedCatalogs
from smart_router.server.deciding.decider import Decider
from smart_router.server.deciding.queue import Caller, OverloadedError
from smart_router.server.deciding.rollouts import Rollouts
from smart_router.server.http import bodies
from smart_router.server.http.bodies import RefusalError, refusal
from smart_router.server.http.catalog_intake import CatalogIntake
from smart_router.server.memory import MemoryBudget, NoMemoryError
from smart_router.server.metrics import SidecarMetrics
from smart_router.server.recording.rehearsal_budget import RehearsalBudget
from smart_router.server.recording.spool import Spool
from smart_router.server.vitals import Vitals
from smart_router.session.key import owner_of
from smart_router.session.record import has_missed
from smart_router.storage.rollout import SidecarStatus

log = logging.getLogger(__name__)

_UNKNOWN_CATALOG = "no such catalogue; post it to /v1/catalogs"
_USUAL_SECONDS = 1  # for a caller that does not say how long it waits
_WAITING_SHARE = 0.9  # of that time. The rest is for the work, and for the answer to arrive.
_FRONT_END = re.compile(r"smart-router/(\d{1,6})")
_MISMATCH = f"The plugin and the sidecar are of different releases. {UPGRADE_TOGETHER}"


class Routes:
    def __init__(
        self,
        rollouts: Rollouts,
        catalogs: PostedCatalogs,
        spool: Spool,
        metrics: SidecarMetrics,
        budget: MemoryBudget,
        vitals: Vitals,
        rehearsals: RehearsalBudget,
    ) -> None:
        self.port_error: str | None = None  # why the agent cannot reach this sidecar
        self._plugin_protocol: int | None = None
        self._rollouts = rollouts
        self._catalogs = catalogs
        self._spool = spool
        self._metrics = metrics
        self._guards = Forecasts()
        self._decider = Decider(rollouts, catalogs, self._guards, metrics)
        self._budget = budget
        self._vitals = vitals
        self._rehearsals = rehearsals
        self._intake = CatalogIntake(catalogs, budget)
        metrics.suspended_agents.set_function(
            lambda: self._guards.count_suspended(time.monotonic())
        )
        metrics.rollout_error.set_function(lambda: self._status().error is not None)

    def outward(self) -> web.Application:
        """What the cluster may see: nothing of users, and nothing that changes anything."""
        app = web.Application(middlewares=[_errors_as_json])
        app.add_routes([web.get("/status", self.status), web.get("/metrics", self.metrics)])
        return app

    def inward(self) -> web.Application:
        app = self.outward()
        app.middlewares.append(self._within_budget)
        app.add_routes(
            [
                web.get("/readyz", self.readyz),
                web.get("/v1/state", self.state),
                web.post("/v1/catalogs", self.catalogs),
                web.post("/v1/route", self.route),
                web.post("/v1/top-up", self.top_up),
                web.post("/v1/outcomes", self.outcomes),
                web.post("/v1/search", self.search),
                web.post("/v1/rehearsals", self.rehearsals),
                web.post("/v1/events", self.events),
            ]
        )
        return app

    async def status(self, _: web.Request) -> web.Response:
        return _json(self._status())

    async def metrics(self, _: web.Request) -> web.Response:
        text = generate_latest(self._metrics.registry)
        return web.Response(body=text, headers={"Content-Type": CONTENT_TYPE_PLAIN_0_0_4})

    async def readyz(self, _: web.Request) -> web.Response:
        if not self._rollouts.settled:
            raise RefusalError(503, "the first artifact is loading")
        return web.json_response({"ready": True})

    async def state(self, _: web.Request) -> web.Response:
        proxy = {"proxy_port": self._vitals.proxy_port or None}
        return _json(self._rollouts.policy.state().model_copy(update=proxy))

    async def catalogs(self, request: web.Request) -> web.Response:
        catalog = await self._intake.take(request)
        self._note_use(catalog)
        ready = await self._catalogs.ready(catalog)
        return _json(CatalogReply(catalog=catalog.digest, ready=ready))

    async def route(self, request: web.Request) -> web.Response:
        started = time.perf_counter()
        ask = await bodies.parse(request, RouteRequest)
        self._check_release(request, ask)
        bodies.check_messages(ask.message)
        catalog = self._catalogs.find(ask.catalog, ask.agent)
        if catalog is None and (ask.catalog or not ask.skip):
            raise RefusalError(404, _UNKNOWN_CATALOG)
        reply = await self._decider.route(ask, catalog, _caller(request))
        self._note_use(catalog)
        self._metrics.decisions.labels(reply.reason, reply.arm).inc()
        self._metrics.decision_seconds.observe(time.perf_counter() - started)
        return _json(reply)

    async def top_up(self, request: web.Request) -> web.Response:
        ask = await bodies.parse(request, TopUpRequest)
        bodies.check_messages(ask.message, ask.previous, ask.opening)
        engine, index = await self._indexed(self._catalogs.find(ask.catalog, ask.agent))
        reply = await self._decider.top_up(ask, engine, index, _caller(request))
        self._metrics.handed_tools.inc(len(reply.tools))
        return _json(reply)

    async def search(self, request: web.Request) -> web.Response:
        ask = await bodies.parse(request, SearchRequest)
        bodies.check_messages(ask.query)
        engine, index = await self._indexed(self._catalogs.find_any(ask.catalog))
        return _json(await self._decider.search(ask, engine, index, _caller(request)))

    async def rehearsals(self, request: web.Request) -> web.Response:
        ask = await bodies.parse(request, RehearsalRequest)
        rollout = self._rollouts.policy.rollout
        if refused := await self._rehearsals.reserve(ask, rollout, datetime.now(UTC)):
            self._metrics.rehearsals.labels(refused).inc()
        return _json(RehearsalReply(refusal=refused))

    async def events(self, request: web.Request) -> web.Response:
        events = await bodies.parse(request, Events)
        if not events.model_fields_set:  # unknown keys are ignored, so it would all be lost
            raise RefusalError(400, 'send {"sessions": [history lines], "counts": {}}')
        self._metrics.count_plugin_events(events.counts)
        if self._rollouts.policy.mode is not Mode.DISABLED:
            for part in events.sessions:
                self._record(part)
            for outcome in events.outcomes:
                self._record_outcome(outcome)
        return web.json_response({})

    async def outcomes(self, request: web.Request) -> web.Response:
        outcome = await bodies.parse(request, OutcomeReport)
        if self._rollouts.policy.mode is not Mode.DISABLED:
            self._record_outcome(outcome)
        return web.json_response({})

    def _note_use(self, catalog: PostedCatalog | None) -> None:
        if catalog and self._rollouts.policy.mode is not Mode.DISABLED:
            self._spool.note_use(catalog)

    def _check_release(self, request: web.Request, ask: RouteRequest) -> None:
        """A refusal makes a plugin of any release fail open, and log the reason."""
        if (protocol := _protocol_of(request, ask)) is None:
            return
        is_news, self._plugin_protocol = protocol != self._plugin_protocol, protocol
        if protocol != PROTOCOL:
            if is_news:
                log.error("%s", _MISMATCH)
            raise RefusalError(409, _MISMATCH)

    async def _indexed(self, catalog: PostedCatalog | None) -> tuple[Engine, Index]:
        if catalog is None:
            raise RefusalError(404, _UNKNOWN_CATALOG)
        await self._catalogs.ready(catalog)
        if self._catalogs.engine is None or catalog.index is None:
            raise RefusalError(503, "the catalogue is not indexed")
        return self._catalogs.engine, catalog.index

    def _record(self, part: Session) -> None:
        policy = self._rollouts.policy
        self._spool.add(part)
        for each in part.rehearsals:
            self._metrics.rehearsal_usd.inc(self._rehearsals.settle(each, policy.rollout.pricing))
        if part.rehearsals and not part.turns:
            return
        catalog = self._catalogs.find_any(part.catalog) if part.catalog and part.pruned else None
        removed = handed = 0.0
        if catalog and part.menu:
            removed = catalog.tokens_outside(part.menu)
            gained = (name for turn in part.turns for name in (*turn.handed, *turn.found))
            handed = removed - catalog.tokens_outside([*part.menu, *gained])
        self._guards.observe(part, handed, policy, time.monotonic())
        self._metrics.count_part(part, missed=has_missed(part), removed_tokens=removed - handed)

    def _record_outcome(self, outcome: OutcomeReport) -> None:
        """As a part with no turns, which readers merge into its session."""
        part = Session(
            id=outcome.session,
            owner=owner_of(outcome.user),
            turns=[],
            part=uuid.uuid4().hex,
            outcome=outcome.score,
        )
        self._spool.add(part)
        self._metrics.outcomes.inc()

    def _status(self) -> SidecarStatus:
        status, vitals, fault = self._rollouts.status(), self._vitals, self._spool.fault
        if self.port_error:
            status = SidecarStatus(mode=status.mode, error=self.port_error)
        facts = {
            "error": status.error or self._spool.privacy.problem,
            "recording_cause": fault and fault.cause,
            "recording_error": fault and fault.message,
            "crashes": vitals.crashes,
            "history_lost": vitals.lost,
            "history_lost_at": datetime.fromtimestamp(vitals.lost_at, UTC) if vitals.lost else None,
            "proxy_error": vitals.proxy_error,
            "client_advice": sorted(self._metrics.client_advice),
            "plugin_protocol": self._plugin_protocol,
        }
        return status.model_copy(update=facts)

    @web.middleware
    async def _within_budget(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        try:
            with self._budget.claim() as request[bodies.CLAIM]:
                return await handler(request)
        except NoMemoryError as error:
            self._metrics.shed.inc()
            return refusal(413 if error.for_good else 503, str(error))


def _caller(request: web.Request) -> Caller:
    try:
        seconds = float(request.headers.get(PATIENCE_HEADER, _USUAL_SECONDS))
    except ValueError as error:
        raise RefusalError(400, f"{PATIENCE_HEADER} must be a number") from error
    latest = time.monotonic() + seconds * _WAITING_SHARE
    return Caller(
        is_waiting=lambda: request.transport is not None and time.monotonic() < latest,
        is_front_end=request.headers.get("user-agent") == USER_AGENT,
    )


def _protocol_of(request: web.Request, ask: RouteRequest) -> int | None:
    """None for a caller that is not one of our front ends."""
    agent = request.headers.get("user-agent")
    if agent is None:  # as from the first protocol's plugins, which also spelled out every default
        return 1 if ask.model_fields_set >= {"explain", "opinions", "reserved"} else None
    stated = _FRONT_END.fullmatch(agent)
    return int(stated[1]) if stated else None


def _json(reply: Wire) -> web.Response:
    return web.Response(text=reply.model_dump_json(), content_type="application/json")


@web.middleware
async def _errors_as_json(request: web.Request, handler: Handler) -> web.StreamResponse:
    try:
        return await handler(request)
    except RefusalError as error:
        return refusal(error.status, str(error))
    except OverloadedError as error:
        return refusal(503, str(error))
    except web.HTTPException as error:
        return refusal(error.status, error.reason)
    except (ConnectionError, web.RequestPayloadError):
        return refusal(400, "the request's body is damaged or cut short")
    except Exception as error:
        log.error("%.100r failed: %s", request.path, describe(error))
        return refusal(500, "the sidecar failed; its log says why")
