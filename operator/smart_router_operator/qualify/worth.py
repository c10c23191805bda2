"""Sets what pruning would save against what the sidecars would cost."""

import math
from collections.abc import Sequence

from smart_router.protocol import Wire
from smart_router.providers.bill import DAYS_PER_MONTH
from smart_router.providers.families import family_of
from smart_router_operator.api.specs import SIDECAR_MIB, SIDECAR_MILLICORES
from smart_router_operator.api.verdicts import usd
from smart_router_operator.qualify.payoff import Qualification, Verdict

# What the webhook requests for a sidecar, and round figures for a cloud's on-demand prices.
SIDECAR_CORES, USD_PER_CORE_HOUR = SIDECAR_MILLICORES / 1000, 0.045
SIDECAR_GIB, USD_PER_GIB_HOUR = SIDECAR_MIB / 1024, 0.005
_POD_HOUR = SIDECAR_CORES * USD_PER_CORE_HOUR + SIDECAR_GIB * USD_PER_GIB_HOUR
SIDECAR_USD_PER_MONTH = _POD_HOUR * 24 * DAYS_PER_MONTH
_FEW_SESSIONS_PER_LIFETIME = 10  # of the cache: too few to keep several menus warm


class Worth(Wire):
    """The whole app's verdict. Its dollars assume that every session reaches every agent."""

    verdict: Verdict
    advice: str
    usd_per_1000_sessions: float
    usd_per_month: float | None  # off the model's bill; None if the traffic is not known
    sidecar_usd_per_month: float
    net_usd_per_month: float | None
    break_even_sessions_per_day: int | None
    warnings: list[str]


def gains(result: Qualification) -> bool:
    return result.verdict in (Verdict.GO, Verdict.OVER_LIMIT)


def weigh(
    results: Sequence[Qualification],
    sessions_per_day: int | None,
    pods: int,
    usd_per_pod: float | None = None,
) -> Worth:
    verdict, advice = conclude(results)
    # The router leaves the other agents alone, so they count only if no agent gains.
    counted = list(filter(gains, results)) or [each for each in results if each.verdict is verdict]
    per_1000 = sum(each.usd_per_1000_sessions for each in counted)
    a_month_of_one_a_day = per_1000 / 1000 * DAYS_PER_MONTH
    sidecars = pods * (SIDECAR_USD_PER_MONTH if usd_per_pod is None else usd_per_pod)
    monthly = None if sessions_per_day is None else a_month_of_one_a_day * sessions_per_day
    if verdict is Verdict.GO and monthly is not None and monthly <= sidecars:
        verdict = Verdict.TOO_SMALL
        advice = (
            f"It is not worth running at this traffic: it would save {usd(monthly)} a month, and "
            f"its sidecars would cost {usd(sidecars)}."
        )
    if searched := [each for each in results if each.tool_search and each.tool_search.is_better]:
        advice += (
            f" On these figures {family_of(searched[0].model).tool_search_name} is the better "
            f"choice for {', '.join(each.agent for each in searched)}. "
            "`smart-router evaluate --top-up lean` compares the two on your history."
        )
    break_even = math.ceil(sidecars / a_month_of_one_a_day) if per_1000 > 0 else None
    return Worth(
        verdict=verdict,
        advice=advice,
        usd_per_1000_sessions=round(per_1000, 4),
        usd_per_month=None if monthly is None else round(monthly, 4),
        sidecar_usd_per_month=round(sidecars, 4),
        net_usd_per_month=None if monthly is None else round(monthly - sidecars, 4),
        break_even_sessions_per_day=break_even,
        warnings=_thin_traffic(counted, sessions_per_day) if verdict is Verdict.GO else [],
    )


def conclude(results: Sequence[Qualification]) -> tuple[Verdict, str]:
    """One agent that gains is enough, since the router decides for each agent by itself."""
    verdicts = {result.verdict for result in results}
    if Verdict.OVER_LIMIT in verdicts:
        return Verdict.OVER_LIMIT, "Install it, or send fewer tools some other way."
    if Verdict.GO in verdicts:
        gaining = ", ".join(result.agent for result in results if result.verdict is Verdict.GO)
        if verdicts == {Verdict.GO}:
            return Verdict.GO, "Worth trying in shadow mode."
        return Verdict.GO, f"Worth trying in shadow mode for {gaining}. Expect no gain elsewhere."
    if Verdict.TRAP in verdicts:
        return Verdict.TRAP, "Do not install it: pruning would raise the bill."
    return Verdict.TOO_SMALL, "Do not install it: there is too little to save."


def _thin_traffic(results: Sequence[Qualification], sessions_per_day: int | None) -> list[str]:
    lifetimes = [family_of(each.model).cache_seconds for each in results if each.cached_ratio < 1]
    if not (sessions_per_day and lifetimes):
        return []
    if sessions_per_day * min(lifetimes) / 86_400 >= _FEW_SESSIONS_PER_LIFETIME:
        return []
    return [
        "At this traffic a menu will often have left the cache before it is used again, so the "
        "saving may be smaller. `topUp: lean` gives all sessions one prefix, which stays warmer."
    ]
