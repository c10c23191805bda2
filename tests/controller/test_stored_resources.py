"""Resources as the operator of commit 7180aed left them, with that release's defaults filled in."""

import json
from pathlib import Path

from smart_router_operator.kube.requests import Kind

STORED = Path(__file__).with_name("resources-7180aed.jsonl")


def test_they_open_whole_and_nothing_is_trained_or_revived(world):
    kinds = {kind.title: kind for kind in Kind}
    for body in map(json.loads, STORED.read_text().splitlines()):
        world.api.objects[kinds[body["kind"]], body["metadata"]["name"]] = body
        body["metadata"]["resourceVersion"] = "0"
    world.restart_operator()
    world.wait(minutes=1)

    assert world.phases == {"support": "Withdrawn", "support-2": "Superseded", "support-3": "Live"}
    triggers = [world.status(name)["trigger"] for name in world.phases]
    assert triggers == ["applied", "withdrawal", "repair"]
    assert (world.state(), world.served, world.training()) == ("Ready: Live", "support-3", {})
    assert world.status("support-3")["estimatedSaving"] == 0.21
    assert world.split["watchdog"]["savedUsd"] == 9
    rollout = world.rollout
    assert (rollout.top_up, rollout.recovery, rollout.withdrawn) == ("none", False, ["support"])
