"""Token counts in a logged response, whichever provider or framework wrote them."""

import re
from typing import Any

from smart_router.protocol import Usage
from smart_router.session.usage import usage_of
from smart_router_operator.history.readers.calls.model_apis import usage_by
from smart_router_operator.history.readers.fields import Json, field, first_text, object_in

_COUNT_KEYS = {
    "prompt": ("input_tokens", "prompt_tokens", "prompt"),
    "output": ("output_tokens", "completion_tokens", "completion"),
    "thoughts": ("reasoning.output_tokens", "reasoning_tokens", "completion_details.reasoning"),
    "cached": (
        *("cache_read.input_tokens", "cache_read_input_tokens", "input_tokens.cached"),
        "prompt_details.cache_read",
    ),
    "written": (
        *("cache_write.input_tokens", "cache_creation.input_tokens"),
        *("cache_creation_input_tokens", "prompt_details.cache_write"),
    ),
}


def usage_in(body: Json) -> Usage | None:
    """The counts' own keys say whose they are, since a log often parts them from their reply."""
    counts = _as_numbers(object_in(field(body, "usage_metadata", "usage")))
    about = object_in(body.get("response_metadata")) | body
    model = first_text(about, "model_version", "modelVersion", "model_name", "model") or None
    shaped = {"usage": counts, "model": model}
    if "prompt_tokens" in counts:
        usage = usage_by("chat", shaped)
        written = counts.get("cache_creation_input_tokens")  # LiteLLM adds this for Claude
        return (
            usage.model_copy(update={"cache_written": int(written)}) if usage and written else usage
        )
    if "prompt_eval_count" in body and not counts:  # Ollama
        prompt, output = body["prompt_eval_count"], body.get("eval_count")
        return inclusive_usage(model, prompt=prompt, output=output)
    if "inputTokens" in counts:
        return _camel_case_usage(counts, model)
    if "input_tokens" not in counts:
        return usage_of(counts, model, field(body, "cache_creation_token_count"))
    if "total_tokens" not in counts and "input_tokens_details" not in counts:
        return usage_by("messages", shaped)
    if not counts.keys() & {"input_token_details", "output_token_details"}:
        return usage_by("responses", shaped)
    inputs, outputs = (
        object_in(counts.get(f"{side}_token_details")) for side in ("input", "output")
    )
    return inclusive_usage(
        prompt=counts["input_tokens"],
        cached=inputs.get("cache_read"),
        written=inputs.get("cache_creation"),
        output=counts.get("output_tokens"),
        thoughts=outputs.get("reasoning"),
        model=model,
    )


def _camel_case_usage(counts: Json, model: str | None) -> Usage | None:
    """Bedrock's Converse counts the cache beside the input, and Vercel's AI SDK within it."""
    read, written = (counts.get(f"cache{kind}InputTokens") or 0 for kind in ("Read", "Write"))
    return inclusive_usage(
        model,
        prompt=(counts["inputTokens"] or 0) + read + written,
        cached=read or counts.get("cachedInputTokens"),
        written=written,
        output=counts.get("outputTokens"),
        thoughts=counts.get("reasoningTokens"),
    )


def _as_numbers(counts: Any) -> Any:
    """Some exports write every number as text."""
    if isinstance(counts, dict):
        return {key: _as_numbers(count) for key, count in counts.items()}
    return int(counts) if isinstance(counts, str) and counts.isdecimal() else counts


def inclusive_usage(model: str | None, **logged: Any) -> Usage | None:
    """For counts whose prompt includes the cache's tokens, and whose output includes thoughts."""
    prompt, cached, written, output, thoughts = (
        int(float(logged.get(key) or 0))
        for key in ("prompt", "cached", "written", "output", "thoughts")
    )
    # Some tracers copy a provider's counts, which leave those out.
    prompt += cached + written if cached + written > prompt else 0
    output -= thoughts if thoughts <= output else 0
    if not prompt:
        return None
    return Usage(
        prompt=prompt,
        cached=cached,
        cache_written=written,
        output=output,
        thoughts=thoughts,
        model=model or None,
    )


def counts_in(attributes: Json) -> tuple[Usage | None, ...]:
    return _counted(attributes), _counted_by_langfuse(attributes)


def detail_of(usage: Usage) -> tuple[bool, bool, bool]:
    """Of several counts of one call, the one that says the most is the best."""
    return usage.cache_written > 0, usage.cached > 0, usage.thoughts > 0


def _counted(attributes: Json) -> Usage | None:
    def count(names: tuple[str, ...]) -> Any:
        keys = (prefix + name for name in names for prefix in ("gen_ai.usage.", "llm.token_count."))
        return next(filter(None, map(attributes.get, keys)), 0)

    return inclusive_usage(None, **{kind: count(names) for kind, names in _COUNT_KEYS.items()})


def _counted_by_langfuse(attributes: Json) -> Usage | None:
    """Its counts should not overlap, though from older SDKs they do. The total tells."""
    logged = object_in(attributes.get("langfuse.observation.usage_details"))
    counts = {key: int(value) for key, value in logged.items() if str(value).isdecimal()}

    def total(pattern: str) -> int:
        return sum(count for key, count in counts.items() if re.search(pattern, key))

    prompt, output = (
        total(r"^(input|input_tokens|prompt_?[tT]okens)$"),
        total(r"^(output|output_tokens|completion_?[tT]okens)$"),
    )
    cached, written = (
        total("cache_read|cached"),
        total("cache_creation(_input_tokens)?$|cache_write"),
    )
    thoughts = total("reasoning|thoughts")
    if total(r"^total(_?[tT]okens)?$") != prompt + output:
        prompt, output = prompt + cached + written, output + thoughts
    return inclusive_usage(
        None, prompt=prompt, cached=cached, written=written, output=output, thoughts=thoughts
    )
