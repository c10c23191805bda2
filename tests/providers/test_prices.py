import subprocess
import sys
from datetime import date

import pytest

from smart_router.protocol import Usage
from smart_router.providers.bill import dollars, total_dollars
from smart_router.providers.pricing import Price, price_for, tariff_for
from smart_router.providers.profiles import family_of, profile_for

DAY = date(2026, 12, 15)
MILLION = 1_000_000


@pytest.mark.parametrize(
    ("model", "per_million", "cached", "floor"),
    [
        ("gemini-2.5-flash", 0.3, 0.1, 2048),
        ("gemini-3.1-pro", 2, 0.1, 4096),
        ("projects/p/locations/l/publishers/google/models/gemini-4-argon", 4, 0.05, 4096),
        ("vertex_ai/claude-sonnet-4-5@20250929", 3, 0.1, 1024),
        ("anthropic/claude-haiku-4-5-20251001", 1, 0.1, 4096),
        ("openrouter/anthropic/claude-opus-4.5", 5, 0.1, 4096),
        ("bedrock/us.anthropic.claude-opus-4-5-20251101-v1:0", 5.5, 0.1, 4096),
        ("global.anthropic.claude-sonnet-5", 2, 0.1, 1024),
        ("litellm_proxy/claude-sonnet-5-5", 2, 0.05, 512),
        ("azure/GPT-4o", 2.5, 0.5, 1024),
        ("gpt-4", 30, 1, 1024),
        ("o4-mini", 1.1, 0.25, 1024),
    ],
)
def test_list_prices_and_floors(model, per_million, cached, floor):
    tariff = tariff_for(model, day=DAY)

    price = tariff.at()
    assert tariff.known
    assert (price.input, price.cached_ratio, price.cache_floor) == (per_million, cached, floor)


@pytest.mark.parametrize(
    ("model", "says", "floor"),
    [
        ("gemini-99-imaginary", "gemini-99-imaginary is an unknown model", 4096),
        ("gpt-99", "unknown", 4096),
        ("deepseek-ai/DeepSeek-R1-Distill-Qwen-7B", "unknown", 4096),
        ("ollama/gpt-oss:20b", "self-hosted", 0),
        (None, "No model is named", 2048),
    ],
)
def test_a_model_without_a_list_price_says_so(model, says, floor):
    profile = profile_for(model)

    assert says in profile.caveat
    assert profile.price.cache_floor == floor


def test_the_users_price_makes_a_model_known():
    pricing = {"Qwen/Qwen3": Price(input=0.2, output=0.6)}

    profile = profile_for("hosted_vllm/Qwen/Qwen3-8B", pricing)

    assert (profile.caveat, profile.price.input, profile.price.cache_floor) == (None, 0.2, 0)
    assert profile_for("own", {"own": Price(cache_floor=0)}).caveat


@pytest.mark.parametrize(
    ("model", "limit"),
    [
        *((name, 128) for name in ("gpt-4o", "o3", "openai/o4-mini", "azure/o1", "gpt-6.2-sol")),
        *((name, None) for name in ("ollama/gpt-oss:20b", "groq/gpt-oss-120b", "olmo2", None)),
        *((name, None) for name in ("openai/responses/gpt-5", "gpt-5.3-codex", "acme-gpt-7b")),
        ("gemini-3.5-flash", 512),
    ],
)
def test_declaration_limits(model, limit):
    assert family_of(model).max_declarations == limit


def test_the_limit_of_chat_completions_does_not_bind_responses():
    assert family_of("gpt-5.4", "chat").max_declarations == 128
    assert family_of("gpt-5.4", "responses").max_declarations is None
    assert family_of("gemini-3.5-flash", "responses").max_declarations == 512


@pytest.mark.parametrize(
    ("model", "minutes", "has_tool_search"),
    [
        *((name, 30, True) for name in ("gpt-5.6", "openai/responses/gpt-6", "gpt-5.6-codex")),
        *((name, 1440, True) for name in ("gpt-5.4-mini", "gpt-5.5-pro")),
        *((name, 1440, False) for name in ("azure/gpt-4.1", "gpt-5", "gpt-5.3-codex")),
        *((name, 10, False) for name in ("gpt-4o", "o3")),
        *((name, 5, True) for name in ("claude-haiku-4-5-20251001", "claude-sonnet-5-5")),
        *((name, 5, False) for name in ("claude-sonnet-4-20250514", "claude-opus-4-1")),
        ("gemini-3.5-flash", 5, False),
    ],
)
def test_cache_lifetimes_and_tool_search(model, minutes, has_tool_search):
    family = family_of(model)

    assert (family.cache_seconds, family.has_tool_search) == (60 * minutes, has_tool_search)


@pytest.mark.parametrize("model", ["gpt-5.6", "azure/gpt-5.6", "gpt-9.9"])
def test_a_twelve_hour_write_costs_twice_a_short_one(model):
    price = price_for(model)
    short = Usage(prompt=MILLION, cache_written=MILLION)
    long = short.model_copy(update={"cache_written_long": MILLION})

    assert dollars(short, price) == pytest.approx(1.25 * price.input)
    assert dollars(long, price) == pytest.approx(2.5 * price.input)


def test_only_claude_must_be_asked_to_cache():
    unasked = price_for("claude-sonnet-4-6", asks_for_cache=False)

    assert (unasked.cached_ratio, unasked.cache_write_ratio) == (1, 1)
    assert price_for("claude-sonnet-4-6", asks_for_cache=True).cached_ratio == 0.1
    assert price_for("gpt-4o", asks_for_cache=False).cached_ratio == 0.5


def test_cache_writes_cost_more_than_input_and_long_ones_more_still():
    usage = Usage(prompt=10_000, cached=4000, cache_written=5000, cache_written_long=2000)

    billed = dollars(usage, price_for("claude-sonnet-4-6"))

    assert billed == pytest.approx((1000 * 3 + 4000 * 0.3 + 3000 * 3.75 + 2000 * 6) / MILLION)


def test_an_explicit_cache_is_billed_for_its_creation_and_storage():
    usage = Usage(prompt=MILLION, cached=MILLION, cache_created=MILLION, cache_created_seconds=1800)

    assert dollars(usage, price_for("gemini-2.5-flash")) == pytest.approx(0.03 + 0.3 + 0.5)


def test_a_long_prompt_pays_its_tiers_price():
    def bill(prompt):
        return total_dollars([Usage(prompt=prompt, model="claude-sonnet-4-5")], day=DAY)

    assert (bill(200_000), bill(300_000)) == pytest.approx((0.6, 1.8))


def test_a_call_pays_the_price_of_its_day():
    calls = [Usage(prompt=MILLION, model="gemini-4-argon")]

    assert [total_dollars(calls, day=day) for day in (date(2026, 11, 30), DAY)] == [2, 4]


def test_a_family_is_found_without_the_price_list():
    code = (
        "import sys; from smart_router.providers.profiles import family_of; family_of('gpt-4o');"
        "sys.exit('genai_prices' in sys.modules)"
    )

    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
