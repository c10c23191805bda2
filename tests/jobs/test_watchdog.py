import os
from datetime import timedelta

import pytest

from smart_router.protocol import Call, Mode, Reason, TopUp, Turn, Usage
from smart_router.session.arms import Split
from smart_router.storage.rollout import LiveGeneration, Rollout
from smart_router_operator.api.orders import MAX_RESULT_BYTES, WatchdogOrder
from smart_router_operator.jobs import ledger
from tests.jobs.app import KEYS
from tests.support import shop
from tests.watchdog.simulation import history

SHA = "a" * 64
LIVE = LiveGeneration(name="shop", artifact=KEYS.artifact(SHA), sha256=SHA)


@pytest.fixture
def app(app):
    app.roll_out(generation=LIVE)
    return app


def traffic(app, count, seed=0, **fields):
    split = app.rollout.split
    return history(count, seed, split=split, **{"epoch": Rollout(split=split).epoch(SHA), **fields})


def test_it_withdraws_on_the_epoch_in_force_alone(app):
    app.record(traffic(app, 1500, cost=1.5))
    app.record(traffic(app, 1500, seed=1, cost=0.2, epoch="earlier"))
    app.record(traffic(app, 10, seed=2), days_ago=0)

    result = app.watchdog()

    assert (result.verdict, result.withdraw, result.generation) == ("fail", True, "shop")
    assert result.routed_sessions + result.control_sessions == 1500
    assert result.unsettled_sessions == 10
    assert ledger.latest(app.store, KEYS, "watchdog").watchdog == result

    app.roll_out(split=Split(mode=Mode.ACTIVE, route_fraction=0.5))
    assert app.watchdog().verdict == "inconclusive"


def test_a_change_of_top_up_starts_the_count_again(app):
    app.record(traffic(app, 50))
    assert app.watchdog().routed_sessions

    app.roll_out(top_up=TopUp.LEAN)

    assert app.watchdog().routed_sessions == 0


def test_a_history_without_epochs_counts_for_the_generation_that_it_names(app):
    app.record(traffic(app, 1500, cost=0.2, epoch=None))
    assert "1,500 sessions name neither an epoch nor a generation" in app.watchdog().message

    app.record(traffic(app, 1500, seed=1, cost=1.5, epoch=None, generation="shop"))
    app.record(traffic(app, 1500, seed=2, cost=0.2, epoch=None, generation="old"))
    app.record(traffic(app, 100, seed=3, epoch=None, generation="shop", reason="shadow"))
    result = app.watchdog()
    assert (result.withdraw, result.routed_sessions + result.control_sessions) == (True, 1500)

    app.record(traffic(app, 10, seed=4))
    result = app.watchdog()
    assert (result.withdraw, result.routed_sessions + result.control_sessions) == (False, 10)


def test_a_run_while_disabled_names_its_epoch_so_that_a_new_mode_outdates_it(app):
    app.roll_out(split=Split())

    assert app.watchdog().epoch == Rollout().epoch(SHA)


def test_in_shadow_it_estimates_the_saving_from_the_recorded_catalogue(app):
    app.roll_out(split=Split(mode=Mode.SHADOW))
    app.declare(shop.tools()[:12])
    app.record(traffic(app, 400, miss_rate=0))

    result = app.watchdog()

    assert (result.verdict, result.shadow, result.miss_rate) == ("pass", True, 0)
    assert result.estimated_saving > 0.03


def test_an_observing_generation_is_never_withdrawn(app):
    app.roll_out(generation=LIVE.model_copy(update={"observing": True}))
    app.record(traffic(app, 600, miss_rate=1))

    result = app.watchdog()

    assert (result.verdict, result.withdraw) == ("inconclusive", False)
    assert result.message.startswith("shop only observes")
    assert result.control_sessions == 600


@pytest.mark.parametrize(
    ("changes", "says"),
    [({}, "Needs about 1,000"), ({"generation": None}, "No gen"), ({"split": Split()}, "disabled")],
)
def test_a_run_that_does_nothing_still_writes_a_ledger_row(app, changes, says):
    app.roll_out(**changes)

    assert says in app.watchdog().message
    assert ledger.latest(app.store, KEYS, "watchdog").watchdog.verdict == "inconclusive"


def test_the_result_fits_a_termination_message_whatever_history_holds(app):
    usage = Usage(prompt=10**9, output=1, model="模型" * 2000)
    reasons = [*Reason, *(f"new-{number}" for number in range(500))]
    app.record(
        session.model_copy(
            update={
                "reason": reasons[number % len(reasons)],
                "turns": [Turn(calls=[Call(name=f"{number}" + "🛠" * 2000)], usage=[usage])],
                "outcome": number % 7 / 7,
                "overhead": [usage],
                "top_up": TopUp.APPEND,
            }
        )
        for number, session in enumerate(traffic(app, 1500))
    )

    ran, message = app.job("watchdog", app.order(WatchdogOrder))

    assert (ran.code, ran.json["verdict"]) == (0, "fail")
    assert len(message) <= MAX_RESULT_BYTES


def test_history_and_catalogues_are_pruned_to_the_retention(app):
    for days in (0, 7, 8, 40):
        app.record(shop.sessions(1), days_ago=days)
        app.declare(shop.tools()[:1], days_ago=days)
    before = {prefix: app.keys(prefix) for prefix in (KEYS.history, KEYS.catalogs)}

    app.watchdog(retention_days=7)

    assert {prefix: app.keys(prefix) for prefix in before} == {
        prefix: keys[2:] for prefix, keys in before.items()
    }


def test_an_artifact_goes_only_when_no_generation_has_it_and_it_is_not_new(app):
    for sha256, days in {SHA: 90, "kept": 90, "new": 6, "orphan": 8}.items():
        app.store.put(KEYS.artifact(sha256), b"")
        written = (app.now - timedelta(days=days)).timestamp()
        os.utime(app.folder / "store" / KEYS.artifact(sha256), (written, written))

    app.watchdog(keep_artifacts=[])
    assert len(app.keys(KEYS.artifacts)) == 4

    app.watchdog(keep_artifacts=["kept"])
    assert app.keys(KEYS.artifacts) == [KEYS.artifact(name) for name in (SHA, "kept", "new")]


def test_a_store_that_takes_no_more_still_gives_its_verdict(app, caplog):
    app.record(traffic(app, 600, miss_rate=1))
    drafts = app.folder / "store" / ".unfinished"
    drafts.rmdir()
    drafts.touch()  # now every write fails

    assert app.watchdog().withdraw
    assert "no ledger row was written" in caplog.text
