"""Swapping artifacts, and what the sidecar serves and says when one cannot be had."""

import io
import json
import zipfile
from concurrent.futures import ThreadPoolExecutor
from threading import Event

import pytest

from smart_router.storage.rollout import SidecarStatus
from smart_router.storage.store import SIDECAR_AUDIENCE
from tests.server.app import CANCEL, KEYS, TOOLS, App, artifact_bytes, new_id, part
from tests.store.serving import served_store, token
from tests.support.sidecar import eventually, following_sidecar


def of_a_future_format():
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        archive.writestr("manifest.json", json.dumps({"format": 99}))
    return packed.getvalue()


def error_of(sidecar):
    return eventually(lambda: sidecar.status()["error"], "an error in /status")


def test_no_request_suffers_while_generations_are_swapped(sidecar, serve, catalog):
    names, replies, done = [serve().name], [], Event()

    def traffic():
        while not done.wait(0.005):
            replies.append(sidecar.route(catalog, new_id(), CANCEL))

    with ThreadPoolExecutor(1) as pool:
        sending = pool.submit(traffic)
        try:
            for _ in range(3):
                eventually(lambda: replies and replies[-1]["generation"] == names[-1])
                names.append(serve().name)
        finally:
            done.set()
        sending.result()
    assert {reply["reason"] for reply in replies} == {"routed"}
    assert list(dict.fromkeys(reply["generation"] for reply in replies))[:3] == names[:3]


@pytest.mark.parametrize(
    ("data", "changes", "cause"),
    [
        (b"no zip", {}, "corrupt"),
        (b"other bytes", {"sha256": "0" * 64}, "SHA-256"),
        (of_a_future_format(), {}, "format 99"),
    ],
    ids=["corrupt", "wrong-hash", "future-format"],
)
def test_a_bad_artifact_leaves_the_old_one_until_that_is_withdrawn(
    sidecar, serve, app, catalog, data, changes, cause
):
    old, bad = serve(), app.publish("bad", data).model_copy(update=changes)
    sidecar.roll_out(app.rollout(bad))
    assert cause in error_of(sidecar)
    assert sidecar.metric("rollout_error") == 1
    assert (sidecar.status()["artifactFault"] == "corrupt") == (cause == "SHA-256")
    reply = sidecar.route(catalog, new_id(), CANCEL)
    assert (reply["reason"], reply["generation"]) == ("routed", old.name)

    sidecar.roll_out(app.rollout(bad, withdrawn=[old.name]))
    assert sidecar.route(catalog, new_id(), CANCEL)["tools"] is None
    assert sidecar.status()["generation"] is None
    serve()
    assert sidecar.status()["error"] is None


def test_an_artifact_that_arrives_late_is_loaded(sidecar, serve, app):
    serve()
    late = app.publish("late")
    app.store.delete(late.artifact)
    sidecar.roll_out(app.rollout(late))
    assert "cannot load late" in error_of(sidecar)
    app.publish("late")
    sidecar.wait_serving("late")


def test_a_broken_or_deleted_rollout_turns_routing_off(sidecar, serve, catalog):
    serve()
    sidecar.write_rollout('{"split": {"mode": "sideways"}}')
    assert "split.mode" in error_of(sidecar)
    assert sidecar.route(catalog, new_id(), CANCEL)["reason"] == "disabled"
    serve()
    sidecar.rollout_file.unlink()
    sidecar.wait_serving(None)
    status = SidecarStatus(**sidecar.status())
    assert status == SidecarStatus(mode="disabled", plugin_protocol=status.plugin_protocol)


def test_it_outlasts_an_expired_token_and_then_the_store(tmp_path):
    expired, fresh = (token(KEYS.namespace, SIDECAR_AUDIENCE).replace("default", x) for x in "ab")
    token_file = tmp_path / "token"
    token_file.write_text(expired)
    flags = ("--token-file", token_file, "--flush-seconds", 0.05)
    app = App(tmp_path / "data")
    generation = app.publish("first", artifact_bytes("first"))
    with following_sidecar(app.rollout(), *flags) as sidecar:
        with served_store(tmp_path) as store:
            store.kubernetes.expired.add(expired)
            sidecar.roll_out(app.rollout(generation, store=store.address()))
            assert "token" in error_of(sidecar)
            sidecar.post("/v1/events", {"sessions": [part("kept")]})
            eventually(lambda: sidecar.metric("store_errors_total"))

            token_file.write_text(fresh)
            sidecar.wait_serving("first")
            assert [session.id for session in eventually(app.recorded)] == ["kept"]
        assert sidecar.route(sidecar.register(TOOLS), new_id(), CANCEL)["reason"] == "routed"
        assert expired not in sidecar.log()


@pytest.mark.parametrize("fault", ["corrupt", "missing"])
def test_a_damaged_artifact_is_named_and_its_replacement_is_loaded(sidecar, serve, app, fault):
    serve()
    generation = app.publish(f"damaged-{fault}")
    file = app.folder / generation.artifact
    whole = file.read_bytes()
    file.unlink() if fault == "missing" else file.write_bytes(whole[:100])
    sidecar.roll_out(app.rollout(generation))
    eventually(lambda: sidecar.status()["artifactFault"] == fault)
    file.write_bytes(whole)
    eventually(lambda: sidecar.status()["generation"] == generation.name, seconds=30)
    assert sidecar.status()["artifactFault"] is None
