"""Calls that are not plain functions, and streams as other servers send them."""

import json
import re

import httpx
import pytest

from tests.proxy.agents import NAMES
from tests.proxy.servers import wants
from tests.proxy.wire import Reply
from tests.scenarios.rows import on
from tests.scenarios.rules import nothing_of_ours_is_seen
from tests.scenarios.world import ORDER, calls, next_request, searches

STREAMS = {
    "chat": "/v1/chat/completions",
    "responses": "/v1/responses",
    "gemini": "/v1beta/models/gemini-3.5-flash:streamGenerateContent?alt=sse",
}
SCRIPT = {"name": "run_script", "input": "ls"}


def added(row, piece):
    """Puts something of the API's own before a reply's calls."""

    def edit(whole):
        if row.api == "chat":
            whole["choices"][0]["message"]["tool_calls"].insert(0, piece)
        elif row.api == "responses":
            whole["output"].insert(1, piece)
        elif row.api == "messages":
            whole["content"][-1:-1] = piece
        else:
            whole["candidates"][0]["content"]["parts"].insert(0, piece)

    return edit


@on(api=("chat", "responses"))
def test_a_free_form_call_beside_a_search_reaches_the_agent_once(world, model, row):
    if row.api == "chat":
        tool = {"type": "custom", "custom": {"name": "run_script"}}
        call = {"id": "call_free", "type": "custom", "custom": SCRIPT}
    else:
        tool = {"type": "custom", "name": "run_script"}
        call = {"type": "custom_tool_call", "id": "ctc_1", "call_id": "call_free", **SCRIPT}
    model.will(searches("track_parcel", edit=added(row, call)), wants("track_parcel"))
    agent = world.agent(other_tools=[tool])
    agent.say("when will it come")

    assert agent.ran == [("run_script", "ls"), ("track_parcel", ORDER)]


@on(api="responses", stored=False, variants=True)
@pytest.mark.parametrize("name", ["call_tool", "find_tools", "refund_order"])
def test_a_namespaced_call_is_the_agents_own_whatever_its_name(world, model, name):
    world.waive(nothing_of_ours_is_seen)
    inner = {"type": "function", "name": name, "parameters": {"type": "object"}}
    space = {"type": "namespace", "name": "partner", "description": "Theirs.", "tools": [inner]}
    arguments = {"name": "cancel_order", "arguments": ORDER}
    model.will(calls(name, arguments, edit=lambda w: w["output"][-1].update(namespace="partner")))
    agent = world.agent(other_tools=[space])
    agent.say("where is my order")

    assert agent.ran == [(f"partner.{name}", arguments)]
    (made,) = [item for item in model.heard[-1].body["input"] if "arguments" in item]
    assert (made["namespace"], made["name"]) == ("partner", name)
    assert not world.history()[0].missed


@on(api="messages")
def test_a_call_to_a_member_of_a_toolset_is_the_agents_own_whatever_its_name(world, model):
    world.waive(nothing_of_ours_is_seen)
    model.will(calls("find_tools", edit=lambda w: w["content"][-1].update(toolset_name="browser")))
    agent = world.agent()
    agent.say("where is my order")

    assert agent.ran == [("find_tools", ORDER)]


PROVIDERS_OWN = {
    "responses": (
        {"type": "web_search"},
        {"type": "web_search_call", "id": "ws_1", "status": "completed"}
        | {"action": {"type": "search", "query": "strike"}},
    ),
    "messages": (
        {"type": "web_search_20250305", "name": "web_search"},
        [
            {"type": "server_tool_use", "id": "srvtoolu_1", "name": "web_search"}
            | {"input": {"query": "strike"}},
            {"type": "web_search_tool_result", "tool_use_id": "srvtoolu_1", "content": []},
        ],
    ),
    "gemini": (
        {"code_execution": {}},
        {"executableCode": {"language": "PYTHON", "code": "strike"}},
    ),
}


@on(api=tuple(PROVIDERS_OWN))
def test_a_call_that_the_provider_ran_beside_a_search_reaches_the_agent_once(world, model, row):
    tool, call = PROVIDERS_OWN[row.api]
    model.will(searches("track_parcel", edit=added(row, call)), wants("track_parcel"))
    agent = world.agent(other_tools=[tool])
    agent.say("when will it come")
    agent.say("thanks")

    assert agent.ran == [("track_parcel", ORDER)]
    assert repr(agent.history).count("strike") == 1
    assert world.prompts[-1].text.count("strike") == 1


def _names_come_late(events):
    for event in events:
        choices = event["choices"] if isinstance(event, dict) else []
        delta = choices[0]["delta"] if choices else {}
        for call in delta.get("tool_calls", []):
            if name := call["function"].pop("name", None):
                yield json.loads(json.dumps(event))
                delta["tool_calls"] = [{"index": call["index"], "function": {"name": name}}]
        yield event


def _only_whole_items_have_names(events):
    for event in events:
        if event["type"] == "response.output_item.added" and "name" in event["item"]:
            event["item"]["name"] = ""
        yield event


@on(api=("chat", "responses"), native=False, stream=True)
def test_a_name_that_comes_late_in_a_stream_is_still_read(world, model, row):
    model.restream = _names_come_late if row.api == "chat" else _only_whole_items_have_names
    model.will(wants("track_parcel"), wants("track_parcel", "find_order"))
    agent = world.agent()

    assert agent.say("when will it come") == "Done."
    assert agent.ran == [("track_parcel", ORDER), ("find_order", ORDER)]


@on(proxied=True)
def test_a_field_that_we_do_not_know_survives_a_hidden_step(world, model, row):
    def edit(whole):
        holder = {
            "chat": lambda: whole["choices"][0]["message"],
            "responses": lambda: whole["output"][-1],
            "messages": lambda: whole["content"][-1],
            "gemini": lambda: whole["candidates"][0]["content"]["parts"][-1],
        }
        holder[row.api]()["reasoning_details"] = [{"index": 0, "data": "c2VhbGVk"}]

    model.will(searches("track_parcel", edit=edit))
    agent = world.agent()
    agent.say("when will it come")
    agent.say("thanks")

    assert ["c2VhbGVk" in prompt.text for prompt in world.prompts] == [False, True, True]


@on(api=("chat", "responses", "messages"), stream=False)
@pytest.mark.parametrize("length", [29, 36, 40, 60])
def test_a_calls_id_stays_within_the_providers_limits(world, model, row, length):
    issued = ("toolu_" if row.api == "messages" else "call_").ljust(length, "x")

    def edit(whole):
        if row.api == "chat":
            whole["choices"][0]["message"]["tool_calls"][0]["id"] = issued
        elif row.api == "responses":
            whole["output"][-1]["call_id"] = issued
        else:
            whole["content"][-1]["id"] = issued

    model.will(lambda prompt: Reply(calls=wants("refund_order")(prompt).calls, edit=edit))
    agent = world.agent()
    agent.say("a refund please")

    (shown,) = agent.call_ids
    assert len(shown) <= (40 if length <= 40 else 64)
    assert world.prompts[-1].text.count(f'"{issued}"') == 2


def _calls_count_from_one(events):
    for event in events:
        for choice in event["choices"] if isinstance(event, dict) else []:
            for call in choice["delta"].get("tool_calls", []):
                call["index"] += 1
        yield event


@on(api="chat", stream=True)
def test_calls_keep_apart_in_a_stream_that_counts_them_from_one(world, model):
    model.restream = _calls_count_from_one
    model.will(wants("find_order", "refund_order"))
    agent = world.agent()
    agent.add_user("a refund please")
    body, headers = next_request(world, agent)
    model.asker = None, NAMES
    lines = httpx.post(f"{agent.url}/v1/chat/completions", json=body, headers=headers).iter_lines()

    choices = [c for x in lines if x.startswith("data: {") for c in json.loads(x[5:])["choices"]]
    pieces = [piece for choice in choices for piece in choice["delta"].get("tool_calls", [])]
    names = {piece["index"]: piece["function"]["name"] for piece in pieces if "id" in piece}
    assert names == {1: "find_order", 2: "refund_order"}


@on(proxied=True, stream=True)
def test_a_stream_is_read_whatever_its_content_type(world, model):
    model.stream_type = "text/plain"
    model.will(wants("track_parcel"), wants("track_parcel"))
    agent = world.agent()
    agent.say("when will it come")

    assert agent.ran == [("track_parcel", ORDER)]


@on(api="chat", stream=True)
def test_thinking_that_is_streamed_in_pieces_is_whole_in_a_hidden_step(world, model):
    def with_thinking(events):
        first = next(events)
        for piece in [{"thinking": "Let me "}, {"thinking": "see."}, {"signature": "c2ln"}]:
            delta = {"role": "assistant", "thinking_blocks": [{"type": "thinking"} | piece]}
            yield first | {"choices": [{"index": 0, "delta": delta}]}
        model.restream = lambda events: events
        yield from events

    model.restream = with_thinking
    model.will(searches("track_parcel"))
    world.agent().say("when will it come")

    whole = {"type": "thinking", "thinking": "Let me see.", "signature": "c2ln"}
    assert model.heard[1].body["messages"][-2]["thinking_blocks"] == [whole]


@on(api="messages")
def test_an_empty_text_is_left_out_of_a_hidden_step(world, model, row):
    model.refuses = lambda body: '"text": ""' in json.dumps(body) and "text must be non-empty"
    model.will(searches("track_parcel", edit=added(row, [{"type": "text", "text": ""}])))
    assert world.agent().say("when will it come") == "Done."


def _ending_in_every_chunk(events):
    """As Gemini's server may, on either of its APIs."""
    events = list(events)
    last = next(each for each in reversed(events) if isinstance(each, dict))
    for event in events:
        if "candidates" in last:
            event["candidates"][0]["finishReason"] = "STOP"
            event["usageMetadata"] = last["usageMetadata"]
        elif event != "[DONE]":
            event["usage"] = last["usage"]
            for choice in event["choices"]:
                choice["finish_reason"] = choice["finish_reason"] or "stop"
    return events


@on(api=("chat", "gemini"), stream=True)
@pytest.mark.parametrize("arm", ["routed", "holdout"])
def test_a_stream_that_ends_in_every_chunk_is_read_to_its_last(world, model, router, arm):
    model.restream, router.arm = _ending_in_every_chunk, arm
    searching = [wants("track_parcel", text="Let me look.")] if arm == "routed" else []
    model.will(*searching, wants("find_order", "track_parcel", text="Here."))
    agent = world.agent(ends_once=False)
    agent.say("when will it come")

    assert agent.ran == [("find_order", ORDER), ("track_parcel", ORDER)]
    assert [call.name for call in world.turns()[0].calls] == ["find_order", "track_parcel"]


@on(api="chat", stream=True)
@pytest.mark.parametrize("arm", ["routed", "holdout"])
def test_a_client_that_hangs_up_at_the_finish_reason_has_had_a_whole_turn(
    world, model, router, arm
):
    agent, router.arm = world.agent(), arm
    agent.add_user("good day")
    body, headers = next_request(world, agent)
    model.asker, model.pause = (None, NAMES), 0.05
    with httpx.stream("POST", agent.url + STREAMS["chat"], json=body, headers=headers) as reply:
        next(line for line in reply.iter_lines() if '"stop"' in line)

    (part,) = world.history()
    assert (part.cancelled, len(part.turns[0].usage)) == (False, 1)


def _counted_under_a_key_of_its_own(event):
    counts = event != "[DONE]" and event.pop("usage", None)
    return [event | {"x_groq": {"usage": counts}} if counts else event]


def _repeating_the_reply(event):
    for choice in event["choices"] if event != "[DONE]" else []:
        choice["message"] = choice["delta"]
    return [event]


def _ending_as_done(event):
    return [event | {"type": event["type"].replace("response.completed", "response.done")}]


def _naming_items_by_id_alone(event):
    return [{key: value for key, value in event.items() if key != "output_index"}]


def _closing_without_numbers(event):
    closing = [{"usageMetadata": {"trafficType": "ON_DEMAND"}}]
    return [event, *(closing if "usageMetadata" in event else [])]


HABITS = {
    "chat": (_counted_under_a_key_of_its_own, _repeating_the_reply),
    "responses": (_ending_as_done, _naming_items_by_id_alone),
    "gemini": (_closing_without_numbers,),
}


@on(api=tuple(HABITS), native=False, stream=True)
def test_a_stream_in_a_servers_own_form_hides_our_calls_and_tells_their_tokens(world, model, row):
    for habit in HABITS[row.api]:
        agent = world.agent()
        agent.add_user(f"when will it come, {habit.__name__}")
        body, headers = next_request(world, agent)
        model.restream = lambda events, habit=habit: (e for each in events for e in habit(each))
        model.will(wants("track_parcel"), wants("track_parcel"))
        model.asker = None, NAMES
        told = httpx.post(agent.url + STREAMS[row.api], json=body, headers=headers).text

        assert not re.search("find_tools|call_tool", told), habit
        assert re.search(r'"name": ?"track_parcel"', told), habit
        counts = re.findall(r'"(?:prompt_tokens|input_tokens|\w*romptTokenCount)": ?(\d+)', told)
        billed = sum(prompt.tokens for prompt in world.prompts[-2:])
        assert sum(map(int, counts)) == billed, habit
