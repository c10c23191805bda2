"""Serves `generateContent`, and at GET /received?after=N what it was sent and what it answered."""

import json
import re
import threading
import time
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

from smart_router.protocol import CHARS_PER_TOKEN

from .cache import PrefixCache, compact
from .script import Json, next_move, overlooking, read_prompt

PORT = 8081
_REMEMBERED_REQUESTS = 100_000
_GENERATE = re.compile(r"/v1beta/models/([^/:]+):generateContent")
_RECEIVED = re.compile(r"/received(?:\?after=(\d+))?")


@dataclass(frozen=True)
class Received:
    number: int
    opening: str  # a request carries no session id, so its first message stands for one
    model: str
    agent: str
    declarations: int
    called: str | None
    dispatched: bool  # that call went through call_tool
    missing: str | None
    prompt: int
    cached: int
    output: int


class ScriptedGemini(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self, host: str, port: int) -> None:
        super().__init__((host, port), _Handler)
        self.url = f"http://{host}:{self.server_address[1]}"
        self.overlooks: set[str] = set()  # the tools that it never calls
        self._cache = PrefixCache()
        self._log: deque[Received] = deque(maxlen=_REMEMBERED_REQUESTS)
        self._lock = threading.Lock()

    def received(self, after: int = 0) -> list[Received]:
        with self._lock:
            return [entry for entry in self._log if entry.number > after]

    def generate(self, model: str, body: Json) -> Json:
        prompt = read_prompt(body)
        move = next_move(overlooking(prompt, self.overlooks))
        output = len(compact(move.part())) // CHARS_PER_TOKEN
        with self._lock:
            tokens, cached = self._cache.send(model, body, time.monotonic())
            entry = Received(
                number=self._log[-1].number + 1 if self._log else 1,
                opening=prompt.messages[0] if prompt.messages else "",
                model=model,
                agent=prompt.agent,
                declarations=len(prompt.declarations),
                called=move.call,
                dispatched=move.dispatched,
                missing=move.missing,
                prompt=tokens,
                cached=cached,
                output=output,
            )
            self._log.append(entry)
        content = {"role": "model", "parts": [move.part()]}
        return {
            "candidates": [{"content": content, "finishReason": "STOP"}],
            "modelVersion": model,
            "usageMetadata": {
                "promptTokenCount": tokens,
                "cachedContentTokenCount": cached,
                "candidatesTokenCount": output,
                "totalTokenCount": tokens + output,
            },
        }


class _Handler(BaseHTTPRequestHandler):
    server: ScriptedGemini
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self) -> None:
        with suppress(ConnectionError):  # the agent was stopped, which is no fault of the model's
            super().handle()

    def do_POST(self) -> None:
        sent = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if not (route := _GENERATE.fullmatch(self.path)):
            return self._refuse(404, "The scripted model serves only generateContent.")
        try:
            reply = self.server.generate(route[1], json.loads(sent))
        except (ValueError, LookupError, TypeError) as error:
            return self._refuse(400, f"Not a generateContent request: {error!r}")
        return self._reply(200, reply)

    def do_GET(self) -> None:
        if not (route := _RECEIVED.fullmatch(self.path)):
            return self._refuse(404, "Try /received?after=0.")
        return self._reply(200, [asdict(one) for one in self.server.received(int(route[1] or 0))])

    def _refuse(self, status: int, message: str) -> None:
        self._reply(status, {"error": {"code": status, "message": message}})

    def _reply(self, status: int, body: object) -> None:
        data = json.dumps(body).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)

    def log_message(self, format: str, *args: Any) -> None:
        pass  # /received is the log


@contextmanager
def serving() -> Iterator[ScriptedGemini]:
    """A server on a free loopback port, in a thread of this process."""
    with ScriptedGemini("127.0.0.1", 0) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


if __name__ == "__main__":
    ScriptedGemini("0.0.0.0", PORT).serve_forever()
