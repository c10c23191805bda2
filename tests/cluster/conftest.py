"""One cluster serves every test, and the README's commands are what installs on it."""

import fcntl
import json
import os
import tempfile
from contextlib import contextmanager, nullcontext
from pathlib import Path

import pytest

from tests.cluster import kube
from tests.cluster.app import App, hasten

# In this order, with the story on a second worker. The README's tests see a new install, and the
# obstacles of test_containment.py take a minute to show.
_FIRST = ["test_readme", "test_access", "test_injection", "test_jobs", "test_containment"]
# These stop the operator or the store, so they wait for the story's end. The last uninstalls.
_DISRUPTIVE = [
    "test_faults",
    "test_operator_replicas",
    "test_sidecar",
    "test_store",
    "test_release",
]
# run.sh has done these, with what the machine has in place of Docker and kind.
_ALREADY_DONE = ("make image", "docker build ", "kind load ")
_SAMPLES = {
    "empty.jsonl": "",
    "broken.jsonl": '{"id": "a", "turns": []}\n{"id": "b", "turns": []}\n{"id": "c", "turns": [\n',
}


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    order = [*_FIRST, "others", *_DISRUPTIVE, "test_upgrade"]
    items.sort(key=lambda it: order.index(it.path.stem if it.path.stem in order else "others"))
    for item in items:
        item.add_marker(
            pytest.mark.xdist_group("story" if item.path.stem == "test_story" else "rest")
        )


@contextmanager
def _locked(name):
    """Across the workers."""
    with Path(os.environ["TESTCLUSTER_SCRATCH"], name).open("a+") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        file.seek(0)
        yield file


@pytest.fixture(scope="module", autouse=True)
def _story_undisturbed(request):
    needs_turn = request.path.stem in ("test_story", *_DISRUPTIVE)
    with _locked("turn") if needs_turn and os.environ.get("TESTCLUSTER") else nullcontext():
        yield


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if report.failed and "api" in item.fixturenames:
        report.sections.append(("The cluster", kube.diagnosis()))
    if report.failed and item.get_closest_marker("story"):
        item.parent.add_marker(pytest.mark.skip(reason=f"it builds on {item.name}, which failed"))
    return report


@pytest.fixture(scope="session")
def api():
    if not os.environ.get("TESTCLUSTER"):
        pytest.exit("These tests need a cluster of their own: run `make test-cluster`.", 2)
    with tempfile.TemporaryDirectory() as folder, kube.api_client(Path(folder)) as client:
        yield client


@pytest.fixture(scope="session")
def readme(api):
    """What each command of "On a cluster" printed. Both namespaces enforce `restricted`."""
    with _locked("readme.json") as file:
        if kept := file.read():
            return json.loads(kept)
        kube.Namespace(api, kube.SYSTEM).create()
        kube.Namespace(api, "default").create()
        lines = kube.shell_lines("README.md", "On a cluster")
        todo = [line for line in lines if not line.startswith(_ALREADY_DONE)]
        printed = {line: kube.run("sh", "-c", line) for line in todo}
        json.dump(printed, file)
        return printed


@pytest.fixture(scope="session")
def system(api, readme):
    return kube.System(api, kube.SYSTEM)


@pytest.fixture(scope="session")
def default(api, readme):
    namespace = kube.Namespace(api, "default")
    header = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "samples"}}
    namespace.apply(header | {"data": _SAMPLES})
    return namespace


@pytest.fixture(scope="session")
def _example(default):
    app = App(default)
    app.replace_pod("patch", "deployment/support", "--patch", json.dumps(hasten(default)))
    return app


@pytest.fixture
def example(_example):
    """The README's app, routing, even if a test that failed has left it disabled."""
    metadata = {"annotations": {"smartrouter.dev/disabled": None}}
    _example.namespace.patch("holdouts", _example.name, {"metadata": metadata})
    _example.settle()
    return _example
