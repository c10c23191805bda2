"""Loads the history and the catalogues that a Job's order names."""

import logging
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from pathlib import Path

from pydantic import ValidationError

from smart_router.errors import InputError, first_problem
from smart_router.protocol import CatalogRequest, Session, Tool
from smart_router.storage.history import bulk_loading, day_prefix, decode
from smart_router.storage.store import Keys, Store
from smart_router_operator.api.orders import HistorySource, Mounted
from smart_router_operator.history.readers.catalog import union
from smart_router_operator.history.readers.files.locations import is_database
from smart_router_operator.history.readers.history import History

__all__ = ["load_history", "logged_catalogs", "recorded_catalogs", "union"]

_log = logging.getLogger(__name__)


def load_history(
    sources: Sequence[HistorySource], store: Store, keys: Keys, now: datetime | None = None
) -> list[Session]:
    """Each session once, however many of the sources hold it."""
    history = History()
    for source in sources:
        if source.recorded_days is not None:
            history.add(_recorded_parts(store, keys, source.recorded_days, now))
        else:
            _read(source, history)
    return history.sessions()


def _read(source: HistorySource, history: History) -> None:
    if source.mounted:
        history.read(source.mounted.path, source.mounted.label, source.score)
    elif source.uri:
        history.read(source.uri, score=source.score)
    elif source.big_query:
        history.query(source.big_query)
    elif source.database:
        history.read(_database_url(source.database), source.database.label)


def _database_url(secret: Mounted) -> str:
    try:
        url = Path(secret.path).read_text(encoding="utf-8-sig").strip()
    except OSError as error:
        raise InputError(f"{secret.label}: {error.strerror}") from error
    if not is_database(url):  # the message leaves it out, since it may hold a password
        raise InputError(f"{secret.label} must hold a URL such as postgresql://USER@HOST/NAME")
    return url


def _recorded_parts(store: Store, keys: Keys, days: int, now: datetime | None) -> list[Session]:
    """Skips a damaged object: nobody can mend it, and it must not stop the loop for weeks."""
    parts: list[Session] = []
    problems = []
    with bulk_loading():
        for key, data in store.read_all(keys.history, _first_day(keys.history, days, now)):
            try:
                parts += decode(data, key)
            except InputError as error:
                problems.append(error)
                _log.warning("skipped %s", error)
    if problems and not parts:
        raise problems[0]
    return parts


def _first_day(prefix: str, days: int, now: datetime | None) -> str:
    return day_prefix(prefix, (now or datetime.now(UTC)) - timedelta(days=min(days, 365 * 100)))


def recorded_catalogs(
    store: Store, keys: Keys, days: int, now: datetime | None = None
) -> dict[str, list[Tool]]:
    """Every tool that each agent declared in those days, in its newest form."""
    written = {entry.key: entry.created for entry in store.entries(keys.catalogs)}
    objects = store.read_all(keys.catalogs, _first_day(keys.catalogs, days, now))
    # A catalogue is stored again each day that it is in use, and its last copy dates it.
    last_copies = {data: key for key, data in objects if key in written}
    agents: dict[str, dict[str, Tool]] = {}
    for data, key in sorted(last_copies.items(), key=lambda copy: written[copy[1]], reverse=True):
        try:
            catalog = CatalogRequest.model_validate_json(data)
        except ValidationError as error:
            _log.warning("skipped %s: %s", key, first_problem(error))
            continue
        tools = agents.setdefault(catalog.agent, {})
        for tool in catalog.tools:
            tools.setdefault(tool.name, tool)
    return {agent: list(agents[agent].values()) for agent in sorted(agents)}


def logged_catalogs(sources: Sequence[HistorySource]) -> dict[str, list[Tool]]:
    """Each agent's tools as its logs hold them, for an app that never ran us."""
    history = History(wants_tools=True)
    for source in sources:
        _read(source, history)
    return history.catalogs()
