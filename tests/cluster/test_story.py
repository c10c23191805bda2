"""The closed loop, from `init` on, with `mode: active` as the one manual step.

The tests are the chapters of one story, so they run together and in order.
"""

import json

import pytest
import yaml

from smart_router.storage import artifact
from tests.cluster.app import COMMAND, App, hasten, resource
from tests.cluster.kube import ROOT, TRAINING_SECONDS, Namespace, run, until

pytestmark = pytest.mark.story

EXAMPLE = ROOT / "docs/examples/support"
_ROUND = 60
_NOTICEABLE_SAVING = 0.1  # a smaller one would need more sessions than the story sends
# Equal arms and no settling time only bring the verdicts sooner.
_HASTE = {"holdoutFraction": 0.5, "watchdog": {"settleSeconds": 0}}


@pytest.fixture(scope="module")
def shop(api, system):
    """The workload comes before its resources."""
    until(system.injects)
    cluster = Namespace(api, "shop").create()
    workload = list(yaml.safe_load_all((EXAMPLE / "app.yaml").read_text()))
    template, quicker = workload[0]["spec"]["template"], hasten(cluster)["spec"]["template"]
    template["metadata"] |= quicker["metadata"]
    template["spec"]["containers"][0]["env"] += quicker["spec"]["containers"][0]["env"]
    cluster.apply(*workload)
    agent = "smart_router_operator.demo.support.agent:root_agent"
    manifests = run(COMMAND, "init", "support", "--app", agent, "--namespace", "shop")
    cluster.kubectl("wait", "deployment", "--all", "--for=condition=Available", "--timeout=3m")
    cluster.kubectl("apply", "-f", "-", stdin=manifests)
    cluster.patch("holdouts", "support", {"spec": _HASTE})
    cluster.apply(resource("Holdout", "clock", mode="shadow", watchdog={"schedule": "* * * * *"}))
    yield App(cluster)
    system.kubectl("delete", "namespace", "shop", "--wait=false")


def watch_until(app, mix, enough):
    for _ in range(10):
        app.send(_ROUND, mix)
        if enough(verdict := app.run_now("watchdog")):
            return verdict
        assert verdict["verdict"] not in ("fail", "error"), verdict["message"]
    pytest.fail(f"still {verdict}")


def trained(app, generation):
    """Its status, once its training has ended and it is Live."""
    cluster = app.namespace
    until(lambda: cluster.phase(generation) not in ("Pending", "Training"), TRAINING_SECONDS)
    message = cluster.condition("routergenerations", generation, "Ready")["message"]
    print(message)
    assert cluster.phase(generation) == "Live", message
    app.settle()
    return cluster.get("routergenerations", generation)["status"]


def test_with_no_history_it_observes(shop):
    until(lambda: shop.live() == "support")
    shop.settle()
    ready = "routergenerations", "support", "Ready"
    until(lambda: shop.namespace.condition(*ready)["reason"] == "Observing")
    assert "no data" in shop.cli("status")
    assert not shop.prunes()


def test_it_trains_on_the_traffic_recorded_in_shadow(shop):
    shop.send(300)
    shop.run_now("retrain")
    assert trained(shop, "support-2")["estimatedSaving"] > _NOTICEABLE_SAVING
    assert shop.namespace.phase("support") == "Superseded"
    assert not shop.prunes()


def test_what_init_wrote_is_enough_to_validate_the_top_up(shop, tmp_path):
    shop.cli("pull", "--out", tmp_path)
    report = artifact.decode((tmp_path / artifact.ARTIFACT_FILE).read_bytes()).report
    assert report.top_up == "append"
    assert report.agents["support"].figures(report.top_up)


def test_a_watchdog_runs_on_its_own_schedule(shop):
    until(lambda: shop.namespace.get("holdouts", "clock")["status"]["watchdog"]["lastRun"])
    shop.namespace.delete("holdouts", "clock")


def test_active_shows_a_measured_saving(shop):
    shop.namespace.patch("holdouts", "support", {"spec": {"mode": "active"}})
    until(shop.prunes)
    shop.send(160)
    verdict = watch_until(shop, "usual", lambda it: it.get("costInterval", [0, 0])[1] < 0)
    print(verdict["message"])
    change = f"{verdict['costChange']:+.1%}"
    assert change in shop.namespace.kubectl("get", "holdouts")
    assert change in shop.cli("status")
    assert shop.holdout()["savedUsd"] > 0
    assert "$" in shop.namespace.kubectl("get", "holdouts")


def test_the_traffic_shifts_and_top_up_keeps_sessions_whole(shop):
    assert sum(result.complete for result in shop.send(20, "shifted")) >= 19


def test_without_top_up_the_watchdog_withdraws(shop):
    cluster, bare = shop.namespace, {"topUp": "none", "recovery": {"enabled": False}}
    cluster.patch("holdouts", "support", {"spec": bare})
    until(lambda: not all(result.complete for result in shop.send(10, "shifted", probe=True)))
    verdict = watch_until(shop, "shifted", lambda it: it["verdict"] == "fail")
    print(verdict["message"])
    until(lambda: shop.serving() != "support-2")
    condition = until(lambda: cluster.condition("routergenerations", "support-2", "Withdrawn"))
    assert verdict["message"] in condition["message"]
    until(lambda: "Withdrawn" in [event["reason"] for event in cluster.events("support-2")])


def test_a_successor_trains_and_serves_the_new_traffic(shop):
    trained(shop, "support-3")
    assert shop.serving() == "support-3"
    assert sum(result.complete for result in shop.send(20, "shifted")) >= 19
    assert shop.prunes()


def test_push_and_pull_need_only_the_kubeconfig(shop, tmp_path):
    pushed = shop.cli("push", "--history", EXAMPLE / "history.jsonl.gz", "--json")
    pulled = shop.cli("pull", "--out", tmp_path, "--json")
    assert pulled["generation"] == "support-3"
    assert pulled["sessions"] > pushed["sessions"] >= 1500
    explained = run(COMMAND, "explain", "--artifact", tmp_path, "Where is my order O-1001?")
    assert "get_order" in explained


def test_the_report_and_the_sessions_need_only_the_kubeconfig(shop, tmp_path):
    report = shop.cli("report", "--out", tmp_path / "report.html", "--json")
    assert (report["router"], len(report["tools"])) == ("recorded", 101)
    assert report["missedSessions"] > 0  # those that made the watchdog withdraw
    where = "--app", "support", "--namespace", shop.namespace.name
    assert "Step 1" in run(COMMAND, "sessions", report["worstSessions"][0]["id"], *where)


def test_a_restore_without_status_revives_nothing(shop):
    cluster, phases = shop.namespace, shop.namespace.phases("support")
    backup = json.loads(cluster.kubectl("get", "rg,ho", "--output=json"))["items"]
    for each in backup:
        del each["status"]
        each["metadata"] = {key: each["metadata"][key] for key in ("name", "annotations")}
    cluster.kubectl("delete", "rg,ho", "--all")
    until(lambda: shop.serving() is None)

    cluster.kubectl("create", "-f", "-", stdin=yaml.safe_dump_all(reversed(backup)))
    until(lambda: shop.serving() == "support-3" and cluster.phases("support") == phases)
    assert phases["support-2"] == "Withdrawn"
    until(shop.prunes)
