"""`job watchdog`: prunes the app's part of the store, and reviews the epoch that is in force."""

import logging
from datetime import datetime

from smart_router.storage.artifact import Artifact
from smart_router.storage.store import Store, StoreError
from smart_router_operator.api.orders import WatchdogOrder
from smart_router_operator.api.verdicts import WatchdogResult
from smart_router_operator.history import sources
from smart_router_operator.jobs import stored
from smart_router_operator.watchdog.epochs import review_rollout

_log = logging.getLogger(__name__)


def run(order: WatchdogOrder, store: Store, now: datetime) -> WatchdogResult:
    _prune(order, store, now)  # first, so that a history too large to load still shrinks
    return review_rollout(
        order.rollout,
        order,
        now,
        history=lambda: sources.load_history(order.history, store, order.keys, now),
        catalogs=lambda: sources.recorded_catalogs(store, order.keys, order.recorded_days, now),
        artifact=lambda: _live_artifact(order, store),
    )


def _live_artifact(order: WatchdogOrder, store: Store) -> Artifact | None:
    live = order.rollout.generation
    found = stored.fetch_artifact(store, live.artifact, live.sha256) if live else None
    return found if isinstance(found, Artifact) else None


def _prune(order: WatchdogOrder, store: Store, now: datetime) -> None:
    try:
        stored.prune_recordings(store, order.keys, order.retention_days, now)
        # An empty list may only mean that a restore has not reached the generations yet.
        if order.keep_artifacts:
            live = [order.rollout.generation.sha256] if order.rollout.generation else []
            stored.prune_artifacts(store, order.keys, order.keep_artifacts + live, now)
    except StoreError as error:  # a bucket that forbids deletion must not cost a verdict
        _log.warning("the store was not pruned: %s", error)
