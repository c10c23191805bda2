"""One namespace cannot fill the store, and a deleted one does not stay in it."""

import os
import time
from contextlib import suppress
from datetime import UTC, datetime

import pytest

from smart_router.errors import InputError
from smart_router.limits import MIB
from smart_router.storage.history import history_key
from smart_router.storage.store import SIDECAR_AUDIENCE, Keys, StoreQuotaError
from smart_router_operator.jobs import stored
from smart_router_operator.store.space import NamespaceQuota
from tests.store.serving import served_store, token
from tests.support.sidecar import eventually

SHOP, DESK, BANK = Keys("shop", "support"), Keys("shop", "desk"), Keys("bank", "support")
NOW = datetime.now(UTC)
TEN_MIB = NamespaceQuota.parse("10Mi")
DATA = bytes(2 * MIB)


def test_a_namespace_at_its_quota_stops_recording_and_nothing_else_stops(tmp_path):
    with served_store(tmp_path, quota=TEN_MIB) as served:
        job, sidecar = served.client(token("shop")), served.client(token("shop", SIDECAR_AUDIENCE))
        for name in "abcd":
            sidecar.put(history_key(SHOP, NOW, name), DATA)
        with pytest.raises(StoreQuotaError, match=r"shop has filled its quota of 10\.0 MiB"):
            sidecar.put(history_key(DESK, NOW, "e"), bytes(MIB))
        served.client(token("bank", SIDECAR_AUDIENCE)).put(history_key(BANK, NOW, "a"), DATA)

        job.put(SHOP.artifact("small"), bytes(MIB))
        with pytest.raises(StoreQuotaError):
            job.put(SHOP.artifact("large"), DATA)
        for name in "ab":
            job.delete(history_key(SHOP, NOW, name))
        sidecar.put(history_key(DESK, NOW, "e"), bytes(MIB))


def test_what_was_stored_before_a_restart_counts(tmp_path):
    with served_store(tmp_path) as served:
        served.client(token("shop")).put(SHOP.artifact("a"), DATA * 5)
    with served_store(tmp_path, quota=TEN_MIB) as served:
        eventually(lambda: served.kubernetes.namespace_reads)
        with pytest.raises(StoreQuotaError):
            served.client(token("shop")).put(SHOP.artifact("b"), b"")


@pytest.mark.parametrize(
    ("text", "size"),
    [("80%", 800), ("2Gi", 2**31), ("1.5GiB", 3 * 2**29), ("500M", 5e8), ("99", 99)],
)
def test_a_quota_is_a_share_or_a_size(text, size):
    assert NamespaceQuota.parse(text).bytes_of(1000) == size


@pytest.mark.parametrize("text", ["", "0", "0%", "120%", "nan%", "-1Gi", "lots"])
def test_anything_else_is_no_quota(text):
    with pytest.raises(InputError, match="--namespace-quota"):
        NamespaceQuota.parse(text)


@pytest.fixture
def swept(tmp_path):
    """The namespace `shop` has just been deleted. One of its apps kept history for a week."""
    with served_store(tmp_path, sweep_seconds=0.01) as served:
        for keys in (SHOP, DESK, BANK):
            served.client(token(keys.namespace)).put(keys.artifact("a"), b"model")
        for days in (90, 7):
            stored.prune_recordings(served.client(token("shop")), DESK, days, NOW)
        served.kubernetes.deleted_namespaces.add("shop")
        eventually((served.root / ".deleted/shop").exists)
        yield served


def apps(served):
    with suppress(FileNotFoundError):
        return {str(path.relative_to(served.root)) for path in served.root.glob("[!.]*/*")}


def let_days_pass(served, days):
    then = time.time() - days * 86_400
    os.utime(served.root / ".deleted/shop", (then, then))


def test_each_app_of_a_deleted_namespace_goes_after_its_own_retention_period(swept):
    let_days_pass(swept, 6)
    reads = swept.kubernetes.namespace_reads
    eventually(lambda: swept.kubernetes.namespace_reads > reads + 4)
    assert apps(swept) == {"shop/support", "shop/desk", "bank/support"}
    let_days_pass(swept, 8)
    eventually(lambda: apps(swept) == {"shop/support", "bank/support"})
    let_days_pass(swept, 36)
    eventually(lambda: not (swept.root / "shop").exists())
    assert apps(swept) == {"bank/support"}


def test_nothing_goes_while_kubernetes_is_silent_or_once_the_namespace_is_back(swept, caplog):
    swept.kubernetes.refused["namespaces"] = 403
    eventually(lambda: "cannot sweep the namespace shop" in caplog.text)
    let_days_pass(swept, 100)
    caplog.clear()
    eventually(lambda: caplog.text.count("cannot sweep the namespace shop") > 1)
    swept.kubernetes.deleted_namespaces.clear()
    swept.kubernetes.refused.clear()
    eventually(lambda: not (swept.root / ".deleted/shop").exists())
    assert apps(swept) == {"shop/support", "shop/desk", "bank/support"}


def test_what_else_is_on_the_volume_is_not_taken_for_a_namespaces_data(swept):
    for path in ("shop/2024/dump.sql", "shop/2024/reports/q1.pdf", "shop/notes.txt"):
        (swept.root / path).parent.mkdir(parents=True, exist_ok=True)
        (swept.root / path).touch()
    let_days_pass(swept, 100)
    reads = swept.kubernetes.namespace_reads
    eventually(lambda: swept.kubernetes.namespace_reads > reads + 4)
    assert apps(swept) == {"shop/2024", "shop/notes.txt", "bank/support"}
