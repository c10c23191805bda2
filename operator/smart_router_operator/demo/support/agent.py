"""The agents: `support` talks to the customer and hands money matters to `billing`."""

import os
from importlib.resources import files
from typing import Any

from google.adk.agents import LlmAgent
from google.adk.models import Gemini
from google.adk.tools.base_tool import BaseTool
from google.adk.tools.function_tool import FunctionTool
from google.adk.tools.tool_context import ToolContext

from .backend import Record, UnknownRecordError
from .tools import tools_of

MODEL = "gemini-3.5-flash"

_HANDBOOK = files(__package__).joinpath("handbook.txt").read_text(encoding="utf-8")


def scripted_gemini(url: str) -> Gemini:
    """The real client, pointed at the scripted server."""
    return Gemini(model=MODEL, base_url=url, client_kwargs={"api_key": "none", "vertexai": False})


def model_from_environment() -> Gemini:
    """Gemini when given a key, else the scripted server. Neither uses default credentials."""
    if key := os.environ.get("GEMINI_API_KEY"):
        return Gemini(model=MODEL, client_kwargs={"api_key": key, "vertexai": False})
    return scripted_gemini(os.environ.get("SCRIPTED_MODEL_URL", "http://127.0.0.1:8081"))


def build_agent(model: Gemini) -> LlmAgent:
    billing = LlmAgent(
        name="billing",
        description="Handles charges, refunds, cards, invoices, discounts and subscriptions.",
        model=model,
        instruction=f"You handle billing for an outdoor-gear shop.\n\n{_HANDBOOK}",
        tools=[FunctionTool(tool) for tool in tools_of("billing")],
        on_tool_error_callback=_report_unknown_record,
    )
    return LlmAgent(
        name="support",
        description="Handles orders, deliveries, returns, products, accounts, repairs and shops.",
        model=model,
        instruction=f"You are the support agent of an outdoor-gear shop.\n\n{_HANDBOOK}",
        tools=[FunctionTool(tool) for tool in tools_of("support")],
        on_tool_error_callback=_report_unknown_record,
        sub_agents=[billing],
    )


def _report_unknown_record(
    tool: BaseTool, args: dict[str, Any], tool_context: ToolContext, error: Exception
) -> Record | None:
    """A mistyped id is for the model to explain. Any other error is a fault, and is raised."""
    return {"error": str(error)} if isinstance(error, UnknownRecordError) else None


root_agent = build_agent(model_from_environment())
