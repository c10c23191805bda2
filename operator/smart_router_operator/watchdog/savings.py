"""What routing saved in dollars, after everything that it cost."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import timedelta

from smart_router.protocol import Tool
from smart_router.providers.bill import DAYS_PER_MONTH, total_dollars
from smart_router.providers.pricing import Pricing
from smart_router.storage.rollout import Rollout
from smart_router_operator import statistics
from smart_router_operator.api.verdicts import LostCache, SavingByCause
from smart_router_operator.replay.estimate import billable, lost_cache, score_recorded
from smart_router_operator.statistics import Interval
from smart_router_operator.watchdog import checks
from smart_router_operator.watchdog.evidence import Evidence
from smart_router_operator.watchdog.observations import Observation
from smart_router_operator.watchdog.verdict import EPOCH_RISKS, Judgement

_LEAST_SPAN = timedelta(hours=1)  # a rate from less would be mostly chance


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


@dataclass(frozen=True)
class Simulated:
    """What the player makes of the epoch's records."""

    saving: Interval  # of a routed session's whole bill
    usd: float  # over all the sessions given, before our own calls
    by_cause: SavingByCause
    lost_cache: list[LostCache]


def simulate(
    observations: Sequence[Observation],
    catalogs: Mapping[str, Sequence[Tool]],
    rollout: Rollout,
    asking: float | None,
    sessions_per_day: float | None,
) -> Simulated | None:
    """For sessions that were routed, or in shadow would have been."""
    sessions = [session for each in observations for session in each.sessions]
    asking = 1 if asking is None else asking
    score = score_recorded(
        sessions, catalogs, rollout, asking=asking, sessions_per_day=sessions_per_day
    )
    if score is None:
        return None
    usd = float(score.saved_usd.mean()) * len(billable(sessions, catalogs))
    return Simulated(score.interval, usd, score.by_cause(), lost_cache(score))


def unpriced_losses(observations: Sequence[Observation]) -> list[LostCache]:
    """Where nothing can be simulated, history still shows how often the cache is lost."""
    counts = Counter(loss for each in observations for loss in sorted(each.lost_cache))
    return [LostCache.of(loss, count / len(observations)) for loss, count in counts.most_common()]


def per_month(usd: float, observations: Sequence[Observation]) -> float | None:
    times = [each.began for each in observations if each.day]
    if not times or (span := max(times) - min(times)) < _LEAST_SPAN:
        return None
    return usd * (timedelta(days=DAYS_PER_MONTH) / span)
