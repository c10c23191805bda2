"""A script that forks, never closes its runner, and shares its sessions with this process."""

import asyncio
import subprocess
import sys

from google.adk.sessions.sqlite_session_service import SqliteSessionService

from tests.support.agents import MENU, Chat, shop

SCRIPT = """
import asyncio, os, sys
from types import SimpleNamespace
from google.adk.sessions.sqlite_session_service import SqliteSessionService
from smart_router import SmartRouterPlugin
from tests.support.agents import Chat, shop
from tests.support.model_server import gemini_at

model_url, sidecar_url, database = sys.argv[1:]
model = SimpleNamespace(gemini=lambda: gemini_at(model_url))
plugin = SmartRouterPlugin(sidecar_url=sidecar_url, deadline_seconds=60)

def say(session):
    loop = asyncio.new_event_loop()
    chat = Chat(shop(model), [plugin], SqliteSessionService(database))
    loop.run_until_complete(chat.say(session=session))
    return loop

# Kept open: a thread that is ending holds a lock of OpenSSL's, which the child would never get.
loop = say("parent")
if os.fork():
    os.wait()
else:
    say("child")
"""


async def test_history_is_sent_at_exit_and_decisions_outlive_the_process(
    model, sidecar, router, tmp_path, pytestconfig
):
    database = str(tmp_path / "s.db")
    command = [sys.executable, "-c", SCRIPT, model.url, sidecar.url, database]
    await asyncio.to_thread(
        subprocess.run, command, cwd=pytestconfig.rootpath, check=True, timeout=120
    )
    assert sorted(part.id for part in sidecar.parts) == ["child", "parent"]

    sidecar.menu = ["play_song"]
    await Chat(shop(model), [router()], SqliteSessionService(database)).say(session="parent")
    assert [request.names for request in model.requests] == [MENU] * 3
    assert model.requests[2].body["tools"] == model.requests[0].body["tools"]
