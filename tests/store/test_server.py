import http.client
import json
import shutil
import ssl
import time
from contextlib import closing, suppress
from datetime import UTC, datetime
from types import SimpleNamespace

import pytest
import trustme

from smart_router.limits import MAX_ARTIFACT_BYTES, MAX_REQUEST_BYTES, MIB
from smart_router.storage.backends import open_store
from smart_router.storage.builtin import TOKEN_HEADER
from smart_router.storage.history import history_key
from smart_router.storage.store import (
    SIDECAR_AUDIENCE,
    AlreadyExistsError,
    Keys,
    StoreError,
    StoreFullError,
    StoreRefusedError,
)
from smart_router_operator.kube.client import AsyncCluster
from smart_router_operator.store.callers import TokenReviewer
from tests.store.serving import served_store, token
from tests.support.cli import run

KEYS = Keys("shop", "support")
ARTIFACT = KEYS.artifact("a" * 64)
HISTORY = history_key(KEYS, datetime.now(UTC), "one")
JOB, SIDECAR = token("shop"), token("shop", SIDECAR_AUDIENCE)


def connection(served):
    trust = ssl.create_default_context(cadata=served.address().ca)
    return closing(http.client.HTTPSConnection(served.url.removeprefix("https://"), context=trust))


def raw(served, method, path, headers, body=None):
    """Sends what our own client would not."""
    with connection(served) as link:
        link.request(method, path, body, headers)
        reply = link.getresponse()
        return reply.status, json.loads(reply.read())


def stored(served):
    return [path for path in served.root.rglob("*") if path.is_file()]


def eventually(check):
    deadline = time.monotonic() + 20
    while not check():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def test_only_the_health_route_needs_no_token(served):
    assert raw(served, "GET", "/healthz", {}) == (200, {"ok": True, "full": False})
    assert raw(served, "GET", f"/v1/objects/{ARTIFACT}", {})[0] == 401


def test_a_sidecar_reads_artifacts_and_appends_history(served):
    job, sidecar = served.client(JOB), served.client(SIDECAR)
    job.put(ARTIFACT, b"model")
    sidecar.put(HISTORY, b"sessions")
    sidecar.put(f"{KEYS.catalogs}2026-01-01/hash.json", b"tools")
    assert (sidecar.get(ARTIFACT), job.get(HISTORY)) == (b"model", b"sessions")


@pytest.mark.parametrize(
    "attempt",
    [
        pytest.param(lambda store: store.get(HISTORY), id="read history"),
        pytest.param(lambda store: store.entries(KEYS.history), id="list"),
        pytest.param(lambda store: list(store.read_all(KEYS.history)), id="read all"),
        pytest.param(lambda store: store.delete(HISTORY), id="delete"),
        pytest.param(lambda store: store.put(ARTIFACT, b""), id="write an artifact"),
        pytest.param(lambda store: store.put(f"{KEYS.ledger}2026-01-01/a", b""), id="the ledger"),
        pytest.param(lambda store: store.put(f"{KEYS.history}2026-01-01", b""), id="block a day"),
        pytest.param(lambda store: store.put(f"{KEYS.history}2999-01-01/a", b""), id="the future"),
    ],
)
def test_a_sidecar_may_do_nothing_else(served, attempt):
    served.client(JOB).put(HISTORY, b"sessions")
    with pytest.raises(StoreRefusedError, match="may not"):
        attempt(served.client(SIDECAR))
    assert stored(served) == [served.root / HISTORY]


@pytest.mark.parametrize("namespace", ["bank", "sho", "shop2"])
def test_another_namespace_reaches_nothing(served, namespace):
    served.client(JOB).put(ARTIFACT, b"model")
    other = served.client(token(namespace))
    for attempt in (
        lambda: other.get(ARTIFACT),
        lambda: other.put(HISTORY, b""),
        lambda: other.delete(ARTIFACT),
        lambda: other.entries("shop/"),
        lambda: list(other.read_all("shop/")),
    ):
        with pytest.raises(StoreError, match=f"reaches only {namespace}/"):
            attempt()
    assert stored(served) == [served.root / ARTIFACT]


def test_a_store_can_be_held_to_some_namespaces(tmp_path):
    with served_store(tmp_path, frozenset({"bank"})) as served:
        assert served.client(token("bank")).entries("bank/") == []
        with pytest.raises(StoreError, match="does not serve the namespace shop"):
            served.client(JOB).entries("shop/")


@pytest.mark.parametrize(
    "text",
    [token("shop", "kubernetes"), token("shop", ""), JOB.replace("serviceaccount", "node")],
    ids=["wrong audience", "no audience", "not a ServiceAccount"],
)
def test_a_token_not_meant_for_the_store_is_refused(served, text):
    with pytest.raises(StoreError, match="with the audience"):
        served.client(text).entries("shop/")


@pytest.mark.parametrize(
    "key",
    ["shop/../bank/a/b/c", "shop/%2e%2e/bank/a/b", "shop/a%2f..%2f..%2fbank/a", "shop/a/b/%00"],
)
def test_a_path_that_climbs_is_refused(served, key):
    status, reply = raw(served, "PUT", f"/v1/objects/{key}", {TOKEN_HEADER: JOB}, b"data")
    assert (status, stored(served)) == (400, [])
    assert "is not a key" in reply["error"]


def test_an_overwrite_is_refused(served):
    store = served.client(JOB)
    store.put(ARTIFACT, b"first")
    with pytest.raises(AlreadyExistsError):
        store.put(ARTIFACT, b"x" * 8 * MIB)
    assert store.get(ARTIFACT) == b"first"


@pytest.mark.parametrize(
    ("text", "limit"), [(JOB, MAX_ARTIFACT_BYTES), (SIDECAR, MAX_REQUEST_BYTES)]
)
def test_an_object_over_the_limit_is_refused_before_it_is_sent(served, text, limit):
    headers = {TOKEN_HEADER: text, "Content-Length": str(limit + 1)}
    answer = raw(served, "PUT", f"/v1/objects/{HISTORY}", headers)
    assert answer == (413, {"error": f"the object is over {limit // MIB} MiB"})


def test_an_upload_of_unknown_length_is_refused(served):
    assert raw(served, "PUT", f"/v1/objects/{HISTORY}", {TOKEN_HEADER: JOB}, iter([b"a"]))[0] == 411


def test_an_upload_that_stops_short_is_never_seen(served):
    with connection(served) as link:
        headers = {TOKEN_HEADER: JOB, "Content-Length": "100"}
        link.request("PUT", f"/v1/objects/{ARTIFACT}", b"half", headers)
        eventually(lambda: stored(served))
        assert served.client(JOB).entries("shop/") == []
    eventually(lambda: not stored(served))


def test_a_restart_keeps_objects_and_frees_unfinished_ones(tmp_path):
    with served_store(tmp_path) as served:
        served.client(JOB).put(ARTIFACT, b"model")
    (served.root / ".unfinished" / "crashed").write_bytes(b"half")
    with pytest.raises(StoreError, match="cannot reach the store"):
        served.client(JOB).get(ARTIFACT)
    with served_store(tmp_path) as served:
        assert served.client(JOB).get(ARTIFACT) == b"model"
        assert stored(served) == [served.root / ARTIFACT]


def test_a_nearly_full_store_refuses_history_first_and_serves_on(served, monkeypatch):
    volume = SimpleNamespace(total=100 * MIB, free=MIB)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: volume)
    job, sidecar = served.client(JOB), served.client(SIDECAR)
    with pytest.raises(StoreFullError, match="enlarge its volume"):
        sidecar.put(HISTORY, b"sessions")
    job.put(ARTIFACT, b"model")
    with pytest.raises(StoreFullError):
        job.put(KEYS.artifact("b"), b"x" * 2 * MIB)
    assert sidecar.get(ARTIFACT) == b"model"
    assert raw(served, "GET", "/healthz", {}) == (200, {"ok": True, "full": True})


def test_the_client_reads_its_token_again(served, tmp_path):
    store = open_store(served.address(), tmp_path / "token")
    with pytest.raises(StoreError, match="cannot read the store's token"):
        store.entries("shop/")
    served.kubernetes.expired.add(SIDECAR)
    (tmp_path / "token").write_text(SIDECAR)
    with pytest.raises(StoreError, match="unexpired"):
        store.entries("shop/")
    (tmp_path / "token").write_text(JOB)
    assert store.entries("shop/") == []


async def test_a_review_is_trusted_for_a_minute(served):
    now = 0
    reviewer = TokenReviewer(AsyncCluster(served.cluster), lambda: now)
    assert (await reviewer.caller(JOB)).namespace == "shop"
    served.kubernetes.expired.add(JOB)
    now = 59
    assert await reviewer.caller(JOB)
    assert served.kubernetes.reviews == 1
    now = 61
    assert await reviewer.caller(JOB) is None


def test_with_the_api_server_down_nobody_new_gets_in(served):
    served.kubernetes.refused["tokenreviews"] = 500
    status, reply = raw(served, "GET", "/v1/entries/shop", {TOKEN_HEADER: JOB})
    assert status == 503
    assert "cannot check tokens" in reply["error"]


def test_a_renewed_certificate_is_served_and_a_broken_one_is_not(served, caplog):
    renewed = trustme.CA()
    with pytest.raises(StoreError, match="CERTIFICATE_VERIFY_FAILED"):
        served.client(JOB, renewed).entries("shop/")

    renewed.private_key_pem.write_to_path(served.folder / "tls.key")
    eventually(lambda: "keeping the old certificate" in caplog.text)
    assert served.client(JOB).entries("shop/") == []

    def trusted():
        with suppress(StoreError):
            return served.client(JOB, renewed).entries("shop/") == []

    served.issue_certificate(renewed)
    eventually(trusted)


def test_a_read_that_breaks_off_is_an_error_and_not_a_shorter_history(served):
    store = served.client(JOB)
    store.put(f"{KEYS.history}1/a", b"x" * 2 * MIB)
    unreadable = served.root / f"{KEYS.history}1/b"
    unreadable.symlink_to(unreadable)
    with pytest.raises(StoreError):
        list(store.read_all(KEYS.history))


def test_outside_a_pod_the_command_says_what_to_do(tmp_path):
    result = run("store", "--root", tmp_path, "--tls-cert", "a", "--tls-key", "b")
    assert result.code == 2
    assert "runs in a pod" in result.err
