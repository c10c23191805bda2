"""What follows from the rates that rehearsals measured: the kind of top-up to use."""

from collections.abc import Mapping, Sequence
from statistics import fmean

from smart_router.inference.engine import Engine
from smart_router.protocol import Session, Tool, TopUp
from smart_router.storage.rollout import Rollout
from smart_router_operator.api.rehearsals import RehearsalSummary, TopUpOption
from smart_router_operator.rehearsal.summary import asking_rate, pooled
from smart_router_operator.replay.advisers import RouterAdviser
from smart_router_operator.replay.meter import Meter
from smart_router_operator.replay.player import play
from smart_router_operator.replay.score import Score
from smart_router_operator.replay.script import scripts_of
from smart_router_operator.training import gates

_MOST_PLAYED = 500  # sessions


def advised(
    summary: RehearsalSummary,
    engine: Engine,
    sessions: Sequence[Session],
    catalogs: Mapping[str, Sequence[Tool]],
    rollout: Rollout,
    max_miss_rate: float,
) -> RehearsalSummary:
    """Plays the sessions under `append` and under `lean`. That takes their opening messages."""
    judged = [each for each in gates.judged(sessions) if catalogs.get(each.agent)]
    if not judged:
        return summary
    scripts = scripts_of(judged[:: -(-len(judged) // _MOST_PLAYED)], catalogs, rollout.pricing)
    adviser = RouterAdviser(engine, rollout)
    adviser.embed_ahead(scripts)
    routed_share = rollout.split.routed_share or 1
    meter = Meter(scripts, routed_share, traffic=sessions)
    asking = asking_rate(summary) or 0  # until it is measured, no option may rest on it
    # A session makes many calls through call_tool, so mere noise in this rate would rule out both.
    lost = pooled((each.handed_fall for each in summary.models), lambda fall: max(fall.low, 0))

    options = []
    for top_up in (TopUp.APPEND, TopUp.LEAN):
        recovery = rollout.recovery or top_up is TopUp.LEAN
        trial = rollout.model_copy(update={"top_up": top_up, "recovery": recovery})
        score = Score(play(scripts, adviser.under(trial), trial), meter, asking)
        kept = [(1 - (lost or 0)) ** each.dispatched for each in score.plays]
        found = [(asking * recovery) ** sum(map(bool, each.lacked)) for each in score.plays]
        saved = fmean(
            min(usd, usd * share) for usd, share in zip(score.saved_usd, kept, strict=True)
        )
        options.append(
            TopUpOption(
                top_up=top_up,
                saved_usd=round(saved * len(sessions) * routed_share, 6),
                miss_rate=round(1 - fmean(a * b for a, b in zip(kept, found, strict=True)), 4),
            )
        )
    safe = [each for each in options if each.miss_rate <= max_miss_rate]
    best = max(safe, key=lambda each: each.saved_usd).top_up if safe else TopUp.NONE
    return summary.model_copy(update={"options": options, "recommended": best})
