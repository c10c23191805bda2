import gc
import gzip
from datetime import UTC, datetime, timedelta, timezone
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from smart_router.errors import InputError
from smart_router.protocol import Call, Session, Turn, Usage
from smart_router.session.key import root_key, with_keyed_owner
from smart_router.storage.history import decode, encode, history_key, merge_parts
from smart_router.storage.store import Keys
from smart_router_operator.history.readers import read_history

# Stores hold such lines for good. A new format gets a new file, and this one stays as it is.
GOLDEN = Path(__file__).with_name("golden") / "history-1.jsonl"
START = datetime(2026, 1, 31, 9, 30, tzinfo=UTC)
USAGE = Usage(prompt=5200, cached=4096, output=31, thoughts=12, model="gemini-2.5-flash")
SESSIONS = [
    Session(
        id="s1",
        turns=[
            Turn(
                user="Where is order 注文?",
                calls=[Call(name="get_order"), Call(name="get_policy", cached=True)],
                usage=[USAGE],
            ),
            Turn(),
        ],
        time=START,
        ended=START + timedelta(minutes=1),
        agent="support",
        root="s0",
        part="p1",
        arm="routed",
        reason="routed",
        generation="support-2",
        epoch="e1",
        catalog="0123456789abcdef",
        menu=["get_order"],
        pruned=True,
        missed=True,
        failed=True,
        optimized_tokens=7,
    ),
    Session(
        id="s2",
        turns=[Turn(calls=[Call(name="get_order", args={"id": 7})])],
        arm="routed",
        menu=["get_order"],
    ),
    Session(id="s3", turns=[]),
]


def part(minute, tool="a", **fields):
    given = {"id": "s", "time": START + timedelta(minutes=minute), "part": f"p{minute}"}
    return Session(**given | fields, turns=[Turn(calls=[Call(name=tool)])])


def calls(session):
    return [call.name for turn in session.turns for call in turn.calls]


def test_the_golden_file_is_what_we_write_and_read():
    assert gzip.decompress(encode(SESSIONS)).decode() == GOLDEN.read_text(encoding="utf-8")
    assert decode(GOLDEN.read_bytes(), "golden") == read_history([GOLDEN]) == SESSIONS


def test_the_same_sessions_give_the_same_bytes_at_any_time():
    assert encode(SESSIONS)[4:8] == bytes(4)  # gzip's timestamp


@given(st.text(), st.text(min_size=1))
def test_any_text_comes_back_from_objects_joined_with_cat(words, name):
    session = Session(id=name, turns=[Turn(user=words, calls=[Call(name=name)])])
    assert decode(encode([session]) * 2, "joined") == [session, session]


def test_a_later_releases_keys_and_reasons_are_read_but_its_format_is_not():
    line = b'{"historyFormat":1,"id":"s","turns":[],"reason":"novel","novelty":1}\n'
    assert decode(line, "key")[0].reason == "novel"
    with pytest.raises(InputError, match=r"key:2: history format 2 is newer .* upgrade"):
        decode(line + line.replace(b":1,", b":2,"), "key")


def test_an_error_does_not_repeat_what_a_user_wrote():
    with pytest.raises(InputError, match="key:1: turns") as refused:
        decode(b'{"id":"s","turns":"my password"}', "key")
    assert "password" not in str(refused.value)


@pytest.mark.parametrize(
    ("fields", "pruned"),
    [
        ('"arm":"routed","menu":["a"]', True),
        ('"arm":"routed","menu":["a"],"reason":"reused"', True),
        ('"arm":"routed","menu":["a"],"reason":"shadow"', False),
        ('"arm":"routed","menu":null', False),
        ('"arm":"holdout","menu":["a"]', False),
    ],
)
def test_a_line_without_pruned_has_it_inferred(fields, pruned):
    assert decode(b'{"id":"s","turns":[],%s}' % fields.encode(), "key")[0].pruned is pruned


def test_parts_join_in_order_of_time_and_agents_stay_apart():
    first = part(0, "a", menu=["a"], reason="routed", pruned=True, optimized_tokens=1)
    last = part(2, "b", menu=["a", "new"], reason="withdrawn", failed=True, optimized_tokens=2)
    joined, other = merge_parts([last, part(1, "c", agent="billing"), first])
    assert (calls(joined), calls(other)) == (["a", "b"], ["c"])
    assert (joined.time, joined.ended, joined.reason) == (first.time, last.time, "routed")
    assert (joined.menu, joined.pruned, joined.failed) == (["a", "new"], True, True)
    assert joined.optimized_tokens == 3


def test_an_arm_that_only_a_later_part_names_is_kept():
    assert merge_parts([part(0, arm=None), part(1, arm="holdout")])[0].arm == "holdout"


def test_without_times_parts_keep_their_order_and_only_repeats_go():
    a, b = (part(0, tool, time=None, part=None) for tool in "ab")
    assert calls(merge_parts([b, a, b])[0]) == ["b", "a"]
    twice = [part(0, time=None), part(1, time=None), part(0, time=None)]
    assert calls(merge_parts(twice)[0]) == ["a", "a"]


@given(st.data())
def test_repeats_order_and_earlier_merges_change_nothing(data):
    """As when a pulled history is read beside the store that it came from."""
    parts = [part(minute, f"t{minute}") for minute in range(5)]
    merged_early = [merge_parts(parts[:count])[0] for count in range(1, 6)]
    extra = data.draw(st.lists(st.sampled_from(parts + merged_early)))
    [session] = merge_parts(data.draw(st.permutations(parts + extra)))
    assert (calls(session), session.ended) == ([f"t{n}" for n in range(5)], parts[-1].time)


def test_a_key_goes_by_the_day_in_utc():
    late = datetime(2026, 1, 31, 23, tzinfo=timezone(timedelta(hours=-5)))
    assert history_key(Keys("shop", "app"), late, "x") == "shop/app/history/2026-02-01/x.jsonl.gz"


def test_loading_leaves_the_collector_on():
    merge_parts(SESSIONS)
    assert gc.isenabled()


def scored(minute, score, **fields):
    return Session(
        id="s", turns=[], time=START + timedelta(minutes=minute), outcome=score, **fields
    )


def test_what_any_part_says_of_top_up_and_cancelling_is_kept():
    turn = Turn(handed=["b"], found=["c"], uncounted=1)
    later = part(1, top_up="lean", cancelled=True, overhead=[USAGE])
    [session] = merge_parts([part(0, overhead=[USAGE]), later.model_copy(update={"turns": [turn]})])
    assert (session.top_up, session.cancelled, session.overhead) == ("lean", True, [USAGE] * 2)
    assert session.turns[1] == turn.model_copy(update={"failed": True})


def test_owners_and_births_keep_sessions_of_one_id_apart():
    keys = [("ann", "1"), ("bo", "1"), ("ann", "2")]
    parts = [part(n, f"t{n}", owner=owner, birth=birth) for n, (owner, birth) in enumerate(keys)]
    assert [calls(each) for each in merge_parts(parts)] == [["t0"], ["t1"], ["t2"]]


def test_a_session_that_spans_an_upgrade_stays_whole_unless_its_id_is_shared():
    old, new = part(0, "a"), part(1, "b", owner="ann", birth="1")
    [session] = merge_parts([old, new])
    assert (calls(session), session.owner) == (["a", "b"], "ann")
    assert len(merge_parts([old, new, part(2, owner="bo")])) == 3


@given(st.data())
def test_the_latest_outcome_reaches_every_agent_and_moves_no_end(data):
    parts = [part(0, agent="shop", owner="ann", outcome=0.5), part(1, agent="bills", owner="ann")]
    late = [scored(90, 1, owner="ann"), scored(99, 0)]
    sessions = merge_parts(data.draw(st.permutations(parts + late)))
    assert [each.outcome for each in sessions] == [0, 0]
    assert {each.ended for each in sessions} == {each.time for each in parts}


@pytest.mark.parametrize(
    ("outcome", "expected"),
    [
        (scored(5, 1, owner="ann"), [1, None, None]),
        (scored(15, 1, owner="ann"), [None, 1, None]),
        (scored(15, 1, owner="bo"), [None, None, 1]),
        (scored(15, 1, owner="cy"), [None] * 3),
        (scored(15, 1), [None] * 3),
    ],
    ids=["before it was made again", "after", "another user", "a stranger", "ambiguous"],
)
def test_an_outcome_goes_to_the_session_that_it_is_about(outcome, expected):
    keys = [(0, "ann", "1"), (10, "ann", "2"), (1, "bo", "1")]
    parts = [part(minute, owner=owner, birth=birth) for minute, owner, birth in keys]
    assert [each.outcome for each in merge_parts([*parts, outcome])] == expected


def test_an_outcome_alone_is_no_session_and_fits_one_recorded_with_no_owner():
    assert merge_parts([scored(1, 1)]) == []
    assert merge_parts([scored(1, 1, owner="ann"), part(0)])[0].outcome == 1


def test_replicas_with_keys_of_their_own_record_one_session_and_its_outcome():
    ann = {"owner": "ann", "birth": "0a1b2c3d"}
    parts = [part(0, "a", **ann), part(1, "b", **ann), part(2, "c", agent="bills", **ann)]
    parts.append(scored(9, 1, owner="ann"))
    sessions = merge_parts(map(with_keyed_owner, parts, "wxyz"))
    assert [(calls(each), each.outcome) for each in sessions] == [(["a", "b"], 1), (["c"], 1)]
    assert {root_key(each) for each in sessions} == {"0a1b2c3d/s"}


@pytest.mark.parametrize(("key", "expected"), [("x", [None, 1]), ("y", [None, None])])
def test_among_users_with_one_session_id_an_outcome_needs_the_same_key(key, expected):
    parts = [part(0, owner="ann", birth="0000000a"), part(1, owner="bo", birth="0000000b")]
    stored = map(with_keyed_owner, [*parts, scored(9, 1, owner="bo")], ["x", "x", key])
    assert [each.outcome for each in merge_parts(stored)] == expected


def test_a_session_stays_whole_when_its_owner_begins_to_be_keyed():
    before, *after = (part(n, f"t{n}", owner="ann", birth="0a1b2c3d") for n in range(2))
    after = [with_keyed_owner(each, "x") for each in [*after, scored(9, 1, owner="ann")]]
    [session] = merge_parts([before, *after])
    assert (calls(session), session.outcome) == (["t0", "t1"], 1)
    assert root_key(session) == root_key(before)
