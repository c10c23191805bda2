"""The operator's process: its parts, its webhook and probes, and running until SIGTERM.

Every replica watches the cluster and serves the webhook. Only the holder of the Lease reconciles.
"""

import asyncio
import base64
import json
import logging
import socket
import ssl
from collections.abc import Awaitable, Callable, Iterable
from contextlib import AsyncExitStack
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import Path

from aiohttp import web
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

from smart_router.errors import InputError
from smart_router.signals import stop_signal
from smart_router.storage.store import StoreAddress
from smart_router_operator.api import names
from smart_router_operator.api.statuses import OPERATOR_FORBIDDEN, OPERATOR_UNREADY
from smart_router_operator.controller.lifecycle.pauses import pause_for
from smart_router_operator.controller.runtime.cache import ClusterCache
from smart_router_operator.controller.runtime.metrics import OperatorMetrics
from smart_router_operator.controller.runtime.monitors import Monitors
from smart_router_operator.controller.runtime.reconciler import AppKeys, AppWorkers, Reconciler
from smart_router_operator.controller.runtime.status_poller import StatusPoller
from smart_router_operator.controller.runtime.watches import Watches
from smart_router_operator.controller.state import App, AppKey, Fault, Installation
from smart_router_operator.controller.webhook.injection import find_sidecar, inject, skip
from smart_router_operator.kube.client import ApiError, AsyncCluster, own_cluster
from smart_router_operator.kube.lease import RENEW_SECONDS, Lease
from smart_router_operator.kube.requests import Json
from smart_router_operator.kube.serving import Certificate, listen

_CERTIFICATE_SECONDS = 10
_RESYNC_SECONDS = 60  # also how late an expiry or an overdue watchdog may show
_EVENT_GRACE_SECONDS = 3
_REFUSALS_SECONDS, _STORE_SECONDS, _RIGHTS_SECONDS = 3, 5, 15
_DRAIN_SECONDS = 5  # for the webhook's Service to stop sending pods here
_MAX_REVIEW_BYTES = 8 * 2**20  # the API server takes objects of 3 MiB
_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class OperatorSettings:
    installation: Installation
    tls_dir: Path
    namespaces: tuple[str, ...]
    host: str | None  # None is every interface
    webhook_port: int
    metrics_port: int
    lease: tuple[str, str] | None = None  # its namespace and name. None: the only replica


class _Operator:
    def __init__(self, settings: OperatorSettings, stack: AsyncExitStack) -> None:
        self._settings, self._stack = settings, stack
        self._installation = with_store_ca(settings)
        self._certificate = Certificate(settings.tls_dir / "tls.crt", settings.tls_dir / "tls.key")
        self._metrics, self._cache = OperatorMetrics(), ClusterCache()
        self._api = AsyncCluster(own_cluster())
        identity = socket.gethostname()  # the pod's name
        self._lease = Lease(self._api, *settings.lease, identity) if settings.lease else None
        self._monitors = Monitors(self._api, self._cache, self._enqueue)
        self._watches = Watches(
            self._api, self._cache, settings.namespaces, self._enqueue, self._monitors.hear_refusal
        )
        self._workers: AppWorkers | None = None  # while this replica leads
        self._not_loaded: str | None = "it is still starting"
        self._draining = False

    async def run(self, listening: Callable[[int, int], None], stop: asyncio.Event) -> None:
        webhook = webhook_app(
            lambda: self._installation,
            self._metrics,
            self._cache.app,
            lambda: self._draining,
            self._why_not_ready,
        )
        health = health_app(lambda: self._watches.stalled, self._metrics, self._why_not_ready)
        listening(
            await self._listen(webhook, self._settings.webhook_port, self._certificate.context),
            await self._listen(health, self._settings.metrics_port),
        )
        async with asyncio.TaskGroup() as group:
            loaded = asyncio.Event()
            leading = group.create_task(self._campaign(loaded))
            chores = [
                self._certificate.follow(_CERTIFICATE_SECONDS),
                self._follow_cluster(loaded),
                self._resync(loaded),
                _repeat("check its rights", self._check_rights, _RIGHTS_SECONDS),
                _repeat("look for refused pods", self._check_refusals, _REFUSALS_SECONDS),
                _repeat("ask the store", self._check_store, _STORE_SECONDS),
            ]
            tasks = [group.create_task(chore) for chore in chores]
            await stop.wait()
            leading.cancel()
            self._draining = True
            await asyncio.sleep(_DRAIN_SECONDS if self._lease else 0)
            for task in tasks:
                task.cancel()

    def _why_not_ready(self) -> Fault | None:
        """An operator that could not undo its own harm must not inject."""
        if missing := self._monitors.missing_rights:
            return Fault(OPERATOR_FORBIDDEN, f"it lacks these rights: {missing}")
        if refusal := self._lease and self._lease.refusal:
            return Fault(OPERATOR_FORBIDDEN, f"it lacks the right to its Lease: {refusal}")
        failure = self._not_loaded or self._watches.failure
        return Fault(OPERATOR_UNREADY, failure) if failure else None

    def _enqueue(self, keys: Iterable[AppKey]) -> None:
        if self._workers:
            self._workers.enqueue(keys)

    async def _listen(
        self, app: web.Application, port: int, tls: ssl.SSLContext | None = None
    ) -> int:
        runner = web.AppRunner(app, access_log=None, shutdown_timeout=2)
        return await listen(self._stack, runner, self._settings.host, port, tls)

    async def _follow_cluster(self, loaded: asyncio.Event) -> None:
        """Starts afresh whenever kopf gives up, so that mending the cause is enough."""
        while True:
            try:
                await self._watches.load()
            except ApiError as error:
                self._not_loaded = f"it cannot list its resources: {error}"
                _log_failure("list the resources", error)
            else:
                self._not_loaded = None
                loaded.set()
                await self._watches.run()
            await asyncio.sleep(2)

    async def _campaign(self, loaded: asyncio.Event) -> None:
        await loaded.wait()
        try:
            while True:
                if await self._may_lead():
                    await self._lead()
                await asyncio.sleep(RENEW_SECONDS)
        finally:
            if self._lease:
                await self._lease.release()

    async def _may_lead(self) -> bool:
        return self._lease is None or await self._lease.hold()

    async def _lead(self) -> None:
        _log.info("this replica reconciles")
        poller = StatusPoller(self._enqueue)
        parts = self._api, self._cache, self._monitors, poller, AppKeys(self._api), self._metrics
        reconciler = Reconciler(*parts, lambda: self._installation)
        workers = self._workers = AppWorkers(reconciler.reconcile, self._metrics)
        self._metrics.leader.set(1)
        try:
            workers.enqueue({*self._cache.apps(), *self._monitors.refused})
            while await self._may_lead():
                await asyncio.sleep(RENEW_SECONDS)
            _log.warning("this replica has lost the Lease")
        finally:
            self._workers = None
            await workers.close()
            await poller.close()
            self._metrics.step_down()

    async def _check_rights(self) -> None:
        await self._watches.rescope()
        await self._monitors.check_rights(self._watches.scopes())

    async def _check_refusals(self) -> None:
        await self._monitors.check_refusals(self._watches.deleted)

    async def _check_store(self) -> None:
        await self._monitors.check_store(self._installation.store)

    async def _resync(self, loaded: asyncio.Event) -> None:
        await loaded.wait()
        while True:
            # Spread over the period, so that a real change never queues behind every app.
            apps = self._cache.apps()
            for key in apps:
                await asyncio.sleep(_RESYNC_SECONDS / len(apps))
                self._enqueue([key])
            if not apps:
                await asyncio.sleep(_RESYNC_SECONDS)
            try:
                self._installation = with_store_ca(self._settings)
                await self._watches.audit(_EVENT_GRACE_SECONDS)
            except (ApiError, InputError) as error:  # a restart would mend neither
                _log.warning("cannot resync: %s", error)


async def _repeat(doing: str, chore: Callable[[], Awaitable[None]], seconds: float) -> None:
    while True:
        try:
            await chore()
        except ApiError as error:
            _log_failure(doing, error)
        await asyncio.sleep(seconds)


def _log_failure(doing: str, error: ApiError) -> None:
    hint = " (are the CRDs installed?)" if error.status == 404 else ""
    _log.warning("cannot %s%s, and will try again: %s", doing, hint, error)


def with_store_ca(settings: OperatorSettings) -> Installation:
    url, file = settings.installation.store.url, settings.tls_dir / "ca.crt"
    if url.startswith("gs://"):
        return settings.installation
    try:
        # Python takes PEM only as ASCII, and a bundle's comments may name a CA in any script.
        ca = file.read_text(encoding="ascii", errors="ignore")
    except OSError as error:
        raise InputError(
            f"sidecars need the store's CA, and {file} is unreadable: {error}"
        ) from error
    return replace(settings.installation, store=StoreAddress(url=url, ca=ca))


async def serve(settings: OperatorSettings, listening: Callable[[int, int], None]) -> None:
    """`listening` is told the webhook's port and the metrics port."""
    stop = stop_signal()
    async with AsyncExitStack() as stack:
        await _Operator(settings, stack).run(listening, stop)


def webhook_app(
    installation: Callable[[], Installation],
    metrics: OperatorMetrics,
    app_of: Callable[[AppKey], App] = App,
    draining: Callable[[], bool] = lambda: False,
    why_not_ready: Callable[[], Fault | None] = lambda: None,
) -> web.Application:
    async def review(request: web.Request) -> web.Response:
        try:
            asked = (await request.json())["request"]
            answer = {"uid": asked["uid"], "allowed": True}
        except (ValueError, KeyError, TypeError) as error:
            raise web.HTTPBadRequest(text="the body is not an AdmissionReview") from error
        try:
            outcome, mutation = _mutation(asked, installation(), app_of)
        except Exception:  # the pod starts without its sidecar, and is reported
            _log.exception("cannot inject the sidecar")
            outcome, mutation = "error", {}
        metrics.injections.labels(outcome).inc()
        header = {"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview"}
        response = web.json_response(header | {"response": answer | mutation})
        # An open connection outlasts our place in the Service. The next goes to a ready replica.
        if draining() or why_not_ready():
            response.force_close()
        return response

    app = web.Application(client_max_size=_MAX_REVIEW_BYTES)
    app.router.add_post("/inject", review)
    return app


def _mutation(
    asked: Json, installation: Installation, app_of: Callable[[AppKey], App]
) -> tuple[str, Json]:
    pod = asked["object"]
    if asked["operation"] != "CREATE" or names.APP_LABEL not in pod["metadata"].get("labels", {}):
        return "skipped", {}
    app = app_of(AppKey(asked.get("namespace", ""), pod["metadata"]["labels"][names.APP_LABEL]))
    wishes = names.wishes_digest(pod["metadata"].get("annotations"))
    pause = pause_for(app, wishes, installation, datetime.now(UTC))
    if pause and not find_sidecar(pod):
        injection = skip(pod, f"injection was paused when this pod was created. {pause.message}")
    else:
        injection = inject(pod, installation, app.rules)
    mutation: Json = {"warnings": [f"smart-router: {each}" for each in injection.warnings]}
    if injection.patch:
        patch = base64.b64encode(json.dumps(injection.patch).encode()).decode()
        mutation |= {"patchType": "JSONPatch", "patch": patch}
    return injection.outcome, mutation


def health_app(
    stalled: Callable[[], list[str]],
    metrics: OperatorMetrics,
    why_not_ready: Callable[[], Fault | None] = lambda: None,
) -> web.Application:
    async def alive(_: web.Request) -> web.Response:
        if kinds := stalled():
            raise web.HTTPServiceUnavailable(text=f"stalled watches: {', '.join(kinds)}")
        return web.Response(text="ok")

    async def ready(_: web.Request) -> web.Response:
        if why := why_not_ready():
            return web.json_response(why._asdict(), status=503)
        return web.Response(text="ok")

    async def scrape(_: web.Request) -> web.Response:
        metrics.stalled_watches.set(len(stalled()))
        why = why_not_ready()
        metrics.ready.set(why is None)
        metrics.missing_rights.set(why is not None and why.reason == OPERATOR_FORBIDDEN)
        headers = {"Content-Type": CONTENT_TYPE_LATEST}
        return web.Response(body=generate_latest(metrics.registry), headers=headers)

    app = web.Application()
    app.router.add_get("/healthz", alive)
    app.router.add_get("/readyz", ready)
    app.router.add_get("/metrics", scrape)
    return app
