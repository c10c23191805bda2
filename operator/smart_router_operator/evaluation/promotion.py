"""What becomes of a newly made artifact: it passes, is rejected, observes, or is unvalidated."""

from dataclasses import replace

from smart_router.protocol import TopUp, Wire
from smart_router.providers.families import family_of
from smart_router.storage.artifact import Artifact
from smart_router.storage.report import Report
from smart_router_operator.api.orders import TrainOrder, TrainOutcome, TrainResult
from smart_router_operator.evaluation.held_out import TrainingInputs
from smart_router_operator.replay.script import usual_model
from smart_router_operator.training import gates

_FEWEST_TO_ESTIMATE = 20  # with fewer, no menu looks warm
# On the demo's traffic this takes about a third off the misses, and a fifth off the saving.
_CAUTION = 1.5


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
    return TrainResult(outcome="unvalidated", message=message, saving=saving)


def _on_doubt(tried: gates.HeldOutResult) -> str | None:
    if not tried.in_doubt:
        return None
    return (
        f"{tried.in_doubt:,} held-out sessions could not be judged, because history lacks the text "
        "of their later turns. `history.text: turns` records it."
    )


def _sentences(*sentences: str | None) -> str:
    return " ".join(filter(None, sentences))
