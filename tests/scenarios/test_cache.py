"""Keeping the provider's cache, and recording each step with what lost it."""

import pytest

from tests.proxy.agents import MENU, NAMES, specs_of
from tests.proxy.servers import wants
from tests.proxy.wire import Messages
from tests.scenarios import rules
from tests.scenarios.rows import on
from tests.scenarios.world import says

plain = on(stream=False, binds=False)
pruned_or_not = pytest.mark.parametrize("declines", [None, {"reason": "cheap"}], ids=str)
MARK = {"type": "ephemeral"}


def rotating(world, turns=3):
    """A client whose tools come in another order at each turn. Returns the orders."""
    agent, orders = world.agent(session="s"), [NAMES[n:] + NAMES[:n] for n in range(turns)]
    for number, order in enumerate(orders):
        agent.specs = specs_of(order)
        agent.say(f"message {number}")
    return orders


def marks(world):
    return Messages.marks(world.model.heard[-1].body)


@plain
def test_every_session_with_one_menu_gets_its_tools_in_one_order(world):
    rotating(world)
    world.agent(NAMES[::-1]).say("another session")

    assert len({tuple(prompt.declared) for prompt in world.prompts}) == 1
    assert all(part.cache_kept for part in world.history())


@plain
def test_a_session_that_is_not_pruned_gets_one_order_once_its_own_is_seen_to_change(world, router):
    world.waive(rules.append_only)
    router.declines = lambda _: {"reason": "cheap"}
    rotating(world, turns=4)

    (order,) = {tuple(prompt.declared) for prompt in world.prompts[1:]}
    assert sorted(order) == sorted(NAMES)


@plain
def test_a_control_keeps_its_own_order(world, router):
    world.waive(rules.append_only)
    router.arm = "holdout"

    assert rotating(world) == [prompt.declared for prompt in world.prompts]
    assert not any(part.cache_kept for part in world.history())


@on(stream=False)
def test_with_keep_cache_off_the_order_and_the_marks_are_the_clients(world, model, router):
    router.state["keep_cache"] = False
    world.agent(NAMES[::-1], marks_its_tools=False).say("where is my order")

    assert world.prompts[0].declared[:2] == MENU[::-1]
    assert b"cache_control" not in model.heard[0].raw


@on(family="claude")
@pruned_or_not
def test_claude_gets_marks_after_the_shared_prefix_and_the_conversation(
    world, model, router, declines
):
    router.declines = lambda _: declines
    model.will(wants("find_order"))
    agent = world.agent(marks_its_tools=False)
    agent.say("where is my order")
    agent.say("thanks")

    for heard in model.heard:
        places = {place for place, _ in Messages.marks(heard.body)}
        assert places >= {"system", len(heard.body["messages"]) - 1}


@on(family="claude", api="messages", stream=False)
def test_a_mark_on_a_pruned_tool_moves_to_the_last_tool_in_the_prompt(world, model, router):
    router.state["keep_cache"] = False
    world.agent().say("where is my order")

    marked = [tool["name"] for tool in model.heard[0].body["tools"] if "cache_control" in tool]
    assert marked == world.prompts[0].declared[-1:]


@on(family="claude", api="messages", stream=False)
@pytest.mark.parametrize("mark", [MARK, MARK | {"ttl": "1h"}], ids=["5m", "1h"])
@pytest.mark.parametrize("count", [1, 3, 4])
def test_a_clients_own_marks_stay_and_ours_fit_beside_them(world, model, mark, count):
    agent = world.agent(marks_its_tools=False)
    blocks = [{"type": "text", "text": f"Page {n}.", "cache_control": mark} for n in range(count)]
    agent.say(blocks)
    agent.say("thanks")

    assert model.heard[-1].body["messages"][0]["content"] == blocks
    assert len(marks(world)) == min(count + 2, 4)


@on(api="messages", family="qwen", stream=False)
def test_another_model_behind_claudes_api_gets_no_mark(world):
    world.agent(marks_its_tools=False).say("where is my order")
    assert marks(world) == []


@on()
def test_the_history_has_each_step_of_a_turn(world, model, router, row):
    router.after = {"find_order": ["send_invoice"]}
    model.will(wants("find_order", "refund_order"), wants("track_parcel"), wants("track_parcel"))
    model.will(says("It comes tomorrow. " * 20))
    world.agent().say("a refund please" + ", and be quick" * 60)

    (part,) = world.history()
    steps = part.turns[0].steps
    assert [(step.calls, step.hidden) for step in steps] == [(2, 0), (1, 1), (0, 0)]
    assert [step.found for step in steps] == [[], ["track_parcel"], []]
    assert 150 < steps[0].added < 300
    assert 70 < steps[-1].output < 140
    assert (part.api, part.instruction.tokens > 0) == (row.api, True)
    assert min(part.tool_tokens, part.menu_tokens) > 0


@on(stream=False)
@pytest.mark.parametrize("arm", ["routed", "holdout"])
def test_each_step_has_the_tools_that_were_or_would_have_been_handed_over(
    world, model, router, arm
):
    router.arm, router.after = arm, {"find_order": ["send_invoice"]}
    model.will(wants("find_order"))
    world.agent().say("a refund please")

    assert [step.handed for step in world.turns()[0].steps] == [["refund_order"], ["send_invoice"]]


CHANGES = {
    "tool-order": lambda agent: agent.specs.reverse(),
    "tools-changed": lambda agent: agent.specs.pop(2),
    "instruction-changed": lambda agent: setattr(agent, "instruction", "It is 09:31. You help."),
    "conversation-changed": lambda agent: agent.history.__delitem__(slice(agent.first_turn)),
}


def losses(world, change):
    """What each of three turns lost, where `change` comes before the last."""
    world.waive(rules.append_only)
    world.router.arm = "holdout"
    agent = world.agent(session="s", instruction="It is 09:30. You help.")
    agent.say("where is my order")
    agent.first_turn = len(agent.history)
    agent.say("well?")
    CHANGES[change](agent)
    agent.say("thanks")
    lost = [turn.steps[0].lost_cache for turn in world.turns()]
    return [[each for each in step if each != "no-marks"] for step in lost]


@plain
@pytest.mark.parametrize("change", ["tool-order", "tools-changed", "instruction-changed"])
def test_a_step_says_what_lost_its_cache(world, change):
    assert losses(world, change) == [[], [], [change]]


@on(stream=False, binds=False, proxied=True)
def test_a_step_says_that_its_conversation_was_cut(world):
    assert losses(world, "conversation-changed") == [[], [], ["conversation-changed"]]


@on(stream=False, variants=True, stored=False)
def test_only_claude_loses_its_cache_for_want_of_marks(world, router, row):
    router.arm = "holdout"
    world.agent(marks_its_tools=False).say("where is my order")
    assert world.turns()[0].steps[0].lost_cache == ["no-marks"] * (row.family == "claude")


@on(api="chat", stream=False)
def test_a_cache_key_shares_a_prefix_only_if_several_sessions_use_it(world, router):
    for number, key in enumerate([None, "one", "two", "shop", "shop"]):
        world.agent(options={"prompt_cache_key": key}).say(f"where is order {number}")
    assert [ask.shares_prefix for ask in router.routes] == [True, False, False, False, True]


@on(api="messages", stream=False)
@pytest.mark.parametrize("keep_cache", [True, False])
def test_claude_shares_a_prefix_only_where_a_mark_ends_it(world, router, keep_cache):
    router.state["keep_cache"] = keep_cache
    world.agent(marks_its_tools=False).say("where is my order")
    assert router.routes[0].shares_prefix is keep_cache
