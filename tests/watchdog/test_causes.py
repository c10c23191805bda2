"""The whole treatment is judged, and its saving is told by cause."""

from datetime import timedelta

import pytest

from smart_router.protocol import CacheLoss, Call, Instruction, Mode, Step, TopUp, Turn, Usage
from smart_router.session.arms import Split
from smart_router.storage.rollout import Rollout
from smart_router_operator.api.orders import MAX_RESULT_BYTES
from smart_router_operator.api.specs import Limits
from smart_router_operator.api.verdicts import LostCache, WatchdogResult
from smart_router_operator.jobs.runner import termination_message
from smart_router_operator.status.lines import verdict_lines
from smart_router_operator.watchdog.epochs import by_epoch
from smart_router_operator.watchdog.review import Terms, review
from tests.watchdog.simulation import START, changed, history, is_routed, judge

HALVES = Split(mode=Mode.ACTIVE, route_fraction=1, holdout_fraction=0.5)
SHADOW = Split(mode=Mode.SHADOW)
SIZES = {"tool_tokens": 8000, "instruction": Instruction(tokens=2000)}


def two_calls(model, cached, losses):
    """For each of the two: the tokens read from the cache, and what broke it."""
    usage = [Usage(prompt=10_000, cached=each, output=10, model=model) for each in cached]
    steps = [Step(calls=1 - n, output=10, lost_cache=each) for n, each in enumerate(losses)]
    return [Turn(calls=[Call(name="find_order")], usage=usage, steps=steps)]


@pytest.mark.parametrize(
    ("model", "controls_cached", "losses", "cause", "says"),
    [
        ("claude-sonnet-4-6", (0, 0), (["no-marks"],) * 2, "cache marks", "Add cache_control"),
        ("gpt-5.4", (0, 10_000), (["tool-order"], []), "steady order", "in one order"),
    ],
)
def test_a_cache_that_is_kept_without_pruning_is_a_saving(
    model, controls_cached, losses, cause, says
):
    sessions = history(400, split=HALVES, menu=None, pruned=False, **SIZES)
    sessions = changed(sessions, turns=two_calls(model, controls_cached, losses))
    kept = two_calls(model, (10_000, 10_000), losses)
    result = judge(
        changed(sessions, is_routed, turns=kept, cache_kept=True, reason="cheap"), HALVES
    )
    lines = dict(verdict_lines(result))

    assert (result.verdict, result.warmed_sessions) == ("pass", 0)
    assert result.cost_change < -0.75
    assert getattr(result.saving_by_cause, cause.replace(" ", "_")) == pytest.approx(
        -result.cost_change, abs=0.05
    )
    assert lines["Saved by"].startswith(f"fewer tools 0.0%, {cause} ")
    assert says in lines["Lost cache"]


def test_lost_cache_is_told_even_where_nothing_can_be_simulated():
    clock = two_calls("gpt-5.4", (0, 10_000), (["instruction-changed"], []))

    (loss,) = judge(history(50, turns=clock)).lost_cache

    assert (loss.cause, loss.share_of_sessions, loss.share_of_bill) == (
        "instruction-changed",
        1,
        None,
    )


def test_shadows_saving_is_after_our_own_tools():
    def saving(menu_tokens):
        turns = two_calls("gpt-5.4", (10_000, 10_000), ([], []))
        shadowed = history(200, split=SHADOW, turns=turns, menu_tokens=menu_tokens, **SIZES)
        return judge(shadowed, SHADOW).estimated_saving

    assert saving(1000) > 0.6
    assert saving(8000) == 0


def in_shadow(top_up, asking):
    """Three in ten sessions call a tool that nobody foresaw."""
    sessions = history(
        600,
        split=SHADOW,
        miss_rate=0.3,
        top_up=top_up,
        menu_tokens=900,
        **SIZES | {"tool_tokens": 30_000},
    )
    terms = Terms(Rollout(split=SHADOW, top_up=top_up), Limits(), asking=asking)
    return review(by_epoch(sessions)[None], terms, START + timedelta(days=1))


def test_in_lean_asking_is_a_cost_and_no_miss():
    result = in_shadow(TopUp.LEAN, asking=None)

    assert (result.verdict, result.miss_rate) == ("pass", 0)
    assert result.asked.value == pytest.approx(0.3, abs=0.05)
    assert "assume that the model asks" in result.message
    assert in_shadow(TopUp.APPEND, asking=None).verdict == "fail"


@pytest.mark.parametrize("top_up", [TopUp.APPEND, TopUp.LEAN])
def test_a_measured_rate_of_asking_sets_the_miss_rate_and_the_saving(top_up):
    always, half = in_shadow(top_up, asking=1), in_shadow(top_up, asking=0.5)

    assert (always.verdict, half.verdict) == ("pass", "fail")
    assert half.miss_rate == pytest.approx(0.15, abs=0.03)
    assert half.estimated_saving < always.estimated_saving
    assert "assume that the model asks" not in always.message


def test_details_give_way_to_the_verdict_in_a_termination_message():
    missed = {str(number) + "🛠" * 150: 1 for number in range(5)}
    losses = [LostCache.of(loss, 0.5, 0.5) for loss in CacheLoss] * 2
    result = WatchdogResult(
        verdict="fail", message="Harm.", lost_cache=losses, traffic={"most_missed": missed}
    )

    message = termination_message(result)

    assert len(message) <= MAX_RESULT_BYTES
    assert WatchdogResult.model_validate_json(message).lost_cache == losses
