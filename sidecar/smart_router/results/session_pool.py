"""The open Headroom sessions: one for each scope, capped, and closed when idle."""

import asyncio
import contextlib
import contextvars
import threading
from collections.abc import AsyncIterator
from typing import NamedTuple

from smart_router.optimize import OptimizeConfig, OptimizeError, TokenOptimizer


class RunScope(NamedTuple):
    app: str
    tenant: str
    run: str


class PooledSession:
    """One session, in a task of its own: MCP's must be closed by the task that opened them."""

    def __init__(self, config: OptimizeConfig, scope: RunScope) -> None:
        self.loop = asyncio.get_running_loop()
        self.scope, self.closing = scope, False
        self._idle_seconds = config.idle_seconds
        self._users = 0
        self._idle_timer: asyncio.TimerHandle | None = None
        self._optimizer: TokenOptimizer | None = None
        self._error: Exception | None = None
        self._settled = asyncio.Event()
        # It outlives the request that opened it, so it must not inherit that request's trace.
        self.task = self.loop.create_task(self._hold(config, scope), context=contextvars.Context())
        self.task.add_done_callback(lambda _: self._settled.set())

    @property
    def gone(self) -> bool:
        return self.task.done() or self.loop.is_closed()

    @contextlib.asynccontextmanager
    async def use(self) -> AsyncIterator[TokenOptimizer]:
        self._users += 1
        if self._idle_timer:
            self._idle_timer.cancel()
        try:
            await self._settled.wait()
            if self._optimizer is None:
                raise self._error or OptimizeError("The session was closed before it had opened.")
            yield self._optimizer
        finally:
            self._users -= 1
            if not self._users and not self.closing:
                self._idle_timer = self.loop.call_later(self._idle_seconds, self.close)

    def close(self) -> None:
        if not self.closing:  # a second cancellation would interrupt the clean-up
            self.closing = True
            self.task.cancel()

    async def _hold(self, config: OptimizeConfig, scope: RunScope) -> None:
        try:
            async with config.sessions(scope.tenant, scope.run) as session:
                self._optimizer = TokenOptimizer(session)
                self._settled.set()
                await self.loop.create_future()  # until cancelled
        except Exception as error:  # the user's factory can raise anything
            self._error = error


class SessionPool:
    def __init__(self, config: OptimizeConfig) -> None:
        self._config = config
        self._open: list[PooledSession] = []  # those that are closing still take memory
        self._lock = threading.Lock()  # `Runner.run` gives each call a thread and a loop

    def of(self, scope: RunScope) -> PooledSession | None:
        """None if as many scopes are open as may be."""
        loop = asyncio.get_running_loop()
        with self._lock:
            self._open = [each for each in self._open if not each.gone]
            for each in self._open:
                if each.scope == scope and each.loop is loop and not each.closing:
                    return each
            if len(self._open) >= self._config.max_open_scopes:
                return None
            self._open.append(PooledSession(self._config, scope))
            return self._open[-1]

    async def close(self, seconds: float) -> None:
        headrooms = [each for each in self._open if not each.gone]
        for headroom in headrooms:
            headroom.loop.call_soon_threadsafe(headroom.close)
        if ours := [each.task for each in headrooms if each.loop is asyncio.get_running_loop()]:
            await asyncio.wait(ours, timeout=seconds)
