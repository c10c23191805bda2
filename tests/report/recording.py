"""Histories of the shop's agent as a sidecar records them, in a folder as `try` keeps it."""

from datetime import timedelta

from smart_router.protocol import Arm, Call, CatalogRequest, Instruction, Session, Step, Turn, Usage
from smart_router.storage import history
from smart_router.storage.directory import DirectoryStore
from smart_router.storage.store import Keys
from tests.support import cli, shop
from tests.watchdog.simulation import START

MENU = [f"{action}_order" for action in shop.ACTIONS]
TRY_KEYS = Keys("default", "default")


def session(number=0, tool="find_order", model="gemini-2.5-flash", result=200, lost=(), **fields):
    """In shadow: one turn, with a call and then an answer."""
    turn = Turn(
        user=f"Where is order {number}?",
        calls=[Call(name=tool)],
        steps=[Step(calls=1, added=20, output=20), Step(added=result, output=30, lost_cache=lost)],
        usage=[
            Usage(prompt=15_000, cached=14_000, output=20, model=model),
            Usage(prompt=15_020 + result, cached=15_000, output=30, model=model),
        ],
    )
    recorded = {
        "id": f"session-{number}",
        "turns": [turn],
        "time": START + timedelta(seconds=number),
        "agent": "shop",
        "arm": Arm.ROUTED,
        "reason": "shadow",
        "generation": "local-1",
        "epoch": "first",
        "menu": MENU,
        "top_up": "append",
        "instruction": Instruction(tokens=2500),
    }
    return Session(**recorded | fields)


def record(store, keys, sessions, tools=None, now=START):
    store.put(history.history_key(keys, now, "a"), history.encode(sessions))
    catalog = CatalogRequest(agent="shop", tools=tools or shop.tools())
    store.put(f"{history.day_prefix(keys.catalogs, now)}a.json", catalog.model_dump_json().encode())


def tried(folder, sessions, tools=None):
    record(DirectoryStore(folder / "history"), TRY_KEYS, sessions, tools)
    return folder


def report(folder, *flags):
    """Writes page.html in the folder, and returns the figures."""
    ran = cli.run("report", "--history", folder, "--out", folder / "page.html", "--json", *flags)
    assert ran.code == 0, ran.err
    return ran.json
