"""Two replicas: one reconciles, both inject, and one that cannot work says so."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest

from tests.cluster.app import resource, seconds_until
from tests.cluster.kube import CHART, RELEASE, SYSTEM, Namespace, attempt, helm, until

_THERE = "--namespace", SYSTEM


@contextmanager
def no_pod_left_bare(namespace):
    answers, done = [], threading.Event()

    def keep_asking():
        while not done.wait(0.1):
            answers.append(namespace.injects())

    until(namespace.injects)
    with ThreadPoolExecutor(1) as pool:
        asker = pool.submit(keep_asking)
        try:
            yield
        finally:
            done.set()
        asker.result()
    print(f"{answers.count(False)} of {len(answers)} pods were left bare")
    assert set(answers) == {True}


def reconciles(cluster, name):
    cluster.apply(resource("Holdout", name))
    until(lambda: cluster.condition("holdouts", name, "Ready"))
    cluster.delete("holdouts", name)


def test_the_other_replica_takes_over_and_injects_meanwhile(system, default):
    system.wait_until_up()
    first = system.pod("operator")
    leading = {it: "operator_leader 1.0" in system.metrics(it) for it in system.pods("operator")}
    assert leading.pop(first)
    assert list(leading.values()) == [False]
    with no_pod_left_bare(default):
        system.delete("pods", first)
        took = seconds_until(lambda: system.pod("operator") != first)
        reconciles(default, "after-failover")
        until(lambda: first not in system.pods("operator"))
    print(f"{took:.1f} s until the other replica led")
    system.wait_until_up()


@pytest.mark.slow
def test_an_upgrade_that_moves_the_webhooks_port_leaves_no_pod_bare(system, default):
    old = set(system.pods("operator"))
    with no_pod_left_bare(default):
        helm("upgrade", CHART, "--reuse-values", "--set=webhook.port=9443", "--wait")
        until(lambda: not old & set(system.pods("operator")))
    reconciles(default, "after-upgrade")


@pytest.mark.slow
def test_the_operator_goes_on_without_a_watched_namespace_that_is_deleted(api, system, default):
    Namespace(api, "tenant").create()
    old = set(system.pods("operator"))
    helm("upgrade", CHART, "--reuse-values", "--set=watchNamespaces={default,tenant}")
    try:
        system.kubectl("delete", "namespace", "tenant")
        leader = until(lambda: (it := system.pod("operator")) not in old and it)
        until(lambda: "tenant has been deleted" in system.kubectl("logs", leader))
        reconciles(default, "after-tenant")
        until(lambda: "operator_ready 1.0" in system.metrics(leader))
        until(default.injects)
    finally:
        helm("rollback", "--wait")


@pytest.mark.slow
def test_missing_rights_are_reported_and_their_return_is_enough(system, example):
    url = f"/apis/rbac.authorization.k8s.io/v1/clusterroles/{RELEASE}-operator"
    rules = system.api.get(url).json()["rules"]

    def grant(granted):
        headers = {"Content-Type": "application/merge-patch+json"}
        system.api.patch(url, json={"rules": granted}, headers=headers).raise_for_status()

    def ready_replicas():
        return system.get("deployments", f"{RELEASE}-operator")["status"].get("readyReplicas", 0)

    try:
        grant([each for each in rules if "pods" not in each["resources"]])
        found = until(
            lambda: example.namespace.condition("holdouts", "support", "OperatorForbidden")
        )
        assert "list/watch/patch/delete pods" in found["message"]
        grant([])
        until(lambda: ready_replicas() == 0)
        leader = system.pod("operator")
        assert "operator_missing_rights 1.0" in system.metrics(leader)
        assert "lacks these rights" in example.findings()["operator-forbidden"]

        # A watch that is open stays open, so it takes a new pod to make kopf give up.
        grant([it | {"verbs": [verb for verb in it["verbs"] if verb != "watch"]} for it in rules])
        old = set(system.pods("operator"))
        system.delete("pods", leader)
        (new,) = until(lambda: set(system.pods("operator")) - old)
        until(lambda: "watches have stopped" in attempt("kubectl", "logs", new, *_THERE).stdout)
        system.delete("pods", new)
        assert seconds_until(lambda: new not in system.pods("operator")) < 20  # not by SIGKILL
    finally:
        grant(rules)
    until(lambda: ready_replicas() == 2)
    reconciles(example.namespace, "after-rights")
