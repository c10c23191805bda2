"""Agents in three frameworks, with the real router. Only their environment names the proxy."""

import json
from itertools import pairwise

import pytest

from smart_router.session.record import has_missed
from smart_router.storage import history
from tests.proxy.agents import KEY
from tests.proxy.command import ROUTING_ALL, running_proxy
from tests.proxy.servers import Provider, serving
from tests.proxy.wire import Reply
from tests.support import shop
from tests.support.sidecar import eventually

INSTRUCTION = "You help the customers of a shop."
TURNS = ["please cancel my order", "now use restore_password for me", "and the other thing"]
CALLS = [
    ("cancel_order", {"order_id": "7"}),
    ("restore_password", {"password_id": "8"}),
    ("export_warranty", {"warranty_id": "9"}),
]


async def langgraph(ran):
    from langchain_core.tools import StructuredTool
    from langchain_openai import ChatOpenAI
    from langgraph.checkpoint.memory import InMemorySaver
    from langgraph.graph import START, MessagesState, StateGraph
    from langgraph.prebuilt import ToolNode, tools_condition

    tools = [
        StructuredTool(
            name=spec.name,
            description=spec.description,
            args_schema=spec.parameters,
            func=lambda name=spec.name, **arguments: ran.append((name, arguments)) or "ok",
        )
        for spec in shop.tools()
    ]
    model = ChatOpenAI(model="gpt-5.4", streaming=True).bind_tools(tools)

    def think(state):
        return {"messages": [model.invoke([("system", INSTRUCTION), *state["messages"]])]}

    graph = StateGraph(MessagesState).add_node(think).add_node("tools", ToolNode(tools))
    graph.add_edge(START, "think").add_edge("tools", "think")
    agent = graph.add_conditional_edges("think", tools_condition).compile(InMemorySaver())
    for text in TURNS:
        state = agent.invoke({"messages": [("user", text)]}, {"configurable": {"thread_id": "1"}})
        yield state["messages"][-1].content


async def openai_agents(ran):
    from agents import Agent, FunctionTool, Runner

    def tool(spec):
        async def invoke(_, arguments):
            ran.append((spec.name, json.loads(arguments)))
            return "ok"

        return FunctionTool(spec.name, spec.description, spec.parameters, invoke)

    tools = [tool(spec) for spec in shop.tools()]
    agent, items = Agent(name="shop", model="gpt-5.4", instructions=INSTRUCTION, tools=tools), []
    for text in TURNS:
        result = Runner.run_streamed(agent, [*items, {"role": "user", "content": text}])
        async for _ in result.stream_events():
            pass
        items = result.to_input_list()
        yield result.final_output


async def pydantic_ai(ran):
    from pydantic_ai import Agent, Tool

    def tool(spec):
        def invoke(**arguments):
            ran.append((spec.name, arguments))
            return "ok"

        return Tool.from_schema(invoke, spec.name, spec.description, spec.parameters)

    tools, messages = [tool(spec) for spec in shop.tools()], []
    async with Agent("anthropic:claude-opus-5-5", instructions=INSTRUCTION, tools=tools) as agent:
        for text in TURNS:
            result = await agent.run(text, message_history=messages)
            messages = result.all_messages()
            yield result.output


@pytest.fixture(scope="module")
def shop_app(tmp_path_factory):
    folder, provider = tmp_path_factory.mktemp("shop"), Provider()
    flags = (*ROUTING_ALL, "--top-up", "lean", "--recovery")
    flags += ("--store", folder / "store", "--flush-seconds", 0.05)
    with serving(provider) as port, running_proxy(f"http://127.0.0.1:{port}", *flags) as sidecar:
        yield provider, sidecar, folder / "store"


def stored(store):
    files = store.rglob("*.jsonl*")
    return [part for file in files for part in history.decode(file.read_bytes(), file.name)]


@pytest.mark.parametrize("framework", [langgraph, openai_agents, pydantic_ai])
async def test_an_unchanged_agent_is_pruned_topped_up_and_recorded(
    framework, shop_app, monkeypatch
):
    provider, sidecar, store = shop_app
    for name, value in {
        "OPENAI_BASE_URL": f"{sidecar.base_url}/v1",
        "ANTHROPIC_BASE_URL": sidecar.base_url,
        **dict.fromkeys(["OPENAI_API_KEY", "ANTHROPIC_API_KEY"], KEY),
        "OPENAI_AGENTS_DISABLE_TRACING": "1",
        "LANGSMITH_TRACING": "false",
    }.items():
        monkeypatch.setenv(name, value)
    provider.heard.clear()
    for call in CALLS:
        provider.will_call(*call)
        provider.script.append(Reply("Done."))
    provider.script.insert(
        -2, Reply("Let me look. ", [("find_tools", {"query": "export_warranty"})])
    )
    ran, before = [], {part.part for part in stored(store)}

    assert [said[-5:] async for said in framework(ran)] == ["Done."] * 3

    assert (ran, provider.refusals) == (CALLS, [])
    assert len(provider.prompts[0].declared) < len(shop.tools()) / 2
    for earlier, later in pairwise(provider.prompts):
        assert later.pieces[: len(earlier.pieces)] == earlier.pieces
    eventually(lambda: len(stored(store)) == len(before) + 3, "three turns to be stored")
    parts = sorted((p for p in stored(store) if p.part not in before), key=lambda p: p.time)
    assert len({part.id for part in parts}) == 1
    assert [part.needed for part in parts] == [{name} for name, _ in CALLS]
    assert not any(map(has_missed, parts))
    assert sum(len(part.turns[0].usage) for part in parts) == len(provider.prompts)

    sidecar.post("/v1/outcomes", {"session": parts[0].id, "score": 0.5}).raise_for_status()
    eventually(lambda: len(stored(store)) == len(before) + 4, "the outcome to be stored")
    (whole,) = [each for each in history.merge_parts(stored(store)) if each.birth == parts[0].birth]
    assert (whole.outcome, len(whole.turns)) == (0.5, 3)
