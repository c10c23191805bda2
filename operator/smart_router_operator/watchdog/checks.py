"""The questions that the watchdog asks of the two arms. An answer is a figure and its limit."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

from smart_router.session.arms import Split
from smart_router_operator import statistics
from smart_router_operator.api.specs import Limits
from smart_router_operator.api.verdicts import Share
from smart_router_operator.statistics import Interval
from smart_router_operator.watchdog.evidence import Evidence, Measure, Timeline

MIN_FOR_A_MEAN = 100  # sessions in each arm, before the mean of a skewed figure is trusted
MIN_FOR_A_SHARE = 30  # so that one user's few retries cannot withdraw a generation
# A remark that the controls fail withdraws nothing, so a plain interval will do for it.
_REMARK_Z = 3
_REMARK_GAP = 0.05
_MEANS = {Measure.TOOL_CALLS: "tool calls", Measure.TURNS: "turns"}
_SHARES = {
    Measure.CALLED_A_TOOL: "call a tool",
    Measure.GOT_HALFWAY: "make half the usual tool calls",
}
_STARTS_AT_EACH_SPACING = 6


@dataclass(frozen=True)
class Finding:
    """One figure against its limit. Higher is worse."""

    name: str
    interval: Interval
    limit: float
    basis: str  # the counts behind it
    form: str = "+.1%"
    trusted: bool = True  # enough sessions stand behind it to act on
    # To estimate the sessions still needed, the figure is taken to be this far from its limit.
    least_gap: float = 0.005

    @property
    def broken(self) -> bool:
        return self.trusted and self.interval.low > self.limit

    @property
    def proven(self) -> bool:
        return self.interval.high <= self.limit

    @property
    def suspect(self) -> bool:
        return self.interval.estimate > self.limit

    def growth_needed(self) -> float:
        """By what factor the sessions must grow to settle it, if the estimate holds."""
        estimate = self.interval.estimate
        reach = abs((self.interval.low if self.suspect else self.interval.high) - estimate)
        return (reach / max(abs(estimate - self.limit), self.least_gap)) ** 2

    def breach(self) -> str:
        return f"{self} is over the limit of {self.limit:{self.form.removeprefix('+')}}."

    def __str__(self) -> str:
        span, form = self.interval, self.form
        ends = f"{span.low:{form}} to {span.high:{form}}"
        return f"{self.name} {span.estimate:{form}} ({ends}; {self.basis})"


@dataclass(frozen=True)
class Caveat:
    """Something that the data lacks."""

    text: str
    bars_pass: bool = False  # it could make routing look cheaper than it is


# The last argument is the chance of a false alarm that the check may spend. It answers None if it
# has nothing to say, as with too little data.
Check = Callable[[Evidence, Limits, float], Finding | None]


def cost(evidence: Evidence, limits: Limits, risk: float) -> Finding | None:
    """Does a routed session cost more than a control?"""
    routed, control = evidence.costs()
    if min(routed.count, control.count) < MIN_FOR_A_MEAN or control.value <= 0:
        return None
    return Finding(
        "Cost change",
        statistics.relative_change(routed, control, statistics.both_ends(risk)),
        limits.max_cost_increase,
        f"{routed.count:,} routed and {control.count:,} control sessions",
        least_gap=0.02,
    )


def misses(evidence: Evidence, limits: Limits, risk: float) -> Finding | None:
    """How many sessions need a tool that they would not have had in time?

    Only a control can show that, because it has every tool and the router's choices are still
    recorded for it. A control never calls `find_tools`, though. So the share of routed sessions
    that recovered a tool in that way is taken off.
    """
    missed, of = evidence.control.tally(Measure.MISSED)
    if not of:
        return None
    name, basis = "Miss rate", f"{missed:,} of {of:,} control sessions"
    recovered, routed = evidence.routed.tally(Measure.RECOVERED)
    rate = statistics.rare_share(missed, of, risk / 2 if recovered else risk)
    if recovered:
        made_good = statistics.rare_share(recovered, routed, risk / 2)
        rate = Interval(
            max(rate.estimate - made_good.estimate, 0),
            max(rate.low - made_good.high, 0),
            max(rate.high - made_good.low, 0),
        )
        name += " after recovery"
        basis += f", less {recovered:,} of {routed:,} routed sessions that recovered"
    return Finding(name, rate, limits.max_miss_rate, basis, ".1%", trusted=of >= MIN_FOR_A_SHARE)


def failures(evidence: Evidence, limits: Limits, risk: float) -> Finding | None:
    """Do more routed sessions end in an error, or get cut off?"""
    routed, control = evidence.tallies(Measure.CUT_SHORT)
    if min(routed[1], control[1]) < MIN_FOR_A_SHARE or not routed[0]:
        return None
    return Finding(
        "Change in failed sessions",
        statistics.share_difference(routed, control, statistics.both_ends(risk)),
        limits.max_failure_increase,
        "{:,} of {:,} routed and {:,} of {:,} control sessions".format(*routed, *control),
    )


def controls_fail(timeline: Timeline) -> str | None:
    """What to say if the full list is what breaks sessions, or has lately begun to."""
    latest = timeline.since(max(timeline.blocks - 2, 0))  # the last block may be nearly empty
    return _remark(timeline.since(0), "") or _remark(latest, f" in the last {latest.sessions:,}")


def _remark(evidence: Evidence, when: str) -> str | None:
    routed, control = evidence.tallies(Measure.CUT_SHORT)
    gap = statistics.wilson(*control, _REMARK_Z).low - statistics.wilson(*routed, _REMARK_Z).high
    if gap <= _REMARK_GAP:
        return None
    return (
        f"The controls fail far more often than the routed sessions{when}: "
        f"{evidence.control.share(Measure.CUT_SHORT)} against "
        f"{evidence.routed.share(Measure.CUT_SHORT)}. The model may be refusing the full list."
    )


def outcomes(evidence: Evidence, limits: Limits, risk: float) -> Finding | None:
    """Are routed sessions scored lower than controls?"""
    routed, control = evidence.means(Measure.OUTCOME)
    if min(routed.count, control.count) < MIN_FOR_A_SHARE:
        return None
    return Finding(
        "Fall in outcomes",
        statistics.score_difference(control, routed, risk),
        limits.max_outcome_drop,
        f"{routed.count:,} routed and {control.count:,} control sessions have one",
        "+.3f",
    )


def scored(evidence: Evidence) -> tuple[Share, Share]:
    """The routed sessions that have an outcome, and the controls that do."""
    routed, control = (
        Share(count=arm.mean(Measure.OUTCOME).count, of=arm.sessions)
        for arm in (evidence.routed, evidence.control)
    )
    return routed, control


def uneven_scoring(evidence: Evidence) -> list[Caveat]:
    """A user who leaves in disgust may give no score, so uneven scoring can hide a fall."""
    routed, control = scored(evidence)
    if not statistics.shares_differ((routed.count, routed.of), (control.count, control.of)):
        return []
    text = (
        f"The share of sessions with an outcome differs between the arms: routed {routed}, "
        f"control {control}. Their outcomes may not be comparable."
    )
    return [Caveat(text)]


def work(evidence: Evidence, limits: Limits, risk: float) -> Finding | None:
    """Do routed sessions give up?

    A model that lacks a tool often says that it cannot help. That session raises no error and costs
    little, so only its missing work shows the harm. The check looks at the mean work, and at the
    share of sessions that do next to none. A share is far less noisy, and stays put when every
    session rightly needs a little less, so its limit is tighter.
    """
    alpha = statistics.both_ends(risk / (len(_MEANS) + len(_SHARES)))
    findings = [
        *(_gave_up(evidence, each, limits.max_work_drop / 2, alpha) for each in _SHARES),
        *(_did_less(evidence, each, limits.max_work_drop, alpha) for each in _MEANS),
    ]
    return max(
        filter(None, findings),
        key=lambda each: (each.broken, each.interval.estimate - each.limit),
        default=None,
    )


def change_in_tool_calls(evidence: Evidence) -> float | None:
    routed, control = evidence.means(Measure.TOOL_CALLS)
    return routed.value / control.value - 1 if routed.count and control.value else None


def _gave_up(evidence: Evidence, measure: Measure, limit: float, alpha: float) -> Finding | None:
    routed, control = evidence.tallies(measure)
    if min(routed[1], control[0]) < MIN_FOR_A_SHARE:
        return None
    usual = control[0] / control[1]
    if routed[0] / routed[1] >= usual * (1 - limit):
        return None
    fall = statistics.share_difference(control, routed, alpha)
    return Finding(
        "Share of sessions that give up",
        Interval(fall.estimate / usual, fall.low / usual, min(fall.high / usual, 1)),
        limit,
        f"{routed[0] / routed[1]:.1%} of routed sessions {_SHARES[measure]}, "
        f"against {usual:.1%} of controls",
        ".1%",
    )


def _did_less(evidence: Evidence, measure: Measure, limit: float, alpha: float) -> Finding | None:
    routed, control = evidence.means(measure)
    if min(routed.count, control.count) < MIN_FOR_A_MEAN:
        return None
    if routed.value >= control.value * (1 - limit):
        return None
    return Finding(
        f"Fall in {_MEANS[measure]}",
        -statistics.relative_change(routed, control, alpha),
        limit,
        f"routed sessions have {routed.value:.2f}, and controls {control.value:.2f}",
        ".1%",
    )


def imbalance(evidence: Evidence, split: Split) -> str | None:
    """Are the arms the size that the fractions give?

    A session whose pod dies is never recorded. If that happens more in one arm, nothing shows it
    but the arms' ratio, and the sessions that remain are no fair sample.
    """
    controls, expected = evidence.control.sessions, 1 - split.routed_share
    if not statistics.split_is_off(controls, evidence.routed.sessions, expected):
        return None
    missing = "routed" if controls > expected * evidence.sessions else "control"
    return (
        f"The split is off: {Share(count=controls, of=evidence.sessions)} of sessions are "
        f"controls, where the fractions give {expected:.1%}. Either the fractions are not those "
        f"that were in force, or {missing} sessions are missing from the history, as happens when "
        "their pods die."
    )


def recent_breaches(
    timeline: Timeline, limits: Limits, risks: Mapping[Check, float]
) -> list[Finding]:
    """Did harm begin lately? Over a whole epoch, a good month would hide a bad day.

    Harm may have begun at the start of any block of sessions. Each such start is given a slice of
    the error rate, and the slices add up to one however long the epoch grows. So a check may be run
    on the sessions since any start. Only some starts are tried: all the latest, and ever fewer
    further back.
    """
    for start in _starts(timeline.blocks):
        evidence, weight = timeline.since(start), _slice_of(start)
        findings = (check(evidence, limits, risk * weight) for check, risk in risks.items())
        if broken := [each for each in findings if each and each.broken]:
            when = f"In the last {evidence.sessions:,} sessions"
            return [replace(each, name=f"{when}: {each.name}") for each in broken]
    return []


def _starts(blocks: int) -> list[int]:
    spacings = [2**power for power in range(blocks.bit_length())]
    latest = (range(each, blocks, each)[-_STARTS_AT_EACH_SPACING:] for each in spacings)
    return sorted({start for starts in latest for start in starts})


def _slice_of(start: int) -> float:
    """Falls about as slowly as a series that sums to one can, so late starts keep their power."""
    return 1 / math.log2(start + 1) - 1 / math.log2(start + 2)
