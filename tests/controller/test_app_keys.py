"""Each app has one key, which its sidecars get and which no fault lets block a pod."""

import pytest

from smart_router_operator.controller.webhook.injection import find_sidecar
from smart_router_operator.kube.client import ApiError
from smart_router_operator.kube.requests import Kind
from tests.controller.pods import injected, pod, run_pod
from tests.controller.world import World


def key_for_a_new_pod(world):
    """As the kubelet would look it up."""
    (variable,) = find_sidecar(injected(pod()))["env"]
    source = variable["valueFrom"]["secretKeyRef"]
    assert (variable["name"], source["optional"]) == ("SMART_ROUTER_SECRET", True)
    secret = world.api.all(Kind.SECRET).get(source["name"])
    return secret and secret["stringData"][source["key"]]


def count_offers(world, refusal=None):
    offers, write = [], world.api.write

    async def counted(namespace, request):
        if request.kind is Kind.SECRET:
            offers.append(request)
            if refusal and len(offers) == 1:
                raise refusal
        return await write(namespace, request)

    world.api.write = counted
    return offers


def test_a_pod_alone_is_enough_and_each_key_is_random(world):
    world.reconcile()
    assert key_for_a_new_pod(world) is None
    run_pod(world, "a")
    world.reconcile()
    other = World()
    other.holdout()
    assert len(key_for_a_new_pod(world)) == len(key_for_a_new_pod(other)) == 64
    assert key_for_a_new_pod(world) != key_for_a_new_pod(other)


def test_the_key_outlasts_the_operator_and_the_resources(live):
    first = key_for_a_new_pod(live)
    live.delete("support")
    live.delete("support", Kind.HOLDOUT)
    live.restart_operator()
    live.holdout()
    assert key_for_a_new_pod(live) == first


def test_a_deleted_key_is_made_for_the_next_pod_and_an_idle_app_costs_no_request(live):
    offers = count_offers(live)
    live.api.delete(Kind.SECRET, "support-smart-router-key")
    live.wait(hours=1)
    assert not offers
    for name in "abc":
        run_pod(live, name)
        live.wait()
    assert key_for_a_new_pod(live)
    assert len(offers) == 1


@pytest.mark.parametrize(("status", "made_at_once"), [(403, False), (503, True)])
def test_a_refused_key_holds_nothing_up(world, status, made_at_once):
    count_offers(world, ApiError(status, "no"))
    world.holdout(mode="active", routeFraction=1)
    world.apply()
    world.train()
    assert (world.served, world.state()) == ("support", "Ready: Live")
    assert bool(key_for_a_new_pod(world)) == made_at_once
