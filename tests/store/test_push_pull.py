"""The commands, with only a kubeconfig, through the API server's proxy to the real store."""

import gzip
import hashlib
import json
import shlex
import shutil
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import numpy as np
import pytest

from smart_router.protocol import CatalogRequest, Session
from smart_router.routing.settings import ModelSettings
from smart_router.storage import artifact
from smart_router.storage.directory import DirectoryStore
from smart_router.storage.history import day_prefix
from smart_router.storage.rollout import ROLLOUT_KEY, LiveGeneration, Rollout
from smart_router.storage.store import Keys, StoreAddress
from smart_router_operator.api.names import rollout_name
from smart_router_operator.history.readers import read_catalog, read_history
from smart_router_operator.store.transfer import push
from tests.storage.gcs import emulated_bucket
from tests.store.serving import SERVICE_URL
from tests.support import shop
from tests.support.cli import run

KEYS = Keys("shop", "support")
PRIVATE = {
    "id": "private",
    "turns": [
        {"user": "Log me in", "calls": [{"name": "find_order", "args": {"pin": "secret"}}]},
        {"user": "My card is secret"},
    ],
}


@pytest.fixture
def app(served, monkeypatch):
    def roll_out(url=SERVICE_URL, **fields):
        rollout = Rollout(namespace="shop", app="support", store=StoreAddress(url=url), **fields)
        data = {ROLLOUT_KEY: rollout.model_dump_json()}
        served.kubernetes.config_maps["shop", rollout_name("support")] = data
        return rollout

    monkeypatch.setenv("KUBECONFIG", served.kubeconfig("shop"))
    return SimpleNamespace(roll_out=roll_out, rollout=roll_out(), store=DirectoryStore(served.root))


@pytest.fixture
def history(tmp_path):
    _, path = shop.write(tmp_path, 20)
    path.write_text(path.read_text() + json.dumps(PRIVATE))
    return path


@pytest.fixture
def out(tmp_path):
    return tmp_path / "pulled here"


def go_live(app):
    tools = shop.tools()
    data = artifact.encode(artifact.Artifact(ModelSettings(), tools, np.ones((len(tools), 4))))
    sha256 = hashlib.sha256(data).hexdigest()
    app.store.put(KEYS.artifact(sha256), data)
    live = LiveGeneration(name="support-2", artifact=KEYS.artifact(sha256), sha256=sha256)
    app.roll_out(generation=live)
    return live, data


def test_pull_fetches_the_artifact_the_reports_and_what_was_pushed(app, history, out):
    _, data = go_live(app)
    app.store.put(f"{KEYS.reports}support-2.json", b"{}")
    assert "Stored 21 sessions" in run("push", "support", "--history", history).out
    pulled = run("pull", "support", "--out", out, "--json").json
    assert (pulled["generation"], pulled["tools"], pulled["sessions"]) == ("support-2", 48, 21)
    assert artifact.read(out) == data
    assert read_catalog(out / "tools.json") == shop.tools()
    assert [(s.id, s.opening, s.needed) for s in read_history([out / "history.jsonl.gz"])] == [
        (s.id, s.opening, s.needed) for s in read_history([history])
    ]
    assert (out / "reports/support-2.json").read_bytes() == b"{}"


def test_before_any_generation_the_next_step_that_pull_prints_works(app, history, out):
    catalog = CatalogRequest(agent="shop", tools=shop.tools()).model_dump_json().encode()
    app.store.put(f"{day_prefix(KEYS.catalogs, datetime.now(UTC))}a.json", catalog)
    run("push", "support", "--history", history)
    printed = run("pull", "support", "--out", out).out
    assert "no generation is Live" in printed
    _, *words = shlex.split(printed.partition("Next: ")[2])
    assert run(*words, "--json").json["openings"]["sessions"] == 21


def test_only_openings_and_names_leave_the_machine(app, history):
    run("push", "support", "--history", history)
    [(_, data)] = app.store.read_all(KEYS.history)
    assert b"Log me in" in gzip.decompress(data)
    assert b"secret" not in gzip.decompress(data)


def test_later_messages_leave_only_if_the_holdout_keeps_them(app, history):
    app.roll_out(history_text="turns")
    assert run("push", "--history", history, "support").code == 0
    [(_, data)] = app.store.read_all(KEYS.history)
    assert b"My card is secret" in gzip.decompress(data)
    assert b'"pin"' not in gzip.decompress(data)


def test_outcomes_pushed_later_reach_their_sessions_without_the_users_id(app, history, out):
    run("push", "support", "--history", history)
    history.write_text(json.dumps({"id": "private", "userId": "ann@shop", "outcome": 1}))
    pushed = run("push", "support", "--history", history, "--json").json
    assert (pushed["sessions"], pushed["outcomes"]) == (0, 1)
    assert not any(b"ann@" in gzip.decompress(data) for _, data in app.store.read_all(KEYS.history))
    run("pull", "support", "--out", out)
    scored = [each for each in read_history([out / "history.jsonl.gz"]) if each.outcome]
    assert [each.opening for each in scored] == ["Log me in"]


def test_pushing_again_today_or_another_day_or_after_a_pull_adds_nothing(app, history, out):
    push(read_history([history]), app.rollout, app.store, datetime.now(UTC) - timedelta(days=2))
    run("pull", "support", "--out", out)
    once = (out / "history.jsonl.gz").read_bytes()
    run("push", "support", "--history", out / "history.jsonl.gz")
    assert run("push", "support", "--history", history, "--json").json["sessions"] == 21
    assert "(21 were there already)" in run("push", "support", "--history", history).out
    assert run("pull", "support", "--out", out).code == 0
    assert (out / "history.jsonl.gz").read_bytes() == once


def test_a_broken_or_empty_file_stores_nothing(app, history, tmp_path):
    (tmp_path / "broken.jsonl").write_text("\n{oops")
    result = run("push", "support", "--history", history, tmp_path / "broken.jsonl")
    assert (result.code, "broken.jsonl:2: not JSON" in result.err) == (2, True)
    history.write_text("\n")
    assert "no sessions to push" in run("push", "support", "--history", history).err
    assert app.store.entries("shop/") == []


def test_a_full_store_refuses_a_push_and_takes_it_once_there_is_room(app, history, monkeypatch):
    volume = SimpleNamespace(total=2**30, free=0)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: volume)
    result = run("push", "support", "--history", history)
    assert (result.code, "the store is full" in result.err) == (1, True)
    volume.free = 2**29
    assert run("push", "support", "--history", history, "--json").json["alreadyStored"] == 0


def test_a_gs_store_is_reached_directly(app, history, out):
    with emulated_bucket("routers") as url:
        app.roll_out(f"{url}/prod")
        run("push", "support", "--history", history)
        assert run("pull", "support", "--out", out, "--json").json["sessions"] == 21
        assert len(read_history([f"{url}/prod/{KEYS.history}"])) == 21
    assert app.store.entries("shop/") == []


def test_pull_replaces_only_what_an_earlier_pull_wrote(app, out):
    out.mkdir()
    (out / "tools.json").write_text("mine")
    result = run("pull", "support", "--out", out)
    assert (result.code, (out / "tools.json").read_text()) == (2, "mine")
    (out / "tools.json").unlink()
    go_live(app)
    run("pull", "support", "--out", out)
    assert (out / artifact.ARTIFACT_FILE).exists()
    app.roll_out()  # withdrawn
    run("pull", "support", "--out", out)
    assert not (out / artifact.ARTIFACT_FILE).exists()


def test_a_corrupt_artifact_is_not_written(app, served, out):
    live, data = go_live(app)
    (served.root / live.artifact).write_bytes(data[:-1])
    result = run("pull", "support", "--out", out)
    assert (result.code, out.exists()) == (1, False)
    assert "does not match its SHA-256" in result.err


@pytest.mark.parametrize(
    ("refused", "words"),
    [
        ({"configmaps": 401}, "log in again"),
        ({"configmaps": 403}, "lacks a right"),
        ({"serviceaccounts": 403}, "create serviceaccounts/token in shop"),
        ({"proxy": 403}, "`store.users`"),
        ({"proxy": 503}, "the API server cannot reach the store (503)"),
        ({"proxy": 404}, "the API server cannot reach the store (404)"),
    ],
)
def test_what_the_cluster_refuses_is_explained(app, served, out, refused, words):
    served.kubernetes.refused = refused
    result = run("pull", "support", "--out", out)
    assert (result.code, out.exists()) == (1, False)
    assert words in result.err


def test_the_namespace_is_the_kubeconfigs_unless_given(app, served, out, monkeypatch):
    monkeypatch.setenv("KUBECONFIG", served.kubeconfig("bank"))
    result = run("pull", "support", "--out", out)
    assert result.code == 2
    assert "knows no app 'support' in the namespace bank" in result.err
    assert run("pull", "support", "--out", out, "-n", "shop").code == 0


def test_without_a_kubeconfig_it_says_so(out):
    result = run("pull", "support", "--out", out)
    assert result.code == 2
    assert "no usable kubeconfig" in result.err


@pytest.mark.parametrize(("text", "later"), [("none", ""), ("turns", "Bill me")])
def test_the_message_at_which_another_agent_took_over_is_a_later_one(tmp_path, text, later):
    now = datetime.now(UTC)
    sessions = [
        Session(id="s", agent="billing", time=now + timedelta(1), turns=[{"user": "Bill me"}]),
        Session(id="s", agent="triage", time=now, turns=[{"user": "Hello"}]),
    ]
    rollout = Rollout(namespace="shop", app="support", history_text=text)
    push(sessions, rollout, DirectoryStore(tmp_path), now)
    assert [each.opening for each in read_history([tmp_path])] == [later, "Hello"]
