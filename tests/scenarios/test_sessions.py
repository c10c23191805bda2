"""How the proxy tells sessions and agents apart. ADK names both for the plugin."""

import hashlib

import httpx
import pytest

from tests.proxy.agents import MENU, NAMES, specs_of
from tests.proxy.servers import wants
from tests.scenarios import rules
from tests.scenarios.rows import on
from tests.scenarios.world import EVERY_TOOL, declared, says

proxied = on(proxied=True, stream=False)
once = on(api="chat", stream=False)


def by_hash(ask):
    key = repr((ask.user, ask.birth, ask.root or ask.session))
    return "holdout" if hashlib.sha256(key.encode()).digest()[0] % 2 else "routed"


@once
@pytest.mark.parametrize("restarts", [False, True], ids=["one proxy", "after a restart"])
def test_sessions_with_one_opening_split_between_the_arms_and_stay(world, model, router, restarts):
    router.arm = by_hash
    agents = [world.agent() for _ in range(20)]
    for agent in agents:
        model.will(wants("find_order"))
        agent.say("good day")
    controls = [prompt.declared for prompt in world.prompts[::2]].count(NAMES)
    replica = world.replica() if restarts else agents[0].url
    for agent in agents:
        world.move(agent, replica)
        agent.say("thanks")

    assert 0 < controls < 20
    assert restarts or [len(parts) for parts in world.sessions()] == [2] * 20


@proxied
def test_sessions_in_which_every_word_is_the_same_are_counted_apart(world):
    agents = [world.agent() for _ in range(3)]
    for text in ("good day", "thanks"):
        for agent in agents:
            agent.say(text)
    assert [len(parts) for parts in world.sessions()] == [2, 2, 2]


@proxied
def test_a_session_that_others_pushed_out_of_memory_keeps_its_menu_and_id(world, monkeypatch):
    monkeypatch.setattr("smart_router.proxy.sessions._MOST_REMEMBERED", 2)
    agent = world.agent()
    agent.say("where is my order")
    for number in range(4):
        world.agent().say(f"question {number}")
    agent.say("thanks")

    assert declared(world.prompts[-1]) == set(MENU)
    assert sorted(map(len, world.sessions())) == [1, 1, 1, 1, 2]


@once
def test_a_client_that_rewrites_replies_keeps_its_session(world):
    agent = world.agent()
    for text in ("where is my order", "well?", "thanks"):
        agent.say(text)
        agent.history[-1]["content"] += " (translated)"
    assert [len(parts) for parts in world.sessions()] == [3]


@once
@pytest.mark.parametrize("named", [False, True])
def test_examples_in_the_prompt_are_not_taken_for_one_long_session(world, named):
    for number in range(3):
        agent = world.agent(session=named and f"s{number}")
        agent.history = [{"role": "user", "content": "2+2"}, {"role": "assistant", "content": "4"}]
        agent.say(f"a refund for order {number}")

    assert all("refund_order" in prompt.offered for prompt in world.prompts)
    assert len(world.sessions()) == 3


@on(stream=False)
def test_a_session_is_recorded_under_the_name_that_its_client_gives(world):
    world.agent(session="by-name").say("good day")
    assert [part.id for part in world.history()] == ["by-name"]


@on(api="messages", stream=False)
def test_claude_codes_user_id_names_its_session(world):
    agent = world.agent()
    agent.name_user("metadata.user_id", '{"device_id": "d", "session_id": "by-claude"}')
    agent.say("good day")
    assert [part.id for part in world.history()] == ["by-claude"]


@once
def test_a_cache_key_names_no_session(world):
    for _ in range(2):
        world.agent(options={"prompt_cache_key": "shop"}).say("good day")
    assert len(world.sessions()) == 2


@proxied
def test_a_second_conversation_under_one_name_has_its_own_menu_in_the_same_arm(world, router):
    for text in ("where is my order", "I am locked out"):
        world.agent(session="s").say(text)
    first, second = router.routes
    assert (first.session, second.root, second.message) == ("s", "s", "I am locked out")


@once
def test_the_reply_names_the_session_so_that_its_outcome_can_be_reported(world, model):
    agent = world.agent()
    world.move(agent, None)
    agent.say("good day")
    world.waive(rules.every_token_is_told, rules.append_only)
    response = httpx.post(f"{world.proxy()}/v1/chat/completions", json=model.heard[0].body)

    assert [response.headers["x-smart-router-session"]] == [part.id for part in world.history()]


def agents_seen(world, *agents):
    for number, attributes in enumerate(agents):
        world.agent(**attributes).say(f"question {number}")
    return [part.agent for part in world.history()]


@proxied
def test_a_time_or_an_id_in_the_instruction_makes_no_new_agent(world):
    stamps = [
        "2026-03-01T09:30:00Z",
        "9:30, ann.lee@example.com",
        "Monday, 4 May 2026 at 9:15 PM CEST",
        "Sat Dec 26 10:44:19 PST 2026, 3f2b8c1e-aaaa-4bcd-beef-0123456789ab",
    ]
    agents = [{"instruction": f"It is now {stamp}. You help customers."} for stamp in stamps]
    assert len(set(agents_seen(world, *agents))) == 1


@proxied
def test_agents_differ_by_header_instruction_or_tools(world):
    names = agents_seen(
        world,
        {"instruction": "You plan.", "headers": {"x-agent-name": "planner"}},
        {"instruction": "You plan."},
        {"instruction": "You check."},
        {"instruction": "You check.", "names": NAMES[:-1]},
    )
    assert (names[0], len(set(names))) == ("planner", 4)


@once
def test_an_instruction_for_each_user_makes_only_a_few_agents(world):
    agents = [{"instruction": f"You help {letter * 3}."} for letter in "abcdefghijklmn"]
    assert len(set(agents_seen(world, *agents))) < 10


@on(api="responses")
def test_a_client_that_sends_replies_back_by_their_ids_keeps_its_session(world, model):
    for _ in range(2):  # so that the opening does not tell which session it is
        model.will(wants("track_parcel", text="Let me look."), wants("track_parcel"))
        agent = world.agent()
        agent.keep = lambda response, history=agent.history: history.extend(
            {"type": "item_reference", "id": item.id} for item in response.output
        )
        agent.say("when will it come")
        agent.say("thanks")
        assert world.prompts[-1].offered & EVERY_TOOL == {*MENU, "track_parcel"}

    assert [len(parts) for parts in world.sessions()] == [2, 2]


@on(api="messages")
def test_a_reply_that_the_provider_paused_goes_on_in_its_session(world, model, router):
    router.arm = lambda _: "holdout" if len(router.routes) > 1 else "routed"
    model.will(wants("track_parcel"), says("One moment."), says("Tomorrow."))
    agent = world.agent()
    agent.say("when will it come")
    assert agent.resume() == "Tomorrow."
    agent.say("thanks")

    assert declared(world.prompts[-1]) == set(MENU)
    assert len(world.sessions()) == 1


def become_the_shop(agent):
    agent.specs, agent.instruction = specs_of(NAMES), "You run the shop."


@on(name=("chat", "responses", "own_messages", "gemini", "resuming", "conversation"), variants=True)
@pytest.mark.parametrize("text", ["opening", "turns"])
def test_a_specialist_that_takes_over_inside_a_turn_is_routed(world, model, router, row, text):
    world.waive(rules.append_only)
    router.state["history_text"] = text
    model.will(wants("transfer_to_shop"))
    agent = world.agent(["transfer_to_shop"], enders=["transfer_to_shop"])
    agent.say("a refund please")
    become_the_shop(agent)
    agent.resume()

    assert router.routes[-1].message == "a refund please"
    assert world.prompts[-1].offered & EVERY_TOOL == {*MENU, "refund_order"}
    may_be_later = text == "opening" and row.name == "conversation"
    assert [turn.user for turn in world.turns()] == ["" if may_be_later else "a refund please"]


@on(stored=True, variants=True)
def test_a_stored_conversation_keeps_its_session_through_an_agent_with_nothing_to_prune(
    world, model, router
):
    world.waive(rules.append_only)
    agent = world.agent(["transfer_to_shop"], enders=["find_order"])
    agent.say("good day")
    become_the_shop(agent)
    model.will(wants("find_order", "track_parcel"))
    agent.say("where is my order")
    agent.specs = specs_of(["transfer_to_shop"])
    agent.say("the invoice please")
    become_the_shop(agent)
    agent.say("thanks")

    assert [ask.message for ask in router.routes] == ["where is my order"]
    assert (router.top_ups[-1].previous, router.top_ups[-1].turn) == ("the invoice please", 3)
    assert declared(world.prompts[-1]) == set(MENU)


@on(proxied=True, binds=False, stream=False)
@pytest.mark.parametrize("named", [False, True], ids=["unnamed", "named"])
def test_a_specialist_that_can_pass_the_user_on_too_is_routed_in_every_session(world, model, named):
    world.waive(rules.append_only)
    for session in "ab":
        model.will(wants("transfer_to_agent"))
        agent = world.agent(["transfer_to_agent"], named and session, enders=["transfer_to_agent"])
        agent.say("where is my order")
        become_the_shop(agent)
        agent.specs += specs_of(["transfer_to_agent"])
        agent.resume()
        assert declared(world.prompts[-1]) == {*MENU, "transfer_to_agent"}


@on(proxied=True, binds=False, stream=False)
def test_a_specialist_that_takes_over_later_is_routed_on_the_latest_message(world, router):
    world.waive(rules.append_only)
    agent = world.agent(["find_order", "a", "b", "c", "d"])
    agent.say("good day")
    become_the_shop(agent)
    agent.say("where is my order")

    assert [ask.message for ask in router.routes] == ["good day", "where is my order"]
    assert declared(world.prompts[-1]) == set(MENU)
    (parts,) = world.sessions()
    assert len({part.agent for part in parts}) == 2
