"""Carries out an app's plan until it asks for nothing more, and again whenever there is news."""

import asyncio
import logging
import secrets
from collections import Counter
from collections.abc import Awaitable, Callable, Iterable
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, timedelta

from smart_router.backoff import Backoff
from smart_router.errors import SmartRouterError
from smart_router.protocol import SECRET_VARIABLE
from smart_router_operator.api import names
from smart_router_operator.controller import writes
from smart_router_operator.controller.children import Children
from smart_router_operator.controller.lifecycle.lineage import Lineage
from smart_router_operator.controller.plan import plan
from smart_router_operator.controller.runtime import job_diagnosis, objects
from smart_router_operator.controller.runtime.cache import Address, ClusterCache
from smart_router_operator.controller.runtime.metrics import OperatorMetrics
from smart_router_operator.controller.runtime.monitors import Monitors
from smart_router_operator.controller.runtime.status_poller import StatusPoller, wait
from smart_router_operator.controller.state import App, AppKey, Installation, Job
from smart_router_operator.controller.writes import Event, Write
from smart_router_operator.kube.client import ApiError, AsyncCluster
from smart_router_operator.kube.requests import Kind

_WAITING_SECONDS = 5  # no event comes when a Job's pod gets stuck, or a pod's grace runs out
_RETRY_SECONDS = 15
_MAX_WRITES_TO_ONE = 12  # in one pass; past that, something else must be undoing our writes
_MAX_EVENT = 1024
_PARALLEL_APPS = 8
_FIRST_RETRY_SECONDS = 0.5
_LONGEST_RETRY_SECONDS = 30
# A refused Secret still counts against a ResourceQuota for some minutes, so offers are few.
_KEY_PAUSE = timedelta(minutes=1)
_log = logging.getLogger(__name__)


class AppKeys:
    """Makes each app's key, with which all of its sidecars derive the same ids from content.

    The operator may create Secrets, and can neither read nor change them. So it offers a new key,
    which the API server refuses if there is one. The Secret has no owner, since an app's pods may
    come before its resources and outlast them.
    """

    def __init__(self, api: AsyncCluster) -> None:
        self._api = api
        self._offered_at: dict[AppKey, datetime] = {}

    async def provide(self, app: App, now: datetime) -> None:
        """Offers one when the app appears, and again for a later pod, in case it was deleted."""
        pods, last = [pod for pod in app.pods if pod.injected], self._offered_at.get(app.key)
        if not (pods or app.holdout or app.generations or app.new):
            self._offered_at.pop(app.key, None)
        elif last is None or any(last + _KEY_PAUSE < pod.created <= now for pod in pods):
            self._offered_at[app.key] = now
            await self._offer(app.key)

    async def _offer(self, app: AppKey) -> None:
        secret = {
            "metadata": {"name": names.key_name(app.name), "labels": names.own_labels(app.name)},
            "stringData": {SECRET_VARIABLE: secrets.token_hex(32)},
        }
        try:
            await self._api.write(app.namespace, writes.create(Kind.SECRET, secret))
        except ApiError as error:
            if error.is_passing:
                del self._offered_at[app]
            if error.status != 409:
                _log.warning("%s/%s has no key, so each sidecar makes its own: %s", *app, error)


@dataclass
class _Pass:
    key: AppKey
    refusals: dict[tuple[Kind, str], str] = field(default_factory=dict)
    attempts: Counter[tuple[Kind, str]] = field(default_factory=Counter)


@dataclass(frozen=True)
class Reconciler:
    api: AsyncCluster
    cache: ClusterCache
    monitors: Monitors
    sidecars: StatusPoller
    keys: AppKeys
    metrics: OperatorMetrics
    installation: Callable[[], Installation]
    clock: Callable[[], datetime] = lambda: datetime.now(UTC)

    async def reconcile(self, key: AppKey) -> float | None:
        """Returns the seconds after which to look again, if no event will say when."""
        this = _Pass(key)
        # First, since a new pod's sidecar reads the key as it starts.
        await self.keys.provide(self.cache.app(key), self.clock())
        for job in self.cache.app(key).jobs:
            if job.finished_at is None or job.answer is None:
                await self._inspect(this, job)
        while True:
            app, due = self._plan(this)
            if not due:
                break
            await self._apply(this, due)
        self.metrics.observe(app)
        blocked = app.refused_workloads or any(pod.blockage for pod in app.pods)
        if blocked or any(job.finished_at is None for job in app.jobs):
            return _WAITING_SECONDS
        paused = app.pause and app.pause.holds(self.clock())
        return _RETRY_SECONDS if this.refusals or paused or app.artifact_fault else None

    def _plan(self, this: _Pass) -> tuple[App, list[Write]]:
        app, installation = self.monitors.added_to(self.cache.app(this.key)), self.installation()
        now = self.clock().replace(microsecond=0)
        sightings = self.sidecars.sightings(app)
        app = replace(app, sightings=sightings or {}, refusals=this.refusals)
        due = plan(app, installation, now)
        self.sidecars.follow(app, Children(app, Lineage(app, now), installation).served)
        # Statuses wait for the first poll, or each restart would show every pod as unknown.
        return app, [it for it in due if it.verb != "status" or sightings is not None]

    async def _inspect(self, this: _Pass, job: Job) -> None:
        """Copies what a Job's pods say onto the Job, where the plan reads it."""
        namespace = this.key.namespace
        selector = f"batch.kubernetes.io/controller-uid={job.uid}"
        pods = [it async for it in self.api.each(Kind.POD, namespace, labelSelector=selector)]
        events = []
        if job_diagnosis.needs_events(job, pods):
            about = f"involvedObject.uid={job_diagnosis.subject_of_events(job, pods)},type=Warning"
            events = [it async for it in self.api.each(Kind.EVENT, namespace, fieldSelector=about)]
        if notes := job_diagnosis.notes(job, pods, events):
            write = writes.annotate(job, notes)
            # A Job that a mesh keeps running would hold up its CronJob's next run, so end it.
            if names.ENDED_AT_ANNOTATION in notes:
                write.body["spec"] = {"activeDeadlineSeconds": 1}
            await self._write(this, write)

    async def _apply(self, this: _Pass, due: list[Write]) -> None:
        if due[0].kind is Kind.POD:
            await asyncio.gather(*(self._write(this, write) for write in due))
            return
        for write in due:
            if not await self._write(this, write):
                return  # the rest may build on it

    async def _write(self, this: _Pass, write: Write) -> bool:
        this.attempts[write.target] += 1
        if this.attempts[write.target] > _MAX_WRITES_TO_ONE:
            self._refused(this, write, "something else keeps changing it")
            return False
        namespace = this.key.namespace
        address = Address(write.kind, namespace, write.name)
        try:
            answer = await self.api.write(namespace, write)
        except ApiError as error:
            if error.is_passing:
                raise
            if why := await self._catch_up(this, write, error):
                self._refused(this, write, why)
            return False
        if write.verb == "delete":
            self.cache.drop(address)
        else:
            self.cache.put(write.kind, answer)
        self.metrics.wrote(this.key, write)
        _log.debug("%s/%s: %s %s %s", *this.key, write.verb, write.kind.title, write.name)
        await asyncio.gather(*(self._post(namespace, event) for event in write.events))
        return True

    async def _catch_up(self, this: _Pass, write: Write, error: ApiError) -> str | None:
        """Mends the cache if the write failed because it was stale, or else returns the cause."""
        address = Address(write.kind, this.key.namespace, write.name)
        if error.status == 404 and write.verb != "create":
            self.cache.drop(address)
            return None
        if error.status != 409 or write.kind is Kind.POD:
            return str(error)
        fresh = await self.api.get(*address)
        if fresh is None:
            self.cache.drop(address)
        elif write.verb == "create" and objects.app_of(write.kind, fresh) != this.key:
            return "another object has that name"
        else:
            self.cache.put(write.kind, fresh)
        return None

    def _refused(self, this: _Pass, write: Write, why: str) -> None:
        this.refusals[write.target] = why
        self.metrics.reconcile_errors.inc()
        _log.warning("%s/%s: cannot write %s %s: %s", *this.key, write.kind.title, write.name, why)

    async def _post(self, namespace: str, event: Event) -> None:
        about, now = event.about, f"{self.clock():%Y-%m-%dT%H:%M:%SZ}"
        _log.info("%s %s/%s: %r", about.kind.title, namespace, about.name, event.message)
        body = {
            "metadata": {"generateName": f"{about.name[:57].rstrip('.')}-"},
            "involvedObject": about.reference() | {"namespace": namespace},
            "type": "Warning" if event.warning else "Normal",
            "reason": event.reason,
            "message": event.message[:_MAX_EVENT],
            "source": {"component": "smart-router"},
            "firstTimestamp": now,
            "lastTimestamp": now,
            "count": 1,
        }
        try:
            await self.api.write(namespace, Write("create", Kind.EVENT, "", body))
        except ApiError as error:  # the status says the same
            _log.warning("cannot post an Event in %s: %s", namespace, error)


class AppWorkers:
    """One worker for each app that has news. News that comes while it works makes one more pass."""

    def __init__(
        self, reconcile: Callable[[AppKey], Awaitable[float | None]], metrics: OperatorMetrics
    ) -> None:
        self._reconcile, self._metrics = reconcile, metrics
        self._running: dict[AppKey, tuple[asyncio.Task[None], asyncio.Event]] = {}
        self._slots = asyncio.Semaphore(_PARALLEL_APPS)
        self._closed = False

    def enqueue(self, keys: Iterable[AppKey]) -> None:
        for key in keys:
            if key in self._running:
                self._running[key][1].set()
            elif not self._closed:
                news = asyncio.Event()
                self._running[key] = asyncio.create_task(self._work(key, news)), news

    async def close(self) -> None:
        self._closed = True
        tasks = [task for task, _ in self._running.values()]
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    async def _work(self, key: AppKey, news: asyncio.Event) -> None:
        retries = Backoff(_FIRST_RETRY_SECONDS, _LONGEST_RETRY_SECONDS)
        while True:
            try:
                async with self._slots:
                    news.clear()
                    with self._metrics.reconcile_seconds.time():
                        pause = await self._reconcile(key)
                retries.reset()
            except Exception as error:  # one app's trouble must not stop the others
                self._metrics.reconcile_errors.inc()
                _log.error(
                    "%s/%s: %s", *key, error, exc_info=not isinstance(error, SmartRouterError)
                )
                pause = retries.next()
            if pause is None and not news.is_set():
                del self._running[key]
                return
            await wait(news, pause)
