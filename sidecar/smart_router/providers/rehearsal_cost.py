"""What a rehearsal may cost, and what it did cost."""

from collections.abc import Iterable
from datetime import date

from smart_router.protocol import Rehearsal, RehearsalRequest, Usage
from smart_router.providers.bill import dollars
from smart_router.providers.pricing import Pricing, tariff_for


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
