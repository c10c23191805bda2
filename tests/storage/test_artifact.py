import io
import json
import zipfile
from pathlib import Path

import numpy as np
import pytest

from smart_router.errors import InputError
from smart_router.protocol import Reason, TopUp
from smart_router.routing.outcome import Conditions
from smart_router.storage import artifact as artifacts
from smart_router.storage.artifact import FORMAT_VERSION, decode, encode, read
from tests.support import routers, shop

GOLDEN = Path(__file__).parent / "golden"


def members(data):
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def repacked(contents):
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        for name, data in contents.items():
            archive.writestr(name, data)
    return packed.getvalue()


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
def test_every_released_format_opens_and_routes(version):
    """Never regenerate these files: add one for each new format."""
    artifact = decode(read(GOLDEN / f"artifact-{version}.zip"))
    engine = routers.engine(artifact)
    decision = engine.decide(engine.index(artifact.tools), "please cancel my invoice")
    assert (len(artifact.tools), artifact.report.sessions) == (24, 100)
    assert decision.reason is Reason.ROUTED
    assert {"find_invoice", "cancel_invoice"} <= set(decision.menu)


@pytest.mark.parametrize("name", ["artifact-1.zip", "artifact-1-top-up.zip"])
def test_lean_works_with_and_without_stored_tuning(name):
    artifact = decode(read(GOLDEN / name))
    engine, lean = routers.engine(artifact), Conditions(top_up=TopUp.LEAN)
    choice = engine.decide(engine.index(artifact.tools), "please cancel my invoice", lean)
    assert {"find_invoice", "cancel_invoice"} <= {*choice.menu, *choice.hand_over}


def test_the_current_format_is_written_back_unchanged():
    data = read(GOLDEN / f"artifact-{FORMAT_VERSION}.zip")
    before, after = members(data), members(encode(decode(data)))
    assert json.loads(after.pop("manifest.json")) == json.loads(before.pop("manifest.json"))
    assert after.keys() == before.keys()
    for name, stored in before.items():
        old, new = np.load(io.BytesIO(stored)), np.load(io.BytesIO(after[name]))
        np.testing.assert_array_equal(new, old, strict=True)


def test_it_holds_no_message_and_no_pickle():
    contents = members(encode(routers.trained()))
    everything = b"".join(contents.values())
    assert not any(session.opening.encode() in everything for session in shop.sessions(400))
    json.loads(contents.pop("manifest.json"))
    assert all(data.startswith(b"\x93NUMPY") for data in contents.values())
    assert not any(b"'|O'" in data[:128] for data in contents.values())


def test_a_future_format_says_to_upgrade():
    with pytest.raises(InputError, match=r"format 99 .* upgrade"):
        decode(repacked({"manifest.json": '{"format": 99}'}))


@pytest.mark.parametrize(
    "damage",
    [
        pytest.param(lambda data: b"", id="empty"),
        pytest.param(lambda data: data[: len(data) // 2], id="cut-short"),
        pytest.param(lambda data: data[:999] + b"changed" + data[1006:], id="changed-bytes"),
        pytest.param(lambda data: repacked({"other.txt": ""}), id="another-zip"),
        pytest.param(lambda data: repacked(members(data) | {"manifest.json": "[]"}), id="manifest"),
    ],
)
def test_a_damaged_artifact_is_called_corrupt(damage):
    with pytest.raises(InputError, match="corrupt"):
        decode(damage(read(GOLDEN / "artifact-1.zip")))


def test_the_size_limit_applies_to_what_is_unpacked(monkeypatch):
    data = read(GOLDEN / "artifact-1.zip")
    monkeypatch.setattr(artifacts, "MAX_ARTIFACT_BYTES", len(data) + 1)
    with pytest.raises(InputError, match="over the limit"):
        decode(data)


def test_a_folder_without_one_names_the_command_that_writes_it(tmp_path):
    with pytest.raises(InputError, match="smart-router train"):
        read(tmp_path)
