"""Faults that used to pass for health, and those that the operator mends by itself."""

import json

import pytest
from prometheus_client import generate_latest

from smart_router.storage.rollout import SidecarStatus
from smart_router_operator.controller.state import Fault, Sighting
from smart_router_operator.kube.requests import Kind
from tests.controller.pods import pod, run_pod
from tests.controller.world import sha

HOLDOUT = ("support", Kind.HOLDOUT)
CORRUPT = {"artifact_fault": "corrupt", "error": "cannot load support: it is corrupt"}


def report(world, generation=None, artifact=None, **fields):
    """What the sidecar of the app's one pod says."""
    found = world.api.all(Kind.POD).get("a")
    uid = found["metadata"]["uid"] if found else run_pod(world, "a")
    sha256 = generation and sha(artifact or generation)
    status = SidecarStatus(mode="active", generation=generation, sha256=sha256, **fields)
    world.sidecars[uid] = Sighting(status, None)
    world.reconcile()


def test_nothing_is_ready_while_no_pod_serves(live):
    report(live)
    assert live.state() == live.state(*HOLDOUT) == "Reconciling: Loading"
    report(live, error="cannot load support: the store is down")
    assert live.state() == live.state(*HOLDOUT) == "Stalled: NotServing"
    assert "0 of 1 pods serve it. 1 of 1 sidecars have a problem" in live.message()
    report(live, "support")
    assert (live.state(), live.state(*HOLDOUT)) == ("Ready: Live", "Ready: Active")


def test_pods_without_the_sidecar_neither_serve_nor_record(live):
    run_pod(live, "bare", pod())
    live.reconcile()
    assert live.state() == "Stalled: NotServing"
    assert live.conditions(*HOLDOUT)["NotRecording"]["reason"] == "NoSidecars"


def test_sidecars_that_the_operator_cannot_reach_may_well_serve(live):
    run_pod(live, "behind-a-policy")
    live.reconcile()
    assert live.state() == "Ready: Live"


def test_a_damaged_artifact_is_trained_again_and_the_same_bytes_are_a_cure(live):
    live.wait(minutes=1)
    report(live, **CORRUPT)
    assert (live.state(), live.status("support-2")["trigger"]) == (
        "Reconciling: NotServing",
        "repair",
    )
    live.train("support-2", artifact="support")
    assert (live.served, live.state(), live.training()) == (
        "support-2",
        "Reconciling: NotServing",
        {},
    )
    report(live, "support-2", artifact="support")
    live.wait(hours=1)
    assert (live.state(), live.training()) == ("Ready: Live", {})


def test_repairs_that_do_not_help_come_ever_more_seldom(live):
    live.wait(minutes=1)
    report(live, **CORRUPT)
    for number, minutes in ((2, 2), (3, 4)):
        live.fail(f"support-{number}", "the store is full")
        live.wait(minutes=minutes, seconds=-5)
        assert live.training() == {}
        live.wait(seconds=5)
    assert list(live.training()) == ["support-4"]


@pytest.mark.parametrize(("restored", "served"), [(False, "support-2"), (True, "support")])
def test_with_the_history_lost_too_it_observes_unless_the_artifact_is_back(live, restored, served):
    live.wait(minutes=1)
    report(live, **CORRUPT)
    if restored:
        report(live, "support")
    live.train("support-2", "observing")
    assert live.served == served


def test_a_lost_artifact_that_only_the_scheduled_check_finds_is_replaced(live):
    live.check(artifactLost=True)
    live.train("support-2", "observing")
    assert (live.served, live.training()) == ("support-2", {})


@pytest.mark.parametrize(
    ("cause", "reason"),
    [
        ("store-down", "StoreDown"),
        ("store-quota", "StoreQuota"),
        ("store-refused", "WritesFailing"),
    ],
)
def test_a_sidecar_that_cannot_record_says_why(live, cause, reason):
    report(live, "support", recording_cause=cause, recording_error="so it goes")
    found = live.conditions(*HOLDOUT)["NotRecording"]
    assert (found["reason"], found["message"]) == (reason, "a cannot save history: so it goes")
    series = f'trouble{{app="support",namespace="shop",reason="{reason}",type="NotRecording"}} 1.0'
    assert series in generate_latest(live.metrics.registry).decode()
    report(live, "support")
    assert "NotRecording" not in live.conditions(*HOLDOUT)


def test_the_stores_and_the_operators_own_faults_show_on_an_idle_app(live):
    live.observed.store_fault = Fault("StoreFull", "It is full")
    live.observed.missing_rights = "delete pods"
    live.reconcile()
    conditions = live.conditions(*HOLDOUT)
    assert conditions["NotRecording"]["reason"] == "StoreFull"
    assert "delete pods" in conditions["OperatorForbidden"]["message"]


def test_lost_history_is_reported_for_an_hour(live):
    report(live, "support", crashes=1, history_lost=7, history_lost_at=live.api.now)
    live.wait(minutes=59)
    assert "lost 7 parts" in live.conditions(*HOLDOUT)["HistoryLost"]["message"]
    live.wait(minutes=1)
    assert "HistoryLost" not in live.conditions(*HOLDOUT)


@pytest.mark.parametrize(
    ("code", "answer", "phase"),
    [
        (0, {"outcome": "passed", "message": "Good.", "sha256": sha("a")}, "Live"),
        (2, {"error": "h.jsonl:7: bad"}, "Failed"),
    ],
)
def test_a_result_is_read_though_a_meshs_container_runs_on(world, code, answer, phase):
    world.apply()
    job = world.training()["support"]
    end = {"exitCode": code, "message": json.dumps(answer), "finishedAt": world.api.stamp}
    containers = [
        {"name": "mesh", "state": {"running": {}}},
        {"name": "job", "state": {"terminated": end}},
    ]
    world.job_pod(job, {"phase": "Running", "containerStatuses": containers})
    world.reconcile()
    assert world.phases == {"support": phase}
    assert (answer.get("error") or "Good.") in world.message()
    assert world.api.all(Kind.JOB)[job["metadata"]["name"]]["spec"]["activeDeadlineSeconds"] == 1
    world.conclude(job, "DeadlineExceeded")
    assert world.phases == {"support": phase}
