"""What routing saved in dollars, after everything that it cost."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import timedelta

from smart_router.protocol import Session, Tool
from smart_router.providers.bill import DAYS_PER_MONTH, input_dollars, total_dollars
from smart_router.providers.pricing import Pricing
from smart_router.routing.outcome import Conditions
from smart_router.session.work import is_whole
from smart_router_operator import statistics
from smart_router_operator.evaluation.simulation import Simulator
from smart_router_operator.statistics import Interval
from smart_router_operator.training.traffic import profile_of
from smart_router_operator.watchdog import checks
from smart_router_operator.watchdog.evidence import Evidence
from smart_router_operator.watchdog.observations import Observation
from smart_router_operator.watchdog.verdict import EPOCH_RISKS, Judgement

_LEAST_SPAN = timedelta(hours=1)  # a rate from less would be mostly chance


@dataclass(frozen=True)
class ShadowEstimate:
    share: float  # of a routed session's billed input tokens
    usd: float  # over the sessions that `active` would have routed, before our own calls


def overhead_usd(observations: Sequence[Observation], pricing: Pricing) -> float:
    return sum(total_dollars(each.overhead, pricing, each.day) for each in observations)


def measured_usd(evidence: Evidence, judgement: Judgement, holdout_usd: float) -> Interval | None:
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


def estimate_in_shadow(
    observations: Sequence[Observation],
    catalogs: Mapping[str, Sequence[Tool]],
    routed_share: float,
    pricing: Pricing,
) -> ShadowEstimate | None:
    """Simulates the bill, had the recorded menus and top-ups been sent."""
    agents: dict[str, list[Session]] = {}
    for each in observations:
        for session in each.sessions:
            if catalogs.get(session.agent) and is_whole(session):
                agents.setdefault(session.agent, []).append(session)
    billed = full_list = usd = 0.0
    for agent, sessions in agents.items():
        price = profile_of(sessions, pricing).price
        conditions = Conditions(routed_share=routed_share, price=price)
        score = Simulator(sessions, {agent: catalogs[agent]}, {}).as_recorded(conditions)
        billed += score.billed_tokens
        full_list += score.full_list_tokens
        usd += input_dollars(score.full_list_tokens - score.billed_tokens, price) * routed_share
    return ShadowEstimate(1 - billed / full_list, usd) if agents else None


def per_month(usd: float, observations: Sequence[Observation]) -> float | None:
    times = [each.began for each in observations if each.day]
    if not times or (span := max(times) - min(times)) < _LEAST_SPAN:
        return None
    return usd * (timedelta(days=DAYS_PER_MONTH) / span)
