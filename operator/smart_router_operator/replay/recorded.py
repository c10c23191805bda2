"""Plays each script with what the engine chose for it at the time.

In shadow the engine has already run on the real requests, and history holds what it would have
sent. All that is left is the stand-in model, which asks for what it would have lacked.
"""

from collections.abc import Sequence
from functools import lru_cache

from smart_router.engine import own_tools
from smart_router.protocol import TopUp
from smart_router.session.treatment import is_control
from smart_router.storage.rollout import Rollout
from smart_router_operator.replay.meter import WRAPPING_TOKENS, Play, Sent
from smart_router_operator.replay.peers import full_list
from smart_router_operator.replay.script import Catalog, Script

_HAND_OVER_TOKENS = 10  # the words around the declarations


def as_recorded(script: Script, rollout: Rollout) -> Play:
    session, untouched = script.session, is_control(script.session)
    is_sized = bool(session.tool_tokens and session.menu_tokens)
    tokens = session.tool_tokens if is_sized else script.tools.total or session.tool_tokens
    if session.menu is None or not (untouched or session.pruned):
        played = full_list(script, tokens)
    else:
        played = Play(script, tokens, session.menu, session.top_up)
        played.can_ask = rollout.recovery or session.top_up is TopUp.LEAN
        played.warm = 1 if session.top_up is TopUp.LEAN else None  # all share one base
        _follow(played, frozenset(session.menu), session.menu_tokens if is_sized else 0)
    played.keeps_cache = rollout.keep_cache if untouched else session.cache_kept
    played.compressed = session.optimized_tokens
    return played


def _follow(played: Play, menu: frozenset[str], declared: float) -> None:
    script, tokens = played.script, played.script.tools.tokens
    hands_over = played.top_up is not TopUp.NONE or script.profile.family.binds_prefix
    declared = declared or _declared(script.tools, menu, hands_over, played.can_ask)
    usual = declared / max(len(menu), 1)  # for a tool that no catalogue gives the size of

    def size(names: Sequence[str]) -> float:
        return sum(tokens.get(name, usual) for name in names) + _HAND_OVER_TOKENS * bool(names)

    held = set(menu)
    for beat in script.beats:
        handed = [name for name in beat.recorded.handed if name not in held]
        held.update(handed)
        lacked = [name for name in dict.fromkeys(beat.calls) if name not in held]
        found = [name for name in dict.fromkeys(lacked + beat.recorded.found) if name not in held]
        held.update(found)
        hidden = max(beat.recorded.hidden, bool(lacked) and played.can_ask)
        if found and not hands_over:
            menu, declared, found = menu.union(found), declared + size(found), []
        dispatched = sum(name not in menu for name in beat.calls)
        wrapping = dispatched * WRAPPING_TOKENS
        played.sent.append(Sent(menu, declared, size(handed), hidden, size(found), wrapping))
        played.handed.append(handed)
        played.lacked.append(lacked)
        played.dispatched += dispatched


@lru_cache(maxsize=256)
def _declared(tools: Catalog, menu: frozenset[str], dispatches: bool, can_ask: bool) -> float:
    """For a record that does not give the size of its menu."""
    own = own_tool_tokens(frozenset(tools.tokens) - menu, dispatches=dispatches, can_ask=can_ask)
    return sum(tools.tokens.get(name, 0) for name in menu) + own


def own_tool_tokens(
    undeclared: frozenset[str], *, dispatches: bool = True, can_ask: bool = True
) -> float:
    own = [own_tools.call_tool()] * dispatches + [own_tools.find_tools(undeclared)] * can_ask
    return sum(tool.tokens() for tool in own)
