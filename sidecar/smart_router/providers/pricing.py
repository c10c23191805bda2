"""What a model's tokens cost.

A price has three layers. Our own table gives the cache rules, which no price list has. The list
gives the dollars, and the user's overrides go on top. A model that is not in the list is marked as
unknown, and is given the assumptions under which pruning pays least.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, date, datetime
from functools import lru_cache
from typing import Self

from pydantic import Field

from smart_router.protocol import Wire
from smart_router.providers.families import (
    HIGHEST_FLOOR,
    LONGEST_MODEL_NAME,
    cache_rules_of,
    family_of,
)
from smart_router.providers.list_prices import listing_for

# What the cost model assumes where history has no usage or no times.
ASSUMED_INSTRUCTION_TOKENS = 2000
ASSUMED_TOKENS_PER_CALL = 150
ASSUMED_OUTPUT_TOKENS = 40  # of those
ASSUMED_WARM_SESSIONS = 50


class Price(Wire):
    """One model's prices. In an override, the fields left out keep their built-in values."""

    input: float = Field(0.30, ge=0, description="US dollars per million uncached input tokens.")
    output: float = Field(
        2.50, ge=0, description="US dollars per million output or reasoning tokens."
    )
    cached_ratio: float = Field(
        0.1, ge=0, le=1, description="What a cached input token costs, as a share of `input`."
    )
    cache_floor: int = Field(2048, ge=0, description="The fewest tokens that the model caches.")
    cache_write_ratio: float = Field(
        1, ge=0, description="What a token written to the cache costs, as a multiple of `input`."
    )
    long_cache_write_ratio: float = Field(
        1, ge=0, description="The write ratio for a token that is cached for an hour or more."
    )
    cache_storage: float = Field(
        1, ge=0, description="US dollars to keep a million tokens in an explicit cache for an hour."
    )

    def uncached(self) -> Self:
        """What a request pays that neither reads nor writes the cache."""
        return self.model_copy(update={"cached_ratio": 1, "cache_write_ratio": 1, "cache_floor": 0})


Pricing = Mapping[str, Price]  # overrides, by the start of a model's name

# A cheap cache makes the full list cheap, and a low price keeps a saving in dollars small.
_UNKNOWN = {"input": 0.30, "output": 2.50, "cached_ratio": 0.05}


@dataclass(frozen=True)
class Tariff:
    tiers: Mapping[int, Price]  # for prompts over so many tokens; the first key is 0
    known: bool  # the dollars come from the list or from the user

    def at(self, prompt: int = 0) -> Price:
        return self.tiers[max(start for start in self.tiers if start < max(prompt, 1))]


def load_price_list() -> None:
    """A server calls this as it starts, so that no request waits for the list to load."""
    price_for("gemini-2.5-flash")


def price_for(
    model: str | None, overrides: Pricing | None = None, *, asks_for_cache: bool | None = None
) -> Price:
    """Today's price of an ordinary prompt.

    `asks_for_cache` says whether a mark caches the conversation, if that is known.
    """
    price = tariff_for(model, overrides).at()
    if asks_for_cache is False and family_of(model).caches_on_request:
        return price.uncached()
    return price


def tariff_for(
    model: str | None, overrides: Pricing | None = None, day: date | None = None
) -> Tariff:
    name = (model or "")[:LONGEST_MODEL_NAME].strip().lower()
    day = day or datetime.now(UTC).date()
    if not overrides or (override := _longest_match(name, overrides)) is None:
        return _built_in(name, day)
    given = frozenset((field, getattr(override, field)) for field in override.model_fields_set)
    return _overridden(name, day, given)


@lru_cache(maxsize=512)
def _overridden(name: str, day: date, given: frozenset[tuple[str, float]]) -> Tariff:
    tariff, fields = _built_in(name, day), dict(given)
    tiers = {start: price.model_copy(update=fields) for start, price in tariff.tiers.items()}
    return Tariff(tiers, tariff.known or "input" in fields)


@lru_cache(maxsize=512)
def _built_in(name: str, day: date) -> Tariff:
    if not name:
        return Tariff({0: Price()}, known=False)
    self_hosted = family_of(name).self_hosted
    if self_hosted or (listing := listing_for(name, day)) is None:
        floor = {} if self_hosted else {"cache_floor": HIGHEST_FLOOR}
        assumed = cache_rules_of(name) | _UNKNOWN | floor
        return Tariff({0: Price().model_copy(update=assumed)}, known=False)
    rules = cache_rules_of(listing.model)
    tiers = {at: Price().model_copy(update=rules | own) for at, own in listing.tiers.items()}
    return Tariff(tiers, known=True)


def _longest_match(name: str, overrides: Pricing) -> Price | None:
    """A key may leave out what stands before a slash, such as `models/` or a provider."""
    tails = [name, *(name[slash.end() :] for slash in re.finditer("/", name))]
    keys = [key for key in overrides if any(tail.startswith(key.lower()) for tail in tails)]
    return overrides[max(keys, key=len)] if keys else None
