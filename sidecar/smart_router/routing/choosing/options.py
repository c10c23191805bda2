"""The decision: the least expected billed tokens + P(miss) x miss cost.

Training weighs thousands of messages at once with the same code that the sidecar runs on one.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from smart_router.routing.arrays import Flags, Floats, Ints, best, rows_of
from smart_router.routing.cost import CostModel
from smart_router.routing.outcome import Candidate

FULL_LIST, BESPOKE = 0, -1  # their places among the options; the shared menus lie between
# When traffic shifts, more sessions need the full list, and they keep it in the cache. If we
# assumed that it is as rarely sent as in training, it would look too dear for them to choose.
_LEAST_FULL_SHARE = 0.03


def widest(names: list[str], frequency: Floats, required: Flags, limit: int) -> Flags:
    """The full list, or over the limit the most-needed tools, whatever order they came in."""
    kept = np.zeros(len(names), bool)
    kept[np.lexsort((np.array(names), -frequency, ~required))[:limit]] = True
    return kept


def hazards(chances: Floats) -> Floats:
    """These add up: with tools left out, P(miss) = 1 - exp(-the sum of their hazards)."""
    return np.asarray(-np.log1p(-np.minimum(chances, np.float32(0.999))))


@dataclass(frozen=True)
class Bounds:
    """What every menu of one catalogue must respect."""

    tokens: Floats  # of each tool
    full_list: Flags  # over the declaration limit, the widest set
    required: Flags
    max_tools: int
    max_miss: float  # the chance of a miss that no saving makes up for
    min_tokens: float = 0  # what keeps the prefix above the cache floor

    def menus(self, gains: Floats, price_per_token: Floats) -> Flags:
        """For each row, the tools whose gain exceeds their price, within these bounds."""
        worth = gains / self.tokens
        menus = (worth > price_per_token) | self.required
        menus[rows_of(worth)[:, 0], gains.argmax(axis=1)] = True
        if len(too_short := np.flatnonzero(menus @ self.tokens < self.min_tokens)):
            order = np.argsort(-worth[too_short], axis=1)
            before = self.tokens[order].cumsum(axis=1) - self.tokens[order]
            menus[too_short[:, None], order] |= before < self.min_tokens
        limit = min(max(self.max_tools, int(self.required.sum()) + 1), int(self.full_list.sum()))
        if len(too_long := np.flatnonzero(menus.sum(axis=1) > limit)):
            menus[too_long] = False
            kept = best(np.where(self.required, np.inf, worth[too_long]), limit)
            menus[too_long[:, None], kept] = True
        return menus


@dataclass(frozen=True)
class Pool:
    """Shared menus."""

    menus: Flags
    shares: Floats  # of the routed sessions: the full list's first, then each menu's
    fixed: bool = False  # its one menu is for every session, as a fixed list is


@dataclass(frozen=True)
class Bespoke:
    """For each message, a menu of its own. No other session warms it."""

    menus: Flags
    tokens: Floats
    left_out: Floats  # the summed hazard

    @classmethod
    def cut(cls, hazard: Floats, bounds: Bounds, costs: CostModel, miss_cost: float) -> "Bespoke":
        menus = bounds.menus(hazard, (costs.per_token(0) / miss_cost).astype(np.float32))
        return cls(menus, menus @ bounds.tokens, (hazard * ~menus).sum(axis=1))


@dataclass(frozen=True)
class Weighed:
    """One row for each message, and one column for each option."""

    tokens: Floats
    warm: Floats
    billed: Floats
    miss: Floats
    cost: Floats
    dearer: Flags  # than not routing at all
    under_floor: Flags
    risky: Flags

    @cached_property
    def choice(self) -> Ints:
        ruled_out = self.dearer | self.under_floor | self.risky
        return np.asarray(np.where(ruled_out, np.inf, self.cost).argmin(axis=1))


class MenuOptions:
    """The full list and a pool's menus, priced once for any number of messages.

    Pruning adds `own_tools` tokens, and `naming` times the tokens that it withholds.
    """

    def __init__(
        self,
        pool: Pool,
        bounds: Bounds,
        costs: CostModel,
        miss_cost: float,
        own_tools: float = 0,
        naming: float = 0,
    ) -> None:
        self._own_tools, self._naming, self._is_fixed = own_tools, naming, pool.fixed
        self._per_token = costs.per_token(1)
        self.bounds, self.costs, self.miss_cost = bounds, costs, miss_cost
        self.menus = np.vstack([bounds.full_list, pool.menus | bounds.required])
        traffic = pool.shares * costs.routed_share
        traffic[FULL_LIST] = max(traffic[FULL_LIST] + 1 - costs.routed_share, _LEAST_FULL_SHARE)
        self._warm = np.append(costs.warmth(traffic), 0)
        self._tokens = self.menus @ bounds.tokens
        self._left_out = (~self.menus).astype(np.float32).T
        self._too_long = np.append(self.menus.sum(axis=1) > bounds.full_list.sum(), False)
        self._billed = costs.billed(self._tokens, self._warm[:BESPOKE])
        self._unrouted = costs.billed(self._tokens[FULL_LIST], costs.warmth(1))

    def weigh(self, hazard: Floats, bespoke: Bespoke | None = None) -> Weighed:
        bespoke = bespoke or Bespoke.cut(hazard, self.bounds, self.costs, self.miss_cost)
        tokens = np.empty((len(hazard), len(self._warm)), np.float32)
        left_out = np.empty_like(tokens)
        tokens[:, :BESPOKE], tokens[:, BESPOKE] = self._tokens, bespoke.tokens
        left_out[:, :BESPOKE], left_out[:, BESPOKE] = hazard @ self._left_out, bespoke.left_out
        billed = np.empty_like(tokens)
        billed[:, :BESPOKE], billed[:, BESPOKE] = self._billed, self.costs.billed(bespoke.tokens, 0)
        miss = -np.expm1(-left_out)
        added = self._own_tools + self._naming * (self._tokens[FULL_LIST] - tokens)
        dearer = (billed + added * self._per_token >= self._unrouted) | self._too_long
        if not self.bounds.full_list.all():
            # The widest set can miss too, so a dearer menu may still be the better one.
            dearer &= self._too_long | (miss >= miss[:, :1])
        dearer[:, FULL_LIST] = False
        under_floor = self.costs.loses_the_cache(tokens, float(self._tokens[FULL_LIST]))
        cost = billed + (0 if self._is_fixed else self.miss_cost) * miss
        dearer[:, BESPOKE] |= self._is_fixed
        risky = miss > np.maximum(miss[:, :1], self.bounds.max_miss)
        return Weighed(tokens, self._warm, billed, miss, cost, dearer, under_floor, risky)

    def candidates(self, weighed: Weighed, bespoke: Bespoke, choice: int) -> list[Candidate]:
        """For `explain`: the options of one message."""
        labels = [
            "full list" if self.bounds.full_list.all() else "widest",
            *(f"pool {number}" for number in range(1, len(self.menus))),
            "bespoke",
        ]
        sizes = np.vstack([self.menus, bespoke.menus]).sum(axis=1)
        return [
            Candidate(
                label=label,
                tools=int(sizes[at]),
                warm=float(weighed.warm[at]),
                billed_tokens=float(weighed.billed[0, at]),
                miss=float(weighed.miss[0, at]),
                expected_cost=float(weighed.cost[0, at]),
                chosen=at == choice,
            )
            for at, label in enumerate(labels)
        ]
