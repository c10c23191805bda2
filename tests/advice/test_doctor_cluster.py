"""`doctor NAME` over plain objects. The cluster tests run it against a real API server."""

from dataclasses import replace

import pytest

from smart_router_operator.doctor.cluster import diagnose
from smart_router_operator.kube import cluster_state
from smart_router_operator.kube.client import ApiError
from smart_router_operator.kube.cluster_state import ClusterState
from smart_router_operator.kube.workloads import RefusedWorkload
from tests.support.cli import run

SIDECAR = {"name": "smart-router", "image": "smart-router:0.1.0", "restartPolicy": "Always"}
ROLLOUT = {"name": "smart-router-rollout"}
NAME_TAKEN = {"smartrouter.dev/warning": "no sidecar: the pod already uses the name smart-router"}
RUNNING = {"state": {"running": {}}}
OOM = {"terminated": {"reason": "OOMKilled"}}


def pod(name="a", sidecar=SIDECAR, status=RUNNING, phase="Running", **metadata):
    return {
        "metadata": {"name": name, **metadata},
        "spec": {"initContainers": [{"name": "migrate"}, *filter(None, [sidecar])]},
        "status": {"phase": phase, "initContainerStatuses": [{"name": "smart-router", **status}]},
    }


def waiting(reason, message=""):
    return {"state": {"waiting": {"reason": reason, "message": message}}}


def ours(part, ready="True"):
    volumes = [{"persistentVolumeClaim": {"claimName": "data"}}] * (part == "store")
    labels = {"app.kubernetes.io/component": part}
    return {
        "metadata": {"name": part, "namespace": "system", "labels": labels},
        "spec": {"volumes": [{"secret": {}}, *volumes]},
        "status": {"conditions": [{"type": "Ready", "status": ready}]},
    }


def claim(namespace, name, phase):
    return {"metadata": {"namespace": namespace, "name": name}, "status": {"phase": phase}}


def holding(kind, message="Why", reason="R", truth="True"):
    return {"conditions": [{"type": kind, "status": truth, "reason": reason, "message": message}]}


def holdout(status=None, annotations=None, **spec):
    return {
        "metadata": {"name": "support", "annotations": annotations or {}},
        "spec": {"mode": "shadow", "history": {"text": "turns"}, **spec},
        "status": status or {},
    }


def generation(name="support", phase="Live", status=None, day=1, **spec):
    return {
        "metadata": {"name": name, "creationTimestamp": f"2030-01-0{day}T00:00:00Z"},
        "spec": {"app": "support", **spec},
        "status": {"phase": phase, "line": name, **(status or {})},
    }


HEALTHY = ClusterState(
    app="support",
    namespace="shop",
    pods=[pod()],
    holdout=holdout(),
    generations=[generation()],
    our_pods=[ours("operator"), ours("store")],
    our_claims=[claim("system", "data", "Bound")],
)
ON_VOLUME = {"volume": {"claimName": "logs"}}
SUPERSEDED = holding("Ready", reason="Superseded")
NO_TEXT = holdout(history={})
LAST_RUN = {"lastRun": "2030-01-01T00:00:00Z", "verdict": "error", "message": "The split is off."}

SOUND = {
    "healthy": {},
    "a sidecar that is starting": {"pods": [pod(status=waiting("PodInitializing"))]},
    "old pods on their way out": {
        "pods": [pod(), pod(sidecar=None, deletionTimestamp="now"), pod("b", None, phase="Failed")]
    },
    "a bucket for a store": {"our_pods": [ours("operator")], "our_claims": []},
    "a Live successor": {
        "generations": [
            generation(phase="Superseded"),
            generation("support-2", status={"line": "support"}, day=2, history=[ON_VOLUME]),
        ]
    },
    "a replaced line's volume": {
        "generations": [
            generation("v2", day=2),
            generation("v1", "Superseded", history=[ON_VOLUME]),
        ]
    },
    "the volume of a newer line, which an edit of the older one replaced": {
        "generations": [
            generation("v1"),
            generation("v2", "Superseded", SUPERSEDED, day=2, history=[ON_VOLUME]),
        ]
    },
    "no text, and none needed": {
        "holdout": NO_TEXT,
        "generations": [generation(history=[ON_VOLUME])],
        "claims": [claim("shop", "logs", "Bound")],
    },
}
# The change, then the finding's code and some of its words.
ERRORS = {
    "no pods": ({"pods": []}, "no-pods", "pod template"),
    "not injected": ({"pods": [pod(sidecar=None)]}, "sidecar-missing", "Restart the workload"),
    "refused by the webhook": (
        {"pods": [pod(sidecar=None, annotations={"smartrouter.dev/warning": "Bad port."})]},
        "sidecar-missing",
        "Bad port.",
    ),
    "the app's own container has our name": (
        {"pods": [pod(sidecar={"name": "smart-router"}, annotations=NAME_TAKEN)]},
        "sidecar-missing",
        "already uses the name",
    ),
    "restartPolicy dropped": (
        {"pods": [pod(sidecar={"name": "smart-router", "volumeMounts": [ROLLOUT]})]},
        "sidecar-restart-policy",
        "webhook",
    ),
    "image": (
        {"pods": [pod(status=waiting("ImagePullBackOff"))]},
        "sidecar-image",
        "smart-router:0.1.0 cannot be pulled",
    ),
    "a missing Secret": (
        {"pods": [pod(status=waiting("CreateContainerConfigError", 'secret "k" not found'))]},
        "sidecar-not-started",
        'secret "k" not found',
    ),
    "out of memory": (
        {"pods": [pod(status=waiting("CrashLoopBackOff") | {"lastState": OOM})]},
        "sidecar-memory",
        "memory-limit",
    ),
    "no Holdout": ({"holdout": None}, "no-holdout", "smart-router init support"),
    "no generation": ({"generations": []}, "no-live-generation", "smart-router init support"),
    "training failed": (
        {"generations": [generation(phase="Failed", status=holding("Stalled", "h.jsonl:7: bad"))]},
        "no-live-generation",
        "support is Failed. h.jsonl:7: bad.",
    ),
    "withdrawn by hand": (
        {"generations": [generation(phase="Withdrawn", withdrawn=True)]},
        "no-live-generation",
        "Clear its spec.withdrawn",
    ),
    "unseen by the operator": (
        {"generations": [generation() | {"status": {"observedGeneration": -1}}]},
        "no-live-generation",
        "watchNamespaces",
    ),
    "no text": ({"holdout": NO_TEXT}, "history-without-text", "spec.history.text"),
    "a pending claim": (
        {
            "generations": [generation(catalog=ON_VOLUME, history=[ON_VOLUME])],
            "claims": [claim("shop", "logs", "Pending")],
        },
        "unbound-volume",
        "logs, which is Pending",
    ),
    "the watchdog's claim": (
        {"holdout": holdout(watchdog={"history": [ON_VOLUME]})},
        "unbound-volume",
        "does not exist",
    ),
    "the store's claim": (
        {
            "our_pods": [ours("operator"), ours("store", "False")],
            "our_claims": [claim("system", "data", "Pending")],
        },
        "unbound-volume",
        "StorageClass",
    ),
    "store down": ({"our_pods": [ours("operator"), ours("store", "False")]}, "store-down", "-n "),
    "no operator": ({"our_pods": [ours("store")]}, "operator-down", "no pod"),
    "overdue": (
        {"holdout": holdout(holding("WatchdogOverdue"))},
        "watchdog-overdue",
        "cronjob support-watchdog",
    ),
    "cannot load": ({"holdout": holdout(holding("SidecarsFailing"))}, "sidecar-error", "Why."),
    "a plugin of another release": (
        {"holdout": holdout(holding("SidecarsFailing", reason="ReleaseMismatch"))},
        "release-mismatch",
        "Replace the app's pods",
    ),
    "the store scaled to 0": (
        {
            "our_pods": [
                ours("operator") | {"spec": {"containers": [{"args": ["--store=https://s"]}]}}
            ],
            "holdout": holdout(holding("NotRecording", reason="StoreDown")),
        },
        "store-down",
        "The store has no pod",
    ),
    "the store is full": (
        {"holdout": holdout(holding("NotRecording", reason="StoreFull"))},
        "store-full",
        "not recording",
    ),
    "a quota, with no operator to say so": (
        {
            "pods": [],
            "refused": [
                RefusedWorkload("support", "1", "Job a", "exceeded quota: q", "", None, None)
            ],
        },
        "pods-refused",
        "Raise the quota",
    ),
    "a quota, for a user who may not read Events": (
        {"pods": [], "holdout": holdout(holding("PodsRefused", reason="Quota"))},
        "pods-refused",
        "Raise the quota",
    ),
    "a rollout that cannot be written": (
        {"holdout": holdout(holding("Ready", reason="WriteRefused", truth="False"))},
        "not-ready",
        "Why.",
    ),
    "expired": ({"holdout": holdout(holding("Ready", reason="Expired"))}, "expired", "Why."),
    "paused": ({"holdout": holdout(holding("InjectionPaused"))}, "injection-paused", "Why."),
    "no rights": (
        {
            "our_pods": [ours("operator", "False"), ours("store")],
            "why_operator_unready": ApiError(503, "it may not list pods", "OperatorForbidden"),
        },
        "operator-forbidden",
        "list pods",
    ),
    "an upstream in a Secret": (
        {
            "pods": [
                pod(
                    annotations={
                        "smartrouter.dev/proxy": "openai",
                        "smartrouter.dev/not-proxied": "a Secret",
                    }
                )
            ]
        },
        "not-proxied",
        "bypass the proxy: a Secret",
    ),
}
WARNINGS = {
    "the default mode": ({"holdout": holdout(mode="disabled")}, "disabled", "spec.mode"),
    "the kill switch": (
        {"holdout": holdout(annotations={"smartrouter.dev/disabled": "true"})},
        "disabled",
        "smartrouter.dev/disabled-",
    ),
    "the kill switch, in another word": (
        {"holdout": holdout(annotations={"smartrouter.dev/disabled": "yes"})},
        "disabled",
        "smartrouter.dev/disabled-",
    ),
    "no pod serves yet": (
        {"holdout": holdout(holding("Ready", reason="Loading", truth="False"))},
        "not-ready",
        "Why.",
    ),
    "a sidecar that does not answer": (
        {
            "holdout": holdout(
                {"pods": {"total": 1, "serving": 0, "unknown": 1, "withoutSidecar": 0}}
            )
        },
        "sidecars-silent",
        "1 of 1",
    ),
    "the default fraction": ({"holdout": holdout(mode="active")}, "none-routed", "routeFraction"),
    "no control": (
        {"holdout": holdout(mode="active", routeFraction=1, holdoutFraction=0)},
        "no-control",
        "holdoutFraction",
    ),
    "no text, but a file too": (
        {
            "holdout": NO_TEXT,
            "generations": [generation(history=[{"recorded": {}}, {"uri": "gs://b/logs"}])],
        },
        "history-without-text",
        "turns",
    ),
    "a top-up that nothing can validate": (
        {"holdout": holdout(topUp="append", history={"text": "opening"})},
        "history-without-turns",
        "turns",
    ),
    "out of memory once": (
        {"pods": [pod(status=RUNNING | {"lastState": OOM})]},
        "sidecar-memory",
        "memory-limit",
    ),
    "a failed edit": ({"generations": [generation(status=holding("Stalled"))]}, "stalled", "Why."),
    "no verdict": (
        {"holdout": holdout({"verdict": "error", "watchdog": LAST_RUN})},
        "watchdog-error",
        "The split is off.",
    ),
    "lost history": ({"holdout": holdout(holding("HistoryLost"))}, "history-lost", "Why."),
    "a higher bill": ({"holdout": holdout(holding("BillMayRise"))}, "bill-may-rise", "evaluate"),
    "a user with few rights": ({"our_pods": None}, "not-checked", "right to list"),
}


@pytest.mark.parametrize("case", SOUND)
def test_what_is_no_problem(case):
    assert diagnose(replace(HEALTHY, **SOUND[case])) == []


@pytest.mark.parametrize("case", [*ERRORS, *WARNINGS])
def test_each_problem_gives_one_finding_with_its_fix(case):
    change, code, words = (ERRORS | WARNINGS)[case]
    (finding,) = diagnose(replace(HEALTHY, **change))
    assert (finding.code, finding.severity) == (code, "error" if case in ERRORS else "warning")
    assert words in f"{finding.problem} {finding.fix}"


def test_pods_that_share_a_problem_share_a_finding():
    pods = [pod("sound"), *(pod(name, sidecar=None) for name in "edcba")]
    (finding,) = diagnose(replace(HEALTHY, pods=pods))
    assert finding.problem.startswith("In 5 of 6 pods (a, b, c and 2 more), the sidecar is missing")


@pytest.mark.parametrize(
    ("change", "code"), [({}, 0), ({"our_pods": None}, 0), ({"holdout": None}, 1)]
)
def test_only_an_error_fails_the_command(monkeypatch, change, code):
    monkeypatch.setattr(cluster_state, "fetch_state", lambda *_: replace(HEALTHY, **change))
    result = run("doctor", "support", "--json")
    assert (result.code, result.json["ok"]) == (code, not code)


@pytest.mark.parametrize(
    ("words", "message"),
    [(["support"], "no usable kubeconfig"), ([], "give either"), (["a,b"], "cannot name an app")],
)
def test_bad_input(words, message):
    result = run("doctor", *words)
    assert (result.code, result.out) == (2, "")
    assert message in result.err
