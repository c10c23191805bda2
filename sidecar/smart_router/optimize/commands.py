"""Which commands go through RTK. We only plan an argv: the caller runs it, with no shell."""

import os
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from smart_router.errors import InputError
from smart_router.optimize.outcome import Backend, Reason

# For these, RTK's subcommand has the executable's name. RTK has been reported to hide failures of
# pytest, grep and the linters, so they are left out. It hid some of git's before version 0.43.0.
DEFAULT_RTK_COMMANDS = frozenset({"cargo", "docker", "git", "kubectl", "ls"})
# RTK hands the arguments of these subcommands to `sh`.
_THROUGH_A_SHELL = frozenset({"err", "summary", "test"})
_BARE_NAME = re.compile(r"\w[\w.+-]*", re.ASCII)

Argv = Sequence[str | os.PathLike[str]]


@dataclass(frozen=True)
class CommandPlan:
    argv: tuple[str, ...]
    backend: Backend
    reason: Reason


def checked_allowlist(names: Collection[str]) -> frozenset[str]:
    if isinstance(names, str):
        raise InputError(f"rtk_commands is a collection of names, such as [{names!r}].")
    for name in names:
        if not _BARE_NAME.fullmatch(name):
            raise InputError(f"rtk_commands takes bare names, such as 'git', not {name!r}.")
        if name in _THROUGH_A_SHELL:
            raise InputError(f"rtk_commands cannot hold {name!r}: `rtk {name}` runs a shell.")
    return frozenset(names)


def plan(argv: Argv, allowlist: frozenset[str]) -> CommandPlan:
    if isinstance(argv, str | bytes):
        raise InputError("argv is a list such as ['git', 'status']. A command line is never split.")
    words = tuple(os.fspath(word) if isinstance(word, os.PathLike) else word for word in argv)
    if not all(isinstance(word, str) for word in words):
        raise InputError("Each item of argv must be a string or a path.")
    if not words or not words[0]:
        raise InputError("argv names no executable.")
    # As given, not as converted: Path("./git") turns into "git".
    if argv[0] in allowlist:
        return CommandPlan(("rtk", *words), Backend.RTK, Reason.ALLOWLISTED)
    return CommandPlan(words, Backend.PASSTHROUGH, Reason.NOT_ALLOWLISTED)
