"""One agent's part in one session: who it is, its state, and the record of its present turn."""

import uuid
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import NamedTuple

from smart_router.engine.conversation import Message, Reply, Stop, ToolCall
from smart_router.engine.habits import Habits
from smart_router.engine.model_words import ModelWords
from smart_router.engine.state import SessionState
from smart_router.engine.tags import NO_NONCE
from smart_router.protocol import (
    Arm,
    CacheLoss,
    Call,
    Instruction,
    Mode,
    Reason,
    Session,
    State,
    Step,
    TopUp,
    Turn,
    Usage,
)
from smart_router.session.usage import answering_model


class Identity(NamedTuple):
    """The first five are as in a history's `Session`."""

    session: str
    agent: str = ""
    owner: str = ""
    birth: str = ""
    root: str | None = None
    nonce: str = NO_NONCE


@dataclass
class Context:
    """What a model step needs to know beyond its own session."""

    policy: State | None  # the sidecar's latest word, or None if it has never answered
    habits: Habits = field(default_factory=Habits)
    now: float = 0  # in seconds
    counts: Counter[str] = field(default_factory=Counter)  # of events, for the metrics
    model_words: ModelWords | None = None  # of all agents, while only openings are recorded

    @property
    def disabled(self) -> bool:
        return self.policy is not None and self.policy.mode is Mode.DISABLED


@dataclass
class TurnRecord:
    """From this, the turn's part of history is written."""

    began: datetime = field(default_factory=lambda: datetime.now(UTC))
    text: str = ""  # the user's words, where they may be recorded
    calls: list[Call] = field(default_factory=list)
    steps: list[Step] = field(default_factory=list)
    usage: list[Usage] = field(default_factory=list)
    overhead: list[Usage] = field(default_factory=list)
    uncounted: int = 0
    handed: list[str] = field(default_factory=list)
    found: list[str] = field(default_factory=list)
    carried: set[str] = field(default_factory=set)
    extra: set[str] = field(default_factory=set)  # on no menu, but sent with it: new or forced
    offered: frozenset[str] = frozenset()  # the tools that could be pruned, at the latest step
    api: str | None = None
    instruction: Instruction | None = None
    tool_tokens: int = 0
    menu_tokens: int = 0
    optimized_tokens: int = 0
    pruned: bool = False
    cache_kept: bool = False
    missed: bool = False
    failed: bool = False
    cancelled: bool = False

    def mark_cached(self, name: str) -> None:
        for place in reversed(range(len(self.calls))):
            if self.calls[place] == Call(name=name):
                self.calls[place] = Call(name=name, cached=True)
                return


@dataclass(eq=False)
class Dialogue:
    identity: Identity
    state: SessionState = field(default_factory=SessionState)
    turn: TurnRecord = field(default_factory=TurnRecord)

    def release(self, reason: Reason) -> None:
        self.state = self.state.release(reason)

    def note_found(self, names: Iterable[str]) -> None:
        """The model has reached these by itself. Call it before the state has gained them."""
        held = {*self.state.handed, *self.state.declared, *self.turn.found}
        self.turn.found += [name for name in dict.fromkeys(names) if name not in held]

    def note_step(
        self, stop: Stop, text: str, calls: list[ToolCall], hidden: int, losses: list[CacheLoss]
    ) -> None:
        turn = self.turn
        listed = {name for step in turn.steps for name in (*step.handed, *step.found)}
        step = Step(
            calls=self._note_calls(call.name for call in calls if call.plain),
            added=round(stop.added),
            output=round(Message("assistant", text, tuple(calls)).tokens),
            handed=[name for name in turn.handed if name not in listed],
            found=[name for name in turn.found if name not in listed],
            hidden=hidden,
            lost_cache=losses,
        )
        turn.steps.append(step)

    def _note_calls(self, names: Iterable[str]) -> int:
        """Returns how many are recorded. Calls to the framework's own tools are not."""
        state, turn = self.state, self.turn
        names = [name for name in names if name in turn.offered]
        this_turn = {*turn.handed, *turn.found, *turn.extra, *(call.name for call in turn.calls)}
        turn.carried |= {*state.handed, *state.declared}.intersection(names) - this_turn
        turn.calls += [Call(name=name) for name in names]
        lacking = state.lacking(turn.offered).difference(turn.found)
        if lacked := [name for name in names if name in lacking]:
            turn.missed |= state.pruning
            # A released session has every tool, so it is as if those had been handed over.
            if state.released and state.top_up is not TopUp.NONE:
                turn.handed += [name for name in dict.fromkeys(lacked) if name not in turn.handed]
        return len(names)

    def note_usage(self, usage: Usage, asked: str) -> None:
        model = answering_model(asked or None, usage.model)
        self.turn.usage.append(usage.model_copy(update={"model": model}))

    def amend_step(self, reply: Reply, model: str) -> None:
        """Adds a further part of the latest reply. Its token counts are the totals."""
        turn = self.turn
        calls = self._note_calls(call.name for call in reply.calls)
        turn.steps[-1:] = [s.model_copy(update={"calls": s.calls + calls}) for s in turn.steps[-1:]]
        if reply.usage:
            if turn.uncounted:
                turn.uncounted -= 1
            else:
                del turn.usage[-1:]
            self.note_usage(reply.usage, model)

    def as_if_routed(self) -> "Dialogue | None":
        """A copy that is given the menu which this one has only been told of. None with no menu."""
        route = self.state.route
        if route is None or not route.menu:
            return None
        route = route.model_copy(update={"arm": Arm.ROUTED, "reason": Reason.ROUTED})
        return Dialogue(self.identity, self.state.changed(route=route, released=None, offer=None))

    def part(self) -> Session | None:
        """The turn so far, as history. None if the sidecar was never asked."""
        who, state, turn = self.identity, self.state, self.turn
        if state.route is None:
            return None
        recorded = Turn(
            user=turn.text,
            calls=turn.calls,
            usage=turn.usage,
            handed=turn.handed,
            found=turn.found,
            carried=sorted(turn.carried),
            uncounted=turn.uncounted,
            steps=turn.steps,
        )
        return Session(
            id=who.session,
            owner=who.owner,
            birth=who.birth,
            agent=who.agent,
            root=who.root,
            part=uuid.uuid4().hex,
            time=turn.began,
            turns=[recorded],
            arm=state.route.arm if state.catalog is not None else None,
            reason=state.reason and state.reason.value,
            generation=state.route.generation,
            epoch=state.route.epoch,
            catalog=state.catalog or None,
            menu=None if state.menu is None else [*state.menu, *sorted(turn.extra)],
            top_up=state.top_up,
            pruned=turn.pruned,
            missed=turn.missed,
            failed=turn.failed,
            cancelled=turn.cancelled,
            overhead=turn.overhead,
            optimized_tokens=turn.optimized_tokens,
            api=turn.api,
            instruction=turn.instruction,
            tool_tokens=turn.tool_tokens,
            menu_tokens=turn.menu_tokens,
            cache_kept=turn.cache_kept,
        )

    def end_turn(self) -> Session | None:
        part, self.turn = self.part(), TurnRecord()
        return part
