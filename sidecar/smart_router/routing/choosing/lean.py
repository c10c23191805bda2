"""The small shared menus of `lean`.

A session that lacks a tool is handed it, or asks for it. So a menu need not be complete. It holds
the tools that are cheaper to declare for all of its sessions, from the cache, than to hand to those
that want them.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from smart_router.protocol import CHARS_PER_TOKEN, Reason
from smart_router.routing.arrays import Flags, Floats, Ints
from smart_router.routing.choosing.options import Bounds, hazards
from smart_router.routing.cost import OWN_TOOL_TOKENS, CostModel
from smart_router.routing.outcome import Candidate, Conditions

# Asking also costs time, and a model may not ask. So it weighs this many times its tokens, until
# training has sessions enough to find the weight that meets `targetForeseen`.
USUAL_ASK_WEIGHT = 6.0
TYPICAL_MENU_TOKENS = 2000  # for the cost of asking, before the menu is known

UNFORESEEN = 0.35  # the chance that an undeclared tool has to be asked for, if it is called
_CARRIED = 0.85  # a tool that is handed over in mid-session costs this share of one handed at once
_OWN_TOOLS = 2  # room among the declarations for `call_tool` and `find_tools`
_FILL_GRAIN = 128  # tokens; prompts of about one size must still share their menus
_LEAST_HANDED = 2  # tools in a session
_NAME_WORTH = 0.3  # what a name in `find_tools` spares, as a share of what its declaration would
_ALWAYS_LISTED = 512  # tokens


@dataclass(frozen=True)
class Audiences:
    """The groups that sessions fall into, at one level of traffic. Each has one menu."""

    routed_share: float
    demand: Floats  # for each group and tool, the mean of `demand_for`
    shares: Floats  # of the sessions


@dataclass(frozen=True)
class LeanPlan:
    audiences: list[Audiences]
    ask_weight: float = USUAL_ASK_WEIGHT

    @classmethod
    def for_all(cls, demand: Floats) -> Self:
        """One menu for every session."""
        return cls([Audiences(1, demand[None].astype(np.float32), np.ones(1))])

    def with_columns(self, columns: Ints) -> Self:
        """For another catalogue. A new tool's column is -1, and nobody is known to want it."""
        moved = [replace(a, demand=a.demand[:, columns] * (columns >= 0)) for a in self.audiences]
        return replace(self, audiences=moved)


def demand_for(chances: Floats, tokens: Floats, costs: CostModel, lacking: float) -> Floats:
    """What leaving each tool undeclared costs a session, as a share of handing it over at once."""
    handing = tokens * costs.per_token(0)
    return np.minimum(chances * (_CARRIED + UNFORESEEN * lacking / handing), 1, dtype=np.float32)


def listing(
    names: list[str], worth: Floats, menu: Flags, price: float, free: float
) -> list[str] | None:
    """The undeclared tools that `find_tools` names, or None for all of them.

    The worthiest are named up to `free` tokens, because a model seldom asks for what it cannot see.
    Beyond that, a name must be worth its tokens at `price`, as a declaration must.
    """
    tokens = name_tokens(names)
    order = np.lexsort((np.array(names), -worth / tokens))
    order = order[~menu[order]]
    kept = (tokens[order].cumsum() <= free) | (worth[order] > price * tokens[order])
    return None if kept.all() else sorted(names[at] for at in order[kept].tolist())


def name_tokens(names: list[str]) -> Floats:
    return np.array([len(name) + 1 for name in names], np.float32) / CHARS_PER_TOKEN


class LeanMenus:
    """The audiences' menus, cut and priced once under one set of conditions."""

    def __init__(
        self,
        names: list[str],
        audiences: Audiences,
        bounds: Bounds,
        costs: CostModel,
        conditions: Conditions,
    ) -> None:
        self._bounds, self._costs = bounds, costs
        tokens, demand = bounds.tokens, audiences.demand
        self.warm = costs.warmth(audiences.shares * costs.routed_share)
        prices = costs.per_token(self.warm)
        self._handing = tokens * costs.per_token(0) + (
            0 if conditions.native else costs.dispatching
        )
        worth = demand * self._handing
        self.menus = np.array([self._cut(names, *each) for each in zip(worth, prices, strict=True)])
        self.listed = [
            listing(names, _NAME_WORTH * own, menu, price, _ALWAYS_LISTED)
            for own, menu, price in zip(worth, self.menus, prices, strict=True)
        ]
        listed = [
            name_tokens(names) @ ~menu if own is None else name_tokens(own).sum()
            for own, menu in zip(self.listed, self.menus, strict=True)
        ]
        declared = self.menus @ tokens + OWN_TOOL_TOKENS + listed
        self._billed = costs.billed(declared, self.warm)
        self._undeclared = (~self.menus * self._handing).astype(np.float32)
        self._full_list = float(bounds.full_list @ tokens)
        self._unrouted = float(costs.billed(self._full_list, costs.warmth(1)))
        self.reason = self._reason(audiences, declared)

    def costs_of(self, demand: Floats) -> Floats:
        """For each session's demand, its expected cost with each menu."""
        return np.asarray(self._billed + demand @ self._undeclared.T)

    def candidates(
        self, chances: Floats, demand: Floats, handed: Flags, pruned: bool
    ) -> list[Candidate]:
        """For `explain`. A menu's `miss` is the chance that more tools are needed later."""
        costs, whole = self.costs_of(demand), self._bounds.full_list
        chosen = int(costs.argmin()) if pruned else None
        menus = [
            Candidate(
                label=f"menu {at + 1}",
                tools=int(menu.sum()),
                warm=float(self.warm[at]),
                billed_tokens=float(self._billed[at] + self._undeclared[at] @ handed),
                miss=float(-np.expm1(-hazards(chances) @ ~(menu | handed))),
                expected_cost=float(costs[at]),
                chosen=at == chosen,
            )
            for at, menu in enumerate(self.menus)
        ]
        unpruned = Candidate(
            label="full list" if whole.all() else "widest",
            tools=int(whole.sum()),
            warm=float(self._costs.warmth(1)),
            billed_tokens=self._unrouted,
            miss=float(-np.expm1(-hazards(chances) @ ~whole)),
            expected_cost=self._unrouted,
            chosen=chosen is None,
        )
        return [*menus, unpruned]

    def _cut(self, names: list[str], worth: Floats, price: float) -> Flags:
        """The tools that are worth declaring, and then the next best, up to the cache floor."""
        bounds = self._bounds
        order = np.lexsort(
            (np.array(names), bounds.tokens, -worth / bounds.tokens, ~bounds.required)
        )
        tokens = bounds.tokens[order]
        least = self._costs.least_cached_menu(float(bounds.full_list @ bounds.tokens))
        least = max(-(-least // _FILL_GRAIN) * _FILL_GRAIN, 1)
        kept = (worth[order] > price * tokens) | (tokens.cumsum() - tokens < least)
        most = max(min(bounds.max_tools, int(bounds.full_list.sum()) - _OWN_TOOLS), 1)
        menu = bounds.required.copy()
        menu[order[kept][:most]] = True
        return menu

    def _reason(self, audiences: Audiences, declared: Floats) -> Reason:
        """It holds for all sessions alike. If only a few kept the full list, it would be cold."""
        if not self._bounds.full_list.all():
            return Reason.ROUTED  # over the declaration limit, there is no full list to keep
        handed = (audiences.demand * self._undeclared).sum(axis=1)
        handed = np.maximum(handed, _LEAST_HANDED * self._handing.mean())
        if audiences.shares @ (self._billed + handed) < self._unrouted:
            return Reason.ROUTED
        is_short = self._costs.loses_the_cache(declared, self._full_list).any()
        return Reason.FLOOR if is_short else Reason.CHEAP
