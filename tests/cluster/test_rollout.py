"""Changes reach a running pod within seconds, and a bad one changes nothing."""

from tests.cluster.app import PROMISED_SECONDS, day_zero, seconds_until
from tests.cluster.kube import TRAINING_SECONDS, until


def test_a_second_generation_is_served_at_once_under_traffic(example):
    cluster, first = example.namespace, example.live()
    with example.under_traffic():
        cluster.patch("routergenerations", "support", {"spec": {"menus": {"count": 8}}})
        second = until(lambda: example.live() != first and example.live(), TRAINING_SECONDS)
        took = seconds_until(lambda: example.serving() == second)
    print(f"{took:.1f} s from Live to served")
    assert took < PROMISED_SECONDS
    until(lambda: (cluster.phase(first), cluster.phase(second)) == ("Superseded", "Live"))
    until(example.prunes)


def test_a_broken_history_line_fails_by_file_and_number_and_the_live_one_serves_on(example):
    cluster, live = example.namespace, example.live()
    broken = {"configMap": {"name": "samples", "key": "broken.jsonl"}}
    cluster.apply(day_zero("broken", "support", history=[broken]))
    until(lambda: cluster.phase("broken") == "Failed")
    assert "samples/broken.jsonl:3" in cluster.kubectl("describe", "routergeneration/broken")
    assert cluster.condition("routergenerations", "broken", "Stalled")["status"] == "True"
    assert example.serving() == example.live() == live
    assert example.prunes()
    cluster.delete("routergenerations", "broken")


def test_withdrawn_acts_at_once_and_can_be_undone(example):
    cluster, live = example.namespace, example.live()
    cluster.patch("routergenerations", "support", {"spec": {"withdrawn": True}})
    took = seconds_until(lambda: example.serving() is None)
    pruned = example.prunes()
    cluster.patch("routergenerations", "support", {"spec": {"withdrawn": False}})
    until(lambda: example.serving() == live)
    print(f"{took:.1f} s for withdrawn: true")
    assert took < PROMISED_SECONDS
    assert not pruned
    until(example.prunes)


def test_the_disabled_annotation_acts_at_once_and_can_be_undone(example):
    def annotate(value):
        metadata = {"annotations": {"smartrouter.dev/disabled": value}}
        example.namespace.patch("holdouts", "support", {"metadata": metadata})

    annotate("true")
    took = seconds_until(lambda: example.sidecar("status").json()["mode"] == "disabled")
    pruned = example.prunes()
    annotate(None)
    print(f"{took:.1f} s for the disabled annotation")
    assert took < PROMISED_SECONDS
    assert not pruned
    until(example.prunes)
