"""ADK's session database, read through ADK's own services and never changed.

Those services create tables and indexes on first use. So a SQLite file is copied first, and a
server is given no statement that would change it.
"""

import asyncio
import shutil
import sqlite3
import tempfile
from collections.abc import Callable, Iterable
from contextlib import closing
from pathlib import Path
from typing import IO, Any

from google.adk.sessions import BaseSessionService
from google.adk.sessions.database_session_service import DatabaseSessionService
from google.adk.sessions.schemas import v0
from google.adk.sessions.sqlite_session_service import SqliteSessionService
from sqlalchemy import URL, event, make_url, text
from sqlalchemy.exc import ArgumentError, SQLAlchemyError
from sqlalchemy.ext.asyncio import create_async_engine

from smart_router.errors import InputError, SmartRouterError
from smart_router_operator.history.readers.fields import Json, at

Take = Callable[[Json], None]

_APPS = "SELECT DISTINCT app_name FROM sessions ORDER BY app_name"
_DRIVERS = {"postgres": "postgresql+asyncpg", "postgresql": "postgresql+asyncpg"}
_DRIVERS |= {"mysql": "mysql+aiomysql", "mariadb": "mariadb+aiomysql"}
_ASYNC_DRIVERS = ("asyncpg", "psycopg", "psycopg_async", "aiomysql", "asyncmy")


def read_sqlite(source: Path | IO[bytes], label: str, app: str, take: Take) -> None:
    """Hands each session to `take`, as ADK would export it."""
    with tempfile.TemporaryDirectory() as folder, at(label):
        copy = Path(folder, "sessions.db")
        try:
            _copy(source, copy)
            with closing(sqlite3.connect(copy)) as database:
                own_format = _prepare(database)
                apps = _chosen([name for (name,) in database.execute(_APPS)], app)
            service: BaseSessionService = (
                SqliteSessionService(str(copy))
                if own_format
                else DatabaseSessionService(f"sqlite+aiosqlite:///{copy}")
            )
            asyncio.run(_read_and_close(service, apps, take))
        except (sqlite3.Error, SQLAlchemyError) as error:
            raise InputError(f"ADK cannot read this SQLite database: {_cause(error)}") from error


def _copy(source: Path | IO[bytes], copy: Path) -> None:
    if not isinstance(source, Path):
        with copy.open("wb") as file:
            shutil.copyfileobj(source, file)
        return
    # A database with no journal is not in use. Opened as immutable, it needs no lock file, so a
    # read-only volume works.
    source = source.resolve()
    in_use = any(Path(f"{source}-{journal}").exists() for journal in ("wal", "journal"))
    uri = f"{source.as_uri()}?mode=ro&immutable={int(not in_use)}"
    with closing(sqlite3.connect(uri, uri=True)) as live, closing(sqlite3.connect(copy)) as copied:
        live.backup(copied)


def _prepare(database: sqlite3.Connection) -> bool:
    """Whether it has the format that `adk web` writes, and not that of SQLAlchemy's service."""
    columns = {row[1]: row[2] for row in database.execute("PRAGMA table_info(events)")}
    if not columns.keys() >= {"app_name", "user_id", "session_id"}:
        raise InputError("this SQLite database is not ADK's: it has no table of session events")
    if "event_data" not in columns:  # ADK 1 added a column now and then, and ADK expects them all
        for column in v0.Base.metadata.tables["events"].columns:
            if column.name not in columns:
                database.execute(f"ALTER TABLE events ADD COLUMN {column.name}")
    return "event_data" in columns and columns.get("timestamp") == "REAL"


def read_server(url: str, label: str, app: str, take: Take) -> None:
    try:
        asyncio.run(_read_server(_for_asyncio(make_url(url)), app, take))
    except ModuleNotFoundError as error:
        raise InputError(f"{label}: its driver is missing: pip install {error.name}") from error
    except InputError as error:
        raise InputError(f"{label}: {error}") from error
    except (ArgumentError, ValueError) as error:
        raise InputError(f"{label}: write it as postgresql://USER:PASSWORD@HOST/NAME") from error
    except Exception as error:  # each driver has errors of its own
        raise SmartRouterError(f"{label}: cannot read ADK's sessions: {_cause(error)}") from error


def _for_asyncio(url: URL) -> URL:
    backend, _, driver = url.drivername.partition("+")
    if driver not in _ASYNC_DRIVERS:
        url = url.set(drivername=_DRIVERS.get(backend, url.drivername))
    if url.drivername.endswith("asyncpg") and "sslmode" in url.query:  # it calls that `ssl`
        url = url.update_query_dict({"ssl": str(url.query["sslmode"])})
        url = url.difference_update_query(["sslmode"])
    return url


async def _read_server(url: URL, app: str, take: Take) -> None:
    engine = create_async_engine(url, execution_options={"postgresql_readonly": True})
    event.listen(engine.sync_engine, "before_cursor_execute", _without_changes, retval=True)
    try:
        async with engine.connect() as connection:
            apps = _chosen(list(await connection.scalars(text(_APPS))), app)
        await _read(DatabaseSessionService(db_engine=engine), apps, take)
    finally:
        await engine.dispose()


def _without_changes(
    connection: Any, cursor: Any, statement: str, parameters: Any, context: Any, many: bool
) -> tuple[str, Any]:
    changes = context and (context.isddl or context.is_crud)
    return ("SELECT 1", ()) if changes else (statement, parameters)


def _chosen(apps: list[str], app: str) -> list[str]:
    if app and app not in apps:
        raise InputError(f"it has no app named {app}. It has: {', '.join(apps) or 'none'}")
    return [app] if app else apps


async def _read_and_close(service: Any, apps: Iterable[str], take: Take) -> None:
    try:
        await _read(service, apps, take)
    finally:
        await service.close()


async def _read(service: BaseSessionService, apps: Iterable[str], take: Take) -> None:
    for app in apps:
        for listed in (await service.list_sessions(app_name=app)).sessions:
            found = await service.get_session(
                app_name=app, user_id=listed.user_id, session_id=listed.id
            )
            if found:  # it may have been deleted since it was listed
                with at(f"session {found.id}"):
                    take(found.model_dump(exclude_none=True, exclude={"state"}))


def _cause(error: Exception) -> str:
    cause = getattr(error, "orig", None) or error
    return str(cause).partition("\n")[0] or type(cause).__name__
