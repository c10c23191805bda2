"""What declarations say: their words, and the graph from what tools return to what tools take."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import Any

from smart_router.protocol import Tool
from smart_router.routing.reading.text import terms, words


def fields(schema: object) -> Iterator[tuple[str, dict[str, Any]]]:
    """Every property of a JSON Schema, at any depth, with its own schema."""
    pending = [schema]
    for node in pending:
        if isinstance(node, list):
            pending.extend(node)
        elif isinstance(node, dict):
            properties = node.get("properties")
            if isinstance(properties, dict):
                pending.extend(properties.values())
                for name, child in properties.items():
                    yield name, child if isinstance(child, dict) else {}
            pending += [value for key, value in node.items() if key != "properties"]


def summary(tool: Tool) -> str:
    """The text that is embedded."""
    arguments = ", ".join(" ".join(words(name)) for name, _ in fields(tool.parameters))
    text = f"{' '.join(words(tool.name))}: {tool.description}"
    return f"{text} ({arguments})" if arguments else text


def searchable_text(tool: Tool) -> str:
    """The text that keyword search reads. The name counts twice."""
    parts = [tool.name, tool.name, tool.description]
    for name, field in fields(tool.parameters):
        parts += [name, str(field.get("description", "")), str(field.get("enum", ""))]
    return " ".join(parts)


# A field that more tools return than this (a date, a status) links nothing in particular.
_MAX_SUPPLIERS = 16
# Guesses at how often a tool has to fetch an argument: an identifier, or what people can type.
_LOOKED_UP, _TYPED = 0.3, 0.02
_IDENTIFIERS = frozenset(terms("id uuid token key code number reference handle"))
_LONGEST_FIELD_NAME = 3  # in words
_FIELD_NAME_CHARS = 100  # which bounds the cache of spellings
_RETURNS_SECTION = re.compile(
    r"(?:^[ \t]*(?:returns?|yields)[ \t]*(?::|\n[ \t]*-{3,})|:returns?:|\bReturns:)"
    r"(.*?)(?=^[ \t]*(?::raises|(?:raises|examples?|notes?|args):)|\Z)",
    re.IGNORECASE | re.MULTILINE | re.DOTALL,
)

_Key = tuple[str, ...]


def required_arguments(tool: Tool) -> list[str]:
    required = (tool.parameters or {}).get("required")
    return [str(name) for name in required] if isinstance(required, list) else []


def suppliers(tools: Sequence[Tool]) -> list[dict[str, list[int]]]:
    """For each tool and required argument, the positions of the tools that return it."""
    returned_by: dict[_Key, list[int]] = defaultdict(list)
    for position, tool in enumerate(tools):
        # A tool that merely echoes an argument is no source of it.
        for key in _returned(tool) - {_key(name) for name in required_arguments(tool)}:
            returned_by[key].append(position)
    return [
        {name: returned_by.get(_key(name), []) for name in required_arguments(tool)}
        for tool in tools
    ]


def links(tools: Sequence[Tool]) -> dict[tuple[int, int], float]:
    """For a (supplier, consumer) pair, the chance that needing the second means needing both."""
    edges: dict[tuple[int, int], float] = {}
    for consumer, arguments in enumerate(suppliers(tools)):
        for name, sources in arguments.items():
            looked_up = _LOOKED_UP if _IDENTIFIERS.intersection(_key(name)[-1:]) else _TYPED
            for source in sources if len(sources) <= _MAX_SUPPLIERS else ():
                strength = looked_up / len(sources)
                edges[source, consumer] = max(strength, edges.get((source, consumer), 0))
    return edges


def _spelling(text: str) -> _Key:
    """The same for order_id, orderId, orderIds and "order ID"."""
    return tuple(terms(text))


_cached_spelling = lru_cache(maxsize=1 << 12)(_spelling)  # many tools share a field's name


def _key(field_name: str) -> _Key:
    return _cached_spelling(field_name[:_FIELD_NAME_CHARS])


def _returned(tool: Tool) -> set[_Key]:
    keys = {_key(name) for name, _ in fields(tool.response)}
    if ("id",) in keys:  # the `id` that find_order returns is an order_id
        keys |= {(term, "id") for term in terms(tool.name)}
    if not keys and (section := _RETURNS_SECTION.search(tool.description)):
        said = _spelling(section[1])
        lengths = range(1, _LONGEST_FIELD_NAME + 1)
        keys = {said[at : at + length] for at in range(len(said)) for length in lengths}
    return keys - {(), ("id",)}
