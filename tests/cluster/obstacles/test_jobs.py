"""A training Job that cannot finish ends as Failed, and says why."""

import pytest

from tests.cluster.app import day_zero, resource
from tests.cluster.kube import until

_DEADLINE = {"deadlineSeconds": 20}
_LONG_NAME = "x" * 63


@pytest.fixture(scope="module")
def doomed(default):
    """Applied together, so that their deadlines pass together."""
    tiny = {"resources": {"limits": {"memory": "48Mi"}}}
    absent = [{"configMap": {"name": "absent", "key": "history.jsonl"}}]
    generations = [
        day_zero("hungry", "hungry", job=tiny),
        day_zero("homeless", "homeless", job=_DEADLINE | {"nodeSelector": {"pool": "absent"}}),
        day_zero("imageless", "imageless", job=_DEADLINE | {"nodeSelector": {"pool": "late"}}),
        day_zero("hanging", "hanging", job=_DEADLINE, history=absent),
    ]
    default.apply(*generations)
    # The operator runs the Jobs' image too, so only a waiting pod's own can be broken.
    job = until(lambda: default.get("routergenerations", "imageless")["status"]["job"])
    waiting = until(lambda: default.list("pods", f"job-name={job}")[0]["metadata"]["name"])
    default.kubectl("set", "image", f"pod/{waiting}", "*=localhost/absent:1")
    default.kubectl("label", "nodes", "--all", "--overwrite", "pool=late")
    yield default
    default.kubectl("delete", "rg", *(each["metadata"]["name"] for each in generations))


def test_names_of_63_characters_work(doomed):
    doomed.apply(day_zero(_LONG_NAME, _LONG_NAME), resource("Holdout", _LONG_NAME, mode="shadow"))
    until(lambda: doomed.get("holdouts", _LONG_NAME)["status"]["liveGeneration"] == _LONG_NAME)
    until(lambda: len(doomed.list("cronjobs", f"smartrouter.dev/app={_LONG_NAME}")) == 2)
    doomed.kubectl("delete", "rg,ho", _LONG_NAME)


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("hungry", "out of memory"),
        ("homeless", "Unschedulable"),
        ("imageless", "localhost/absent:1"),
        ("hanging", 'configmap "absent" not found'),
    ],
)
def test_it_fails_with_the_cause(doomed, name, cause):
    until(lambda: doomed.phase(name) == "Failed")
    assert cause in doomed.condition("routergenerations", name, "Stalled")["message"]
    until(lambda: any(cause in event["message"] for event in doomed.events(name)))
