"""The one bill. Forecasts, the cache guard, rehearsals and the watchdog all price tokens here."""

from collections.abc import Iterable
from datetime import date
from typing import Any, TypeVar

from smart_router.protocol import Rehearsal, RehearsalRequest, Usage
from smart_router.providers.pricing import Price, Pricing, tariff_for

Tokens = TypeVar("Tokens", bound=Any)  # a number, or an array of them

DAYS_PER_MONTH = 30


def billed_input(prompt: Tokens, cached: Any, price: Price, written: Any = 0) -> Tokens:
    """A prompt's cost, in uncached tokens.

    `cached` is the part that was read from the cache, and `written` the part written to it.
    """
    billed: Tokens = (
        prompt - cached * (1 - price.cached_ratio) + written * (price.cache_write_ratio - 1)
    )
    return billed


def billed_call(usage: Usage, price: Price) -> float:
    """The input cost of a call as the model reported it, in uncached tokens."""
    cached = min(usage.cached, usage.prompt)
    written = min(usage.cache_written, usage.prompt - cached)
    kept_long = min(usage.cache_written_long, written)
    surcharge = kept_long * max(price.long_cache_write_ratio - price.cache_write_ratio, 0)
    return billed_input(usage.prompt, cached, price, written) + surcharge + usage.cache_created


def input_dollars(billed_tokens: float, price: Price) -> float:
    return billed_tokens * price.input / 1e6


def dollars(usage: Usage, price: Price) -> float:
    output = (usage.output + usage.thoughts) * price.output
    storage = usage.cache_created * usage.cache_created_seconds / 3600 * price.cache_storage
    return input_dollars(billed_call(usage, price), price) + (output + storage) / 1e6


def total_dollars(
    calls: Iterable[Usage], overrides: Pricing | None = None, day: date | None = None
) -> float:
    """Each call at the price of the model that answered it, on `day` or else today."""
    return sum(
        dollars(call, tariff_for(call.model, overrides, day).at(call.prompt)) for call in calls
    )


def worst_case_usd(ask: RehearsalRequest, pricing: Pricing) -> float | None:
    """With nothing read from the cache, and all of it written. None if the price is not known."""
    tariff = tariff_for(ask.model, pricing)
    if not tariff.known:
        return None
    tokens = ask.prompt_tokens
    dearest = Usage(
        prompt=tokens, cache_written=tokens, cache_written_long=tokens, output=ask.output_tokens
    )
    price = tariff.at(tokens)
    return ask.calls * max(dollars(dearest, price), dollars(dearest, price.uncached()))


def rehearsals_usd(
    rehearsals: Iterable[Rehearsal], pricing: Pricing, day: date | None = None
) -> float:
    """At the price of the model that answered, or if that has none, of the one that was asked."""
    total = 0.0
    for each in rehearsals:
        for usage in (*each.routed.usage, *each.unchanged.usage):
            tariff = tariff_for(usage.model, pricing, day)
            if not tariff.known:
                tariff = tariff_for(each.model, pricing, day)
            total += dollars(usage, tariff.at(usage.prompt))
    return total
