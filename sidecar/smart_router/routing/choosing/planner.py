"""What sessions share under one set of conditions. Each is worked out once, and kept."""

from collections.abc import Sequence
from functools import lru_cache

from smart_router.providers.pricing import Price
from smart_router.routing.arrays import Flags, Floats
from smart_router.routing.catalog.index import IndexedCatalog
from smart_router.routing.choosing.hand_over import TopUpRule, lean_base, untuned_plan
from smart_router.routing.choosing.options import Bounds, MenuOptions, widest
from smart_router.routing.choosing.pool import fill_to_floor
from smart_router.routing.cost import CostModel, SessionShape
from smart_router.routing.model import AgentModel, Plan, nearest_plan
from smart_router.routing.outcome import Conditions
from smart_router.routing.settings import MenuSettings

_KEPT = 8


def bounds_of(
    catalog: IndexedCatalog,
    frequency: Floats,
    settings: MenuSettings,
    never_prune: frozenset[str],
    limit: int,
    min_tokens: float = 0,
) -> Bounds:
    required = catalog.mask(never_prune)
    return Bounds(
        tokens=catalog.tokens,
        full_list=widest(catalog.names, frequency, required, limit),
        required=required,
        max_tools=settings.max_tools or limit,
        max_miss=settings.max_miss,
        min_tokens=min_tokens,
    )


class Planner:
    """In its conditions, `prompt_tokens` leaves out the user's message."""

    def __init__(
        self,
        catalog: IndexedCatalog,
        model: AgentModel | None,
        settings: MenuSettings,
        frequency: Floats,
        plans: Sequence[Plan],
    ) -> None:
        self._catalog, self._model, self._settings = catalog, model, settings
        self._frequency, self._plans = frequency, plans
        self._bounds = lru_cache(_KEPT)(self._make_bounds)
        self.menu_options = lru_cache(_KEPT)(self._make_menu_options)
        self.top_up_rule = lru_cache(_KEPT)(self._make_top_up_rule)
        self.base = lru_cache(_KEPT)(self._make_base)

    def bounds(self, conditions: Conditions) -> Bounds:
        return self._bounds(conditions.never_prune, conditions.max_declarations)

    def _make_bounds(self, never_prune: frozenset[str], limit: int) -> Bounds:
        least = self._model.min_menu_tokens if self._model else 0
        return bounds_of(self._catalog, self._frequency, self._settings, never_prune, limit, least)

    def _costs(self, conditions: Conditions) -> CostModel:
        traffic = self._model.traffic if self._model else SessionShape()
        if conditions.prompt_tokens is not None:
            instruction = conditions.prompt_tokens - float(self._catalog.tokens.sum())
            traffic = traffic.model_copy(update={"instruction_tokens": instruction})
        if not conditions.shares_prefix:
            traffic = traffic.model_copy(update={"sessions_per_lifetime": 0})
        return CostModel(traffic, conditions.price, conditions.routed_share)

    def _make_menu_options(self, conditions: Conditions) -> MenuOptions:
        plan = nearest_plan(self._plans, conditions.routed_share)
        bounds, costs, pool = self.bounds(conditions), self._costs(conditions), plan.pool
        if self._model:
            pool = fill_to_floor(pool, self._frequency, bounds, costs)
        return MenuOptions(pool, bounds, costs, plan.miss_cost * conditions.caution)

    def _make_top_up_rule(self, conditions: Conditions) -> TopUpRule:
        model, bounds = self._model, self.bounds(conditions)
        plan = model.top_up if model else None
        if model and model.learned and plan is None:
            full_list = float(bounds.full_list @ bounds.tokens)
            plan = untuned_plan(model, full_list, CostModel(model.traffic, Price()))
        foreign_share = model.foreign_share if model else 0
        costs = self._costs(conditions)
        return TopUpRule(plan, bounds, costs, self._settings, conditions, foreign_share)

    def _make_base(self, conditions: Conditions) -> Flags:
        names, demand = self._catalog.names, self._frequency
        if self._model and (plan := self._model.top_up):
            demand = plan.demand_for(names, demand)
        return lean_base(names, demand, self.bounds(conditions), self._costs(conditions))
