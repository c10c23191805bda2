"""What the model is sent and can retrieve, through ADK's real Runner."""

import json
import re

import pytest

from smart_router.optimize import IsolatedHeadroom
from smart_router.results.envelope import Compressed, Sent
from tests.optimize.headrooms import (
    ORDERS,
    PATIENCE,
    READINGS,
    TABLE,
)
from tests.optimize.shop import ALLOWED, LOSSY, MENU, SAVED, list_orders, list_readings, retrieves
from tests.support.agents import eventually, make_tool, shop
from tests.support.model_server import Calls


async def test_the_real_headroom_compresses_and_the_model_retrieves(
    headroom, make_chat, model, sidecar
):
    tools = {"list_orders": ALLOWED, "list_readings": ALLOWED}
    chat = make_chat(tools=tools, sessions=IsolatedHeadroom(headroom.executable))
    model.script(Calls("list_readings", "list_orders"), retrieves)
    await chat.say()
    await chat.close()
    await eventually(lambda: not headroom.running(), PATIENCE)

    readings, orders, retrieved = model.requests[-1].results
    assert readings == READINGS  # Headroom's version was lossy
    assert orders["compressed"]["orders"].startswith("[60]{")
    assert len(json.dumps(orders)) < len(json.dumps(ORDERS)) * 0.7
    assert retrieved == ORDERS
    assert [request.names for request in model.requests] == [[*MENU, "retrieve_original"]] * 3
    assert len(headroom.noted("pids")) == 1

    (part,) = sidecar.parts
    assert part.optimized_tokens > 300
    assert (part.needed, part.missed) == ({"list_readings", "list_orders"}, False)
    assert sidecar.counts == {
        "optimize_compressed": 1,
        "optimize_lossy": 1,
        "optimize_retrieved": 1,
        "tool_call": 3,
    }


async def test_lossy_results_are_still_retrieved_after_the_real_headroom_is_killed(
    headroom, make_chat, model, sidecar, listing
):
    def kills_and_asks_for_the_gap(received):
        headroom.kill_latest()
        gap = re.search(r"<<ccr:(\w+)", str(received.results[-1]))[1]
        return Calls(("retrieve_original", {"handle": gap}), "list_orders")

    tools = {"list_orders": ALLOWED, "list_readings": LOSSY}
    chat = make_chat(tools=tools, sessions=IsolatedHeadroom(headroom.executable))
    model.script(Calls("list_readings"), kills_and_asks_for_the_gap)
    events = await chat.say()
    await chat.close()
    await eventually(lambda: not headroom.running(), PATIENCE)

    sample, retrieved, orders = model.requests[-1].results
    assert len(sample["compressed"]["readings"]) < 50
    assert "retrieve_original" in sample["note"]
    assert (retrieved, orders) == (READINGS, ORDERS)
    assert events[-1].content.parts[0].text == "ok"
    assert sidecar.counts["optimize_failed"] == 1


async def test_only_the_model_sees_a_difference_and_the_saving_counts_once(
    make_chat, model, sidecar, sessions
):
    seen = []

    def after_tool(tool, args, tool_context, tool_response):
        seen.append(tool_response)

    agent = shop(model, extra=[list_orders, list_readings], after_tool_callback=after_tool)
    chat = make_chat(agent=agent)
    model.script(Calls("list_orders", "list_readings"))
    await chat.say()
    await chat.say("Thanks")
    await chat.close()

    first, later = model.requests[1:]
    assert first.results[0]["compressed"] == json.loads(TABLE)
    assert first.results[1] == READINGS  # its tool is not named
    assert later.results == first.results
    events = (await chat.session()).events
    stored = [each.response for event in events for each in event.get_function_responses()]
    assert stored == seen == [ORDERS, READINGS]
    assert (sessions.opened, len(sessions.calls)) == ([("ann", "s")], 1)
    assert [part.optimized_tokens for part in sidecar.parts] == [SAVED, 0]


async def test_another_replica_sends_the_same_and_one_without_the_setting_the_original(
    make_chat, model, sidecar, listing
):
    first = make_chat()
    sent = await listing(first)
    second = make_chat(store=first.sessions)
    model.script(retrieves)
    await second.say()
    assert model.requests[-1].results == [sent, ORDERS]

    await make_chat(store=first.sessions, on=False).say()
    assert (model.requests[-1].results[0], model.requests[-1].names) == (ORDERS, MENU)
    await first.close()
    await second.close()
    assert sum(part.optimized_tokens for part in sidecar.parts) == SAVED


@pytest.mark.parametrize(
    "result",
    [{"error": "no " * 500}, "Error: " + "no " * 500, "short"],
    ids=["dict", "text", "small"],
)
async def test_errors_and_small_results_are_not_sent(make_chat, model, sessions, listing, result):
    def list_orders():
        return result

    sent = await listing(make_chat(agent=shop(model, extra=[list_orders])))
    assert (sent.get("result", sent), sessions.opened) == (result, [])


async def test_a_hit_of_the_result_cache_is_compressed_once(make_chat, model, sidecar, listing):
    chat = make_chat(cached=["list_orders"])
    first, hit = await listing(chat), await listing(chat)
    await chat.close()
    assert first["compressed"] == hit["compressed"] == json.loads(TABLE)
    assert sidecar.counts["cache_hit"] == 1


@pytest.mark.parametrize(
    "others", [["retrieve_original"], [f"t{n}" for n in range(511)]], ids=["name taken", "no room"]
)
async def test_nothing_is_compressed_where_retrieval_cannot_be_offered(
    make_chat, model, sidecar, listing, caplog, others
):
    sidecar.menu = []
    agent = shop(model, tools=[list_orders, *map(make_tool, others)])
    assert await listing(make_chat(agent=agent)) == ORDERS
    assert model.requests[-1].names == ["list_orders", *others]
    assert "Nothing is compressed for the agent 'shop'" in caplog.text


def test_the_memory_of_what_was_sent_drops_the_least_recently_used():
    sent, entry = Sent(most_bytes=25_000), Compressed("x" * 10_000, False, 1)
    sent.remember("a", entry)
    sent.remember("b", entry)
    sent.recall(["a"])
    sent.remember("c", entry)
    assert sent.recall(["a", "b", "c"]).keys() == {"a", "c"}
