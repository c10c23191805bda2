"""Nothing that one user said reaches another, and the history holds only the text asked for."""

import random
import re
from contextlib import suppress
from itertools import product
from string import ascii_lowercase

import pytest

from smart_router.engine.conversation import digest_of
from smart_router.session.instruction import read_instruction
from tests.proxy.agents import API_ERRORS, NAMES, specs_of
from tests.proxy.servers import wants
from tests.proxy.wire import Reply
from tests.scenarios import rules
from tests.scenarios.rows import on
from tests.scenarios.world import says, searches

PRIVATE = searches("track_parcel for door code 4417x")


def leaked(world, agent):
    mine = [heard for heard in world.model.heard if heard.asker[0].agent is agent]
    return any(b"4417x" in heard.raw for heard in mine)


def search_if_offered(query):
    return lambda prompt: searches(query) if "find_tools" in prompt.declared else Reply("Done.")


def pairs_of_callers(world, **attributes):
    """Two agents for each way in which a request can tell who sent it."""
    for way in [*["key"] * world.row.proxied, *world.row.agent.user_fields]:
        pair = world.agent(**attributes), world.agent(**attributes)
        for agent, name in zip(pair, ("one", "two"), strict=True):
            if way == "key":
                agent.key = f"sk-not-a-real-key-{name}"
            else:
                agent.name_user(way, name)
        if not world.row.proxied:
            pair[1].sessions = pair[0].sessions
        yield way, *pair


@on(stream=False)
@pytest.mark.parametrize("session", [None, "s"], ids=["unnamed", "under one id"])
def test_two_callers_who_say_the_same_share_nothing(world, model, session):
    for way, first, second in pairs_of_callers(world, session=session):
        model.will(PRIVATE)
        first.say(f"when will it come, by {way}")
        second.say(f"when will it come, by {way}")
        first.say("thanks")
        second.say("thanks")
        assert not leaked(world, second), way
        assert "track_parcel" not in world.prompts[-1].offered, way


@on(binds=False)
def test_a_hidden_step_that_ended_in_an_error_is_not_another_callers_retry(world, model):
    for way, first, second in pairs_of_callers(world):
        model.will(PRIVATE, 403)
        with pytest.raises(API_ERRORS):
            first.say(f"when will it come, by {way}")
        second.say(f"when will it come, by {way}")
        assert not leaked(world, second), way


@on(stream=False)
def test_under_one_key_another_instruction_is_not_a_retry(world, model):
    model.will(PRIVATE, 429)
    with pytest.raises(API_ERRORS):
        world.agent(instruction="You help account 1.").say("when will it come")
    second = world.agent(instruction="You help account 2.")
    second.say("when will it come")

    assert not leaked(world, second)


@on(stream=False)
@pytest.mark.parametrize("session", [None, "s"], ids=["unnamed", "under one id"])
def test_a_hidden_step_is_repeated_only_beside_the_reply_that_it_led_to(world, model, row, session):
    first, second = (world.agent(session=session) for _ in range(2))
    model.will(PRIVATE, says("Tomorrow."), says("Which parcel?"))
    first.say("when will it come")
    second.say("when will it come")
    second.say("the small one")

    assert not leaked(world, second)


def by_a_stored_prompt(agent, name):
    agent.options["prompt"] = {"id": "pmpt_1", "variables": {"account": name}}


def by_the_tools(agent, name):
    agent.specs[0]["description"] += f" It is for account {name}."


def by_the_messages_author(agent, name):
    agent.add_user = lambda text: agent.history.append(
        {"role": "user", "name": name, "content": text}
    )


@on(stream=False, api=("chat", "responses"))
def test_a_hidden_step_is_repeated_only_after_all_that_the_model_had_read(world, model, row):
    for tell in by_the_tools, by_the_messages_author if row.api == "chat" else by_a_stored_prompt:
        first, second = (world.agent(session=tell.__name__) for _ in range(2))
        tell(first, "one")
        tell(second, "two")
        model.will(says("Tomorrow."), PRIVATE, says("Tomorrow."))
        second.say("when will it come")
        first.say("when will it come")
        for agent in first, second:  # as a client that keeps only the words
            agent.history[1:] = [{"role": "assistant", "content": "Tomorrow."}]
        second.say("thanks")
        assert not leaked(world, second), tell.__name__


@on(stream=False, proxied=True)
def test_a_key_that_is_rotated_costs_no_answer(world, model):
    world.waive(rules.append_only, rules.no_refusal)
    model.will(wants("track_parcel"), wants("track_parcel"), says("Soon."))
    agent = world.agent()
    agent.say("when will it come")
    agent.key = "sk-not-a-real-key-either"
    model.will_call("track_parcel", {"id": "8"})

    assert agent.say("and the other one?") == "Done."
    assert len(agent.ran) == 2


@on()
@pytest.mark.parametrize("seed", range(2))
def test_callers_with_alike_conversations_never_see_each_others_text(world, model, row, seed):
    """Only the model's searches differ, each of which quotes something private."""
    world.waive(rules.append_only, rules.no_refusal)
    chance, replicas = random.Random(seed), [world.replica(), world.replica()]
    session = "s" if seed % 2 else None
    _, *agents = chance.choice(list(pairs_of_callers(world, session=session)))
    agents += [world.agent(instruction=f"You help account {number}.") for number in (1, 2)]
    turns, failed = dict.fromkeys(agents, 0), set()
    for _ in range(16):
        agent = chance.choice(agents)
        search = search_if_offered(f"track_parcel for private{agents.index(agent)}")
        steps = [[], [search], [search, wants("track_parcel")], [search, 403], [403]]
        model.script = list(chance.choice(steps))
        world.move(agent, chance.choice(replicas))
        retries = agent in failed and row.proxied
        turns[agent] += not retries
        failed.add(agent)
        with suppress(*API_ERRORS):
            assert agent.resume() if retries else agent.say(f"message {turns[agent]}")
            failed.remove(agent)

    quoted = [
        (int(number), agents.index(heard.asker[0].agent))
        for heard in model.heard
        for number in re.findall(rb"private(\d)", heard.raw)
    ]
    assert quoted
    assert all(owner == reader for owner, reader in quoted)


@on(stream=False, proxied=True)
def test_an_id_that_is_made_from_a_message_depends_on_the_secret(world, monkeypatch):
    for secret in ["a" * 32, "a" * 32, "b" * 32, "", ""]:
        monkeypatch.setenv("SMART_ROUTER_SECRET", secret)
        world.agent().say("My PIN is 4417.")
        world.history()

    ids = [part.id for part in world.history()]
    assert (ids[0] == ids[1], len(set(ids))) == (True, 4)
    births = [part.birth for part in world.history()[1:] if part.birth]
    assert len(set(births)) == len(births)


@on(stream=False, api="chat")
def test_what_is_stored_of_an_instruction_confirms_no_guess_at_a_secret_in_it(world):
    template = "You help a shop's customers. The word for a refund is {}."
    words = ["".join(letters) for letters in product(ascii_lowercase, repeat=3)]
    world.agent(instruction=template.format("fig")).say("good day")
    (part,) = world.history()

    guesses = (read_instruction(template.format(word), ()) for word in words)
    assert sum(guess == part.instruction for guess in guesses) > 50
    tools_alone = digest_of(*sorted(NAMES))[:6]
    assert part.agent == f"agent-{tools_alone}{part.instruction.digest}"


@on(stream=False)
@pytest.mark.parametrize(
    ("text", "stored"),
    [("none", ["", ""]), ("opening", ["good day", ""]), ("turns", ["good day", "thanks"])],
)
def test_text_is_recorded_only_as_far_as_it_is_asked_for(world, model, router, text, stored):
    router.state["history_text"] = text
    model.will(PRIVATE, wants("track_parcel", arguments={"id": "4417x"}), says("It is 4417x."))
    agent = world.agent(instruction="The password is 4417x.", key="sk-4417x")
    agent.say("good day")
    agent.say("thanks")

    assert [turn.user for turn in world.turns()] == stored
    assert "4417x" not in repr([world.history(), router.routes])


def summarised(world, agent):
    agent.history = []
    agent.add_user("Summary so far: the door code is 4417x.")
    agent.say("go on")


def with_a_sub_agent(world, agent):
    world.agent(["find_order", "a", "b"], session="s", instruction="You look up.").say("Code 4417x")


def with_a_specialist(world, agent):
    agent.specs, agent.instruction = specs_of(["find_order", "a", "b"]), "You look up."
    agent.say("My door code is 4417x.")


def on_another_replica(world, agent):
    world.move(agent, world.replica())
    agent.say("My door code is 4417x.")


@on(stream=False, proxied=True, binds=False)
@pytest.mark.parametrize(
    "then", [summarised, with_a_sub_agent, with_a_specialist, on_another_replica]
)
def test_the_opening_is_the_users_first_message_and_nothing_else(world, router, then):
    world.waive(rules.append_only)
    router.state["history_text"] = "opening"
    agent = world.agent(session="s")
    agent.say("good day")
    then(world, agent)

    assert {turn.user for turn in world.turns()} - {""} == {"good day"}


@on(stream=False)
@pytest.mark.parametrize(
    ("given", "task"),
    [
        ("Look up door code 4417x.", "Look up door code 4417x."),
        ({"steps": ["Look up door code 4417x.\nBe quick."]}, "Task: Look up door code 4417x. Go!"),
        ("4417x", "Find the parcel behind door 4417x."),
    ],
    ids=["as they are", "in a template", "one word"],
)
def test_the_arguments_of_an_unnamed_sub_agent_are_no_opening(world, model, router, given, task):
    router.state["history_text"] = "opening"
    model.will(wants("find_order", arguments={"id": given}))
    world.agent(enders=["find_order"]).say("good day")
    helper = {"instruction": "You look up.", "settings": {"name": "helper"}}
    world.agent(["find_order", "a"], **helper).say(task)

    assert [turn.user for turn in world.turns() if turn.user] == ["good day"]


@on(stream=False)
def test_a_user_may_open_with_a_word_that_a_model_has_used(world, model, router):
    router.state["history_text"] = "opening"
    model.will(wants("find_order", arguments={"id": "umbrella"}))
    world.agent().say("good day")
    world.agent(["find_order", "a"], settings={"name": "other"}).say("my umbrella is broken")

    assert [turn.user for turn in world.turns()] == ["good day", "my umbrella is broken"]


@on(proxied=True)
def test_a_summary_that_stands_alone_is_no_opening(world, model, router, clock):
    router.state["history_text"] = "opening"
    summary = "The customer waits for a parcel, and has said that the door code is 4417x."
    world.agent().say("good day")
    model.will(says(f"Let me think.\n{summary}"))
    world.agent(["final_result"], instruction="You shorten what you are given.").say("...")
    clock.ahead += 3600
    world.agent().say(f"Earlier: {summary}")

    assert [turn.user for turn in world.turns()] == ["good day", ""]


@on(stream=False)
def test_a_summary_from_elsewhere_is_known_by_its_heading(world, router):
    router.state["history_text"] = "opening"
    world.agent().say("Here is a summary of the conversation to date:\n\nThe door code is 4417x.")
    world.agent().say("Send me a summary of my orders.")

    assert [turn.user for turn in world.turns()] == ["", "Send me a summary of my orders."]


@on(stream=False, stored=True, variants=True)
def test_a_stored_conversations_later_message_is_no_opening(world, router):
    world.waive(rules.append_only)
    router.state["history_text"] = "opening"
    agent = world.agent()
    agent.say("good day")
    on_another_replica(world, agent)

    # No request to a stored `conversation` shows whether it is the first.
    first = set() if "conversation" in world.model.heard[0].body else {"good day"}
    assert {turn.user for turn in world.turns()} - {""} == first
