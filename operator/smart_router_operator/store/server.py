"""Runs the built-in store: TLS, certificate renewal and shutdown."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass, field
from pathlib import Path

from aiohttp import web

from smart_router.storage.directory import DirectoryStore
from smart_router_operator.kube.client import AsyncCluster, Cluster
from smart_router_operator.kube.serving import Certificate, listen, stop_signal
from smart_router_operator.store.callers import TokenReviewer
from smart_router_operator.store.routes import build_app
from smart_router_operator.store.space import NamespaceQuota, Space, Sweeper

_SHUTDOWN_SECONDS = 10


@dataclass(frozen=True)
class StoreSettings:
    root: Path
    cert_file: Path
    key_file: Path
    cluster: Cluster
    host: str | None  # None is every interface, IPv4 and IPv6
    port: int
    namespaces: frozenset[str] = frozenset()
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
            build_app(settings.root, space, TokenReviewer(api), settings.namespaces),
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
