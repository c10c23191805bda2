import math

import numpy as np
import pytest
from scipy import stats

from smart_router_operator import statistics
from smart_router_operator.statistics import Mean
from smart_router_operator.watchdog import checks, verdict
from tests.watchdog.simulation import withdrawn_at

RUNS = 20  # tests/bench/watchdog_power.py makes many more


@pytest.mark.parametrize(
    ("count", "expected"), [(200, 5.100), (1000, 3.364), (5000, 3.035), (50_000, 3.242)]
)
def test_the_multiplier_has_its_reference_values(count, expected):
    assert statistics.multiplier(count) == pytest.approx(expected, abs=0.001)


def test_the_relative_interval_follows_the_delta_method():
    routed, control = Mean.of([1, 5] * 450), Mean.of([2, 6] * 50)
    error = math.sqrt(4 / 899 / 4**2 + 3**2 * 4 / 99 / 4**4)

    change = statistics.relative_change(routed, control, 0.05)

    assert change.estimate == -0.25
    assert (change.low, change.high) == pytest.approx(
        (-0.25 - 3.364 * error, -0.25 + 3.364 * error), abs=1e-4
    )


@pytest.mark.parametrize(("count", "of"), [(0, 30), (3, 30), (30, 30), (980, 1000)])
def test_wilsons_interval_agrees_with_scipys(count, of):
    expected = stats.binomtest(count, of).proportion_ci(method="wilson")

    interval = statistics.wilson(count, of, 1.96)

    assert (interval.low, interval.high) == pytest.approx(tuple(expected), abs=1e-4)


def test_a_rare_shares_ends_are_where_the_odds_reach_one_in_alpha():
    interval = statistics.rare_share(30, 500, 0.05)

    for end in (interval.low, interval.high):
        odds = stats.betabinom.pmf(30, 500, 1, 9) / stats.binom.pmf(30, 500, end)
        assert odds == pytest.approx(20, rel=1e-3)


@pytest.mark.parametrize(
    ("controls", "routed", "share", "off"),
    [
        (1000, 9000, 0.1, False),
        (1090, 8910, 0.1, False),
        (1160, 8840, 0.1, True),
        (850, 9150, 0.1, True),
        (0, 0, 0.1, False),
        (0, 500, 0, False),
        (1, 500, 0, True),
        (500, 1, 1, True),
    ],
)
def test_the_split_check(controls, routed, share, off):
    assert statistics.split_is_off(controls, routed, share) is off


def test_the_checks_share_one_error_rate():
    spent = sum([*verdict.EPOCH_RISKS.values(), *verdict.RECENT_RISKS.values()])

    assert spent == pytest.approx(statistics.ALPHA)


def share_of_thumb_runs_over_the_limit(fall, most_per_arm):
    """Of 4,000 runs with the noisiest scores, looked at after every 25 in each arm."""
    rng, risk = np.random.default_rng(0), verdict.EPOCH_RISKS[checks.outcomes]
    counts = np.arange(25, most_per_arm + 1, 25)
    control, routed = (
        rng.binomial(25, 0.5 + side * fall / 2, (4000, len(counts))).cumsum(axis=1) / counts
        for side in (1, -1)
    )
    arms = (Mean(count, 0.5, 0.25 / count) for count in counts.tolist())
    reach = [statistics.score_difference(arm, arm, risk).high for arm in arms]
    return np.mean((control - routed - reach > 0.02).any(axis=1))


def test_a_fall_in_outcomes_that_is_on_its_limit_stays_within_its_error_rate():
    assert share_of_thumb_runs_over_the_limit(0.02, 20_000) <= verdict.EPOCH_RISKS[checks.outcomes]


def test_a_thousand_of_the_noisiest_outcomes_in_each_arm_show_a_fall_of_ten_points():
    assert share_of_thumb_runs_over_the_limit(0.1, 1000) >= 0.9


def test_a_run_of_perfect_scores_is_not_certainty():
    gap = statistics.score_difference(Mean.of([1] * 30), Mean.of([1] * 900 + [0] * 100), 0.025)

    assert gap.low < 0 < gap.estimate


@pytest.mark.parametrize(
    ("effect", "least", "most"),
    [
        ({"work_drop": 0.1}, 0, 0.05),
        ({"cost_rise": 0.25}, 0.85, 1),
        ({"miss_rate": 0.1}, 0.85, 1),
        ({"giving_up": 0.15}, 0.85, 1),
        ({"outcome_drop": 0.1, "holdout": 0.5}, 0.85, 1),
        ({"after": 50_000, "sessions": 1500, "miss_rate": 0.25}, 0.85, 1),
    ],
    ids=["a little less work", "cost", "misses", "giving up", "outcomes", "a late shift"],
)
def test_the_share_of_simulated_runs_that_withdraw(effect, least, most):
    withdrawn = sum(withdrawn_at(seed, **effect) is not None for seed in range(RUNS))

    assert least <= withdrawn / RUNS <= most


def test_rounding_is_no_change_in_cost():
    cost = 7777 * 0.3 / 1e6
    arms = [(Mean.of([cost] * 9 * count), Mean.of([cost] * count)) for count in range(100, 200)]

    changes = [statistics.relative_change(*pair, 0.025) for pair in arms]

    assert {(change.low, change.high) for change in changes} == {(0, 0)}
