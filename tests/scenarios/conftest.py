"""Runs each scenario over every row, plain and streamed, and then checks the rules."""

import time
from types import SimpleNamespace

import pytest

from tests.scenarios import rules
from tests.scenarios.rows import on
from tests.scenarios.world import World
from tests.support.speed import no_public_certificates, quick_polls  # noqa: F401


def pytest_generate_tests(metafunc):
    mark = metafunc.definition.get_closest_marker("on") or on().mark
    metafunc.parametrize(("row", "stream"), mark.kwargs["cases"])


@pytest.fixture
def world(row, stream, monkeypatch, caplog):
    for name in ("http_proxy", "https_proxy", "all_proxy"):
        monkeypatch.delenv(name, raising=False)
        monkeypatch.delenv(name.upper(), raising=False)
    monkeypatch.setenv("SMART_ROUTER_DEADLINE_SECONDS", "60")  # for a busy machine
    monkeypatch.setenv("SMART_ROUTER_SECRET", "not-a-real-secret-" * 2)
    with World(row, stream, caplog) as world:
        yield world


@pytest.fixture
def model(world):
    return world.model


@pytest.fixture
def router(world):
    return world.router


@pytest.fixture
def clock(monkeypatch):
    """Adding to `ahead` lets that many seconds pass for the engine."""
    clock = SimpleNamespace(ahead=0, monotonic=time.monotonic)
    clock.time = lambda: time.time() + clock.ahead
    monkeypatch.setattr("smart_router.client.advisor.time", clock)
    return clock


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item):
    result = yield
    world = item.funcargs["world"]
    world.history()
    if broken := rules.broken(world):
        pytest.fail("\n".join(broken), pytrace=False)
    return result
