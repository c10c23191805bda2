"""A sidecar whose embedder and judge are Gemini's, against a loopback stand-in."""

import json

import pytest

from smart_router.routing.settings import ModelSettings
from smart_router.storage import artifact
from smart_router_operator.training.trainer import train
from tests.server.app import CANCEL, TOOLS, App, new_id
from tests.support import shop
from tests.support.gemini_api import GeminiApi
from tests.support.sidecar import following_sidecar

SETTINGS = ModelSettings(
    judges=["xgboost", "prototype", "llm_live"], embedder={"provider": "gemini", "dimensions": 128}
)


@pytest.fixture(scope="module")
def api():
    with GeminiApi() as api:
        yield api


@pytest.fixture(scope="module")
def sidecar(api, tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        for name, value in api.variables().items():
            patch.setenv(name, value)
        data = artifact.encode(train(TOOLS, shop.sessions(120), SETTINGS))
    app = App(tmp_path_factory.mktemp("store"))
    rollout = app.rollout(app.publish("remote", data))
    with following_sidecar(rollout, "--judge-deadline", 60, env=api.variables()) as sidecar:
        yield sidecar


def test_the_live_judge_is_heard_and_the_message_is_embedded_once(api, sidecar, catalog):
    named = []

    def pick_the_least_likely(question):
        named.append(question["tools"][-1])
        return json.dumps({"tools": [{"number": named[0]["number"], "chance": 1}]})

    api.says = pick_the_least_likely
    api.batches.clear()
    ranking = sidecar.route(catalog, new_id(), CANCEL, explain=True)["ranking"]
    likely = {entry["name"] for entry in ranking if entry["score"] >= 0.5}
    assert {"cancel_order", named[0]["name"]} <= likely
    assert [[each["text"] for each in batch] for batch in api.batches] == [[CANCEL]]


def test_our_own_calls_are_reported_so_that_they_are_billed(api, sidecar, catalog):
    api.says = lambda _: json.dumps({"tools": []})
    opening = sidecar.route(catalog, new_id(), CANCEL)["overhead"]
    assert [call["model"] for call in opening] == ["gemini-embedding-001", "gemini-3.5-flash-lite"]
    assert all(call["prompt"] for call in opening)
    later = sidecar.post("/v1/top-up", {"catalog": catalog, "topUp": "append", "message": CANCEL})
    assert later.json()["overhead"] == opening[:1]


def test_the_other_judges_decide_when_the_live_one_fails(api, sidecar, catalog):
    api.says = lambda _: "Certainly!"
    for _ in range(3):
        assert "cancel_order" in sidecar.route(catalog, new_id(), CANCEL)["tools"]
    assert sidecar.metric("live_judge_total", outcome="error") == 3
    assert sidecar.log().count("deciding without llm_live") == 1


def test_a_failed_embedding_fails_open_for_good(api, sidecar, catalog):
    api.failures.append(503)
    replies = [sidecar.route(catalog, "unlucky", CANCEL) for _ in range(2)]
    assert [(reply["reason"], reply["tools"]) for reply in replies] == [("fail-open", None)] * 2
    assert sidecar.metric("fail_open_total", cause="error") == 1


def test_a_catalogue_that_is_still_being_indexed_fails_open_within_the_limit(api, sidecar):
    tools = [{"name": f"tool_{number}"} for number in range(600)]
    api.awake.clear()
    try:
        posted = sidecar.post("/v1/catalogs", {"tools": tools}).json()
        reply = sidecar.route(posted["catalog"], new_id(), CANCEL)
    finally:
        api.awake.set()
    # Of 512, seven are left for our own tools and what they find.
    assert (posted["ready"], reply["reason"], len(reply["tools"])) == (False, "fail-open", 505)
    assert sidecar.register(tools) == posted["catalog"]
