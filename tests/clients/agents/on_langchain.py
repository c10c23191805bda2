import json
import sys

from langchain_anthropic import ChatAnthropic
from langchain_core.tools import tool
from langchain_openai import ChatOpenAI


@tool
def find_order(id: str) -> str:
    """Finds an order."""
    return "ok"


name = sys.argv[1]
chat = ChatAnthropic if name.startswith("claude") else ChatOpenAI
api = {"use_responses_api": True} if "responses" in sys.argv else {}
model = chat(model=name, streaming="stream" in sys.argv, max_retries=0, **api)
if "toolless" not in sys.argv:
    model = model.bind_tools([find_order])
messages = [("user", "Where is order 7?")]
while (reply := model.invoke(messages)).tool_calls:
    messages += [reply, *map(find_order.invoke, reply.tool_calls)]
print(json.dumps({"text": reply.text, "tokens": reply.usage_metadata["output_tokens"]}))
