"""The replies to MCP's `tools/list`, as people capture them."""

import json
import logging
import re
from typing import Any

from smart_router.errors import InputError
from smart_router_operator.history.readers.fields import (
    Json,
    cleaned,
    field,
    has_list,
    keys_of,
    object_in,
)

_START_OF_MESSAGE = re.compile(r'(?=\{\s*"(jsonrpc|id|result|error)")')
_log = logging.getLogger(__name__)


def captured_messages(text: str) -> list[Any]:
    """Those among HTTP headers, server-sent events or a server's own log lines."""
    text, end, messages = re.sub(r"^data:", "", text, flags=re.MULTILINE), 0, []
    while found := _START_OF_MESSAGE.search(text, end):
        try:
            value, end = json.JSONDecoder().raw_decode(text, found.end())
        except json.JSONDecodeError as error:
            if '"jsonrpc"' in text[found.end() :].partition("\n")[0]:
                raise InputError(f"an MCP message is not JSON: {error.msg}") from error
            end = found.end() + 1
            continue
        if "jsonrpc" in value:
            messages.append(cleaned(value, text[found.end() : end]))
    return messages


def is_message(value: Any) -> bool:
    return isinstance(value, dict) and "jsonrpc" in value


def lists_tools(message: Json) -> bool:
    """A captured session also holds requests, notifications and the reply to `initialize`."""
    if message.get("error"):
        _log.warning("Left out an MCP reply. %s", keys_of(message))
    return has_list(object_in(message.get("result")), "tools")


def has_next_page(value: Any) -> bool:
    reply = object_in(value)
    return bool(field(object_in(reply.get("result")) or reply, "next_cursor"))
