"""What rehearsals show about each model, and whether that is harm.

A model often disagrees with itself. So each routed step is paired with the same step sent again
unchanged, and only the difference between the two counts.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from statistics import fmean
from typing import NamedTuple

from smart_router.protocol import Label, Need, Rehearsal, Session, Take
from smart_router.providers.bill import rehearsals_usd
from smart_router.providers.pricing import Pricing
from smart_router_operator.api.rehearsals import Estimate, ModelRehearsals, RehearsalSummary
from smart_router_operator.rehearsal.estimates import Estimator, Sample

# Harm is a fall that is surely larger than these. Any two prompts differ a little, and enough steps
# would prove it. The steps of one kind are few, so there only a habit counts: smaller falls show
# in the miss rate and in the fall over all steps.
MOST_FALL = 0.02
MOST_FALL_IN_ONE_KIND = 0.2
_MOST_HIDDEN = 0.1  # while a larger fall could go unseen, finding none says nothing
_LEAST_REPEATED = 0.5  # of the real steps, by the unchanged form
_LEAST_STEPS = 10  # before a measured rate replaces an assumed one
_LEAST_SESSIONS_LOST = 3  # before a tool is named for neverPrune
_MOST_NAMED = 5
_LONGEST_NAME = 64  # the summary must fit a termination message


class _Step(NamedTuple):
    session: int
    record: Rehearsal


def summarise(
    sessions: Iterable[Session], pricing: Pricing, *, looks_again: bool
) -> RehearsalSummary | None:
    """None if nothing was rehearsed."""
    rehearsed = [session for session in sessions if session.rehearsals]
    if not rehearsed:
        return None
    steps = _answered(rehearsed)
    by_model: dict[str, list[_Step]] = defaultdict(list)
    for step in steps:
        by_model[step.record.model[:_LONGEST_NAME]].append(step)
    models = [_figures(name, own, Estimator(looks_again)) for name, own in by_model.items()]
    usd = sum(
        rehearsals_usd(each.rehearsals, pricing, each.time and each.time.date())
        for each in rehearsed
    )
    return RehearsalSummary(
        steps=len(steps),
        unanswered=sum(len(each.rehearsals) for each in rehearsed) - len(steps),
        usd=round(usd, 6),
        models=sorted(models, key=lambda each: (not each.harm, -each.steps, each.model)),
        never_prune=_lost_tools(steps),
    )


def asking_rate(summary: RehearsalSummary | None) -> float | None:
    """How often a model that lacks its tool asks for it and then calls it, if that is known."""
    models = summary.models if summary else []
    return pooled((each.asked_and_called for each in models), lambda rate: rate.value)


def hidden_fall(model: ModelRehearsals) -> float:
    """The largest fall, over all steps, that the rehearsals do not rule out."""
    return max(model.fall.high, 0) if model.fall else 1


def is_erratic(model: ModelRehearsals) -> bool:
    """Routing can lose only the steps that the model would have repeated, and these are few."""
    return bool((again := model.same_tools_unchanged) and again.high < _LEAST_REPEATED)


def is_cleared(model: ModelRehearsals) -> bool:
    return not (model.harm or is_erratic(model)) and hidden_fall(model) <= _MOST_HIDDEN


def all_cleared(summary: RehearsalSummary | None) -> bool:
    return bool(summary and summary.models and all(map(is_cleared, summary.models)))


def pooled(
    estimates: Iterable[Estimate | None], figure: Callable[[Estimate], float]
) -> float | None:
    """One figure for all models. None while it rests on too few steps."""
    known = [each for each in estimates if each]
    steps = [each.steps for each in known]
    return fmean(map(figure, known), steps) if sum(steps) >= _LEAST_STEPS else None


def agreed(take: Take) -> bool:
    return take.label in (Label.SAME, Label.ASKED)


def _answered(sessions: Sequence[Session]) -> list[_Step]:
    return [
        _Step(number, record)
        for number, session in enumerate(sessions)
        for record in session.rehearsals
        if record.routed.label and record.unchanged.label
    ]


def _samples(steps: Iterable[_Step], value: Callable[[Rehearsal], float]) -> Iterator[Sample]:
    return (Sample(session, record.weight, value(record)) for session, record in steps)


def _lost(record: Rehearsal) -> int:
    return agreed(record.unchanged) - agreed(record.routed)


def _lost_arguments(record: Rehearsal) -> int:
    return bool(record.unchanged.same_arguments) - bool(record.routed.same_arguments)


def _input_tokens(take: Take) -> int:
    return sum(usage.prompt for usage in take.usage)


def _figures(model: str, steps: list[_Step], estimator: Estimator) -> ModelRehearsals:
    def where(holds: Callable[[Rehearsal], object]) -> list[_Step]:
        return [step for step in steps if holds(step.record)]

    def share(among: list[_Step], holds: Callable[[Rehearsal], object]) -> Estimate | None:
        return estimator.share(_samples(among, lambda record: bool(holds(record))))

    absent = where(lambda each: each.need is Need.ABSENT and each.can_ask)
    handed = where(lambda each: each.need is Need.HANDED)
    # A tool that the unchanged step did not choose again was a whim, and no test of asking.
    wanted_absent = [step for step in absent if agreed(step.record.unchanged)]
    wanted_handed = [step for step in handed if agreed(step.record.unchanged)]
    argued = where(
        lambda each: None not in (each.routed.same_arguments, each.unchanged.same_arguments)
    )
    counted = where(lambda each: all(t.usage and not t.uncounted for t in _takes(each)))

    fall = estimator.change(_samples(steps, _lost))
    handed_fall = estimator.change(_samples(handed, _lost))
    falls = {
        "chose the same tools": (fall, MOST_FALL),
        "got a tool that was absent": (
            estimator.change(_samples(absent, _lost)),
            MOST_FALL_IN_ONE_KIND,
        ),
        "called a tool that was handed over": (handed_fall, MOST_FALL_IN_ONE_KIND),
        "gave a tool that was handed over the same arguments": (
            estimator.change(_samples(argued, _lost_arguments)),
            MOST_FALL_IN_ONE_KIND,
        ),
    }
    return ModelRehearsals(
        model=model,
        steps=len(steps),
        same_tools=share(steps, lambda each: agreed(each.routed)),
        same_tools_unchanged=share(steps, lambda each: agreed(each.unchanged)),
        fall=fall,
        asked=share(wanted_absent, lambda each: each.routed.asked or agreed(each.routed)),
        asked_and_called=share(wanted_absent, lambda each: agreed(each.routed)),
        called_handed=share(wanted_handed, lambda each: agreed(each.routed)),
        handed_fall=handed_fall,
        same_arguments=share(argued, lambda each: each.routed.same_arguments),
        same_arguments_unchanged=share(argued, lambda each: each.unchanged.same_arguments),
        tokens=estimator.mean(_samples(counted, lambda each: _input_tokens(each.routed))),
        tokens_unchanged=estimator.mean(
            _samples(counted, lambda each: _input_tokens(each.unchanged))
        ),
        harm=_harm(model, falls),
    )


def _takes(record: Rehearsal) -> tuple[Take, Take]:
    return record.routed, record.unchanged


def _harm(model: str, falls: dict[str, tuple[Estimate | None, float]]) -> str | None:
    """Names the surest fall, which is the nearest to its cause."""
    sure = {what: fall for what, (fall, most) in falls.items() if fall and fall.low > most}
    if not sure:
        return None
    what, fall = max(sure.items(), key=lambda each: each[1].low)
    return (
        f"When routed, the rate at which {model} {what} fell by {100 * fall.value:.0f} points "
        f"({100 * fall.low:.0f} to {100 * fall.high:.0f}, in {fall.steps:,} steps)."
    )


def _lost_tools(steps: Iterable[_Step]) -> list[str]:
    """The tools that routing lost, or gave other arguments, in at least half of their steps."""
    losses: dict[str, list[tuple[int, int]]] = defaultdict(list)
    for session, record in steps:
        both_called = agreed(record.routed) and agreed(record.unchanged)
        loss = _lost_arguments(record) if both_called else _lost(record)
        for name in record.tools:
            losses[name].append((session, loss))
    net = {name: sum(loss for _, loss in own) for name, own in losses.items()}
    named = [
        name
        for name, own in losses.items()
        if 2 * net[name] >= len(own)
        and len({session for session, loss in own if loss > 0}) >= _LEAST_SESSIONS_LOST
        and len(name) <= _LONGEST_NAME
    ]
    return sorted(named, key=lambda name: (-net[name], name))[:_MOST_NAMED]
