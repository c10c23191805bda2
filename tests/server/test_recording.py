"""History, metrics and the cache guard, from what the plugin reports."""

import json

import pytest

from smart_router.limits import MIB
from smart_router.server.deciding.cache_guard import MIN_SESSIONS
from smart_router.server.recording.spool import CAPACITY_BYTES
from smart_router.session.arms import Split
from smart_router.session.key import owner_of
from smart_router.storage.history import merge_parts
from tests.server.app import CANCEL, KEYS, TOOLS, new_id, part
from tests.support.sidecar import eventually

FULL_TOKENS = sum(tool.tokens() for tool in TOOLS)


def report(sidecar, *parts, **counts):
    sidecar.post("/v1/events", {"sessions": parts, "counts": counts}).raise_for_status()


@pytest.mark.parametrize(("text", "opening"), [("none", ""), ("opening", "Où est ma commande ?")])
def test_only_the_allowed_words_are_kept(sidecar, serve, app, text, opening):
    serve(history_text=text)
    call = {"name": "find_order", "args": {"email": "private"}}
    turns = [{"user": "Où est ma commande ?", "calls": [call]}, {"user": "private"}]
    report(sidecar, {"id": new_id(), "turns": turns})
    (session,) = eventually(app.recorded)
    assert (session.opening, session.needed) == (opening, {"find_order"})
    assert session.time is not None
    assert "private" not in session.model_dump_json()


def test_opening_is_enforced_for_each_part(sidecar, serve, app):
    serve(history_text="opening")
    session = new_id()
    report(
        sidecar,
        part(session, agent="started later"),
        part(session, user="Mail ann@example.com"),
        part(session, user="a later message"),
        part(session, user="Mail ann@example.com", agent="in the same turn"),
        part(session, user="a summary", agent="specialist"),
        part(new_id(), user="a call's arguments", root=session),
    )
    stored = [each.opening for each in eventually(app.recorded)]
    assert stored == ["", "Mail [email]", "", "Mail [email]", "", ""]


@pytest.mark.parametrize(("pattern", "cause"), [("(a", "regular expression"), ("(a+)+$", "took")])
def test_with_a_bad_or_slow_pattern_no_text_is_stored_until_it_is_mended(
    sidecar, serve, app, pattern, cause
):
    serve(history_text="turns", redact=[pattern])
    report(sidecar, part("1", user="a" * 100 + "!"), part("2", user="Hello"))
    assert cause in sidecar.status()["error"]
    serve(history_text="turns", redact=[r"EMP \d+"])
    report(sidecar, part("3", user="I am EMP 7"))
    eventually(lambda: len(app.recorded()) == 3)
    stored = {each.id: each.opening for each in app.recorded()}
    assert stored == {"1": "", "2": "", "3": "I am [redacted]"}
    assert sidecar.status()["error"] is None


def test_disabled_records_nothing(sidecar, serve, app):
    generation = serve(split=Split(mode="disabled"))
    report(sidecar, part("unseen"))
    sidecar.roll_out(app.rollout(generation))
    report(sidecar, part("seen"))
    assert [session.id for session in eventually(app.recorded)] == ["seen"]


def test_a_posted_catalogue_is_recorded_even_with_no_generation(sidecar, serve, app):
    serve()
    sidecar.roll_out(app.rollout(split=Split(mode="shadow")))
    agent = new_id()
    sidecar.register(TOOLS, agent)

    def recorded():
        catalogs = [json.loads(data) for _, data in app.store.read_all(KEYS.catalogs)]
        return [each["tools"] for each in catalogs if each["agent"] == agent]

    assert eventually(recorded) == [[tool.model_dump() for tool in TOOLS]]


def test_with_the_store_down_the_spool_is_bounded_and_counts_what_it_drops(sidecar, serve, app):
    serve(history_text="opening")
    obstacle = app.folder / KEYS.history
    obstacle.touch()  # a file where the folder should be
    dropped, errors = map(sidecar.metric, ["history_dropped_total", "store_errors_total"])
    room = CAPACITY_BYTES // MIB
    for number in range(room + 3):
        report(sidecar, part(str(number), agent="x" * (MIB - 1000)))
    eventually(lambda: sidecar.metric("store_errors_total") > errors)
    assert sidecar.status()["recordingCause"] == "store-down"
    assert (
        sidecar.metric("not_recording", cause="store-down") == sidecar.metric("not_recording") == 1
    )
    assert sidecar.metric("spool_depth") == room
    assert sidecar.metric("history_dropped_total") == dropped + 3

    obstacle.unlink()
    eventually(lambda: sidecar.metric("spool_depth") == 0)
    assert sorted(int(session.id) for session in app.recorded()) == list(range(room))
    assert (sidecar.status()["recordingError"], sidecar.metric("not_recording")) == (None, 0)


def test_an_outcome_finds_its_session_though_no_guess_at_a_user_can_be_tested(sidecar, serve, app):
    serve()
    owners = [owner_of("ann@example.com"), owner_of("bo@example.com")]
    report(sidecar, *(part("s", owner=owner) for owner in owners))
    outcome = {"session": "s", "user": "ann@example.com", "score": 0.25}
    sidecar.post("/v1/outcomes", outcome).raise_for_status()
    eventually(lambda: len(app.recorded()) == 3)
    assert [each.outcome for each in merge_parts(app.recorded())] == [0.25, None]
    assert not any(text in repr(app.recorded()) for text in ["ann@", *owners])
    assert sidecar.post("/v1/outcomes", outcome | {"score": 5}).status_code == 400


def test_metrics_count_what_happened(sidecar, serve, catalog):
    serve()
    watched = [
        ("decisions_total", {"reason": "routed", "arm": "routed"}),
        ("decision_seconds_count", {}),
        ("tokens_removed_total", {}),
        ("misses_total", {"arm": "routed"}),
        ("misses_total", {"arm": "holdout"}),
        ("model_tokens_total", {"arm": "routed", "kind": "cached"}),
        ("plugin_events_total", {"event": "cache_hit"}),
        ("proxy_events_total", {"event": "hang_up"}),
        ("optimized_tokens_total", {"applied": "true"}),
        ("optimized_tokens_total", {"applied": "false"}),
    ]
    before = [sidecar.metric(name, **labels) for name, labels in watched]
    menu = sidecar.route(catalog, new_id(), CANCEL)["tools"]
    usage = [{"prompt": 3000}, {"prompt": 3200, "cached": 3000}]
    chosen = {"menu": menu, "catalog": catalog}
    report(
        sidecar,
        part("a", menu[:1], usage, arm="routed", pruned=True, optimizedTokens=70, **chosen),
        part("b", ["off_the_menu"], usage, arm="holdout", **chosen),
        part("c", arm="none", reason="shadow", optimizedTokens=9),
        cache_hit=4,
        proxy_hang_up=2,
    )
    after = [sidecar.metric(name, **labels) for name, labels in watched]
    removed = sum(tool.tokens() for tool in TOOLS if tool.name not in menu)
    rises = [new - old for new, old in zip(after, before, strict=True)]
    assert rises == pytest.approx([1, 1, 2 * removed, 0, 1, 3000, 4, 2, 70, 9])


@pytest.mark.parametrize(("hits", "last"), [(True, "routed"), (False, "cache-guard")])
def test_pruning_stops_for_an_agent_whose_menus_miss_the_cache(sidecar, serve, catalog, hits, last):
    generation = serve()
    for _ in range(MIN_SESSIONS + 2):
        session = new_id()
        reply = sidecar.route(catalog, session, CANCEL, promptTokens=round(FULL_TOKENS) + 4000)
        usage = [{"prompt": 6000, "cached": 5900 * hits}] * 3
        fields = {"generation": generation.name, "menu": reply["menu"], "arm": "routed"}
        report(sidecar, part(session, usage=usage, pruned=bool(reply["tools"]), **fields))
    assert (reply["reason"], reply["tools"] is None) == (last, not hits)
    if not hits:
        assert sidecar.metric("suspended_agents") >= 1
        other = sidecar.route(sidecar.register(TOOLS, "other"), new_id(), CANCEL, agent="other")
        assert other["reason"] == "routed"
