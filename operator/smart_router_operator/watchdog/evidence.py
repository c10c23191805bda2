"""Turns each root session into numbers, such as its cost, and adds them up by arm.

Sessions are taken in the order in which they began, and running sums are kept at the end of each
block of them. The figures for any recent stretch are then one subtraction.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from enum import IntEnum, auto
from typing import Self

import numpy as np

from smart_router.providers.bill import total_dollars
from smart_router.providers.pricing import Pricing
from smart_router.routing.arrays import Flags, Floats
from smart_router_operator.api.verdicts import Share
from smart_router_operator.statistics import Mean
from smart_router_operator.watchdog.observations import Observation
from smart_router_operator.watchdog.warmth import Warming

BLOCK = 250  # sessions


class Measure(IntEnum):
    """One number for each root session. It is NaN where the session cannot show it."""

    CUT_SHORT = 0  # every session shows this one
    WHOLE = auto()
    COST = auto()
    MISSED = auto()
    RECOVERED = auto()
    OUTCOME = auto()
    TOOL_CALLS = auto()
    TURNS = auto()
    CALLED_A_TOOL = auto()
    GOT_HALFWAY = auto()


@dataclass(frozen=True)
class ArmFigures:
    sums: list[list[float]]  # for each measure: the count, the total and the sum of squares

    @property
    def sessions(self) -> int:
        return self.tally(Measure.CUT_SHORT)[1]

    def mean(self, measure: Measure) -> Mean:
        count, total, squares = self.sums[measure]
        return Mean.from_sums(round(count), total, squares)

    def tally(self, measure: Measure) -> tuple[int, int]:
        """For a yes or no: how many sessions had it, and of how many."""
        count, total, _ = self.sums[measure]
        return round(total), round(count)

    def share(self, measure: Measure) -> Share:
        count, of = self.tally(measure)
        return Share(count=count, of=of)


@dataclass(frozen=True)
class Evidence:
    """One stretch of sessions."""

    routed: ArmFigures
    control: ArmFigures
    cost_doubt: float = 0  # the standard error that warming adds to the controls' mean cost

    @property
    def sessions(self) -> int:
        return self.routed.sessions + self.control.sessions

    def means(self, measure: Measure) -> tuple[Mean, Mean]:
        return self.routed.mean(measure), self.control.mean(measure)

    def tallies(self, measure: Measure) -> tuple[tuple[int, int], tuple[int, int]]:
        return self.routed.tally(measure), self.control.tally(measure)

    def costs(self) -> tuple[Mean, Mean]:
        routed, control = self.means(Measure.COST)
        return routed, replace(control, variance=control.variance + self.cost_doubt**2)


@dataclass(frozen=True)
class Timeline:
    running: Floats  # by block, arm and measure; the first row is all zeros
    cost_doubt: float = 0

    @classmethod
    def of(cls, is_control: Flags, values: Mapping[Measure, Floats], cost_doubt: float = 0) -> Self:
        blocks = -(-len(is_control) // BLOCK)
        cell = (np.arange(len(is_control)) // BLOCK + 1) * 2 + is_control
        sums = np.zeros((2 * (blocks + 1), len(Measure), 3))
        for measure, column in values.items():
            shown = ~np.isnan(column)
            for power in range(3):
                weights = column[shown] ** power
                sums[:, measure, power] = np.bincount(cell[shown], weights, len(sums))
        return cls(sums.reshape(blocks + 1, 2, len(Measure), 3).cumsum(axis=0), cost_doubt)

    @property
    def blocks(self) -> int:
        return len(self.running) - 1

    def since(self, block: int) -> Evidence:
        routed, control = (self.running[-1] - self.running[block]).tolist()
        return Evidence(ArmFigures(routed), ArmFigures(control), self.cost_doubt)


def timeline_of(
    observations: Sequence[Observation], pricing: Pricing, warming: Warming, asking: float = 0
) -> Timeline:
    """`asking` is the chance that a model would ask for a tool that its control lacked."""
    ordered = sorted(observations, key=lambda each: each.began)
    is_control = np.array([each.is_control for each in ordered], bool)
    cut_short = np.array([each.cut_short for each in ordered], bool)

    def column(values: Sequence[float | None]) -> Floats:
        return np.array(values, float)  # None becomes NaN

    def if_finished(values: Sequence[float]) -> Floats:
        return np.where(cut_short, np.nan, column(values))

    costs = column([_cost(each, pricing, warming) for each in ordered])
    costs = _without_cheap_failures(costs, cut_short, is_control)
    values = {
        Measure.CUT_SHORT: cut_short.astype(float),
        Measure.WHOLE: column([each.whole for each in ordered]),
        Measure.COST: costs,
        Measure.RECOVERED: if_finished([each.recovered for each in ordered]),
        Measure.OUTCOME: column([each.outcome for each in ordered]),
        Measure.TURNS: if_finished([each.turns for each in ordered]),
        **work_measures(if_finished([each.work for each in ordered]), is_control),
    }
    if any(each.has_menu for each in ordered if each.is_control):
        # A session that stops early misses no tool, so it would flatter the rate.
        values[Measure.MISSED] = column([_miss(e, asking) if e.whole else None for e in ordered])
    priced_controls = int(np.sum(is_control & ~np.isnan(costs)))
    return Timeline.of(is_control, values, warming.doubt / max(priced_controls, 1))


def work_measures(tool_calls: Floats, is_control: Flags) -> dict[Measure, Floats]:
    """The usual work is the median among the controls that call any tool."""
    working = tool_calls[is_control & (tool_calls > 0)]
    halfway = math.ceil(np.median(working) / 2) if len(working) else 1
    unknown = np.isnan(tool_calls)
    return {
        Measure.TOOL_CALLS: tool_calls,
        Measure.CALLED_A_TOOL: np.where(unknown, np.nan, tool_calls > 0),
        Measure.GOT_HALFWAY: np.where(unknown, np.nan, tool_calls >= halfway),
    }


def _miss(each: Observation, asking: float) -> float:
    if not each.missed:
        return 0
    return 1 - asking ** len(lacked) if (lacked := each.missed_tools) else 1


def _cost(each: Observation, pricing: Pricing, warming: Warming) -> float | None:
    """A control stands for the app without us, so our own calls are not part of its cost."""
    if not each.priced:
        return None
    calls = each.usage if each.is_control else each.usage + each.overhead
    return total_dollars(calls, pricing, each.day) - warming.discounts.get(each.root_id, 0)


def _without_cheap_failures(costs: Floats, cut_short: Flags, is_control: Flags) -> Floats:
    """A session that was cut short may raise its arm's mean cost, but never lower it."""
    kept = costs.copy()
    for arm in (is_control, ~is_control):
        finished = costs[arm & ~cut_short & ~np.isnan(costs)]
        usual = finished.mean() if len(finished) else np.inf
        kept[arm & cut_short & (costs <= usual)] = np.nan
    return kept
