"""A session keeps its menu, and is handed the tools that the menu lacks."""

import pytest

from tests.proxy.agents import MENU, NAMES
from tests.proxy.servers import wants
from tests.scenarios import rules
from tests.scenarios.rows import on
from tests.scenarios.world import EVERY_TOOL, ORDER, declared, says


@on(variants=True)
def test_a_later_turn_is_handed_its_tools(world, model, router, row):
    model.will(wants("find_order"), says("Found."))
    model.will(wants("refund_order", "cancel_order", text="At once."), says("Refunded."))
    model.will(wants("refund_order"), says("Again."))
    agent = world.agent()

    assert agent.say("where is my order") == "Found."
    assert agent.say("a refund please") == "At once.Refunded."
    assert agent.say("once more") == "Again."

    called = ["find_order", "refund_order", "cancel_order", "refund_order"]
    assert agent.ran == [(name, ORDER) for name in called]
    ours = {"find_tools"} if row.native else {"find_tools", "call_tool"}
    assert set(world.prompts[0].declared) == {*MENU, *ours}
    assert world.prompts[-1].loaded == ["refund_order"] * row.native
    assert ('"name": "call_tool"' in world.prompts[-1].text) != row.native
    assert [ask.message for ask in router.routes] == ["where is my order"]
    (parts,), turns = world.sessions(), world.turns()
    assert [call.name for turn in turns for call in turn.calls] == called
    assert [turn.handed for turn in turns] == [[], ["refund_order"], []]
    assert [u.prompt for turn in turns for u in turn.usage] == [p.tokens for p in world.prompts]
    assert all(p.pruned and p.menu == MENU and not (p.failed or p.missed) for p in parts)


@on(stream=False)
def test_the_first_turn_is_handed_its_tools(world, model, router):
    router.top_up = "lean"
    model.will(wants("refund_order"))
    agent = world.agent()
    agent.say("a refund please")

    assert (agent.ran, len(world.prompts)) == ([("refund_order", ORDER)], 2)
    assert world.turns()[0].handed == ["refund_order"]


@on(variants=True)
def test_a_tool_is_handed_over_after_the_result_that_foretells_it(world, model, router):
    router.after = {"find_order": ["track_parcel"]}
    model.will(wants("find_order"), wants("track_parcel"))
    agent = world.agent()
    agent.say("where is my order")
    agent.say("thanks")

    assert ["track_parcel" in prompt.offered for prompt in world.prompts] == [False, *[True] * 3]
    assert agent.ran == [("find_order", ORDER), ("track_parcel", ORDER)]
    assert world.turns()[0].handed == ["track_parcel"]


@on(stream=False, variants=True)
def test_the_router_is_asked_before_every_later_model_call(world, model, router, row):
    model.will(wants("find_order"), says("Found."), wants("refund_order"))
    agent = world.agent()
    agent.say("where is my order")
    agent.say("a refund please")

    assert [(ask.turn, ask.step, ask.message, ask.called) for ask in router.top_ups] == [
        (0, 1, "where is my order", ["find_order"]),
        (1, 0, "a refund please", ["find_order"]),
        (1, 1, "a refund please", ["find_order", "refund_order"]),
    ]
    last = router.top_ups[-1]
    assert (last.opening, last.previous) == ("where is my order",) * 2
    assert set(last.held) == {*MENU, "refund_order"}
    assert (router.routes[0].native, last.native) == (row.native,) * 2


@on(stream=False)
@pytest.mark.parametrize("top_up", ["append", "lean"])
def test_a_top_up_that_fails_changes_no_prefix(world, model, router, top_up):
    router.top_up = top_up
    agent = world.agent()
    agent.say("where is my order")
    router.broken.add("top-up")
    model.will_call("refund_order", ORDER)
    agent.say("a refund please")

    assert agent.ran == [("refund_order", ORDER)]
    assert declared(world.prompts[-1]) == set(MENU)


@on(stream=False, api=("chat", "adk"))
def test_a_top_up_that_is_late_changes_no_prefix(world, router, monkeypatch):
    monkeypatch.setenv("SMART_ROUTER_DEADLINE_SECONDS", "1")
    router.top_up = "lean"
    agent = world.agent()
    agent.say("where is my order")
    router.hung.add("top-up")

    assert agent.say("a refund please") == "Done."
    assert declared(world.prompts[-1]) == set(MENU)


@on(stream=False)
@pytest.mark.parametrize("before", [[], ["where is my order"]], ids=["opening", "later"])
def test_a_lean_session_stays_routed_through_a_message_that_is_only_a_picture(
    world, router, before
):
    router.top_up = "lean"
    agent = world.agent()
    for text in before:
        agent.say(text)
    agent.show_picture()

    assert declared(world.prompts[-1]) == set(MENU)
    assert "find_tools" in world.prompts[-1].declared


@on(stream=False, proxied=True, binds=False)
def test_a_tool_is_handed_over_again_when_its_turn_is_cut_away(world, model):
    world.waive(rules.append_only)
    agent = world.agent(session="s")
    agent.say("I may want a refund later")
    first_turn = len(agent.history)
    agent.say("wait")
    del agent.history[:first_turn]
    agent.say("do it now")

    assert "refund_order" in world.prompts[-1].offered


@on(stream=False, api=("messages", "gemini"))
def test_a_message_that_shares_an_entry_with_a_result_is_a_turn(world, model, row):
    model.will(wants("final_result"), wants("refund_order"))
    agent = world.agent([*NAMES, "final_result"], enders=["final_result"])
    agent.say("where is my order")
    if row.api == "gemini":
        agent.add_user("a refund please")
        message = agent.history.pop()
        agent.history[-1].parts.extend(message.parts)
    else:
        agent.history[-1]["content"].append({"type": "text", "text": "a refund please"})
    agent.resume()

    assert agent.ran[-1] == ("refund_order", ORDER)


@on(stream=False)
def test_a_changed_declaration_reaches_the_model_though_the_names_are_the_same(world):
    descriptions = ["Old words.", "Old words.", "New words.", "Old words."]
    for number, description in enumerate(descriptions):
        agent = world.agent()
        agent.specs[0]["description"] = description
        agent.say(f"question {number}")
        assert description in str(world.prompts[-1].pieces[0])


@on(stream=False, binds=False)
def test_a_tool_that_appears_in_mid_session_is_offered(world):
    world.waive(rules.append_only)
    agent = world.agent(session="s")
    agent.say("where is my order")
    agent.specs.append({"name": "water_plants", "description": "Does water_plants."})
    agent.say("thanks")

    assert world.prompts[-1].offered & {*NAMES, "water_plants"} == {*MENU, "water_plants"}


@on(stream=False)
def test_a_session_that_opens_with_a_greeting_is_routed_at_its_next_message(world, router, row):
    world.waive(rules.append_only)
    router.declines = lambda ask: ask.message == "hi" and {"reason": "lowconf", "undecided": True}
    agent = world.agent()
    assert [agent.say(text) for text in ("hi", "where is my order", "thanks")] == ["Done."] * 3

    assert declared(world.prompts[0]) == EVERY_TOOL
    if not row.binds:  # there, a change of tools would be refused
        assert [ask.message for ask in router.routes] == ["hi", "where is my order"]
        assert [declared(prompt) for prompt in world.prompts[1:]] == [set(MENU)] * 2
    assert len(world.sessions()) == 1
