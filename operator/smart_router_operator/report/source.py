"""Loads what a report is about: a history, its tools, and the settings that it was served under."""

import gc
import shlex
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from os.path import exists
from pathlib import Path

from smart_router.errors import InputError
from smart_router.protocol import Session, Tool
from smart_router.storage.directory import DirectoryStore
from smart_router.storage.history import bulk_loading
from smart_router.storage.rollout import Rollout
from smart_router.storage.store import Keys, Store
from smart_router_operator.api.orders import HistorySource
from smart_router_operator.api.verdicts import WatchdogResult
from smart_router_operator.history import sources
from smart_router_operator.history.readers import read_catalog, read_history
from smart_router_operator.store.transfer import HISTORY_FILE, RECEIPT_FILE, Pulled
from smart_router_operator.trial.folder import EVERY_DAY, Folder, catalog_in

TRY_FOLDER = Path("smart-router-try")

Catalogs = Mapping[str, Sequence[Tool]]  # by agent


@dataclass(frozen=True)
class Source:
    name: str
    flags: str  # that name it to `smart-router sessions`
    sessions: Sequence[Session]
    catalogs: Callable[[], Catalogs]
    catalog_file: Path | None = None  # that other commands can take as --catalog
    # From `try`, so its pace says nothing of the traffic, and its settings are flags.
    is_trial: bool = False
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
    first, files = Path(paths[0]), list(paths)
    # A URL may hold a password, and the page is made to be passed on.
    is_local = all(map(exists, paths))
    name = first.resolve().name if is_local else "your history"
    is_trial, own_catalog = is_local and Folder(first).is_ours, is_local and catalog_in(first)
    if name == TRY_FOLDER.name:
        name = first.resolve().parent.name
    if is_local and (receipt := first / RECEIPT_FILE).is_file():
        pulled = Pulled.model_validate_json(receipt.read_bytes())
        name, files[0] = f"{pulled.namespace}/{pulled.app}", str(first / HISTORY_FILE)
        catalog = catalog or (catalog_in(first) if pulled.tools else None)
    with _kept_to_the_end():
        sessions = read_history(files, score=score)

    def catalogs() -> Catalogs:
        from smart_router_operator.training.trainer import tools_by_agent  # slow to import

        declared = _recorded_catalogs(files)
        if catalog:
            return tools_by_agent(read_catalog(catalog), sessions, declared)
        return declared or sources.logged_catalogs([HistorySource(uri=each) for each in files])

    return Source(
        name=name,
        flags=f"--history {shlex.join(paths) if is_local else 'URL'}",
        sessions=sessions,
        catalogs=catalogs,
        catalog_file=catalog or (own_catalog if own_catalog and own_catalog.is_file() else None),
        is_trial=is_trial,
    )


@contextmanager
def _kept_to_the_end() -> Iterator[None]:
    """The cycle collector would spend a third of a large report's time on walking its history."""
    with bulk_loading():
        yield
        gc.freeze()


def _recorded_catalogs(paths: Sequence[str]) -> Catalogs:
    """Those in any store's folder below the paths."""
    found: dict[str, list[Tool]] = {}
    for folder in (each for path in paths for each in Path(path).resolve().glob("**/catalogs")):
        if folder.with_name("history").is_dir():
            app, namespace, root = folder.parents[:3]
            keys = Keys(namespace.name, app.name)
            found |= sources.recorded_catalogs(DirectoryStore(root), keys, EVERY_DAY)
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
    with _kept_to_the_end():
        sessions = sources.load_history([HistorySource(recorded_days=days)], store, keys)
    return Source(
        name=f"{keys.namespace}/{keys.app}",
        flags=f"--app {keys.app} -n {keys.namespace}",
        sessions=sessions,
        catalogs=lambda: sources.recorded_catalogs(store, keys, days),
        rollout=rollout,
        verdict=verdict,
    )
