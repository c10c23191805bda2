"""The Lease, and what a replica finds out about its rights and the store."""

import pytest

from smart_router.storage.store import StoreAddress
from smart_router_operator.controller.runtime.cache import ClusterCache
from smart_router_operator.controller.runtime.monitors import RIGHTS, Monitors
from smart_router_operator.kube.client import ApiError
from smart_router_operator.kube.lease import Lease
from smart_router_operator.kube.requests import Kind
from tests.controller.memory_api import MemoryApi


class Replicas:
    def __init__(self):
        self.api, self.time = MemoryApi(), 0
        self.a, self.b = (
            Lease(self.api, "shop", "router-operator", name, lambda: self.time) for name in "ab"
        )

    async def leaders(self, seconds=2):
        self.time += seconds
        return [await self.a.hold(), await self.b.hold()]


@pytest.fixture
def replicas():
    return Replicas()


async def test_one_leads_for_as_long_as_it_renews_and_hands_over_when_it_stops(replicas):
    for _ in range(20):
        assert await replicas.leaders() == [True, False]
    await replicas.b.release()
    assert await replicas.leaders() == [True, False]
    await replicas.a.release()
    assert await replicas.b.hold()
    assert await replicas.leaders() == [False, True]


async def test_a_leader_that_is_cut_off_stops_before_the_other_starts(replicas):
    def cut_off(write):
        if write.body["spec"]["holderIdentity"] == "a":
            raise ApiError(0, "no route")

    await replicas.leaders()
    replicas.api.before_write = cut_off
    seen = [await replicas.leaders() for _ in range(9)]
    assert seen == [[True, False]] * 3 + [[False, False]] * 4 + [[False, True]] * 2


class Authorizer:
    """RBAC grants all but pods and Events, and another authorizer all but deleting."""

    async def write(self, namespace, review):
        if review.kind is Kind.ACCESS_REVIEW:
            return {
                "status": {"allowed": review.body["spec"]["resourceAttributes"]["verb"] != "delete"}
            }
        granted = [resource for _, resource in RIGHTS if resource not in ("pods", "events")]
        rule = {"apiGroups": ["*"], "resources": granted, "verbs": ["*"]}
        named = rule | {"resources": ["pods"], "resourceNames": ["one"]}
        return {"status": {"resourceRules": [rule, named]}}


async def test_a_right_is_missing_only_if_no_authorizer_grants_it():
    monitors = Monitors(Authorizer(), ClusterCache(), list)
    await monitors.check_rights(["shop"])
    assert monitors.missing_rights == "delete pods in shop"


async def test_a_store_is_down_after_three_silences_and_a_bucket_is_not_asked(unused_tcp_port):
    async def faults(url):
        monitors = Monitors(None, ClusterCache(), list)
        for _ in range(4):
            await monitors.check_store(StoreAddress(url=url))
            yield monitors.store_fault and monitors.store_fault.reason

    silent = [each async for each in faults(f"https://127.0.0.1:{unused_tcp_port}")]
    assert silent == [None, None, "StoreDown", "StoreDown"]
    assert {each async for each in faults("gs://bucket")} == {None}
