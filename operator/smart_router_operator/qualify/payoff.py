"""Whether pruning would pay for an agent, from its declarations alone."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import StrEnum

from smart_router.engine.own_tools import call_tool, find_tools
from smart_router.limits import DEFAULT_MAX_DECLARATIONS
from smart_router.protocol import Tool, Wire
from smart_router.providers.bill import billed_input, input_dollars
from smart_router.providers.families import family_of
from smart_router.providers.pricing import (
    ASSUMED_INSTRUCTION_TOKENS,
    ASSUMED_TOKENS_PER_CALL,
    Price,
    Pricing,
)
from smart_router.providers.profiles import Profile, profile_for
from smart_router.routing.cost import ASKING_TOKENS
from smart_router.routing.router import MIN_TOOLS
from smart_router_operator.replay.peers import FOUND_BY_A_SEARCH, KEPT_LOADED

# Judgement, not measurement: under either, a sidecar in every pod is not worth its upkeep.
_LEAST_TOKENS_REMOVED = 1000
_LEAST_SAVING = 0.1
_CALLS_PER_SEARCH = 4  # a guess: every second model call calls a tool, and half of those search


class Verdict(StrEnum):
    GO = "GO"
    TRAP = "TRAP"
    TOO_SMALL = "TOO_SMALL"
    OVER_LIMIT = "OVER_LIMIT"


@dataclass(frozen=True)
class Declared:
    """What one agent sends with every model call."""

    name: str
    tools: Sequence[Tool]
    instruction_tokens: int | None = None  # None when it is not known
    model: str | None = None
    notes: Sequence[str] = ()  # what could not be read
    asks_for_cache: bool | None = None  # its requests have a `cache_control` mark, if we can tell
    api: str | None = None  # a dialect's name, if we can tell


class PromptSize(Wire):
    """Tokens. Both bills count an uncached token as 1, and include the call's new tokens."""

    tools: int
    instruction: int
    declarations: int
    own_tools: int  # find_tools and call_tool
    prefix: int
    conversation: int
    prompt: int
    first_call: int
    later_call: int


class ToolSearch(Wire):
    """The provider's own tool search, at its best."""

    session_saving: float
    usd_per_1000_sessions: float
    is_better: bool


class Qualification(Wire):
    agent: str
    verdict: Verdict
    reason: str
    warnings: list[str]
    model: str | None
    cache_floor: int
    cached_ratio: float
    instruction_assumed: bool
    full: PromptSize
    pruned: PromptSize
    saving: float  # of a later call's input bill; negative is a rise
    session_saving: float  # likewise, of a session's
    tool_search: ToolSearch | None  # None if the model has none
    price_known: bool
    usd_per_million_input: float
    usd_per_1000_sessions: float  # saved, if their prefixes are warm; negative is a loss


def usual_menu(tool_count: int, limit: int = DEFAULT_MAX_DECLARATIONS) -> int:
    """A guess at the size that training will choose."""
    wanted = max(MIN_TOOLS, math.ceil(tool_count / 4))
    return min(wanted, tool_count, limit)


def qualify(
    agent: Declared,
    history_tokens: int,
    menu_tools: int | None = None,
    pricing: Pricing | None = None,
    model_calls: int = 4,  # a guess: two turns, each with one tool call
) -> Qualification:
    profile = profile_for(agent.model, pricing, asks_for_cache=agent.asks_for_cache)
    profile = replace(profile, family=family_of(agent.model, agent.api))
    price, count = profile.price, len(agent.tools)
    menu = min(menu_tools or usual_menu(count, profile.family.declaration_limit()), count)
    assumed = agent.instruction_tokens is None
    instruction = ASSUMED_INSTRUCTION_TOKENS if assumed else agent.instruction_tokens or 0
    per_tool = sum(tool.tokens() for tool in agent.tools) / max(count, 1)
    undeclared = frozenset(tool.name for tool in agent.tools[menu:])
    own = round(call_tool().tokens() + find_tools(undeclared).tokens()) if undeclared else 0
    full = _prompt(count, instruction, round(count * per_tool), history_tokens, price)
    pruned = _prompt(menu, instruction, round(menu * per_tool), history_tokens, price, own)
    verdict, reason = _verdict(full, pruned, profile, agent.api)
    saved = _session(full, model_calls) - _session(pruned, model_calls)
    if verdict is Verdict.GO and saved < 0:  # the later calls do not make up for a cold opening
        if not menu_tools:  # training fills such a menu up to the floor
            filled = _tools_for(full, price.cache_floor - instruction)
            return qualify(agent, history_tokens, filled, pricing, model_calls)
        verdict, rise = Verdict.TRAP, -saved / _session(full, model_calls)
        reason = f"A session of {model_calls} model calls would cost {rise:.0%} more."
    warnings = list(agent.notes)
    if verdict is not Verdict.TOO_SMALL:
        warnings += _cache_warnings(full, pruned, price.cache_floor)
        warnings += _about_cache_control(agent, profile)
    if assumed and verdict is Verdict.GO:
        warnings += _doubt_about_instruction(pruned, price.cache_floor)
    if agent.model and profile.caveat and count >= MIN_TOOLS:
        warnings.append(profile.caveat)
    return Qualification(
        agent=agent.name,
        verdict=verdict,
        reason=reason,
        warnings=warnings,
        model=agent.model,
        cache_floor=price.cache_floor,
        cached_ratio=price.cached_ratio,
        instruction_assumed=assumed,
        full=full,
        pruned=pruned,
        saving=_saving(full, pruned),
        session_saving=saved / _session(full, model_calls),
        tool_search=_tool_search(full, saved, model_calls, profile),
        price_known=profile.known,
        usd_per_million_input=price.input,
        usd_per_1000_sessions=round(input_dollars(1000 * saved, price), 4),
    )


def _prompt(
    tools: int, instruction: int, declarations: int, history: int, price: Price, own_tools: int = 0
) -> PromptSize:
    def billed(repeated: int) -> int:
        prompt = repeated + ASSUMED_TOKENS_PER_CALL
        cached = repeated if repeated >= price.cache_floor else 0
        written = prompt - cached if prompt >= price.cache_floor else 0
        return round(billed_input(prompt, cached, price, written))

    prefix = instruction + declarations + own_tools
    return PromptSize(
        tools=tools,
        instruction=instruction,
        declarations=declarations,
        own_tools=own_tools,
        prefix=prefix,
        conversation=history,
        prompt=prefix + history,
        first_call=billed(prefix),
        later_call=billed(prefix + history),
    )


def _session(size: PromptSize, model_calls: int) -> int:
    return size.first_call + (model_calls - 1) * size.later_call


def _tool_search(
    full: PromptSize, our_saving: float, model_calls: int, profile: Profile
) -> ToolSearch | None:
    if not profile.family.has_tool_search or full.tools < MIN_TOOLS:
        return None
    price, per_tool = profile.price, full.declarations / full.tools
    searches = math.ceil(model_calls / _CALLS_PER_SEARCH)
    found = round(min(searches * FOUND_BY_A_SEARCH, full.tools) * per_tool)
    asking = searches * ASKING_TOKENS * price.output / price.input if price.input else 0

    def cost(loaded: int) -> float:
        declared, conversation = round(loaded * per_tool), full.conversation + found
        size = _prompt(loaded, full.instruction, declared, conversation, price)
        new = found * (price.cache_write_ratio - price.cached_ratio)
        was_cached = size.prompt >= price.cache_floor
        return _session(size, model_calls + searches) + new * was_cached + asking

    # With none loaded it would have to search more often than is assumed here.
    least = min(cost(min(loaded, full.tools)) for loaded in KEPT_LOADED if loaded)
    saved = _session(full, model_calls) - least
    return ToolSearch(
        session_saving=saved / _session(full, model_calls),
        usd_per_1000_sessions=round(input_dollars(1000 * saved, price), 4),
        is_better=saved > max(our_saving, 0),
    )


def _saving(full: PromptSize, pruned: PromptSize) -> float:
    return 1 - pruned.later_call / full.later_call if full.later_call else 0


def _verdict(
    full: PromptSize, pruned: PromptSize, profile: Profile, api: str | None
) -> tuple[Verdict, str]:
    removed, saving = full.prefix - pruned.prefix, _saving(full, pruned)
    floor = profile.price.cache_floor
    limit = profile.family.max_declarations if profile.model else DEFAULT_MAX_DECLARATIONS
    if limit and full.tools > limit:
        only_in_chat = family_of(profile.model, "responses").max_declarations is None
        in_doubt = profile.model and only_in_chat and api is None
        return Verdict.OVER_LIMIT, (
            f"{profile.model or 'Gemini'} refuses more than {limit:,} tools, and this agent has "
            f"{full.tools:,}. In active mode the router keeps every request within the limit."
            + (" If it uses the Responses API, give --api responses." if in_doubt else "")
        )
    if full.tools < MIN_TOOLS or full.tools == pruned.tools:
        return Verdict.TOO_SMALL, f"Too little to save: its tools ({full.tools}) fit on one menu."
    if pruned.prompt < floor <= full.prompt and saving < 0:
        return Verdict.TRAP, (
            f"The whole prompt would drop below the cache floor ({pruned.prompt:,} < {floor:,}), "
            f"so later turns stop caching and each costs {-saving:.0%} more."
        )
    if removed < _LEAST_TOKENS_REMOVED or saving < _LEAST_SAVING:
        return Verdict.TOO_SMALL, (
            f"Too little to save: pruning removes {removed:,} tokens, "
            f"{saving:.0%} of a later call's input bill."
        )
    return Verdict.GO, (
        f"Pruning removes {removed:,} tokens from every call, and a later call's input costs "
        f"{saving:.0%} less."
    )


def _cache_warnings(full: PromptSize, pruned: PromptSize, floor: int) -> list[str]:
    if pruned.prompt < floor <= full.prompt:
        return [_wider_menu(full, pruned, floor - full.conversation, "prompt")]
    if pruned.prefix < floor <= full.prefix:
        return [
            f"Sessions would open cold: the shared prefix drops below the cache floor "
            f"({pruned.prefix:,} < {floor:,}). {_payback(full, pruned)}"
            + _wider_menu(full, pruned, floor, "prefix")
        ]
    return []


def _about_cache_control(agent: Declared, profile: Profile) -> list[str]:
    if not profile.family.caches_on_request or agent.asks_for_cache:
        return []
    if agent.asks_for_cache is None:
        return [
            "Claude caches only requests that have a cache_control mark. These figures assume "
            "that yours do. If not, give --no-cache-control."
        ]
    return [
        "Its requests have no cache_control mark, so Claude caches nothing. Marks may save more "
        "than pruning, and these figures leave them out. Smart Router adds them where it can."
    ]


def _payback(full: PromptSize, pruned: PromptSize) -> str:
    extra, gain = pruned.first_call - full.first_call, full.later_call - pruned.later_call
    if extra <= 0 or gain <= 0:
        return ""
    return f"A session makes that up by its model call number {1 + math.ceil(extra / gain)}. "


def _tools_for(full: PromptSize, tokens: int) -> int:
    return math.ceil(tokens * full.tools / full.declarations)


def _wider_menu(full: PromptSize, pruned: PromptSize, prefix: int, what: str) -> str:
    tools = _tools_for(full, prefix - full.instruction - pruned.own_tools)
    return f"It takes {tools} of the {full.tools} tools to keep the {what} cached."


def _doubt_about_instruction(pruned: PromptSize, floor: int) -> list[str]:
    needed = floor - (pruned.prompt - pruned.instruction)
    if not 0 < needed <= pruned.instruction:
        return []
    return [
        f"The instruction's size is assumed. Under {needed:,} tokens, the pruned prompt would lose "
        "the cache: give --instruction-tokens."
    ]
