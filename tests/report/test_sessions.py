"""`smart-router sessions`"""

import pytest

from smart_router.protocol import Call, Step, Turn, Usage
from tests.report.recording import session, tried
from tests.support import cli

ASKING = Turn(
    user="And my coupon?\x1b[2J",
    calls=[Call(name="find_coupon"), Call(name="restore_coupon")],
    handed=["find_coupon"],
    found=["restore_coupon"],
    steps=[
        Step(calls=1, handed=["find_coupon"]),
        Step(calls=1, hidden=1, found=["restore_coupon"], lost_cache=["tool-order"]),
    ],
    usage=[Usage(prompt=n, cached=n - 100, output=10) for n in (1000, 2000, 3000)],
)
ROUTED = {"id": "routed", "reason": "routed", "pruned": True}


@pytest.fixture(autouse=True)
def _folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    parts = [
        session(1),
        session(2, "find_coupon"),
        session(3, **ROUTED, turns=[ASKING]),
        session(4, **ROUTED | {"reason": "withdrawn"}, turns=[Turn()], failed=True),
        session(5, id="helper", root="routed", agent="billing", menu=None, reason="small"),
        session(10, turns=[Turn(calls=[Call(name="find_order")], usage=[Usage(prompt=50)] * 2)]),
    ]
    tried(tmp_path / "smart-router-try", parts)


def told(*words):
    ran = cli.run("sessions", *words)
    assert ran.code == 0, ran.err
    return [" ".join(line.split()) for line in ran.out.splitlines()]


@pytest.mark.parametrize(
    ("flags", "ids"),
    [
        ("", ["session-10", "routed", "session-2", "session-1"]),
        ("--limit 1", ["session-10"]),
        ("--missed", ["routed", "session-2"]),
        ("--failed", ["routed"]),
    ],
)
def test_the_list_has_the_newest_first(flags, ids):
    assert [each["id"] for each in cli.run("sessions", *flags.split(), "--json").json] == ids
    assert [line.split()[0] for line in told(*flags.split())[1:-2]] == ids


def test_a_story_gives_each_step_its_calls_and_its_tokens():
    assert told("rou")[:14] == [
        "Session routed 2026-03-02 00:00",
        "Trouble Failed. Had to ask for a tool.",
        "Agent shop",
        "Arm Routed. The router chose a menu for its first message. The router was local-1.",
        "Menu It had a menu of 6 tools. find_order, cancel_order, update_order, export_order, "
        "dispute_order, restore_order",
        r'Turn 1 "And my coupon?\x1b[2J"',
        "Step 1 Was handed find_coupon. Called find_coupon.",
        "1,000 tokens in, 900 of them cached, billed as 190; 10 out; $0.0001",
        "Step 2 Asked for tools in 1 extra model call. Found restore_coupon. "
        "Called restore_coupon. Lost the cache: the tools change their order.",
        "5,000 tokens in, 4,800 of them cached, billed as 680; 20 out; $0.0003",
        "Turn 2 Its text was not recorded.",
        "Its router had been withdrawn. The turn failed, or was cut off. No reply was recorded.",
        "Agent billing",
        "Arm Routed. The agent has too few tools to prune. The router was local-1.",
    ]


def test_shadow_tells_what_would_have_happened():
    assert "Step 1 Called find_coupon. Would have lacked find_coupon." in told("session-2")


def test_a_first_runs_session_is_told_without_our_own_labels(tmp_path):
    ours = {"agent": "agent-1185982b", "generation": "day-zero", "top_up": "lean"}
    folder = tried(tmp_path / "first", [session(1, "find_coupon", **ours), session(2, **ours)])
    story = " ".join(told("session-1", "--history", folder))

    assert "Would have had to ask for find_coupon." in story
    assert not any(label in story for label in ("agent-1185982b", "day-zero"))
    assert '"Where is order 2?"' in told("--history", folder)[1]


def test_a_history_without_steps_gives_the_turns_total():
    assert told("session-10")[-3:-1] == [
        "Step 1 Called find_order.",
        "In all 100 tokens in, 0 of them cached, billed as 100; 0 out; $0.0000",
    ]


def test_a_whole_id_wins_over_a_longer_one_and_a_doubtful_one_is_refused():
    assert [each["id"] for each in cli.run("sessions", "session-1", "--json").json] == ["session-1"]
    assert "3 ids begin with 'session'" in cli.run("sessions", "session").err
    assert "no session's id begins with 'x'" in cli.run("sessions", "x").err
