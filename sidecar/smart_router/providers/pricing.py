"""What a model's tokens cost.

A price has three layers. Our own table gives the cache rules, which no price list has. The list
gives the dollars, and the user's overrides go on top. A model that is not in the list is marked as
unknown, and is given the assumptions under which pruning pays least.

The list is the one that genai-prices ships. It takes a quarter of a second to load and is not part
of the plugin's install, so it is imported at the first look-up.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, date, datetime
from functools import lru_cache
from typing import TYPE_CHECKING, Self

from pydantic import Field

from smart_router.protocol import Wire
from smart_router.providers.families import (
    HIGHEST_FLOOR,
    LONGEST_MODEL_NAME,
    cache_rules_of,
    family_of,
)

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo, ModelPrice

# What the cost model assumes where history has no usage or no times.
ASSUMED_INSTRUCTION_TOKENS = 2000
ASSUMED_TOKENS_PER_CALL = 150
ASSUMED_OUTPUT_TOKENS = 40  # of those
ASSUMED_WARM_SESSIONS = 50
_RATIOS = {
    "cached_ratio": "cache_read_mtok",
    "cache_write_ratio": "cache_write_mtok",
    "long_cache_write_ratio": "cache_write_1h_mtok",
}
# Anyone can host an open model, so behind another host's name its maker's price says nothing.
_CLOSED_MAKERS = ("anthropic", "google", "openai")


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
    model = None if self_hosted else _find(name)
    # Noon, because a provider with off-peak hours charges its full price then.
    prices = model and model.get_prices(datetime(day.year, day.month, day.day, 12, tzinfo=UTC))
    if not (model and prices) or prices.input_mtok is None:  # not listed, or not by the token
        floor = {} if self_hosted else {"cache_floor": HIGHEST_FLOOR}
        assumed = cache_rules_of(name) | _UNKNOWN | floor
        return Tariff({0: Price().model_copy(update=assumed)}, known=False)
    rules = cache_rules_of(model.id)  # the list's own name, which an alias or a date stands for
    starts = [0, *(tier.start for tier in getattr(prices.input_mtok, "tiers", ()))]
    tiers = {at: Price().model_copy(update=rules | _fields(prices, at + 1)) for at in starts}
    return Tariff(tiers, known=True)


def _longest_match(name: str, overrides: Pricing) -> Price | None:
    """A key may leave out what stands before a slash, such as `models/` or a provider."""
    tails = [name, *(name[slash.end() :] for slash in re.finditer("/", name))]
    keys = [key for key in overrides if any(tail.startswith(key.lower()) for tail in tails)]
    return overrides[max(keys, key=len)] if keys else None


def _find(name: str) -> "ModelInfo | None":
    """Asks the host that the name begins with, as in `azure/gpt-4o`, and then the model's maker."""
    from genai_prices.data_snapshot import find_provider_by_id, get_snapshot

    providers = get_snapshot().providers
    host, _, hosted = name.partition("/")
    bare = name.rpartition("/")[2]
    places = [(find_provider_by_id(providers, host), hosted)] if hosted else []
    if "anthropic." in bare:  # Bedrock's spelling
        places.append((find_provider_by_id(providers, "aws"), bare))
    makers = (each for each in providers if each.model_match and each.model_match.is_match(bare))
    places += [(maker, bare) for maker in makers if not hosted or maker.id in _CLOSED_MAKERS]
    found = (
        provider.find_model(spelling, all_providers=providers)
        for provider, model in places
        if provider
        for spelling in (model, f"{model}-preview")
    )
    return next(filter(None, found), None)


def _fields(prices: "ModelPrice", prompt: int) -> dict[str, float]:
    from genai_prices.types import calc_unit_price

    def listed(key: str) -> float:
        return float(calc_unit_price(getattr(prices, key), 1, prompt, 1))

    fields = {"input": listed("input_mtok"), "output": listed("output_mtok"), "cached_ratio": 1}
    for field, key in _RATIOS.items():
        if fields["input"] and getattr(prices, key) is not None:
            fields[field] = round(listed(key) / fields["input"], 6)
    return fields
