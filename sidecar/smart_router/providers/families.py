"""Our own table of how models cache and what they take. It is read from a model's name alone.

docs/reference/prices.md lists the figures. In each table the first pattern that matches decides.
"""

import re
from dataclasses import dataclass, replace
from functools import lru_cache

from smart_router.limits import DEFAULT_MAX_DECLARATIONS


@dataclass(frozen=True)
class Family:
    """What a provider's models have in common. Looking it up loads no price list."""

    # The provider refuses a request with more. None: we know of no limit for certain.
    max_declarations: int | None = None
    # It refuses a conversation whose tools or earlier messages have changed.
    binds_prefix: bool = False
    # How long the cache keeps a prefix that nobody sends. Gemini's is a cautious guess.
    cache_seconds: int = 300
    # It caches only a request that has a `cache_control` mark.
    caches_on_request: bool = False
    # The provider can keep tools out of the prompt until the model searches for them.
    has_tool_search: bool = False
    # It runs on the user's own server, so no list price applies.
    self_hosted: bool = False

    @property
    def tool_search_name(self) -> str:
        """OpenAI's is not in Chat Completions, so using it may mean moving to another API."""
        return (
            "Claude's tool search" if self.caches_on_request else "the Responses API's tool search"
        )

    def declaration_limit(self, configured: int = DEFAULT_MAX_DECLARATIONS) -> int:
        """Resources store the default even if nobody chose it, so the model's own limit wins."""
        own = self.max_declarations or DEFAULT_MAX_DECLARATIONS
        if configured == DEFAULT_MAX_DECLARATIONS:
            return own
        return configured if configured > DEFAULT_MAX_DECLARATIONS else min(configured, own)


_SELF_HOSTED = r"^(ollama(_chat)?|(hosted_)?vllm|lm_studio|llamafile)/|\.gguf$"
_GPT = r"(^|[/:.])gpt-"
_GPT_FROM_5_6 = _GPT + r"(5\.([6-9]|\d\d)|[6-9])"
_GPT_FROM_5_4 = _GPT + r"5\.[45]"
_GPT_FROM_4_1 = _GPT + r"(4\.1|5)"
_OPENAI = r"(^|[/:.])((chat)?gpt-[3-9]|o[1-9](-|$))"
_RESPONSES_ONLY = re.compile(r"responses/|codex|(gpt-[\d.]+|o[1-9])-(pro|.*deep-research)")
_CLAUDE_BEFORE_4_5 = r"claude-([23]|instant|v\d|(opus|sonnet)-4(?![.-][5-9]))"

_CHAT_LIMIT = 128  # of OpenAI's Chat Completions. Its Responses API states none.
_DAY = 86_400  # the most that OpenAI's extended retention keeps, which is the usual setting
_CLAUDE = Family(max_declarations=10_000, binds_prefix=True, caches_on_request=True)
_FAMILIES = {
    _SELF_HOSTED: Family(self_hosted=True),
    "gemini": Family(max_declarations=512),
    _CLAUDE_BEFORE_4_5: _CLAUDE,
    "claude": replace(_CLAUDE, has_tool_search=True),
    _GPT_FROM_5_6: Family(_CHAT_LIMIT, cache_seconds=1800, has_tool_search=True),
    _GPT_FROM_5_4: Family(_CHAT_LIMIT, cache_seconds=_DAY, has_tool_search=True),
    _GPT_FROM_4_1: Family(_CHAT_LIMIT, cache_seconds=_DAY),
    _OPENAI: Family(_CHAT_LIMIT, cache_seconds=600),
    "": Family(),
}

LONGEST_MODEL_NAME = 256  # callers choose the names, and the look-ups are kept
HIGHEST_FLOOR = 4096  # of any model that we know
_CLAUDE_WRITES = {"cache_write_ratio": 1.25, "long_cache_write_ratio": 2}
_CACHE_RULES: dict[str, dict[str, float]] = {
    _SELF_HOSTED: {"cache_floor": 0},  # vLLM and llama.cpp reuse any common prefix
    r"gemini-2\.5-pro": {"cache_floor": 2048, "cache_storage": 4.5},
    r"gemini-2\.5": {"cache_floor": 2048},
    r"gemini.*flash": {"cache_floor": 4096},
    r"gemini": {"cache_floor": 4096, "cache_storage": 4.5},
    r"claude-(opus-4.[56]|haiku-4)": {"cache_floor": 4096, **_CLAUDE_WRITES},
    r"claude-(opus-4.7|3.*haiku)": {"cache_floor": 2048, **_CLAUDE_WRITES},
    r"claude-(3|opus-4|sonnet-4|sonnet-5($|-v))": {"cache_floor": 1024, **_CLAUDE_WRITES},
    r"claude-[a-z]+-5": {"cache_floor": 512, **_CLAUDE_WRITES},
    r"claude": {"cache_floor": HIGHEST_FLOOR, **_CLAUDE_WRITES},
    _GPT_FROM_5_6: {"cache_floor": 1024, "cache_write_ratio": 1.25, "long_cache_write_ratio": 2.5},
    _OPENAI: {"cache_floor": 1024},
    "": {"cache_floor": HIGHEST_FLOOR},
}


@lru_cache(maxsize=256)
def _family_named(name: str) -> Family:
    return next(family for pattern, family in _FAMILIES.items() if re.search(pattern, name))


def family_of(model: str | None, api: str | None = None) -> Family:
    """`api` is a dialect's name, if it is known."""
    name = (model or "")[:LONGEST_MODEL_NAME].lower()
    family = _family_named(name)
    on_responses = api == "responses" or _RESPONSES_ONLY.search(name)
    if on_responses and family.max_declarations == _CHAT_LIMIT:
        return replace(family, max_declarations=None)
    return family


def cache_rules_of(name: str) -> dict[str, float]:
    """The fields of a `Price` that price lists leave out."""
    return next(rules for pattern, rules in _CACHE_RULES.items() if re.search(pattern, name))
