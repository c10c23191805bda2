"""Sends copies of a request for a rehearsal, and reads each reply to its end."""

from http import HTTPStatus

import aiohttp

from smart_router.dialects.base import JsonDialect, failure
from smart_router.engine.conversation import Reply
from smart_router.engine.edit import Edit
from smart_router.proxy.reading import PassingStream, decoded, decoder_of, parsed
from smart_router.proxy.sending import Sender
from smart_router.rehearsal.copies import copy_of, may_act, repeating_headers
from smart_router.rehearsal.rehearser import Resender


def resender(own: Sender, wanted_output: int) -> Resender | None:
    """`own` is what sent the agent's request. None if that must not be sent twice."""
    if may_act(own.request, own.conversation.model):
        return None
    request, most_output = copy_of(own.dialect.name, own.request, wanted_output)
    headers = own.headers.copy()
    for name in repeating_headers(headers):
        headers.popall(name, None)
    sender = Sender(own.outbound, own.target, headers, own.dialect, request, own.conversation, [])

    async def send(edit: Edit) -> Reply:
        async with await sender.send(edit) as upstream:
            return await whole_reply(upstream, sender.dialect)

    return Resender(send, most_output)


async def whole_reply(upstream: aiohttp.ClientResponse, dialect: JsonDialect) -> Reply:
    text = decoded(decoder_of(upstream.headers), await upstream.read())
    if upstream.status != HTTPStatus.OK:
        return failure(upstream.status, text)
    if upstream.content_type != "text/event-stream":
        body = parsed(text)
    else:
        passing = PassingStream(dialect.stream(), bytes, None)
        passing.feed(f"{text}\n\n".encode())
        is_whole = passing.ended or passing.stream.finishes
        body = passing.stream.body() if is_whole and not passing.unreadable else None
    return dialect.reply(body) if body else Reply(cut_off=True)
