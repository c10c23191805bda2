"""What fails silently in a cluster: in an app's resources and pods, and in ours. No I/O."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from smart_router.protocol import Mode, TopUp
from smart_router_operator.api import names, statuses
from smart_router_operator.api.specs import FileSource, GenerationSpec, HoldoutSpec
from smart_router_operator.api.statuses import GenerationStatus, HoldoutStatus, Phase, Status
from smart_router_operator.controller.runtime.objects import PULL_FAILURES, STARTING
from smart_router_operator.controller.webhook.proxying import has_proxy
from smart_router_operator.doctor.findings import Diagnosis, error, warning
from smart_router_operator.kube.cluster_state import ClusterState, is_ready, part_of
from smart_router_operator.kube.requests import Json

_REFUSAL_FIXES = {
    "Quota": "Raise the quota, or lower the pods' resources. See `kubectl describe quota`.",
    "LimitRange": "Fit the pods' resources to `kubectl describe limitrange`.",
    "Admission": "Change the pod template or the policy that refuses it.",
}
# By the reason of NotRecording. With no sidecars, the pods have a finding already.
_NOT_RECORDING = {
    "StoreDown": ("store-down", "Check the store's Deployment, and any NetworkPolicy in between."),
    "StoreFull": ("store-full", "Enlarge the store's volume, or lower history.retentionDays."),
    "StoreQuota": ("store-quota", "Raise the chart's store.namespaceQuota, or keep less history."),
    "WritesFailing": ("not-recording", "Check that the app's pods may write to the store."),
}
# Reasons for which a Holdout is not Ready: those with a condition of their own, and mere waits.
_REPEATED = (*statuses.POD_REASONS, statuses.INJECTION_PAUSED)
_MAY_PASS = ("Loading", "PinTraining")
_NAMES_SHOWN = 3
_RESTORE_RIGHTS = "Restore the chart's roles and their bindings: `helm upgrade` does that."
_WITHOUT = {
    "operator": "Pods are not injected, and nothing is trained, promoted or withdrawn.",
    "store": "No history is kept, and new pods cannot load a router.",
}


@dataclass(frozen=True)
class _Generation:
    name: str
    spec: GenerationSpec
    status: GenerationStatus


def diagnose(state: ClusterState) -> list[Diagnosis]:
    oldest_first = sorted(
        state.generations, key=lambda each: each["metadata"].get("creationTimestamp", "")
    )
    generations = [_read(each) for each in oldest_first]
    current = _current_line(generations)
    holdout = HoldoutSpec.model_validate(state.holdout.get("spec", {})) if state.holdout else None
    reported = list(_conditions(state))
    refused = any(each.code == "pods-refused" for each in reported)
    findings = [*_examine_installation(state), *_examine_pods(state, refused=refused)]
    seen = {each.code for each in findings}
    findings += [each for each in reported if each.code not in seen]
    if state.holdout and holdout:
        findings += _switches(state.app, state.holdout, holdout)
        findings += _watching(state.app, state.holdout)
        findings += _history_text(holdout, current)
    else:
        problem = f"There is no Holdout named {state.app}, so nothing is recorded or routed."
        findings.append(error("no-holdout", problem, _write_one(state.app)))
    findings += _lineage(state.app, generations, current)
    findings += _volumes(state, holdout, current)
    return findings


def _read(generation: Json) -> _Generation:
    return _Generation(
        generation["metadata"]["name"],
        GenerationSpec.model_validate(generation["spec"]),
        GenerationStatus.model_validate(generation.get("status", {})),
    )


def _current_line(generations: Sequence[_Generation]) -> _Generation | None:
    """The newest that a user applied: its spec is the one that will be trained from."""
    applied = [each for each in generations if each.status.line in (None, each.name)]
    return applied[-1] if applied else None


def _write_one(app: str) -> str:
    return f"`smart-router init {app} --app MODULE:AGENT` writes one."


def _said(status: Status, kind: str, truth: str = "True") -> str | None:
    """A condition's message, as a sentence."""
    for condition in status.conditions:
        if (condition.type, condition.status) == (kind, truth):
            return condition.message.rstrip(".") + "."
    return None


def _switches(app: str, holdout: Json, spec: HoldoutSpec) -> Iterator[Diagnosis]:
    if names.is_disabled(holdout["metadata"].get("annotations", {})):
        fix = f"To undo it: kubectl annotate holdout {app} {names.DISABLED_ANNOTATION}-"
        yield warning("disabled", "The Holdout's kill switch is on, so nothing is routed.", fix)
    elif spec.mode is Mode.DISABLED:
        problem = "The Holdout's mode is disabled, so nothing is recorded or routed."
        yield warning("disabled", problem, "Set spec.mode to shadow.")
    elif spec.mode is Mode.ACTIVE and not spec.route_fraction * (1 - spec.holdout_fraction):
        problem = "The Holdout is active, but its split routes no session."
        yield warning("none-routed", problem, "Raise spec.routeFraction, which defaults to 0.")
    elif spec.mode is Mode.ACTIVE and spec.route_fraction == 1 and not spec.holdout_fraction:
        problem = "Every session is routed, so the watchdog has no control to compare them with."
        yield warning("no-control", problem, "Set spec.holdoutFraction to 0.1.")


def _watching(app: str, holdout: Json) -> Iterator[Diagnosis]:
    status = HoldoutStatus.model_validate(holdout.get("status", {}))
    look = f"See `kubectl describe cronjob {names.watchdog_name(app)}` and its Jobs' pods."
    if why := _said(status, statuses.WATCHDOG_OVERDUE):
        problem = f"The watchdog is overdue, so a harmful router would stay in service. {why}"
        yield error("watchdog-overdue", problem, look)
    elif status.verdict == "error" and status.watchdog:
        problem = f"The watchdog's last run gave no verdict. {status.watchdog.message}"
        yield warning("watchdog-error", problem, look)


def _history_text(holdout: HoldoutSpec, line: _Generation | None) -> Iterator[Diagnosis]:
    if line is None or line.spec.judges == ["prototype"]:
        return
    recorded = [source.recorded is not None for source in line.spec.history]
    trains = f"{line.name} trains on recorded sessions, but the Holdout records"
    fix = "Set the Holdout's spec.history.text to turns, which stores users' messages, redacted."
    if holdout.history.text == "none" and any(recorded):
        problem = f"{trains} none of their words, so it learns nothing from them."
        yield (error if all(recorded) else warning)("history-without-text", problem, fix)
    elif holdout.history.text == "opening" and all(recorded) and holdout.top_up is not TopUp.NONE:
        problem = f"{trains} only their first messages, so its top-up cannot be validated."
        yield warning("history-without-turns", problem, fix)


def _lineage(
    app: str, generations: Sequence[_Generation], line: _Generation | None
) -> Iterator[Diagnosis]:
    if line is None:
        problem = f"No RouterGeneration has `app: {app}`, so nothing is pruned."
        yield error("no-live-generation", problem, _write_one(app))
        return
    look = f"See `kubectl describe routergeneration {line.name}`."
    stalled = _said(line.status, statuses.STALLED)
    if not any(each.status.phase is Phase.LIVE for each in generations):
        why = stalled or _said(line.status, statuses.READY, "False") or ""
        phase = f"is {line.status.phase}" if line.status.phase else "has no status"
        problem = f"No generation is Live, so nothing is pruned. {line.name} {phase}. {why}"
        yield error("no-live-generation", problem.strip(), _revive(line) or look)
    elif stalled and not any(it.reason in statuses.POD_REASONS for it in line.status.conditions):
        yield warning("stalled", f"{line.name} is stalled. {stalled}", look)
    if failing := _said(line.status, statuses.RETRAIN_FAILING):
        yield warning("retrain-failing", f"{line.name} is not being retrained. {failing}", look)


def _revive(line: _Generation) -> str | None:
    if line.spec.withdrawn:
        return "Clear its spec.withdrawn."
    if line.status.phase is None:
        return "Check that the operator runs, and that its watchNamespaces has this namespace."
    if line.spec.suspend:
        return "Clear its spec.suspend."
    if line.status.phase is Phase.TRAINING:
        return f"Wait for it: kubectl wait routergeneration/{line.name} --for=condition=Ready"
    return None


def _volumes(
    state: ClusterState, holdout: HoldoutSpec | None, line: _Generation | None
) -> Iterator[Diagnosis]:
    readers: dict[str, Sequence[FileSource | None]] = {
        "The watchdog": holdout.watchdog.history if holdout else [],
        "Training": [line.spec.catalog, *line.spec.history] if line else [],
    }
    for reader, sources in readers.items():
        for name in sorted({each.volume.claim_name for each in sources if each and each.volume}):
            if problem := _claim_problem(state.claims, state.namespace, name):
                yield error(
                    "unbound-volume",
                    f"{reader} reads the claim {name}, which {problem}, so its Job cannot start.",
                    f"See `kubectl describe pvc {name}`, or correct the source's claimName.",
                )


def _conditions(state: ClusterState) -> Iterator[Diagnosis]:
    """What the operator has reported on the Holdout, each with its fix."""
    yield from (
        error("pods-refused", f"{it.message}.", _REFUSAL_FIXES[it.reason]) for it in state.refused
    )
    logs = f"See `kubectl logs -l {names.APP_LABEL}={state.app} -c {names.SIDECAR_CONTAINER}`."
    status = HoldoutStatus.model_validate((state.holdout or {}).get("status", {}))
    yield from _not_serving(state.app, status, logs)
    for condition in status.conditions:
        why, reason = condition.message.rstrip(".") + ".", condition.reason
        match condition.type:
            case statuses.PODS_REFUSED if not state.refused:
                yield error("pods-refused", why, _REFUSAL_FIXES.get(reason, ""))
            case statuses.INJECTION_PAUSED:
                fix = "Mend that cause, then restart the workload so that its pods get the sidecar."
                yield error("injection-paused", why, fix)
            case statuses.NOT_RECORDING if reason in _NOT_RECORDING:
                code, fix = _NOT_RECORDING[reason]
                yield error(code, f"The app is not recording. {why}", fix)
            case statuses.CLIENT_CHANGED:
                problem = "The agent's client sends other requests than it would without the proxy."
                yield error("client-changed", problem, why)
            case statuses.HISTORY_LOST:
                yield warning("history-lost", why, logs)
            case statuses.OPERATOR_FORBIDDEN:
                yield error("operator-forbidden", why, _RESTORE_RIGHTS)
            case statuses.BILL_MAY_RISE:
                yield warning("bill-may-rise", why, "Try settings with `smart-router evaluate`.")
            case statuses.SIDECARS_FAILING:
                yield _sidecars_failing(reason, why, logs)


def _not_serving(app: str, status: HoldoutStatus, logs: str) -> Iterator[Diagnosis]:
    """The faults that have no condition of their own."""
    if status.pods and status.pods.unknown:
        problem = (
            f"In {status.pods.unknown} of {status.pods.total} pods the sidecar does not answer the "
            "operator, so it may be neither routing nor recording."
        )
        yield warning("sidecars-silent", problem, f"{logs} Check any NetworkPolicy too.")
    look = f"See `kubectl describe holdout {app}`."
    for ready in (each for each in status.conditions if each.type == statuses.READY):
        why = ready.message.rstrip(".") + "."
        if ready.reason == "Expired":
            yield error("expired", why, f"{look} It says why no retrain has replaced it.")
        elif ready.status == "False" and ready.reason not in _REPEATED:
            severity = warning if ready.reason in _MAY_PASS else error
            yield severity("not-ready", f"The Holdout is not Ready. {why}", look)


def _sidecars_failing(reason: str, why: str, logs: str) -> Diagnosis:
    if reason == "ProxyError":
        return error("proxy-error", f"The agent's calls to its model may fail. {why}", logs)
    if reason == "ReleaseMismatch":
        return error("release-mismatch", why, "Replace the app's pods once both are upgraded.")
    problem = f"Sidecars are not serving the Live generation. {why}"
    if reason == "BadArtifact":
        fix = "The operator trains a replacement, unless the line is suspended."
        return error("bad-artifact", problem, f"{fix} See `kubectl get routergenerations`.")
    code = "sidecar-restart-policy" if reason == "RestartPolicyStripped" else "sidecar-error"
    return error(code, problem, logs)


def _examine_pods(state: ClusterState, *, refused: bool) -> Iterator[Diagnosis]:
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
        for finding in filter(None, [_sidecar_problem(pod), _proxy_problem(pod)]):
            affected[finding].append(pod["metadata"]["name"])
    for finding, own in affected.items():
        where = f"In {len(own)} of {len(pods)} pods ({_some(own)})"
        yield finding.model_copy(update={"problem": f"{where}, {finding.problem}"})


def _proxy_problem(pod: Json) -> Diagnosis | None:
    notes = pod["metadata"].get("annotations", {})
    sidecar = _named(pod["spec"].get("initContainers"))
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


def _sidecar_problem(pod: Json) -> Diagnosis | None:
    sidecar = _named(pod["spec"].get("initContainers"))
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
    return _container_problem(sidecar, _named(pod.get("status", {}).get("initContainerStatuses")))


def _container_problem(sidecar: Json, status: Json | None) -> Diagnosis | None:
    now, last = ((status or {}).get(key, {}) for key in ("state", "lastState"))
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


def _examine_installation(state: ClusterState) -> Iterator[Diagnosis]:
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
        if claim and (problem := _claim_problem(state.our_claims, namespace, claim)):
            return error(
                "unbound-volume",
                f"The {part}'s claim {namespace}/{claim} {problem}. {_WITHOUT[part]}",
                "Give the cluster a default StorageClass, or set the chart's store.storageClass "
                "or store.existingClaim.",
            )
    if part == "operator" and (why := state.why_operator_unready):
        problem = f"The operator is not Ready, because {why}. {_WITHOUT[part]}"
        if why.reason == statuses.OPERATOR_FORBIDDEN:
            return error("operator-forbidden", problem, _RESTORE_RIGHTS)
        return error("operator-down", problem, f"See `kubectl logs {name} -n {namespace}`.")
    problem = f"The {part} is not Ready. {_WITHOUT[part]}"
    return error(f"{part}-down", problem, f"See `kubectl describe pod {name} -n {namespace}`.")


def _claim_problem(claims: Sequence[Json], namespace: str, name: str) -> str | None:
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


def _named(containers: Sequence[Json] | None) -> Json | None:
    return next((one for one in containers or [] if one["name"] == names.SIDECAR_CONTAINER), None)


def _some(pods: Sequence[str]) -> str:
    return ", ".join([*sorted(pods)[:_NAMES_SHOWN], *["..."] * (len(pods) > _NAMES_SHOWN)])
