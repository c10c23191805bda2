"""Telling sessions and agents apart, and what is recorded of them."""

from collections import Counter

import httpx
import pytest

from smart_router.session.misses import has_missed
from tests.proxy.agents import MENU, NAMES, ChatAgent, GeminiAgent, MessagesAgent, ResumingAgent
from tests.proxy.servers import wants
from tests.proxy.wire import Reply


@pytest.fixture
def half_are_controls(sidecar):
    sidecar.split = sidecar.split.model_copy(update={"holdout_fraction": 0.5})


def sessions_in(parts):
    return Counter((part.id, part.birth, part.arm) for part in parts)


@pytest.mark.usefixtures("half_are_controls")
@pytest.mark.parametrize("restarts", [False, True], ids=["one-proxy", "after-a-restart"])
def test_sessions_with_the_same_opening_split_between_the_arms_and_stay_there(
    restarts, replicas, provider
):
    url = replicas.start()
    agents = [ChatAgent(url) for _ in range(24)]
    for agent in agents:
        provider.script = [wants("find_order")]
        agent.say("hi")
    before = [prompt.declared for prompt in provider.prompts[::2]]
    url = replicas.start() if restarts else url
    for agent in agents:
        agent.url = url
        agent.say("thanks")
    assert [prompt.declared for prompt in provider.prompts[-24:]] == before
    assert 0 < before.count(NAMES) < 24
    if not restarts:
        assert list(sessions_in(replicas.recorded()).values()) == [2] * 24


@pytest.mark.parametrize("kind", [ChatAgent, GeminiAgent])
def test_sessions_in_which_every_word_is_the_same_are_still_counted_apart(kind, url, replicas):
    agents = [kind(url) for _ in range(3)]
    for text in ("hi", "thanks"):
        for agent in agents:
            agent.say(text)
    assert list(sessions_in(replicas.recorded()).values()) == [2, 2, 2]


def test_a_clients_retry_is_the_same_session_and_no_failure(url, provider, replicas):
    provider.script = [429]
    agent = ChatAgent(url)
    with pytest.raises(Exception, match="Try again"):
        agent.say("hi")
    agent.ask()
    ChatAgent(url).say("hi")
    part, another = replicas.recorded()
    assert (part.failed, len(part.turns[0].usage), part.turns[0].uncounted) == (False, 1, 0)
    assert another.id != part.id


def test_a_client_that_rewrites_replies_keeps_its_session(url, provider, replicas):
    agent = ChatAgent(url)
    for text in ("where is my order", "well?", "thanks"):
        agent.say(text)
        agent.history[-1]["content"] += " (translated)"
    assert list(sessions_in(replicas.recorded()).values()) == [3]


@pytest.mark.parametrize("named", [False, True])
def test_examples_in_the_prompt_are_not_taken_for_one_long_session(named, url, provider, replicas):
    for number in range(3):
        agent = ChatAgent(url, headers={"x-session-id": f"s{number}"} if named else {})
        agent.history = [{"role": "user", "content": "2+2"}, {"role": "assistant", "content": "4"}]
        agent.say(f"question {number}")
    assert [prompt.declared for prompt in provider.prompts[1:]] == [NAMES, NAMES]
    assert len(sessions_in(replicas.recorded())) == 3


def test_a_session_that_began_without_the_proxy_keeps_its_full_list(url, provider, replicas):
    provider.script = [wants("find_order")]
    agent = ChatAgent(provider.url)
    agent.say("where is my order")
    agent.url = url
    agent.say("thanks")
    assert provider.prompts[-1].declared == NAMES
    (part,) = replicas.recorded()
    assert (part.reason, part.pruned) == ("late", False)


def test_a_stored_conversation_gets_the_full_list_from_another_replica(replicas, provider):
    agent = ResumingAgent(replicas.start())
    agent.say("where is my order")
    agent.url = replicas.start()
    agent.say("thanks")
    assert provider.prompts[-1].declared == NAMES


def test_a_tool_found_on_another_replica_is_still_at_hand(replicas, provider):
    provider.script = [wants("track_parcel"), wants("track_parcel"), Reply("Soon.")]
    agent = ChatAgent(replicas.start())
    agent.say("when will it come")
    provider.script = [wants("track_parcel")]
    agent.url = replicas.start()
    agent.say("and now?")
    assert len(provider.prompts) == 5  # it did not have to search again


def test_a_session_is_known_by_the_name_that_its_client_gives(url, replicas):
    ChatAgent(url, headers={"x-session-id": "by-header"}).say("hi")
    claude = MessagesAgent(url)
    claude.options["metadata"] = {"user_id": '{"device_id": "d", "session_id": "by-claude"}'}
    claude.say("hi")
    for _ in range(2):  # one key for all sessions is what keeps a cache warm
        shared = ChatAgent(url)
        shared.options["prompt_cache_key"] = "shop"
        shared.say("hi")
    ids = [part.id for part in replicas.recorded()]
    assert ids[:2] == ["by-header", "by-claude"]
    assert len(set(ids)) == 4


def test_a_second_conversation_under_one_name_has_its_own_menu_in_the_same_arm(url, sidecar):
    for text in ("where is my order", "I am locked out"):
        ChatAgent(url, headers={"x-session-id": "s"}).say(text)
    first, second = sidecar.asked
    assert (first.session, second.root, second.message) == ("s", "s", "I am locked out")


def test_the_reply_names_the_session_so_that_its_outcome_can_be_reported(url, provider, replicas):
    ChatAgent(provider.url).say("hi")
    response = httpx.post(f"{url}/v1/chat/completions", json=provider.heard[0].body)
    assert [response.headers["x-smart-router-session"]] == [p.id for p in replicas.recorded()]


def agents_seen(url, replicas, *agents):
    for number, (instruction, options) in enumerate(agents):
        agent = ChatAgent(url, **options)
        agent.instruction = instruction
        agent.say(f"question {number}")
    return [part.agent for part in replicas.recorded()]


def test_a_time_or_an_id_in_the_instruction_makes_no_new_agent(url, replicas):
    stamps = [
        "2026-03-01T09:30:00Z",
        "Monday, 4 May 2026 at 9:15 PM CEST",
        "Sat Dec 26 10:44:19 PST 2026, 3f2b8c1e-aaaa-4bcd-beef-0123456789ab",
    ]
    agents = [(f"It is now {stamp}. You help customers.", {}) for stamp in stamps]
    assert len(set(agents_seen(url, replicas, *agents))) == 1


def test_agents_differ_by_header_instruction_or_tools(url, replicas):
    names = agents_seen(
        url,
        replicas,
        ("You plan.", {"headers": {"x-agent-name": "planner"}}),
        ("You plan.", {}),
        ("You check.", {}),
        ("You check.", {"names": NAMES[:-1]}),
    )
    assert names[0] == "planner"
    assert len(set(names)) == 4


def test_an_instruction_for_each_user_makes_only_a_few_agents(url, replicas):
    agents = [(f"You help {letter * 3}.", {}) for letter in "abcdefghijklmn"]
    assert len(set(agents_seen(url, replicas, *agents))) == 9


def test_an_agent_that_is_handed_the_conversation_decides_on_the_latest_message(
    url, sidecar, replicas
):
    first = ChatAgent(url)
    first.say("hi")
    second = ChatAgent(url, names=["find_order", "a", "b", "c", "d"])
    second.history = first.history
    second.say("where is my order")
    assert [ask.message for ask in sidecar.asked] == ["hi", "where is my order"]
    parts = replicas.recorded()
    assert (len(sessions_in(parts)), len({part.agent for part in parts})) == (1, 2)


def test_a_control_shows_what_the_router_would_have_missed(url, provider, sidecar, replicas):
    sidecar.split = sidecar.split.model_copy(update={"holdout_fraction": 1})
    provider.script = [Reply("Yes?"), wants("refund_order"), Reply("Ok."), wants("track_parcel")]
    agent = ChatAgent(url)
    for text in ("hi", "please refund_order now", "when will it come"):
        agent.say(text)
    assert all(prompt.declared == NAMES for prompt in provider.prompts)
    assert [(ask.turn, ask.previous, ask.called) for ask in sidecar.top_ups] == [
        (1, "hi", []),
        (2, "please refund_order now", ["refund_order"]),
    ]
    parts = replicas.recorded()
    assert [has_missed(part) for part in parts] == [False, False, True]
    assert parts[0].menu == MENU


@pytest.mark.parametrize(
    ("state", "texts"),
    [
        ({}, ["", ""]),
        ({"historyText": "opening"}, ["hi", ""]),
        ({"historyText": "turns"}, ["hi", "thanks"]),
    ],
)
def test_text_is_recorded_only_as_far_as_it_is_asked_for(state, texts, sidecar, replicas):
    sidecar.state |= state
    agent = ChatAgent(replicas.start())
    agent.say("hi")
    agent.say("thanks")
    assert [part.turns[0].user for part in replicas.recorded()] == texts


def test_nothing_is_asked_or_recorded_while_disabled(sidecar, replicas, provider):
    sidecar.state["mode"] = "disabled"
    ChatAgent(replicas.start(), stream=True).say("hi")
    assert "stream_options" not in provider.heard[0].body
    assert (replicas.recorded(), sidecar.asked) == ([], [])
