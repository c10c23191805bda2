"""The injected container: it is small, it outlasts a flood, and it owns up to what a crash lost."""

import base64
import json
import time

import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.cluster.kube import until

_FLOOD = """
import asyncio, collections, json

async def post(body):
    reader, writer = await asyncio.open_connection("127.0.0.1", 7878)
    head = f"POST /v1/route HTTP/1.1\\r\\nHost: x\\r\\nContent-Length: {len(body)}\\r\\n\\r\\n"
    writer.write(head.encode())
    for start in range(0, len(body), 65536):
        writer.write(body[start : start + 65536])
        await writer.drain()
    return (await reader.readline()).split()[1].decode()

async def main():
    ask = {"session": "s", "catalog": "", "skip": "late", "message": "word " * 200_000}
    body = json.dumps(ask).encode()
    print(json.dumps(collections.Counter(await asyncio.gather(*(post(body) for _ in range(500))))))

asyncio.run(main())
"""
_LIBRARIES = """
import importlib.util, json
import smart_router.inference.gemini, smart_router.storage.gcs, smart_router.proxy.process
print(json.dumps([it for it in ("google.adk", "xgboost", "kopf") if importlib.util.find_spec(it)]))
"""


def run_in(app, container, *argv):
    return app.namespace.kubectl(
        "exec", app.pod()["metadata"]["name"], "-c", container, "--", *argv
    )


def metric(app, name):
    families = text_string_to_metric_families(app.sidecar("metrics").text)
    return {it.name: it.value for family in families for it in family.samples}[name]


def status(app):
    return app.sidecar("status").json()


def is_ready(app):
    conditions = app.pod()["status"]["conditions"]
    return {each["type"]: each["status"] for each in conditions}["Ready"] == "True"


def test_the_sidecar_has_a_small_image_with_all_that_it_uses(api, example):
    assert json.loads(run_in(example, "smart-router", "python", "-c", _LIBRARIES)) == []
    (node,) = api.get("/api/v1/nodes").json()["items"]
    images = node["status"]["images"]
    sizes = {name.rpartition("/")[2]: it["sizeBytes"] for it in images for name in it["names"]}
    print(sizes)
    assert sizes["smart-router-sidecar:0.1.0"] < 0.55 * sizes["smart-router:0.1.0"]


def test_the_sidecar_has_its_apps_key(example):
    stored = example.namespace.get("secrets", "support-smart-router-key")["data"]
    given = run_in(example, "smart-router", "printenv", "SMART_ROUTER_SECRET").strip()
    assert given == base64.b64decode(stored["SMART_ROUTER_SECRET"]).decode()


def test_a_flood_of_large_messages_ends_nothing(example):
    crashes = status(example)["crashes"]
    with example.under_traffic():
        answers = json.loads(run_in(example, "agent", "python", "-c", _FLOOD))
    assert answers["200"]
    assert set(answers) <= {"200", "503"}
    assert status(example)["crashes"] == crashes
    peak = "grep VmHWM /proc/$(tr -d ' ' < /proc/1/task/1/children)/status"
    assert int(run_in(example, "smart-router", "sh", "-c", peak).split()[1]) < 400 * 1024


def test_with_the_store_down_it_says_so_and_a_crash_is_counted(example, system):
    before, dropped = status(example), metric(example, "smart_router_history_dropped_total")
    with system.without("store"):
        example.send(3)
        until(lambda: status(example)["recordingCause"] == "store-down")
        waiting = metric(example, "smart_router_spool_depth")
        run_in(example, "smart-router", "sh", "-c", "kill -9 $(cat /proc/1/task/1/children)")
        until(lambda: status(example)["crashes"] == before["crashes"] + 1)
    lost = status(example)["historyLost"] - before["historyLost"]
    assert lost >= waiting > 0
    assert metric(example, "smart_router_history_dropped_total") == dropped + lost
    said = until(lambda: example.namespace.condition("holdouts", "support", "HistoryLost"))
    assert "server crashed" in said["message"]
    # The store's outage may still show, which makes `doctor` exit with 1.
    assert "history-lost" in example.findings(exit_code=None)


@pytest.mark.slow
def test_an_ended_container_costs_a_moment_of_readiness_and_forgets_no_loss(example):
    """Kubernetes counts every container in a pod's readiness. This prints for how long."""
    run_in(example, "smart-router", "sh", "-c", "kill -9 $(cat /proc/1/task/1/children)")
    crashes = until(lambda: status(example)["crashes"])
    for restarts in (1, 2, 3):
        run_in(example, "smart-router", "sh", "-c", "kill 1")
        unready, last = 0.0, time.monotonic()

        def is_back(restarts=restarts):
            nonlocal unready, last
            ready, now = is_ready(example), time.monotonic()
            unready, last = unready + (now - last) * (not ready), now
            return ready and example.incarnation()[1] == [0, restarts]

        until(is_back)
        print(f"end {restarts} of the container: the pod was unready for {unready:.1f} s")
        example.settle()
        until(example.prunes)
    assert status(example)["crashes"] == crashes
