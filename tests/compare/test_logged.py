"""`compare --history`, with a real sidecar and a stand-in provider that has known habits."""

import asyncio
import json
import re
import sys
from collections import Counter
from contextlib import contextmanager, nullcontext
from types import SimpleNamespace

import pytest

from smart_router.protocol import Need
from smart_router_operator.compare.logged import screen, steps, upstream
from tests.proxy import agents
from tests.proxy.agents import KEY, NAMES, SCHEMA, specs_of
from tests.proxy.servers import Fails, Provider, serving, wants
from tests.proxy.wire import Reply
from tests.scenarios.router import Router
from tests.support import shop
from tests.support.cli import run
from tests.support.speed import no_public_certificates  # noqa: F401

WISH = re.compile(r"wish:(\w+)")


def asks(prompt):
    return wants(WISH.findall(prompt.text)[-1])(prompt)


def never_asks(prompt):
    reply = asks(prompt)
    return Reply("Sorry, I cannot.") if reply.calls[0][0] == "find_tools" else reply


@contextmanager
def model_that(habit):
    model = Provider()
    model.will(*[habit] * 1000)
    with serving(model) as port:
        model.url = f"http://127.0.0.1:{port}"
        yield model


@pytest.fixture(autouse=True)
def environment(monkeypatch, tmp_path):
    for name in ("OPENAI", "ANTHROPIC", "GOOGLE"):
        monkeypatch.setenv(f"{name}_API_KEY", f"{KEY}-{name}")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "*")
    for heavy in ("pandas", "rouge_score"):
        monkeypatch.setitem(sys.modules, heavy, None)


@pytest.fixture
def router(monkeypatch):
    """In place of the real sidecar, which takes seconds to start."""
    router = Router()
    router.state["mode"] = "shadow"
    with serving(router) as port:
        sidecar = SimpleNamespace(url=f"http://127.0.0.1:{port}")
        monkeypatch.setattr(screen, "running", lambda *_: nullcontext(sidecar))
        yield router


def saved_run(number, tool, words="", model="gpt-4.1"):
    function = {"name": tool, "arguments": '{"id": "7"}'}
    call = {"id": f"call_{number}", "type": "function", "function": function}
    messages = [
        {"role": "user", "content": f"{words} wish:{tool} number {number}"},
        {"role": "assistant", "content": None, "tool_calls": [call]},
    ]
    return {"id": f"run-{number}", "model": model, "messages": messages}


def write(folder, runs):
    (folder / "runs.jsonl").write_text("".join(f"{json.dumps(each)}\n" for each in runs))
    tools = [spec | {"parameters": SCHEMA} for spec in specs_of(NAMES)]
    (folder / "tools.json").write_text(json.dumps(tools))
    return "compare", "--history", folder / "runs.jsonl", "--catalog", folder / "tools.json"


@pytest.fixture
def command(tmp_path, router):
    return write(tmp_path, [saved_run(n, NAMES[-(n % 2)]) for n in range(30)])


def test_a_model_that_never_asks_is_harm_and_its_steps_are_listed(command):
    with model_that(never_asks) as model:
        result = run(*command, "--upstream", model.url, "--yes")
    assert result.code == 1
    assert "Rehearsing: 50% done" in result.err
    assert "for an absent tool in 0% (0% to 20%) of 15 steps" in result.out
    assert re.search(r"Never prune +track_parcel", result.out)
    listed = re.findall(r"run-(\d+), step 1: track_parcel became no call", result.out)
    assert sorted(map(int, listed)) == list(range(1, 30, 2))


def test_a_model_that_asks_passes_and_the_stated_cost_was_near(command):
    with model_that(asks) as model:
        result = run(*command, "--upstream", model.url, "--yes", "--json")
    assert (result.code, result.json["changed"], result.json["steps"]) == (0, [], 30)
    assert result.json["models"][0]["askedAndCalled"]["value"] == 1
    stated = float(re.search(r"about \$([\d.]+\d)", result.err)[1])
    assert stated == pytest.approx(result.json["usd"], rel=0.5)


@pytest.mark.parametrize(("most", "cleared"), [(3, False), (30, True)])
def test_a_few_steps_do_not_clear_a_model(command, most, cleared):
    with model_that(asks) as model:
        result = run(*command, "--upstream", model.url, "--yes", "--steps", most)
    assert (result.code, "No harm was seen" in result.out) == (0, cleared)
    assert ("Too few steps to tell" in result.out) != cleared


@pytest.mark.parametrize(("answer", "code"), [(None, 2), (False, 2), (True, 0)])
def test_it_asks_before_it_spends(command, monkeypatch, answer, code):
    monkeypatch.setattr(sys, "stdin", SimpleNamespace(isatty=lambda: answer is not None))
    monkeypatch.setattr("typer.confirm", lambda *_, **__: answer)
    with model_that(asks) as model:
        result = run(*command, "--upstream", model.url, "--steps", 2)
    assert re.search(r"To rehearse 2 steps on \S+ will cost about \$", result.err)
    assert (result.code, bool(model.heard)) == (code, bool(answer))


def test_it_resumes_and_a_whole_run_leaves_nothing_behind(command, tmp_path):
    with model_that(asks) as model:
        model.script.insert(40, Fails(401, f"Wrong key: {KEY}-OPENAI"))
        stopped = run(*command, "--upstream", model.url, "--yes")
        (journal,) = (tmp_path / "cache").rglob("*.jsonl")
        journal.write_text(journal.read_text() + '\n{"rehearsal": {"id')
        resumed = run(*command, "--upstream", model.url, "--yes", "--json")

    assert stopped.code == 2
    assert "401" in stopped.err
    assert "OPENAI_API_KEY" in stopped.err
    assert KEY not in stopped.err
    assert re.search(r"An earlier run has done 1\d of them", resumed.err)
    assert resumed.json["steps"] == 30
    assert len(model.heard) <= 75 + 4 * 3  # only those that were under way are sent again
    assert not journal.exists()


def test_it_waits_out_a_rate_limit(command, monkeypatch):
    monkeypatch.setattr(upstream, "_FIRST_PAUSE_SECONDS", 0.001)
    with model_that(asks) as model:
        model.script[:0] = [429, 503]
        result = run(*command, "--upstream", model.url, "--yes", "--json", "--steps", 2)
    assert (result.json["steps"], result.json["unanswered"]) == (2, 0)


def test_it_stops_early_if_every_request_is_refused(command):
    with model_that(Fails(400, "No such model.")) as model:
        result = run(*command, "--upstream", model.url, "--yes")
    assert (result.code, "No such model." in result.err) == (2, True)
    assert len(model.heard) < 15


@pytest.mark.parametrize(
    ("agent", "name", "key"),
    [
        (agents.ChatAgent, "gpt-5.4", "OPENAI"),
        (agents.ResponsesAgent, "gpt-5.4", "OPENAI"),
        (agents.MessagesAgent, "claude-sonnet-4-5", "ANTHROPIC"),
        (agents.GeminiAgent, "gemini-3.5-flash", "GOOGLE"),
    ],
)
@pytest.mark.parametrize("has_tools", [True, False])
def test_whole_requests_are_sent_in_their_own_api(tmp_path, router, agent, name, key, has_tools):
    with model_that(asks) as model:
        logged = agent(model.url, model=name)
        logged.enders = NAMES
        logged.say("wish:track_parcel")
        (real,) = model.heard
        request = {k: v for k, v in real.body.items() if has_tools or k != "tools"}
        command = write(tmp_path, [{"request": request, "response": real.whole}])
        result = run(*command, "--upstream", f"{model.url}/v1", "--model", name, "--yes", "--json")

    assert result.json["models"][0]["askedAndCalled"]["value"] == 1
    assert model.prompts[1].declared == real.prompt.declared
    assert {each.path for each in model.heard} == {real.path}
    assert all(f"{KEY}-{key}" in repr(each.headers) for each in model.heard[1:])


def test_what_is_left_out_is_said(tmp_path, router):
    hosted = [{"type": "function", "function": {"name": "a"}}, {"type": "web_search"}]
    runs = [saved_run(1, "find_order", model="our-own"), saved_run(2, "a") | {"tools": hosted}]
    with model_that(asks) as model:
        result = run(*write(tmp_path, runs), "--upstream", model.url, "--yes")
    assert (result.code, model.heard) == (2, [])
    assert "are for our-own, whose price is unknown" in result.err
    assert "have a tool that the provider runs" in result.err


@pytest.mark.parametrize(
    "flags", [(), ("--history", "x"), ("--history", "x", "--upstream", "y", "--app", "a:b")]
)
def test_one_form_must_be_given(flags):
    result = run("compare", *flags)
    assert (result.code, "either --history and --upstream" in result.err) == (2, True)


def test_a_draw_favours_rare_steps_and_its_weights_make_up_for_it(monkeypatch):
    needs = [Need.ABSENT if n % 25 == 0 else Need.DECLARED for n in range(5000)]

    async def logged(*_):
        for need in needs:
            exchange = SimpleNamespace(text="", calls=())
            yield steps.LoggedStep(exchange, 1, SimpleNamespace(need=lambda _, need=need: need))

    monkeypatch.setattr(steps, "_steps", logged)
    drawn, stood_for = asyncio.run(steps.draw([], None, {}, 400)).steps, Counter()
    for step in drawn:
        stood_for[step.scene.need(None)] += step.weight
    assert len(drawn) == 400
    assert sum(step.scene.need(None) is Need.ABSENT for step in drawn) > 80
    assert stood_for == pytest.approx(Counter(needs), rel=0.2)


def test_with_the_real_sidecar(tmp_path):
    runs = [saved_run(n, "export_review", "please cancel my order") for n in range(3)]
    command = write(tmp_path, runs)
    shop.write(tmp_path, count=1)
    with model_that(asks) as model:
        result = run(*command, "--upstream", model.url, "--top-up", "lean", "--yes", "--json")
    (figures,) = result.json["models"]
    assert (result.code, figures["sameTools"]["value"]) == (0, 1)
    assert figures["tokens"]["value"] < figures["tokensUnchanged"]["value"] / 2
