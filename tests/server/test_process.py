"""The command: its flags, its supervisor, and how it stops."""

import os
import signal
import socket
from contextlib import suppress
from functools import partial
from pathlib import Path

import httpx
import pytest
import typer

from smart_router.server.options import SidecarOptions
from smart_router.storage import artifact
from smart_router_operator.cli.main import build_app
from tests.server.app import CANCEL, KEYS, TOOLS, new_id, part
from tests.support import cli
from tests.support.routers import trained
from tests.support.sidecar import eventually, following_sidecar, running_sidecar

linux_only = pytest.mark.skipif(not Path("/proc/self/task").exists(), reason="reads /proc")


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def server_of(sidecar):
    pid = sidecar.process.pid
    return int(Path(f"/proc/{pid}/task/{pid}/children").read_text().strip() or 0)


def test_every_flag_has_its_variable():
    command = typer.main.get_command(build_app("sidecar"))
    names = {*SidecarOptions.model_fields, "proxy_port", "upstream"}
    assert {flag.name for flag in command.params if flag.allow_from_autoenv} == names
    assert command.context_settings["auto_envvar_prefix"] == "SMART_ROUTER"


@pytest.mark.parametrize(
    ("flag", "value", "cause"),
    [
        ("--mode", "on", "'disabled', 'shadow' or 'active'"),
        ("--route-fraction", "25", "less than or equal to 1"),
        ("--holdout-fraction", "nan", "finite"),
        ("--judges", "prototype,oracle", "'llm_live'"),
        ("--port", "tcp://x:1", "integer"),
        ("--app", "../up", "pattern"),
        ("--redact", "(a", "not a regular expression"),
        ("--memory-mib", "0", "greater than 0"),
    ],
)
def test_a_bad_flag_is_named(flag, value, cause):
    result = cli.run("sidecar", flag, value)
    assert result.code == 2
    assert flag in result.err
    assert cause in result.err


def test_a_pricing_file_reaches_the_decision(tmp_path):
    """With this floor, any menu would take the prompt out of the cache."""
    (tmp_path / "prices.yaml").write_text("mine: {cacheFloor: 100000}")
    artifact.save(trained(), tmp_path / "router")
    flags = ["--artifact", tmp_path / "router", "--pricing", tmp_path / "prices.yaml"]
    flags += ["--mode", "active", "--route-fraction", 1, "--holdout-fraction", 0]
    with running_sidecar(*flags) as sidecar:
        catalog = sidecar.register(TOOLS)
        ask = partial(sidecar.route, catalog, message=CANCEL, promptTokens=100_010)
        assert ask("a", model="other")["reason"] == "routed"
        assert ask("b", model="mine")["reason"] != "routed"


def test_off_means_disabled():
    assert SidecarOptions.parse({"mode": "OFF"}).mode == "disabled"


def test_a_corrupt_artifact_by_hand_is_the_users_error(tmp_path):
    (tmp_path / artifact.ARTIFACT_FILE).write_text("half a download")
    with running_sidecar("--artifact", tmp_path, wait=False) as sidecar:
        assert sidecar.process.wait() == 2
        assert sidecar.log().startswith("error: the artifact is corrupt")


def test_a_taken_port_by_hand_is_an_error(app, sidecar):
    with following_sidecar(app.rollout(), "--port", sidecar.port, wait=False) as second:
        assert second.process.wait() == 1
        assert f"error: cannot listen on port {sidecar.port}: Address already" in second.log()


def test_variables_configure_it_and_sigterm_empties_the_spool(app, tmp_path):
    artifact.save(trained(), tmp_path / "router")
    settings = {
        **{"ARTIFACT": tmp_path / "router", "MODE": "active", "NEVER_PRUNE": "find_coupon, x"},
        **{"ROUTE_FRACTION": 1, "HOLDOUT_FRACTION": 0},
        **{"STORE": app.folder, "NAMESPACE": "team", "APP": "shop"},
        **{"HISTORY_TEXT": "turns", "REDACT": "my own\nsecond", "RECOVERY": "false"},
    }
    env = {f"SMART_ROUTER_{name}": str(value) for name, value in settings.items()}
    with running_sidecar(env=env) as sidecar:
        menu = sidecar.route(sidecar.register(TOOLS), "s", CANCEL)["tools"]
        assert {"cancel_order", "find_coupon"} <= set(menu)
        assert not sidecar.route(sidecar.register(TOOLS), "s", CANCEL)["recovery"]
        sidecar.post("/v1/events", {"sessions": [part("first", user="my own, my second")]})
        (first,) = eventually(app.recorded)  # the next flush is now a while away
        assert first.opening == "[redacted], my [redacted]"
        sidecar.post("/v1/events", {"sessions": [part("last")]})
        assert sidecar.stop() == 0
    assert {session.id for session in app.recorded()} == {"first", "last"}


@linux_only
def test_the_supervisor_outlives_a_taken_port_and_a_killed_server(app):
    outward = free_port()

    def outside(path):
        with suppress(httpx.TransportError):
            return sidecar.http.get(f"http://127.0.0.1:{outward}{path}")

    taken = socket.create_server(("127.0.0.1", 0))
    flags = ["--supervise", "--port", taken.getsockname()[1]]
    flags += ["--status-port", outward, "--status-host", "127.0.0.1"]
    with taken, following_sidecar(app.rollout(app.publish("one")), *flags, wait=False) as sidecar:
        status = eventually(lambda: outside("/status")).json()
        assert (status["generation"], "cannot listen" in status["error"]) == (None, True)
        taken.close()
        sidecar.wait_ready()
        assert outside("/status").json()["generation"] == "one"
        assert [outside(path).status_code for path in ("/metrics", "/v1/state")] == [200, 404]

        obstacle = app.folder / KEYS.history
        obstacle.touch()  # a file where the folder should be, so that the history waits
        sidecar.post("/v1/events", {"sessions": [part("lost"), part("lost too")]})
        assert sidecar.status()["historyLostAt"] is None
        killed = server_of(sidecar)
        os.kill(killed, signal.SIGKILL)
        eventually(lambda: server_of(sidecar) not in (0, killed))
        sidecar.wait_ready()
        assert sidecar.route(sidecar.register(TOOLS), new_id(), CANCEL)["reason"] == "routed"
        status = sidecar.status()
        assert (status["crashes"], status["historyLost"], bool(status["historyLostAt"])) == (
            1,
            2,
            True,
        )
        assert sidecar.metric("history_dropped_total") == 2
        obstacle.unlink()

        sidecar.post("/v1/events", {"sessions": [part("last")]})
        assert sidecar.stop() == 0
    assert [session.id for session in app.recorded()] == ["last"]


def test_a_bad_variable_does_not_end_the_supervisor():
    env = {"SMART_ROUTER_JUDGE_DEADLINE": "soon"}
    with running_sidecar("--supervise", env=env, wait=False) as sidecar:
        eventually(lambda: sidecar.log().count("restarting") >= 2)
        assert "SMART_ROUTER_JUDGE_DEADLINE" in sidecar.log()
        assert sidecar.stop() == 0
