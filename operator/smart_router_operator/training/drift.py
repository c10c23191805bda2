"""Whether the traffic or the catalogue has moved away from what an artifact was trained on."""

from collections.abc import Sequence

from smart_router.protocol import Session, Tool
from smart_router.storage.artifact import Artifact
from smart_router_operator.api.orders import Drift
from smart_router_operator.api.verdicts import Share
from smart_router_operator.training.gates import Gate, HeldOutResult

# Guesses. A needless successor costs one Job, and must still beat the live artifact.
MAX_UNSEEN_CALLS = 0.02
MAX_CHANGED_TOOLS = 0.05
MAX_CONFIDENCE_DROP = 0.1  # as a share of the confidence in training
_LEAST_UNSEEN_CALLS = 5
_LEAST_JUDGED = 30


def measure(
    artifact: Artifact,
    tools: Sequence[Tool],
    recent: Sequence[Session],
    tried: HeldOutResult | None,
) -> Drift:
    """`recent` are control sessions, and `tried` is on the held-out ones among them."""
    seen = set(artifact.report.called_tools)
    calls = [call.name for session in recent for turn in session.turns for call in turn.calls]
    return Drift(
        unseen_calls=Share(count=sum(name not in seen for name in calls), of=len(calls)),
        changed_tools=_changed(artifact.tools, tools),
        complete=tried.gate.complete if tried else Share(count=0, of=0),
        confidence=tried.confidence if tried else None,
        trained_confidence=artifact.report.confidence,
    )


def _changed(before: Sequence[Tool], after: Sequence[Tool]) -> Share:
    if not after:  # nothing was recorded lately, which is no sign that the tools are gone
        return Share(count=0, of=0)
    old, new = ({tool.name: tool.digest() for tool in tools} for tools in (before, after))
    names = old.keys() | new.keys()
    return Share(count=sum(old.get(name) != new.get(name) for name in names), of=len(names))


def reasons_to_retrain(drift: Drift, gate: Gate | None) -> list[str]:
    """`gate` is on this week's held-out sessions, if there are any."""
    reasons = []
    if gate and not gate.passed:
        reasons.append(f"this week it has only {gate.finding}")
    unseen = drift.unseen_calls
    if unseen.count >= _LEAST_UNSEEN_CALLS and unseen.count > MAX_UNSEEN_CALLS * unseen.of:
        reasons.append(f"{unseen} of calls go to tools unseen in training")
    now, trained = drift.confidence, drift.trained_confidence
    measured = drift.complete.of >= _LEAST_JUDGED
    if measured and now and trained and now < (1 - MAX_CONFIDENCE_DROP) * trained:
        reasons.append(f"confidence fell from {trained:.2f} to {now:.2f}")
    if drift.changed_tools.count > MAX_CHANGED_TOOLS * drift.changed_tools.of:
        reasons.append(f"{drift.changed_tools} of the tools changed")
    return reasons
