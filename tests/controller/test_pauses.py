"""Where the sidecar keeps an agent from running, the agent comes up without it."""

import asyncio
from dataclasses import replace

import pytest

from smart_router_operator.api import names
from smart_router_operator.controller.lifecycle.pauses import pause_for
from smart_router_operator.controller.state import AppKey
from smart_router_operator.kube.client import ApiError
from smart_router_operator.kube.requests import Kind
from smart_router_operator.kube.workloads import workload_of
from tests.controller.pods import injected, pod

HOLDOUT = ("support", Kind.HOLDOUT)
CANNOT_PULL = {"state": {"waiting": {"reason": "ImagePullBackOff"}}}
WAITING, RUNNING = {"state": {"waiting": {"reason": "PodInitializing"}}}, {"state": {"running": {}}}
OVER_QUOTA = 'Error creating: pods "web-x7" is forbidden: exceeded quota: budget'


def add_pod(world, name, ours, agent=WAITING, body=None, owner="web"):
    body = body or injected(pod())
    owners = [{"uid": owner, "controller": True}] if owner else []
    status = {
        "podIP": "127.0.0.1",
        "initContainerStatuses": [{"name": names.SIDECAR_CONTAINER} | ours],
        "containerStatuses": [{"name": "agent"} | agent],
    }
    metadata = body["metadata"] | {"name": name, "ownerReferences": owners}
    world.api.create(Kind.POD, body | {"metadata": metadata, "status": status})
    world.reconcile()


def crashing(world, restarts=3):
    end = {"reason": "OOMKilled", "finishedAt": world.api.stamp}
    state = {"waiting": {"reason": "CrashLoopBackOff"}}
    return {"state": state, "lastState": {"terminated": end}, "restartCount": restarts}


def injects(world, notes=None):
    app = world.cache.app(AppKey("shop", "support"))
    wishes = names.wishes_digest(pod(notes)["metadata"].get("annotations"))
    return pause_for(app, wishes, world.installation, world.api.now) is None


def pods(world):
    return [name for name in world.api.all(Kind.POD) if not name.startswith("pod-")]  # not Jobs'


def block(world, name="a", **options):
    add_pod(world, name, CANNOT_PULL, **options)
    world.wait(seconds=20)
    world.wait(seconds=3)


def test_a_pod_that_cannot_pull_our_image_is_replaced_once_the_webhook_has_stopped(live):
    add_pod(live, "a", CANNOT_PULL)
    assert (injects(live), live.next_pass) == (True, 5)
    live.wait(seconds=20)
    assert (injects(live), pods(live)) == (False, ["a"])
    live.wait(seconds=3)
    assert pods(live) == []
    paused = live.conditions(*HOLDOUT)["InjectionPaused"]
    assert (paused["reason"], live.state(*HOLDOUT)) == ("ImagePull", "Idle: InjectionPaused")
    assert "router:1 cannot be pulled" in paused["message"]
    assert live.rollout.split.mode == "active"


def test_an_app_with_no_resources_is_protected_too_and_nothing_is_left_behind(world):
    block(world)
    assert (injects(world), pods(world)) == (False, [])
    world.wait(hours=7)
    assert world.api.all(Kind.CONFIG_MAP) == {}


def test_it_tries_again_after_a_wait_that_doubles(live):
    block(live)
    live.wait(minutes=5)
    assert (injects(live), "InjectionPaused" in live.conditions(*HOLDOUT)) == (True, False)
    block(live, "b")
    live.wait(minutes=9)
    assert not injects(live)
    live.wait(minutes=1)
    assert injects(live)


@pytest.mark.parametrize("change", ["image", "quota", "deleted"])
def test_it_tries_again_at_once_when_the_cause_may_be_gone(live, change):
    block(live)
    if change == "image":
        live.installation = replace(live.installation, sidecar_image="mended:1")
    elif change == "quota":
        live.api.create(Kind.RESOURCE_QUOTA, {"metadata": {"name": "q"}, "spec": {}})
    else:
        live.api.delete(Kind.CONFIG_MAP, "support-smart-router-pause")
    assert injects(live)
    live.reconcile()
    assert "InjectionPaused" not in live.conditions(*HOLDOUT)


def test_a_pause_holds_whatever_the_order_in_which_two_rules_of_one_name_were_heard_of(live):
    for kind in (Kind.RESOURCE_QUOTA, Kind.LIMIT_RANGE):
        live.api.create(kind, {"metadata": {"name": "default"}, "spec": {kind.plural: []}})
    block(live)
    live.api.patch(Kind.RESOURCE_QUOTA, "default", {"status": {"used": {"pods": "0"}}})
    assert not injects(live)


def test_a_stripped_restart_policy_is_named_as_the_cause(live):
    body = injected(pod())
    del body["spec"]["initContainers"][0]["restartPolicy"]
    add_pod(live, "a", RUNNING, body=body)
    conditions = live.conditions(*HOLDOUT)
    assert "SidecarsMissing" not in conditions
    for kind in ("SidecarsFailing", "InjectionPaused"):
        assert conditions[kind]["reason"] == "RestartPolicyStripped"
    live.wait(seconds=3)
    assert pods(live) == []


def test_a_proxy_that_never_opens_its_port_does_not_hold_the_agent_for_ever(live):
    unstarted = {"state": {"running": {"startedAt": live.api.stamp}}, "started": False}
    add_pod(live, "a", unstarted, body=injected(pod({"proxy": "openai=http://model/v1"})))
    live.wait(seconds=30)
    assert injects(live, {"proxy": "openai=http://model/v1"})
    live.wait(seconds=15)
    live.wait(seconds=3)
    assert (injects(live, {"proxy": "openai=http://model/v1"}), pods(live)) == (False, [])


def test_a_quota_that_refuses_the_pause_is_named_and_raising_it_is_enough(live):
    def over_quota(write):
        if (write.verb, write.kind) == ("create", Kind.CONFIG_MAP):
            raise ApiError(403, "exceeded quota: budget")

    live.api.before_write = over_quota
    block(live)
    conditions = live.conditions(*HOLDOUT)
    assert (live.state(*HOLDOUT), pods(live)) == ("Reconciling: WriteRefused", ["a"])
    assert "-pause, and will try again: exceeded quota" in conditions["Ready"]["message"]
    assert "ImagePullBackOff" in conditions["SidecarsFailing"]["message"]
    live.api.before_write = lambda write: None
    live.wait(seconds=5)
    live.wait(seconds=3)
    assert (injects(live), pods(live)) == (False, [])


def test_a_pod_that_nothing_would_make_again_is_kept(live):
    block(live, owner=None)
    assert (injects(live), pods(live)) == (False, ["a"])


def test_a_pod_whose_agent_starts_at_the_last_moment_is_kept(live):
    add_pod(live, "a", CANNOT_PULL)
    live.wait(seconds=20)
    live.api.watch = lambda *_: None  # the operator does not hear of it
    live.api.patch(Kind.POD, "a", {"status": {"containerStatuses": [{"name": "agent"} | RUNNING]}})
    live.wait(seconds=3)
    assert pods(live) == ["a"]


def stopped(world):
    """A container, after its node has rebooted."""
    return {"state": {"terminated": {"reason": "Unknown", "finishedAt": world.api.stamp}}}


@pytest.mark.parametrize("runtime_forgot", [False, True])
def test_a_pod_that_cannot_pull_our_image_after_a_reboot_is_replaced(live, runtime_forgot):
    add_pod(live, "a", RUNNING, agent=RUNNING)
    live.wait(days=1)
    forgotten = WAITING | {"lastState": {"terminated": {"finishedAt": None}}}
    status = {
        "conditions": [{"type": "Ready", "status": "False", "lastTransitionTime": live.api.stamp}],
        "initContainerStatuses": [{"name": names.SIDECAR_CONTAINER} | CANNOT_PULL],
        "containerStatuses": [{"name": "agent"} | (forgotten if runtime_forgot else stopped(live))],
    }
    live.api.patch(Kind.POD, "a", {"status": status})
    live.wait(seconds=10)
    assert injects(live)
    live.wait(seconds=10)
    live.wait(seconds=3)
    assert (injects(live), pods(live), live.served) == (False, [], "support")


def test_during_a_pause_an_agent_that_has_just_exited_gets_time_to_restart(live):
    add_pod(live, "old", CANNOT_PULL, agent=RUNNING)
    block(live)
    live.api.patch(Kind.POD, "old", {"status": {"containerStatuses": [stopped(live)]}})
    live.wait(seconds=10)
    assert pods(live) == ["old"]


@pytest.mark.parametrize("case", ["one runs", "it crashes", "a Job's", "we are starting"])
def test_a_pod_that_has_run_is_kept_unless_our_image_alone_holds_it_up(live, case):
    body = injected(pod(restartPolicy="OnFailure" if case == "a Job's" else "Always"))
    ours = stopped(live) if case == "we are starting" else CANNOT_PULL
    other = {"one runs": RUNNING, "it crashes": crashing(live)}.get(case, stopped(live))
    add_pod(live, "a", ours, agent=RUNNING, body=body)
    live.api.patch(Kind.POD, "a", {"status": {"containerStatuses": [stopped(live), other]}})
    live.wait(minutes=1)
    live.wait(seconds=3)
    assert (injects(live), pods(live)) == (True, ["a"])


def test_a_pod_that_brings_its_own_sidecar_is_not_deleted_over_and_over(live):
    block(live)
    block(live, "b")
    assert pods(live) == ["b"]


def test_beside_a_running_agent_a_crashing_sidecar_unloads_and_the_pod_stays(live):
    add_pod(live, "once", crashing(live, restarts=1), agent=RUNNING)
    assert injects(live)
    add_pod(live, "a", crashing(live), agent=RUNNING)
    live.wait(hours=2)
    assert (injects(live), pods(live)) == (False, ["once", "a"])
    assert (live.served, live.rollout.split.mode, live.split["mode"]) == (
        None,
        "disabled",
        "disabled",
    )
    assert "memory-limit" in live.conditions(*HOLDOUT)["InjectionPaused"]["message"]

    live.delete("a", Kind.POD)
    assert (injects(live), live.served) == (True, "support")


def test_a_pod_with_mended_annotations_is_injected_and_ends_the_pause(live):
    add_pod(live, "a", crashing(live), agent=RUNNING)
    live.wait(seconds=10)
    mended = {"memory-limit": "2Gi"}
    assert injects(live, mended)
    add_pod(live, "b", RUNNING, agent=RUNNING, body=injected(pod(mended)))
    assert ("InjectionPaused" in live.conditions(*HOLDOUT), live.served) == (False, "support")


def refuse_pods(world, message, kind=Kind.REPLICA_SET, template=None):
    """Returns a function that has the operator look again."""
    spec = {"replicas": 1, "template": template or pod()}
    status = {"desiredNumberScheduled": 1}
    made = world.api.create(kind, {"metadata": {"name": "web"}, "spec": spec, "status": status})
    about = kind.header() | {"name": "web", "uid": made["metadata"]["uid"]}
    event = {"metadata": {"name": "e"}, "involvedObject": about, "message": message}
    world.observed.hear_refusal(world.api.create(Kind.EVENT, event))

    def look(**span):
        asyncio.run(world.observed.check_refusals())
        world.wait(**span)

    look()
    return look


@pytest.mark.parametrize("kind", [Kind.REPLICA_SET, Kind.STATEFUL_SET, Kind.DAEMON_SET, Kind.JOB])
def test_refused_pods_are_reported_and_tried_without_the_sidecar(live, kind):
    look = refuse_pods(live, OVER_QUOTA, kind)
    refused = live.conditions(*HOLDOUT)["PodsRefused"]
    assert refused["message"].endswith(f"{kind.title} web: exceeded quota: budget")
    assert (refused["reason"], injects(live)) == ("Quota", True)
    assert live.state() == live.state(*HOLDOUT) == "Stalled: PodsRefused"
    look(seconds=10)
    look(minutes=30)  # a controller's retries are many minutes apart by now
    assert not injects(live)

    live.api.patch(
        kind, "web", {"status": {"replicas": 1, "active": 1, "currentNumberScheduled": 1}}
    )
    look()
    assert (injects(live), live.state(*HOLDOUT)) == (True, "Ready: Active")


def test_a_refusal_that_cannot_be_our_doing_pauses_nothing(live):
    refuse_pods(live, 'pods "web-" is forbidden: serviceaccount "web" not found')(seconds=30)
    assert (injects(live), "PodsRefused" in live.conditions(*HOLDOUT)) == (True, True)


def test_another_workloads_refusal_is_not_the_apps(live):
    refuse_pods(live, OVER_QUOTA, template={"metadata": {"labels": {"a": "b"}}})(seconds=30)
    assert (injects(live), live.state(*HOLDOUT)) == (True, "Ready: Active")


def test_an_event_with_a_path_for_a_name_leads_nowhere():
    about = Kind.REPLICA_SET.header() | {"name": "../../secrets"}
    assert workload_of({"metadata": {"namespace": "shop"}, "involvedObject": about}) is None
