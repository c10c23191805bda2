"""HTTP to the sidecar, on a thread of our own.

The agent's event loop will not do: `Runner.run` makes a new one for every call, and polling and
recording have to go on between calls.
"""

import asyncio
import functools
import os
import ssl
import threading
from collections.abc import Coroutine
from concurrent.futures import Future
from http import HTTPStatus
from typing import Any, TypeVar

import httpx
from pydantic import ValidationError

from smart_router.errors import SmartRouterError
from smart_router.protocol import USER_AGENT, Wire

T = TypeVar("T")
Reply = TypeVar("Reply", bound=Wire)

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
    """Use it only through `in_background`."""

    def __init__(self, url: str) -> None:
        self._url = url.rstrip("/")
        self._in_flight = 0
        # The bare transport follows no proxy variable and does not log every poll at INFO.
        # The empty TLS context saves loading certificates that plain HTTP never uses.
        self._transport = httpx.AsyncHTTPTransport(verify=ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT))

    async def call(self, path: str, body: Wire | None, reply: type[Reply], seconds: float) -> Reply:
        """A POST, or with no body a GET."""
        response = await self._exchange(path, body, seconds)
        if response.status_code != HTTPStatus.OK:
            raise _error_for(path, response)
        try:
            return reply.model_validate_json(response.content)
        except ValidationError as error:
            raise SidecarError(f"its answer to {path} made no sense") from error

    async def _exchange(self, path: str, body: Wire | None, seconds: float) -> httpx.Response:
        self._in_flight += 1
        try:
            request = httpx.Request(
                "POST" if body else "GET",
                self._url + path,
                content=body.model_dump_json(exclude_none=True) if body else None,
                headers={"content-type": "application/json", "user-agent": USER_AGENT},
            )
            async with asyncio.timeout(seconds):
                response = await self._transport.handle_async_request(request)
                await response.aread()
            return response
        except TimeoutError as error:
            raise SidecarTimeoutError(f"no answer to {path} in {seconds:g} s") from error
        except (httpx.HTTPError, httpx.InvalidURL) as error:
            raise SidecarError(str(error) or type(error).__name__) from error
        except ValueError as error:
            raise RefusedError(f"the request to {path} cannot be written as JSON") from error
        finally:
            self._in_flight -= 1

    async def hang_up(self) -> None:
        """Closes the connections, unless another runner is using one. The next call reconnects."""
        if not self._in_flight:
            await self._transport.aclose()


def _error_for(path: str, response: httpx.Response) -> SidecarError:
    message = f"{path} answered {response.status_code} {response.text[:200]!r}"
    if response.status_code == HTTPStatus.NOT_FOUND:
        return UnknownCatalogError(message)
    if response.status_code in (HTTPStatus.BAD_REQUEST, HTTPStatus.REQUEST_ENTITY_TOO_LARGE):
        return RefusedError(message)
    return SidecarError(message)
