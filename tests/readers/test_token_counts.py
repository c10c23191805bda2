"""One model call's counts, as each framework and tracer spells them."""

import pytest
from anthropic.types import Usage as ClaudeUsage
from langchain_anthropic.chat_models import _create_usage_metadata as from_claude
from langchain_openai.chat_models.base import _create_usage_metadata as from_openai

from smart_router_operator.history.readers import read_history
from tests.readers.exports import as_otlp
from tests.readers.test_traces import chat

# prompt, cached, written, written for long, output, thoughts
READ, WRITTEN, LONG = (100, 60, 0, 0, 15, 5), (100, 60, 30, 0, 15, 5), (100, 60, 30, 20, 20, 0)

OPENAI = {
    "prompt_tokens": 100,
    "completion_tokens": 20,
    "prompt_tokens_details": {"cached_tokens": 60, "cache_write_tokens": 30},
    "completion_tokens_details": {"reasoning_tokens": 5},
}
LIFETIMES = {"ephemeral_5m_input_tokens": 10, "ephemeral_1h_input_tokens": 20}
CACHE = {"cache_read_input_tokens": 60, "cache_creation_input_tokens": 30}
CLAUDE = {"input_tokens": 10, "output_tokens": 20, "cache_creation": LIFETIMES} | CACHE
AI_SDK = {"inputTokens": 100, "outputTokens": 20, "totalTokens": 120}

IN_ROWS = {
    "LangChain": (from_openai(OPENAI), WRITTEN),
    "LangChain, priority": (from_openai(OPENAI, "priority"), WRITTEN),
    "LangChain, flex": (from_openai(OPENAI, "flex"), WRITTEN),
    "LangChain, Claude": (from_claude(ClaudeUsage(**CLAUDE)), LONG),
    "Claude": (CLAUDE, LONG),
    "LiteLLM, Claude": (
        {"prompt_tokens": 100, "completion_tokens": 20, **CACHE}
        | {"prompt_tokens_details": {"cache_creation_token_details": LIFETIMES}},
        LONG,
    ),
    "AI SDK 5": (AI_SDK | {"cachedInputTokens": 60, "reasoningTokens": 5}, READ),
    "AI SDK 6": (
        AI_SDK
        | {
            "inputTokenDetails": {
                "noCacheTokens": 10,
                "cacheReadTokens": 60,
                "cacheWriteTokens": 30,
            }
        }
        | {"outputTokenDetails": {"textTokens": 15, "reasoningTokens": 5}},
        WRITTEN,
    ),
    "Pydantic AI": (
        {"input_tokens": 100, "cache_read_tokens": 60, "cache_write_tokens": 30}
        | {"output_tokens": 20, "details": {"reasoning_tokens": 5}},
        WRITTEN,
    ),
    "Bedrock": (
        AI_SDK | {"inputTokens": 60, "cacheReadInputTokens": 30, "cacheWriteInputTokens": 10},
        (100, 30, 10, 0, 20, 0),
    ),
    "thoughts beside the output": (
        AI_SDK | {"outputTokens": 15, "cachedInputTokens": 60, "reasoningTokens": 5},
        READ,
    ),
}
LANGFUSE = "langfuse.observation.usage_details"
IN_SPANS = {
    "GenAI": {"gen_ai.usage.cache_creation.input_tokens": 30},
    "GenAI, later": {"gen_ai.usage.cache_write.input_tokens": 30},
    "Pydantic AI": {"gen_ai.usage.details.cache_write_tokens": 30},
    "OpenInference": {
        "llm.token_count.prompt": 100,
        "llm.token_count.prompt_details.cache_write": 30,
    },
    "AI SDK": {"ai.usage.inputTokens": 100, "ai.usage.inputTokenDetails.cacheWriteTokens": 30},
    "Langfuse": {LANGFUSE: {"input": 70, "input_cache_creation": 30}},
    "Langfuse, Claude": {
        LANGFUSE: {"input": 70, "input_cache_creation": 0, "input_ephemeral_5m_input_tokens": 30}
    },
    "Langfuse, priority": {
        LANGFUSE: {"input": 100, "input_priority": 100, "input_priority_cache_creation": 30}
        | {"total": 100}
    },
    "Langfuse, flex": {
        LANGFUSE: {"input": 0, "input_flex": 70, "input_flex_cache_creation": 30, "total": 100}
    },
}


def counts(path):
    [u] = read_history([path])[0].turns[0].usage
    return u.prompt, u.cached, u.cache_written, u.cache_written_long, u.output, u.thoughts


def row(**response):
    reply = {"message": {"role": "assistant", "content": "Hello"}}
    return {"messages": [{"role": "user", "content": "Hi"}], "response": reply | response}


@pytest.mark.parametrize(("usage", "expected"), IN_ROWS.values(), ids=IN_ROWS)
def test_a_responses_counts_are_read(saved, usage, expected):
    assert counts(saved(row(usage=usage))) == expected


def test_ollamas_counts_stand_beside_the_message(saved):
    assert counts(saved(row(prompt_eval_count=100, eval_count=5))) == (100, 0, 0, 0, 5, 0)


@pytest.mark.parametrize("attributes", IN_SPANS.values(), ids=IN_SPANS)
def test_a_spans_counts_are_read(saved, attributes):
    assert counts(saved(as_otlp([chat("a", "", 0, "Hi", **attributes)]))) == (100, 0, 30, 0, 0, 0)
