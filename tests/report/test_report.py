"""`smart-router report`: its sources, its figures and its decision."""

import json
import shlex
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

from smart_router.errors import InputError
from smart_router.protocol import Arm, CacheLoss, Instruction
from smart_router.session.arms import Split
from smart_router.storage import history
from smart_router.storage.directory import DirectoryStore
from smart_router.storage.rollout import LiveGeneration, Rollout
from smart_router.storage.store import Keys
from smart_router_operator.evaluation import trials
from smart_router_operator.report.folder import write_page, write_report
from smart_router_operator.report.source import from_files, from_store
from smart_router_operator.trial.folder import Folder
from tests.rehearsal.habits import Habits, rehearsed
from tests.report.recording import record, report, session, tried
from tests.status.test_status import ACTIVE, apply, generation, holdout, served, verdict
from tests.support import cli, shop
from tests.watchdog import simulation

__all__ = ["served"]


def many(count=120, **fields):
    return [session(number, **fields) for number in range(count)]


def test_one_session_gives_a_first_answer_with_a_wide_range(tmp_path):
    lines = write_report(tried(tmp_path, [session(generation="day-zero", menu=None)]))
    found = json.loads((tmp_path / "report.json").read_text())

    low, high = found["estimate"]["ours"]["savingInterval"]
    assert high - low > 0.5
    # The untrained router kept every tool, but that is not all that could be saved.
    assert (found["isLean"], found["estimate"]["ours"]["saving"] > 0.05) == (True, True)
    assert "--top-up lean --rehearse-usd 1" in found["decision"]["nextStep"]
    assert found["decision"]["advice"] == "wait"
    assert "rests on 1 session, and on a router that has not been trained" in lines[0]
    assert "Simulated at an assumed 10,000 sessions a day" in lines[1]
    assert lines[-1] == f"Report: {tmp_path / 'report.html'}"
    # Its own report is no part of the history that the next run reads.
    assert write_report(tmp_path) == lines


def test_with_no_message_to_route_by_the_recorded_menus_are_the_answer(tmp_path):
    wordless = session(generation="day-zero")
    wordless.turns[0] = wordless.turns[0].model_copy(update={"user": ""})
    found = report(tried(tmp_path, [wordless]))
    assert (found["router"], found["isReplayed"]) == ("untrained", False)


@pytest.mark.parametrize(
    ("model", "said"),
    [("gemini-2.5-flash", "flash has no tool search"), ("mine", "know of no tool search for mine")],
)
def test_a_model_without_tool_search_is_named_beside_our_saving(tmp_path, model, said):
    lines = write_report(tried(tmp_path, many(3, model=model)))
    top = (tmp_path / "report.html").read_text().partition("<nav")[0]
    assert (said in top, said in "".join(lines)) == (True, True)


def test_a_short_history_does_not_leave_tool_search_under_the_caches_floor(tmp_path):
    sessions = many(4, model="gpt-5.4", instruction=Instruction(tokens=300))
    found = report(tried(tmp_path, sessions))["estimate"]["toolSearch"]
    assert found["bill"]["instruction"]["uncachedTokens"] == 0


def _with_harm(**fields):
    harmed = rehearsed(Habits(reads_text=0.2), 400, seed=0)
    return [session(n, rehearsals=each.rehearsals, **fields) for n, each in enumerate(harmed)]


def test_the_terminal_shows_the_rehearsals_and_names_their_harm_once(tmp_path):
    lines = write_report(tried(tmp_path, _with_harm()))

    assert any(line.startswith("Same tools    routed ") for line in lines)
    assert sum("fell by" in line for line in lines) == 1
    assert not any("leaves out" in line for line in lines)


def test_a_change_of_settings_leaves_out_earlier_sessions_but_not_their_harm(tmp_path):
    harmed = _with_harm()
    later = session(len(harmed), epoch="second")
    lines = write_report(tried(tmp_path, [*harmed, later]))

    assert f"This leaves out {len(harmed)} sessions with another router or other settings." in lines
    assert lines[0].startswith("Do not route with these settings")
    assert "Rehearse again with --top-up none, or with --never-prune " in lines[-2]


def test_lean_is_not_proposed_again_once_it_has_done_harm(tmp_path):
    harmed = _with_harm(top_up="lean", generation="day-zero")[:40]
    sound = rehearsed(Habits(), 2, seed=0)[0].rehearsals
    later = session(len(harmed), epoch="second", generation="day-zero", rehearsals=sound)
    found = report(tried(tmp_path, [*harmed, later]))

    assert (found["decision"]["advice"], found["isLean"]) == ("wait", False)
    assert "lean did harm" in found["method"]


@pytest.mark.parametrize("has_a_cache", [True, False])
def test_it_says_when_the_provider_cached_nothing(tmp_path, has_a_cache):
    sessions = many(5)
    for turn in (turn for each in sessions for turn in each.turns if not has_a_cache):
        turn.usage[:] = [usage.model_copy(update={"cached": 0}) for usage in turn.usage]
    lines = write_report(tried(tmp_path, sessions))

    for text in ("".join(lines), (tmp_path / "report.html").read_text()):
        assert ("no cached tokens at all" in text) != has_a_cache


def _lacking_a_tool():
    return [session(n, "find_order" if n % 4 else "find_coupon") for n in range(120)]


@pytest.mark.parametrize(
    ("sessions", "flags", "advice", "words"),
    [
        (many, (), "use", "worth a trial"),
        (lambda: many(1, result=900_000), (), "do-not-use", "declarations are only"),
        (lambda: many(menu=None), (), "do-not-use", "would save only 0.0%"),
        (lambda: many(menu=None, model="gpt-5.4"), (), "do-not-use", "tool search instead"),
        (many, ("--sessions-per-day", 5), "do-not-use", "one sidecar costs"),
        (_lacking_a_tool, (), "do-not-use", "miss rate is over the limit"),
        (_with_harm, (), "do-not-use", "this model does worse"),
        (lambda: many(3, failed=True), (), "wait", "No session ran to its end"),
    ],
)
def test_the_decision(tmp_path, sessions, flags, advice, words):
    decision = report(tried(tmp_path, sessions()), *flags)["decision"]
    assert decision["advice"] == advice
    assert words in f"{decision['headline']} {decision['why']}"


@pytest.mark.parametrize(
    ("count", "headline", "step"),
    [(120, "Turn routing on", "Rehearse enough"), (40, "Keep collecting", "Record more")],
)
def test_a_deployed_router_waits_for_shadow_and_rehearsals(tmp_path, count, headline, step):
    few = [each for one in rehearsed(Habits(), 2, seed=0) for each in one.rehearsals]
    sessions = [*many(count), session(count, rehearsals=few)]
    record(DirectoryStore(tmp_path), Keys("team", "shop"), sessions, now=datetime.now(UTC))
    live = LiveGeneration(name="local-1", artifact="a", sha256="0" * 64)
    rollout = Rollout(namespace="team", app="shop", split=Split(mode="shadow"), generation=live)
    source = from_store(rollout, DirectoryStore(tmp_path), 1, verdict=None)
    decision = write_page(source, tmp_path / "page.html", {}).decision

    assert decision.headline.startswith(headline)
    assert decision.next_step.startswith(step)


def test_after_an_active_run_the_next_command_works_as_it_stands(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    folder = tried(Path("smart-router-try"), many(40, reason="routed", pruned=True))
    Folder(folder).write_tools()
    lines = write_report(folder)
    page = (folder / "report.html").read_text()

    assert "holdoutFraction" not in page + "".join(lines)
    assert f"report</strong> on {tmp_path.name}<" in page
    assert cli.run(*shlex.split(lines[-2].partition(">")[0])[1:]).code == 0
    ready = cli.run("readiness", "--catalog", folder, "--history", folder, "--json")
    assert ready.json["coverage"]["tools"] == len(shop.tools())


def test_a_new_router_learns_from_every_run_and_for_the_given_traffic(tmp_path, monkeypatch):
    def train(tools, sessions, *_):
        trained_on.extend(sessions)
        raise InputError("that is enough")

    trained_on = []
    monkeypatch.setattr(trials, "of_history", train)
    later = session(120, generation="day-zero", epoch="second")
    report(tried(tmp_path, [*many(generation="day-zero"), later]), "--sessions-per-day", 24)
    assert trained_on[-1].time - trained_on[0].time == timedelta(hours=120)


def test_too_few_tools_settle_it_at_once(tmp_path):
    found = report(tried(tmp_path, [session(menu=None)], shop.tools(["order"])))
    assert found["decision"]["why"] == "The agent has 6 tools, which is too few to prune."


@pytest.mark.parametrize(
    ("cost", "advice", "verb"), [(0.5, "use", "saves"), (1.6, "do-not-use", "adds")]
)
def test_a_measured_verdict_decides_even_without_the_tools(tmp_path, cost, advice, verb):
    sessions = simulation.history(1500, cost=cost)
    (tmp_path / "history.jsonl.gz").write_bytes(history.encode(sessions))
    found = report(tmp_path, "--sessions-per-day", 5)
    watchdog = cli.run("watchdog", "--history", tmp_path / "history.jsonl.gz", "--json").json

    assert found["decision"]["advice"] == advice
    assert found["watchdog"]["costChange"] == watchdog["costChange"]
    page = (tmp_path / "page.html").read_text()
    assert f"Smart Router {verb}" in page
    assert "in 1,000 sessions" in page  # nothing was measured at the traffic that was given


def test_a_pass_does_not_hide_the_harm_that_rehearsals_show(tmp_path):
    passed = verdict(simulation.history(1500, cost=0.5))
    source = replace(from_files([str(tried(tmp_path, _with_harm()))]), verdict=lambda: passed)
    decision = write_page(source, tmp_path / "page.html", {}).decision
    assert (passed.verdict, decision.advice) == ("pass", "do-not-use")


def test_the_figures_add_up_and_match_the_watchdogs(tmp_path):
    found = report(tried(tmp_path, many(lost=[CacheLoss.INSTRUCTION_CHANGED])))
    estimate = found["estimate"]
    parts = sum(part["cachedUsd"] + part["uncachedUsd"] for part in estimate["bill"].values())
    thousands_a_month = 10 * 30

    assert parts == pytest.approx(estimate["usdPerThousandSessions"], rel=0.01)
    assert estimate["ours"]["savedUsdPerMonth"] == pytest.approx(
        estimate["ours"]["saving"] * parts * thousands_a_month, rel=0.01
    )
    assert estimate["ours"]["saving"] == round(found["watchdog"]["estimatedSaving"], 4)
    assert found["measured"]["prompt"] == 120 * 30_220
    assert sum(tool["share"] for tool in found["tools"]) == pytest.approx(1, abs=0.001)
    assert {t["name"]: t["sessions"] for t in found["tools"] if t["sessions"]} == {
        "find_order": 120
    }
    assert "Move what varies, such as a clock" in (tmp_path / "page.html").read_text()


def test_a_test_runs_pace_is_not_taken_for_the_traffic(tmp_path):
    hourly = [session(n, time=simulation.START + timedelta(hours=n * 1.05)) for n in range(21)]
    record(DirectoryStore(tmp_path / "store"), Keys("team", "shop"), hourly)

    assert report(tmp_path / "store")["traffic"] == {"sessionsPerDay": 24, "basis": "history"}
    assert report(tried(tmp_path / "try", hourly))["traffic"]["basis"] == "assumed"


def test_only_the_latest_settings_are_judged_and_the_worst_come_first(tmp_path):
    earlier = [session(0, "find_coupon"), session(1, failed=True), session(2, outcome=0.5)]
    later = [session(3, epoch="second"), session(4, epoch="second", result=5000)]
    found = report(tried(tmp_path, earlier + later))

    assert (found["sessions"], found["judgedSessions"], found["estimate"]["sessions"]) == (5, 2, 2)
    assert [each["id"][-1] for each in found["worstSessions"]] == list("10243")


def test_a_log_gets_a_router_that_is_tried_on_other_sessions(tmp_path):
    catalog, log = shop.write(tmp_path, count=200)
    flags = "--history", log, "--out", tmp_path / "page.html", "--json"
    blind, found = (cli.run("report", *flags, *more).json for more in ([], ["--catalog", catalog]))

    assert (blind["router"], blind["decision"]["advice"]) == ("none", "wait")
    assert "declarations" in blind["decision"]["why"]
    assert (found["router"], found["watchdog"]) == ("new", None)
    assert 0 < found["estimate"]["sessions"] < 70
    assert found["estimate"]["ours"]["toolsSent"] < len(shop.tools())


def test_an_app_is_read_from_its_store_with_its_own_watchdogs_verdict(served, tmp_path):
    result = verdict(simulation.history(1500, cost=0.5))
    apply(served, generation(), holdout(ACTIVE, result))
    routed = many(3, reason="routed", pruned=True, arm=Arm.ROUTED)
    record(DirectoryStore(served.root), Keys("team", "shop"), routed, now=datetime.now(UTC))
    found = cli.run("report", "shop", "--out", tmp_path / "page.html", "--json").json

    assert (found["name"], found["sessions"], len(found["tools"])) == ("team/shop", 3, 48)
    assert found["watchdog"]["costChange"] == result.cost_change
    assert found["decision"]["command"] == "smart-router status shop -n team"
    (story,) = cli.run("sessions", "session-2", "--app", "shop", "--json").json
    assert story["arm"] == "routed"

    assert cli.run("pull", "shop", "--out", tmp_path / "pulled").code == 0
    pulled = report(tmp_path / "pulled")
    assert (pulled["name"], pulled["tools"]) == ("team/shop", found["tools"])


@pytest.mark.parametrize(
    ("words", "said"),
    [
        ("", "name an app or give --history"),
        ("shop --history empty.jsonl", "not both"),
        ("--history empty.jsonl", "has no sessions"),
        ("--history empty.jsonl --out empty.jsonl", "must name a .html file"),
        ("--history empty.jsonl --out none/page.html", "in a folder that exists"),
    ],
)
def test_bad_input_is_named_and_nothing_is_written(tmp_path, monkeypatch, words, said):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "empty.jsonl").touch()
    ran = cli.run("report", *words.split())

    assert (ran.code, said in ran.err) == (2, True), ran.err
    assert [(each.name, each.read_text()) for each in tmp_path.iterdir()] == [("empty.jsonl", "")]
