"""One model step: from the agent's request to the reply that the agent gets.

`model_step` does no I/O. It yields what it needs done, and its driver sends back the outcome:

    a question for the router    the router's answer, or None if there was none in time
    an `Edit`                    the `Reply` of the model to the request with that edit

It returns a `Delivery`, which says how the last reply is shown to the agent. The plugin, the proxy
and the offline player all drive this one function.
"""

from collections.abc import Generator
from dataclasses import replace
from typing import Any

from smart_router.engine import plan
from smart_router.engine.conversation import Conversation, Marks, Refusal, Reply, ToolCall
from smart_router.engine.dialogue import Context, Dialogue
from smart_router.engine.edit import Delivery, Edit
from smart_router.engine.habits import seen_in
from smart_router.engine.own_calls import OwnCalls
from smart_router.engine.own_tools import dispatcher_name
from smart_router.engine.questions import Question, catch_up, instruction_of, named_by
from smart_router.engine.refusals import Blame, Caution
from smart_router.engine.state import Answer, Aside, Offer, SessionState, among
from smart_router.engine.tags import Tag, menu_check
from smart_router.protocol import FIND_TOOLS, Reason

MOST_HIDDEN_STEPS = 3  # in a row. After that the model gets the agent's own request.
_STILL_ASKING = "the model was given every tool, and still only asked for more."

ModelStep = Generator[Question | Edit, Any, Delivery]


def model_step(dialogue: Dialogue, conversation: Conversation, context: Context) -> ModelStep:
    step = _Step(dialogue, conversation, context)
    yield from catch_up(dialogue, conversation, context)
    step.begin()
    while True:
        edit = step.plan()
        reply: Reply = yield edit
        step.bill(reply)
        if reply.refusal and step.retreat(reply.refusal, edit):
            continue
        if not reply.failed:
            step.accepted(edit)

        # A call to one of our tools is either a real call in disguise, or ours to answer.
        readings = yield from step.own.read(reply, edit, dialogue.state)
        answers = [each for each in readings.values() if isinstance(each, Answer)]
        real = {at: each if isinstance(each, ToolCall) else None for at, each in readings.items()}
        delivery = replace(Delivery.of(edit, conversation), replaced=real)

        is_for_us = answers and len(answers) == len(reply.calls) and not reply.waits
        if not is_for_us or reply.failed or reply.cut_off:
            step.finish(reply, delivery, answers)
            return delivery
        if step.rounds > MOST_HIDDEN_STEPS:
            dialogue.turn.failed = True
            return replace(delivery, error=_STILL_ASKING)
        step.hide(reply, answers, edit)


class _Step:
    """The parts of `model_step`, and what they share while it lasts.

    What happens after the first model call enters the session's state only once the agent has a
    reply. So a request that fails leaves nothing behind, and its retry is sent as it was.
    """

    def __init__(self, dialogue: Dialogue, conversation: Conversation, context: Context) -> None:
        self.dialogue, self.conversation, self.context = dialogue, conversation, context
        self.stop = conversation.stops[-1]
        self.losses = context.habits.cache.losses(conversation, dialogue.state.seen, context.now)
        self.own = OwnCalls(conversation.tools, context)
        self.offer = Offer()
        self.caution = self.proven = Caution()  # the latest, and the latest that was accepted
        self.added: list[Aside] = []  # since the first model call
        self.latest_hidden: tuple[str, list[Answer]] | None = None
        self.rounds = 0
        self.streamed: list[Reply] = []

    def begin(self) -> None:
        """Brings the state up to date with this request."""
        dialogue, conversation, context = self.dialogue, self.conversation, self.context
        state, tools, turn = dialogue.state.under(context.policy), conversation.tools, dialogue.turn
        needed = sorted(conversation.forced)
        if conversation.must_call:
            if self.stop.progress.step:
                context.habits.endings.note_results(self.stop.calls, tools)
            endings = context.habits.endings.among(tools, context.now)
            state = state.release(Reason.LOWCONF) if endings is None else state
            needed += (endings or []) if state.offer is None else []
        needed = [name for name in needed if name in tools.prunable]
        state = state.declaring(needed)
        if state.menu and not tools.prunable.intersection(state.menu):
            state = state.release(Reason.LOWCONF)  # the agent's tools have changed
        if state.waiting and not conversation.stored:
            note = " ".join(answer.error for answer in state.waiting if answer.error)
            names = [name for answer in state.waiting for name in answer.tools]
            state = state.changed(waiting=[]).adding(
                Aside(at=self.stop.key, tools=names, note=note)
            )
        if plan.keeps_cache(state, context):
            context.habits.cache.note_treated(conversation, state.seen, context.now)
        dialogue.state = state
        if state.menu:
            new = tools.prunable - among(state.known, tools.prunable)
            turn.extra |= new.union(needed).difference(state.menu)
        turn.failed = turn.cancelled = False  # if it was either, this is the agent's retry
        turn.offered, turn.api = tools.prunable, conversation.abilities.api
        turn.instruction, turn.tool_tokens = instruction_of(conversation), round(tools.tokens)
        turn.menu_tokens = turn.menu_tokens or self._menu_tokens()

    def _menu_tokens(self) -> int:
        conversation, routed = self.conversation, self.dialogue.as_if_routed()
        if routed is None:
            return 0
        offer = plan.offer_for(routed.state, conversation, self.context, Caution())
        return round(plan.edit_for(conversation, offer, ()).declared_tokens(conversation.tools))

    def plan(self) -> Edit:
        """The next request to the model."""
        dialogue, conversation, context = self.dialogue, self.conversation, self.context
        state = self._amended(dialogue.state.under(context.policy))
        offer = self.offer = plan.offer_for(state, conversation, context, self.caution)
        if offer.hands_over and not state.pruning and not self.stop.progress.step:
            # It was cut to fit the model's limit, so no router reads its turns.
            withheld = among(offer.withheld, conversation.tools.prunable)
            state = state.handing(named_by(self.stop.progress.message, withheld))
        asides = plan.standing(state, conversation) if offer.has_asides else []
        if due := plan.owed(state, conversation, offer, [*asides, *self.added]):
            self.added.append(Aside(at=self.stop.key, tools=due))
        if not self.rounds and self.caution == Caution():
            state = state.keeping(asides).adding(*self.added)
            asides, self.added = [*asides, *self.added], []
            dialogue.state = state.changed(offer=offer, seen=seen_in(conversation, context.now))
        held_to_menu = bool(state.released and offer.withheld and conversation.bound)
        dialogue.turn.pruned |= state.pruning or held_to_menu
        return self._completed(plan.edit_for(conversation, offer, [*asides, *self.added]), state)

    def _amended(self, state: SessionState) -> SessionState:
        """With what this step's searches and refusals have changed."""
        caution = self.caution
        if caution.drop_thinking:
            state = state.changed(thinking_from=self.stop.key)
        if caution.whole:
            state = state.release(Reason.REFUSED if caution.blame else Reason.FAIL_OPEN)
        # Over the limit there is no full list, so room is made for what seems to be wanted.
        state = state.handing(reversed(caution.wanted))
        hands_over = state.offer is not None and state.offer.hands_over
        return state.handing(self.own.found) if hands_over else state.declaring(self.own.found)

    def _completed(self, edit: Edit, state: SessionState) -> Edit:
        """Adds what does not shape the prompt."""
        conversation, context, caution = self.conversation, self.context, self.caution
        marks = Marks()
        if plan.keeps_cache(state, context) and not caution.whole:
            self.dialogue.turn.cache_kept = True
            has = conversation.marks
            has = has._replace(conversation=has.conversation and self.stop.place not in edit.after)
            wanted = zip(plan.marks_for(conversation, context), has, strict=True)
            marks = Marks(*(want and not have for want, have in wanted))
        lost = [Answer(id=each, name=FIND_TOOLS, error="Ask again.") for each in caution.unanswered]
        held = [*state.waiting, *lost] if conversation.stored else []
        latest = self.latest_hidden
        shown_id, real_id = state.resume or ("", "")
        places = (stop.place for stop in conversation.stops if stop.key == state.thinking_from)
        # A model may call one of our tools that it has only seen earlier in the conversation.
        ours = {dispatcher_name(conversation.tools), FIND_TOOLS}
        held_unread = conversation.stored and conversation.tools.prunable
        may_have_seen = state.released or (held_unread and (conversation.late or lost))
        ours = ours if edit.withheld or may_have_seen or self.rounds else set()
        counts = context.habits.server.counts_streams and state.route and not context.disabled
        tags = state.pruning and conversation.abilities.tags and not conversation.stored
        return replace(
            edit,
            marks=marks,
            thinking_from=next(places, 0),
            count_tokens=bool(conversation.uncounted and counts and not caution.uncounted),
            results=plan.results_of(held, conversation, edit),
            resume=real_id if shown_id == conversation.stored else "",
            answering=latest and (latest[0], plan.results_of(latest[1], conversation, edit)),
            results_as_text=caution.results_as_text,
            own=frozenset(name for name in ours if not conversation.tools.has(name)),
            tag=Tag(self.dialogue.identity.nonce, menu_check(state.menu)) if tags else None,
        )

    def bill(self, reply: Reply) -> None:
        """Every model call is billed, whether or not the agent sees its reply."""
        turn = self.dialogue.turn
        if reply.streamed:
            self.streamed.append(reply)
        if reply.usage:
            self.dialogue.note_usage(reply.usage, self.conversation.model)
        elif not reply.failed:
            turn.uncounted += 1

    def retreat(self, refusal: Refusal, edit: Edit) -> bool:
        """Picks a request with less of ours in it. False if the fault is in the agent's own."""
        caution = self.caution.after(refusal, edit, self.conversation, self.dialogue.state)
        if caution and caution.whole and not self.caution.whole:
            self.added = []
        self.caution = caution or self.caution
        return caution is not None

    def accepted(self, edit: Edit) -> None:
        """The provider has taken the request, so what it refused before was our doing."""
        dialogue, caution, counts = self.dialogue, self.caution, self.context.counts
        server = self.context.habits.server
        if caution != self.proven:
            counts["proxy_thinking_dropped"] += caution.drop_thinking > self.proven.drop_thinking
            counts["proxy_edit_refused"] += caution.blame is not self.proven.blame
            dialogue.turn.missed |= caution.blame is Blame.MISS and dialogue.state.pruning
            caution.teach(server, self.context.now)
            self.proven = caution
        elif edit.withheld and not (self.stop.progress.turn or self.stop.progress.step):
            server.accepted()
        if self.conversation.bound and not dialogue.state.pruning:
            counts["proxy_bound"] += bool(edit.changes_tools or edit.thinking_from)

    def hide(self, reply: Reply, answers: list[Answer], edit: Edit) -> None:
        """The model is to be called again, with our answers."""
        self.rounds += 1
        self.latest_hidden = reply.id, answers
        self.added.append(Aside(at=self.stop.key, verbatim=reply.verbatim, answers=answers))
        if (self.rounds >= MOST_HIDDEN_STEPS or self.own.is_stuck) and not self.caution.whole:
            self.dialogue.turn.missed |= self.dialogue.state.pruning
            self.caution, self.added = self.caution.giving_up(edit, self.conversation), []

    def finish(self, reply: Reply, delivery: Delivery, answers: list[Answer]) -> None:
        """Remembers the step, and records it. `answers` are to our calls beside the agent's."""
        dialogue, conversation, context = self.dialogue, self.conversation, self.context
        dialogue.turn.failed = reply.failed
        if reply.failed:
            return
        calls = delivery.calls(reply)
        earlier = [each for each in self.streamed if each is not reply]
        gist = conversation.gist("".join(each.text for each in [*earlier, reply]), calls)
        filed = {"after": plan.prompt_key(conversation, self.stop), "led_to": gist}
        added = [aside.model_copy(update=filed) for aside in self.added if self.offer.has_asides]
        # A step that is asked again replaces the hidden steps of its earlier answer.
        kept = [a for a in dialogue.state.asides if not (a.led_to and a.at == self.stop.key)]
        dialogue.note_found([*self.own.found, *self.own.guessed])
        dialogue.state = self._amended(dialogue.state).changed(
            offer=self.offer,
            asides=[*kept, *added],
            waiting=answers,
            resume=(earlier[0].id, reply.id) if earlier and earlier[0].id else None,
        )
        if conversation.must_call:
            context.habits.endings.note_calls(calls, conversation.tools, context.now)
        context.counts["tool_call"] += len(calls) if delivery.own else 0
        dialogue.note_step(self.stop, reply.text, calls, self.rounds, self.losses)
