"""The simple ways to choose tools that a router has to beat."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence

import numpy as np

from smart_router.inference.engine import Engine
from smart_router.protocol import Session
from smart_router.routing.arrays import Floats
from smart_router.routing.reading.message import EmbeddedMessage
from smart_router.routing.router import Router
from smart_router_operator.evaluation.replay import Replayer

_Scores = Callable[[EmbeddedMessage], Floats]


def baseline_rankings(
    engine: Engine, replayer: Replayer, past: Sequence[Session], depth: int
) -> dict[str, list[list[str]]]:
    """By baseline, each session's best `depth` tools in order."""
    scorers = {
        agent: _scorers(engine, router, _call_counts(past, agent))
        for agent, router in replayer.routers.items()
    }
    rankings: dict[str, list[list[str]]] = {}
    for session, message in zip(replayer.sessions, replayer.openings, strict=True):
        names = replayer.routers[session.agent].catalog.names
        for baseline, scores in scorers[session.agent].items():
            order = np.argsort(-scores(message), kind="stable")[:depth].tolist()
            rankings.setdefault(baseline, []).append([names[at] for at in order])
    return rankings


def _call_counts(sessions: Sequence[Session], agent: str) -> Counter[str]:
    return Counter(name for each in sessions if each.agent == agent for name in each.needed)


def _scorers(engine: Engine, router: Router, calls: Mapping[str, int]) -> dict[str, _Scores]:
    catalog = router.catalog
    frequency = np.array([calls[name] for name in catalog.names], float)
    vectors = engine.tool_vectors(catalog.tools)
    return {
        "most frequent": lambda message: frequency,
        "BM25": lambda message: catalog.keywords.scores(message.texts[:1])[0],
        "embedding top-k": lambda message: vectors @ message.vectors[0],
    }
