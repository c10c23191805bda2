"""What the paired runs show.

A model does not answer alike twice, so a lower score may be chance. If routing made no difference,
the runs of a case could be dealt to either arm. A score's interval is as wide as such dealing would
scatter the change, and a drop is real when the whole interval is below zero. The criteria share one
error rate of 5%. The intervals are about these cases, and say nothing of cases that were not run.

A run that fails scores 0. Missing work is never a saving, so the bill leaves out any pair with a
failed or uncounted run, and every case that got worse or lost a score.
"""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from statistics import NormalDist, fmean, stdev, variance

from scipy.stats import t as student

from smart_router.errors import SmartRouterError
from smart_router.protocol import Reason, Session, Usage, Wire
from smart_router.providers.bill import total_dollars
from smart_router.providers.pricing import Pricing
from smart_router.providers.profiles import profile_for
from smart_router.session.record import is_fully_counted, was_cut_short
from smart_router_operator.replay.script import usage_of

_ERROR_RATE = 0.05


@dataclass(frozen=True)
class CaseRun:
    scores: dict[str, float]
    error: str | None
    sessions: list[Session]  # as recorded, one for each agent

    def score(self, criterion: str) -> float | None:
        return 0 if self.error else self.scores.get(criterion)

    def is_scored_by(self, criteria: Iterable[str]) -> bool:
        return all(self.score(criterion) is not None for criterion in criteria)

    @property
    def can_be_billed(self) -> bool:
        whole = all(is_fully_counted(each) and not was_cut_short(each) for each in self.sessions)
        return bool(self.sessions) and whole and not self.error

    @property
    def usage(self) -> list[Usage]:
        return [usage for session in self.sessions for usage in usage_of(session)]


@dataclass(frozen=True)
class RunPair:
    case: str
    control: CaseRun
    routed: CaseRun


class PairedChange(Wire):
    """Means for one run."""

    full_list: float
    routed: float
    change: float
    interval: tuple[float, float] | None  # None from a single pair


class WorseCase(Wire):
    case: str
    scores: dict[str, tuple[float, float]]  # those that fell: with the full list, and routed
    error: str | None  # of a routed run


class Comparison(Wire):
    cases: int
    runs: int
    scores: dict[str, PairedChange]
    dropped: list[str]  # the criteria with a real drop
    worse: list[WorseCase]
    billed_pairs: int
    input_tokens: PairedChange | None
    output_tokens: PairedChange | None
    usd_per_thousand_runs: PairedChange | None
    price_caveats: list[str]
    pruned_runs: int
    reasons: dict[str, int]  # what the router decided in the routed arm, for each agent's session
    tool_calls: int  # in the routed arm
    handed_calls: int  # those that went to a tool that was handed over
    failed_runs: dict[str, int]  # by arm
    unscored_runs: dict[str, int]  # likewise: they ended, but a criterion gave them no score


def compare(pairs: Sequence[RunPair], criteria: Sequence[str], pricing: Pricing) -> Comparison:
    _require_evidence(pairs)
    by_criterion = {criterion: _scores_by_case(pairs, criterion) for criterion in criteria}
    if unscored := [criterion for criterion, cases in by_criterion.items() if not cases]:
        raise SmartRouterError(f"ADK could not score any run by {unscored[0]}")
    z = NormalDist().inv_cdf(1 - _ERROR_RATE / 2 / len(criteria))
    scores = {name: _score_change(cases.values(), z) for name, cases in by_criterion.items()}
    worse = _worse_cases(pairs, by_criterion)
    left_out = {each.case for each in worse}
    left_out |= {
        pair.case
        for pair in pairs
        if not pair.routed.is_scored_by(criteria) and pair.control.is_scored_by(criteria)
    }
    billed = [
        pair
        for pair in pairs
        if pair.case not in left_out and pair.control.can_be_billed and pair.routed.can_be_billed
    ]

    def dollars(run: CaseRun) -> float:
        overhead = [usage for session in run.sessions for usage in session.overhead]
        return 1000 * total_dollars(run.usage + overhead, pricing)

    models = {usage.model for pair in billed for usage in pair.control.usage + pair.routed.usage}
    routed = [session for pair in pairs for session in pair.routed.sessions]
    handed = [
        call.name in (*turn.handed, *turn.found, *turn.carried)
        for session in routed
        for turn in session.turns
        for call in turn.calls
    ]
    return Comparison(
        cases=len({pair.case for pair in pairs}),
        runs=2 * len(pairs),
        scores=scores,
        dropped=[name for name, each in scores.items() if each.interval and each.interval[1] < 0],
        worse=worse,
        billed_pairs=len(billed),
        input_tokens=_cost_change(billed, lambda run: sum(u.prompt for u in run.usage)),
        output_tokens=_cost_change(
            billed, lambda run: sum(u.output + u.thoughts for u in run.usage)
        ),
        usd_per_thousand_runs=_cost_change(billed, dollars),
        price_caveats=sorted(filter(None, (profile_for(name, pricing).caveat for name in models))),
        pruned_runs=sum(any(each.pruned for each in pair.routed.sessions) for pair in pairs),
        reasons=dict(Counter(str(session.reason) for session in routed).most_common()),
        tool_calls=len(handed),
        handed_calls=sum(handed),
        failed_runs=_by_arm(pairs, lambda run: bool(run.error)),
        unscored_runs=_by_arm(pairs, lambda run: not run.is_scored_by(criteria)),
    )


def _by_arm(pairs: Sequence[RunPair], counts: Callable[[CaseRun], bool]) -> dict[str, int]:
    return {
        "fullList": sum(counts(pair.control) for pair in pairs),
        "routed": sum(counts(pair.routed) for pair in pairs),
    }


def _require_evidence(pairs: Sequence[RunPair]) -> None:
    if all(pair.control.error and pair.routed.error for pair in pairs):
        raise SmartRouterError(f"every run failed, the first with: {pairs[0].control.error}")
    reasons = {session.reason for pair in pairs for session in pair.routed.sessions}
    if reasons <= {Reason.FAIL_OPEN} and not any(pair.routed.error for pair in pairs):
        raise SmartRouterError("the router decided no session, so nothing was compared")


_CaseScores = dict[str, tuple[list[float], list[float]]]  # with the full list, and routed


def _scores_by_case(pairs: Sequence[RunPair], criterion: str) -> _CaseScores:
    cases: _CaseScores = {}
    for pair in pairs:
        control, routed = pair.control.score(criterion), pair.routed.score(criterion)
        if control is not None and routed is not None:
            controls, routeds = cases.setdefault(pair.case, ([], []))
            controls.append(control)
            routeds.append(routed)
    return cases


def _score_change(cases: Iterable[tuple[list[float], list[float]]], z: float) -> PairedChange:
    controls, routeds, scatter = [], [], 0.0
    for control, routed in cases:
        controls.append(fmean(control))
        routeds.append(fmean(routed))
        scatter += variance(control + routed) * 2 / len(control)
    return _change(fmean(controls), fmean(routeds), z * math.sqrt(scatter) / len(controls))


def _cost_change(pairs: Sequence[RunPair], cost: Callable[[CaseRun], float]) -> PairedChange | None:
    if not pairs:
        return None
    controls, routeds = [cost(p.control) for p in pairs], [cost(p.routed) for p in pairs]
    reach = None
    if len(pairs) > 1:
        spread = stdev(routed - control for control, routed in zip(controls, routeds, strict=True))
        reach = student.ppf(1 - _ERROR_RATE / 2, len(pairs) - 1) * spread / math.sqrt(len(pairs))
    return _change(fmean(controls), fmean(routeds), reach)


def _change(control: float, routed: float, reach: float | None) -> PairedChange:
    change = routed - control
    return PairedChange(
        full_list=round(control, 4),
        routed=round(routed, 4),
        change=round(change, 4),
        interval=None if reach is None else (round(change - reach, 4), round(change + reach, 4)),
    )


def _worse_cases(pairs: Sequence[RunPair], by_criterion: dict[str, _CaseScores]) -> list[WorseCase]:
    """The largest fall first."""
    fallen: dict[str, dict[str, tuple[float, float]]] = {}
    for criterion, cases in by_criterion.items():
        for case, (controls, routeds) in cases.items():
            before, after = round(fmean(controls), 4), round(fmean(routeds), 4)
            if after < before:
                fallen.setdefault(case, {})[criterion] = before, after
    errors = {pair.case: pair.routed.error for pair in pairs if pair.routed.error}
    worse = [
        WorseCase(case=case, scores=own, error=errors.get(case)) for case, own in fallen.items()
    ]
    return sorted(worse, key=lambda each: sum(new - old for old, new in each.scores.values()))
