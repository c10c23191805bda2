"""An artifact with its embedder: all that routing needs. Every call blocks."""

import threading
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

from cachetools import LRUCache

from smart_router.inference.embedder import Embedder, embed_messages, open_embedder
from smart_router.inference.indexer import Indexer
from smart_router.limits import MIB
from smart_router.protocol import Instruction, Opinion, Reason, Tool, TopUpRequest, short_hash
from smart_router.routing.arrays import Floats
from smart_router.routing.outcome import Conditions, MenuChoice
from smart_router.routing.reading.message import EmbeddedMessage
from smart_router.routing.router import Router
from smart_router.routing.scoring.forecast import Position, Reading
from smart_router.routing.settings import ModelSettings
from smart_router.storage.artifact import Artifact

_FOUND_TOOLS = 5
_RECENT_BYTES = 4 * MIB  # 2,000 messages, with the default embedder
_READING_BYTES = 6 * MIB  # 400 turns, with 500 tools
_USUAL = Conditions()


@dataclass(frozen=True, eq=False)
class Index:
    """One agent's catalogue, ready for routing."""

    tools: list[Tool]
    router: Router | None  # None if there are no tools
    key: object = field(default_factory=object)  # stands for it in a cache, and keeps nothing alive


class Engine:
    """Without an artifact it routes as on day zero."""

    def __init__(self, artifact: Artifact | None, embedder: Embedder | None = None) -> None:
        self.artifact = artifact
        self.settings = artifact.settings if artifact else ModelSettings(judges=["prototype"])
        files = artifact.embedder_files if artifact else None
        self.embedder = embedder or open_embedder(self.settings.embedder, files)
        self._indexer = Indexer(artifact, self.settings, self.embedder)
        # Both only spare work. A later step needs the same messages again, and a step inside a
        # turn the same reading of them.
        self._recent: LRUCache[str, EmbeddedMessage] = LRUCache(_RECENT_BYTES, _size_of_message)
        self._readings: LRUCache[Hashable, Reading] = LRUCache(_READING_BYTES, _size_of_reading)
        self._lock = threading.Lock()

    def index(self, tools: Sequence[Tool], agent: str = "") -> Index:
        """Quick if the agent has had all of these tools before."""
        distinct = list({tool.name: tool for tool in tools}.values())
        if not distinct:
            return Index([], None)
        router = self._indexer.router(distinct, agent)
        return Index(router.catalog.tools, router)

    def embed(self, text: str) -> EmbeddedMessage:
        """For a user's message, which its session's later steps need not embed again."""
        (message,) = embed_messages(self.embedder, [text])
        if _size_of_message(message) <= _RECENT_BYTES:
            with self._lock:
                self._recent[text] = message
        return message

    def decide(
        self,
        index: Index,
        message: str | EmbeddedMessage,
        conditions: Conditions = _USUAL,
        opinions: Sequence[Opinion] = (),
        explain: bool = False,
    ) -> MenuChoice:
        if index.router is None:
            return MenuChoice(None, Reason.SMALL)
        embedded = self.embed(message) if isinstance(message, str) else message
        read = partial(
            self._read, index.router, index.key, conditions.instruction, embedded.original
        )
        return index.router.decide(embedded, conditions, opinions, explain, read)

    def top_up(
        self, index: Index, request: TopUpRequest, conditions: Conditions = _USUAL
    ) -> list[str]:
        """The tools to hand over before a later model call. None of them is held already."""
        if index.router is None:
            return []
        position = Position(
            request.turn, request.step, request.called, request.held, request.prompt_tokens
        )
        texts = (request.message, request.previous, request.opening if request.turn else "")
        reading = self._read(index.router, index.key, request.instruction, *texts)
        return index.router.top_up(reading, position, replace(conditions, top_up=request.top_up))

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

    def _read(
        self,
        router: Router,
        key: object,
        instruction: Instruction | None,
        message: str,
        previous: str = "",
        opening: str = "",
    ) -> Reading:
        digest = instruction.digest if instruction else ""
        key = (key, digest, *map(short_hash, (message, previous, opening)))
        with self._lock:
            reading = self._readings.get(key)
        if reading is None:
            before, first = (self._recall(text) if text else None for text in (previous, opening))
            reading = router.forecaster.read(self._recall(message), before, first, digest)
            with self._lock:
                self._readings[key] = reading
        return reading

    def _recall(self, text: str) -> EmbeddedMessage:
        with self._lock:
            message = self._recent.get(text)
        return message or self.embed(text)


def _size_of_message(message: EmbeddedMessage) -> int:
    return message.vectors.nbytes + 2 * len(message.original)


def _size_of_reading(reading: Reading) -> int:
    voters = reading.voters.likeness.nbytes + reading.voters.steps.nbytes if reading.voters else 0
    return 3 * reading.logits.nbytes + voters
