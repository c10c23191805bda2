import asyncio

import pytest

from smart_router.server.deciding.queue import MOST_WAITING, Caller, DecisionQueue, OverloadedError

PATIENT = Caller(lambda: True)


@pytest.mark.parametrize("remote", [False, True])
async def test_a_burst_past_the_bound_is_refused_and_the_queue_recovers(remote):
    workers = DecisionQueue()
    burst = [workers.run(lambda: "done", PATIENT, remote=remote) for _ in range(MOST_WAITING + 5)]
    outcomes = await asyncio.gather(*burst, return_exceptions=True)
    assert [type(each) for each in outcomes] == [str] * MOST_WAITING + [OverloadedError] * 5
    assert await workers.run(lambda: "done", PATIENT, remote=remote) == "done"


async def test_work_that_nobody_waits_for_any_more_is_not_done():
    done = []
    with pytest.raises(OverloadedError):
        await DecisionQueue().run(lambda: done.append(1), Caller(lambda: False))
    assert not done


async def test_work_is_dropped_if_its_caller_leaves_while_it_waits():
    workers, done = DecisionQueue(), []
    leaving = Caller(lambda: len(done) < 10)
    burst = [workers.run(lambda: done.append(1), leaving) for _ in range(200)]
    outcomes = await asyncio.gather(*burst, return_exceptions=True)
    assert 10 <= len(done) == outcomes.count(None) < 15
