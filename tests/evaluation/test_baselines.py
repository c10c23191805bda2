import numpy as np
import pytest

from smart_router_operator.evaluation.baselines import best_fixed_list
from smart_router_operator.replay.meter import Meter
from smart_router_operator.replay.script import scripts_of
from smart_router_operator.training.fixed_list import by_dependence
from tests.replay.samples import TOOLS, pricing, sessions, turn


def needing(calls, count):
    return sessions(turn(calls).model_copy(update={"user": "hi"}), count=count)


def meter_of(history, **price):
    return Meter(scripts_of(history, {"": TOOLS}, pricing(**price)))


def test_a_tool_that_is_only_used_with_a_dropped_one_goes_next():
    needs = ["a"] * 5 + ["b"] * 2 + ["cd"] * 3 + ["c"]
    needed = np.array([[tool in need for tool in "abcde"] for need in needs])

    assert ["abcde"[at] for at in by_dependence(needed, np.ones(5))] == list("acdbe")


@pytest.mark.parametrize(
    ("target", "tools", "complete"), [(0.9, "a", 0.9), (0.98, "ab", 0.98), (0.99, "abc", 1)]
)
def test_the_fixed_list_is_the_smallest_that_meets_the_target(target, tools, complete):
    history = needing("a", 90) + needing("ab", 8) + needing("c", 2)

    fixed = best_fixed_list(meter_of(history), history, target, 512, router_saving=0)

    assert (fixed.tools, fixed.complete, fixed.nearly_as_good) == ({"": [*tools]}, complete, True)
    assert not best_fixed_list(meter_of(history), history, target, 512, 1).nearly_as_good


def test_a_fixed_list_is_held_to_the_floor_and_to_the_limit():
    history = needing("ab", 50)

    fixed = best_fixed_list(meter_of(history, cache_floor=4500), history, 1, 1, router_saving=0)

    assert fixed.saving < 0 < fixed.filled.saving
    assert (fixed.fits, fixed.nearly_as_good) == (False, False)
