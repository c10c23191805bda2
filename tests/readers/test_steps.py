"""The sizes of steps and instructions, from every log that shows them."""

import pytest

from smart_router_operator.history.readers import read_history
from tests.readers.exports import FOLDER
from tests.readers.test_traces import WHOLE_LOGS


def said(role, characters, *calls):
    made = [{"id": "c", "function": {"name": name, "arguments": "{}"}} for name in calls]
    return {"role": role, "content": "x" * characters, "tool_calls": made}


SYSTEM = {"role": "system", "content": "Always call get_it first. Then be very kind."}
TALK = [
    *(said("user", 40), said("assistant", 0, "get_it", "put_it")),
    *(said("tool", 400), said("tool", 800), said("assistant", 0, "get_it")),
    *(said("tool", 80), said("assistant", 20), said("user", 8), said("assistant", 12)),
]
STEPS = [[(2, 10, 4), (1, 300, 2), (0, 20, 5)], [(0, 2, 3)]]


def steps(session):
    return [[(s.calls, s.added, s.output) for s in turn.steps] for turn in session.turns]


def rows(talk, **fields):
    places = (place for place, message in enumerate(talk) if message["role"] == "assistant")
    return [{"messages": [SYSTEM, *talk[:at]], "response": talk[at]} | fields for at in places]


def turns(*calls):
    return [{"user": "x", "calls": [{"name": name} for name in each]} for each in calls]


LOGS = {
    "a saved conversation": [{"messages": [SYSTEM, *TALK]}],
    "requests": rows(TALK),
    "the last request alone": rows(TALK)[-1:],
    "requests with a gap": [rows(TALK)[0], *rows(TALK)[2:]],
    "lost replies": [row | {"response": {"error": "?"}} for row in rows(TALK)[:1]] + rows(TALK),
    "turns beside messages": [
        {"id": 1, "turns": turns(["get_it", "put_it", "get_it"], []), "messages": [SYSTEM, *TALK]}
    ],
}


@pytest.mark.parametrize("log", LOGS)
def test_a_log_gives_the_size_of_each_step(saved, log):
    [session] = read_history([saved(*LOGS[log])])
    assert steps(session) == STEPS
    assert (session.instruction.tokens, session.instruction.names) == (11, ["get_it"])


def test_messages_that_disagree_with_the_turns_give_no_steps(saved):
    [session] = read_history([saved({"id": 1, "turns": turns(["other"], []), "messages": TALK})])
    assert (session.needed, steps(session)) == ({"other"}, [[], []])


def test_alike_conversations_keep_their_own_results(saved):
    longer = [*TALK[:2], said("tool", 4000), *TALK[4:]]
    sessions = read_history([saved({"messages": TALK}, {"messages": longer})])
    assert [steps(each)[0][1] for each in sessions] == [(1, 300, 2), (1, 1000, 2)]


RESULT, PICTURE = "x" * 400, {"type": "image", "source": {"data": "x" * 9000}}


@pytest.mark.parametrize(
    "result",
    [
        {"role": "user", "content": [{"type": "tool_result", "content": RESULT}]},
        {"role": "tool", "content": [{"type": "text", "text": RESULT}, PICTURE]},
        {"type": "function_call_output", "call_id": "c", "output": RESULT},
        {"role": "user", "parts": [{"functionResponse": {"response": {"k": RESULT[8:]}}}]},
        {"role": "tool", "parts": [{"type": "tool_call_response", "response": RESULT}]},
    ],
)
def test_a_result_is_measured_in_any_spelling(saved, result):
    [session] = read_history([saved({"messages": [*TALK[:2], result, TALK[-1]]})])
    assert steps(session)[0][1] == (0, 100, 3)


@pytest.mark.parametrize("name", WHOLE_LOGS)
def test_every_exporter_shows_the_steps_and_the_prompt(name):
    for session in read_history([FOLDER / f"{name}.jsonl.gz"]):
        for asking, answering in steps(session):
            assert (asking[0], answering[0], answering[2]) == (1, 0, 2)
            assert 3 <= asking[1] <= 5
            assert 1 <= answering[1] <= 6
        assert session.instruction.tokens >= 2
        assert 100 < session.tool_tokens < 200


def test_adks_stores_show_the_steps(logged, saved):
    [session] = read_history([saved(logged.exports[0].model_dump_json())])
    assert [[calls for calls, _, _ in turn] for turn in steps(session)] == [[1, 0], [1, 0]]
    assert session.api == "adk"
    assert all(all(step[1:]) for turn in steps(session) for step in turn)


def test_a_log_without_results_takes_their_size_from_the_token_counts(logged, place):
    session = read_history([place(logged.rows)])[0]
    assert session.instruction.tokens > 20
    turn = session.turns[0]
    first, second = turn.usage
    assert turn.steps[1].added == second.prompt - first.prompt - first.output > 0
    assert [step.calls for step in turn.steps] == [1, 0]


TOOLS = [{"type": "function", "function": {"name": name, "description": "It."}} for name in "ab"]
TRIMMED = [*TALK[:2], said("tool", 4), *TALK[3:]]


def losses(session):
    return [step.lost_cache for turn in session.turns for step in turn.steps]


@pytest.mark.parametrize(
    ("change", "loss"),
    [
        ({"tools": TOOLS[::-1]}, "tool-order"),
        ({"tools": TOOLS[:1]}, "tools-changed"),
        ({"messages": [SYSTEM | {"content": "It is 9:31."}, *TALK[:-1]]}, "instruction-changed"),
        ({"messages": [SYSTEM, *TRIMMED[:-1]]}, "conversation-changed"),
        ({"messages": [SYSTEM, TALK[-2]]}, "conversation-changed"),
    ],
)
def test_whole_requests_show_what_broke_the_cache(saved, change, loss):
    logged = [row | {"time": 1e9 + at} for at, row in enumerate(rows(TALK, tools=TOOLS))]
    logged[-1] |= change
    [session] = read_history([saved(*(row | {"session_id": "s"} for row in logged))])
    assert losses(session) == [[], [], [], [loss]]


def test_a_first_request_is_compared_with_other_sessions(saved):
    first = rows(TALK)[0]
    sessions = read_history([saved(first | {"tools": TOOLS}, first | {"tools": TOOLS[::-1]})])
    assert list(map(losses, sessions)) == [[[]], [["tool-order"]]]


@pytest.mark.parametrize(
    ("fields", "lost"),
    [
        ({}, ["no-marks"]),
        ({"cache_control": {"type": "ephemeral"}}, []),
        ({"usage": {"input_tokens": 9, "cache_read_input_tokens": 900}}, []),
        ({"model": "gpt-4o"}, []),
    ],
    ids=["unmarked", "marked", "marked by a gateway", "caches unasked"],
)
def test_a_claude_request_shows_whether_it_had_marks(saved, fields, lost):
    row = rows(TALK, tools=TOOLS, model="claude-sonnet-4-5")[0]
    assert losses(read_history([saved(row | fields)])[0]) == [lost]


@pytest.mark.parametrize("name", WHOLE_LOGS)
def test_no_exporter_makes_a_steady_agent_look_as_if_it_broke_its_cache(name):
    sessions = read_history([FOLDER / f"{name}.jsonl.gz"])
    assert [lost for session in sessions for lost in losses(session)] == [[]] * 6
