import hashlib
import json

import pytest

from smart_router.protocol import Call, Turn
from smart_router.providers.pricing import Price
from smart_router.routing.settings import ModelSettings
from smart_router.storage import artifact
from smart_router_operator.api.orders import Failure, HistorySource, Mounted, TrainOrder
from smart_router_operator.jobs import ledger
from smart_router_operator.training import gates
from tests.jobs.app import KEYS
from tests.support import shop


def needing(session, *names):
    turn = Turn(user=session.opening, calls=[Call(name=name) for name in names])
    return session.model_copy(update={"turns": [turn]})


def stored(app, result):
    return artifact.decode(app.store.get(KEYS.artifact(result.sha256)))


def test_recorded_history_trains_a_router_that_is_stored_under_its_hash(live):
    result = live.promoted
    data = live.store.get(KEYS.artifact(result.sha256))
    ((_, report),) = live.store.read_all(KEYS.reports)

    assert (result.outcome, result.sessions) == ("passed", 300)
    assert result.complete >= 0.95
    assert result.saving > 0.1
    assert hashlib.sha256(data).hexdigest() == result.sha256
    assert json.loads(report)["result"]["sha256"] == result.sha256
    assert json.loads(report)["training"]["agents"][""]["tunings"]
    assert ledger.latest(live.store, KEYS, "train").train == result


def test_the_held_out_tenth_judges_and_is_never_learned_from(app):
    sessions = shop.sessions(200, areas=shop.AREAS[:6])
    app.declare(shop.tools())
    to_train_on, held_out = gates.hold_out(sessions)
    app.record([*to_train_on, *(needing(s, "export_review") for s in held_out)])

    result = app.train("shop")

    ((_, report),) = app.store.read_all(KEYS.reports)
    assert (result.outcome, result.sha256) == ("rejected", None)
    assert "below the target of 98.0%" in result.message
    assert "export_review" in json.loads(report)["candidate"]["mostMissed"]
    assert "export_review" not in json.loads(report)["training"]["calledTools"]
    assert app.keys(KEYS.artifacts) == []


def test_menus_are_tuned_at_the_holdouts_prices(live):
    live.roll_out(pricing={"": Price(cache_floor=6000)})

    tuned, before = (
        stored(live, each).agents[""] for each in (live.train("shop-2"), live.promoted)
    )

    assert tuned.min_menu_tokens > 4000 > before.min_menu_tokens


def test_with_nothing_recorded_it_observes(app):
    result = app.train("shop")

    assert (result.outcome, result.sessions, result.sessions_needed) == ("observing", 0, 100)
    assert not stored(app, result).trained


def test_an_observer_says_how_far_it_is_and_that_it_lacks_text(app):
    app.record(shop.sessions(40))
    assert "40 of the 100 sessions" in app.train("shop").message

    app.roll_out(history_text="none")
    assert "history.text: opening" in app.train("shop").message


def test_only_the_prototype_alone_prunes_untrained(app):
    app.declare(shop.tools())

    result = app.train("shop", model=ModelSettings(judges=["prototype"]))

    assert result.outcome == "unvalidated"
    assert len(stored(app, result).tools) == 48


def test_a_scheduled_successor_never_replaces_a_router_with_an_observer(live):
    result = live.train("shop-2", history=[], must_beat=live.rollout.generation)

    assert (result.outcome, result.sha256) == ("rejected", None)


def test_a_successor_wins_where_the_live_one_fails_then_loses_to_a_cheaper_one(live):
    first = live.rollout.generation
    live.record(shop.sessions(200, seed=1, areas=shop.AREAS[:6]), days_ago=12)
    without_shift = live.train("shop-2", must_beat=first, candidate_sha256=first.sha256)
    assert (without_shift.outcome, without_shift.live_passed_gate) == ("passed", True)

    # Many tools, since rounding alone can move a saving on so few sessions by ten points.
    unused = [tool.name for tool in shop.tools(shop.AREAS[6:])]
    live.record(needing(s, *unused) for s in shop.sessions(100, 2, shop.AREAS[:6]))
    wider = live.train("shop-2", must_beat=first)
    assert (wider.outcome, wider.live_passed_gate) == ("passed", False)
    assert wider.compared_with == first.sha256
    assert "shop fails the gate" in wider.message

    live.store.delete(live.keys(KEYS.history)[-1])  # the shift is over
    again = live.train("shop-2", must_beat=first, candidate_sha256=wider.sha256)
    assert (again.outcome, again.live_passed_gate) == ("rejected", True)
    assert "saves more" in again.message


def test_a_live_artifact_that_is_lost_is_beaten(live):
    lost = live.rollout.generation.model_copy(update={"sha256": "0" * 64})

    result = live.train("shop-2", must_beat=lost, candidate_sha256=live.promoted.sha256)

    assert (result.outcome, result.sha256) == ("passed", live.promoted.sha256)
    assert "does not match its SHA-256" in result.message


def mounted(path):
    return Mounted(path=str(path), label=f"shop-files/{path.name}")


def test_a_broken_line_is_named_by_file_and_number_and_not_retried(app):
    catalog, history = shop.write(app.folder, count=6)
    history.write_text(history.read_text() + '{"id": "x", "turns": [\n')
    files = {"catalog": mounted(catalog), "history": [HistorySource(mounted=mounted(history))]}

    ran, message = app.job("train", app.order(TrainOrder, generation="shop", **files))

    assert ran.code == 2
    assert "shop-files/history.jsonl:7" in Failure.model_validate_json(message).error
    assert "history.jsonl:7" in ledger.latest(app.store, KEYS, "train").error


def test_history_without_any_catalogue_says_how_to_give_one(app):
    app.record(shop.sessions(120))

    ran, message = app.job("train", app.order(TrainOrder, generation="shop"))

    assert ran.code == 2
    assert "spec.catalog" in Failure.model_validate_json(message).error


@pytest.mark.parametrize(
    ("complete", "of", "passed"),
    [(29, 30, True), (27, 30, False), (975, 1000, True), (965, 1000, False), (0, 0, True)],
)
def test_the_gate_fails_only_when_the_upper_bound_is_below_the_target(complete, of, passed):
    gate = gates.Gate(complete={"count": complete, "of": of}, target=0.98)

    assert gate.passed is passed


def test_the_held_out_tenth_is_fixed_and_keeps_a_root_with_its_children():
    _, held = gates.hold_out(shop.sessions(5000))
    children = [s.model_copy(update={"id": f"child-{s.id}", "root": s.id}) for s in held]

    assert len(held) == 467  # a change here would let a later release judge on trained sessions
    assert gates.hold_out(children) == ([], children)


def test_a_damaged_artifact_is_due_and_training_again_mends_it(live):
    generation = live.rollout.generation
    sound = live.store.get(generation.artifact)
    live.store.delete(generation.artifact)
    live.store.put(generation.artifact, sound[:100])

    check = live.retrain(history=[])  # with nothing to train on, it is still due
    result = live.train("shop-2", must_beat=generation, candidate_sha256=generation.sha256)

    assert (check.due, check.artifact_lost) == (True, True)
    assert (result.outcome, result.sha256) == ("passed", generation.sha256)
    assert live.store.get(generation.artifact) == sound
    assert not live.retrain().artifact_lost


def test_a_lost_router_is_replaced_by_an_observer_if_nothing_better_can_be_trained(live):
    live.store.delete(live.rollout.generation.artifact)

    assert (
        live.train("shop-2", history=[], must_beat=live.rollout.generation).outcome == "observing"
    )
