"""A session gets one menu and keeps it, until one of the few things that end it."""

import asyncio
import json
import threading

import pytest
from google.adk.agents.context_cache_config import ContextCacheConfig
from google.adk.agents.run_config import RunConfig
from google.adk.events import Event, EventActions
from google.adk.plugins.base_plugin import BasePlugin
from google.adk.sessions.base_session_service import GetSessionConfig
from google.adk.sessions.sqlite_session_service import SqliteSessionService
from google.genai.errors import ServerError

from tests.support.agents import MENU, NAMES, Chat, eventually, shop, stamps
from tests.support.model_server import Calls, Fails, Says


def distinct_tool_lists(model):
    return {json.dumps(request.body["tools"]) for request in model.requests}


async def test_the_model_gets_the_menu_on_every_call_and_the_sidecar_is_asked_once(
    chat, model, sidecar
):
    model.script(Calls("get_order"))
    events = await chat.say() + await chat.say("And the weather?")

    assert [request.names for request in model.requests] == [MENU] * 3
    assert len(distinct_tool_lists(model)) == 1
    assert [(ask.session, ask.agent, ask.message) for ask in sidecar.asked] == [
        ("s", "shop", "Where is my order?")
    ]
    assert [stamp["reason"] for stamp in stamps(events)] == ["routed", "reused", "reused"]


async def test_a_restart_another_replica_and_a_promotion_change_no_byte(
    model, sidecar, router, tmp_path
):
    for _ in range(3):
        replica = Chat(shop(model), [router()], SqliteSessionService(str(tmp_path / "s.db")))
        await replica.say()
        await replica.close()
        sidecar.menu, sidecar.reply = ["play_song"], {"generation": "g2"}

    assert model.requests[-1].names == MENU
    assert len(distinct_tool_lists(model)) == 1


class ReplacesEvents(BasePlugin):
    async def on_event_callback(self, *, invocation_context, event):
        return event


@pytest.mark.parametrize("ahead", [[], [ReplacesEvents("hides")]], ids=["alone", "events hidden"])
async def test_a_failed_first_call_keeps_its_decision(model, sidecar, router, tmp_path, ahead):
    def replica():
        return Chat(shop(model), [*ahead, router()], SqliteSessionService(str(tmp_path / "s.db")))

    model.script(Fails(500))
    with pytest.raises(ServerError):
        await replica().say()
    sidecar.menu = ["play_song"]
    await replica().say("Hello? Play a song.")

    assert [request.names for request in model.requests] == [MENU, MENU]


async def test_a_cancelled_first_call_keeps_its_decision(chat, model, sidecar):
    cancelled = threading.Event()
    model.script(lambda _: cancelled.wait(20) and Says())
    first = asyncio.create_task(chat.say())
    await eventually(lambda: model.requests)
    first.cancel()
    await asyncio.gather(first, return_exceptions=True)
    cancelled.set()
    sidecar.menu = ["play_song"]
    await chat.say()

    assert [request.names for request in model.requests] == [MENU, MENU]
    await eventually(lambda: len(sidecar.parts) == 2)


async def test_five_turns_create_one_explicit_cache(model, router):
    agent = shop(model, instruction="Be brief. " * 2000)
    chat = Chat(agent, [router()], context_cache_config=ContextCacheConfig(min_tokens=0))
    for _ in range(5):
        await chat.say()

    assert [cache.names for cache in model.caches] == [MENU]
    assert all("cachedContent" in request.body for request in model.requests[1:])


async def test_a_fresh_process_learns_of_a_withdrawal_before_its_first_call(
    chat, model, sidecar, router
):
    await chat.say()
    sidecar.state["withdrawn"] = ["g1"]
    events = await Chat(shop(model), [router()], chat.sessions).say()

    assert model.requests[1].names == NAMES
    assert stamps(events)[0]["reason"] == "withdrawn"


async def test_a_menu_that_is_newer_than_the_last_poll_stands(chat, model, sidecar):
    sidecar.state["mode"] = "shadow"
    sidecar.reply = {"reason": "shadow", "tools": None}
    await chat.say(session="earlier")
    sidecar.state["mode"], sidecar.reply = "active", {}
    await chat.say()
    assert model.requests[1].names == MENU


async def test_the_local_kill_switch_opens_sessions_for_good_and_calls_nobody(
    chat, model, sidecar, router, monkeypatch
):
    await chat.say()
    await chat.close()
    heard = sidecar.polls, len(sidecar.parts), len(sidecar.asked)
    monkeypatch.setenv("SMART_ROUTER_MODE", "off")
    off = Chat(shop(model), [router()], chat.sessions)
    await off.say()
    await off.say(session="new")
    await off.close()
    assert (sidecar.polls, len(sidecar.parts), len(sidecar.asked)) == heard

    await chat.say()
    assert [request.names for request in model.requests] == [MENU, NAMES, NAMES, NAMES]


async def test_disabled_leaves_no_trace_and_its_sessions_are_late_afterwards(
    chat, model, sidecar, announce
):
    sidecar.state["mode"] = "disabled"
    events = await chat.say()
    assert (stamps(events), (await chat.session()).state, sidecar.asked) == ([], {}, [])

    await announce(mode="active")
    await chat.say()
    await chat.close()
    assert [request.names for request in model.requests] == [NAMES, NAMES]
    assert [(part.reason, part.arm) for part in sidecar.parts] == [("late", "routed")]


async def test_shadow_changes_no_byte_and_records_the_menu(model, sidecar, router):
    sidecar.state["mode"] = "shadow"
    sidecar.reply = {"reason": "shadow", "tools": None, "recovery": True}
    for plugins in [], [router(cacheable_tools={"get_order": 60})]:
        chat = Chat(shop(model), plugins)
        model.script(Calls("get_order"), Calls("get_order"))
        await chat.say()
        await chat.say()
        await chat.close()

    sent = [request.raw for request in model.requests]
    assert sent[:4] == sent[4:]
    assert [(part.menu, part.pruned) for part in sidecar.parts] == [(MENU, False)] * 2


@pytest.mark.parametrize("stored", ["text", [], {"unheard": "of"}], ids=str)
async def test_a_spoiled_decision_gives_the_full_list(chat, model, stored):
    await chat.say()
    await chat.say(state_delta={"smart_router:shop": stored})
    assert model.requests[1].names == NAMES


async def test_state_copied_into_a_new_session_does_not_carry_the_decision(chat, model, sidecar):
    await chat.say()
    sidecar.menu = ["play_song"]
    await chat.say(session="copy", state_delta=(await chat.session()).state)
    assert model.requests[1].names == ["play_song"]


async def test_a_session_made_again_with_its_old_state_is_decided_afresh(model, sidecar, router):
    chat = Chat(shop(model, sub_agents=[shop(model, name="billing")]), [router()])
    transfer = Calls(("transfer_to_agent", {"agent_name": "billing"}))
    model.script(transfer)
    await chat.say()
    who, state = (
        {"app_name": "app", "user_id": "ann", "session_id": "s"},
        (await chat.session()).state,
    )
    await chat.sessions.delete_session(**who)
    await chat.sessions.create_session(**who, state=state)
    sidecar.menu = ["play_song"]
    await chat.say()
    model.script(transfer)
    await chat.say()

    assert [set(NAMES).intersection(r.names) for r in model.requests[2:]] == [{"play_song"}] * 3
    first, _, again, its_sub_agent = (ask.birth for ask in sidecar.asked)
    assert first != again == its_sub_agent


@pytest.mark.parametrize("loaded", [0, 1])
async def test_a_session_whose_events_are_not_all_loaded_keeps_its_decision(chat, sidecar, loaded):
    config = RunConfig(get_session_config=GetSessionConfig(num_recent_events=loaded))
    for _ in range(3):
        await chat.say(run_config=config)

    assert len(sidecar.asked) == 1


async def test_a_decision_outlives_a_plugin_that_replaces_events(model, router):
    class Replaces(BasePlugin):
        async def on_event_callback(self, *, invocation_context, event):
            return Event(author=event.author, content=event.content, actions=EventActions())

    chat = Chat(shop(model), [router(), Replaces("replaces")])
    await chat.say()
    await chat.say()

    assert [request.names for request in model.requests] == [MENU, MENU]
