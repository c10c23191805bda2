"""Answers the player's questions with a router, under the same conditions as a sidecar sets."""

import copy
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Self

import numpy as np

from smart_router.inference.embedder import Embedder, embed_messages
from smart_router.inference.engine import Engine, Index
from smart_router.protocol import RouteRequest, TopUpRequest
from smart_router.routing.arrays import Floats
from smart_router.routing.outcome import MenuChoice
from smart_router.server.deciding.policy import Policy
from smart_router.storage.rollout import Rollout
from smart_router_operator.replay.script import Catalog, Script

_EMBEDDING_BLOCK = 256


class RouterAdviser:
    def __init__(self, engine: Engine, rollout: Rollout, *, explain: bool = False) -> None:
        self.engine = copy.copy(engine)
        self.engine.embedder = Remembering(engine.embedder)
        self.rollout, self._explain = rollout, explain
        self._policy = Policy(rollout)
        self._indexes: dict[Catalog, Index] = {}

    def under(self, rollout: Rollout) -> Self:
        """It shares the indexes, and the messages that have been embedded."""
        other = copy.copy(self)
        other.rollout, other._policy = rollout, Policy(rollout)
        return other

    def embed_ahead(self, scripts: Iterable[Script]) -> None:
        """A block of messages is embedded far faster than each by itself."""
        texts = [turn.user for script in scripts for turn in script.session.turns if turn.user]
        for start in range(0, len(texts), _EMBEDDING_BLOCK):
            embed_messages(self.engine.embedder, texts[start : start + _EMBEDDING_BLOCK])

    def index(self, script: Script) -> Index:
        if script.tools not in self._indexes:
            tools = list(script.tools.by_name.values())
            self._indexes[script.tools] = self.engine.index(tools, script.session.agent)
        return self._indexes[script.tools]

    def route(self, script: Script, request: RouteRequest) -> MenuChoice:
        index = self.index(script)
        conditions = self._policy.conditions(request, len(index.tools))
        choice = self.engine.decide(index, request.message, conditions, explain=self._explain)
        return replace(choice, menu=choice.menu or self.engine.widest(index, conditions))

    def top_up(self, script: Script, request: TopUpRequest) -> list[str]:
        conditions = self._policy.turn_conditions(request, request.top_up)
        return self.engine.top_up(self.index(script), request, conditions)


class Remembering:
    """An embedder that embeds no message twice."""

    def __init__(self, embedder: Embedder) -> None:
        self._embedder, self.remote = embedder, embedder.remote
        self._vectors: dict[str, Floats] = {}

    def embed(self, texts: Sequence[str], *, documents: bool = False) -> Floats:
        if documents:
            return self._embedder.embed(texts, documents=True)
        if new := [text for text in dict.fromkeys(texts) if text not in self._vectors]:
            self._vectors.update(zip(new, self._embedder.embed(new), strict=True))
        return np.array([self._vectors[text] for text in texts])

    def knows(self, text: str) -> bool:
        return self._embedder.knows(text)
