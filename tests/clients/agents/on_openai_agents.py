import asyncio
import json
import sys

from agents import Agent, ModelSettings, Runner, function_tool, set_default_openai_api


@function_tool
def find_order(id: str) -> str:
    """Finds an order."""
    return "ok"


async def main():
    set_default_openai_api(sys.argv[1])
    settings = ModelSettings(max_tokens=500)
    agent = Agent(name="shop", model="gpt-5.4", model_settings=settings, tools=[find_order])
    if "stream" in sys.argv:
        result = Runner.run_streamed(agent, "Where is order 7?")
        async for _ in result.stream_events():
            pass
    else:
        result = await Runner.run(agent, "Where is order 7?")
    tokens = result.raw_responses[-1].usage.output_tokens
    print(json.dumps({"text": result.final_output, "tokens": tokens}))


asyncio.run(main())
