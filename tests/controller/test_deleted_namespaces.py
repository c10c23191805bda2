"""One of the watched namespaces is deleted, and takes the operator's Role there with it."""

import asyncio
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import replace
from pathlib import Path
from unittest.mock import AsyncMock, Mock

import pytest

from smart_router.storage.store import StoreAddress
from smart_router_operator.controller.runtime import process, watches
from smart_router_operator.kube.client import ApiError
from smart_router_operator.kube.requests import Kind
from tests.controller.memory_api import MemoryApi
from tests.controller.world import INSTALLATION

TERMINATING = {"metadata": {"deletionTimestamp": "2026-03-01T12:00:00Z"}}
ACTIVE = {"metadata": {}}


class Tenants(MemoryApi):
    """Every object is in "shop"."""

    def __init__(self):
        super().__init__()
        self.namespaces = {"shop": ACTIVE, "bank": ACTIVE}
        self.roles = {"shop", "bank"}
        self.watched = None
        self.close = AsyncMock()

    def authorize(self, namespace):
        if namespace not in self.roles:
            raise ApiError(403, "forbidden")

    async def get(self, kind, namespace, name):
        if kind.title == "Namespace":
            if name not in self.namespaces:
                raise ApiError(403, "forbidden")
            return self.namespaces[name]
        self.authorize(namespace)
        return await super().get(kind, namespace, name)

    async def each(self, kind, namespace, **options):
        self.authorize(namespace)
        async for body in super().each(kind, namespace, **options):
            if namespace == "shop":
                yield body

    async def write(self, namespace, write):
        if write.kind is Kind.RULES_REVIEW:
            return {"status": {}}
        if write.kind is Kind.ACCESS_REVIEW:
            about = write.body["spec"]["resourceAttributes"]
            return {"status": {"allowed": about["namespace"] in self.roles}}
        return await super().write(namespace, write)

    async def kopf(self, selectors, namespaces, hear):
        self.watched = list(namespaces)
        try:
            await asyncio.Event().wait()
        finally:
            self.watched = None


@pytest.fixture
def api(monkeypatch):
    api = Tenants()
    api.create(Kind.HOLDOUT, {"metadata": {"name": "support"}, "spec": {}})
    monkeypatch.setattr(process, "own_cluster", lambda: None)
    monkeypatch.setattr(process, "AsyncCluster", lambda _: api)
    monkeypatch.setattr(process, "Certificate", lambda *_: Mock(context=None, follow=AsyncMock()))
    monkeypatch.setattr(process, "_RIGHTS_SECONDS", 0.01)
    monkeypatch.setattr(watches, "watch_with_kopf", api.kopf)
    return api


@asynccontextmanager
async def running(*namespaces):
    installation = replace(INSTALLATION, store=StoreAddress(url="gs://bucket"))
    settings = process.OperatorSettings(installation, Path(), namespaces, "127.0.0.1", 0, 0)
    async with AsyncExitStack() as stack:
        operator, stop = process._Operator(settings, stack), asyncio.Event()
        task = asyncio.create_task(operator.run(lambda *ports: None, stop))
        try:
            yield operator
        finally:
            stop.set()
            await task


async def until(check):
    async with asyncio.timeout(10):
        while not check():
            await asyncio.sleep(0.01)


async def test_the_others_go_on_and_its_apps_and_refusals_are_forgotten(api, caplog):
    async with running("shop", "bank") as operator:
        await until(lambda: api.watched == ["shop", "bank"])
        api.namespaces["shop"], api.roles = TERMINATING, {"bank"}
        about = Kind.REPLICA_SET.header() | {"name": "web", "uid": "web"}
        event = {"metadata": {"name": "e"}, "involvedObject": about}
        operator._monitors.hear_refusal(api.create(Kind.EVENT, event))
        await until(lambda: api.watched == ["bank"])
        assert (operator._why_not_ready(), list(operator._cache.apps())) == (None, [])
        await operator._check_refusals()
        await operator._watches.audit(0)
    assert caplog.text.count("the namespace shop has been deleted") == 1


async def test_it_starts_without_one_and_takes_it_back_when_it_returns(api):
    api.namespaces["bank"], api.roles = None, {"shop"}
    async with running("shop", "bank") as operator:
        await until(lambda: "status" in api.objects[Kind.HOLDOUT, "support"])
        assert (operator._why_not_ready(), api.watched) == (None, ["shop"])
        api.namespaces["bank"], api.roles = ACTIVE, {"shop", "bank"}
        await until(lambda: api.watched == ["shop", "bank"])


async def test_with_none_left_it_does_not_turn_to_the_whole_cluster(api):
    api.namespaces["bank"], api.roles = None, set()
    async with running("bank") as operator:
        await until(lambda: operator._why_not_ready() is None)
        await operator._check_rights()
        assert (operator._why_not_ready(), api.watched) == (None, None)


@pytest.mark.parametrize("may_ask", [True, False])
async def test_missing_rights_are_reported_unless_the_namespace_is_known_to_be_gone(api, may_ask):
    api.roles = {"shop"}
    if not may_ask:
        api.namespaces.clear()
    async with running("shop", "bank") as operator:
        await until(lambda: "routergenerations in bank" in operator._why_not_ready().message)
