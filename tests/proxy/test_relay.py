"""What the proxy does not edit, it passes on as it came. Other proxies have had these faults."""

import asyncio
import base64
import gzip
import json
import logging
import socket
import ssl
import threading
import zlib
from contextlib import contextmanager

import aiohttp
import httpx
import pytest
import trustme
from aiohttp import web

from smart_router.errors import InputError
from smart_router.proxy.upstreams import parse_upstreams, with_built_in
from tests.proxy import wire
from tests.proxy.agents import KEY, MENU, NAMES, SCHEMA, ChatAgent
from tests.proxy.servers import proxying, serving, wants
from tests.support.sidecar import PATIENCE_SECONDS

CHAT = "/v1/chat/completions"
TOOLS = [{"type": "function", "function": {"name": name, "parameters": SCHEMA}} for name in NAMES]
ASK = {"model": "gpt-5.4", "messages": [{"role": "user", "content": "héllo"}], "tools": TOOLS}
STREAM = {"Content-Type": "text/event-stream"}
SAYS_HI = wire.sse({"choices": [{"index": 0, "delta": {"content": "hi"}}]})
CALLING = wire.Chat().plain(wire.Reply(calls=[("find_order", {})]), wire.Prompt([], [], []), ASK)

# A routed session's reply is edited, a control's is only read, and other paths are not even read.
each_treatment = pytest.mark.parametrize("treatment", ["routed", "control", "unread"])


@pytest.fixture(autouse=True)
def _short_wait_for_a_streams_opening(monkeypatch):
    monkeypatch.setattr("smart_router.proxy.exchange._OPENING_SECONDS", 0.5)


@pytest.fixture(scope="module")
def http():
    with httpx.Client(trust_env=False, timeout=PATIENCE_SECONDS) as client:
        client.headers.clear()
        yield client


@pytest.fixture
def through(sidecar):
    @contextmanager
    def through(handler, treatment="routed"):
        """Yields a URL at the proxy that leads to this handler."""
        if treatment == "control":
            sidecar.split = sidecar.split.model_copy(update={"holdout_fraction": 1})
        path = "/v1/other" if treatment == "unread" else CHAT
        with (
            serving(handler) as port,
            proxying({"up": f"http://127.0.0.1:{port}/base"}, sidecar.url) as url,
        ):
            yield f"{url}/up{path}"

    return through


def recording(heard, response=None):
    async def handler(request):
        heard.append((request, await request.content.read()))
        return response() if response else web.json_response({})

    return handler


def pausing(first, go_on, hung_up=None):
    """Sends `first`, or with None not even the headers, and the rest only after `go_on`."""

    async def handler(request):
        await request.read()
        response = web.StreamResponse(headers=STREAM)
        try:
            if first is not None:
                await response.prepare(request)
                await response.write(first)
            while not go_on.is_set():
                await asyncio.sleep(0.01)
        except asyncio.CancelledError:
            hung_up.set()
            raise
        await response.prepare(request)
        await response.write(wire.sse("[DONE]"))
        return response

    return handler


@each_treatment
@pytest.mark.parametrize("first", [SAYS_HI, b": keep-alive\n\n"], ids=["text", "ping"])
def test_a_stream_is_not_buffered(first, treatment, through, http):
    go_on = threading.Event()
    with (
        through(pausing(first, go_on), treatment) as url,
        http.stream("POST", url, json=ASK | {"stream": True}) as response,
    ):
        chunks = response.iter_raw()
        assert next(chunks) == first
        go_on.set()
        assert b"".join(chunks) == wire.sse("[DONE]")


def test_a_ping_passes_while_a_call_of_ours_is_held(through, http):
    call = {"index": 0, "id": "c", "function": {"name": "call_tool", "arguments": "{"}}
    held = wire.sse({"choices": [{"index": 0, "delta": {"tool_calls": [call]}}]})
    with (
        through(pausing(held + b": ping\n\n", threading.Event(), threading.Event())) as url,
        http.stream("POST", url, json=ASK | {"stream": True}) as response,
    ):
        assert next(response.iter_raw()) == b": ping\n\n"


def test_a_model_may_think_for_an_hour_before_its_first_byte(through, http, monkeypatch):
    async def handler(request):
        await request.read()
        loop = asyncio.get_running_loop()  # the proxy's too
        now = loop.time
        monkeypatch.setattr(loop, "time", lambda: now() + 3600)
        await asyncio.sleep(0.05)
        return web.json_response({"late": True})

    with through(handler) as url:
        assert http.post(url, json=ASK).json() == {"late": True}
        monkeypatch.undo()


@each_treatment
@pytest.mark.parametrize("first", [None, SAYS_HI], ids=["before-the-reply", "in-mid-stream"])
def test_a_hang_up_ends_the_upstream_call(first, treatment, through, sidecar):
    arrived, hung_up = threading.Event(), threading.Event()
    waiting = pausing(first, threading.Event(), hung_up)

    async def handler(request):
        await request.read()
        arrived.set()
        return await waiting(request)

    with through(handler, treatment) as url:
        address, body = httpx.URL(url), json.dumps(ASK | {"stream": True})
        with socket.create_connection((address.host, address.port)) as agent:
            head = f"POST {address.path} HTTP/1.1\r\nHost: x\r\nContent-Length: {len(body)}"
            agent.sendall(f"{head}\r\n\r\n{body}".encode())
            assert arrived.wait(PATIENCE_SECONDS)
        assert hung_up.wait(PATIENCE_SECONDS)
    assert [part.cancelled for part in sidecar.parts] == [True] * (treatment != "unread")


@each_treatment
def test_a_stream_that_the_upstream_cuts_does_not_look_whole(treatment, through, http):
    async def handler(request):
        await request.read()
        response = web.StreamResponse(headers=STREAM)
        await response.prepare(request)
        await response.write(SAYS_HI)
        request.transport.close()
        return response

    with through(handler, treatment) as url, pytest.raises(httpx.RemoteProtocolError):
        http.post(url, json=ASK | {"stream": True})


@each_treatment
def test_a_gzipped_reply_is_decompressed_exactly_once(treatment, through, http, sidecar):
    headers = {"Content-Encoding": "gzip", "Content-Type": "application/json"}
    packed = gzip.compress(json.dumps(CALLING).encode())
    with through(
        recording([], lambda: web.Response(body=packed, headers=headers)), treatment
    ) as url:
        response = http.post(url, json=ASK, headers={"Accept-Encoding": "gzip"})
    (call,) = response.json()["choices"][0]["message"]["tool_calls"]
    assert call["function"]["name"] == "find_order"
    assert ("content-encoding" in response.headers) == (treatment != "routed")
    assert len([part for part in sidecar.parts if part.needed]) == (treatment != "unread")


@each_treatment
def test_a_gzipped_stream_is_read_and_passed_on_event_by_event(treatment, through, http, sidecar):
    ask = ASK | {"stream": True, "stream_options": {"include_usage": True}}
    first, *rest = map(wire.sse, wire.Chat().events(CALLING | {"usage": {"prompt_tokens": 9}}, ask))
    go_on = threading.Event()

    async def handler(request):
        await request.read()
        response = web.StreamResponse(headers=STREAM | {"Content-Encoding": "gzip"})
        await response.prepare(request)
        packer = zlib.compressobj(wbits=31)
        await response.write(packer.compress(first) + packer.flush(zlib.Z_SYNC_FLUSH))
        await asyncio.to_thread(go_on.wait)
        await response.write(packer.compress(b"".join(rest)) + packer.flush())
        return response

    with through(handler, treatment) as url, http.stream("POST", url, json=ask) as response:
        chunks = response.iter_bytes()
        assert next(chunks) == first
        go_on.set()
        assert b"".join(chunks).endswith(b"".join(rest[1:]))
    counted = [usage.prompt for part in sidecar.parts for usage in part.turns[0].usage]
    assert counted == [9] * (treatment != "unread")


@pytest.mark.parametrize(
    ("treatment", "accepted", "asked"),
    [
        ("routed", "gzip, deflate, br, zstd", "gzip, deflate"),
        ("control", "br", "identity"),
        ("routed", None, None),
        ("unread", "br, zstd", "br, zstd"),
    ],
)
def test_a_reply_that_we_read_is_asked_for_in_an_encoding_that_we_know(
    treatment, accepted, asked, through, http
):
    heard = []
    with through(recording(heard), treatment) as url:
        http.post(url, json=ASK, headers={"Accept-Encoding": accepted} if accepted else {})
    assert heard[0][0].headers.get("Accept-Encoding") == asked


SPACED = json.dumps(ASK, indent=3, ensure_ascii=False).encode()


@pytest.mark.parametrize(
    ("body", "headers"),
    [
        pytest.param(b"\x28\xb5\x2f\xfd zstd", {"Content-Encoding": "zstd"}, id="zstd"),
        pytest.param(gzip.compress(SPACED, mtime=0), {"Content-Encoding": "gzip"}, id="gzip"),
        pytest.param(SPACED, {"Authorization": "AWS4-HMAC-SHA256 Signature=0"}, id="signed"),
        pytest.param(SPACED, {"x-smart-router": "plugin"}, id="routed-by-the-plugin"),
        pytest.param(SPACED[:-9], {}, id="not-json"),
        pytest.param(b"[1]", {}, id="not-an-object"),
        pytest.param(b"[" * 100_000, {}, id="too-deep"),
        pytest.param(json.dumps(ASK | {"messages": 3}).encode(), {}, id="no-messages"),
        pytest.param(json.dumps(ASK | {"tools": [{"function": 3}]}).encode(), {}, id="bad-tools"),
        pytest.param(json.dumps(ASK | {"n": 2}).encode(), {}, id="several-choices"),
    ],
)
def test_a_body_that_is_not_ours_to_edit_arrives_byte_for_byte(
    body, headers, through, http, sidecar
):
    heard = []
    with through(recording(heard)) as url:
        assert http.post(url, content=body, headers=headers).status_code == 200
    assert heard[0][1] == body
    assert "x-smart-router" not in heard[0][0].headers
    assert (sidecar.asked, sidecar.counts.get("proxy_fault")) == ([], None)


@pytest.mark.parametrize(
    ("path", "body"),
    [
        (
            "/v1/messages",
            {
                "messages": ASK["messages"],
                "tools": [{"name": "a"}, {"name": "b", "defer_loading": 1}],
            },
        ),
        (
            "/v1/responses",
            {"input": "hi", "tools": [{"type": "function", "name": "a"}, {"type": "tool_search"}]},
        ),
        ("/v1beta/models/g:generateContent", {"contents": [], "cachedContent": "cachedContents/1"}),
    ],
    ids=["claudes-search", "openais-search", "explicit-cache"],
)
def test_a_request_keeps_the_providers_own_search_and_cache(path, body, through, http, sidecar):
    heard, raw = [], json.dumps(body, indent=1).encode()
    with through(recording(heard)) as url:
        http.post(url.replace(CHAT, path), content=raw)
    assert (heard[0][1], sidecar.asked) == (raw, [])


@each_treatment
def test_headers_paths_and_errors_come_through_whole(treatment, through, http):
    heard = []
    sent = [("authorization", f"Bearer {KEY}"), ("x-new", "1"), ("x-new", "2"), ("cookie", "a=b")]
    returned = [("retry-after", "7"), ("set-cookie", "a=1"), ("set-cookie", "b=2")]
    refusing = recording(heard, lambda: web.Response(status=429, body=b"slow", headers=returned))
    with through(refusing, treatment) as url:
        response = http.post(f"{url}?key=a%2Fb+c&x", content=SPACED, headers=sent)
    http.cookies.clear()
    request = heard[0][0]
    assert request.raw_path == f"/base/{url.partition('/up/')[2]}?key=a%2Fb+c&x"
    own = ("host", "content-length")
    assert [(k.lower(), v) for k, v in request.headers.items() if k.lower() not in own] == sent
    assert (response.status_code, response.content) == (429, b"slow")
    assert set(returned) <= set(response.headers.multi_items())


@each_treatment
@pytest.mark.parametrize("status", [400, 422, 500])
@pytest.mark.parametrize("chunked", [False, True], ids=["sized", "chunked"])
def test_a_refusal_arrives_whole_and_is_no_failure_of_the_upstream(
    chunked, status, treatment, through, http, sidecar
):
    def refusal():
        response = web.Response(status=status, body=b"The prompt is too long.")
        if chunked:
            response.enable_chunked_encoding()
        return response

    with through(recording([], refusal), treatment) as url:
        responses = [http.post(url, json=ASK) for _ in range(2)]
    assert {(r.status_code, r.text) for r in responses} == {(status, "The prompt is too long.")}
    first, second = (response.extensions["network_stream"] for response in responses)
    assert first is second, "the agent's connection was closed"
    assert "proxy_upstream_failed" not in sidecar.counts


@pytest.mark.parametrize(
    ("body", "told"),
    [(b'{"error": {"message": "Too long."}}', "Too long."), (b"", "provider answered 400")],
    ids=["explained", "empty"],
)
def test_a_refusal_in_mid_stream_is_told_as_an_event(body, told, through, provider):
    provider.script = [
        wire.Reply(text="Let me look.", calls=[("find_tools", {"query": "a parcel"})])
    ]

    async def handler(request):
        if provider.script:
            return await provider(request)
        await request.read()
        return web.Response(status=400, body=body)

    with through(handler) as url, pytest.raises(Exception, match=told):
        ChatAgent(url.removesuffix(CHAT), stream=True).say("hello")


def test_a_pruned_request_keeps_unknown_fields_beta_headers_and_cache_marks(url, provider, http):
    mark = {"cache_control": {"type": "ephemeral", "ttl": "1h"}}
    tools = [{"name": name, "input_schema": SCHEMA, "novel": [1.5, 10**30]} for name in NAMES]
    ask = {
        **{"model": "claude-opus-5-5", "novel": {"a": None, "b": "\ud83d"}, "tools": tools},
        "system": [{"type": "text", "text": "Be kind.", **mark}],
        "messages": [
            {"role": "user", "content": [{"type": "text", "text": "send_invoice", **mark}]}
        ],
    }
    headers = {"anthropic-beta": "one,two", "anthropic-version": "2023-06-01"}
    http.post(f"{url}/v1/messages", content=json.dumps(ask), headers=headers).raise_for_status()
    (heard,) = provider.heard
    assert heard.headers["anthropic-beta"] == "one,two,mid-conversation-tool-changes-2026-07-01"
    assert heard.headers["anthropic-version"] == "2023-06-01"
    assert heard.body["tools"][:2] == tools[:2]
    assert heard.body | {"tools": tools, "messages": heard.body["messages"][:1]} == ask


@pytest.mark.parametrize("stream", [False, True], ids=["plain", "streamed"])
@pytest.mark.parametrize("reply", [{"reason": "shadow"}, {"reason": "control", "arm": "holdout"}])
def test_shadow_and_control_sessions_are_untouched_and_recorded(
    reply, stream, url, provider, sidecar, replicas, http
):
    sidecar.reply |= reply | {"tools": None}
    provider.script = [wants("refund_order")]
    messages = [{"role": "user", "content": "please refund_order"}]
    raw = json.dumps(ASK | {"stream": stream, "messages": messages}, indent=3).encode()
    response = http.post(url + CHAT, content=raw)
    (heard,) = provider.heard
    asking = raw[:-1] + b',"stream_options":{"include_usage":true}}'
    assert heard.raw == (asking if stream else raw)
    events = heard.sent.replace(b', "usage": null', b"").split(b"\n\n")
    uncounted = b"\n\n".join(event for event in events if b"usage" not in event)
    assert response.content == (uncounted if stream else heard.sent)
    (part,) = replicas.recorded()
    assert (part.pruned, part.menu, part.turns[0].handed) == (False, MENU, ["refund_order"])
    assert part.turns[0].usage[0].prompt == heard.prompt.tokens


VERTEX = "/v1/projects/p/locations/global/publishers"
CLAUDES_ASK = ASK | {"tools": [{"name": name, "input_schema": SCHEMA} for name in NAMES]}
# Google's API also takes its fields in snake case.
GEMINIS_ASK = {
    "contents": [{"parts": [{"text": "hello"}]}],
    "tools": [{"function_declarations": [{"name": name, "parameters": SCHEMA} for name in NAMES]}],
}


@pytest.mark.parametrize(
    ("path", "body", "routed"),
    [
        ("/openai/deployments/d/chat/completions", ASK, True),
        (f"{VERTEX}/google/models/gemini-3-pro:generateContent", GEMINIS_ASK, True),
        (f"{VERTEX}/anthropic/models/claude-x@1:rawPredict", CLAUDES_ASK, True),
        ("/v1/threads/t/messages", CLAUDES_ASK, False),
    ],
    ids=["Azure", "Gemini on Vertex", "Claude on Vertex", "a thread"],
)
def test_a_model_call_is_known_by_its_path(path, body, routed, through, http):
    with through(recording(heard := [])) as url:
        http.post(url.removesuffix(CHAT) + path, json=body)
    assert (b"find_tools" in heard[0][1]) == routed


@pytest.mark.parametrize("newline", [b"\n", b"\r\n", b"\r"])
@pytest.mark.parametrize("size", [1, 3])
def test_events_are_read_however_their_bytes_arrive(newline, size, through, http, sidecar):
    events = wire.Chat().events(CALLING, {})
    two_lines = 'data: {"choices": [{"index": 0,\ndata:"delta": {"content": "é"}}]}\n\n'.encode()
    stream = b"".join([b": ping\n\n", two_lines, *map(wire.sse, events)]).replace(b"\n", newline)

    async def handler(request):
        await request.read()
        await (response := web.StreamResponse(headers=STREAM)).prepare(request)
        for start in range(0, len(stream), size):
            await response.write(stream[start : start + size])
            await asyncio.sleep(0)
        return response

    with through(handler) as url:
        text = http.post(url, json=ASK | {"stream": True}).text
    assert (text.count("find_order"), text.count("[DONE]")) == (1, 1)
    assert "é" in text or "\\u00e9" in text
    assert sidecar.parts[0].needed == {"find_order"}


def test_other_methods_and_redirects_are_relayed(through, http):
    heard = []
    moved = recording(heard, lambda: web.Response(status=307, headers={"Location": "/elsewhere"}))
    with through(moved) as url:
        statuses = [http.request(method, url).status_code for method in ("GET", "DELETE", "HEAD")]
    assert statuses == [307] * 3
    assert [(request.method, body) for request, body in heard] == [
        (method, b"") for method in ("GET", "DELETE", "HEAD")
    ]


def test_a_body_of_unknown_length_is_routed(url, provider, http):
    http.post(
        url + CHAT, content=iter([SPACED[:50], SPACED[50:]]), headers={"Expect": "100-continue"}
    )
    assert provider.prompts[0].declared[:3] == [*MENU, "call_tool"]


def test_half_an_emoji_does_not_keep_a_session_from_being_routed(url, provider, http):
    messages = [{"role": "user", "content": "hello \ud83d"}]
    http.post(url + CHAT, content=json.dumps(ASK | {"messages": messages}))
    assert provider.prompts[0].declared[:3] == [*MENU, "call_tool"]


def test_an_upload_address_leads_back_through_the_proxy(through, http):
    async def handler(request):
        address = f"http://{request.host}/base/upload/v1beta/files?upload_id=7"
        return web.Response(headers={"X-Goog-Upload-URL": address})

    with through(handler, "unread") as url:
        given = http.post(url).headers["x-goog-upload-url"]
    assert given == url.replace("/v1/other", "/upload/v1beta/files?upload_id=7")


async def test_a_websocket_is_relayed(through):
    async def handler(request):
        socket = web.WebSocketResponse(protocols=["realtime"])
        await socket.prepare(request)
        await socket.send_str(f"{request.headers['Authorization']} {await socket.receive_str()}")
        await socket.close(code=4001, message=b"bye")
        return socket

    with through(handler, "unread") as url:
        async with (
            aiohttp.ClientSession(headers={"Authorization": KEY}) as client,
            client.ws_connect(url, protocols=["realtime"]) as socket,
        ):
            await socket.send_str("héllo")
            assert (socket.protocol, await socket.receive_str()) == ("realtime", f"{KEY} héllo")
            assert (await socket.receive())[1:] == (4001, "bye")


def test_an_unknown_name_is_a_404_that_lists_the_known_ones(url, http):
    response = http.post(url.replace("/model", "/modle") + CHAT, json=ASK)
    assert response.status_code == 404
    assert "/model/" in response.json()["error"]["message"]


def test_a_dead_upstream_is_a_502_and_no_key_is_told_or_kept(sidecar, http, caplog):
    caplog.set_level(logging.DEBUG, "smart_router")
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        with proxying({"up": f"http://127.0.0.1:{unused.getsockname()[1]}"}, sidecar.url) as url:
            response = http.post(f"{url}/up{CHAT}?key={KEY}", json=ASK, headers={"x-api-key": KEY})
    assert response.status_code == 502
    assert "the upstream up failed" in response.text
    assert "the upstream up failed" in caplog.text
    assert [part.failed for part in sidecar.parts] == [True]
    assert KEY not in f"{response.text}{caplog.text}{sidecar.parts}{sidecar.asked}"


@pytest.mark.parametrize(
    ("variable", "no_proxy", "goes_through"),
    [
        ("HTTP_PROXY", "", True),
        ("all_proxy", "example.invalid,10.0.0.0/8", True),
        ("HTTPS_PROXY", "", False),
        ("HTTP_PROXY", "localhost, 127.0.0.1", False),
        ("HTTP_PROXY", "127.0.0.0/8", False),
        ("HTTP_PROXY", "*", False),
    ],
)
def test_the_agents_http_proxy_is_used(
    variable, no_proxy, goes_through, through, http, monkeypatch
):
    direct, proxied = [], []
    with serving(recording(proxied)) as port:
        monkeypatch.setenv(variable, f"http://ann:secret@127.0.0.1:{port}")
        monkeypatch.setenv("NO_PROXY", no_proxy)
        with through(recording(direct)) as url:
            http.post(url, json=ASK).raise_for_status()
    assert (len(proxied), len(direct)) == (goes_through, not goes_through)
    for request, _ in proxied:
        assert base64.b64decode(request.headers["Proxy-Authorization"].split()[1]) == b"ann:secret"


@pytest.mark.parametrize(
    "variable",
    ["SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "NODE_EXTRA_CA_CERTS", None],
)
def test_only_the_agents_own_ca_is_trusted(variable, sidecar, http, monkeypatch, tmp_path):
    authority, context = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    if variable:
        monkeypatch.setenv(variable, str(tmp_path / "ca.pem"))
    with (
        serving(recording([]), context) as port,
        proxying({"up": f"https://127.0.0.1:{port}"}, sidecar.url) as url,
    ):
        assert http.get(f"{url}/up/v1/models").status_code == (200 if variable else 502)


def test_upstreams_replace_and_add_to_the_built_in_ones():
    upstreams = parse_upstreams(
        with_built_in(["openai=http://gateway:4000/v1/", "vertex=https://v.test"])
    )
    assert upstreams["openai"] == "http://gateway:4000/v1"
    assert upstreams.keys() == {"openai", "anthropic", "gemini", "vertex"}


@pytest.mark.parametrize(
    "pairs",
    [
        ["http://u:secret@host"],
        ["a/b=http://host"],
        ["a=host:8000"],
        ["a=http://host:port"],
        ["a=http://host?key=secret"],
        ["a=http://one", "a=http://u:secret@two"],
    ],
)
def test_a_bad_upstream_is_refused_without_being_repeated(pairs):
    with pytest.raises(InputError, match="upstream") as refusal:
        parse_upstreams(pairs)
    assert "secret" not in str(refusal.value)
