"""What sessions share under one set of conditions. Each is worked out once, and kept."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from smart_router.protocol import TopUp
from smart_router.routing.arrays import Flags, Floats
from smart_router.routing.catalog.index import IndexedCatalog
from smart_router.routing.choosing.hand_over import HandOver
from smart_router.routing.choosing.lean import LeanMenus, LeanPlan, listing, name_tokens
from smart_router.routing.choosing.options import Bounds, MenuOptions, widest
from smart_router.routing.choosing.pool import cut_to_limit, fill_to_floor
from smart_router.routing.cost import OWN_TOOL_TOKENS, CostModel, SessionShape
from smart_router.routing.model import AgentModel, Plan, nearest_plan
from smart_router.routing.outcome import Conditions
from smart_router.routing.settings import MenuSettings

_KEPT = 16
# What a whole menu lacks is what nobody foresaw, so history says little of which names matter.
_ALWAYS_LISTED = 2048  # tokens
_NAME_WORTH = 0.1  # the chance that a name spares a miss, if its tool is needed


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
    """In its conditions, `prompt_tokens` is the declarations and the instruction alone."""

    def __init__(
        self,
        catalog: IndexedCatalog,
        model: AgentModel | None,
        settings: MenuSettings,
        frequency: Floats,
        plans: Sequence[Plan],
        lean: LeanPlan,
    ) -> None:
        self._catalog, self._model, self._settings = catalog, model, settings
        self._frequency, self._plans, self._lean = frequency, plans, lean
        self._bounds = lru_cache(_KEPT)(self._make_bounds)
        self._listing = lru_cache(4 * _KEPT)(self._make_listing)
        self.costs = lru_cache(_KEPT)(self._make_costs)
        self.menu_options = lru_cache(_KEPT)(self._make_menu_options)
        self.lean_menus = lru_cache(_KEPT)(self._make_lean_menus)
        self.hand_over = lru_cache(_KEPT)(self._make_hand_over)

    def bounds(self, conditions: Conditions) -> Bounds:
        return self._bounds(conditions.never_prune, conditions.max_declarations)

    def listed(self, menu: Flags, conditions: Conditions) -> list[str] | None:
        """What `find_tools` names beside a menu that is meant to be complete."""
        return self._listing(menu.tobytes(), conditions) if conditions.recovery else None

    def _make_listing(self, menu: bytes, conditions: Conditions) -> list[str] | None:
        worth = _NAME_WORTH * self._frequency * self.menu_options(conditions).miss_cost
        price = float(self.costs(conditions).per_token(1))
        declared = np.frombuffer(menu, bool)
        return listing(self._catalog.names, worth, declared, price, _ALWAYS_LISTED)

    def _make_bounds(self, never_prune: frozenset[str], limit: int) -> Bounds:
        least = self._model.min_menu_tokens if self._model else 0
        return bounds_of(self._catalog, self._frequency, self._settings, never_prune, limit, least)

    def _make_costs(self, conditions: Conditions) -> CostModel:
        traffic = self._model.traffic if self._model else SessionShape()
        if conditions.prompt_tokens is not None:
            instruction = conditions.prompt_tokens - float(self._catalog.tokens.sum())
            traffic = traffic.model_copy(update={"instruction_tokens": instruction})
        if not conditions.shares_prefix:
            traffic = traffic.model_copy(update={"sessions_per_lifetime": 0})
        return CostModel(traffic, conditions.price, conditions.routed_share)

    def _make_menu_options(self, conditions: Conditions) -> MenuOptions:
        plan = nearest_plan(self._plans, conditions.routed_share)
        bounds, costs, pool = self.bounds(conditions), self.costs(conditions), plan.pool
        miss_cost = plan.miss_cost
        if self._model:
            pool = fill_to_floor(pool, self._frequency, bounds, costs)
            pool = cut_to_limit(pool, self._catalog.names, self._frequency, bounds)
        if plan.tuned_at:
            miss_cost *= costs.per_shared_token / plan.tuned_at
        own_tools = OWN_TOOL_TOKENS * (conditions.recovery or conditions.top_up is not TopUp.NONE)
        # The names cost this share of the declarations that they stand for.
        naming = conditions.recovery * name_tokens(self._catalog.names).sum() / bounds.tokens.sum()
        return MenuOptions(pool, bounds, costs, miss_cost, own_tools, float(naming))

    def _make_lean_menus(self, conditions: Conditions) -> LeanMenus:
        audiences = nearest_plan(self._lean.audiences, conditions.routed_share)
        bounds, costs = self.bounds(conditions), self.costs(conditions)
        return LeanMenus(self._catalog.names, audiences, bounds, costs, conditions)

    def _make_hand_over(self, conditions: Conditions) -> HandOver:
        bounds, costs = self.bounds(conditions), self.costs(conditions)
        return HandOver(bounds, costs, self._settings, conditions, self._lean.ask_weight)
