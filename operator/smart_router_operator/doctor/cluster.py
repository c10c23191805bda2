"""What fails silently in a cluster, going by an app's two resources and their statuses. No I/O."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from smart_router.protocol import Mode, TopUp
from smart_router_operator.api import names, statuses
from smart_router_operator.api.specs import FileSource, GenerationSpec, HoldoutSpec
from smart_router_operator.api.statuses import GenerationStatus, HoldoutStatus, Phase, Status
from smart_router_operator.doctor.findings import Diagnosis, error, warning
from smart_router_operator.doctor.pods import (
    RESTORE_RIGHTS,
    claim_problem,
    examine_installation,
    examine_pods,
)
from smart_router_operator.kube.cluster_state import ClusterState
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
    findings = [*examine_installation(state), *examine_pods(state, refused=refused)]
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
    """The applied generation whose spec will be trained from. An edit can make that an old one."""
    applied = [each for each in generations if each.status.line in (None, each.name)]
    return max(reversed(applied), key=lambda each: not _is_superseded(each.status), default=None)


def _is_superseded(status: Status) -> bool:
    return any(condition.reason == "Superseded" for condition in status.conditions)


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
            if problem := claim_problem(state.claims, state.namespace, name):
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
                yield error("operator-forbidden", why, RESTORE_RIGHTS)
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
