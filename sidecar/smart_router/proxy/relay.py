"""Passes bytes on as they arrive, in both directions, and reads none of them."""

import asyncio
import re
from collections.abc import AsyncIterator
from http import HTTPStatus

import aiohttp
from aiohttp import WSCloseCode, WSMsgType, web
from multidict import CIMultiDict

from smart_router.dialects.base import Json
from smart_router.limits import MAX_REQUEST_BYTES, MIB
from smart_router.proxy.outbound import Outbound, Target, passed_on

MUST_END = web.RequestKey("must_end", bool)  # its stream is to be given as a `_CheckedStream`

_UPLOAD_URL = "X-Goog-Upload-URL"
_END_OF_A_STREAM = re.compile(rb'"finish_reason": ?"|"response\.(completed|incomplete|failed)"')
_Socket = web.WebSocketResponse | aiohttp.ClientWebSocketResponse


def error_body(message: str) -> Json:
    """In a form that the SDKs of all four APIs show to their caller."""
    error = {"type": "api_error", "message": f"Smart Router's proxy: {message}"}
    return {"type": "error", "error": error}


def refusal(status: int, message: str) -> web.Response:
    return web.json_response(error_body(message), status=status)


async def sent_once(chunks: list[bytes], rest: aiohttp.StreamReader | None) -> AsyncIterator[bytes]:
    """A body that is let go as it is sent. aiohttp would keep plain bytes until the reply ends."""
    while chunks:
        # In slices, since the socket's buffer takes a copy of whatever cannot be sent at once.
        for start in range(0, len(chunks[0]), MIB):
            yield chunks[0][start : start + MIB]
        del chunks[0]
    if rest is not None:
        async for chunk in rest.iter_any():
            yield chunk


class _CheckedStream(web.StreamResponse):
    """Breaks off if OpenAI never says that the reply is whole, so that half cannot pass for all."""

    _latest = b""
    _whole = False

    async def write(self, data: bytes | bytearray | memoryview) -> None:
        self._latest = self._latest[-32:] + data
        self._whole = self._whole or bool(_END_OF_A_STREAM.search(self._latest))
        await super().write(data)

    async def write_eof(self, data: bytes = b"") -> None:
        if not self._whole and self._req and self._req.transport:
            self._req.transport.close()
        await super().write_eof(data)


def answer_like(upstream: aiohttp.ClientResponse, request: web.BaseRequest) -> web.StreamResponse:
    headers = passed_on(upstream.headers)
    is_plain = upstream.content_type == "text/event-stream" and "Content-Encoding" not in headers
    kind = _CheckedStream if is_plain and request.get(MUST_END) else web.StreamResponse
    return kind(status=upstream.status, reason=upstream.reason, headers=headers)


async def relay_reply(
    request: web.BaseRequest,
    upstream: aiohttp.ClientResponse,
    response: web.StreamResponse,
    start: bytes = b"",
) -> web.StreamResponse:
    """`start` is what has already been read of it."""
    await response.prepare(request)
    await response.write(start)
    async for chunk in upstream.content.iter_any():
        await response.write(chunk)
    return response


async def relay(
    request: web.BaseRequest,
    outbound: Outbound,
    target: Target,
    headers: CIMultiDict[str],
    start: list[bytes],
) -> web.StreamResponse:
    """`start` is what has already been read of the request's body."""
    body = sent_once(start, request.content) if request.body_exists else None
    async with await outbound.send(request.method, target, headers, body) as upstream:
        response = answer_like(upstream, request)
        # Google's SDKs may put their base URL's host in this address, but not its path.
        if path := outbound.path_to(target.upstream, upstream.headers.get(_UPLOAD_URL, "")):
            response.headers[_UPLOAD_URL] = f"http://{request.host}{path}"
        return await relay_reply(request, upstream, response)


async def relay_websocket(
    request: web.BaseRequest, outbound: Outbound, target: Target, headers: CIMultiDict[str]
) -> web.StreamResponse:
    """The SDKs open their realtime connections at the base URL too."""
    offered = headers.get("Sec-WebSocket-Protocol", "").replace(",", " ").split()
    kept = CIMultiDict([p for p in headers.items() if not p[0].lower().startswith("sec-websocket")])
    try:
        upstream = await outbound.open_websocket(target, kept, offered, MAX_REQUEST_BYTES)
    except aiohttp.WSServerHandshakeError as error:
        status = error.status if error.status >= HTTPStatus.BAD_REQUEST else HTTPStatus.BAD_GATEWAY
        return refusal(status, f"the upstream {target.upstream} refused the WebSocket.")
    async with upstream:
        agent = web.WebSocketResponse(
            protocols=[upstream.protocol] if upstream.protocol else (),
            autoping=False,
            compress=False,
            max_msg_size=MAX_REQUEST_BYTES,
        )
        await agent.prepare(request)
        await asyncio.gather(_pump(agent, upstream), _pump(upstream, agent))
    return agent


async def _pump(source: _Socket, sink: _Socket) -> None:
    kinds = (WSMsgType.TEXT, WSMsgType.BINARY, WSMsgType.PING, WSMsgType.PONG)
    while (message := await source.receive()).type in kinds:
        data = message.data.encode() if isinstance(message.data, str) else message.data
        await sink.send_frame(data, message.type)
    if message.type is WSMsgType.CLOSE:
        await sink.close(
            code=message.data or WSCloseCode.OK, message=(message.extra or "").encode()
        )
    else:
        await sink.close(code=WSCloseCode.GOING_AWAY)
