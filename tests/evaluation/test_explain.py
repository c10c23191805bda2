import pytest

from tests.support import shop
from tests.support.cli import run


def test_it_shows_the_ranking_the_evidence_the_costs_and_the_decision(artifact):
    result = run("explain", "please cancel my warranty", "--artifact", artifact, "--json").json
    best = result["ranking"][:2]
    assert {tool["name"] for tool in best} == {"find_warranty", "cancel_warranty"}
    assert {"similarity", "keywords", "upstream", "near_votes"} <= best[0]["evidence"].keys()
    cheapest = result["candidates"][0]
    assert cheapest["chosen"]
    assert cheapest["tools"] == len(result["tools"])
    assert cheapest["expectedCost"] == pytest.approx(
        cheapest["billedTokens"] + cheapest["miss"] * result["missCostTokens"]
    )


def test_with_a_catalogue_alone_it_says_why_a_greeting_is_not_pruned(tmp_path):
    result = run("explain", "hello", "--catalog", shop.write(tmp_path, count=0)[0])
    assert "Decision: not pruned (lowconf)" in result.out


def test_it_needs_tools_from_somewhere():
    result = run("explain", "hello")
    assert (result.code, result.err) == (2, "error: give --artifact, --catalog or both\n")


def test_over_the_limit_it_names_the_widest_set_that_is_sent(artifact):
    command = (
        "explain",
        "hello",
        "--artifact",
        artifact,
        "--max-declarations",
        5,
        "--top-up",
        "none",
    )
    command += ("--no-recovery",)
    sent = run(*command, "--json").json["tools"]
    decision = run(*command).out.partition("Decision: ")[2]
    assert len(sent) == 5
    assert ", ".join(sent) in decision
    assert "not pruned" not in decision
