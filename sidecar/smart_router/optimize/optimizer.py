"""`TokenOptimizer`: the library's front."""

import asyncio
import hashlib
from collections.abc import Collection

from smart_router.errors import InputError
from smart_router.optimize import commands, headroom
from smart_router.optimize.commands import DEFAULT_RTK_COMMANDS, Argv, CommandPlan
from smart_router.optimize.headroom import Compression, McpSession, UnusableReplyError
from smart_router.optimize.loss import is_lossless
from smart_router.optimize.outcome import Backend, Optimized, Reason, RetrievalError, ScopeError
from smart_router.optimize.selection import Origin, reason_to_withhold, reason_unfit, stated_origin

# A first compression takes about a second, and later ones a tenth of that.
_DEADLINE_SECONDS = 5.0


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
        self._rtk_commands = commands.checked_allowlist(rtk_commands)

    def plan_command(self, argv: Argv) -> CommandPlan:
        """What to run instead. Whether RTK is installed shows when you run it."""
        return commands.plan(argv, self._rtk_commands)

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
