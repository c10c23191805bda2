"""From an agent's declarations to its router.

Many apps give each user a list of their own, drawn from one set of tools. Indexing each list would
cost as much as many decisions. So we index all the tools that an agent is known to have, once, and
the router of each list is a view of that index.
"""

import threading
from collections.abc import Sequence
from weakref import WeakValueDictionary

import numpy as np
from cachetools import LRUCache

from smart_router.inference.embedder import Embedder
from smart_router.limits import MIB
from smart_router.protocol import CHARS_PER_TOKEN, Tool, short_hash
from smart_router.routing.arrays import Floats
from smart_router.routing.catalog.declarations import summary
from smart_router.routing.catalog.index import IndexedCatalog
from smart_router.routing.router import Router
from smart_router.routing.settings import ModelSettings
from smart_router.storage.artifact import Artifact

_VECTOR_BYTES = 16 * MIB  # holds the largest catalogue that we take, with the default embedder
_ROUTER_BYTES = 24 * MIB
# Rough sizes in memory: a parsed schema against its JSON, and a tool's share of an index.
_BYTES_PER_JSON_BYTE = 6
_BYTES_PER_TOOL = 4096

_Key = tuple[str, str | None]  # an agent, and the trained agent whose model it uses


class Indexer:
    def __init__(self, artifact: Artifact | None, settings: ModelSettings, embedder: Embedder):
        self._artifact, self._settings, self._embedder = artifact, settings, embedder
        self._stored: dict[str, Floats] = {}
        if artifact:
            self._stored = dict(zip(map(summary, artifact.tools), artifact.vectors, strict=True))
        self._embedded: LRUCache[str, Floats] = LRUCache(_VECTOR_BYTES, lambda row: row.nbytes)
        # A known router lives as long as any view of it, and a small one for a while longer.
        self._known: WeakValueDictionary[_Key, Router] = WeakValueDictionary()
        self._recent: LRUCache[_Key, Router] = LRUCache(_ROUTER_BYTES, _size)
        self._lock = threading.RLock()

    def router(self, tools: Sequence[Tool], agent: str) -> Router:
        """The tools must have distinct names."""
        trained_as = self._trained_as(agent, {tool.name for tool in tools})
        with self._lock:
            known = self._known.get((agent, trained_as))
            if known is None or not all(map(known.catalog.has, tools)):
                known = self._build(self._all_tools(tools, known, trained_as), trained_as)
                self._known[agent, trained_as] = known
                self._recent.pop((agent, trained_as), None)
                if _size(known) <= _ROUTER_BYTES:
                    self._recent[agent, trained_as] = known
        return known.subset(np.array([known.catalog.positions[tool.name] for tool in tools]))

    def tool_vectors(self, tools: Sequence[Tool]) -> Floats:
        texts = [summary(tool) for tool in tools]
        with self._lock:
            kept = (self._stored.get(text, self._embedded.get(short_hash(text))) for text in texts)
            vectors = {text: row for text, row in zip(texts, kept, strict=True) if row is not None}
            if new := [text for text in texts if text not in vectors]:
                vectors.update(zip(new, self._embedder.embed(new, documents=True), strict=True))
                # Copies, or one row would keep its whole batch in memory.
                self._embedded.update((short_hash(text), vectors[text].copy()) for text in new)
        return np.array([vectors[text] for text in texts])

    def _all_tools(
        self, tools: Sequence[Tool], known: Router | None, trained_as: str | None
    ) -> list[Tool]:
        """Those that it was trained with, those of its earlier lists, and these."""
        trained: list[Tool] = []
        if self._artifact and trained_as is not None:
            trained = self._artifact.tools_of(trained_as)
        # An agent whose tools keep changing must not grow for ever.
        earlier = known.catalog.tools if known and _size(known) < _ROUTER_BYTES else []
        return list({tool.name: tool for tool in (*trained, *earlier, *tools)}.values())

    def _build(self, tools: list[Tool], trained_as: str | None) -> Router:
        artifact = self._artifact
        model = artifact.agents[trained_as] if artifact and trained_as is not None else None
        # Of an artifact trained for other agents, only the prototype may speak for this one.
        borrowed = model is None and artifact is not None and artifact.trained
        trusted = not (borrowed and "xgboost" in self._settings.judges)
        catalog = IndexedCatalog(tools, self.tool_vectors(tools))
        return Router(catalog, model, self._settings.menus, trusted=trusted)

    def _trained_as(self, agent: str, names: set[str]) -> str | None:
        """An agent that history does not name takes the model that knows most of its tools."""
        agents = self._artifact.agents if self._artifact else {}

        def known_share(other: str) -> float:
            model = agents[other]
            return len(names.intersection(model.tools)) / len(names) if model else 0

        if agent in agents:
            return agent if known_share(agent) > 0 else None
        nearest = max(agents, key=known_share, default=None)
        return nearest if nearest is not None and known_share(nearest) > 0.5 else None


def _size(router: Router) -> int:
    json_bytes = int(router.catalog.tokens.sum()) * CHARS_PER_TOKEN
    return json_bytes * _BYTES_PER_JSON_BYTE + len(router.catalog) * _BYTES_PER_TOOL
