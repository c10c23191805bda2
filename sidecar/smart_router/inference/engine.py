"""An artifact with its embedder: all that routing needs. Every call blocks."""

import threading
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from cachetools import LRUCache

from smart_router.inference.embedder import Embedder, embed_messages, open_embedder
from smart_router.inference.indexer import Indexer
from smart_router.limits import MIB
from smart_router.protocol import Opinion, Reason, Tool, TopUpRequest, short_hash
from smart_router.routing.arrays import Floats
from smart_router.routing.outcome import Conditions, MenuChoice
from smart_router.routing.reading.message import EmbeddedMessage
from smart_router.routing.router import Router
from smart_router.routing.scoring.turns import TurnContext
from smart_router.routing.settings import ModelSettings
from smart_router.storage.artifact import Artifact

_FOUND_TOOLS = 5
_RECENT_BYTES = 3 * MIB  # 2,000 messages, with the default embedder
_USUAL = Conditions()


@dataclass(frozen=True)
class Index:
    """One agent's catalogue, ready for routing."""

    tools: list[Tool]
    router: Router | None  # None if there are no tools


class Engine:
    """Without an artifact it routes as on day zero."""

    def __init__(self, artifact: Artifact | None, embedder: Embedder | None = None) -> None:
        self.artifact = artifact
        self.settings = artifact.settings if artifact else ModelSettings(judges=["prototype"])
        files = artifact.embedder_files if artifact else None
        self.embedder = embedder or open_embedder(self.settings.embedder, files)
        self._indexer = Indexer(artifact, self.settings, self.embedder)
        # The vector of each recent message, which the next turn needs again.
        self._recent: LRUCache[str, Floats] = LRUCache(_RECENT_BYTES, lambda row: row.nbytes)
        self._recent_lock = threading.Lock()

    def index(self, tools: Sequence[Tool], agent: str = "") -> Index:
        """Quick if the agent has had all of these tools before."""
        distinct = list({tool.name: tool for tool in tools}.values())
        if not distinct:
            return Index([], None)
        router = self._indexer.router(distinct, agent)
        return Index(router.catalog.tools, router)

    def embed(self, text: str) -> EmbeddedMessage:
        """For a user's message. As the next turn's `previous`, it is not embedded again."""
        (message,) = embed_messages(self.embedder, [text])
        with self._recent_lock:
            self._recent[short_hash(text)] = message.vectors[:1].copy()
        return message

    def decide(
        self,
        index: Index,
        message: str,
        conditions: Conditions = _USUAL,
        opinions: Sequence[Opinion] = (),
        explain: bool = False,
    ) -> MenuChoice:
        if index.router is None:
            return MenuChoice(None, Reason.SMALL)
        return index.router.decide(self.embed(message), conditions, opinions, explain)

    def top_up(
        self, index: Index, request: TopUpRequest, conditions: Conditions = _USUAL
    ) -> list[str]:
        """The tools to hand over at a later turn. None of them is held already."""
        if index.router is None:
            return []
        previous = self._recall(request.previous) if request.previous else None
        turn = TurnContext(
            self.embed(request.message), previous, request.turn, request.called, request.held
        )
        return index.router.top_up([turn], replace(conditions, top_up=request.top_up))[0]

    def shortlist(
        self, index: Index, message: str, count: int, exclude: Iterable[str] = ()
    ) -> list[Tool]:
        """The tools that best answer the message, best first."""
        if index.router is None:
            return []
        (embedded,) = embed_messages(self.embedder, [message])
        return [index.tools[at] for at in index.router.best_tools(embedded, count, exclude)]

    def search(self, index: Index, query: str, exclude: Iterable[str] = ()) -> list[str]:
        return [tool.name for tool in self.shortlist(index, query, _FOUND_TOOLS, exclude)]

    def widest(self, index: Index, conditions: Conditions = _USUAL) -> list[str] | None:
        return index.router.widest(conditions) if index.router else None

    def tool_vectors(self, tools: Sequence[Tool]) -> Floats:
        return self._indexer.tool_vectors(tools)

    def _recall(self, text: str) -> EmbeddedMessage:
        with self._recent_lock:
            vectors = self._recent.get(short_hash(text))
        return self.embed(text) if vectors is None else EmbeddedMessage([text], vectors)
