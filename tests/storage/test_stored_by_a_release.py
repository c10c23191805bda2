"""Commit 7180aed wrote these files, with a made-up value in every field. Never regenerate them."""

import gzip
import json
from pathlib import Path

import pytest

from smart_router.storage import history
from smart_router_operator.history.readers import read_history
from smart_router_operator.jobs import ledger

GOLDEN = Path(__file__).with_name("golden")
HISTORY = GOLDEN / "history-1-every-field.jsonl"
ROWS = (GOLDEN / "ledger-1-every-field.jsonl").read_bytes().splitlines()


def leaves(value, path=()):
    if not isinstance(value, dict | list):
        return {(path, value)}
    children = value.items() if isinstance(value, dict) else enumerate(value)
    return {leaf for key, child in children for leaf in leaves(child, (*path, key))}


def lost(stored, written_back):
    return leaves(json.loads(stored)) - leaves(json.loads(written_back))


def test_its_history_opens_whole():
    sessions = history.decode(HISTORY.read_bytes(), "golden")
    assert not lost(HISTORY.read_bytes(), gzip.decompress(history.encode(sessions)))
    assert read_history([HISTORY]) == sessions


@pytest.mark.parametrize("row", ROWS, ids=["train", "retrain", "watchdog"])
def test_its_ledger_opens_whole(row):
    assert not lost(row, ledger.encode(ledger.decode(row, "golden")))
