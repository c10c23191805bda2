"""Writes the agent's request with one of the engine's edits, and sends it upstream."""

import aiohttp
from multidict import CIMultiDict

from smart_router.dialects.base import Json, JsonDialect
from smart_router.engine.conversation import Conversation
from smart_router.engine.edit import Edit
from smart_router.proxy.outbound import Outbound, Target
from smart_router.proxy.parsing import dumped
from smart_router.proxy.reading import readable_encodings
from smart_router.proxy.relay import sent_once


class Sender:
    def __init__(
        self,
        outbound: Outbound,
        target: Target,
        headers: CIMultiDict[str],
        dialect: JsonDialect,
        request: Json,
        conversation: Conversation,
        body: list[bytes],
    ) -> None:
        """`body` is the request's own bytes. It is emptied, so that no open stream keeps a copy."""
        self.outbound = outbound
        self.target = target
        self.headers = headers
        self.dialect = dialect
        self.request = request
        self.conversation = conversation
        self._body = body
        self._first: Edit | None = None
        self._written: tuple[Edit, Json] | None = None

    @property
    def streams(self) -> bool:
        return bool(self.request.get("stream")) or self.target.url.query.get("alt") == "sse"

    def write(self, edit: Edit) -> Json:
        if self._written is None or self._written[0] is not edit:
            self._written = edit, self.dialect.write(self.request, self.conversation, edit)
        return self._written[1]

    async def send(self, edit: Edit) -> aiohttp.ClientResponse:
        written = self.write(edit)
        headers, body = self.headers.copy(), [self._bytes_of(written)]
        headers["Content-Length"] = str(len(body[0]))
        if "Accept-Encoding" in headers:
            headers["Accept-Encoding"] = readable_encodings(headers["Accept-Encoding"])
        if written is not self.request:
            for name, needed in self.dialect.headers(written).items():
                had = ",".join(headers.getall(name, ())).replace(",", " ").split()
                headers[name] = ",".join(dict.fromkeys([*had, *needed]))
        self._first = self._first or edit
        if edit is not self._first:  # or the provider would repeat its answer to the first request
            headers.popall("Idempotency-Key", None)
        return await self.outbound.send("POST", self.target, headers, sent_once(body, None))

    def _bytes_of(self, written: Json) -> bytes:
        """The agent's own bytes where they will do, with any new keys at the end."""
        is_same = all(written.get(key) is value for key, value in self.request.items())
        own = b"".join(self._body) if is_same else b""
        self._body.clear()
        if own and (added := {key: written[key] for key in written.keys() - self.request.keys()}):
            return b"%s,%s" % (memoryview(own)[: own.rindex(b"}")], dumped(added)[1:])
        return own or dumped(written)
