"""Gives each late outcome to its session.

A score often arrives after its session, and from another replica. It is stored as a part with no
turns, which knows the session's id and perhaps its owner. It never becomes a session of its own,
and it never moves a session's end.
"""

from collections.abc import Iterable, Sequence
from datetime import UTC, datetime

from smart_router.protocol import Session
from smart_router.session.key import have_one_owner

_EARLIEST = datetime.min.replace(tzinfo=UTC)
_LATEST = datetime.max.replace(tzinfo=UTC)


def is_late_outcome(part: Session) -> bool:
    return not part.turns and part.outcome is not None


def latest_outcome(parts: Iterable[Session]) -> float | None:
    """Of two scores with one time, the one that stands later wins."""
    scored = sorted((part for part in parts if part.outcome is not None), key=_scored_at)
    return scored[-1].outcome if scored else None


def _scored_at(part: Session) -> datetime:
    return part.ended or part.time or (_LATEST if is_late_outcome(part) else _EARLIEST)


def attach_outcomes(
    sessions: Sequence[Session], late: Sequence[Session]
) -> tuple[list[Session], list[Session]]:
    """The sessions with their scores, and the outcomes that fit no session or several."""
    places: dict[str, list[int]] = {outcome.id: [] for outcome in late}
    for place, session in enumerate(sessions):
        if session.id in places:
            places[session.id].append(place)
    scores: dict[int, list[Session]] = {}
    unplaced = []
    for outcome in late:
        meant = _meant_by(outcome, {place: sessions[place] for place in places[outcome.id]})
        for place in meant:
            scores.setdefault(place, [sessions[place]]).append(outcome)
        if not meant:
            unplaced.append(outcome)
    scored = list(sessions)
    for place, parts in scores.items():
        scored[place] = sessions[place].model_copy(update={"outcome": latest_outcome(parts)})
    return scored, unplaced


def _meant_by(outcome: Session, namesakes: dict[int, Session]) -> list[int]:
    """A score is about a whole conversation, so every agent in it gets the score."""
    owned = [each for each in namesakes.values() if have_one_owner(outcome, each)]
    if not owned:
        owned = [each for each in namesakes.values() if have_one_owner(outcome, each) is None]
        # Each conversation counts once, though its agents may have been recorded with two keys.
        owners = {(each.owner, each.birth): each.owner or each.keyed_owner for each in owned}
        if len(set(owners.values())) != 1:
            return []
    current = _current_at(_scored_at(outcome), owned)
    birth = outcome.birth or current.birth
    return [
        place
        for place, each in namesakes.items()
        if each.birth == birth
        and (each.owner == current.owner or have_one_owner(each, current))
        and have_one_owner(outcome, each) is not False
        and outcome.agent in ("", each.agent)
    ]


def _current_at(time: datetime, sessions: Iterable[Session]) -> Session:
    """A session can be deleted and made again. The score is for the one that existed then."""
    in_order = sorted(sessions, key=lambda each: each.time or _EARLIEST)
    begun = [each for each in in_order if (each.time or _EARLIEST) <= time]
    return begun[-1] if begun else in_order[0]
