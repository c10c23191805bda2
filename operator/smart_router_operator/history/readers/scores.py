"""Turns the score that the user has named into sessions' outcomes.

A log's scores measure anything, from `toxicity` to `is_question`. Only the user knows which of them
says how well a session went.
"""

from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Any, NamedTuple

from smart_router.errors import InputError
from smart_router.protocol import Session
from smart_router_operator.history.readers.notes import Notes

OUTCOME = "outcome"  # our own key, which needs no naming
_UNDATED = datetime.min.replace(tzinfo=UTC)


class LoggedScore(NamedTuple):
    name: str
    value: Any
    time: datetime | None
    trace: str = ""
    session: str = ""


class Scores:
    def __init__(self, notes: Notes) -> None:
        self._notes = notes
        self._chosen = ""
        self._named: set[str] = set()
        self._seen: set[str] = set()
        self._kept: list[LoggedScore] = []

    def __bool__(self) -> bool:
        return bool(self._kept)

    def choose(self, name: str | None) -> None:
        """For the scores that are added from now on."""
        self._chosen = name or ""
        self._named.update(filter(None, [name]))

    def add(self, score: LoggedScore) -> None:
        self._seen.add(score.name)
        if score.name == self._chosen:
            self._kept.append(score)

    def add_outcome(self, score: LoggedScore) -> None:
        if self._chosen in ("", OUTCOME):
            self._kept.append(score)
            self._named.discard(OUTCOME)

    def outcomes(self, sessions: Mapping[str, tuple[str, str]]) -> list[Session]:
        """Late outcomes. `sessions` has the owner and the session's id for each trace."""
        known = ", ".join(sorted(self._seen)) or "none"
        if missing := self._named - self._seen:
            raise InputError(f"the history has no score named {min(missing)}. It has: {known}")
        if not self._named:
            self._notes.add(
                f"The history has {{}} kinds of score, and none is used: {known}. To take one as "
                "the outcome, name it with --score, or with `score` in the history's source.",
                len(self._seen),
            )
        latest: dict[tuple[str, str], float] = {}
        for score in sorted(self._kept, key=lambda score: score.time or _UNDATED):
            if (value := self._outcome(score)) is not None:
                latest[sessions.get(score.trace) or ("", score.session or score.trace)] = value
        return [
            Session(id=name, owner=owner, turns=[], outcome=value)
            for (owner, name), value in latest.items()
        ]

    def _outcome(self, score: LoggedScore) -> float | None:
        try:
            value = float(score.value)
        except (TypeError, ValueError):
            self._notes.add(f"Left out {{}} scores named {score.name}, since they are not numbers.")
            return None
        if not 0 <= value <= 1:  # on a scale of 1 to 5, even a 1 would be misread
            raise InputError(
                f"the score {score.name} has the value {value:g}, and an outcome runs from 0 to 1"
            )
        return value
