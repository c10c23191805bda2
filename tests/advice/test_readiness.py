from pathlib import Path

from smart_router_operator.qualify.readiness import assess
from smart_router_operator.training.agent import MIN_SESSIONS
from tests.advice.samples import catalog_text, history_text, session, sized_tools
from tests.support.cli import run

TOOLS = sized_tools(40)
NAMES = [tool.name for tool in TOOLS]
# Each tool is called by ten sessions in a row, so both halves see all of them.
EVEN = [session(n, "Do it", NAMES[n // 10]) for n in range(400)]


def test_the_figures_of_an_even_history():
    result = assess(TOOLS, [*EVEN, session("mute", "", NAMES[0]), session("idle", "Hello")])
    assert (result.ready, result.warnings) == (True, [])
    assert (result.openings.with_text, result.openings.sessions) == (401, 402)
    assert (result.coverage.sessions, result.coverage.tools_well_covered) == (400, 40)
    assert (result.tools_per_session.median, result.tools_per_session.fits_menu) == (1, 1)
    assert result.most_called.complete == 101 / 401
    assert result.most_called.tools_for_target == 40


def test_the_most_called_tools_are_scored_on_sessions_that_did_not_rank_them():
    one_each = [session(n, "Do it", NAMES[n]) for n in range(8)]
    assert assess(TOOLS, one_each).most_called.complete == 0


def test_it_says_when_a_fixed_list_for_each_agent_would_do():
    sessions = [session(n, "Go", NAMES[n // 20], agent=str(n // 200)) for n in range(400)]
    assert "a fixed list of the 10 most-called" in assess(TOOLS, sessions).warnings[-1]


def test_it_warns_of_sessions_wider_than_a_menu():
    result = assess(TOOLS, EVEN[:300] + [session(f"w{n}", "All", *NAMES[:12]) for n in range(100)])
    assert (result.tools_per_session.fits_menu, result.tools_per_session.most) == (0.75, 12)
    assert "over 10 tools" in result.warnings[-1]


def test_it_is_ready_from_the_trainers_minimum():
    assert assess(TOOLS, EVEN[:MIN_SESSIONS]).ready
    assert not assess(TOOLS, EVEN[: MIN_SESSIONS - 1]).ready


def test_it_counts_sessions_as_training_does():
    failed = [each.model_copy(update={"failed": True}) for each in EVEN[60:]]
    result = assess(TOOLS, EVEN[:60] + failed)
    assert result.openings.trainable == 60
    assert "the operator waits for 100 sessions" in result.warnings[0]


def test_history_without_text_names_the_setting():
    result = assess(TOOLS, [session(n, "", NAMES[0]) for n in range(400)])
    assert not result.ready
    assert "history.text: opening" in result.problems[0]


def test_a_catalogue_that_does_not_match_is_named(project):
    project("tools.json", catalog_text(TOOLS))
    calls = [session(n, "Do it", "transfer_to_agent", "other") for n in range(400)]
    project("history.jsonl", history_text(calls))
    result = run("readiness", "--catalog", "tools.json", "--history", "history.jsonl")
    assert "NOT READY. No session calls a tool of the catalogue. They call other." in result.out
    assert "no data" in result.out
    assert sorted(path.name for path in Path().iterdir()) == ["history.jsonl", "tools.json"]
