"""The plugin and a real sidecar process, with a trained router and a store."""

import time
from itertools import pairwise

import pytest
from google.adk.agents import LlmAgent

from smart_router import SmartRouterPlugin
from smart_router.protocol import TopUp
from smart_router.providers.pricing import Price
from smart_router.session.arms import Split
from smart_router.session.record import has_missed
from smart_router.storage.history import merge_parts
from smart_router.storage.rollout import Rollout
from tests.server.app import ALL_ROUTED, CANCEL, NAMES, TOOLS, App, new_id
from tests.support.agents import Chat, Declared, eventually, stamps
from tests.support.model_server import Calls, Says
from tests.support.sidecar import following_sidecar


class Deployment:
    def __init__(self, sidecar, folder):
        self.sidecar, self.shop, self.rollout = sidecar, App(folder), None

    def promote(self, **policy):
        """Serves a new generation, with this policy and no other."""
        self.rollout = self.shop.rollout(self.shop.publish(new_id()), top_up="none", recovery=False)
        self.change(**policy)
        self.sidecar.wait_serving(self.rollout.generation.name)

    def change(self, **policy):
        self.rollout = self.rollout.model_copy(update=policy)
        self.sidecar.roll_out(self.rollout)

    def recorded(self, session):
        return [part for part in self.shop.recorded() if part.id == session]


@pytest.fixture(scope="module")
def app(tmp_path_factory):
    with following_sidecar(Rollout(), "--flush-seconds", 0.1) as sidecar:
        yield Deployment(sidecar, tmp_path_factory.mktemp("store"))


@pytest.fixture
async def connect(app, model):
    """Makes a replica of the agent, for a user that no other test has."""
    made, user = [], new_id()

    class Replica(Chat):
        async def say(self, message=CANCEL, session="s", user=user):
            return await super().say(message, session, user)

    def connect(instruction="Be brief. " * 900, **settings):
        tools = list(map(Declared, TOOLS))
        agent = LlmAgent(name="shop", model=model.gemini(), instruction=instruction, tools=tools)
        plugin = SmartRouterPlugin(sidecar_url=app.sidecar.url, deadline_seconds=60, **settings)
        made.append(Replica(agent, [plugin]))
        return made[-1]

    yield connect
    for replica in made:
        await replica.close()


async def test_a_session_is_pruned_and_its_history_reaches_the_store(app, connect, model):
    app.promote(history_text="opening", never_prune=["restore_review"])
    chat = connect(redact=str.upper, cacheable_tools={"find_order": 600})
    before = app.sidecar.metric("plugin_events_total", event="cache_hit")
    find = Calls(("find_order", {"email": "ann@example.com"}))
    model.script(find, find, Calls("cancel_order"))
    await chat.say(session="stored")
    await eventually(lambda: app.recorded("stored"), 60)

    menu = model.requests[0].names
    assert {"find_order", "cancel_order", "restore_review"} <= set(menu)
    assert len(menu) < len(NAMES) / 2
    (part,) = app.recorded("stored")
    assert (part.opening, sorted(part.menu), part.pruned) == (CANCEL.upper(), menu, True)
    assert [(call.name, call.args, call.cached) for call in part.turns[0].calls] == [
        ("find_order", {}, False),
        ("find_order", {}, True),
        ("cancel_order", {}, False),
    ]
    assert app.sidecar.metric("tokens_removed_total") > 0
    assert app.sidecar.metric("plugin_events_total", event="cache_hit") == before + 1


async def test_two_users_with_one_session_id_get_a_decision_each(app, connect, model):
    app.promote()
    chat = connect()
    await chat.say(user="ann")
    await chat.say("I want to download the invoice", user="bob")

    assert ["export_invoice" in request.names for request in model.requests] == [False, True]


async def test_two_users_with_one_session_id_are_two_sessions_in_the_store(app, connect):
    app.promote()
    chat = connect()
    for user in "ann@example.com", "bob@example.com", "ann@example.com":
        await chat.say(session="shared", user=user)
    await eventually(lambda: len(app.recorded("shared")) == 3, 60)

    assert sorted(len(each.turns) for each in merge_parts(app.recorded("shared"))) == [1, 2]
    assert "example.com" not in repr(app.recorded("shared"))


async def test_a_session_that_is_made_again_is_decided_and_recorded_afresh(app, connect, model):
    app.promote()
    chat = connect()
    await chat.say(session="again", user="ann")
    await chat.sessions.delete_session(app_name="app", user_id="ann", session_id="again")
    await chat.say("I want to download the invoice", session="again", user="ann")
    await eventually(lambda: len(app.recorded("again")) == 2, 60)

    assert ["export_invoice" in request.names for request in model.requests] == [False, True]
    assert len(merge_parts(app.recorded("again"))) == 2


@pytest.mark.parametrize("top_up", [TopUp.APPEND, TopUp.LEAN])
async def test_a_later_turn_is_handed_its_tool_and_is_no_miss(app, connect, model, top_up):
    app.promote(top_up=top_up)
    chat, misses = connect(), app.sidecar.metric("misses_total")
    call = Calls(("call_tool", {"name": "dispute_warranty", "arguments": {"warranty_id": "7"}}))
    await chat.say(session=top_up)
    for message in "Now I want to complain about my warranty", "Once more":
        model.script(call)
        await chat.say(message, session=top_up)
    await eventually(lambda: len(app.recorded(top_up)) == 3, 60)

    assert all(later.continues(earlier) for earlier, later in pairwise(model.requests))
    assert "dispute_warranty" not in model.requests[1].names
    assert '"name":"dispute_warranty"' in model.requests[1].messages[-1]["parts"][0]["text"]
    (session,) = merge_parts(app.recorded(top_up))
    assert (session.needed, has_missed(session)) == ({"dispute_warranty"}, False)
    assert app.sidecar.metric("misses_total") == misses


async def test_an_outcome_from_another_replica_joins_its_session(app, connect):
    app.promote()
    await connect().say(session="scored", user="ann")
    await eventually(lambda: app.recorded("scored"), 60)
    other = SmartRouterPlugin(sidecar_url=app.sidecar.url)
    await other.report_outcome(user_id="ann", session_id="scored", score=0.25)
    await other.close()
    await eventually(lambda: len(app.recorded("scored")) == 2, 60)

    (session,) = merge_parts(app.recorded("scored"))
    assert (session.outcome, len(session.turns)) == (0.25, 1)


@pytest.mark.parametrize("stop", ["disable", "withdraw"])
async def test_an_open_session_outlives_a_promotion_but_not_a_stop(app, connect, model, stop):
    app.promote()
    chat, first = connect(), app.rollout.generation.name
    await chat.say()
    app.promote(never_prune=["restore_review"])
    await chat.say()
    assert model.requests[0].declarations == model.requests[1].declarations
    assert model.requests[1].names != NAMES

    app.change(**{"split": Split()} if stop == "disable" else {"withdrawn": [first]})
    gives_up = time.monotonic() + 60
    while model.requests[-1].names != NAMES:
        assert time.monotonic() < gives_up
        await chat.say()


@pytest.mark.parametrize(
    ("split", "reason"),
    [
        (Split(mode="shadow"), "shadow"),
        (ALL_ROUTED.model_copy(update={"route_fraction": 0.6}), "control"),
    ],
    ids=["shadow", "control"],
)
async def test_an_unpruned_session_records_the_miss_that_it_would_have_had(
    app, connect, model, split, reason
):
    app.promote(split=split)
    misses = app.sidecar.metric("misses_total", arm="none")
    chat = connect()
    for session in (f"{reason}{n}" for n in range(99)):
        model.script(lambda sent: Calls("dispute_warranty") if sent.names == NAMES else Says())
        if stamps(await chat.say(session=session))[0]["arm"] == "none":
            break
    await eventually(lambda: app.recorded(session), 60)

    (part,) = app.recorded(session)
    assert (model.requests[-1].names, part.reason, part.opening) == (NAMES, reason, "")
    assert part.needed - set(part.menu) == {"dispute_warranty"}
    assert app.sidecar.metric("misses_total", arm="none") == misses + 1


async def test_find_tools_brings_back_what_a_later_turn_needs(app, connect, model):
    app.promote(recovery=True)
    chat = connect()
    await chat.say()
    model.script(Calls(("find_tools", {"query": "complain about a warranty"})))
    await chat.say("And I want to complain about my warranty")

    added = set(model.requests[2].names) - set(model.requests[0].names)
    assert "dispute_warranty" in added
    assert len(added) <= 5


async def test_a_users_judge_changes_the_menu(app, connect, model):
    class OnlyReviews:
        name, weight = "reviews", 50

        async def predict(self, message, tools):
            return {tool.name: float(tool.name == "update_review") for tool in tools}

    app.promote()
    await connect().say(session="without")
    events = await connect(judges=[OnlyReviews()]).say(session="with")

    assert ["update_review" in request.names for request in model.requests] == [False, True]
    assert stamps(events)[0]["reason"] == "routed"


async def test_no_prune_takes_a_cacheable_prompt_under_the_models_floor(app, connect, model):
    app.promote()
    await connect().say(session="usual")
    pruned_tokens = len(model.requests[0].raw) // 4
    declarations = sum(tool.tokens() for tool in TOOLS)

    for share, reason in [(0.4, "routed"), (0.85, "floor")]:
        floor = int(pruned_tokens + share * declarations)
        app.promote(pricing={"gemini-2.5-flash": Price(cache_floor=floor)})
        events = await connect().say(session=f"floor {floor}")

        assert len(model.requests[-1].raw) // 4 >= floor
        assert stamps(events)[0]["reason"] == reason


async def test_pruning_is_suspended_when_only_the_full_list_gets_cached(app, connect, model):
    app.promote()
    model.cached_tokens = lambda request: len(request.raw) // 4 * (request.names == NAMES)
    chat, reasons = connect(), []
    while "cache-guard" not in reasons:
        assert len(reasons) < 200
        reasons += [stamp["reason"] for stamp in stamps(await chat.say(session=str(len(reasons))))]

    assert (reasons[0], model.requests[-1].names) == ("routed", NAMES)


async def test_over_the_limit_a_control_session_is_sent_the_widest_set(app, connect, model):
    app.promote(split=Split(mode="active"), max_declarations=40)
    chat = connect()
    await chat.say(session="a")
    await chat.say("my coupon is wrong", session="b")

    assert len(model.requests[0].names) == 40
    assert model.requests[0].declarations == model.requests[1].declarations
