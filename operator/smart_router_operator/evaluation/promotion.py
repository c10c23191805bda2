"""Whether a new artifact goes into service, and whether the one in service is due a successor."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cached_property

from smart_router.inference.engine import Engine
from smart_router.protocol import Session, Tool, TopUp, Wire
from smart_router.providers.families import family_of
from smart_router.storage.artifact import Artifact
from smart_router.storage.report import Report
from smart_router.storage.rollout import Rollout
from smart_router_operator.api.orders import (
    RetrainOrder,
    RetrainResult,
    TrainOrder,
    TrainOutcome,
    TrainResult,
)
from smart_router_operator.api.verdicts import Share
from smart_router_operator.evaluation.trials import try_router
from smart_router_operator.replay.meter import Play
from smart_router_operator.replay.player import trial_rollout
from smart_router_operator.replay.score import Score
from smart_router_operator.replay.script import usual_model
from smart_router_operator.training import drift, gates

_MOST_MISSED = 15
_FEWEST_TO_ESTIMATE = 20  # with fewer, no menu looks warm
# On the demo's traffic this takes about a third off the misses, and a fifth off the saving.
_CAUTION = 1.5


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
        judged = self._judgeable(replayed)
        recent = [pair for pair in judged if gates.is_recent(pair[0].script.session, self.now)]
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

    def _judgeable(self, replayed: Score) -> list[tuple[Play, frozenset[str]]]:
        """Each session with the tools that it missed. A session in doubt is never complete.

        With `append` it counts as a miss, since that menu must do by itself. A `lean` base is not
        meant to, so there it is left out.
        """
        lean = self.rollout.top_up is TopUp.LEAN
        rows = zip(replayed.plays, replayed.missed, replayed.in_doubt, strict=True)
        return [(play, missed) for play, missed, in_doubt in rows if not (lean and in_doubt)]

    def _gate(self, judged: Sequence[tuple[Play, frozenset[str]]]) -> gates.Gate:
        complete = Share(count=sum(not missed for _, missed in judged), of=len(judged))
        targets = self.order.model.menus
        if self.rollout.top_up is not TopUp.LEAN:
            return gates.Gate(complete=complete, target=targets.target_complete)
        firsts = [each for play, _ in judged for each in play.first_calls()]
        foreseen = Share(count=sum(firsts), of=len(firsts))
        return gates.Gate(complete=complete, foreseen=foreseen, target=targets.target_foreseen)


class TrainReport(Wire):
    """The result, with what does not fit in a termination message."""

    generation: str
    result: TrainResult
    candidate: gates.HeldOutResult | None = None
    live: gates.HeldOutResult | None = None
    training: Report | None = None


def judge_untrained(
    order: TrainOrder, inputs: TrainingInputs, artifact: Artifact, rival: Artifact | str | None
) -> TrainReport:
    """`rival` is the artifact in service that it must beat, or why that one cannot be used."""
    shortfall, rollout = inputs.shortfall(), order.rollout
    if order.must_beat and isinstance(rival, Artifact):
        message = f"Too little history to replace {order.must_beat.name}. {shortfall}"
        result = TrainResult(outcome="rejected", message=message)
    elif set(order.model.judges) == {"prototype"}:
        result = _unvalidated(inputs, artifact)
    else:
        is_cushioned = rollout.recovery
        offer = "To prune meanwhile, unvalidated, set `judges: [prototype]`." * is_cushioned
        message = _sentences("Observing only.", shortfall, offer)
        result = TrainResult(outcome="observing", message=message)
    result = result.model_copy(update={"sessions_needed": gates.SESSIONS_NEEDED})
    return TrainReport(generation=order.generation, result=result)


def with_due_caution(inputs: TrainingInputs, artifact: Artifact) -> Artifact:
    """Unless the held-out sessions settle the gate, the router is made to miss less."""
    judged = gates.judged(inputs.held_out)
    if inputs.try_out(artifact, judged).gate.is_settled:
        return artifact
    agents = {name: each and each.with_caution(_CAUTION) for name, each in artifact.agents.items()}
    report = artifact.report.model_copy(update={"cautious": True})
    return replace(artifact, agents=agents, report=report)


def judge_trained(
    order: TrainOrder, inputs: TrainingInputs, artifact: Artifact, rival: Artifact | str | None
) -> TrainReport:
    """`rival` is as in `judge_untrained`."""
    judged = gates.judged(inputs.held_out)
    candidate, live = inputs.try_out(artifact, judged), None
    wins, comparison = True, None
    if order.must_beat and isinstance(rival, Artifact):
        live = inputs.try_out(rival, judged)
        wins, why = gates.compare(candidate, live)
        comparison = f"{order.must_beat.name} {why}."
    elif order.must_beat and rival:
        comparison = f"{order.must_beat.name} cannot be used: {rival}."
    gate, complete = candidate.gate, candidate.gate.complete.value
    outcome: TrainOutcome = "unvalidated" if complete is None else "passed"
    result = TrainResult(
        outcome=outcome if gate.passed and wins else "rejected",
        message=_sentences(
            "Unvalidated." if complete is None else f"{gate}.",
            _on_caution(gate, artifact),
            f"Estimated saving {candidate.saving:.1%}.",
            _on_a_higher_bill(candidate),
            _on_doubt(candidate),
            comparison,
        ),
        complete=None if complete is None else round(complete, 4),
        saving=candidate.saving,
        compared_with=order.must_beat.sha256 if order.must_beat else None,
        live_passed_gate=live is not None and live.is_proven,
    )
    return TrainReport(
        generation=order.generation,
        result=result,
        candidate=candidate,
        live=live,
        training=artifact.report,
    )


def _on_caution(gate: gates.Gate, artifact: Artifact) -> str | None:
    if not gate.passed or not artifact.report.cautious:
        return None
    return (
        "That is too little evidence, so the router is cautious: it sends more tools until a "
        "successor has more sessions to show."
    )


def _on_a_higher_bill(tried: gates.HeldOutResult) -> str | None:
    if tried.saving < 0:
        return f"Routing would raise the bill by {-tried.saving:.1%} (simulated)."
    if tried.saving_at_split is not None and tried.saving_at_split < 0:
        return (
            "At the Holdout's routeFraction, routing would raise the routed sessions' bill by "
            f"{-tried.saving_at_split:.1%} (simulated)."
        )
    return None


def _unvalidated(inputs: TrainingInputs, artifact: Artifact) -> TrainResult:
    sessions, rollout = gates.judged(inputs.sessions), inputs.rollout
    limit = family_of(usual_model(sessions)).declaration_limit(rollout.max_declarations)
    most_tools = max(map(len, inputs.agent_tools.values()), default=len(inputs.tools))
    saving = warning = None
    if inputs.tools and len(sessions) >= _FEWEST_TO_ESTIMATE:
        tried = inputs.try_out(artifact, sessions)
        saving, warning = tried.saving, _on_a_higher_bill(tried)
    elif most_tools > limit and rollout.top_up is not TopUp.LEAN:
        warning = (
            f"Routing may raise the bill: with over {limit} tools, sessions "
            "can get large menus that are not cached. `topUp: lean` avoids that."
        )
    opening = "Unvalidated: it prunes from the catalogue alone."
    if not rollout.recovery:
        opening = "Unvalidated, so it prunes nothing while recovery is off."
    message = _sentences(opening, warning, inputs.shortfall())
    is_cold = warning is not None and saving is None
    return TrainResult(outcome="unvalidated", message=message, saving=saving, cold_menus=is_cold)


def _on_doubt(tried: gates.HeldOutResult) -> str | None:
    if not tried.in_doubt:
        return None
    return (
        f"{tried.in_doubt:,} held-out sessions could not be judged, because history lacks the text "
        "of their later turns. `history.text: turns` records it."
    )


def _sentences(*sentences: str | None) -> str:
    return " ".join(filter(None, sentences))


def check_succession(
    order: RetrainOrder, inputs: TrainingInputs, live: Artifact | str | None
) -> RetrainResult:
    """`live` is the artifact in service, or why it cannot be used."""
    generation = order.rollout.generation
    if generation is None or live is None:
        return _without_a_router(inputs, "no generation is Live")
    if isinstance(live, str):
        result = _lost(inputs, live)
    elif live.trained:
        result = _against_recent_traffic(order, inputs, live)
    else:
        result = _without_a_router(inputs, f"{generation.name} is untrained")
    return result.model_copy(update={"generation": generation.name})


def _without_a_router(inputs: TrainingInputs, state: str) -> RetrainResult:
    count, shortfall = gates.usable_count(inputs.sessions), inputs.shortfall()
    return RetrainResult(
        due=not shortfall,
        message=shortfall or f"Due: {state}, and there are {count:,} sessions to train on.",
        sessions=count,
        sessions_needed=gates.SESSIONS_NEEDED,
    )


def _lost(inputs: TrainingInputs, problem: str) -> RetrainResult:
    """Due however little history there is, since new pods have nothing to load."""
    changes = {"due": True, "message": f"Due: {problem}.", "artifact_lost": True}
    return _without_a_router(inputs, problem).model_copy(update=changes)


def _against_recent_traffic(
    order: RetrainOrder, inputs: TrainingInputs, artifact: Artifact
) -> RetrainResult:
    recent = [s for s in gates.controls(inputs.sessions) if gates.is_recent(s, inputs.now)]
    judged = gates.judged(s for s in inputs.held_out if gates.is_recent(s, inputs.now))
    tried = inputs.try_out(artifact, judged) if judged else None
    moved = drift.measure(artifact, inputs.tools, recent, tried)

    reasons = drift.reasons_to_retrain(moved, tried.gate if tried else None)
    age = (inputs.now - order.promoted_at).days if order.promoted_at else 0
    if order.promoted_at and age >= order.max_age_days:
        reasons.append(f"it is {age} days old, and maxAgeDays is {order.max_age_days}")
    shortfall = inputs.shortfall()
    if not reasons:
        message = f"Not due: no drift, and it is {age} of {order.max_age_days} days old."
    elif shortfall:
        message = f"Waiting for history, though {'; '.join(reasons)}. {shortfall}"
    else:
        message = f"Due: {'; '.join(reasons)}."
    return RetrainResult(
        due=bool(reasons) and not shortfall,
        message=message,
        passed_gate=tried is not None and tried.is_proven,
        drift=moved,
    )
