"""What the pods themselves show: the app's, and the operator's and the store's. No I/O.

These checks need no status from the operator, so they work while it is down.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from smart_router_operator.api import names, statuses
from smart_router_operator.controller.runtime.objects import PULL_FAILURES, STARTING, sidecar_status
from smart_router_operator.controller.webhook.injection import find_sidecar
from smart_router_operator.controller.webhook.proxying import has_proxy
from smart_router_operator.doctor.findings import Diagnosis, error, warning
from smart_router_operator.kube.cluster_state import ClusterState, is_ready, part_of
from smart_router_operator.kube.requests import Json
from smart_router_operator.printing import some

RESTORE_RIGHTS = "Restore the chart's roles and their bindings: `helm upgrade` does that."
_WITHOUT = {
    "operator": "Pods are not injected, and nothing is trained, promoted or withdrawn.",
    "store": "No history is kept, and new pods cannot load a router.",
}


def examine_pods(state: ClusterState, *, refused: bool) -> Iterator[Diagnosis]:
    """One finding for all the pods that share a problem. `refused` explains why there are none."""
    pods = _current(state.pods)
    if not pods and not refused:
        yield error(
            "no-pods",
            f"No pod in the namespace {state.namespace} has the label {names.APP_LABEL}: "
            f"{state.app}.",
            "Put it on the pod template (spec.template.metadata.labels), or give --namespace.",
        )
    affected: dict[Diagnosis, list[str]] = defaultdict(list)
    for pod in pods:
        sidecar = find_sidecar(pod)
        for finding in filter(None, [_sidecar_problem(pod, sidecar), _proxy_problem(pod, sidecar)]):
            affected[finding].append(pod["metadata"]["name"])
    for finding, own in affected.items():
        where = f"In {len(own)} of {len(pods)} pods ({some(sorted(own))})"
        yield finding.model_copy(update={"problem": f"{where}, {finding.problem}"})


def _proxy_problem(pod: Json, sidecar: Json | None) -> Diagnosis | None:
    notes = pod["metadata"].get("annotations", {})
    if sidecar is None or not notes.get(names.PROXY_ANNOTATION):
        return None
    severity = warning if has_proxy(sidecar) else error
    if left_alone := notes.get(names.NOT_PROXIED_ANNOTATION):
        fix = "Make that change in the pod template, and roll the workload out again."
        return severity("not-proxied", f"calls to a model bypass the proxy: {left_alone}.", fix)
    if not has_proxy(sidecar):
        problem = "the proxy was asked for after the pod's creation."
        return error("not-proxied", problem, "Put the annotation on the pod template, and restart.")
    return None


def _sidecar_problem(pod: Json, sidecar: Json | None) -> Diagnosis | None:
    if sidecar is None:
        refusal = pod["metadata"].get("annotations", {}).get(names.WARNING_ANNOTATION)
        return error(
            "sidecar-missing",
            "the sidecar is missing, so every request goes out untouched.",
            refusal
            or "Restart the workload: a pod is injected only at its creation. If that does not "
            "help, check that the chart's watchNamespaces has this namespace, and that the API "
            "server can reach the operator on the chart's webhook.port (10250).",
        )
    if sidecar.get("restartPolicy") != "Always":
        return error(
            "sidecar-restart-policy",
            "the sidecar has lost its `restartPolicy: Always`, so the app never starts.",
            "Another mutating webhook, built before Kubernetes 1.28, drops that field. Upgrade "
            "it or exempt these pods from it, and restart the workload.",
        )
    return _container_problem(sidecar, sidecar_status(pod))


def _container_problem(sidecar: Json, status: Json) -> Diagnosis | None:
    now, last = (status.get(key, {}) for key in ("state", "lastState"))
    waiting = now.get("waiting", {})
    if waiting.get("reason") in PULL_FAILURES:
        return error(
            "sidecar-image",
            f"the sidecar's image {sidecar['image']} cannot be pulled, so the app cannot start.",
            "Push or load that image, or correct the chart's `image`, `sidecar.image` and "
            "`imagePullSecrets`. A pull Secret must exist in the app's namespace too.",
        )
    if "OOMKilled" in (each.get("terminated", {}).get("reason") for each in (now, last)):
        return (warning if "running" in now else error)(
            "sidecar-memory",
            "the sidecar was killed for lack of memory. While it is down, its pod is not Ready.",
            f"Raise the pod template's annotation {names.GROUP}/memory-limit.",
        )
    if (reason := waiting.get("reason")) not in (None, *STARTING):
        # A back-off's message names the pod, which would make a finding for each.
        why = reason if reason == "CrashLoopBackOff" else waiting.get("message", reason)
        return error(
            "sidecar-not-started",
            f"the sidecar cannot start ({why}), so the pod is not Ready.",
            f"See `kubectl describe pod` and `kubectl logs -c {names.SIDECAR_CONTAINER}`.",
        )
    return None


def examine_installation(state: ClusterState) -> Iterator[Diagnosis]:
    if state.our_pods is None:
        yield warning(
            "not-checked",
            "The operator, the store and its volume were not checked.",
            "That needs the right to list pods and claims in their namespace.",
        )
        return
    by_part = defaultdict(list)
    for pod in _current(state.our_pods):
        by_part[part_of(pod)].append(pod)
    if not by_part["operator"]:
        problem = f"The operator has no pod. {_WITHOUT['operator']}"
        yield error("operator-down", problem, "Install the chart, or scale its Deployment up.")
    elif not by_part["store"] and _has_built_in_store(by_part["operator"][0]):
        namespace = by_part["operator"][0]["metadata"]["namespace"]
        fix = f"Scale its Deployment to 1; see `kubectl get deployments -n {namespace}`."
        yield error("store-down", f"The store has no pod. {_WITHOUT['store']}", fix)
    for part, pods in by_part.items():
        if pods and not any(map(is_ready, pods)):
            yield _why_down(part, pods[0], state)


def _has_built_in_store(operator: Json) -> bool:
    words = (
        word for each in operator["spec"].get("containers", []) for word in each.get("args", [])
    )
    return any(word.startswith("--store=https://") for word in words)


def _why_down(part: str, pod: Json, state: ClusterState) -> Diagnosis:
    name, namespace = pod["metadata"]["name"], pod["metadata"]["namespace"]
    for volume in pod["spec"].get("volumes", []):
        claim = volume.get("persistentVolumeClaim", {}).get("claimName")
        if claim and (problem := claim_problem(state.our_claims, namespace, claim)):
            return error(
                "unbound-volume",
                f"The {part}'s claim {namespace}/{claim} {problem}. {_WITHOUT[part]}",
                "Give the cluster a default StorageClass, or set the chart's store.storageClass "
                "or store.existingClaim.",
            )
    if part == "operator" and (why := state.why_operator_unready):
        problem = f"The operator is not Ready, because {why}. {_WITHOUT[part]}"
        if why.reason == statuses.OPERATOR_FORBIDDEN:
            return error("operator-forbidden", problem, RESTORE_RIGHTS)
        return error("operator-down", problem, f"See `kubectl logs {name} -n {namespace}`.")
    problem = f"The {part} is not Ready. {_WITHOUT[part]}"
    return error(f"{part}-down", problem, f"See `kubectl describe pod {name} -n {namespace}`.")


def claim_problem(claims: Sequence[Json], namespace: str, name: str) -> str | None:
    for claim in claims:
        if (claim["metadata"]["namespace"], claim["metadata"]["name"]) == (namespace, name):
            phase = claim.get("status", {}).get("phase", "Pending")
            return None if phase == "Bound" else f"is {phase}, not Bound"
    return "does not exist"


def _current(pods: Iterable[Json]) -> list[Json]:
    return [
        pod
        for pod in pods
        if not pod["metadata"].get("deletionTimestamp")
        and pod.get("status", {}).get("phase") not in ("Succeeded", "Failed")
    ]
