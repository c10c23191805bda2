"""Reads history from any number of places, in any of the formats that we know."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from datetime import timedelta

from smart_router.protocol import Session, Tool, short_hash
from smart_router.session.key import SessionKey
from smart_router.storage.history import bulk_loading, compact, merge_parts
from smart_router.storage.outcomes import attach_outcomes, is_late_outcome
from smart_router.storage.redaction import without_secrets
from smart_router_operator.api.specs import BigQuerySource
from smart_router_operator.history.readers.calls.exchanges import Exchange
from smart_router_operator.history.readers.fields import Json, at
from smart_router_operator.history.readers.files.documents import documents
from smart_router_operator.history.readers.files.locations import (
    Location,
    OpenFile,
    bigquery_table,
    is_database,
    open_files,
    shown,
    split_options,
    unpacking,
)
from smart_router_operator.history.readers.native import clean_session
from smart_router_operator.history.readers.notes import Notes
from smart_router_operator.history.readers.records import Records

_SQLITE_URL = re.compile(r"sqlite(\+\w+)?:///([^?]*)")
_COMPARED_CHARS = 200  # of an opening, which some logs cut there
_SAME_START = timedelta(minutes=1)


def read_history(paths: Iterable[Location], *, score: str | None = None) -> list[Session]:
    """From files, folders, gs://, bq:// and databases, with each session's parts merged."""
    history = History()
    for path in paths:
        history.read(path, score=score)
    return history.sessions()


def read_exchanges(paths: Iterable[Location]) -> Iterator[Exchange]:
    """Each model step that the logs hold whole: session by session, and in order within one."""
    history = History(wants_requests=True)
    for path in paths:
        history.read(path)
    yield from history.records.exchanges()
    history.notes.say()


class History:
    """Gathers sessions from any number of places, where they may overlap."""

    def __init__(self, wants_tools: bool = False, wants_requests: bool = False) -> None:
        """One that `wants_tools` gives `catalogs`, and any other gives `sessions`."""
        self.notes = Notes()
        self.records = Records(self.notes, wants_tools, wants_requests)
        self._wants_tools = wants_tools

    def add(self, parts: Iterable[Session]) -> None:
        self.records.parts += parts

    def read(self, location: Location, label: str | None = None, score: str | None = None) -> None:
        place, options = split_options(location)
        self.records.scores.choose(options.get("score", score))
        app = options.get("app", "")
        if sqlite := _SQLITE_URL.match(place):
            place = sqlite[2]
        if table := bigquery_table(place):
            self.query(table)
        elif is_database(place):
            self._read_database(place, label or shown(place), app)
        else:
            for file in open_files(place, label, self.notes):
                if file.is_sqlite:
                    self._read_database(file, file.name, app)
                else:
                    self._read_file(file)

    def query(self, table: BigQuerySource) -> None:
        from smart_router_operator.history.readers.adk import bigquery

        if self._wants_tools:
            bigquery.query_tools(table, self.records.tools)
        else:
            self.records.logged += bigquery.query_sessions(table)

    def _read_database(self, source: str | OpenFile, label: str, app: str) -> None:
        if self._wants_tools:
            return  # it holds no declarations
        from smart_router_operator.history.readers.adk import database  # ADK is slow to import

        apps: Counter[str] = Counter()

        def take(session: Json) -> None:
            apps[session["app_name"]] += 1
            self.records.add(session)

        if isinstance(source, str):
            database.read_server(source, label, app, take)
        else:
            file = source.path if source.path and source.path.is_file() else None
            with unpacking(label):
                database.read_sqlite(file or source.stream, label, app, take)
        if len(apps) > 1:
            self.notes.add(
                f"{label} holds {{}} apps ({', '.join(apps)}), and all were read. "
                "To choose one, add ?app=NAME.",
                len(apps),
            )

    def _read_file(self, file: OpenFile) -> None:
        self.records.next_file()
        line = 0
        with bulk_loading():
            for line, value in documents(file, read_line=clean_session):
                if not isinstance(value, Session):
                    with at(f"{file.name}:{line}"):
                        self.records.add(value)
                elif not self._wants_tools:
                    self.records.parts.append(compact(value))
        if not line:
            self.notes.add(f"{file.name} is empty.")

    def sessions(
        self, keep_stray_outcomes: bool = False, patterns: Sequence[re.Pattern[str]] = ()
    ) -> list[Session]:
        """A stray outcome is one whose session was not read. If kept, it is a part with no turns.

        Text that matches `patterns` is redacted before an id is derived from it.
        """
        with bulk_loading():
            parts, logged = self.records.parts, self.records.logged_sessions(patterns)
            late = list(filter(is_late_outcome, parts + logged))
            merged = merge_parts(part for part in parts if not is_late_outcome(part))
            logged = [each for each in logged if not is_late_outcome(each)]
            whole = _with_logged(merged, logged, patterns)
            sessions, stray = attach_outcomes(whole, late)
        if keep_stray_outcomes:
            sessions += stray
        else:
            self.notes.add(
                "Left out {} outcomes whose session is not in the history, or whose session id "
                "several users share.",
                len(stray),
            )
        self.notes.say()
        return sessions

    def catalogs(self) -> dict[str, list[Tool]]:
        """Each agent's tools, as the logs hold them."""
        catalogs = self.records.catalogs()
        self.notes.say()
        return catalogs


def _with_logged(
    recorded: list[Session], logged: list[Session], patterns: Sequence[re.Pattern[str]]
) -> list[Session]:
    """Logs repeat each other and what sidecars recorded. Each session counts once."""
    if not logged:
        return recorded
    sessions = list(recorded)
    places: dict[tuple[str, str], list[int]] = {}
    for place, session in enumerate(sessions):
        places.setdefault((session.id, session.agent), []).append(place)
    users = Counter(id_ for id_, _ in {(each.id, each.owner) for each in logged})
    for session in logged:
        namesakes = places.setdefault((session.id, session.agent), [])
        alike = [place for place in namesakes if _are_one(sessions[place], session)]
        if not session.birth and (users[session.id] > 1 or len(alike) > 1):
            alike = [place for place in alike if not _began_apart(sessions[place], session)]
        twin = next(iter(alike), None)
        if twin is None:
            if any(SessionKey.of(sessions[place]) == SessionKey.of(session) for place in namesakes):
                # It opens with other words, so its id was used again.
                birth = short_hash(without_secrets(session.opening, patterns))
                session = session.model_copy(update={"birth": birth})
            namesakes.append(len(sessions))
            sessions.append(session)
        elif twin < len(recorded):
            sessions[twin] = _completed(sessions[twin], session)
        else:
            shorter, longer = sorted((session, sessions[twin]), key=_length)
            sessions[twin] = _completed(longer, shorter)
    return sessions


def _are_one(known: Session, logged: Session) -> bool:
    """Whether two sessions with one id are the same. A field that one lacks is no difference."""
    pairs = [(known.owner, logged.owner), (known.birth, logged.birth)]
    if not known.part:  # a recorded opening may be a text that the app chose to route on
        pairs.append((known.opening[:_COMPARED_CHARS], logged.opening[:_COMPARED_CHARS]))
    return all(one == other or not one or not other for one, other in pairs)


def _began_apart(known: Session, logged: Session) -> bool:
    """A log's owner cannot be compared with a keyed one, so only the time tells two users apart."""
    if not (known.keyed_owner and known.time and logged.time):
        return False
    return abs(known.time - logged.time) > _SAME_START


def _length(session: Session) -> tuple[int, int]:
    return len(session.turns), sum(len(turn.calls) + len(turn.usage) for turn in session.turns)


def _completed(known: Session, logged: Session) -> Session:
    """Takes the opening, the owner and the outcome from the log, where it lacks them."""
    turns = list(known.turns)
    if turns and not known.opening:
        turns[0] = turns[0].model_copy(update={"user": logged.opening})
    outcome = logged.outcome if known.outcome is None else known.outcome
    owner = known.owner or logged.owner
    return known.model_copy(update={"turns": turns, "outcome": outcome, "owner": owner})
