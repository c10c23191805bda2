"""Decides which tools a request declares, and what is handed over where.

The same state and the same conversation always give the same edit, and a longer conversation gives
a request that begins with the shorter one's.
"""

from collections.abc import Sequence
from dataclasses import replace

from smart_router.engine import own_tools
from smart_router.engine.conversation import Conversation, Marks, Stop, digest_of
from smart_router.engine.dialogue import Context
from smart_router.engine.edit import Edit, HandOver, HiddenStep, Result
from smart_router.engine.refusals import Caution
from smart_router.engine.state import Answer, Aside, Offer, SessionState, among, pack
from smart_router.protocol import FIND_TOOLS, Mode, Reason, State, TopUp
from smart_router.providers.families import family_of


def loads_natively(conversation: Conversation, context: Context) -> bool:
    return conversation.abilities.loads_tools and context.habits.server.loads_tools(context.now)


def marks_for(conversation: Conversation, context: Context) -> Marks:
    """The marks that a treated session's request should have."""
    keeps = context.policy is not None and context.policy.keep_cache
    takes = conversation.abilities.takes_marks and context.habits.server.takes_edits(context.now)
    return context.habits.cache.paying_marks if keeps and takes else Marks()


def keeps_cache(state: SessionState, context: Context) -> bool:
    policy = context.policy
    takes_edits = context.habits.server.takes_edits(context.now)
    wanted = policy is not None and policy.keep_cache and state.released is not Reason.REFUSED
    return wanted and takes_edits and state.treated(policy)


def declaration_limit(policy: State | None, conversation: Conversation) -> int | None:
    """None if no request may be cut. Until a sidecar says more, only a sure refusal is."""
    family = family_of(conversation.model if conversation.abilities.has_models_limit else None)
    if policy is None:
        return family.max_declarations
    active = policy.mode is Mode.ACTIVE
    return family.declaration_limit(policy.max_declarations) if active else None


def offer_for(
    state: SessionState, conversation: Conversation, context: Context, caution: Caution
) -> Offer:
    """Which tools are declared. Once the model has thought about an offer, that one stays."""
    before, tools = state.offer, conversation.tools
    is_bound = conversation.bound and not (caution.whole or caution.as_text)
    if is_bound and (before is not None or not state.pruning):
        return before or Offer()

    # What the menu leaves out, and how the model gets one of those tools after all.
    off_menu = state.off_menu(tools.prunable) if state.pruning else frozenset()
    withheld = off_menu.difference(state.declared) if state.declared else off_menu
    if len(withheld) == len(tools.prunable):
        withheld = off_menu = frozenset()  # the agent's tools have changed, and the menu is gone
    recovers = (state.route is None or state.route.recovery) and not tools.has(FIND_TOOLS)
    native = loads_natively(conversation, context) and not caution.as_text
    if before and before.hands_over and not caution.as_text:
        native = before.native
    hands_over = state.top_up is not TopUp.NONE or conversation.abilities.binds_prefix

    # Whatever the arm, a list that the model would refuse is cut. Our two tools take room in it.
    limit = declaration_limit(context.policy, conversation)
    ours = recovers + (hands_over and not native) if off_menu else 0
    if limit is not None and tools.count - len(withheld) + ours > limit:
        hands_over = not caution.whole and context.habits.server.takes_edits(context.now)
        # With no word from the sidecar, the model must still be able to reach every tool.
        recovers = hands_over and not tools.has(FIND_TOOLS) and (recovers or state.catalog is None)
        room = limit - (tools.count - len(tools.prunable)) - recovers - (hands_over and not native)
        withheld = _cut(state, conversation, context, withheld, room, hands_over=hands_over)
        off_menu = withheld

    # A menu is a new prefix anyway. The full list keeps the agent's order, if that is steady.
    ordered = bool(off_menu) or _order_varies(state, conversation, context)
    ordered = ordered and keeps_cache(state, context) and not caution.whole
    if not off_menu:
        return Offer(ordered=ordered)
    chosen = state.route.listed if state.route and state.pruning else None
    listed = off_menu if chosen is None else off_menu.intersection(chosen)
    return Offer(
        withheld=pack(withheld),
        listed=pack(listed) if recovers else "",
        searches=recovers,
        hands_over=hands_over,
        native=hands_over and native,
        ordered=ordered,
    )


def _order_varies(state: SessionState, conversation: Conversation, context: Context) -> bool:
    """An open session is sorted only once its own order has changed, and then for good."""
    if state.offer is None:
        return context.habits.cache.reorders
    has_changed = state.seen is not None and state.seen.order != conversation.tools.order
    return state.offer.ordered or (context.habits.cache.reorders and has_changed)


def _cut(
    state: SessionState,
    conversation: Conversation,
    context: Context,
    withheld: frozenset[str],
    room: int,
    *,
    hands_over: bool,
) -> frozenset[str]:
    """What to leave out so that `room` tools are declared. What was declared before, stays."""
    names = conversation.tools.prunable
    never_prune = context.policy.never_prune if context.policy else ()
    gained = [*reversed(state.handed)]
    before = among(state.offer.withheld, names) if state.offer and not state.released else None
    # The rest of the room goes to what was declared last time, or else to the router's choice,
    # or with no router to the tools whose names fit the opening.
    if before:
        usual = sorted(names - before)
    elif state.widest or state.pruning:
        new = names - among(state.known, names)
        widest = () if state.pruning else sorted(among(state.widest, names))
        menu = state.menu if state.pruning or state.released else None
        usual = [*(gained if state.released else ()), *(menu or ()), *sorted(new), *widest]
    else:
        usual = [
            *own_tools.likeliest(names, conversation.stops[0].progress.message),
            *sorted(names),
        ]
    by_need = [*reversed(state.declared), *never_prune, *([] if hands_over else gained), *usual]
    ranked = [name for name in dict.fromkeys(by_need) if name in names and name not in withheld]
    return names.difference(ranked[: max(room, 0)])


def standing(state: SessionState, conversation: Conversation) -> list[Aside]:
    """The asides that this conversation holds. Others were cut away, or are another branch's."""
    stops = {stop.key: stop for stop in conversation.stops}

    def stands(aside: Aside) -> bool:
        if aside.at not in stops:
            return bool(conversation.stored)  # in the part that the provider holds
        return not aside.led_to or _led_here(aside, stops[aside.at], conversation)

    return list(filter(stands, state.asides))


def prompt_key(conversation: Conversation, stop: Stop) -> str:
    """Covers all that the model had read by this stop."""
    before = conversation.abilities.api, conversation.tools.digest, conversation.instruction_digest
    return digest_of(*before, conversation.template, stop.exact)


def _led_here(hidden: Aside, stop: Stop, conversation: Conversation) -> bool:
    if conversation.abilities.keeps_state:  # nobody else can have this state
        return bool(stop.reply)
    return stop.reply in hidden.led_to.split() and hidden.after == prompt_key(conversation, stop)


def owed(
    state: SessionState, conversation: Conversation, offer: Offer, asides: Sequence[Aside]
) -> list[str]:
    """The tools that the session should have by now, and that the model cannot see."""
    if not offer.hands_over:
        return []
    tools = conversation.tools
    hidden = among(offer.withheld, tools.prunable)
    due = [*state.handed, *state.declared]
    if state.released and conversation.bound:  # it cannot be given the full list in any other way
        due = sorted(hidden)
    shown = {name for aside in asides for name in aside.shown}
    return [name for name in dict.fromkeys(due) if name in hidden and name not in shown]


def edit_for(conversation: Conversation, offer: Offer, asides: Sequence[Aside]) -> Edit:
    """The part of an edit that shapes the prompt."""
    tools = conversation.tools
    withheld = among(offer.withheld, tools.prunable)
    dispatches = offer.hands_over and not offer.native
    dispatcher = own_tools.dispatcher_name(tools) if dispatches else None
    added = [own_tools.call_tool(dispatcher)] if dispatcher else []
    if offer.searches:
        listed = among(offer.listed, tools.prunable)
        added.append(own_tools.find_tools(listed, has_more=not withheld <= listed))
    edit = Edit(withheld, tuple(added), offer.native, offer.ordered, dispatcher)
    places = {stop.key: stop.place for stop in conversation.stops}
    after: dict[int, list[HandOver | HiddenStep]] = {}
    for aside in asides:
        if aside.at in places and (addition := _addition(aside, conversation, edit)):
            after.setdefault(places[aside.at], []).append(addition)
    return replace(edit, after=after)


def _addition(aside: Aside, conversation: Conversation, edit: Edit) -> HandOver | HiddenStep | None:
    if aside.verbatim:
        return HiddenStep(aside.verbatim, results_of(aside.answers, conversation, edit))
    names = tuple(name for name in aside.tools if name in edit.withheld)
    if names and edit.dispatcher:
        tools = (conversation.tools.functions[name] for name in names)
        text = own_tools.hand_over_text(tools, edit.dispatcher)
        return HandOver("\n".join(filter(None, (aside.note, text))))
    loads = names if edit.native else ()
    return HandOver(aside.note, loads) if aside.note or loads else None


def results_of(
    answers: Sequence[Answer], conversation: Conversation, edit: Edit
) -> tuple[Result, ...]:
    return tuple(
        Result(
            answer.id,
            answer.name,
            own_tools.result_of(answer, conversation.tools, edit.dispatcher),
            tuple(name for name in answer.tools if edit.native and name in edit.withheld),
        )
        for answer in answers
    )
