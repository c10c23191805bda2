"""The ledger: one JSON object in the store for every run of a Job, whatever came of it."""

import json
from datetime import datetime

from pydantic import ValidationError

from smart_router.errors import InputError, first_problem
from smart_router.protocol import Wire
from smart_router.storage.store import Keys, Store
from smart_router_operator.api.orders import Kind, RetrainResult, TrainResult
from smart_router_operator.api.verdicts import WatchdogResult
from smart_router_operator.jobs import stored

FORMAT_VERSION = 1
KEPT_ROWS = 500  # of each kind: ten days of the watchdog's default schedule


class Row(Wire):
    """It has the result that its kind names, or else an error."""

    ledger_format: int = FORMAT_VERSION
    kind: Kind
    time: datetime  # when the run began
    generation: str | None = None  # the one that was trained, or else the live one
    error: str | None = None
    train: TrainResult | None = None
    retrain: RetrainResult | None = None
    watchdog: WatchdogResult | None = None


def encode(row: Row) -> bytes:
    return row.model_dump_json(exclude_none=True).encode() + b"\n"


def decode(data: bytes, label: str) -> Row:
    try:
        fields = json.loads(data)
        if (version := fields["ledgerFormat"]) <= FORMAT_VERSION:
            return Row.model_validate(fields)
    except ValidationError as error:
        raise InputError(f"{label}: {first_problem(error)}") from error
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(f"{label}: not a ledger row") from error
    raise InputError(
        f"{label}: ledger format {version} is newer than this release reads "
        f"({FORMAT_VERSION}); upgrade smart-router"
    )


def append(store: Store, keys: Keys, row: Row) -> None:
    stored.append(store, _prefix(keys, row.kind), row.kind, encode(row), row.time, KEPT_ROWS)


def latest(store: Store, keys: Keys, kind: Kind) -> Row | None:
    entries = store.entries(_prefix(keys, kind))
    return decode(store.get(entries[-1].key), entries[-1].key) if entries else None


def _prefix(keys: Keys, kind: Kind) -> str:
    return f"{keys.ledger}{kind}/"
