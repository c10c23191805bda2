"""What is put back for a known client is put back for no other, and nowhere else."""

import pytest

from smart_router.proxy.clients import ADVICE, caller_of, restored, restored_url, unrestored
from smart_router.proxy.upstreams import BUILT_IN
from smart_router.storage.rollout import SidecarStatus
from smart_router_operator.controller.state import Sighting
from smart_router_operator.doctor.cluster import diagnose
from smart_router_operator.kube.cluster_state import ClusterState
from smart_router_operator.kube.requests import Kind
from tests.controller.pods import run_pod
from tests.controller.world import World

CHAT, RESPONSES = (f"{BUILT_IN['openai']}/{path}" for path in ("chat/completions", "responses"))
AGENTS_SDK = {"user-agent": "Agents/Python 0.30.0", "authorization": "Bearer one"}
LANGCHAIN = {"user-agent": "OpenAI/Python 3.76.1"}
PLAIN_SDK = LANGCHAIN | {"x-stainless-read-timeout": "600"}
LITELLM = LANGCHAIN | {"x-stainless-read-timeout": "600.0", "x-stainless-raw-response": "true"}
ROLE_FIRST = {"stream": True, "messages": [{"role": "user", "content": "hi"}]}
CONTENT_FIRST = {"stream": True, "messages": [{"content": "hi", "role": "user"}]}


@pytest.mark.parametrize(
    ("headers", "url", "body"),
    [
        (AGENTS_SDK, "https://gateway.example/v1/chat/completions", ROLE_FIRST),
        (AGENTS_SDK, "https://eu.api.openai.com/v1/chat/completions", ROLE_FIRST),
        (AGENTS_SDK, RESPONSES, {"prompt_cache_key": "mine"}),
        ({"user-agent": "Agents/Python 0.13.6"}, RESPONSES, {"input": "hi"}),
        (PLAIN_SDK, CHAT, CONTENT_FIRST),
        (LANGCHAIN, CHAT, ROLE_FIRST),
        (LANGCHAIN, CHAT, CONTENT_FIRST | {"stream": False}),
        (LANGCHAIN, CHAT, CONTENT_FIRST | {"stream_options": {"include_usage": False}}),
        (LANGCHAIN, CHAT, {"stream": True, "messages": [7, {}]}),
    ],
)
def test_a_request_that_lacks_nothing_is_left_alone(headers, url, body):
    assert restored(headers, url, body) is body


def test_the_agents_own_settings_stay():
    own = {"store": False, "max_tokens": 9, "prediction": {}, "stream_options": {}}
    assert restored(AGENTS_SDK, CHAT, ROLE_FIRST | own).items() >= own.items()


def test_langchain_is_known_with_a_timeout_of_the_users_too():
    headers = LANGCHAIN | {"x-stainless-read-timeout": "30.0"}
    assert restored(headers, CHAT, CONTENT_FIRST)["stream_options"] == {"include_usage": True}


def test_a_conversation_keeps_one_cache_key_of_its_own():
    def key(*said, headers=AGENTS_SDK):
        body = {"input": [{"role": "user", "content": text} for text in said]}
        return restored(headers, RESPONSES, body)["prompt_cache_key"]

    assert key("a") == key("a", "b") != key("b")
    assert key("a") != key("a", headers=AGENTS_SDK | {"authorization": "Bearer two"})
    named = AGENTS_SDK | {"x-session-id": "7"}
    assert key("a", headers=named) == key("b", headers=named)


@pytest.mark.parametrize(
    ("agent", "model"), [("litellm/1", "gemini-2.5-flash"), ("google-genai", "gemini-3.5-flash")]
)
def test_other_calls_to_gemini_keep_their_version(agent, model):
    url = f"{BUILT_IN['gemini']}/v1beta/models/{model}:generateContent"
    assert restored_url({"user-agent": agent}, url) == url


@pytest.mark.parametrize(
    ("headers", "url", "model", "schema", "event"),
    [
        (LITELLM, CHAT, "gpt-6", {}, "litellm_left_responses"),
        (LITELLM, CHAT, "gpt-5.4", {"anyOf": []}, "litellm_kept_combinators"),
        (LITELLM, CHAT, "gpt-5.4", {}, None),
        (LITELLM, "https://gateway.example/v1/chat/completions", "gpt-5.6", {}, None),
        (PLAIN_SDK | {"x-stainless-raw-response": "true"}, CHAT, "gpt-5.6", {}, None),
    ],
)
def test_advice_goes_only_to_a_client_that_has_changed(headers, url, model, schema, event):
    body = ROLE_FIRST | {"model": model, "tools": [{"function": {"parameters": schema}}]}
    assert unrestored(headers, url, body) == event


@pytest.mark.parametrize(
    ("headers", "body", "given"),
    [
        ({"x-session-id": "s", "x-agent-name": "a"}, {"metadata": {"thread_id": "t"}}, ("s", "a")),
        ({}, {"metadata": {"session_id": 7, "thread_id": "t"}}, ("t", "")),
        (
            {"x-session-id": ""},
            {"user": "u", "prompt_cache_key": "k", "metadata": []},
            ("", ""),
        ),
        ({"session_id": "s" * 999}, {}, ("s" * 256, "")),
    ],
)
def test_a_session_is_named_by_an_id_that_only_it_has(headers, body, given):
    assert caller_of(headers, {}, body)[2:] == (*given, None)


def test_the_status_and_doctor_give_a_sidecars_advice():
    world = World()
    world.holdout(mode="shadow")
    advice = ADVICE["litellm_left_responses"]
    status = SidecarStatus(mode="shadow", client_advice=[advice])
    world.sidecars[run_pod(world, "agent")] = Sighting(status, None)
    world.reconcile()
    assert world.conditions(kind=Kind.HOLDOUT)["ClientChanged"]["message"] == advice
    holdout = world.api.objects[Kind.HOLDOUT, world.app]
    findings = diagnose(ClusterState(world.app, "shop", holdout=holdout))
    assert [each.fix for each in findings if each.code == "client-changed"] == [advice]
