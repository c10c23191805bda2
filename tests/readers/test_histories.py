import gzip
import json
from datetime import UTC, datetime

import pytest

from smart_router.errors import InputError
from smart_router.limits import MAX_HISTORY_LINE_BYTES
from smart_router.session.key import owner_of
from smart_router_operator.history.readers import read_history
from tests.readers.habits import HABITS
from tests.support.cli import run

TIME = datetime(2026, 1, 31, 9, 30, tzinfo=UTC)
OPENING = "Where is order 注文\u2028 7?"
CALL = {"name": "get_order", "args": {"id": 7}}
TURNS = [(OPENING, [("get_order", {"id": 7})]), ("Thanks", [])]


def ours(name, time):
    turns = [{"user": OPENING, "calls": [CALL]}, {"user": "Thanks", "calls": []}]
    return [{"id": name, "time": time, "turns": turns}]


def openai(name, time):
    function = {"name": "get_order", "arguments": '{"id": 7}'}
    messages = [
        {"role": "system", "content": "Be brief."},
        {"role": "user", "content": OPENING},
        {"role": "assistant", "content": None, "tool_calls": [{"id": "c", "function": function}]},
        {"role": "tool", "tool_call_id": "c", "content": "{}"},
        {"role": "assistant", "content": "On its way.", "tool_calls": None},
        {"role": "user", "content": [{"type": "image_url"}, {"type": "text", "text": "Thanks"}]},
    ]
    return [{"id": name, "created": time, "messages": messages}]


def adk(name, time):
    steps = [
        ("user", {"text": OPENING}),
        ("shop", {"functionCall": CALL}),
        ("shop", {"functionResponse": {"name": "get_order", "response": {}}}),
        ("user", {"text": "Thanks"}),
        ("shop", {"text": "Bye"}),
    ]
    events = [
        {"author": author, "timestamp": time, "content": {"parts": [part]}}
        for author, part in steps
    ]
    return [{"id": name, "appName": "app", "events": events}]


def analytics(name, time):
    row = {"session_id": name, "agent": "shop", "attributes": {"cache_type": "none"}}
    steps = [
        (time, "USER_MESSAGE_RECEIVED", {"text_summary": OPENING}),
        (time, "TOOL_STARTING", {"tool": "get_order", "args": {"id": 7}}),
        ("2026-02-01 00:00:00 UTC", "USER_MESSAGE_RECEIVED", {"text_summary": "Thanks"}),
        ("2026-02-01 00:00:01 UTC", "LLM_RESPONSE", {}),
    ]
    return [row | {"timestamp": at, "event_type": kind, "content": c} for at, kind, c in steps]


each_format = pytest.mark.parametrize("records", [ours, openai, adk, analytics])


def told(path):
    return [
        (s.id, s.time, [(t.user, [(c.name, c.args) for c in t.calls]) for t in s.turns])
        for s in read_history([path])
    ]


@each_format
@pytest.mark.parametrize("habit", HABITS.values(), ids=HABITS)
def test_every_format_however_saved_gives_the_same_sessions(tmp_path, records, habit):
    both = records("a", TIME.isoformat()) + records("b", TIME.isoformat())
    layouts = [
        "".join(json.dumps(each, ensure_ascii=False) + "\n" for each in both),
        "".join(json.dumps(each, indent=2) + "\n" for each in both),
        json.dumps(both),
        json.dumps({"sessions": both}, indent=2),
    ]
    for text in layouts:
        (tmp_path / "history").write_bytes(habit(text))
        assert told(tmp_path / "history") == [("a", TIME, TURNS), ("b", TIME, TURNS)]


@each_format
def test_extra_keys_and_numeric_ids_change_nothing(saved, records):
    def padded(value, key=None):
        if isinstance(value, list):
            return [padded(each) for each in value]
        if not isinstance(value, dict) or key == "args":
            return value
        return {"note": {"by": "x"}, "score": None} | {k: padded(v, k) for k, v in value.items()}

    assert told(saved(*padded(records(7, TIME.timestamp())))) == [("7", TIME, TURNS)]


@each_format
def test_the_usual_spellings_of_a_time_agree(saved, records):
    seconds = int(TIME.timestamp())
    for time in [
        *("2026-01-31T09:30:00Z", "2026-01-31t09:30:00z", "2026-01-31T09:30:00.000000000Z"),
        *("2026-01-31T10:30:00+01:00", "2026-01-31 04:30:00 -0500", "2026-01-31 09:30:00+00"),
        *("2026-01-31 09:30:00 UTC", "2026-01-31 09:30", "2026/01/31 09:30:00"),
        *("2026-01-31 09:30:00,000", "2026-01-31T10:30+01:00[Europe/Paris]"),
        *("2026-01-31 09:30:00 +0000 UTC", "2026-1-31 9:30:00"),
        *("20260131T093000Z", "20260131093000", "202601310930", "Sat, 31 Jan 2026 09:30:00 GMT"),
        *(seconds, float(seconds), str(seconds), "1.7698518E9"),
        *(seconds * 10**3, seconds * 10**6, seconds * 10**9),
    ]:
        assert told(saved(*records("a", time))) == [("a", TIME, TURNS)], time


@pytest.mark.parametrize("time", ["01/02/2026", "31 Jan 2026 09:30 PM", "2026-01-31 09:30 IST"])
def test_a_time_that_could_be_misread_is_refused(saved, time):
    with pytest.raises(InputError, match=r"file\.json:2: the time .* is unclear: write it as"):
        read_history([saved(*ours("a", None), *ours("b", time))])


@each_format
@pytest.mark.parametrize("number", [1, 3])
def test_a_broken_line_is_named_by_file_and_number(saved, records, number):
    lines = [json.dumps(each) + "\n" for name in "abc" for each in records(name, 1)]
    lines[number - 1] = lines[number - 1][:30] + "\n"
    path = saved("\n", *lines, name="broken.jsonl")
    result = run("readiness", "--catalog", saved([{"name": "a"}]), "--history", path)
    assert (result.code, result.out) == (2, "")
    assert result.err.startswith(f"error: {path}:{number + 1}: not JSON")


@pytest.mark.parametrize(
    ("record", "words"),
    [
        ({"turns": []}, "id: Field required"),
        ({"id": "a", "turns": [{"calls": [{"args": {}}]}]}, "turns.0.calls.0.name: Field required"),
        ({"id": "a", "turns": [{"text": "hi"}]}, "a turn has none of the keys"),
        ({"id": "a", "turns": [{"usage": [{"prompt": -1}]}]}, "turns.0.usage.0.prompt"),
        ({"id": "a", "turns": [], "arm": "test"}, "arm: Input should be"),
        ({"historyFormat": 2, "id": "a", "turns": []}, "history format 2 is newer"),
        ({"messages": [{"speaker": "A"}]}, "message 1: its `role` must be user"),
        ({"messages": [{"role": "user", "words": "Hi"}]}, "it has no `content`"),
        ({"id": "a", "events": [{"kind": "click"}]}, "event 1: it has no `author`"),
        ({"name": "get_order"}, "not a session"),
    ],
)
def test_a_line_that_is_no_session_is_explained(saved, record, words):
    with pytest.raises(InputError, match=r"file\.json:2: ") as refused:
        read_history([saved(*ours("a", None), record)])
    assert words in str(refused.value)


@pytest.mark.parametrize(
    ("data", "words"),
    [
        (json.dumps(ours("a", None)).encode("utf-16"), "h: not UTF-8 text"),
        (gzip.compress(json.dumps(ours("a", None)).encode())[:-9], "h: the gzip data is damaged"),
        (gzip.compress(b"x" * (MAX_HISTORY_LINE_BYTES + 1), 1), "h:1: not JSON"),
    ],
    ids=["UTF-16", "cut short", "large"],
)
def test_bytes_that_cannot_be_read_are_explained(tmp_path, data, words):
    (tmp_path / "h").write_bytes(data)
    with pytest.raises(InputError, match=words):
        read_history([tmp_path / "h"])


def test_files_joined_with_cat_keep_their_byte_order_marks(saved):
    lines = ["\ufeff" + json.dumps(ours(name, None)[0]) + "\n" for name in "ab"]
    assert [each.id for each in read_history([saved(*lines)])] == ["a", "b"]


def test_half_an_emoji_does_not_spoil_a_session(saved):
    [session] = read_history([saved({"id": "a", "turns": [{"user": "Hi \ud83d"}]})])
    assert session.opening == "Hi ?"


def test_conversations_without_ids_keep_theirs_wherever_they_stand(saved):
    [one], other = openai(None, None), [{"role": "user", "content": "Hello"}]
    first = [each.id for each in read_history([saved(one, one, other)])]
    again = [each.id for each in read_history([saved(other, one, one)])]
    assert len(set(first)) == 3
    assert again == [first[2], *first[:2]]


def test_a_conversation_logged_at_each_request_counts_once(saved):
    [whole] = openai("a", TIME.isoformat())
    requests = [whole | {"messages": whole["messages"][:count]} for count in (2, 4, 6)]
    assert told(saved(*requests)) == told(saved(*requests[::-1])) == [("a", TIME, TURNS)]


@pytest.mark.parametrize("key", ["session_id", "conversation_id"])
def test_a_requests_own_id_does_not_split_its_conversation(saved, key):
    [whole] = openai("a", TIME.isoformat())
    requests = [
        whole | {"id": f"chatcmpl-{count}", key: "a", "messages": whole["messages"][:count]}
        for count in (2, 4, 6)
    ]
    assert told(saved(*requests)) == [("a", TIME, TURNS)]


def test_two_users_adk_sessions_of_one_name_stay_apart(saved):
    [session] = adk("main", TIME.isoformat())
    found = told(saved(*(session | {"userId": user} for user in ("ann", "bo", "ann", "bo"))))
    assert [turns for _, _, turns in found] == [TURNS, TURNS]
    assert found[0][0] == "main"


@pytest.mark.parametrize("role", ["User", "human"])
def test_other_spellings_of_the_user_count(saved, role):
    [record] = openai("a", None)
    record["messages"][1]["role"] = role
    assert told(saved(record)) == [("a", None, TURNS)]


def test_an_empty_file_among_others_draws_a_warning(saved, caplog):
    assert len(read_history([saved(*ours("a", None)), saved("\n", name="failed.jsonl")])) == 1
    assert "failed.jsonl is empty" in caplog.text


def test_a_conversations_other_keys_are_not_taken_for_ours(saved):
    others = {"agent": {"version": 2}, "ended": True, "arm": "B", "failed": "no"}
    assert told(saved(openai("a", None)[0] | others)) == [("a", None, TURNS)]


@pytest.mark.parametrize(
    ("message", "args"),
    [
        ({"function_call": {"name": "f", "arguments": '{"a": 1}'}}, {"a": 1}),
        ({"type": "function_call", "name": "f", "arguments": '{"a": 1}'}, {"a": 1}),
        ({"content": [{"type": "tool_use", "name": "f", "input": {"a": 1}}]}, {"a": 1}),
        ({"tool_calls": [{"function": {"name": "f", "arguments": '{"a": '}}]}, {}),
    ],
    ids=["legacy", "Responses", "content blocks", "arguments cut short"],
)
def test_other_spellings_of_a_call_count(saved, message, args):
    messages = [{"role": "user", "content": "Hi"}, {"role": "assistant"} | message]
    assert told(saved({"id": "a", "messages": messages})) == [("a", None, [("Hi", [("f", args)])])]


def test_a_folder_is_read_whole_but_for_hidden_and_other_files(saved, tmp_path):
    saved(*ours("a", None), name="logs/1.jsonl")
    saved(*openai("b", None), name="logs/more/2.JSON")
    saved(*ours("hidden", None), name="logs/..data/1.jsonl")
    saved("notes", name="logs/README.md")
    assert [each.id for each in read_history([tmp_path / "logs"] * 2)] == ["a", "b"]


@pytest.mark.parametrize(
    ("name", "words"),
    [("none.jsonl", "No such file"), (".", "the folder holds no .json"), ("s3://a", "give a file")],
)
def test_a_place_with_no_history_is_named(tmp_path, monkeypatch, name, words):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(InputError, match=f"{name}: {words}"):
        read_history([name])


@pytest.mark.parametrize(
    ("data", "words"),
    [
        (b"id,input,output\r\n1,Hi,Hello\r\n", "not JSON: .* Export the data as JSON"),
        (b"PAR1\x15\x04\xff", "not UTF-8 text. Export the data as JSON"),
        (b"<!DOCTYPE html>", "not JSON: .* Export the data as JSON"),
        (b'{"tools": []}', "a catalogue; give it as --catalog"),
        (b'{"error": {"message": "Unauthorized"}}', "a server's error: Unauthorized"),
        (b'{"data": null, "errors": [{"msg": "trace not found"}]}', "trace not found"),
    ],
)
def test_a_file_of_another_kind_is_refused_with_what_it_is(tmp_path, data, words):
    (tmp_path / "h").write_bytes(data)
    with pytest.raises(InputError, match=words):
        read_history([tmp_path / "h"])


@pytest.mark.parametrize("key", ["userId", "user_id", "owner"])
def test_a_users_id_is_hashed_and_keeps_sessions_apart(saved, key):
    sessions = read_history([saved(*(ours("a", None)[0] | {key: user} for user in ("ann", "bo")))])
    assert [each.owner for each in sessions] == [owner_of("ann"), owner_of("bo")]


def test_a_late_outcome_reaches_a_session_of_any_format(saved, caplog):
    late = [{"id": name, "outcome": 0.5} for name in "ax"] + [{"id": "b", "outcome": "0.5"}]
    path = saved(*late, *adk("a", 1), *openai("b", 1), ours("c", 1)[0] | {"outcome": "resolved"})
    assert {s.id: s.outcome for s in read_history([path])} == {"a": 0.5, "b": 0.5, "c": None}
    assert "Left out 1 outcomes whose session is not in the history" in caplog.text
    assert "Left out 1 outcomes that are not numbers" in caplog.text


def test_half_an_emoji_in_json_inside_json_is_cleaned_too(saved):
    request = json.dumps({"messages": [{"role": "user", "content": "Hi \ud83d"}]})
    assert read_history([saved({"request": request})])[0].opening == "Hi ?"


def test_records_that_make_no_session_are_counted(saved, caplog):
    unanswered = {"id": "s", "events": [{"author": "user", "content": {"parts": [{"text": "Hi"}]}}]}
    row = {"event_type": "USER_MESSAGE_RECEIVED", "timestamp": "2026-01-31"}
    assert read_history([saved(unanswered, row)]) == []
    assert caplog.messages == [
        "Left out 1 sessions that have no events of an agent.",
        "Left out 1 rows that have no session_id.",
    ]


def test_users_with_one_session_id_get_their_own_openings_from_a_log(saved):
    times = {"cy": "2026-01-30T08:00:00Z", "bo": "2026-01-31T10:00:00Z", "ann": TIME.isoformat()}
    recorded = [
        {"id": "1", "time": times[user], "part": user, "birth": user, "keyedOwner": f"k-{user}"}
        | {"turns": [{"user": ""}]}
        for user in ("ann", "bo")
    ]
    logged = [openai("1", time)[0] | {"user": user} for user, time in times.items()]
    for each in logged:
        each["messages"][1]["content"] = f"I am {each['user']}"
    sessions = read_history([saved(*recorded, *logged)])
    found = {each.birth: each.opening for each in sessions}
    assert found == {"ann": "I am ann", "bo": "I am bo", "": "I am cy"}
