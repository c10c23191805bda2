"""A catalogue, indexed for routing."""

import copy
from collections.abc import Iterable, Sequence
from typing import Self

import numpy as np

from smart_router.protocol import Tool
from smart_router.routing.arrays import Flags, Floats, Ints, best, rows_of, unit
from smart_router.routing.catalog.declarations import links, searchable_text
from smart_router.routing.catalog.keywords import KeywordIndex
from smart_router.routing.reading.mentions import NameFinder

_LEADERS = 8
_MOST_UPSTREAM = 0.5


class IndexedCatalog:
    """Whatever it returns has one column for each tool, in the order of `tools`."""

    def __init__(self, tools: Sequence[Tool], vectors: Floats) -> None:
        self._list(tools, np.array([tool.tokens() for tool in tools], np.float32))
        # Taking off what all the tools share (a domain, boilerplate) leaves what tells them apart.
        self._vectors = np.asfortranarray(unit(vectors - vectors.mean(axis=0)))
        self.keywords = KeywordIndex([searchable_text(tool) for tool in tools])
        self.name_words = KeywordIndex(self.names)
        self._name_finder = NameFinder(self.names, self.keywords.is_in_one_document)
        self._own: Ints | slice = slice(None)  # this catalogue's rows of the vectors
        edges = [(*pair, strength) for pair, strength in links(tools).items()]
        self._links = np.array([edge[:2] for edge in edges], np.intp).reshape(-1, 2).T
        self._strengths = np.array([edge[2] for edge in edges], np.float32)

    def _list(self, tools: Sequence[Tool], tokens: Floats) -> None:
        self.tools, self.tokens = list(tools), tokens
        self.names = [tool.name for tool in tools]
        self.positions = {name: position for position, name in enumerate(self.names)}

    def subset(self, positions: Ints) -> Self:
        """Some of the tools, in any order. It shares the large indexes with this one."""
        part = copy.copy(self)
        part._list([self.tools[at] for at in positions.tolist()], self.tokens[positions])
        part._own = self._places()[positions]
        part.keywords = self.keywords.subset(positions)
        part.name_words = self.name_words.subset(positions)
        moved = np.full(len(self), -1)
        moved[positions] = np.arange(len(positions))
        kept = (moved[self._links] >= 0).all(axis=0)
        part._links, part._strengths = moved[self._links[:, kept]], self._strengths[kept]
        return part

    def __len__(self) -> int:
        return len(self.tools)

    def has(self, tool: Tool) -> bool:
        """Whether it holds this very declaration."""
        return tool.name in self.positions and self.tools[self.positions[tool.name]] == tool

    def mask(self, names: Iterable[str]) -> Flags:
        """Names that are not in the catalogue are passed over."""
        mask = np.zeros(len(self), bool)
        mask[[self.positions[name] for name in names if name in self.positions]] = True
        return mask

    def named(self, mask: Flags) -> list[str]:
        return [self.names[position] for position in np.flatnonzero(mask).tolist()]

    def mentioned_in(self, text: str) -> Flags:
        return self.mask(self._name_finder.named_in(text))

    def vectors_at(self, positions: Ints) -> Floats:
        return self._vectors[self._places()[positions]]

    def similarity(self, vectors: Floats) -> Floats:
        return np.asarray((self._vectors @ vectors.T)[self._own].T)

    def upstream(self, chances: Floats) -> Floats:
        """For each row and tool, the chance that it is needed to feed another."""
        suppliers, consumers = self._links
        return self._along_links(chances, consumers, suppliers)

    def downstream(self, called: Floats) -> Floats:
        """For each row and tool, how strongly it takes what the called tools return."""
        suppliers, consumers = self._links
        return self._along_links(called, suppliers, consumers)

    def _along_links(self, chances: Floats, starts: Ints, ends: Ints) -> Floats:
        places = rows_of(chances) * len(self) + ends
        pull = chances[:, starts] * self._strengths
        summed = np.bincount(places.ravel(), pull.ravel(), chances.size).reshape(chances.shape)
        return np.minimum(summed, _MOST_UPSTREAM, dtype=np.float32)

    def likeness_to_best(self, weights: Floats) -> Floats:
        """For each row and tool, its similarity to the row's weightiest tools."""
        leaders = best(weights, _LEADERS)
        centres = (weights[rows_of(leaders), leaders, None] * self.vectors_at(leaders)).sum(axis=1)
        return self.similarity(unit(centres))

    def _places(self) -> Ints:
        return np.arange(len(self._vectors))[self._own]
