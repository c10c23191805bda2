"""The server's life: it reads its rollout, listens, and on SIGTERM empties its spool."""

import asyncio
import gc
import itertools
import logging
import os
import socket
import sys
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine
from contextlib import AsyncExitStack
from functools import partial
from typing import Any, NoReturn

from aiohttp import web

from smart_router.errors import SmartRouterError
from smart_router.providers.pricing import load_price_list
from smart_router.server import memory
from smart_router.server.deciding.catalogs import PostedCatalogs
from smart_router.server.deciding.rollouts import Rollouts
from smart_router.server.http.routes import Routes
from smart_router.server.memory import MemoryBudget, ceiling
from smart_router.server.metrics import SidecarMetrics
from smart_router.server.options import SidecarOptions
from smart_router.server.recording.rehearsal_budget import RehearsalBudget
from smart_router.server.recording.spool import Spool
from smart_router.server.vitals import Vitals
from smart_router.signals import stop_signal
from smart_router.storage.backends import open_store

log = logging.getLogger(__name__)

Listening = Callable[[int], None]

_LOOPBACK = "127.0.0.1"
_REBIND_SECONDS = 1
_DRAIN_SECONDS = 1
_BACKLOG = 1024
# What a connection may bring in before its request is admitted. The defaults come to over 500 KiB.
_BUFFER_BYTES = 32 * 1024


def run(options: SidecarOptions, vitals: Vitals, listening: Listening) -> NoReturn:
    """Serves until SIGTERM or SIGINT, and then ends the process."""
    memory.share_one_heap()
    asyncio.new_event_loop().run_until_complete(_serve(options, vitals, listening))
    vitals.running = False
    sys.stdout.flush()
    # An ordinary exit would wait for any thread that is stuck on an unreachable store.
    os._exit(0)


async def _serve(options: SidecarOptions, vitals: Vitals, listening: Listening) -> None:
    budget = MemoryBudget(ceiling(options.memory_mib, memory.container_limit()))
    catalogs, metrics = PostedCatalogs(budget), SidecarMetrics(vitals)
    rollouts, spool = Rollouts(options, catalogs), Spool(options, catalogs, metrics, vitals)
    rehearsals = RehearsalBudget(options.token_file)
    routes = Routes(rollouts, catalogs, spool, metrics, budget, vitals, rehearsals)
    rollouts.listeners.append(spool.aim)
    # Before listening: a plugin that heard `disabled` would end its open sessions' menus.
    if options.rollout:
        rollouts.refresh(options.rollout)
    else:
        if store := options.rollout_by_hand().store:
            open_store(store)  # refuses a bad address now, and not at the first flush
        await rollouts.load_by_hand()
    load_price_list()  # or the first decision would wait for it
    gc.freeze()  # a full collection would otherwise walk every module, in some session's time

    stop = stop_signal()

    async def listen_inward(runner: web.AppRunner) -> None:
        async for problem in _opening(partial(_open_inward, runner), options.port, options):
            routes.port_error = problem
        routes.port_error = None
        listening(runner.addresses[0][1])

    async def listen_outward(runner: web.AppRunner, port: int) -> None:
        async for _ in _opening(partial(_open_outward, runner, options.status_host), port, options):
            pass

    async with AsyncExitStack() as stack:
        jobs = [spool.run(), listen_inward(await _runner(routes.inward(), stack))]
        if options.status_port is not None:
            jobs.append(listen_outward(await _runner(routes.outward(), stack), options.status_port))
        if options.rollout:
            jobs.append(rollouts.follow(options.rollout))
        await _run_until(stop, jobs)
    await spool.close()


async def _run_until(stop: asyncio.Event, jobs: list[Coroutine[Any, Any, None]]) -> None:
    """Ends early, with its error, if a job fails."""
    try:
        async with asyncio.TaskGroup() as group:
            tasks = [group.create_task(job) for job in jobs]
            await stop.wait()
            for task in tasks:
                task.cancel()
    except ExceptionGroup as errors:
        raise errors.exceptions[0] from None


async def _runner(app: web.Application, stack: AsyncExitStack) -> web.AppRunner:
    runner = web.AppRunner(
        app, access_log=None, read_bufsize=_BUFFER_BYTES, shutdown_timeout=_DRAIN_SECONDS
    )
    await runner.setup()
    stack.push_async_callback(runner.cleanup)
    return runner


async def _open_inward(runner: web.AppRunner, port: int) -> None:
    listener = socket.create_server((_LOOPBACK, port))
    listener.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, _BUFFER_BYTES)
    await web.SockSite(runner, listener, backlog=_BACKLOG).start()


async def _open_outward(runner: web.AppRunner, host: str | None, port: int) -> None:
    site = web.TCPSite(runner, host, port)
    try:
        await site.start()
    except OSError:
        await site.stop()
        raise


async def _opening(
    open_port: Callable[[int], Awaitable[None]], port: int, options: SidecarOptions
) -> AsyncIterator[str]:
    """Yields why each attempt failed. Only under a supervisor is a taken port waited for."""
    for attempt in itertools.count():
        try:
            await open_port(port)
            return
        except OSError as error:
            cause = os.strerror(error.errno) if error.errno and error.errno > 0 else str(error)
            problem = f"cannot listen on port {port}: {cause}"
            if not options.supervise:
                raise SmartRouterError(problem) from error
        if not attempt:
            log.error("%s; waiting for it", problem)
        yield problem
        await asyncio.sleep(_REBIND_SECONDS)
