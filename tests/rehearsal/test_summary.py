"""The figures and the test for harm, against stand-in models with known habits."""

from collections import Counter
from datetime import UTC, datetime, timedelta
from random import Random

import pytest

from smart_router.protocol import Label, Need, Rehearsal, Session, Take, Turn, Usage
from smart_router.providers.pricing import Price
from smart_router.rehearsal.labels import compared
from smart_router.rehearsal.sampling import Sampler
from smart_router.storage import history
from smart_router_operator.rehearsal.summary import all_cleared, hidden_fall, summarise
from tests.rehearsal.habits import ABSENT, HANDED, Habits, rehearsed


def summary_of(habits, steps=300, seed=0):
    return summarise(rehearsed(habits, steps, seed), {}, looks_again=False)


@pytest.mark.parametrize("asks", [1, 0.5, 0])
def test_the_intervals_cover_the_true_rates(asks):
    # 8% of the steps lack their tool, and the sample holds far more of those.
    truth = {"asked": asks, "same_tools": 1 - 0.08 * (1 - asks), "fall": 0.08 * (1 - asks)}
    models = [summary_of(Habits(asks=asks), 100, seed).models[0] for seed in range(20)]
    for name, true in truth.items():
        estimates = [getattr(model, name) for model in models]
        assert sum(each.low <= true <= each.high for each in estimates) >= 18
        assert sum(each.value for each in estimates) / 20 == pytest.approx(true, abs=0.05)


def test_a_merely_noisy_model_is_seldom_called_harmful():
    assert sum(bool(summary_of(Habits(noise=0.25), 60, seed).harm) for seed in range(60)) <= 3


@pytest.mark.parametrize(
    ("habits", "blamed", "tools"),
    [
        (Habits(noise=0.05, asks=0), "got a tool that was absent", ABSENT),
        (Habits(noise=0.05, reads_text=0, asks=1), "fell by", HANDED + ABSENT),
        (Habits(noise=0.05, keeps_arguments=0), "the same arguments", HANDED + ABSENT),
    ],
    ids=["never asks", "ignores text", "garbles arguments"],
)
def test_a_bad_habit_is_harm_and_its_tools_are_named(habits, blamed, tools):
    summary = summary_of(habits)
    assert blamed in summary.harm
    assert len(summary.never_prune) >= 3
    assert set(summary.never_prune) <= set(tools)


def test_a_model_that_seldom_repeats_itself_is_not_cleared():
    other = Take(label=Label.OTHER)
    step = Rehearsal(id="1", model="gpt-5", need=Need.DECLARED, routed=other, unchanged=other)
    sessions = [Session(id=str(n), turns=[], rehearsals=[step]) for n in range(200)]
    summary = summarise(sessions, {}, looks_again=False)
    assert hidden_fall(summary.models[0]) < 0.1  # since it had nothing to lose
    assert (summary.harm, all_cleared(summary)) == (None, False)


def test_a_model_that_copes_names_no_tool():
    summary = summary_of(Habits(noise=0.1))
    assert (summary.harm, summary.never_prune) == (None, [])


def test_rare_steps_are_taken_most_and_the_weights_make_up_for_it():
    random, kinds = Random(0), {Need.DECLARED: 90, Need.HANDED: 8, Need.ABSENT: 2}
    sampler, taken, stood_for = Sampler(random), Counter(), Counter()
    steps = random.choices(list(kinds), list(kinds.values()), k=10_000)
    for need in steps:
        if weight := sampler.weight(need):
            taken[need] += 1
            stood_for[need] += weight
    assert taken[Need.ABSENT] == steps.count(Need.ABSENT)
    assert taken[Need.DECLARED] < steps.count(Need.DECLARED) / 5
    assert stood_for == pytest.approx(Counter(steps), rel=0.15)


def test_a_short_run_has_all_its_steps_rehearsed():
    sampler = Sampler(Random(0))
    assert [sampler.weight(need) for need in [Need.DECLARED, Need.NOTHING] * 3] == [1] * 6


def test_one_long_session_is_not_taken_for_many():
    lost = [record(str(n), Label.NO_CALL) for n in range(30)]
    kept = [record(str(n), Label.SAME) for n in range(30)]
    sessions = [Session(id=str(n), turns=[], rehearsals=own) for n, own in enumerate([lost, kept])]
    assert summarise(sessions, {}, looks_again=False).harm is None


@pytest.mark.parametrize(
    ("calls", "asked", "label", "same_arguments"),
    [
        ([("b", {}), ("a", {"y": 2, "x": 1})], False, Label.SAME, True),
        ([("a", {"x": 1}), ("b", {})], True, Label.ASKED, False),
        ([("a", {"x": 1, "y": 2})], False, Label.OTHER, None),
        ([], True, Label.NO_CALL, None),
    ],
)
def test_labels(calls, asked, label, same_arguments):
    take = compared([("a", {"x": 1, "y": 2}), ("b", {})], calls, {"a"}, asked=asked)
    assert (take.label, take.same_arguments) == (label, same_arguments)


def record(name, label, usage=()):
    routed, unchanged = Take(label=label, usage=usage), Take(label=Label.SAME)
    return Rehearsal(id=name, model="own", need=Need.ABSENT, routed=routed, unchanged=unchanged)


def test_a_step_without_an_answer_costs_money_and_gives_no_label():
    unanswered = record("1", None, [Usage(prompt=1_000_000, model="own-2026")])
    session = Session(id="s", turns=[], rehearsals=[unanswered])
    summary = summarise([session], {"own": Price(input=2)}, looks_again=True)
    assert (summary.steps, summary.unanswered, summary.usd, summary.models) == (0, 1, 2, [])


def test_a_late_part_joins_its_session_once_and_changes_nothing_else():
    began = datetime(2026, 1, 1, tzinfo=UTC)
    turn = Session(id="s", turns=[Turn(usage=[Usage(prompt=10)])], time=began, part="1")
    late = Session(
        id="s", turns=[], time=began + timedelta(hours=1), rehearsals=[record("r", Label.SAME)]
    )
    stray = late.model_copy(update={"id": "unknown"})
    parts = history.decode(history.encode([late, turn, stray, late]), "test")
    [merged] = history.merge_parts(parts)
    assert merged.rehearsals == late.rehearsals
    assert [merged.model_copy(update={"rehearsals": []})] == history.merge_parts([turn])
    assert history.merge_parts([merged, late]) == [merged]
