"""The release over its life: watched, upgraded, rolled back, uninstalled and purged, in order."""

import json
import re

import yaml

from tests.cluster.app import day_zero
from tests.cluster.kube import CHART, RELEASE, SYSTEM, Namespace, helm, pod, run, shell_lines, until

_UPGRADE = {
    "watchNamespaces": ["default"],
    "imagePullSecrets": [{"name": "registry"}],
    "networkPolicy": {"enabled": True},
    "monitoring": {"dashboard": True},
}


def certificate(system):
    return system.get("secrets", f"{RELEASE}-tls")["data"]


def test_the_alerts_and_the_dashboard_use_metrics_that_exist(system, example):
    operator = system.path("pods", f"{system.pod('operator')}:8080/proxy/metrics")
    exposed = system.api.get(operator).text + example.sidecar("metrics").text
    known = set(re.findall(r"^# TYPE (\w+)", exposed, re.MULTILINE))
    alerts = yaml.safe_load((CHART / "files/alerts.yaml").read_text())["groups"][0]["rules"]
    panels = json.loads((CHART / "files/dashboard.json").read_text())["panels"]
    queries = [each["expr"] for each in alerts + [it for one in panels for it in one["targets"]]]
    used = {name.removesuffix("_bucket") for name in re.findall(r"smart_\w+", " ".join(queries))}
    assert used
    assert not used - known


def test_upgrade_and_rollback_under_traffic(api, system, example, tmp_path):
    cluster, operator = example.namespace, system.account("operator")
    elsewhere = Namespace(api, "elsewhere").create()
    live, before = example.live(), certificate(system)
    (tmp_path / "values.yaml").write_text(yaml.safe_dump(_UPGRADE))

    with example.under_traffic() as sessions:
        helm("upgrade", CHART, "--values", tmp_path / "values.yaml", "--wait")
        system.wait_until_up()
        private = pod("private", "private")  # a replica that is stopping may still answer
        secrets = until(lambda: cluster.admit(private).json()["spec"]["imagePullSecrets"])
        assert secrets == _UPGRADE["imagePullSecrets"]
        assert not elsewhere.injects()
        assert not elsewhere.allows(operator, "list", "pods")
        # With one Role it still does its whole job.
        cluster.apply(day_zero("confined", "confined"))
        until(lambda: cluster.phase("confined") == "Live")

        helm("rollback", "--wait")
        system.wait_until_up()
        until(elsewhere.injects)

    assert certificate(system) == before
    example.settle()
    assert example.serving() == live
    example.flush()
    until(lambda: {each.session for each in sessions} <= example.recorded(tmp_path))


def test_uninstall_leaves_agents_routing_and_data_kept(system, example, tmp_path):
    live, stored = example.live(), example.recorded(tmp_path)
    with example.under_traffic():
        helm("uninstall", "--wait")
        assert example.prunes()
        helm("install", CHART, "--wait")
        system.wait_until_up()
    assert example.serving() == example.live() == live
    # The new install has a new CA, which the running sidecar must learn.
    (session,) = example.send(1)
    until(lambda: stored | {session.session} <= example.recorded(tmp_path))


def test_the_documented_purge_leaves_nothing_but_running_agents(api, example):
    with example.under_traffic():
        for line in shell_lines("docs/reference/operations.md", "Purge"):
            run("sh", "-c", line)
    kinds = "crds,clusterroles,clusterrolebindings,mutatingwebhookconfigurations"
    assert not re.findall(r".*smart-?router.*", run("kubectl", "get", kinds, "--output=name"))
    assert not Namespace(api, SYSTEM).list("persistentvolumeclaims")
    ours = [
        "get",
        "cronjobs,jobs,configmaps,secrets",
        "--selector=smartrouter.dev/app",
        "--output=name",
    ]
    until(lambda: not example.namespace.kubectl(*ours))
    assert not example.prunes()
