"""Reviews one epoch of a history, for the CronJob and for the command alike."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Any

from smart_router.protocol import Mode, Tool
from smart_router.providers.pricing import Pricing
from smart_router.session.arms import Split
from smart_router.storage.rollout import Rollout
from smart_router_operator import statistics
from smart_router_operator.api.rehearsals import RehearsalSummary
from smart_router_operator.api.specs import Limits
from smart_router_operator.api.verdicts import Share, WatchdogResult
from smart_router_operator.rehearsal.summary import asking_rate, summarise
from smart_router_operator.statistics import Interval
from smart_router_operator.watchdog import caveats, checks, savings, traffic
from smart_router_operator.watchdog.evidence import Evidence, Measure, timeline_of
from smart_router_operator.watchdog.observations import Observation, with_arms
from smart_router_operator.watchdog.rehearsed import FetchArtifact, with_advice
from smart_router_operator.watchdog.verdict import (
    EPOCH_RISKS,
    Judgement,
    judge_active,
    judge_shadow,
)
from smart_router_operator.watchdog.warmth import Warming, warm_controls

Fields = dict[str, Any]  # of a WatchdogResult


@dataclass(frozen=True)
class Terms:
    rollout: Rollout
    limits: Limits
    catalogs: Mapping[str, Sequence[Tool]] = field(default_factory=dict)  # by agent
    asking: float | None = None  # how often the model asks for a tool that it lacks, if measured
    artifact: FetchArtifact | None = None  # the one in service, for comparing append with lean
    sessions_per_day: float | None = None  # to simulate, in place of the history's own pace

    @property
    def split(self) -> Split:
        return self.rollout.split

    @property
    def pricing(self) -> Pricing:
        return self.rollout.pricing


def review(observations: Sequence[Observation], terms: Terms, now: datetime) -> WatchdogResult:
    assigned = with_arms(observations, terms.split)
    settled = [each for each in assigned if each.is_settled(now, terms.limits.settle_seconds)]
    shadow = terms.split.mode is Mode.SHADOW
    if shadow:
        settled = [replace(each, untouched=True) for each in settled]
    overhead = savings.overhead_usd(settled, terms.pricing)
    rehearsal = _rehearsal(assigned, settled, terms)
    if (asking := asking_rate(rehearsal)) is not None:
        terms = replace(terms, asking=asking)
    harm, rehearsal_usd = (rehearsal.harm, rehearsal.usd) if rehearsal else (None, 0)
    fields = _shadow(settled, terms, overhead, harm) if shadow else _active(settled, terms)
    if ends := fields.get("saved_usd_interval"):
        fields["saved_usd_interval"] = tuple(end - rehearsal_usd for end in ends)
    if fields.get("saved_usd") is not None:
        fields["saved_usd"] -= rehearsal_usd
        fields["saved_usd_per_month"] = savings.per_month(fields["saved_usd"], settled)
    fields["overhead_usd"] = overhead
    return WatchdogResult(
        **{name: _rounded(value) for name, value in fields.items()},
        rehearsal=rehearsal,
        unsettled_sessions=len(assigned) - len(settled),
        traffic=traffic.describe(settled, shadow=shadow),
    )


def _rehearsal(
    assigned: Sequence[Observation], settled: Sequence[Observation], terms: Terms
) -> RehearsalSummary | None:
    """A rehearsed step is finished, even if its session has not settled."""
    sessions = (session for each in assigned for session in each.sessions)
    summary = summarise(sessions, terms.pricing, looks_again=True)
    if not (summary and terms.artifact):
        return summary
    limit = terms.limits.max_miss_rate
    return with_advice(summary, settled, terms.artifact, terms.catalogs, terms.rollout, limit)


def _active(observations: Sequence[Observation], terms: Terms) -> Fields:
    priced = [each for each in observations if each.priced]
    warming = warm_controls(priced, terms.pricing)
    timeline = timeline_of(observations, terms.pricing, warming)
    doubts = caveats.of_counts(observations, terms.limits, terms.pricing)
    judgement = judge_active(timeline, terms.split, terms.limits, doubts)
    evidence = timeline.since(0)

    controls = [each for each in observations if each.is_control]
    holdout_usd = savings.overhead_usd(controls, terms.pricing) + sum(warming.discounts.values())
    saved = savings.measured_usd(evidence, judgement, holdout_usd)
    if any(each.bars_pass for each in doubts):
        saved = None
    spent, fall = (judgement.findings.get(each) for each in (checks.cost, checks.outcomes))
    recovered = evidence.routed.share(Measure.RECOVERED)
    routed = [each for each in observations if not each.is_control]
    simulated = savings.simulate(routed, terms.catalogs, terms.rollout, 1, terms.sessions_per_day)
    return {
        **_common(observations, evidence, judgement, simulated),
        **_figure("cost_change", "cost_interval", spent.interval if spent else None),
        **_figure("outcome_change", "outcome_interval", -fall.interval if fall else None),
        **_figure("saved_usd", "saved_usd_interval", saved),
        "saved_usd_estimated": None if saved is None else False,
        "withdraw": judgement.verdict == "fail",
        "routed_failures": evidence.routed.share(Measure.CUT_SHORT),
        "control_failures": evidence.control.share(Measure.CUT_SHORT),
        "recovered": recovered if recovered.count else None,
        "work_change": checks.change_in_tool_calls(evidence),
        "priced_sessions": sum(arm.count for arm in evidence.costs()),
        "unpriced_sessions": len(observations) - len(priced),
        "warmed_sessions": len(warming.warmed),
    }


def _shadow(
    observations: Sequence[Observation], terms: Terms, overhead: float, harm: str | None
) -> Fields:
    is_lean = any(each.is_lean for each in observations)
    # `lean` rests on asking, so that is assumed until it is measured. Other menus get no credit.
    asking = float(is_lean) if terms.asking is None else terms.asking * terms.rollout.recovery
    evidence = timeline_of(observations, terms.pricing, Warming(), asking).since(0)
    simulated = savings.simulate(
        observations, terms.catalogs, terms.rollout, terms.asking, terms.sessions_per_day
    )
    doubts = caveats.assumptions(observations, terms.pricing, simulated=True) if simulated else []
    if is_lean and terms.asking is None:
        doubts.append(caveats.ASKING_IS_ASSUMED)
    saving = simulated.saving if simulated else None
    judgement = judge_shadow(
        evidence, saving.estimate if saving else None, terms.limits, doubts, harm
    )
    fields = _common(observations, evidence, judgement, simulated) | {"shadow": True}
    if simulated:
        fields |= {
            **_figure("estimated_saving", "estimated_saving_interval", saving),
            "saved_usd": simulated.usd * terms.split.routed_share - overhead,
            "saved_usd_estimated": True,
        }
    return fields


def _common(
    observations: Sequence[Observation],
    evidence: Evidence,
    judgement: Judgement,
    simulated: savings.Simulated | None,
) -> Fields:
    routed_outcomes, control_outcomes = checks.scored(evidence)
    fields: Fields = {
        "verdict": judgement.verdict,
        "message": judgement.message,
        "sessions_needed": judgement.sessions_needed,
        "routed_sessions": evidence.routed.sessions,
        "control_sessions": evidence.control.sessions,
        "routed_outcomes": routed_outcomes,
        "control_outcomes": control_outcomes,
        "saving_by_cause": simulated and simulated.by_cause,
        "lost_cache": simulated.lost_cache if simulated else savings.unpriced_losses(observations),
    }
    if finding := judgement.findings.get(checks.misses):
        missed, rate = evidence.control.share(Measure.MISSED), finding.interval
        if any(each.is_lean for each in observations):  # asking is a cost there, and no miss
            asked = sum(each.is_control and each.whole and each.missed for each in observations)
            fields["asked"] = Share(count=asked, of=missed.of)
            missed = Share(count=round(rate.estimate * missed.of), of=missed.of)
        elif evidence.routed.tally(Measure.RECOVERED)[0]:  # these fields are before recovery
            rate = statistics.rare_share(missed.count, missed.of, EPOCH_RISKS[checks.misses])
        fields |= {"misses": missed, **_figure("miss_rate", "miss_interval", rate)}
    return fields


def _figure(name: str, interval_name: str, figure: Interval | None) -> Fields:
    return {name: figure.estimate, interval_name: (figure.low, figure.high)} if figure else {}


def _rounded(value: Any) -> Any:
    if isinstance(value, tuple):
        return tuple(map(_rounded, value))
    return round(value, 6) + 0.0 if isinstance(value, float) else value  # + 0.0 mends a -0.0
