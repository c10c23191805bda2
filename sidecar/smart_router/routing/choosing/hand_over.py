"""Which tools to hand over at a turn, and which to declare as the base of `lean`.

A tool is handed over when its chance of being needed, for each token of its declaration, clears a
bar. So a large tool needs a higher chance than a small one. The bar does not depend on prices: it
decides how many sessions stay complete, and that must not change with the model. Prices set a
budget instead, so that one turn never hands over more than pruning saves the session.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from smart_router.protocol import Reason, TopUp
from smart_router.providers.pricing import ASSUMED_INSTRUCTION_TOKENS
from smart_router.routing.arrays import Flags, Floats
from smart_router.routing.choosing.options import Bounds, hazards
from smart_router.routing.cost import CostModel
from smart_router.routing.model import AgentModel, TopUpPlan
from smart_router.routing.outcome import Candidate, Conditions
from smart_router.routing.reading.message import EmbeddedMessage
from smart_router.routing.reading.text import words
from smart_router.routing.scoring.turns import USUAL_BLEND, TurnContext, TurnScores
from smart_router.routing.settings import MenuSettings

# What a front end adds, roughly: the declaration of `call_tool`, and the words around a hand-over.
CALL_TOOL_TOKENS = 65
HAND_OVER_TOKENS = 10

# Bars that nothing has tuned, for a tool as large as the whole unpruned prefix. These and the
# factors below were chosen on the train splits of public corpora.
_DAY_ZERO_BAR = 1.4
_SAFETY_NET_BAR = 2.8  # for the turn judge's own say, beside a trained router or `find_tools`
_USUAL_MISSES = 0.02  # the share of sessions that those were chosen for
_APPEND_FACTOR = 4  # its menu meets the target by itself

_OWN_TOOLS = 2  # room among the declarations for `call_tool` and `find_tools`
_BASE_GRAIN = 128  # tokens; prompts of about one size must still share their base


@dataclass(frozen=True)
class Bars:
    """The least probability per token at which a tool is handed over, for each judge."""

    trained: float
    untrained: float

    @classmethod
    def of(
        cls, trained: float | None, full_list: float, target: float, conditions: Conditions
    ) -> "Bars":
        alone = trained is None and not conditions.recovery
        untrained = bar_for(_DAY_ZERO_BAR if alone else _SAFETY_NET_BAR, full_list)
        untrained *= max(1 - target, 1e-4) / _USUAL_MISSES
        factor = _APPEND_FACTOR if conditions.top_up is TopUp.APPEND else 1
        return cls(
            (trained * factor if trained else untrained) / conditions.caution,
            untrained / conditions.caution,
        )

    def cleared(self, chances: Floats, untrained: Floats, tokens: Floats) -> Floats:
        """How many times over each tool clears its bar."""
        return np.asarray(np.maximum(chances / self.trained, untrained / self.untrained) / tokens)


def bar_for(multiple: float, full_list: float) -> float:
    """The more the full list costs, the more a session can afford to be handed."""
    return multiple / (full_list + ASSUMED_INSTRUCTION_TOKENS)


def budget(costs: CostModel, declared: Floats | float, full_list: float, warm: float = 1) -> Floats:
    """The tokens that can be handed over before a session costs as much as with the full list."""
    saved = costs.billed(full_list, costs.warmth(1)) - costs.billed(
        declared + CALL_TOOL_TOKENS, warm
    )
    return np.asarray(saved / costs.per_token(0) - HAND_OVER_TOKENS)


def pick(cleared: Floats, asked_for: Flags, held: Flags, tokens: Floats, budgets: Floats) -> Flags:
    """For each row, the best tools that clear the bar and fit, and all that were asked for."""
    wanted = ((cleared > 1) | asked_for) & ~held
    for row in np.flatnonzero(wanted @ tokens > budgets):
        order = np.flatnonzero(wanted[row])
        order = order[np.lexsort((-cleared[row, order], ~asked_for[row, order]))]
        wanted[row, order] = asked_for[row, order] | (tokens[order].cumsum() <= budgets[row])
    return wanted


def lean_base(names: list[str], demand: Floats, bounds: Bounds, costs: CostModel) -> Flags:
    """The tools that are cheaper to declare for all than to hand to the `demand` share who want
    them, and then the next most wanted, up to the cache floor."""
    order = np.lexsort((np.array(names), bounds.tokens, -demand, ~bounds.required))
    tokens = bounds.tokens[order]
    least = costs.least_cached_menu(float(bounds.full_list @ bounds.tokens))
    least = max(-(-least // _BASE_GRAIN) * _BASE_GRAIN, 1)
    declaring = costs.per_token(costs.warmth(costs.routed_share))
    kept = (demand[order] * costs.per_token(0) > declaring) | (tokens.cumsum() - tokens < least)
    most = max(min(bounds.max_tools, int(bounds.full_list.sum()) - _OWN_TOOLS), 1)
    base = bounds.required.copy()
    base[order[kept][:most]] = True
    return base


# An untuned router's bar is this number divided by the menus' miss cost, where the miss cost is
# measured in multiples of the full list's bill.
_BAR_TIMES_MISS_COST = 2.75
_UNTUNED_BARS = (0.35, 2.75)
_CALLS_PER_TURN = 2
_WORDS_TO_TELL_A_LANGUAGE = 3  # "ok thx" looks foreign too
_EVERYTHING = np.float32(1e12)  # times any tool's score, this clears the bar


def untuned_plan(model: AgentModel, full_list: float, costs: CostModel) -> TopUpPlan:
    """For an artifact from before top-up, or a history without the text of later turns.

    Traffic that needed a high miss cost to keep its menus safe needs a low bar too.
    """
    miss_cost = model.plans[0].miss_cost / float(costs.billed(full_list, 1))
    multiple = float(np.clip(_BAR_TIMES_MISS_COST / miss_cost, *_UNTUNED_BARS))
    return TopUpPlan(blend=USUAL_BLEND, bar=bar_for(multiple, full_list))


class TopUpRule:
    """Everything that the turns of one agent share under one set of conditions."""

    def __init__(
        self,
        plan: TopUpPlan | None,
        bounds: Bounds,
        costs: CostModel,
        settings: MenuSettings,
        conditions: Conditions,
        foreign_share: float,
    ) -> None:
        self.bounds, self.costs = bounds, costs
        self.blend = plan.blend if plan else USUAL_BLEND
        self._recovery, self._foreign_share = conditions.recovery, foreign_share
        self._full_list = float(bounds.full_list @ bounds.tokens)
        bar = plan.bar if plan else None
        if settings.miss_cost_tokens:
            bar = float(costs.per_token(0)) / settings.miss_cost_tokens
        self.bars = Bars.of(bar, self._full_list, settings.target_complete, conditions)
        self.miss_cost = float(costs.per_token(0)) / self.bars.trained  # what the bar amounts to
        self.base_warmth = float(costs.warmth(costs.routed_share))

    def hand_over(
        self, turns: Sequence[TurnContext], scores: TurnScores, chances: Floats, held: Flags
    ) -> Flags:
        tokens = self.bounds.tokens
        cleared = self.bars.cleared(chances, scores.untrained, tokens)
        # With no `find_tools` to fall back on, a message that we cannot read gets the whole budget.
        cleared[[not self._recovery and self._is_obscure(turn) for turn in turns]] *= _EVERYTHING
        numbers, declared = np.array([turn.number for turn in turns]), held @ tokens
        budgets = np.empty(len(turns))
        for number in set(numbers.tolist()):
            rows = numbers == number
            budgets[rows] = budget(self._costs_at(number), declared[rows], self._full_list)
        return pick(cleared, scores.asked_for, held, tokens, budgets)

    def open_lean(
        self, turns: Sequence[TurnContext], scores: TurnScores, chances: Floats, base: Flags
    ) -> tuple[list[Reason], Flags]:
        """For each opening, whether its session takes the base, and what it is handed if so."""
        tokens, declared = self.bounds.tokens, float(base @ self.bounds.tokens)
        room = float(budget(self.costs, declared, self._full_list, self.base_warmth))
        cleared = self.bars.cleared(chances, scores.untrained, tokens)
        handed = pick(cleared, scores.asked_for, base, tokens, np.full(len(turns), room))
        unaffordable = -np.expm1(
            -(hazards(chances) * ((cleared > 1) & ~base & ~handed)).sum(axis=1)
        )
        # Over the declaration limit there is no full list to be safe with.
        outgrown = self.bounds.full_list.all() & (
            (handed @ tokens > room) | (unaffordable > self.bounds.max_miss)
        )
        under_floor = self.costs.loses_the_cache(np.array(declared), self._full_list)

        def reason(message: EmbeddedMessage, is_outgrown: bool) -> Reason:
            if under_floor:
                return Reason.FLOOR
            # An image alone has no text. A greeting is harmless: the next turn is read.
            if message.is_obscure(self._foreign_share) or not message.original.strip():
                return Reason.LOWCONF
            return Reason.CHEAP if is_outgrown or room <= 0 else Reason.ROUTED

        return list(map(reason, (turn.message for turn in turns), outgrown)), handed

    def lean_candidates(
        self, chances: Floats, base: Flags, handed: Flags, pruned: bool
    ) -> list[Candidate]:
        """For `explain`: the base with the first hand-over, beside not pruning."""
        costs, tokens, whole = self.costs, self.bounds.tokens, self.bounds.full_list

        def candidate(label: str, held: Flags, warm: float, billed: Floats) -> Candidate:
            miss = float(-np.expm1(-hazards(chances) @ ~held))
            return Candidate(
                label=label,
                tools=int(held.sum()),
                warm=warm,
                billed_tokens=float(billed),
                miss=miss,
                expected_cost=float(billed) + miss * self.miss_cost,
                chosen=(label == "base") == pruned,
            )

        added = (handed @ tokens + HAND_OVER_TOKENS * handed.any()) * costs.per_token(0)
        lean = costs.billed(base @ tokens + CALL_TOOL_TOKENS, self.base_warmth) + added
        warm = float(costs.warmth(1))
        unpruned = costs.billed(self._full_list, warm)
        return [
            candidate("base", base | handed, self.base_warmth, lean),
            candidate("full list" if whole.all() else "widest", whole, warm, unpruned),
        ]

    def _is_obscure(self, turn: TurnContext) -> bool:
        message = turn.message
        return (
            message.is_obscure(self._foreign_share)
            and len(words(message.texts[0])) >= _WORDS_TO_TELL_A_LANGUAGE
        )

    def _costs_at(self, number: int) -> CostModel:
        """A session that has gone on for longer than is usual has also saved more."""
        traffic = self.costs.traffic
        calls = max(traffic.model_calls, _CALLS_PER_TURN * (number + 1))
        return replace(self.costs, traffic=traffic.model_copy(update={"model_calls": calls}))
