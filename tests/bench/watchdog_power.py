"""How often the watchdog withdraws, in seeded simulations.

docs/explanation/watchdog.md has the results.
Usage: python -m tests.bench.watchdog_power [RUNS]
"""

import sys
from collections import Counter
from statistics import fmean, median

from smart_router.protocol import Arm
from smart_router.providers.bill import total_dollars
from smart_router_operator.api.specs import Limits
from smart_router_operator.watchdog.epochs import review_history
from tests.watchdog.simulation import SPLIT, START, cached_history, withdrawn_at

# Each with the range of shares withdrawn that is acceptable.
ON_THE_LIMITS = {"miss_rate": 0.05, "failure_rise": 0.01, "outcome_drop": 0.02, "giving_up": 0.05}
TEN_POINTS = {"outcome_drop": 0.1, "holdout": 0.5}
LATE = {"after": 50_000, "sessions": 1500}
EFFECTS = {
    "no effect": ({}, 0, 0.05),
    "no effect, 50% holdout": ({"holdout": 0.5}, 0, 0.05),
    "no effect, 50,000 sessions": ({"sessions": 50_000}, 0, 0.05),
    "rightly 10% fewer calls": ({"work_drop": 0.15}, 0, 0.05),
    "every figure on its limit": ({**ON_THE_LIMITS, "holdout": 0.5}, 0, 0.05),
    "cost +10%": ({"cost_rise": 0.1}, 0, 1),
    "cost +25%": ({"cost_rise": 0.25}, 0.9, 1),
    "miss rate 10%": ({"miss_rate": 0.1}, 0.9, 1),
    "failures from 1% to 6%": ({"failure_rise": 0.05}, 0.9, 1),
    "15% give up": ({"giving_up": 0.15}, 0.9, 1),
    "outcomes 0.8 to 0.7, 50% holdout": (TEN_POINTS, 0.9, 1),
    "outcomes 0.7 to 0.6, the same": ({**TEN_POINTS, "good_share": 0.7}, 0.9, 1),
    "outcomes 0.55 to 0.45, the same": ({**TEN_POINTS, "good_share": 0.55}, 0.9, 1),
    "outcomes 0.8 to 0.75, the same": ({**TEN_POINTS, "outcome_drop": 0.05}, 0, 1),
    "late: miss rate 25%": ({**LATE, "miss_rate": 0.25}, 0.9, 1),
    "late: half give up": ({**LATE, "giving_up": 0.5}, 0, 1),
}
# In none of these does the router save anything.
COLD_CONTROLS = {
    "no effect": {},
    "no effect, a cache that hits 60%": {"hit_rate": 0.6},
    "no effect, dense traffic, 60%": {"hit_rate": 0.6, "gap": 5},
    "eight menus that go cold": {"menu_tokens": 7000, "menus": 8},
}


def power(runs):
    print(f"{'':34}{'withdrawn':>10}{'median sessions':>17}")
    met = True
    for name, (effect, least, most) in EFFECTS.items():
        seeds = range(runs * 10_000 // max(effect.get("sessions", 0), 10_000))
        caught = list(filter(None, (withdrawn_at(seed, **effect) for seed in seeds)))
        share = len(caught) / len(seeds)
        print(f"{name:34}{share:>10.1%}{median(caught or [0]):>17,.0f}", flush=True)
        met &= least <= share <= most
    return met


def billed_change(sessions):
    bills = {arm: [] for arm in Arm}
    for session in sessions:
        bills[session.arm].append(total_dollars(session.turns[0].usage))
    return fmean(bills[Arm.ROUTED]) / fmean(bills[Arm.HOLDOUT]) - 1


def cold_controls(runs):
    print(f"\n{'a cold control arm':34}{'as billed':>10}{'reported':>10}  verdicts")
    met = True
    for name, traffic in COLD_CONTROLS.items():
        billed, reported, verdicts = [], [], Counter()
        for seed in range(runs):
            sessions = cached_history(5000, seed, **traffic)
            result = review_history(sessions, SPLIT, Limits(settle_seconds=0), START)
            billed.append(billed_change(sessions))
            reported.append(result.cost_change)
            verdicts[result.verdict] += 1
        print(f"{name:34}{fmean(billed):>+10.1%}{fmean(reported):>+10.1%}  {dict(verdicts)}")
        met &= verdicts["pass"] <= 0.05 * runs
    return met


if __name__ == "__main__":
    runs = int(sys.argv[1]) if sys.argv[1:] else 300
    sys.exit(0 if power(runs) & cold_controls(max(runs // 30, 1)) else "a target was missed")
