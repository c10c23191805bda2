"""Sessions that are not routed, or that stop being so, and sessions that meet another replica."""

import random
import re
from contextlib import suppress
from itertools import pairwise

import pytest

from smart_router.protocol import RouteRequest
from tests.proxy.agents import API_ERRORS, MENU, NAMES
from tests.proxy.servers import wants
from tests.scenarios import rules
from tests.scenarios.rows import on
from tests.scenarios.world import EVERY_TOOL, ORDER, calls, declared, says, searches

stops = pytest.mark.parametrize("stop", [{"withdrawn": ["g1"]}, {"mode": "disabled"}], ids=str)


def play(world, agent):
    """The bytes that the model gets in two turns, less its own random ids."""
    before = len(world.model.heard)
    world.model.will(wants("find_order"), says("Found."), wants("refund_order", "track_parcel"))
    agent.say("where is my order")
    agent.say("a refund please")
    return [re.sub(rb"[0-9a-f]{24,}", b"", each.raw) for each in world.model.heard[before:]]


def is_untouched(world):
    direct = world.agent(marks_its_tools=False)
    world.move(direct, None)
    return play(world, world.agent(marks_its_tools=False)) == play(world, direct)


@on()
@pytest.mark.parametrize(("mode", "arm"), [("active", "holdout"), ("shadow", "routed")])
def test_a_control_is_untouched_and_shows_what_the_router_would_have_done(world, router, mode, arm):
    router.state["mode"], router.arm = mode, arm
    assert is_untouched(world)

    assert [(part.menu, part.pruned) for part in world.history()] == [(MENU, False)] * 2
    _, second = world.turns()
    assert second.handed == ["refund_order"]
    assert [call.name for call in second.calls] == ["refund_order", "track_parcel"]


@on(stream=False)
def test_nothing_is_changed_asked_or_recorded_while_disabled(world, router):
    router.state["mode"] = "disabled"
    assert is_untouched(world)
    assert (world.history(), router.routes, router.top_ups) == ([], [], [])


@on(stream=False)
def test_a_session_that_the_router_failed_stays_whole_and_the_next_is_routed(world, router):
    router.broken.add("route")
    agent = world.agent()
    agent.say("where is my order")
    router.broken.clear()
    agent.say("thanks")
    world.agent().say("another session")

    assert [declared(prompt) for prompt in world.prompts] == [EVERY_TOOL, EVERY_TOOL, set(MENU)]
    assert (world.history()[0].reason, router.counts["fail_open"]) == ("fail-open", 1)


@on()
def test_a_fault_of_ours_sends_the_agents_own_request(world, monkeypatch):
    world.waive(rules.no_fault)
    monkeypatch.setattr(RouteRequest, "__init__", lambda *_, **__: 1 / 0)

    assert is_untouched(world)
    assert list(rules.no_fault(world))


@on(stream=False)
@pytest.mark.usefixtures("quick_polls")
def test_a_new_generation_or_a_lost_router_leaves_a_session_its_menu(world, router):
    agent = world.agent()
    agent.say("where is my order")
    router.menu = ["send_invoice"]
    world.announce(withdrawn=["g0"])
    agent.say("well?")
    router.broken |= {"state", "catalogs", "route", "top-up"}
    agent.say("thanks")

    assert declared(world.prompts[-1]) == set(MENU)


@on(stream=False, variants=True)
@pytest.mark.usefixtures("quick_polls")
@stops
def test_a_stop_gives_an_open_session_every_tool_at_once_and_for_good(world, model, row, stop):
    if not row.binds:  # Responses refuses the reasoning that led to a step which is now gone
        world.waive(rules.append_only, *[rules.no_refusal] * (row.api == "responses"))
    model.will(wants("track_parcel"), wants("track_parcel", "refund_order"), says("Refunded."))
    agent = world.agent()
    agent.say("a refund please")
    world.announce(**stop)
    model.will(wants("reset_password"))
    agent.say("I am locked out")
    world.announce(mode="active", withdrawn=[])
    assert agent.say("thanks") == "Done."

    assert agent.ran[-1] == ("reset_password", ORDER)
    for prompt in world.prompts[3:]:
        assert prompt.offered >= EVERY_TOOL if row.binds else set(prompt.declared) == EVERY_TOOL
    assert len(model.refusals) <= 1


@on(binds=True)
@stops
def test_after_a_stop_claude_keeps_answering_on_another_replica(world, model, router, stop):
    world.waive(rules.append_only, rules.no_refusal)
    model.will(wants("track_parcel"), wants("track_parcel", "refund_order"))
    agent = world.agent()
    agent.say("a refund please")
    router.state |= stop
    world.move(agent, world.replica())

    assert [agent.say("thanks"), agent.say("bye")] == ["Done."] * 2
    assert world.prompts[-1].offered >= EVERY_TOOL
    assert len(model.refusals) <= 1


@on(stream=False, binds=True)
@pytest.mark.usefixtures("quick_polls")
def test_a_stop_leaves_a_claude_conversation_whose_thinking_has_no_call(world):
    agent = world.agent()
    agent.say("where is my order")
    world.announce(mode="disabled")

    assert agent.say("thanks") == "Done."
    assert world.prompts[-1].offered >= EVERY_TOOL


@on(stream=False, api="chat")
@pytest.mark.usefixtures("quick_polls")
@pytest.mark.parametrize("key", ["thinking_blocks", "reasoning_details"])
@pytest.mark.parametrize("moves", [False, True], ids=["here", "on another replica"])
def test_a_stop_leaves_claude_answering_through_a_gateway(world, model, router, key, moves):
    def thinks(whole):
        whole["choices"][0]["message"][key] = [{"type": "thinking", "signature": "c2ln"}]

    def is_moved(body):
        return key in str(body) and body["tools"] != model.heard[0].body["tools"]

    router.state["keep_cache"] = False
    model.refuses = lambda body: is_moved(body) and "thinking: prefix mismatch"
    model.will(calls("find_order", edit=thinks))
    agent = world.agent(model="anthropic/claude-opus-5-5")
    agent.say("where is my order")
    world.announce(mode="disabled")
    if moves:
        world.waive(rules.append_only, rules.no_refusal)
        world.move(agent, world.replica())

    assert agent.say("thanks") == "Done."
    assert world.prompts[-1].offered >= EVERY_TOOL


@on(stream=False, stored=False, variants=True)
@pytest.mark.parametrize("session", [None, "s"], ids=["unnamed", "named"])
def test_a_replica_that_has_never_met_the_session_repeats_its_edits(world, model, router, session):
    router.after = {"refund_order": ["track_parcel"]}
    model.will(says("Which one?"), wants("refund_order"), says("Refunded."))
    model.will(wants("send_invoice", "track_parcel"), says("Sent."))
    first = world.replica()
    agent = world.agent(session=session)
    agent.say("about my order")
    for replica, text in [(None, "a refund please"), (None, "an invoice too"), (first, "thanks")]:
        world.move(agent, replica or world.replica())
        agent.say(text)

    assert (len(agent.ran), len(world.prompts), len(world.sessions())) == (3, 6, 1)


@on(stream=False)
def test_an_unnamed_session_with_no_call_keeps_its_menu_and_its_id_after_a_restart(world):
    agent = world.agent()
    agent.say("where is order 4417")
    world.history()
    world.move(agent, world.replica())
    agent.say("thanks")

    assert declared(world.prompts[-1]) == set(MENU)
    assert [len(parts) for parts in world.sessions()] == [2]


@on()
def test_a_tool_that_was_found_on_another_replica_is_still_at_hand(world, model, row):
    if row.proxied:  # the hidden step is lost, and with it the thinking that was bound to it
        world.waive(rules.append_only, rules.no_refusal)
    model.will(wants("track_parcel"), wants("track_parcel"), says("Soon."), wants("track_parcel"))
    agent = world.agent()
    agent.say("when will it come")
    world.move(agent, world.replica())

    assert [agent.say("and now?"), agent.say("thanks")] == ["Done."] * 2
    assert (len(agent.ran), len(world.prompts)) == (2, 6)
    assert len(model.refusals) <= 1


@on(stream=False, proxied=True, leaves_a_trace=True)
def test_a_session_whose_menu_cannot_be_rebuilt_gets_every_tool(world, model, router, row):
    world.waive(rules.append_only, rules.no_refusal)
    model.will(wants("find_order"))
    agent = world.agent()
    agent.say("where is my order")
    router.menu = ["send_invoice"]  # a new generation
    world.move(agent, world.replica())

    assert [agent.say("thanks"), agent.say("bye")] == ["Done."] * 2
    assert world.prompts[-1].offered >= EVERY_TOOL
    assert len(model.refusals) <= row.binds
    world.history()
    assert router.counts["proxy_session_lost"] == 1


@on(stream=False, leaves_a_trace=True)
def test_a_session_that_began_without_us_keeps_its_full_list(world, model):
    model.will(wants("find_order"))
    agent = world.agent()
    world.move(agent, None)
    agent.say("where is my order")
    world.move(agent, world.replica())
    agent.say("thanks")

    assert set(world.prompts[-1].declared) == EVERY_TOOL
    assert [(part.reason, part.pruned) for part in world.history()] == [("late", False)]


@on(stored=True, variants=True)
@pytest.mark.parametrize(
    "script",
    [
        [wants("find_order")],
        [wants("find_order", "track_parcel")],
        [wants("track_parcel", text="Let me look."), wants("track_parcel")],
    ],
    ids=["a real call", "a search beside it", "a search before it"],
)
def test_a_stored_conversation_survives_another_replica(world, model, script):
    world.waive(rules.append_only, rules.no_refusal)
    model.will(*script)
    agent = world.agent()
    agent.add_user("where is my order")
    agent.add_results(agent.ask()[1])
    world.move(agent, world.replica())
    assert agent.resume() == "Done."
    model.will_call("reset_password", ORDER)

    assert agent.say("I am locked out") == "Done."
    assert agent.ran == [("reset_password", ORDER)]


@on(stored=True, variants=True)
def test_a_stored_conversations_model_may_search_again_on_another_replica(world, model):
    world.waive(rules.append_only, rules.no_refusal)
    model.will(wants("find_order", "track_parcel"), searches("track_parcel"), wants("track_parcel"))
    agent = world.agent()
    agent.add_user("where is my order")
    agent.add_results(agent.ask()[1])
    world.move(agent, world.replica())
    agent.resume()

    assert agent.ran == [("track_parcel", ORDER)]


@on(stored=True, variants=True, stream=False)
def test_a_stored_conversation_may_come_back_from_another_replica(world, model):
    world.waive(rules.append_only, rules.no_refusal)
    first, second = world.replica(), world.replica()
    model.will(wants("find_order", "track_parcel"))
    agent = world.agent()
    agent.add_user("where is my order")
    agent.add_results(agent.ask()[1])
    world.move(agent, second)
    agent.resume()
    world.move(agent, first)

    assert agent.say("thanks") == "Done."


@on(stored=True)
def test_a_stored_conversation_may_go_on_from_an_earlier_reply(world, model):
    world.waive(rules.append_only)
    agent = world.agent()
    agent.say("good day")
    earlier = dict(agent.options)
    model.will(wants("find_order", "track_parcel"))
    agent.add_user("where is my order")
    agent.ask()
    agent.options = earlier

    assert agent.say("where is my order") == "Done."


@on(stored=True, variants=True, stream=False)
@pytest.mark.usefixtures("quick_polls")
@stops
def test_a_stored_call_gets_its_result_after_a_stop(world, model, stop):
    world.waive(rules.append_only)
    model.will(wants("find_order", "track_parcel"))
    agent = world.agent()
    agent.add_user("where is my order")
    agent.add_results(agent.ask()[1])
    world.announce(**stop)

    assert agent.resume() == "Done."


@on(stream=False, variants=True, stored=False, family=("gpt", "gemini", "claude"))
@pytest.mark.usefixtures("quick_polls")
@pytest.mark.parametrize("top_up", ["none", "append", "lean"])
def test_through_faults_and_changes_of_policy_a_session_never_loses_a_tool(
    world, model, router, row, top_up
):
    if not row.binds:
        world.waive(rules.append_only, *[rules.no_refusal] * (row.api == "responses"))
    chance, router.top_up = random.Random(top_up), top_up
    changes = [
        lambda: world.announce(mode=chance.choice(["active", "shadow", "disabled"])),
        lambda: world.announce(withdrawn=chance.choice([[], ["g1"]])),
        lambda: setattr(router, "menu", chance.sample(NAMES, 2)),
        lambda: router.broken.symmetric_difference_update({"route", "top-up", "search"}),
        lambda: model.will(500),
    ]
    agents = [world.agent(session=name) for name in "ab"]
    for turn in range(8):
        agent, wanted = chance.choice(agents), chance.choice(NAMES)
        model.will_call(wanted, ORDER)
        with suppress(*API_ERRORS):
            agent.say(f"{chance.choice(['a refund', 'an invoice', 'help'])} for order {turn}")
            assert agent.ran[-1] == (wanted, ORDER)
        model.script.clear()
        if turn > 1:
            chance.choice(changes)()

    for asker in world.askers:
        offers = [h.prompt.offered for h in model.heard if h.whole and h.asker[0] is asker]
        assert all(earlier & EVERY_TOOL <= later for earlier, later in pairwise(offers))
