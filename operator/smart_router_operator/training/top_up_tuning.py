"""Tunes the top-up: the highest bar at which the base and the hand-overs meet the target."""

from bisect import bisect_left
from dataclasses import dataclass

import numpy as np

from smart_router.protocol import Reason, TopUp
from smart_router.providers.bill import billed_input
from smart_router.routing.arrays import Flags, Floats, sigmoid
from smart_router.routing.choosing.hand_over import (
    CALL_TOOL_TOKENS,
    HAND_OVER_TOKENS,
    TopUpRule,
    bar_for,
    lean_base,
)
from smart_router.routing.choosing.options import Bounds
from smart_router.routing.cost import CostModel
from smart_router.routing.model import AgentModel, TopUpPlan
from smart_router.routing.outcome import Conditions
from smart_router.routing.scoring.judges import Linear
from smart_router.routing.scoring.turns import USUAL_BLEND
from smart_router.routing.settings import MenuSettings
from smart_router.storage.report import Figures
from smart_router_operator.training.conversations import Conversations
from smart_router_operator.training.logistic import Pairs, fit_linear
from smart_router_operator.training.tuning import allowed_misses

# The bars that are tried, as `bar_for` takes them. However easy the history is, none is higher:
# the next request may be a little less like the past.
_HIGHEST_BAR, _STEPS_PER_HALVING, _STEPS = 4.0, 8, 48
_WHOLE_CHANCE = 0.01  # unneeded tools with less are sampled, and weighted to make up for it
_LEAST_DEMAND = 0.01


@dataclass(frozen=True)
class Start:
    """How each session begins."""

    declared: Flags
    warm: Floats
    topped_up: Flags  # it was pruned


@dataclass(frozen=True)
class _Played:
    held: Flags  # by each session, in the end
    missed: Flags
    saving: float

    def figures(self) -> Figures:
        complete = 1 - float(self.missed.mean())
        return Figures(
            sessions=len(self.missed), complete=round(complete, 4), saving=round(self.saving, 4)
        )


class TopUpTuner:
    def __init__(
        self,
        conversations: Conversations,
        model: AgentModel,
        bounds: Bounds,
        costs: CostModel,
        settings: MenuSettings,
    ) -> None:
        self._conversations, self._names, self._frequency = (
            conversations,
            model.tools,
            model.frequency,
        )
        self._bounds, self._costs = bounds, costs
        self._settings, self._foreign_share = settings, model.foreign_share
        self._blend = _fit_blend(conversations)
        self._chances = conversations.scores.chances(self._blend)

    def tune(self) -> TopUpPlan:
        """Tunes twice, because the base menu and the bar each depend on the other."""
        first = self._highest_safe({})
        demand = self._play_lean(first).held.mean(axis=0)
        # Every session held the first base, so for its tools we use the demand seen in history.
        demand[self._base(first)] = self._frequency[self._base(first)]
        shares = zip(self._names, demand.round(4).tolist(), strict=True)
        return self._highest_safe({name: share for name, share in shares if share >= _LEAST_DEMAND})

    def lean_figures(self, plan: TopUpPlan) -> Figures:
        return self._play_lean(plan).figures()

    def append_figures(self, plan: TopUpPlan, start: Start) -> Figures:
        return self._play(self._rule(plan, TopUp.APPEND), start).figures()

    def _highest_safe(self, demand: dict[str, float]) -> TopUpPlan:
        """Bisects for the highest bar that meets the target, or else comes closest to it."""
        full_list = float(self._bounds.full_list @ self._bounds.tokens)

        def plan(step: int) -> TopUpPlan:
            multiple = _HIGHEST_BAR / 2 ** (step / _STEPS_PER_HALVING)
            return TopUpPlan(blend=self._blend, bar=bar_for(multiple, full_list), demand=demand)

        def misses(step: int) -> int:
            return int(self._play_lean(plan(step)).missed.sum())

        allowed = allowed_misses(len(self._conversations), self._settings.target_complete)
        allowed = max(allowed, misses(_STEPS))
        return plan(bisect_left(range(_STEPS), True, key=lambda step: misses(step) <= allowed))

    def _rule(self, plan: TopUpPlan, top_up: TopUp) -> TopUpRule:
        conditions = Conditions(price=self._costs.price, top_up=top_up)
        return TopUpRule(
            plan, self._bounds, self._costs, self._settings, conditions, self._foreign_share
        )

    def _base(self, plan: TopUpPlan) -> Flags:
        demand = plan.demand_for(self._names, self._frequency)
        return lean_base(self._names, demand, self._bounds, self._costs)

    def _play_lean(self, plan: TopUpPlan) -> _Played:
        rule, base = self._rule(plan, TopUp.LEAN), self._base(plan)
        first = self._conversations.by_number()[0]
        turns = [self._conversations.turns[row] for row in first]
        scores = self._conversations.scores_at(first)
        reasons, _ = rule.open_lean(turns, scores, self._chances[first], base)
        pruned = np.array([reason is Reason.ROUTED for reason in reasons])
        shares = np.where(pruned, pruned.mean(), 1 - pruned.mean())
        declared = np.where(pruned[:, None], base, self._bounds.full_list)
        return self._play(rule, Start(declared, self._costs.warmth(shares), pruned))

    def _play(self, rule: TopUpRule, start: Start) -> _Played:
        talks, tokens, costs = self._conversations, self._bounds.tokens, self._costs
        held, missed = start.declared.copy(), np.zeros(len(talks), bool)
        turn_calls = np.where(talks.needed.any(axis=1), 2, 1)
        calls = np.bincount(talks.sessions, turn_calls)
        # Where history has token counts, it knows better how many calls a session makes.
        scale = costs.traffic.model_calls / calls.mean()
        calls_left, handing = calls.copy(), 0.0
        for rows in talks.by_number():
            own, turns = talks.sessions[rows], [talks.turns[row] for row in rows]
            handed = rule.hand_over(turns, talks.scores_at(rows), self._chances[rows], held[own])
            handed &= start.topped_up[own, None]
            held[own] |= handed
            missed[own] |= (talks.needed[rows] & ~held[own]).any(axis=1)
            left = np.maximum(scale * calls_left[own], 1)
            added = handed @ tokens + HAND_OVER_TOKENS * handed.any(axis=1)
            handing += float(added @ billed_input(left, left - 1, costs.price, written=1))
            calls_left[own] -= turn_calls[rows]
        declared = start.declared @ tokens + CALL_TOOL_TOKENS * start.topped_up
        billed = float(costs.billed(declared, start.warm).mean()) + handing / len(talks)
        unrouted = float(costs.billed(float(tokens.sum()), costs.warmth(1)))
        return _Played(held, missed, 1 - billed / unrouted)


def _fit_blend(conversations: Conversations) -> Linear:
    """The blend has so few weights that we can fit and validate it on the same sessions."""
    evidence, needed = conversations.scores.trained, conversations.needed
    if not evidence:
        return USUAL_BLEND
    chance = np.clip(sigmoid(USUAL_BLEND.logits(evidence)) / _WHOLE_CHANCE, _WHOLE_CHANCE, 1)
    chance[needed] = 1
    pairs = Pairs.drawn(evidence, needed, ~conversations.called, chance)
    return fit_linear(pairs, list(USUAL_BLEND.weights), USUAL_BLEND)
