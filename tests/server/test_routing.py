"""What /v1/route and /v1/search answer, under each setting of a rollout."""

from collections import Counter
from datetime import UTC, datetime, timedelta

import pytest

from smart_router.protocol import PATIENCE_HEADER, USER_AGENT, catalog_digest
from smart_router.session.arms import Split
from tests.server.app import CANCEL, NAMES, TOOLS, new_id
from tests.support.sidecar import eventually


def test_a_routed_session_gets_its_tools_in_the_catalogues_order(sidecar, serve, catalog):
    generation = serve()
    reply = sidecar.route(catalog, new_id(), CANCEL)
    assert (reply["arm"], reply["reason"]) == ("routed", "routed")
    assert reply["generation"] == generation.name
    assert {"find_order", "cancel_order"} <= set(reply["tools"]) < set(NAMES)
    assert reply["tools"] == [name for name in NAMES if name in reply["tools"]]


def test_a_catalogue_has_one_name_in_any_order(sidecar, catalog):
    assert sidecar.register(TOOLS[::-1]) == catalog != sidecar.register(TOOLS[1:])


def test_explain_ranks_the_best_first(sidecar, serve, catalog):
    serve()
    ranking = sidecar.route(catalog, new_id(), CANCEL, explain=True)["ranking"]
    assert {entry["name"] for entry in ranking[:2]} == {"find_order", "cancel_order"}
    assert ranking == sorted(ranking, key=lambda entry: -entry["score"])


def test_asking_again_gets_the_same_menu_even_after_a_promotion(sidecar, serve, catalog):
    first_generation, session = serve(), new_id()
    first = sidecar.route(catalog, session, CANCEL)
    serve()
    again = sidecar.route(catalog, session, "I want to download the invoice")
    assert (again["reason"], again["tools"]) == ("reused", first["tools"])
    assert again["generation"] == first_generation.name


@pytest.mark.parametrize("other", [{"user": "bob"}, {"agent": "billing"}], ids=str)
def test_another_user_or_agent_with_the_same_id_is_decided_afresh(sidecar, serve, catalog, other):
    serve()
    session = new_id()
    sidecar.register(TOOLS, other.get("agent", ""))
    sidecar.route(catalog, session, CANCEL)
    reply = sidecar.route(catalog, session, "I want to download the invoice", **other)
    assert reply["reason"] == "routed"
    assert "export_invoice" in reply["tools"]


def test_a_menu_is_not_reused_for_other_tools(sidecar, serve, catalog):
    serve()
    session = new_id()
    gone = sidecar.route(catalog, session, CANCEL)["tools"][0]
    changed = sidecar.register([tool for tool in TOOLS if tool.name != gone])
    reply = sidecar.route(changed, session, CANCEL)
    assert (reply["reason"], gone in reply["tools"]) == ("routed", False)


@pytest.mark.parametrize(
    ("ask", "reasons"),
    [
        ({"message": "Hello!"}, ["lowconf", "routed"]),
        ({"message": CANCEL, "skip": "late"}, ["late", "late"]),
    ],
)
def test_an_unpruned_session_stays_so_unless_it_only_greeted(sidecar, serve, catalog, ask, reasons):
    serve()
    session = new_id()
    replies = [sidecar.route(catalog, session, **ask), sidecar.route(catalog, session, CANCEL)]
    assert [reply["reason"] for reply in replies] == reasons
    assert [bool(reply["tools"]) for reply in replies] == [each == "routed" for each in reasons]


def test_a_live_connection_learns_its_arm_without_a_catalogue(sidecar, serve):
    serve()
    reply = sidecar.route("", new_id(), "", skip="live")
    assert (reply["arm"], reply["reason"], reply["tools"]) == ("routed", "live", None)


def test_only_the_routed_arm_is_changed_and_children_follow_their_root(sidecar, serve, catalog):
    split = Split(mode="active", route_fraction=0.7, holdout_fraction=0.3)
    serve(split=split)
    seen = Counter()
    for root in map(str, range(30)):
        reply = sidecar.route(catalog, new_id(), CANCEL, root=root)
        assert reply["arm"] == split.arm(root)
        assert "cancel_order" in reply["menu"]
        seen[reply["arm"], reply["reason"], reply["tools"] is not None] += 1
    assert seen.keys() == {
        ("routed", "routed", True),
        ("holdout", "control", False),
        ("none", "control", False),
    }


def test_shadow_decides_and_changes_nothing(sidecar, serve, catalog):
    serve(split=Split(mode="shadow"))
    reply = sidecar.route(catalog, new_id(), CANCEL)
    assert (reply["reason"], reply["tools"]) == ("shadow", None)
    assert "cancel_order" in reply["menu"]


@pytest.mark.parametrize(
    ("fields", "reason"),
    [
        ({"observing": True}, "shadow"),
        ({"expires_at": datetime.now(UTC) - timedelta(seconds=1)}, "stale"),
    ],
)
def test_an_observing_or_expired_generation_prunes_nothing(
    sidecar, serve, app, catalog, fields, reason
):
    sidecar.roll_out(app.rollout(serve().model_copy(update=fields)))
    eventually(lambda: sidecar.route(catalog, new_id(), CANCEL)["reason"] == reason)
    assert sidecar.route(catalog, new_id(), CANCEL)["tools"] is None


@pytest.mark.parametrize("reason", ["disabled", "shadow", "withdrawn"])
def test_a_kill_switch_ends_a_sessions_menu_for_good(sidecar, serve, app, catalog, reason):
    generation, session = serve(), new_id()
    assert sidecar.route(catalog, session, CANCEL)["tools"]
    withdrawal = {"withdrawn": [generation.name]}
    switch = withdrawal if reason == "withdrawn" else {"split": Split(mode=reason)}
    sidecar.roll_out(app.rollout(generation, **switch))
    assert sidecar.route(catalog, new_id(), CANCEL)["reason"] == reason
    sidecar.roll_out(app.rollout(generation))
    assert sidecar.route(catalog, session, CANCEL)["tools"] is None
    assert sidecar.route(catalog, new_id(), CANCEL)["tools"]


def test_never_prune_and_recovery_reach_the_menu(sidecar, serve, catalog):
    serve(never_prune=["restore_review"], recovery=True)
    reply = sidecar.route(catalog, new_id(), CANCEL)
    assert {"restore_review", "cancel_order"} <= set(reply["tools"])
    assert reply["recovery"]


def test_a_users_judge_is_heard(sidecar, serve, catalog):
    serve()
    opinion = {"name": "mine", "scores": {"export_coupon": 1}}
    ranking = sidecar.route(catalog, new_id(), CANCEL, opinions=[opinion], explain=True)["ranking"]
    assert "export_coupon" in [entry["name"] for entry in ranking if entry["score"] >= 0.5]


def test_over_the_declaration_limit_every_arm_gets_one_widest_set(sidecar, serve, catalog):
    split = Split(mode="active", route_fraction=0.5, holdout_fraction=0.5)
    serve(
        split=split,
        max_declarations=22,
        top_up="none",
        recovery=False,
        never_prune=["update_warranty"],
    )
    replies = [sidecar.route(catalog, f"wide-{n}", "Hello!", reserved=2) for n in range(20)]
    assert {reply["arm"] for reply in replies} == {"routed", "holdout", "none"}
    (widest,) = {tuple(reply["tools"]) for reply in replies}
    assert len(widest) == 20
    assert "update_warranty" in widest


def test_the_limit_holds_with_no_generation_and_only_in_active(sidecar, serve, app):
    serve()
    sidecar.roll_out(app.rollout(max_declarations=20, top_up="none", recovery=False))
    sidecar.wait_serving(None)
    catalog = sidecar.register(TOOLS)
    reply = sidecar.route(catalog, new_id(), CANCEL)
    assert (reply["reason"], len(reply["tools"])) == ("no-generation", 20)
    sidecar.roll_out(app.rollout(max_declarations=20, split=Split(mode="shadow")))
    assert sidecar.route(catalog, new_id(), CANCEL)["tools"] is None


@pytest.mark.parametrize("count", [0, 3])
def test_a_small_catalogue_is_left_alone(sidecar, serve, count):
    serve()
    reply = sidecar.route(sidecar.register(TOOLS[:count]), new_id(), CANCEL)
    assert (reply["reason"], reply["tools"]) == ("small", None)


def test_search_finds_at_most_five_that_the_session_lacks(sidecar, serve, catalog):
    serve()
    ask = {"catalog": catalog, "query": "download my invoice", "exclude": ["find_invoice"]}
    found = sidecar.post("/v1/search", ask).json()["tools"]
    assert len(found) == 5
    assert found[0] == "export_invoice"
    assert "find_invoice" not in found


def test_a_later_turn_is_handed_what_it_needs_and_nothing_that_it_holds(sidecar, serve, catalog):
    serve(top_up="append")
    ask = {"catalog": catalog, "topUp": "append", "message": CANCEL, "held": ["find_order"]}
    before = sidecar.metric("handed_tools_total")
    tools = sidecar.post("/v1/top-up", ask).raise_for_status().json()["tools"]
    assert ("cancel_order" in tools, "find_order" in tools) == (True, False)
    assert sidecar.metric("handed_tools_total") == before + len(tools)
    assert sidecar.post("/v1/top-up", ask | {"catalog": "gone"}).status_code == 404


def test_late_work_is_dropped(sidecar, serve, catalog):
    serve()

    def ask_with_no_time(path, **ask):
        ask |= {"catalog": catalog, "message": CANCEL}
        return sidecar.http.post(sidecar.url + path, json=ask, headers={PATIENCE_HEADER: "0"})

    assert ask_with_no_time("/v1/route", session=new_id()).json()["reason"] == "fail-open"
    assert ask_with_no_time("/v1/top-up", topUp="lean").status_code == 503
    assert ask_with_no_time("/v1/top-up", topUp="lean", step=1).status_code == 503


def test_two_callers_of_a_front_end_share_nothing_under_one_id(sidecar, serve, catalog):
    serve()
    about = {"catalog": catalog, "session": new_id()}
    replies = [
        sidecar.http.post(
            f"{sidecar.url}/v1/route",
            json=about | {"message": message},
            headers={"user-agent": USER_AGENT},
        ).json()
        for message in (CANCEL, "I want to download the invoice", CANCEL)
    ]
    assert [reply["reason"] for reply in replies] == ["routed", "routed", "reused"]


def test_a_known_tool_that_has_changed_makes_another_catalogue(sidecar, catalog):
    assert catalog == catalog_digest(TOOLS)
    for change in ({"description": "Other."}, {"parameters": {"type": "string"}}, {"response": {}}):
        changed = [TOOLS[0].model_copy(update=change), *TOOLS[1:]]
        assert sidecar.register(changed) == catalog_digest(changed) != catalog
        assert sidecar.register(TOOLS[:-1]) == catalog_digest(TOOLS[:-1])
