"""A real model with a real prefix cache behind the proxy. Every count is llama.cpp's own.

`make test-real-model` runs this. The prompts are tiny, because the model runs on one CPU core.
"""

from typing import NamedTuple

import httpx
import openai
import pytest

from tests.proxy.command import ROUTING_ALL, running_proxy
from tests.real_model.server import llama_server
from tests.support import shop

MODEL = "smollm2-360m.gguf"
SCHEMA = {"type": "object", "properties": {"id": {"type": "string"}}, "required": ["id"]}
TOOLS = [
    {"name": tool.name, "description": tool.description, "parameters": SCHEMA}
    for tool in shop.tools()
]


class Counts(NamedTuple):
    prompt: int
    cached: int


@pytest.fixture
def llama():
    with llama_server() as url:
        yield url


def converse(url, *turns):
    """Yields the counts of each turn's request."""
    client = openai.OpenAI(base_url=f"{url}/v1", api_key="not-a-real-key", timeout=3600)
    tools, messages = [{"type": "function", "function": tool} for tool in TOOLS], []
    for text in turns:
        messages.append({"role": "user", "content": text})
        reply = client.chat.completions.create(
            model=MODEL, messages=messages, tools=tools, temperature=0, max_tokens=4
        )
        messages.append({"role": "assistant", "content": reply.choices[0].message.content or ""})
        yield Counts(reply.usage.prompt_tokens, reply.usage.prompt_tokens_details.cached_tokens)


def test_the_prompt_is_shorter_and_the_cache_is_kept(llama):
    opening, later = "Use cancel_order on order 7.", "Now use restore_warranty on 9."
    with running_proxy(llama, *ROUTING_ALL, "--top-up", "lean", "--recovery") as sidecar:
        first, topped_up = converse(sidecar.base_url, opening, later)
        handed_later = sidecar.metric("handed_tools_total")
        (second,) = converse(sidecar.base_url, "I want to call off order 12.")
    (direct,) = converse(llama, opening)

    print(f"\n{len(TOOLS)} tools{'prompt':>39}{'cached':>8}")
    for name, counts in {
        "without the proxy": direct,
        "first session": first,
        "its next turn, with a top-up": topped_up,
        "second session": second,
    }.items():
        print(f"{name:<39}{counts.prompt:>8}{counts.cached:>8}")

    assert first.cached == 0
    assert max(first.prompt, second.prompt) < direct.prompt / 2
    assert handed_later > 0
    assert topped_up.cached >= first.prompt  # all that was sent before
    assert second.cached > tokens_in_the_names(llama)


def tokens_in_the_names(url):
    """Less than the menu's prefix, in which every tool is declared or listed by name."""
    names = " ".join(tool["name"] for tool in TOOLS)
    return len(httpx.post(f"{url}/tokenize", json={"content": names}).json()["tokens"])
