"""What the sidecar and ADK's BigQuery analytics plugin are told."""

import asyncio
from contextlib import aclosing

import pytest
from google.adk.agents.run_config import RunConfig
from google.genai.errors import ServerError

from smart_router.client.outbox import MOST_PARTS, Outbox
from smart_router.protocol import Call, Session, Usage
from tests.support.agents import MENU, Chat, content, eventually, shop
from tests.support.analytics import captured_analytics
from tests.support.model_server import Calls, Fails, as_json


async def test_a_turn_is_sent_in_the_background_without_words_or_values(chat, model, sidecar):
    model.cached_tokens = lambda _: 40
    model.script(Calls(("get_order", {"id": "secret"}), "update_order"))
    await chat.say("My card is secret")
    await eventually(lambda: sidecar.parts)

    (part,) = sidecar.parts
    usage = [
        Usage(prompt=len(request.raw) // 4, cached=40, output=7, model="gemini-2.5-flash")
        for request in model.requests
    ]
    (turn,) = part.turns
    assert (turn.user, turn.calls, turn.usage) == ("", [Call(name=name) for name in MENU], usage)
    assert (part.id, part.agent, part.arm, part.reason) == ("s", "shop", "routed", "routed")
    assert (part.generation, part.epoch, part.menu, part.pruned) == ("g1", "e1", MENU, True)
    assert part.catalog in sidecar.catalogs
    assert "secret" not in part.model_dump_json()


async def test_a_caller_that_stops_at_the_final_response_is_recorded(chat, sidecar):
    events = chat.runner.run_async(user_id="ann", session_id="s", new_message=content("Hi"))
    async with aclosing(events):
        assert (await anext(events)).is_final_response()
    await chat.close()
    assert [len(part.turns[0].usage) for part in sidecar.parts] == [1]


async def test_a_run_cancelled_during_a_tool_call_is_recorded(model, sidecar, router):
    started = asyncio.Event()

    async def get_order():
        started.set()
        await asyncio.Event().wait()

    chat = Chat(shop(model, tools=[get_order]), [router()])
    model.script(Calls("get_order", "get_order"))
    run = asyncio.create_task(chat.say())
    await started.wait()
    run.cancel()
    await asyncio.wait([run])
    await chat.close()

    (part,) = sidecar.parts
    assert (part.needed, len(part.turns[0].usage), part.failed) == ({"get_order"}, 1, False)


async def test_a_tool_that_raises_and_so_cancels_another_fails_the_run(model, sidecar, router):
    async def get_order():
        await asyncio.Event().wait()

    async def update_order():
        raise KeyError

    chat = Chat(shop(model, tools=[get_order, update_order]), [router()])
    model.script(Calls("get_order", "update_order"))
    with pytest.raises(KeyError):
        await chat.say()
    await chat.close()

    assert any(part.failed for part in sidecar.parts)
    assert sum(len(part.turns[0].usage) for part in sidecar.parts) == 1


async def test_a_run_that_ends_in_an_error_is_marked(chat, model, sidecar):
    model.script(Fails(500))
    with pytest.raises(ServerError):
        await chat.say()
    await chat.say()
    await chat.close()
    assert [part.failed for part in sidecar.parts] == [True, False]


async def hide_later(text):
    return text.replace("4111", "#")


def fail_quoting(text):
    raise ValueError(text)


@pytest.mark.parametrize(
    ("redact", "kept"),
    [
        (None, "Card 4111"),
        (lambda text: text.replace("4111", "#"), "Card #"),
        (hide_later, "Card #"),
        (fail_quoting, ""),
        (lambda text: None, ""),
    ],
    ids=["as it is", "redacted", "by a coroutine", "redact fails", "redact returns nothing"],
)
async def test_only_the_opening_is_kept_and_only_after_redact(
    model, sidecar, router, caplog, redact, kept
):
    sidecar.state["historyText"] = "opening"
    chat = Chat(shop(model), [router(redact=redact)])
    await chat.say("Card 4111")
    await chat.say("And another thing")
    await chat.close()

    assert [part.opening for part in sidecar.parts] == [kept, ""]
    assert "4111" not in caplog.text


async def test_a_redact_that_hangs_does_not_hold_the_request(model, sidecar, router):
    sidecar.state["historyText"] = "opening"
    plugin = router(redact=lambda _: asyncio.Event().wait(), deadline_seconds=1)
    await Chat(shop(model), [plugin]).say()
    await plugin.close()
    assert [part.opening for part in sidecar.parts] == [""]


async def test_history_waits_for_a_sidecar_that_is_away(chat, sidecar, warnings):
    sidecar.faults["/v1/events"] = lambda: as_json({}, 503)
    await chat.say(session="a")
    await chat.say(session="b")
    await eventually(warnings)
    sidecar.faults.clear()

    await eventually(lambda: len(sidecar.parts) == 2)
    assert [part.id for part in sidecar.parts] == ["a", "b"]


def test_a_full_outbox_drops_the_oldest_and_counts_them():
    outbox = Outbox()
    for number in range(MOST_PARTS + 3):
        outbox.add(Session(id=str(number), turns=[]))
    batch = outbox.take()
    assert (batch.sessions[0].id, batch.counts) == ("3", {"events_dropped": 3})


def of_type(rows, event_type):
    return [row for row in rows if row["event_type"] == event_type]


@pytest.mark.parametrize("allowed", ["smart_router", "smart_*"])
async def test_stamps_land_beside_token_counts_and_a_hit_leaves_the_log_whole(
    model, router, warnings, allowed
):
    plugin = router(cacheable_tools={"get_order": 600})
    with captured_analytics(custom_metadata_allowlist=[allowed, "team"]) as (analytics, rows):
        chat = Chat(shop(model, runs := []), [plugin, analytics, plugin.cache])
        model.script(Calls("get_order"), Calls("get_order"))
        await chat.say(run_config=RunConfig(custom_metadata={"team": "support"}))
        await chat.close()

    logged = [row["attributes"] for row in of_type(rows, "LLM_RESPONSE")]
    stamps = [each["custom_metadata"]["smart_router"] for each in logged]
    assert [each["usage_metadata"]["prompt_token_count"] for each in logged] == [
        len(request.raw) // 4 for request in model.requests
    ]
    assert [(stamp["arm"], stamp["reason"], stamp["menu"]) for stamp in stamps] == [
        ("routed", reason, MENU) for reason in ("routed", "reused", "reused")
    ]
    started = [row["span_id"] for row in of_type(rows, "TOOL_STARTING")]
    assert [row["span_id"] for row in of_type(rows, "TOOL_COMPLETED")] == started
    assert (len(started), len(runs), warnings()) == (2, 1, [])


@pytest.mark.parametrize(
    ("order", "allowlist", "fix"),
    [
        (-1, ["smart_router"], "plugins=[router, analytics]"),
        (1, None, 'custom_metadata_allowlist=["smart_router"]'),
    ],
    ids=["wrong order", "no allowlist"],
)
async def test_a_set_up_that_loses_the_stamps_draws_one_warning_with_the_fix(
    model, router, warnings, order, allowlist, fix
):
    with captured_analytics(custom_metadata_allowlist=allowlist) as (analytics, rows):
        chat = Chat(shop(model), [router(), analytics][::order])
        await chat.say(session="a")
        await chat.say(session="b")
        await chat.close()

    logged = [row["attributes"] for row in of_type(rows, "LLM_RESPONSE")]
    assert ["custom_metadata" in each for each in logged] == [False, False]
    (warning,) = warnings()
    assert fix in warning
