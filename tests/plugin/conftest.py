import logging

import pytest

from smart_router import SmartRouterPlugin
from tests.support.agents import MENU, Chat, eventually, shop
from tests.support.model_server import ModelServer
from tests.support.scripted_sidecar import ScriptedSidecar
from tests.support.speed import no_public_certificates, quick_polls  # noqa: F401


@pytest.fixture
def model():
    with ModelServer() as server:
        yield server


@pytest.fixture
def sidecar():
    with ScriptedSidecar(MENU) as server:
        yield server


@pytest.fixture
async def router(sidecar):
    """Makes plugins. Their deadline is long, so a busy machine does not make them fail open."""
    made = []

    def make(**overrides):
        settings = {"sidecar_url": sidecar.url, "deadline_seconds": 30} | overrides
        made.append(SmartRouterPlugin(**settings))
        return made[-1]

    yield make
    for plugin in made:
        await plugin.close()


@pytest.fixture
def chat(model, router):
    return Chat(shop(model), [router()])


@pytest.fixture
def announce(sidecar, quick_polls):  # noqa: F811
    """Changes the sidecar's state, and returns when the one running plugin has polled it."""

    async def change(**state):
        sidecar.state |= state
        polls = sidecar.polls
        await eventually(lambda: sidecar.polls >= polls + 2)

    return change


@pytest.fixture
def warnings(caplog):
    def logged():
        ours = [r for r in caplog.records if r.name == "smart_router"]
        return [r.getMessage() for r in ours if r.levelno >= logging.WARNING]

    return logged


@pytest.fixture(autouse=True)
def _no_swallowed_faults(caplog):
    """The plugin hides its own exceptions from the agent, but must not hide them from a test."""
    yield
    faults = [r for r in caplog.get_records("call") if "failed and was skipped" in r.getMessage()]
    assert not faults, faults[0].exc_text
