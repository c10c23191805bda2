"""Picks the pool's size and the miss cost: the largest saving that meets the target."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache

import numpy as np

from smart_router.routing.arrays import Flags, Floats, Ints
from smart_router.routing.choosing.options import FULL_LIST, Bespoke, Bounds, MenuOptions, Pool
from smart_router.routing.choosing.pool import build_pool, cluster
from smart_router.routing.cost import CostModel
from smart_router.routing.settings import MenuSettings
from smart_router.storage.report import Trial, Tuning
from smart_router_operator.training.fixed_list import fixed_pool, lengths_needed

_POOL_SIZES = (1, 2, 4, 6, 9, 13, 18, 26, 40, 64)
_SESSIONS_TO_WARM_A_MENU = 5  # within one lifetime of the cache: where the search starts
_SESSIONS_TO_FIT_A_MENU, _SESSIONS_TO_TRUST_A_MENU = 15, 50
# The miss costs that are tried are multiples of the full list's bill. This many rungs double it.
_RUNGS = 8
# A failed session costs at least its retry, so the lowest rung is the bill itself.
_LOWEST, _FIRST, _HIGHEST = 0, 4 * _RUNGS, 14 * _RUNGS
_MISSES_TO_COUNT_ON = 5  # where the target allows this many, their count has half of the say
_CLEAR_GAIN = 0.003  # in saving, for a change of the pool's size
_WORTH_THE_RISK = 0.01  # the least saving, net of misses, for which menus are used
_ROOM = 8  # declarations that a fixed list leaves for our own tools, and for what they find
_TIE = 1e-4  # in saving
_NO_GAIN = 0.002  # in saving, for a lower miss cost


@dataclass
class Fold:
    """Sessions to build menus on, and others that neither the judge nor the menus have seen."""

    fitted: Floats  # hazards
    held: Floats
    needed: Flags
    doubtful: Flags
    order: Ints  # of the tools on a fixed list, from the sessions to build on
    groups: dict[int, Ints] = field(default_factory=dict)


@dataclass(frozen=True)
class _Outcome:
    """For each validation session."""

    menus: int
    miss_cost: float
    missed: Flags
    expected_misses: float
    saved: Floats  # as a share of the unrouted bill
    fixed_tools: int | None = None

    @property
    def net_saving(self) -> float:
        """After running each incomplete session again."""
        return float(self.saved.mean() - self.missed.mean())

    def trial(self) -> Trial:
        return Trial(
            menus=self.menus,
            fixed_tools=self.fixed_tools,
            miss_cost_tokens=round(self.miss_cost),
            complete=round(1 - float(self.missed.mean()), 4),
            saving=round(float(self.saved.mean()), 4),
        )


class Tuner:
    def __init__(self, folds: Sequence[Fold], bounds: Bounds, settings: MenuSettings) -> None:
        self._folds, self._bounds, self._settings = folds, bounds, settings
        sessions, share = sum(len(fold.held) for fold in folds), 1 - settings.target_complete
        # The conformal bound: with no more than these, a new session meets the target on average.
        self._allowed = max(share * (sessions + 1) - 1, share * sessions / 2)
        self._trust_in_count = share * sessions / (share * sessions + _MISSES_TO_COUNT_ON)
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
        best, why = outcomes[chosen], self._why(outcomes[chosen], sizes[usual])
        tried = [outcomes[at].trial() for at in sorted(outcomes)]
        if best.net_saving < _WORTH_THE_RISK and not self._settings.miss_cost_tokens:
            best = self._try(best.menus, self._miss_cost(_HIGHEST, costs), costs)
            why = "No menus saved clearly more than their misses cost, so sessions keep every tool."
            tried.append(best.trial())
        if not self._settings.count and (fixed := self._fixed_list(best, costs)):
            best, why = (
                fixed,
                f"One fixed list of {fixed.fixed_tools} tools did as well as any menus.",
            )
            tried.append(fixed.trial())
        return Tuning(routed_share=costs.routed_share, chosen=best.trial(), why=why, tried=tried)

    def counts_to_start_from(self, trial: Trial, sessions: int) -> list[int]:
        """A pool loses menus as it settles, so more groups often end in a cheaper one. Only a
        long history can tell that from the sessions that the pool is built on."""
        more = [] if self._settings.count else [round(1.5 * trial.menus), 2 * trial.menus]
        return sorted(
            {trial.menus, *(n for n in more if n * _SESSIONS_TO_TRUST_A_MENU <= sessions)}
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
        foreseen, would drive every menu to the full list. So a count that is too high is
        blended with the router's own expectation, which moves smoothly."""
        counted, trust = int(outcome.missed.sum()), self._trust_in_count
        return (
            min(counted, trust * counted + (1 - trust) * outcome.expected_misses) <= self._allowed
        )

    def _is_better(self, challenger: _Outcome, holder: _Outcome) -> bool:
        if not self._is_safe(holder):
            return bool(challenger.missed.sum() < holder.missed.sum())
        gain = challenger.saved - holder.saved
        return self._is_safe(challenger) and min(gain[::2].mean(), gain[1::2].mean()) > _CLEAR_GAIN

    def _cheapest_safe(self, menus: int, costs: CostModel) -> _Outcome:
        """The lowest miss cost that meets the target: bracketed by doubling, then bisected."""
        if self._settings.miss_cost_tokens:
            return self._try(menus, self._settings.miss_cost_tokens, costs)
        outcomes: dict[int, _Outcome] = {}

        def safe(rung: int) -> bool:
            if rung not in outcomes:
                outcomes[rung] = self._try(menus, self._miss_cost(rung, costs), costs)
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

    def _miss_cost(self, rung: int, costs: CostModel) -> float:
        return float(costs.billed(float(self._bounds.tokens.sum()), 1) * 2 ** (rung / _RUNGS))

    def _cut_bespoke(self, costs: CostModel, miss_cost: float) -> list[tuple[Bespoke, Bespoke]]:
        return [
            (
                Bespoke.cut(fold.fitted, self._bounds, costs, miss_cost),
                Bespoke.cut(fold.held, self._bounds, costs, miss_cost),
            )
            for fold in self._folds
        ]

    def pools(self, trial: Trial, costs: CostModel) -> list[Pool]:
        """For each fold, the pool that its other sessions give."""
        if trial.fixed_tools:
            return [fixed_pool(fold.order, trial.fixed_tools, self._bounds) for fold in self._folds]
        return self._pools(trial.menus, trial.miss_cost_tokens, costs)

    def _pools(self, menus: int, miss_cost: float, costs: CostModel) -> list[Pool]:
        pools = []
        for fold, (fitted, _) in zip(self._folds, self._cuts(miss_cost, costs), strict=True):
            if menus not in fold.groups:
                fold.groups[menus] = cluster(fold.fitted, menus)
            groups = fold.groups[menus]
            pools.append(build_pool(fold.fitted, groups, self._bounds, costs, miss_cost, fitted))
        return pools

    def _cuts(self, miss_cost: float, costs: CostModel) -> list[tuple[Bespoke, Bespoke]]:
        # Bespoke menus are always cold, so they are the same at any share of the traffic.
        return self._bespoke(CostModel(costs.traffic, costs.price), miss_cost)

    def _try(self, menus: int, miss_cost: float, costs: CostModel) -> _Outcome:
        return self._outcome(self._pools(menus, miss_cost, costs), menus, miss_cost, costs)

    def _outcome(
        self, pools: Sequence[Pool], menus: int, miss_cost: float, costs: CostModel
    ) -> _Outcome:
        """What each validation session gets from a pool that was built without it."""
        parts, cuts = [], self._cuts(miss_cost, costs)
        for fold, pool, (_, held) in zip(self._folds, pools, cuts, strict=True):
            options = MenuOptions(pool, self._bounds, costs, miss_cost)
            weighed = options.weigh(fold.held, held)
            choice = np.where(fold.doubtful, FULL_LIST, weighed.choice)
            shared, rows = choice < len(options.menus), np.arange(len(choice))
            sent = np.where(shared[:, None], options.menus[choice * shared], held.menus)
            missed = (fold.needed & ~sent).any(axis=1)
            parts.append((missed, weighed.miss[rows, choice], weighed.billed[rows, choice]))
        missed, miss, billed = map(np.concatenate, zip(*parts, strict=True))
        unrouted = costs.billed(float(self._bounds.tokens.sum()), costs.warmth(1))
        return _Outcome(menus, miss_cost, missed, float(miss.sum()), 1 - billed / unrouted)

    def _fixed_list(self, router: _Outcome, costs: CostModel) -> _Outcome | None:
        """The shortest that meets the target, if it saves as much as the router."""
        lengths = np.concatenate([lengths_needed(fold.order, fold.needed) for fold in self._folds])
        length = max(int(np.sort(lengths)[-1 - int(self._allowed)]), 1)
        if length > min(self._bounds.max_tools, self._bounds.full_list.sum() - _ROOM):
            return None
        pools = [fixed_pool(fold.order, length, self._bounds) for fold in self._folds]
        outcome = replace(self._outcome(pools, 1, router.miss_cost, costs), fixed_tools=length)
        pays = outcome.net_saving >= _WORTH_THE_RISK
        return outcome if pays and outcome.saved.mean() > router.saved.mean() - _TIE else None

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
