"""What the router decides, with the real embedder."""

from functools import cache

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from smart_router.protocol import Call, Opinion, Reason, Session, Tool, Turn
from smart_router.providers.pricing import Price
from smart_router.routing.outcome import Conditions
from smart_router.routing.settings import MenuSettings, ModelSettings
from smart_router_operator.training.trainer import train
from tests.support import routers, shop

TOOLS = shop.tools()
NAMES = [tool.name for tool in TOOLS]
FULL_TOKENS = sum(tool.tokens() for tool in TOOLS)
CANCEL = "please cancel my subscription"
NO_CACHE = Price(cached_ratio=1)  # so that a menu which no other session shares still pays


@cache
def engine(trained):
    return routers.engine(routers.trained() if trained else None)


@cache
def index(trained):
    return engine(trained).index(TOOLS)


def decide(message, trained=True, tools=None, opinions=(), **conditions):
    catalog = engine(trained).index(tools) if tools else index(trained)
    conditions = Conditions(**{"recovery": True} | conditions)
    return engine(trained).decide(catalog, message, conditions, opinions, True)


either = pytest.mark.parametrize("trained", [True, False], ids=["trained", "day-zero"])


@either
def test_a_menu_holds_the_tool_asked_for_and_the_one_that_feeds_it(trained):
    menus = [(each, decide(each.opening, trained).menu) for each in shop.sessions(40, seed=3)]
    pruned = [(session, menu) for session, menu in menus if menu]
    assert len(pruned) >= 25
    assert all(session.needed <= set(menu) < set(NAMES) for session, menu in pruned)


@either
def test_each_clause_brings_its_own_tool(trained):
    message = "Please cancel my subscription right now. I also want to download the invoice."
    best = [tool.name for tool in decide(message, trained).explanation.ranking[:8]]
    assert {"cancel_subscription", "export_invoice"} <= set(best)


@either
@pytest.mark.parametrize(
    "message",
    [
        "",
        "Hello!",
        "Good morning, can you help me?",
        "Bitte kündigen Sie mein Abonnement zum nächsten Monat",
        "quiero cancelar mi suscripción antes del viernes",
        "Пожалуйста, отмените мою подписку",
        "请帮我取消订阅",
    ],
)
def test_in_doubt_it_sends_everything(trained, message):
    decision = decide(message, trained)
    assert (decision.menu, decision.reason) == (None, Reason.LOWCONF)


def test_a_router_that_nothing_validated_prunes_only_with_recovery():
    assert decide(CANCEL, trained=False, price=NO_CACHE).menu
    assert decide(CANCEL, trained=False, price=NO_CACHE, recovery=False).reason is Reason.LOWCONF
    assert decide(CANCEL, recovery=False).menu


def test_a_history_in_one_foreign_language_does_not_vouch_for_another():
    said = {"order": "Bestellung", "invoice": "Rechnung", "coupon": "Gutschein"}
    sessions = [
        Session(id=f"{area}{n}", turns=[Turn(user=text, calls=[Call(name=f"cancel_{area}")])])
        for n in range(20)
        for area, word in said.items()
        for text in [f"Bitte stornieren Sie meine {word} Nummer {n}."]
    ]
    own_menus = ModelSettings(menus=MenuSettings(count=2, miss_cost_tokens=50_000))
    german = routers.engine(train(TOOLS, sessions, own_menus, embedder=routers.embedder()))

    def reason(message):
        return german.decide(german.index(TOOLS), message).reason

    assert reason("Bitte stornieren Sie meine Rechnung Nummer 77.") is not Reason.LOWCONF
    assert reason("Proszę anulować moje zamówienie.") is Reason.LOWCONF


def test_a_few_tools_are_left_alone():
    assert decide("cancel my order", tools=TOOLS[:6]).reason is Reason.SMALL


def test_no_menu_takes_the_prompt_under_the_cache_floor():
    price = Price(cache_floor=int(FULL_TOKENS))
    decision = decide(CANCEL, price=price, prompt_tokens=FULL_TOKENS + 100)
    assert (decision.menu, decision.reason) == (None, Reason.FLOOR)


def test_a_shorter_instruction_than_training_assumed_fills_the_menu_up_to_the_floor():
    price = Price(cache_floor=int(FULL_TOKENS * 0.6))

    def sent(instruction):
        menu = decide(CANCEL, price=price, prompt_tokens=FULL_TOKENS + instruction).menu
        return [tool for tool in TOOLS if tool.name in menu]

    usual, filled = sent(2000), sent(50)
    assert sum(tool.tokens() for tool in usual) < price.cache_floor - 50
    assert sum(tool.tokens() for tool in filled) >= price.cache_floor - 50
    assert all(tool in filled for tool in usual)
    assert sent(90) == filled


def test_a_thin_stream_is_not_pruned_where_its_cold_menus_would_cost_more():
    decision = decide(CANCEL, routed_share=0.01, prompt_tokens=FULL_TOKENS + 20_000)
    assert (decision.menu, decision.reason) == (None, Reason.CHEAP)


def test_a_users_judge_can_add_a_tool():
    assert "restore_coupon" not in decide(CANCEL, price=NO_CACHE).menu
    opinion = Opinion(name="mine", scores={"restore_coupon": 1, "no_such_tool": 1})
    menu = decide(CANCEL, opinions=[opinion], price=NO_CACHE).menu
    assert {"cancel_subscription", "restore_coupon"} <= set(menu) < set(NAMES)


def test_a_tool_deployed_after_training_is_sent_when_asked_for_and_not_always():
    tools = [*TOOLS, Tool(name="weather_forecast", description="Get a city's weather forecast.")]
    asked = decide("what is the weather forecast for Oslo", tools=tools, price=NO_CACHE)
    assert asked.explanation.ranking[0].name == "weather_forecast"
    assert {"weather_forecast"} <= set(asked.menu) < {tool.name for tool in tools}
    others = [decide(f"please cancel my {area}", tools=tools).menu for area in shop.AREAS]
    assert any(menu and "weather_forecast" not in menu for menu in others)


def test_removed_tools_are_harmless():
    left = shop.tools(["subscription", "order", "coupon", "review", "invoice"])
    menu = decide(CANCEL, tools=left).menu
    assert {"cancel_subscription"} <= set(menu) < {tool.name for tool in left}


def test_the_order_of_the_catalogue_changes_only_the_order_of_the_menu():
    assert decide(CANCEL, tools=TOOLS[::-1]).menu == decide(CANCEL).menu[::-1]


@either
def test_over_the_limit_one_fixed_set_stands_for_the_full_list(trained):
    conditions = Conditions(max_declarations=20, never_prune=frozenset({"restore_review"}))
    widest = engine(trained).widest(index(trained), conditions)
    reordered = engine(trained).widest(engine(trained).index(TOOLS[::-1]), conditions)
    assert len(widest) == 20
    assert "restore_review" in widest
    assert reordered == widest[::-1]
    assert engine(trained).widest(index(trained)) is None


def test_a_shared_menu_that_is_over_the_limit_is_cut_and_stays_shared():
    usual = decide(CANCEL)
    limit = len(usual.menu) - 1
    shared = [
        option
        for option in decide(CANCEL, max_declarations=limit).explanation.candidates
        if option.label.startswith("pool")
    ]
    assert usual.warm > 0
    assert max(option.tools for option in shared) == limit


def test_a_tuned_miss_cost_follows_the_price_of_a_declaration():
    """Or a dear cache would buy its saving with misses, and a cheap one would save nothing."""
    usual, cheap, dear = (
        decide(CANCEL, price=Price(cached_ratio=ratio)).explanation.miss_cost_tokens
        for ratio in (0.1, 0.05, 1)
    )
    assert usual == routers.trained().agents[""].plans[0].miss_cost
    assert (cheap, dear) == pytest.approx((usual / 2, usual * 10))


def test_search_offers_five_tools_that_the_session_lacks():
    found = engine(True).search(index(True), "download the invoice", exclude=["find_invoice"])
    assert found[0] == "export_invoice"
    assert len(found) == 5
    assert "find_invoice" not in found


@settings(max_examples=150)
@given(
    message=st.text(max_size=80) | st.sampled_from([s.opening for s in shop.sessions(50, seed=7)]),
    trained=st.booleans(),
    never_prune=st.frozensets(st.sampled_from([*NAMES, "gone"]), max_size=3),
    limit=st.sampled_from([8, 30, 512]),
    share=st.sampled_from([0.001, 0.1, 1]),
    prompt=st.none() | st.integers(0, 100_000),
)
def test_rules_that_never_break(message, trained, never_prune, limit, share, prompt):
    conditions = Conditions(share, Price(), True, prompt, never_prune, limit, recovery=True)
    decision = engine(trained).decide(index(trained), message, conditions, explain=True)
    sent = decision.menu or engine(trained).widest(index(trained), conditions) or NAMES
    assert sent == [name for name in NAMES if name in sent]
    assert never_prune - {"gone"} <= set(sent)
    assert len(sent) <= limit
    assert (decision.menu is not None) == (decision.reason is Reason.ROUTED)
    assert decision.menu == engine(trained).decide(index(trained), message, conditions).menu
    if decision.menu and limit >= len(NAMES):
        billed = {o.chosen or o.label: o.billed_tokens for o in decision.explanation.candidates}
        assert billed[True] < billed["full list"]
