"""What the router is asked before a model call, and what becomes of its answers.

It is asked once for a menu, and then at every stop for tools to hand over. A replica that first
meets a session in mid-conversation asks what the first replica asked, stop by stop, and so arrives
at the same edits. The tags on the conversation's call ids then say whether it has.
"""

from collections.abc import Generator, Sequence
from functools import lru_cache
from typing import Any

from smart_router.engine.conversation import Conversation, Marks, Stop, Toolset
from smart_router.engine.dialogue import Context, Dialogue, Identity
from smart_router.engine.plan import loads_natively, marks_for
from smart_router.engine.state import Aside, SessionState, pack
from smart_router.engine.tags import has_room, menu_check, untag
from smart_router.limits import MAX_MESSAGE_BYTES, MOST_RECORDED_CHARACTERS
from smart_router.protocol import (
    Arm,
    Instruction,
    Reason,
    RouteReply,
    RouteRequest,
    SearchRequest,
    TopUp,
    TopUpReply,
    TopUpRequest,
)
from smart_router.providers.families import family_of
from smart_router.routing.reading.mentions import NameFinder
from smart_router.session.instruction import read_instruction

Question = RouteRequest | TopUpRequest | SearchRequest

_CROWDED_SHARE = 1 / 3  # twice this is still less than the share at which agents compact


def catch_up(
    dialogue: Dialogue, conversation: Conversation, context: Context
) -> Generator[Question, Any, None]:
    """Asks about each stop that the router has not been told of. None is an answer that failed."""
    is_new = dialogue.state.route is None and dialogue.state.seen is None
    unread = _unread(dialogue.state, conversation)
    if is_new and len(conversation.stops) > 1 and not conversation.abilities.keeps_state:
        dialogue.state = dialogue.state.changed(rebuilt=True)
    if context.model_words:
        context.model_words.note_results(conversation.stops[-1].calls)
    if context.disabled:
        return
    takes_over = is_new and len(unread) == 1 and not conversation.late
    called_unheld = False
    for stop in unread or (conversation.stops[-1:] if dialogue.state.route is None else ()):
        if _may_route(dialogue.state, conversation, stop):
            yield from _route(dialogue, conversation, stop, context)
        elif dialogue.state.menu and not dialogue.state.under(context.policy).released:
            called_unheld |= _hold_what_was_called(dialogue, conversation, stop)
            yield from _top_up(dialogue, conversation, stop, context)
        if (takes_over or not stop.progress.step) and stop is conversation.stops[-1]:
            dialogue.turn.text = dialogue.turn.text or _recordable(dialogue, conversation, context)
    if is_new and not _was_routed_so(dialogue.state, conversation, unread, called_unheld):
        _give_up_rebuilding(dialogue, unread, context)


def _unread(state: SessionState, conversation: Conversation) -> Sequence[Stop]:
    stops = conversation.stops
    if state.seen and state.seen.stop == stops[-1].key:
        return []  # a retry
    if conversation.placed or conversation.late:
        return stops[-1:]
    if state.seen:
        keys = [stop.key for stop in stops]
        return stops[keys.index(state.seen.stop) + 1 :] if state.seen.stop in keys else stops[-1:]
    starts = (at for at, stop in enumerate(stops) if conversation.takes_over_at(stop))
    return stops[max(starts, default=0) :]


def _may_route(state: SessionState, conversation: Conversation, stop: Stop) -> bool:
    """After a greeting it is asked again, while the conversation is still cheap to send anew."""
    if state.route is None:
        return True
    bound = conversation.abilities.binds_prefix and any(
        message.thinking for message in conversation.messages[: stop.place]
    )
    return state.route.undecided and not (stop.progress.step or stop.progress.called or bound)


def _route(
    dialogue: Dialogue, conversation: Conversation, stop: Stop, context: Context
) -> Generator[Question, Any, None]:
    tools, message = conversation.tools, stop.progress.message
    skip = _ruled_out(dialogue.state, conversation, stop, context)
    instruction = instruction_of(conversation)
    reply: RouteReply | None = yield RouteRequest(
        **_who(dialogue.identity),
        message="" if skip else message,
        skip=skip,
        prompt_tokens=round(tools.tokens + instruction.tokens + stop.tokens),
        reserved=tools.count - len(tools.prunable),
        instruction=instruction,
        **_about_the_model(conversation, context),
    )
    if reply is None:
        context.counts["fail_open"] += 1
        route = RouteReply(arm=Arm.NONE, reason=skip or Reason.FAIL_OPEN)
        dialogue.state = dialogue.state.changed(route=route)
    elif reply.reason is not Reason.DISABLED:
        dialogue.turn.overhead += reply.overhead
        dialogue.state = routed_by(dialogue.state, reply, tools)
        _hand_over(dialogue, conversation, stop, reply.hand_over)


def _who(identity: Identity) -> dict[str, Any]:
    names = {"session": identity.session, "agent": identity.agent, "root": identity.root}
    # The link knows the sidecar's name for the catalogue.
    return names | {"user": identity.owner, "birth": identity.birth, "catalog": ""}


def live_question(identity: Identity) -> RouteRequest:
    """For a connection that cannot be pruned, and wants only its arm."""
    return RouteRequest(**_who(identity), message="", skip=Reason.LIVE)


def routed_live(reply: RouteReply | None) -> SessionState:
    route = reply or RouteReply(arm=Arm.NONE, reason=Reason.LIVE)
    return SessionState(route=route, catalog="" if reply else None)


def routed_by(state: SessionState, reply: RouteReply, tools: Toolset) -> SessionState:
    """The state once the sidecar has answered. It keeps only what later steps need."""
    applied = reply.tools is not None and reply.tools != reply.widest
    route = RouteReply(
        arm=reply.arm,
        reason=Reason.ROUTED if applied else reply.reason,
        generation=reply.generation,
        epoch=reply.epoch,
        menu=reply.tools if applied else reply.menu,
        recovery=reply.recovery,
        top_up=reply.top_up,
        undecided=reply.undecided and not applied,
        listed=reply.listed,
    )
    return state.changed(
        route=route,
        catalog=tools.catalog_digest,
        known=pack(tools.prunable) if route.menu or reply.widest else "",
        widest=pack(frozenset(reply.widest or ())),
    )


def _ruled_out(
    state: SessionState, conversation: Conversation, stop: Stop, context: Context
) -> Reason | None:
    """Why this session cannot be pruned, whatever the router thinks."""
    if state.route is None and (conversation.late or state.seen):
        return Reason.LATE
    if _is_too_long(stop.progress.message):
        return Reason.FAIL_OPEN
    if not context.habits.server.takes_edits(context.now):
        return Reason.REFUSED
    endings = context.habits.endings
    if conversation.must_call and endings.among(conversation.tools, context.now) is None:
        return Reason.LOWCONF
    return Reason.CHEAP if _is_crowded(conversation, stop, conversation.tools.prunable) else None


def _is_crowded(conversation: Conversation, stop: Stop, lacking: frozenset[str]) -> bool:
    """Whether a hidden step, which doubles the bill, could make the agent compact early."""
    if conversation.window is None:
        return False
    tools = conversation.tools
    spared = sum(map(tools.sizes.__getitem__, lacking))
    prompt = tools.tokens - spared + instruction_of(conversation).tokens + stop.tokens
    return prompt > max(conversation.window * _CROWDED_SHARE, spared)


def _is_too_long(message: str) -> bool:
    return len(message) * 4 > MAX_MESSAGE_BYTES and len(message.encode()) > MAX_MESSAGE_BYTES


def _about_the_model(conversation: Conversation, context: Context) -> dict[str, Any]:
    """As a routed session would have it, since a control's answer must be the same."""
    marks = Marks(*map(any, zip(conversation.marks, marks_for(conversation, context), strict=True)))
    shares_prefix = context.habits.cache.is_shared(conversation.cache_key)
    if family_of(conversation.model).caches_on_request:
        shares_prefix = marks.tools or marks.instruction
    return {
        "model": conversation.model or None,
        "native": loads_natively(conversation, context),
        "asks_for_cache": any(marks),
        "shares_prefix": shares_prefix,
    }


def instruction_of(conversation: Conversation) -> Instruction:
    return _instruction(conversation.instruction, conversation.tools.prunable)


_instruction = lru_cache(maxsize=32)(read_instruction)


def _hold_what_was_called(dialogue: Dialogue, conversation: Conversation, stop: Stop) -> bool:
    """The model has used these tools, perhaps after a search that only another replica saw."""
    state, lacking = dialogue.state, dialogue.state.lacking(conversation.tools.prunable)
    called = list(dict.fromkeys(call.name for call in stop.calls if call.name in lacking))
    if called and (state.top_up is not TopUp.NONE or conversation.abilities.binds_prefix):
        dialogue.state = state.handing(called).adding(Aside(at=stop.key, tools=called))
    elif called and state.rebuilt:
        dialogue.state = state.declaring(called)
    return bool(called)


def _top_up(
    dialogue: Dialogue, conversation: Conversation, stop: Stop, context: Context
) -> Generator[Question, Any, None]:
    state, progress, names = dialogue.state, stop.progress, conversation.tools.prunable
    if state.top_up is TopUp.NONE or not (lacking := state.lacking(names)):
        return
    instruction = instruction_of(conversation)
    reply: TopUpReply | None = None
    if _is_crowded(conversation, stop, lacking):
        reply = TopUpReply(tools=sorted(lacking))  # so the model has nothing left to ask for
    elif not _is_too_long(progress.message):
        reply = yield TopUpRequest(
            agent=dialogue.identity.agent,
            catalog="",
            top_up=state.top_up,
            message=progress.message,
            previous=progress.previous[-MOST_RECORDED_CHARACTERS:],
            opening=progress.opening[:MOST_RECORDED_CHARACTERS],
            turn=max(progress.turn, 0),
            step=progress.step,
            called=list(progress.called),
            held=sorted(names - lacking),
            instruction=instruction,
            prompt_tokens=round(instruction.tokens + stop.tokens),
            **_about_the_model(conversation, context),
        )
    if reply is None:
        # The session keeps its prefix. An `append` menu is safe by itself, and `lean` can ask.
        context.counts["top_up_failed"] += 1
        reply = TopUpReply(tools=[] if progress.step else named_by(progress.message, lacking))
    dialogue.turn.overhead += reply.overhead
    _hand_over(dialogue, conversation, stop, reply.tools)


def named_by(message: str, tools: frozenset[str]) -> list[str]:
    """The tools that a message calls by name, which takes no router to tell."""
    return sorted(NameFinder(tools, is_distinctive=lambda _: False).named_in(message))


def _hand_over(
    dialogue: Dialogue, conversation: Conversation, stop: Stop, names: Sequence[str]
) -> None:
    lacking = dialogue.state.lacking(conversation.tools.prunable)
    if new := [name for name in dict.fromkeys(names) if name in lacking]:
        dialogue.state = dialogue.state.handing(new).adding(Aside(at=stop.key, tools=new))
        if stop.progress.turn == conversation.stops[-1].progress.turn:
            dialogue.turn.handed += new


def _recordable(dialogue: Dialogue, conversation: Conversation, context: Context) -> str:
    """With `opening`, only a message that is surely the first that the user sent."""
    progress = conversation.stops[-1].progress
    allowed = context.policy.history_text if context.policy else "none"
    text, who = progress.message[:MOST_RECORDED_CHARACTERS], dialogue.identity
    if allowed != "opening":
        return text if allowed == "turns" else ""
    is_first = conversation.opens and not (progress.turn or who.root or conversation.late)
    words = context.model_words
    return text if is_first and words and not words.are_in(text, who.agent, context.now) else ""


def _was_routed_so(
    state: SessionState, conversation: Conversation, stops: Sequence[Stop], called_unheld: bool
) -> bool:
    """Whether nothing in the conversation contradicts the menu that this replica has found."""
    calls = [call for stop in stops[1:] for call in stop.calls if call.plain]
    if not calls:
        return True
    plain, tag = untag(calls[-1].id)
    if tag:
        return state.pruning and tag.menu == menu_check(state.menu)
    return not (called_unheld or (conversation.abilities.tags and has_room(plain)))


def _give_up_rebuilding(dialogue: Dialogue, stops: Sequence[Stop], context: Context) -> None:
    state = dialogue.state
    if any(untag(call.id)[1] for stop in stops for call in stop.calls):
        context.counts["proxy_session_lost"] += 1
    if state.pruning and state.route:
        route = state.route.model_copy(update={"reason": Reason.LATE, "menu": None})
        dialogue.state = state.changed(route=route, handed=[], asides=[])
        dialogue.turn.handed.clear()
