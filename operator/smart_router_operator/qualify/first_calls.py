"""Holds the markings against history.

No tool has answered before a session's first call, so nothing in that call was `supplied` by one.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from smart_router.errors import InputError
from smart_router.protocol import CONTROL_NAMES, Call, Session, Tool, Wire
from smart_router.routing.catalog.declarations import required_arguments
from smart_router.session.key import root_key
from smart_router_operator.qualify.reach import Markings, marking_of

_EXAMPLES = 3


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
    """`tools` stand in for the arguments where history has none, as recorded history never does."""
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
