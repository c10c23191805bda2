"""The whole loop: one run of `smart-router demo --json`, from an installed wheel."""

import json
import re

import pytest

from smart_router_operator.cli.demo import narrate
from smart_router_operator.demo.chapters import Chapter
from tests.support.demo import demo_process
from tests.support.installs import build_wheel, install


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("story")


@pytest.fixture(scope="module")
def story(folder):
    scripts = install(f"{build_wheel(folder)}[all]", folder / "venv")
    # The user's own settings, which the demo must ignore. The address is a closed loopback port.
    own = {
        "GEMINI_API_KEY": "fake",
        "GOOGLE_GEMINI_BASE_URL": "http://127.0.0.1:1",
        "SMART_ROUTER_MODE": "off",
    }
    with demo_process(
        [scripts / "smart-router", "demo", "--json", "--out", folder / "out"],
        folder / "empty",
        **own,
    ) as process:
        out, err = process.communicate()
    assert (process.returncode, err) == (0, "")
    report = json.loads(out)
    assert "simulated" in report["simulated"]
    return {chapter["step"]: chapter for chapter in report["chapters"]}


def complete_share(arm):
    return arm["complete"] / arm["sessions"]


def test_a_rehearsal_catches_a_model_that_never_asks_before_any_session_is_routed(story):
    verdict = story["rehearsal"]["watchdog"]
    (model,) = verdict["rehearsal"]["models"]

    assert next(iter(story)) == "rehearsal"
    assert verdict["verdict"] != "pass"
    assert model["harm"] in verdict["message"]
    assert (model["asked"]["value"], model["sameToolsUnchanged"]["value"]) == (0, 1)


def test_shadow_changes_nothing_and_gives_enough_to_train_on(story):
    (recorded,) = story["shadow"]["arms"].values()
    control = story["active"]["arms"]["holdout"]

    assert complete_share(recorded) == 1
    assert recorded["declarationsPerRequest"] == pytest.approx(
        control["declarationsPerRequest"], rel=0.1
    )
    assert story["train"]["attempts"][story["train"]["live"]]["outcome"] == "passed"
    assert story["train"]["live"] != story["shadow"]["live"]


def test_active_saves_and_the_watchdog_measures_what_the_model_billed(story):
    routed, control = (story["active"]["arms"][arm] for arm in ("routed", "holdout"))
    verdict = story["active"]["watchdog"]
    billed = routed["dollarsPerThousandSessions"] / control["dollarsPerThousandSessions"] - 1

    assert routed["declarationsPerRequest"] < 0.75 * control["declarationsPerRequest"]
    assert complete_share(routed) >= 0.95
    assert verdict["routedSessions"] == routed["sessions"]
    assert verdict["controlSessions"] == control["sessions"]
    assert verdict["costInterval"][1] < 0
    assert verdict["costChange"] == pytest.approx(billed, abs=0.05)


def test_the_shift_leaves_routed_sessions_whole(story):
    routed, control = (story["shift"]["arms"][arm] for arm in ("routed", "holdout"))

    assert complete_share(routed) == complete_share(control) == 1
    assert routed["dispatched"] > routed["sessions"]
    assert routed["asked"] < routed["dispatched"] / 2  # most tools came unasked
    assert control["dispatched"] == 0
    assert story["shift"]["live"] == story["train"]["live"]


def test_a_model_that_ignores_hand_overs_is_hurt_and_the_router_is_withdrawn(story):
    harm = story["harm"]

    assert complete_share(harm["arms"]["routed"]) < 0.8
    assert complete_share(harm["arms"]["holdout"]) == 1
    assert harm["watchdog"]["verdict"] == "fail"
    assert harm["watchdog"]["generation"] == story["train"]["live"]
    assert harm["live"] is None


def test_a_successor_goes_live_and_serves_the_shifted_traffic(story):
    routed, control = (story["recovered"]["arms"][arm] for arm in ("routed", "holdout"))

    assert story["retrain"]["live"] not in (None, story["train"]["live"])
    assert complete_share(routed) >= 0.9
    assert routed["declarationsPerRequest"] < control["declarationsPerRequest"]


def test_people_see_both_arms_side_by_side(story, capsys):
    narrate(map(Chapter.model_validate, story.values()))
    out = " ".join(capsys.readouterr().out.split())

    for step in ("active", "shift", "harm", "recovered"):
        arms = (story[step]["arms"][arm] for arm in ("routed", "holdout"))
        counts = " ".join(f"{arm['complete']} of {arm['sessions']}" for arm in arms)
        assert f"routed full list sessions with every tool they needed {counts}" in out
    assert "Asked for an absent tool in 0%" in out
    assert re.search(
        r"is Live.*was handed.*later needed.*is withdrawn.*is Live.*cut the simulated bill", out
    )


def test_it_ends_with_a_report_that_agrees_with_the_watchdog(story, folder):
    report = json.loads((folder / "out/report.json").read_text())

    assert report["watchdog"]["costChange"] == story["shift"]["watchdog"]["costChange"]
    assert "a script stands in for the model" in (folder / "out/report.html").read_text()
