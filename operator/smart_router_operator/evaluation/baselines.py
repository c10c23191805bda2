"""The simple ways to choose tools that a router has to beat.

The one that matters is a fixed list, which needs no router at all. Finding the smallest that keeps
enough sessions complete is a hard problem, so we search greedily. Tools are dropped one at a time,
each time the one that the fewest sessions still depend on.
"""

import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Self

import numpy as np

from smart_router.protocol import Session, Wire
from smart_router_operator.replay.advisers import RouterAdviser
from smart_router_operator.replay.meter import Meter
from smart_router_operator.replay.peers import with_lists
from smart_router_operator.replay.score import Score
from smart_router_operator.replay.script import Script
from smart_router_operator.training import gates

# A router has upkeep, so a list that saves within five points of it is the better choice.
_NEARLY = 0.05
_FLOOR_MARGIN = 1.1  # token counts here are estimates


class Point(Wire):
    complete: float
    saving: float  # simulated, of the whole bill
    tools_sent: float  # the mean

    @classmethod
    def of(cls, score: Score) -> Self:
        return cls(
            complete=round(score.complete, 4),
            saving=round(score.saving, 4),
            tools_sent=round(score.tools_sent, 1),
        )


class FixedList(Point):
    tools: dict[str, list[str]]  # by agent, the most needed first
    filled: Point | None  # with more tools to reach the cache floor, if that saves more
    fits: bool  # within the model's limit on declarations
    nearly_as_good: bool  # as the router


def rankings(
    adviser: RouterAdviser, scripts: Sequence[Script], past: Sequence[Session], depth: int
) -> dict[str, list[list[str]]]:
    """By baseline, each session's best `depth` tools in order."""
    calls = Counter((session.agent, name) for session in past for name in session.needed)
    ranked: dict[str, list[list[str]]] = {}
    by_agent = {}
    for script in scripts:
        agent, router = script.session.agent, adviser.index(script).router
        assert router
        catalog, message = router.catalog, adviser.engine.embed(script.session.opening)
        if agent not in by_agent:
            frequency = np.array([calls[agent, name] for name in catalog.names], float)
            by_agent[agent] = frequency, adviser.engine.tool_vectors(catalog.tools)
        frequency, vectors = by_agent[agent]
        scores = {
            "most frequent": frequency,
            "BM25": catalog.keywords.scores(message.texts[:1])[0],
            "embedding top-k": vectors @ message.vectors[0],
        }
        for baseline, own in scores.items():
            order = np.argsort(-own, kind="stable")[:depth].tolist()
            ranked.setdefault(baseline, []).append([catalog.names[at] for at in order])
    return ranked


def best_fixed_list(
    meter: Meter, past: Sequence[Session], target: float, limit: int, router_saving: float
) -> FixedList:
    """The order of the tools comes from `past`, and the length from the meter's sessions."""
    scripts, controls = meter.scripts, gates.controls(past)
    smallest, padded = {}, {}
    for agent in dict.fromkeys(script.session.agent for script in scripts):
        own = [script for script in scripts if script.session.agent == agent]
        tokens = own[0].tools.tokens
        order = by_dependence(tokens, (s.needed for s in controls if s.agent == agent))
        smallest[agent] = order[: _least_length(order, [each.needed for each in own], target)]
        floor = own[0].price.cache_floor * _FLOOR_MARGIN - own[0].instruction
        padded[agent] = _filled(smallest[agent], order, tokens, floor)
    score, filled = (
        Score(with_lists(scripts, (lists[each.session.agent] for each in scripts)), meter)
        for lists in (smallest, padded)
    )
    fits = max(map(len, smallest.values())) <= limit
    return FixedList(
        **dict(Point.of(score)),
        tools=smallest,
        filled=Point.of(filled) if filled.saving > score.saving else None,
        fits=fits,
        nearly_as_good=fits and max(score.saving, filled.saving) >= router_saving - _NEARLY,
    )


def by_dependence(tokens: Mapping[str, float], needs: Iterable[frozenset[str]]) -> list[str]:
    """The tools in the reverse of the order in which they are best dropped."""
    served = Counter(need.intersection(tokens) for need in needs)
    users: dict[str, list[frozenset[str]]] = {name: [] for name in tokens}
    for need in served:
        for name in need:
            users[name].append(need)
    dependents = {name: sum(served[need] for need in own) for name, own in users.items()}
    ever = dict(dependents)
    dropped = []
    while dependents:
        name = min(dependents, key=lambda n: (dependents[n], ever[n], -tokens[n], n))
        for need in users[name]:
            if lost := served.pop(need, 0):
                for other in need:
                    dependents[other] -= lost
        del dependents[name]
        dropped.append(name)
    return dropped[::-1]


def _least_length(order: Sequence[str], needs: Sequence[frozenset[str]], target: float) -> int:
    lengths = {name: position for position, name in enumerate(order, start=1)}
    asked = sorted(max((lengths.get(name, 0) for name in need), default=0) for need in needs)
    enough = math.ceil(round(target * len(asked), 6))
    return asked[enough - 1] if enough else 0


def _filled(
    names: list[str], order: Sequence[str], tokens: Mapping[str, float], floor: float
) -> list[str]:
    length, size = len(names), sum(tokens[name] for name in names)
    while size < floor and length < len(order):
        size, length = size + tokens[order[length]], length + 1
    return list(order[:length])
