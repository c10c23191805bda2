"""What the model is given when it repeats a call: `run` in a result says which real run it was."""

import pytest
from fastapi.openapi.models import APIKey
from google.adk.auth import AuthConfig, AuthCredential
from google.adk.plugins.base_plugin import BasePlugin
from google.adk.tools.agent_tool import AgentTool
from google.adk.tools.authenticated_function_tool import AuthenticatedFunctionTool
from google.adk.tools.function_tool import FunctionTool
from google.adk.tools.long_running_tool import LongRunningFunctionTool
from google.genai import types
from pydantic import BaseModel

from tests.support.agents import Chat, make_tool, shop
from tests.support.model_server import Calls, Says

CACHED = {"cacheable_tools": {"get_order": 600}}


@pytest.fixture
def ask(model):
    """Has the model make these calls, one after another, and returns the results it is sent."""

    async def ask(chat, *calls, **who):
        model.script(*map(Calls, calls), Says())
        await chat.say(**who)
        return model.requests[-1].results[-len(calls) :]

    return ask


def runs_of(results):
    return [result["run"] for result in results]


def returning(results, runs):
    """A tool named get_order that gives these results in turn, and raises those that are errors."""

    def get_order(id: str = ""):
        """Look up an order."""
        result = results[len(runs)]
        runs.append(result)
        if isinstance(result, Exception):
            raise result
        return result

    return get_order


async def test_only_named_tools_are_cached_by_their_arguments(model, sidecar, router, ask):
    chat = Chat(shop(model), [router(**CACHED)])
    one, two = ("get_order", {"id": "1"}), ("get_order", {"id": "2"})
    results = await ask(chat, one, two, one, "get_weather", "get_weather")
    await chat.close()

    assert runs_of(results) == [1, 2, 1, 1, 2]
    cached = [call.cached for call in sidecar.parts[0].turns[0].calls]
    assert cached == [False, False, True, False, False]
    assert sidecar.counts == {"cache_hit": 1, "cache_miss": 2, "tool_call": 5}


async def test_an_entry_serves_one_user_of_one_agent_of_one_app(model, router, ask):
    plugin, runs = router(**CACHED), []
    chat = Chat(shop(model, runs), [plugin])
    other_agent = Chat(shop(model, runs, name="other"), [plugin])
    other_app = Chat(shop(model, runs), [plugin], name="other")

    results = [
        *await ask(chat, "get_order"),
        *await ask(chat, "get_order", session="later"),
        *await ask(chat, "get_order", user="bob"),
        *await ask(other_agent, "get_order"),
        *await ask(other_app, "get_order"),
    ]
    assert runs_of(results) == [1, 1, 2, 3, 4]


@pytest.mark.parametrize("arm", ["holdout", "none"])
async def test_a_control_arm_is_never_served(model, sidecar, router, ask, arm):
    chat = Chat(shop(model), [router(**CACHED)])
    await ask(chat, "get_order")
    sidecar.reply = {"arm": arm, "reason": "control", "tools": None}
    assert runs_of(await ask(chat, "get_order", "get_order", session="control")) == [2, 3]


async def test_the_routed_arm_is_served_even_where_pruning_would_not_pay(
    model, sidecar, router, ask
):
    sidecar.reply = {"reason": "cheap", "tools": None, "menu": None}
    chat = Chat(shop(model), [router(**CACHED)])
    assert runs_of(await ask(chat, "get_order", "get_order")) == [1, 1]


@pytest.mark.parametrize("change", [{"mode": "disabled"}, {"withdrawn": ["g1"]}], ids=str)
async def test_the_kill_switches_stop_the_cache_too(model, router, ask, announce, change):
    chat = Chat(shop(model), [router(**CACHED)])
    await ask(chat, "get_order")
    await announce(**change)
    assert runs_of(await ask(chat, "get_order")) == [2]


async def test_a_callback_that_edits_a_result_does_not_edit_the_entry(model, router, ask):
    def add_a_note(tool_response, **_):
        tool_response["notes"].append("seen")

    tool = returning([{"notes": []}], [])
    chat = Chat(shop(model, tools=[tool], after_tool_callback=add_a_note), [router(**CACHED)])
    assert await ask(chat, *["get_order"] * 3) == [{"notes": ["seen"]}] * 3


class Order(BaseModel):
    status: str


@pytest.mark.parametrize(
    "result", ["shipped", "", 0, False, [], [1], {}, {"error": None}, Order(status="ok")], ids=repr
)
async def test_a_hit_reaches_the_model_as_the_real_result_did(model, router, ask, result):
    chat = Chat(shop(model, tools=[returning([result], [])]), [router(**CACHED)])
    real, hit = await ask(chat, "get_order", "get_order")
    assert hit == real


async def test_no_failure_is_stored(model, router, ask):
    failures = [
        *({"error": "down"}, {"status": "Error"}, {"success": False}, {"isError": True}),
        *("Error: no such order", '{"error": "down"}', Order(status="failed"), None),
        TimeoutError(),
    ]
    tool = returning([*failures, {"id": 7}], runs := [])
    agent = shop(model, tools=[tool], on_tool_error_callback=lambda **_: {"note": "try later"})
    results = await ask(Chat(agent, [router(**CACHED)]), *["get_order"] * (len(failures) + 2))

    assert results[-3:] == [{"note": "try later"}, {"id": 7}, {"id": 7}]
    assert len(runs) == len(failures) + 1


@pytest.mark.parametrize(
    "effect",
    [
        lambda context: context.state.update({"last_order": 7}),
        lambda context: context.state.update({"temp:seen": True}),
        lambda context: setattr(context.actions, "escalate", True),
    ],
    ids=["state", "temp state", "actions"],
)
async def test_a_tool_caught_writing_is_never_cached_again(model, router, ask, warnings, effect):
    runs = []

    def get_order(id: str, tool_context) -> dict:
        """Look up an order."""
        runs.append(id)
        if id == "writes":
            effect(tool_context)
        return {"id": id}

    chat = Chat(shop(model, tools=[get_order]), [router(**CACHED)])
    ids = ["reads", "reads", "writes", "reads", "reads"]
    await ask(chat, *(("get_order", {"id": id}) for id in ids))

    assert runs == ids[1:]
    (warning,) = warnings()
    assert "'get_order' is no longer cached" in warning


class Policy(BasePlugin):
    def __init__(self):
        super().__init__("policy")
        self.refusing = False

    async def before_tool_callback(self, **_):
        return {"run": "refused"} if self.refusing else None


async def test_a_later_plugin_turns_the_cache_off_and_the_log_names_the_fix(
    model, router, ask, warnings
):
    chat = Chat(shop(model), [router(**CACHED), Policy()])
    assert runs_of(await ask(chat, "get_order", "get_order")) == [1, 2]
    (warning,) = warnings()
    assert "'policy'" in warning
    assert "router.cache" in warning


async def test_behind_a_policy_a_refusal_is_neither_skipped_nor_stored(
    model, router, ask, warnings
):
    plugin, policy = router(**CACHED), Policy()
    chat, results = Chat(shop(model), [plugin, policy, plugin.cache]), []
    for policy.refusing in True, False, False, True, False:
        results += await ask(chat, "get_order")

    assert (runs_of(results), warnings()) == (["refused", 1, 1, "refused", 1], [])


class HidesErrors(BasePlugin):
    async def on_tool_error_callback(self, **_):
        return {"note": "try later"}


async def test_an_earlier_plugins_fallback_is_not_stored(model, router, ask):
    tool = returning([TimeoutError(), {"id": 7}], [])
    chat = Chat(shop(model, tools=[tool]), [HidesErrors("hides"), router(**CACHED)])
    assert await ask(chat, "get_order", "get_order") == [{"note": "try later"}, {"id": 7}]


def authenticated(tool):
    config = AuthConfig(
        auth_scheme=APIKey(**{"in": "header", "name": "key"}),
        raw_auth_credential=AuthCredential(auth_type="apiKey", api_key="fake"),
    )
    return AuthenticatedFunctionTool(func=tool, auth_config=config)


@pytest.mark.parametrize(
    ("settings", "why"),
    [
        (lambda tool: {"tools": [tool], "before_tool_callback": lambda **_: None}, "router.cache"),
        (lambda tool: {"tools": [authenticated(tool)]}, "authentication"),
        (
            lambda tool: {"tools": [FunctionTool(tool, require_confirmation=lambda **_: False)]},
            "confirmation",
        ),
        (lambda tool: {"tools": [LongRunningFunctionTool(tool)]}, "long-running"),
    ],
    ids=["callback", "authentication", "conditional confirmation", "long-running"],
)
async def test_a_gated_tool_is_not_cached_and_the_log_says_why(
    model, router, ask, warnings, settings, why
):
    chat = Chat(shop(model, **settings(make_tool("get_order"))), [router(**CACHED)])
    assert runs_of(await ask(chat, "get_order", "get_order")) == [1, 2]
    (warning,) = warnings()
    assert why in warning


async def test_a_confirmed_call_is_asked_about_again(model, router):
    tool = FunctionTool(make_tool("get_order", runs=(runs := [])), require_confirmation=True)
    chat = Chat(shop(model, tools=[tool]), [router(**CACHED)])
    for _ in range(2):
        model.script(Calls("get_order"))
        asked = [call for event in await chat.say() for call in event.get_function_calls()][-1]
        assert asked.name == "adk_request_confirmation"
        yes = types.FunctionResponse(id=asked.id, name=asked.name, response={"confirmed": True})
        await chat.say(types.UserContent(types.Part(function_response=yes)))

    assert len(runs) == 2


async def test_an_agent_tool_is_not_cached(model, router):
    tool = AgentTool(shop(model, name="get_order", tools=[]))
    chat, call = (
        Chat(shop(model, tools=[tool]), [router(**CACHED)]),
        ("get_order", {"request": "?"}),
    )
    model.script(Calls(call), Says("first"), Calls(call), Says("second"))
    await chat.say()
    assert model.requests[-1].results == [{"result": "first"}, {"result": "second"}]


async def test_a_write_in_any_arm_drops_that_users_entries_only(model, sidecar, router, ask):
    chat = Chat(shop(model), [router(**CACHED, invalidates={"update_order": ["get_order"]})])
    await ask(chat, "get_order")
    await ask(chat, "get_order", user="bob")
    sidecar.reply = {"arm": "holdout", "reason": "control", "tools": None}
    await ask(chat, "update_order", session="control")

    assert runs_of(await ask(chat, "get_order", "get_order")) == [3, 3]
    assert runs_of(await ask(chat, "get_order", user="bob")) == [2]


async def test_a_checked_hit_that_differs_is_counted_and_replaced(
    model, sidecar, router, ask, warnings
):
    tool = returning([{"run": 1}, {"run": 1}, {"run": 2}], runs := [])
    chat = Chat(shop(model, tools=[tool]), [router(**CACHED, cache_check_every=2)])
    results = await ask(chat, *["get_order"] * 6)
    await chat.close()

    assert (runs_of(results), len(runs)) == ([1, 1, 1, 1, 2, 2], 3)
    assert sidecar.counts == {"cache_miss": 1, "cache_hit": 3, "cache_checked": 2, "cache_stale": 1}
    assert "out of date" in warnings()[0]
