"""The player drives the real engine. Only the router is scripted here."""

import pytest

from smart_router.protocol import Reason, Turn
from smart_router.routing.outcome import MenuChoice
from smart_router_operator.replay.meter import Meter
from smart_router_operator.replay.player import play, trial_rollout
from smart_router_operator.replay.score import Score
from smart_router_operator.replay.script import scripts_of
from tests.replay.samples import TOOLS, pricing, scored, sessions, turn


class Reading:
    """Declares `a`, and hands over the tools that a later message spells."""

    def __init__(self):
        self.asked = []

    def route(self, script, request):
        self.asked.append(request)
        if request.message == "hi":
            return MenuChoice(None, Reason.LOWCONF, undecided=True)
        return MenuChoice(["a"], Reason.ROUTED)

    def top_up(self, script, request):
        self.asked.append(request)
        return list(request.message) if request.turn else []


def saying(text, calls, **more):
    return turn(calls, **more).model_copy(update={"user": text})


def played(*turns, model=None, adviser=None, **settings):
    scripts = scripts_of(sessions(*turns, count=3), {"": TOOLS}, pricing(), model)
    plays = play(scripts, adviser or Reading(), trial_rollout(**settings))
    return Score(plays, Meter(scripts))


def test_the_engine_asks_at_every_step_with_the_sizes_of_the_script():
    adviser = Reading()
    played(saying("x", "a"), saying("b", "b"), adviser=adviser)
    route, inside, later = adviser.asked[:3]

    assert (route.prompt_tokens, route.instruction.tokens) == (8600, 500)
    assert (inside.step, inside.called, inside.prompt_tokens) == (1, ["a"], 810)
    assert (later.turn, later.step, later.previous, later.held) == (1, 0, "x", ["a"])


def test_it_predicts_what_shadows_record_of_the_same_choices_gives():
    turns = saying("x", "a"), saying("b", "b", handed="b"), saying("a", "c")
    score = played(*turns, top_up="lean")
    recorded = scored(sessions(*turns, count=3, menu=["a"], top_up="lean"))

    assert score.plays[0].handed == recorded.plays[0].handed == [[], [], ["b"], [], [], []]
    assert score.lacked == recorded.lacked == [{"c"}] * 3
    assert [each.hidden for each in score.plays[0].sent] == [0, 0, 0, 0, 1, 0]
    assert score.bill.totals == pytest.approx(recorded.bill.totals, rel=0.005)
    assert (score.complete, score.foreseen) == (1, pytest.approx(2 / 3))


def test_without_recovery_a_lacking_model_cannot_ask():
    score = played(saying("x", "c"), recovery=False)

    assert (score.complete, score.plays[0].sent[0].hidden) == (0, 0)


def test_a_model_that_loads_tools_by_its_own_means_needs_no_call_tool():
    turns = saying("x", "a"), saying("b", "b")
    text, native = played(*turns, model="gpt-5.4"), played(*turns, model="claude-sonnet-5-5")

    assert (text.dispatched, native.dispatched) == (0.5, 0)
    assert native.plays[0].sent[0].declared < text.plays[0].sent[0].declared
    assert native.plays[0].sent[2].handed == 1000


def test_a_greeting_is_routed_at_the_next_message():
    (first, second, _) = played(Turn(user="hi"), saying("x", "a")).plays[0].sent

    assert (first.declared, first.prefix) == (8000, None)
    assert second.declared < 1300


@pytest.mark.parametrize("keep_cache", [True, False])
def test_the_engine_decides_whether_the_cache_is_kept(keep_cache):
    unmarked = saying("x", "a", lost=["no-marks"], later_lost=["no-marks"])
    causes = played(unmarked, model="claude-sonnet-5-5", keep_cache=keep_cache).by_cause()

    assert (causes.cache_marks > 0.8) is keep_cache
