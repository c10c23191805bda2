"""Gets each agent its one decision for a session, and reads each later turn for more tools.

A replica that first meets a session in mid-conversation asks the sidecar what the first replica
asked, turn by turn, and so arrives at the same edits. The conversation's call ids then say whether
it has. If it has not, the session gets the full list.
"""

import time
import traceback
from collections.abc import Mapping
from datetime import UTC, datetime

from cachetools import LRUCache

from smart_router.client.advisor import Advisor
from smart_router.client.link import Link
from smart_router.client.notices import Notices
from smart_router.dialects.detect import ModelRoute
from smart_router.dialects.shapes import Json
from smart_router.limits import MAX_MESSAGE_BYTES, MOST_CALLS_TOLD, MOST_RECORDED_CHARACTERS
from smart_router.protocol import CHARS_PER_TOKEN, Mode, Reason, RouteRequest, TopUpRequest
from smart_router.providers.profiles import family_of
from smart_router.proxy.agents import Toolboxes
from smart_router.proxy.call_ids import menu_check
from smart_router.proxy.clients import names
from smart_router.proxy.conversation import Stop, read_conversation
from smart_router.proxy.model_call import ModelCall
from smart_router.proxy.rewriting import Offer, offer_for, owed
from smart_router.proxy.sessions import Dialogue, SessionBook
from smart_router.proxy.turns import OpenTurns
from smart_router.session.decision import Decision, Edit
from smart_router.session.record import TurnRecord
from smart_router.session.text import well_formed

# A replica that has just started must index the tools first, and a routed session is worth a wait.
_DEADLINES_FOR_A_ROUTED_SESSION = 5


class Steering:
    def __init__(self, link: Link, notices: Notices, deadline_seconds: float) -> None:
        self.link = link
        self.notices = notices
        self.advisor = Advisor(link, notices)
        self.deadline_seconds = deadline_seconds
        self.sessions = SessionBook()
        self.turns = OpenTurns(link.outbox)
        # The upstreams and models that refuse to be asked for a stream's token counts.
        self.refusing_usage: LRUCache[tuple[str, str], bool] = LRUCache(256)
        self._toolboxes = Toolboxes()

    def recognise(
        self, route: ModelRoute, request: Json, headers: Mapping[str, str], cached: bool
    ) -> ModelCall | None:
        """None if the request is not ours to route or to record."""
        dialect = route.dialect
        toolbox = self._toolboxes.of(dialect, request)
        if toolbox is None:
            return None
        given = names(headers, request)
        name = given.session or well_formed(dialect.session_id(request) or "")[:256] or None
        stored, messages = dialect.stored_under(request), dialect.messages(request)
        said = read_conversation(dialect, messages, "")
        if not said.stops:
            return None
        resumed = stored if stored != dialect.session_id(request) else None
        session = self.sessions.find(name, said, stored=bool(stored), resumed=resumed)
        model = route.model or dialect.model(request) or ""
        agent = given.agent or ""
        continuing = not agent and bool(said.reply_keys or stored)
        agent = agent or toolbox.agent_with(dialect.instruction(request))
        tools = toolbox.catalog_of(agent).names
        dialogue = session.dialogue_of(agent, tools, continuing)
        if dialogue is None:
            dialogue = Dialogue(
                TurnRecord(agent, session.root),
                tools,
                native=dialect.loads_natively(request, model),
                adopted=bool(said.reply_keys or resumed) and not session.dialogues,
            )
            session.dialogues[agent] = dialogue
        if stored:
            said = read_conversation(dialect, messages, f"{stored} {dialogue.replies}")
        catalog = toolbox.catalog_of(dialogue.record.agent)
        return ModelCall(
            dialect, request, model, cached, bool(stored), said, toolbox, catalog, session, dialogue
        )

    async def prepare(self, call: ModelCall) -> None:
        """Leaves the call with its decision, or with none while the mode is disabled."""
        dialogue, said = call.dialogue, call.conversation
        patience = _DEADLINES_FOR_A_ROUTED_SESSION if said.tag and not dialogue.read else 1
        deadline = time.monotonic() + self.deadline_seconds * patience
        state = await self.link.current_state(self.deadline_seconds)
        async with dialogue.deciding:
            dialogue.forced |= call.dialect.forced(call.request)
            unread = self._unread_turns(call)
            if unread or dialogue.record.decision is None:
                self._begin_turn(call)
            if state and state.mode is Mode.DISABLED:
                dialogue.read.update(stop.key for stop in unread)
            elif call.record.decision is None:
                await self._open(call, unread, deadline)
            else:
                await self._read_turns(call, unread, deadline)
        if call.record.decision:
            self.turns.keep_open(call.session, dialogue)

    def offer(self, call: ModelCall, decision: Decision) -> tuple[Decision, Offer]:
        """What the next request to the model holds. Tools that are owed go at its end."""
        record = call.record
        decision = decision.under(self.link.state)
        decision = _handing_what_is_owed(call, decision, call.stop)
        record.decide(decision)
        record.offer(call.catalog.names, call.dialogue.forced)
        record.pruned |= decision.narrowed
        return decision, offer_for(call, decision, self.link.state)

    def report_fault(self, error: Exception) -> None:
        """Without the error's message, which may quote a request."""
        self.link.outbox.count("proxy_fault")
        place = "".join(traceback.format_tb(error.__traceback__))
        self.notices.warn(f"The proxy failed with {type(error).__name__}:\n{place}")

    @staticmethod
    def _unread_turns(call: ModelCall) -> list[Stop]:
        dialogue, turns = call.dialogue, call.conversation.turns
        keys = [stop.key for stop in turns]
        if dialogue.first_stop in keys:
            turns = turns[keys.index(dialogue.first_stop) :]
        elif dialogue.first_stop or not dialogue.adopted:
            turns = turns[-1:]  # the start was cut, or another agent has had the earlier turns
        return [stop for stop in turns if stop.key not in dialogue.read]

    def _begin_turn(self, call: ModelCall) -> None:
        # An agent that has passed the conversation on will not come back to end its turn.
        for dialogue in call.session.dialogues.values():
            if dialogue is call.dialogue or not call.session.named:
                self.turns.end(dialogue)
        call.record.began = datetime.now(UTC)

    async def _open(self, call: ModelCall, unread: list[Stop], deadline: float) -> None:
        dialogue, record = call.dialogue, call.record
        late = not unread or bool(dialogue.read) or call.session.doubtful
        message = "" if late else well_formed(unread[0].text or "")
        skip = Reason.LATE if late else None
        if len(message.encode()) > MAX_MESSAGE_BYTES:
            message, skip = "", Reason.FAIL_OPEN
        ask = _question(call, message, skip)
        decision = await self.advisor.decide(record, call.catalog, ask, deadline - time.monotonic())
        if unread:
            dialogue.first_stop = unread[0].key
            dialogue.note_turn(unread[0].key, message)
        if decision is None:
            return
        state = self.link.state
        limit = call.limit(state)
        if family_of(call.model).binds_prefix:
            limit = None if late else limit  # a late session has had the full list already
            decision = decision.pinned_to(limit)
        if limit is None or call.toolbox.declared_count <= limit:
            decision = decision.model_copy(update={"widest": None})
        record.decide(_handing_what_is_owed(call, decision, dialogue.first_stop))
        if state and state.history_text != "none" and len(unread) == 1:
            record.text = message[:MOST_RECORDED_CHARACTERS]
        await self._read_turns(call, unread[1:], deadline)
        if dialogue.adopted and record.decision:
            record.decide(_checked_against_the_conversation(call, record.decision))
            if call.conversation.latest_tag and not record.decision.pruning:
                self.link.outbox.count("proxy_session_lost")

    async def _read_turns(self, call: ModelCall, unread: list[Stop], deadline: float) -> None:
        record, state = call.record, self.link.state
        for stop in unread:
            message = well_formed(stop.text or "")
            decision = record.decision and record.decision.under(state)
            if decision and decision.tops_up and message:
                record.decide(decision)
                ask = _top_up_question(call, decision, stop, message)
                await self.advisor.top_up(record, call.catalog, ask, deadline - time.monotonic())
                record.decide(_handing_what_is_owed(call, record.decision or decision, stop.key))
            if state and state.history_text == "turns":
                record.text = message[:MOST_RECORDED_CHARACTERS]
            call.dialogue.note_turn(stop.key, message)


def _question(call: ModelCall, message: str, skip: Reason | None) -> RouteRequest:
    beside = call.dialect.instruction(call.request), *(t.text for t in call.conversation.turns[:1])
    return RouteRequest(
        session=call.session.id,
        root=call.session.root,
        agent=call.record.agent,
        catalog="",  # the link knows the sidecar's name for it
        message=message,
        # As at the session's first request, so that a replica which asks later is told the same.
        prompt_tokens=round(
            call.catalog.tokens + sum(len(t or "") for t in beside) / CHARS_PER_TOKEN
        ),
        model=call.model or None,
        skip=skip,
        reserved=call.reserved,
        asks_for_cache=call.asks_for_cache,
    )


def _top_up_question(call: ModelCall, decision: Decision, stop: Stop, message: str) -> TopUpRequest:
    dialogue, said = call.dialogue, call.conversation
    if call.stored:
        turn, previous, called = len(dialogue.read), dialogue.last_said, dialogue.called
    else:
        turn = said.turns.index(stop)
        previous = well_formed(said.turns[turn - 1].text or "") if turn else dialogue.last_said
        called = [made.name for made in said.calls[: stop.calls_before]]
    return TopUpRequest(
        agent=call.record.agent,
        catalog="",
        top_up=decision.top_up,
        message=message,
        previous=previous[-MOST_RECORDED_CHARACTERS:],
        turn=max(turn, 1),
        called=called[-MOST_CALLS_TOLD:],
        model=call.model or None,
        asks_for_cache=call.asks_for_cache,
    )


def _handing_what_is_owed(call: ModelCall, decision: Decision, stop: str) -> Decision:
    names = owed(call, decision)
    return decision.with_edits([*decision.edits, Edit(at=stop, tools=names)]) if names else decision


def _checked_against_the_conversation(call: ModelCall, decision: Decision) -> Decision:
    """Routing goes on only if the conversation looks as if it had been routed just so."""
    if not decision.pruning:
        return decision
    said = call.conversation
    lacking = decision.off_menu(call.catalog.names).difference(decision.handed)
    called = list(dict.fromkeys(made.name for made in said.calls if made.name in lacking))
    if tag := said.latest_tag:
        if tag.menu == menu_check(decision.menu):
            # The model found these through find_tools, in calls that only the first replica saw.
            return decision.handing(called) if decision.dispatching else decision.declaring(called)
    elif not called and not (said.calls and call.dialect.gives_ids):
        return decision
    unrouted: Json = {"bound": False, "menu": None, "edits": []}
    return decision.released(Reason.LATE).model_copy(update=unrouted)
