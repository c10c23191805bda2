"""Plays each script with the choices that the router made for it at the time, as in shadow."""

from collections.abc import Hashable, Sequence
from dataclasses import replace

from smart_router.protocol import (
    CHARS_PER_TOKEN,
    Reason,
    RouteRequest,
    Session,
    Tool,
    TopUp,
    TopUpRequest,
)
from smart_router.routing.outcome import MenuChoice
from smart_router.session.record import is_control
from smart_router.storage.rollout import Rollout
from smart_router_operator.replay.meter import Play
from smart_router_operator.replay.peers import full_list
from smart_router_operator.replay.player import play
from smart_router_operator.replay.script import ENOUGH_TO_SHOW_TRAFFIC, Catalog, Script


class _Record:
    """An adviser that repeats what history holds."""

    def route(self, script: Script, request: RouteRequest) -> MenuChoice:
        first = script.beats[0].recorded
        return MenuChoice(script.session.menu, Reason.ROUTED, hand_over=first.handed)

    def top_up(self, script: Script, request: TopUpRequest) -> list[str]:
        now = request.turn, request.step
        return next(beat for beat in script.beats if (beat.turn, beat.step) == now).recorded.handed


def as_recorded(scripts: Sequence[Script], rollout: Rollout) -> list[Play]:
    """Sessions that took the same course are played only once."""
    courses = [_course(each) if _had_a_menu(each.session) else None for each in scripts]
    examples = {course: each for course, each in zip(courses, scripts, strict=True) if course}
    stand_in = _stand_in_catalog([each for each in examples.values() if not each.tools.tokens])
    plays: dict[Hashable, Play] = {}
    for top_up in TopUp:
        own = {
            course: each if each.tools.tokens else replace(each, tools=stand_in)
            for course, each in examples.items()
            if each.session.top_up is top_up
        }
        settings = {"top_up": top_up, "recovery": rollout.recovery or top_up is TopUp.LEAN}
        played = play(list(own.values()), _Record(), rollout.model_copy(update=settings))
        plays.update(zip(own, played, strict=True))
    measured = [
        _as_measured(script, plays.get(course), rollout)
        for script, course in zip(scripts, courses, strict=True)
    ]
    # History lacks the router's forecast of the cache. A few sessions cannot show that a menu is
    # rare, and `lean` has only menus that many share.
    for each in measured:
        is_shared = len(scripts) < ENOUGH_TO_SHOW_TRAFFIC or each.top_up is TopUp.LEAN
        each.warm = 1 if is_shared else None
    return measured


def _had_a_menu(session: Session) -> bool:
    return bool(session.menu) and (is_control(session) or session.pruned)


def _course(script: Script) -> Hashable:
    """All that decides what the engine sends."""
    session = script.session
    steps = tuple(
        (beat.step, beat.calls, tuple(beat.recorded.handed), tuple(beat.recorded.found))
        for beat in script.beats
    )
    menu = frozenset(session.menu or ())
    return script.tools, script.profile.model, session.api, session.top_up, menu, steps


def _stand_in_catalog(scripts: Sequence[Script]) -> Catalog:
    """Where history comes without declarations, every tool has the mean size of those on menus."""
    names = {"other_tools"}
    for script in scripts:
        names.update(script.session.menu or (), script.needed)
        names.update(*(beat.recorded.handed + beat.recorded.found for beat in script.beats))
    tokens = sum(script.session.menu_tokens for script in scripts)
    tools = sum(len(script.session.menu or ()) for script in scripts)
    filling = "." * round(tokens / max(tools, 1) * CHARS_PER_TOKEN)
    return Catalog([Tool(name=name, description=filling) for name in sorted(names)])


def _as_measured(script: Script, played: Play | None, rollout: Rollout) -> Play:
    """The sizes that were recorded are better than a catalogue's, which may have changed since."""
    session = script.session
    is_sized = bool(session.tool_tokens and session.menu_tokens)
    tokens = session.tool_tokens if is_sized else script.tools.total or session.tool_tokens
    played = played or full_list(script, tokens)
    error = session.menu_tokens - played.sent[0].declared if is_sized else 0
    return replace(
        played,
        script=script,
        full_list=tokens,
        sent=[
            each._replace(declared=each.declared + error if each.prefix else tokens)
            for each in played.sent
        ],
        keeps_cache=rollout.keep_cache if is_control(session) else session.cache_kept,
        compressed=session.optimized_tokens,
    )
