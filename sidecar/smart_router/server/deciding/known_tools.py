"""The declarations of the catalogues that we keep, so that each is checked and measured only once.

Where tool lists differ by user, nearly every tool of a new list is one that we have met.
"""

from dataclasses import dataclass
from weakref import WeakValueDictionary

from smart_router.protocol import Tool
from smart_router.routing.catalog.declarations import searchable_text

# What indexing takes at its peak, as measured on real and on made-up catalogues.
_BYTES_PER_TOOL = 5000
_BYTES_PER_CHARACTER = 10
_BYTES_PER_NEW_WORD = 550


@dataclass(frozen=True, eq=False)
class KnownTool:
    tool: Tool
    digest: str
    tokens: float
    index_bytes: int


class KnownTools:
    def __init__(self) -> None:
        self._by_name: WeakValueDictionary[str, KnownTool] = WeakValueDictionary()

    def recognise(self, declaration: object) -> KnownTool | None:
        """Takes parsed JSON that nothing has checked yet."""
        if not isinstance(declaration, dict) or not isinstance(
            name := declaration.get("name"), str
        ):
            return None
        known = self._by_name.get(name)
        said = {"description": "", "parameters": None, "response": None} | declaration
        return known if known and said == vars(known.tool) else None

    def learn(self, tool: Tool, vocabulary: set[int], room: int) -> KnownTool:
        """`vocabulary` collects the hashes of a catalogue's words, for as long as there is room."""
        text, before = searchable_text(tool), len(vocabulary)
        size = _BYTES_PER_TOOL + len(text) * _BYTES_PER_CHARACTER
        if size <= room:
            vocabulary.update(map(hash, text.split()))
        size += (len(vocabulary) - before) * _BYTES_PER_NEW_WORD
        known = self._by_name[tool.name] = KnownTool(tool, tool.digest(), tool.tokens(), size)
        return known
