import json

import pytest
from prometheus_client import generate_latest

from smart_router.storage.rollout import SidecarStatus
from smart_router_operator.controller.state import Sighting
from smart_router_operator.kube.requests import Kind
from tests.controller.pods import injected, pod, run_pod
from tests.controller.world import sha

HOLDOUT = ("support", Kind.HOLDOUT)


def says(generation, rollout=None, mode="active", error=None):
    sha256 = generation and sha(generation)
    status = SidecarStatus(mode=mode, generation=generation, sha256=sha256, error=error)
    return Sighting(status, rollout)


def scrape(world):
    return generate_latest(world.metrics.registry).decode()


def told(world, name):
    notes = world.api.objects[Kind.POD, name]["metadata"].get("annotations", {})
    return notes.get("smartrouter.dev/rollout")


def test_only_pods_whose_sidecar_has_the_live_generation_count_as_serving(second):
    second.sidecars[run_pod(second, "current")] = says("support-2")
    second.sidecars[run_pod(second, "behind")] = says("support", error="cannot load support-2")
    run_pod(second, "silent")
    run_pod(second, "bare", pod())
    run_pod(second, "done")
    second.api.patch(Kind.POD, "done", {"status": {"phase": "Succeeded"}})
    second.reconcile()

    counts = {"total": 4, "serving": 1, "unknown": 1, "withoutSidecar": 1}
    assert second.split["pods"] == second.status("support-2")["pods"] == counts
    assert second.status("support-2")["columns"]["serving"] == "1/4 (1 unknown)"
    conditions = second.conditions(*HOLDOUT)
    assert "bare: created before" in conditions["SidecarsMissing"]["message"]
    assert "behind: cannot load support-2" in conditions["SidecarsFailing"]["message"]
    scraped = generate_latest(second.metrics.registry).decode()
    assert 'pods{app="support",namespace="shop",state="serving"} 1.0' in scraped
    assert 'condition{app="support",namespace="shop",type="SidecarsMissing"} 1.0' in scraped


def test_a_failed_successor_counts_as_trouble_only_until_a_later_one_starts(live):
    stalled = 'condition{app="support",namespace="shop",type="Stalled"} '
    live.retrain()
    live.fail("support-2", "the store is full")
    assert stalled + "1.0" in scrape(live)
    live.retrain()
    live.train("support-3")
    assert stalled + "0.0" in scrape(live)
    assert 'generations{app="support",namespace="shop",phase="Failed"} 1.0' in scrape(live)


def test_the_status_says_why_a_pod_was_not_injected_or_its_sidecar_does_not_run(live):
    run_pod(live, "host", injected(pod(hostNetwork=True)))
    run_pod(live, "pull", state={"waiting": {"reason": "ImagePullBackOff"}})
    live.reconcile()
    assert "hostNetwork" in live.conditions()["SidecarsMissing"]["message"]
    assert "pull: ImagePullBackOff" in live.conditions()["SidecarsFailing"]["message"]


def test_pods_are_annotated_after_each_rollout_and_before_the_status_says_so(live):
    run_pod(live, "a")
    live.reconcile()
    live.automatic, before = False, told(live, "a")
    live.holdout(mode="shadow")
    kinds = [write.kind for write in live.reconcile()]
    assert (kinds[:2], kinds[-1]) == ([Kind.CONFIG_MAP, Kind.POD], Kind.HOLDOUT)
    assert told(live, "a") not in (None, before)


def test_a_pod_that_missed_the_rollout_is_told_once_more(live):
    uid = run_pod(live, "a")
    live.reconcile()
    first = told(live, "a")
    live.sidecars[uid] = says(None, first, mode="disabled")
    live.reconcile()
    assert told(live, "a") != first
    live.sidecars[uid] = says(None, told(live, "a"), mode="disabled")
    assert live.reconcile() == []


def test_a_workload_waits_untouched_for_its_resources_and_is_told_when_they_go(world):
    run_pod(world, "a")
    assert world.reconcile() == []
    world.holdout()
    assert told(world, "a")
    world.delete(*HOLDOUT)
    assert told(world, "a") is None
    assert b'app="support"' not in generate_latest(world.metrics.registry)


@pytest.mark.parametrize(
    ("value", "mode"), [("true", "disabled"), ("yes", "disabled"), ("False", "active")]
)
def test_the_disabled_annotation_overrides_the_mode(live, value, mode):
    live.annotate("support", "disabled", value, Kind.HOLDOUT)
    assert live.rollout.split.mode == live.split["mode"] == mode
    assert live.split["columns"]["routed"] == ("90%" if mode == "active" else "0%")


def test_the_holdout_shows_the_verdict_until_the_split_or_the_generation_changes(live):
    assert "verdict" not in live.split
    figures = {"costChange": -0.213, "costInterval": [-0.3, -0.1], "misses": {"count": 2, "of": 99}}
    live.watchdog("pass", epoch=live.rollout.epoch(sha("support")), **figures)
    assert (live.split["verdict"], live.split["columns"]["costChange"]) == ("pass", "-21.3%")
    assert figures.items() <= live.split["watchdog"].items()
    assert live.conditions(*HOLDOUT)["WatchdogPassed"]["status"] == "True"

    live.holdout(routeFraction=0.5)
    assert ("verdict" in live.split, live.split["columns"]) == (False, {"routed": "45%"})
    live.holdout(routeFraction=1)
    live.retrain()
    live.train("support-2")
    assert ("verdict" in live.split, live.split["watchdog"]["verdict"]) == (False, "pass")


def test_a_watchdog_that_stops_giving_verdicts_is_overdue(live):
    live.wait(minutes=64)
    assert "WatchdogOverdue" not in live.conditions(*HOLDOUT)
    live.end(live.start("support-watchdog"), json.dumps({"error": "no store"}), code=1)
    assert (live.split["verdict"], live.served) == ("error", "support")
    live.wait(minutes=2)
    assert live.conditions(*HOLDOUT)["WatchdogOverdue"]["message"].endswith("no store")

    live.watchdog("inconclusive")
    assert "WatchdogOverdue" not in live.conditions(*HOLDOUT)


@pytest.mark.parametrize("schedule", ["@daily", "0 3 ? * MON-FRI"])
def test_overdue_goes_by_the_schedule_and_from_its_last_change(live, schedule):
    live.holdout(watchdog={"schedule": schedule})
    live.wait(days=1)
    assert "WatchdogOverdue" not in live.conditions(*HOLDOUT)
    live.wait(days=1)
    assert "WatchdogOverdue" in live.conditions(*HOLDOUT)
    live.holdout(watchdog={"schedule": "* * * * *"})
    assert "WatchdogOverdue" not in live.conditions(*HOLDOUT)


def test_a_schedule_that_never_comes_is_overdue_at_once(live):
    live.holdout(watchdog={"schedule": "0 0 31 2 *"})
    assert live.conditions(*HOLDOUT)["WatchdogOverdue"]["reason"] == "BadSchedule"


def test_neither_time_nor_a_restart_writes_anything(live):
    live.watchdog("pass")
    live.automatic = False
    live.wait(minutes=20)
    live.restart_operator()
    assert (live.reconcile(), live.next_pass) == ([], None)


def test_a_change_of_top_up_outdates_the_verdict_and_retrains_nothing(live):
    live.watchdog("pass", epoch=live.rollout.epoch(sha("support")))
    live.holdout(topUp="lean")
    assert (live.rollout.top_up, "verdict" in live.split, live.training()) == ("lean", False, {})
    live.watchdog("pass", epoch=live.rollout.epoch(sha("support")))
    assert live.split["verdict"] == "pass"


def test_the_dollars_show_in_the_status_the_column_and_the_metrics_until_the_split_changes(live):
    dollars = {"savedUsd": 1234.0, "savedUsdInterval": [900, 1500], "savedUsdPerMonth": 5000}
    outcomes = {"routedOutcomes": {"count": 20, "of": 90}}
    live.watchdog("pass", epoch=live.rollout.epoch(sha("support")), **dollars, **outcomes)
    assert dollars.items() <= live.split.items()
    assert (dollars | outcomes).items() <= live.split["watchdog"].items()
    assert live.split["columns"]["saved"] == "$1,234"
    assert 'saved_usd_low{app="support",basis="measured",namespace="shop"} 900.0' in scrape(live)

    live.holdout(mode="shadow")
    assert "savedUsd" not in live.split
    assert "saved_usd{" not in scrape(live)
    live.watchdog("pass", savedUsd=1234, savedUsdEstimated=True)
    assert live.split["columns"]["saved"] == "$1,234 est."
    assert 'saved_usd{app="support",basis="estimated",namespace="shop"} 1234.0' in scrape(live)


def test_rehearsals_show_in_the_status_and_the_metrics_until_the_split_changes(live):
    asked = {"value": 0.5, "low": 0.25, "high": 0.75, "steps": 12}
    rehearsal = {"steps": 40, "usd": 1.5, "models": [{"model": "m", "steps": 40, "asked": asked}]}
    live.watchdog("pass", epoch=live.rollout.epoch(sha("support")), rehearsal=rehearsal)
    assert live.split["rehearsal"]["models"] == rehearsal["models"]
    assert 'bound="low",figure="asked",model="m",namespace="shop"} 0.25' in scrape(live)

    live.holdout(mode="shadow", rehearsal={"usdPerDay": 2})
    assert ("rehearsal" in live.split, live.rollout.rehearse_usd_per_day) == (False, 2)


def test_an_expected_rise_of_the_bill_is_announced_until_a_saving_is_measured(world):
    world.holdout(mode="active", routeFraction=1)
    world.apply()
    world.train(outcome="unvalidated", saving=-0.44)
    assert world.message(*HOLDOUT).endswith("is unvalidated")
    assert "raise the bill by 44.0%" in world.conditions(*HOLDOUT)["BillMayRise"]["message"]
    world.watchdog("inconclusive", costChange=-0.1, costInterval=[-0.3, 0.1])
    assert "BillMayRise" in world.conditions(*HOLDOUT)
    world.watchdog("pass", costChange=-0.2, costInterval=[-0.3, -0.1])
    assert "BillMayRise" not in world.conditions(*HOLDOUT)


def test_menus_that_may_miss_the_cache_are_announced_with_no_estimate(world):
    world.holdout(mode="active", routeFraction=1)
    world.apply()
    world.train(outcome="unvalidated", coldMenus=True)
    assert world.conditions(*HOLDOUT)["BillMayRise"]["reason"] == "ColdMenus"


def test_what_training_says_of_thin_evidence_is_on_both_resources(world):
    world.holdout(mode="shadow")
    world.apply()
    world.train(message="That is too little evidence, so the router is cautious.")
    assert "cautious" in world.message()
    assert "cautious" in world.split["gates"]


def test_shadows_estimate_of_a_rise_overrules_trainings(live):
    live.holdout(mode="shadow")
    live.watchdog("fail", withdraw=False, shadow=True, estimatedSaving=-0.1)
    assert "seen in shadow" in live.conditions(*HOLDOUT)["BillMayRise"]["message"]
