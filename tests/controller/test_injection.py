import base64
import copy
import json
from dataclasses import replace

import pytest
from aiohttp.test_utils import TestClient, TestServer

from smart_router_operator.controller.runtime.metrics import OperatorMetrics
from smart_router_operator.controller.runtime.process import webhook_app
from smart_router_operator.controller.webhook.injection import find_sidecar, inject
from tests.controller.pods import injected, patched, pod
from tests.controller.world import INSTALLATION

WARNING = "smartrouter.dev/warning"


def sidecar_of(body):
    return find_sidecar(injected(body))


def test_the_sidecar_is_native_last_restricted_and_has_no_probes():
    spec = injected(pod(initContainers=[{"name": "migrate"}], volumes=[{"name": "data"}]))["spec"]
    first, sidecar = spec["initContainers"]

    assert (first["name"], sidecar["restartPolicy"]) == ("migrate", "Always")
    assert " ".join(sidecar["args"]) == (
        "sidecar --supervise --rollout /etc/smart-router/rollout.json "
        "--port 7878 --status-port 7879"
    )
    assert not [field for field in sidecar if field.endswith("Probe")]
    assert sidecar["securityContext"]["capabilities"] == {"drop": ["ALL"]}
    _, rollout, token = spec["volumes"]  # and no emptyDir, which would keep a node from draining
    assert rollout["configMap"] == {"name": "support-smart-router", "optional": True}
    (source,) = token["projected"]["sources"]
    assert source["serviceAccountToken"]["audience"] == "sidecar.smartrouter.dev"
    assert spec["containers"] == [{"name": "agent"}]


def test_injecting_twice_changes_nothing():
    assert inject(injected(pod()), INSTALLATION).patch == []


def test_a_restart_policy_that_a_later_webhook_dropped_is_put_back():
    whole = injected(pod(initContainers=[{"name": "migrate"}]))
    stripped = copy.deepcopy(whole)
    del stripped["spec"]["initContainers"][1]["restartPolicy"]
    assert injected(stripped) == whole


def test_the_sidecar_may_have_an_image_of_its_own():
    assert sidecar_of(pod())["image"] == "router:1"
    assert (
        find_sidecar(injected(pod(), replace(INSTALLATION, sidecar_image="s:1")))["image"] == "s:1"
    )


def test_a_declared_port_is_avoided_and_the_plugin_is_told():
    ports = [{"containerPort": 7878}, {"containerPort": 7880}]
    own = [{"name": "SMART_ROUTER_SIDECAR_URL", "value": "mine"}]
    body = injected(pod(containers=[{"name": "a", "ports": ports}, {"name": "b", "env": own}]))
    assert find_sidecar(body)["args"][-4:] == ["--port", "7879", "--status-port", "7881"]
    urls = [[it["value"] for it in each["env"]] for each in body["spec"]["containers"]]
    assert urls == [["http://127.0.0.1:7879"], ["mine"]]


def test_host_network_needs_a_port_of_its_own():
    body = injected(pod(hostNetwork=True))
    assert find_sidecar(body) is None
    assert "smartrouter.dev/port" in body["metadata"]["annotations"][WARNING]

    sidecar = sidecar_of(pod({"port": "9100"}, hostNetwork=True))
    assert {port["containerPort"] for port in sidecar["ports"]} == {9100, 9101}


@pytest.mark.parametrize(
    ("notes", "requests", "limits"),
    [
        ({}, ("50m", "256Mi"), ("1", "1Gi")),
        ({"cpu-request": "200m", "memory-limit": "2Gi"}, ("200m", "256Mi"), ("1", "2Gi")),
        ({"cpu-request": "2", "memory-limit": "200M"}, ("2", "200M"), ("2", "200M")),
        ({"memory-request": "2Gi", "memory-limit": "1Gi"}, ("50m", "256Mi"), ("1", "1Gi")),
    ],
    ids=["defaults", "set", "a default yields", "request above limit"],
)
def test_resources_satisfy_a_quota_and_no_request_exceeds_its_limit(notes, requests, limits):
    resources = sidecar_of(pod(notes))["resources"]
    assert tuple(resources["requests"].values()) == requests
    assert tuple(resources["limits"].values()) == limits


@pytest.mark.parametrize(
    "notes",
    [
        {"port": "http"},
        {"port": "80"},
        {"status-port": "70000"},
        {"status-port": "7878"},
        {"memory-limit": "1 GB"},
        {"cpu-limit": "-1"},
        {"env-secret": "No Such"},
    ],
    ids=str,
)
def test_a_bad_annotation_is_ignored_with_a_warning(notes):
    body = injected(pod(notes))
    assert find_sidecar(body) == sidecar_of(pod())
    assert f"smartrouter.dev/{next(iter(notes))}" in body["metadata"]["annotations"][WARNING]


def test_a_missing_secret_cannot_block_the_pod():
    (source,) = sidecar_of(pod({"env-secret": "gemini"}))["envFrom"]
    assert source == {"secretRef": {"name": "gemini", "optional": True}}


def test_a_pod_that_runs_as_root_does_not_make_the_sidecar_try_to():
    assert (
        sidecar_of(pod(securityContext={"runAsUser": 0}))["securityContext"]["runAsUser"] == 65532
    )
    assert "runAsUser" not in sidecar_of(pod())["securityContext"]


def test_pull_secrets_are_added_once():
    private = replace(INSTALLATION, pull_secrets=("ours", "shared"))
    spec = injected(pod(imagePullSecrets=[{"name": "shared"}]), private)["spec"]
    assert spec["imagePullSecrets"] == [{"name": "shared"}, {"name": "ours"}]


@pytest.mark.parametrize(
    "spec",
    [{"containers": [{"name": "smart-router"}]}, {"os": {"name": "windows"}}],
    ids=["name taken", "Windows"],
)
def test_a_pod_that_the_sidecar_would_break_is_left_without(spec):
    body = injected(pod(**spec))
    assert body["spec"] == pod(**spec)["spec"]
    assert body["metadata"]["annotations"][WARNING].startswith("no sidecar")


@pytest.fixture
async def webhook():
    async with TestClient(
        TestServer(webhook_app(lambda: INSTALLATION, OperatorMetrics()))
    ) as client:
        yield client


async def review(webhook, body):
    asked = {"request": {"uid": "1", "operation": "CREATE", "object": body}}
    return (await (await webhook.post("/inject", json=asked)).json())["response"]


async def test_the_webhook_answers_with_the_patch_and_its_warnings(webhook):
    body = pod({"port": "http"})
    answer = await review(webhook, body)
    assert (answer["uid"], answer["allowed"], len(answer["warnings"])) == ("1", True, 1)
    assert patched(body, json.loads(base64.b64decode(answer["patch"]))) == injected(body)


@pytest.mark.parametrize(
    "body", [pod() | {"metadata": {}}, pod() | {"spec": None}], ids=["unlabelled", "broken"]
)
async def test_it_admits_unchanged_what_it_cannot_inject(webhook, body):
    assert await review(webhook, body) == {"uid": "1", "allowed": True}


async def test_it_refuses_what_is_no_review(webhook):
    assert (await webhook.post("/inject", data="hello")).status == 400
