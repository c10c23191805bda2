"""Reads a catalogue: a list of declarations, an MCP reply, an OpenAPI document or a log."""

import json
import logging
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from smart_router.dialects.base import objects
from smart_router.errors import InputError
from smart_router.limits import MAX_REQUEST_BYTES
from smart_router.protocol import Tool
from smart_router_operator.history.readers.adk.evalsets import is_eval_set
from smart_router_operator.history.readers.fields import (
    Json,
    at,
    cleaned,
    field,
    has_list,
    keys_of,
    object_in,
)
from smart_router_operator.history.readers.files.documents import documents
from smart_router_operator.history.readers.files.locations import (
    Location,
    OpenFile,
    bigquery_table,
    is_database,
    open_files,
    shown,
    split_options,
)
from smart_router_operator.history.readers.history import History
from smart_router_operator.history.readers.records import is_log, look_of_row
from smart_router_operator.history.readers.tools.declarations import (
    check_catalog_size,
    declarations_in,
    tool_of,
)
from smart_router_operator.history.readers.tools.openapi import (
    is_openapi,
    openapi_in_yaml,
    openapi_tools,
)

_NO_DECLARATIONS = "It holds no declarations: give it as --history"
_USUAL_KEYS = {"name", "description", "parameters", "response", "type", "strict"}

_START_OF_MESSAGE = re.compile(r'(?=\{\s*"(jsonrpc|id|result|error)")')
_log = logging.getLogger(__name__)


def read_catalog(path: Location, label: str | None = None) -> list[Tool]:
    """Also takes a log, for the tools that its requests declared."""
    return read_catalog_and_api(path, label)[0]


def read_catalog_and_api(path: Location, label: str | None = None) -> tuple[list[Tool], str | None]:
    """The API is `chat` or `responses` if the file shows that, and a log may show another."""
    place = split_options(path)[0]
    label = label or shown(place)
    catalog = _Catalog()
    if is_database(place):
        raise InputError(f"{label}: this is a session database. {_NO_DECLARATIONS}")
    if table := bigquery_table(place):
        catalog.logs.query(table)
    else:
        for file in open_files(place, label, catalog.logs.notes):
            catalog.read(file)
    logged = union(catalog.logs.catalogs())
    if not (tools := list(({tool.name: tool for tool in logged} | catalog.tools).values())):
        hint = " It looks like a log whose requests' tools were not logged." * catalog.has_logs
        raise InputError(f"{label}: holds no function declarations.{hint}")
    # Many files have a `name`, which is all that a declaration needs.
    if catalog.stranger and all(tool.parameters is tool.response is None for tool in tools):
        keys = keys_of(catalog.stranger)
        if len(tools) == 1 and not catalog.has_list:
            raise InputError(f"{label}: this is not a catalogue of tools. {keys}")
        _log.warning("%s may not be a catalogue, since no entry has `parameters`. %s", label, keys)
    apis = catalog.apis | catalog.logs.records.apis
    return tools, apis.pop() if len(apis) == 1 else None


def union(catalogs: Mapping[str, Sequence[Tool]]) -> list[Tool]:
    """An app's tools. Of two agents' tools with one name, the first agent's stands."""
    forms: dict[str, list[tuple[str, Tool]]] = {}
    for agent, tools in catalogs.items():
        for tool in tools:
            forms.setdefault(tool.name, []).append((agent or "an unnamed agent", tool))
    check_catalog_size(len(forms))
    clashes = [
        f"{name} ({', '.join(agent for agent, _ in declared)})"
        for name, declared in forms.items()
        if any(tool != declared[0][1] for _, tool in declared)
    ]
    if clashes:
        _log.warning(
            "%d names stand for different tools in different agents, and the catalogue keeps only "
            "the first agent's: %s. Rename them to keep both.",
            *(len(clashes), "; ".join(clashes[:10])),
        )
    return [declared[0][1] for declared in forms.values()]


class _Catalog:
    def __init__(self) -> None:
        self.tools: dict[str, Tool] = {}
        self.logs = History(wants_tools=True)
        self.apis: set[str] = set()
        self.has_logs = self.has_list = self._has_mcp = False
        self.stranger: Json | None = None  # an entry with keys that a declaration does not have

    def read(self, file: OpenFile) -> None:
        if file.is_sqlite:
            raise InputError(f"{file.name}: this is a SQLite database. {_NO_DECLARATIONS}")
        pages, where, self._has_mcp = [], file.name, False
        found = documents(file, read_other=self._not_json, most_held=MAX_REQUEST_BYTES)
        for line, value in _messages_apart(found):
            self._has_mcp = _is_mcp(value)
            where = file.name if line == 1 else f"{file.name}:{line}"
            with at(where):
                if is_openapi(value):
                    for tool in openapi_tools(value):
                        self._add(tool)
                elif is_log(value):
                    self.has_logs = True
                    self.logs.records.add(value)
                elif not _is_mcp(value) or _lists_tools(value):
                    self._add_declared(value)
                    pages.append(_has_next_page(value))
        if pages and pages[-1]:
            _log.warning("%s is one page of a longer tools/list: add the other pages", where)

    def _not_json(self, text: str) -> list[Any] | None:
        is_capture = self._has_mcp or bool(re.search(r'"jsonrpc" ?: ?"2', text))
        return openapi_in_yaml(text) or (_captured_messages(text) if is_capture else None)

    def _add_declared(self, value: Any) -> None:
        _refuse_history(value)
        for entry in objects(object_in(value).get("tools") or value):
            if entry.get("type") == "function":
                self.apis.add("chat" if "function" in entry else "responses")
        for declaration in declarations_in(value):
            _refuse_history(declaration)
            if "name" not in declaration and (look := look_of_row(declaration)):
                raise InputError(look)
            number, name = len(self.tools) + 1, declaration.get("name")
            with at(f"tool {number} ({name[:80]})" if isinstance(name, str) else f"tool {number}"):
                if name is None and "description" not in declaration:
                    raise InputError(f"name: Field required. {keys_of(declaration)}")
                tool = tool_of(declaration)
            self.has_list = self.has_list or declaration is not value
            if declaration.keys() - _USUAL_KEYS:
                self.stranger = self.stranger or declaration
            # A client may ask for the list more than once.
            if "jsonrpc" not in value or self.tools.get(tool.name) != tool:
                self._add(tool)

    def _add(self, tool: Tool) -> None:
        if tool.name in self.tools:
            first, second = list(self.tools).index(tool.name) + 1, len(self.tools) + 1
            raise InputError(f"duplicate tool name {tool.name!r} (tools {first} and {second})")
        self.tools[tool.name] = tool
        check_catalog_size(len(self.tools))


def _messages_apart(values: Iterable[tuple[int, Any]]) -> Iterator[tuple[int, Any]]:
    """JSON-RPC lets several messages share one array."""
    for line, value in values:
        is_batch = isinstance(value, list) and value and _is_mcp(value[0])
        yield from ((line, each) for each in (value if is_batch else [value]))


def _refuse_history(value: Any) -> None:
    if is_eval_set(value):
        raise InputError(f"this is an ADK eval set, not a catalogue. {_NO_DECLARATIONS}")
    if not isinstance(value, dict) or field(value, "parameters", "input_schema") is not None:
        return
    if has_list(value, "turns", "events"):
        raise InputError(f"this is a history, not a catalogue. {_NO_DECLARATIONS}")
    if "mcpServers" in value or "servers" in value:
        raise InputError("this lists MCP servers, not tools. Save a server's reply to tools/list")


def _captured_messages(text: str) -> list[Any]:
    """MCP's, among HTTP headers, server-sent events or a server's own log lines."""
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


def _is_mcp(value: Any) -> bool:
    return isinstance(value, dict) and "jsonrpc" in value


def _lists_tools(message: Json) -> bool:
    """A captured session also holds requests, notifications and the reply to `initialize`."""
    if message.get("error"):
        _log.warning("Left out an MCP reply. %s", keys_of(message))
    return has_list(object_in(message.get("result")), "tools")


def _has_next_page(value: Any) -> bool:
    reply = object_in(value)
    return bool(field(object_in(reply.get("result")) or reply, "next_cursor"))
