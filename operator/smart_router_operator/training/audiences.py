"""Plans `lean`: the groups that sessions fall into, and how much asking for a tool weighs.

Both follow from what it would cost to leave each tool undeclared in each session. The tool is then
handed over at some step, asked for, or never missed.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from smart_router.routing.arrays import Flags, Floats, Ints
from smart_router.routing.choosing.hand_over import carrying, gain_per_waste
from smart_router.routing.choosing.lean import (
    TYPICAL_MENU_TOKENS,
    UNFORESEEN,
    USUAL_ASK_WEIGHT,
    Audiences,
    LeanPlan,
    demand_for,
)
from smart_router.routing.choosing.options import hazards
from smart_router.routing.choosing.pool import cluster, membership
from smart_router.routing.cost import CostModel
from smart_router.routing.scoring.forecast import Forecast, Weights, chances_from
from smart_router.routing.settings import MenuSettings
from smart_router_operator.training.foresight import Steps

_ASK_WEIGHTS = USUAL_ASK_WEIGHT * 2 ** np.arange(0, 4.1, 0.25)
_GROUP_COUNTS = (1, 2, 3, 4, 6, 8, 11, 15)
_TASKS_TO_FIT_A_MENU = 6
_STARTS, _ROUNDS = 2, 5
_CLEAR_GAIN = 0.01  # in cost, for more menus
# What sessions really called is all that counts in the end, but a short history shows it by chance.
_TRUST_IN_FORECAST = 0.5


@dataclass(frozen=True)
class _Grouping:
    groups: Ints  # of each session
    declared: Flags  # for each session, by a menu that its own task had no say in
    cost: float


class LeanTuner:
    def __init__(
        self,
        steps: Steps,
        weights: Weights,
        tokens: Floats,
        costs: CostModel,
        settings: MenuSettings,
    ) -> None:
        self._steps, self._tokens, self._costs, self._settings = steps, tokens, costs, settings
        now, later = chances_from(steps.evidence, weights)
        # Where history lacks a message, the forecast is blind as it will not be in service.
        read = steps.has_text[:, None]
        blended = _TRUST_IN_FORECAST * now + np.float32(1 - _TRUST_IN_FORECAST) * steps.now
        self._wanted = np.where(read, blended, steps.now)
        self._unforeseen = np.where(read, np.float32(1), np.float32(UNFORESEEN))
        self._opening = later[steps.starts]
        self._handing = tokens * float(costs.per_token(0))
        lengths = np.diff(steps.starts, append=len(later))
        self._session = np.repeat(np.arange(len(lengths)), lengths)
        left = (steps.starts + lengths)[self._session] - np.arange(len(later))
        self._carried = (carrying(left, costs) / costs.per_token(0))[:, None].astype(np.float32)
        asking = [costs.asking(TYPICAL_MENU_TOKENS, at.prompt_tokens) for at in steps.positions]
        self._asking = np.array(asking, np.float32)[:, None]
        worth = [
            gain_per_waste(Forecast(soon, ever, soon), position, tokens, costs)
            for soon, ever, position in zip(now, later, steps.positions, strict=True)
        ]
        # Times the weight of asking, this is above 1 once the tool has been handed over.
        by_session = np.split(np.array(worth, np.float32) * self._asking * read, steps.starts[1:])
        self._urge = np.vstack([np.maximum.accumulate(own) for own in by_session])

    def plan(self, routed_shares: Sequence[float], target_foreseen: float) -> LeanPlan:
        """With the lowest weight that meets the target, or else comes closest to it."""
        groups = self._best_groups(self._demand(USUAL_ASK_WEIGHT), USUAL_ASK_WEIGHT, 1)
        for weight in _ASK_WEIGHTS.tolist():
            demand = self._demand(weight)
            if self._foreseen(self._tried(groups, demand, 1).declared, weight) >= target_foreseen:
                break
        audiences = []
        for share in routed_shares:
            if share < 1 and groups.any():
                groups = self._best_groups(demand, weight, share, len(np.unique(groups)))
            members = membership(groups)
            means = members @ demand / members.sum(axis=1, keepdims=True)
            audiences.append(Audiences(share, means, members.mean(axis=1)))
        return LeanPlan(audiences, weight)

    def _demand(self, weight: float) -> Floats:
        """For each session and tool, as in `demand_for`."""
        steps, handed = self._steps, self._urge * weight > 1
        earlier = np.roll(handed, 1, axis=0)
        earlier[steps.starts] = False
        lacking = weight * self._asking * self._unforeseen
        asked = self._wanted * (self._carried + lacking / self._handing)
        cost = np.where(handed, self._carried, asked) * ~(earlier | steps.called)
        return np.asarray(np.add.reduceat(cost, steps.starts), np.float32)

    def _foreseen(self, declared: Flags, weight: float) -> float:
        """It errs low, because each session here has fewer precedents than it will in service."""
        first = self._steps.now & ~self._steps.called & self._steps.has_text[:, None]
        lacked = first & ~declared[self._session] & (self._urge * weight <= 1)
        return float(1 - lacked.any(axis=1).sum() / max(int(first.any(axis=1).sum()), 1))

    def _best_groups(self, demand: Floats, weight: float, share: float, most: int = 256) -> Ints:
        tasks = len(np.unique(self._steps.families))
        most = min(most, max(tasks // _TASKS_TO_FIT_A_MENU, 1))
        counts = [count for count in _GROUP_COUNTS if count <= most]
        lacking = weight * self._costs.asking(TYPICAL_MENU_TOKENS)
        expected = demand_for(self._opening, self._tokens, self._costs, lacking) * self._handing
        best = None
        for count in [min(self._settings.count, tasks)] if self._settings.count else counts:
            starts = (cluster(hazards(self._opening), count, seed) for seed in range(_STARTS))
            settled = (self._settled(groups, demand, expected, share) for groups in starts)
            tried = min((self._tried(each, demand, share) for each in settled), key=_cost_of)
            if best is None or tried.cost < (1 - _CLEAR_GAIN) * best.cost:
                best = tried
        assert best
        return best.groups

    def _settled(self, groups: Ints, demand: Floats, expected: Floats, share: float) -> Ints:
        """Alternates between cutting each group's menu and letting each opening choose one."""
        for _ in range(_ROUNDS):
            members = membership(groups)
            declaring = self._declaring(members.mean(axis=1), share)
            menus = members @ demand / members.sum(axis=1)[:, None] * self._handing > declaring
            groups = ((menus * declaring).sum(axis=1) + expected @ ~menus.T).argmin(axis=1)
        return groups

    def _tried(self, groups: Ints, demand: Floats, share: float) -> _Grouping:
        _, group, size = np.unique(groups, return_inverse=True, return_counts=True)
        tasks = group * (self._steps.families.max() + 1) + self._steps.families
        _, task, runs = np.unique(tasks, return_inverse=True, return_counts=True)
        of_task = np.zeros((len(runs), demand.shape[1]), np.float32)
        np.add.at(of_task, task, demand)
        others = np.maximum(size[group] - runs[task], 1)[:, None]
        means = ((membership(groups) @ demand)[group] - of_task[task]) / others
        declaring = self._declaring(size / len(groups), share)[group]
        declared = means * self._handing > declaring
        cost = np.where(declared, declaring, demand * self._handing).sum()
        return _Grouping(groups, declared, float(cost))

    def _declaring(self, shares: Floats, routed_share: float) -> Floats:
        """For each group and tool, what declaring it costs one session."""
        price = self._costs.per_token(self._costs.warmth(shares * routed_share))
        return np.asarray(price[:, None] * self._tokens, np.float32)


def _cost_of(grouping: _Grouping) -> float:
    return grouping.cost
