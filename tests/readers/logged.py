"""One stretch of traffic through ADK's real Runner, as each of its three witnesses saw it."""

from contextlib import suppress
from dataclasses import dataclass

from google.adk.agents import LlmAgent
from google.adk.agents.run_config import RunConfig, StreamingMode
from google.adk.tools.agent_tool import AgentTool
from google.adk.tools.function_tool import FunctionTool
from google.genai import errors, types

from smart_router import SmartRouterPlugin
from tests.support.agents import MENU, Chat, make_tool, shop
from tests.support.analytics import captured_analytics
from tests.support.model_server import Calls, Fails, ModelServer, Says
from tests.support.scripted_sidecar import ScriptedSidecar

LONG_MESSAGE = "Summarise this contract. " * 2000
SESSIONS = ("plain", "streamed", "transfer", "nested", "confirmed", "long", "crashed")


@dataclass
class Logged:
    rows: list  # by the analytics plugin, as `bq extract` writes them
    exports: list  # ADK's own `Session` objects
    parts: list  # by our plugin


def _agent(model):
    def log_in(name: str, password: str) -> dict:
        """Logs a customer in."""
        return {}

    def helper(name, *tools):
        return LlmAgent(name=name, model=model.gemini(), tools=list(tools))

    archivist = helper("archivist", make_tool("open_archive"))
    researcher = helper("researcher", make_tool("search_web"), AgentTool(archivist))
    refund = FunctionTool(make_tool("refund"), require_confirmation=True)
    billing = helper("billing", make_tool("get_invoice"))
    return shop(model, extra=[AgentTool(researcher), refund, log_in], sub_agents=[billing])


async def _converse(chat, model):
    model.script(Calls(("get_order", {"id": "A-1"})), Says(), Calls("send_email"), Says())
    await chat.say("Where is order A-1? Ünïcödé 注文", "plain")
    await chat.say("Mail me the answer", "plain")

    model.script(Calls("get_order", "update_order"), Says("All done"))
    await chat.say("Change it", "streamed", run_config=RunConfig(streaming_mode=StreamingMode.SSE))

    to_billing = Calls(("transfer_to_agent", {"agent_name": "billing"}))
    model.script(Says(), to_billing, Calls("get_invoice"), Says())
    await chat.say("Hello", "transfer")
    await chat.say("Send my invoice", "transfer")

    down = [Calls((name, {"request": f"Ask the {name}"})) for name in ("researcher", "archivist")]
    model.script(*down, Calls("open_archive"), Says(), Says(), Says())
    await chat.say("Look into it", "nested")

    model.script(Calls("refund"))
    events = await chat.say("Refund it", "confirmed")
    asked = [call for event in events for call in event.get_function_calls()][-1]
    answer = types.FunctionResponse(id=asked.id, name=asked.name, response={"confirmed": True})
    await chat.say(types.UserContent(types.Part(function_response=answer)), "confirmed")

    await chat.say(LONG_MESSAGE, "long")

    model.script(Calls("get_weather"), Fails(403))
    with suppress(errors.ClientError):
        await chat.say("Will it rain?", "crashed")


async def log_traffic():
    settings = {"custom_metadata_allowlist": ["smart_router"], "gcs_bucket_name": "offloaded"}
    with (
        captured_analytics(**settings) as (logger, rows),
        ModelServer() as model,
        ScriptedSidecar(MENU) as sidecar,
    ):
        sidecar.state["historyText"] = "turns"
        model.cached_tokens = lambda _: 40
        router = SmartRouterPlugin(sidecar_url=sidecar.url, deadline_seconds=30)
        chat = Chat(_agent(model), [router, logger])
        await _converse(chat, model)
        exports = [await chat.session(name) for name in SESSIONS]
        await chat.close()
    return Logged(rows, exports, sidecar.parts)
