"""The memory budget. tests/bench/memory.py measures what it achieves."""

import http.client
import json
import tracemalloc
from contextlib import ExitStack, closing

import pytest

from smart_router.limits import MIB
from smart_router.protocol import Events
from smart_router.server.http.bodies import AS_MODELS, AS_PLAIN_DATA
from smart_router.server.memory import ceiling
from tests.server.app import CANCEL, TOOLS, new_id
from tests.support.sidecar import eventually


@pytest.mark.parametrize(
    ("asked", "limit", "wanted"),
    [(None, None, 400), (None, 1024, 400), (None, 2048, 800), (None, 320, 256), (900, 1000, 800)],
)
def test_the_ceiling_follows_the_containers_limit(asked, limit, wanted):
    assert ceiling(asked, limit and limit * MIB) == wanted * MIB


@pytest.mark.parametrize(
    ("cost", "parse", "value"),
    [
        (AS_PLAIN_DATA, json.loads, [{"a": [number]} for number in range(30_000)]),
        (AS_PLAIN_DATA, json.loads, ["x" * 2 * MIB + "🙂"]),
        (AS_MODELS, Events.model_validate_json, {"sessions": [{"id": "", "turns": [{}] * 9000}]}),
    ],
    ids=["small objects", "one wide character", "empty models"],
)
def test_an_estimate_covers_what_parsing_keeps(cost, parse, value):
    data = json.dumps(value).encode()
    tracemalloc.start()
    parsed = parse(data)
    used = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert parsed
    assert 0.95 * used < cost.of(data) < 2 * used


def test_large_requests_are_shed_while_ordinary_ones_are_served(sidecar, serve, catalog):
    serve()
    shed = sidecar.metric("shed_total")
    large = {"session": "s", "catalog": catalog, "message": CANCEL.ljust(MIB)}
    with ExitStack() as stack:
        for size in [30] * 3:  # announced, and never sent
            link = stack.enter_context(
                closing(http.client.HTTPConnection("127.0.0.1", sidecar.port))
            )
            link.request("POST", "/v1/events", headers={"Content-Length": size * MIB})
        eventually(lambda: sidecar.metric("shed_total") > shed)
        assert sidecar.post("/v1/route", large).status_code == 503
        assert sidecar.route(catalog, new_id(), CANCEL)["reason"] == "routed"
    eventually(lambda: sidecar.post("/v1/route", large).is_success, "the claims to end")


def test_a_catalogue_that_could_never_fit_is_refused_and_displaces_none(sidecar, serve, catalog):
    serve()
    dense = {"tools": [{"name": "dense", "parameters": {"enum": [{}] * 1_000_000}}]}
    reply = sidecar.post("/v1/catalogs", dense)
    assert (reply.status_code, "--memory-mib" in reply.json()["error"]) == (413, True)
    assert sidecar.route(catalog, new_id(), CANCEL)["reason"] == "routed"


def test_the_least_used_catalogue_makes_way(sidecar, serve, catalog):
    serve()

    def is_kept(name):
        return sidecar.post(
            "/v1/route", {"session": "s", "catalog": name, "message": ""}
        ).is_success

    def accepted(body):
        assert is_kept(catalog)
        return sidecar.post("/v1/catalogs", body).json().get("catalog")

    names = []
    for number in range(4):
        heavy = {"name": f"heavy_{number}", "response": {"enum": ["a"] * 700_000}}
        body = {"tools": [*(tool.model_dump() for tool in TOOLS), heavy]}
        names.append(eventually(lambda body=body: accepted(body)))
        assert is_kept(catalog)
    assert (is_kept(names[0]), is_kept(names[-1])) == (False, True)
