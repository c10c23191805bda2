"""Token counts as OpenAI's two APIs give them, and as other servers spell them."""

from collections.abc import Sequence

from smart_router.dialects.base import Json, objects, summed
from smart_router.protocol import Usage

_CACHED = ("cached_tokens", "prompt_cache_hit_tokens", "cache_read_input_tokens")
_WRITTEN = ("cache_write_tokens", "cache_creation_tokens", "cache_creation_input_tokens")
_WRITTEN_LONG = ("ttl_12h_tokens", "ephemeral_1h_input_tokens")


def counts_in(body: Json) -> Json:
    """Some servers put a stream's counts in its choice, or under a key of their own."""
    holders = (body, *objects(body.get("choices"))[:1], *objects(body.get("x_groq")))
    return next((counts for holder in holders if (counts := holder.get("usage"))), {})


def read_usage(body: Json) -> Usage | None:
    counts = counts_in(body)
    prompt = counts.get("prompt_tokens") or counts.get("input_tokens")
    if not prompt:
        return None
    cached, written = _count(counts, *_CACHED), _count(counts, *_WRITTEN)
    if cached + written > prompt:  # a gateway that counts as Claude does, with the cache left out
        prompt += cached + written
    output = counts.get("completion_tokens") or counts.get("output_tokens") or 0
    # Gemini and xAI leave thoughts out of the output, and only the total gives that away.
    beside = max((counts.get("total_tokens") or 0) - prompt - output, 0)
    thoughts = beside or _count(counts, "reasoning_tokens")
    return Usage(
        prompt=prompt,
        cached=cached,
        cache_written=written,
        cache_written_long=_count(counts, *_WRITTEN_LONG),
        output=max(output + beside - thoughts, 0),
        thoughts=thoughts,
        model=body.get("model") or None,
    )


def _count(counts: Json, *keys: str) -> int:
    """The first of these that is given, at any depth."""
    nested = (_count(value, *keys) for value in counts.values() if isinstance(value, dict))
    return next(filter(None, (*map(counts.get, keys), *nested)), 0)


def with_hidden_usage(holder: Json, hidden: Sequence[Json], spared_tokens: int) -> Json:
    """Bills are worked out from the input and the output, and a context's size from the total."""
    if hidden and (groqs := holder.get("x_groq")):
        holder = holder | {"x_groq": with_hidden_usage(groqs, hidden, spared_tokens)}
    if not (hidden and holder.get("usage")):
        return holder
    counts = summed(holder["usage"], [counts_in(body) for body in hidden])
    if last := holder["usage"].get("total_tokens"):
        counts["total_tokens"] = min(counts["total_tokens"], last + spared_tokens)
    return holder | {"usage": counts}
