"""`smart-router disable`, through a kubeconfig, against the API server in memory."""

import asyncio
import base64
import json

import pytest
from aiohttp import web
from aiohttp.test_utils import TestClient, TestServer

from smart_router_operator.controller.runtime.process import webhook_app
from smart_router_operator.controller.webhook.injection import find_sidecar
from smart_router_operator.controller.webhook.proxying import has_proxy
from smart_router_operator.kube.requests import Kind
from tests.controller.pods import patched, pod, run_pod
from tests.support.cli import run


@pytest.fixture
def routing(live):
    run_pod(live, "a")
    live.reconcile()
    return live


@pytest.fixture
async def disable(routing, tmp_path, monkeypatch):
    api, kinds = routing.api, {kind.plural: kind for kind in Kind}

    async def answer(request):
        kind, name = kinds[request.match_info["plural"]], request.match_info.get("name")
        if name is None:
            selector = {"labelSelector": request.query["labelSelector"]}
            return web.json_response({"items": [it async for it in api.each(kind, "", **selector)]})
        if (kind, name) not in api.objects:
            return web.json_response({"kind": "Status", "message": "not found"}, status=404)
        if request.method == "PATCH":
            api.patch(kind, name, await request.json())
        return web.json_response(api.objects[kind, name])

    app = web.Application()
    for tail in ("", "/{name}"):
        app.router.add_route("*", "/{root:.*}/namespaces/shop/{plural}" + tail, answer)
    async with TestServer(app) as server:
        (tmp_path / "config").write_text(
            "current-context: c\ncontexts: [{name: c, context: {cluster: c, user: c}}]\n"
            f"clusters: [{{name: c, cluster: {{server: '{server.make_url('')}'}}}}]\n"
            "users: [{name: c, user: {token: fake}}]\n"
        )
        monkeypatch.setenv("KUBECONFIG", str(tmp_path / "config"))
        yield lambda name: asyncio.to_thread(run, "disable", name, "-n", "shop", "--json")


async def test_it_needs_no_operator_and_one_that_returns_agrees(routing, disable):
    before = routing.rollout
    assert (await disable("support")).json["podsTold"] == 1
    off = before.split.model_copy(update={"mode": "disabled"})
    assert routing.rollout == before.model_copy(update={"split": off})
    version = routing.api.all(Kind.CONFIG_MAP)["support-smart-router"]["metadata"][
        "resourceVersion"
    ]
    told = routing.api.objects[Kind.POD, "a"]["metadata"]["annotations"]["smartrouter.dev/rollout"]
    assert told.startswith(version)

    writes = await asyncio.to_thread(routing.reconcile)
    assert not {Kind.CONFIG_MAP, Kind.POD} & {write.kind for write in writes}
    assert routing.split["mode"] == "disabled"


async def test_new_pods_still_get_the_proxy_which_open_conversations_need(routing, disable):
    await disable("support")
    await asyncio.to_thread(routing.reconcile)
    body = pod({"proxy": "anthropic=https://api.anthropic.com"})
    asked = {"uid": "1", "operation": "CREATE", "namespace": "shop", "object": body}
    webhook = webhook_app(lambda: routing.installation, routing.metrics, routing.cache.app)
    async with TestClient(TestServer(webhook)) as api_server:
        answer = await (await api_server.post("/inject", json={"request": asked})).json()
    patch = json.loads(base64.b64decode(answer["response"]["patch"]))
    assert has_proxy(find_sidecar(patched(body, patch)))
    assert "a" in routing.api.all(Kind.POD)


@pytest.mark.parametrize(("name", "said"), [("other", "no Holdout named"), ("../a", "cannot name")])
async def test_a_wrong_name_is_refused(disable, name, said):
    result = await disable(name)
    assert (result.code, said in result.err) == (2, True)
