"""The real kopf, against a stand-in for the API server."""

import asyncio
import threading
from collections import defaultdict

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer
from kubernetes.client import Configuration

from smart_router_operator.controller.runtime import watches
from smart_router_operator.kube.client import Cluster
from smart_router_operator.kube.requests import Kind

SELECTORS = {Kind.POD: "", Kind.CONFIG_MAP: ""}
PLURALS = {kind.plural for kind in (*SELECTORS, Kind.EVENT)}


class SlowApi:
    """It lists at once, and leaves each watch waiting for its headers until that is refused."""

    def __init__(self):
        self.refusals = defaultdict(asyncio.Event)
        self.all_watched = asyncio.Event()

    async def answer(self, request):
        if "watch" in request.query:
            refusal = self.refusals[request.path.rpartition("/")[2]]
            if set(self.refusals) == PLURALS:
                self.all_watched.set()
            await refusal.wait()
            return web.json_response({"kind": "Status", "code": 403}, status=403)
        resources = [
            {"name": kind.plural, "kind": kind.title, "singularName": "", "namespaced": True}
            | {"verbs": ["list", "watch", "patch"]}
            for kind in (*SELECTORS, Kind.EVENT, Kind.NAMESPACE)
        ]
        discovery = {
            "/api": {"versions": ["v1"]},
            "/apis": {"groups": []},
            "/api/v1": {"resources": resources},
        }
        empty = {"items": [], "metadata": {"resourceVersion": "1"}}
        return web.json_response(discovery.get(request.path, empty))


@pytest.fixture
async def api(monkeypatch):
    api, app, settings = SlowApi(), web.Application(), watches._kopf_settings()
    app.router.add_get("/{path:.*}", api.answer)
    settings.networking.error_backoffs = []
    monkeypatch.setattr(watches, "_kopf_settings", lambda: settings)
    async with TestServer(app, host="127.0.0.1") as server:
        fake = Configuration(host=str(server.make_url("")), api_key={"BearerToken": "Bearer fake"})
        monkeypatch.setattr(watches, "own_cluster", lambda: Cluster(fake))
        yield api


async def start_watching(api):
    watching = asyncio.create_task(watches.watch_with_kopf(SELECTORS, [], lambda *_: None))
    await asyncio.wait_for(api.all_watched.wait(), 30)
    (thread,) = [each for each in threading.enumerate() if each.name == "kopf"]
    return watching, thread


async def ends(thread):
    await asyncio.to_thread(thread.join, 30)
    return not thread.is_alive()


async def test_one_refused_watch_ends_them_all_and_gives_the_reason(api):
    watching, thread = await start_watching(api)
    api.refusals["pods"].set()
    assert await ends(thread)
    reason = await watching
    assert "Forbidden" in reason
    assert "/pods?watch" in reason


async def test_the_thread_ends_when_the_watches_are_no_longer_wanted(api):
    watching, thread = await start_watching(api)
    watching.cancel()
    assert await ends(thread)
