"""From a posted body to a catalogue that we keep, within the memory budget."""

import hashlib
from weakref import WeakValueDictionary

from aiohttp import web
from cachetools import LRUCache

from smart_router.protocol import Tool
from smart_router.server.deciding.catalogs import (
    KnownTool,
    KnownTools,
    PostedCatalog,
    PostedCatalogs,
)
from smart_router.server.http import bodies
from smart_router.server.http.bodies import AS_PLAIN_DATA
from smart_router.server.memory import MemoryBudget, NoMemoryError

_REFUSALS_KEPT = 64


class CatalogIntake:
    def __init__(self, catalogs: PostedCatalogs, budget: MemoryBudget) -> None:
        self._catalogs = catalogs
        self._budget = budget
        self._known = KnownTools()
        self._by_body: WeakValueDictionary[bytes, PostedCatalog] = WeakValueDictionary()
        self._too_large: LRUCache[bytes, int] = LRUCache(_REFUSALS_KEPT)

    async def take(self, request: web.Request) -> PostedCatalog:
        data, claim = await bodies.read(request), request[bodies.CLAIM]
        # Callers post the same bytes until they hear `ready`, and parsing would slow the indexing.
        fingerprint = hashlib.sha256(data).digest()
        if (catalog := self._by_body.get(fingerprint)) and self._catalogs.keeps(catalog):
            return catalog
        if needed := self._too_large.get(fingerprint):
            raise NoMemoryError(needed, for_good=True)
        try:
            parsed = await bodies.without_stalling(data, lambda: AS_PLAIN_DATA.of(data))
            peak = len(data) + 2 * parsed  # measuring a tool copies it
            self._catalogs.make_room(peak, claim.size)
            claim.resize(peak)
            catalog, all_known = await bodies.without_stalling(
                data, lambda: self._read(data, parsed)
            )
        except NoMemoryError as error:
            if error.for_good:
                self._too_large[fingerprint] = error.needed
            raise
        data.clear()
        claim.resize(0)
        catalog.is_view = all_known and self._catalogs.could_share_an_index(catalog)
        catalog = self._by_body[fingerprint] = self._catalogs.add(catalog)
        return catalog

    def _read(self, data: bytearray, size: int) -> tuple[PostedCatalog, bool]:
        """Also says whether we knew every tool."""
        met: dict[int, KnownTool] = {}

        def recognise(declaration: object) -> Tool | None:
            if known := self._known.recognise(declaration):
                met[id(known.tool)] = known
            return known.tool if known else None

        request = bodies.catalog_request(data, recognise)
        tools, vocabulary = [], set[int]()
        for tool in request.tools:
            room = self._budget.most_kept - size
            tools.append(met.get(id(tool)) or self._known.learn(tool, vocabulary, room))
            size += tools[-1].index_bytes
        if size > self._budget.most_kept:
            raise NoMemoryError(size, for_good=True)
        return PostedCatalog.of(request.agent, tools, size), len(met) == len(tools)
