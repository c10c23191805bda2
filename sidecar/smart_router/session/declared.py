"""Which of a request's tools are declared to the model."""

import re
from collections.abc import Collection

from smart_router.protocol import Mode, State
from smart_router.providers.profiles import family_of
from smart_router.session.decision import Decision
from smart_router.session.packing import among


def declaration_limit(state: State | None, model: str | None) -> int | None:
    """None if no request may be cut. Until a sidecar says more, only a sure refusal is."""
    family = family_of(model)
    if state is not None and state.mode is not Mode.ACTIVE:
        return None
    if state is None:
        return family.max_declarations
    return family.declaration_limit(state.max_declarations)


def withheld(
    decision: Decision,
    offered: frozenset[str],
    state: State | None,
    *,
    forced: Collection[str] = (),
    room: int | None = None,
) -> frozenset[str]:
    """Those of the offered tools that are not to be declared. At most `room` are left."""
    left_out: frozenset[str] = frozenset()
    # Leaving routing must not take away what the session was given on the way.
    gained = [*decision.handed, *decision.found] if decision.was_released else decision.found
    menu = decision.menu or () if decision.narrowed or decision.was_released else ()
    new = sorted(decision.unseen(offered)) if decision.known else []
    in_force = decision.pinned or state is None or state.mode is Mode.ACTIVE
    if decision.narrowed:
        left_out = decision.off_menu(offered).difference(decision.found, forced)
    elif decision.widest and in_force and (room is None or len(offered) > room):
        left_out = offered.difference(among(decision.widest, offered), forced, gained, menu, new)
    if room is None or len(offered) - len(left_out) <= room:
        return left_out
    never_prune = state.never_prune if state else ()
    by_need = [*forced, *never_prune, *reversed(gained), *menu, *new]
    declared = offered - left_out
    ranked = [name for name in dict.fromkeys([*by_need, *sorted(declared)]) if name in declared]
    return left_out.union(ranked[max(room, 0) :])


def may_swap(decision: Decision, offered: Collection[str], room: int | None) -> bool:
    """Whether it has a stand-in for the full list, in which one tool may replace another."""
    over_limit = bool(decision.widest) if room is None else len(offered) > room
    return over_limit and not (decision.narrowed or decision.pinned)


def likeliest(names: Collection[str], message: str, count: int) -> list[str]:
    """With no router to ask: the tools whose names share most words with the message."""
    said = _words(message)
    return sorted(names, key=lambda name: (-len(said & _words(name)), name))[: max(count, 0)]


def _words(text: str) -> set[str]:
    return {word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", text)}
