"""What the control arm's openings would have cost in an app that was not routed.

A small control arm sends the full list so seldom that its first calls often miss the cache, and
that would pass for a saving. So we price them with the cached share that they would have had if
all the traffic had sent the full list. That share is measured, because a cache misses now and then
and some apps have none. First calls that the agent's own request made miss the cache are left out,
since more traffic would not have helped them.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from smart_router.protocol import Session, Usage
from smart_router.providers.bill import billed_call, billed_input, input_dollars
from smart_router.providers.families import family_of
from smart_router.providers.pricing import (
    ASSUMED_WARM_SESSIONS,
    Price,
    Pricing,
    tariff_for,
)
from smart_router_operator.watchdog.observations import Observation


@dataclass(frozen=True, slots=True)
class _Opening:
    """An agent's first model call."""

    root_id: str
    usage: Usage
    price: Price
    control: bool
    pruned: bool
    followed_its_prefix: bool  # another session had just sent the same declarations
    followed_any: bool  # it would have, had every session sent the full list

    @property
    def cached(self) -> int:
        return min(self.usage.cached, self.usage.prompt)

    @property
    def cold_premium(self) -> float:
        """The dollars that it would have saved, had all its prompt been read from the cache."""
        usage, price = self.usage, self.price
        billed = billed_call(usage, price) - usage.cache_created
        return input_dollars(billed - billed_input(usage.prompt, usage.prompt, price), price)


@dataclass
class Warming:
    """In dollars. `doubt` is the standard error of the sum of the discounts."""

    discounts: dict[str, float] = field(default_factory=lambda: defaultdict(float))  # by root
    warmed: set[str] = field(default_factory=set)  # the roots whose opening was really cold
    doubt: float = 0


def warm_controls(observations: Sequence[Observation], pricing: Pricing) -> Warming:
    agents: dict[tuple[str, str | None], list[_Opening]] = {}
    for agent, opening in _openings(observations, pricing):
        agents.setdefault((agent, opening.usage.model), []).append(opening)
    warming = Warming()
    for openings in agents.values():
        controls = [each for each in openings if each.control]
        if not controls:
            continue
        own_share, _ = _cached_share(controls)
        share, error = _unrouted_share(openings)
        if share <= own_share:
            continue
        turned_warm = (share - own_share) / (1 - own_share)  # of the uncached tokens
        for each in controls:
            warming.discounts[each.root_id] += each.cold_premium * turned_warm
            if _is_cold(each) and (each.usage.prompt - each.cached) * turned_warm >= 1:
                warming.warmed.add(each.root_id)
        all_cold = sum(each.cold_premium for each in controls) / (1 - own_share)
        warming.doubt += min(error, share - own_share) * all_cold
    return warming


def _unrouted_share(openings: Sequence[_Opening]) -> tuple[float, float]:
    """The cached share of first calls if all sent the full list, with its standard error.

    Three figures are at most that share, and we take the highest. One is the routed arm's, whose
    traffic is spread over many menus. The other two are of sessions, pruned or not, that came just
    after another with the same tools, times how often a session comes just after any other.
    """
    bounds = [_cached_share([each for each in openings if not each.control])]
    kept_warm = sum(each.followed_any for each in openings) / len(openings)
    for pruned in (False, True):
        followers = [e for e in openings if e.followed_its_prefix and e.pruned is pruned]
        share, error = _cached_share(followers)
        bounds.append((share * kept_warm, error))
    return max(bounds)


def _cached_share(openings: Sequence[_Opening]) -> tuple[float, float]:
    if not openings:
        return 0, 0
    share = sum(each.cached for each in openings) / sum(each.usage.prompt for each in openings)
    cold = (sum(map(_is_cold, openings)) + 1) / (len(openings) + 2)
    return share, math.sqrt(cold * (1 - cold) / len(openings))


def _is_cold(opening: _Opening) -> bool:
    return 2 * opening.cached < opening.usage.prompt


def _opens_cold(session: Session) -> bool:
    return any(step.lost_cache for turn in session.turns[:1] for step in turn.steps[:1])


def _openings(
    observations: Iterable[Observation], pricing: Pricing
) -> Iterator[tuple[str, _Opening]]:
    firsts = [
        (session, each, usage)
        for each in observations
        for session in each.sessions
        if not _opens_cold(session)
        and (usage := next((u for turn in session.turns for u in turn.usage if u.prompt), None))
    ]
    clock = [session.time.timestamp() for session, _, _ in firsts if session.time]
    undated = len(clock) < len(firsts)
    if undated:
        clock = list(range(len(firsts)))
    last_sent: dict[object, float] = defaultdict(lambda: -math.inf)
    for row in sorted(range(len(firsts)), key=clock.__getitem__):
        (session, root, usage), now = firsts[row], clock[row]
        lifetime = ASSUMED_WARM_SESSIONS if undated else family_of(usage.model).cache_seconds
        full_list = (session.agent, session.catalog, usage.model)
        prefix = (full_list, frozenset(session.menu or ()) if session.pruned else None)
        followed = (now - last_sent[sent] <= lifetime for sent in (prefix, full_list))
        price = tariff_for(usage.model, pricing, root.day).at(usage.prompt)
        opening = _Opening(root.root_id, usage, price, root.is_control, session.pruned, *followed)
        yield session.agent, opening
        last_sent[prefix] = last_sent[full_list] = now
