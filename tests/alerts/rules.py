"""Each fault fires the alert that names it, and health fires none. `make test-alerts` runs this."""

import json

import pytest

from smart_router.protocol import Session
from smart_router_operator.controller.state import Fault
from tests.alerts.install import APP, FILES, OPERATOR, Install
from tests.controller.pods import injected, pod, run_pod
from tests.controller.test_pauses import CANNOT_PULL, OVER_QUOTA, RUNNING, add_pod, refuse_pods

RELEASE = {"job": OPERATOR["job"]}


@pytest.fixture
def install(tmp_path):
    made = Install()
    made.run(5)
    yield made
    made.verify(tmp_path)


def test_a_healthy_install_fires_nothing_through_a_failover_a_rollout_and_a_retrain(install):
    install.fail_over()
    install.run(10)
    install.add_pod("next").answers = False
    install.run(1)
    install.sidecars["next"].answers = True
    install.sidecars["next"].metrics.decisions.labels("fail-open", "none").inc()
    install.remove_pod("agent")
    install.world.retrain()
    install.run(20)
    install.world.train("support-2")
    install.run(90)
    install.has_fired()


def test_a_failed_training_needs_attention_only_until_a_later_one_works(install):
    install.world.retrain()
    install.world.fail("support-2", "the store is full")
    install.run(20)
    install.fires(("NeedsAttention", APP | {"type": "Stalled"}))
    install.world.retrain()
    install.world.train("support-3")
    install.run(1)
    install.fires()


@pytest.mark.parametrize("reason", ["StoreDown", "StoreFull"])
def test_the_stores_fault_is_named_for_an_idle_app(install, reason):
    install.world.observed.store_fault = Fault(reason, "")
    install.run(20)
    install.has_fired((reason, APP))
    install.world.observed.store_fault = None
    install.run(1)
    install.fires()


@pytest.mark.parametrize(
    ("cause", "alert"),
    [
        ("store-down", "StoreDown"),
        ("store-full", "StoreFull"),
        ("store-quota", "StoreQuota"),
        ("store-refused", "NotRecording"),
    ],
)
@pytest.mark.parametrize("operator", [True, False])
def test_a_sidecar_that_cannot_record_names_the_cause(install, cause, alert, operator):
    install.sidecars["agent"].cause = cause
    if not operator:
        install.replicas.clear()
    install.run(20)
    install.has_fired((alert, APP), *[("OperatorDown", {})] * (not operator))


def test_a_quota_that_refuses_pods_without_our_sidecar_too_is_not_blamed_on_it(install):
    install.remove_pod("agent")
    look = refuse_pods(install.world, OVER_QUOTA)
    install.run(20, look)
    install.fail_over()
    install.run(1, look)
    refused = "PodsRefused", APP | {"reason": "Quota"}
    install.fires(refused)
    install.has_fired(refused)


def test_an_image_that_cannot_be_pulled_is_named(install):
    add_pod(install.world, "blocked", CANNOT_PULL)
    install.run(4)
    install.has_fired(("InjectionPaused", APP | {"reason": "ImagePull"}))


def test_a_stripped_restart_policy_is_named_while_the_pods_go_without_the_sidecar(install):
    install.remove_pod("agent")
    body = injected(pod())
    del body["spec"]["initContainers"][0]["restartPolicy"]
    add_pod(install.world, "stripped", RUNNING, body=body)
    install.run(1)
    run_pod(install.world, "bare", pod())
    install.run(10)
    install.fires(("RestartPolicyStripped", APP))
    install.has_fired(("RestartPolicyStripped", APP))


@pytest.mark.parametrize("leads", [True, False])
def test_missing_rights_are_not_blamed_on_the_watches_or_the_lease(install, leads):
    install.world.observed.missing_rights = "list pods"
    for each in install.replicas.values():
        each.missing_rights.set(1)
        each.ready.set(0)
        if not leads:
            each.leader.set(0)
    install.run(20)
    install.has_fired(("OperatorForbidden", RELEASE))


def test_one_replica_whose_watches_have_stopped_is_reported(install):
    install.replicas["b"].ready.set(0)
    install.run(20)
    install.has_fired(("OperatorStalled", RELEASE))


def test_no_leader_is_reported(install):
    install.replicas["a"].leader.set(0)
    install.run(20)
    install.has_fired(("OperatorHasNoLeader", RELEASE))


def test_errors_in_reconciling_are_reported_across_a_failover(install):
    for _ in range(2):
        install.fail_over()
        install.run(12, install.world.metrics.reconcile_errors.inc)
    install.has_fired(("ReconcileErrors", RELEASE))


@pytest.mark.parametrize("before_its_first_scrape", [False, True])
def test_a_crash_that_lost_history_is_reported_for_an_hour(install, before_its_first_scrape):
    install.run(70)
    sidecar = install.add_pod("new") if before_its_first_scrape else install.sidecars["agent"]
    sidecar.vitals.waiting = 7
    sidecar.start()
    install.run(2)
    install.fires(("SidecarCrashed", APP), ("HistoryDropped", APP))
    install.run(60)
    install.fires()


def test_a_crash_after_the_counters_were_reset_is_reported(install):
    sidecar = install.sidecars["agent"]
    sidecar.start()
    sidecar.start()
    install.run(70)
    install.fires()
    sidecar.vitals.crashes = 0
    sidecar.start()
    install.run(2)
    install.fires(("SidecarCrashed", APP))


def test_a_server_that_crashes_before_it_can_answer_is_reported(install):
    install.sidecars["agent"].answers = False
    install.run(20)
    install.has_fired(("SidecarsSilent", APP))


@pytest.mark.parametrize("by_a_new_leader", [False, True])
def test_a_withdrawal_is_reported_for_an_hour(install, by_a_new_leader):
    if by_a_new_leader:
        install.fail_over()
    install.world.watchdog("fail")
    install.world.train("support-2")
    install.run(2)
    install.fires(("Withdrawal", APP))
    install.run(60)
    install.fires()


def test_sessions_that_fail_open_are_reported(install):
    def decide():
        decisions = install.sidecars["agent"].metrics.decisions
        decisions.labels("routed", "routed").inc(9)
        decisions.labels("fail-open", "none").inc()

    install.run(20, decide)
    install.has_fired(("FailingOpen", APP))


@pytest.mark.parametrize(("answered", "fires"), [(0, True), (9, True), (99, False)])
def test_sessions_that_the_plugin_fails_open_are_reported(install, answered, fires):
    def decide():
        metrics = install.sidecars["agent"].metrics
        metrics.count_plugin_events({"fail_open": 1})
        if answered:
            metrics.decisions.labels("routed", "routed").inc(answered)

    install.run(20, decide)
    install.has_fired(*[("FailingOpen", APP)] * fires)


def test_a_generation_that_expires_soon_is_reported_across_a_failover(install):
    install.world.apply(retrain={"maxAgeDays": 1, "expireAfterDays": 2})
    install.run(40)
    install.fail_over()
    install.run(25)
    install.fires(("Expiring", APP))


def test_every_query_of_the_dashboard_finds_its_series(install):
    def work():
        metrics = install.sidecars["agent"].metrics
        turn = {"calls": [], "usage": [{"prompt": 100, "cached": 50}]}
        part = Session.model_validate({"id": "s", "arm": "routed", "turns": [turn]})
        metrics.count_part(part, missed=False, removed_tokens=10)
        metrics.count_plugin_events({"tool_call": 2, "call_tool": 1})
        metrics.count_plugin_events({"rehearsal_done": 1})
        metrics.decisions.labels("routed", "routed").inc()
        metrics.decision_seconds.observe(0.002)
        metrics.fail_open.labels("indexing").inc()
        install.world.metrics.reconcile_seconds.observe(0.01)

    causes = {"fewerTools": 0.3, "steadyOrder": 0.1, "cacheMarks": 0, "compression": 0}
    lost = [{"cause": "tool-order", "shareOfSessions": 1, "fix": "Sort them."}]
    figure = {"value": 1, "low": 1, "high": 1, "steps": 1}
    figures = dict.fromkeys(("sameTools", "asked", "sameArguments", "tokens"), figure)
    install.world.watchdog(
        "pass",
        rehearsal={"steps": 1, "models": [{"model": "m", "steps": 1, **figures}]},
        savingByCause=causes,
        lostCache=lost,
        savedUsd=9,
        savedUsdInterval=[1, 20],
        savedUsdPerMonth=90,
    )
    install.world.observed.store_fault = Fault("StoreDown", "")
    install.run(10, work)
    for panel in json.loads((FILES / "dashboard.json").read_text())["panels"]:
        for target in panel["targets"]:
            query = target["expr"].replace("$__rate_interval", "5m")
            query = query.replace("$namespace", "shop").replace("$app", "support")
            install.gives(f"group(({query}) >= 0)", {})
