"""What a session's record shows: whether it was treated, whether it is whole, and what it missed.

The arm alone does not say who is treated. While no generation is in service, or in shadow, the
routed arm is left as untouched as the others.

Missing work looks cheap, and a session that stops early misses no tool. So such a session must
never count as a saving or as complete. Nor does any one record show that a treated session gave
up for want of a tool. The watchdog finds those by comparing the work of the two arms.

A miss is a needed tool that was neither declared nor handed over in time. One that `find_tools`
brought is *recovered*, which costs a model call but fails nobody.
"""

from collections.abc import Collection

from smart_router.protocol import CONTROL_NAMES, FIND_TOOLS, RETRIEVE_ORIGINAL, Arm, Reason, Session

_ON_NO_MENU = CONTROL_NAMES | {FIND_TOOLS, RETRIEVE_ORIGINAL}
# With these reasons, routing was off for every session, whatever its arm and its message.
_ROUTING_OFF = frozenset(
    {Reason.DISABLED, Reason.SHADOW, Reason.NO_GENERATION, Reason.WITHDRAWN, Reason.STALE}
)


def is_treated(arm: Arm | None, reason: str | None) -> bool:
    """Whether we may change the session: prune it, reuse its results or compress them."""
    return arm is Arm.ROUTED and reason not in _ROUTING_OFF


def is_control(session: Session) -> bool:
    """It was untouched whatever its message said, so such sessions are a fair sample."""
    return not session.pruned and not is_treated(session.arm, session.reason)


def was_cut_short(session: Session) -> bool:
    return session.failed or session.cancelled


def is_fully_counted(session: Session) -> bool:
    """Whether it can be billed: every turn made model calls, and each call reported its tokens."""
    return bool(session.turns) and all(
        turn.usage and all(usage.prompt for usage in turn.usage) and not turn.uncounted
        for turn in session.turns
    )


def is_whole(session: Session) -> bool:
    """It ran to its end, and its record has no gap.

    Many logs hold no token counts at all, and are still whole. A record with only some is not.
    """
    has_counts = any(usage.prompt for turn in session.turns for usage in turn.usage)
    return not was_cut_short(session) and (is_fully_counted(session) or not has_counts)


def shows_its_needs(session: Session) -> bool:
    """Only such a session may count as complete, or teach that a tool was not needed."""
    return is_control(session) and is_whole(session)


def missed_tools(session: Session, catalog: Collection[str] | None = None) -> frozenset[str]:
    """What it called without having it, or in a control would not have had.

    With a `catalog`, a call to a tool that is no longer in it is no miss.
    """
    if session.menu is None:
        return frozenset()
    held = {*_ON_NO_MENU, *session.menu}
    missed: set[str] = set()
    for turn in session.turns:
        held.update(turn.handed, turn.found, turn.carried)
        missed.update(call.name for call in turn.calls if call.name not in held)
    return frozenset(name for name in missed if catalog is None or name in catalog)


def recovered_tools(session: Session) -> frozenset[str]:
    return session.needed.intersection(name for turn in session.turns for name in turn.found)


def has_missed(session: Session) -> bool:
    return session.missed or bool(missed_tools(session))
