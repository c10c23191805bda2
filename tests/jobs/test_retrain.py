from datetime import timedelta

import pytest

from smart_router.protocol import Arm, TopUp, Turn
from smart_router_operator.api.orders import Drift
from smart_router_operator.api.verdicts import Share
from smart_router_operator.jobs import ledger
from smart_router_operator.training.drift import reasons_to_retrain
from tests.jobs.app import KEYS
from tests.support import shop


def test_steady_traffic_is_not_due_and_puts_off_expiry(live):
    live.record(shop.sessions(400, seed=1, areas=shop.AREAS[:6]))

    result = live.retrain(promoted_at=live.now - timedelta(days=10))

    assert (result.due, result.passed_gate, result.generation) == (False, True, "shop")
    assert result.drift.unseen_calls.count == 0 < result.drift.unseen_calls.of
    assert result.drift.confidence == pytest.approx(result.drift.trained_confidence, abs=0.05)
    assert ledger.latest(live.store, KEYS, "retrain").retrain == result


def test_a_quiet_week_is_no_evidence_for_the_gate(live):
    result = live.retrain()

    assert (result.due, result.passed_gate) == (False, False)
    assert str(result.drift.complete) == "no data"


def test_age_makes_it_due_if_there_is_history_to_train_on(live):
    old = {"promoted_at": live.now - timedelta(days=14), "max_age_days": 14}

    assert "14 days old" in live.retrain(**old).message
    assert live.retrain(**old).due
    assert not live.retrain(**old, history=[]).due


def test_calls_to_unseen_tools_make_it_due(live):
    live.record(shop.sessions(50, seed=1))

    result = live.retrain()

    assert result.due
    assert "unseen in training" in result.message


def test_old_openings_with_new_needs_fail_the_gate(live):
    usual = shop.sessions(200, seed=1, areas=["order"])
    later = Turn(calls=shop.sessions(1, areas=["coupon"])[0].turns[0].calls)
    live.record(s.model_copy(update={"turns": [*s.turns, later]}) for s in usual)

    result = live.retrain()

    assert (result.due, result.passed_gate, result.drift.unseen_calls.count) == (True, False, 0)


def test_lean_is_due_when_the_model_has_to_ask_too_often(live):
    live.roll_out(top_up=TopUp.LEAN)
    later = Turn(user="and that too", calls=shop.sessions(1, areas=["coupon"])[0].turns[0].calls)
    usual = shop.sessions(200, seed=1, areas=["order"])
    live.record(s.model_copy(update={"turns": [*s.turns, later]}) for s in usual)

    result = live.retrain()

    assert result.due
    assert "first calls foreseen" in result.message


def test_routed_sessions_that_kept_the_full_list_do_not_flatter_the_gate(live):
    """The routed arm is nine times the holdout, and only its doubtful sessions go unpruned."""
    later = Turn(calls=shop.sessions(1, areas=["coupon"])[0].turns[0].calls)
    live.record(
        session.model_copy(update={"turns": [*session.turns, later], "arm": Arm.HOLDOUT})
        for session in shop.sessions(100, seed=1, areas=["order"])
    )
    honest = live.retrain().drift.complete
    doubtful = {"arm": Arm.ROUTED, "reason": "lowconf"}
    live.record(s.model_copy(update=doubtful) for s in shop.sessions(300, seed=2))
    assert live.retrain().drift.complete == honest

    shadowed = {"arm": Arm.ROUTED, "reason": "shadow"}
    live.record(s.model_copy(update=shadowed) for s in shop.sessions(100, seed=3))
    assert live.retrain().drift.complete.of > honest.of


def test_a_changed_catalogue_makes_it_due(live):
    live.declare(shop.tools([*shop.AREAS, "gift"]))

    assert "11.1% (6 of 54) of the tools changed" in live.retrain().message


@pytest.mark.parametrize(
    ("confidence", "judged", "due"), [(0.7, 40, True), (0.85, 40, False), (0.7, 5, False)]
)
def test_a_clear_fall_in_confidence_is_drift(confidence, judged, due):
    none = Share(count=0, of=100)
    drift = Drift(
        unseen_calls=none,
        changed_tools=none,
        complete=Share(count=judged, of=judged),
        confidence=confidence,
        trained_confidence=0.9,
    )

    assert bool(reasons_to_retrain(drift, None)) is due


def test_an_observer_is_due_once_it_has_enough_sessions(app):
    app.promote("shop", app.train("shop"))
    app.record(shop.sessions(60))
    early = app.retrain()
    app.record(shop.sessions(40, seed=1))

    assert (early.due, early.sessions, early.sessions_needed) == (False, 60, 100)
    assert app.retrain().due


def test_it_is_due_when_the_live_artifact_is_lost_or_nothing_is_live(live):
    live.store.delete(live.rollout.generation.artifact)
    assert "Due: the artifact" in live.retrain().message

    live.roll_out(generation=None)
    assert live.retrain().due
