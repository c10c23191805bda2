"""How an artifact does on an app's own sessions, under the app's rollout."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property

from smart_router.inference.engine import Engine
from smart_router.protocol import Session, Tool, TopUp
from smart_router.storage.artifact import Artifact
from smart_router.storage.rollout import Rollout
from smart_router_operator.api.orders import RetrainOrder, TrainOrder
from smart_router_operator.api.verdicts import Share
from smart_router_operator.evaluation.trials import try_router
from smart_router_operator.replay.player import trial_rollout
from smart_router_operator.replay.score import Score
from smart_router_operator.training import gates

_MOST_MISSED = 15


@dataclass(frozen=True)
class TrainingInputs:
    """All that the training and retraining Jobs read."""

    order: TrainOrder | RetrainOrder
    now: datetime
    sessions: list[Session]
    tools: list[Tool]
    agent_tools: Mapping[str, Sequence[Tool]]

    @cached_property
    def held_out(self) -> list[Session]:
        return gates.hold_out(self.sessions)[1]

    @cached_property
    def rollout(self) -> Rollout:
        """With all the traffic routed: that plan prunes hardest, and any split may come next."""
        return self.order.rollout.model_copy(update={"split": trial_rollout().split})

    def shortfall(self) -> str | None:
        """Why no router can be trained yet, with the remedy where it is a setting."""
        why = gates.shortfall(self.sessions)
        if not why:
            return None
        if not any(source.recorded_days for source in self.order.history):
            return f"{why} Add to its history, or add `recorded` to spec.history."
        if self.order.rollout.history_text == "none":
            return f"{why} Recorded sessions count only with a Holdout's `history.text: opening`."
        return why

    def try_out(self, artifact: Artifact, sessions: Sequence[Session]) -> gates.HeldOutResult:
        """`sessions` are controls, and there is at least one."""
        tools = self.tools or artifact.tools
        engine = Engine(artifact)

        def under(rollout: Rollout) -> Score:
            return try_router(engine, tools, sessions, rollout, self.agent_tools, self.sessions)

        replayed = under(self.rollout)
        judged = self._judgeable(sessions, replayed)
        recent = [pair for pair in judged if gates.is_recent(pair[0], self.now)]
        missed_tools = Counter(name for _, missed in judged for name in sorted(missed))
        share, at_split = self.order.rollout.split.routed_share, None
        if 0 < share < 1:  # thinner traffic leaves the menus colder
            at_split = round(under(self.order.rollout).saving, 4)
        return gates.HeldOutResult(
            gate=self._gate(judged),
            recent_gate=self._gate(recent),
            saving=round(replayed.saving, 4),
            saving_at_split=at_split,
            confidence=round(replayed.confidence, 4),
            most_missed=dict(missed_tools.most_common(_MOST_MISSED)),
            in_doubt=len(sessions) - len(judged),
        )

    def _judgeable(
        self, sessions: Sequence[Session], replayed: Score
    ) -> list[tuple[Session, frozenset[str]]]:
        """Each session with the tools that it missed. A session in doubt is never complete.

        With `append` it counts as a miss, since that menu must do by itself. A `lean` base is not
        meant to, so there it is left out.
        """
        lean = self.rollout.top_up is TopUp.LEAN
        rows = zip(sessions, replayed.missed, replayed.in_doubt, strict=True)
        return [(session, missed) for session, missed, in_doubt in rows if not (lean and in_doubt)]

    def _gate(self, judged: Sequence[tuple[Session, frozenset[str]]]) -> gates.Gate:
        complete = Share(count=sum(not missed for _, missed in judged), of=len(judged))
        return gates.Gate(complete=complete, target=self.order.model.menus.target_complete)
