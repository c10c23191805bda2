"""The built-in store among tenants: a quota, a refusal, and a namespace that is deleted."""

from contextlib import contextmanager

import pytest
import yaml

from tests.cluster.kube import RELEASE, SYSTEM, Namespace, run, until


@contextmanager
def store_with(system, flag):
    """Restarts the store with one more flag, and again without it. Each start makes it sweep."""
    installed = yaml.safe_load_all(run("helm", "get", "manifest", RELEASE, "--namespace", SYSTEM))
    store = ("Deployment", f"{RELEASE}-store")
    (deployment,) = (it for it in installed if it and (it["kind"], it["metadata"]["name"]) == store)
    (container,) = deployment["spec"]["template"]["spec"]["containers"]
    usual = container["args"]

    def restart(args):
        container["args"] = args
        # Applied as Helm applies it, or a later `helm upgrade` would see a conflict.
        as_helm = "--server-side", "--field-manager=helm"
        system.kubectl("apply", *as_helm, "--filename=-", stdin=yaml.safe_dump(deployment))
        system.wait_until_up()

    restart([*usual, flag])
    try:
        yield
    finally:
        restart(usual)


def recording_cause(app):
    return app.sidecar("status").json()["recordingCause"]


def test_a_namespace_over_its_quota_is_told_so_and_loses_nothing(example, system, tmp_path):
    with store_with(system, "--namespace-quota=4Ki"):
        sessions = example.send(2)
        until(lambda: recording_cause(example) == "store-quota")
        condition = lambda: example.namespace.condition("holdouts", "support", "NotRecording")  # noqa: E731
        until(lambda: condition()["reason"] == "StoreQuota")
        assert example.prunes()
    example.flush()
    assert recording_cause(example) is None
    until(lambda: {each.session for each in sessions} <= example.recorded(tmp_path))


@pytest.mark.slow
def test_a_refusal_is_named_and_a_deleted_namespace_is_removed(api, example, system, tmp_path):
    """Two faults share the store's restarts, which are slow."""

    def folders(path):
        return system.shell("store", f"ls {path} 2>/dev/null || true").split()

    Namespace(api, "leaving").create()
    system.shell("store", "mkdir -p /data/leaving/app/history && touch /data/leaving/app/history/a")
    system.kubectl("delete", "namespace", "leaving")
    with store_with(system, "--namespace=some-other"):
        example.send(1)
        until(lambda: recording_cause(example) == "store-refused")
        until(lambda: "leaving" in folders("/data/.deleted"))
        assert "leaving" in folders("/data")
        system.shell("store", "touch --date='36 days ago' /data/.deleted/leaving")
    until(lambda: "leaving" not in folders("/data"))
    assert "default" in folders("/data")
    (later,) = example.send(1)
    until(lambda: later.session in example.recorded(tmp_path))
