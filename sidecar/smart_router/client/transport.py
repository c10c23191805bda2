"""HTTP to the sidecar, from any thread or event loop, and a loop for what no agent waits for.

A question comes before every model call, so it runs on its caller's loop, over a plain socket that
belongs to no loop. We read only the HTTP that our own server writes. httpx takes over a millisecond
a call, and far more in a burst, because its pool looks at every connection for every request.
"""

import asyncio
import functools
import os
import re
import socket
import threading
import weakref
from collections import deque
from collections.abc import Coroutine
from concurrent.futures import Future
from contextlib import suppress
from http import HTTPStatus
from typing import Any, TypeVar
from urllib.parse import urlsplit

from pydantic import ValidationError

from smart_router.errors import SmartRouterError
from smart_router.protocol import PATIENCE_HEADER, USER_AGENT, Wire

T = TypeVar("T")
Reply = TypeVar("Reply", bound=Wire)

_MOST_IDLE = 128
_READ_BYTES = 64 * 1024
_HEAD = re.compile(rb"HTTP/1\.[01] (\d{3}).*?\ncontent-length: *(\d+)", re.IGNORECASE | re.DOTALL)
_CLOSING = re.compile(rb"^HTTP/1\.0|\nconnection: *close", re.IGNORECASE)

_starting = threading.Lock()


class SidecarError(SmartRouterError):
    """The sidecar gave no usable answer. It may give one later."""


class SidecarTimeoutError(SidecarError):
    """It took the connection and said nothing."""


class RefusedError(SidecarError):
    """It will never accept this request."""


class UnknownCatalogError(SidecarError):
    """It has restarted, or has forgotten the catalogue."""


def in_background(work: Coroutine[Any, Any, T]) -> Future[T]:
    """`Runner.run` makes a new loop for every call, and polling must go on between calls."""
    with _starting:
        loop = _loop_of(os.getpid())
    return asyncio.run_coroutine_threadsafe(work, loop)


@functools.cache
def _loop_of(pid: int) -> asyncio.AbstractEventLoop:
    """One for each process, because a thread does not survive a fork."""
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name="smart-router", daemon=True).start()
    return loop


class Client:
    def __init__(self, url: str) -> None:
        self._url = urlsplit(url.rstrip("/"))
        self._idle: deque[socket.socket] = deque()
        # Closes the idle connections. The next call makes a new one.
        self.hang_up = functools.partial(_close_all, self._idle)
        weakref.finalize(self, self.hang_up)

    async def call(self, path: str, body: Wire | None, reply: type[Reply], seconds: float) -> Reply:
        """A POST, or with no body a GET."""
        try:
            content = body.model_dump_json(exclude_none=True).encode() if body else b""
        except ValueError as error:
            raise RefusedError(f"the request to {path} cannot be written as JSON") from error
        try:
            async with asyncio.timeout(seconds):
                status, answer = await self._exchange(path, content, seconds)
        except TimeoutError as error:
            raise SidecarTimeoutError(f"no answer to {path} in {seconds:.2g} s") from error
        except (OSError, ValueError) as error:
            raise SidecarError(str(error) or type(error).__name__) from error
        if status != HTTPStatus.OK:
            raise _error_for(path, status, answer)
        try:
            return reply.model_validate_json(answer)
        except ValidationError as error:
            raise SidecarError(f"its answer to {path} made no sense") from error

    async def _exchange(self, path: str, content: bytes, seconds: float) -> tuple[int, bytes]:
        request = (
            f"{'POST' if content else 'GET'} {self._url.path}{path} HTTP/1.1\r\n"
            f"host: {self._url.netloc}\r\n"
            f"user-agent: {USER_AGENT}\r\n"
            f"{PATIENCE_HEADER}: {seconds:.3f}\r\n"
            f"content-length: {len(content)}\r\n\r\n"
        )
        line, is_reusable = self._take_idle() or await self._connect(), False
        try:
            await asyncio.get_running_loop().sock_sendall(line, request.encode() + content)
            status, head, answer = await _receive(line)
            is_reusable = not _CLOSING.search(head) and len(self._idle) < _MOST_IDLE
            return status, answer
        finally:
            if is_reusable:
                self._idle.append(line)
            else:
                line.close()  # if we gave up, this tells the sidecar to drop the work

    def _take_idle(self) -> socket.socket | None:
        with suppress(IndexError):
            while not _is_open(line := self._idle.pop()):
                line.close()
            return line
        return None

    async def _connect(self) -> socket.socket:
        host, port = self._url.hostname or "", self._url.port or 80
        line = socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET)
        try:
            line.setblocking(False)
            line.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
            await asyncio.get_running_loop().sock_connect(line, (host, port))
        except BaseException:
            line.close()
            raise
        return line


async def _receive(line: socket.socket) -> tuple[int, bytes, bytes]:
    """An answer's status, head and body."""

    async def more() -> bytes:
        if chunk := await asyncio.get_running_loop().sock_recv(line, _READ_BYTES):
            return chunk
        raise SidecarError("it closed the connection")

    start = await more()
    while b"\r\n\r\n" not in start and len(start) < _READ_BYTES:
        start += await more()
    head, _, rest = start.partition(b"\r\n\r\n")
    if not (stated := _HEAD.match(head)):
        raise SidecarError("what answered is not a sidecar")
    body = bytearray(rest)
    while len(body) < int(stated[2]):
        body += await more()
    return int(stated[1]), head, bytes(body)


def _is_open(idle: socket.socket) -> bool:
    """An idle connection has something to read only once the other end has closed it."""
    try:
        idle.recv(1)
    except OSError as error:
        return isinstance(error, BlockingIOError)
    return False


def _close_all(lines: deque[socket.socket]) -> None:
    with suppress(IndexError):
        while True:
            lines.pop().close()


def _error_for(path: str, status: int, answer: bytes) -> SidecarError:
    message = f"{path} answered {status} {answer[:200].decode(errors='replace')!r}"
    if status == HTTPStatus.NOT_FOUND:
        return UnknownCatalogError(message)
    if status in (HTTPStatus.BAD_REQUEST, HTTPStatus.REQUEST_ENTITY_TOO_LARGE):
        return RefusedError(message)
    return SidecarError(message)
