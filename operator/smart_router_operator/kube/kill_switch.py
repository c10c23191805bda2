"""Turns an app's routing off with the user's own rights, whether or not the operator runs.

It does what the operator would do about the Holdout's `disabled` annotation: it rewrites the
rollout, and touches each pod so that the kubelet refreshes its copy at once. It imports little,
since the command has five seconds.
"""

import json
import time
from concurrent.futures import ThreadPoolExecutor

from smart_router.errors import InputError
from smart_router.protocol import Mode
from smart_router.storage.rollout import ROLLOUT_KEY
from smart_router_operator.api import names
from smart_router_operator.kube.client import Cluster, NoSuchObjectError
from smart_router_operator.kube.requests import Json, Kind, WriteRequest

_SECOND_TOUCH_SECONDS = 1  # a kubelet may hear of the pod's change before the ConfigMap's
_PARALLEL_PODS = 8


def disable(cluster: Cluster, app: str) -> int:
    """Returns how many pods were told."""
    # First, or an operator that runs would put the rollout back.
    if not _annotate(cluster, Kind.HOLDOUT, app, {names.DISABLED_ANNOTATION: "true"}):
        raise InputError(
            f"the namespace {cluster.namespace} has no Holdout named {app}: give --namespace"
        )
    version = _switch_rollout_off(cluster, app)
    if version is None:
        return 0
    listed = cluster.all(Kind.POD, cluster.namespace, labelSelector=f"{names.APP_LABEL}={app}")
    pods = [pod["metadata"]["name"] for pod in listed]

    def touch_all(value: str) -> int:
        notes = {names.ROLLOUT_ANNOTATION: value}
        with ThreadPoolExecutor(_PARALLEL_PODS) as pool:
            return sum(pool.map(lambda pod: _annotate(cluster, Kind.POD, pod, notes), pods))

    touch_all(version)
    time.sleep(_SECOND_TOUCH_SECONDS)
    return touch_all(names.told_again(version))


def _switch_rollout_off(cluster: Cluster, app: str) -> str | None:
    """Returns the ConfigMap's new version. Without a ConfigMap, sidecars are off already."""
    name = names.rollout_name(app)
    found = cluster.get(Kind.CONFIG_MAP, cluster.namespace, name)
    if found is None:
        return None
    # As plain JSON, so that nothing but the mode changes.
    rollout = json.loads(found["data"][ROLLOUT_KEY])
    rollout["split"] = rollout.get("split", {}) | {"mode": Mode.DISABLED}
    patch = {"data": {ROLLOUT_KEY: json.dumps(rollout, indent=2, ensure_ascii=False)}}
    written = cluster.write(cluster.namespace, WriteRequest("patch", Kind.CONFIG_MAP, name, patch))
    return str(written["metadata"]["resourceVersion"])


def _annotate(cluster: Cluster, kind: Kind, name: str, notes: Json) -> bool:
    patch = WriteRequest("patch", kind, name, {"metadata": {"annotations": notes}})
    try:
        return bool(cluster.write(cluster.namespace, patch))
    except NoSuchObjectError:
        return False
