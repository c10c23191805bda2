"""The parts that wait and talk: watches, workers, the API client and the poll of sidecars."""

import asyncio
import ssl
from dataclasses import replace
from itertools import chain, repeat

import pytest
import trustme
from aiohttp import web
from aiohttp.test_utils import TestClient, TestServer
from kubernetes.client import Configuration

from smart_router.storage.rollout import Rollout
from smart_router.storage.store import StoreAddress
from smart_router_operator.controller.runtime.cache import ClusterCache
from smart_router_operator.controller.runtime.metrics import OperatorMetrics
from smart_router_operator.controller.runtime.process import (
    OperatorSettings,
    health_app,
    webhook_app,
    with_store_ca,
)
from smart_router_operator.controller.runtime.reconciler import AppWorkers
from smart_router_operator.controller.runtime.status_poller import StatusPoller
from smart_router_operator.controller.runtime.watches import Watches
from smart_router_operator.controller.state import App, AppKey, Fault, Pod
from smart_router_operator.kube.client import ApiError, AsyncCluster, Cluster, api_error
from smart_router_operator.kube.requests import Kind
from tests.controller.memory_api import MemoryApi
from tests.controller.world import INSTALLATION
from tests.support.cli import run

KEY = AppKey("shop", "support")
HOLDOUT = {"metadata": {"name": "support"}, "spec": {}}
FORBIDDEN = Fault("OperatorForbidden", "it lacks these rights: list pods")


def serving(handler):
    app = web.Application()
    app.router.add_get("/{path:.*}", handler)
    return TestServer(app)


def test_older_news_never_replaces_newer_or_revives_the_deleted():
    api, cache = MemoryApi(), ClusterCache()
    old = api.create(Kind.HOLDOUT, HOLDOUT)
    new = api.patch(Kind.HOLDOUT, "support", {"spec": {"mode": "active"}})
    assert [cache.put(Kind.HOLDOUT, each) for each in (new, old, new)] == [{KEY}, set(), set()]
    assert cache.app(KEY).holdout.spec.mode == "active"
    cache.put(Kind.HOLDOUT, new, deleted=True)
    cache.put(Kind.HOLDOUT, new)
    assert list(cache.apps()) == []


async def test_the_audit_mends_what_a_quiet_watch_missed_and_liveness_fails_if_it_goes_on():
    api, cache, news = MemoryApi(), ClusterCache(), []
    watches = Watches(api, cache, [], news.extend)
    api.create(Kind.HOLDOUT, HOLDOUT)
    await watches.load()
    assert news.pop() == KEY
    async with TestClient(
        TestServer(health_app(lambda: watches.stalled, OperatorMetrics()))
    ) as probes:
        for _ in range(4):
            await watches.audit(0)
        assert news == []

        for fraction in (0.1, 0.2):
            api.patch(Kind.HOLDOUT, "support", {"spec": {"routeFraction": fraction}})
            await watches.audit(0)
            assert cache.app(KEY).holdout.spec.route_fraction == fraction
        assert (await probes.get("/healthz")).status == 200

        api.delete(Kind.HOLDOUT, "support")
        await watches.audit(0)
        assert (news, cache.app(KEY).holdout) == ([KEY] * 3, None)
        assert (await probes.get("/healthz")).status == 503
        assert "stalled_watches 1.0" in await (await probes.get("/metrics")).text()

        watches.hear(Kind.HOLDOUT, api.create(Kind.HOLDOUT, HOLDOUT), deleted=False)
        assert (await probes.get("/healthz")).status == 200


@pytest.mark.parametrize(("why", "closes"), [(None, False), (FORBIDDEN, True)])
async def test_a_replica_that_is_not_ready_closes_the_api_servers_connection(why, closes):
    webhook = webhook_app(lambda: INSTALLATION, OperatorMetrics(), why_not_ready=lambda: why)
    asked = {"uid": "1", "operation": "CREATE", "object": {"metadata": {}}}
    async with TestClient(TestServer(webhook)) as api_server:
        answer = await api_server.post("/inject", json={"request": asked})
        assert (answer.status, answer.headers.get("Connection") == "close") == (200, closes)


async def test_a_replica_tells_doctor_and_prometheus_why_it_is_not_ready():
    health = health_app(list, OperatorMetrics(), lambda: FORBIDDEN)
    async with TestClient(TestServer(health)) as probes:
        answer = await probes.get("/readyz")
        error = api_error(answer.status, await answer.text())
        assert (error.status, error.reason, str(error)) == (503, *FORBIDDEN)
        assert "missing_rights 1.0" in await (await probes.get("/metrics")).text()


async def test_an_app_has_one_worker_which_retries_and_does_not_hold_up_others():
    started, release, other = asyncio.Queue(), asyncio.Event(), AppKey("shop", "other")
    failures = [ApiError(0, "down")]

    async def reconcile(key):
        started.put_nowait(key)
        if key == KEY:
            await release.wait()
        elif failures:
            raise failures.pop()

    workers = AppWorkers(reconcile, OperatorMetrics())
    workers.enqueue([KEY])
    assert await started.get() == KEY
    workers.enqueue([KEY, KEY, other])
    assert [await started.get(), await started.get()] == [other, other]
    release.set()
    assert await started.get() == KEY
    await workers.close()
    assert started.empty()


async def test_the_client_pages_renews_its_token_and_believes_only_the_api_servers_404():
    async def answer(request):
        if request.headers["Authorization"] != "Bearer 2":
            return web.json_response({"message": "Unauthorized"}, status=401)
        if request.path.endswith("/gone"):
            return web.json_response({"kind": "Status", "message": "not found"}, status=404)
        if request.path.endswith("/astray"):
            return web.Response(text="no such route", status=404)
        more = {} if "continue" in request.query else {"continue": "on"}
        return web.json_response({"items": [{"page": len(more)}], "metadata": more})

    async with serving(answer) as server:
        tokens = chain(["Bearer 1"], repeat("Bearer 2"))
        settings = Configuration(host=str(server.make_url("")), api_key={"BearerToken": ""})
        settings.refresh_api_key_hook = lambda it: it.api_key.update(BearerToken=next(tokens))
        api = AsyncCluster(Cluster(settings))
        with pytest.raises(ApiError, match="Unauthorized"):
            await api.get(Kind.POD, "shop", "a")
        assert [each["page"] async for each in api.each(Kind.POD, "shop")] == [1, 0]
        assert await api.get(Kind.POD, "shop", "gone") is None
        with pytest.raises(ApiError, match="no such route"):
            await api.get(Kind.POD, "shop", "astray")
    with pytest.raises(ApiError, match="cannot reach the cluster"):
        await api.get(Kind.POD, "shop", "a")


async def test_sidecars_are_asked_until_they_agree_and_nonsense_is_unknown():
    answers = ["shadow", "disabled"]

    async def status(request):
        match request.path:
            case "/slow":
                return web.json_response({"mode": answers.pop(0) if answers[1:] else answers[0]})
            case "/huge":
                return web.json_response({"mode": "active", "error": "x" * 100_000})
            case "/moved":
                raise web.HTTPFound("/slow")
        return web.Response(text="<html>")

    news = asyncio.Queue()
    sidecars = StatusPoller(news.put_nowait)
    async with serving(status) as server:
        facts = {"injected": True, "trouble": None, "rollout": "1", "created": MemoryApi().now}
        pod = Pod(kind=Kind.POD, name="", status_url=None, **facts)
        paths = ("slow", "huge", "moved", "other")
        pods = (replace(pod, uid=it, status_url=str(server.make_url(f"/{it}"))) for it in paths)
        app = App(KEY, pods=tuple(pods))
        sidecars.follow(app, Rollout())
        assert sidecars.sightings(app) is None
        for mode in ("shadow", "disabled"):
            await news.get()
            assert {uid: it.status.mode for uid, it in sidecars.sightings(app).items()} == {
                "slow": mode
            }
        await sidecars.close()


def test_the_stores_ca_may_have_a_comment_in_any_script(tmp_path):
    pem = trustme.CA().cert_pem.bytes().decode()
    (tmp_path / "ca.crt").write_text(f"# Főtanúsítvány\n{pem}", encoding="utf-8-sig")
    installation = replace(INSTALLATION, store=StoreAddress(url="https://store"))
    settings = OperatorSettings(installation, tmp_path, (), None, 0, 0)
    trust = ssl.create_default_context(cadata=with_store_ca(settings).store.ca)
    assert len(trust.get_ca_certs()) == 1


@pytest.mark.parametrize(
    ("store", "said"),
    [("/data", "https:// or gs://"), ("https://store", "ca.crt"), ("gs://bucket", "tls.key")],
)
def test_the_command_names_what_it_lacks(tmp_path, store, said):
    result = run("operator", "--image=x", f"--store={store}", f"--tls-dir={tmp_path}")
    assert (result.code, said in result.err) == (2, True)
