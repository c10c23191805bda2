"""The proxy reaches an upstream as the agent's own client would have."""

import socket
import time

import httpx
import openai
import pytest
from aiohttp import web

from smart_router.proxy import outbound
from smart_router.proxy.upstreams import BUILT_IN, joined
from tests.proxy.servers import proxying, serving
from tests.support.scripted_sidecar import ScriptedSidecar

OPENAI, ANTHROPIC, GEMINI = BUILT_IN.values()
GATEWAY = "http://gateway.example"


@pytest.mark.parametrize(
    ("name", "bases", "paths", "url"),
    [
        (
            "openai",
            [OPENAI, OPENAI.removesuffix("/v1")],
            ["/responses", "/v1/responses"],
            f"{OPENAI}/responses",
        ),
        (
            "anthropic",
            [ANTHROPIC, f"{ANTHROPIC}/v1"],
            ["/messages", "/v1/messages"],
            f"{ANTHROPIC}/v1/messages",
        ),
        (
            "anthropic-2",
            [GATEWAY, f"{GATEWAY}/v1"],
            ["/messages/count_tokens", "/v1/messages/count_tokens"],
            f"{GATEWAY}/v1/messages/count_tokens",
        ),
        (
            "gemini",
            [GEMINI, f"{GEMINI}/v1beta"],
            ["/models/m:generateContent", "/v1beta/models/m:generateContent"],
            f"{GEMINI}/v1beta/models/m:generateContent",
        ),
    ],
)
def test_both_spellings_of_a_path_reach_the_same_address(name, bases, paths, url):
    assert {joined(name, base, path) for base in bases for path in paths} == {url}


@pytest.mark.parametrize(
    ("name", "base", "path"),
    [
        ("openai", GATEWAY, "/chat/completions"),
        ("openai", f"{GATEWAY}/v1", "/v1beta/models"),
        ("anthropic", ANTHROPIC, "/api/hello"),
        ("anthropic", f"{GATEWAY}/claude", "/messages"),
        ("gemini", GEMINI, "/upload/v1beta/files"),
        ("gemini", GEMINI, "/v1/models"),
        ("local", GATEWAY, "/models"),
    ],
)
def test_any_other_path_keeps_its_spelling(name, base, path):
    assert joined(name, base, path) == base + path


def test_an_idle_connection_is_dropped_upstream_and_kept_for_the_agent(monkeypatch):
    assert openai.DEFAULT_CONNECTION_LIMITS.keepalive_expiry > outbound.IDLE_SECONDS
    monkeypatch.setattr(outbound, "IDLE_SECONDS", 0.05)
    monkeypatch.setenv("no_proxy", "*")

    async def tells_the_callers_port(request):
        return web.json_response(request.transport.get_extra_info("peername")[1])

    def ports():
        reply = http.get(f"{url}/up/models")
        return reply.extensions["network_stream"].get_extra_info("client_addr"), reply.json()

    with (
        ScriptedSidecar([]) as sidecar,
        serving(tells_the_callers_port) as port,
        proxying({"up": f"http://127.0.0.1:{port}"}, sidecar.url) as url,
        httpx.Client(limits=httpx.Limits(keepalive_expiry=None)) as http,
    ):
        agents, ours = ports()
        time.sleep(0.1)
        agents_later, ours_later = ports()
    assert agents_later == agents
    assert ours_later != ours


def test_a_silent_connection_is_probed_within_a_minute():
    with outbound._probing_socket((socket.AF_INET, socket.SOCK_STREAM, 0, "", ())) as probing:
        assert probing.getsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE)
        assert probing.getsockopt(socket.IPPROTO_TCP, socket.TCP_KEEPINTVL) <= 60
