"""One rehearsal: a control's step is played twice more on the engine, and no tool runs.

Each take has its own copy of whatever the engine changes, so the real session learns nothing of it.
"""

import copy
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

from smart_router.engine.conversation import Conversation, Marks, Reply, ToolCall
from smart_router.engine.dialogue import Context, Dialogue
from smart_router.engine.edit import Delivery, Edit
from smart_router.engine.questions import Question
from smart_router.engine.step import model_step
from smart_router.protocol import FIND_TOOLS, Mode, Need, Reason, Rehearsal, Take, Wire
from smart_router.rehearsal.labels import Calls, compared, need_of

Ask = Callable[[Question], Awaitable[Wire | None]]
# Sends a copy of the step's request with an edit. None if it may not be sent.
Send = Callable[[Edit], Awaitable[Reply | None]]

# A reply may run this much longer than the real one before it is cut off.
_SPARE_OUTPUT_TOKENS = 2048
_OUTPUT_GROWTH = 3
_NOTHING_WHOLE = ("a reply that was cut off", None)


def wanted_output(real: Reply) -> int:
    written = real.usage.output + real.usage.thoughts if real.usage else 0
    return _SPARE_OUTPUT_TOKENS + _OUTPUT_GROWTH * written


@dataclass(frozen=True)
class Scene:
    """A control's step, as it stood when the model was asked."""

    control: Dialogue
    routed: Dialogue
    conversation: Conversation
    context: Context

    @classmethod
    def of(cls, dialogue: Dialogue, conversation: Conversation, context: Context) -> Self | None:
        """None unless the session has every tool and a routed one would have had a menu."""
        routed, policy = dialogue.as_if_routed(), context.policy
        is_control = dialogue.state.reason in (Reason.SHADOW, Reason.CONTROL)
        if not (routed and policy and is_control):
            return None
        state, stop = routed.state, conversation.stops[-1]
        if state.route and state.route.recovery:  # it would have found what was called before
            lacking = state.lacking(conversation.tools.prunable)
            state = state.declaring(name for name in stop.progress.called if name in lacking)
        if conversation.stored:  # the provider's part holds no hand-over, so all are given now
            state = state.changed(asides=[])
        if conversation.bound:  # the model's thoughts belong to the full list
            state = state.changed(thinking_from=stop.key)
        control = Dialogue(dialogue.identity, dialogue.state)
        return cls(control, replace(routed, state=state), conversation, context)

    def need(self, real: Reply) -> Need:
        absent = self.routed.state.lacking(self.conversation.tools.prunable)
        return need_of(_named(real.calls), self.undeclared - absent, absent)

    @property
    def undeclared(self) -> frozenset[str]:
        state = self.routed.state
        return state.off_menu(self.conversation.tools.prunable).difference(state.declared)


@dataclass
class Playing:
    """What has come of a rehearsal so far, so that one which is cut short is still paid for."""

    scene: Scene
    real: Reply
    ask: Ask
    send: Send
    routed_tools: list[str] = field(default_factory=list)  # those that the routed take called
    _takes: dict[str, Take] = field(default_factory=dict)

    async def play(self) -> None:
        """The unchanged take is first, while the provider's cache still holds the real request."""
        scene, policy = self.scene, self.scene.context.policy
        await self._take("unchanged", scene.control, scene.context)
        if policy and self._takes["unchanged"].label:
            active = policy.model_copy(update={"mode": Mode.ACTIVE})
            calls = await self._take("routed", scene.routed, replace(scene.context, policy=active))
            self.routed_tools = [name for name, _ in calls or ()]

    def record(self, name: str, weight: float) -> Rehearsal:
        scene, route = self.scene, self.scene.routed.state.route
        return Rehearsal(
            id=name,
            model=scene.conversation.model,
            need=scene.need(self.real),
            weight=weight,
            tools=sorted(scene.undeclared.intersection(call.name for call in self.real.calls)),
            can_ask=bool(route and route.recovery) and not scene.conversation.tools.has(FIND_TOOLS),
            **self._takes,
        )

    async def _take(self, name: str, start: Dialogue, context: Context) -> Calls | None:
        dialogue = Dialogue(start.identity, start.state)
        context = Context(context.policy, copy.deepcopy(context.habits), context.now)
        turn, take = dialogue.turn, Take()
        try:
            if (calls := await self._calls(dialogue, context)) is not None:
                # It may ask for one tool while it calls another, and call that one a step later.
                awaited = {tool for answer in dialogue.state.waiting for tool in answer.tools}
                real = [call for call in _named(self.real.calls) if call[0] not in awaited]
                asked = context.counts["find_tools"] > 0
                take = compared(real, calls, self.scene.undeclared, asked=asked)
            return calls
        finally:
            billed = {"usage": turn.usage, "uncounted": turn.uncounted}
            self._takes[name] = take.model_copy(update=billed)

    async def _calls(self, dialogue: Dialogue, context: Context) -> Calls | None:
        """The calls that the agent would have got. None if the model gave no answer."""
        step = model_step(dialogue, self.scene.conversation, context)
        effect, reply = next(step), Reply()
        try:
            while True:
                if not isinstance(effect, Edit):
                    effect = step.send(await self.ask(effect))
                    continue
                dialogue.turn.uncounted += 1  # it stays so if the call is broken off
                # A cache mark changes no answer, and nothing would read what it had written.
                sent = await self.send(replace(effect, marks=Marks()))
                dialogue.turn.uncounted -= 1
                if sent is None:
                    return None
                effect = step.send(reply := sent)
        except StopIteration as finished:
            delivery: Delivery = finished.value
        if reply.failed or (reply.cut_off and not reply.usage):
            return None
        if reply.cut_off:  # to leave it out would hide a model that rambles when it is routed
            return [_NOTHING_WHOLE]
        return [] if delivery.error else _named(delivery.calls(reply))


def _named(calls: Sequence[ToolCall]) -> Calls:
    return [(call.name, call.parsed()) for call in calls]
