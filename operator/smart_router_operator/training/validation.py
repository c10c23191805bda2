"""Plays each fold's sessions through a router that was fitted without them, and acts on that."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from smart_router.protocol import TopUp
from smart_router.providers.profiles import profile_for
from smart_router.routing.model import AgentModel
from smart_router.storage.report import Figures
from smart_router_operator.replay.advisers import RouterAdviser
from smart_router_operator.replay.meter import Meter
from smart_router_operator.replay.player import play
from smart_router_operator.replay.score import Score
from smart_router_operator.replay.script import Script

Folds = Sequence[tuple[RouterAdviser, list[Script]]]

# Their terms lie far from those that are assumed, and from each other.
_OTHER_MODELS = ("gpt-5.4", "claude-sonnet-5-5")


def validate(folds: Folds, top_ups: Sequence[TopUp], arrivals: float) -> dict[TopUp, Score]:
    """`arrivals` is how many sessions one lifetime of the cache sees."""
    scripts = [script for _, own in folds for script in own]
    numbers = [number for number, (_, own) in enumerate(folds) for _ in own]
    meter, scores = Meter(scripts, arrivals=arrivals, folds=numbers), {}
    for top_up in top_ups:
        rollout = folds[0][0].rollout.model_copy(update={"top_up": top_up})
        plays = [each for by, own in folds for each in play(own, by.under(rollout), rollout)]
        scores[top_up] = Score(plays, meter)
    return scores


def on_other_models(folds: Folds) -> list[Folds]:
    """The same sessions, if history has their real sizes and does not say what they cost.

    The cache's terms and the price of output can move a saving by ten points. The limit on
    declarations can move it by more, since it decides whether the full list can be sent at all.
    """
    adviser, (script, *_) = folds[0]
    if script.profile.model or adviser.rollout.pricing or script.basis == "assumed":
        return []
    return [
        [(by, [replace(each, profile=profile) for each in own]) for by, own in folds]
        for profile in map(profile_for, _OTHER_MODELS)
    ]


def widened(figures: Figures, other: Figures) -> Figures:
    ends = [*(figures.saving_interval or ()), *(other.saving_interval or ())]
    return figures.model_copy(update={"saving_interval": (min(ends), max(ends))})


def settled(
    model: AgentModel, scores: Mapping[TopUp, Score], target_foreseen: float
) -> tuple[AgentModel, dict[TopUp, Figures], list[str]]:
    """The model, less whatever did not pay, with its figures and the reason for each change."""
    scores, notes = dict(scores), []
    if TopUp.LEAN in scores and scores[TopUp.APPEND].saving > max(scores[TopUp.LEAN].saving, 0):
        model, scores[TopUp.LEAN] = replace(model, lean_follows_append=True), scores[TopUp.APPEND]
        notes.append("`lean` uses the menus of `append`, which saved more than its own.")
    figures = {}
    for top_up, score in scores.items():
        if (pruning := score.by_cause().fewer_tools) < 0 and _fits(score):
            model = replace(model, unprofitable=[*model.unprofitable, top_up])
            score = Score(score.full_lists, score.meter)
            notes.append(f"`{top_up}` prunes nothing, as that raised the bill by {-pruning:.1%}.")
        figures[top_up] = Figures(
            sessions=len(score.plays),
            complete=round(score.complete, 4),
            saving=round(score.saving, 4),
            saving_interval=(round(score.interval.low, 4), round(score.interval.high, 4)),
            foreseen=round(score.foreseen, 4),
        )
    if TopUp.LEAN in scores and (foreseen := scores[TopUp.LEAN].foreseen) < target_foreseen:
        notes.append(f"`lean` foresaw {foreseen:.1%} of first calls, which is below the target.")
    return model, figures, notes


def _fits(score: Score) -> bool:
    """Over the model's limit on declarations, there is no full list to fall back on."""
    script = score.meter.scripts[0]
    return len(script.tools.tokens) <= script.profile.family.declaration_limit()
