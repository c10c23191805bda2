"""Claude's `cache_control` marks, which gateways also take on Chat Completions."""

from collections.abc import Callable, Iterator, Sequence

from smart_router.dialects.base import MARK, Json, blocks_of, objects, without
from smart_router.engine.conversation import Marks

_MOST_MARKS = 4
_LOOK_BACK = 20  # Claude finds an earlier write only within this many blocks of a mark
_UNMARKABLE = ("thinking", "redacted_thinking")


def declared_with_marks(
    tools: Sequence[Json],
    name: Callable[[Json], str],
    goes: Callable[[Json], bool],
    *,
    added: Sequence[Json],
    ordered: bool,
) -> list[Json]:
    """The tools that stay, then `added`. A mark on a tool that goes moves to the one before it.

    A mark on the last tool means "cache all the tools", so it ends up on the new last one. So does
    any mark once the tools are sorted.
    """
    moving = [tool[MARK] for tool in (tools if ordered else tools[-1:]) if tool.get(MARK)]
    kept: list[Json] = []
    for tool in sorted(tools, key=name) if ordered else tools:
        if ordered or tool is tools[-1]:
            tool = without(tool, MARK)
        if not goes(tool):
            kept.append(tool)
        elif tool.get(MARK) and kept and not kept[-1].get(MARK):
            kept[-1] = kept[-1] | {MARK: tool[MARK]}
    kept += added
    if kept and moving and not kept[-1].get(MARK):
        kept[-1] = kept[-1] | {MARK: moving[0]}
    return kept


def marks_in(request: Json, instruction: Sequence[Json], messages: Sequence[Json]) -> Marks:
    """A mark at the top of a request stands for one on its last block."""
    replies = [place for place, entry in enumerate(messages) if entry.get("role") == "assistant"]
    latest = messages[replies[-1] :] if replies else messages
    return Marks(
        tools=any(tool.get(MARK) for tool in objects(request.get("tools"))),
        instruction=any(any(_marks_of(entry)) for entry in instruction),
        conversation=bool(request.get(MARK)) or any(any(_marks_of(e)) for e in latest),
    )


def marked(request: Json, entries: list[Json], head: int, wanted: Marks) -> tuple[Json, list[Json]]:
    """The request and its entries with more marks, as far as there is room.

    The first `head` entries are the instruction.
    """
    tools = objects(request.get("tools"))
    loaded = [tool for tool in tools if not tool.get("defer_loading")]
    parts = [{"content": loaded}, *entries]  # the tools come first in the prompt
    last = len(parts) - 1
    places = [last] if wanted.conversation and not request.get(MARK) else []
    places += [head] if wanted.instruction else []
    places += _far_write(parts) if wanted.conversation else []
    places += [0] if wanted.tools else []
    room = _MOST_MARKS - bool(request.get(MARK)) - sum(len([*_marks_of(p)]) for p in parts)
    for place in places:
        blocks = blocks_of(parts[place].get("content"))
        end = blocks[-1] if blocks else {"type": "thinking"}
        if room > 0 and not end.get(MARK) and end.get("type") not in _UNMARKABLE:
            # A mark may not expire sooner than a later one, so it takes after the next.
            later = [mark for part in parts[place + 1 :] for mark in _marks_of(part)]
            mark = next(iter(later), request.get(MARK) or {"type": "ephemeral"})
            parts[place] = parts[place] | {"content": [*blocks[:-1], end | {MARK: mark}]}
            room -= 1
    if parts[0]["content"] is not loaded:
        deferred = [tool for tool in tools if tool.get("defer_loading")]
        request = request | {"tools": [*parts[0]["content"], *deferred]}
    return request, parts[1:]


def _far_write(parts: Sequence[Json]) -> list[int]:
    """Where the request before this one ended, if a mark at the end cannot see so far back."""
    replies = [place for place, part in enumerate(parts) if part.get("role") == "assistant"]
    since = parts[replies[-1] :] if replies else ()
    blocks = sum(len(blocks_of(part.get("content"))) for part in since)
    return [replies[-1] - 1] if blocks >= _LOOK_BACK else []


def _marks_of(holder: Json) -> Iterator[Json]:
    if holder.get(MARK):
        yield holder[MARK]
    for block in objects(holder.get("content")):
        yield from _marks_of(block)
