"""After a hidden step the agent is billed for two calls, but its conversation is no longer."""

import json

import pytest

from smart_router.proxy.upstreams import BUILT_IN
from tests.clients.running import CLAUDE_CODE
from tests.proxy.servers import NamingSidecar, Provider, proxying, serving
from tests.proxy.wire import Reply

SEARCH = [("find_tools", {"query": "cancel"})]


@pytest.fixture
def routed():
    """A model, and the variables that lead to it through a proxy that prunes."""
    model = Provider()
    with NamingSidecar(["find_order", "Read"]) as sidecar, serving(model) as port:
        sidecar.reply = {"recovery": True}
        upstreams = dict.fromkeys(BUILT_IN, f"http://127.0.0.1:{port}")
        with proxying(upstreams, sidecar.url) as url:
            yield (
                model,
                {
                    "OPENAI_BASE_URL": f"{url}/openai",
                    "ANTHROPIC_BASE_URL": f"{url}/anthropic",
                    "GOOGLE_GEMINI_BASE_URL": f"{url}/gemini",
                },
            )


@pytest.mark.parametrize(
    ("client", "counted_calls"),
    [
        ("langchain gpt-5.4", 1),
        ("pydantic_ai anthropic:claude-sonnet-4-6", 1),
        # These have one number for both, which must be the bill.
        ("langchain claude-sonnet-4-6", 2),
        ("pydantic_ai openai:gpt-5.4", 2),
        ("pydantic_ai google:gemini-3.5-flash", 2),
    ],
)
def test_a_client_reads_its_bill_and_its_context(client, counted_calls, routed, running):
    model, env = routed
    model.will(Reply(calls=SEARCH))
    told = json.loads(running.run("agents/reading_counts.py", *client.split(), env=env))
    hidden, last = (each.tokens for each in model.prompts)
    assert told["billed"] == hidden + last
    assert round(told["context"] / last) == counted_calls


@pytest.mark.parametrize(
    "client",
    ["langchain claude-haiku-4-5", "pydantic_ai openai:gpt-4o", "pydantic_ai google:gemma"],
)
def test_a_client_with_one_number_for_both_gets_every_tool_in_a_long_context(
    client, routed, running
):
    model, env = routed
    running.run("agents/reading_counts.py", *client.split(), "16000", env=env)
    assert [each.declared for each in model.prompts] == [["find_order", "cancel_order"]]


@pytest.mark.parametrize(("calls", "compacts"), [([95_000, 95_000], False), ([190_000], True)])
def test_claude_code_compacts_only_a_conversation_that_is_long(calls, compacts, routed, running):
    def reply(calls, tokens):
        return Reply(calls=calls, edit=lambda whole: whole["usage"].update(input_tokens=tokens))

    model, env = routed
    read = [("Read", {"file_path": "absent.txt"})]
    model.will(Reply(calls=read), *(reply(SEARCH, each) for each in calls[:-1]))
    model.will(reply(read, calls[-1]))
    flags = "--model claude-haiku-4-5 --output-format stream-json --verbose"
    env |= {"CLAUDE_CODE_AUTO_COMPACT_WINDOW": "200000"}  # or it waits to be refused
    said = running.run(CLAUDE_CODE, "--print", "Read it.", *flags.split(), env=env)
    events = [json.loads(line) for line in said.splitlines()]
    assert any(each.get("status") == "compacting" for each in events) == compacts
    assert events[-1]["usage"]["input_tokens"] >= sum(calls)
