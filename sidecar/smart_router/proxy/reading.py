"""Reads a reply while it passes through. No I/O."""

import json
import re
import zlib
from collections.abc import Callable, Collection, Mapping

from smart_router.dialects.base import MALFORMED, Json, Stream
from smart_router.dialects.sse import EventCutter, data_of, parse_event, write_event
from smart_router.engine.edit import Delivery
from smart_router.limits import MAX_REQUEST_BYTES

_COMPRESSIONS = ("gzip", "deflate")
_GZIP_OR_ZLIB = zlib.MAX_WBITS + 32
_NO_USAGE = re.compile(rb',\s?"usage":\s?null')

Decoder = Callable[[bytes], bytes]


def readable_encodings(accepted: str) -> str:
    """An Accept-Encoding header, less what we cannot decode."""
    offers = accepted.split(",")
    kept = [o for o in offers if o.split(";")[0].strip().lower() in (*_COMPRESSIONS, "identity")]
    return ",".join(kept).strip() or "identity"


def decoder_of(headers: Mapping[str, str]) -> Decoder | None:
    encoding = headers.get("Content-Encoding", "").lower()
    if encoding in _COMPRESSIONS:
        return zlib.decompressobj(_GZIP_OR_ZLIB).decompress
    return bytes if encoding in ("", "identity") else None


def decoded(decode: Decoder | None, raw: bytes) -> str:
    """Empty if it cannot be read."""
    try:
        return decode(raw).decode(errors="replace") if decode else ""
    except zlib.error:
        return ""


def parsed(text: str) -> Json | None:
    try:
        body = json.loads(text)
    except (ValueError, RecursionError):
        return None
    return body if isinstance(body, dict) else None


class PassingStream:
    """One reply's events. Without a `delivery` they are only read, and go on as they came.

    With one, events go on at once until a call begins that may be ours. From there they are held,
    because only the whole reply tells what the agent is to see. Pings are never held.

    Either way the finish reason waits for the reply's end, since an agent may hang up on seeing it.
    """

    def __init__(self, stream: Stream, decode: Decoder, delivery: Delivery | None) -> None:
        self.stream = stream
        self.ended = False  # the reply is whole, and the rest waits for `release`
        self.unreadable = False
        self._decode = decode
        self._delivery = delivery
        self._cutter = EventCutter()
        self._held: list[tuple[bytes, Json | None]] = []
        self._released = False

    @property
    def has_content(self) -> bool:
        """Whether something has come that the agent can use, whatever else the reply holds."""
        calls = self.stream.names and not self._holds()
        return self.stream.has_content or self.unreadable or bool(calls)

    def feed(self, chunk: bytes) -> bytes:
        """What can be sent on now."""
        if self._delivery is not None:
            return b"".join(map(self._pass, self._cutter.cut(self._decode(chunk))))
        if self._released or self.unreadable:
            return chunk
        try:
            for raw in self._cutter.cut(self._decode(chunk)):
                self._read(raw)
            self.unreadable |= len(self._cutter.rest) > MAX_REQUEST_BYTES
        except zlib.error:
            self.unreadable = True
        self._held.append((chunk, None))
        return b"" if self._seems_over() else self._shown_held()

    def flush(self) -> bytes:
        """At the end of the bytes, where the last event may lack its blank line."""
        rest, self._cutter = bytes(self._cutter.rest), EventCutter()
        return self._pass(rest) if rest and self._delivery else b""

    def release(self, delivery: Delivery) -> bytes:
        self._delivery, self._released = self._delivery and delivery, True
        return self._shown_held()

    def _read(self, raw: bytes) -> Json | None:
        event = parse_event(raw)
        if event is None:
            self.ended |= data_of(raw) == b"[DONE]"
        elif not (self._released or self.unreadable):
            try:
                self.stream.add(event)
            except MALFORMED:
                self.unreadable = True
            self.ended |= self.stream.ended
        return event

    def _seems_over(self) -> bool:
        return self.ended or (self.stream.finishes == 1 and not self.unreadable)

    def _holds(self) -> bool:
        own = self._delivery.own if self._delivery else ()
        return bool(own) and any(_may_be_among(name, own) for name in self.stream.names)

    def _pass(self, raw: bytes) -> bytes:
        if self._delivery and self._delivery.hide_counts:
            raw = _NO_USAGE.sub(b"", raw)
        event = self._read(raw)
        if not data_of(raw) if event is None else event.get("type") in ("ping", "keepalive"):
            return raw
        self._held.append((raw, event))
        waits = not self._released and (self._seems_over() or self._holds())
        return b"" if waits else self._shown_held()

    def _shown_held(self) -> bytes:
        held, self._held = self._held, []
        return b"".join(self._shown(raw, event) for raw, event in held)

    def _shown(self, raw: bytes, event: Json | None) -> bytes:
        if self._delivery is None or event is None:
            return b"" if self._delivery and self._delivery.continues else raw
        try:
            events = self.stream.show(event, self._delivery)
        except MALFORMED:
            return raw
        return b"".join(raw if each == event else write_event(each) for each in events)


def _may_be_among(name: str, own: Collection[str]) -> bool:
    """Some servers send a call's name late, or in pieces."""
    return any(each.startswith(name) for each in own)
