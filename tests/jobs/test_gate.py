"""What the gate counts, under the rollout's top-up and prices."""

import pytest

from smart_router.protocol import Call, TopUp
from smart_router.providers.pricing import Price
from smart_router.routing.settings import ModelSettings
from smart_router.storage.artifact import decode
from smart_router_operator.api.verdicts import Share
from smart_router_operator.training import gates
from tests.jobs.app import KEYS
from tests.support import shop
from tests.support.conversations import wandering

LATER = shop.sessions(200, seed=1, areas=["order"])


def gate_again(app):
    return app.train("shop-2", candidate_sha256=app.promoted.sha256)


@pytest.mark.parametrize(
    ("top_up", "with_text", "passes"),
    [(TopUp.NONE, True, False), (TopUp.APPEND, True, True), (TopUp.APPEND, False, False)],
)
def test_the_gate_and_the_check_count_what_is_handed_over(live, top_up, with_text, passes):
    live.record(wandering(LATER, with_text=with_text))
    live.roll_out(top_up=top_up)

    assert gate_again(live).outcome == ("passed" if passes else "rejected")
    assert live.retrain().passed_gate is passes


def test_a_few_held_out_sessions_give_a_cautious_router_and_say_so(live):
    artifact = decode(live.store.get(KEYS.artifact(live.promoted.sha256)))
    ((agent, model),) = artifact.agents.items()
    tuned = artifact.report.agents[agent].tunings[0].chosen.miss_cost_tokens

    assert "too little evidence, so the router is cautious" in live.promoted.message
    assert model.plans[0].miss_cost > 1.4 * tuned


@pytest.mark.parametrize(
    ("count", "of", "settled"),
    [(34, 34, False), (96, 100, False), (100, 100, True), (490, 500, True)],
)
def test_only_the_lower_end_of_the_interval_settles_the_gate(count, of, settled):
    gate = gates.Gate(complete=Share(count=count, of=of), target=0.98)
    assert (gate.passed, gate.is_settled) == (True, settled)


def test_lean_fails_the_gate_if_the_model_has_to_ask_too_often(live):
    live.roll_out(top_up=TopUp.LEAN)
    unforeseeable = shop.sessions(200, seed=1, areas=["order"])
    for session in unforeseeable:
        session.turns[0].calls.append(Call(name="dispute_invoice"))
    live.record(unforeseeable)

    result = gate_again(live)
    assert result.outcome == "rejected"
    assert "first calls foreseen" in result.message


def test_lean_says_which_sessions_it_could_not_judge(live):
    live.roll_out(top_up=TopUp.LEAN)
    cancellations = [each for each in LATER if "cancel_order" in each.needed]
    live.record(wandering(cancellations, with_text=False))

    count = len(gates.hold_out(cancellations)[1])
    assert f"{count} held-out sessions could not be judged" in gate_again(live).message
    assert not live.retrain().passed_gate

    live.store.delete(live.keys(KEYS.history)[0])  # leaves none that it can judge
    live.record(gates.hold_out(shop.sessions(120, seed=2))[0])
    result = gate_again(live)
    assert (result.outcome, result.complete) == ("unvalidated", None)


@pytest.mark.parametrize("flaw", ["failed", "cancelled"])
def test_sessions_that_were_cut_short_neither_pass_a_gate_nor_count(live, flaw):
    live.record(shop.sessions(200, seed=1, areas=["order"], **{flaw: True}))

    assert (live.retrain().passed_gate, gate_again(live).sessions) == (False, 300)


def test_a_higher_bill_is_announced_even_untrained(app):
    """Only the full list is cached, at next to no cost, but it is over the limit."""
    app.declare(shop.tools())
    app.roll_out(pricing={"": Price(cached_ratio=0.01, cache_floor=8000)}, max_declarations=20)
    untrained = {"model": ModelSettings(judges=["prototype"])}
    result = app.train("shop", **untrained)
    assert result.cold_menus
    assert "Routing may raise the bill" in result.message

    app.record(shop.sessions(30))
    result = app.train("shop", **untrained)
    assert result.saving < 0
    assert "Routing would raise the bill by" in result.message


def test_a_higher_bill_is_announced_after_training(live):
    assert "raise the bill" not in live.promoted.message
    live.roll_out(pricing={"": Price(cached_ratio=0.01, cache_floor=8000)}, max_declarations=20)

    assert "Routing would raise the bill by" in gate_again(live).message


def test_lean_with_recovery_prunes_untrained_only_when_asked(app):
    app.declare(shop.tools())
    app.roll_out(top_up=TopUp.LEAN, recovery=True)

    unasked = app.train("shop")
    asked = app.train("shop", model=ModelSettings(judges=["prototype"]))

    assert (unasked.outcome, asked.outcome) == ("observing", "unvalidated")
    assert "judges: [prototype]" in unasked.message
    assert asked.message.startswith("Unvalidated")


def test_knowing_its_owner_moves_no_session_into_or_out_of_the_tenth():
    sessions = shop.sessions(500)
    owned = [each.model_copy(update={"owner": f"user-{each.id}"}) for each in sessions]

    assert [s.id for s in gates.hold_out(owned)[1]] == [s.id for s in gates.hold_out(sessions)[1]]


@pytest.mark.parametrize("field", ["owner", "birth"])
def test_sessions_that_share_one_id_are_still_split(field):
    sessions = [s.model_copy(update={"id": "1", field: s.id}) for s in shop.sessions(1000)]

    assert 70 < len(gates.hold_out(sessions)[1]) < 130
