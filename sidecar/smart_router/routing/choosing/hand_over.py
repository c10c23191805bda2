"""Which tools to hand over before a model call.

A tool is handed over when its chance of being called now, times the cost of lacking it, exceeds
what handing it over would waste. So a large tool needs a higher chance than a small one, and a tool
that is sure to be called later costs little to send early.

In `lean`, lacking a tool costs the model call in which it is asked for. In `append` it is a miss.
"""

from dataclasses import replace

import numpy as np

from smart_router.protocol import TopUp
from smart_router.providers.bill import billed_input
from smart_router.routing.arrays import Flags, Floats, Ints
from smart_router.routing.choosing.options import Bounds
from smart_router.routing.cost import HAND_OVER_TOKENS, OWN_TOOL_TOKENS, CostModel
from smart_router.routing.outcome import Conditions
from smart_router.routing.scoring.forecast import Forecast, Position
from smart_router.routing.settings import MenuSettings

_STEPS_TOO_EARLY = 2  # for which a tool is carried, if it is called later and not now
_STEPS_PER_TURN = 2
# In `append`, a miss costs as much as handing over this share of the unpruned prompt. It was chosen
# on public corpora's train splits, for a target that allows `_USUAL_MISSES`.
_MISS_AS_A_SHARE, _USUAL_MISSES = 0.36, 0.02


def carrying(calls: Floats | Ints | float, costs: CostModel) -> Floats:
    """What a token costs that joins the conversation with this many model calls to go."""
    return np.asarray(billed_input(calls, calls - 1, costs.price, written=1))


def gain_per_waste(
    forecast: Forecast, position: Position, tokens: Floats, costs: CostModel
) -> Floats:
    """Times the cost of lacking it, this is above 1 for a tool that is worth handing over."""
    price, usual = costs.price, costs.traffic.model_calls
    taken = _STEPS_PER_TURN * position.turn + position.step
    left = max(usual - taken, usual / 2, 1)
    early = _STEPS_TOO_EARLY * price.cached_ratio
    waste = (1 - forecast.later) * carrying(left, costs) + (forecast.later - forecast.now) * early
    return np.asarray(forecast.now / np.maximum(waste * tokens, 1e-3))


class HandOver:
    """What all the steps of one agent share under one set of conditions."""

    def __init__(
        self,
        bounds: Bounds,
        costs: CostModel,
        settings: MenuSettings,
        conditions: Conditions,
        ask_weight: float,
    ) -> None:
        self._tokens, self._costs, self._settings = bounds.tokens, costs, settings
        self._ask_weight = ask_weight
        self._full_list = float(bounds.full_list @ bounds.tokens)
        self._is_lean = conditions.top_up is TopUp.LEAN
        self._warm = float(costs.warmth(1))

    def lacking(self, prompt_tokens: float | None, held_tokens: float) -> float:
        """What it costs to lack a tool, in billed tokens."""
        costs, settings = self._costs, self._settings
        if self._is_lean:
            cost = self._ask_weight * costs.asking(held_tokens, prompt_tokens)
        else:
            share = _MISS_AS_A_SHARE * _USUAL_MISSES / max(1 - settings.target_complete, 1e-4)
            prompt = self._full_list + costs.traffic.instruction_tokens
            cost = share * prompt * float(costs.per_token(0))
        return settings.miss_cost_tokens or cost

    def pick(
        self,
        asked_for: Flags,
        forecast: Forecast,
        position: Position,
        held: Flags,
        blind: bool = False,
    ) -> Flags:
        """`blind`: the message could not be read, and the model cannot ask. It gets the budget."""
        if not self._is_lean:  # history alone never rules a tool out
            now = np.maximum(forecast.now, forecast.unproven)
            forecast = replace(forecast, now=now, later=np.maximum(forecast.later, now))
        tokens, held_tokens = self._tokens, float(held @ self._tokens)
        worth = gain_per_waste(forecast, position, tokens, self._costs)
        is_worth_it = worth * self.lacking(position.prompt_tokens, held_tokens) > 1
        wanted = np.asarray((is_worth_it | asked_for | blind) & ~held)
        if wanted.any() and wanted @ tokens > (budget := self._budget(position, held_tokens)):
            order = np.flatnonzero(wanted)
            order = order[np.lexsort((-worth[order], ~asked_for[order]))]
            wanted[order] = asked_for[order] | (tokens[order].cumsum() <= budget)
        return wanted

    def _budget(self, position: Position, held_tokens: float) -> float:
        """What can be handed over before the session costs as much as with the full list.

        A session that has gone on for longer than is usual has also saved more.
        """
        calls = _STEPS_PER_TURN * (position.turn + 1) + position.step
        calls = max(calls, round(self._costs.traffic.model_calls))
        price = self._costs.price
        withheld = self._full_list - held_tokens - OWN_TOOL_TOKENS
        saved = withheld * billed_input(calls, calls - 1 + self._warm, price, 1 - self._warm)
        return float(saved / billed_input(calls, calls - 1, price, 1) - HAND_OVER_TOKENS)
