"""Picks the pool's size and the miss cost: the largest saving that meets the target."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import lru_cache

import numpy as np

from smart_router.routing.arrays import Flags, Floats, Ints
from smart_router.routing.choosing.options import FULL_LIST, Bespoke, Bounds, MenuOptions
from smart_router.routing.choosing.pool import build_pool, cluster
from smart_router.routing.cost import CostModel
from smart_router.routing.settings import MenuSettings
from smart_router.storage.report import Trial, Tuning

_POOL_SIZES = (1, 2, 4, 6, 9, 13, 18, 26, 40, 64)
_SESSIONS_TO_WARM_A_MENU = 5  # within one lifetime of the cache: where the search starts
_SESSIONS_TO_FIT_A_MENU = 15
# The miss costs that are tried are multiples of the full list's bill. This many rungs double it.
_RUNGS = 8
# A failed session costs at least its retry, so the lowest rung is the bill itself.
_LOWEST, _FIRST, _HIGHEST = 0, 4 * _RUNGS, 14 * _RUNGS
_MISSES_TO_COUNT_ON = 5  # where the target allows this many, their count has half of the say
_CLEAR_GAIN = 0.003  # in saving, for a change of the pool's size
_NO_GAIN = 0.002  # in saving, for a lower miss cost


@dataclass
class Fold:
    """Sessions to build menus on, and others that neither the judge nor the menus have seen."""

    fitted: Floats  # hazards
    held: Floats
    needed: Flags
    doubtful: Flags
    groups: dict[int, Ints] = field(default_factory=dict)


@dataclass(frozen=True)
class MenusSent:
    """One row for each validation session."""

    menus: Flags
    warm: Floats
    pruned: Flags
    billed: Floats
    miss: Floats  # the chance that the router gave it


@dataclass(frozen=True)
class _Outcome:
    """For each validation session."""

    menus: int
    miss_cost: float
    missed: Flags
    expected_misses: float
    saved: Floats  # as a share of the unrouted bill

    @property
    def net_saving(self) -> float:
        """After running each incomplete session again."""
        return float(self.saved.mean() - self.missed.mean())

    def trial(self) -> Trial:
        return Trial(
            menus=self.menus,
            miss_cost_tokens=round(self.miss_cost),
            complete=round(1 - float(self.missed.mean()), 4),
            saving=round(float(self.saved.mean()), 4),
        )


def allowed_misses(sessions: int, target: float) -> int:
    """The conformal bound: with no more than these, a new session meets the target on average."""
    return max(math.floor((1 - target) * (sessions + 1) + 1e-9) - 1, 0)


class Tuner:
    def __init__(self, folds: Sequence[Fold], bounds: Bounds, settings: MenuSettings) -> None:
        self._folds, self._bounds, self._settings = folds, bounds, settings
        sessions, share = sum(len(fold.held) for fold in folds), 1 - settings.target_complete
        # The conformal bound: with no more than these, a new session meets the target on average.
        self._allowed = max(share * (sessions + 1) - 1, share * sessions / 2)
        self._trust_in_count = share * sessions / (share * sessions + _MISSES_TO_COUNT_ON)
        self._needed = np.vstack([fold.needed for fold in folds])
        self._bespoke = lru_cache(maxsize=12)(self._cut_bespoke)
        self._rung = _FIRST  # where the last search ended, and the next one starts

    def tune(self, costs: CostModel) -> Tuning:
        """Starts at the usual pool size, and takes another if it is better on both halves of the
        sessions."""
        sizes, usual = self._pool_sizes(costs)
        outcomes = {usual: self._cheapest_safe(sizes[usual], costs)}
        chosen = usual
        for direction in (1, -1):
            while 0 <= (other := chosen + direction) < len(sizes) and other not in outcomes:
                outcomes[other] = self._cheapest_safe(sizes[other], costs)
                if not self._is_better(outcomes[other], outcomes[chosen]):
                    break
                chosen = other
        return Tuning(
            routed_share=costs.routed_share,
            chosen=outcomes[chosen].trial(),
            why=self._why(outcomes[chosen], sizes[usual]),
            tried=[outcomes[at].trial() for at in sorted(outcomes)],
        )

    def _pool_sizes(self, costs: CostModel) -> tuple[list[int], int]:
        if self._settings.count:
            return [self._settings.count], 0
        most = max(len(self._folds[0].fitted) / _SESSIONS_TO_FIT_A_MENU, 1)
        sizes = [size for size in _POOL_SIZES if size <= most]
        warm = costs.routed_share * costs.traffic.sessions_per_lifetime / _SESSIONS_TO_WARM_A_MENU
        return sizes, min(range(len(sizes)), key=lambda at: abs(sizes[at] - warm))

    def _is_safe(self, outcome: _Outcome) -> bool:
        """A short history allows so few misses that one or two, which no menu could have
        foreseen, would drive every menu to the full list. So their count is blended with the
        router's own expectation, which moves smoothly."""
        counted, trust = int(outcome.missed.sum()), self._trust_in_count
        return trust * counted + (1 - trust) * outcome.expected_misses <= self._allowed

    def _is_better(self, challenger: _Outcome, holder: _Outcome) -> bool:
        if not self._is_safe(holder):
            return bool(challenger.missed.sum() < holder.missed.sum())
        gain = challenger.saved - holder.saved
        return self._is_safe(challenger) and min(gain[::2].mean(), gain[1::2].mean()) > _CLEAR_GAIN

    def _cheapest_safe(self, menus: int, costs: CostModel) -> _Outcome:
        """The lowest miss cost that meets the target: bracketed by doubling, then bisected."""
        if self._settings.miss_cost_tokens:
            return self._try(menus, self._settings.miss_cost_tokens, costs)
        full_bill = float(costs.billed(float(self._bounds.tokens.sum()), 1))
        outcomes: dict[int, _Outcome] = {}

        def safe(rung: int) -> bool:
            if rung not in outcomes:
                outcomes[rung] = self._try(menus, full_bill * 2 ** (rung / _RUNGS), costs)
            return self._is_safe(outcomes[rung])

        high = self._rung
        while not safe(high) and high < _HIGHEST:
            high += _RUNGS
        while safe(high) and high > _LOWEST and safe(high - _RUNGS):
            high -= _RUNGS
        self._rung, step = high, _RUNGS // 2
        while safe(high) and high > _LOWEST and step:
            high -= step * safe(high - step)
            step //= 2
        # A higher miss cost is safer, so take it if it saves nearly as much.
        while safe(high) and high < _HIGHEST and safe(wider := high + _RUNGS):
            most = max(outcomes[rung].net_saving for rung in outcomes if safe(rung))
            if outcomes[wider].net_saving < most - _NO_GAIN:
                break
            high = wider
        return outcomes[high]

    def _cut_bespoke(self, costs: CostModel, miss_cost: float) -> list[tuple[Bespoke, Bespoke]]:
        return [
            (
                Bespoke.cut(fold.fitted, self._bounds, costs, miss_cost),
                Bespoke.cut(fold.held, self._bounds, costs, miss_cost),
            )
            for fold in self._folds
        ]

    def menus_sent(self, menus: int, miss_cost: float, costs: CostModel) -> MenusSent:
        """What each validation session gets from a pool that was built without it."""
        bounds, parts = self._bounds, []
        # Bespoke menus are always cold, so they are the same at any share of the traffic.
        cuts = self._bespoke(CostModel(costs.traffic, costs.price), miss_cost)
        for fold, (fitted, held) in zip(self._folds, cuts, strict=True):
            if menus not in fold.groups:
                fold.groups[menus] = cluster(fold.fitted, menus)
            pool = build_pool(fold.fitted, fold.groups[menus], bounds, costs, miss_cost, fitted)
            options = MenuOptions(pool, bounds, costs, miss_cost)
            weighed = options.weigh(fold.held, held)
            choice = np.where(fold.doubtful, FULL_LIST, weighed.choice)
            shared = choice < len(options.menus)
            sent = np.where(shared[:, None], options.menus[choice * shared], held.menus)
            billed, miss = (
                each[np.arange(len(choice)), choice] for each in (weighed.billed, weighed.miss)
            )
            parts.append((sent, weighed.warm[choice], choice != FULL_LIST, billed, miss))
        return MenusSent(*map(np.concatenate, zip(*parts, strict=True)))

    def _try(self, menus: int, miss_cost: float, costs: CostModel) -> _Outcome:
        sent = self.menus_sent(menus, miss_cost, costs)
        unrouted = costs.billed(float(self._bounds.tokens.sum()), costs.warmth(1))
        missed = np.asarray((self._needed & ~sent.menus).any(axis=1))
        return _Outcome(
            menus, miss_cost, missed, float(sent.miss.sum()), 1 - sent.billed / unrouted
        )

    def _why(self, outcome: _Outcome, usual: int) -> str:
        if self._settings.count:
            size = "The pool's size was set."
        elif outcome.menus == usual:
            size = f"{usual} menus suit this much traffic, and no other size did clearly better."
        else:
            size = f"{outcome.menus} menus beat the usual {usual} on both halves of the sessions."
        if self._settings.miss_cost_tokens:
            return f"{size} The miss cost was set."
        if not self._is_safe(outcome):
            return f"{size} No miss cost met the target, so it is the highest that was tried."
        return f"{size} Of the miss costs that met the target, no lower one saved clearly more."
