"""Where ADK's own ways meet the rules: compaction, sub-agents, and a proxy in the same pod."""

from urllib.parse import urlsplit

import pytest
from google.adk.apps.app import EventsCompactionConfig
from google.adk.apps.base_events_summarizer import BaseEventsSummarizer
from google.adk.events import Event, EventActions
from google.adk.events.event_actions import EventCompaction
from google.adk.tools.agent_tool import AgentTool
from google.genai import types

from tests.proxy.agents import MENU
from tests.scenarios import rules
from tests.scenarios.rows import on
from tests.scenarios.world import EVERY_TOOL, calls, declared, searches
from tests.support.agents import stamps

adk = on(api="adk", stream=False)


class Summariser(BaseEventsSummarizer):
    runs = 0

    async def maybe_summarize_events(self, *, events):
        self.runs += 1
        summary = EventCompaction(
            start_timestamp=events[0].timestamp,
            end_timestamp=events[-1].timestamp,
            compacted_content=types.ModelContent("Summary so far: the door code is 4417x."),
        )
        return Event(author="user", actions=EventActions(compaction=summary))


@on(api="adk")
@pytest.mark.parametrize(("threshold", "runs"), [(4000, 0), (2000, 1)], ids=["under", "over"])
def test_a_hidden_step_brings_no_compaction_forward(world, model, threshold, runs):
    summariser = Summariser()
    settings = {"token_threshold": threshold, "event_retention_size": 0}
    compaction = EventsCompactionConfig(summarizer=summariser, **settings)
    agent = world.agent(
        instruction="Be brief. " * 1000, app={"events_compaction_config": compaction}
    )
    model.will(searches("track_parcel"))
    agent.say("when will it come")

    hidden, last = (prompt.tokens for prompt in world.prompts)
    assert 2000 < last < 4000 < hidden + last
    assert summariser.runs == runs
    assert [each["prompt"] for each in stamps(agent.events)[-1]["hiddenUsage"]] == [hidden]


def openings(world):
    return [turn.user for turn in world.turns() if turn.user]


@adk
def test_neither_a_summary_nor_a_later_message_is_a_sub_agents_opening(world, model, router):
    world.waive(rules.append_only)
    router.state["history_text"] = "opening"
    every_turn = EventsCompactionConfig(
        summarizer=Summariser(), compaction_interval=1, overlap_size=0
    )
    agent = world.agent(app={"events_compaction_config": every_turn})
    agent.settings = {"sub_agents": [agent.llm_agent("helper")]}
    agent.say("good day")
    agent.settings = {"sub_agents": [agent.llm_agent("helper")]}
    model.will(calls("transfer_to_agent", {"agent_name": "helper"}))
    agent.say("My door code is 4417x.")

    assert [ask.agent for ask in router.routes] == ["shop", "helper"]
    assert declared(world.prompts[-1]) == {*MENU, "transfer_to_agent"}
    assert openings(world) == ["good day"]


@adk
@pytest.mark.parametrize("kind", ["tool", "single_turn"])
def test_a_sub_agents_arguments_are_no_opening(world, model, router, kind):
    world.waive(rules.append_only, rules.every_token_is_told)
    router.state["history_text"] = "opening"
    agent = world.agent()
    if kind == "tool":
        agent.other_tools = [AgentTool(agent.llm_agent("helper"))]
    else:
        agent.settings = {"sub_agents": [agent.llm_agent("helper", mode=kind)]}
    model.will(calls("helper", {"request": "Look up door code 4417x."}))
    agent.say("good day")

    assert [ask.agent for ask in router.routes] == ["shop", "helper"]
    assert openings(world) == ["good day"]


@pytest.fixture
def behind_the_proxy(world, router, monkeypatch):
    """The model's address as the webhook sets it."""
    url = world.proxy()
    monkeypatch.setenv("ANTHROPIC_BASE_URL", url)
    router.state |= {"proxy_port": urlsplit(url).port, "history_text": "opening"}
    return url


@on(api="adk", variants=True)
def test_in_a_pod_with_both_only_the_plugin_routes_and_records(world, router, behind_the_proxy):
    agent = world.agent(url=behind_the_proxy)
    world.move(agent, world.plugin(redact=lambda text: text.replace("4417x", "#")))
    agent.say("My door code is 4417x.")

    assert declared(world.prompts[0]) == set(MENU)
    assert [ask.agent for ask in router.routes] == ["shop"]
    assert [turn.user for turn in world.turns()] == ["My door code is #."]


@on(api="adk", variants=True)
def test_the_proxy_leaves_alone_what_the_plugin_was_told_to_leave(world, router, behind_the_proxy):
    agent = world.agent(url=behind_the_proxy)
    world.move(agent, world.plugin(mode="off"))
    agent.say("My door code is 4417x.")

    assert set(world.prompts[0].declared) == EVERY_TOOL
    assert (router.routes, world.history()) == ([], [])
