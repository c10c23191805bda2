"""In each fault no request fails, nothing stored is lost, and the status ends up true."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.cluster.app import PROMISED_SECONDS, day_zero, seconds_until
from tests.cluster.kube import TRAINING_SECONDS, pod, until

_KILL_THE_SERVER = "kill -9 $(cat /proc/1/task/1/children)"


def kill_the_server(app):
    name = app.pod()["metadata"]["name"]
    app.namespace.kubectl("exec", name, "-c", "smart-router", "--", "sh", "-c", _KILL_THE_SERVER)


def conditions(app):
    return {each["type"]: each["message"] for each in app.holdout()["conditions"]}


def training_job(cluster, generation):
    return until(lambda: cluster.get("routergenerations", generation)["status"]["job"])


def assert_disable_acts_at_once(app):
    with ThreadPoolExecutor(1) as pool:  # the clock includes the command's own start
        command = pool.submit(app.cli, "disable", "--json")
        took = seconds_until(lambda: app.sidecar("status").json()["mode"] == "disabled")
    print(f"{took:.1f} s for `smart-router disable`")
    assert command.result()["podsTold"] == 1
    assert took < PROMISED_SECONDS
    assert not app.prunes()


def test_the_operator_and_the_store_die_during_training(example, system, tmp_path):
    cluster, live = example.namespace, example.live()
    with example.under_traffic() as sessions:
        cluster.apply(day_zero("interrupted", "interrupted"))
        training_job(cluster, "interrupted")
        with system.without("operator", "store"):
            assert example.serving() == live
            until(example.prunes)
            recorded_until = len(sessions) - 1
            assert_disable_acts_at_once(example)
            # With the webhook down, a pod starts all the same.
            sleeper = {"command": ["sleep", "600"]}
            cluster.apply(pod("uninjected", "interrupted", container=sleeper))
            until(lambda: cluster.get("pods", "uninjected")["status"]["phase"] == "Running")
        until(lambda: cluster.phase("interrupted") == "Live")
        until(lambda: example.holdout()["mode"] == "disabled")
        cluster.kubectl("annotate", "holdout", "support", "smartrouter.dev/disabled-")
        until(example.prunes)
        recorded_since = len(sessions) + 1  # nothing was recorded while it was off
        until(lambda: len(sessions) > recorded_since)

    example.flush()
    kept = sessions[:recorded_until] + sessions[recorded_since:]
    until(lambda: {each.session for each in kept} <= example.recorded(tmp_path))
    missing = until(
        lambda: cluster.condition("routergenerations", "interrupted", "SidecarsMissing")
    )
    assert "uninjected" in missing["message"]
    assert "sidecar-missing" in example.findings("interrupted")
    cluster.kubectl("delete", "pod/uninjected", "rg/interrupted", "--grace-period=1")


def test_a_rollout_waits_for_a_dead_store_and_outlives_a_dead_operator(example, system):
    cluster, live = example.namespace, example.live()
    cluster.patch("holdouts", "support", {"spec": {"pinnedGeneration": live}})
    cluster.apply(day_zero("other", "support"))
    until(lambda: cluster.get("routergenerations", "other")["status"]["artifact"])
    with example.under_traffic():
        with system.without("store"):
            cluster.patch("holdouts", "support", {"spec": {"pinnedGeneration": ""}})
            until(lambda: "cannot load other" in conditions(example)["SidecarsFailing"])
            assert example.serving() == live
            assert example.holdout()["pods"]["serving"] == 0
            until(
                lambda: (
                    cluster.condition("holdouts", "support", "NotRecording")["reason"]
                    == "StoreDown"
                )
            )
            assert "The store has no pod" in example.findings()["store-down"]
            system.kubectl("delete", "pod", system.pod("operator"), "--grace-period=1")
        until(lambda: example.serving() == "other")
        until(lambda: not {"SidecarsFailing", "NotRecording"} & conditions(example).keys())
        cluster.delete("routergenerations", "other")
        until(lambda: example.serving() == live)


def test_a_killed_server_comes_back_without_its_pod_noticing(example):
    def readiness():
        return [each for each in example.pod()["status"]["conditions"] if each["type"] == "Ready"]

    before = readiness()
    with example.under_traffic():
        kill_the_server(example)
        until(example.prunes)
    assert readiness() == before


def test_a_corrupt_artifact_is_reported_and_replaced_with_no_manual_step(example, system):
    cluster, live = example.namespace, example.live()
    sha256 = cluster.get("routergenerations", live)["status"]["artifact"]

    def readiness():
        return cluster.condition("routergenerations", "support", "Ready")["status"]

    with example.under_traffic():
        system.shell("store", f"truncate --size=1000 /data/default/support/artifacts/{sha256}.zip")
        kill_the_server(example)
        until(lambda: "SHA-256" in conditions(example)["SidecarsFailing"])
        assert example.holdout()["pods"]["serving"] == 0
        until(lambda: readiness() == "False")
        assert not example.prunes()
        repaired = until(lambda: example.live() != live and example.live(), TRAINING_SECONDS)
        until(example.prunes)
    assert cluster.get("routergenerations", repaired)["status"]["trigger"] == "repair"
    until(lambda: readiness() == "True")


def test_a_full_store_serves_on_and_takes_the_history_once_it_has_room(example, system, tmp_path):
    free = int(system.shell("store", "df --block-size=1 --output=avail /data").split()[1])
    if free > 2**28:
        pytest.skip("this cluster's volumes share the machine's disk")
    system.shell("store", "! cat /dev/zero > /data/ballast")
    try:
        sessions = example.send(5)
        logs = ["logs", example.pod()["metadata"]["name"], "--container=smart-router", "--tail=5"]
        until(lambda: "full" in example.namespace.kubectl(*logs))
        assert example.prunes()
        until(lambda: "full" in conditions(example)["NotRecording"])
        assert "store-full" in example.findings()
    finally:
        system.shell("store", "rm /data/ballast")
    example.flush()
    until(lambda: {each.session for each in sessions} <= example.recorded(tmp_path))


def test_deleted_children_are_made_again(example):
    cluster = example.namespace

    def replace(plural, name):
        old = cluster.get(plural, name)["metadata"]["uid"]
        cluster.delete(plural, name)
        until(lambda: cluster.get(plural, name)["metadata"]["uid"] != old)

    with example.under_traffic():
        cluster.apply(day_zero("jobless", "jobless"))
        replace("jobs", training_job(cluster, "jobless"))
        replace("cronjobs", "support-watchdog")
        replace("cronjobs", "support-retrain")
        replace("configmaps", "support-smart-router")
        until(lambda: cluster.phase("jobless") == "Live")
        example.settle()
    cluster.delete("routergenerations", "jobless")


def test_of_two_generations_that_finish_together_one_is_live(default):
    default.apply(day_zero("twin-a", "twins"), day_zero("twin-b", "twins"))

    def settled():
        phases = sorted(filter(None, default.phases("twins").values()))
        assert phases.count("Live") <= 1
        return phases == ["Live", "Superseded"]

    until(settled)
    default.kubectl("delete", "rg/twin-a", "rg/twin-b")
    until(lambda: not default.list("configmaps", "smartrouter.dev/app=twins"))
