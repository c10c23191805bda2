"""Token counts, whichever provider, framework or tracer wrote them."""

import re
from functools import lru_cache
from typing import Any

from pydantic.alias_generators import to_snake

from smart_router.dialects import CHAT, MESSAGES, RESPONSES
from smart_router.protocol import Usage
from smart_router.session.usage import usage_of
from smart_router_operator.history.readers.fields import Json, dotted, field, first_text, object_in

# Frameworks and tracers spell the same few counts in dozens of ways. The first match decides.
_KINDS = {
    "prompt": r"^(input|prompt)(_tokens(_total)?)?$",
    "output": r"^(output|completion)(_tokens(_total)?)?$",
    "total": r"^total(_tokens)?$",
    "written_long": r"(ephemeral|creation|write).*_\d+_?h(_|$)",
    "written_short": r"(ephemeral|creation|write).*_\d+_?m(_|$)",
    "written": r"cache_(creation|write)",
    "cached": r"cache_(read|hit)|(?<!un)cached",
    "thoughts": r"reasoning|thought|thinking",
    # Langfuse takes these out of `input` and `output` as well.
    "other_prompt": r"^input_(flex|audio)",
    "other_output": r"^output_(flex|audio)",
}
_OF_CLAUDE = {"cache_read_input_tokens", "cache_creation_input_tokens", "iterations"}


def usage_in(body: Json) -> Usage | None:
    """The counts' own keys say whose they are, since a log often parts them from their reply."""
    counts = _as_numbers(object_in(field(body, "usage_metadata", "usage")))
    about = object_in(body.get("response_metadata")) | body
    model = first_text(about, "model_version", "modelVersion", "model_name", "model") or None
    shaped = {"usage": counts, "model": model}
    if not counts:  # Ollama's stand beside the message
        counts = {"prompt": body.get("prompt_eval_count"), "output": body.get("eval_count")}
    if field(counts, "prompt_token_count") is not None:
        return usage_of(counts, model, field(body, "cache_creation_token_count"))
    if "input_tokens" in counts and "total_tokens" not in counts and counts.keys() & _OF_CLAUDE:
        return MESSAGES.usage(shaped)
    of_openai = None
    if "prompt_tokens" in counts or "input_tokens_details" in counts:
        of_openai = (CHAT if "prompt_tokens" in counts else RESPONSES).usage(shaped)
    return fullest(of_openai, usage_from(counts, model))


def fullest(*counts: Usage | None) -> Usage | None:
    """Of several counts of one call, the first of those that say the most."""

    def detail(usage: Usage) -> list[bool]:
        kinds = (usage.cache_written_long, usage.cache_written, usage.cached, usage.thoughts)
        return [count > 0 for count in kinds]

    return max(filter(None, counts), key=detail, default=None)


def usage_from(logged: Json, model: str | None = None, *, apart: bool = False) -> Usage | None:
    """`apart`: where no total tells, the input leaves out the cache and the output the thoughts."""
    count = dict.fromkeys(_KINDS, 0)
    for key, value in dotted(logged).items():
        if (kind := _kind_of(key)) and re.fullmatch(r"\d+(\.0*)?", str(value)):
            count[kind] = max(count[kind], int(float(value)))  # some are given twice
    prompt, output, cached, thoughts = (
        count[k] for k in ("prompt", "output", "cached", "thoughts")
    )
    written = max(count["written"], count["written_short"] + count["written_long"])
    cache = cached + written
    cache_apart = thoughts_apart = apart
    if count["total"]:
        beyond = count["total"] - prompt - output
        cache_apart, thoughts_apart = 0 < beyond != thoughts, 0 < beyond != cache
    if cache_apart or cache > prompt:
        prompt += cache + count["other_prompt"]
    if thoughts_apart or thoughts > output:
        output += thoughts + count["other_output"]
    if not prompt:
        return None
    return Usage(
        prompt=prompt,
        cached=cached,
        cache_written=written,
        cache_written_long=count["written_long"],
        output=output - thoughts,
        thoughts=thoughts,
        model=model,
    )


@lru_cache(maxsize=1024)
def _kind_of(key: str) -> str | None:
    words = to_snake(key).replace(".", "_")
    return next((kind for kind, pattern in _KINDS.items() if re.search(pattern, words)), None)


def _as_numbers(counts: Any) -> Any:
    """Some exports write every number as text."""
    if isinstance(counts, dict):
        return {key: _as_numbers(count) for key, count in counts.items()}
    return int(counts) if isinstance(counts, str) and counts.isdecimal() else counts
