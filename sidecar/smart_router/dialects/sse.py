"""Server-sent events, cut from a stream of bytes so that each can be sent on exactly as it came."""

import json
import re

from smart_router.dialects.base import Json

_END = re.compile(rb"\r\n\r\n|\n\n|\r\r")
_DATA = re.compile(rb"(?:^|(?<=\r))data: ?([^\r\n]*)", re.MULTILINE)
_LONGEST_END = 4


class EventCutter:
    def __init__(self) -> None:
        self.rest = bytearray()  # the start of an event that has not ended yet

    def cut(self, chunk: bytes) -> list[bytes]:
        searched = max(len(self.rest) - _LONGEST_END + 1, 0)
        self.rest += chunk
        events, start = [], 0
        for end in [found.end() for found in _END.finditer(self.rest, searched)]:
            events.append(bytes(self.rest[start:end]))
            start = end
        del self.rest[:start]
        return events


def data_of(event: bytes) -> bytes:
    return b"\n".join(_DATA.findall(event))


def parse_event(event: bytes) -> Json | None:
    """None for an event that holds no JSON object, such as a comment or `[DONE]`."""
    try:
        value = json.loads(data_of(event) or event)  # Gemini writes an error as bare JSON
    except ValueError:
        return None
    return value if isinstance(value, dict) else None


def write_event(event: Json) -> bytes:
    """The APIs that name their events repeat the name in the data, as `type`."""
    name = f"event: {event['type']}\n" if "type" in event else ""
    return f"{name}data: {json.dumps(event, separators=(',', ':'))}\n\n".encode()
