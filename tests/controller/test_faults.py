import pytest

from smart_router_operator.api import names
from smart_router_operator.kube.client import ApiError
from smart_router_operator.kube.requests import Kind


def refuse(world, kind, status=403):
    def gate(write):
        if write.kind is kind and write.verb != "status":
            raise ApiError(status, "exceeded quota")

    world.api.before_write = gate


def waiting(reason, message=""):
    state = {"waiting": {"reason": reason, "message": message}}
    return {"phase": "Pending", "containerStatuses": [{"name": "job", "state": state}]}


def warn(world, about, reason, message):
    event = {"metadata": {"generateName": "e"}, "type": "Warning", "reason": reason}
    world.api.create(
        Kind.EVENT,
        event | {"message": message, "involvedObject": about["metadata"] | {"kind": "Pod"}},
    )


def test_a_restore_without_status_changes_nothing_and_revives_nothing(second):
    second.watchdog("fail")
    second.train("support-3", "rejected")
    phases, rollout = second.phases, second.rollout

    second.restore()

    assert (second.phases, second.rollout, second.training()) == (phases, rollout, {})
    second.delete("support")
    assert second.phases == {}  # the successors had been adopted again


def test_a_copy_of_an_object_does_not_inherit_its_record(live):
    original = live.api.objects[Kind.GENERATION, "support"]
    metadata = {"name": "copy", "annotations": original["metadata"]["annotations"]}
    live.api.create(Kind.GENERATION, {"metadata": metadata, "spec": original["spec"]})
    live.reconcile()
    assert live.phases == {"support": "Live", "copy": "Training"}


@pytest.mark.parametrize("record", [None, "{broken"], ids=["kubectl replace", "damaged"])
def test_a_lost_record_retrains_while_the_successor_serves_on(second, record):
    second.annotate("support", "record", record)
    assert (second.served, list(second.training())) == ("support-2", ["support-3"])


@pytest.mark.parametrize("kind", [Kind.JOB, Kind.CRON_JOB, Kind.CONFIG_MAP])
def test_deleted_children_come_back(world, kind):
    world.holdout()
    world.apply()
    children = set(world.api.all(kind))
    for name in children:
        world.delete(name, kind)
    assert set(world.api.all(kind)) == children != set()


def test_an_edited_rollout_is_put_right(live):
    live.api.patch(Kind.CONFIG_MAP, "support-smart-router", {"data": {"rollout.json": "{}"}})
    live.reconcile()
    assert live.served == "support"


def test_a_users_config_map_of_that_name_is_left_alone(world):
    theirs = {"name": "support-smart-router", "labels": {names.APP_LABEL: "support"}}
    world.api.create(Kind.CONFIG_MAP, {"metadata": theirs, "data": {"a": "b"}})
    world.holdout()
    assert world.api.all(Kind.CONFIG_MAP)["support-smart-router"]["data"] == {"a": "b"}
    assert "another object has that name" in world.message("support", Kind.HOLDOUT)


def test_a_refused_job_is_reported_and_tried_again_and_the_kill_switch_still_works(live):
    refuse(live, Kind.JOB)
    live.retrain()
    assert (live.state(), live.next_pass) == ("Reconciling: WriteRefused", 15)
    assert "exceeded quota" in live.message()
    live.annotate("support", "disabled", "true", Kind.HOLDOUT)
    assert live.rollout.split.mode == "disabled"

    refuse(live, None)
    live.reconcile()
    assert (live.state(), list(live.training())) == ("Ready: Live", ["support-2"])


def test_a_verdict_is_not_lost_when_its_withdrawal_cannot_be_written(live):
    refuse(live, Kind.GENERATION)
    live.watchdog("fail")
    refuse(live, None)
    live.reconcile()
    assert live.phases["support"] == "Withdrawn"


def test_trouble_at_the_api_server_is_not_blamed_on_the_resource(live):
    refuse(live, Kind.CONFIG_MAP, 503)
    with pytest.raises(ApiError):
        live.holdout(mode="shadow")
    assert live.state() == "Ready: Live"


def test_a_watch_that_lags_makes_no_second_successor_and_overwrites_no_edit(live):
    watch, live.api.watch, live.automatic = live.api.watch, lambda *_: None, False
    live.retrain()
    watch(Kind.GENERATION, live.api.objects[Kind.GENERATION, "support"], False)
    live.apply(retrain={"maxAgeDays": 3})
    live.reconcile()
    live.reconcile()
    assert list(live.phases) == ["support", "support-2"]
    assert live.status()["observedGeneration"] == 2


def test_a_spec_that_this_release_cannot_read_stalls_only_that_resource(live):
    live.apply("future", judges=["quantum"])
    assert (live.state("future"), live.served) == ("Stalled: Invalid", "support")


@pytest.mark.parametrize(
    ("message", "code", "reason", "said"),
    [
        ("", 137, "OOMKilled", "out of memory (OOMKilled at 4Gi)"),
        ("Traceback\nValueError: no\n", 1, "Error", "ended with status 1: ValueError: no"),
        ('{"outcome": "superb"}', 0, None, "is unreadable: outcome"),
    ],
    ids=["out of memory", "crash", "result of another release"],
)
def test_a_job_that_dies_fails_with_the_cause(world, message, code, reason, said):
    world.apply()
    world.end(world.training()["support"], message, code, reason)
    assert world.phases == {"support": "Failed"}
    assert said in world.message()


@pytest.mark.parametrize("cause", ["Unschedulable", "ErrImagePull", "FailedMount", "FailedCreate"])
def test_a_job_that_cannot_start_says_why_then_fails_at_its_deadline(world, cause):
    world.apply()
    job = world.training()["support"]
    if cause == "Unschedulable":
        condition = {"type": "PodScheduled", "status": "False", "reason": cause, "message": "why"}
        world.job_pod(job, {"phase": "Pending", "conditions": [condition]})
    elif cause == "ErrImagePull":
        world.job_pod(job, waiting(cause, "why"))
    elif cause == "FailedMount":
        warn(world, world.job_pod(job, waiting("ContainerCreating")), cause, "why")
    else:
        warn(world, job, cause, "why")
    world.reconcile()
    assert (world.phases, world.next_pass) == ({"support": "Pending"}, 5)
    assert f"{cause}: why" in world.message()

    for pod in world.api.all(Kind.POD):
        world.api.delete(Kind.POD, pod)
    world.restart_operator()
    world.conclude(job, "DeadlineExceeded")
    assert world.phases == {"support": "Failed"}
    assert f"deadline (job.deadlineSeconds): {cause}: why. " in world.message()


@pytest.mark.parametrize(
    ("first", "said"), [("ErrImagePull", "ErrImagePull"), ("FailedMount", "ImagePullBackOff")]
)
def test_backing_off_from_an_image_replaces_any_earlier_cause_but_the_pulls_own(world, first, said):
    world.apply()
    job = world.training()["support"]
    for reason in (first, "ImagePullBackOff"):
        for pod in world.api.all(Kind.POD):
            world.api.delete(Kind.POD, pod)
        world.job_pod(job, waiting(reason, "why"))
        world.reconcile()
    assert f"{said}: why" in world.message()


def test_a_job_that_waited_and_then_hung_is_not_blamed_on_the_wait(world):
    world.apply()
    job = world.training()["support"]
    warn(world, job, "FailedCreate", "exceeded quota")
    world.reconcile()
    pod = world.job_pod(job, {"phase": "Running"})
    world.reconcile()
    assert world.phases == {"support": "Training"}
    world.api.delete(Kind.POD, pod["metadata"]["name"])
    world.conclude(job, "DeadlineExceeded")
    assert "it was slow, or hung. " in world.message()


def test_a_result_lost_with_its_pod_is_trained_again_but_not_for_ever(world):
    world.apply()
    for _ in range(5):
        world.conclude(world.training()["support"])
    assert world.phases == {"support": "Failed"}
