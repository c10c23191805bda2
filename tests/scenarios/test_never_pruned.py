"""What stays in a request whatever the menu says, and the limit on declarations."""

import pytest

from tests.proxy.agents import MENU, NAMES
from tests.proxy.servers import wants
from tests.scenarios import rules
from tests.scenarios.rows import on
from tests.scenarios.world import EVERY_TOOL, ORDER, declared


@on(stream=False)
def test_a_forced_tool_is_declared_and_stays_and_is_no_miss(world, model):
    model.will(wants("reset_password"))
    agent = world.agent()
    agent.force("reset_password")
    agent.say("where is my order")
    agent.options.clear()
    agent.say("thanks")

    assert declared(world.prompts[0]) == {*MENU, "reset_password"}
    assert not any(part.missed for part in world.history())


@on(stream=False, api="responses")
def test_a_tool_that_is_allowed_by_name_is_declared(world):
    allowed = [{"type": "function", "name": "reset_password"}]
    choice = {"type": "allowed_tools", "mode": "auto", "tools": allowed}
    world.agent(options={"tool_choice": choice}).say("where is my order")
    assert "reset_password" in world.prompts[0].declared


@on(stream=False)
def test_a_tool_that_ends_the_run_is_declared_whatever_its_name(world, model):
    for number in range(3):
        model.will(wants("find_order"), wants("Outcome"))
        agent = world.agent([*NAMES, "Outcome"], enders=["Outcome"])
        agent.require_a_call()
        agent.say(f"where is order {number}")
        assert agent.ran == [("find_order", ORDER), ("Outcome", ORDER)]

    assert all("Outcome" in prompt.declared for prompt in world.prompts)


@on(stream=False, variants=True)
def test_a_run_that_must_end_in_a_call_is_pruned_once_its_ending_is_known(world, model, clock):
    for number in range(4):
        model.will(wants("find_order"), wants("Outcome"))
        agent = world.agent([*NAMES, "Outcome"], enders=["Outcome"])
        agent.require_a_call()
        agent.say(f"where is order {number}")
        clock.ahead += 60

    assert declared(world.prompts[0]) == {*NAMES, "Outcome"}
    assert {*MENU, "Outcome"} <= declared(world.prompts[-1]) < {*NAMES, "Outcome"}


@on(stream=False)
def test_tools_that_steer_a_run_or_load_its_memory_are_declared(world):
    kept = ["final_result", "transfer_to_billing", "exit_loop", "load_memory"]
    world.agent([*NAMES, *kept]).say("where is my order")
    assert declared(world.prompts[0]) == {*MENU, *kept}


@on(stream=False)
def test_the_router_is_told_which_tools_the_instruction_names(world, router):
    world.agent(instruction="Before anything else, call reset_password.").say("where is my order")

    assert declared(world.prompts[0]) == {*MENU, "reset_password"}
    assert router.routes[0].instruction.names == ["reset_password"]
    assert "anything else" not in world.history()[0].model_dump_json()


@pytest.fixture
def limited(router):
    router.state["max_declarations"] = 5


@on(stream=False)
@pytest.mark.usefixtures("limited")
def test_a_session_that_is_cut_to_the_limit_can_still_reach_every_tool(world, model, router):
    router.declines = lambda _: {"reason": "lowconf"}
    model.will_call("track_parcel", ORDER)
    agent = world.agent()
    agent.say("when will it come")

    assert "find_tools" in world.prompts[0].declared
    assert agent.ran == [("track_parcel", ORDER)]


@on(stream=False)
@pytest.mark.usefixtures("limited")
def test_a_control_that_is_cut_to_the_limit_is_handed_a_tool_that_the_user_names(world, router):
    router.arm = "holdout"
    agent = world.agent()
    agent.say("where is my order")
    agent.say("use track_parcel")

    assert ["track_parcel" in prompt.offered for prompt in world.prompts] == [False, True]


@on(stream=False, binds=False)
@pytest.mark.usefixtures("limited")
def test_the_limit_holds_however_many_tools_are_found(world, model, router):
    world.waive(rules.append_only)
    router.top_up, wanted = "none", NAMES[2:]
    agent = world.agent()
    for name in wanted:
        model.will_call(name, ORDER)
        agent.say("and the next thing")

    assert [name for name, _ in agent.ran] == wanted


@on(stream=False, binds=False)
@pytest.mark.usefixtures("limited", "quick_polls")
def test_over_the_limit_a_withdrawn_session_keeps_what_it_had(world, router):
    world.waive(rules.append_only)
    router.menu = ["track_parcel"]
    agent = world.agent()
    agent.say("an invoice please")
    world.announce(withdrawn=["g1"])
    agent.say("thanks")

    assert world.prompts[-1].offered > {"track_parcel", "send_invoice"}


@on(stream=False, binds=True)
@pytest.mark.usefixtures("limited", "quick_polls")
@pytest.mark.parametrize(
    ("began", "change"),
    [
        ("active", {"mode": "shadow"}),
        ("active", {"mode": "disabled"}),
        ("active", {"max_declarations": 4}),
        ("shadow", {"mode": "active"}),
        ("disabled", {"mode": "active"}),
    ],
    ids=str,
)
def test_claude_keeps_the_limit_that_it_began_with(world, router, began, change):
    world.waive(rules.within_the_limit)
    router.state["mode"], router.arm = began, "holdout"
    agent = world.agent()
    agent.say("where is my order")
    world.announce(**change)
    agent.say("use track_parcel")

    assert (declared(world.prompts[-1]) == EVERY_TOOL) == (began != "active")


MANY = [f"tool_{number}" for number in range(520)]


@on(stream=False, api=("chat", "gemini", "adk"))
def test_a_list_that_the_model_would_refuse_is_cut_with_no_router(world, router):
    router.broken.add("catalogs")
    assert world.agent([*MANY, "track_parcel"]).say("track my parcel") == "Done."

    assert len(world.prompts[0].declared) > 120
    assert "track_parcel" in world.prompts[0].offered


@on(stream=False, api="responses")
def test_responses_is_not_held_to_the_limit_of_chat_completions(world, router):
    router.arm = "holdout"
    router.declines = lambda _: {"reason": "control", "tools": MANY[:128], "widest": MANY[:128]}
    world.agent(MANY[:200]).say("where is my order")

    assert world.prompts[0].declared == MANY[:200]
