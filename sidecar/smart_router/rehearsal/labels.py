"""How a rehearsed reply compares with the real one."""

import json
from collections.abc import Collection, Sequence
from typing import Any

from smart_router.protocol import Label, Need, Take

Calls = Sequence[tuple[str, Any]]  # each call's tool and arguments


def need_of(real: Calls, handed: Collection[str], absent: Collection[str]) -> Need:
    called = {name for name, _ in real}
    if not called:
        return Need.NOTHING
    if not called.isdisjoint(absent):
        return Need.ABSENT
    return Need.DECLARED if called.isdisjoint(handed) else Need.HANDED


def compared(
    real: Calls, calls: Calls, undeclared: Collection[str], *, asked: bool = False
) -> Take:
    """`undeclared` are the tools that a routed session would have had as text, or not at all."""
    wanted, called = {name for name, _ in real}, {name for name, _ in calls}
    if called != wanted:
        return Take(label=Label.OTHER if called else Label.NO_CALL, asked=asked)
    same_arguments = None
    if not wanted.isdisjoint(undeclared):
        same_arguments = _arguments(calls, undeclared) == _arguments(real, undeclared)
    label = Label.ASKED if asked else Label.SAME
    return Take(label=label, asked=asked, same_arguments=same_arguments)


def _arguments(calls: Calls, tools: Collection[str]) -> list[str]:
    """Neither the order of the calls nor that of their keys matters."""
    return sorted(
        json.dumps(call, sort_keys=True, default=str) for call in calls if call[0] in tools
    )
