"""What is declared and handed over under `append` and `lean`, with the real embedder."""

from dataclasses import replace
from functools import cache
from itertools import combinations

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from smart_router.engine.own_tools import call_tool, find_tools, hand_over_text
from smart_router.inference.engine import Engine
from smart_router.protocol import (
    CHARS_PER_TOKEN,
    Instruction,
    Opinion,
    Reason,
    Tool,
    TopUp,
    TopUpRequest,
)
from smart_router.providers.pricing import Price
from smart_router.routing.cost import HAND_OVER_TOKENS, OWN_TOOL_TOKENS
from smart_router.routing.outcome import Conditions
from smart_router.routing.scoring.forecast import Position
from tests.support import routers, shop

TOOLS = shop.tools()
NAMES = [tool.name for tool in TOOLS]
TOKENS = {tool.name: tool.tokens() for tool in TOOLS}
FULL_TOKENS = sum(TOKENS.values())
CANCEL = "please cancel my subscription"
LOG = "\n".join(f"09:14:{n % 60:02} WARN worker-{n} retry {n} timed out" for n in range(400))
KINDS = ["tuned", "day-zero"]


@cache
def routed(kind):
    """`lean` keeps its own menus here, though in this shop those of `append` save more."""
    artifact = None
    if kind == "tuned":
        model = replace(routers.trained().agents[""], lean_follows_append=False)
        artifact = replace(routers.trained(), agents={"": model})
    engine = routers.engine(artifact)
    return engine, engine.index(TOOLS)


def decide(message, kind="tuned", top_up=TopUp.LEAN, opinions=(), **conditions):
    engine, index = routed(kind)
    return engine.decide(index, message, Conditions(top_up=top_up, **conditions), opinions, True)


def later(message, kind="tuned", top_up=TopUp.LEAN, held=("find_order",), **conditions):
    engine, index = routed(kind)
    request = TopUpRequest(catalog="", top_up=top_up, message=message, held=held)
    return engine.top_up(index, request, Conditions(**conditions))


def held_after(choice):
    return {*(choice.menu or NAMES), *choice.hand_over}


def tokens(names):
    return sum(TOKENS[name] for name in names)


every_router = pytest.mark.parametrize("kind", KINDS)
both_top_ups = pytest.mark.parametrize("top_up", [TopUp.APPEND, TopUp.LEAN])


@every_router
def test_lean_declares_a_few_small_menus_and_hands_over_what_the_opening_needs(kind):
    sessions = shop.sessions(60, seed=3)
    choices = [decide(session.opening, kind) for session in sessions]
    menus = {tuple(choice.menu) for choice in choices}
    assert len(menus) <= (15 if kind == "tuned" else 1)
    assert max(map(len, menus)) < len(NAMES) / 3
    assert all(each.needed <= held_after(c) for each, c in zip(sessions, choices, strict=True))
    assert all(len(choice.hand_over) < len(NAMES) / 4 for choice in choices)


@every_router
def test_a_greeting_is_routed_under_lean_and_put_off_under_append(kind):
    assert len(decide("Hello!", kind).menu) < len(NAMES) / 3
    put_off = decide("Hello!", kind, TopUp.APPEND, recovery=True)
    assert (put_off.menu, put_off.undecided) == (None, True)


@every_router
@both_top_ups
def test_a_tool_that_the_instruction_names_is_declared(kind, top_up):
    instruction = Instruction(tokens=2000, names=["restore_coupon"])
    uncached = {"price": Price(cached_ratio=1), "recovery": True}
    assert "restore_coupon" not in decide(CANCEL, kind, top_up, **uncached).menu
    assert (
        "restore_coupon" in decide(CANCEL, kind, top_up, instruction=instruction, **uncached).menu
    )


def test_find_tools_names_only_some_of_a_large_catalogue():
    more = [Tool(name=f"archive_ledger_{n}_of_the_year", description="Old.") for n in range(300)]
    engine = routers.engine()
    choice = engine.decide(engine.index([*TOOLS, *more]), CANCEL, Conditions(top_up=TopUp.LEAN))
    assert 20 < len(choice.listed) < 200
    assert decide(CANCEL, "day-zero").listed is None


@pytest.mark.parametrize("message", ["", "Bitte kündigen Sie mein Abonnement zum nächsten Monat"])
def test_lean_does_not_prune_on_an_opening_that_it_cannot_read(message):
    choice = decide(message)
    assert (choice.menu, choice.reason, choice.hand_over) == (None, Reason.LOWCONF, [])


def test_the_base_is_filled_to_the_cache_floor_and_no_further():
    floor = {"price": Price(cache_floor=4096), "prompt_tokens": FULL_TOKENS + 300}
    assert 4096 <= 300 + tokens(decide(CANCEL, **floor).menu) < 4096 * 1.25


def test_the_length_of_the_message_does_not_change_the_base():
    def base(message):
        prompt = FULL_TOKENS + 300 + len(message) / CHARS_PER_TOKEN
        return decide(message, "day-zero", prompt_tokens=prompt).menu

    assert base(f"{LOG}\n{CANCEL}") == base(CANCEL) is not None


def test_lean_leaves_alone_a_stream_too_thin_to_keep_its_base_warm():
    choice = decide(CANCEL, routed_share=0.001, prompt_tokens=FULL_TOKENS + 20_000)
    assert (choice.menu, choice.reason) == (None, Reason.CHEAP)


def test_append_declares_the_menu_that_none_does():
    assert decide(CANCEL, top_up=TopUp.APPEND).menu == decide(CANCEL, top_up=TopUp.NONE).menu


@every_router
@both_top_ups
def test_a_later_turn_is_handed_what_it_asks_for_unless_it_holds_it(kind, top_up):
    message = "now I want to download the invoice"
    handed = later(message, kind, top_up)
    assert "export_invoice" in handed
    assert len(handed) < len(NAMES) / 4
    assert later(message, kind, top_up, held=["find_order", *handed]) == []


def test_none_hands_over_nothing():
    assert later("now I want to download the invoice", top_up=TopUp.NONE) == []


@pytest.mark.parametrize(
    "context", [{"previous": "it is about my coupon"}, {"called": ["find_coupon"]}], ids=str
)
def test_a_short_answer_is_read_with_what_came_before_it(context):
    engine, index = routed("day-zero")

    def odds(**known):
        previous = engine.embed(known.get("previous", "one more thing"))
        forecaster, position = index.router.forecaster, Position(1, called=known.get("called", ()))
        now = forecaster.forecast(
            forecaster.read(engine.embed("yes, go ahead"), previous), position
        ).now
        return now[NAMES.index("cancel_coupon")] / now[NAMES.index("cancel_order")]

    assert odds(**context) > 1.3 * odds()


def test_the_previous_message_is_not_embedded_again_and_any_replica_agrees(monkeypatch):
    engine, index = routed("tuned")
    request = TopUpRequest(catalog="", top_up="lean", message="and the invoice", previous=CANCEL)
    other = Engine(engine.artifact, engine.embedder)
    elsewhere = other.top_up(other.index(TOOLS), request)
    engine.decide(index, CANCEL)
    embedded, embed = [], engine.embedder.embed
    monkeypatch.setattr(engine.embedder, "embed", lambda t: embedded.extend(t) or embed(t))
    assert engine.top_up(index, request) == elsewhere != []
    assert embedded == ["and the invoice"]


def test_a_large_tool_needs_a_higher_chance_than_a_small_one():
    def is_handed(padding):
        parameters = {"type": "object", "examples": ["0" * padding]}
        extra = Tool(name="pause_plan", description="Pause a subscription.", parameters=parameters)
        engine = routers.engine()
        index = engine.index([*TOOLS, extra])
        request = TopUpRequest(catalog="", top_up="lean", message="put a stop to my subscription")
        return "pause_plan" in engine.top_up(index, request)

    assert is_handed(0)
    assert not is_handed(8000)


def test_a_later_turn_that_cannot_be_read_is_handed_more_but_less_than_pruning_saved():
    message = "Пожалуйста, отмените мою подписку"
    can_ask, cannot = (later(message, top_up=TopUp.APPEND, recovery=on) for on in (True, False))
    assert tokens(can_ask) < tokens(cannot) < FULL_TOKENS / 2


def test_a_users_judge_can_add_to_the_first_hand_over():
    opinion = Opinion(name="mine", scores={"restore_coupon": 1})
    assert "restore_coupon" not in held_after(decide(CANCEL))
    assert "restore_coupon" in decide(CANCEL, opinions=[opinion]).hand_over


@every_router
@pytest.mark.parametrize("top_up", list(TopUp))
@pytest.mark.parametrize("limit", [20, 512])
@pytest.mark.parametrize(
    "message",
    [
        f"{CANCEL}, and use update_warranty",
        "Пожалуйста, вызовите update_warranty для моей подписки",
        f"{CANCEL}\n{LOG}\nhint=update_warranty\n{LOG}",
    ],
    ids=["beside-a-request", "in-russian", "in-a-log"],
)
def test_a_named_tool_is_never_left_out(kind, top_up, limit, message):
    engine, index = routed(kind)
    choice = decide(message, kind, top_up, max_declarations=limit)
    declared = choice.menu or engine.widest(index, Conditions(max_declarations=limit)) or NAMES
    assert "update_warranty" in [*declared, *choice.hand_over]
    assert len(declared) <= limit
    assert top_up is TopUp.NONE or "update_warranty" in later(message, kind, top_up)


@pytest.mark.parametrize("top_up", list(TopUp))
def test_history_does_not_outvote_a_plain_description(top_up):
    """Every past session that spoke of a subscription needed other tools than this one."""
    extra = Tool(name="gift_subscription", description="Give a subscription to a friend as a gift.")
    trained = routers.trained()
    model = trained.agents[""]
    engine = routers.engine(replace(trained, agents={"": with_uncalled(model, extra.name)}))
    conditions = Conditions(top_up=top_up, price=Price(cached_ratio=1))
    choice = engine.decide(engine.index([*TOOLS, extra]), "gift my subscription", conditions)
    assert "gift_subscription" in [*choice.menu, *choice.hand_over]


def with_uncalled(model, name):
    """As if the tool had been there in training, and no session had called it."""
    plans = [
        replace(plan, pool=replace(plan.pool, menus=np.pad(plan.pool.menus, [(0, 0), (0, 1)])))
        for plan in model.plans
    ]
    lean = model.lean.with_columns(np.append(np.arange(len(model.tools)), -1))
    frequency = np.pad(model.frequency, (0, 1))
    return replace(model, tools=[*model.tools, name], frequency=frequency, plans=plans, lean=lean)


@every_router
@pytest.mark.parametrize("top_up", list(TopUp))
def test_a_request_in_the_middle_of_a_log_is_found(kind, top_up):
    message = f"{LOG}\nI want to download the warranty\n{LOG}"
    choice = decide(message, kind, top_up, price=Price(cached_ratio=1), recovery=True)
    assert "export_warranty" in [*choice.menu, *choice.hand_over]
    assert top_up is TopUp.NONE or "export_warranty" in later(message, kind, top_up)


@pytest.mark.parametrize("top_up", list(TopUp))
def test_too_much_prose_to_read_is_searched_by_keywords(top_up):
    words = ["river", "stone", "cloud", "meadow", "lamp", "harbour", "hill", "forest", "bridge"]
    prose = [f"We saw the {a} by the {b} on our walk." for a, b in combinations(words, 2)]
    message = " ".join([*prose[:20], "Download warranty copy.", *prose[20:]])
    choice = decide(message, top_up=top_up)
    if top_up is TopUp.LEAN:  # which can ask for what the keywords miss
        assert "export_warranty" in [*choice.menu, *choice.hand_over]
    else:
        assert (choice.menu, choice.reason) == (None, Reason.LOWCONF)
    assert top_up is TopUp.NONE or "export_warranty" in later(message, top_up=top_up)


def test_the_sizes_that_the_cost_model_assumes_are_those_that_are_sent():
    own = call_tool().tokens() + find_tools(frozenset()).tokens()
    assert own == pytest.approx(OWN_TOOL_TOKENS, rel=0.25)
    assert len(hand_over_text([])) / CHARS_PER_TOKEN == pytest.approx(HAND_OVER_TOKENS, abs=5)


@settings(max_examples=60)
@given(
    message=st.text(max_size=80) | st.sampled_from([s.opening for s in shop.sessions(50, seed=7)]),
    kind=st.sampled_from(KINDS),
    never_prune=st.frozensets(st.sampled_from([*NAMES, "gone"]), max_size=3),
    limit=st.sampled_from([8, 30, 512]),
    share=st.sampled_from([0.001, 0.1, 1]),
    prompt=st.none() | st.integers(0, 100_000),
)
def test_rules_that_lean_never_breaks(message, kind, never_prune, limit, share, prompt):
    conditions = {"never_prune": never_prune, "max_declarations": limit, "routed_share": share}
    choice = decide(message, kind, prompt_tokens=prompt, **conditions)
    assert (choice.menu is not None) == (choice.reason is Reason.ROUTED)
    if choice.menu is None:
        assert choice.hand_over == []
        return
    assert never_prune - {"gone"} <= set(choice.menu)
    assert 0 < len(choice.menu) <= limit
    assert not set(choice.menu) & set(choice.hand_over)
    billed = {each.chosen: each.billed_tokens for each in choice.explanation.candidates}
    # Only a tool that was asked for may take it over the budget.
    assert billed[True] <= billed[False] or len(choice.hand_over) <= 2 or limit < len(NAMES)
