"""Rehearses wordings of our own tools on a real model, at temperature 0.

tests/real_model/run.sh --wording first|second [WORDING...]

Each tool has two
requests: choose a wording on the first, and judge it on the second.
"""

import asyncio
import json
import sys
from collections import Counter
from functools import cache
from unittest.mock import patch

import httpx

from smart_router.dialects import CHAT
from smart_router.engine import own_tools
from smart_router.engine.conversation import Reply, ToolCall
from smart_router.engine.dialogue import Context, Dialogue, Identity
from smart_router.engine.questions import routed_by
from smart_router.engine.state import SessionState
from smart_router.protocol import RouteReply, State
from smart_router.rehearsal.scene import Playing, Scene
from tests.real_model.errands import REQUESTS, TOOLS
from tests.real_model.server import llama_server

MENU = ["track_order", "get_weather", "check_stock"]
ROUTE = RouteReply(arm="none", reason="shadow", menu=MENU, recovery=True, top_up="lean")
# For each: how find_tools is described, how call_tool is, and how a hand-over opens.
WORDINGS = {
    "plain": (
        "Gets you more tools. Call it before you say that you cannot do something.",
        "Calls a tool whose declaration is given in the conversation.",
        "More tools, to use through {}:",
    ),
    "by-name": (
        "Gets you more tools. If no other tool fits the request, call this with a tool's name.",
        'Calls a tool that is listed under "More tools".',
        "More tools. To use one, call {} with its name and arguments:",
    ),
}


@cache
def answer(url, body):
    """The same request has the same answer, so the unchanged take is made only once."""
    sent = httpx.post(f"{url}/v1/chat/completions", content=body, timeout=None, trust_env=False)
    return CHAT.reply(sent.raise_for_status().json())


async def rehearse(url, text, tool, arguments, *, handed):
    """The right call stands for the real reply. A search is answered by the tools' names."""
    declared = [
        {"type": "function", "function": t.model_dump(exclude_none=True)} for t in TOOLS.values()
    ]
    request = {"messages": [{"role": "user", "content": text}], "tools": declared}
    request |= {"temperature": 0, "max_tokens": 64}
    heard = CHAT.read(request)
    state = routed_by(SessionState(), ROUTE, heard.tools).handing([tool] * handed)
    scene = Scene.of(Dialogue(Identity("s"), state), heard, Context(State(mode="shadow")))
    calls = 0

    async def no_router(_):
        return None

    async def send(edit):
        nonlocal calls
        calls += 1  # one unchanged, one that asks and one that calls; then it has lost its way
        return answer(url, json.dumps(CHAT.write(request, heard, edit))) if calls <= 3 else None

    playing = Playing(scene, Reply(calls=(ToolCall("", tool, arguments),)), no_router, send)
    await playing.play()
    return playing.record("", 1)


def worded(name):
    own_tools.call_tool.cache_clear()
    own_tools.find_tools.cache_clear()
    return patch.multiple(
        own_tools, **dict(zip(("_FINDS", "_CALLS", "_HANDS"), WORDINGS[name], strict=True))
    )


def main(url, half, *names):
    errands = [each for each in REQUESTS if each[1] not in MENU][half == "second" :: 2]
    for name in names or WORDINGS:
        for handed in (True, False):
            with worded(name):
                records = [asyncio.run(rehearse(url, *each, handed=handed)) for each in errands]
            print(f"{name}, with the tool {'handed over' if handed else 'absent'}:")
            for form in ("unchanged", "routed"):
                takes = [getattr(record, form) for record in records]
                labels = Counter(str(take.label) for take in takes)
                first_calls = [take.usage[0].prompt for take in takes if take.usage]
                print(
                    f"  {form:<10} {dict(labels)}, asked {sum(take.asked for take in takes)}, "
                    f"right arguments {sum(bool(take.same_arguments) for take in takes)}, "
                    f"{sum(first_calls) / max(len(first_calls), 1):.0f} prompt tokens",
                    flush=True,
                )


if __name__ == "__main__":
    with llama_server() as served:
        main(served, *sys.argv[1:])
