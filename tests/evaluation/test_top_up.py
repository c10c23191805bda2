"""`evaluate` and `explain` on conversations, and in dollars."""

import json

import pytest

from smart_router.protocol import TopUp, Turn, Usage
from tests.support import shop
from tests.support.cli import run
from tests.support.conversations import save, wandering

ORDERS = shop.sessions(40, seed=5, areas=["order"])


@pytest.fixture
def evaluate(tmp_path, artifact):
    catalog, history = shop.write(tmp_path, count=0)

    def evaluate(sessions, *flags):
        files = "--catalog", catalog, "--history", save(sessions, history), "--artifact", artifact
        result = run("evaluate", *files, *flags)
        assert result.code == 0, result.err
        return result

    return evaluate


@pytest.mark.parametrize("how", ["append", "lean"])
def test_a_later_turn_gets_its_tool_and_pays_for_it(evaluate, how):
    without = evaluate(wandering(ORDERS), "--top-up", "none", "--json").json
    result = evaluate(wandering(ORDERS), "--top-up", how, "--json").json

    assert without["complete"] < 0.2
    assert result["complete"] >= 0.95
    assert result["handOvers"]["shareOfCalls"] > 0.25
    assert result["handOvers"]["unreadTurns"] == 0
    assert result["foreseen"] > without["foreseen"]


def test_turns_without_text_are_not_called_complete_and_it_says_so(evaluate):
    sessions = wandering(ORDERS, with_text=False)
    result = evaluate(sessions, "--top-up", "append", "--json").json

    assert result["complete"] < 0.2
    assert result["handOvers"]["completeAtBest"] >= 0.95
    assert "history.text: turns" in evaluate(sessions, "--top-up", "append").out


def test_a_recorded_hand_over_stands_in_for_the_text(evaluate):
    sessions = wandering(ORDERS, with_text=False, menu=["find_order"], top_up=TopUp.APPEND)
    for each in sessions[:30]:
        each.turns[1] = each.turns[1].model_copy(update={"handed": ["export_review"]})

    result = evaluate(sessions, "--top-up", "append", "--json").json

    assert 0.7 <= result["complete"] < 0.95
    assert result["handOvers"]["completeAtBest"] == result["complete"]


def test_missing_work_is_neither_complete_nor_a_saving(evaluate):
    whole = wandering(ORDERS)
    gap = Turn(user="cancel my order", usage=[Usage(prompt=9000)], uncounted=1)
    flaws = [
        {"failed": True},
        {"cancelled": True},
        {"turns": [gap]},
        {
            "turns": [Turn(user="cancel my order")],
            "pruned": True,
            "menu": ["find_order"],
        },  # gave up
    ]
    flawed = [
        each.model_copy(update=flaw)
        for seed, flaw in enumerate(flaws)
        for each in shop.sessions(10, seed)
    ]
    alone, mixed = (evaluate(history, "--json").json for history in (whole, whole + flawed))

    for figure in ("sessions", "complete", "saving", "dollars"):
        assert mixed[figure] == alone[figure]
    assert "Left out: 30 that failed" in mixed["method"]


def test_it_says_when_a_fixed_list_will_do(evaluate):
    narrow = evaluate(ORDERS)
    wide = evaluate(shop.sessions(100, seed=6), "--json").json["fixedList"]

    assert "has 6 tools" in narrow.out
    assert "nearly as good" in narrow.out
    assert wide["complete"] >= 0.98
    assert not wide["nearlyAsGood"]


def test_it_says_when_routing_would_raise_the_bill(evaluate, tmp_path):
    """Only the full list is cached, at next to no cost, but it is over the limit."""
    prices = tmp_path / "prices.json"
    prices.write_text(json.dumps({"mine": {"input": 1, "cachedRatio": 0.01, "cacheFloor": 8000}}))
    flags = "--model", "mine", "--pricing", prices, "--max-declarations", 20

    assert "Routing would raise the bill by" in evaluate(ORDERS, *flags).out
    assert "raise the bill" not in evaluate(ORDERS).out


def test_dollars_follow_the_prices_and_the_traffic(evaluate, tmp_path):
    def dollars(per_million):
        prices = tmp_path / "prices.json"
        prices.write_text(
            json.dumps({"mine": {"input": per_million, "output": per_million, "cacheFloor": 1024}})
        )
        flags = "--model", "mine", "--pricing", prices, "--sessions-per-day", 2000, "--json"
        return evaluate(ORDERS, *flags).json["dollars"]

    cheap, dear = dollars(1), dollars(10)
    saved = dear["savedUsdPerThousandSessions"]

    assert saved == pytest.approx(10 * cheap["savedUsdPerThousandSessions"], rel=0.01)
    assert 0 < saved < dear["fullListUsdPerThousandSessions"]
    assert dear["usdPerMonth"] == pytest.approx(saved * 2 * 30, rel=0.01)
    assert dear["caveat"] is None


def test_tool_search_has_a_row_where_the_model_has_it(evaluate):
    varied = shop.sessions(100, seed=6)
    result = evaluate(varied, "--model", "gpt-5.4", "--json").json
    greetings = [
        each.model_copy(update={"turns": [Turn(user="hi"), *each.turns]}) for each in ORDERS
    ]
    unpruned = evaluate(greetings, "--model", "claude-sonnet-5-5", "--top-up", "none").out

    assert result["toolSearch"]["foreseen"] < result["foreseen"]
    assert result["savingInterval"][0] < result["saving"] < result["savingInterval"][1]
    assert "\ntool search " in unpruned
    assert "The better choice here is" in unpruned
    assert "tool search" not in evaluate(ORDERS, "--model", "gemini-3.5-flash").out


def test_an_agent_that_is_only_a_hash_is_described(evaluate):
    out = evaluate([each.model_copy(update={"agent": "agent-0a1b2c3d"}) for each in ORDERS]).out

    assert "agent-0a1b2c3d (48 tools, mostly find_order, " in out
    assert "x-agent-name" in out


def test_an_unknown_model_is_said_to_be_unknown(evaluate, artifact):
    assert "acme-9 is an unknown model" in evaluate(ORDERS, "--model", "acme-9").out
    assert "unknown model" not in evaluate(ORDERS, "--model", "gemini-3.5-flash").out
    assert "unknown model" in run("explain", "hi", "--artifact", artifact, "--model", "acme-9").out


def test_explain_follows_a_conversation(artifact):
    messages = "please cancel my order", "I want to download a copy of my review"
    flags = "--artifact", artifact, "--called", "find_order", "--called", "export_review"
    without = run("explain", *messages, *flags, "--top-up", "none", "--json").json["turns"][1]
    appended = run("explain", *messages, *flags, "--json").json["turns"][1]

    assert (without["handed"], without["missed"]) == ([], ["export_review"])
    assert without["bestMatches"]["export_review"] == "not sent"
    assert "export_review" in appended["handed"]
    assert appended["missed"] == []
    assert "export_review (handed over)" in run("explain", *messages, *flags, "--top-up=lean").out


@pytest.mark.parametrize(
    ("called", "cause"), [(["fax"], "no tool fax"), (["find_order"] * 2, "one for each turn")]
)
def test_explain_refuses_calls_that_cannot_be(artifact, called, cause):
    result = run("explain", "hi", "--artifact", artifact, *(f"--called={one}" for one in called))

    assert result.code == 2
    assert cause in result.err
