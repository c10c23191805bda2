"""`find_tools` and `call_tool`: the calls that we answer, and that the agent never sees."""

import re
from contextlib import suppress

import pytest

from tests.proxy.agents import API_ERRORS, MENU, NAMES
from tests.proxy.servers import wants
from tests.proxy.wire import Reply
from tests.scenarios import rules
from tests.scenarios.rows import on
from tests.scenarios.world import EVERY_TOOL, ORDER, calls, declared, dispatches, says, searches

by_text = on(native=False, stream=False)


@on(variants=True)
def test_a_search_is_answered_for_the_agent(world, model, router, stream):
    model.will(wants("track_parcel", text="Let me look."), wants("track_parcel"), says("Tomorrow."))
    agent = world.agent()

    said = agent.say("when will it come")
    assert said in ("Tomorrow.", "Let me look.Tomorrow.")  # a stream cannot take its words back
    assert agent.say("thanks") == "Done."
    assert agent.ran == [("track_parcel", ORDER)]
    first = world.turns()[0]
    assert (first.found, len(first.usage), router.searches) == (["track_parcel"], 3, [])
    assert not any(part.missed for part in world.history())
    assert world.prompts[-1].offered & EVERY_TOOL == {*MENU, "track_parcel"}


@on(variants=True)
def test_a_search_beside_a_real_call_is_answered_after_it(world, model):
    model.will(wants("track_parcel", "find_order"), wants("track_parcel"))
    agent = world.agent()
    agent.say("when will it come")
    agent.say("thanks")

    assert agent.ran == [("find_order", ORDER), ("track_parcel", ORDER)]
    assert len(world.prompts) == 4


@on(stream=False)
def test_find_tools_names_the_tools_that_are_not_declared(world):
    world.agent().say("where is my order")
    tools = str(world.prompts[0].pieces[0])
    assert all(name in tools for name in NAMES)


@on(stream=False)
def test_a_description_finds_only_tools_that_the_agent_has(world, model, router):
    router.found = ["no_such_tool", "track_parcel"]
    model.will(searches("where the box is"))
    world.agent().say("when will it come")

    assert [ask.query for ask in router.searches] == ["where the box is"]
    assert world.turns()[0].found == ["track_parcel"]
    assert "no_such_tool" not in world.prompts[1].text


@on(stream=False)
def test_a_search_that_fails_is_answered_from_the_tools_names(world, model, router):
    router.broken.add("search")
    model.will(searches("track a parcel"), wants("track_parcel"))
    agent = world.agent()
    agent.say("when will it come")

    assert agent.ran == [("track_parcel", ORDER)]


@on(stream=False)
def test_a_search_for_a_declared_tool_is_told_of_that_tool(world, model, router):
    router.found = ["reset_password"]
    model.will(searches("cancel_order"))
    world.agent().say("where is my order")

    assert "cancel_order" in str(world.prompts[1].pieces[-1])
    assert world.turns()[0].found == []


@on(stream=False, variants=True)
def test_a_search_for_a_declared_tool_and_another_is_told_of_both(world, model):
    model.will(searches("cancel_order, track_parcel"))
    world.agent().say("where is my order")

    assert re.search(r"already_declared\W+cancel_order", world.prompts[1].text)
    assert "track_parcel" in world.prompts[1].offered


@on(stream=False, api="responses")
def test_a_search_for_a_free_form_tool_is_told_of_that_tool(world, model, router):
    router.found = ["reset_password"]
    model.will(searches("run_script"))
    world.agent(other_tools=[{"type": "custom", "name": "run_script"}]).say("where is my order")

    assert "run_script" in str(world.prompts[1].pieces[-1])


@by_text
@pytest.mark.parametrize(
    "search",
    [
        calls("find_tools", {"names": ["track_parcel"]}),
        dispatches("find_tools", {"query": "track_parcel"}),
    ],
    ids=["another key", "through call_tool"],
)
def test_an_unusual_search_is_answered(world, model, search):
    model.will(search)
    world.agent().say("when will it come")
    assert "track_parcel" in world.prompts[1].offered


@on(stream=False, binds=False)
def test_without_top_up_a_tool_that_is_found_can_be_called(world, model, router):
    world.waive(rules.append_only)
    router.top_up = "none"
    model.will(wants("track_parcel"), wants("track_parcel"))
    agent = world.agent()
    agent.say("when will it come")
    world.agent().say("another session")

    assert agent.ran == [("track_parcel", ORDER)]
    assert "call_tool" not in world.prompts[0].declared
    assert world.prompts[-1].offered == {*MENU, "find_tools"}


@on(stream=False)
def test_without_recovery_there_is_no_find_tools(world, router):
    router.recovery = False
    world.agent().say("where is my order")
    assert world.prompts[0].offered - {"call_tool"} == set(MENU)


@on()
def test_after_three_hidden_steps_the_model_gets_every_tool(world, model):
    world.waive(rules.append_only)
    model.will(*[searches("anything")] * 3, says("At last."))

    assert world.agent().say("where is my order") == "At last."
    assert [prompt.offered >= EVERY_TOOL for prompt in world.prompts] == [False] * 3 + [True]
    assert "find_tools" not in world.prompts[-1].declared


@on()
def test_a_model_that_never_stops_searching_gets_the_agent_no_empty_reply(world, model):
    world.waive(rules.append_only, rules.every_reply_is_whole)
    model.will(*[searches("anything")] * 20)
    agent = world.agent()
    with suppress(*API_ERRORS):
        agent.say("where is my order")
        assert "only asked for more" in agent.events[-1].error_message  # ADK has events for errors

    assert agent.ran == []
    assert len(world.prompts) <= 6


@on(stream=False)
def test_a_model_that_says_nothing_after_a_hidden_step_is_asked_afresh(world, model):
    world.waive(rules.append_only)
    model.will(searches("anything", text="Tomorrow."), says(""), says("Tomorrow."))

    assert world.agent().say("when will it come") == "Tomorrow."
    assert set(world.prompts[-1].declared) == EVERY_TOOL


@on(binds=False, stream=False)
def test_a_search_is_still_answered_once_every_tool_has_been_found(world, model, router):
    world.waive(rules.append_only)
    router.top_up = "none"
    model.will(searches(" ".join(EVERY_TOOL)), says("Yes."), searches("track_parcel"))
    agent = world.agent()

    assert (agent.say("can you help"), agent.say("when will it come")) == ("Yes.", "Done.")
    assert agent.ran == []


@on(stream=True)
def test_a_stream_that_has_held_no_word_is_asked_afresh_too(world, model, row):
    world.waive(rules.append_only, *[rules.no_refusal] * row.binds)  # of thinking that was streamed
    model.will(searches("anything"), says(""), says("Tomorrow."))
    agent = world.agent()

    assert (agent.say("when will it come"), agent.say("thanks")) == ("Tomorrow.", "Done.")


@by_text
@pytest.mark.parametrize(
    "arguments",
    [{"id": 7, "count": "7", "note": None, "colour": "red"}, {}],
    ids=["loose", "none at all"],
)
def test_a_tool_that_the_model_was_shown_gets_its_arguments_unchecked(world, model, arguments):
    model.will(dispatches("refund_order", arguments))
    agent = world.agent()
    agent.say("a refund please")

    assert (agent.ran, len(world.prompts)) == ([("refund_order", arguments)], 2)


@on(native=False, stream=False, api=("chat", "responses"))
def test_a_strict_tool_gets_only_arguments_that_fit(world, model):
    model.will(dispatches("refund_order", {"id": 7}), dispatches("refund_order"))
    agent = world.agent()
    agent.specs[NAMES.index("refund_order")]["strict"] = True
    agent.say("a refund please")

    assert agent.ran == [("refund_order", ORDER)]


@on(native=False)
def test_a_guess_at_a_tools_arguments_is_sent_back_and_is_no_miss_once_corrected(world, model):
    model.will(dispatches("track_parcel", {}), wants("track_parcel"))
    agent = world.agent()
    agent.say("when will it come")

    assert agent.ran == [("track_parcel", ORDER)]
    (part,) = world.history()
    (turn,) = part.turns
    assert "track_parcel" in [*turn.handed, *turn.found, *turn.carried]
    assert (part.missed, len(turn.usage)) == (False, 3)


@by_text
def test_a_second_wrong_try_goes_to_the_agent_as_it_is(world, model):
    model.will(dispatches("track_parcel", {}), dispatches("track_parcel", {"note": "Quick."}))
    agent = world.agent()
    agent.say("when will it come")

    assert agent.ran == [("track_parcel", {"note": "Quick."})]


@by_text
@pytest.mark.parametrize(
    "wrong",
    [
        {"name": "refund_ordr", "arguments": ORDER},
        {"name": "refund_order", "args": ORDER},
        {"name": "refund_order", "arguments": "{"},
    ],
    ids=["unknown name", "another key", "not an object"],
)
def test_a_wrong_use_of_call_tool_goes_back_to_the_model_alone(world, model, wrong):
    model.will(calls("call_tool", wrong), dispatches("refund_order"))
    agent = world.agent()
    agent.say("a refund please")

    assert agent.ran == [("refund_order", ORDER)]
    assert not world.history()[0].missed


@on(native=False)
def test_a_good_call_beside_a_wrong_one_runs(world, model):
    model.will(Reply(calls=dispatches("nothing").calls + dispatches("refund_order").calls))
    agent = world.agent()
    agent.say("a refund please")
    agent.say("thanks")

    assert agent.ran == [("refund_order", ORDER)]


@by_text
@pytest.mark.parametrize(
    "call",
    [
        calls("refund_order"),
        dispatches("find_order"),
        dispatches("refund_order", '{"id": "7"}'),
        calls("call_tool", {"name": "refund_order", "id": "7"}),
    ],
    ids=["handed, but directly", "declared, but through call_tool", "arguments as text", "flat"],
)
def test_an_unusual_call_runs(world, model, call):
    model.will(call)
    agent = world.agent()
    agent.say("a refund please")
    agent.say("thanks")

    assert [arguments for _, arguments in agent.ran] == [ORDER]


@on(stream=False)
def test_a_call_to_a_tool_that_was_never_offered_runs_and_is_a_miss(world, model):
    model.will(calls("reset_password"))
    agent = world.agent()
    agent.say("I am locked out")

    assert agent.ran == [("reset_password", ORDER)]
    assert declared(world.prompts[-1]) == set(MENU)
    assert world.history()[0].missed


@on()
def test_a_reply_that_was_cut_off_is_not_tried_again_and_shows_no_call_of_ours(world, model, row):
    world.waive(rules.every_reply_is_whole)
    ours = [("find_tools", {"query": "track"}), *[("call_tool", {})] * (not row.native)]
    model.will(Reply("Let me", ours, cut_off=True))
    agent = world.agent()

    assert agent.say("when will it come") == "Let me"
    assert (agent.ending, agent.ran, len(world.prompts)) == ("length", [], 1)


@on(api="chat")
@pytest.mark.parametrize("finish", ["max_tokens", "model_length", "MAX_TOKENS"])
def test_a_reply_that_was_cut_off_is_known_in_other_servers_words(world, model, finish):
    world.waive(rules.every_reply_is_whole)

    def edit(whole):
        whole["choices"][0]["finish_reason"] = finish

    model.will(calls("call_tool", cut_off=True, edit=edit))
    agent = world.agent()
    agent.say("when will it come")

    assert (agent.ending, len(world.prompts)) == (finish, 1)


@on(native=False)
def test_an_agent_keeps_its_own_call_tool_and_find_tools(world, model, router):
    own = ["call_tool", "find_tools"]
    router.menu += own
    dispatched = ("router_call_tool", {"name": "refund_order", "arguments": ORDER})
    model.will(Reply(calls=[("call_tool", ORDER), ("find_tools", ORDER), dispatched]))
    agent = world.agent(NAMES + own)
    agent.say("a refund please")

    assert agent.ran == [(name, ORDER) for name in [*own, "refund_order"]]
