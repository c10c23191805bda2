"""The example's agents on a real Runner, against the scripted model."""

import inspect
from itertools import islice
from typing import get_args

import pytest

from smart_router import SmartRouterPlugin, load_config
from smart_router_operator.demo.scenarios import (
    MIXES,
    REQUESTS,
    conversations,
    recognise,
)
from smart_router_operator.demo.support import backend, ids
from smart_router_operator.demo.support.agent import (
    build_agent,
    model_from_environment,
    root_agent,
    scripted_gemini,
)
from smart_router_operator.demo.support.chat import Question, ask, build_runner
from smart_router_operator.demo.traffic import FULL_LISTS

FUNCTIONS = [tool.func for agent in (root_agent, *root_agent.sub_agents) for tool in agent.tools]


def unrouted(agent):
    return build_runner(agent, SmartRouterPlugin(load_config(mode="off")))


def sample(mix):
    return list(islice(conversations(mix, seed=7), 3000))


async def test_every_kind_of_session_calls_its_tools_and_is_answered(model):
    kinds = {tuple(one.needed): one for mix in MIXES for one in sample(mix)}
    async with unrouted(build_agent(scripted_gemini(model.url))) as runner:
        for number, conversation in enumerate(kinds.values()):
            for message, request in zip(conversation.messages, conversation.requests, strict=True):
                answer = await ask(runner, Question(session=str(number), message=message))
                assert [t for t in answer.tools if t != "transfer_to_agent"] == request.calls
                assert answer.reply.startswith("Here is where things stand"), message

    assert {(one.agent, one.declarations) for one in model.received()} == set(FULL_LISTS.items())


async def test_a_session_has_the_same_event_ids_in_every_process(model):
    async def event_ids(session):
        ids._numbers.clear()  # as in a new process
        runner = unrouted(build_agent(scripted_gemini(model.url)))
        for _ in range(2):
            await ask(runner, Question(session=session, message="Where is my order O-1001?"))
        stored = await runner.session_service.get_session(
            app_name="support", user_id="customer", session_id=session
        )
        return [event.id for event in stored.events]

    first, again, other = [await event_ids(session) for session in ("a", "a", "b")]

    assert first == again
    assert len({*first, *other}) == 2 * len(first)


async def test_a_session_ends_without_a_tool_that_was_not_declared(model):
    agent = build_agent(scripted_gemini(model.url))
    agent.tools = [tool for tool in agent.tools if tool.name != "track_parcel"]
    async with unrouted(agent) as runner:
        answer = await ask(runner, Question(session="s", message="Where is my order O-1001?"))

    assert answer.tools == ["get_shipment"]
    assert [one.missing for one in model.received()] == [None, "track_parcel"]


@pytest.mark.parametrize(
    ("message", "reply"),
    [
        pytest.param("Please cancel O-9999.", "There is no order_id O-9999", id="mistyped id"),
        pytest.param("¿Qué tal? {order_id} \\1", "I am a script", id="not in the script"),
    ],
)
async def test_what_cannot_be_done_is_explained(model, message, reply):
    async with unrouted(build_agent(scripted_gemini(model.url))) as runner:
        assert reply in (await ask(runner, Question(session="s", message=message))).reply


def test_every_phrasing_is_drawn_and_recognised_as_its_own_request():
    drawn = [
        pair
        for mix in MIXES
        for one in sample(mix)
        for pair in zip(one.messages, one.requests, strict=True)
    ]
    assert {id(request) for _, request in drawn} == {id(one) for one in REQUESTS.values()}
    assert [message for message, request in drawn if recognise(message) is not request] == []


def test_the_shifted_mix_opens_as_usual_and_then_needs_other_tools():
    usual, shifted = sample("usual"), sample("shifted")
    known = {tool for one in usual for tool in one.needed}

    assert {id(one.requests[0]) for one in shifted} <= {id(one.requests[0]) for one in usual}
    assert sum(not known >= set(one.needed) for one in shifted) > len(shifted) / 2


@pytest.mark.parametrize("function", FUNCTIONS, ids=lambda function: function.__name__)
def test_a_tool_runs_and_documents_itself(function):
    tables = backend.TABLES.values()
    backend.claims.add(status="open")
    known = {table.key: row[table.key] for table in tables for row in islice(table, 1)}
    known["city"] = backend.CITIES[0]
    args = {
        name: known.get(name) or next(iter(get_args(one.annotation)), None) or one.annotation()
        for name, one in inspect.signature(function).parameters.items()
    }

    assert function(**args)
    assert all(f"{name}:" in function.__doc__ for name in [*args, "Returns"])


def test_only_a_key_leads_to_the_real_gemini(monkeypatch):
    monkeypatch.setenv("GOOGLE_GENAI_USE_VERTEXAI", "true")
    monkeypatch.setenv("SCRIPTED_MODEL_URL", "http://127.0.0.1:1")
    assert model_from_environment().base_url == "http://127.0.0.1:1"

    monkeypatch.setenv("GEMINI_API_KEY", "fake")
    real = model_from_environment()
    assert real.base_url is None
    assert not real.api_client.vertexai
