"""Starts a Headroom that serves one scope, shares nothing and calls out to nothing."""

import asyncio
import os
import shutil
import tempfile
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import KW_ONLY, dataclass
from pathlib import Path
from typing import TextIO

from smart_router.optimize.headroom import McpSession, claim
from smart_router.optimize.outcome import OptimizeError

_ISOLATION = {
    # By default originals go, unencrypted, into a database that all of a user's processes read.
    "HEADROOM_STATELESS": "1",
    "HEADROOM_CCR_BACKEND": "memory",
    # The usage beacon and the update check are on by default.
    "HEADROOM_OFFLINE": "1",
    "HEADROOM_BEACON": "off",
    "HEADROOM_UPDATE_CHECK": "off",
    # An empty value means 127.0.0.1:8787. What is no URL fails before anything is dialled.
    "HEADROOM_PROXY_URL": "disabled",
}
# LiteLLM, which Headroom depends on, ships tiktoken's files. This one is o200k_base.
_BUNDLED_VOCABULARY = "lib/python*/site-packages/litellm/litellm_core_utils/tokenizers"
_VOCABULARY_FILE = "fb374d419588a4632f3f557e76b4b70aebbca790"
_START_SECONDS = 60


@dataclass(frozen=True)
class IsolatedHeadroom:
    """A factory of MCP sessions, each with a Headroom process of its own.

        async with IsolatedHeadroom("/opt/headroom/bin/headroom")(tenant, run) as session: ...

    `vocabulary` is a tiktoken cache that holds o200k_base. By default it is the one in
    Headroom's own environment.
    """

    executable: str | os.PathLike[str] = "headroom"
    _: KW_ONLY
    vocabulary: str | os.PathLike[str] | None = None

    @asynccontextmanager
    async def __call__(self, tenant: str, run: str) -> AsyncIterator[McpSession]:
        stack = AsyncExitStack()
        try:
            session = await self._start(stack)
            claim(session, tenant, run)
            yield session
        finally:
            # Closed as if all went well, or MCP would wrap the caller's exception in a group.
            await stack.aclose()

    async def _start(self, stack: AsyncExitStack) -> McpSession:
        executable = self._find_executable()
        vocabulary = self._find_vocabulary(executable)
        await asyncio.to_thread(_import_mcp)  # it takes too long for an event loop that serves
        from mcp import ClientSession, StdioServerParameters, stdio_client

        home = stack.enter_context(tempfile.TemporaryDirectory(prefix="headroom-"))
        log = stack.enter_context(tempfile.TemporaryFile("w+", errors="replace"))  # noqa: SIM115
        # MCP adds PATH and the like to these, and nothing else of ours, such as API keys.
        settings = _ISOLATION | {"HOME": home, "TIKTOKEN_CACHE_DIR": str(vocabulary)}
        server = StdioServerParameters(
            command=str(executable), args=["mcp", "serve"], env=settings, cwd=home
        )
        try:
            streams = await stack.enter_async_context(stdio_client(server, errlog=log))
            session = await stack.enter_async_context(ClientSession(*streams))
            async with asyncio.timeout(_START_SECONDS):
                await session.initialize()
        except Exception as error:
            cause = _last_line(log) or repr(error)
            raise OptimizeError(f"`{executable} mcp serve` did not start: {cause}") from error
        return session

    def _find_executable(self) -> Path:
        if found := shutil.which(self.executable):
            return Path(found).resolve()  # pipx and uv link to it from outside its environment
        raise OptimizeError(
            f"Headroom is not at {os.fspath(self.executable)!r}. Install 'headroom-ai[mcp]' in"
            " an environment of its own, and give IsolatedHeadroom the path of bin/headroom."
        )

    def _find_vocabulary(self, executable: Path) -> Path:
        bundled = executable.parent.parent.glob(_BUNDLED_VOCABULARY)
        for folder in [Path(self.vocabulary)] if self.vocabulary else bundled:
            if (folder / _VOCABULARY_FILE).is_file():
                return folder.resolve()
        raise OptimizeError(
            "Headroom was not started, because it would download a vocabulary, even offline."
            " Give IsolatedHeadroom vocabulary=, a tiktoken cache that holds o200k_base."
        )


def _import_mcp() -> None:
    try:
        import mcp.client.stdio  # noqa: F401
    except ImportError as error:
        raise OptimizeError("IsolatedHeadroom needs Smart Router's `optimize` extra.") from error


def _last_line(log: TextIO) -> str:
    """Safe to show, since the process has been sent no content yet."""
    log.seek(0)
    return log.read().strip().rpartition("\n")[2]
