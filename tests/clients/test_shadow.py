"""Each real client runs twice: direct, and with the variables that the webhook sets.

The provider must get the same requests, and the agent the same reply.
"""

import json
import re
from itertools import takewhile

import pytest

from smart_router.proxy.clients import caller_of
from tests.clients.running import CLAUDE_CODE, AgentError
from tests.proxy.wire import Reply
from tests.support.sidecar import eventually, running_sidecar

GATEWAY = {"LANGSMITH_GATEWAY": "true", "LANGSMITH_API_KEY": "not-a-real-key"}
# These describe the connection or the body's encoding, and no provider acts on them.
_OF_THE_TRANSPORT = ("connection", "content-length", "accept-encoding")
_RANDOM = re.compile(r"[0-9a-f]{24,}|[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}|cch=\w+")


@pytest.fixture(scope="module")
def run(providers, running):
    def run(command, env, *replies):
        """What the program printed, and what the provider heard."""
        providers.heard.clear()
        providers.refusals.clear()
        providers.script[:] = replies
        said = running.run(*command, env=env)
        assert providers.refusals == []
        return said, [_comparable(each) for each in providers.heard]

    return run


def _comparable(heard):
    headers = {k.lower(): v for k, v in heard.headers.items() if k.lower() not in _OF_THE_TRANSPORT}
    request = {"path": heard.path, "headers": headers, "body": heard.body}
    return json.loads(_RANDOM.sub("ID", json.dumps(request)))


@pytest.fixture(scope="module")
def sidecar(providers, webhook, run):  # after `run`, whose imports take the longest
    variables = [webhook(**own)[1] for own in ({}, GATEWAY)]
    env = providers.env | {
        "SMART_ROUTER_PROXY_PORT": variables[0]["SMART_ROUTER_PROXY_PORT"],
        "SMART_ROUTER_UPSTREAM": ",".join(each["SMART_ROUTER_UPSTREAM"] for each in variables),
        "SMART_ROUTER_DEADLINE_SECONDS": "60",
    }
    with running_sidecar("--mode", "shadow", "--route-fraction", 1, env=env) as sidecar:
        yield sidecar


@pytest.fixture
def both_ways(run, sidecar, webhook):
    def both_ways(command, *replies, own=None, proxied=True):
        own, before = own or {}, sidecar.metric("proxy_events_total", event="request")
        direct, shadowed = run(command, own, *replies), run(command, webhook(**own)[0], *replies)
        if proxied:
            eventually(lambda: sidecar.metric("proxy_events_total", event="request") > before)
        return direct, shadowed

    return both_ways


@pytest.mark.parametrize(
    "command",
    [
        "on_langchain.py gpt-5.4 stream",
        "on_langchain.py gpt-5.4 stream responses",
        "on_langchain.py claude-sonnet-4-6 stream",
        "on_openai_agents.py chat_completions stream",
        "on_openai_agents.py responses",
        "on_litellm.py gpt-5.4",
        "on_litellm.py anthropic/claude-sonnet-4-6 stream",
        "on_litellm.py gemini/gemini-3.5-flash",
        "on_pydantic_ai.py openai:gpt-5.4",
        "on_pydantic_ai.py anthropic:claude-sonnet-4-6",
        "on_pydantic_ai.py google:gemini-3.5-flash",
        "on_vercel.js gpt-5.4",
        "on_vercel.js claude-sonnet-4-6",
    ],
)
def test_an_agent_and_its_provider_see_no_difference(command, both_ways):
    call = Reply(calls=[("find_order", {"id": "7"})])
    direct, shadowed = both_ways(f"agents/{command}".split(), call)
    assert shadowed == direct
    assert (json.loads(direct[0]), len(direct[1])) == ({"text": "Done.", "tokens": 5}, 2)


def test_a_call_with_no_tools_is_restored_too(both_ways):
    direct, shadowed = both_ways(["agents/on_langchain.py", "gpt-5.4", "stream", "toolless"])
    assert shadowed == direct


@pytest.mark.parametrize(
    "command",
    [
        "on_langchain.py gpt-5.4 stream",
        "on_langchain.py gpt-5.4 stream toolless",
        "on_langchain.py gpt-5.4 stream responses",
        "on_openai_agents.py chat_completions stream",
    ],
)
@pytest.mark.usefixtures("sidecar")
def test_half_a_stream_is_still_an_error(command, run, providers, webhook, monkeypatch):
    def cut_short(events):
        return takewhile(lambda it: not re.search(r"'stop'|response.completed", str(it)), events)

    monkeypatch.setattr(providers, "restream", cut_short)
    for env, error in (
        ({}, "finish|response.completed"),
        (webhook()[0], "incomplete chunked read"),
    ):
        with pytest.raises(AgentError, match=error):
            run(f"agents/{command}".split(), env)


@pytest.mark.parametrize("model", ["gpt-5.4", "claude-sonnet-4-6"])
def test_langchain_stays_on_its_gateway(model, both_ways):
    direct, shadowed = both_ways(["agents/on_langchain.py", model, "stream"], own=GATEWAY)
    assert shadowed == direct
    assert direct[1][0]["headers"]["host"] == "gateway.smith.langchain.com"


def test_langchain_keeps_its_own_http_proxy(both_ways, providers):
    own = {"OPENAI_PROXY": providers.env["HTTPS_PROXY"]}
    direct, shadowed = both_ways(["agents/on_langchain.py", "gpt-5.4"], own=own, proxied=False)
    assert shadowed == direct


def test_litellm_is_told_what_keeps_it_on_responses_and_that_works(both_ways, sidecar):
    assert sidecar.status()["clientAdvice"] == []
    direct, changed = both_ways(["agents/on_litellm.py", "gpt-5.6"])
    assert [each[1][0]["path"] for each in (direct, changed)] == [
        "/v1/responses",
        "/v1/chat/completions",
    ]
    (advice,) = eventually(lambda: sidecar.status()["clientAdvice"])
    model = re.search(r"\S+/MODEL", advice)[0].replace("MODEL", "gpt-5.6")
    assert both_ways(["agents/on_litellm.py", model])[1] == direct


def test_claude_code_keeps_its_tool_search_its_cache_and_its_betas(both_ways):
    runs = both_ways([CLAUDE_CODE, "--print", "Where is order 7?", "--model", "claude-sonnet-4-6"])
    for _, (request,) in runs:
        # The two things that it still does otherwise. Neither is part of the prompt.
        betas = request["headers"]["anthropic-beta"]
        request["headers"]["anthropic-beta"] = re.sub("cyber-verification-status[^,]*,", "", betas)
        user = request["body"]["metadata"]
        user["user_id"] = user["user_id"].replace(',"cc_entrypoint":"sdk-cli"', "")
    assert runs[1] == runs[0]


def test_claude_code_names_its_sessions_and_its_sub_agents(run, providers):
    delegate = ("Agent", {"description": "Look", "prompt": "Look.", "subagent_type": "Explore"})
    command = [CLAUDE_CODE, "--print", "Look around.", "--model", "claude-sonnet-4-6"]
    run(command, {}, Reply(calls=[delegate]))
    seen = {caller_of(each.headers, {}, each.body) for each in providers.heard}
    sub_agent, main = sorted(seen, key=lambda each: each.agent)
    sent = providers.heard[0].headers["x-claude-code-session-id"]
    assert (main.session, main.agent, main.root) == (sent, "claude-code", None)
    assert (sub_agent.agent, sub_agent.root) == ("Explore", main.session)
