"""Builds a pool of shared menus by clustering sessions on what they are likely to need."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from smart_router.routing.arrays import Floats, Ints, unit
from smart_router.routing.choosing.options import Bespoke, Bounds, MenuOptions, Pool
from smart_router.routing.cost import CostModel

_NEGLIGIBLE = 2e-4  # a chance
_DRAWS = 4
_ROUNDS = 10
_STARTS = 5
_SETTLED = 0.01  # a change in the menus' shares
_FILL_GRAIN = 512  # tokens; prompts of about one size must still share their menus


def cluster(hazard: Floats, count: int, seed: int = 0) -> Ints:
    """Spherical k-means on the logarithms of the hazards, as most of a menu is unlikely tools."""
    strength = np.log1p(hazard / _NEGLIGIBLE)
    profiles = unit(strength - strength.mean(axis=0))
    centres = _far_apart(profiles, count, seed)
    for _ in range(_ROUNDS):
        groups: Ints = (profiles @ centres.T).argmax(axis=1)
        centres = unit(membership(groups) @ profiles)
    return groups


def _far_apart(profiles: Floats, count: int, seed: int) -> Floats:
    """Greedy k-means++."""
    rng, chosen = np.random.default_rng(seed), []
    distance = np.full(len(profiles), 2.0)
    for _ in range(count):
        odds = np.maximum(distance, 1e-6) ** 2
        drawn = rng.choice(len(profiles), _DRAWS, p=odds / odds.sum())
        distances = np.minimum(distance, 1 - profiles[drawn] @ profiles.T)
        winner = distances.sum(axis=1).argmin()
        chosen.append(drawn[winner])
        distance = distances[winner]
    return profiles[chosen]


def build_pool(
    hazard: Floats,
    groups: Ints,
    bounds: Bounds,
    costs: CostModel,
    miss_cost: float,
    bespoke: Bespoke | None = None,
) -> Pool:
    """Alternates between giving each group its best menu and each session its best option.

    A menu that few sessions choose goes cold, so they leave it and the pool shrinks by itself.
    """
    bespoke = bespoke or Bespoke.cut(hazard, bounds, costs, miss_cost)
    pooled = np.ones(len(hazard), bool)
    full_share = 1.0  # priced warm at first, or no session would ever choose it
    for _ in range(_ROUNDS):
        members = membership(groups) * pooled
        members = members[members.any(axis=1)]
        sizes = members.sum(axis=1, keepdims=True)
        shares = sizes / len(hazard)
        token_price = costs.per_token(costs.warmth(shares * costs.routed_share))
        menus = bounds.menus(members @ hazard / sizes, token_price / miss_cost)
        pool = Pool(menus, np.append(full_share, shares))
        choice = MenuOptions(pool, bounds, costs, miss_cost).weigh(hazard, bespoke).choice
        chosen = np.bincount(choice, minlength=len(menus) + 2)[:-1] / len(hazard)
        settled = np.abs(chosen - pool.shares).sum() < _SETTLED
        groups, pooled, full_share = choice, (choice > 0) & (choice <= len(menus)), chosen[0]
        if settled or not pooled.any():
            break
    used = chosen[1:] > 0
    return Pool(menus[used], np.append(chosen[0], chosen[1:][used]))


def best_pool(
    hazard: Floats, counts: Sequence[int], bounds: Bounds, costs: CostModel, miss_cost: float
) -> Pool:
    """The cheapest of several starts for each count. They end a few points of saving apart."""
    bespoke = Bespoke.cut(hazard, bounds, costs, miss_cost)

    def expected_cost(pool: Pool) -> float:
        weighed = MenuOptions(pool, bounds, costs, miss_cost).weigh(hazard, bespoke)
        return float(weighed.cost[np.arange(len(hazard)), weighed.choice].mean())

    starts = (cluster(hazard, count, seed) for count in counts for seed in range(_STARTS))
    pools = (build_pool(hazard, groups, bounds, costs, miss_cost, bespoke) for groups in starts)
    return min(pools, key=expected_cost)


def fill_to_floor(pool: Pool, frequency: Floats, bounds: Bounds, costs: CostModel) -> Pool:
    """Adds the most-needed tools to each menu that would lose the cache.

    Training does so too, but a history without token counts hides how short the instruction is.
    """
    full_list = float(bounds.tokens.sum())
    short = costs.loses_the_cache((pool.menus | bounds.required) @ bounds.tokens, full_list)
    least = -(-costs.least_cached_menu(full_list) // _FILL_GRAIN) * _FILL_GRAIN
    if not short.any() or least >= full_list:
        return pool
    menus = pool.menus.copy()
    gains = np.where(menus[short], np.inf, frequency)
    menus[short] = replace(bounds, min_tokens=least).menus(gains, np.ones(1, np.float32))
    return replace(pool, menus=menus)


def cut_to_limit(pool: Pool, names: list[str], frequency: Floats, bounds: Bounds) -> Pool:
    """Takes the least-needed tools off each menu that is longer than this model accepts."""
    order = np.lexsort((np.array(names), bounds.tokens, -frequency, ~bounds.required))
    menus = pool.menus | bounds.required
    menus[:, order] &= menus[:, order].cumsum(axis=1) <= bounds.full_list.sum()
    return replace(pool, menus=menus)


def membership(groups: Ints) -> Floats:
    return np.asarray(np.unique(groups)[:, None] == groups, np.float32)
