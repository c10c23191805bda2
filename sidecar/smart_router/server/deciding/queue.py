"""Where decisions wait their turn, for as long as their callers do."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import TypeVar

from smart_router.errors import SmartRouterError

T = TypeVar("T")

MOST_WAITING = 1024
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
        self._turn = asyncio.Lock()
        self._networking = ThreadPoolExecutor(_NETWORK_THREADS, "embed")
        self._waiting = 0

    async def run(self, work: Callable[[], T], caller: Caller, *, remote: bool = False) -> T:
        """`remote` work waits for a network, in a thread.

        Other work takes milliseconds and runs on the event loop, which spares it two hand-overs.
        """
        if self._waiting >= MOST_WAITING:
            raise OverloadedError

        def unless_too_late() -> T:
            if not caller.is_waiting():
                raise OverloadedError
            return work()

        self._waiting += 1
        try:
            if remote:
                loop = asyncio.get_running_loop()
                return await loop.run_in_executor(self._networking, unless_too_late)
            async with self._turn:
                # Lets new requests in, or they would pile up uncounted in the sockets.
                await asyncio.sleep(0)
                return unless_too_late()
        finally:
            self._waiting -= 1
