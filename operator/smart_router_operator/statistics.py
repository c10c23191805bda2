"""Intervals that stay valid however often they are looked at.

Means use the asymptotic confidence sequence of Waudby-Smith et al. (arXiv 2103.06476). Single
shares use a beta-binomial mixture (after Lindon and Malek, arXiv 2011.03567), which is exact.
Scores are scarce, so they use a few planned tests, each of which is tight at one precision.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import NormalDist, fmean

ALPHA = 0.05
_TIGHTEST_AT = 5000  # sessions; must be fixed before any data is seen
_SPREAD_OF_SAVINGS = 0.2  # between sessions; a guess
_SPLIT_PRIOR_SESSIONS = 100
_SPLIT_ODDS = 1000
_RARE_PRIOR = (1, 9)  # a miss rate is expected to be small, and may be anything
# The standard errors that a score's tests are planned for, each with its share of the error rate.
# The main one is that of 1,000 of the noisiest scores in each arm, which show a fall of 0.1.
_PLANNED_ERRORS = {0.06: 0.02, 0.0224: 0.9, 0.012: 0.03, 0.007: 0.03, 0.002: 0.02}


@dataclass(frozen=True)
class Interval:
    estimate: float
    low: float
    high: float

    def __neg__(self) -> "Interval":
        return Interval(-self.estimate, -self.high, -self.low)


@dataclass(frozen=True)
class Mean:
    count: int
    value: float
    variance: float  # of the mean, not of one observation

    @classmethod
    def of(cls, values: Sequence[float]) -> "Mean":
        """In two passes, since `from_sums` would give equal values a spread from rounding."""
        count = len(values)
        if count < 2:
            return cls(count, math.fsum(values), math.inf)
        mean = fmean(values)
        return cls(count, mean, math.fsum((x - mean) ** 2 for x in values) / (count - 1) / count)

    @classmethod
    def from_sums(cls, count: int, total: float, squares: float) -> "Mean":
        if count < 2:
            return cls(count, total, math.inf)
        return cls(count, total / count, max(squares - total**2 / count, 0) / (count - 1) / count)

    def times(self, factor: float) -> "Mean":
        return Mean(self.count, self.value * factor, self.variance * factor**2)


def both_ends(risk: float) -> float:
    """The `alpha` of a symmetric interval that errs at one given end with the chance `risk`."""
    return 2 * risk


def multiplier(count: int, alpha: float = ALPHA, tightest_at: int = _TIGHTEST_AT) -> float:
    """What stands in for 1.96 when the data is looked at again and again."""
    rho2 = (-2 * math.log(alpha) + math.log(1 - 2 * math.log(alpha))) / tightest_at
    spread = count * rho2 + 1
    return math.sqrt(2 * spread / (count * rho2) * math.log(math.sqrt(spread) / alpha))


def relative_change(routed: Mean, control: Mean, alpha: float) -> Interval:
    ratio = routed.value / control.value
    error = math.sqrt(routed.variance + ratio**2 * control.variance) / control.value
    reach = multiplier(routed.count + control.count, alpha) * error
    # Where every session costs the same, the last bit of a mean would pass for a sure change.
    change, reach = round(ratio - 1, 9), round(reach, 9)
    return Interval(change, max(change - reach, -1), change + reach)


def difference(first: Mean, second: Mean, alpha: float) -> Interval:
    gap, error = first.value - second.value, math.sqrt(first.variance + second.variance)
    reach = multiplier(first.count + second.count, alpha) * error
    return Interval(gap, gap - reach, gap + reach)


def share_saved(saved: Sequence[float], of: Sequence[float]) -> Interval:
    """The ratio of two sums, with a plain 95% interval: it is looked at only once.

    A few sessions can all happen to save alike, so their spread gets one assumed session on top.
    """
    count, total = len(of), math.fsum(of)
    if not total:
        return Interval(0, 0, 0)
    share = math.fsum(saved) / total
    residuals = (
        (part - share * whole) * count / total for part, whole in zip(saved, of, strict=True)
    )
    squares = math.fsum(each**2 for each in residuals) + _SPREAD_OF_SAVINGS**2
    reach = 2 * math.sqrt(squares / count / max(count - 1, 1))
    return Interval(share, share - reach, min(share + reach, 1))


def score_difference(first: Mean, second: Mean, risk: float) -> Interval:
    """For means of scores from 0 to 1. Each end errs with the chance `risk`.

    Each test has O'Brien and Fleming's boundary until its planned error is reached, and keeps that
    reach for ever after. A Brownian motion crosses the first part with twice the chance of the
    normal tail beyond z, and the second with at most two thirds of that tail.
    """
    # A small arm with a lucky run of 1s would look certain, so it gets at least the common spread.
    arms, count = (first, second), first.count + second.count
    spread = (sum(each.variance * each.count**2 for each in arms) + 1) / count
    variance = sum(spread / each.count for each in arms)
    variance = max(variance, first.variance + second.variance)
    reach = min(
        -NormalDist().inv_cdf(risk * share / (2 + 2 / 3)) * max(variance / planned, planned)
        for planned, share in _PLANNED_ERRORS.items()
    )
    estimate = first.value - second.value
    return Interval(estimate, max(estimate - reach, -1), min(estimate + reach, 1))


def wilson(count: float, of: float, z: float) -> Interval:
    if not of:
        return Interval(0, 0, 1)
    centre = (count + z**2 / 2) / (of + z**2)
    reach = z * math.sqrt(count * (of - count) / of + z**2 / 4) / (of + z**2)
    return Interval(count / of, centre - reach, 1 if count == of else centre + reach)


def share_difference(routed: tuple[int, int], control: tuple[int, int], alpha: float) -> Interval:
    """Newcombe's interval, from (count, of) pairs. It is not fooled by a small arm with none."""
    z = multiplier(routed[1] + control[1], alpha)
    first, second = wilson(*routed, z), wilson(*control, z)
    difference = first.estimate - second.estimate
    return Interval(
        difference,
        difference - math.hypot(first.estimate - first.low, second.high - second.estimate),
        difference + math.hypot(first.high - first.estimate, second.estimate - second.low),
    )


def shares_differ(first: tuple[int, int], second: tuple[int, int], by: float = 0.01) -> bool:
    """Whether two (count, of) pairs are surely more than `by` apart."""
    if not (first[1] and second[1]):
        return False
    gap = share_difference(first, second, ALPHA)
    return gap.low > by or gap.high < -by


def rare_share(count: int, of: int, alpha: float) -> Interval:
    """Every share that the counts do not refute at odds of 1 / alpha."""
    refuting = _log_mixture(count, of, *_RARE_PRIOR) + math.log(alpha)

    def end(kept: float, refuted: float) -> float:
        for _ in range(24):
            middle = (kept + refuted) / 2
            if _log_likelihood(middle, count, of) < refuting:
                refuted = middle
            else:
                kept = middle
        return refuted

    share = count / of
    return Interval(share, end(share, 0) if count else 0, end(share, 1) if count < of else 1)


def split_is_off(controls: int, routed: int, control_share: float) -> bool:
    if control_share in (0, 1):
        return bool(routed if control_share else controls)
    prior = _SPLIT_PRIOR_SESSIONS * control_share, _SPLIT_PRIOR_SESSIONS * (1 - control_share)
    of = controls + routed
    odds = _log_mixture(controls, of, *prior) - _log_likelihood(control_share, controls, of)
    return odds > math.log(_SPLIT_ODDS)


def _log_mixture(count: int, of: int, a: float, b: float) -> float:
    return _log_beta(a + count, b + of - count) - _log_beta(a, b)


def _log_likelihood(share: float, count: int, of: int) -> float:
    return count * math.log(share) + (of - count) * math.log1p(-share)


def _log_beta(a: float, b: float) -> float:
    return math.lgamma(a) + math.lgamma(b) - math.lgamma(a + b)
