"""One request from the agent: sends what the engine plans, and gives the agent one reply.

The engine may call the model several times. In a stream, the agent then gets each reply's words
joined, and the last one's calls.
"""

import asyncio
import re
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from email.utils import parsedate_to_datetime
from functools import partial
from http import HTTPStatus

import aiohttp
from aiohttp import web

from smart_router.backoff import Backoff
from smart_router.dialects.base import MALFORMED, REFUSALS, Json, Stream, failure
from smart_router.dialects.sse import write_event
from smart_router.engine.conversation import Reply
from smart_router.engine.edit import Delivery, Edit
from smart_router.limits import MAX_REQUEST_BYTES
from smart_router.proxy.parsing import dumped
from smart_router.proxy.reading import Decoder, PassingStream, decoded, decoder_of, parsed
from smart_router.proxy.relay import answer_like, error_body, relay_reply
from smart_router.proxy.resending import resender
from smart_router.proxy.sending import Sender
from smart_router.proxy.steering import ModelCall, Steering

SESSION_REPLY_HEADER = "x-smart-router-session"
# A stream's opening waits for something to show, so that an error after a hidden step still reaches
# the agent with its status. It waits no longer than this, since clients watch for silence.
_OPENING_SECONDS = 5
# Once a stream has begun, the agent's SDK cannot retry for us.
_RETRIES_IN_A_STREAM = 4
_LONGEST_PAUSE_SECONDS = 60
_GOOGLES_DELAY = re.compile(r'"retryDelay":\s*"(\d+(?:\.\d+)?)s"')  # it sends no header

Outcome = Edit | web.StreamResponse  # what to send the model next, or what the agent has been sent


class Exchange:
    def __init__(
        self, request: web.BaseRequest, steering: Steering, call: ModelCall, sender: Sender
    ) -> None:
        self._request = request
        self._steering = steering
        self._call = call
        self._sender = sender
        self._dialect = sender.dialect
        self._hidden: list[Json] = []  # the replies that only we have answered
        self._response: web.StreamResponse | None = None  # once a stream has begun
        self._shown: Stream | None = None  # the latest reply of which the agent has had a part
        self._answer: Reply | None = None  # the last reply, once the agent is to have it

    async def run(self) -> web.StreamResponse:
        outcome: Outcome = self._call.edit
        turn, rehearser = self._call.step.dialogue.turn, self._steering.rehearser
        scene = rehearser.scene(self._call.step) if self._call.claimed else None
        try:
            while isinstance(outcome, Edit):
                async with await self._send(outcome) as upstream:
                    outcome = await self._receive(upstream, outcome)
            return outcome
        except (asyncio.CancelledError, ConnectionResetError):
            turn.cancelled = not self._answer
            raise
        finally:
            if not self._answer:
                turn.failed = not turn.cancelled
                turn.uncounted += turn.cancelled or self._response is not None
                self._steering.unanswered(self._call)
            elif scene:
                copier = partial(resender, self._sender)
                rehearser.after(scene, self._answer, copier, self._call.session.first_reply)

    async def _send(self, edit: Edit) -> aiohttp.ClientResponse:
        pauses = Backoff(0.5, 8)
        for _ in range(_RETRIES_IN_A_STREAM if self._response is not None else 0):
            try:
                upstream = await self._sender.send(edit)
            except aiohttp.ClientConnectionError:
                await asyncio.sleep(pauses.next())
                continue
            if upstream.status < HTTPStatus.TOO_MANY_REQUESTS:
                return upstream
            text = decoded(decoder_of(upstream.headers), await upstream.read())
            pause = _retry_after(upstream.headers, text) or pauses.next()
            if pause > _LONGEST_PAUSE_SECONDS:
                return upstream
            upstream.close()
            await asyncio.sleep(pause)
        return await self._sender.send(edit)

    async def _receive(self, upstream: aiohttp.ClientResponse, edit: Edit) -> Outcome:
        decode = decoder_of(upstream.headers)
        kind = upstream.content_type  # some servers give a stream another type, or none
        streams = kind == "text/event-stream" or (self._sender.streams and "json" not in kind)
        if not upstream.ok:
            return await self._failed(upstream, decode)
        if decode and streams and upstream.status == HTTPStatus.OK:
            return await self._stream(upstream, decode, edit)
        if self._response is not None:
            return await self._failed(upstream, decode)
        if decode and (edit.own or edit.changes_prompt or self._hidden):
            return await self._edited(upstream, decode)
        return await self._watched(upstream, decode)

    async def _settle(self, reply: Reply) -> Edit | Delivery:
        self._steering.rehearser.note(reply)
        try:
            effect = await self._call.step.advance(reply, self._steering.deadline_seconds)
        except Exception as error:  # the reply goes on as it came
            self._steering.report_fault(error)
            effect = Delivery()
        if isinstance(effect, Delivery) and not (reply.failed or effect.error):
            self._answer = reply
            self._steering.answered(self._call, reply, effect)
        return effect

    def _read(self, body: Json | None) -> Reply:
        with suppress(*MALFORMED):
            return self._dialect.reply(body) if body else Reply()
        return Reply()

    def _response_like(
        self, upstream: aiohttp.ClientResponse, *, edited: bool
    ) -> web.StreamResponse:
        response = answer_like(upstream, self._request)
        if self._call.claimed and not (
            self._call.session.named or self._call.step.context.disabled
        ):
            response.headers[SESSION_REPLY_HEADER] = self._call.session.identity.session
        for name in ("Content-Length", "Content-Encoding") if edited else ():
            response.headers.popall(name, None)
        return response

    async def _failed(self, upstream: aiohttp.ClientResponse, decode: Decoder | None) -> Outcome:
        # Read only where need be, so that any other error passes through as it arrives.
        is_refusal = upstream.status in REFUSALS
        raw = await upstream.read() if is_refusal or self._response is not None else b""
        text = decoded(decode, raw)
        effect = await self._settle(failure(upstream.status, text))
        if isinstance(effect, Edit):
            return effect
        if self._response is None:
            return await relay_reply(
                self._request, upstream, answer_like(upstream, self._request), raw
            )
        body = parsed(text)
        if not body or not isinstance(body.get("error"), dict):
            body = error_body(f"the model's provider answered {upstream.status}.")
        return await self._end_with(body)

    async def _end_with(self, body: Json) -> web.StreamResponse:
        """An error, which is an event once a stream has begun."""
        if self._response is None or self._shown is None:
            return web.json_response(body, status=HTTPStatus.BAD_GATEWAY)
        await self._response.write(write_event(self._shown.error_event(body["error"])))
        return self._response

    async def _watched(self, upstream: aiohttp.ClientResponse, decode: Decoder | None) -> Outcome:
        """A plain reply that needs no edit. It is noted before the agent has its last byte."""
        response, content = self._response_like(upstream, edited=False), upstream.content
        await response.prepare(self._request)
        seen = bytearray()
        while (chunk := await content.readany()) and not content.at_eof():
            seen += chunk if len(seen) < MAX_REQUEST_BYTES else b""
            await response.write(chunk)
        reply = self._read(parsed(decoded(decode, bytes(seen) + chunk)))
        await self._settle(replace(reply, refusal=None))
        await response.write_eof(chunk)
        return response

    async def _edited(self, upstream: aiohttp.ClientResponse, decode: Decoder) -> Outcome:
        raw = await upstream.read()
        body = shown = parsed(decoded(decode, raw))
        effect = await self._settle(self._read(body))
        if isinstance(effect, Edit):
            self._hidden += [body] if body else []
            return effect
        if effect.error:
            return await self._end_with(error_body(effect.error))
        with suppress(*MALFORMED):
            shown = body and self._dialect.show(body, effect, self._hidden)
        response = self._response_like(upstream, edited=shown != body)
        raw = dumped(shown) if shown and shown != body else raw
        response.content_length = len(raw)
        await response.prepare(self._request)
        await response.write_eof(raw)
        return response

    async def _stream(
        self, upstream: aiohttp.ClientResponse, decode: Decoder, edit: Edit
    ) -> Outcome:
        may_go_round = bool(edit.own or edit.changes_prompt or self._hidden or self._shown)
        edits = may_go_round or edit.count_tokens
        so_far = Delivery.of(edit, self._call.step.conversation)
        stream = self._dialect.stream(self._hidden, self._shown)
        passing, content = (
            PassingStream(stream, decode, so_far if edits else None),
            upstream.content,
        )
        opening = await _opening_of(passing, content) if may_go_round and not self._shown else b""
        is_shown = self._response is not None or not (may_go_round and passing.ended)
        if is_shown or passing.has_content:
            response = await self._begin_stream(upstream, stream, opening, edited=edits)
            while not passing.ended and (chunk := await content.readany()):
                await response.write(passing.feed(chunk))
            await response.write(b"" if passing.ended else passing.flush())
        body = None if passing.unreadable else stream.body()
        reply = replace(self._read(body), streamed=self._shown is stream, begun=stream.has_content)
        effect = await self._settle(reply if may_go_round else replace(reply, refusal=None))
        if isinstance(effect, Edit):
            if self._response is not None:
                await self._response.write(passing.release(replace(so_far, continues=True)))
            self._hidden = [*self._hidden, *([body] if body else [])]
            return effect
        if effect.error:
            return await self._end_with(error_body(effect.error))
        if self._shown is not stream:
            await self._begin_stream(upstream, stream, opening, edited=edits)
        assert self._response is not None
        await self._response.write(passing.release(effect))
        async for chunk in content.iter_any():
            await self._response.write(passing.feed(chunk))
        await self._response.write(passing.flush())
        return self._response

    async def _begin_stream(
        self, upstream: aiohttp.ClientResponse, stream: Stream, opening: bytes, *, edited: bool
    ) -> web.StreamResponse:
        if self._response is None:
            self._response = self._response_like(upstream, edited=edited)
            await self._response.prepare(self._request)
        self._shown = stream
        await self._response.write(opening)
        return self._response


async def _opening_of(passing: PassingStream, content: aiohttp.StreamReader) -> bytes:
    """A stream's events up to the first that the agent could use, or to the reply's end."""
    opening = b""
    with suppress(TimeoutError):
        async with asyncio.timeout(_OPENING_SECONDS):
            while not (passing.ended or passing.has_content):
                chunk = await content.readany()
                opening += passing.feed(chunk) if chunk else passing.flush()
                passing.ended |= not chunk
    return opening


def _retry_after(headers: Mapping[str, str], body: str) -> float:
    """In seconds, or 0 if the provider does not say."""
    with suppress(KeyError, ValueError):
        return max(float(headers["Retry-After-Ms"]) / 1000, 0)
    with suppress(KeyError, ValueError):
        return max(float(headers["Retry-After"]), 0)
    with suppress(KeyError, ValueError):
        return max(parsedate_to_datetime(headers["Retry-After"]).timestamp() - time.time(), 0)
    delay = _GOOGLES_DELAY.search(body)
    return float(delay[1]) if delay else 0
