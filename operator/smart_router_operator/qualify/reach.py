"""How many of the tools a first message can reach.

A tool is out of its reach when a required argument comes from another tool's result.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Literal

from smart_router.protocol import Tool, Wire
from smart_router.routing.catalog.declarations import required_arguments, suppliers

Marking = Literal["held", "supplied"]
# By argument name, or by `tool.argument` where one tool means something else by that name.
Markings = Mapping[str, Marking]


class Argument(Wire):
    name: str
    required_by: list[str]
    returned_by: list[str]


class Reach(Wire):
    """Shares of the tools. The bounds meet once every argument that matters is marked."""

    tools: int
    lower: float  # if every unmarked argument is supplied
    upper: float  # if every unmarked argument is held
    guess: float  # if those that some tool returns are supplied, and the rest held
    exact: float | None
    unmarked: list[str]  # those that still matter, most decisive first


def marking_of(markings: Markings, tool: str, argument: str) -> Marking | None:
    return markings.get(f"{tool}.{argument}") or markings.get(argument)


def list_arguments(tools: Sequence[Tool]) -> list[Argument]:
    """Most decisive first: required by the most tools, then by tools that need little else."""
    required_by: dict[str, list[str]] = defaultdict(list)
    returned_by: dict[str, list[int]] = {}
    weight: dict[str, float] = defaultdict(float)
    for tool, sources in zip(tools, suppliers(tools), strict=True):
        returned_by |= sources
        for name in sources:
            required_by[name].append(tool.name)
            weight[name] += 1 / len(sources)
    return [
        Argument(
            name=name,
            required_by=required_by[name],
            returned_by=[tools[position].name for position in returned_by[name]],
        )
        for name in sorted(required_by, key=lambda n: (-len(required_by[n]), -weight[n], n))
    ]


def measure_reach(tools: Sequence[Tool], markings: Markings) -> Reach:
    arguments = list_arguments(tools)
    returned = {argument.name for argument in arguments if argument.returned_by}
    open_questions = [
        unmarked for tool in tools if (unmarked := _unmarked(tool, markings)) is not None
    ]
    deciding = set[str]().union(*open_questions)
    total = max(len(tools), 1)
    upper = len(open_questions) / total
    return Reach(
        tools=len(tools),
        lower=sum(not unmarked for unmarked in open_questions) / total,
        upper=upper,
        guess=sum(returned.isdisjoint(unmarked) for unmarked in open_questions) / total,
        exact=None if deciding else upper,
        unmarked=[argument.name for argument in arguments if argument.name in deciding],
    )


def _unmarked(tool: Tool, markings: Markings) -> list[str] | None:
    """None if the tool is already known to be out of reach."""
    marks = {name: marking_of(markings, tool.name, name) for name in required_arguments(tool)}
    if "supplied" in marks.values():
        return None
    return [name for name, marking in marks.items() if marking is None]


def unknown_markings(tools: Sequence[Tool], markings: Markings) -> list[str]:
    """Marked names that no tool requires: misspelt, or left over from a tool that has gone."""
    known = {
        key
        for tool in tools
        for name in required_arguments(tool)
        for key in (name, f"{tool.name}.{name}")
    }
    return [name for name in markings if name not in known]
