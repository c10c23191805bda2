"""What is known about the invocations in progress, from which their history is written."""

import asyncio
import threading
import time
from dataclasses import dataclass, field
from typing import Any

from google.adk.agents.invocation_context import InvocationContext
from google.adk.sessions.session import Session

from smart_router.engine.dialogue import Dialogue
from smart_router.engine.state import SessionState
from smart_router.protocol import Reason, TopUp, Usage

# ADK reports no end for a cancelled invocation, so those are closed by age or by number.
_ABANDONED_SECONDS = 3600
MOST_OPEN_RUNS = 10_000


@dataclass(eq=False)
class AgentTurn:
    """What one agent does in one invocation."""

    dialogue: Dialogue
    saved: SessionState  # as the session's store has it
    deciding: asyncio.Lock = field(default_factory=asyncio.Lock)
    reused: bool = True  # the latest model call did not choose the menu
    answered: bool = False  # the model's latest reply called no tool
    routed_texts: dict[str, str] = field(default_factory=dict)  # what `route_on` made of each
    redacted: str = ""  # the recorded text, once `redact` has seen it
    unstamped: list[Usage] = field(default_factory=list)  # the last is the latest response's own

    @property
    def unsaved(self) -> bool:
        """A step that changed nothing else is not worth a write, unless it ends the turn."""
        state = self.dialogue.state
        kept = state if self.answered else state.changed(seen=self.saved.seen)
        return state.route is not None and kept != self.saved

    def stamp(self, *, whole: bool) -> dict[str, Any] | None:
        """What a log of ADK's events needs to be read as history."""
        state, turn, part = self.dialogue.state, self.dialogue.turn, self.dialogue.part()
        if part is None:
            return None
        usage = [each.model_dump(exclude_defaults=True) for each in self.unstamped if whole]
        self.unstamped = [] if whole else self.unstamped
        fields = {
            "arm": part.arm and part.arm.value,
            "reason": Reason.REUSED.value if self.reused and state.pruning else part.reason,
            "generation": part.generation,
            "epoch": part.epoch,
            "catalog": part.catalog,
            "menu": part.menu,
            "pruned": turn.pruned,
            "missed": turn.missed,
            "root": part.root,
            "owner": part.owner or None,
            "birth": part.birth or None,
            "topUp": None if part.top_up is TopUp.NONE else part.top_up.value,
            "handed": list(turn.handed) or None,
            "found": list(turn.found) or None,
            "usage": usage[-1] if usage else None,
            "hiddenUsage": usage[:-1] or None,
        }
        return {key: value for key, value in fields.items() if value is not None}


@dataclass
class Run:
    """One invocation."""

    session: Session
    parent: Session | None  # the session that an AgentTool's throwaway session serves
    trimmed: bool  # the caller had only some of the root session's events loaded
    began: float = field(default_factory=time.monotonic)
    turns: dict[str, AgentTurn] = field(default_factory=dict)
    ended_early: AgentTurn | None = None  # the latest turn that was recorded before the end
    saving: dict[str, object] = field(default_factory=dict)  # the state that we have put on events

    @property
    def root(self) -> Session:
        return self.parent or self.session

    def abandon(self) -> None:
        """A caller may stop listening once it has the answer, and that cuts nothing short."""
        if not any(turn.answered for turn in self.turns.values()):
            for turn in self.turns.values():
                turn.dialogue.turn.cancelled = True

    def end_early(self, agent: str) -> AgentTurn | None:
        turn = self.turns.pop(agent, None)
        self.ended_early = turn or self.ended_early
        return turn

    def fail(self) -> None:
        # A tool that raises cancels its siblings, which ends the turn before we hear of the error.
        if not self.turns and (ended := self.ended_early):
            self.turns[ended.dialogue.identity.agent] = ended
        for turn in self.turns.values():
            turn.dialogue.turn.failed = True


class Runs:
    """The open invocations, oldest first."""

    def __init__(self) -> None:
        self._open: dict[tuple[str, str, str], Run] = {}
        self._lock = threading.Lock()

    def get(self, context: InvocationContext) -> Run | None:
        return self._open.get(_key(context))

    def open(self, context: InvocationContext) -> Run:
        with self._lock:
            if (run := self._open.get(_key(context))) is None:
                run = self._open[_key(context)] = self._new_run(context)
            return run

    def close(self, context: InvocationContext) -> Run | None:
        with self._lock:
            return self._open.pop(_key(context), None)

    def close_abandoned(self) -> list[Run]:
        closed = []
        with self._lock:
            while self._open:
                key, oldest = next(iter(self._open.items()))
                young = time.monotonic() - oldest.began < _ABANDONED_SECONDS
                if young and len(self._open) < MOST_OPEN_RUNS:
                    break
                closed.append(self._open.pop(key))
        return closed

    def _new_run(self, context: InvocationContext) -> Run:
        if parent_id := context._parent_invocation_id:
            for (invocation, user, _), parent in reversed(self._open.items()):
                if (invocation, user) == (parent_id, context.user_id):
                    return Run(context.session, parent.root, parent.trimmed)
        trimmed = context.run_config and context.run_config.get_session_config
        return Run(context.session, None, bool(trimmed))


def _key(context: InvocationContext) -> tuple[str, str, str]:
    return context.invocation_id, context.user_id, context.session.id
