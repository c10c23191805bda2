"""Reads requests, and refuses those past a limit before any work is spent on them."""

import asyncio
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TypeVar

from aiohttp import web
from pydantic import ValidationError

from smart_router.errors import SmartRouterError, first_problem
from smart_router.limits import (
    MAX_CATALOG_TOOLS,
    MAX_MESSAGE_BYTES,
    MAX_REQUEST_BYTES,
    MAX_SCHEMA_DEPTH,
    MIB,
)
from smart_router.protocol import Wire
from smart_router.server.memory import Claim

_WIDEST = 4  # one emoji makes every character of its string this many bytes

Body = TypeVar("Body", bound=Wire)
T = TypeVar("T")

CLAIM = web.RequestKey("claim", Claim)  # on the memory budget, until the request is answered

_IDLE_SECONDS = 10
_MOST_PROBLEMS = MAX_CATALOG_TOOLS
_INLINE_BYTES = 64 * 1024  # parsing this takes about as long as a decision


@dataclass(frozen=True)
class ParseCost:
    """What a JSON text will take in memory, told without parsing it.

    Its length says little: `{},` is three bytes, and a thousand once it is a model. So we count its
    containers and items too, even those that only stand in a string. The costs were measured
    on CPython 3.11.
    """

    container: int  # bytes for each
    item: int
    copies: int  # of the whole text

    def of(self, data: bytes | bytearray) -> int:
        width = 1 if data.isascii() and b"\\u" not in data else _WIDEST
        containers, items = data.count(b"}") + data.count(b"]"), data.count(b",")
        return len(data) * (width + self.copies) + containers * self.container + items * self.item


AS_PLAIN_DATA = ParseCost(container=160, item=50, copies=0)  # as a catalogue's schemas are
AS_MODELS = ParseCost(container=900, item=120, copies=2)  # checking and recording copy the text


class RefusalError(SmartRouterError):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


def refusal(status: int, message: str) -> web.Response:
    return web.json_response({"error": message}, status=status)


async def read(request: web.Request) -> bytearray:
    too_large = RefusalError(413, f"the request is over {MAX_REQUEST_BYTES // MIB} MiB")
    if (stated := request.content_length or 0) > MAX_REQUEST_BYTES:
        raise too_large
    data, claim = bytearray(), request[CLAIM]
    claim.resize(stated)
    # Not request.read(), whose copy would live as long as an idle connection does.
    while chunk := await _next_chunk(request):
        if (size := len(data) + len(chunk)) > MAX_REQUEST_BYTES:
            raise too_large
        claim.resize(max(stated, size))
        data += chunk
    return data


async def _next_chunk(request: web.Request) -> bytes:
    if (chunk := request.content.read_nowait()) or request.content.at_eof():
        return chunk
    try:
        async with asyncio.timeout(_IDLE_SECONDS):  # or a stalled caller would keep its claim
            return await request.content.readany()
    except TimeoutError as error:
        raise RefusalError(408, "the request's body stopped short") from error


async def parse(request: web.Request, kind: type[Body]) -> Body:
    data = await read(request)
    request[CLAIM].resize(len(data) + AS_MODELS.of(data))

    def validate() -> Body:
        with refusing_nonsense():
            return kind.model_validate_json(data)

    return await without_stalling(data, validate)


async def without_stalling(data: bytearray, work: Callable[[], T]) -> T:
    """Does the work on a large body in a thread, so that decisions go on meanwhile."""
    return work() if len(data) <= _INLINE_BYTES else await asyncio.to_thread(work)


def check_messages(*texts: str) -> None:
    if any(len(text.encode()) > MAX_MESSAGE_BYTES for text in texts):
        raise RefusalError(413, f"the message is over {MAX_MESSAGE_BYTES // MIB} MiB")


@contextmanager
def refusing_nonsense() -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        if not isinstance(error, ValidationError):
            problem = f"Invalid JSON: {error}"
        elif error.error_count() > _MOST_PROBLEMS:  # pydantic would spell out every one
            problem = f"the request has {error.error_count()} invalid values"
        else:
            problem = first_problem(error)
        if "recursion limit" in problem:
            problem = f"the request is nested too deep; a schema may have {MAX_SCHEMA_DEPTH} levels"
        raise RefusalError(400, problem[:500]) from error
