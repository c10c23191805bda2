"""An app's objects in the store: reading an artifact, adding a report, and how long each stays."""

import hashlib
import uuid
from collections.abc import Collection
from contextlib import suppress
from datetime import UTC, datetime, timedelta

from smart_router.errors import InputError
from smart_router.storage.artifact import Artifact, decode
from smart_router.storage.history import day_prefix
from smart_router.storage.store import (
    AlreadyExistsError,
    Keys,
    NotFoundError,
    Store,
    StoreFullError,
    StoreQuotaError,
)

# The list of artifacts in use lags behind a Job, by as long as the operator is down.
ARTIFACT_GRACE = timedelta(days=7)


def fetch_artifact(store: Store, key: str, sha256: str) -> Artifact | str:
    """The artifact, or why it is lost for good. A store that is merely down raises."""
    try:
        data = store.get(key)
        if hashlib.sha256(data).hexdigest() != sha256:
            return f"the artifact {sha256[:12]} does not match its SHA-256"
        return decode(data)
    except NotFoundError:
        return f"the artifact {sha256[:12]} is not in the store"
    except InputError as error:
        return str(error)


def append(store: Store, prefix: str, name: str, data: bytes, now: datetime, keep: int) -> None:
    """Adds an object to a folder that holds the newest `keep`, in order of time."""
    older = store.entries(prefix)
    for entry in older[: max(len(older) - keep + 1, 0)]:
        store.delete(entry.key)
    stamp = f"{now.astimezone(UTC):%Y%m%dT%H%M%S.%fZ}"
    store.put(f"{prefix}{stamp}-{name[:100]}-{uuid.uuid4().hex[:8]}.json", data)


def prune_recordings(store: Store, keys: Keys, days: int, now: datetime) -> None:
    """Deletes what sidecars wrote on every day that ended over `days` ago."""
    oldest_kept = now - timedelta(days=days)
    for prefix in (keys.history, keys.catalogs, keys.budget):
        for entry in store.entries(prefix):
            if entry.key < day_prefix(prefix, oldest_kept):
                store.delete(entry.key)
    with suppress(StoreFullError, StoreQuotaError):  # the artifacts must still be pruned
        _note_period(store, keys, days)


def _note_period(store: Store, keys: Keys, days: int) -> None:
    """The built-in store goes by this note once the namespace, and the Holdout with it, is gone."""
    note = f"{keys.retention}{days}"
    noted = {entry.key for entry in store.entries(keys.retention)}
    if note not in noted:
        with suppress(AlreadyExistsError):
            store.put(note, b"")
    for outdated in noted - {note}:
        store.delete(outdated)


def prune_artifacts(store: Store, keys: Keys, in_use: Collection[str], now: datetime) -> None:
    kept = set(map(keys.artifact, in_use))
    for entry in store.entries(keys.artifacts):
        if entry.key not in kept and entry.created < now - ARTIFACT_GRACE:
            store.delete(entry.key)
