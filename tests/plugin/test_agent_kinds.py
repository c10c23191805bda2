"""Pruning in each way that an ADK agent can be put together and run."""

import asyncio
import sys
from contextlib import aclosing, asynccontextmanager
from pathlib import Path

from google.adk.agents import LiveRequestQueue, LlmAgent, ParallelAgent
from google.adk.models.base_llm_connection import BaseLlmConnection
from google.adk.models.google_llm import Gemini
from google.adk.models.llm_response import LlmResponse
from google.adk.tools.agent_tool import AgentTool
from google.adk.tools.base_toolset import BaseToolset
from google.adk.tools.function_tool import FunctionTool
from google.adk.tools.mcp_tool import McpToolset, StdioConnectionParams
from google.genai import types
from mcp import StdioServerParameters

from tests.support.agents import MENU, NAMES, Chat, content, eventually, make_tool, shop, stamps
from tests.support.model_server import Calls, Says


async def test_a_sub_agent_is_routed_on_the_message_current_at_its_first_call(
    model, sidecar, router
):
    sidecar.menu = [*MENU, "get_invoice"]
    tools = [make_tool("get_invoice"), make_tool("pay_invoice")]
    billing = shop(model, name="billing", tools=tools)
    chat = Chat(shop(model, sub_agents=[billing]), [router()])
    model.script(Says(), Calls(("transfer_to_agent", {"agent_name": "billing"})))
    for message in "Hello", "Send my invoice", "Thanks":
        await chat.say(message)

    own = [[name for name in r.names if name != "transfer_to_agent"] for r in model.requests]
    assert own == [MENU, MENU, ["get_invoice"], ["get_invoice"]]
    assert all("transfer_to_agent" in request.names for request in model.requests)
    assert [(ask.agent, ask.message) for ask in sidecar.asked] == [
        ("shop", "Hello"),
        ("billing", "Send my invoice"),
    ]


async def test_agents_that_have_not_spoken_are_indexed_in_advance(model, sidecar, router):
    child, tool = shop(model, name="child"), AgentTool(shop(model, name="helper", tools=[]))
    tool.agent.tools.append(make_tool("search_web"))
    await Chat(shop(model, sub_agents=[child], extra=[tool]), [router()]).say()

    await eventually(lambda: len(sidecar.catalogs) == 3)
    assert {each.agent for each in sidecar.catalogs.values()} == {"shop", "child", "helper"}


async def test_parallel_agents_each_keep_their_own_decision(model, sidecar, router):
    sidecar.menu = ["get_order", "left_1"]
    left = shop(model, name="left", tools=[make_tool("left_1"), make_tool("left_2")])
    chat = Chat(ParallelAgent(name="both", sub_agents=[left, shop(model)]), [router()])
    await chat.say()
    await chat.say()

    assert sorted(r.names for r in model.requests) == [["get_order"]] * 2 + [["left_1"]] * 2
    assert len(sidecar.asked) == 2


async def test_an_agent_tool_child_is_routed_on_each_request_under_its_root(model, sidecar, router):
    sidecar.menu = ["helper", "get_order"]
    child = shop(model, name="helper", tools=[make_tool("get_order"), make_tool("play_song")])
    chat = Chat(shop(model, extra=[AgentTool(child)]), [router()])
    model.script(Calls(("helper", {"request": "Find it"})), Says(), Says())
    await chat.say()
    sidecar.menu = ["play_song"]
    model.script(Calls(("helper", {"request": "Sing"})), Says(), Says())
    await chat.say()
    await chat.close()

    parent = ["get_order", "helper"]
    assert [r.names for r in model.requests] == [
        *(parent, ["get_order"], parent),
        *(parent, ["play_song"], parent),
    ]
    assert [(ask.message, ask.root) for ask in sidecar.asked[1:]] == [
        ("Find it", "s"),
        ("Sing", "s"),
    ]
    assert {part.root_id for part in sidecar.parts} == {"s"}
    assert list((await chat.session()).state) == ["smart_router:shop"]


async def test_mcp_tools_are_pruned_and_cached_but_never_their_errors(model, sidecar, router):
    script = str(Path(__file__).with_name("mcp_shop.py"))
    server = StdioServerParameters(command=sys.executable, args=[script])
    toolset = McpToolset(
        connection_params=StdioConnectionParams(server_params=server, timeout=120),
        tool_name_prefix="erp",
    )
    sidecar.menu = ["erp_get_order"]
    chat = Chat(shop(model, tools=[toolset]), [router(cacheable_tools={"erp_get_order": 600})])
    model.script(*(Calls(("erp_get_order", {"id": id})) for id in ("7", "7", "lost", "lost", "8")))
    model.script(Calls(("erp_get_weather", {"city": "Oslo"})))
    await chat.say()
    await chat.close()

    assert {tuple(request.names) for request in model.requests} == {("erp_get_order",)}
    texts = [result["content"][0]["text"] for result in model.requests[-1].results]
    assert (texts[:2], texts[4:]) == (["run 1", "run 1"], ["run 4", "rain"])
    (catalog,) = sidecar.catalogs.values()
    assert catalog.tools[0].parameters["required"] == ["id"]


class Changing(BaseToolset):
    def __init__(self, names_by_user):
        super().__init__()
        self.names_by_user = names_by_user

    async def get_tools(self, readonly_context=None):
        names = self.names_by_user[readonly_context.user_id]
        return [FunctionTool(make_tool(name)) for name in names]


async def test_each_user_gets_a_subset_of_their_own_tools(model, sidecar, router):
    toolset = Changing({"ann": NAMES, "bob": ["play_song", "get_order"]})
    chat = Chat(shop(model, tools=[toolset]), [router()])
    for user in "ann", "bob", "ann":
        await chat.say(user=user)

    assert [request.names for request in model.requests] == [MENU, ["get_order"], MENU]
    assert len(sidecar.catalogs) == 2


async def test_a_tool_that_appears_in_mid_session_is_sent_and_is_no_miss(model, sidecar, router):
    toolset = Changing({"ann": NAMES})
    chat = Chat(shop(model, tools=[toolset]), [router()])
    await chat.say()
    toolset.names_by_user["ann"] = ["new_skill", *NAMES]
    model.script(Calls("new_skill"))
    await chat.say()
    await chat.close()

    assert model.requests[1].names == ["new_skill", *MENU]
    assert (sidecar.parts[1].missed, sidecar.parts[1].menu) == (False, [*MENU, "new_skill"])


async def test_a_session_whose_whole_menu_disappears_gets_what_is_left(model, router):
    toolset = Changing({"ann": NAMES})
    chat = Chat(shop(model, tools=[toolset]), [router()])
    for names in NAMES, NAMES[2:], NAMES:
        toolset.names_by_user["ann"] = names
        await chat.say()

    assert [request.names for request in model.requests] == [MENU, NAMES[2:], NAMES]


async def test_tools_with_one_name_stay_or_go_together(model, sidecar, router):
    twins = [make_tool("get_order", "The twin."), make_tool("play_song", "The twin.")]
    await Chat(shop(model, extra=twins), []).say()
    await Chat(shop(model, extra=twins), [router()]).say()

    plain, pruned = model.requests
    assert pruned.declarations == [each for each in plain.declarations if each["name"] in MENU]
    (catalog,) = sidecar.catalogs.values()
    assert [tool.name for tool in catalog.tools] == NAMES


async def test_a_litellm_model_gets_the_menu(model, sidecar, router):
    agent = LlmAgent(name="shop", model=model.litellm(), tools=list(map(make_tool, NAMES)))
    chat = Chat(agent, [router()])
    model.script(Calls("get_order"))
    await chat.say()
    await chat.close()

    assert [(r.path, r.names) for r in model.requests] == [("/v1/chat/completions", MENU)] * 2
    assert [usage.model for usage in sidecar.parts[0].turns[0].usage] == ["openai/gpt-4o"] * 2


async def test_a_response_with_no_token_counts_is_recorded_without_usage(chat, model, sidecar):
    model.reports_usage = False
    model.script(Calls("get_order"))
    events = await chat.say()
    await chat.close()

    assert len(stamps(events)) == 2
    assert (sidecar.parts[0].turns[0].usage, sidecar.parts[0].needed) == ([], {"get_order"})


async def test_the_synchronous_runner_prunes_polls_and_records_between_its_loops(
    chat, model, sidecar, announce
):
    def say():
        return list(chat.runner.run(user_id="ann", session_id="s", new_message=content("Hi")))

    for _ in range(2):
        await asyncio.to_thread(say)
    await announce(mode="shadow")
    await asyncio.to_thread(say)

    assert [request.names for request in model.requests] == [MENU, MENU, NAMES]
    await eventually(lambda: len(sidecar.parts) == 3)


async def test_the_plugin_works_after_any_number_of_closes(model, sidecar, router, announce):
    plugin = router()
    chat = Chat(shop(model), [plugin])

    async def close_in_mid_run(**_):
        await asyncio.gather(plugin.close(), plugin.close())

    chat.runner.agent.after_tool_callback = close_in_mid_run
    await plugin.close()
    model.script(Calls("get_order"))
    await chat.say()
    await plugin.close()
    await chat.say(session="new")
    await announce(withdrawn=["g1"])
    await chat.say()
    await plugin.close()

    assert [request.names for request in model.requests] == [MENU, MENU, MENU, NAMES]
    assert [part.id for part in sidecar.parts] == ["s", "new", "s"]


class OneLiveTurn(BaseLlmConnection):
    def __init__(self):
        self.spoken_to = asyncio.Event()

    async def send_content(self, content):
        self.spoken_to.set()

    async def receive(self):
        await self.spoken_to.wait()
        self.spoken_to.clear()
        yield LlmResponse(content=types.ModelContent("ok"))
        yield LlmResponse(turn_complete=True)

    async def send_history(self, history): ...
    async def send_realtime(self, blob): ...
    async def close(self): ...


async def test_a_live_connection_is_left_alone_and_recorded_as_such(model, sidecar, router):
    declared = []

    class LiveGemini(Gemini):
        @asynccontextmanager
        async def connect(self, llm_request):
            declared.append(
                [each.name for each in llm_request.config.tools[0].function_declarations]
            )
            yield OneLiveTurn()

    agent = shop(model)
    agent.model = LiveGemini(**dict(agent.model))
    chat, queue = Chat(agent, [router()]), LiveRequestQueue()
    queue.send_content(content("Where is my order?"))
    events = chat.runner.run_live(user_id="ann", session_id="s", live_request_queue=queue)
    async with aclosing(events):
        await anext(events)
        await eventually(lambda: sidecar.parts)
    await chat.say()

    assert (declared, model.requests[0].names) == ([NAMES], NAMES)
    assert (sidecar.parts[0].reason, sidecar.parts[0].pruned) == ("live", False)
