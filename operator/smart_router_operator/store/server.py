"""The built-in store's server. Bodies are streamed, so memory does not grow with them."""

import asyncio
import json
import logging
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path

from aiohttp import web
from aiohttp.typedefs import Handler

from smart_router.limits import MIB
from smart_router.signals import stop_signal
from smart_router.storage import builtin
from smart_router.storage.directory import DirectoryStore, check_key
from smart_router.storage.store import JOB_AUDIENCE, SIDECAR_AUDIENCE, StoreError
from smart_router_operator.kube.client import AsyncCluster, Cluster
from smart_router_operator.kube.serving import Certificate, listen
from smart_router_operator.store.callers import (
    Action,
    Caller,
    RefusedError,
    TokenReviewer,
    refusal,
)
from smart_router_operator.store.space import NamespaceQuota, Space, Sweeper

_SHUTDOWN_SECONDS = 10
_CHUNK_BYTES = MIB
_IDLE_UPLOAD_SECONDS = 60
_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class StoreSettings:
    root: Path
    cert_file: Path
    key_file: Path
    cluster: Cluster
    host: str | None  # None is every interface, IPv4 and IPv6
    port: int
    namespaces: frozenset[str] = frozenset()  # with none, it serves them all
    renewal_seconds: float = 10
    quota: NamespaceQuota = field(default_factory=NamespaceQuota)
    deleted_namespace_days: float = 35
    sweep_seconds: float = 3600


@asynccontextmanager
async def serving(settings: StoreSettings) -> AsyncIterator[int]:
    """Yields the port."""
    certificate = Certificate(settings.cert_file, settings.key_file)
    DirectoryStore(settings.root).take_over()
    async with AsyncExitStack() as stack:
        api, space = AsyncCluster(settings.cluster), Space(settings.root, settings.quota)
        sweeper = Sweeper(settings.root, api, space, settings.deleted_namespace_days)
        stack.callback(asyncio.create_task(sweeper.run(settings.sweep_seconds)).cancel)
        runner = web.AppRunner(
            _Routes(settings, space, TokenReviewer(api)).app(),
            access_log=None,
            auto_decompress=False,  # Content-Length must bound what is stored
            shutdown_timeout=_SHUTDOWN_SECONDS,
        )
        stack.callback(asyncio.create_task(certificate.follow(settings.renewal_seconds)).cancel)
        yield await listen(stack, runner, settings.host, settings.port, certificate.context)


async def serve(settings: StoreSettings, listening: Callable[[int], None]) -> None:
    """Until SIGTERM or SIGINT, after which requests in flight may finish."""
    stop = stop_signal()
    async with serving(settings) as port:
        listening(port)
        await stop.wait()


@web.middleware
async def _errors_as_json(request: web.Request, handler: Handler) -> web.StreamResponse:
    try:
        return await handler(request)
    except StoreError as error:
        if request.writer.output_size:
            raise  # too late for a status: breaking the connection is what tells the client
        status = _status_of(error)
        if status not in (404, 409):
            _log.warning("%d for %s %r: %s", status, request.method, request.path[:300], error)
        return web.json_response({"error": str(error)}, status=status)


def _status_of(error: StoreError) -> int:
    if isinstance(error, RefusedError):
        return error.status
    statuses = builtin.ERROR_BY_STATUS.items()
    return next((status for status, kind in statuses if isinstance(error, kind)), 500)


class _Routes:
    def __init__(self, settings: StoreSettings, space: Space, reviewer: TokenReviewer) -> None:
        self._store, self._namespaces = DirectoryStore(settings.root), settings.namespaces
        self._space, self._reviewer = space, reviewer

    def app(self) -> web.Application:
        app, key = web.Application(middlewares=[_errors_as_json]), "{key:.*}"
        app.router.add_get("/healthz", self.health)
        app.router.add_put(builtin.OBJECTS_ROUTE + key, self.put)
        app.router.add_get(builtin.OBJECTS_ROUTE + key, self.get, allow_head=False)
        app.router.add_delete(builtin.OBJECTS_ROUTE + key, self.delete)
        app.router.add_get(builtin.ENTRIES_ROUTE + key, self.entries, allow_head=False)
        app.router.add_get(builtin.CONTENTS_ROUTE + key, self.contents, allow_head=False)
        return app

    async def _admit(self, request: web.Request, action: Action) -> tuple[Caller, str]:
        token = request.headers.get(builtin.TOKEN_HEADER)
        caller = await self._reviewer.caller(token) if token else None
        if not caller:
            raise RefusedError(
                401,
                "the store needs an unexpired ServiceAccount token with the audience "
                f"{SIDECAR_AUDIENCE} or {JOB_AUDIENCE}",
            )
        if self._namespaces and caller.namespace not in self._namespaces:
            raise RefusedError(403, f"this store does not serve the namespace {caller.namespace}")
        key = check_key(request.match_info["key"])
        if reason := refusal(caller, action, key, datetime.now(UTC).date()):
            raise RefusedError(403, f"{caller.account} may not {action} {key}: {reason}")
        return caller, key

    async def put(self, request: web.Request) -> web.Response:
        caller, key = await self._admit(request, "write")
        size = request.content_length
        if size is None:
            raise RefusedError(411, "the store needs a Content-Length")
        if size > caller.max_object_bytes:
            raise RefusedError(413, f"the object is over {caller.max_object_bytes // MIB} MiB")
        with self._store.draft(key) as draft, self._space.taking(caller, size):
            while chunk := await _next_chunk(request):
                await asyncio.to_thread(draft.write, chunk)
            await asyncio.to_thread(self._store.publish, key, draft)
        return web.Response(status=201)

    async def health(self, _: web.Request) -> web.Response:
        # A full store answers 200: it still serves artifacts, and a restart would free nothing.
        return web.json_response({"ok": True, "full": self._space.is_full()})

    async def get(self, request: web.Request) -> web.StreamResponse:
        _, key = await self._admit(request, "read")
        with self._store.open(key) as file:
            return await _stream(request, iter(lambda: file.read(_CHUNK_BYTES), b""))

    async def delete(self, request: web.Request) -> web.Response:
        caller, key = await self._admit(request, "delete")
        if (size := await asyncio.to_thread(self._store.remove, key)) is not None:
            self._space.give_back(caller.namespace, size)
        return web.Response(status=204)

    async def entries(self, request: web.Request) -> web.StreamResponse:
        _, prefix = await self._admit(request, "list")
        lines = (
            json.dumps([entry.key, entry.size, entry.created.isoformat()]).encode() + b"\n"
            for entry in self._store.scan(f"{prefix}/")
        )
        return await _stream(request, lines)

    async def contents(self, request: web.Request) -> web.StreamResponse:
        _, prefix = await self._admit(request, "list")
        objects = self._store.read_all(f"{prefix}/", request.query.get("start", ""))
        framed = (f"{key} {len(data)}\n".encode() + data for key, data in objects)
        return await _stream(request, framed)


async def _next_chunk(request: web.Request) -> bytes:
    try:
        async with asyncio.timeout(_IDLE_UPLOAD_SECONDS):
            return await request.content.read(_CHUNK_BYTES)
    except (TimeoutError, ConnectionError, web.RequestPayloadError) as error:
        raise RefusedError(408, "the upload stopped short, and nothing was stored") from error


async def _stream(request: web.Request, pieces: Iterator[bytes]) -> web.StreamResponse:
    response = web.StreamResponse()
    batch = await asyncio.to_thread(_batch, pieces)
    try:
        await response.prepare(request)
        while batch:
            await response.write(batch)
            batch = await asyncio.to_thread(_batch, pieces)
    except ConnectionError:
        _log.info("the caller left during %r", request.path[:300])
    return response


def _batch(pieces: Iterator[bytes]) -> bytearray:
    """Many small objects share one trip to a thread and one write to the socket."""
    batch = bytearray()
    for piece in pieces:
        batch += piece
        if len(batch) >= _CHUNK_BYTES:
            break
    return batch
