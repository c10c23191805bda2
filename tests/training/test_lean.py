from functools import cache

from smart_router.protocol import Call, Session, Step, TopUp, TopUpRequest, Turn
from smart_router.providers.pricing import Price
from smart_router.routing.outcome import Conditions
from smart_router.routing.settings import MenuSettings, ModelSettings
from smart_router.storage.artifact import decode, encode
from smart_router_operator.training.trainer import train
from tests.support import routers, shop

TOOLS = shop.tools()


def conversations(count, seed=0, text=True):
    """The second request has nothing to do with the first."""
    made = []
    for first, second in zip(
        shop.sessions(count, seed), shop.sessions(count, seed + 50), strict=True
    ):
        later = second.turns[0] if text else second.turns[0].model_copy(update={"user": ""})
        made.append(Session(id=first.id, turns=[*first.turns, later]))
    return made


def fitted(sessions, **options):
    return train(TOOLS, sessions, embedder=routers.embedder(), **options)


@cache
def tuned():
    return fitted(conversations(120), top_up=TopUp.LEAN)


def complete_under_lean(artifact, sessions):
    engine = routers.engine(decode(encode(artifact)))
    index, complete = engine.index(TOOLS), 0
    for session in sessions:
        first, second = session.turns
        choice = engine.decide(index, first.user, Conditions(top_up=TopUp.LEAN))
        held = [*choice.menu, *choice.hand_over]
        called = [call.name for call in first.calls]
        request = TopUpRequest(
            catalog="",
            top_up="lean",
            message=second.user,
            previous=first.user,
            called=called,
            held=held,
        )
        then = {*held, *engine.top_up(index, request)}
        assert len(then) < len(TOOLS) / 2
        complete += set(called) <= set(held) and session.needed <= then
    return complete / len(sessions)


def test_lean_saves_where_no_menu_can_foresee_the_second_request():
    report = tuned().report
    menus, lean = (report.agents[""].figures(each) for each in (TopUp.NONE, TopUp.LEAN))
    assert (report.complete, report.saving) == (lean.complete, lean.saving)
    assert lean.complete >= 0.98
    assert lean.saving > menus.saving + 0.2
    assert complete_under_lean(tuned(), conversations(60, seed=1)) >= 0.95


def test_a_call_foretells_the_next_inside_a_turn_with_no_embedding(monkeypatch):
    """Every session opens alike, so only its first call says which area it is about."""
    steps = [Step(calls=1, added=20, output=20)] * 2 + [Step(added=20, output=20)]
    sessions = [
        Session(id=f"{area}{n}", turns=[Turn(user="sort out my case", calls=calls, steps=steps)])
        for n in range(7)
        for area in shop.AREAS
        for calls in [[Call(name=f"find_{area}"), Call(name=f"dispute_{area}")]]
    ]
    engine = routers.engine(decode(encode(fitted(sessions))))
    index = engine.index(TOOLS)
    engine.decide(index, "sort out my case")
    monkeypatch.setattr(engine.embedder, "embed", None)
    inside = {"turn": 0, "step": 1, "called": ["find_coupon"], "held": ["find_coupon"]}
    request = TopUpRequest(catalog="", top_up="lean", message="sort out my case", **inside)
    handed = engine.top_up(index, request)
    assert "dispute_coupon" in handed
    assert len(handed) <= 3


def test_a_higher_target_is_foreseen_more_often_and_saves_less():
    def report(target):
        settings = ModelSettings(judges=["prototype"], menus=MenuSettings(target_foreseen=target))
        return fitted(sessions, settings=settings, top_up=TopUp.LEAN).report

    sessions = conversations(60)
    for session, tool in zip(sessions, TOOLS[:6] * 3, strict=False):
        session.turns[1].calls.append(Call(name=tool.name))
    low, high = report(0.5), report(0.99)
    assert high.foreseen > low.foreseen
    assert high.saving < low.saving


def test_without_later_text_top_up_works_and_is_not_called_validated():
    artifact = fitted(conversations(120, text=False), top_up=TopUp.LEAN)
    assert (artifact.report.complete, artifact.report.saving) == (None, None)
    assert artifact.report.agents[""].figures(TopUp.NONE).complete >= 0.98
    assert complete_under_lean(artifact, conversations(60, seed=1)) >= 0.95


def test_menus_are_tuned_at_the_floor_of_the_users_prices():
    model = fitted(shop.sessions(60), pricing={"": Price(cache_floor=6000)}).agents[""]
    sizes = model.plans[0].pool.menus @ [tool.tokens() for tool in TOOLS]
    assert model.traffic.instruction_tokens + min(sizes) >= 6000


def test_a_session_that_was_cut_short_is_never_counted_as_complete():
    failed = shop.sessions(9, seed=1, failed=True)
    cancelled = shop.sessions(6, seed=2, cancelled=True)
    report = fitted(shop.sessions(60) + failed + cancelled).report.agents[""]
    assert (report.sessions, report.validated_sessions) == (75, 60)
    assert report.figures(TopUp.LEAN).sessions == 60
