"""The proxy's process: it serves on the supervisor's socket until it is told to stop."""

import asyncio
import logging
import os
import socket
import time
from contextlib import suppress

from aiohttp import web

from smart_router.client.link import Link
from smart_router.client.notices import Notices
from smart_router.errors import InputError
from smart_router.proxy.handler import Handler
from smart_router.proxy.outbound import Outbound
from smart_router.proxy.steering import Steering
from smart_router.proxy.upstreams import parse_upstreams
from smart_router.secret import app_secret
from smart_router.signals import stop_signal

log = logging.getLogger(__name__)

_DEADLINE_VARIABLE = "SMART_ROUTER_DEADLINE_SECONDS"
_DEADLINE_SECONDS = 2
_LONGEST_LINE_BYTES = 64 * 1024
# Longer than any client keeps one, so that we never close a connection as the agent sends on it.
_IDLE_CONNECTION_SECONDS = 24 * 3600
_SWEEP_SECONDS = 10
# After SIGTERM. An agent's loop sends its next request well within the first of these.
_IDLE_SECONDS = 1
_LONGEST_DRAIN_SECONDS = 540
_REHEARSING_SECONDS = 20  # those under way have been paid for


def run(listener: socket.socket, upstreams: list[str], sidecar_url: str) -> None:
    """`upstreams` are NAME=URL. After SIGTERM it returns once no request has come for a second."""

    async def until_stopped() -> None:
        await serve(listener, _usable(upstreams), sidecar_url, stop_signal())

    asyncio.run(until_stopped())


def _usable(pairs: list[str]) -> dict[str, str]:
    """One bad upstream must not stop the rest. A name with two addresses gets neither."""
    good: list[str] = []
    bad = set()
    for pair in pairs:
        try:
            parse_upstreams([*good, pair])
            good.append(pair)
        except InputError as error:
            log.error("the proxy leaves out an upstream: %s", error)
            bad.add(pair.partition("=")[0])
    return {name: url for name, url in parse_upstreams(good).items() if name not in bad}


def _deadline_seconds() -> float:
    with suppress(ValueError):
        if 0 < (seconds := float(os.environ.get(_DEADLINE_VARIABLE, _DEADLINE_SECONDS))) < 3600:
            return seconds
    log.error("%s must be a number of seconds, so the proxy ignores it", _DEADLINE_VARIABLE)
    return _DEADLINE_SECONDS


async def serve(
    listener: socket.socket,
    upstreams: dict[str, str],
    sidecar_url: str,
    stopping: asyncio.Event,
    idle_seconds: float = _IDLE_SECONDS,
) -> None:
    notices = Notices()
    link = Link(sidecar_url, notices)
    steering = Steering(link, notices, _deadline_seconds(), app_secret())
    outbound = Outbound(upstreams)
    handler = Handler(outbound, steering)
    silent = logging.getLogger(f"{__name__}.aiohttp")
    silent.disabled = True  # it would quote a malformed request, key and all
    server = web.Server(
        handler,
        handler_cancellation=True,
        auto_decompress=False,
        logger=silent,
        access_log=None,
        keepalive_timeout=_IDLE_CONNECTION_SECONDS,
        max_line_size=_LONGEST_LINE_BYTES,
        max_field_size=_LONGEST_LINE_BYTES,
    )
    runner = web.ServerRunner(server, shutdown_timeout=1)
    await runner.setup()
    await web.SockSite(runner, listener, backlog=socket.SOMAXCONN).start()
    link.start()
    while not stopping.is_set():
        with suppress(TimeoutError):
            await asyncio.wait_for(stopping.wait(), _SWEEP_SECONDS)
        steering.end_quiet_turns()
    give_up = time.monotonic() + _LONGEST_DRAIN_SECONDS
    while handler.idle_seconds < idle_seconds and time.monotonic() < give_up:
        await asyncio.sleep(idle_seconds / 20)
    await runner.cleanup()
    await steering.rehearser.finish(_REHEARSING_SECONDS)
    await outbound.close()
    steering.end_quiet_turns(0)
    if flushing := link.stop():
        await asyncio.wrap_future(flushing)
