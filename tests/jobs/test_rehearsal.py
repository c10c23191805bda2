"""What the watchdog makes of rehearsals."""

import pytest

from smart_router.protocol import Mode, TopUp, Usage
from smart_router.session.arms import Split
from smart_router_operator.api.orders import MAX_RESULT_BYTES, WatchdogOrder
from smart_router_operator.status.lines import verdict_lines
from tests.rehearsal.habits import Habits, rehearsed
from tests.support import shop
from tests.watchdog.simulation import history

SHADOW = Split(mode=Mode.SHADOW)
ONE_CENT = [Usage(prompt=8000, model="gpt-5")]


def record(app, sessions, habits, steps=200, **fields):
    """Each rehearsal is a part of its own, as a sidecar stores it."""
    epoch = app.rollout.epoch(app.rollout.generation.sha256)
    sessions = [each.model_copy(update={"epoch": epoch} | fields) for each in sessions]
    own = rehearsed(habits, steps, seed=0) if habits else []
    parts = [
        part.model_copy(update={"id": session.id, "rehearsals": list(map(billed, part.rehearsals))})
        for session, part in zip(sessions, own, strict=False)
        if part.rehearsals
    ]
    app.record([*sessions, *parts])


def billed(each):
    unchanged = each.unchanged.model_copy(update={"usage": ONE_CENT})
    return each.model_copy(update={"unchanged": unchanged})


@pytest.fixture
def shadow(live):
    live.roll_out(split=SHADOW, top_up=TopUp.LEAN)
    return live


@pytest.mark.parametrize(
    ("habits", "verdict", "miss_rate"),
    [(None, "pass", 0), (Habits(), "pass", 0), (Habits(asks=0), "fail", 0.2)],
    ids=["assumed", "always asks", "never asks"],
)
def test_shadow_uses_the_measured_rate_of_asking(shadow, habits, verdict, miss_rate):
    record(shadow, history(400, split=SHADOW, miss_rate=0.2), habits, top_up=TopUp.LEAN)

    result = shadow.watchdog()

    assert (result.verdict, result.withdraw) == (verdict, False)
    assert result.miss_rate == pytest.approx(miss_rate, abs=0.04)
    assert ("assume that the model asks" in result.message) == (habits is None)


def test_shadow_does_not_pass_on_harm_that_no_miss_shows(shadow):
    record(shadow, history(400, split=SHADOW, miss_rate=0), Habits(keeps_arguments=0))

    result = shadow.watchdog()

    assert (result.verdict, result.miss_rate) == ("fail", 0)
    assert "the same arguments" in dict(verdict_lines(result))["Harm"]


def test_the_cost_comes_off_the_dollars_and_is_in_neither_arm(live):
    sessions = history(1200, cost=0.5)
    record(live, sessions, None)
    before = live.watchdog()
    record(live, sessions, Habits())

    after = live.watchdog()

    assert after.rehearsal.usd == pytest.approx(after.rehearsal.steps / 100)
    assert after.saved_usd == pytest.approx(before.saved_usd - after.rehearsal.usd)
    assert (after.cost_change, after.control_sessions) == (
        before.cost_change,
        before.control_sessions,
    )


@pytest.mark.parametrize(("habits", "safe"), [(Habits(), True), (Habits(reads_text=0), False)])
def test_it_compares_append_with_lean_at_the_measured_rates(shadow, habits, safe):
    sessions = shop.sessions(120, seed=5, arm="holdout", reason="shadow")
    # Each changes its subject, so that tools are handed over.
    for session, later in zip(sessions, shop.sessions(120, seed=6), strict=True):
        session.turns.extend(later.turns)
    record(shadow, sessions, habits)

    result = shadow.watchdog()

    options = {each.top_up: each for each in result.rehearsal.options}
    assert list(options) == [TopUp.APPEND, TopUp.LEAN]
    assert (options[TopUp.LEAN].miss_rate <= 0.05) == safe
    if safe:
        best = options[result.rehearsal.recommended]
        assert best.saved_usd == max(each.saved_usd for each in options.values()) > 0
    else:
        assert result.rehearsal.recommended is not TopUp.LEAN
    assert "lean saves" in dict(verdict_lines(result))["Recommended"]


def test_many_models_fit_a_termination_message(shadow):
    sessions = history(60, split=SHADOW, epoch=shadow.rollout.epoch(shadow.promoted.sha256))
    for number, (session, part) in enumerate(
        zip(sessions, rehearsed(Habits(), 100, 0), strict=False)
    ):
        session.rehearsals[:] = [
            each.model_copy(update={"model": f"model-{number}"}) for each in part.rehearsals
        ]
    shadow.record(sessions)

    ran, message = shadow.job("watchdog", shadow.order(WatchdogOrder))

    assert (ran.code, len(message) <= MAX_RESULT_BYTES) == (0, True)
    assert b'"sameTools"' in message
