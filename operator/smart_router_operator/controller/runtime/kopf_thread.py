"""Runs kopf's watches in a thread of their own.

On the main thread kopf takes the signals over, and when it gives up it waits for every task in the
process, ours included. In its own thread and event loop it can do neither.
"""

import asyncio
import logging
import threading
from collections.abc import Callable, Collection, Mapping, Sequence
from concurrent.futures import Future
from typing import Any, cast

import kopf

from smart_router_operator.kube.client import PAGE, own_cluster
from smart_router_operator.kube.requests import Json, Kind
from smart_router_operator.kube.workloads import REFUSAL_EVENTS

Listener = Callable[[Kind, Json, bool], None]  # the last says whether the object was deleted
_SHUTDOWN_SECONDS = 3  # kopf gives its workers 2 s to finish


async def watch(selectors: Mapping[Kind, str], namespaces: Sequence[str], hear: Listener) -> str:
    """Calls `hear` on this event loop until kopf gives up, and then returns its reason."""
    loop, stop = asyncio.get_running_loop(), threading.Event()
    ended: Future[str] = Future()
    ended.set_running_or_notify_cancel()

    async def deliver(kind: Kind, event: kopf.RawEvent) -> None:
        hear(kind, cast(Json, event["object"]), event["type"] == "DELETED")

    async def on_event(*, event: kopf.RawEvent, param: Any = None, **_: Any) -> None:
        if not stop.is_set():  # waiting keeps a long list from piling up in memory
            await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(deliver(param, event), loop))

    def run() -> None:
        try:
            asyncio.run(_operator(selectors, namespaces, on_event, stop))
        except Exception as error:
            ended.set_result(str(error.__cause__ or error))
        else:
            ended.set_result("they ended")

    threading.Thread(target=run, name="kopf", daemon=True).start()
    try:
        return await asyncio.wrap_future(ended)
    finally:
        stop.set()


async def _operator(
    selectors: Mapping[Kind, str], namespaces: Sequence[str], on_event: Any, stop: threading.Event
) -> None:
    """Handlers of bare events make kopf write no finalizer and no annotation."""
    registry, settings = kopf.OperatorRegistry(), _settings()
    for kind in (*selectors, Kind.EVENT):
        resource = kind.api_version, kind.plural
        kopf.on.event(*resource, id=kind.plural, param=kind, registry=registry)(on_event)
        if selector := selectors.get(kind):
            settings.watching.label_selectors[resource] = selector
    settings.watching.field_selectors[Kind.EVENT.api_version, Kind.EVENT.plural] = REFUSAL_EVENTS

    kopf.on.login(registry=registry)(_login)

    async def until_stopped() -> None:
        # kopf would wait for the flag in an executor's thread, which holds up the process's exit.
        while not stop.is_set():
            await asyncio.sleep(1)

    # It warns that it will not handle signals, which is what we want.
    logging.getLogger("kopf._core.reactor.running").setLevel(logging.ERROR)
    roots = await kopf.spawn_tasks(
        registry=registry,
        settings=settings,
        standalone=True,
        identity=cast(Any, "smart-router"),  # kopf would look its UID up in /etc/passwd
        clusterwide=not namespaces,
        namespaces=namespaces,
    )
    stopped = asyncio.create_task(until_stopped())
    ended, _ = await asyncio.wait({*roots, stopped}, return_when=asyncio.FIRST_COMPLETED)
    await _shut_down(roots)
    for task in ended:
        if not task.cancelled():
            task.result()  # raises what made kopf give up


async def _login(**unused: Any) -> kopf.ConnectionInfo:
    """kopf calls this again when its token has expired."""
    cluster = own_cluster()
    scheme, _, token = next(iter(cluster.credentials().values()), "").partition(" ")
    return kopf.ConnectionInfo(
        server=cluster.host,
        ca_path=cluster.settings.ssl_ca_cert,
        insecure=not cluster.settings.verify_ssl,
        certificate_path=cluster.settings.cert_file,
        private_key_path=cluster.settings.key_file,
        scheme=scheme or None,
        token=token or None,
    )


async def _shut_down(roots: Collection[asyncio.Task[Any]]) -> None:
    """Ends every other task on this event loop.

    kopf's own shutdown can hang after a watch has failed. It cancels the other watches only once,
    and one that is in the middle of a request ignores that.
    """
    tasks = set(roots)  # these go first, because they close kopf's connections
    while tasks:
        for task in tasks:
            task.cancel()
        await asyncio.wait(tasks, timeout=_SHUTDOWN_SECONDS)
        tasks = asyncio.all_tasks() - {asyncio.current_task()}


def _settings() -> kopf.OperatorSettings:
    settings = kopf.OperatorSettings()
    settings.scanning.disabled = True  # needs cluster-wide rights
    settings.posting.enabled = False
    settings.process.ultimate_exiting_timeout = None  # a SIGKILL, which would end the webhook too
    settings.watching.chunk_size = PAGE
    settings.watching.connect_timeout = 10
    settings.watching.server_timeout = 600
    settings.watching.client_timeout = 630
    # An object's worker holds its whole body for as long as it idles.
    settings.queueing.idle_timeout = 0.1
    return settings
