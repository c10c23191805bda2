from datetime import timedelta

import pytest

from smart_router.protocol import Arm, Call, Mode, Session, Turn, Usage
from smart_router.providers.pricing import Price
from smart_router.session.arms import Split
from smart_router_operator.watchdog.epochs import by_epoch
from smart_router_operator.watchdog.evidence import timeline_of
from smart_router_operator.watchdog.warmth import Warming
from tests.support import shop
from tests.watchdog.simulation import (
    START,
    cached_history,
    changed,
    history,
    is_routed,
    judge,
)

SHADOW = Split(mode=Mode.SHADOW)


@pytest.mark.parametrize(
    ("traffic", "limits", "verdict", "says"),
    [
        ({"cost": 0.7}, {}, "pass", "Cost change -"),
        ({"cost": 1.3}, {}, "fail", "Cost change +"),
        ({"cost": 1.3}, {"max_cost_increase": 0.6}, "pass", "Cost change +"),
        ({"cost": 1}, {}, "inconclusive", "more sessions"),
        ({"cost": 0.7, "miss_rate": 0.2}, {}, "fail", "Miss rate"),
        ({"cost": 0.7, "miss_rate": 0.2}, {"max_miss_rate": 0.3}, "pass", "Miss rate"),
        ({"cost": 0.7, "miss_rate": 0.07}, {}, "inconclusive", "more sessions"),
        ({"cost": 0.7, "failure_rise": 0.15}, {}, "fail", "failed sessions"),
    ],
    ids=[
        "a saving",
        "a rise",
        "a tolerated rise",
        "no effect",
        "a saving bought with misses",
        "tolerated misses",
        "a saving with misses in doubt",
        "a saving bought with crashes",
    ],
)
def test_verdicts(traffic, limits, verdict, says):
    result = judge(history(2000, **traffic), **limits)

    assert (result.verdict, result.withdraw) == (verdict, verdict == "fail")
    assert says in result.message


def test_the_interval_holds_the_true_change():
    low, high = judge(history(2000, cost=0.7)).cost_interval

    assert -0.45 < low < -0.3 < high < -0.15


def test_a_wrong_split_voids_even_a_clear_failure():
    result = judge(history(1000, cost=2), split=Split(route_fraction=1, holdout_fraction=0.3))

    assert (result.verdict, result.withdraw, result.cost_change) == ("error", False, None)
    assert "the fractions give 30.0%" in result.message


def test_sessions_that_are_not_enrolled_are_controls_too():
    split = Split(mode=Mode.ACTIVE, route_fraction=0.25)

    result = judge(history(1000, cost=0.7, split=split), split)

    arms = result.traffic.arms
    assert result.verdict == "pass"
    assert result.control_sessions == arms["holdout"].sessions + arms["none"].sessions > 700


def test_few_sessions_decide_nothing_and_say_how_many_more_would():
    result = judge(history(200, cost=3))

    assert (result.verdict, result.cost_change) == ("inconclusive", None)
    assert result.sessions_needed == (100 - result.control_sessions) * 10
    assert f"about {result.sessions_needed} more" in result.message


def test_the_sessions_that_it_asks_for_are_about_enough():
    sessions = history(8000, cost=0.9)
    early = judge(sessions[:1200])
    assert early.verdict == "inconclusive"

    assert judge(sessions[: 1200 + 2 * early.sessions_needed]).verdict == "pass"
    assert early.sessions_needed < 6800


def test_gross_misses_are_caught_before_cost_can_be_judged():
    assert judge(history(100, miss_rate=1)).verdict == "inconclusive"
    assert judge(history(400, miss_rate=0.5)).verdict == "fail"


def test_without_a_control_arm_it_says_so():
    split = Split(mode=Mode.ACTIVE, route_fraction=1, holdout_fraction=0)

    result = judge(history(300, split=split), split)

    assert result.verdict == "inconclusive"
    assert "holdoutFraction" in result.message


def test_sessions_without_token_counts_are_counted_and_never_priced_at_zero():
    def uncounted(session):
        return is_routed(session) and session.id[-1] in "01234"

    sessions = history(2000, cost=1.3)

    result = judge(changed(sessions, uncounted, turns=[Turn(calls=[Call(name="find_order")])]))

    assert result.verdict == "fail"
    assert result.unpriced_sessions == sum(map(uncounted, sessions))
    assert result.routed_sessions + result.control_sessions == 2000


def test_one_observation_is_a_root_with_its_sub_agents_at_their_models_prices():
    def session(name, usage, **fields):
        return Session(id=name, turns=[Turn(usage=[usage])], arm=Arm.ROUTED, **fields)

    pro = Usage(prompt=1000, cached=800, output=10, thoughts=90, model="gemini-3.5-flash")
    sessions = [
        session("a", pro, agent="root"),
        session("a", Usage(prompt=1000, model="own"), agent="billing"),
        session("b", Usage(prompt=1000, model="own"), agent="tool", root="a"),
    ]

    timeline = timeline_of(by_epoch(sessions)[None], {"own": Price(input=2)}, Warming())

    routed, _ = timeline.since(0).costs()
    assert routed.count == 1
    assert routed.value == pytest.approx((280 * 1.5 + 100 * 9 + 2 * 2000) / 1e6)


def test_a_miss_is_a_controls_call_outside_its_own_agents_menu():
    def calling(name):
        return [Turn(calls=[Call(name=name)])]

    sessions = [
        Session(id="on", turns=calling("a"), menu=["a"]),
        Session(id="on", agent="other", turns=calling("b"), menu=None),
        Session(id="adk", turns=calling("transfer_to_agent"), menu=["a"]),
        Session(id="off", turns=calling("b"), menu=["a"]),
        Session(id="off", agent="other", turns=calling("b"), menu=["a"]),
    ]

    result = judge(changed(sessions, arm=Arm.NONE), Split(route_fraction=0))

    assert (result.misses.count, result.misses.of) == (1, 3)
    assert result.traffic.most_missed == {"b": 1}


def test_a_session_counts_once_it_has_been_idle():
    sessions = history(100)
    sessions[0] = sessions[0].model_copy(update={"ended": START + timedelta(seconds=99)})

    result = judge(sessions, now=START + timedelta(seconds=100), settle_seconds=41)

    assert result.unsettled_sessions == 41
    assert result.routed_sessions + result.control_sessions == 59


@pytest.mark.parametrize("key", ["epoch", "generation"])
def test_epochs_are_never_pooled(key):
    old = history(1500, seed=1, cost=2, time=START - timedelta(days=1), **{key: "old"})

    result = judge(history(1500, cost=0.7, **{key: "new"}) + old)

    assert (result.verdict, result.epoch, result.other_epochs) == ("pass", "new", {"old": 1500})


def test_a_root_that_straddles_two_epochs_is_in_neither():
    sessions = history(10, epoch="old")

    assert by_epoch(sessions + changed(sessions, agent="later", epoch="new")) == {}


@pytest.mark.parametrize(
    "traffic",
    [{}, {"timed": False}, {"hit_rate": 0.6}, {"hit_rate": 0.6, "gap": 5}],
    ids=["thin", "without times", "a cache that often misses", "dense, so already warm"],
)
def test_a_control_that_is_merely_cold_is_neither_a_saving_nor_a_harm(traffic):
    result = judge(cached_history(2000, **traffic))

    assert result.verdict == "inconclusive"
    assert abs(result.cost_change) < 0.1


def test_a_cold_control_does_not_hide_menus_that_went_cold():
    result = judge(cached_history(2000, menu_tokens=7000, menus=8))

    assert result.verdict == "fail"
    assert result.warmed_sessions > result.control_sessions / 2


def test_a_real_saving_survives_the_warming():
    assert judge(cached_history(2000, menu_tokens=3000)).verdict == "pass"


def test_openings_that_are_never_cached_in_either_arm_stay_as_billed():
    result = judge(cached_history(2000, gap=5, hit_rate=0, menu_tokens=8000))

    assert (result.verdict, result.warmed_sessions) == ("pass", 0)


@pytest.mark.parametrize(
    ("count", "fields", "verdict", "says"),
    [
        (600, {}, "pass", "Go"),
        (600, {"miss_rate": 0.2}, "fail", "No-go: the miss rate"),
        (600, {"miss_rate": 0.05}, "inconclusive", "more sessions"),
        (20, {}, "inconclusive", "about 80 more"),
        (200, {"menu": None}, "fail", "No-go: every session"),
    ],
)
def test_shadow_gives_a_go_or_no_go_and_withdraws_nothing(count, fields, verdict, says):
    result = judge(history(count, split=SHADOW, **fields))

    assert (result.verdict, result.shadow, result.withdraw) == (verdict, True, False)
    assert result.control_sessions == count
    assert says in result.message


def test_shadow_estimates_the_saving_and_refuses_menus_that_nobody_shares():
    tools = shop.tools()
    shared = cached_history(300, gap=5)
    shared = changed(shared, reason="shadow", pruned=False, menu=["find_order"])
    own = [
        session.model_copy(
            update={"menu": [t.name for at, t in enumerate(tools) if at > 8 or number >> at & 1]}
        )
        for number, session in enumerate(shared)
    ]

    good, bad = judge(shared, tools=tools), judge(own, tools=tools)

    assert (good.verdict, bad.verdict) == ("pass", "fail")
    assert good.estimated_saving > 0.1 > 0 > bad.estimated_saving
