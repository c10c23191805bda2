"""Whatever stands in the sidecar's way, the agent comes up, and the status names the cause."""

from datetime import datetime

import pytest

from smart_router_operator.controller.webhook.injection import find_sidecar
from tests.cluster.app import App, resource
from tests.cluster.kube import Namespace, deployment, pod, until

PROMISED_SECONDS = 120
_BLOCKED = {
    "unpullable": "ImagePull",
    "unstartable": "CannotStart",
    "stripped": "RestartPolicyStripped",
    "denied": "PodsRefused",
}


@pytest.fixture(scope="module")
def limited(api, system):
    until(system.injects)
    yield Namespace(api, "limited").create()
    system.kubectl("delete", "namespace", "limited", "--wait=false")


def pods_of(cluster, app):
    return cluster.list("pods", f"smartrouter.dev/app={app}")


def running_pod(cluster, app):
    return until(
        lambda: next(
            (it for it in pods_of(cluster, app) if it["status"]["phase"] == "Running"), None
        )
    )


def sidecars_cpu_limit(cluster):
    admitted = cluster.admit(pod("small", "small")).raise_for_status().json()
    return find_sidecar(admitted)["resources"]["limits"]["cpu"]


def test_a_restart_policy_that_is_dropped_once_is_put_back(hostile):
    admitted = hostile.admit(pod("mended", "mended")).raise_for_status().json()
    assert admitted["metadata"]["labels"]["meddled"] == "yes"
    assert find_sidecar(admitted)["restartPolicy"] == "Always"


@pytest.mark.parametrize(
    "limits",
    [{"max": {"cpu": "500m", "memory": "512Mi"}}, {"maxLimitRequestRatio": {"cpu": "10"}}],
    ids=["max", "ratio"],
)
def test_the_sidecar_fits_a_limit_range(limited, limits):
    header = {"apiVersion": "v1", "kind": "LimitRange", "metadata": {"name": "range"}}
    limited.apply(header | {"spec": {"limits": [{"type": "Container"} | limits]}})
    large = {"resources": {"requests": {"cpu": "50m"}, "limits": {"cpu": "1"}}}
    until(lambda: limited.admit(pod("large", container=large)).status_code == 403)
    until(lambda: sidecars_cpu_limit(limited) == "500m")
    limited.delete("limitranges", "range")
    until(lambda: limited.admit(pod("large", container=large)).is_success)


def test_the_sidecar_fits_a_quota_and_a_pod_that_does_not_is_reported(limited):
    limited.set_quota("limits.cpu=1")
    until(lambda: sidecars_cpu_limit(limited) == "200m")

    greedy = deployment("greedy", resources={"requests": {"cpu": "10m"}, "limits": {"cpu": "2"}})
    limited.apply(resource("Holdout", "greedy", mode="shadow"), greedy)
    assert (
        until(lambda: limited.condition("holdouts", "greedy", "PodsRefused"))["reason"] == "Quota"
    )
    assert limited.condition("holdouts", "greedy", "Ready")["status"] == "False"
    findings = App(limited).findings("greedy")
    assert "exceeded quota: budget" in findings["pods-refused"]
    assert "no-pods" not in findings


@pytest.mark.parametrize("app", _BLOCKED)
def test_an_agent_that_we_block_comes_up_without_us(hostile, app):
    up = running_pod(hostile, app)
    applied = hostile.get("deployments", app)["metadata"]["creationTimestamp"]
    started = up["status"]["containerStatuses"][0]["state"]["running"]["startedAt"]
    took = (datetime.fromisoformat(started) - datetime.fromisoformat(applied)).total_seconds()
    print(f"{app}: the agent started after {took:.0f} s")
    assert took < PROMISED_SECONDS
    assert not find_sidecar(up)
    paused = until(lambda: hostile.condition("holdouts", app, "InjectionPaused"))
    assert paused["reason"] == _BLOCKED[app]


def test_doctor_names_the_cause_and_deleting_the_pause_tries_again(hostile):
    running_pod(hostile, "stripped")
    assert "restartPolicy" in App(hostile).findings("stripped")["injection-paused"]
    assert not find_sidecar(hostile.admit(pod("again", "stripped")).json())
    hostile.delete("configmaps", "stripped-smart-router-pause")
    until(lambda: find_sidecar(hostile.admit(pod("again", "stripped")).json()))


def test_a_jobs_result_is_read_though_a_meshs_container_runs_on(hostile):
    until(lambda: hostile.phase("meshed") == "Live")
    (job,) = hostile.list("jobs", "smartrouter.dev/app=meshed,smartrouter.dev/job=train")
    assert job["metadata"]["annotations"]["smartrouter.dev/exit-code"] == "0"
    until(lambda: not hostile.list("pods", f"job-name={job['metadata']['name']}"))


def test_a_pod_whose_agent_runs_is_kept_though_the_sidecar_keeps_crashing(hostile):
    paused = until(lambda: hostile.condition("holdouts", "crashing", "InjectionPaused"))
    assert paused["reason"] == "Crashing"
    until(lambda: hostile.get("holdouts", "crashing")["status"]["mode"] == "disabled")
    (kept,) = pods_of(hostile, "crashing")
    assert kept["status"]["initContainerStatuses"][0]["restartCount"] >= 3
    assert "running" in kept["status"]["containerStatuses"][0]["state"]
    until(lambda: not find_sidecar(hostile.admit(pod("next", "crashing")).json()))
