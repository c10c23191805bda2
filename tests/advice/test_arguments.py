"""Reach, the arguments file and check-arguments."""

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from smart_router.protocol import Call, Session, Turn
from smart_router_operator.qualify.arguments import (
    check_arguments,
    list_arguments,
    measure_reach,
    read_markings,
    render_markings,
)
from tests.advice.samples import catalog_text, history_text, session, tool
from tests.support.cli import run

TOOLS = [
    tool("list_shops"),
    tool("find_orders", "email", returns=["order_id"]),
    tool("get_order", "order_id"),
    tool("cancel_order", "order_id", "reason"),
    tool("refund", "order_id", "amount"),
]
MARKS = {"order_id": "supplied", "email": "held"}
CLEAN = "version: 1\narguments:\n  order_id: supplied\n  email: held\n  reason:\n"


def test_unmarked_arguments_give_bounds():
    reach = measure_reach(TOOLS, {})
    assert (reach.lower, reach.guess, reach.upper, reach.exact) == (0.2, 0.4, 1, None)
    assert reach.unmarked == ["order_id", "email", "amount", "reason"]


def test_the_share_is_exact_once_the_deciding_arguments_are_marked():
    assert measure_reach(TOOLS, {"order_id": "supplied"}).unmarked == ["email"]
    assert measure_reach(TOOLS, MARKS).exact == 0.4
    assert measure_reach(TOOLS, MARKS | {"get_order.order_id": "held"}).exact == 0.6


@given(st.lists(st.sampled_from(["held", "supplied"]), min_size=4, max_size=4), st.integers(0, 4))
def test_the_exact_share_lies_within_the_bounds(words, marked):
    marks = list(zip(["order_id", "email", "amount", "reason"], words, strict=True))
    bounds = measure_reach(TOOLS, dict(marks[:marked]))
    assert bounds.lower <= measure_reach(TOOLS, dict(marks)).exact <= bounds.upper


def test_writing_marking_and_writing_again(project):
    project("tools.json", catalog_text(TOOLS))
    qualify = ["qualify", "--catalog", "tools.json"]
    file = project("arguments.yaml", "")
    assert "between 20% and 100%" in run(*qualify, "--write-arguments", file).out
    assert "returned by find_orders" in file.read_text()

    text = file.read_text().replace("  order_id: ", "  order_id: supplied", 1)
    file.write_text(text.replace("  email: ", "  email: held", 1) + "  emial: held\n")
    result = run(*qualify, "--arguments", file)
    assert "can reach 40% of the 5 tools" in result.out
    assert "required by no tool: emial" in result.err

    run(*qualify, "--write-arguments", file)
    assert read_markings(file) == MARKS | {"emial": "held"}


def test_an_unrelated_file_is_not_written_over(project):
    catalog = project("tools.json", catalog_text(TOOLS))
    assert run("qualify", "--catalog", catalog, "--write-arguments", catalog).code == 2
    assert catalog.read_text() == catalog_text(TOOLS)


@pytest.mark.parametrize("name", ["on", "No", "null", "1", "a: b", "a #b", "größe", "x\ny", "$top"])
def test_any_name_survives_the_file(tmp_path, name):
    text = render_markings(list_arguments([tool(name, name)]), {name: "held"})
    (tmp_path / "a.yaml").write_text(text, encoding="utf-8")
    assert read_markings(tmp_path / "a.yaml") == {name: "held"}
    assert yaml.safe_load(text)["arguments"] == {name: "held"}


@pytest.mark.parametrize(
    "text",
    [
        pytest.param("\ufeff" + CLEAN.replace("\n", "\r\n"), id="BOM and CRLF"),
        pytest.param(CLEAN.replace("\n", "\n\n") + "owner: me\n", id="blank lines, extra keys"),
        pytest.param(CLEAN.replace("  ", "\t").replace(": ", ":\t"), id="tabs"),
        pytest.param(CLEAN.replace(" ", "\xa0"), id="no-break spaces"),
        pytest.param(CLEAN.replace("held", "'Held' ").replace("supplied", "SUPPLIED"), id="case"),
        pytest.param(CLEAN.replace("held", "held# theirs"), id="a comment that touches"),
        pytest.param("arguments:\n  order_id: supplied\nemail: held", id="lost indentation"),
        pytest.param(CLEAN + "  email: held\n  email:\n", id="a repeat that agrees"),
        pytest.param('{"arguments": {"order_id": "supplied", "email": "held"}}', id="JSON"),
    ],
)
def test_a_file_as_people_edit_it(tmp_path, text):
    (tmp_path / "a.yaml").write_bytes(text.encode())
    assert read_markings(tmp_path / "a.yaml") == MARKS


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN.replace("held", "hold").encode(), "a.yaml:4: mark email `held` or `supplied`"),
        (CLEAN.replace(": held", ":held").encode(), "a.yaml:4: "),
        (CLEAN.replace("  email", "    email").encode(), "a.yaml:4: "),
        (CLEAN.encode() + b"  email: supplied", "a.yaml:6: email is marked both"),
        (CLEAN.replace("1", "2").encode(), "a.yaml:1: this release reads version 1"),
        (CLEAN.encode("utf-16"), "a.yaml: not UTF-8"),
        (b"", "a.yaml: no `arguments:` key"),
    ],
    ids=["a typo", "no space", "indented", "both marks", "a later version", "UTF-16", "empty"],
)
def test_a_broken_file_is_named_with_its_line(project, content, message):
    project("tools.json", catalog_text(TOOLS))
    project("a.yaml", "").write_bytes(content)
    result = run("qualify", "--catalog", "tools.json", "--arguments", "a.yaml")
    assert (result.code, result.out) == (2, "")
    assert message in result.err


def test_check_arguments_lists_disagreements_and_changes_nothing(project):
    order = ("get_order", {"order_id": "A17"})
    sessions = [
        session("typed", "Where is order a17?", order),
        session("invented", "Where is order A170?", order),
        session("fetched", "I am a@b.c", ("find_orders", {"email": "a@b.c"}), order),
        session("unmarked", "Any shops?", "list_shops"),
        session("idle", "Hello"),
    ]
    project("history.jsonl", history_text(sessions))
    file = project("a.yaml", CLEAN)
    command = ["check-arguments", "--arguments", file, "--history", "history.jsonl"]
    assert run(*command, "--json").json == {
        "firstCalls": 4,
        "compared": 3,
        "disagreeing": 2,
        "disagreements": [
            {
                "argument": "order_id",
                "sessions": 2,
                "typedByUser": 1,
                "tools": ["get_order"],
                "examples": ["typed", "invented"],
            }
        ],
    }
    assert "order_id 2 1 get_order typed" in " ".join(run(*command).out.split())
    assert file.read_text() == CLEAN


def test_recorded_history_has_no_values_so_it_needs_the_catalogue(project):
    project("history.jsonl", history_text([session(1, "Where is it?", "get_order")]))
    project("tools.json", catalog_text(TOOLS))
    project("a.yaml", CLEAN)
    command = ["check-arguments", "--arguments", "a.yaml", "--history", "history.jsonl", "--json"]
    assert "Add --catalog" in run(*command).err
    assert run(*command, "--catalog", "tools.json").json["disagreeing"] == 1


def test_only_the_first_agent_to_call_a_tool_counts():
    back_again = Session(
        id="returned",
        turns=[Turn(user="My bill"), Turn(user="And my order?", calls=[Call(name="get_order")])],
    )
    sessions = [
        session("fetched", "I am a@b.c", "find_orders"),
        session("fetched", "Refund it", "refund", agent="billing"),
        session("child", "Look up A17", "get_order", root="fetched"),
        back_again,
        session("returned", "My bill", "find_orders", agent="billing"),
        session("handed", "Refund A17", "transfer_to_agent"),
        session("handed", "Refund A17", "refund", agent="billing"),
    ]
    check = check_arguments(sessions, MARKS, TOOLS)
    assert check.first_calls == 3
    assert [each.examples for each in check.disagreements] == [["handed"]]


def test_the_example_is_filled_in(example):
    flags = ["--catalog", example / "tools.json", "--arguments", example / "arguments.yaml"]
    result = run("qualify", *flags, "--json")
    assert 0 < result.json["reach"]["exact"] < 1
    assert result.err == ""
