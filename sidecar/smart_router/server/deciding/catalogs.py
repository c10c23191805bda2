"""The catalogues that agents have posted, each indexed for the engine in use."""

import asyncio
import logging
import math
import sys
import time
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from datetime import date
from functools import cached_property

from cachetools import Cache, LRUCache

from smart_router.errors import describe
from smart_router.inference.engine import Engine, Index
from smart_router.limits import MIB
from smart_router.protocol import Tool, joint_digest
from smart_router.server import memory
from smart_router.server.memory import MemoryBudget, NoMemoryError

log = logging.getLogger(__name__)

_USUAL_BYTES = 80 * MIB  # beside the largest catalogue; the rest of the budget is for requests
_BYTES_PER_CATALOG = 16_384
_LARGE_BYTES = 16 * MIB
_VIEWS_PER_INDEX = 16
# Time for its agent to use a large catalogue, or two of them would push each other out for ever.
_LEAST_STAY_SECONDS = 5
# Long enough for a catalogue that the artifact knows, short enough for the plugin's deadline.
_PATIENCE_SECONDS = 0.1
_RETRY_SECONDS = 5


@dataclass(frozen=True, eq=False)
class KnownTool:
    tool: Tool
    digest: str
    tokens: float
    index_bytes: int


@dataclass(eq=False)
class PostedCatalog:
    """One agent's declarations."""

    agent: str
    known: list[KnownTool]  # held, so that other lists can be made of the same tools
    tools_bytes: int  # in memory, with their index
    is_view: bool = False  # it shares its tools and most of its index with another list
    index: Index | None = None
    indexing: asyncio.Task[None] | None = None
    retry_at: float = 0
    stays_until: float = 0  # it may not be forgotten before then
    used_on: date | None = None
    recorded_on: date | None = None

    @cached_property
    def digest(self) -> str:
        return joint_digest(each.digest for each in self.known)

    @cached_property
    def tools(self) -> list[Tool]:
        return [each.tool for each in self.known]

    @cached_property
    def tokens(self) -> dict[str, float]:
        return {each.tool.name: each.tokens for each in self.known}

    def tokens_outside(self, menu: Iterable[str]) -> float:
        return sum(self.tokens[name] for name in self.tokens.keys() - menu)

    def must_stay(self) -> bool:
        return time.monotonic() < self.stays_until

    def size(self) -> int:
        return (
            _BYTES_PER_CATALOG
            + self.tools_bytes // (_VIEWS_PER_INDEX if self.is_view else 1)
            + sys.getsizeof(self.agent)
        )


class PostedCatalogs:
    """A forgotten catalogue costs the plugin one 404, after which it posts it again."""

    def __init__(self, budget: MemoryBudget) -> None:
        self.engine: Engine | None = None
        self._budget = budget
        # It only orders and weighs them. `make_room` decides when one goes.
        self._known: LRUCache[tuple[str, str], PostedCatalog] = LRUCache(
            math.inf, PostedCatalog.size
        )
        self._uncollected = 0
        budget.kept = lambda: int(self._known.currsize)
        # One at a time, which leaves the CPU to decisions and keeps the peak of memory low.
        self._indexer = ThreadPoolExecutor(1, "index")
        self._turn = asyncio.Lock()

    def all(self) -> list[PostedCatalog]:
        # Through the base class, so that listing does not count as a use.
        return [Cache.__getitem__(self._known, key) for key in self._known]

    def keeps(self, catalog: PostedCatalog) -> bool:
        return self._known.get((catalog.digest, catalog.agent)) is catalog

    def could_share_an_index(self, catalog: PostedCatalog) -> bool:
        """The engine keeps one index of all of an agent's tools, unless that would be large."""
        is_small = catalog.tools_bytes < _LARGE_BYTES
        return is_small and any(agent == catalog.agent for _, agent in self._known)

    def add(self, catalog: PostedCatalog) -> PostedCatalog:
        key, size = (catalog.digest, catalog.agent), catalog.size()
        if known := self._known.get(key):
            return known
        self.make_room(size + self._budget.largest - self._budget.most_kept)
        # A large one does not push out the ordinary ones, nor they it.
        most = _USUAL_BYTES + max(map(PostedCatalog.size, self.all()), default=0)
        self._forget_while(lambda: self._known.currsize > most)
        self._known[key] = catalog
        return catalog

    def make_room(self, size: int, claimed: int = 0) -> None:
        """Forgets catalogues until `size` fits in the budget. If it never would, they all stay."""
        if not (shortfall := self._budget.shortfall(size - claimed)):
            return
        if shortfall > sum(each.size() for each in self.all() if not each.must_stay()):
            raise NoMemoryError(size, for_good=size > self._budget.largest)
        self._forget_while(lambda: self._budget.shortfall(size - claimed) > 0)

    def _forget_while(self, crowded: Callable[[], bool]) -> None:
        busy = []
        while self._known and crowded():
            key, catalog = self._known.popitem()
            if catalog.must_stay():
                busy.append((key, catalog))
                continue
            if catalog.indexing:
                catalog.indexing.cancel()
            self._uncollected += catalog.size()
            del catalog
        self._known.update(busy)
        if self._uncollected >= _LARGE_BYTES:
            self._uncollected = 0
            memory.release()

    def find(self, digest: str, agent: str) -> PostedCatalog | None:
        """An agent may use the declarations that another one posted, with an index of its own."""
        if known := self._known.get((digest, agent)):
            return known
        shared = self.find_any(digest)
        return shared and self.add(PostedCatalog(agent, shared.known, shared.tools_bytes))

    def find_any(self, digest: str) -> PostedCatalog | None:
        matches = [catalog for catalog in self.all() if catalog.digest == digest]
        return max(matches, key=lambda catalog: catalog.index is not None, default=None)

    async def ready(self, catalog: PostedCatalog) -> bool:
        """Starts indexing if need be, and waits a moment for it. With no engine, none is due."""
        if self.engine is None or catalog.index is not None:
            return True
        if indexing := self._start_indexing(catalog):
            await asyncio.wait([indexing], timeout=_PATIENCE_SECONDS)
        return catalog.index is not None

    async def adopt(self, engine: Engine) -> None:
        """Indexes the catalogues in use for `engine`, then switches them all at once."""
        indexes: dict[PostedCatalog, Index] = {}
        for _ in range(2):  # the second pass takes those that arrived during the first
            for catalog in self.all():
                in_use = catalog.index is not None or self.engine is None
                if in_use and catalog not in indexes:
                    indexes[catalog] = await self._index(engine, catalog)
        self.engine = engine
        for catalog in self.all():
            catalog.index, catalog.retry_at = indexes.get(catalog), 0
            self._start_indexing(catalog)

    def _start_indexing(self, catalog: PostedCatalog) -> asyncio.Task[None] | None:
        idle = catalog.index is None and catalog.indexing is None
        if idle and time.monotonic() >= catalog.retry_at:
            catalog.indexing = asyncio.create_task(self._index_in_turn(catalog))
        return catalog.indexing

    async def _index_in_turn(self, catalog: PostedCatalog) -> None:
        try:
            async with self._turn:
                # Meanwhile the catalogue may have been forgotten, or the engine replaced.
                while (engine := self.engine) and catalog.index is None and catalog in self.all():
                    index = await self._index(engine, catalog)
                    if engine is self.engine:
                        catalog.index = index
        except Exception as error:  # its sessions fail open until a later attempt works
            log.error(
                "cannot index the catalogue of agent %.100r: %s", catalog.agent, describe(error)
            )
            catalog.retry_at = time.monotonic() + _RETRY_SECONDS
        finally:
            catalog.indexing = None

    async def _index(self, engine: Engine, catalog: PostedCatalog) -> Index:
        loop = asyncio.get_running_loop()
        catalog.stays_until = math.inf  # forgetting it now would free nothing
        try:
            return await loop.run_in_executor(
                self._indexer, engine.index, catalog.tools, catalog.agent
            )
        finally:
            is_large = catalog.size() >= _LARGE_BYTES
            catalog.stays_until = time.monotonic() + _LEAST_STAY_SECONDS * is_large
