"""The sidecar never costs a pod its start or its end."""

import pytest

from smart_router_operator.controller.webhook.injection import find_sidecar
from tests.cluster.app import resource
from tests.cluster.kube import Namespace, pod, until


@pytest.fixture(scope="module")
def tenant(api, system):
    until(system.injects)
    return Namespace(api, "tenant").create(security="privileged")


def admitted(namespace, manifest):
    return namespace.admit(manifest).raise_for_status().json()


def test_a_job_finishes_though_the_sidecars_port_is_taken(tenant):
    # Listed before ours, this one holds the port without declaring it.
    squat = "import socket, time; held = socket.create_server(('127.0.0.1', 7878)); time.sleep(600)"
    squatter = pod("")["spec"]["containers"][0] | {
        "name": "squatter",
        "command": ["python", "-c", squat],
        "restartPolicy": "Always",
        "startupProbe": {
            "exec": {"command": ["grep", ":1EC6", "/proc/net/tcp"]},
            "periodSeconds": 1,
        },
    }
    waits = {"command": ["sh", "-c", "until [ -e /tmp/done ]; do sleep 0.2; done"]}
    options = {"initContainers": [squatter], "terminationGracePeriodSeconds": 3}
    template = pod("batch", "batch", container=waits, **options)
    spec = {"template": {"metadata": template["metadata"], "spec": template["spec"]}}
    tenant.apply(
        {"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": "batch"}, "spec": spec},
        resource("Holdout", "batch", mode="shadow"),
    )
    until(lambda: "7878" in tenant.condition("holdouts", "batch", "SidecarsFailing")["message"])
    until(lambda: tenant.list("pods", "job-name=batch")[0]["status"]["phase"] == "Running")
    tenant.kubectl("exec", "job/batch", "--container=main", "--", "touch", "/tmp/done")
    until(lambda: tenant.get("jobs", "batch")["status"]["succeeded"])
    tenant.delete("holdouts", "batch")


def test_a_declared_port_moves_the_sidecar_and_tells_the_plugin(tenant):
    result = admitted(tenant, pod("web", "web", container={"ports": [{"containerPort": 7878}]}))
    (variable,) = result["spec"]["containers"][0]["env"]
    assert variable == {"name": "SMART_ROUTER_SIDECAR_URL", "value": "http://127.0.0.1:7879"}


def test_a_host_network_pod_gets_a_sidecar_only_on_a_port_of_its_choice(tenant):
    manifest = pod("host", "host", hostNetwork=True)
    assert not find_sidecar(admitted(tenant, manifest))
    manifest["metadata"]["annotations"] = {"smartrouter.dev/port": "17878"}
    ports = find_sidecar(admitted(tenant, manifest))["ports"]
    assert {port["hostPort"] for port in ports} == {17878, 17879}


def test_a_resource_quota_admits_the_injected_pod(tenant):
    tenant.set_quota("requests.cpu=1,requests.memory=1Gi,limits.cpu=4,limits.memory=4Gi")
    assert find_sidecar(admitted(tenant, pod("bounded", "bounded")))
    tenant.delete("resourcequotas", "budget")
    until(lambda: tenant.admit(pod("unbounded", container={"resources": {}})).is_success)


def test_the_sidecar_has_no_probe_and_no_volume_that_would_pin_a_node(example):
    injected = example.pod()
    assert not [field for field in find_sidecar(injected) if field.endswith("Probe")]
    kinds = {kind for volume in injected["spec"]["volumes"] for kind in volume} - {"name"}
    assert kinds == {"configMap", "projected"}


def test_an_agent_starts_once_the_proxy_listens_and_keeps_its_no_proxy(tenant):
    tenant.kubectl("create", "secret", "generic", "egress", "--from-literal=NO_PROXY=.svc")
    script = (
        "import os, socket; socket.create_connection(('127.0.0.1', 7880));"
        "print(os.environ['OPENAI_BASE_URL'], os.environ['NO_PROXY'].split(',')[::2])"
    )
    container = {
        "command": ["python", "-c", script],
        "env": [{"name": "OPENAI_BASE_URL", "value": "http://model.tenant.svc/v1"}],
        "envFrom": [{"secretRef": {"name": "egress"}}],
    }
    manifest = pod("eager", "eager", container=container)
    manifest["metadata"]["annotations"] = {"smartrouter.dev/proxy": "openai"}
    tenant.apply(manifest)
    until(lambda: tenant.get("pods", "eager")["status"]["phase"] in ("Succeeded", "Failed"))
    said = tenant.kubectl("logs", "eager", "--container=main")
    assert said == "http://127.0.0.1:7880/openai ['.svc', '127.0.0.1']\n"


def test_a_bare_name_changes_no_variable_and_the_warning_has_the_line_to_write(tenant):
    manifest = pod("bare", "bare")
    manifest["metadata"]["annotations"] = {"smartrouter.dev/proxy": "openai"}
    answer = tenant.admit(manifest)
    assert "env" not in answer.json()["spec"]["containers"][0]
    assert "openai=https://api.openai.com/v1" in answer.headers["Warning"]


def test_a_quota_that_refuses_the_key_blocks_no_pod(tenant):
    tenant.kubectl("create", "quota", "no-secrets", "--hard=count/secrets=0")
    until(lambda: tenant.get("resourcequotas", "no-secrets")["status"]["used"])
    tenant.apply(pod("keyless", "keyless", container={"command": ["sleep", "600"]}))
    until(lambda: tenant.api.get(tenant.path("pods", "keyless:7879/proxy/status")).is_success)
    assert not tenant.list("secrets", "smartrouter.dev/app=keyless")
    tenant.kubectl("delete", "quota/no-secrets", "pod/keyless", "--wait=false", "--grace-period=1")
