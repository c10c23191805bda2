"""Where a history's bill goes, what we would save of it, and what tool search would."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Self

from smart_router.protocol import CacheLoss, Session, Tool, Wire
from smart_router.providers.bill import DAYS_PER_MONTH
from smart_router.session.key import root_key
from smart_router.session.record import is_whole
from smart_router.storage.rollout import Rollout
from smart_router_operator.api.verdicts import LostCache, SavingByCause
from smart_router_operator.replay import peers
from smart_router_operator.replay.meter import Bill, Meter, Part
from smart_router_operator.replay.recorded import as_recorded
from smart_router_operator.replay.score import Score
from smart_router_operator.replay.script import Basis, Script, scripts_of, usual_profile

MOST_PLAYED = 3000  # sessions; a longer history is sampled


class PartOfBill(Wire):
    """For each 1,000 sessions. What is written to the cache counts as uncached."""

    uncached_tokens: int
    cached_tokens: int
    uncached_usd: float
    cached_usd: float


class Way(Wire):
    """One way of sending tools. Its figures are simulated."""

    saving: float  # of the whole bill
    saving_interval: tuple[float, float]
    input_saving: float
    complete: float
    foreseen: float  # the share of first calls to a tool for which the model need not ask
    tools_sent: float  # the mean
    saved_usd_per_thousand_sessions: float
    saved_usd_per_month: float | None  # if the traffic is known
    bill: dict[str, PartOfBill]

    @classmethod
    def of(cls, score: Score, routed_per_day: float | None) -> Self:
        sessions = _root_sessions(score.meter.scripts)
        saved = float(score.saved_usd.sum()) / sessions
        monthly = routed_per_day and round(saved * routed_per_day * DAYS_PER_MONTH, 2)
        return cls(
            saving=round(score.saving, 4),
            saving_interval=(round(score.interval.low, 4), round(score.interval.high, 4)),
            input_saving=round(score.input_saving, 4),
            complete=round(score.complete, 4),
            foreseen=round(score.foreseen, 4),
            tools_sent=round(score.tools_sent, 1),
            saved_usd_per_thousand_sessions=round(1000 * saved, 4),
            saved_usd_per_month=monthly,
            bill=_by_part(score.bill, sessions),
        )


class Estimate(Wire):
    sessions: int  # that were played
    model: str | None  # the commonest
    caveat: str | None  # set if its prices are assumed
    sizes_from: dict[Basis, int]  # sessions
    usd_per_thousand_sessions: float  # without us
    bill: dict[str, PartOfBill]  # likewise
    ours: Way
    tool_search: Way | None  # None if the model has none
    tool_search_is_better: bool
    saving_by_cause: SavingByCause
    lost_cache: list[LostCache]


def estimate(
    score: Score, routed_per_day: float | None = None, past: Sequence[Script] = ()
) -> Estimate:
    """`past` is where tool search learns which tools to keep loaded."""
    meter, scripts = score.meter, score.meter.scripts
    profile = usual_profile(scripts)
    ours, search = Way.of(score, routed_per_day), None
    if peers.has_tool_search(scripts):
        searching = Score(peers.tool_search(meter, past), meter)
        search = Way.of(searching, routed_per_day).model_copy(update={"complete": 1.0})
    sessions = _root_sessions(scripts)
    return Estimate(
        sessions=len(scripts),
        model=profile.model,
        caveat=profile.caveat,
        sizes_from=Counter(script.basis for script in scripts),
        usd_per_thousand_sessions=round(1000 * float(score.full_usd.sum()) / sessions, 4),
        bill=_by_part(score.full_bill, sessions),
        ours=ours,
        tool_search=search,
        tool_search_is_better=search is not None and search.saving >= ours.saving,
        saving_by_cause=score.by_cause(),
        lost_cache=lost_cache(score),
    )


def score_recorded(
    sessions: Sequence[Session],
    catalogs: Mapping[str, Sequence[Tool]],
    rollout: Rollout,
    *,
    asking: float = 1,
    sessions_per_day: float | None = None,
) -> Score | None:
    """For a history that we recorded, in shadow or not. None if no session can be billed."""
    if not (sized := billable(sessions, catalogs)):
        return None
    scripts = scripts_of(sized[:: -(-len(sized) // MOST_PLAYED)], catalogs, rollout.pricing)
    share = rollout.split.routed_share or 1
    meter = Meter(scripts, share, sessions_per_day=sessions_per_day, traffic=sessions)
    return Score(as_recorded(scripts, rollout), meter, asking)


def billable(sessions: Sequence[Session], catalogs: Mapping[str, Sequence[Tool]]) -> list[Session]:
    """Those that ran to their end, and whose declarations have a known size."""
    return [
        session
        for session in sessions
        if is_whole(session)
        and (
            catalogs.get(session.agent)
            or (session.tool_tokens and (session.menu is None or session.menu_tokens))
        )
    ]


def lost_cache(score: Score) -> list[LostCache]:
    """The dearest first. Each cost is what that loss adds once the others are mended."""
    meter = score.meter
    if not (counts := {loss: n for loss in CacheLoss if (n := meter.sessions_with(loss))}):
        return []
    willing = [replace(play, keeps_cache=True) for play in score.full_lists]

    def usd(mended: Sequence[CacheLoss]) -> float:
        return float(meter.bill(willing, mended).totals.sum())

    least, full = usd([*counts]), usd([]) or 1
    found = [
        LostCache.of(loss, count / len(willing), (usd([*counts.keys() - {loss}]) - least) / full)
        for loss, count in counts.items()
    ]
    return sorted(found, key=lambda each: -(each.share_of_bill or 0))


def _root_sessions(scripts: Sequence[Script]) -> int:
    """A session's agents share one bill."""
    return len({root_key(script.session) for script in scripts})


def _by_part(bill: Bill, sessions: int) -> dict[str, PartOfBill]:
    tokens, usd = (each.sum(axis=0) * 1000 / sessions for each in (bill.tokens, bill.usd))
    return {
        part.name.lower(): PartOfBill(
            uncached_tokens=round(tokens[part, 0]),
            cached_tokens=round(tokens[part, 1]),
            uncached_usd=round(usd[part, 0], 4),
            cached_usd=round(usd[part, 1], 4),
        )
        for part in Part
    }
