"""Reviews one epoch of a history: its verdict, and what routing saved after all that it cost."""

import logging
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from typing import Any

from smart_router.errors import SmartRouterError
from smart_router.protocol import Mode, Session, Tool
from smart_router.providers.bill import DAYS_PER_MONTH, total_dollars
from smart_router.providers.pricing import Pricing
from smart_router.session.arms import Split
from smart_router.storage.artifact import Artifact
from smart_router.storage.rollout import Rollout
from smart_router_operator import statistics
from smart_router_operator.api.rehearsals import RehearsalSummary
from smart_router_operator.api.specs import Limits
from smart_router_operator.api.verdicts import LostCache, Share, WatchdogResult
from smart_router_operator.rehearsal.summary import asking_rate, summarise
from smart_router_operator.replay.estimate import billable, lost_cache, score_recorded
from smart_router_operator.replay.score import Score
from smart_router_operator.statistics import Interval
from smart_router_operator.watchdog import caveats, checks
from smart_router_operator.watchdog.evidence import Evidence, Measure, timeline_of
from smart_router_operator.watchdog.observations import Observation, describe, with_arms
from smart_router_operator.watchdog.verdict import (
    EPOCH_RISKS,
    Judgement,
    judge_active,
    judge_shadow,
)
from smart_router_operator.watchdog.warmth import Warming, warm_controls

_log = logging.getLogger(__name__)

FetchArtifact = Callable[[], Artifact | None]
Fields = dict[str, Any]  # of a WatchdogResult
_LEAST_SPAN = timedelta(hours=1)  # a rate from less would be mostly chance


@dataclass(frozen=True)
class Terms:
    rollout: Rollout
    limits: Limits
    catalogs: Mapping[str, Sequence[Tool]] = field(default_factory=dict)  # by agent
    asking: float | None = None  # how often the model asks for a tool that it lacks, if measured
    artifact: FetchArtifact | None = None  # the one in service, for comparing append with lean
    simulated: Score | None = None  # of these sessions, where the caller has that already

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
    overhead = _overhead_usd(settled, terms.pricing)
    rehearsal = _rehearsal(assigned, settled, terms)
    if (asking := asking_rate(rehearsal)) is not None:
        terms = replace(terms, asking=asking)
    harm, rehearsal_usd = (rehearsal.harm, rehearsal.usd) if rehearsal else (None, 0)
    fields = _shadow(settled, terms, overhead, harm) if shadow else _active(settled, terms)
    if ends := fields.get("saved_usd_interval"):
        fields["saved_usd_interval"] = tuple(end - rehearsal_usd for end in ends)
    if fields.get("saved_usd") is not None:
        fields["saved_usd"] -= rehearsal_usd
        fields["saved_usd_per_month"] = per_month(fields["saved_usd"], settled)
    fields["overhead_usd"] = overhead
    return WatchdogResult(
        **{name: _rounded(value) for name, value in fields.items()},
        rehearsal=rehearsal,
        unsettled_sessions=len(assigned) - len(settled),
        traffic=describe(settled, shadow=shadow),
    )


def _rehearsal(
    assigned: Sequence[Observation], settled: Sequence[Observation], terms: Terms
) -> RehearsalSummary | None:
    """A rehearsed step is finished, even if its session has not settled."""
    summary = summarise(_sessions(assigned), terms.pricing, looks_again=True)
    if not (summary and terms.artifact):
        return summary
    from smart_router.inference.engine import Engine  # other runs need no embedder
    from smart_router_operator.rehearsal.advice import advised

    # Advice is not worth losing a verdict for, or paying a hosted embedder at every run.
    try:
        if (artifact := terms.artifact()) and artifact.settings.embedder.provider == "local":
            engine, sessions, limit = (
                Engine(artifact),
                _sessions(settled),
                terms.limits.max_miss_rate,
            )
            return advised(summary, engine, sessions, terms.catalogs, terms.rollout, limit)
    except SmartRouterError as error:
        _log.warning("append and lean were not compared: %s", error)
    return summary


def _sessions(observations: Sequence[Observation]) -> list[Session]:
    return [session for each in observations for session in each.sessions]


def _simulate(observations: Sequence[Observation], terms: Terms, asking: float) -> Score | None:
    """For sessions that were routed, or in shadow would have been."""
    sessions = _sessions(observations)
    return terms.simulated or score_recorded(sessions, terms.catalogs, terms.rollout, asking=asking)


def _counted_losses(observations: Sequence[Observation]) -> list[LostCache]:
    """Where nothing can be simulated, history still shows how often the cache is lost."""
    counts = Counter(loss for each in observations for loss in sorted(each.lost_cache))
    return [LostCache.of(loss, count / len(observations)) for loss, count in counts.most_common()]


def _active(observations: Sequence[Observation], terms: Terms) -> Fields:
    priced = [each for each in observations if each.priced]
    warming = warm_controls(priced, terms.pricing)
    timeline = timeline_of(observations, terms.pricing, warming)
    doubts = caveats.of_counts(observations, terms.limits, terms.pricing)
    judgement = judge_active(timeline, terms.split, terms.limits, doubts)
    evidence = timeline.since(0)

    controls = [each for each in observations if each.is_control]
    holdout_usd = _overhead_usd(controls, terms.pricing) + sum(warming.discounts.values())
    saved = _measured_usd(evidence, judgement, holdout_usd)
    if any(each.bars_pass for each in doubts):
        saved = None
    spent, fall = (judgement.findings.get(each) for each in (checks.cost, checks.outcomes))
    recovered = evidence.routed.share(Measure.RECOVERED)
    routed = [each for each in observations if not each.is_control]
    simulated = _simulate(routed, terms, asking=1)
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
    simulated = _simulate(observations, terms, 1 if terms.asking is None else terms.asking)
    doubts = caveats.assumptions(observations, terms.pricing, simulated=True) if simulated else []
    if is_lean and terms.asking is None:
        doubts.append(caveats.ASKING_IS_ASSUMED)
    saving = simulated.interval if simulated else None
    judgement = judge_shadow(
        evidence, saving.estimate if saving else None, terms.limits, doubts, harm
    )
    fields = _common(observations, evidence, judgement, simulated) | {"shadow": True}
    if simulated:
        # A long history is sampled.
        usd = float(simulated.saved_usd.mean()) * len(
            billable(_sessions(observations), terms.catalogs)
        )
        fields |= {
            **_figure("estimated_saving", "estimated_saving_interval", saving),
            "saved_usd": usd * terms.split.routed_share - overhead,
            "saved_usd_estimated": True,
        }
    return fields


def _common(
    observations: Sequence[Observation],
    evidence: Evidence,
    judgement: Judgement,
    simulated: Score | None,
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
        "saving_by_cause": simulated and simulated.by_cause(),
        "lost_cache": lost_cache(simulated) if simulated else _counted_losses(observations),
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


def _overhead_usd(observations: Sequence[Observation], pricing: Pricing) -> float:
    return sum(total_dollars(each.overhead, pricing, each.day) for each in observations)


def _measured_usd(evidence: Evidence, judgement: Judgement, holdout_usd: float) -> Interval | None:
    """What the routed sessions would have cost as controls, less what they did cost.

    `holdout_usd` is what keeping a control arm cost: our calls for it, and its cold openings.
    """
    if checks.cost not in judgement.findings:
        return None
    routed, control = evidence.costs()
    missing = judgement.findings.get(checks.work)
    if missing:  # work that was not done is no saving
        control = control.times(1 - missing.interval.estimate)
    each = statistics.difference(control, routed, statistics.both_ends(EPOCH_RISKS[checks.cost]))
    saved = Interval(
        *(x * routed.count - holdout_usd for x in (each.estimate, each.low, each.high))
    )
    return None if missing and missing.broken and saved.estimate > 0 else saved


def per_month(usd: float, observations: Sequence[Observation]) -> float | None:
    times = [each.began for each in observations if each.day]
    if not times or (span := max(times) - min(times)) < _LEAST_SPAN:
        return None
    return usd * (timedelta(days=DAYS_PER_MONTH) / span)
