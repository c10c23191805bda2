"""What a session's input tokens are billed at, given its declarations and the prefix cache."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from smart_router.protocol import Wire
from smart_router.providers.bill import billed_input
from smart_router.providers.pricing import (
    ASSUMED_INSTRUCTION_TOKENS,
    ASSUMED_TOKENS_PER_CALL,
    ASSUMED_WARM_SESSIONS,
    Price,
)
from smart_router.routing.arrays import Flags, Floats

FLOOR_MARGIN = 1.1  # token counts here are estimates
_LEAST_PER_TOKEN = 0.02
# Roughly what a front end adds: the declarations of `call_tool` and of `find_tools` without its
# names, and the words around a hand-over.
OWN_TOOL_TOKENS, HAND_OVER_TOKENS = 130, 10
# What the model writes to ask for a tool, and to wrap a call in `call_tool`.
ASKING_TOKENS, WRAPPING_TOKENS = 20, 8


class SessionShape(Wire):
    """What an agent's sessions are like."""

    instruction_tokens: float = ASSUMED_INSTRUCTION_TOKENS
    tokens_per_call: float = ASSUMED_TOKENS_PER_CALL  # what each call adds to the conversation
    # The shortest session that uses a tool. It has the least time to pay off a cold start.
    model_calls: float = 2
    sessions_per_lifetime: float = ASSUMED_WARM_SESSIONS  # of the cache, over all replicas


def billed_tokens(
    declarations: Floats | float,
    warm: Floats | float,
    traffic: SessionShape,
    price: Price,
    model_calls: Floats | float | None = None,
) -> Floats:
    """The first call finds its prefix cached with chance `warm`; each later one, the call before.

    Nothing under the cache floor is cached. What a longer prompt does not read, it writes.
    """
    calls = traffic.model_calls if model_calls is None else model_calls
    prefix, step = traffic.instruction_tokens + np.asarray(declarations), traffic.tokens_per_call

    def first_prompts(count: Floats | float) -> Floats:
        return np.asarray(count * (prefix + step * (count + 1) / 2))

    too_short = np.maximum(np.ceil((price.cache_floor - prefix) / max(step, 1)) - 1, 0)
    cached = first_prompts(calls - 1) - first_prompts(np.minimum(too_short, calls - 1))
    cached = cached + warm * prefix * (prefix >= price.cache_floor)
    prompts = first_prompts(calls)
    written = prompts - first_prompts(np.minimum(too_short, calls)) - cached
    return np.asarray(billed_input(prompts, cached, price, written))


@dataclass(frozen=True)
class CostModel:
    traffic: SessionShape
    price: Price
    routed_share: float = 1

    @property
    def _floor(self) -> int:
        """Where the cache gives no discount, there is no floor to stay above."""
        return self.price.cache_floor if self.price.cached_ratio < 1 else 0

    def billed(self, declarations: Floats | float, warm: Floats | float) -> Floats:
        return billed_tokens(declarations, warm, self.traffic, self.price)

    def per_token(self, warm: Floats | float) -> Floats:
        """What one more token of declarations adds to a session's bill."""
        calls = self.traffic.model_calls
        return np.asarray(billed_input(calls, warm + calls - 1, self.price, written=1 - warm))

    @property
    def per_shared_token(self) -> float:
        """The same for a token that every session declares. A free cache counts as a cheap one."""
        return max(float(self.per_token(self.warmth(1))), _LEAST_PER_TOKEN)

    def asking(self, held_tokens: float, prompt_tokens: float | None = None) -> float:
        """One more model call on a cached prompt. `prompt_tokens` leaves out the declarations."""
        traffic = self.traffic
        if prompt_tokens is None:
            conversation = traffic.tokens_per_call * traffic.model_calls / 2
            prompt_tokens = max(traffic.instruction_tokens, 0) + conversation
        prompt = prompt_tokens + held_tokens + OWN_TOOL_TOKENS
        return prompt * self.price.cached_ratio + ASKING_TOKENS * self._per_written_token

    @property
    def dispatching(self) -> float:
        """What a call costs more through `call_tool`."""
        return WRAPPING_TOKENS * self._per_written_token

    @cached_property
    def _per_written_token(self) -> float:
        """It is output first, and then part of every later prompt."""
        output = self.price.output / self.price.input if self.price.input else 1
        return output + float(self.per_token(0))

    def warmth(self, share_of_all_sessions: Floats | float) -> Floats:
        """The chance that another session sent the same prefix within the cache's lifetime."""
        return np.asarray(-np.expm1(-share_of_all_sessions * self.traffic.sessions_per_lifetime))

    def loses_the_cache(self, declarations: Floats, full_list: float) -> Flags:
        """Whether pruning takes a prefix that could be cached to under the floor."""
        room = self._floor - self.traffic.instruction_tokens
        return np.asarray((declarations < room) & (full_list >= room))

    def least_cached_menu(self, full_list: float) -> float:
        """The declaration tokens that keep a prefix over the floor, if the full list's is."""
        instruction, floor = self.traffic.instruction_tokens, self._floor
        if instruction + full_list < floor:
            return 0
        return max(floor * FLOOR_MARGIN - instruction, 0)
