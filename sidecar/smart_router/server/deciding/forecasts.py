"""A cache guard for each agent, and the forecasts that its recent sessions were given. No I/O."""

import logging

from cachetools import LRUCache

from smart_router.protocol import RouteReply, RouteRequest, Session, short_hash
from smart_router.providers.pricing import price_for
from smart_router.providers.profiles import family_of
from smart_router.routing.outcome import MenuChoice
from smart_router.server.deciding.cache_guard import SUSPENSION_SECONDS, CacheGuard, Forecast
from smart_router.server.deciding.catalogs import PostedCatalog
from smart_router.server.deciding.policy import Policy
from smart_router.session.key import SessionKey

log = logging.getLogger(__name__)

_MOST_AGENTS = 128
_MOST_FORECASTS = 4096


class Forecasts:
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
        full_list_warm = in_time and family.shares_prefix(request.shares_prefix)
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
