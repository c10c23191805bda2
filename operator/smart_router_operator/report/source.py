"""Loads what a report is about: a history, its tools, and the settings that it was served under."""

import shlex
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from smart_router.errors import InputError
from smart_router.protocol import Session, Tool
from smart_router.storage.directory import DirectoryStore
from smart_router.storage.rollout import Rollout
from smart_router.storage.store import Keys, Store
from smart_router_operator.api.orders import HistorySource
from smart_router_operator.api.verdicts import WatchdogResult
from smart_router_operator.history import sources
from smart_router_operator.history.readers import read_catalog, read_history
from smart_router_operator.store.transfer import CATALOG_FILE, HISTORY_FILE, RECEIPT_FILE

TRY_FOLDER = Path("smart-router-try")
_IN_A_TRY_FOLDER = "history/default/default"
_EVERY_DAY = 365 * 100

Catalogs = Mapping[str, Sequence[Tool]]  # by agent


@dataclass(frozen=True)
class Source:
    name: str
    flags: str  # that name it to `smart-router sessions`
    sessions: Sequence[Session]
    catalogs: Callable[[], Catalogs]
    is_trial: bool = False  # its pace is that of a test run, and says nothing of the traffic
    rollout: Rollout | None = None  # an app's
    verdict: Callable[[], WatchdogResult | None] | None = None  # the app's own watchdog's


def choose(
    app: str | None,
    namespace: str | None,
    days: int,
    paths: Sequence[str],
    catalog: Path | None,
    score: str | None,
) -> Source:
    if app and (paths or catalog or score):
        raise InputError("name an app, or give files, but not both")
    if app:
        return from_app(app, namespace, days)
    if not paths and not TRY_FOLDER.is_dir():
        raise InputError(f"name an app or give --history, since there is no {TRY_FOLDER}/ here")
    return from_files(paths or [str(TRY_FOLDER)], catalog, score)


def from_files(
    paths: Sequence[str], catalog: Path | None = None, score: str | None = None
) -> Source:
    """A folder that `try` or `pull` wrote brings its own tools, and so do many logs."""
    first = Path(paths[0])
    files = list(paths)
    if (first / RECEIPT_FILE).is_file():
        files[0] = str(first / HISTORY_FILE)
        catalog = catalog or next(first.glob(CATALOG_FILE), None)
    sessions = read_history(files, score=score)

    def catalogs() -> Catalogs:
        from smart_router_operator.training.trainer import tools_by_agent  # slow to import

        declared = _recorded_catalogs(files)
        if catalog:
            return tools_by_agent(read_catalog(catalog), sessions, declared)
        return declared or sources.logged_catalogs([HistorySource(uri=each) for each in files])

    # A URL may hold a password, and the page is made to be passed on.
    is_local = all(Path(each).exists() for each in paths)
    return Source(
        name=first.resolve().name if is_local else "your history",
        flags=f"--history {shlex.join(paths) if is_local else 'URL'}",
        sessions=sessions,
        catalogs=catalogs,
        is_trial=(first / _IN_A_TRY_FOLDER).is_dir(),
    )


def _recorded_catalogs(paths: Sequence[str]) -> Catalogs:
    """Those in any store's folder below the paths."""
    found: dict[str, list[Tool]] = {}
    for folder in (each for path in paths for each in Path(path).resolve().glob("**/catalogs")):
        if folder.with_name("history").is_dir():
            app, namespace, root = folder.parents[:3]
            keys = Keys(namespace.name, app.name)
            found |= sources.recorded_catalogs(DirectoryStore(root), keys, _EVERY_DAY)
    return found


def from_app(app: str, namespace: str | None, days: int) -> Source:
    from smart_router_operator.kube.cluster_state import fetch_state
    from smart_router_operator.status.summary import read_ledger, summarise
    from smart_router_operator.store.access import connect

    rollout, store = connect(app, namespace)

    def verdict() -> WatchdogResult | None:
        cluster = fetch_state(app, rollout.namespace)
        status = summarise(cluster, *read_ledger(app, rollout.namespace), datetime.now(UTC))
        return None if status.watchdog_outdated else status.watchdog

    return from_store(rollout, store, days, verdict)


def from_store(
    rollout: Rollout, store: Store, days: int, verdict: Callable[[], WatchdogResult | None]
) -> Source:
    keys = Keys(rollout.namespace, rollout.app)
    return Source(
        name=f"{keys.namespace}/{keys.app}",
        flags=f"--app {keys.app} -n {keys.namespace}",
        sessions=sources.load_history([HistorySource(recorded_days=days)], store, keys),
        catalogs=lambda: sources.recorded_catalogs(store, keys, days),
        rollout=rollout,
        verdict=verdict,
    )
