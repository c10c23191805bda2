"""Gets each agent its one decision for a session, and reads each later turn for more tools."""

import asyncio
import inspect
import time
from collections.abc import Awaitable, Callable

from google.adk.agents.invocation_context import InvocationContext
from google.adk.models.llm_request import LlmRequest

from smart_router.adk import declarations, persistence
from smart_router.adk.catalogs import AgentCatalogs
from smart_router.adk.config import RouterConfig
from smart_router.adk.judge import consult
from smart_router.adk.turns import AgentTurn, Run
from smart_router.client.advisor import Advisor
from smart_router.client.catalog import AgentCatalog
from smart_router.client.link import Link
from smart_router.client.notices import Notices
from smart_router.limits import MAX_MESSAGE_BYTES, MOST_CALLS_TOLD, MOST_RECORDED_CHARACTERS
from smart_router.protocol import Mode, Reason, RouteRequest, State, TopUp, TopUpRequest
from smart_router.session.decision import Decision
from smart_router.session.declared import declaration_limit
from smart_router.session.own_tools import OwnAnswer
from smart_router.session.text import well_formed

_SWITCHED_OFF = State(mode=Mode.DISABLED)

_Hook = Callable[[str], str | Awaitable[str]]


class Pruner:
    def __init__(self, config: RouterConfig, link: Link, notices: Notices) -> None:
        self._config = config
        self._link = link
        self._notices = notices
        self._advisor = Advisor(link, notices)
        self._catalogs = AgentCatalogs()
        self.switched_off = config.mode is Mode.DISABLED

    @property
    def state(self) -> State | None:
        return _SWITCHED_OFF if self.switched_off else self._link.state

    @property
    def disabled(self) -> bool:
        return self.state is not None and self.state.mode is Mode.DISABLED

    def announce(self, agent: str, request: LlmRequest) -> None:
        """Lets the sidecar index an agent's tools before a session waits for that."""
        catalog = self._catalogs.of(agent, request)
        if catalog.tools:
            self._link.register(catalog)

    async def begin(self) -> float:
        """Waits for the sidecar's first word, if need be. Returns this model call's deadline."""
        deadline = time.monotonic() + self._config.deadline_seconds
        if not self.switched_off:
            await self._link.current_state(self._config.deadline_seconds)
        return deadline

    async def settle(
        self,
        run: Run,
        turn: AgentTurn,
        context: InvocationContext,
        request: LlmRequest | None,
        deadline: float,
    ) -> None:
        """Leaves the turn with its decision, or with none while the mode is disabled.

        A live connection has no `request`: it declares every tool before any plugin is asked.
        """
        said = declarations.text_of(context.user_content)
        async with turn.deciding:  # parallel branches can run the same agent
            turn.decision = turn.decision or persistence.load(run, turn.agent)
            turn.reused = turn.decision is not None
            if turn.decision is None and not self.disabled:
                if decision := await self._decide(run, turn, context, request, deadline):
                    turn.decide(decision)
            elif turn.decision and request and not self.disabled:
                turn.decide(turn.decision.under(self.state))
                if self._lacks_widest(turn.decision, request):
                    await self._find_widest(run, turn, request, deadline)
                if said not in turn.read:
                    await self._read_turn(turn, context, request, deadline)
            turn.read.add(said)
        if turn.decision:
            turn.decide(turn.decision.under(self.state))

    async def find(
        self, turn: AgentTurn, request: LlmRequest, query: str, undeclared: frozenset[str]
    ) -> OwnAnswer:
        catalog, query = self._catalogs.of(turn.agent, request), well_formed(query)
        seconds = self._config.deadline_seconds
        return await self._advisor.find(turn, catalog, query, undeclared, seconds)

    async def _decide(
        self,
        run: Run,
        turn: AgentTurn,
        context: InvocationContext,
        request: LlmRequest | None,
        deadline: float,
    ) -> Decision | None:
        ask = _about(run, turn)
        if request is None:
            ask = ask.model_copy(update={"skip": Reason.LIVE})
            return await self._advisor.decide(turn, None, ask, deadline - time.monotonic())
        catalog = self._catalogs.of(turn.agent, request)
        message = await self._routed_text(declarations.text_of(context.user_content), deadline)
        skip = self._ruled_out(turn, context, message)
        ask = _question(ask, catalog, request, "" if skip else message, skip)
        ask = ask.model_copy(update={"asks_for_cache": _asks_for_cache(context, request)})
        if self._config.judges and catalog.tools and not skip:
            self._link.register(catalog)
            seconds = (deadline - time.monotonic()) / 2
            judges = self._config.judges
            opinions = await consult(judges, message, catalog.tools, seconds, self._notices)
            ask = ask.model_copy(update={"opinions": opinions})
        decision = await self._advisor.decide(turn, catalog, ask, deadline - time.monotonic())
        if self.state and self.state.history_text != "none":
            turn.text = await self._recordable(ask.message, deadline)
        if decision and declarations.binds_prefix(request, getattr(context.agent, "model", None)):
            if skip is Reason.LATE:  # the model has had the full list already
                return decision.model_copy(update={"widest": None}).pinned_to(None)
            return decision.pinned_to(declaration_limit(self.state, request.model))
        return decision

    def _ruled_out(
        self, turn: AgentTurn, context: InvocationContext, message: str
    ) -> Reason | None:
        if persistence.has_spoken(context.session, turn.agent):
            return Reason.LATE
        return Reason.FAIL_OPEN if self._is_too_long(message) else None

    def _is_too_long(self, message: str) -> bool:
        if too_long := len(message.encode()) > MAX_MESSAGE_BYTES:
            self._notices.warn("A session with a message of over 1 MiB gets the full list.")
        return too_long

    async def _read_turn(
        self, turn: AgentTurn, context: InvocationContext, request: LlmRequest, deadline: float
    ) -> None:
        decision = turn.decision
        recording = self.state is not None and self.state.history_text == "turns"
        if decision is None or not (decision.tops_up or recording):
            return
        message = await self._routed_text(declarations.text_of(context.user_content), deadline)
        if decision.tops_up and self._is_too_long(message):
            turn.had_everything = True
            turn.release(Reason.FAIL_OPEN)
        elif decision.tops_up and message:
            earlier, called = _so_far(context, turn.agent)
            previous = await self._routed_text(earlier[-1], deadline) if earlier else ""
            ask = TopUpRequest(
                agent=turn.agent,
                catalog="",
                top_up=decision.top_up,
                message=message,
                previous=previous[-MOST_RECORDED_CHARACTERS:],
                turn=max(len(earlier), 1),
                called=called[-MOST_CALLS_TOLD:],
                model=request.model,
                asks_for_cache=_asks_for_cache(context, request),
            )
            catalog = self._catalogs.of(turn.agent, request)
            await self._advisor.top_up(turn, catalog, ask, deadline - time.monotonic())
        elif decision.top_up is TopUp.LEAN and declarations.has_media(context.user_content):
            turn.had_everything = True  # we cannot read what a picture or a recording asks for
            turn.release(Reason.LOWCONF)
        if recording and not turn.read:
            turn.text = await self._recordable(message, deadline)

    def _lacks_widest(self, decision: Decision, request: LlmRequest) -> bool:
        """Over the limit with no stand-in: decided in shadow, or before the index was ready."""
        if decision.widest is not None or decision.narrowed or decision.pinned or not self.state:
            return False
        limit = declaration_limit(self.state, request.model)
        return limit is not None and sum(1 for _ in declarations.declared(request)) > limit

    async def _find_widest(
        self, run: Run, turn: AgentTurn, request: LlmRequest, deadline: float
    ) -> None:
        catalog = self._catalogs.of(turn.agent, request)
        ask = _question(_about(run, turn), catalog, request, "", Reason.LATE)
        answer = await self._advisor.decide(turn, catalog, ask, deadline - time.monotonic())
        if turn.decision and answer:
            # An empty one notes that the sidecar has none, so that we do not ask again.
            turn.decide(turn.decision.model_copy(update={"widest": answer.widest or ""}))

    async def _routed_text(self, message: str, deadline: float) -> str:
        halfway = (time.monotonic() + deadline) / 2  # the sidecar needs time too
        chosen = await self._through("route_on", self._config.route_on, message, halfway)
        return message if chosen is None else chosen

    async def _recordable(self, message: str, deadline: float) -> str:
        text = message and await self._through("redact", self._config.redact, message, deadline)
        return (text or "")[:MOST_RECORDED_CHARACTERS]

    async def _through(
        self, name: str, hook: _Hook | None, text: str, deadline: float
    ) -> str | None:
        """None if the user's hook fails."""
        if hook is None:
            return text
        try:
            result = hook(text)
            async with asyncio.timeout(deadline - time.monotonic()):
                return well_formed(await result if inspect.isawaitable(result) else result)
        except Exception as error:
            # No traceback: its message may quote the very text that was to be hidden.
            instead = "no text is recorded" if name == "redact" else "the whole message is read"
            self._notices.warn(f"`{name}` failed with {type(error).__name__}; {instead}.")
            return None


def _about(run: Run, turn: AgentTurn) -> RouteRequest:
    """Who is asking."""
    return RouteRequest(
        session=well_formed(run.session.id),
        user=persistence.owner(run.session),
        birth=persistence.birth(run),
        agent=turn.agent,
        root=turn.root,
        catalog="",  # the link knows the sidecar's name for it
        message="",
    )


def _question(
    who: RouteRequest, catalog: AgentCatalog, request: LlmRequest, message: str, skip: Reason | None
) -> RouteRequest:
    fields = {
        "message": message,
        "prompt_tokens": round(catalog.tokens + declarations.tokens_beside(request, catalog.names)),
        "model": request.model,
        "skip": skip,
        "reserved": sum(1 for _ in declarations.declared(request)) - len(catalog.tools),
    }
    return who.model_copy(update=fields)


def _asks_for_cache(context: InvocationContext, request: LlmRequest) -> bool:
    return declarations.asks_for_cache(request, getattr(context.agent, "model", None))


def _so_far(context: InvocationContext, agent: str) -> tuple[list[str], list[str]]:
    """The user's earlier messages, and the tools that the agent has called."""
    messages, called = [], []
    for event in persistence.standing_events(context.session):
        if event.author == agent:
            called += [well_formed(call.name or "") for call in event.get_function_calls()]
        elif event.author == "user" and event.invocation_id != context.invocation_id:
            messages.append(declarations.text_of(event.content))
    return list(filter(None, messages)), called
