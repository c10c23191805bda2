"""From the checks' findings to a verdict.

A generation fails when the whole interval of one figure is over its limit. It passes when the cost
is proven to be within its limit, and no other estimate is over its own. The checks divide one
error rate among them, so adding a check never adds false alarms.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from smart_router.session.arms import Split
from smart_router_operator.api.specs import Limits
from smart_router_operator.api.verdicts import Verdict
from smart_router_operator.statistics import ALPHA
from smart_router_operator.watchdog import checks
from smart_router_operator.watchdog.checks import MIN_FOR_A_MEAN, Caveat, Check, Finding, imbalance
from smart_router_operator.watchdog.evidence import Evidence, Measure, Timeline

# Each check's chance of withdrawing a generation that is within its limit. The two tables add up
# to ALPHA. Outcomes get the most, because few sessions have one.
EPOCH_RISKS: dict[Check, float] = {
    checks.cost: 0.01,
    checks.misses: 0.0015,
    checks.failures: 0.001,
    checks.outcomes: 0.03,
    checks.work: 0.0035,
}
RECENT_RISKS: dict[Check, float] = dict.fromkeys(EPOCH_RISKS, 0.0005) | {checks.misses: 0.002}
_NOTABLE_SAVING = 0.01


@dataclass(frozen=True)
class Judgement:
    verdict: Verdict
    message: str
    findings: dict[Check, Finding]  # over the whole epoch
    sessions_needed: int | None = None


def judge_active(
    timeline: Timeline, split: Split, limits: Limits, caveats: Sequence[Caveat] = ()
) -> Judgement:
    evidence = timeline.since(0)
    findings = {
        check: finding
        for check, risk in EPOCH_RISKS.items()
        if (finding := check(evidence, limits, risk))
    }
    spent = findings.get(checks.cost)
    figures = _listed(findings.values())
    control_share = 1 - split.routed_share

    verdict: Verdict = "inconclusive"
    needed = None
    if off := imbalance(evidence, split):
        verdict, message = "error", off
        findings.pop(checks.cost, None)  # arms that are not alike cannot be compared
    elif broken := _breaches(findings.values(), timeline, limits):
        verdict, message = "fail", " ".join(each.breach() for each in broken)
    elif any(each.bars_pass for each in caveats):
        message = f"The token counts cannot support a pass. {figures}"
    elif spent and spent.proven and not any(each.suspect for each in findings.values()):
        verdict, message = "pass", figures
    elif control_share in (0, 1):
        empty = "routed: raise routeFraction" if control_share else "a control: set holdoutFraction"
        message = f"No session can be {empty}. {figures}"
    else:
        needed = _sessions_needed(evidence, control_share, findings)
        priced = sum(arm.count for arm in evidence.costs())
        which = " with token counts" if priced < evidence.sessions and not spent else ""
        message = f"Needs about {needed:,} more sessions{which}. {figures}"

    said = [*caveats, *checks.uneven_scoring(evidence)]
    message = _joined(checks.controls_fail(timeline), message, *(each.text for each in said))
    return Judgement(verdict, message, findings, needed)


def judge_shadow(
    evidence: Evidence,
    saving: float | None,
    limits: Limits,
    caveats: Sequence[Caveat] = (),
    rehearsed_harm: str | None = None,
) -> Judgement:
    """Go or no-go for `active`. Here the miss rate must be shown to be within its limit."""
    miss = checks.misses(evidence, limits, ALPHA)
    finished, sessions = evidence.control.tally(Measure.WHOLE)

    verdict: Verdict
    needed = None
    if rehearsed_harm:
        verdict, lead = "fail", f"No-go: rehearsals show harm. {rehearsed_harm}"
    elif miss and miss.broken:
        verdict, lead = "fail", f"No-go: the miss rate is over the limit of {miss.limit:.1%}."
    elif finished < MIN_FOR_A_MEAN or (miss and not miss.proven):
        growth = miss.growth_needed() if miss and miss.trusted else 0
        needed = _about(max(MIN_FOR_A_MEAN, finished * growth) - finished)
        verdict, lead = "inconclusive", f"Needs about {needed:,} more sessions for a go or no-go."
    elif not miss and (saving or 0) < _NOTABLE_SAVING:  # keeping the cache may pay by itself
        verdict, lead = "fail", "No-go: every session would have kept the full list."
    elif saving is not None and -saving > limits.max_cost_increase:
        verdict, lead = "fail", "No-go: pruning would raise the bill."
    else:
        verdict, lead = "pass", "Go: `mode: active` can be set."

    stopped = f"{sessions - finished:,} of {sessions:,} sessions were cut short or lack some counts"
    message = _joined(
        lead,
        f"{miss}." if miss else None,
        None if saving is None else f"Estimated saving {saving:.1%}.",
        f"{stopped}, and are left out." if finished < sessions else None,
        *(each.text for each in caveats),
    )
    return Judgement(verdict, message, {checks.misses: miss} if miss else {}, needed)


def _breaches(findings: Iterable[Finding], timeline: Timeline, limits: Limits) -> list[Finding]:
    broken = [each for each in findings if each.broken]
    return broken or checks.recent_breaches(timeline, limits, RECENT_RISKS)


def _sessions_needed(
    evidence: Evidence, control_share: float, findings: dict[Check, Finding]
) -> int:
    if checks.cost not in findings:
        routed, control = (MIN_FOR_A_MEAN - arm.count for arm in evidence.costs())
        return _about(max(control / control_share, routed / (1 - control_share)))
    # A failure needs only one figure to be settled.
    suspects = (each.growth_needed() for each in findings.values() if each.suspect)
    growth = min(suspects, default=findings[checks.cost].growth_needed())
    return _about(evidence.sessions * (growth - 1))


def _about(count: float) -> int:
    """Rounded up to two digits, which is all the precision that it has."""
    whole = max(math.ceil(round(count, 6)), 10)
    step: int = 10 ** max(len(str(whole)) - 2, 1)
    return math.ceil(whole / step) * step


def _listed(findings: Iterable[Finding]) -> str:
    return " ".join(f"{each}." for each in findings)


def _joined(*sentences: str | None) -> str:
    return " ".join(each.strip() for each in sentences if each)
