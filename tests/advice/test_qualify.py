import json

import pytest

from smart_router_operator.qualify import screen
from smart_router_operator.qualify.payoff import Declared, Verdict, qualify
from smart_router_operator.qualify.worth import conclude
from tests.advice.samples import catalog_text, sized_tools
from tests.support.cli import run


def judge(tools, instruction=200, history=0, model="gemini-2.5-flash", menu=None, name="a"):
    return qualify(Declared(name, sized_tools(tools), instruction, model), history, menu)


def test_the_arithmetic():
    result = judge(100, instruction=1000, history=500)
    assert (result.full.prefix, result.full.prompt) == (11_000, 11_500)
    assert (result.pruned.tools, result.pruned.prefix, result.pruned.prompt) == (25, 3746, 4246)
    assert result.pruned.own_tools == 246
    assert (result.full.first_call, result.full.later_call) == (1100 + 150, 1150 + 150)
    assert (result.pruned.first_call, result.pruned.later_call) == (375 + 150, 425 + 150)
    assert result.saving == pytest.approx(1 - 575 / 1300)
    assert (result.verdict, result.warnings) == (Verdict.GO, [])


@pytest.mark.parametrize(
    ("case", "verdict"),
    [
        pytest.param({"tools": 40}, "TRAP", id="the prompt falls under the floor"),
        pytest.param({"tools": 40, "history": 669}, "TRAP", id="one token under the floor"),
        pytest.param({"tools": 40, "history": 670}, "GO", id="exactly at the floor"),
        pytest.param({"tools": 100, "model": "gemini-3.5-flash"}, "TRAP", id="a higher floor"),
        pytest.param({"tools": 400, "menu": 5}, "GO", id="uncached yet cheaper"),
        pytest.param({"tools": 30, "model": "gemini-3.5-flash"}, "GO", id="never cached"),
        pytest.param({"tools": 0}, "TOO_SMALL", id="no tools"),
        pytest.param({"tools": 10}, "TOO_SMALL", id="one menu holds them"),
        pytest.param({"tools": 15, "instruction": 3000}, "TOO_SMALL", id="few tokens"),
        pytest.param({"tools": 40, "history": 50_000}, "TOO_SMALL", id="a long conversation"),
        pytest.param({"tools": 512}, "GO", id="at Gemini's limit"),
        pytest.param({"tools": 513}, "OVER_LIMIT", id="over it"),
        pytest.param({"tools": 129, "model": "o3"}, "OVER_LIMIT", id="over OpenAI's"),
        pytest.param({"tools": 513, "model": "claude-sonnet-4-6"}, "GO", id="within Claude's"),
        pytest.param({"tools": 60, "model": "gemini-4-argon"}, "TRAP", id="a later model's floor"),
        pytest.param({"tools": 60, "model": "gemini-99"}, "TRAP", id="an unknown model's"),
        pytest.param({"tools": 60, "model": "ollama/qwen3"}, "GO", id="no floor when self-hosted"),
    ],
)
def test_verdicts(case, verdict):
    assert judge(**case).verdict == verdict


def test_a_trap_shows_the_rise_and_the_menu_that_avoids_it():
    result = judge(40)
    assert (result.full.later_call, result.pruned.later_call) == (570, 1528)
    assert "1,378 < 2,048" in result.reason
    assert "168% more" in result.reason
    assert result.warnings == ["It takes 17 of the 40 tools to keep the prompt cached."]
    assert (judge(40, menu=16).verdict, judge(40, menu=17).verdict) == ("TRAP", "GO")


def test_a_prefix_under_the_floor_is_only_a_warning():
    result = qualify(Declared("a", sized_tools(40), 200, "gemini-2.5-flash"), 1000, model_calls=5)
    assert result.verdict == "GO"
    [warning] = result.warnings
    assert "open cold" in warning
    assert "call number 5" in warning  # 958 more at first, then 282 less a call


def test_a_go_never_loses_money_on_a_cold_opening():
    agent = {"tools": 60, "instruction": 1000, "history": 2000, "model": "gemini-4-argon"}

    filled, as_asked = judge(**agent), judge(**agent, menu=15)

    assert (filled.verdict, filled.pruned.prefix) == ("GO", 4277)
    assert filled.usd_per_1000_sessions == pytest.approx(4 * 2723 * 0.05 * 4 / 1000, rel=0.01)
    assert as_asked.verdict == "TRAP"
    assert as_asked.reason == "A session of 4 model calls would cost 74% more."


def test_a_go_that_rests_on_the_assumed_instruction_says_so():
    result = judge(40, instruction=None)
    assert (result.verdict, result.full.instruction) == ("GO", 2000)
    assert "Under 870 tokens" in result.warnings[0]


def test_one_agent_that_gains_is_enough():
    gains, trapped, small = judge(100, name="big"), judge(40), judge(3)
    verdict, advice = conclude([trapped, gains, small])
    assert verdict == "GO"
    assert "for big" in advice
    assert conclude([small, trapped])[0] == "TRAP"


def test_the_command_advises_against_a_trap(project):
    project("tools.json", catalog_text(sized_tools(40)))
    flags = ["--catalog", "tools.json", "--model", "gemini-3.5-flash", "--history-tokens", 100]
    result = run("qualify", *flags)
    assert result.code == 0
    assert "TRAP. Do not install it" in result.out
    assert "= prompt 6,100 3,278" in " ".join(result.out.split())
    assert "\x1b" not in result.out
    assert run("qualify", *flags, "--instruction-tokens", 3500, "--json").json["verdict"] == "GO"


@pytest.mark.parametrize("flags", [[], ["--app", "a:b", "--catalog", "c"]], ids=["none", "both"])
def test_it_takes_exactly_one_source(flags):
    result = run("qualify", *flags)
    assert result.code == 2
    assert "either --app" in result.err


@pytest.fixture
def command(project):
    project("tools.json", catalog_text(sized_tools(100)))
    return lambda *flags: run("qualify", "--catalog", "tools.json", *flags)


def test_dollars_a_month_after_the_sidecars(command):
    flags = ["--model", "gemini-3.5-flash", "--sessions-per-day", 10_000, "--pods", 3]

    result = command(*flags, "--json").json

    # Four calls, each without 7,250 cached tokens at $0.15 a million.
    assert (result["usdPer1000Sessions"], result["usdPerMonth"]) == (4.35, 1305)
    assert (result["sidecarUsdPerMonth"], result["netUsdPerMonth"]) == (7.56, 1297.44)
    assert (result["verdict"], result["breakEvenSessionsPerDay"]) == ("GO", 58)
    out = command(*flags).out
    assert "$1,305 a month, or $1,297 after the sidecars" in out
    assert "smartrouter.dev/proxy" in out
    assert "Reach" not in out


def test_thin_traffic_is_not_worth_a_sidecar(command):
    flags = ["--model", "gemini-3.5-flash", "--sessions-per-day", 30]

    assert "TOO_SMALL. It is not worth running at this traffic" in command(*flags).out
    assert "topUp: lean" in command(*flags, "--usd-per-pod", 1).out


def test_an_unknown_model_is_said_to_be_so_until_it_has_a_price(command, project):
    project("prices.yaml", "acme: {input: 3, output: 9, cachedRatio: 0.1, cacheFloor: 0}")

    priced = command("--model", "acme-1", "--pricing", "prices.yaml", "--json").json

    assert "acme-1 is an unknown model" in command("--model", "acme-1").out
    assert "No model is named" in command().out
    assert (priced["usdPer1000Sessions"], priced["agents"][0]["warnings"]) == (8.7, [])


def test_claude_without_cache_control_pays_in_full(command):
    def saved(flag):
        return command("--model", "claude-sonnet-4-6", flag, "--json").json["usdPer1000Sessions"]

    assert (saved("--cache-control"), saved("--no-cache-control")) == (8.712, 87.048)


def test_tool_search_stands_beside_us_where_the_model_has_it(command, project):
    [tight] = command("--model", "gpt-5.4", "--menu-tools", 10, "--json").json["agents"]
    wide = command("--model", "gpt-5.4", "--menu-tools", 60).out

    assert 0 < tight["toolSearch"]["sessionSaving"] < tight["sessionSaving"]
    assert not tight["toolSearch"]["isBetter"]
    assert "\n    tool search " in wide
    assert "tool search is the better choice for tools.json" in wide
    assert "tool search" not in command("--model", "gemini-3.5-flash").out


def test_chats_limit_on_tools_does_not_bind_a_responses_agent(project):
    def verdict(form, *flags):
        declared = [form(tool.model_dump(exclude_none=True)) for tool in sized_tools(200)]
        project("tools.json", json.dumps(declared))
        [agent] = run(
            "qualify", "--catalog", "tools.json", "--model", "gpt-5.4", *flags, "--json"
        ).json["agents"]
        return agent["verdict"], "--api responses" in agent["reason"]

    assert verdict(lambda tool: {"type": "function", "function": tool}) == ("OVER_LIMIT", False)
    assert verdict(lambda tool: {"type": "function", **tool}) == ("GO", False)
    assert verdict(dict) == ("OVER_LIMIT", True)
    assert verdict(dict, "--api", "responses") == ("GO", False)


def test_many_agents_lead_with_those_that_matter(capsys):
    idle = [judge(0, name=f"idle{number}") for number in range(21)]

    screen.print_agents([*idle, judge(100, name="big"), judge(400, name="bigger")])

    out = capsys.readouterr().out
    assert out.index("bigger: GO") < out.index("big: GO") < out.index("and 13 more: TOO_SMALL")
    assert "fit on one menu" not in out
