"""Declarations in any vendor's spelling, and the catalogues that a log holds."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, NamedTuple

from pydantic.alias_generators import to_camel

from smart_router.dialects.base import MALFORMED
from smart_router.engine.conversation import digest_of
from smart_router.errors import InputError
from smart_router.limits import MAX_CATALOG_TOOLS, MAX_SCHEMA_DEPTH, NAMED_SCHEMAS, is_too_deep
from smart_router.protocol import CALL_TOOL, FIND_TOOLS, Tool, joint_digest
from smart_router_operator.history.readers.events import ADK_OWN_TOOLS
from smart_router_operator.history.readers.fields import (
    Json,
    at,
    decoded,
    field,
    first_text,
    without_nulls,
    written_value,
)
from smart_router_operator.history.readers.notes import Notes

_WRAPPERS = ("result", "tools", "function_declarations", "functions")
_TAKES = ("parameters_json_schema", "parameters", "input_schema")
_MAX_WRAPPING = 8
# What a request's `tools` may hold beside functions. The model's own tools are never pruned.
_GEMINI_BUILT_IN = (
    *("google_search", "google_search_retrieval", "google_maps", "enterprise_web_search"),
    *("code_execution", "url_context", "retrieval", "file_search", "computer_use"),
)
# How the descriptions of our two tools begin, today and in logs of earlier releases.
_OWN_DESCRIPTIONS = (
    "Calls a tool whose declaration is given in the conversation",
    "Gets you more tools",
    "More tools exist than are declared here",
)
_SEARCH = re.compile(r"tool_search|ToolSearch")
_UNDATED = datetime.min.replace(tzinfo=UTC)
_SCHEMAS = {"items", "prefixItems", "additionalProperties", "anyOf", "oneOf", "allOf", "not"}
_RENAMED = {"defs": "$defs", "ref": "$ref"}
_BOUNDS = {"minItems", "maxItems", "minLength", "maxLength", "minProperties", "maxProperties"}


def tool_of(declaration: Json) -> Tool:
    takes = decoded(field(declaration, *_TAKES))
    if isinstance(takes, dict) and takes.keys() == {"json"}:  # Bedrock's
        takes = takes["json"]
    gives = field(declaration, "response_json_schema", "response", "output_schema")
    if is_too_deep(takes) or is_too_deep(gives):
        raise InputError(f"its schema is nested more than {MAX_SCHEMA_DEPTH} deep")
    fields = {
        "name": declaration.get("name"),
        "description": declaration.get("description"),
        "parameters": _json_schema(takes),
        "response": _json_schema(gives),
    }
    return Tool.model_validate(without_nulls(fields))


def check_catalog_size(count: int) -> None:
    if count > MAX_CATALOG_TOOLS:
        raise InputError(f"a catalogue may hold at most {MAX_CATALOG_TOOLS:,} tools")


def declarations_in(value: Any, depth: int = 0) -> Iterator[Json]:
    if depth > _MAX_WRAPPING or not isinstance(value, list | dict):
        raise InputError("not a catalogue: expected a list of {name, description, parameters}")
    if isinstance(value, list):
        for item in value:
            yield from declarations_in(item, depth + 1)
    elif isinstance(inner := field(value, *_WRAPPERS), list | dict) and not _has_schema(value):
        yield from declarations_in(inner, depth + 1)
    elif isinstance(inner := field(value, "function", "tool_spec"), dict):
        yield inner
    elif server := first_text(value, "anthropic_mcp_server_name"):  # Claude Code's traces
        yield value | {"name": f"mcp__{server}__{value.get('name')}"}
    elif not _is_built_in(value):
        yield value


def _has_schema(value: Json) -> bool:
    return "name" in value and field(value, "parameters", "input_schema") is not None


def _is_built_in(value: Json) -> bool:
    if "name" in value or "description" in value:
        # Anthropic's have a name, and a type with a date.
        return first_text(value, "type").rpartition("_")[2].isdecimal()
    of_openai = value.get("type") not in (None, "function")
    return of_openai or field(value, *_GEMINI_BUILT_IN) is not None


@dataclass(frozen=True, slots=True, eq=False)
class ToolList:
    """The tools that a request declared. It has none if they could not be read."""

    declarations: tuple[Json, ...]
    names: frozenset[str]
    ours: frozenset[str]  # these are left out of the declarations and the names
    tokens: int  # 0 if the log has only their names
    deferred: frozenset[str]
    has_search: bool  # the provider's tool search, or a client's
    digest: str  # the same for the same tools in any order
    order: str


class _Measured(NamedTuple):
    declaration: Json
    tokens: float = 0
    digest: str = ""


class LoggedTools:
    """The newest declaration of each tool that each agent sent."""

    def __init__(self, notes: Notes, wanted: bool) -> None:
        """Unless the tools are `wanted`, nothing is said of the flaws in them."""
        self._notes, self._wanted = notes if wanted else Notes(), wanted
        self._names: set[str] = set()
        self._changed: set[str] = set()
        self._lists: dict[int, ToolList] = {}
        self._declarations: dict[int, _Measured] = {}
        self._name_sets: dict[frozenset[str], frozenset[str]] = {}
        self._newest: dict[str, dict[str, tuple[tuple[int, datetime], Json]]] = {}

    def listed(self, logged: Any) -> ToolList | None:
        """One object for each list, however many requests repeat it."""
        if not logged or logged == "[]":
            return None
        text = logged if isinstance(logged, str) else repr(logged)
        if (key := hash(text)) not in self._lists:
            measured = list(map(self._measured, self._read(logged)))
            ours = _ours([each.declaration for each in measured])
            own = tuple(each for each, *_ in measured if each["name"] not in ours)
            digest = joint_digest(each.digest for each in measured)
            self._lists[key] = ToolList(
                declarations=own,
                names=self._names_of(own),
                ours=ours,
                tokens=round(sum(m.tokens for m in measured)) if any(map(_detail, own)) else 0,
                deferred=self._names_of(each for each in own if each.get("defer_loading")),
                has_search=bool(_SEARCH.search(text)),
                digest=digest,
                order=digest_of(digest, *(str(each["name"]) for each in own)),
            )
        return self._lists[key]

    def _names_of(self, declarations: Iterable[Json]) -> frozenset[str]:
        names = frozenset(str(declaration["name"]) for declaration in declarations)
        return self._name_sets.setdefault(names, names)

    def _measured(self, declaration: Json) -> _Measured:
        key = hash(repr(declaration))
        if key not in self._declarations:
            try:
                tool = tool_of(declaration)
                self._declarations[key] = _Measured(declaration, tool.tokens(), tool.digest())
            except MALFORMED:  # `catalogs` reports it, if it is wanted
                self._declarations[key] = _Measured(declaration)
        return self._declarations[key]

    def _read(self, logged: Any) -> list[Json]:
        listed = written_value(logged)
        try:
            if isinstance(listed, list):
                listed = [decoded(each) for each in listed]
            found = list(declarations_in(listed))
        except InputError:
            self._notes.add("Left out {} lists of tools that are cut short or are not JSON.")
            return []
        named = [each for each in found if first_text(each, "name")]
        self._notes.add("Left out {} logged tools that have no name.", len(found) - len(named))
        names = {each["name"] for each in named}
        self._notes.add(
            "{} tools have the same name as another in their request. The first of each is kept.",
            len(named) - len(names),
        )
        if self._wanted:
            self._names |= names
            check_catalog_size(len(self._names))
        return named

    def add(
        self, agent: str, tools: ToolList | None, time: datetime | None, from_adk: bool
    ) -> None:
        newest = self._newest.setdefault(agent, {})
        for declaration in tools.declarations if tools else ():
            name = str(declaration["name"])
            rank = _detail(declaration), time or _UNDATED
            if from_adk and (name in ADK_OWN_TOOLS or name == CALL_TOOL):
                continue
            known_rank, known = newest.setdefault(name, (rank, declaration))
            if known is not declaration and known_rank[0] == rank[0]:
                self._changed.add(name)
            if known_rank < rank:
                newest[name] = rank, declaration

    def add_analytics(self, agent: str, logged: Any, time: datetime | None) -> None:
        if self._wanted and isinstance(logged, list):
            tools = [{"name": each} if isinstance(each, str) else each for each in logged]
            self.add(agent, self.listed(tools), time, from_adk=True)

    def catalogs(self) -> dict[str, list[Tool]]:
        """By name, since a log's rows come in no particular order."""
        catalogs: dict[str, list[Tool]] = {}
        for agent, newest in sorted(self._newest.items()):
            for name, (_, declaration) in sorted(newest.items()):
                with at(f"the logged tool {name}"):
                    catalogs.setdefault(agent, []).append(tool_of(declaration))
        tools = [tool for listed in catalogs.values() for tool in listed]
        self._notes.add(
            "The log declares {} tools in more than one form, and the newest is kept: "
            + ", ".join(sorted(self._changed)[:10]),
            len(self._changed),
        )
        bare = sum(not tool.description and tool.parameters is None for tool in tools)
        self._notes.add(
            "The log lacks the parameters of {} tools, so they look smaller than they are. "
            "A catalogue from `qualify --app ... --write-catalog` is better.",
            bare if any(tool.parameters is not None for tool in tools) else len(tools),
        )
        return catalogs


def _ours(declarations: list[Json]) -> frozenset[str]:
    """An agent may have a tool of the same name, so it takes our words, or both names at once."""
    described = {str(each["name"]): first_text(each, "description") for each in declarations}
    if described.get(FIND_TOOLS) == described.get(CALL_TOOL) == "":
        return frozenset({FIND_TOOLS, CALL_TOOL})
    return frozenset(
        name for name, words in described.items() if words.startswith(_OWN_DESCRIPTIONS)
    )


def _detail(declaration: Json) -> int:
    """A log may hold a tool's name alone, or leave its parameters out."""
    return 2 if field(declaration, *_TAKES) is not None else bool(declaration.get("description"))


def _json_schema(schema: Any) -> Any:
    if isinstance(schema, list):
        return list(map(_json_schema, schema))
    if schema == "[REDACTED]":  # the analytics log, for a parameter named like a secret
        return {}
    if not isinstance(schema, dict):
        return schema
    converted = _from_gemini(schema) if _is_geminis(schema) else dict(schema)
    for key, value in converted.items():
        if key in NAMED_SCHEMAS and isinstance(value, dict):
            converted[key] = {name: _json_schema(each) for name, each in value.items()}
        elif key in _SCHEMAS:
            converted[key] = _json_schema(value)
    return converted


def _is_geminis(schema: Json) -> bool:
    kind = schema.get("type")
    return (isinstance(kind, str) and kind.isupper()) or "any_of" in schema or "ref" in schema


def _from_gemini(schema: Json) -> Json:
    converted = {}
    for key, value in schema.items():
        name = _RENAMED.get(key) or (to_camel(key) if "_" in key else key)
        if value is None or value == "TYPE_UNSPECIFIED":
            continue
        if name in _BOUNDS and isinstance(value, str) and value.isdecimal():
            value = int(value)  # the REST API writes 64-bit numbers as text
        converted[name] = value.lower() if name == "type" and isinstance(value, str) else value
    return converted
