import random
from datetime import UTC, datetime, timedelta

import numpy as np
import pytest
import xgboost

from smart_router.errors import InputError
from smart_router.protocol import Call, Session, TopUp, Turn, Usage
from smart_router.routing.arrays import unit
from smart_router.routing.outcome import Conditions
from smart_router.routing.settings import MenuSettings, ModelSettings
from smart_router_operator.evaluation.trials import try_router
from smart_router_operator.replay.player import trial_rollout
from smart_router_operator.replay.script import scripts_of
from smart_router_operator.training.boosting import export, fit_booster
from smart_router_operator.training.examples import _families
from smart_router_operator.training.traffic import measure_traffic
from smart_router_operator.training.trainer import train
from tests.support import routers, shop

TOOLS = shop.tools()


def fitted(sessions, tools=TOOLS, **settings):
    return train(tools, sessions, ModelSettings(**settings), embedder=routers.embedder())


def on(artifact, sessions, share=1):
    return try_router(
        routers.engine(artifact),
        TOOLS,
        sessions,
        trial_rollout(share, top_up="none", recovery=False),
    )


def test_new_sessions_stay_whole_and_cost_less():
    artifact = routers.trained()
    result = on(artifact, shop.sessions(300, seed=1))
    assert result.complete >= 0.98
    assert result.saving > 0.3
    assert artifact.report.saving == pytest.approx(result.saving, abs=0.05)


def test_a_thin_stream_gets_fewer_menus_and_never_costs_more():
    plans = {plan.routed_share: plan for plan in routers.trained().agents[""].plans}
    assert len(plans[0.03].pool.menus) < len(plans[1].pool.menus)
    assert on(routers.trained(), shop.sessions(300, seed=1), share=0.03).saving >= 0


def test_the_tuner_says_what_it_tried_and_why_it_chose():
    tuning = routers.trained().report.agents[""].tunings[0]
    assert tuning.chosen in tuning.tried
    assert len(tuning.tried) > 1
    assert f"{tuning.chosen.menus} menus" in tuning.why


def test_openings_that_reveal_nothing_do_not_fool_the_validation():
    def shuffled(seed):
        said, done = shop.sessions(150, seed), shop.sessions(150, seed + 100)
        return [
            Session(id=a.id, turns=[Turn(user=a.opening, calls=b.turns[0].calls)])
            for a, b in zip(said, done, strict=True)
        ]

    artifact = fitted(shuffled(0))
    result = on(artifact, shuffled(1))
    assert "sessions keep every tool" in artifact.report.agents[""].tunings[0].why
    assert result.complete >= 0.94
    assert result.saving < 0.1


def test_a_lower_target_buys_a_larger_saving():
    rng = random.Random(0)
    sessions = shop.sessions(200)
    for session in sessions[::10]:
        session.turns[0].calls.append(Call(name=rng.choice(TOOLS).name))
    careful = fitted(sessions).report
    bold = fitted(sessions, menus=MenuSettings(target_complete=0.8)).report
    assert careful.complete >= 0.97 > bold.complete >= 0.8  # 200 sessions tell it to a point
    assert bold.saving > careful.saving + 0.1


def test_two_sessions_that_nothing_could_foresee_do_not_undo_a_short_history():
    sessions = shop.sessions(120, areas=shop.AREAS[:6])
    usual = fitted(sessions).report.saving
    for session, tool in zip(sessions, TOOLS[-2:], strict=False):
        session.turns[0].calls.append(Call(name=tool.name))
    assert fitted(sessions).report.saving > 2 / 3 * usual > 0.2


def test_settings_that_are_set_are_not_tuned():
    menus = MenuSettings(count=3, max_tools=20, miss_cost_tokens=9000)
    artifact = fitted(shop.sessions(100), menus=menus, judges=["prototype"])
    model = artifact.agents[""]
    assert model.learned is None
    assert {plan.miss_cost for plan in model.plans} == {9000}
    assert 0 < len(model.plans[0].pool.menus) <= 3
    assert model.plans[0].pool.menus.sum(axis=1).max() <= 20


def test_each_agent_gets_its_own_model_and_a_rare_one_is_not_pruned():
    billing = shop.sessions(100, areas=shop.AREAS[:4], agent="billing")
    rare = shop.sessions(5, seed=1, areas=shop.AREAS[4:], agent="rare")
    artifact = fitted(billing + rare)
    assert artifact.agents["rare"] is None
    assert not any(session.needed & set(artifact.agents["billing"].tools) for session in rare)
    assert not any(decision.menu for decision in on(artifact, rare).plays)
    assert any(decision.menu for decision in on(artifact, billing).plays)


def test_a_tool_that_history_never_called_is_sent_to_those_who_ask_for_it():
    artifact = fitted(shop.sessions(300, areas=shop.AREAS[:6]))
    assert on(artifact, shop.sessions(100, seed=1, areas=shop.AREAS[6:])).complete >= 0.95
    assert on(artifact, shop.sessions(100, seed=1, areas=shop.AREAS[:6])).saving > 0.3


def test_a_pruned_session_teaches_only_its_misses():
    names = [tool.name for tool in TOOLS]
    stayed = shop.sessions(40, seed=1, pruned=True, menu=names)
    missed = shop.sessions(7, seed=2, pruned=True, menu=[])
    report = fitted(shop.sessions(60) + stayed + missed).report
    assert (report.sessions, report.agents[""].validated_sessions) == (67, 60)


def test_sessions_that_a_router_left_whole_teach_but_do_not_validate():
    left_whole = shop.sessions(30, seed=1, arm="routed", reason="lowconf")
    in_shadow = shop.sessions(10, seed=2, arm="routed", reason="shadow")
    report = fitted(shop.sessions(60) + left_whole + in_shadow).report
    assert (report.sessions, report.agents[""].validated_sessions) == (100, 70)


def test_a_short_history_trains_and_prunes_only_with_recovery():
    artifact = fitted(shop.sessions(30))
    engine = routers.engine(artifact)
    index, message = engine.index(TOOLS), "please cancel my order"
    assert "only while recovery is on" in artifact.report.agents[""].notes[-1]
    assert engine.decide(index, message).menu is None
    assert engine.decide(index, message, Conditions(top_up=TopUp.LEAN)).menu


def test_a_fixed_list_that_beats_the_menus_is_what_training_returns():
    said, done = shop.sessions(60, areas=["order"]), shop.sessions(60, 1, areas=["order"])
    sessions = [
        Session(id=a.id, turns=[Turn(user=a.opening, calls=b.turns[0].calls)])
        for a, b in zip(said, done, strict=True)
    ]
    artifact = fitted(sessions)
    assert "fixed list of 6 tools" in artifact.report.agents[""].notes[-1]
    menus = {tuple(each.menu) for each in on(artifact, said).plays}
    assert menus == {tuple(tool.name for tool in shop.tools(["order"]))}


def test_one_opening_for_every_session_still_trains():
    turn = Turn(user="run the nightly export", calls=[Call(name="export_order")])
    sessions = [Session(id=str(number), turns=[turn]) for number in range(60)]
    assert "export_order" in on(fitted(sessions), sessions).plays[0].menu


def test_a_history_in_which_one_session_calls_a_tool_still_trains():
    first, *others = shop.sessions(24)
    chats = [Session(id=each.id, turns=[Turn(user=each.opening)]) for each in others]
    assert fitted([first, *chats]).report.complete == 1


@pytest.mark.parametrize(
    ("sessions", "tools", "message"),
    [
        (shop.sessions(19), TOOLS, "needs 20 sessions .* has 19"),
        ([Session(id=str(n), turns=[Turn()]) for n in range(80)], TOOLS, "opening message"),
        (shop.sessions(80, areas=["order"]), shop.tools(["coupon"]), "calls a tool of the"),
    ],
    ids=["too-few", "no-text", "another-catalogue"],
)
def test_a_history_that_cannot_train_says_why(sessions, tools, message):
    with pytest.raises(InputError, match=message):
        fitted(sessions, tools)


def test_with_no_model_named_the_interval_covers_claudes():
    tokens = round(sum(tool.tokens() for tool in TOOLS))

    def history(model):
        usage = [
            Usage(prompt=tokens + more, cached=tokens, output=40, model=model)
            for more in (1000, 1200)
        ]
        return [
            each.model_copy(update={"turns": [each.turns[0].model_copy(update={"usage": usage})]})
            for each in shop.sessions(100)
        ]

    unnamed, on_claude = (
        fitted(history(model)).report.agents[""].top_up[TopUp.NONE].saving_interval
        for model in (None, "claude-sonnet-5-5")
    )
    assert unnamed[0] <= on_claude[0]
    assert unnamed[1] >= on_claude[1]


@pytest.mark.parametrize(
    ("wordings", "runs", "families"),
    [(2, 3, 1), (6, 2, 6), (4, 5, 4), (1, 30, 30)],
    ids=["one-task-run-again", "many-wordings", "many-runs", "a-routine"],
)
def test_the_runs_of_one_task_stay_in_one_fold(wordings, runs, families):
    axes = np.eye(128, dtype=np.float32)
    reworded = unit(axes[0] + 0.1 * axes[1 : 1 + wordings])
    openings = np.vstack([reworded.repeat(runs, axis=0), axes[28:]])
    assert len(set(_families(openings)[: wordings * runs])) == families


def test_the_exported_trees_answer_as_xgboost_does():
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(4000, 5)).round(1).astype(np.float32)  # ties meet the thresholds
    needed = rows[:, 1] * rows[:, 2] + rng.normal(size=4000) > 1
    booster = fit_booster(rows, needed, [False] * 5)
    theirs = booster.predict(xgboost.DMatrix(rows, base_margin=rows[:, 0]), output_margin=True)
    assert rows[:, 0] + export(booster).margins(rows) == pytest.approx(theirs, abs=1e-4)


def test_traffic_is_read_from_times_and_usage():
    start = datetime(2026, 1, 1, tzinfo=UTC)
    turn = Turn(usage=[Usage(prompt=5000), Usage(prompt=5400), Usage(prompt=5800)])
    sessions = [
        Session(id=str(n), turns=[turn], tool_tokens=4000, time=start + timedelta(seconds=10 * n))
        for n in range(200)
    ]
    traffic = measure_traffic(scripts_of(sessions, {}), sessions)
    assert (traffic.instruction_tokens, traffic.tokens_per_call) == (1000, 800 / 3)
    assert (traffic.model_calls, traffic.sessions_per_lifetime) == (3, 30)
