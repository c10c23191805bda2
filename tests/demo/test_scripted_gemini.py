import socket
import struct
import sys

import httpx
import pytest

from smart_router.engine import own_tools
from smart_router.protocol import Tool
from smart_router.providers.families import family_of
from smart_router_operator.demo.gemini.cache import PrefixCache

MODEL = "gemini-2.5-flash"  # its cache floor is 2,048


def body(tools, *messages):
    """About 100 tokens for each tool and each message."""
    declarations = [{"name": f"tool_{n}", "description": "x" * 370} for n in tools]
    return {
        "tools": [{"functionDeclarations": declarations}],
        "contents": [{"role": "user", "parts": [{"text": text * 360}]} for text in messages],
    }


@pytest.mark.parametrize(
    ("first", "second", "later", "cached"),
    [
        pytest.param(body(range(30), "a"), body(range(30), "b"), 1, 3000, id="shared menu"),
        pytest.param(body(range(30), "a"), body(range(30), "a", "b"), 1, 3100, id="next turn"),
        pytest.param(body(range(30), "a"), body(range(31), "a"), 1, 0, id="another menu"),
        pytest.param(body(range(15), "a"), body(range(15), "a"), 1, 0, id="under the floor"),
        pytest.param(
            body(range(30), "a"),
            body(range(30), "a"),
            family_of("gemini").cache_seconds + 1,
            0,
            id="expired",
        ),
    ],
)
def test_what_is_cached(first, second, later, cached):
    cache = PrefixCache()
    assert cache.send(MODEL, first, now=0)[1] == 0
    assert cache.send(MODEL, second, now=later)[1] == pytest.approx(cached, rel=0.02)


def test_it_needs_no_price_list_which_a_bare_install_lacks(monkeypatch):
    monkeypatch.setitem(sys.modules, "genai_prices.data_snapshot", None)
    cache, request = PrefixCache(), body(range(45), "a")

    cached = [cache.send("gemini-9-flash", request, now=0)[1] for _ in range(2)]

    assert cached == [0, pytest.approx(4600, rel=0.02)]


def test_use_keeps_a_prefix_warm():
    cache = PrefixCache()
    step = family_of("gemini").cache_seconds - 1
    counts = [cache.send(MODEL, body(range(30), "a"), now=n * step) for n in range(3)]
    assert [cached == prompt for prompt, cached in counts] == [False, True, True]


def test_the_log_agrees_with_the_bill(model):
    with httpx.Client(base_url=model.url, trust_env=False) as client:
        for _ in range(2):
            reply = client.post(
                f"/v1beta/models/{MODEL}:generateContent", json=body(range(30), "a")
            )
        (entry,) = client.get("/received?after=1").json()

    usage = reply.json()["usageMetadata"]
    assert entry["declarations"] == 30
    assert entry["prompt"] == usage["promptTokenCount"] == pytest.approx(3100, rel=0.02)
    assert entry["cached"] == usage["cachedContentTokenCount"] > 0


@pytest.mark.parametrize(
    ("action", "content", "status"),
    [("generateContent", b"{", 400), ("generateContent", b"{}", 400), ("embedContent", b"{}", 404)],
)
def test_other_requests_are_refused(model, action, content, status):
    url = f"{model.url}/v1beta/models/{MODEL}:{action}"
    assert httpx.post(url, content=content, trust_env=False).json()["error"]["code"] == status


def test_an_agent_that_is_killed_leaves_no_traceback(model, capsys):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        with socket.create_connection(listener.getsockname()) as agent:
            agent.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))  # reset
            accepted = listener.accept()
        model.process_request_thread(*accepted)

    assert capsys.readouterr().err == ""


GET_SHIPMENT = Tool(name="get_shipment", parameters={"required": ["order_id"]})
DISPATCHED = {"name": "get_shipment", "arguments": {"order_id": "O-1001"}}


@pytest.mark.parametrize(
    ("handed", "listed", "copes", "call"),
    [
        pytest.param(True, True, True, {"name": "call_tool", "args": DISPATCHED}, id="handed over"),
        pytest.param(
            False,
            True,
            True,
            {"name": "find_tools", "args": {"query": "get_shipment"}},
            id="listed",
        ),
        pytest.param(False, False, True, None, id="never shown"),
        pytest.param(True, True, False, None, id="a model that does not cope"),
    ],
)
def test_an_undeclared_tool_is_used_only_if_it_was_shown(model, handed, listed, copes, call):
    own = own_tools.call_tool(), own_tools.find_tools(frozenset(["get_shipment"] * listed))
    texts = ["Where is my order O-1001?", *[own_tools.hand_over_text([GET_SHIPMENT])] * handed]
    request = {
        "systemInstruction": 'Your internal name is "support".',
        "tools": [{"functionDeclarations": [tool.model_dump() for tool in own]}],
        "contents": [{"role": "user", "parts": [{"text": text} for text in texts]}],
    }
    model.overlooks = set() if copes else {"call_tool", "find_tools"}

    (part,) = model.generate(MODEL, request)["candidates"][0]["content"]["parts"]

    assert part.get("functionCall") == call
