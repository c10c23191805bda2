"""`smart-router try`, as a person runs it."""

import json
import os
import pty
import signal
import subprocess
import sys
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

import pytest

from smart_router.proxy.upstreams import BUILT_IN
from smart_router.storage.history import day_prefix
from smart_router_operator.history.readers import read_catalog, read_history
from smart_router_operator.trial.folder import KEYS
from smart_router_operator.trial.sidecar import fetch_embedder
from tests.clients.running import CLAUDE_CODE, HERE, environment
from tests.proxy.wire import Reply
from tests.support import cli
from tests.support.installs import build_wheel, install
from tests.support.sidecar import PATIENCE_SECONDS, eventually

TRY = (sys.executable, "-P", "-m", "smart_router_operator", "try")
AGENT = (sys.executable, str(HERE / "agents/on_plain_http.py"))
GATEWAY = "https://gateway.example/v1"
CALL = Reply(calls=[("find_order", {"id": "7"})])


@pytest.fixture(scope="module", autouse=True)
def _embedding_model():
    fetch_embedder(print)  # the processes below cannot reach its host


@pytest.fixture
def options(providers, tmp_path):
    """For a process in an empty folder, whose calls to the providers' hosts stay on loopback."""
    providers.heard.clear()
    providers.script.clear()
    return {"cwd": tmp_path, "env": environment(providers, tmp_path), "text": True}


def tried(options, *words, given="", program=TRY):
    argv = [*program, *words]
    return subprocess.run(
        argv, input=given, capture_output=True, timeout=PATIENCE_SECONDS, **options
    )


def sessions(folder):
    return read_history([folder / "smart-router-try"])


def test_from_pip_install_one_command_reports_on_an_agent_in_python_and_one_in_node(
    options, providers, tmp_path, tmp_path_factory
):
    place = tmp_path_factory.mktemp("install")
    installed = install(f"{build_wheel(place)}[operator]", place / "venv") / "smart-router", "try"
    out = tmp_path / "smart-router-try"
    agents = {
        "openai": (sys.executable, HERE / "agents/on_pydantic_ai.py", "openai:gpt-5.4"),
        "anthropic": ("node", HERE / "agents/on_vercel.js", "claude-sonnet-4-6"),
    }
    for runs, (api, agent) in enumerate(agents.items(), start=1):
        providers.script[:] = [CALL]
        done = tried(options, api, "--", *agent, program=installed)
        assert (done.returncode, json.loads(done.stdout)["text"]) == (0, "Done."), done.stderr
        assert done.stderr.startswith(f"Calls for {api} go to {BUILT_IN[api]} ")
        assert done.stderr.endswith("Report: smart-router-try/report.html\n")
        assert json.loads((out / "report.json").read_text())["estimate"]["sessions"] == runs
    assert "find_order" in (out / "report.html").read_text(encoding="utf-8")
    assert [tool.name for tool in read_catalog(out / "tools.json")] == ["find_order"]
    assert [(each.reason, each.opening, each.needed) for each in sessions(tmp_path)] == [
        ("shadow", "Where is order 7?", {"find_order"})
    ] * 2


def test_a_step_is_rehearsed_though_the_command_ends_at_once(options, providers, tmp_path):
    providers.script[:] = [Reply(calls=[("water_plant_39", {})])]
    spent = tmp_path / "smart-router-try/history" / day_prefix(KEYS.budget, datetime.now(UTC))
    spent.mkdir(parents=True)
    for share in range(100):  # as earlier runs leave them
        (spent / f"{share:04}").touch()
    done = tried(options, "openai", "--rehearse-usd=1", "--top-up=lean", "--", *AGENT, "many")
    assert (done.returncode, done.stdout) == (0, "None \n"), done.stderr
    (session,) = sessions(tmp_path)
    assert len(session.rehearsals) == 1
    assert ["find_tools" in each.declared for each in providers.prompts].count(True) == 1


def test_an_address_in_dotenv_stays_the_upstream_and_the_streams_are_the_commands(
    options, providers, tmp_path
):
    (tmp_path / ".env").write_text(f"OPENAI_BASE_URL={GATEWAY}\n")
    done = tried(options, "openai", "--active", "--", *AGENT, "--help", given="from stdin")
    assert (done.returncode, done.stdout) == (0, "Done. from stdin\n"), done.stderr
    assert f"go to {GATEWAY} (from OPENAI_BASE_URL in .env)" in done.stderr
    assert [each.headers["Host"] for each in providers.heard] == ["gateway.example"]
    assert [each.arm for each in sessions(tmp_path)] == ["routed"]


def test_a_command_that_makes_no_call_is_told_why_and_keeps_its_exit_code(options):
    done = tried(options, "openai", "--", "sh", "-c", "exit 5")
    assert done.returncode == 5
    assert "No call came through the proxy. The command ended with status 5" in done.stderr


def test_claude_code_is_told_that_its_own_tool_search_is_not_recorded(options):
    done = tried(options, "anthropic", "--", "node", CLAUDE_CODE, "--print", "Hello")
    assert (done.returncode, done.stdout) == (0, "Done.\n"), done.stderr
    assert "already uses the provider's tool search" in done.stderr.splitlines()[-1]


def test_ctrl_c_on_a_terminal_arrives_once_and_the_open_turn_is_kept(options, providers, tmp_path):
    providers.script[:] = [CALL, CALL]
    keyboard, terminal = pty.openpty()
    with subprocess.Popen(
        [*TRY, "openai", "--", *AGENT, "wait"],
        stdin=terminal,
        stdout=subprocess.PIPE,
        start_new_session=True,
        preexec_fn=lambda: os.close(os.open(os.ttyname(0), os.O_RDWR)),  # which adopts it
        **options,
    ) as process:
        assert process.stdout.readline() == "waiting, on a terminal: True\n"
        os.write(keyboard, b"\x03")
        assert (process.stdout.read(), process.wait()) == ("interrupts: 1\n", 3)
    os.close(keyboard)
    os.close(terminal)
    assert {name for each in sessions(tmp_path) for name in each.needed} == {"find_order"}


def test_a_signal_for_us_alone_is_passed_on(options, tmp_path):
    argv = [*TRY, "openai", "--", *AGENT, "wait"]
    with subprocess.Popen(argv, stdout=subprocess.PIPE, **options) as process:
        process.stdout.readline()
        process.terminate()
        assert process.wait(PATIENCE_SECONDS) == 128 + signal.SIGTERM
    assert len(sessions(tmp_path)) == 1


def test_the_sidecar_ends_and_keeps_the_history_when_we_are_killed(options, tmp_path):
    def processes():
        for file in Path("/proc").glob("*/cmdline"):
            with suppress(OSError):
                if f"--store={tmp_path}" in file.read_text(errors="replace"):
                    yield file

    argv = [*TRY, "openai", "--", *AGENT, "wait"]
    with subprocess.Popen(argv, stdout=subprocess.PIPE, start_new_session=True, **options) as ours:
        ours.stdout.readline()
        assert any(processes())
        os.killpg(ours.pid, signal.SIGKILL)
    eventually(lambda: not any(processes()), "the sidecar to end")
    assert len(sessions(tmp_path)) == 1


def test_a_setting_that_the_sidecar_refuses_keeps_the_command_from_running(options):
    done = tried(options, "openai", "--history-text", "most", "--", "echo", "ran")
    assert (done.returncode != 0, done.stdout) == (True, "")
    assert done.stderr.startswith("error: --history-text")


@pytest.mark.parametrize(
    ("words", "code", "said"),
    [
        ("openai python agent.py", 2, "put your command after --"),
        ("openai --", 2, "put your command after --"),
        ("-- true", 2, "name the API"),
        ("opnai -- true", 2, "must be openai, anthropic, gemini or NAME=URL"),
        ("openai=localhost:8000 -- true", 2, "http:// or https://"),
        ("openai=https://me:secret@gateway.example -- true", 2, "not a plain"),
        ("openai --active --rehearse-usd 1 -- true", 2, "leave out --active"),
        ("openai --out . -- true", 2, "tools.json is not from an earlier `try`"),
        ("openai --out tools.json -- true", 2, "is a file"),
        ("openai -- no-such-program", 127, "no-such-program is not a command"),
    ],
)
def test_a_mistake_is_named_and_nothing_is_written(words, code, said, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "tools.json").write_text("mine")
    result = cli.run("try", *words.split())
    assert (result.code, said in result.err, "secret" in result.err) == (code, True, False)
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [
        ("tools.json", "mine")
    ]
