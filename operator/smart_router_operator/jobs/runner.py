"""Runs one order: every run leaves a ledger row, and an answer that fits a termination message."""

import logging
from datetime import datetime

from pydantic import ValidationError

from smart_router.errors import InputError, SmartRouterError, first_problem
from smart_router.protocol import Wire
from smart_router.storage.backends import open_store
from smart_router.storage.store import Store
from smart_router_operator.api.orders import (
    MAX_RESULT_BYTES,
    ORDER_VARIABLE,
    Failure,
    Kind,
    Order,
    RetrainOrder,
    TrainOrder,
    WatchdogOrder,
)
from smart_router_operator.api.verdicts import WatchdogResult
from smart_router_operator.jobs import ledger, watchdog

_AnyOrder = TrainOrder | RetrainOrder | WatchdogOrder
_ORDERS: dict[Kind, type[_AnyOrder]] = {
    "train": TrainOrder,
    "retrain": RetrainOrder,
    "watchdog": WatchdogOrder,
}
_log = logging.getLogger(__name__)


def run(kind: Kind, order_text: str, now: datetime) -> Wire:
    order = _parse(kind, order_text)
    if order.rollout.store is None:
        raise InputError(f"{ORDER_VARIABLE}: rollout.store: the order names no store")
    store = open_store(order.rollout.store)
    live = order.rollout.generation
    generation = order.generation if isinstance(order, TrainOrder) else live and live.name
    row = ledger.Row(kind=kind, time=now, generation=generation)
    try:
        result = _carry_out(order, store, now)
    except Exception as error:
        _record(store, order, row.model_copy(update={"error": failure(error).error}))
        raise
    _record(store, order, row.model_copy(update={kind: result}))
    return result


def _carry_out(order: _AnyOrder, store: Store, now: datetime) -> Wire:
    if isinstance(order, WatchdogOrder):
        return watchdog.run(order, store, now)
    from smart_router_operator.jobs import train  # whose libraries the watchdog has no need of

    if isinstance(order, TrainOrder):
        return train.run(order, store, now)
    return train.check(order, store, now)


def failure(error: Exception) -> Failure:
    ours = isinstance(error, SmartRouterError)
    return Failure(error=str(error) if ours else f"{type(error).__name__}: {error}")


def termination_message(answer: Wire) -> bytes:
    """The kubelet would cut a longer one into broken JSON. The ledger has it whole."""
    while len(data := answer.model_dump_json(exclude_defaults=True).encode()) > MAX_RESULT_BYTES:
        if isinstance(answer, WatchdogResult) and (shown := answer.rehearsal):
            fewer = shown.model_copy(update={"models": shown.models[:-1]}) if shown.models else None
            answer = answer.model_copy(update={"rehearsal": fewer})
            continue
        if isinstance(answer, WatchdogResult) and answer.traffic.most_missed:
            traffic = answer.traffic.model_copy(update={"most_missed": {}})
            answer = answer.model_copy(update={"traffic": traffic})
            continue
        field = "error" if isinstance(answer, Failure) else "message"
        text = getattr(answer, field)
        if len(text) < 100:
            raise SmartRouterError(f"the result is over {MAX_RESULT_BYTES} bytes")
        answer = answer.model_copy(update={field: f"{text[: len(text) * 3 // 4]}..."})
    return data


def _parse(kind: Kind, text: str) -> _AnyOrder:
    if not text:
        raise InputError(f"{ORDER_VARIABLE} is not set; the operator runs this command in its Jobs")
    try:
        return _ORDERS[kind].model_validate_json(text)
    except ValidationError as error:
        raise InputError(f"{ORDER_VARIABLE}: {first_problem(error)}") from error


def _record(store: Store, order: Order, row: ledger.Row) -> None:
    try:
        ledger.append(store, order.keys, row)
    except SmartRouterError as error:  # a full store must not cost a verdict
        _log.warning("no ledger row was written: %s", error)
