"""Asks once, and prints what the client takes to be its bill and the size of its context."""

import json
import sys

from langchain_anthropic import ChatAnthropic
from langchain_openai import ChatOpenAI
from pydantic_ai import Agent
from pydantic_ai._context_size import context_tokens

client, model, *length = sys.argv[1:]
QUESTION = "Where is order 7? " * int(*length or [500])


def find_order(id: str) -> str:
    """Finds an order."""


def cancel_order(id: str) -> str:
    """Cancels an order."""


if client == "pydantic_ai":
    reply = Agent(model, tools=[find_order, cancel_order]).run_sync(QUESTION).response
    billed, context = reply.usage.input_tokens, context_tokens(reply)
else:
    chat = ChatAnthropic if model.startswith("claude") else ChatOpenAI
    counts = (
        chat(model=model).bind_tools([find_order, cancel_order]).invoke(QUESTION).usage_metadata
    )
    billed, context = counts["input_tokens"], counts["total_tokens"]  # as its summariser does
print(json.dumps({"billed": billed, "context": context}))
