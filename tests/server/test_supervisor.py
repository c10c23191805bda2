"""The server and the proxy as two children of one supervisor."""

import json
import os
import signal
import socket
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import httpx
import pytest

from smart_router.server import memory
from tests.support.sidecar import eventually

pytestmark = pytest.mark.skipif(not Path("/proc/self/task").exists(), reason="reads /proc")

COMMAND = [sys.executable, "-P", Path(__file__).with_name("children.py"), "sidecar", "--json"]


@contextmanager
def started(*argv, env=None):
    process = subprocess.Popen(
        list(map(str, argv)),
        env=os.environ | {"SMART_ROUTER_PORT": "0"} | (env or {}),
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )
    with process:
        try:
            yield process
        finally:
            process.kill()


def children(process):
    listed = Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text()
    return set(map(int, listed.split()))


def ask_proxy(port):
    with socket.create_connection(("127.0.0.1", port), timeout=60) as connection:
        return json.loads(connection.recv(4096))


def test_each_child_restarts_alone_and_the_proxy_stops_first(app, tmp_path):
    (tmp_path / "rollout").write_text(app.rollout().model_dump_json(exclude_unset=True))
    flags = ["--supervise", "--rollout", tmp_path / "rollout"]
    env = {
        "SMART_ROUTER_PROXY_PORT": "0",
        "SMART_ROUTER_UPSTREAM": "a=http://a, b=http://b,c=http://c",
        "SMART_ROUTER_SECRET": "",
    }
    with started(*COMMAND, *flags, env=env) as process:
        address = json.loads(process.stdout.readline())
        first = ask_proxy(address["proxyPort"])
        assert first["upstreams"] == ["a=http://a", "b=http://b", "c=http://c"]
        assert not first["numpy"]
        state = httpx.get(f"{address['url']}/v1/state", trust_env=False).json()
        assert state["proxyPort"] == address["proxyPort"]
        (server,) = children(process) - {first["pid"]}
        assert Path(f"/proc/{server}/oom_score_adj").read_text() == "1000\n"

        os.kill(first["pid"], signal.SIGKILL)
        eventually(lambda: first["pid"] not in children(process))
        second = ask_proxy(address["proxyPort"])  # it waits in the supervisor's socket
        assert children(process) == {server, second["pid"]}
        assert (len(first["secret"]), second["secret"]) == (64, first["secret"])

        os.kill(server, signal.SIGKILL)
        assert json.loads(process.stdout.readline()) == address
        assert ask_proxy(address["proxyPort"]) == second

        paths = ("/status", "/metrics", "/v1/state")
        seen = [httpx.get(address["url"] + path, trust_env=False).text for path in paths]
        process.terminate()
        assert first["secret"] not in "".join([*seen, *process.communicate()])
        assert process.returncode == 0
    assert [session.id for session in app.recorded()] == ["drained"]


def test_a_given_secret_is_kept_and_no_child_outlives_a_killed_supervisor(tmp_path):
    env = {"SMART_ROUTER_SECRET": "shared"}
    with started(*COMMAND, "--proxy-port", 0, "--rollout", tmp_path / "none", env=env) as process:
        port = json.loads(process.stdout.readline())["proxyPort"]
        assert (len(children(process)), ask_proxy(port)["secret"]) == (2, "shared")
        process.kill()
        process.communicate(timeout=60)  # ends once no process holds the pipes


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--proxy-port", "http"], "error: --proxy-port"),
        (["--proxy-port", "70000"], "error: --proxy-port"),
        (["--proxy-port", 0, "--upstream", "bad"], "NAME=URL"),
        (["--proxy-port", 0, "--mode", "on"], "error: --mode"),
    ],
)
def test_by_hand_a_bad_flag_of_either_child_ends_both(flags, message):
    with started(*COMMAND, *flags) as process:
        assert message in process.communicate(timeout=60)[1]
        assert process.returncode == 2


def test_a_taken_proxy_port_is_an_error_by_hand_and_is_waited_for_in_a_pod(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        flags = ["--proxy-port", port, "--rollout", tmp_path / "none"]
        with started(*COMMAND, *flags) as process:
            assert f"cannot listen on port {port}" in process.communicate(timeout=60)[1]
            assert process.returncode == 1
        with started(*COMMAND, *flags, "--supervise") as process:
            url = json.loads(process.stdout.readline())["url"]
            problem = lambda: httpx.get(f"{url}/status", trust_env=False).json()["proxyError"]  # noqa: E731
            assert f"cannot listen on port {port}" in problem()
            taken.close()
            eventually(lambda: problem() is None)
            assert ask_proxy(port)["pid"] in children(process)


_GROWING = """
import logging, os, time
from smart_router.server.process.supervisor import Child, Supervisor

class Steady(Child):
    name, grace_seconds, longest_pause_seconds = "proxy", 1, 1
    def run(self):
        held = b"x" * 120_000_000
        time.sleep(600)

class Growing(Steady):
    name, expendable = "server", True
    def run(self):
        time.sleep(0.5)
        held = b"x" * 80_000_000
        time.sleep(600)

logging.basicConfig(format="%(message)s")
Supervisor([Steady(), Growing()], restart=True, memory_limit=240_000_000).run()
"""


def test_near_the_memory_limit_the_server_goes_though_the_proxy_is_larger():
    with started(sys.executable, "-P", "-c", _GROWING) as process:
        assert process.stderr.readline().startswith("killed the server, since we hold")
        later = next(line for line in process.stderr if not line.startswith("killed the server"))
        assert later.startswith("the server ended with status -9; restarting")


@pytest.mark.parametrize(
    ("file", "text", "limit"),
    [
        ("memory.max", "536870912\n", 2**29),
        ("memory.max", "max\n", None),
        ("memory/memory.limit_in_bytes", "536870912\n", 2**29),
        ("memory/memory.limit_in_bytes", "9223372036854771712\n", None),
    ],
)
def test_the_memory_limit_is_read_from_either_kind_of_cgroup(tmp_path, file, text, limit):
    (tmp_path / "memory").mkdir()
    (tmp_path / file).write_text(text)
    assert memory.container_limit(tmp_path) == limit
