from collections import Counter

import pytest

from smart_router.protocol import Arm, Mode
from smart_router.session.arms import Split
from smart_router.storage.rollout import Rollout

SESSIONS = [f"session-{number}" for number in range(10_000)]


def arms(route, holdout):
    split = Split(mode=Mode.ACTIVE, route_fraction=route, holdout_fraction=holdout)
    return [split.arm(session) for session in SESSIONS]


def test_the_arms_have_the_sizes_asked_for():
    expected = {Arm.NONE: 7500, Arm.ROUTED: 2000, Arm.HOLDOUT: 500}
    assert Counter(arms(0.25, 0.2)) == pytest.approx(expected, rel=0.1)


def test_enrolling_more_moves_no_session_between_arms():
    moves = set(zip(arms(0.25, 0.2), arms(0.5, 0.2), strict=True))
    assert {before for before, after in moves if before != after} == {Arm.NONE}


def test_the_hash_is_the_same_in_every_release():
    """Replicas of two releases serve one session during an upgrade."""
    assert "".join(arm[0] for arm in arms(0.7, 0.5)[:16]) == "hnrhrhhhhhhhrnrr"


def test_an_epoch_ends_with_the_artifact_or_the_split():
    split = Split(mode=Mode.ACTIVE, route_fraction=1)
    wider = Split(mode=Mode.ACTIVE, route_fraction=1, holdout_fraction=0.5)
    first, second = Rollout(split=split), Rollout(split=wider)
    assert len({first.epoch("a"), first.epoch("b"), second.epoch("a")}) == 3
