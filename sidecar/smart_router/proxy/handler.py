"""Takes each request, and chooses whether it is read or only relayed.

This is the proxy's fail-open boundary. If anything goes wrong before a request has been sent on,
the agent's own bytes are sent instead.
"""

import asyncio
import time
from http import HTTPStatus

from aiohttp import web
from multidict import CIMultiDict

from smart_router.dialects import Endpoint, endpoint_of
from smart_router.dialects.base import MALFORMED, objects, uses_tool_search
from smart_router.engine.tags import TAG_START, untag_all
from smart_router.limits import MAX_REQUEST_BYTES, MIB
from smart_router.protocol import ROUTED_HEADER
from smart_router.proxy import clients
from smart_router.proxy.exchange import Exchange
from smart_router.proxy.outbound import UPSTREAM_ERRORS, Outbound, Target, passed_on
from smart_router.proxy.parsing import BodyParser, dumped
from smart_router.proxy.relay import MUST_END, refusal, relay, relay_websocket
from smart_router.proxy.sending import Sender
from smart_router.proxy.steering import Steering

# A body that is read takes several times its size, so only so many large ones are read at once.
_LARGE_BYTES = MIB
_MOST_LARGE_BYTES = 2 * MAX_REQUEST_BYTES
_BODY_SIGNATURES = ("Content-Digest", "Content-MD5", "Digest", "X-Amz-Content-Sha256")


class Handler:
    def __init__(self, outbound: Outbound, steering: Steering) -> None:
        self._outbound = outbound
        self._steering = steering
        self._count = steering.link.outbox.count
        self._parser = BodyParser()
        self._in_flight = 0
        self._last_ended = time.monotonic()
        self._large_bytes = 0

    @property
    def idle_seconds(self) -> float:
        return 0 if self._in_flight else time.monotonic() - self._last_ended

    async def __call__(self, request: web.BaseRequest) -> web.StreamResponse:
        target = self._outbound.target(request.raw_path)
        if target is None:
            names = ", ".join(f"/{name}/" for name in self._outbound.names)
            return refusal(HTTPStatus.NOT_FOUND, f"a path must begin with one of {names}.")
        self._in_flight += 1
        self._count("proxy_request")
        try:
            return await self._handle(request, target)
        except asyncio.CancelledError:
            self._count("proxy_hang_up")
            raise
        except Exception as error:
            return self._failure(request, target, error)
        finally:
            self._in_flight -= 1
            self._last_ended = time.monotonic()

    async def _handle(self, request: web.BaseRequest, target: Target) -> web.StreamResponse:
        headers = passed_on(request.headers)
        from_the_plugin = headers.popall(ROUTED_HEADER, None)
        if request.headers.get("Upgrade", "").lower() == "websocket":
            return await relay_websocket(request, self._outbound, target, headers)
        if request.headers.get("Expect", "").lower() == "100-continue" and request.transport:
            request.transport.write(b"HTTP/1.1 100 Continue\r\n\r\n")
        endpoint = endpoint_of(target.url.path) if request.method == "POST" else None
        if endpoint is None or from_the_plugin or not _is_readable(request):
            return await relay(request, self._outbound, target, headers, [])
        body: list[bytes] = []
        reserved = 0
        try:
            size = 0
            while self._has_room(request.content_length or size, reserved):
                if not (chunk := await request.content.readany()):
                    return await self._model_call(request, target, headers, endpoint, body)
                body.append(chunk)
                size += len(chunk)
                del chunk
                if size > _LARGE_BYTES:
                    self._large_bytes += size - reserved
                    reserved = size
            self._count("proxy_too_large")
            return await relay(request, self._outbound, target, headers, body)
        finally:
            self._large_bytes -= reserved

    def _has_room(self, size: int, reserved: int) -> bool:
        free = _MOST_LARGE_BYTES - self._large_bytes + reserved
        return size <= _LARGE_BYTES or size <= min(free, MAX_REQUEST_BYTES)

    async def _model_call(
        self,
        request: web.BaseRequest,
        target: Target,
        headers: CIMultiDict[str],
        endpoint: Endpoint,
        body: list[bytes],
    ) -> web.StreamResponse:
        try:
            exchange = await self._exchange(request, target, headers, endpoint, body)
        except Exception as error:
            exchange = None
            if not isinstance(error, MALFORMED):
                self._steering.report_fault(error)
        if exchange:
            return await exchange.run()
        self._count("proxy_unrouted")
        if any(TAG_START.encode() in piece for piece in body):
            body[:] = [untag_all(b"".join(body))]
            headers["Content-Length"] = str(len(body[0]))
        return await relay(request, self._outbound, target, headers, body)

    async def _exchange(
        self,
        request: web.BaseRequest,
        target: Target,
        headers: CIMultiDict[str],
        endpoint: Endpoint,
        body: list[bytes],
    ) -> Exchange | None:
        """None if `body` is only to be relayed."""
        body[:] = [b"".join(body)]  # so that the chunks are let go first
        parsed, body[:] = self._parser.parse(body[0])
        if event := clients.unrestored(headers, str(target.url), parsed):
            self._count(f"proxy_{event}")
        if (own := clients.restored(headers, str(target.url), parsed)) is not parsed:
            parsed, body[:] = own, [dumped(own)]
            headers["Content-Length"] = str(len(body[0]))
        request[MUST_END] = clients.checks_a_streams_end(headers, str(target.url), parsed)
        if uses_tool_search(objects(parsed.get("tools"))):
            self._count("proxy_tool_search")
        heard = endpoint.dialect.read(parsed, endpoint.model)
        is_read = heard.tools.prunable or self._steering.follows(
            heard, generates=endpoint.generates
        )
        if not (heard.stops and is_read):
            return None
        heard.window = clients.window_seen_by(headers, endpoint.dialect.name, heard.model)
        caller = clients.caller_of(headers, request.query, parsed)
        call = await self._steering.begin(
            heard, caller, target.upstream, generates=endpoint.generates
        )
        conversation = call.step.conversation
        sender = Sender(
            self._outbound, target, headers, endpoint.dialect, parsed, conversation, body
        )
        sender.write(call.edit)  # while a fault can still be met by relaying
        if not heard.tools.prunable:
            self._count("proxy_unrouted")
        elif call.edit.withheld and endpoint.generates:
            self._count("proxy_pruned")
        return Exchange(request, self._steering, call, sender)

    def _failure(
        self, request: web.BaseRequest, target: Target, error: Exception
    ) -> web.StreamResponse:
        # Only the error's type is told, since its message may hold a URL with a key in it.
        cause = f"the upstream {target.upstream} failed ({type(error).__name__})."
        if request.transport is None or request.transport.is_closing():
            self._count("proxy_hang_up")
        elif isinstance(error, UPSTREAM_ERRORS):
            self._count("proxy_upstream_failed")
            self._steering.notices.warn(f"Smart Router's proxy: {cause}")
        else:
            self._steering.report_fault(error)
        if request.writer.output_size and request.transport:
            request.transport.close()  # a reply that was cut short must not look whole
        return refusal(HTTPStatus.BAD_GATEWAY, cause)


def _is_readable(request: web.BaseRequest) -> bool:
    """Not a compressed or signed body, nor a Gemini stream in the form of one long array."""
    headers = request.headers
    return not (
        headers.get("Content-Encoding", "identity").lower() != "identity"
        or headers.get("Authorization", "").startswith("AWS4-")
        or any(name in headers for name in _BODY_SIGNATURES)
        or (request.path.endswith(":streamGenerateContent") and request.query.get("alt") != "sse")
    )
