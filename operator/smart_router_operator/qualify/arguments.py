"""Which tools a first message can reach, going by a person's marks on their required arguments.

An argument is `held` if users know its value, and `supplied` if it comes from another tool's
result. The marks are kept in a YAML file, and can be checked against a history's first calls.
"""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import yaml

from smart_router.errors import InputError
from smart_router.protocol import CONTROL_NAMES, Call, Session, Tool, Wire
from smart_router.routing.catalog.declarations import required_arguments, suppliers
from smart_router.session.key import root_key
from smart_router_operator.api.yaml_text import read_yaml_text
from smart_router_operator.printing import some

Marking = Literal["held", "supplied"]
# By argument name, or by `tool.argument` where one tool means something else by that name.
Markings = Mapping[str, Marking]
_VERSION = "1"
_MARKINGS: dict[str, Marking] = {"held": "held", "supplied": "supplied"}
_UNMARKED = {"", "?", "~", "null"}
_PLAIN_NAME = re.compile(r"[A-Za-z_][\w.]*", re.ASCII)
_HEADER = f"""\
# After each argument, write one word:
#   held      people know it when they write (a city, a date, their own email address)
#   supplied  a system hands it out (an id that another tool returns)
# The most decisive come first, and you may stop at any point. If one tool means something else
# by a name, add a line such as `get_order.id: supplied`.
version: {_VERSION}
arguments:
"""
_EXAMPLES = 3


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


def read_markings(path: Path) -> dict[str, Marking]:
    """Reads YAML's nodes, not its values: they know their lines, and `on` or `no` stay names."""
    top = dict(_entries(path, _parse(path)))
    if "arguments" not in top:
        raise InputError(f"{path}: no `arguments:` key. `qualify --write-arguments` writes one")
    if "version" in top and top["version"].value != _VERSION:
        raise _problem(path, top["version"], f"this release reads version {_VERSION} only")
    # A line that has lost its indentation lands beside `arguments`, and still counts.
    strays = [(name, node) for name, node in top.items() if _word(node) in _MARKINGS]
    markings: dict[str, Marking] = {}
    for name, node in [*_entries(path, top["arguments"]), *strays]:
        word = _word(node)
        if word in _UNMARKED:
            continue
        if word not in _MARKINGS:
            raise _problem(path, node, f"mark {name} `held` or `supplied`, or leave it empty")
        if markings.setdefault(name, _MARKINGS[word]) != word:
            raise _problem(path, node, f"{name} is marked both `held` and `supplied`")
    return markings


def _parse(path: Path) -> yaml.Node | None:
    try:
        root: yaml.Node | None = yaml.compose(read_yaml_text(path), yaml.BaseLoader)
    except yaml.MarkedYAMLError as error:
        mark = error.context_mark if "simple key" in str(error.context) else error.problem_mark
        line = f":{mark.line + 1}" if mark else ""
        raise InputError(
            f"{path}{line}: {error.problem}. Write each line as `  name: held`, with a space "
            "after the colon and the same indentation as the others"
        ) from error
    return root


def _entries(path: Path, node: yaml.Node | None) -> Iterator[tuple[str, yaml.Node]]:
    if node is None or _word(node) in _UNMARKED:
        return
    if not isinstance(node, yaml.MappingNode):
        raise _problem(path, node, "expected lines such as `name: held`")
    for key, value in node.value:
        yield str(key.value), value


def _word(node: yaml.Node) -> str | None:
    if not isinstance(node, yaml.ScalarNode):
        return None
    # YAML takes a comment that touches the word for a part of it.
    return str(node.value).partition("#")[0].strip().lower()


def _problem(path: Path, node: yaml.Node, message: str) -> InputError:
    return InputError(f"{path}:{node.start_mark.line + 1}: {message}")


def render_markings(arguments: Sequence[Argument], markings: Markings) -> str:
    """Keeps every marking, also of names that are not among `arguments`."""
    notes = {argument.name: _note(argument) for argument in arguments}
    lines = []
    for name in {**notes, **markings}:
        line = f"  {_quoted(name)}: {markings.get(name, '')}"
        lines.append(f"{line:<34}  # {notes[name]}\n" if name in notes else f"{line}\n")
    return _HEADER + "".join(lines)


def _note(argument: Argument) -> str:
    roles = {"needed by": argument.required_by, "returned by": argument.returned_by}
    return "; ".join(
        f"{role} {some([*map(_quoted, own)], 1)}" for role, own in roles.items() if own
    )


def _quoted(name: str) -> str:
    plain = _PLAIN_NAME.fullmatch(name) and yaml.safe_load(name) == name
    return name if plain else json.dumps(name, ensure_ascii=not name.isprintable())


class Disagreement(Wire):
    """An argument that is marked `supplied`, yet was passed in first calls."""

    argument: str
    sessions: int
    typed_by_user: int  # sessions in which the user's words hold the value
    tools: list[str]
    examples: list[str]  # session ids


class ArgumentCheck(Wire):
    first_calls: int
    compared: int  # first calls that have a marked argument
    disagreeing: int
    disagreements: list[Disagreement]


@dataclass(frozen=True)
class _FirstCall:
    session: str
    call: Call
    said: str  # all that the user had written by then


def check_arguments(
    sessions: Sequence[Session], markings: Markings, tools: Sequence[Tool] = ()
) -> ArgumentCheck:
    """No tool has answered before a session's first call, so none of its arguments was `supplied`.

    `tools` stand in for the arguments where history has none, as recorded history never does.
    """
    required = {tool.name: required_arguments(tool) for tool in tools}
    first_calls = list(_first_calls(sessions))
    if not tools and not any(first.call.args for first in first_calls):
        raise InputError("no first call in the history has arguments. Add --catalog or --app")
    against: dict[str, list[_FirstCall]] = defaultdict(list)
    compared = disagreeing = 0
    for first in first_calls:
        passed = [name for name, value in first.call.args.items() if value not in (None, "")]
        names = passed or required.get(first.call.name, [])
        marks = {name: marking_of(markings, first.call.name, name) for name in names}
        compared += any(marks.values())
        disagreeing += "supplied" in marks.values()
        for name in (name for name in names if marks[name] == "supplied"):
            against[name].append(first)
    found = [_disagreement(name, calls) for name, calls in against.items()]
    return ArgumentCheck(
        first_calls=len(first_calls),
        compared=compared,
        disagreeing=disagreeing,
        disagreements=sorted(found, key=lambda each: (-each.sessions, each.argument)),
    )


def _first_calls(sessions: Sequence[Session]) -> Iterator[_FirstCall]:
    """One for each conversation: an agent that takes over has seen what the others fetched."""
    conversations: dict[str, list[Session]] = defaultdict(list)
    for session in sorted(sessions, key=lambda s: s.time.timestamp() if s.time else 0):
        # An AgentTool's "user" is another model, which may pass on what a tool told it.
        if session.root_id == session.id:
            conversations[root_key(session)].append(session)
    for agents in conversations.values():
        for position, session in enumerate(agents, 1):
            handed_over = {later.opening for later in agents[position:]} - {""}
            if first := _first_call(session, handed_over):
                yield first
                break


def _first_call(session: Session, handed_over: set[str]) -> _FirstCall | None:
    """None if this agent called nothing before another took over."""
    said = ""
    for turn in session.turns:
        said += f"{turn.user}\n"
        if turn.calls and turn.calls[0].name not in CONTROL_NAMES:
            return _FirstCall(session.id, turn.calls[0], said)
        if turn.calls or turn.user in handed_over:
            break
    return None


def _disagreement(argument: str, calls: Sequence[_FirstCall]) -> Disagreement:
    return Disagreement(
        argument=argument,
        sessions=len(calls),
        typed_by_user=sum(_holds(first.said, first.call.args.get(argument)) for first in calls),
        tools=[name for name, _ in Counter(first.call.name for first in calls).most_common()],
        examples=[first.session for first in calls[:_EXAMPLES]],
    )


def _holds(text: str, value: object) -> bool:
    if isinstance(value, list):
        return bool(value) and all(_holds(text, item) for item in value)
    whole_word = rf"(?<![a-z0-9]){re.escape(str(value))}(?![a-z0-9])"
    return value is not None and re.search(whole_word, text, re.IGNORECASE) is not None
