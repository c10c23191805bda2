"""What the chart renders. These need helm, and no cluster."""

import pytest
import yaml

from smart_router_operator.controller.runtime.monitors import RIGHTS
from tests.cluster.kube import CHART, attempt, run

CA = "-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n"
EVERYTHING = {
    "imagePullSecrets": [{"name": "registry"}],
    "watchNamespaces": ["shop", "bank"],
    "operator": {"nodeSelector": {"pool": "system"}, "podAnnotations": {"a": "b"}},
    "store": {"existingClaim": "mine", "users": [{"kind": "Group", "name": "agents"}]},
    "tls": {"existingSecret": "mine", "caBundle": CA},
    "networkPolicy": {"enabled": True, "apiServerCIDRs": ["172.16.0.0/28"]},
    "monitoring": {"podMonitor": True, "alerts": True, "dashboard": True, "labels": {"a": "b"}},
}
TEMPLATE = ["helm", "template", "router", CHART, "--namespace=system", "--values=-"]


def render(values):
    return list(filter(None, yaml.safe_load_all(run(*TEMPLATE, stdin=yaml.safe_dump(values)))))


def of_kind(objects, *kinds):
    return {each["metadata"]["name"]: each for each in objects if each["kind"] in kinds}


def pod_of(objects, component):
    return of_kind(objects, "Deployment")[f"router-{component}"]["spec"]["template"]["spec"]


@pytest.mark.parametrize("values", [{}, EVERYTHING], ids=["defaults", "everything"])
def test_lint_passes(values, tmp_path):
    (tmp_path / "values.yaml").write_text(yaml.safe_dump(values))
    assert "0 chart(s) failed" in run(
        "helm", "lint", "--strict", CHART, "-f", tmp_path / "values.yaml"
    )


def test_with_an_existing_secret_rendering_is_stable_and_holds_no_key():
    first = render(EVERYTHING)
    assert first == render(EVERYTHING)
    assert not of_kind(first, "Secret")


@pytest.mark.parametrize(
    ("values", "complaint"),
    [
        ({"watchNamespace": ["shop"]}, "watchNamespace"),
        ({"watchNamespaces": ["Shop"]}, "Shop"),
        ({"store": {"url": "s3://bucket"}}, "s3://bucket"),
        ({"tls": {"existingSecret": "mine"}}, "tls.caBundle"),
        ({"webhook": {"port": None}}, "port"),
    ],
    ids=["misspelt key", "bad namespace", "unknown store", "secret without its CA", "no port"],
)
def test_bad_values_are_refused_by_name(values, complaint):
    done = attempt(*TEMPLATE, stdin=yaml.safe_dump(values))
    assert done.returncode
    assert complaint in done.stderr


def test_a_tag_of_digits_stays_as_written():
    (operator,) = pod_of(render({"image": {"tag": 20261225}}), "operator")["containers"]
    assert operator["image"] == "smart-router:20261225"


def test_pull_secrets_and_an_existing_claim_are_used():
    objects = render(EVERYTHING)
    operator, store = pod_of(objects, "operator"), pod_of(objects, "store")
    assert operator["imagePullSecrets"] == store["imagePullSecrets"] == [{"name": "registry"}]
    assert store["volumes"][0]["persistentVolumeClaim"] == {"claimName": "mine"}
    assert not of_kind(objects, "PersistentVolumeClaim")


def test_a_bucket_replaces_the_built_in_store():
    objects = render({"store": {"url": "gs://bucket/routers"}, "networkPolicy": {"enabled": True}})
    assert not [each for each in objects if "store" in each["metadata"]["name"]]
    assert "--store=gs://bucket/routers" in pod_of(objects, "operator")["containers"][0]["args"]


def test_watch_namespaces_gives_the_operator_roles_and_a_look_at_those_namespaces_only():
    objects = render(EVERYTHING)
    grants = {
        each["metadata"].get("namespace") or each["roleRef"]["name"]
        for each in objects
        if any(subject["name"] == "router-operator" for subject in each.get("subjects", []))
    }
    assert grants == {"shop", "bank", "system", "router-namespaces"}  # its Lease is in "system"
    named = {"resources": ["namespaces"], "resourceNames": ["shop", "bank"], "verbs": ["get"]}
    rules = of_kind(objects, "ClusterRole")["router-namespaces"]["rules"]
    assert rules == [{"apiGroups": [""]} | named]


def test_the_operator_checks_exactly_the_rights_that_the_chart_grants():
    rules = of_kind(render({}), "ClusterRole")["router-operator"]["rules"]
    granted = {
        (rule["apiGroups"][0], resource): " ".join(rule["verbs"])
        for rule in rules
        for resource in rule["resources"]
    }
    assert granted == RIGHTS


@pytest.mark.parametrize(
    ("values", "flag"),
    [
        ({"image": {"repository": "mine", "tag": "7"}}, "--sidecar-image=mine:7"),
        (
            {"image": {"tag": 7}, "sidecar": {"image": {"repository": "small"}}},
            "--sidecar-image=small:7",
        ),
        ({"webhook": {"port": 9443}}, "--webhook-port=9443"),
        (
            {"sidecar": {"resources": {"requests": None, "limits": {"cpu": 0.5}}}},
            '--sidecar-resources={"limits":{"cpu":"0.5","memory":"1Gi"}}',
        ),
    ],
    ids=["one image", "two images", "a port", "resources"],
)
def test_values_reach_the_operator(values, flag):
    assert flag in pod_of(render(values), "operator")["containers"][0]["args"]


def test_a_lone_replica_has_no_budget():
    assert of_kind(render({}), "PodDisruptionBudget")
    assert not of_kind(render({"operator": {"replicas": 1}}), "PodDisruptionBudget")


def test_network_policies_open_exactly_the_ports_in_use():
    objects = render(EVERYTHING)
    for component in ("operator", "store"):
        rules = of_kind(objects, "NetworkPolicy")[f"router-{component}"]["spec"]["ingress"]
        (container,) = pod_of(objects, component)["containers"]
        opened = {port["port"] for rule in rules for port in rule["ports"]}
        assert opened == {port["name"] for port in container["ports"]}


def test_the_optional_objects_are_off_by_default():
    assert not of_kind(render({}), "NetworkPolicy", "PodMonitor", "PrometheusRule", "ConfigMap")
