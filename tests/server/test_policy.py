"""The rules that never break, for any rollout and any request."""

from datetime import UTC, datetime, timedelta

from hypothesis import given
from hypothesis import strategies as st

from smart_router.protocol import Arm, Mode, Reason, RouteRequest
from smart_router.routing.outcome import MenuChoice
from smart_router.server.deciding.decider import Answers, key_of
from smart_router.server.deciding.policy import Policy
from smart_router.session.arms import Split
from smart_router.storage.rollout import LiveGeneration, Rollout

NOW = datetime(2026, 1, 1, tzinfo=UTC)
names = st.sampled_from(["a", "b"])
fractions = st.sampled_from([1, 0.5, 0])
generations = st.none() | st.builds(
    LiveGeneration,
    name=names,
    artifact=names,
    sha256=names,
    observing=st.booleans(),
    expires_at=st.sampled_from([None, NOW, NOW + timedelta(days=1)]),
)
splits = st.builds(
    Split, mode=st.sampled_from(Mode), route_fraction=fractions, holdout_fraction=fractions
)
rollouts = st.builds(Rollout, split=splits, generation=generations, withdrawn=st.lists(names))
policies = st.builds(Policy, rollouts, generations)
ASK = RouteRequest(session="s", catalog="c", message="m")
KEY = key_of(ASK, by_message=True)
CHOICE = MenuChoice(["x"], Reason.ROUTED)
LIVE = LiveGeneration(name="a", artifact="a", sha256="a")
PRUNING = Policy(
    Rollout(split=Split(mode="active", route_fraction=1, holdout_fraction=0), generation=LIVE), LIVE
)


def test_sessions_share_a_prefix_unless_the_request_says_otherwise():
    asks = (ASK.model_copy(update={"shares_prefix": each}) for each in (True, None, False))

    assert [PRUNING.conditions(ask, 50).shares_prefix for ask in asks] == [True, True, False]


@given(st.just(PRUNING) | policies, st.none() | st.sampled_from(Reason), st.booleans())
def test_a_session_is_pruned_exactly_when_nothing_speaks_against_it(policy, skip, suspended):
    answer = policy.decide(ASK.model_copy(update={"skip": skip}), CHOICE, NOW, suspended=suspended)
    rollout, loaded = policy.rollout, policy.loaded
    usable = bool(rollout.generation and loaded) and not (
        loaded.observing or loaded.name in rollout.withdrawn or loaded.expires_at == NOW
    )
    treated = rollout.split.mode is Mode.ACTIVE and rollout.split.arm("s") is Arm.ROUTED
    assert (answer.tools is not None) == (usable and treated and not skip and not suspended)


@given(st.lists(st.just(PRUNING) | policies, max_size=4))
def test_only_leaving_active_or_a_withdrawal_ends_a_menu_and_for_good(later):
    answers = Answers()
    answers.keep(KEY, PRUNING.decide(ASK, CHOICE, NOW, suspended=False))
    for policy in later:
        answers.review(policy)
    ended = any(each.mode is not Mode.ACTIVE or "a" in each.rollout.withdrawn for each in later)
    assert (answers.recall(KEY).tools is None) is ended


def test_a_control_is_told_all_that_a_routed_session_would_be():
    choice = MenuChoice(["x"], Reason.ROUTED, hand_over=["y"], listed=["z"])
    control = Policy(Rollout(split=Split(mode="active"), generation=LIVE), LIVE)
    reply = control.decide(ASK, choice, NOW, suspended=False)
    assert (reply.tools, reply.menu, reply.hand_over, reply.listed) == (None, ["x"], ["y"], ["z"])
    assert (reply.top_up, reply.recovery) == ("append", True)


def test_an_undecided_session_is_decided_when_it_asks_again():
    answers, greeting = Answers(), MenuChoice(None, Reason.LOWCONF, undecided=True)
    answers.keep(KEY, PRUNING.decide(ASK, greeting, NOW, suspended=False))
    assert answers.recall(KEY) is None
