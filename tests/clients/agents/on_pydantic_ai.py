import json
import sys

from pydantic_ai import Agent


def find_order(id: str) -> str:
    """Finds an order."""
    return "ok"


result = Agent(sys.argv[1], tools=[find_order]).run_sync("Where is order 7?")
print(json.dumps({"text": result.output, "tokens": result.response.usage.output_tokens}))
