import asyncio
import json
import logging

import pytest
import yaml
from google.adk.tools.openapi_tool import OpenAPIToolset
from google.genai import types
from mcp.types import ListToolsResult

from smart_router.errors import InputError
from smart_router.limits import MAX_CATALOG_TOOLS, MAX_SCHEMA_DEPTH
from smart_router.protocol import Tool
from smart_router_operator.history.readers import read_catalog
from smart_router_operator.history.readers.catalog import union
from tests.readers.habits import HABITS
from tests.support.cli import run

SCHEMA = {
    "type": "object",
    "properties": {
        "type": {"type": "string", "enum": ["OPEN", "PAID"]},
        "order_ids": {"type": "array", "items": {"type": "integer"}, "minItems": 1},
    },
    "required": ["order_ids"],
}
OURS = [
    {"name": "get_order", "description": "Finds an order, 注文.", "parameters": SCHEMA},
    {"name": "ping", "description": "Says hello.", "parameters": {"type": "object"}},
]
TOOLS = [Tool(**each) for each in OURS]


def renamed(key):
    return [
        {"name": each["name"], "description": each["description"], key: each["parameters"]}
        for each in OURS
    ]


MCP = ListToolsResult(tools=renamed("inputSchema")).model_dump(mode="json", by_alias=True)
CHAT = [{"type": "function", "function": each | {"strict": True}} for each in OURS]
GEMINI = types.Tool(function_declarations=OURS)
REST = GEMINI.model_dump(mode="json", by_alias=True, exclude_none=True)
FORMATS = {
    "ours": OURS,
    "MCP result": MCP,
    "MCP reply": {"jsonrpc": "2.0", "id": 1, "result": MCP},
    "OpenAI tools": CHAT,
    "OpenAI request": {"model": "gpt-4o", "messages": [], "tools": CHAT},
    "OpenAI Responses": [{"type": "web_search"}, *({"type": "function"} | each for each in OURS)],
    "OpenAI functions": {"functions": OURS},
    "Gemini SDK": GEMINI.model_dump(mode="json"),
    "Gemini request": {"contents": [], "tools": [{"googleSearch": {}}, REST]},
    "Gemini SDK request": {"model": "gemini", "contents": [], "config": {"tools": [REST]}},
    "Gemini declarations": REST["functionDeclarations"],
    "Gemini JSON Schema": {"functionDeclarations": renamed("parametersJsonSchema")},
}


@pytest.mark.parametrize("catalog", FORMATS.values(), ids=FORMATS)
def test_every_format_however_saved_gives_the_same_tools(tmp_path, catalog):
    for name, habit in HABITS.items():
        for indent in (None, 2):
            text = json.dumps(catalog, indent=indent, ensure_ascii=False) + "\n"
            (tmp_path / "tools.json").write_bytes(habit(text))
            assert read_catalog(tmp_path / "tools.json") == TOOLS, name


def test_extra_keys_nulls_and_one_tool_a_line_change_nothing(saved):
    extra = {"owner": {"team": "shop"}, "tags": ["a"], "response": None}
    assert read_catalog(saved(*(each | extra for each in OURS))) == TOOLS


@pytest.mark.parametrize("key", ["response", "outputSchema", "response_json_schema"])
def test_what_a_tool_returns_is_read(saved, key):
    assert read_catalog(saved([{"name": "a", key: SCHEMA}]))[0].response == SCHEMA


def test_a_folder_joins_several_servers_and_a_missing_page_is_noticed(saved, caplog):
    saved({"tools": MCP["tools"][:1], "nextCursor": "2"}, name="servers/a.json")
    folder = saved({"tools": MCP["tools"][1:]}, name="servers/b.json").parent
    with caplog.at_level(logging.WARNING):
        assert read_catalog(folder) == TOOLS
    assert "a.json is one page of a longer tools/list" in caplog.text


def nested(levels, key="items"):
    schema = {"type": "string"}
    for _ in range(levels - 1):
        schema = {"properties": {"a": schema}} if key == "properties" else {key: schema}
    return [{"name": "deep", "parameters": schema}]


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ([*OURS, OURS[0]], "file.json: duplicate tool name 'get_order' (tools 1 and 3)"),
        ('[\n\n{"name": "a"},\n{"name" "b"}\n]', "not JSON: Expecting ':' delimiter at line 4"),
        ('{"name": "a"}\n{"name": "b"\n', "file.json:2: not JSON"),
        ([OURS[0], {"description": "x"}], "file.json: tool 2: name: Field required"),
        ([{"name": "a", "parameters": ["id"]}], "tool 1 (a): parameters: Input should be"),
        (["get_order"], "not a catalogue"),
        ({"id": "s", "turns": []}, "this is a history, not a catalogue"),
        ("", "holds no function declarations"),
        ([], "holds no function declarations"),
        (nested(MAX_SCHEMA_DEPTH + 1), "tool 1 (deep): its schema is nested more than 64 deep"),
        (nested(400, "default"), "tool 1 (deep): its schema is nested more than 64 deep"),
        ("[" * 100_000, "file.json:1: the JSON is too deep"),
        ([{"name": f"t{n}"} for n in range(MAX_CATALOG_TOOLS + 1)], "at most 10,000 tools"),
    ],
    ids=lambda value: value[:40] if isinstance(value, str) else "",
)
def test_a_bad_catalogue_is_explained_with_exit_2(saved, content, words):
    result = run("qualify", "--catalog", saved(content))
    assert (result.code, result.out) == (2, "")
    assert words in result.err


def test_a_catalogue_at_the_limits_is_read(saved):
    tools = [{"name": f"t{n}"} for n in range(MAX_CATALOG_TOOLS - 1)]
    read = read_catalog(saved(tools + nested(MAX_SCHEMA_DEPTH, "properties")))
    assert len(read) == MAX_CATALOG_TOOLS
    assert Tool.model_validate_json(read[-1].model_dump_json()) == read[-1]


def test_messages_use_the_label_of_a_mounted_file(saved):
    with pytest.raises(InputError, match=r"^support-tools/tools\.json:1: not JSON"):
        read_catalog(saved("nonsense"), "support-tools/tools.json")


OPENAPI = """\
components:
  schemas:
    Order: {type: object, properties: {placedOn: {type: string, example: 2026-01-31}}}
openapi: 3.0.3
info: {title: Shop, version: 1}
paths:
  /orders/{orderId}:
    get:
      operationId: getOrderByID
      summary: Finds an order.
      parameters: [{name: orderId, in: path, required: true, schema: {type: string}}]
      responses: {200: {description: It.}}
    put:
      requestBody: {content: {application/json: {schema: {$ref: '#/components/schemas/Order'}}}}
      responses: {200: {description: Done.}}
"""


def test_an_openapi_document_gives_the_tools_that_adk_would_make(saved):
    document = json.loads(json.dumps(yaml.safe_load(OPENAPI), default=str))
    tools = read_catalog(saved(OPENAPI))
    assert tools == read_catalog(saved(document))
    made = asyncio.run(OpenAPIToolset(spec_dict=document).get_tools())
    assert [tool.name for tool in tools] == [tool.name for tool in made]
    assert (tools[0].name, tools[0].description) == ("get_order_by_id", "Finds an order.")
    assert [list(tool.parameters["properties"]) for tool in tools] == [["order_id"], ["placed_on"]]


def test_words_that_old_yaml_takes_for_other_things_stay_words(saved):
    query = "{name: on, in: query, schema: {type: string, enum: [NO, =]}}, "
    document = OPENAPI.replace("parameters: [", f"parameters: [{query}") + "x-log: {2026-01-31: a}"
    assert read_catalog(saved(document))[0].parameters["properties"]["on"]["enum"] == ["NO", "="]


REPLY = json.dumps({"jsonrpc": "2.0", "id": 2, "result": MCP})
HELLO = json.dumps({"jsonrpc": "2.0", "id": 1, "result": {"capabilities": {"tools": {}}}})
CAPTURES = {
    "curl": f"event: message\r\ndata: {REPLY}\r\n\r\n",
    "curl -i": f"HTTP/1.1 200 OK\r\ncontent-type: application/json\r\n\r\n{REPLY}",
    "with pings": f": ping\n\nid: 1\ndata:{HELLO}\n\ndata: {REPLY}\n\n",
    "stdio": f'{HELLO}\n{{"jsonrpc": "2.0", "method": "notifications/message"}}\n{REPLY}\n',
    "stdio with log lines": f"[INFO] starting\n{HELLO}\n{{oops\n{REPLY}\nbye\n",
    "a client's log": f"09:30:00 [info] Message from server: {REPLY} {{ metadata: undefined }}\n",
    "an event of many lines": "data: " + REPLY.replace(', "', ',\ndata: "'),
    "asked twice": f"{REPLY}\n{REPLY}\n",
    "a batch": f"[{HELLO}, {REPLY}]",
}


@pytest.mark.parametrize("text", CAPTURES.values(), ids=CAPTURES)
def test_an_mcp_reply_is_read_as_people_capture_it(saved, text):
    assert read_catalog(saved(text)) == TOOLS


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ({"eval_set_id": "s", "name": "shop", "description": "", "eval_cases": []}, "ADK eval set"),
        ([{"name": "case", "data": [{"query": "Hi", "reference": ""}]}], "ADK eval set"),
        ({"name": "run", "id": "s", "events": []}, "this is a history"),
        ({"name": "agent", "description": "A card.", "skills": []}, "not a catalogue of tools"),
        ({"name": "shop", "model": "gpt-5"}, "not a catalogue of tools. Its keys are name, model"),
        ({"mcpServers": {}}, "lists MCP servers"),
        ({"swagger": "2.0", "paths": {}}, "convert it to OpenAPI 3"),
        ({"openapi": "3.0.0", "paths": {"/": {"get": 1}}}, "ADK cannot make tools of this OpenAPI"),
        ("openapi: 3.0.0\npaths:\n\t/a: {}", "cannot be read as YAML at line 3: found character"),
        ("- name: a\n", "Export the data as JSON"),
        ("[{'name': 'a'}]", "enclosed in double quotes"),
    ],
)
def test_a_file_of_another_kind_is_refused_with_what_it_is(saved, content, words):
    with pytest.raises(InputError, match=words):
        read_catalog(saved(content))


def test_different_tools_of_one_name_in_two_agents_are_named(caplog):
    other = Tool(name="ping", description="Plays.")
    assert union({"shop": TOOLS, "billing": TOOLS[:1], "games": [other]}) == TOOLS
    assert "ping (shop, games)" in caplog.text
    assert "get_order" not in caplog.text


def test_a_list_of_other_named_things_draws_a_warning(saved, caplog):
    read_catalog(saved([{"name": "a"}, {"name": "b", "description": "."}]))
    assert not caplog.text
    read_catalog(saved([{"name": "a", "args_schema": SCHEMA}]))
    assert "no entry has `parameters`. Its keys are name, args_schema" in caplog.text


def test_a_log_with_too_many_tools_is_refused_before_its_end_is_read(saved):
    names = [{"name": f"t{n}"} for n in range(MAX_CATALOG_TOOLS + 1)]
    rows = ({"messages": [], "tools": half} for half in (names[::2], names[1::2]))
    with pytest.raises(InputError, match=r"file\.json:2: a catalogue may hold at most 10,000"):
        read_catalog(saved(*rows, "{oops"))
