import json
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

from smart_router.errors import InputError
from smart_router.storage.store import StoreAddress
from smart_router_operator.api.orders import MAX_RESULT_BYTES, Failure, WatchdogOrder
from smart_router_operator.jobs import ledger, runner
from tests.controller.memory_api import merged
from tests.jobs.app import KEYS

# What release 0.1.0 wrote. Never edit it: every later release must read it.
GOLDEN = Path(__file__).with_name("ledger-v1.jsonl").read_bytes().splitlines(keepends=True)
TIME = datetime(2026, 3, 2, tzinfo=UTC)


def test_the_golden_rows_are_read_with_their_meaning():
    train, retrain, watchdog, failed = (ledger.decode(line, "golden") for line in GOLDEN)

    assert (train.time, train.train.outcome, train.generation) == (TIME, "passed", "shop")
    assert retrain.retrain.drift.unseen_calls.value == 0.05
    assert watchdog.watchdog.cost_interval[1] < 0
    assert watchdog.watchdog.traffic.arms["routed"].tool_calls == 1
    assert (failed.kind, failed.error) == ("watchdog", "the store is full")


@pytest.mark.parametrize("line", GOLDEN, ids=["train", "retrain", "watchdog", "error"])
def test_every_field_of_the_golden_rows_is_written_as_it_was(line):
    written = json.loads(ledger.encode(ledger.decode(line, "golden")))
    assert merged(written, json.loads(line)) == written


@pytest.mark.parametrize(
    ("data", "says"),
    [
        (b'{"ledgerFormat": 2}', "row: ledger format 2 is newer"),
        (b'{"ledgerFormat": 1}', "row: kind"),
        (b"[", "row: not a ledger row"),
    ],
)
def test_a_row_that_cannot_be_read_says_why(data, says):
    with pytest.raises(InputError, match=says):
        ledger.decode(data, "row")


def test_each_kind_keeps_its_newest_rows(app, monkeypatch):
    monkeypatch.setattr(ledger, "KEPT_ROWS", 3)
    ledger.append(app.store, KEYS, ledger.Row(kind="retrain", time=TIME))
    times = [TIME + timedelta(hours=hour) for hour in range(1, 6)]
    for time in times:
        ledger.append(app.store, KEYS, ledger.Row(kind="watchdog", time=time))

    kept = [ledger.decode(data, key).time for key, data in app.store.read_all(KEYS.ledger)]
    assert kept == [TIME, *times[2:]]
    assert ledger.latest(app.store, KEYS, "watchdog").time == times[-1]
    assert ledger.latest(app.store, KEYS, "train") is None


@pytest.mark.parametrize(("order", "says"), [("", "is not set"), ("{}", "rollout: Field required")])
def test_a_bad_order_is_not_retried(app, order, says):
    ran, message = app.job("watchdog", order)

    assert ran.code == 2
    assert says in json.loads(message)["error"]


def test_a_store_that_fails_is_retried(app):
    loop = app.folder / "loop"
    loop.symlink_to(loop)
    app.roll_out(store=StoreAddress(url=str(loop)))

    ran, message = app.job("watchdog", app.order(WatchdogOrder))

    assert ran.code == 1
    assert "the store cannot use" in json.loads(message)["error"]


def test_a_long_error_is_cut_to_whole_json():
    message = runner.termination_message(Failure(error="history.jsonl:7: " + "é\n" * 9000))

    assert len(message) <= MAX_RESULT_BYTES
    assert json.loads(message)["error"].startswith("history.jsonl:7")
