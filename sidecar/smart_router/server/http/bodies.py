"""Reads requests, and refuses those past a limit before any work is spent on them."""

import asyncio
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, TypeVar

from aiohttp import web
from pydantic import ValidationError
from pydantic_core import from_json

from smart_router.errors import SmartRouterError, first_problem
from smart_router.limits import (
    MAX_CATALOG_TOOLS,
    MAX_MESSAGE_BYTES,
    MAX_REQUEST_BYTES,
    MAX_SCHEMA_DEPTH,
    MIB,
)
from smart_router.protocol import CatalogRequest, Tool, Wire
from smart_router.server.memory import Claim

_CHUNK_BYTES = 256 * 1024
_WIDEST = 4  # one emoji makes every character of its string this many bytes
_NOT_WORTH_REFINING = 4 * MIB

Body = TypeVar("Body", bound=Wire)
T = TypeVar("T")

CLAIM = web.RequestKey("claim", Claim)  # on the memory budget, until the request is answered

_IDLE_SECONDS = 10
_MOST_PROBLEMS = MAX_CATALOG_TOOLS
_INLINE_BYTES = 64 * 1024  # parsing this takes about as long as a decision
_NAMED_SCHEMAS = {"properties", "patternProperties", "$defs", "definitions"}


@dataclass(frozen=True)
class ParseCost:
    """What a JSON text will take in memory, told without parsing it.

    Its length says little: `{},` is three bytes, and a thousand once it is a model. So we count its
    containers and items too. The costs were measured on CPython 3.11.
    """

    container: int  # bytes for each
    item: int
    copies: int  # of the whole text

    def of(self, data: bytes | bytearray) -> int:
        copies = len(data) * self.copies
        if (rough := copies + len(data) * _WIDEST + self._structure(data)) <= _NOT_WORTH_REFINING:
            return rough
        total, in_string, escape = copies, False, b""
        width = 1 if _is_ascii(data) else _WIDEST
        for start in range(0, len(data), _CHUNK_BYTES):
            chunk = (escape + data[start : start + _CHUNK_BYTES]).replace(b"\\\\", b"/")
            escape = b"\\" if chunk.endswith(b"\\") else b""
            pieces = chunk.replace(b'\\"', b"/").split(b'"')
            total += len(chunk) + self._structure(b"".join(pieces[in_string::2]))
            in_string ^= len(pieces) % 2 == 0
            if width > 1:  # the pieces at a chunk's ends may belong to a wide string
                wide = [
                    pieces[0],
                    *pieces[1:][-1:],
                    *(it for it in pieces[1:-1] if not _is_ascii(it)),
                ]
                total += (width - 1) * sum(map(len, wide))
        return total

    def _structure(self, text: bytes | bytearray) -> int:
        return (text.count(b"}") + text.count(b"]")) * self.container + text.count(b",") * self.item


def _is_ascii(text: bytes | bytearray) -> bool:
    return text.isascii() and b"\\u" not in text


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
    request[CLAIM].resize(len(data) + await without_stalling(data, lambda: AS_MODELS.of(data)))

    def validate() -> Body:
        with _refusing_nonsense():
            return kind.model_validate_json(data)

    return await without_stalling(data, validate)


async def without_stalling(data: bytearray, work: Callable[[], T]) -> T:
    """Does the work on a large body in a thread, so that decisions go on meanwhile."""
    return work() if len(data) <= _INLINE_BYTES else await asyncio.to_thread(work)


def check_message(text: str) -> None:
    if len(text.encode()) > MAX_MESSAGE_BYTES:
        raise RefusalError(413, f"the message is over {MAX_MESSAGE_BYTES // MIB} MiB")


def catalog_request(data: bytearray, recognise: Callable[[object], Tool | None]) -> CatalogRequest:
    """A tool that `recognise` returns is not checked again."""
    with _refusing_nonsense():
        body = from_json(data)  # at its peak, half the memory of `model_validate_json`
        posted = body.get("tools") if isinstance(body, dict) else None
        if isinstance(posted, list):
            if len(posted) > MAX_CATALOG_TOOLS:
                limit = f"the limit is {MAX_CATALOG_TOOLS}"
                raise RefusalError(413, f"the catalogue has {len(posted)} tools; {limit}")
            posted = body["tools"] = [recognise(each) or each for each in posted]
        request = CatalogRequest.model_validate(body)
    for tool, given in zip(request.tools, posted or (), strict=True):
        if tool is not given and (_too_deep(tool.parameters) or _too_deep(tool.response)):
            raise RefusalError(
                400, f"the schema of {tool.name!r:.100} is nested more than {MAX_SCHEMA_DEPTH} deep"
            )
    return request


@contextmanager
def _refusing_nonsense() -> Iterator[None]:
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


def _too_deep(schema: Any, depth: int = 1) -> bool:
    """A schema and the mapping of its properties count as one level."""
    if isinstance(schema, list):
        return any(_too_deep(each, depth) for each in schema)
    if not isinstance(schema, dict):
        return False
    return depth > MAX_SCHEMA_DEPTH or any(
        _too_deep(_members(key, value), depth + 1)
        for key, value in schema.items()
        if not isinstance(value, str)
    )


def _members(key: str, value: object) -> object:
    return list(value.values()) if key in _NAMED_SCHEMAS and isinstance(value, dict) else value
