"""Whatever is wrong with the sidecar or with us, the request goes out as it would have."""

import threading

import pytest
from google.adk.agents.run_config import RunConfig, StreamingMode

from smart_router.limits import MAX_MESSAGE_BYTES
from tests.support.agents import MENU, NAMES, Chat, eventually, shop
from tests.support.model_server import Calls, as_json

PATHS = ["/v1/state", "/v1/catalogs", "/v1/route", "/v1/events"]


def routed(tools):
    return as_json({"arm": "routed", "reason": "routed", "generation": "g1", "tools": tools})


async def converse(model, plugins):
    """What the model is sent over two sessions, one of them with a tool call and two turns."""
    chat, before = Chat(shop(model), plugins), len(model.requests)
    model.script(Calls("get_weather"))
    for session in "a", "a", "b":
        await chat.say(session=session)
    return [request.raw for request in model.requests[before:]]


async def test_a_sidecar_that_is_down(model, sidecar, router, warnings):
    sidecar.stop()
    plugin = router()
    assert await converse(model, [plugin]) == await converse(model, [])
    await plugin.close()
    (warning,) = warnings()
    assert sidecar.url in warning


@pytest.mark.parametrize(
    ("paths", "answer"),
    [
        (PATHS, (200, "text/html", b"<h1>Hello</h1>")),
        (PATHS, as_json([])),
        (PATHS, (500, "text/plain", b"\xff")),
        (["/v1/route"], as_json({"error": "unknown catalogue"}, 404)),
        (["/v1/route"], as_json({"error": "busy"}, 503)),
        (["/v1/route"], routed("get_order")),
        (["/v1/route"], routed([])),
        (["/v1/route"], routed(["get_order", "no_such_tool"])),
    ],
    ids=["a page", "a list", "500", "404", "503", "wrong type", "no tools", "unknown name"],
)
async def test_a_sidecar_that_answers_nonsense(model, sidecar, router, warnings, paths, answer):
    sidecar.faults = dict.fromkeys(paths, lambda: answer)
    assert await converse(model, [router()]) == await converse(model, [])
    assert len(warnings()) == 1


@pytest.mark.parametrize("paths", [PATHS, ["/v1/route"]], ids=["everywhere", "on routing"])
async def test_a_sidecar_that_never_answers(model, sidecar, router, warnings, paths):
    over = threading.Event()
    sidecar.faults = dict.fromkeys(paths, lambda: over.wait() and None)
    try:
        sent = await converse(model, [router(deadline_seconds=0.1)])
    finally:
        over.set()
    assert sent == await converse(model, [])
    assert len(warnings()) == 1


async def test_a_session_does_not_wait_for_an_index_past_the_deadline(model, sidecar, router):
    chat = Chat(shop(model), [router(deadline_seconds=0.1)])
    sidecar.ready = False
    await chat.say(session="early")
    sidecar.ready = True
    chat = Chat(shop(model), [router()], chat.sessions)
    await chat.say(session="early")
    await chat.say()

    assert [request.names for request in model.requests] == [NAMES, NAMES, MENU]


async def test_a_sidecar_that_gives_up_is_logged_once(chat, model, sidecar, warnings):
    sidecar.reply = {"reason": "fail-open", "tools": None, "menu": None}
    for session in "ab":
        await chat.say(session=session)

    assert [request.names for request in model.requests] == [NAMES, NAMES]
    (warning,) = warnings()
    assert "indexing" in warning


async def test_losing_the_sidecar_leaves_a_decision_alone(chat, model, sidecar, warnings):
    await chat.say()
    sidecar.stop()
    await chat.say()
    await eventually(warnings)
    await chat.say()
    assert [request.names for request in model.requests] == [MENU] * 3


async def test_a_restarted_sidecar_is_sent_the_catalogue_again(chat, model, sidecar, warnings):
    await chat.say()
    sidecar.catalogs.clear()
    await chat.say(session="new")
    assert (model.requests[1].names, warnings()) == (MENU, [])


async def test_a_proxy_variable_does_not_divert_the_sidecars_traffic(model, router, monkeypatch):
    monkeypatch.setenv("http_proxy", model.url)
    monkeypatch.setenv("no_proxy", "")
    agent = shop(model, before_model_callback=lambda **_: monkeypatch.undo())
    await Chat(agent, [router()]).say()
    assert [request.names for request in model.requests] == [MENU]


async def test_an_opening_over_the_limit_is_not_sent_to_the_sidecar(chat, model, sidecar, warnings):
    await chat.say("x" * (MAX_MESSAGE_BYTES + 1))
    assert (model.requests[0].names, sidecar.asked[0].message) == (NAMES, "")
    assert "1 MiB" in warnings()[0]


async def test_a_refusal_in_the_middle_of_a_stream_is_retried(chat, model, monkeypatch):
    def refuses_once(*_, **__):
        monkeypatch.undo()
        begun = {"candidates": [{"content": {"role": "model", "parts": [{"text": "Let me"}]}}]}
        return [begun, {"error": {"code": 400, "message": "tool call validation failed"}}]

    monkeypatch.setattr(model, "_gemini", refuses_once)
    events = await chat.say(run_config=RunConfig(streaming_mode=StreamingMode.SSE))

    assert (model.requests[-1].names, events[-1].content.parts[0].text) == (NAMES, "ok")
