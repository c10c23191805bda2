"""The after-the-fact cache guard: is pruning raising an agent's bill? No I/O.

A menu is chosen on a forecast of how often its prefix is cached. The guard prices the tokens that
the model reports against the same calls with the full list. When the hits fall short of the
forecast and the full list would have been cheaper, pruning pauses, and is then tried afresh.
"""

import logging
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from cachetools import LRUCache

from smart_router.protocol import RouteReply, RouteRequest, Session, Usage, short_hash
from smart_router.providers.bill import billed_call, billed_input
from smart_router.providers.pricing import Price, price_for
from smart_router.providers.profiles import family_of
from smart_router.routing.outcome import MenuChoice
from smart_router.server.deciding.catalogs import PostedCatalog
from smart_router.server.deciding.policy import Policy
from smart_router.session.key import SessionKey

log = logging.getLogger(__name__)

# Guesses. The watchdog gives the statistical verdict; this only stops a plain loss early.
MIN_SESSIONS = 30
SUSPENSION_SECONDS = 900
_WINDOW = 200
_MIN_UNPRUNED_CALLS = 10
_MENUS_KEPT = 512

_MOST_AGENTS = 128
_MOST_FORECASTS = 4096


@dataclass(slots=True)
class Forecast:
    """What was expected of a pruned session."""

    warm: float
    removed_tokens: float
    full_list_warm: bool  # the agent's traffic, unrouted, would have kept the full list cached
    opened: bool = False  # its first call has been reported


class _Part(NamedTuple):
    billed: float
    full_prompt: float  # of the same calls with the full list
    full_cacheable: float  # what a working cache would have taken off that


class CacheGuard:
    """For one agent under one generation."""

    def __init__(self) -> None:
        self._last_session = float("-inf")
        self._suspended_until: float | None = None
        self._menus: LRUCache[int, bool] = LRUCache(_MENUS_KEPT)
        self._shortfalls: deque[float] = deque(maxlen=_WINDOW)
        self._parts: deque[_Part] = deque(maxlen=_WINDOW)
        self._unpruned_first: deque[float] = deque(maxlen=_WINDOW // 4)
        self._unpruned_later: deque[float] = deque(maxlen=_WINDOW // 4)

    def suspended(self, now: float) -> bool:
        if self._suspended_until is not None and now >= self._suspended_until:
            self._start_afresh()
        return self._suspended_until is not None

    def arrive(self, now: float, cache_seconds: float) -> bool:
        """Notes a session of any arm, and says whether it came within a cache's lifetime."""
        gap, self._last_session = now - self._last_session, now
        return gap < cache_seconds

    def is_warming_up(self, menu: Sequence[str], warm: float) -> bool:
        """A shared menu's first use is cold by necessity, and says nothing of the forecast."""
        if not warm:
            return False
        key = hash(tuple(menu))
        known = self._menus.get(key)
        self._menus[key] = True
        return not known

    def see_pruned(
        self, forecast: Forecast, calls: Sequence[Usage], price: Price, now: float
    ) -> None:
        if not forecast.opened:
            self._shortfalls.append(forecast.warm - _cached_share(calls[0]))
        self._parts.append(_price_part(forecast, calls, price))
        forecast.opened = True
        if self._suspended_until is None and self._losing():
            self._suspended_until = now + SUSPENSION_SECONDS

    def see_unpruned(self, calls: Sequence[Usage]) -> None:
        self._unpruned_first.append(_cached_share(calls[0]))
        self._unpruned_later.extend(map(_cached_share, calls[1:]))
        # A model that caches nothing looks like a loss until the full list is seen to miss too.
        if self._suspended_until is not None and not self._losing():
            self._start_afresh()

    def _losing(self) -> bool:
        if len(self._shortfalls) < MIN_SESSIONS or sum(self._shortfalls) <= 0:
            return False
        billed, full_prompt, full_cacheable = map(sum, zip(*self._parts, strict=True))
        return bool(billed > full_prompt - full_cacheable * self._full_list_hit_rate())

    def _full_list_hit_rate(self) -> float:
        """The better of two, since a small control arm opens colder than an unrouted app would."""
        samples = (self._unpruned_first, self._unpruned_later)
        rates = [sum(seen) / len(seen) for seen in samples if len(seen) >= _MIN_UNPRUNED_CALLS]
        return max(rates, default=1)

    def _start_afresh(self) -> None:
        self._suspended_until = None
        self._menus.clear()
        self._shortfalls.clear()
        self._parts.clear()


def _cached_share(call: Usage) -> float:
    return min(call.cached / call.prompt, 1)


def _price_part(forecast: Forecast, calls: Sequence[Usage], price: Price) -> _Part:
    full = [call.prompt + forecast.removed_tokens for call in calls]
    if forecast.opened:  # after the user's pause, the full list would have fared as the menu did
        first = calls[0].cached and calls[0].cached + forecast.removed_tokens
    else:
        first = full[0] * forecast.full_list_warm
    reusable = sum(prefix for prefix in [first, *full[:-1]] if prefix >= price.cache_floor)
    billed = sum(billed_call(call, price) for call in calls)
    return _Part(billed, sum(full), sum(full) - billed_input(sum(full), reusable, price))


class Forecasts:
    """A guard for each agent, and the forecasts that its recent sessions were given."""

    def __init__(self) -> None:
        self._guards: LRUCache[str, CacheGuard] = LRUCache(_MOST_AGENTS)
        self._forecasts: LRUCache[str, Forecast] = LRUCache(_MOST_FORECASTS)

    def suspended(self, agent: str, generation: str | None, now: float) -> bool:
        return self._guard(agent, generation).suspended(now)

    def count_suspended(self, now: float) -> int:
        return sum(guard.suspended(now) for guard in list(self._guards.values()))

    def expect(
        self,
        request: RouteRequest,
        reply: RouteReply,
        choice: MenuChoice,
        of: PostedCatalog,
        now: float,
    ) -> None:
        guard = self._guard(request.agent, reply.generation)
        family = family_of(request.model)
        in_time = guard.arrive(now, family.cache_seconds)
        full_list_warm = in_time and request.shares_prefix is not False
        if reply.tools and not guard.is_warming_up(reply.tools, choice.warm):
            forecast = Forecast(choice.warm, of.tokens_outside(reply.tools), full_list_warm)
            self._forecasts[SessionKey.of(request).digest()] = forecast

    def observe(self, part: Session, handed_tokens: float, policy: Policy, now: float) -> None:
        calls = [usage for turn in part.turns for usage in turn.usage if usage.prompt]
        if not calls:
            return
        guard = self._guard(part.agent, part.generation)
        was_suspended = guard.suspended(now)
        if not part.pruned:
            guard.see_unpruned(calls)
        elif forecast := self._forecasts.get(SessionKey.of(part).digest()):
            forecast.removed_tokens -= handed_tokens  # they are in the prompt from now on
            price = price_for(calls[0].model, policy.rollout.pricing)
            guard.see_pruned(forecast, calls, price, now)
        if guard.suspended(now) and not was_suspended:
            log.warning(
                "pruning raises the bill of agent %.100r, whose menus miss the cache; "
                "new sessions get the full list for %d minutes",
                *(part.agent, SUSPENSION_SECONDS // 60),
            )

    def _guard(self, agent: str, generation: str | None) -> CacheGuard:
        key = short_hash(repr((agent, generation)))  # of one size, however long the names
        if (guard := self._guards.get(key)) is None:
            guard = self._guards[key] = CacheGuard()
        return guard
