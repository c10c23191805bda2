"""What a run missed and why, as far as its command, its source and the proxy's counts show."""

import re
from collections.abc import Collection, Mapping, Sequence
from os.path import isfile
from pathlib import Path

from smart_router.protocol import Session, TopUp
from smart_router.proxy.clients import ADVICE
from smart_router.proxy.variables import PROVIDERS
from smart_router.storage.rollout import DAY_ZERO
from smart_router_operator.printing import counted
from smart_router_operator.watchdog.observations import by_root

_SOURCES = (".py", ".js", ".mjs", ".cjs", ".ts", ".mts", ".sh")
_MOST_READ = 256 * 1024
_WALLS = ("docker", "podman", "kubectl", "ssh", "sudo", "tox", "turbo")
_OVERRIDE = re.compile(r"override\s*[=:]\s*[Tt]rue|\b(source|\.) \S*\.env\b")
_SIGNS_OF_A_PROVIDER = {
    "openai": re.compile(r"openai|gpt-", re.I),
    "anthropic": re.compile(r"anthropic|claude", re.I),
    "gemini": re.compile(r"gemini|genai", re.I),
}
_BY_SOURCE = {
    r"@ai-sdk/google": (
        "Vercel's Google provider reads no variable for its address. Give "
        "createGoogleGenerativeAI the baseURL process.env.GEMINI_API_BASE."
    ),
    r"(base_url|api_base|baseURL|baseUrl|azure_endpoint)\s*[=:]\s*f?[\"'`]http": (
        "The code gives its client a base URL, which wins over ours. Move it into the "
        "variable that is named above."
    ),
    r"(?i)bedrock": "Calls to Amazon Bedrock cannot go through the proxy.",
    r"(^|/)claude(\s|$)": (
        "Claude Code takes ANTHROPIC_BASE_URL from its settings.json first, and ignores it when "
        "it uses Bedrock or Vertex AI."
    ),
}
_BY_EVENT = ADVICE | {
    "tool_search": (
        "Your agent already uses the provider's tool search, so those calls were passed on "
        "unrecorded. To compare the router with that, run it once without. For Claude Code, "
        "set ENABLE_TOOL_SEARCH=false."
    ),
    "upstream_failed": (
        "The proxy could not reach the address that is named above, or lost its connection. "
        "Check that address, and any HTTP proxy or certificate that your agent needs for it."
    ),
}
_NOT_REHEARSED = {
    "budget": "what is left of --rehearse-usd would not cover three more calls",
    "unpriced": "the model's price is unknown; give it with --pricing",
    "unsafe": "a request with a tool that the provider runs, or a dearer tier, is never sent twice",
    "rate-limited": "the provider answered 429",
}
_OTHERWISE = (
    "Either it called no model, or its client takes a base URL from its code or its own "
    "settings, and not from the variable that is named above."
)


def source_of(command: Sequence[str]) -> str:
    """The command, and the start of each program file that it names."""
    texts = [" ".join(command)]
    for word in command:
        if word.endswith(_SOURCES) and isfile(word):  # noqa: PTH113 - a long word makes Path raise
            with Path(word).open(errors="replace") as file:
                texts.append(file.read(_MOST_READ))
    return "\n".join(texts)


def why_no_call(source: str, named: Collection[str], override_risk: str | None, status: int) -> str:
    program = Path(source.split()[0]).name
    if program in _WALLS:
        return f"{program} does not pass our variables on. Run `try` inside it, next to the agent."
    if override_risk and _OVERRIDE.search(source):
        return override_risk
    used = [name for name in PROVIDERS if _SIGNS_OF_A_PROVIDER[name].search(source)]
    if used and set(used).isdisjoint(named):
        return f"It seems to call {used[0]}, so name that before --, or write {used[0]}=URL."
    if cause := next((it for sign, it in _BY_SOURCE.items() if re.search(sign, source)), None):
        return cause
    if status:
        return f"The command ended with status {status}, perhaps before it called a model."
    return override_risk or _OTHERWISE


def remarks(events: Mapping[str, int], *, recorded: bool) -> list[str]:
    """On the calls that came through the proxy."""
    lines = [remark for event, remark in _BY_EVENT.items() if events.get(event)]
    if not (lines or recorded) and events.get("request"):
        return ["Calls came through the proxy, but none of them had tools to route."]
    return lines


def of_run(sessions: Sequence[Session], top_up: str, *, active: bool) -> list[str]:
    """What --active or --rehearse-usd came to, since the report covers the earlier runs too."""
    roots = by_root(sessions)
    if pruned := [root for root in roots if any(each.pruned for each in root.sessions)]:
        return [
            f"Of this run's {counted(len(roots), 'session')}, {len(pruned):,} had a shorter list. "
            f"Of those, {sum(root.recovered for root in pruned):,} asked for a tool and got it, "
            f"and {sum(root.missed for root in pruned):,} went without one."
        ]
    if not active and any(root.has_menu for root in roots):
        return []
    nothing = f"Nothing was {'pruned' if active else 'rehearsed'}: the router kept every tool."
    could = top_up != TopUp.LEAN and any(each.generation == DAY_ZERO for each in sessions)
    return [nothing + " An untrained one prunes more with --top-up lean." * could]


def not_rehearsed(events: Mapping[str, int]) -> list[str]:
    return [
        f"Could not rehearse {counted(count, 'step')}, since {cause}."
        for event, cause in _NOT_REHEARSED.items()
        if (count := events.get(event))
    ]
