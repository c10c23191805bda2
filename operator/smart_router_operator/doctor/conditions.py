"""What the operator has reported on an app's Holdout, each with its fix. No I/O."""

from collections.abc import Iterator

from smart_router_operator.api import names, statuses
from smart_router_operator.api.statuses import HoldoutStatus
from smart_router_operator.doctor.findings import Diagnosis, error, warning
from smart_router_operator.doctor.pods import RESTORE_RIGHTS
from smart_router_operator.kube.cluster_state import ClusterState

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


def examine_conditions(state: ClusterState) -> Iterator[Diagnosis]:
    yield from (
        error("pods-refused", f"{each.message}.", _REFUSAL_FIXES[each.reason])
        for each in state.refused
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
    problem = f"Sidecars are not serving the Live generation. {why}"
    if reason == "BadArtifact":
        fix = "The operator trains a replacement, unless the line is suspended."
        return error("bad-artifact", problem, f"{fix} See `kubectl get routergenerations`.")
    code = "sidecar-restart-policy" if reason == "RestartPolicyStripped" else "sidecar-error"
    return error(code, problem, logs)
