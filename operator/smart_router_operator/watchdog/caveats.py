"""Whether the token counts are good enough for a verdict on cost.

Counts that both arms lack get a remark. A gap that could make routing look cheaper prevents a pass.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace

from smart_router.protocol import REPAIRABLE, Usage
from smart_router.providers.pricing import Price, Pricing, tariff_for
from smart_router.providers.profiles import profile_for, used_the_cache
from smart_router_operator import statistics
from smart_router_operator.api.specs import Limits
from smart_router_operator.api.verdicts import Share
from smart_router_operator.replay.script import usage_of
from smart_router_operator.statistics import ALPHA, Mean
from smart_router_operator.watchdog.checks import MIN_FOR_A_MEAN, MIN_FOR_A_SHARE, Caveat
from smart_router_operator.watchdog.observations import LONGEST_NAME, Observation, cache_losses

Arms = tuple[list[Observation], list[Observation]]  # routed, control

ASKING_IS_ASSUMED = Caveat(
    "These figures assume that the model asks for every tool that it lacks. "
    "A rehearsal measures that."
)
_CHANCE_COLDNESS = 0.1  # a cache misses now and then, and a little more for a small arm


def of_counts(
    observations: Sequence[Observation], limits: Limits, pricing: Pricing
) -> list[Caveat]:
    finished = [each for each in observations if not each.cut_short]
    priced = _arms([each for each in finished if each.priced])
    uneven = [
        _uneven(_arms(finished), "token counts", lambda each: not each.priced),
        _uneven(priced, "output counts", lambda each: not all(u.output for u in each.usage)),
        _uneven(priced, "model's price", lambda each: not _has_known_prices(each, pricing)),
        _fewer_model_calls(priced, limits),
        _only_controls_report(_calls(priced), "reasoning tokens", lambda call: call.thoughts),
        _only_controls_write(priced),
        _controls_less_cached(priced),
    ]
    found = [Caveat(text, bars_pass=True) for text in uneven if text]
    if unpriced := sum(not each.priced for each in observations):
        lacking = f"{unpriced:,} of {len(observations):,} sessions have no token counts"
        found.append(Caveat(f"{lacking}, or only some, and are left out of the cost."))
    routed, control = _calls(priced)
    if used_the_cache(control) and routed and not used_the_cache(routed):
        text = "Routed sessions never report cached tokens, so their input is priced as uncached."
        found.append(Caveat(text))
    return found + assumptions(observations, pricing)


def _arms(observations: Sequence[Observation]) -> Arms:
    routed = [each for each in observations if not each.is_control]
    return routed, [each for each in observations if each.is_control]


def _calls(arms: Arms) -> tuple[list[Usage], list[Usage]]:
    routed, control = ([call for each in arm for call in each.usage] for arm in arms)
    return routed, control


def _later_calls(arm: Sequence[Observation]) -> list[list[Usage]]:
    """Each session's model calls after its first, which are cached whatever the traffic.

    Where the agent breaks its cache and we mend it, the arms rightly differ, so those are left out.
    """
    sessions = (s for each in arm for s in each.sessions if not cache_losses(s) & REPAIRABLE)
    return [calls for session in sessions if (calls := usage_of(session)[1:])]


def _has_known_prices(each: Observation, pricing: Pricing) -> bool:
    return all(tariff_for(model, pricing).known for model in {call.model for call in each.usage})


def _uneven(arms: Arms, what: str, lacks: Callable[[Observation], bool]) -> str | None:
    routed, control = (Share(count=sum(map(lacks, arm)), of=len(arm)) for arm in arms)
    if not statistics.shares_differ((routed.count, routed.of), (control.count, control.of)):
        return None
    return f"One arm lacks its {what} more often: routed {routed}, control {control}."


def _fewer_model_calls(arms: Arms, limits: Limits) -> str | None:
    routed, control = (Mean.of([len(each.usage) for each in arm]) for arm in arms)
    if min(routed.count, control.count) < MIN_FOR_A_MEAN:
        return None
    if statistics.relative_change(routed, control, ALPHA).high >= -limits.max_work_drop:
        return None
    return (
        f"Routed sessions have token counts for {routed.value:.2f} model calls each, and controls "
        f"for {control.value:.2f}, so counts or work are missing."
    )


def _only_controls_report(
    calls: tuple[list[Usage], list[Usage]], what: str, count: Callable[[Usage], int]
) -> str | None:
    routed, control = ((sum(count(call) > 0 for call in arm), len(arm)) for arm in calls)
    if routed[0] or not statistics.shares_differ(routed, control):
        return None
    return f"Controls report {what} and routed sessions never do, so those counts are missing."


def _only_controls_write(arms: Arms) -> str | None:
    """A prompt that is too short for the cache rightly writes nothing, and reads nothing either."""
    routed, control = (
        [call for calls in _later_calls(arm) for call in calls if call.cached] for arm in arms
    )
    return _only_controls_report(
        (routed, control), "cache writes", lambda call: call.cache_written + call.cache_created
    )


def _controls_less_cached(arms: Arms) -> str | None:
    """If a routed session's later calls are cached, a control's longer ones would be too."""
    routed, control = (
        (sum(map(used_the_cache, later)), len(later)) for later in map(_later_calls, arms)
    )
    if not statistics.shares_differ(routed, control, _CHANCE_COLDNESS):
        return None
    if routed[0] / routed[1] < control[0] / control[1]:
        return None
    how_often = (
        f"only {control[0] / control[1]:.0%} of controls" if control[0] else "controls never"
    )
    return (
        f"{routed[0] / routed[1]:.0%} of routed sessions report cached tokens after their first "
        f"call, and {how_often} do, so those counts seem to be missing."
    )


def assumptions(
    observations: Sequence[Observation], pricing: Pricing, *, simulated: bool = False
) -> list[Caveat]:
    """What the prices take for granted: one sentence of each kind, about the busiest model.

    A `simulated` bill does not depend on the cached counts that were reported.
    """
    calls: dict[str | None, list[Usage]] = {}
    for each in observations:
        for call in each.usage + each.overhead:
            calls.setdefault(call.model, []).append(call)
    busiest = sorted(calls, key=lambda model: -len(calls[model])) or [None] * simulated
    unknown = uncached = None
    for model in busiest:
        profile = replace(profile_for(model, pricing), model=model and model[:LONGEST_NAME])
        unknown = unknown or profile.caveat
        if not simulated and not uncached and _reports_no_cache(calls[model], profile.price):
            uncached = (
                f"No call to {profile.model or 'the model'} reports cached tokens, so its input "
                "is priced as uncached. If the provider does cache it, the saving is overstated."
            )
    return [Caveat(text) for text in (unknown, uncached) if text]


def _reports_no_cache(calls: Sequence[Usage], price: Price) -> bool:
    cacheable = sum(call.prompt >= max(price.cache_floor, 1) for call in calls)
    return cacheable >= MIN_FOR_A_SHARE and price.cached_ratio < 1 and not used_the_cache(calls)
