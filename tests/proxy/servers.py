"""The provider, the sidecar and the proxy, each on a loopback port in this process."""

import asyncio
import json
import re
import socket
import threading
import time
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache

from aiohttp import web

from smart_router.protocol import RouteRequest, TopUpRequest
from smart_router.proxy.process import serve
from smart_router.session.arms import Split
from smart_router.session.key import root_key
from tests.proxy import wire
from tests.proxy.wire import Prompt, Reply
from tests.support.model_server import as_json
from tests.support.scripted_sidecar import ScriptedSidecar


@cache
def _loop():
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, daemon=True).start()
    return loop


def _run(work):
    return asyncio.run_coroutine_threadsafe(work, _loop())


@contextmanager
def serving(handler, ssl=None):
    """Yields the port of a server that reads nothing for its handler."""

    async def start():
        server = web.Server(handler, handler_cancellation=True, auto_decompress=False)
        runner = web.ServerRunner(server, shutdown_timeout=0.1)
        await runner.setup()
        await web.SockSite(runner, listener, ssl_context=ssl, backlog=1024).start()
        return runner

    listener = socket.create_server(("127.0.0.1", 0))
    runner = _run(start()).result()
    try:
        yield listener.getsockname()[1]
    finally:
        _run(runner.cleanup()).result()


@contextmanager
def proxying(upstreams, sidecar_url):
    """Yields the proxy's URL. On leaving, it has sent all its history."""
    listener, stopping = socket.create_server(("127.0.0.1", 0)), asyncio.Event()
    url = f"http://127.0.0.1:{listener.getsockname()[1]}"
    running = _run(serve(listener, upstreams, sidecar_url, stopping, idle_seconds=0.001))
    try:
        yield url
    finally:
        _loop().call_soon_threadsafe(stopping.set)
        running.result()


@dataclass
class Heard:
    path: str
    headers: dict
    raw: bytes
    asker: object = None
    prompt: Prompt | None = None  # None if the request was refused
    whole: dict | None = None  # the reply, if there was one
    sent: bytes = b""
    time: float = field(default_factory=time.monotonic)

    @property
    def body(self):
        return json.loads(self.raw)


@dataclass
class Fails:
    status: int
    message: str = "Try again later."
    headers: dict | None = None
    in_stream: bool = False  # as the first event of a stream whose status is 200
    details: list | None = None  # as Google gives them


HANGS_UP = Fails(500)


def wants(*names, text="", arguments=None):
    """A model that calls these tools in whichever way it has been shown, or else looks for them."""

    def is_shown(name, prompt):
        return "call_tool" in prompt.declared and re.search(rf"{name}\W+descr", prompt.text)

    def reply(prompt):
        calls = []
        for name in names:
            given = {"id": "7"} if arguments is None else arguments
            if name in prompt.declared or name in prompt.loaded:
                calls.append((name, given))
            elif name in prompt.offered or is_shown(name, prompt):
                calls.append(("call_tool", {"name": name, "arguments": given}))
            elif "find_tools" in prompt.declared:
                calls.append(("find_tools", {"query": name}))
            else:
                return Reply(f"I cannot reach {name}.")
        return Reply(text, calls)

    return reply


class Provider:
    """All four APIs. It plays its `script`, and then says "Done."."""

    _COUNTING = ("/count_tokens", "/input_tokens", "/compact", ":counttokens")

    def __init__(self):
        self.script = []  # of replies, `Fails`, error statuses, or functions from a prompt to one
        self.heard = []
        self.refusals = []
        self.refuses = lambda body: None  # a further complaint or `Fails`, for a server with habits
        self.restream = lambda events: events  # for a server that streams in its own way
        self.stream_type = "text/event-stream"
        self.pause = 0  # between the events of a stream
        self.asker = None  # noted beside each request
        self._apis = {
            "/chat/completions": wire.Chat(),
            "/responses": wire.Responses(),
            "/messages": wire.Messages(),
            "awpredict": wire.Messages(),
            "/models/": wire.Gemini(),
        }

    @property
    def prompts(self):
        return [each.prompt for each in self.heard if each.prompt]

    def will(self, *steps):
        self.script += steps

    def will_call(self, name, arguments):
        """Has the model call this tool next, after searching for it if need be."""

        def step(prompt):
            reply = wants(name, arguments=arguments)(prompt)
            if reply.calls and reply.calls[0][0] == "find_tools":
                self.script.insert(0, step)
            return reply

        self.script.append(step)

    async def __call__(self, request):
        path = request.path.lower()
        api = next(api for part, api in self._apis.items() if part in path)
        heard = Heard(request.raw_path, request.headers, await request.content.read(), self.asker)
        self.heard.append(heard)
        body = {"model": request.path.rpartition("/")[2]} | heard.body
        body = body.get("generateContentRequest", body)
        streams = body.get("stream") or ":stream" in path
        if refusal := self._read(heard, api, body):
            self.refusals.append(refusal.message)
            return _error(refusal, api, streams)
        if path.endswith(self._COUNTING):
            return web.json_response({"input_tokens": heard.prompt.tokens})
        step = self.script.pop(0) if self.script else Reply("Done.")
        step = step(heard.prompt) if callable(step) else step
        if step is HANGS_UP:
            request.transport.close()
        if not isinstance(step, Reply):
            return _error(Fails(step) if isinstance(step, int) else step, api, streams)
        whole = heard.whole = api.plain(step, heard.prompt, body)
        if step.edit:
            step.edit(whole)
        if isinstance(api, wire.Responses):
            api.keep(whole, body)
        if not streams:
            heard.sent = json.dumps(whole, indent=1).encode()
            return web.Response(body=heard.sent, content_type="application/json")
        response = web.StreamResponse(headers={"Content-Type": self.stream_type})
        await response.prepare(request)
        for event in self.restream(api.events(whole, body)):
            heard.sent += wire.sse(event)
            await response.write(wire.sse(event))
            await asyncio.sleep(self.pause)
        return response

    def _read(self, heard, api, body):
        """Returns the refusal, if there is one."""
        if habit := self.refuses(body):
            return habit if isinstance(habit, Fails) else Fails(400, habit)
        try:
            heard.prompt = api.prompt(body, heard.headers)
        except wire.RefusedError as error:
            return Fails(400, str(error))
        return None


def _error(fails, api, streams):
    kind = "invalid_request_error" if fails.status in (400, 422) else "api_error"
    error = {"type": kind, "code": fails.status, "message": fails.message}
    error |= {"details": fails.details} if fails.details else {}
    if fails.in_stream and streams:
        return web.Response(body=wire.sse(api.error_event(error)), content_type="text/event-stream")
    body = {"type": "error", "error": error}
    return web.json_response(body, status=fails.status, headers=fails.headers)


class NamingSidecar(ScriptedSidecar):
    """It hands over the tools that a message names, and draws arms as the real one does."""

    def __init__(self, menu):
        super().__init__(menu)
        self.split = Split(mode="active", route_fraction=1, holdout_fraction=0)
        self.top_ups = []

    def answer(self, method, path, raw):
        if path in self.faults and (answer := self.faults[path]()):
            return answer
        if path == "/v1/top-up":
            ask = TopUpRequest.model_validate_json(raw)
            self.top_ups.append(ask)
            return as_json({"tools": [n for n in self._named(ask) if n not in ask.held]})
        return super().answer(method, path, raw)

    def _named(self, ask):
        tools = self.catalogs[ask.catalog].tools
        return [tool.name for tool in tools if tool.name in ask.message.split()]

    def _route(self, raw):
        ask, told = RouteRequest.model_validate_json(raw), self.reply
        more = {}
        if ask.catalog in self.catalogs and told.get("topUp", "none") != "none":
            more["handOver"] = [name for name in self._named(ask) if name not in self.menu]
        if (arm := self.split.arm(root_key(ask))) != "routed":
            more |= {"arm": arm, "reason": "control", "tools": None}
        self.reply = told | more
        try:
            return super()._route(raw)
        finally:
            self.reply = told
