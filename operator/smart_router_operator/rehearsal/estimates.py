"""Intervals for weighted samples in which the steps of one session may go together."""

import math
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

from smart_router_operator import statistics
from smart_router_operator.api.rehearsals import Estimate

_ONE_LOOK = 1.96
_TIGHTEST_AT = 50  # sessions; rehearsals cost money, so there are far fewer than of sessions


class Sample(NamedTuple):
    session: int
    weight: float
    value: float


@dataclass(frozen=True)
class _Spread:
    steps: int
    sessions: int
    mean: float
    variance: float  # of the mean
    size: float  # how many independent steps of equal weight the sample is worth

    @classmethod
    def of(cls, samples: list[Sample]) -> "_Spread":
        total = math.fsum(each.weight for each in samples)
        mean = math.fsum(each.weight * each.value for each in samples) / total
        residuals: dict[int, float] = defaultdict(float)
        for each in samples:
            residuals[each.session] += each.weight * (each.value - mean) / total
        sessions = len(residuals)
        variance = math.fsum(x**2 for x in residuals.values()) * sessions / max(sessions - 1, 1)
        size = total**2 / math.fsum(each.weight**2 for each in samples)
        return cls(len(samples), sessions, mean, variance, size)


@dataclass(frozen=True)
class Estimator:
    """The watchdog looks again at every run, so it needs wider intervals than `compare` does."""

    looks_again: bool

    def share(self, samples: Iterable[Sample]) -> Estimate | None:
        """For values of 0 or 1. Wilson's interval, at the size that the sample is worth."""
        if not (taken := list(samples)):
            return None
        spread = _Spread.of(taken)
        size = spread.size
        if 0 < spread.mean < 1 and spread.variance:
            size = min(size, spread.mean * (1 - spread.mean) / spread.variance)
        ends = statistics.wilson(spread.mean * size, size, self._z(spread))
        return _estimate(spread, max(ends.low, 0), min(ends.high, 1))

    def change(self, samples: Iterable[Sample]) -> Estimate | None:
        """For paired differences, which are -1, 0 or 1."""
        if not (taken := list(samples)):
            return None
        spread = _Spread.of(taken)
        z = self._z(spread)
        # A few pairs that all agree would look certain. So, as Agresti and Coull do for a share,
        # add pairs that disagree, half of them in each direction.
        added = z**2 / 2
        real = spread.size / (spread.size + added)
        centre = spread.mean * real
        variance = spread.variance * real**2 + added * (1 + centre**2) / (spread.size + added) ** 2
        reach = z * math.sqrt(variance)
        return _estimate(spread, max(centre - reach, -1), min(centre + reach, 1))

    def mean(self, samples: Iterable[Sample]) -> Estimate | None:
        """For counts. One session says nothing of their spread."""
        if not (taken := list(samples)) or (spread := _Spread.of(taken)).sessions < 2:
            return None
        reach = self._z(spread) * math.sqrt(spread.variance)
        return _estimate(spread, max(spread.mean - reach, 0), spread.mean + reach, digits=0)

    def _z(self, spread: _Spread) -> float:
        if self.looks_again:
            return statistics.multiplier(spread.sessions, tightest_at=_TIGHTEST_AT)
        return _ONE_LOOK


def _estimate(spread: _Spread, low: float, high: float, digits: int = 3) -> Estimate:
    figures = spread.mean, min(low, spread.mean), max(high, spread.mean)
    value, low, high = (round(each, digits) + 0.0 for each in figures)  # + 0.0 mends a -0.0
    return Estimate(value=value, low=low, high=high, steps=spread.steps)
