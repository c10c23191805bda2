"""The three questions that a front end asks the sidecar, and what it does with no answer.

No method raises because of the sidecar. In doubt, the session gets more tools.
"""

from collections.abc import Collection, Iterable

from smart_router.client.catalog import AgentCatalog
from smart_router.client.link import Link
from smart_router.client.notices import Notices
from smart_router.client.transport import SidecarError
from smart_router.limits import MOST_CALLS_TOLD
from smart_router.protocol import Reason, RouteRequest, SearchRequest, TopUp, TopUpRequest
from smart_router.routing.reading.mentions import NameFinder
from smart_router.session.decision import Decision
from smart_router.session.declared import declaration_limit, likeliest
from smart_router.session.own_tools import OwnAnswer, named_in
from smart_router.session.packing import pack
from smart_router.session.record import TurnRecord

_MOST_SEARCHED = 5
_MOST_QUERY_CHARACTERS = 4000


def named_by(messages: Iterable[str], tools: Collection[str]) -> list[str]:
    """The tools that the messages call by name, which takes no sidecar to tell."""
    finder = NameFinder(tools, is_distinctive=lambda _: False)
    return [name for message in messages for name in sorted(finder.named_in(message))]


class Advisor:
    def __init__(self, link: Link, notices: Notices) -> None:
        self._link = link
        self._notices = notices

    async def decide(
        self, turn: TurnRecord, catalog: AgentCatalog | None, ask: RouteRequest, seconds: float
    ) -> Decision | None:
        """None while the mode is disabled. `catalog` is None only if `ask.skip` is set."""
        try:
            reply = await self._link.route(catalog, ask, seconds)
        except SidecarError as error:
            self._give_up(error, "fail_open")
            widest = catalog and (catalog.widest or self._cut_to_limit(catalog, ask))
            reason = ask.skip or Reason.FAIL_OPEN
            if not (catalog and widest):
                return Decision.about(ask, reason)
            return Decision.about(ask, reason, widest=pack(widest), known=pack(catalog.names))
        if reply.reason is Reason.DISABLED:
            return None
        if reply.reason is Reason.FAIL_OPEN and not ask.skip:
            self._notices.warn(
                "The sidecar could not decide, so a session gets the full tool list. That is usual"
                " while it is indexing an agent's tools; its log gives the cause."
            )
        turn.overhead += reply.overhead
        turn.handed += reply.hand_over
        if catalog is None:
            return Decision.from_reply(reply, ask, None, ())
        catalog.widest = reply.widest or catalog.widest
        return Decision.from_reply(reply, ask, catalog.digest, [t.name for t in catalog.tools])

    async def top_up(
        self, turn: TurnRecord, catalog: AgentCatalog, ask: TopUpRequest, seconds: float
    ) -> None:
        """Hands over what this turn is likely to need. It fills in `ask.held` itself."""
        if (decision := turn.decision) is None:
            return
        lacking = decision.off_menu(catalog.names).difference(decision.handed, decision.found)
        if not lacking:
            return
        # A call that was sent back shows what the session is about as well as one that ran.
        called = [*ask.called, *(name for name in decision.tried if name not in ask.called)]
        known = {"held": sorted(catalog.names - lacking), "called": called[-MOST_CALLS_TOLD:]}
        ask = ask.model_copy(update=known)
        try:
            reply = await self._link.top_up(catalog, ask, seconds)
        except SidecarError as error:
            self._give_up(error, "top_up_failed")
            if decision.top_up is TopUp.LEAN:  # an `append` menu is safe by itself
                turn.had_everything = True
                turn.release(Reason.FAIL_OPEN)
            else:
                turn.hand_over(named_by([ask.message], lacking))
            return
        turn.overhead += reply.overhead
        turn.hand_over([name for name in reply.tools if name in lacking])

    async def find(
        self,
        turn: TurnRecord,
        catalog: AgentCatalog,
        query: str,
        undeclared: Collection[str],
        seconds: float,
    ) -> OwnAnswer:
        """Answers `find_tools`. If the search fails, the session is released."""
        self._link.outbox.count("find_tools")
        query = query[:_MOST_QUERY_CHARACTERS]
        names, says_more = named_in(query, undeclared)
        if says_more:
            held = sorted(catalog.names.difference(undeclared).union(names))
            try:
                ask = SearchRequest(catalog="", query=query, exclude=held)
                reply = await self._link.search(catalog, ask, seconds)
                names += [name for name in reply.tools if name in undeclared][:_MOST_SEARCHED]
            except SidecarError as error:
                self._link.report(error)
                turn.missed = True
                turn.release(Reason.FAIL_OPEN)
        turn.recover(names)
        return OwnAnswer(tools=names)

    def _cut_to_limit(self, catalog: AgentCatalog, ask: RouteRequest) -> list[str] | None:
        limit = declaration_limit(self._link.state, ask.model)
        if limit is None or len(catalog.names) + ask.reserved <= limit:
            return None
        never_prune = catalog.names.intersection(
            self._link.state.never_prune if self._link.state else ()
        )
        room = limit - ask.reserved - len(never_prune)
        return [*never_prune, *likeliest(catalog.names - never_prune, ask.message, room)]

    def _give_up(self, error: SidecarError, event: str) -> None:
        self._link.report(error)
        self._link.outbox.count(event)
