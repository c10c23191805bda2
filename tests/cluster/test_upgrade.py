"""From the last release to this one, and then through a backup and a restore.

The tests are the steps of one story, so they run together and in order. run.sh has unpacked the
release and built its images.
"""

import os
import tarfile
from pathlib import Path

import pytest

from smart_router.protocol import CatalogRequest
from smart_router.storage import artifact, history
from smart_router_operator.evaluation.promotion import TrainReport
from smart_router_operator.jobs import ledger
from tests.cluster import kube
from tests.cluster.app import App
from tests.cluster.kube import CHART, RELEASE, SYSTEM, helm, run, shell_lines, until

pytestmark = [pytest.mark.slow, pytest.mark.story, pytest.mark.timeout(900)]

_OPENERS = {
    "artifacts": lambda data, _: artifact.decode(data),
    "history": lambda data, key: list(history.decode(data, key)),
    "catalogs": lambda data, _: CatalogRequest.model_validate_json(data),
    "reports": lambda data, _: TrainReport.model_validate_json(data),
    "ledger": ledger.decode,
    "retention": lambda data, key: int(key.rpartition("/")[2]),
}


def follow_docs(page, heading, folder):
    section = (kube.ROOT / page).read_text().split(f"# {heading}\n")[1]
    commands = section.split("```sh\n")[1].split("```")[0]
    run("bash", "-euo", "pipefail", "-c", f"cd {folder}\n{commands}")


def purge():
    for line in shell_lines("docs/reference/operations.md", "Purge"):
        run("sh", "-c", line)


def back_up(folder):
    """Returns the store's objects by key."""
    follow_docs("docs/reference/store.md", "Back up", folder)
    with tarfile.open(folder / "store.tar.gz") as tar:
        return {it.name.removeprefix("./"): tar.extractfile(it).read() for it in tar}


def generations(app):
    return {
        each["metadata"]["name"]: (each["status"]["phase"], each["status"].get("artifact"))
        for each in app.namespace.list("routergenerations")
    }


def trainings(objects):
    return {key for key in objects if "/ledger/train/" in key}


@pytest.fixture(scope="module")
def released(api):
    """The released example, on the released chart, with history and a successor generation."""
    if kube.attempt("helm", "status", RELEASE, "--namespace", SYSTEM).returncode == 0:
        purge()
        run("kubectl", "delete", "deployments", "--all", "--namespace", "default")
    source = Path(os.environ["TESTCLUSTER_RELEASED"])
    kube.Namespace(api, SYSTEM).create()
    cluster = kube.Namespace(api, "released").create()
    helm("install", source / "charts/smart-router", "--set=image.tag=released", "--wait")
    until(cluster.injects)
    manifests = run("kubectl", "kustomize", source / "docs/examples/support")
    manifests = manifests.replace("support-agent:0.1.0", "support-agent:released")
    cluster.kubectl("create", "-f", "-", stdin=manifests)
    cluster.kubectl("wait", "deployment", "--all", "--for=condition=Available", "--timeout=3m")
    app = App(cluster)
    until(lambda: cluster.phase("support") == "Live", 400)
    app.settle()
    until(app.prunes)
    app.run_now("watchdog")
    cluster.kubectl("annotate", "routergeneration", "support", "smartrouter.dev/retrain=1")
    until(lambda: cluster.phase("support-2") not in ("Pending", "Training"), 400)
    app.settle()
    return app


def test_an_upgrade_under_traffic_fails_nothing_and_trains_nothing(api, released, tmp_path):
    before, stored = generations(released), back_up(tmp_path)
    with released.under_traffic() as sessions:
        # The released values, but for the tag, as `--reuse-values` carries them over.
        helm("upgrade", CHART, "--reuse-values", "--set=image.tag=0.1.0", "--wait")
        kube.System(api, SYSTEM).wait_until_up()
        released.run_now("watchdog")  # the new operator and Job, on the released history
        assert released.prunes()
    released.flush()
    until(lambda: {each.session for each in sessions} <= released.recorded(tmp_path))

    after = back_up(tmp_path)
    assert generations(released) == before
    assert trainings(after) == trainings(stored)
    assert stored.items() <= after.items()
    assert {key.split("/")[2] for key in stored} == set(_OPENERS)
    for key, data in stored.items():
        assert _OPENERS[key.split("/")[2]](data, key)
    parts = [
        part for key in after if "/history/" in key for part in history.decode(after[key], key)
    ]
    ids = [part.id for part in parts if part.agent == "support"]
    assert any(ids.count(each.session) > 1 for each in sessions), "no session had a second turn"


def test_the_released_plugin_fails_open_beside_the_new_sidecar_until_it_is_upgraded(released):
    released.replace_pod("rollout", "restart", "deployment/support")
    assert released.pod()["spec"]["initContainers"][0]["image"] == "smart-router:0.1.0"
    assert not released.prunes()
    failing = "holdouts", "support", "SidecarsFailing"
    until(lambda: "The plugin and" in released.namespace.condition(*failing)["message"])
    assert "release-mismatch" in released.findings()
    released.replace_pod("set", "image", "deployment/support", "agent=support-agent:0.1.0")
    until(released.prunes)


def test_the_documented_backup_restores_everything_after_a_purge(api, released, tmp_path):
    released.flush()
    before, live, stored = generations(released), released.live(), back_up(tmp_path)
    with released.under_traffic():
        purge()
        until(lambda: released.serving() is None)
        helm("install", CHART, "--wait")
        kube.System(api, SYSTEM).wait_until_up()
        follow_docs("docs/reference/store.md", "Restore", tmp_path)
        until(lambda: generations(released) == before and released.serving() == live)
    # A new pod has only the restored store to load from.
    released.replace_pod("rollout", "restart", "deployment/support")
    until(released.prunes)

    after = back_up(tmp_path)
    assert stored.items() <= after.items()
    assert trainings(after) == trainings(stored)
    assert generations(released) == before
