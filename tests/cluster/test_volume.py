"""Training from a PersistentVolumeClaim, for files that are too large for a ConfigMap."""

import pytest

from tests.cluster.app import resource
from tests.cluster.kube import ROOT, pod, until

_NAME = "from-volume"


def fill_claim(namespace, *files):
    request = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
    header = {"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"name": _NAME}}
    mounts = [{"name": "data", "mountPath": "/data"}]
    loader = pod(
        "loader",
        container={"command": ["sleep", "600"], "volumeMounts": mounts},
        volumes=[{"name": "data", "persistentVolumeClaim": {"claimName": _NAME}}],
    )
    namespace.apply(header | {"spec": request}, loader)
    namespace.kubectl("wait", "pod/loader", "--for=condition=Ready", "--timeout=2m")
    for file in files:
        namespace.kubectl("cp", file, f"loader:/data/{file.name}")
    namespace.kubectl("delete", "pod/loader", "--grace-period=1")


@pytest.mark.slow
def test_a_generation_trains_on_files_from_a_volume(default):
    files = [ROOT / "docs/examples/support" / name for name in ("tools.json", "history.jsonl.gz")]
    fill_claim(default, *files)
    tools, log = ({"volume": {"claimName": _NAME, "path": file.name}} for file in files)
    default.apply(resource("RouterGeneration", _NAME, app=_NAME, catalog=tools, history=[log]))
    until(lambda: default.phase(_NAME) in ("Live", "Failed"))
    status = default.get("routergenerations", _NAME)["status"]
    default.kubectl("delete", "rg,pvc", _NAME, "--wait=false")
    assert status["phase"] == "Live", status
    assert status["sessions"] > 1000
