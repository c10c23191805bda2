"""Everything that a front end says to the sidecar, and what it last heard back.

Public methods may be called from any thread or event loop. A question runs on its caller's loop.
Polling, posting catalogues and sending history run on the background loop.
"""

import asyncio
import atexit
import contextlib
import os
import threading
import time
import weakref
from collections.abc import Callable, Coroutine
from concurrent.futures import Future
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from smart_router.backoff import Backoff
from smart_router.client.notices import Notices
from smart_router.client.outbox import Outbox
from smart_router.client.transport import (
    Client,
    RefusedError,
    Reply,
    SidecarError,
    SidecarTimeoutError,
    UnknownCatalogError,
    in_background,
)
from smart_router.protocol import (
    PROTOCOL,
    UPGRADE_TOGETHER,
    CatalogReply,
    CatalogRequest,
    Mode,
    RehearsalReply,
    RehearsalRequest,
    RouteReply,
    RouteRequest,
    SearchReply,
    SearchRequest,
    State,
    Tool,
    TopUpReply,
    TopUpRequest,
    Wire,
)

POLL_SECONDS = 0.5  # a kill switch has to reach open sessions within 2 s
_BACKGROUND_SECONDS = 5  # for calls that no agent is waiting for
_FLUSH_SECONDS = 2  # ADK gives close() five
_INDEXING_SECONDS = 120
# Of the time left, what may go on waiting for an index. The rest is for learning the arm.
_INDEXING_SHARE = 0.8


@dataclass
class AgentCatalog:
    """An agent's declarations, and what the sidecar has said of them."""

    agent: str
    tools: list[Tool]
    digest: str | None = None  # the sidecar's name for it, once it has been posted
    registration: Future[None] | None = None  # done when the sidecar has indexed it

    @cached_property
    def names(self) -> frozenset[str]:
        return frozenset(tool.name for tool in self.tools)


class Link:
    def __init__(self, url: str, notices: Notices) -> None:
        self.state: State | None = None  # the last one heard; a lost sidecar leaves it alone
        self.outbox = Outbox()
        self._url = url
        self._notices = notices
        self._hung = False
        self._mismatched = False
        self._abandoned = False
        self._lock = threading.Lock()
        self._polling: Future[None] | None = None
        self._first_poll: Future[None] = Future()
        self._connect()
        _links.add(self)

    def _connect(self) -> None:
        self._pid = os.getpid()
        self._client = Client(self._url)
        self._refreshing = asyncio.Lock()
        self._sending = asyncio.Lock()

    def start(self) -> None:
        with self._lock:
            if self._pid != os.getpid():  # forked: the sockets and the outbox are the parent's
                self._polling = None
                self.outbox.start_afresh()
                self._connect()
            if self._polling is None:
                self._first_poll = in_background(self._refresh())
                self._polling = in_background(self._poll())

    async def current_state(self, seconds: float) -> State | None:
        """Waits only if the sidecar has never answered, as when both have just started."""
        self.start()
        if self._first_poll.done() and not (self.state or self._hung or self._mismatched):
            self._first_poll = in_background(self._refresh())
        if not self._first_poll.done() and not self._hung:
            await _settled(self._first_poll, seconds)
        return self.state

    def stop(self) -> Future[None] | None:
        """Ends polling and sends what is waiting. `start` begins again."""
        with self._lock:
            polling, self._polling = self._polling, None
        if polling is None or self._pid != os.getpid():
            return None
        polling.cancel()
        return in_background(self._flush())

    def abandon(self) -> None:
        """Has polling end by itself. It takes no lock, so the garbage collector may call it."""
        self._abandoned = True

    def register(self, catalog: AgentCatalog) -> Future[None]:
        """Has the sidecar index a catalogue, unless it has or is at it."""
        known = catalog.registration
        if known is None or (known.done() and known.exception()):
            known = catalog.registration = in_background(self._register(catalog))
        return known

    async def route(
        self, catalog: AgentCatalog | None, ask: RouteRequest, seconds: float
    ) -> RouteReply:
        deadline = time.monotonic() + seconds
        reply = await self._ask(catalog, "/v1/route", ask, RouteReply, deadline)
        if reply.tools is not None and (self.state is None or self.state.mode is not Mode.ACTIVE):
            # Otherwise the last poll's older mode would take this menu away again.
            await _settled(in_background(self._refresh()), deadline - time.monotonic())
            self._check_usable(deadline)
        if catalog:
            named = {*(reply.tools or ()), *(reply.menu or ()), *(reply.widest or ())}
            named.update(reply.hand_over)
            if reply.tools == [] or not named <= catalog.names:
                raise SidecarError("it chose no tools, or tools that the agent does not have")
        self._notices.resolve("sidecar")
        return reply

    async def search(
        self, catalog: AgentCatalog, ask: SearchRequest, seconds: float
    ) -> SearchReply:
        return await self._ask(catalog, "/v1/search", ask, SearchReply, time.monotonic() + seconds)

    async def top_up(self, catalog: AgentCatalog, ask: TopUpRequest, seconds: float) -> TopUpReply:
        return await self._ask(catalog, "/v1/top-up", ask, TopUpReply, time.monotonic() + seconds)

    async def reserve(self, ask: RehearsalRequest, seconds: float) -> RehearsalReply:
        deadline = time.monotonic() + seconds
        return await self._ask(None, "/v1/rehearsals", ask, RehearsalReply, deadline)

    def report(self, error: SidecarError) -> None:
        self._notices.warn(
            f"The sidecar at {self._url} is of no use for now: {error}. New sessions get the full"
            " tool list until it is. `smart-router doctor` looks for the cause.",
            cause="sidecar",
        )

    def _check_usable(self, deadline: float) -> None:
        if self._mismatched:
            raise SidecarError("it is of another release")
        if self._hung or time.monotonic() >= deadline:
            raise SidecarTimeoutError("it is not answering")

    async def _ask(
        self,
        catalog: AgentCatalog | None,
        path: str,
        ask: Wire,
        reply: type[Reply],
        deadline: float,
    ) -> Reply:
        """The catalogue is posted first, if the sidecar lacks it."""
        self._check_usable(deadline)
        now = time.monotonic()
        if catalog is None:
            return await self._client.call(path, ask, reply, deadline - now)
        patience_ends = now + (deadline - now) * _INDEXING_SHARE

        async def call(registration: Future[None]) -> Reply:
            if await _settled(registration, patience_ends - time.monotonic()):
                registration.result()
            if catalog.digest is None:
                raise SidecarTimeoutError("it has not taken the catalogue yet")
            self._check_usable(deadline)
            named = ask.model_copy(update={"catalog": catalog.digest})
            return await self._client.call(path, named, reply, deadline - time.monotonic())

        registration = self.register(catalog)
        try:
            return await call(registration)
        except UnknownCatalogError:
            if catalog.registration is registration:  # else another session has seen to it
                catalog.registration = None
            return await call(self.register(catalog))

    async def _register(self, catalog: AgentCatalog) -> None:
        ask = CatalogRequest(agent=catalog.agent, tools=catalog.tools)
        pauses, waited = Backoff(0.02, _BACKGROUND_SECONDS, growth=1.5), 0.0
        while waited < _INDEXING_SECONDS:
            reply = await self._client.call("/v1/catalogs", ask, CatalogReply, _BACKGROUND_SECONDS)
            catalog.digest = reply.catalog
            if reply.ready:
                return
            pause = pauses.next()
            await asyncio.sleep(pause)
            waited += pause
        raise SidecarError("it has not indexed the catalogue")

    async def _poll(self) -> None:
        async def every_tick(step: Callable[[], Coroutine[Any, Any, None]]) -> None:
            while not self._abandoned:
                await asyncio.sleep(POLL_SECONDS)
                await asyncio.shield(step())  # a batch cut off by close() would be sent twice

        await asyncio.gather(every_tick(self._refresh), every_tick(self._send))
        self._client.hang_up()

    async def _refresh(self) -> None:
        async with self._refreshing:  # so that an older answer never overwrites a newer one
            try:
                state = await self._client.call("/v1/state", None, State, _BACKGROUND_SECONDS)
            except SidecarError as error:
                self._hung = isinstance(error, SidecarTimeoutError)
                return
            self._hung, self._mismatched = False, state.protocol != PROTOCOL
            self.state = None if self._mismatched else state
            if self._mismatched:
                self._notices.warn(
                    f"The sidecar at {self._url} is of another release, so new sessions get the"
                    f" full tool list. {UPGRADE_TOGETHER}"
                )

    async def _send(self) -> None:
        async with self._sending:
            while batch := self.outbox.take():
                try:
                    await self._client.call("/v1/events", batch, Wire, _BACKGROUND_SECONDS)
                except asyncio.CancelledError:  # the flush has run out of time
                    self.outbox.put_back(batch)
                    raise
                except SidecarError as error:
                    if isinstance(error, RefusedError):
                        self.outbox.count("events_dropped", len(batch.sessions))
                    else:
                        self.outbox.put_back(batch)
                    self._notices.warn(
                        f"The sidecar at {self._url} is not taking history: {error}."
                        " `smart-router doctor` looks for the cause.",
                        cause="sidecar",
                    )
                    return

    async def _flush(self) -> None:
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(self._send(), _FLUSH_SECONDS)
        self._client.hang_up()


async def _settled(future: Future[None], seconds: float) -> bool:
    """Waits for work that others share, so giving up must not cancel it."""
    if not future.done():
        mirror = asyncio.wrap_future(future)
        mirror.add_done_callback(lambda done: done.cancelled() or done.exception())
        await asyncio.wait([mirror], timeout=max(seconds, 0))
    return future.done()


_links: weakref.WeakSet[Link] = weakref.WeakSet()


@atexit.register
def _flush_at_exit() -> None:
    """Few scripts that use `Runner.run` ever close their runner."""
    for flushing in [link.stop() for link in list(_links)]:
        if flushing:
            with contextlib.suppress(TimeoutError):
                flushing.result(_FLUSH_SECONDS)
