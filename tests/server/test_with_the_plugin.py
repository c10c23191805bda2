"""The real plugin in ADK's real Runner, with the real sidecar behind it."""

import asyncio

from google.adk.agents import LlmAgent

from smart_router import SmartRouterPlugin, load_config
from tests.server.app import CANCEL, NAMES, TOOLS
from tests.support.agents import Chat, eventually, make_tool
from tests.support.model_server import Calls, ModelServer


async def test_a_session_is_pruned_recorded_and_released(sidecar, serve, app):
    generation = serve(history_text="opening", top_up="none", recovery=False)
    tools = [make_tool(tool.name, tool.description + " More." * 100) for tool in TOOLS]
    plugin = SmartRouterPlugin(load_config(sidecar_url=sidecar.url, deadline_seconds=60))
    with ModelServer() as model:
        agent = LlmAgent(
            name="shop", model=model.gemini(), tools=tools, instruction="Help. " * 2000
        )
        chat = Chat(agent, [plugin])
        model.script(Calls("cancel_order"))
        await chat.say(CANCEL)
        menu = model.requests[0].names
        assert {"cancel_order"} < set(menu) < set(NAMES)

        await eventually(app.recorded, 120)
        (recorded,) = app.recorded()
        assert (recorded.opening, recorded.needed) == (CANCEL, {"cancel_order"})
        assert (sorted(recorded.menu), recorded.generation) == (menu, generation.name)

        sidecar.roll_out(app.rollout(generation, withdrawn=[generation.name]))
        async with asyncio.timeout(120):
            while model.requests[-1].names != NAMES:
                await asyncio.sleep(0.2)
                await chat.say("and then?")
        await chat.close()
