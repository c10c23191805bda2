"""`smart-router status`, through a kubeconfig, against a stand-in API server and the real store."""

import sys
from datetime import UTC, datetime, timedelta

import pytest
from aiohttp import web

from smart_router.protocol import Call, Mode, Turn
from smart_router.session.arms import Split
from smart_router.storage.directory import DirectoryStore
from smart_router.storage.rollout import ROLLOUT_KEY, Rollout
from smart_router.storage.store import Keys, StoreAddress
from smart_router_operator.api import names
from smart_router_operator.api.orders import Drift, RetrainResult, TrainResult
from smart_router_operator.api.records import (
    HoldoutRecord,
    Record,
    RetrainReading,
    WatchdogReading,
    Withdrawal,
)
from smart_router_operator.api.specs import GenerationSpec, Limits
from smart_router_operator.api.verdicts import Share
from smart_router_operator.controller.lifecycle.lineage import Lineage
from smart_router_operator.controller.plan import status_writes
from smart_router_operator.controller.runtime import objects
from smart_router_operator.controller.state import AppKey
from smart_router_operator.jobs import ledger
from smart_router_operator.kube.requests import Kind
from smart_router_operator.watchdog.epochs import review_history
from tests.store import serving
from tests.support import cli
from tests.watchdog.simulation import SPLIT, START, history

KEY, SHA = AppKey("team", "shop"), "ab" * 32
ACTIVE = {"mode": "active", "routeFraction": 1}
TRAINED = TrainResult(outcome="passed", message="99.0% (99 of 100) complete", sha256=SHA)
OBSERVING = TrainResult(outcome="observing", message="It has 0 of the 100 sessions.", sha256=SHA)


def ago(**span):
    return datetime.now(UTC) - timedelta(**span)


class Listing(serving.Kubernetes):
    def __init__(self):
        super().__init__()
        self.resources = []

    def app(self):
        app = super().app()
        app.router.add_get("/{path:.*}/{plural}", self._list)
        return app

    async def _list(self, request):
        plural = request.match_info["plural"]
        return web.json_response({"items": [b for k, b in self.resources if k.plural == plural]})


@pytest.fixture
def served(tmp_path, monkeypatch):
    monkeypatch.setattr(serving, "Kubernetes", Listing)
    with serving.served_store(tmp_path) as served:
        rollout = Rollout(namespace="team", app="shop", store=StoreAddress(url=serving.SERVICE_URL))
        config_map = {ROLLOUT_KEY: rollout.model_dump_json()}
        served.kubernetes.config_maps["team", names.rollout_name("shop")] = config_map
        monkeypatch.setenv("KUBECONFIG", served.kubeconfig("team"))
        yield served


def resource(kind, spec, record):
    metadata = {
        "name": "shop",
        "namespace": "team",
        "uid": kind.title,
        "resourceVersion": "1",
        "generation": 1,
        "creationTimestamp": START.isoformat(),
        "annotations": {names.RECORD_ANNOTATION: record.model_dump_json()} if record else {},
    }
    return kind, kind.header() | {"metadata": metadata, "spec": spec}


def generation(result=TRAINED, spec=(), **facts):
    record = Record(
        subject="team/shop/shop",
        line="shop",
        line_id="1",
        intent=1,
        model=GenerationSpec(app="shop").fingerprint(),
        outcome="accepted",
        message=result.message,
        result=result,
        finished_at=ago(days=3),
        promoted_at=ago(days=3),
        **facts,
    )
    return resource(Kind.GENERATION, {"app": "shop", **dict(spec)}, record)


def holdout(spec, result=None, last_verdict=None, error=None):
    at = last_verdict or ago(minutes=12)
    reading = WatchdogReading(job="w", at=at, artifact=SHA, result=result, error=error)
    record = HoldoutRecord(
        subject="team/shop/shop",
        schedule="*/30 * * * *",
        expected_since=at,
        reading=reading if result or error else None,
    )
    return resource(Kind.HOLDOUT, spec, record)


def verdict(sessions, split=SPLIT):
    about = {"epoch": Rollout(split=split).epoch(SHA), "generation": "shop"}
    sessions = [session.model_copy(update=about) for session in sessions]
    return review_history(sessions, split, Limits(settle_seconds=0), START)


def apply(served, *resources):
    """With the statuses that the operator derives from them."""
    app, now = objects.gather(KEY, [objects.read(*each, KEY) for each in resources]), ago()
    writes = status_writes(app, Lineage(app, now), now)
    statuses = {write.kind: write.body[-1]["value"] for write in writes}
    served.kubernetes.resources = [(k, body | {"status": statuses[k]}) for k, body in resources]


def screen():
    ran = cli.run("status", "shop")
    assert (ran.code, ran.err) == (0, "")
    assert len(ran.out.splitlines()) <= 24
    lines, label = {}, None
    for line in ran.out.splitlines():
        label = line[:14].strip() or label
        lines[label] = f"{lines.get(label, '')} {line[14:]}".strip()
    return lines


def test_before_any_traffic_it_says_what_it_waits_for_and_shows_no_zeros(served):
    apply(served, generation(OBSERVING))

    lines = screen()

    assert "disabled, having no Holdout" in lines["App"]
    assert lines["Gates"] == OBSERVING.message
    assert "mode: shadow" in lines["Next retrain"]
    assert lines["Last runs"] == "watchdog never, retrain check never"
    figures = ["Cost change", "Miss rate", "Per session", "Decisions", "Drift"]
    assert {lines[label] for label in figures} == {"no data"}


def test_a_working_app_on_one_screen(served):
    sessions = history(2000, cost=0.7, miss_rate=0.02)
    at = next(at for at, session in enumerate(sessions) if session.pruned)
    hit = [*sessions[at].turns, Turn(calls=[Call(name="find_order", cached=True)])]
    sessions[at] = sessions[at].model_copy(update={"turns": hit, "optimized_tokens": 1234})
    result = verdict(sessions)
    drift = Drift(
        unseen_calls=Share(count=2, of=400),
        changed_tools=Share(count=0, of=48),
        complete=Share(count=0, of=0),
    )
    checked = RetrainResult(due=False, message="Not due.", generation="shop", drift=drift)
    check = RetrainReading(job="r", at=ago(hours=5), artifact=SHA, result=checked)
    apply(served, generation(check=check), holdout(ACTIVE, result))
    routed, controls = result.routed_sessions, result.control_sessions

    lines = screen()

    assert lines["Live"] == "shop, artifact abababababab, promoted 3 days ago, expires in 25 days"
    assert (lines["Gates"], lines["Watchdog"]) == (TRAINED.message, "pass")
    assert lines["Sessions"] == f"routed {routed:,}, holdout {controls}"
    assert lines["Cost change"].startswith(f"{result.cost_change:+.1%} (-")
    assert f"({result.misses.count} of {controls})" in lines["Miss rate"]
    assert lines["Most missed"] == f"export_review {result.misses.count}"
    assert "holdout: 1.0 turns, 1.0 tool calls, 1.0 distinct tools" in lines["Per session"]
    assert lines["Decisions"] == f"routed {routed:,}, control {controls}"
    assert f"(1 of {routed + 1:,})" in lines["Result cache"]
    assert lines["Compression"] == "saved 1,234 tool-result tokens"
    assert "0.5% (2 of 400)" in lines["Drift"]
    assert "complete this week no data" in lines["Drift"]
    assert lines["Next retrain"].startswith("Not due. Due by age in 11 days.")
    assert lines["Last cycle"].startswith("shop (applied) is Live")
    assert lines["Last runs"] == "watchdog 12 minutes ago, retrain check 5 hours ago"
    assert "Problem" not in lines
    assert cli.run("status", "shop", "--json").json["watchdog"]["costChange"] == result.cost_change


def test_shadow_shows_the_go_and_what_compression_would_save(served):
    split = Split(mode=Mode.SHADOW)
    result = verdict(history(600, split=split, optimized_tokens=10), split)
    apply(served, generation(), holdout({"mode": "shadow"}, result))

    lines = screen()

    assert lines["Watchdog"] == "pass. Go: `mode: active` can be set."
    assert lines["Compression"].startswith("would have saved 6,000")


def test_after_a_withdrawal_the_figures_say_whose_they_are(served):
    result = verdict(history(1500, cost=1.5))
    withdrawal = Withdrawal(at=ago(), message=result.message, last_number=1)
    apply(served, generation(withdrawal=withdrawal), holdout(ACTIVE, result))

    lines = screen()

    assert lines["Live"].startswith("none")
    assert lines["Watchdog"].startswith("fail, on an earlier generation or split (shop).")
    assert "is Withdrawn" in lines["Last cycle"]


def test_the_ledger_shows_a_run_that_the_operator_has_not_read(served):
    apply(served, generation(), holdout(ACTIVE))
    row = ledger.Row(kind="watchdog", time=ago(minutes=3), watchdog=verdict([]))
    ledger.append(DirectoryStore(served.root), Keys(*KEY), row)

    lines = screen()

    assert lines["Last runs"].startswith("watchdog 3 minutes ago")
    assert lines["Watchdog"] == "inconclusive. Needs about 1,000 more sessions."


def test_a_stopped_watchdog_and_an_unreachable_store_are_problems_not_errors(served):
    apply(served, generation(), holdout(ACTIVE, last_verdict=ago(hours=9), error="OOMKilled"))
    served.kubernetes.refused["proxy"] = 403

    lines = screen()

    assert "WatchdogOverdue" in lines["Problem"]
    assert "The ledger was not read" in lines["Problem"]
    assert "watchdog 9 hours ago (failed: OOMKilled)" in lines["Last runs"]


def test_a_bucket_without_the_gcp_extra_costs_only_the_ledger(served, monkeypatch):
    apply(served, generation(), holdout(ACTIVE))
    rollout = Rollout(namespace="team", app="shop", store=StoreAddress(url="gs://bucket"))
    config_map = {ROLLOUT_KEY: rollout.model_dump_json()}
    served.kubernetes.config_maps["team", names.rollout_name("shop")] = config_map
    monkeypatch.setitem(sys.modules, "smart_router.storage.gcs", None)

    lines = screen()

    assert "the `gcp` extra" in lines["Problem"]
    assert lines["Live"].startswith("shop")


@pytest.mark.parametrize(
    ("resources", "says"),
    [
        (lambda: [holdout(ACTIVE)], "a RouterGeneration"),
        (lambda: [generation(spec={"suspend": True})], "suspended"),
        (lambda: [generation(), holdout({"pinnedGeneration": "shop"})], "pinned"),
    ],
)
def test_it_says_why_no_retrain_will_come(served, resources, says):
    apply(served, *resources())

    assert says in screen()["Next retrain"]


def test_a_generation_that_no_operator_has_seen(served):
    served.kubernetes.resources = [resource(Kind.GENERATION, {"app": "shop"}, None)]

    assert "has not seen shop" in screen()["Problem"]


def test_an_unknown_app_is_bad_input(served):
    ran = cli.run("status", "shpo")

    assert (ran.code, ran.out) == (2, "")
    assert "no RouterGeneration or Holdout for the app 'shpo'" in ran.err
