from datetime import UTC, datetime, timedelta
from itertools import combinations

import pytest

from smart_router.protocol import Call, Session, Turn, Usage
from smart_router_operator.replay.estimate import estimate, lost_cache
from smart_router_operator.replay.meter import Meter
from smart_router_operator.replay.peers import with_lists
from smart_router_operator.replay.score import Score
from smart_router_operator.replay.script import scripts_of, sessions_per_lifetime
from tests.replay.samples import TOOLS, pricing, scored, sessions, turn

OUTPUT = 5 * 30
WARM = 850 + 100 + 860 + 210 + OUTPUT  # each call reads what it can, and pays for what is new
COLD = WARM + 0.9 * 8500
UNCACHED = 8600 + 8810 + OUTPUT
LEAN = {"menu": ["a"], "top_up": "lean", "tool_tokens": 8000, "menu_tokens": 1200}
CLAUDE = [Usage(prompt=8600, output=10, model="claude-sonnet-5-5")]


def each_costs(bill):
    return pytest.approx(bill.totals.mean())


@pytest.mark.parametrize(
    ("history", "price", "cost"),
    [
        pytest.param(turn(), {}, WARM, id="warm"),
        pytest.param(turn(), {"cache_floor": 8550}, COLD, id="only the second call is cached"),
        pytest.param(turn(), {"cache_floor": 9000}, UNCACHED, id="under the floor"),
        pytest.param(turn(), {"cache_write_ratio": 1.25}, WARM + 310 / 4, id="writes cost more"),
        pytest.param(turn(lost=["tool-order"]), {}, COLD, id="another order"),
        pytest.param(turn(lost=["instruction-changed"]), {}, WARM + 450, id="a clock"),
        pytest.param(turn(later_lost=["conversation-changed"]), {}, WARM + 90, id="rewritten"),
        pytest.param(turn(later_lost=["tools-changed"]), {}, WARM + 0.9 * 8600, id="new tools"),
        pytest.param(
            turn(lost=["no-marks"], later_lost=["no-marks"]),
            {"cache_write_ratio": 1.25},
            UNCACHED,
            id="no marks",
        ),
    ],
)
def test_the_agents_own_bill(history, price, cost):
    assert each_costs(scored(sessions(history), price=pricing(**price)).full_bill) == cost


def test_the_bill_by_part():
    bill = estimate(scored(sessions())).bill

    assert {name: (p.uncached_tokens, p.cached_tokens) for name, p in bill.items()} == {
        "declarations": (0, 16_000_000),
        "instruction": (0, 1_000_000),
        "conversation": (110_000, 100_000),
        "results": (200_000, 0),
        "output": (30_000, 0),
    }
    assert sum(p.uncached_usd + p.cached_usd for p in bill.values()) == pytest.approx(1000 * WARM)


def test_a_menu_is_billed_with_our_own_tools():
    as_sized = scored(sessions(**LEAN))
    from_an_old_history = scored(sessions(menu=["a"], top_up="lean"))

    assert each_costs(as_sized.bill) == WARM - 0.2 * 6800
    assert each_costs(scored(sessions(**LEAN), tools=[]).bill) == WARM - 0.2 * 6800
    assert 1100 < from_an_old_history.plays[0].sent[0].declared < 1300


def test_a_hand_over_is_paid_once_and_then_read_and_asking_costs_a_call_more():
    declared = scored(sessions(**LEAN))
    handed, asked = (scored(sessions(turn("b", handed), **LEAN)) for handed in ("b", ""))
    wrapping, asking = 8 * (5 + 1), 180 + 20 * (5 + 1 + 0.1)

    assert each_costs(handed.bill) == declared.bill.totals.mean() + 1009.5 * 1.1 + wrapping
    assert each_costs(asked.bill) == declared.bill.totals.mean() + 1009.75 * 1.1 + wrapping + asking
    assert (handed.foreseen, asked.foreseen, handed.dispatched) == (1, 0, 1)


def test_asking_is_a_miss_in_append_and_a_cost_in_lean_if_the_model_does_ask():
    lacking = sessions(turn("b"), **LEAN)
    always, half = (
        scored(lacking),
        scored(sessions(turn("a"), turn("a"), turn("b"), **LEAN), asking=0.5),
    )

    assert (always.complete, half.complete) == (1, 0.5)
    assert half.saving == pytest.approx(Score(half.plays, half.meter).saving / 2)
    assert half.saving > 0
    assert scored(sessions(turn("b"), **LEAN | {"top_up": "append"})).missed[0] == {"b"}


def test_routing_gets_no_credit_for_mending_the_cache():
    broken = turn(lost=["no-marks", "tool-order"], later_lost=["no-marks"])
    score = scored(sessions(broken, **LEAN))
    causes, losses = score.by_cause(), lost_cache(score)

    assert causes.cache_marks == pytest.approx((UNCACHED - COLD) / UNCACHED, abs=1e-4)
    assert causes.steady_order == pytest.approx((COLD - WARM) / UNCACHED, abs=1e-4)
    assert causes.fewer_tools == pytest.approx(0.2 * 6800 / UNCACHED, abs=1e-4)
    assert [(each.cause, each.share_of_sessions) for each in losses] == [
        ("no-marks", 1),
        ("tool-order", 1),
    ]
    assert losses[1].share_of_bill == causes.steady_order


def test_a_clock_is_not_ours_to_mend():
    score = scored(sessions(turn(lost=["instruction-changed"])))

    assert score.saving == 0
    assert "costs 17.2% of the bill. Move what varies" in str(lost_cache(score)[0])


def test_compression_is_a_cause_of_its_own():
    causes = scored(sessions(optimized_tokens=50)).by_cause()

    assert (causes.compression, causes.fewer_tools) == (round(50 / WARM, 4), 0)


def test_token_counts_give_the_steps_where_a_log_has_no_more():
    usage = [Usage(prompt=8600, output=10), Usage(prompt=8810, output=15, thoughts=5)]
    counted = Turn(user="x" * 400, calls=[Call(name="a")], usage=usage)
    score = scored(sessions(counted, instruction=None))

    assert each_costs(score.full_bill) == WARM
    assert estimate(score).sizes_from == {"usage": 100}


def test_claude_that_never_reports_the_cache_has_no_marks():
    score = scored(sessions(turn().model_copy(update={"usage": CLAUDE})))

    assert each_costs(score.full_bill) == UNCACHED
    assert score.by_cause().cache_marks == pytest.approx(1 - WARM / UNCACHED, abs=1e-4)


def test_sessions_whose_first_calls_are_never_cached_share_no_prefix():
    def history(first):
        return sessions(
            Turn(usage=[Usage(prompt=9000, cached=first), Usage(prompt=9200, cached=9000)])
        )

    assert (sessions_per_lifetime(history(0)), sessions_per_lifetime(history(8500))) == (0, 50)


@pytest.mark.parametrize(("model", "others"), [("claude-sonnet-5-5", 1), ("gpt-5.6", 7)])
def test_a_longer_lived_cache_is_warmer_at_the_same_traffic(model, others):
    start = datetime(2026, 1, 1, tzinfo=UTC)
    timed = [Session(id="s", turns=[], time=start + timedelta(minutes=4 * n)) for n in range(99)]

    assert sessions_per_lifetime(timed, model) == others


@pytest.mark.parametrize(
    ("repeats", "forecast", "is_warm"),
    [
        pytest.param(1, 1, True, id="three sessions cannot show that a menu is rare"),
        pytest.param(1, 0, False, id="a menu that nobody shares is cold"),
        pytest.param(20, 0, True, id="enough sessions overrule the forecast"),
    ],
)
def test_a_thin_sample_takes_warmth_from_the_routers_forecast(repeats, forecast, is_warm):
    scripts = scripts_of(sessions(count=3 * repeats), {"": TOOLS}, pricing())
    plays = with_lists(scripts, ["a", "b", "c"] * repeats)
    for play in plays:
        play.warm = forecast

    assert each_costs(Meter(scripts).bill(plays)) == WARM - 1400 + 0.9 * 1500 * (not is_warm)


def test_menus_that_each_come_once_in_many_sessions_are_cold():
    menus = [["a", *others] for others in combinations("bcdefgh", 3)]
    own = [
        each.model_copy(update={"menu": menu})
        for each, menu in zip(sessions(), menus, strict=False)
    ]

    assert scored(own).saving < 0 < scored(own[:3]).saving


@pytest.mark.parametrize("top_up", ["append", "lean"])
def test_one_session_gives_an_answer_with_a_wide_interval(top_up):
    histories = (sessions(count=n, **LEAN | {"top_up": top_up}) for n in (1, 100))
    one, many = (estimate(scored(each)).ours for each in histories)

    assert one.saving == many.saving
    assert one.saving_interval[0] < many.saving - 0.3
    assert many.saving_interval[0] > many.saving - 0.01


def test_tool_search_is_shown_for_a_model_that_has_it_and_wins_where_it_should():
    cached = [CLAUDE[0].model_copy(update={"cached": 8500})]
    steady = turn().model_copy(update={"usage": cached})
    wide = LEAN | {"menu": list("abcdef"), "menu_tokens": 6200}
    found = estimate(scored(sessions(steady, **wide)))

    assert found.tool_search.saving == pytest.approx(0.2 * 7000 / WARM, abs=1e-4)
    assert found.tool_search_is_better
    assert estimate(scored(sessions(**wide))).tool_search is None


def test_tool_search_cannot_foresee_a_tasks_own_calls():
    one_task = turn().model_copy(update={"usage": CLAUDE, "user": "Book a table"})
    found = estimate(scored(sessions(one_task, count=4, **LEAN)))

    assert found.tool_search.foreseen == 0
    assert not found.tool_search_is_better


def test_one_session_on_another_model_does_not_change_how_long_the_cache_lasts():
    def on(model):
        usage = [Usage(prompt=8600, cached=8000, output=10, model=model)] * 2
        return turn().model_copy(update={"usage": usage})

    usual, stray = sessions(on("gemini-2.5-flash")), sessions(on("gpt-5.4"), count=1)

    def bill_of_the_usual(history):
        scripts = scripts_of(history, {"": TOOLS}, pricing())
        meter = Meter(scripts, sessions_per_day=100)
        return meter.bill(with_lists(scripts, [None] * len(scripts))).totals[0]

    assert bill_of_the_usual(usual + stray) == pytest.approx(bill_of_the_usual(usual))
