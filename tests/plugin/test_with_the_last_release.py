"""A plugin and a sidecar that do not match fail open, and say so."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from smart_router import SmartRouterPlugin
from smart_router.protocol import UPGRADE_TOGETHER
from smart_router.storage.rollout import SidecarStatus
from tests.support import shop
from tests.support.agents import Chat, Declared
from tests.support.agents import shop as agent_of
from tests.support.model_server import Calls
from tests.support.sidecar import running_sidecar

RELEASED = "7180aed"
ROOT = Path(__file__).parents[2]
ROUTING = ("--mode", "active", "--route-fraction", 1, "--holdout-fraction", 0, "--recovery")
ROUTING += ("--artifact", ROOT / "tests/storage/golden/artifact-1.zip", "--flush-seconds", 0.1)
CANCEL, INSTRUCTION = "please cancel my invoice", "Be brief. " * 900
AGENT = """
import asyncio, sys
from google.adk.agents import LlmAgent
from smart_router import SmartRouterPlugin
from tests.support import shop
from tests.support.agents import Chat, Declared
from tests.support.model_server import gemini_at

async def main(model, sidecar, instruction, message):
    tools = list(map(Declared, shop.tools(shop.AREAS[:4])))
    agent = LlmAgent(name="shop", model=gemini_at(model), instruction=instruction, tools=tools)
    chat = Chat(agent, [SmartRouterPlugin(sidecar_url=sidecar, deadline_seconds=60)])
    for _ in range(2):
        await chat.say(message)
    await chat.close()

asyncio.run(main(*sys.argv[1:]))
"""


@pytest.fixture(scope="module")
def released(tmp_path_factory):
    """The variables under which Python imports the last release."""
    folder = tmp_path_factory.mktemp("released")
    archive = ["git", "archive", RELEASED, "sidecar", "operator"]
    packed = subprocess.run(archive, cwd=ROOT, capture_output=True)
    if packed.returncode:
        pytest.skip(f"this clone lacks {RELEASED}; run git fetch --unshallow")
    subprocess.run(["tar", "-xC", folder], input=packed.stdout, check=True)
    return {
        "PYTHONPATH": os.pathsep.join(map(str, [folder / "sidecar", folder / "operator", ROOT]))
    }


def assert_unpruned_and_reported(model, sidecar):
    names = [tool.name for tool in shop.tools(shop.AREAS[:4])]
    assert [request.names for request in model.requests] == [names] * 3
    assert SidecarStatus.model_validate_json(sidecar.get("/status").content).mismatch


def test_the_released_plugin_fails_open_with_this_sidecar(model, released):
    with running_sidecar(*ROUTING, "--top-up", "lean", "--history-text", "turns") as sidecar:
        model.script(Calls("cancel_invoice"))
        argv = [sys.executable, "-c", AGENT, model.url, sidecar.url, INSTRUCTION, CANCEL]
        agent = subprocess.run(argv, env=os.environ | released, capture_output=True, text=True)
        assert_unpruned_and_reported(model, sidecar)
        assert "Upgrade the plugin and the chart together" in agent.stderr
        assert UPGRADE_TOGETHER in sidecar.log()


async def test_this_plugin_fails_open_with_the_released_sidecar(model, released, caplog):
    with running_sidecar(*ROUTING, env=released) as sidecar:
        plugin = SmartRouterPlugin(sidecar_url=sidecar.url, deadline_seconds=60)
        tools = list(map(Declared, shop.tools(shop.AREAS[:4])))
        chat = Chat(agent_of(model, tools=tools, instruction=INSTRUCTION), [plugin])
        model.script(Calls("cancel_invoice"))
        for _ in range(2):
            await chat.say(CANCEL)
        await chat.close()
        assert_unpruned_and_reported(model, sidecar)
        assert UPGRADE_TOGETHER in caplog.text
