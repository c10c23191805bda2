"""What training learns about one agent, and how that carries over to today's catalogue."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Self, TypeVar

import numpy as np

from smart_router.protocol import TopUp
from smart_router.routing.arrays import Flags, Floats, Ints, best, rows_of
from smart_router.routing.catalog.index import IndexedCatalog
from smart_router.routing.choosing.lean import Audiences, LeanPlan
from smart_router.routing.choosing.options import Pool
from smart_router.routing.cost import SessionShape
from smart_router.routing.scoring.forecast import Foresight
from smart_router.routing.scoring.scorer import Learned

# A thin stream keeps fewer menus warm, so there is a plan for each of these shares of the traffic.
ROUTED_SHARES = (1, 0.3, 0.1, 0.03, 0.01)
_RELATIVES = 5
_SHARPNESS = 10.0
_BLOCK = 128  # new tools at once. Comparing 10,000 with each other would take 400 MB


@dataclass(frozen=True)
class Plan:
    """The pool and the miss cost for one level of traffic."""

    routed_share: float
    miss_cost: float
    pool: Pool
    # The `per_shared_token` at which the miss cost met the target. At another price, the same
    # choices need a miss cost that is in proportion. None: the miss cost holds at any price.
    tuned_at: float | None = None


_ForShare = TypeVar("_ForShare", Plan, Audiences)


@dataclass(frozen=True)
class AgentModel:
    tools: list[str]  # the columns of `frequency`, of the pools and of the audiences
    frequency: Floats  # the share of sessions that needed each tool
    traffic: SessionShape
    learned: Learned | None  # None: the prototype judges alone
    plans: list[Plan]  # for `none` and `append`
    min_menu_tokens: float
    foreign_share: float  # of the openings, in a language that the embedder does not know
    foresight: Foresight | None
    lean: LeanPlan
    often_named: list[str] = field(default_factory=list)  # by the instructions in history
    validated: bool = True  # history was long enough to test the menus on
    # What cross-validation found:
    unprofitable: list[TopUp] = field(default_factory=list)  # pruning raised the bill
    lean_follows_append: bool = False  # whose menus saved more

    def with_caution(self, factor: float) -> Self:
        """The same router, for which lacking a tool costs that much more."""
        plans = [replace(plan, miss_cost=plan.miss_cost * factor) for plan in self.plans]
        lean = replace(self.lean, ask_weight=self.lean.ask_weight * factor)
        return replace(self, plans=plans, lean=lean)


def nearest_plan(plans: Sequence[_ForShare], routed_share: float) -> _ForShare:
    wanted = math.log(max(routed_share, 1e-6))
    return min(plans, key=lambda plan: abs(math.log(plan.routed_share) - wanted))


def carry_over(model: AgentModel, catalog: IndexedCatalog) -> tuple[Floats, list[Plan], LeanPlan]:
    """The tools' frequencies and the plans. Removed tools drop out; new ones find a place."""
    trained = {name: column for column, name in enumerate(model.tools)}
    columns = np.array([trained.get(name, -1) for name in catalog.names])
    known, new = columns >= 0, np.flatnonzero(columns < 0)
    frequency = np.where(known, model.frequency[columns], model.frequency.mean())
    plans = []
    for plan in model.plans:
        menus = plan.pool.menus[:, columns] & known
        if len(menus) and known.any():
            for start in range(0, len(new), _BLOCK):
                block = new[start : start + _BLOCK]
                menus[:, block] = _place(block, menus[:, known], catalog, known)
        plans.append(narrowed(plan, menus))
    return frequency, plans, model.lean.with_columns(columns)


def narrowed(plan: Plan, menus: Flags) -> Plan:
    """The plan with its menus as they are on another catalogue. An empty one is dropped."""
    kept = menus.any(axis=1)
    shares = plan.pool.shares[np.append(True, kept)]
    return replace(plan, pool=replace(plan.pool, menus=menus[kept], shares=shares))


def _place(new: Ints, menus: Flags, catalog: IndexedCatalog, known: Flags) -> Flags:
    """A new tool joins the menus that hold the most tools like it, up to half of the menus.

    A session that asks for the tool then avoids the menus that lack it.
    """
    likeness = catalog.similarity(catalog.vectors_at(new))[:, known]
    relatives = best(likeness, _RELATIVES)
    say = np.exp(_SHARPNESS * likeness[rows_of(relatives), relatives])
    support = (menus[:, relatives] * say).sum(axis=2).T
    joined = np.zeros_like(support, bool)
    joined[rows_of(support), best(support, (len(menus) + 1) // 2)] = True
    return np.asarray((joined & (support > 0)).T)
