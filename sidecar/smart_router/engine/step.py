"""One model step: from the agent's request to the reply that the agent gets.

`model_step` does no I/O. It yields what it needs done, and its driver sends back the outcome:

    a question for the router    the router's answer, or None if there was none in time
    an `Edit`                    the `Reply` of the model to the request with that edit

It returns a `Delivery`, which says how the last reply is shown to the agent. The plugin, the proxy
and the offline player all drive this one function.

A step is usually one model call. It takes more if the provider refuses our edit, or if the model
calls only our own tools. We answer such a reply ourselves, which makes it a *hidden step*.
"""

from collections.abc import Generator
from dataclasses import replace
from typing import Any

from smart_router.engine import plan
from smart_router.engine.conversation import Cause, Conversation, Marks, Reply, ToolCall, digest_of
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
_ANSWER_LOST = "Ask again if you still lack a tool."

ModelStep = Generator[Question | Edit, Any, Delivery]


def model_step(dialogue: Dialogue, conversation: Conversation, context: Context) -> ModelStep:
    step = _Step(dialogue, conversation, context)
    # The router chooses a new session's menu, and after that the tools to hand over.
    yield from catch_up(dialogue, conversation, context)
    step.begin()
    while True:
        edit = step.next_edit()
        reply: Reply = yield edit
        step.bill(reply)
        if step.retreat(reply, edit):
            continue
        if not reply.failed:
            step.note_accepted(edit)

        # A call to one of our tools is either a real call in disguise, or ours to answer.
        readings = yield from step.own.read(reply, edit, dialogue.state)
        answers = [each for each in readings.values() if isinstance(each, Answer)]
        real = {at: each if isinstance(each, ToolCall) else None for at, each in readings.items()}
        delivery = replace(Delivery.of(edit, conversation), replaced=real)

        if reply.failed:
            dialogue.turn.failed = True
            return delivery
        if step.has_fallen_silent(reply):
            step.give_up(edit)
            continue
        is_only_for_us = answers and len(answers) == len(reply.calls) and not reply.waits
        if not is_only_for_us or reply.cut_off:
            return step.finish(reply, delivery, answers)
        if step.hidden_steps > MOST_HIDDEN_STEPS:
            dialogue.turn.failed = True
            return replace(delivery, error=_STILL_ASKING)
        step.hide(reply, answers, edit)


class _Step:
    """The parts of `model_step`, in the order in which they run, and what they share.

    What happens after the first model call enters the session's state only once the agent has a
    reply. So a request that fails leaves nothing behind, and its retry is sent as it was.
    """

    def __init__(self, dialogue: Dialogue, conversation: Conversation, context: Context) -> None:
        self.dialogue, self.conversation, self.context = dialogue, conversation, context
        self.stop = conversation.stops[-1]  # where the conversation stands now
        self.losses = context.habits.cache.losses(conversation, dialogue.state.seen, context.now)
        self.own = OwnCalls(conversation.tools, context)
        self.offer = Offer()  # of the latest request
        self.caution = Caution()  # what the next request does without
        self.accepted_caution = Caution()
        self.repeated: list[Aside] = []  # from earlier steps
        self.pending: list[Aside] = []  # for the state, once the agent has a reply
        self.hidden_steps = 0
        self.latest_hidden: tuple[str, list[Answer]] | None = None  # its id, and our answers
        self.streamed: list[Reply] = []  # the replies whose words the agent has had

    def begin(self) -> None:
        """Brings the session's state and the turn's record up to date with this request."""
        dialogue, conversation, context = self.dialogue, self.conversation, self.context
        tools = conversation.tools
        state, required = self._requiring(dialogue.state.under(context.policy))
        if state.menu and not tools.prunable.intersection(state.menu):
            state = state.release(Reason.LOWCONF)  # the agent's tools have changed
        if state.waiting and not conversation.stored:
            # The agent never saw those calls, so their answers can only follow as a hand-over.
            note = " ".join(answer.error for answer in state.waiting if answer.error)
            names = [name for answer in state.waiting for name in answer.tools]
            answered = Aside(at=self.stop.key, tools=names, note=note)
            state = state.changed(waiting=[]).adding(answered)
        if plan.keeps_cache(state, context):
            context.habits.cache.note_treated(conversation, state.seen, context.now)
        dialogue.state = state

        turn = dialogue.turn
        if state.menu:
            new = tools.prunable - among(state.known, tools.prunable)
            turn.extra |= new.union(required).difference(state.menu)
        turn.failed = turn.cancelled = False  # if it was either, this is the agent's retry
        turn.offered, turn.api = tools.prunable, conversation.abilities.api
        turn.instruction, turn.tool_tokens = instruction_of(conversation), round(tools.tokens)
        turn.menu_tokens = turn.menu_tokens or self._menu_tokens()

    def _requiring(self, state: SessionState) -> tuple[SessionState, list[str]]:
        """Declares the tools that the request forces, and those without which a run cannot end."""
        conversation, endings = self.conversation, self.context.habits.endings
        required = sorted(conversation.forced)
        if conversation.must_call:
            if self.stop.progress.step:
                endings.note_results(self.stop.calls, conversation.tools)
            known = endings.among(conversation.tools, self.context.now)
            if known is None:
                state = state.release(Reason.LOWCONF)
            elif state.offer is None:  # later, they would change the prefix
                required += known
        required = [name for name in required if name in conversation.tools.prunable]
        return state.declaring(required), required

    def _menu_tokens(self) -> int:
        """The size of what a routed session declares, which a control records too."""
        conversation, routed = self.conversation, self.dialogue.as_if_routed()
        if routed is None:
            return 0
        offer = plan.offer_for(routed.state, conversation, self.context, Caution())
        return round(plan.edit_for(conversation, offer, ()).declared_tokens(conversation.tools))

    def next_edit(self) -> Edit:
        """How the next request to the model differs from the agent's."""
        dialogue, conversation, context = self.dialogue, self.conversation, self.context
        state = self._amended(dialogue.state.under(context.policy))
        offer = self.offer = plan.offer_for(state, conversation, context, self.caution)
        if offer.hands_over and not state.pruning and not self.stop.progress.step:
            # The list was only cut to fit the model's limit, so no router reads these turns.
            withheld = among(offer.withheld, conversation.tools.prunable)
            state = state.handing(named_by(self.stop.progress.message, withheld))

        # Repeat what the model has seen before, and hand over what it still lacks.
        asides = self.repeated = plan.standing(state, conversation) if offer.has_asides else []
        if owed := plan.owed(state, conversation, offer, [*asides, *self.pending]):
            self.pending.append(Aside(at=self.stop.key, tools=owed))
        edit = plan.edit_for(conversation, offer, [*asides, *self.pending])

        is_first_call = not self.hidden_steps and self.caution == Caution()
        if is_first_call:
            state, self.pending = state.keeping(asides).adding(*self.pending), []
            dialogue.state = state.changed(offer=offer, seen=seen_in(conversation, context.now))
        is_held_to_its_menu = bool(state.released and offer.withheld and conversation.bound)
        dialogue.turn.pruned |= state.pruning or is_held_to_its_menu
        return self._completed(self._with_stored_calls(self._with_marks(edit, state), state), state)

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

    def _with_marks(self, edit: Edit, state: SessionState) -> Edit:
        """Adds the cache marks that pay and that the request lacks."""
        if not plan.keeps_cache(state, self.context) or self.caution.whole:
            return edit
        self.dialogue.turn.cache_kept = True
        has = self.conversation.marks
        if self.stop.place in edit.after:  # the agent's mark is no longer at the end
            has = has._replace(conversation=False)
        wanted = zip(plan.marks_for(self.conversation, self.context), has, strict=True)
        return replace(edit, marks=Marks(*(want and not have for want, have in wanted)))

    def _with_stored_calls(self, edit: Edit, state: SessionState) -> Edit:
        """Where the provider holds the conversation, it holds our calls too, and wants results."""
        conversation = self.conversation
        if self.latest_hidden:
            its_id, answers = self.latest_hidden
            edit = replace(edit, answering=(its_id, plan.results_of(answers, conversation, edit)))
        if not conversation.stored:
            return edit
        shown_id, real_id = state.resume or ("", "")
        follows_latest = conversation.stored in (shown_id, real_id)  # or else it is a retry
        waits = follows_latest or (conversation.appends and not self.caution.answered_elsewhere)
        lost = [
            Answer(id=at, name=FIND_TOOLS, error=_ANSWER_LOST) for at in self.caution.unanswered
        ]
        return replace(
            edit,
            results=plan.results_of([*(state.waiting if waits else ()), *lost], conversation, edit),
            resume=real_id if conversation.stored == shown_id != real_id else "",
            results_as_text=self.caution.results_as_text,
        )

    def _completed(self, edit: Edit, state: SessionState) -> Edit:
        """Says which thoughts go, whether tokens are counted for us, and how to read the reply."""
        conversation, context, caution = self.conversation, self.context, self.caution
        tools = conversation.tools
        places = (stop.place for stop in conversation.stops if stop.key == state.thinking_from)
        counts = context.habits.server.counts_streams and state.route and not context.disabled
        # A model may call one of our tools that it has only seen earlier, even on another replica.
        began_elsewhere = conversation.stored and (conversation.late or caution.unanswered)
        was_routed_here = edit.withheld or edit.added or state.released or self.hidden_steps
        knows_ours = was_routed_here or (began_elsewhere and tools.prunable)
        ours = (dispatcher_name(tools), FIND_TOOLS) if knows_ours else ()
        tags = state.pruning and conversation.abilities.tags and not conversation.stored
        return replace(
            edit,
            thinking_from=next(places, 0),
            count_tokens=bool(conversation.uncounted and counts and not caution.uncounted),
            own=frozenset(name for name in ours if not tools.has(name)),
            tag=Tag(self.dialogue.identity.nonce, menu_check(state.menu)) if tags else None,
        )

    def bill(self, reply: Reply) -> None:
        """Every model call is billed, whether or not the agent sees its reply."""
        if reply.streamed:
            self.streamed.append(reply)
        if reply.usage:
            self.dialogue.note_usage(reply.usage, self.conversation.model)
        elif not reply.failed:
            self.dialogue.turn.uncounted += 1

    def retreat(self, reply: Reply, edit: Edit) -> bool:
        """After a refusal, picks a request with less of ours in it. False if there is none."""
        if reply.refusal and reply.refusal.cause is Cause.CRASH:
            server = self.context.habits.server
            server.crashes += edit.changes_prompt
            if not (edit.changes_prompt and server.keeps_crashing):
                return False
        caution = self.caution.after(reply, edit, self.conversation, self.dialogue.state)
        if caution is None:
            return False
        if caution.whole and not self.caution.whole:
            self.pending = []
        self.caution = caution
        return True

    def note_accepted(self, edit: Edit) -> None:
        """The provider has taken the request, so what it refused before was our doing."""
        dialogue, counts, server = self.dialogue, self.context.counts, self.context.habits.server
        caution, before = self.caution, self.accepted_caution
        if edit.changes_prompt:
            server.crashes = 0
        if caution != before:
            counts["proxy_thinking_dropped"] += caution.drop_thinking and not before.drop_thinking
            counts["proxy_edit_refused"] += caution.blame is not before.blame
            dialogue.turn.missed |= caution.blame is Blame.MISS and dialogue.state.pruning
            caution.teach(server, self.context.now)
            self.accepted_caution = caution
        elif edit.withheld and not (self.stop.progress.turn or self.stop.progress.step):
            server.accepted()
        if self.conversation.bound and not dialogue.state.pruning:
            counts["proxy_bound"] += bool(edit.changes_tools or edit.thinking_from)

    def has_fallen_silent(self, reply: Reply) -> bool:
        """A model that has said it all in a hidden step may add nothing, and leave no answer."""
        is_empty = not (reply.text or reply.calls or reply.waits or reply.cut_off)
        has_had_words = any(each.text for each in self.streamed)
        can_start_again = not (self.caution.whole or has_had_words or self.conversation.appends)
        return is_empty and self.hidden_steps > 0 and can_start_again

    def finish(self, reply: Reply, delivery: Delivery, answers: list[Answer]) -> Delivery:
        """Remembers the step, and records it. `answers` are to our calls beside the agent's."""
        dialogue, conversation, context = self.dialogue, self.conversation, self.context
        # A stream has given the agent the words of every reply, under the first one's id.
        joined = self.streamed if reply.streamed else [*self.streamed, reply]
        calls, ids = delivery.calls(reply), (joined[0].id, reply.id)
        # The request may end in the start of a reply, such as one that the provider paused.
        words = [m.text for m in conversation.messages[self.stop.place :] if m.role == "assistant"]
        words += [each.text for each in joined]
        gists = [conversation.gist("".join(words), calls)]
        gists += [digest_of(reply.reference)] if reply.reference else []

        filed = {"after": plan.prompt_key(conversation, self.stop), "led_to": " ".join(gists)}
        # A step that is asked again replaces the hidden steps that it did not go on from.
        kept = [aside for aside in dialogue.state.asides if not aside.is_hidden_at(self.stop.key)]
        led_here = [aside for aside in self.repeated if aside.is_hidden_at(self.stop.key)]
        led_here += self.pending if self.offer.has_asides else []
        must_mend_next = conversation.abilities.resumes and (answers or len(joined) > 1)
        dialogue.note_found([*self.own.found, *self.own.guessed])
        dialogue.state = self._amended(dialogue.state).changed(
            offer=self.offer,
            asides=[*kept, *(aside.model_copy(update=filed) for aside in led_here)],
            waiting=answers,
            resume=ids if must_mend_next else None,
        )

        if conversation.must_call:
            context.habits.endings.note_calls(calls, conversation.tools, context.now)
        if context.model_words:
            context.model_words.note(dialogue.identity.agent, "".join(words), calls, context.now)
        context.counts["tool_call"] += len(calls) if delivery.own else 0
        dialogue.note_step(self.stop, reply.text, calls, self.hidden_steps, self.losses)
        resumable = {*ids} - {""} if conversation.abilities.resumes else ()
        return replace(delivery, gists=tuple(gists), ids=tuple(resumable))

    def hide(self, reply: Reply, answers: list[Answer], edit: Edit) -> None:
        """The model is to be called again with our answers, or if they cannot help, every tool."""
        self.hidden_steps += 1
        self.latest_hidden = reply.id, answers
        self.pending.append(Aside(at=self.stop.key, verbatim=reply.verbatim, answers=answers))
        is_stuck = self.hidden_steps >= MOST_HIDDEN_STEPS or self.own.is_stuck
        if is_stuck and not self.caution.whole:
            self.give_up(edit)

    def give_up(self, edit: Edit) -> None:
        """The next request is the agent's own."""
        self.dialogue.turn.missed |= self.dialogue.state.pruning
        self.caution, self.pending = self.caution.giving_up(edit, self.conversation), []
