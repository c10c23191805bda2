import json
from datetime import timedelta

import pytest

from smart_router_operator.kube.requests import Kind
from tests.controller.world import order_of, sha


def test_a_check_starts_a_successor_only_when_one_is_due(live):
    live.check(due=False)
    assert (live.training(), live.status()["retrain"]["message"]) == ({}, "Not due.")

    live.check()
    assert order_of(live.training()["support-2"])["mustBeat"]["sha256"] == sha("support")
    assert live.state() == "Ready: Live"


def test_a_rejected_scheduled_successor_is_only_an_event(live):
    live.check()
    live.train("support-2", "rejected")

    assert (live.state(), live.state("support-2")) == ("Ready: Live", "Idle: Rejected")
    assert live.training() == {}
    event = live.events()[-1]
    assert (event["reason"], event["type"]) == ("SuccessorRejected", "Normal")


def test_a_check_of_a_generation_that_has_been_replaced_starts_nothing(live):
    checking = live.start("support-retrain")
    live.retrain()
    live.train("support-2")
    live.end(checking, json.dumps({"due": True, "message": "Too old."}))
    assert live.training() == {}


def test_a_successor_is_compared_again_if_live_changed_meanwhile(second):
    second.check()
    second.apply("support-2", withdrawn=True)
    second.train("support-3")

    order = order_of(second.training()["support-3"])
    assert (order["candidateSha256"], order["mustBeat"]["name"]) == (sha("support-3"), "support")
    assert second.served == "support"
    second.train("support-3")
    assert second.served == "support-3"


def test_one_that_lost_to_a_rival_since_withdrawn_gets_another_try(live):
    live.check()
    live.watchdog("fail")
    live.train("support-2", "rejected")
    assert order_of(live.training()["support-2"])["mustBeat"] is None


def test_a_scheduled_successor_never_displaces_a_newer_line(live):
    live.check()
    live.apply("other")
    live.train("other")
    live.train("support-2")
    assert (live.served, live.phases["support-2"]) == ("other", "Rejected")


def test_a_passed_gate_puts_off_expiry(live):
    expiry = live.rollout.generation.expires_at
    assert expiry == live.api.now + timedelta(days=28)
    live.wait(days=10)
    live.check(due=False)
    assert live.rollout.generation.expires_at == expiry

    live.check(passedGate=True)
    assert (live.rollout.generation.expires_at - expiry).days == 10
    live.wait(days=1)
    live.train("support-2", "rejected", livePassedGate=True)
    assert (live.rollout.generation.expires_at - expiry).days == 11


def test_an_expired_generation_is_not_ready_and_can_be_replaced(live):
    live.wait(days=28)
    assert live.state() == "Idle: Expired"
    live.check()
    live.train("support-2")
    assert live.state() == "Ready: Live"


def test_with_no_history_it_observes_says_what_it_lacks_and_grows_up(world):
    world.holdout(mode="shadow")
    world.apply()
    world.train(outcome="observing", sessionsNeeded=100)
    assert world.state() == "Ready: Observing"
    assert "history.text: turns" in world.message()
    assert (world.rollout.generation.observing, world.rollout.generation.expires_at) == (True, None)

    world.holdout(history={"text": "opening"})
    world.check(due=False, sessions=40, sessionsNeeded=100)
    assert world.message().endswith("it has 40 of the 100 sessions it needs")

    world.check()
    assert order_of(world.training()["support-2"])["mustBeat"] is None
    world.train("support-2")
    assert (world.state(), world.rollout.generation.observing) == ("Ready: Live", False)


@pytest.mark.parametrize("text", ["none", "opening"])
def test_an_observer_that_reads_no_recordings_says_so_and_does_not_blame_the_holdout(world, text):
    world.holdout(mode="shadow", history={"text": text})
    world.apply(history=[{"configMap": {"name": "logs", "key": "history.jsonl"}}])
    world.train(outcome="observing", sessions=60, sessionsNeeded=100)
    assert world.message().endswith(
        "it needs. Add to its history, or add `recorded` to spec.history"
    )


def test_prototype_alone_prunes_and_is_called_unvalidated(world):
    world.apply(judges=["prototype"])
    world.train(outcome="unvalidated")
    assert (world.state(), world.rollout.generation.observing) == ("Ready: Unvalidated", False)


def test_a_failing_check_is_a_condition_until_one_works(live):
    live.end(live.start("support-retrain"), json.dumps({"error": "the store is full"}), code=1)
    assert live.conditions()["RetrainFailing"]["message"] == "the store is full"
    assert live.state() == "Ready: Live"
    live.check(due=False)
    assert "RetrainFailing" not in live.conditions()


def test_pruning_keeps_ten_successors_and_the_applied_live_pinned_and_fallback_ones(second):
    for number, outcome in enumerate(["passed"] * 3 + ["rejected"] * 12, start=3):
        if number == 5:
            second.holdout(pinnedGeneration="support-2")
        second.retrain()
        second.train(f"support-{number}", outcome)

    newest = [f"support-{number}" for number in range(8, 18)]
    assert list(second.phases) == ["support", "support-2", "support-5", *newest]
    assert len(second.api.all(Kind.JOB)) == 3


def test_a_deleted_successors_name_is_not_used_again(live):
    live.check()
    live.train("support-2")
    live.delete("support-2")
    assert (live.served, live.training()) == ("support", {})
    live.check()
    assert list(live.training()) == ["support-3"]
