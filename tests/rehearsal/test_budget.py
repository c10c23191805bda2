"""The day's budget, over replicas and restarts."""

import asyncio
import uuid
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

from smart_router.protocol import Need, Rehearsal, RehearsalRequest, Take, Usage
from smart_router.providers.pricing import Price
from smart_router.server.recording.rehearsal_budget import RehearsalBudget
from smart_router.storage.rollout import Rollout
from smart_router.storage.store import Keys, StoreAddress
from smart_router_operator.store.callers import Caller, refusal

NOON = datetime(2026, 3, 1, 12, tzinfo=UTC)
PRICING = {"own": Price(input=1, output=10)}


@pytest.fixture
def rollout(tmp_path):
    store = StoreAddress(url=str(tmp_path))
    return Rollout(namespace="n", app="a", store=store, pricing=PRICING, rehearse_usd_per_day=1.05)


def sidecar():
    return RehearsalBudget(Path("no-token"))


def ask(model="own"):
    """Its worst case is $0.10."""
    counts = {"calls": 2, "prompt_tokens": 40_000, "output_tokens": 1000}
    return RehearsalRequest(id=uuid.uuid4().hex, model=model, **counts)


async def granted(budget, rollout, now=NOON, most=100, take=None):
    """How many rehearsals it allows. Without a `take`, none ever reports back."""
    for count in range(most):
        if await budget.reserve(request := ask(), rollout, now):
            return count
        if take:
            done = Rehearsal(id=request.id, model="own", need=Need.ABSENT, routed=take)
            budget.settle(done, PRICING)
    return most


async def test_replicas_that_race_share_one_budget(rollout):
    counts = await asyncio.gather(*(granted(sidecar(), rollout) for _ in range(3)))
    assert 7 <= sum(counts) <= 10


async def test_a_restart_does_not_refill_it_and_midnight_does(rollout):
    assert await granted(sidecar(), rollout, most=6) == 6
    assert await granted(restarted := sidecar(), rollout) == 4
    assert await granted(sidecar(), rollout) == 0
    assert await granted(restarted, rollout, NOON + timedelta(hours=12)) == 10


@pytest.mark.parametrize(
    ("take", "expected"),
    [
        (Take(usage=[Usage(prompt=20_000)]), 48),
        (Take(usage=[Usage(prompt=20_000)], uncounted=1), 10),
        (Take(usage=[Usage(prompt=300_000)]), 4),
    ],
    ids=["what was not spent comes back", "a call without counts", "more than was reserved"],
)
async def test_settling(rollout, take, expected):
    assert await granted(sidecar(), rollout, take=take) == expected


async def test_the_budget_may_change_in_mid_day(rollout):
    def allowing(usd):
        return rollout.model_copy(update={"rehearse_usd_per_day": usd})

    assert await granted(budget := sidecar(), rollout, most=5) == 5
    assert await granted(budget, allowing(0.5)) == await granted(sidecar(), allowing(0.5)) == 0
    assert await granted(sidecar(), allowing(2.05)) == 15


async def test_nothing_is_spent_that_cannot_be_counted(rollout, tmp_path):
    (tmp_path / "file").touch()
    broken = StoreAddress(url=str(tmp_path / "file"))
    for store in (None, broken):
        without = rollout.model_copy(update={"store": store})
        assert await sidecar().reserve(ask(), without, NOON) == "no-store"
    assert await sidecar().reserve(ask("nobody-prices-this"), rollout, NOON) == "unpriced"


def test_a_sidecar_may_take_a_share_and_never_give_one_back():
    caller, key = Caller("n", "app", is_sidecar=True), f"{Keys('n', 'a').budget}2026-03-01/0000"
    assert refusal(caller, "write", key, NOON.date()) is None
    assert refusal(caller, "delete", key, NOON.date())
