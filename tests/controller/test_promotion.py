import pytest

from smart_router_operator.kube.requests import Kind
from tests.controller.world import World, order_of, sha


def test_an_applied_generation_trains_and_goes_live(world):
    world.apply()
    assert (world.phases, world.state()) == ({"support": "Training"}, "Reconciling: Training")
    assert (world.status()["observedGeneration"], world.served) == (-1, None)

    world.train(complete=0.984, saving=0.412)

    assert (world.phases, world.state()) == ({"support": "Live"}, "Ready: Live")
    assert world.status()["observedGeneration"] == 1
    assert world.status()["columns"] == {"complete": "98.4%", "saving": "41.2%", "serving": "0/0"}
    assert world.rollout.generation.artifact == f"shop/support/artifacts/{sha('support')}.zip"
    assert [each["reason"] for each in world.events()] == ["Training", "Live"]


def test_nothing_is_routed_until_a_holdout_says_so(world):
    world.apply()
    world.train()
    assert world.rollout.split.mode == "disabled"


def test_an_edit_starts_a_successor_with_the_model_fields_and_no_labels(live):
    live.api.patch(Kind.GENERATION, "support", {"metadata": {"labels": {"owner": "argo"}}})
    live.apply(menus={"targetComplete": 0.99}, job={"serviceAccountName": "trainer"})

    successor = live.api.objects[Kind.GENERATION, "support-2"]
    assert successor["spec"]["menus"] == {"targetComplete": 0.99, "targetForeseen": 0.9}
    assert "job" not in successor["spec"]
    assert "labels" not in successor["metadata"]
    assert successor["metadata"]["ownerReferences"][0]["name"] == "support"
    assert (live.state(), live.served) == ("Reconciling: Training", "support")
    assert live.status()["observedGeneration"] == 1
    assert order_of(live.training()["support-2"])["mustBeat"] is None

    live.train("support-2")
    assert live.phases == {"support": "Superseded", "support-2": "Live"}
    assert (live.state(), live.status()["observedGeneration"]) == ("Ready: Live", 2)


@pytest.mark.parametrize(
    "edit",
    [
        {"retrain": {"maxAgeDays": 7}},
        {"job": {"nodeSelector": {"pool": "batch"}}},
        {"judges": ["xgboost", "prototype"], "menus": {"targetComplete": 0.98}},
    ],
    ids=["retrain", "job", "defaults spelled out"],
)
def test_other_edits_train_nothing(live, edit):
    live.apply(**edit)
    assert live.phases == {"support": "Live"}


def test_a_broken_history_fails_with_its_cause_and_the_live_one_serves_on(live):
    live.apply(menus={"count": 4})
    live.fail("support-2", "support-history/history.jsonl:17: not JSON")

    assert live.phases == {"support": "Live", "support-2": "Failed"}
    assert (live.state(), live.served) == ("Stalled: TrainingFailed", "support")
    assert live.message().startswith("support-2: support-history/history.jsonl:17: not JSON. ")
    assert "set the annotation smartrouter.dev/retrain" in live.message()

    live.apply(menus=None)
    assert live.state() == "Ready: Live"
    assert live.events()[-1]["reason"] == "Recovered"


def test_a_failed_gate_stalls(world):
    world.apply()
    world.train(outcome="rejected")
    assert (world.phases, world.state()) == ({"support": "Rejected"}, "Stalled: Rejected")


def test_the_retrain_annotation_acts_once_for_each_value_and_one_at_a_time(live):
    live.annotate("support", "retrain", "a")
    live.annotate("support", "retrain", "b")
    assert list(live.training()) == ["support-2"]
    assert (live.state(), live.status()["lastHandledRetrain"]) == ("Ready: Live", "a")

    live.train("support-2")
    live.train("support-3")
    live.annotate("support", "retrain", None)
    assert (live.training(), live.status()["lastHandledRetrain"]) == ({}, "b")


def test_an_edit_does_not_wait_for_a_stuck_job(world):
    world.apply(catalog={"configMap": {"name": "tpyo", "key": "tools.json"}})
    world.apply(catalog={"configMap": {"name": "typo", "key": "tools.json"}})
    assert list(world.training()) == ["support-2"]
    assert world.phases == {"support": "Superseded", "support-2": "Training"}


def test_new_job_settings_replace_a_running_job(world):
    world.apply(job={"nodeSelector": {"pool": "none"}})
    world.apply(job=None)
    (job,) = world.api.all(Kind.JOB).values()
    assert "nodeSelector" not in job["spec"]["template"]["spec"]


@pytest.mark.parametrize("order", [("old", "new"), ("new", "old")])
@pytest.mark.parametrize("together", [False, True])
def test_the_line_applied_last_serves_whichever_finishes_first(world, order, together):
    world.apply("old")
    world.apply("new")
    world.automatic = not together
    for name in order:
        world.train(name)
    world.reconcile()

    assert world.phases == {"old": "Superseded", "new": "Live"}
    assert world.state("old") == "Ready: Superseded"
    assert list(world.api.all(Kind.CRON_JOB)) == ["new-retrain"]


def test_an_edit_brings_a_superseded_line_back(live):
    live.apply("other")
    live.train("other")
    live.apply(menus={"count": 2})
    live.train("support-2")
    assert (live.served, live.state("other")) == ("support-2", "Ready: Superseded")


def test_suspend_stops_training_only(live):
    live.apply(suspend=True, menus={"count": 2})
    assert (live.phases, live.state()) == ({"support": "Live"}, "Idle: Suspended")
    assert live.api.all(Kind.CRON_JOB)["support-retrain"]["spec"]["suspend"] is True

    live.apply(suspend=False)
    assert list(live.training()) == ["support-2"]


def test_one_applied_suspended_waits(world):
    world.apply(suspend=True)
    assert (world.phases, world.training()) == ({"support": "Pending"}, {})


def test_a_successor_skips_a_name_that_is_taken(live):
    live.api.create(Kind.GENERATION, {"metadata": {"name": "support-2"}, "spec": {"app": "other"}})
    live.retrain()
    assert list(live.training()) == ["support-3"]


def test_deleting_the_applied_one_ends_its_line(second):
    second.delete("support")
    assert (second.phases, second.served) == ({}, None)
    second.delete("support", Kind.HOLDOUT)
    assert {kind for kind, _ in second.api.objects} <= {Kind.EVENT, Kind.SECRET}


def test_an_orphaned_successor_does_not_serve(second):
    second.api.patch(Kind.GENERATION, "support-2", {"metadata": {"ownerReferences": None}})
    second.delete("support")
    assert (second.state("support-2"), second.served) == ("Idle: LineDeleted", None)


def test_names_of_63_characters_give_children_that_kubernetes_accepts():
    name = "a" * 61 + ".b"
    world = World(name)
    world.holdout()
    world.apply(name)
    world.train(name)
    world.retrain(name)
    limits = {Kind.GENERATION: 63, Kind.JOB: 63, Kind.CONFIG_MAP: 63, Kind.CRON_JOB: 52}
    lengths = {kind: [len(each) for each in world.api.all(kind)] for kind in limits}
    assert [len(each) for each in lengths.values()] == [2, 2, 1, 2]
    assert all(max(lengths[kind]) <= limit for kind, limit in limits.items())
