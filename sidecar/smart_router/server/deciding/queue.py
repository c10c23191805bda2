"""Where decisions wait their turn, for as long as their callers do.

All questions share one line. In a burst the sessions' first questions are therefore answered before
any later one, and those are the ones that decide whether a session is routed.
"""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import TypeVar

from smart_router.errors import SmartRouterError

T = TypeVar("T")

MOST_WAITING = 1024
_COMPUTING_THREADS = 2  # the embedder frees the GIL, and the rest of a decision does not
_NETWORK_THREADS = 32


class OverloadedError(SmartRouterError):
    def __init__(self) -> None:
        super().__init__("the sidecar is overloaded")


@dataclass(frozen=True)
class Caller:
    is_waiting: Callable[[], bool]  # it is still connected, and an answer would be in time
    is_front_end: bool = False  # our plugin or proxy


class DecisionQueue:
    def __init__(self) -> None:
        self._computing = ThreadPoolExecutor(_COMPUTING_THREADS, "decide")
        self._networking = ThreadPoolExecutor(_NETWORK_THREADS, "embed")
        self._waiting = 0

    async def run(self, work: Callable[[], T], caller: Caller, *, remote: bool = False) -> T:
        """`remote` work waits for a network. Other work runs on the event loop if it is alone."""
        if self._waiting >= MOST_WAITING:
            raise OverloadedError

        def unless_too_late() -> T:
            if not caller.is_waiting():
                raise OverloadedError
            return work()

        self._waiting += 1
        try:
            await asyncio.sleep(0)  # lets in the requests that came with it
            if self._waiting == 1 and not remote:
                return unless_too_late()
            threads = self._networking if remote else self._computing
            return await asyncio.get_running_loop().run_in_executor(threads, unless_too_late)
        finally:
            self._waiting -= 1
