"""One cluster serves every test, and the README's commands are what installs on it."""

import json
import os
import tempfile
from pathlib import Path

import pytest

from tests.cluster import kube
from tests.cluster.app import App, hasten

# The README's comes first, to see a new install, and the release's last, since it uninstalls.
_PLACE = {"test_readme.py": -3, "obstacles": -2, "test_containment.py": -1, "test_release.py": 1}
# run.sh has done these, with what the machine has in place of Docker and kind.
_ALREADY_DONE = ("make image", "docker build ", "kind load ")
_SAMPLES = {
    "empty.jsonl": "",
    "broken.jsonl": '{"id": "a", "turns": []}\n{"id": "b", "turns": []}\n{"id": "c", "turns": [\n',
}


def pytest_collection_modifyitems(items):
    items.sort(key=lambda item: _PLACE.get(item.path.name, _PLACE.get(item.path.parent.name, 0)))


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
    kube.Namespace(api, kube.SYSTEM).create()
    kube.Namespace(api, "default").create()
    lines = kube.shell_lines("README.md", "On a cluster")
    todo = [line for line in lines if not line.startswith(_ALREADY_DONE)]
    return {line: kube.run("sh", "-c", line) for line in todo}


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
    """The README's app, routing."""
    _example.settle()
    return _example
