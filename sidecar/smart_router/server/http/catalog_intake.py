"""From a posted body to a catalogue that we keep, within the memory budget."""

import hashlib
from weakref import WeakValueDictionary

from aiohttp import web
from cachetools import LRUCache
from pydantic_core import from_json

from smart_router.limits import MAX_CATALOG_TOOLS, MAX_SCHEMA_DEPTH, is_too_deep
from smart_router.protocol import CatalogRequest, Tool
from smart_router.routing.catalog.declarations import searchable_text
from smart_router.server.deciding.catalogs import KnownTool, PostedCatalog, PostedCatalogs
from smart_router.server.http import bodies
from smart_router.server.http.bodies import AS_PLAIN_DATA, RefusalError
from smart_router.server.memory import MemoryBudget, NoMemoryError

_REFUSALS_KEPT = 64
# What indexing takes at its peak, as measured on real and on made-up catalogues.
_BYTES_PER_TOOL = 5000
_BYTES_PER_CHARACTER = 10
_BYTES_PER_NEW_WORD = 550


class CatalogIntake:
    def __init__(self, catalogs: PostedCatalogs, budget: MemoryBudget) -> None:
        self._catalogs = catalogs
        self._budget = budget
        # Where tool lists differ by user, most tools of a new list have been checked and measured.
        self._by_name: WeakValueDictionary[str, KnownTool] = WeakValueDictionary()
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
            parsed = AS_PLAIN_DATA.of(data)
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
        """Also says whether we knew every tool. Those that we know are not checked again."""
        with bodies.refusing_nonsense():
            body = from_json(data)  # at its peak, half the memory of `model_validate_json`
            posted = body.get("tools") if isinstance(body, dict) else None
            if isinstance(posted, list):
                if len(posted) > MAX_CATALOG_TOOLS:
                    limit = f"the limit is {MAX_CATALOG_TOOLS}"
                    raise RefusalError(413, f"the catalogue has {len(posted)} tools; {limit}")
                met = list(map(self._recognise, posted))
                body["tools"] = [k.tool if k else new for k, new in zip(met, posted, strict=True)]
            request = CatalogRequest.model_validate(body)
        tools, vocabulary = [], set[int]()
        for known, tool in zip(met, request.tools, strict=True):
            tools.append(known or self._learn(tool, vocabulary, self._budget.most_kept - size))
            size += tools[-1].index_bytes
        if size > self._budget.most_kept:
            raise NoMemoryError(size, for_good=True)
        return PostedCatalog(request.agent, tools, size), all(met)

    def _recognise(self, declaration: object) -> KnownTool | None:
        if not isinstance(declaration, dict):
            return None
        known = self._by_name.get(str(declaration.get("name")))
        said = {"description": "", "parameters": None, "response": None} | declaration
        return known if known and said == vars(known.tool) else None

    def _learn(self, tool: Tool, vocabulary: set[int], room: int) -> KnownTool:
        """`vocabulary` collects the hashes of a catalogue's words, for as long as there is room."""
        if is_too_deep(tool.parameters) or is_too_deep(tool.response):
            problem = f"is nested more than {MAX_SCHEMA_DEPTH} deep"
            raise RefusalError(400, f"the schema of {tool.name!r:.100} {problem}")
        text, before = searchable_text(tool), len(vocabulary)
        size = _BYTES_PER_TOOL + len(text) * _BYTES_PER_CHARACTER
        if size <= room:
            vocabulary.update(map(hash, text.split()))
        size += (len(vocabulary) - before) * _BYTES_PER_NEW_WORD
        known = self._by_name[tool.name] = KnownTool(tool, tool.digest(), tool.tokens(), size)
        return known
