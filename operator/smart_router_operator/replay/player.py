"""Plays each script as we would have served it, with a stand-in that asks for what it lacks."""

from collections.abc import Callable, Collection, Sequence
from functools import lru_cache
from typing import Any, Protocol

from smart_router.engine import own_tools
from smart_router.protocol import Mode, RouteRequest, TopUp, TopUpRequest
from smart_router.routing.outcome import MenuChoice
from smart_router.session.arms import Split
from smart_router.session.treatment import is_control
from smart_router.storage.rollout import Rollout
from smart_router_operator.replay.meter import Play, Sent
from smart_router_operator.replay.peers import full_list
from smart_router_operator.replay.script import Beat, Script, Toolset

_HAND_OVER_TOKENS = 10  # the words around the declarations
_WRAPPING_TOKENS = 8  # for each call that goes through `call_tool`


class Adviser(Protocol):
    """Answers what a front end asks its sidecar."""

    def route(self, script: Script, request: RouteRequest) -> MenuChoice: ...

    def top_up(self, script: Script, request: TopUpRequest) -> list[str]: ...


def trial_rollout(routed_share: float = 1, **settings: Any) -> Rollout:
    """An active rollout with no controls. `settings` are its other fields."""
    split = Split(mode=Mode.ACTIVE, route_fraction=routed_share, holdout_fraction=0)
    return Rollout(split=split, **settings)


def play(scripts: Sequence[Script], adviser: Adviser, rollout: Rollout) -> list[Play]:
    return [_play(script, adviser, rollout) for script in scripts]


def _play(script: Script, adviser: Adviser, rollout: Rollout) -> Play:
    session, model = script.session, script.profile.model
    about: dict[str, Any] = {"agent": session.agent, "catalog": "", "model": model}
    about["instruction"] = session.instruction
    prompt = round(script.tools.total + script.instruction + script.beats[0].conversation)
    choice = adviser.route(
        script,
        RouteRequest(
            session=session.id,
            message=session.opening,
            prompt_tokens=prompt,
            **about,
        ),
    )
    played = Play(script, script.tools.total, choice.menu, choice=choice)
    played.keeps_cache = rollout.keep_cache
    played.warm = choice.warm
    played.top_up = TopUp.NONE if choice.menu is None else rollout.top_up
    played.can_ask = rollout.recovery
    unread: set[int] = set()
    played.unread = unread

    def handed(beat: Beat, held: Collection[str]) -> Sequence[str]:
        if beat is script.beats[0] or played.top_up is TopUp.NONE:
            return choice.hand_over
        message = session.turns[beat.turn].user
        if not message.strip():
            if session.top_up is TopUp.NONE or session.menu is None:
                unread.add(beat.turn)
            return beat.recorded.handed
        earlier = script.beats[: script.beats.index(beat)]
        request = TopUpRequest(
            top_up=played.top_up,
            message=message,
            previous=session.turns[beat.turn - 1].user if beat.turn else "",
            turn=beat.turn,
            step=beat.step,
            called=[name for each in earlier for name in each.calls],
            held=list(held),
            opening=session.opening,
            prompt_tokens=round(script.instruction + beat.conversation + beat.results),
            **about,
        )
        return adviser.top_up(script, request)

    return _followed(played, 0, handed)


def as_recorded(scripts: Sequence[Script], rollout: Rollout) -> list[Play]:
    """With what the engine chose at the time, whether it sent that or only recorded it."""
    return [_as_recorded(script, rollout) for script in scripts]


def _as_recorded(script: Script, rollout: Rollout) -> Play:
    session = script.session
    sized = session.tool_tokens and session.menu_tokens
    played = Play(
        script,
        session.tool_tokens if sized else script.tools.total or session.tool_tokens,
        session.menu if session.pruned or is_control(session) else None,
        session.top_up,
        can_ask=rollout.recovery or session.top_up is TopUp.LEAN,
        keeps_cache=rollout.keep_cache if is_control(session) else session.cache_kept,
        compressed=session.optimized_tokens,
        warm=1 if session.top_up is TopUp.LEAN else None,
    )
    declared = session.menu_tokens if sized else 0
    return _followed(played, declared, lambda beat, held: beat.recorded.handed)


def _followed(
    played: Play, declared: float, handed_at: Callable[[Beat, Collection[str]], Sequence[str]]
) -> Play:
    script = played.script
    if played.menu is None:
        whole = full_list(script, played.full_list)
        played.sent, played.handed, played.lacked = whole.sent, whole.handed, whole.lacked
        return played
    menu, tokens = frozenset(played.menu), script.tools.tokens
    dispatches = played.top_up is not TopUp.NONE or script.profile.family.binds_prefix
    declared = declared or _declared(script.tools, menu, dispatches, played.can_ask)
    usual = min(declared / max(len(menu), 1), played.full_list)  # where no catalogue gives sizes

    def size(names: Sequence[str]) -> float:
        return sum(tokens.get(name, usual) for name in names) + _HAND_OVER_TOKENS * bool(names)

    held = set(menu)
    for beat in script.beats:
        handed = [name for name in handed_at(beat, held) if name not in held]
        held.update(handed)
        lacked = [name for name in dict.fromkeys(beat.calls) if name not in held]
        found = [name for name in dict.fromkeys(lacked + beat.recorded.found) if name not in held]
        held.update(found)
        hidden = max(beat.recorded.hidden, bool(lacked) and played.can_ask)
        if not dispatches and found:
            menu, declared, found = menu.union(found), declared + size(found), []
        wrapped = sum(name not in menu for name in beat.calls)
        wrapping = wrapped * _WRAPPING_TOKENS
        played.sent.append(Sent(menu, declared, size(handed), hidden, size(found), wrapping))
        played.handed.append(handed)
        played.lacked.append(lacked)
        played.dispatched += wrapped
    return played


@lru_cache(maxsize=256)
def _declared(tools: Toolset, menu: frozenset[str], dispatches: bool, can_ask: bool) -> float:
    """For a record that does not give the size of its menu."""
    own = own_tool_tokens(frozenset(tools.tokens) - menu, dispatches=dispatches, can_ask=can_ask)
    return sum(tools.tokens.get(name, 0) for name in menu) + own


def own_tool_tokens(
    undeclared: frozenset[str], *, dispatches: bool = True, can_ask: bool = True
) -> float:
    own = [own_tools.call_tool()] * dispatches + [
        own_tools.find_tools(frozenset(undeclared))
    ] * can_ask
    return sum(tool.tokens() for tool in own)
