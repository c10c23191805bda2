"""The simple ways to choose tools that a router has to beat."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Self

import numpy as np

from smart_router.protocol import Session, Wire
from smart_router.routing.arrays import Flags
from smart_router.routing.cost import FLOOR_MARGIN
from smart_router_operator.replay.advisers import RouterAdviser
from smart_router_operator.replay.meter import Meter
from smart_router_operator.replay.peers import with_lists
from smart_router_operator.replay.score import Score
from smart_router_operator.replay.script import Script
from smart_router_operator.training import gates
from smart_router_operator.training.fixed_list import by_dependence, lengths_needed

# A router has upkeep, so a list that saves within five points of it is the better choice.
_NEARLY = 0.05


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
        names = sorted(tokens)
        before = _flags(names, [each.needed for each in controls if each.agent == agent])
        ranked = by_dependence(before, np.array([tokens[name] for name in names]))
        lengths = lengths_needed(ranked, _flags(names, [each.needed for each in own]))
        order = [names[at] for at in ranked]
        smallest[agent] = order[: np.sort(lengths)[math.ceil(round(target * len(own), 6)) - 1]]
        floor = own[0].price.cache_floor * FLOOR_MARGIN - own[0].instruction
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


def _flags(names: list[str], needs: Sequence[frozenset[str]]) -> Flags:
    column, flags = {n: at for at, n in enumerate(names)}, np.zeros((len(needs), len(names)), bool)
    for row, need in zip(flags, needs, strict=True):
        row[[column[name] for name in need if name in column]] = True
    return flags


def _filled(
    names: list[str], order: Sequence[str], tokens: Mapping[str, float], floor: float
) -> list[str]:
    length, size = len(names), sum(tokens[name] for name in names)
    while size < floor and length < len(order):
        size, length = size + tokens[order[length]], length + 1
    return list(order[:length])
