"""Trains and validates the router of one agent."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from statistics import fmean

import numpy as np

from smart_router.protocol import TopUp
from smart_router.routing.arrays import Floats
from smart_router.routing.catalog.index import IndexedCatalog
from smart_router.routing.choosing.lean import LeanPlan
from smart_router.routing.choosing.planner import bounds_of
from smart_router.routing.choosing.pool import best_pool
from smart_router.routing.cost import CostModel
from smart_router.routing.model import ROUTED_SHARES, AgentModel, Plan
from smart_router.routing.scoring.scorer import Scorer
from smart_router.routing.settings import ModelSettings
from smart_router.storage.report import AgentReport
from smart_router_operator.replay.advisers import RouterAdviser
from smart_router_operator.replay.script import Script
from smart_router_operator.training.audiences import LeanTuner
from smart_router_operator.training.courses import within
from smart_router_operator.training.examples import FOLDS, Examples
from smart_router_operator.training.fitting import fit_judge, predict
from smart_router_operator.training.fixed_list import by_dependence, fixed_pool
from smart_router_operator.training.foresight import fit_foresight
from smart_router_operator.training.tuning import Fold, Tuner
from smart_router_operator.training.validation import on_other_models, settled, validate, widened

Progress = Callable[[str, float], None]

# With fewer, even no miss at all cannot show that 98% of sessions are complete.
MIN_SESSIONS = 50
# Enough to pin a 98% share to about 0.2 points. Fewer where the catalogue is large.
_VALIDATION_SESSIONS = 5_000
_VALIDATION_PAIRS = 10_000_000
_MENU_SESSIONS = 4_000
_PLAYED_STEPS = 2_000  # for each setting of the top-up
# The share of sessions that must have every turn's text. Below it, those that do are mostly the
# short ones, which would bias the figures.
_ENOUGH_WITH_TEXT = 0.9
_OFTEN_NAMED = 10  # sessions whose instruction named a tool, to show how often it is then called


@dataclass(frozen=True)
class TrainedAgent:
    model: AgentModel
    report: AgentReport
    confidence: float


@dataclass(frozen=True)
class _HeldOut:
    fold: Fold
    model: AgentModel  # fitted without the fold's sessions, and as yet with no menus
    scripts: list[Script]  # those of them that are played


def train_agent(
    examples: Examples,
    catalog: IndexedCatalog,
    costs: CostModel,
    limit: int,
    settings: ModelSettings,
    serve: Callable[[AgentModel], RouterAdviser],
    progress: Progress,
) -> TrainedAgent:
    """`limit` is the most declarations that a menu may have."""
    fitter = _Fitter(catalog, costs, settings, is_long=examples.control.sum() >= MIN_SESSIONS)
    held_out = fitter.cross_validated(examples, progress)
    progress("Fitting the judge", 0.6)
    model, hazard = fitter.judged(examples)
    model = fitter.foreseeing(model, examples, ROUTED_SHARES)

    least = model.min_menu_tokens
    bounds = bounds_of(catalog, model.frequency, settings.menus, frozenset(), limit, least)
    tuner = Tuner([each.fold for each in held_out], bounds, settings.menus)
    tunings, plans, order = [], [], by_dependence(examples.needed, catalog.tokens)
    for done, share in enumerate(ROUTED_SHARES):
        progress("Tuning the menus", 0.7 + 0.15 * done / len(ROUTED_SHARES))
        at_share = replace(costs, routed_share=share)
        tunings.append(tuner.tune(at_share))
        chosen = tunings[-1].chosen
        if chosen.fixed_tools:
            pool = fixed_pool(order, chosen.fixed_tools, bounds)
        else:
            counts = tuner.counts_to_start_from(chosen, len(hazard))
            pool = best_pool(hazard, counts, bounds, at_share, chosen.miss_cost_tokens)
        tuned_at = None if settings.menus.miss_cost_tokens else costs.per_shared_token
        plans.append(Plan(share, chosen.miss_cost_tokens, pool, tuned_at))

    progress("Replaying the held-out sessions", 0.85)
    folds = [
        (serve(replace(each.model, plans=[replace(plans[0], pool=pool)])), each.scripts)
        for each, pool in zip(held_out, tuner.pools(tunings[0].chosen, costs), strict=True)
        if each.scripts
    ]
    has_text = fmean(course.has_its_text for course in examples.courses) >= _ENOUGH_WITH_TEXT
    top_ups = list(TopUp) if has_text else [TopUp.NONE]
    arrivals, target = costs.traffic.sessions_per_lifetime, settings.menus.target_foreseen
    model, figures, notes = settled(model, validate(folds, top_ups, arrivals), target)
    for priced_otherwise in on_other_models(folds):
        _, others, _ = settled(model, validate(priced_otherwise, top_ups, arrivals), target)
        figures = {top_up: widened(own, others[top_up]) for top_up, own in figures.items()}
    if tunings[0].chosen.fixed_tools:
        notes.append(f"{tunings[0].why} `none` and `append` send it to every session.")
    if not model.validated:
        notes.append(
            f"With under {MIN_SESSIONS} sessions the targets cannot be tested, so the router "
            "prunes only while recovery is on."
        )
    held = np.concatenate([each.fold.held.max(axis=1) for each in held_out])
    report = AgentReport(
        sessions=len(examples),
        validated_sessions=len(held),
        tunings=tunings,
        top_up=figures,
        notes=notes,
    )
    return TrainedAgent(replace(model, plans=plans), report, float(-np.expm1(-held).mean()))


@dataclass(frozen=True)
class _Fitter:
    catalog: IndexedCatalog
    costs: CostModel
    settings: ModelSettings
    is_long: bool  # the history, enough to tune on

    def cross_validated(self, examples: Examples, progress: Progress) -> list[_HeldOut]:
        wanted = min(_VALIDATION_SESSIONS, _VALIDATION_PAIRS // len(self.catalog))
        held_out, steps = list[_HeldOut](), _PLAYED_STEPS
        for rest, held in examples.folds():
            held = held.take(np.flatnonzero(held.control)[:wanted])
            if not len(held):
                continue
            progress("Cross-validating", 0.6 * len(held_out) / FOLDS)
            model, fitted = self.judged(rest)
            fold = Fold(
                fitted=fitted[:_MENU_SESSIONS],
                held=predict(Scorer(self.catalog, model.learned), held.messages),
                needed=held.needed,
                doubtful=np.array([m.is_doubtful(model.foreign_share) for m in held.messages]),
                order=by_dependence(rest.needed, self.catalog.tokens),
            )
            scripts = [course.script for course in held.courses] if steps > 0 else []
            if scripts := scripts[: within(steps, scripts)]:
                model = self.foreseeing(model, rest, ROUTED_SHARES[:1])
                steps -= sum(len(script.beats) for script in scripts)
            held_out.append(_HeldOut(fold, model, scripts))
            if sum(len(each.fold.held) for each in held_out) >= wanted:
                break
        return held_out

    def judged(self, examples: Examples) -> tuple[AgentModel, Floats]:
        """A model that can judge an opening, and the hazards to build its menus on."""
        learned, hazard = fit_judge(examples, self.catalog, self.settings.judges)
        frequency = examples.needed.mean(axis=0, dtype=np.float32)
        instructions = (each.instruction for each in examples.sessions if each.instruction)
        named = Counter(name for instruction in instructions for name in instruction.names)
        model = AgentModel(
            tools=self.catalog.names,
            frequency=frequency,
            traffic=self.costs.traffic,
            learned=learned,
            plans=[],
            min_menu_tokens=self.costs.least_cached_menu(float(self.catalog.tokens.sum())),
            foreign_share=fmean(not message.readable for message in examples.messages),
            foresight=None,
            lean=LeanPlan.for_all(frequency),
            often_named=[name for name in self.catalog.names if named[name] >= _OFTEN_NAMED],
            validated=bool(self.is_long),
        )
        return model, hazard

    def foreseeing(
        self, model: AgentModel, examples: Examples, routed_shares: Sequence[float]
    ) -> AgentModel:
        """With what it takes to hand tools over, and the menus of `lean`."""
        if not examples.courses:
            return model
        foresight, steps = fit_foresight(examples, self.catalog)
        if steps is None:
            return replace(model, foresight=foresight)
        menus = self.settings.menus
        tuner = LeanTuner(steps, foresight.weights, self.catalog.tokens, self.costs, menus)
        lean = tuner.plan(routed_shares, menus.target_foreseen if self.is_long else 0)
        return replace(model, foresight=foresight, lean=lean)
