"""`TokenOptimizer`: the library's front."""

import asyncio
import hashlib
import os
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from smart_router.errors import InputError
from smart_router.optimize import headroom
from smart_router.optimize.headroom import Compression, McpSession, UnusableReplyError
from smart_router.optimize.loss import is_lossless
from smart_router.optimize.outcome import Backend, Optimized, Reason, RetrievalError, ScopeError
from smart_router.optimize.selection import Origin, reason_to_withhold, reason_unfit, stated_origin

# For these, RTK's subcommand has the executable's name. RTK has been reported to hide failures of
# pytest, grep and the linters, so they are left out. It hid some of git's before version 0.43.0.
DEFAULT_RTK_COMMANDS = frozenset({"cargo", "docker", "git", "kubectl", "ls"})
# RTK hands the arguments of these subcommands to `sh`.
_THROUGH_A_SHELL = frozenset({"err", "summary", "test"})
_BARE_NAME = re.compile(r"\w[\w.+-]*", re.ASCII)

Argv = Sequence[str | os.PathLike[str]]

# A first compression takes about a second, and later ones a tenth of that.
_DEADLINE_SECONDS = 5.0


@dataclass(frozen=True)
class CommandPlan:
    argv: tuple[str, ...]
    backend: Backend
    reason: Reason


def _checked_allowlist(names: Collection[str]) -> frozenset[str]:
    if isinstance(names, str):
        raise InputError(f"rtk_commands is a collection of names, such as [{names!r}].")
    for name in names:
        if not _BARE_NAME.fullmatch(name):
            raise InputError(f"rtk_commands takes bare names, such as 'git', not {name!r}.")
        if name in _THROUGH_A_SHELL:
            raise InputError(f"rtk_commands cannot hold {name!r}: `rtk {name}` runs a shell.")
    return frozenset(names)


class TokenOptimizer:
    """Plans commands for RTK, and has content compressed by Headroom.

        async with IsolatedHeadroom()("ann", "run-1") as session:
            result = await TokenOptimizer(session).optimize(
                text, origin=Origin.API, tenant="ann", run="run-1", allow_external=True
            )

    You own `session`, an initialised MCP session. Without one, content comes back as it is.
    """

    def __init__(
        self,
        session: McpSession | None = None,
        *,
        rtk_commands: Collection[str] = DEFAULT_RTK_COMMANDS,
    ) -> None:
        self._session = session
        self._rtk_commands = _checked_allowlist(rtk_commands)

    def plan_command(self, argv: Argv) -> CommandPlan:
        """What to run instead, with no shell. Whether RTK is installed shows when you run it."""
        if isinstance(argv, str | bytes):
            raise InputError("argv is a list such as ['git', 'status'], and is never split.")
        words = tuple(os.fspath(word) if isinstance(word, os.PathLike) else word for word in argv)
        if not all(isinstance(word, str) for word in words):
            raise InputError("Each item of argv must be a string or a path.")
        if not words or not words[0]:
            raise InputError("argv names no executable.")
        # As given, not as converted: Path("./git") turns into "git".
        if argv[0] in self._rtk_commands:
            return CommandPlan(("rtk", *words), Backend.RTK, Reason.ALLOWLISTED)
        return CommandPlan(words, Backend.PASSTHROUGH, Reason.NOT_ALLOWLISTED)

    async def optimize(
        self,
        content: str,
        *,
        origin: Origin | str,
        tenant: str,
        run: str,
        allow_external: bool = False,
        allow_lossy: bool = False,
        deadline_seconds: float = _DEADLINE_SECONDS,
    ) -> Optimized:
        """The compressed content, or else the original with the reason.

        Raises `ScopeError` rather than send content to another scope's session.
        """
        if not isinstance(content, str):
            raise InputError(f"content must be text, not {type(content).__name__}.")
        reason = reason_to_withhold(stated_origin(origin), allow_external) or reason_unfit(content)
        if reason or self._session is None:
            return Optimized.unchanged(content, reason or Reason.NO_SESSION)
        scope = headroom.claim(self._session, tenant, run)
        try:
            async with asyncio.timeout(deadline_seconds):
                reply = await headroom.compress(self._session, content, deadline_seconds)
                result = await asyncio.to_thread(_judged, content, reply, allow_lossy is True)
        except TimeoutError:
            return Optimized.unchanged(content, Reason.TIMEOUT)
        except UnusableReplyError as failure:
            return Optimized.unchanged(content, failure.reason)
        if result.handle:
            scope.issued[result.handle] = _digest(content)
        return result

    async def retrieve(
        self, handle: str, *, tenant: str, run: str, deadline_seconds: float = _DEADLINE_SECONDS
    ) -> str:
        """The exact original. Raises `ScopeError` or `RetrievalError` rather than return less."""
        if self._session is None:
            raise RetrievalError("This optimizer has no Headroom session to retrieve from.")
        expected = headroom.claim(self._session, tenant, run).issued.get(handle)
        if expected is None:
            raise ScopeError("That handle was not issued to this tenant and run by this session.")
        try:
            original = await headroom.retrieve(self._session, handle, deadline_seconds)
        except UnusableReplyError as failure:
            raise RetrievalError(
                f"Headroom did not return the original ({failure.reason}). It keeps one for an"
                " hour, and only while its process lives."
            ) from failure.__cause__
        if _digest(original) != expected:
            raise RetrievalError("Headroom returned something other than the original.")
        return original


def _judged(content: str, reply: Compression, allow_lossy: bool) -> Optimized:
    if reply.compressed_tokens >= reply.original_tokens or len(reply.compressed) >= len(content):
        return Optimized.unchanged(content, Reason.NO_SAVING)
    lossy = not is_lossless(content, reply.compressed)
    if lossy and not allow_lossy:
        return Optimized.unchanged(content, Reason.LOSSY)
    return Optimized(
        content=reply.compressed,
        backend=Backend.HEADROOM,
        reason=Reason.COMPRESSED,
        tokens_before=reply.original_tokens,
        tokens_after=reply.compressed_tokens,
        transforms=reply.transforms,
        handle=reply.hash,
        lossy=lossy,
    )


def _digest(content: str) -> bytes:
    return hashlib.sha256(content.encode()).digest()
