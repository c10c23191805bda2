"""Which sessions and tools the plugin compresses for, and where the saving shows."""

import pytest
from google.adk.tools.function_tool import FunctionTool

from smart_router import SmartRouterPlugin
from smart_router.dialects.adk import catalog_tools, request_for
from smart_router.errors import InputError
from tests.optimize.headrooms import (
    ORDERS,
    compressed,
)
from tests.optimize.shop import MENU, SAVED, list_orders
from tests.support.agents import eventually, shop
from tests.support.sidecar import running_sidecar


@pytest.mark.parametrize(
    ("mode", "arm", "reason", "saved"),
    [
        ("active", "holdout", "control", 0),
        ("active", "none", "control", 0),
        ("disabled", "none", "disabled", 0),
        ("shadow", "routed", "shadow", SAVED),
    ],
)
async def test_outside_the_routed_arm_no_byte_changes(
    make_chat, model, sidecar, sessions, listing, mode, arm, reason, saved
):
    sidecar.state["mode"] = mode
    sidecar.reply = {"arm": arm, "reason": reason, "tools": None}
    for chat in (make_chat(), make_chat(on=False)):
        await listing(chat)
        await chat.say("Thanks")
        await chat.close()

    sent = [request.raw for request in model.requests]
    assert sent[:3] == sent[3:]
    assert sum(part.optimized_tokens for part in sidecar.parts) == saved
    assert len(sessions.calls) == bool(saved)


@pytest.mark.parametrize(("mode", "applied"), [("active", "true"), ("shadow", "false")])
async def test_the_saving_reaches_the_real_sidecars_metrics(
    make_chat, model, listing, mode, applied
):
    split = ("--route-fraction", 1, "--holdout-fraction", 0)
    with running_sidecar("--mode", mode, *split) as real:
        real.register(catalog_tools(request_for([FunctionTool(list_orders)])), agent="shop")
        chat = make_chat(url=real.url, agent=shop(model, tools=[list_orders]))
        assert ("compressed" in await listing(chat)) == (mode == "active")
        await chat.close()
        assert real.metric("optimized_tokens_total", applied=applied) == SAVED
        assert real.metric("plugin_events_total", event="optimize_compressed") == 1


async def test_in_shadow_the_model_call_does_not_wait(make_chat, model, sidecar, sessions, listing):
    async def after_the_model():
        await eventually(lambda: len(model.requests) == 2)
        return compressed()

    sidecar.state["mode"], sidecar.reply = "shadow", {"reason": "shadow", "tools": None}
    sessions.answers.append(after_the_model)
    chat = make_chat()
    await listing(chat)
    await chat.close()
    assert sidecar.parts[0].optimized_tokens == SAVED


async def test_the_kill_switch_restores_the_originals_in_mid_session(
    make_chat, model, sidecar, listing
):
    chat = make_chat()
    assert "compressed" in await listing(chat)
    sidecar.state["mode"], polls = "disabled", sidecar.polls
    await eventually(lambda: sidecar.polls >= polls + 2)
    await chat.say()
    assert model.requests[-1].results == [ORDERS]
    assert "retrieve_original" not in model.requests[-1].names


@pytest.mark.parametrize(
    "policy", [{"origin": "api"}, {"origin": "unknown", "allow_external": True}], ids=str
)
async def test_naming_a_tool_is_no_permission(make_chat, model, sessions, listing, caplog, policy):
    assert await listing(make_chat(tools={"list_orders": policy})) == ORDERS
    assert (model.requests[-1].names, sessions.opened) == (MENU, [])
    assert "'list_orders' are not compressed" in caplog.text


def test_a_policy_without_an_origin_is_refused_by_name(sessions):
    with pytest.raises(InputError, match=r"optimize\.tools\.list_orders\.origin"):
        SmartRouterPlugin(optimize={"tools": {"list_orders": {}}, "sessions": sessions})
