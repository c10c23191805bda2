"""Logs with a row for each request, and the habits of fine-tuning files."""

import json
import math
import random
import re

import pytest

from smart_router.dialects.sse import write_event
from smart_router_operator.history.readers import read_catalog, read_history
from smart_router_operator.history.readers.history import History
from tests.readers.exports import counted, exported, told
from tests.readers.shop import TOLD


def user(text):
    return {"role": "user", "content": text}


def model(text=None, *calls):
    made = [{"id": "c", "function": {"name": name, "arguments": "{}"}} for name in calls]
    return {"role": "assistant", "content": text, "tool_calls": made}


RESULT = {"role": "tool", "tool_call_id": "c", "content": "done"}


def requests(*turns, window=None, **fields):
    """The rows of one conversation, each of whose turns calls one tool."""
    messages, rows = [], []
    for text, tool in turns:
        for asked, reply in ((user(text), model(None, tool)), (RESULT, model("Done."))):
            messages.append(asked)
            usage = {"prompt_tokens": 100 + len(messages), "completion_tokens": "5"}
            response = {"choices": [{"message": reply}], "usage": usage}
            sent = messages[-window:] if window else list(messages)
            rows.append({"request": {"messages": sent}, "response": response} | fields)
            messages.append(reply)
    return rows


@pytest.mark.parametrize("seed", range(5))
def test_conversations_that_open_alike_are_told_apart_in_any_order(saved, seed, caplog):
    chance = random.Random(seed)
    turns = [("Hi", "greet"), ("yes", "a"), ("yes", "b"), ("Refund it", "refund")]
    talks = [[turns[0], *chance.choices(turns, k=chance.randrange(4))] for _ in range(30)]
    rows = [row for talk in talks for row in requests(*talk)]
    chance.shuffle(rows)
    sessions = read_history([saved(*rows)])
    assert sorted(told(sessions)) == sorted([(t, [c]) for t, c in talk] for talk in talks)
    assert len(counted(sessions)) == len(rows)
    assert f"{len(rows)} logged requests or traces have no session id. They make 30" in caplog.text


def test_a_shortened_history_is_followed_by_its_session_id(saved):
    turns = [(f"Step {n}", f"tool_{n}") for n in range(4)]
    rows = requests(*turns, window=4, session_id="s")
    assert told(read_history([saved(*rows)])) == [[(text, [tool]) for text, tool in turns]]


def test_two_users_never_continue_each_others_conversations(saved):
    first, second = requests(("Hi", "a"))
    assert len(read_history([saved(first | {"user_id": "ann"}, second | {"user_id": "bo"})])) == 2


def test_a_retry_is_no_new_session_and_only_a_last_error_fails_one(saved):
    first, second = requests(("Hi", "a"))
    errors = [row | {"response": {"error": {"code": 429}}} for row in (first, second)]
    rows = [row | {"time": n} for n, row in enumerate([errors[0], first, errors[1], second], 1)]
    [whole], [cut] = read_history([saved(*rows)]), read_history([saved(*rows[:3])])
    assert (told([whole]), whole.failed, cut.failed) == ([[("Hi", ["a"])]], False, True)


def test_turns_from_before_the_log_began_are_marked_as_uncounted(saved, caplog):
    [session] = read_history([saved(*requests(("Hi", "a"), ("More", "b"))[2:])])
    assert [(turn.user, turn.uncounted) for turn in session.turns] == [("Hi", 1), ("More", 0)]
    assert "1 turns have no token counts" in caplog.text


REPLY = {"choices": [{"message": model(None, "a")}]}


@pytest.mark.parametrize(
    "response",
    [{"answer": {"tool": "a"}}, json.dumps(REPLY)[:50], repr(REPLY), "ChatCompletion(id='1')"],
)
def test_a_response_of_an_unknown_shape_is_mentioned(saved, caplog, response):
    read_history([saved({"messages": [user("Hi")], "response": response})])
    assert "Left out 1 responses that have no known shape" in caplog.text


@pytest.mark.parametrize(
    "fields",
    [
        {"llm_result": REPLY, "metadata": {"choices": ["A", "B"]}},
        {"response": {"status_code": 200, "body": json.dumps(REPLY)}},
        {"response": {"function_call": {"name": "a"}}},
        {"response": "On it.", "tool_calls": [{"name": "a"}]},
        {"response": REPLY, "tool_calls": [{"name": "a"}]},
    ],
)
def test_a_replys_call_is_read_once_wherever_the_row_keeps_it(saved, fields):
    assert told(read_history([saved({"messages": [user("Hi")]} | fields)])) == [[("Hi", ["a"])]]


def test_a_result_whose_call_cannot_be_read_is_mentioned(saved, caplog):
    read_history([saved([user("Hi"), model("[Weather API(city='Oslo')]"), RESULT, model("Rain")])])
    assert "Left out 1 tool calls" in caplog.text


def test_only_adks_own_words_for_context_are_not_the_users(saved):
    opening = "For context: I bought it in May."
    relayed = [
        "For context:\n[billing] said: Hi",
        "For context: below is a transcript of what another agent did, quoted between",
    ]
    messages = [user(opening), *map(user, relayed), model(None, "a")]
    assert told(read_history([saved(messages)])) == [[(opening, ["a"])]]


def test_a_rows_duration_is_not_its_time_and_its_outcome_may_be_text(saved):
    row = {"messages": [user("Hi")], "timestamp": "2026-01-31", "time": 1.5, "outcome": "0.5"}
    [session] = read_history([saved(row)])
    assert (session.time.year, session.outcome) == (2026, 0.5)


def test_overlapping_exports_leave_each_outcome_with_its_own_session(saved, caplog):
    rows = [{"session_id": f"s{n}", "messages": [user(f"Hi {n}")]} for n in range(40)]
    scored = [row | {"outcome": 1} for row in rows[:20]]
    earlier, later = saved(*rows[:20], name="monday"), saved(*scored, *rows[20:], name="tuesday")
    assert [each.outcome for each in read_history([earlier, later])] == [1] * 20 + [None] * 20
    assert "outcomes" not in caplog.text


@pytest.mark.parametrize("indent", [None, 2])
@pytest.mark.parametrize("session", [{"messages": [user("Hi")]}, {"turns": [{"user": "Hi"}]}])
def test_nan_is_a_missing_value_as_pandas_means_it(saved, session, indent):
    row = {"id": "s", "time": math.nan, "outcome": math.nan} | session
    [read] = read_history([saved(json.dumps(row, indent=indent))])
    assert (read.opening, read.time, read.outcome) == ("Hi", None, None)


CHUNK = {"index": 0, "delta": {"tool_calls": [{"index": 0, "function": {"name": "a"}}]}}
APIS = {
    "Messages": (
        {
            "system": "Be brief.",
            "messages": [user("Hi")],
            "tools": [{"name": "a", "input_schema": {}}],
        },
        {
            "role": "assistant",
            "content": [{"type": "tool_use", "name": "a", "input": {}}],
            "usage": {"input_tokens": 40, "cache_read_input_tokens": 60, "output_tokens": 5},
        },
    ),
    "Responses": (
        {"model": "gpt-5", "input": "Hi", "tools": [{"type": "function", "name": "a"}]},
        {
            "output": [{"type": "reasoning"}, {"type": "function_call", "name": "a"}],
            "usage": {
                "input_tokens": 100,
                "input_tokens_details": {"cached_tokens": 60},
                "output_tokens": 5,
            },
        },
    ),
    "Gemini": (
        {
            "contents": [{"parts": [{"text": "Hi"}]}],
            "tools": [{"functionDeclarations": [{"name": "a"}]}],
        },
        {
            "candidates": [{"content": {"parts": [{"functionCall": {"name": "a"}}]}}],
            "usageMetadata": {
                "promptTokenCount": 100,
                "cachedContentTokenCount": 60,
                "candidatesTokenCount": 5,
            },
        },
    ),
    "a stream of Chat Completions": (
        {"messages": [user("Hi")], "functions": [{"name": "a"}]},
        [
            {"choices": [CHUNK]},
            {
                "choices": [],
                "usage": {
                    "prompt_tokens": 100,
                    "prompt_tokens_details": {"cached_tokens": 60},
                    "completion_tokens": 5,
                },
            },
        ],
    ),
}


STREAMS = {
    "Chat Completions": APIS["a stream of Chat Completions"][1],
    "Messages": [
        {"type": "message_start", "message": APIS["Messages"][1] | {"content": []}},
        {
            "type": "content_block_start",
            "index": 0,
            "content_block": APIS["Messages"][1]["content"][0],
        },
    ],
    "Responses": [{"type": "response.completed", "response": APIS["Responses"][1]}],
    "Gemini": [APIS["Gemini"][1]],
}


@pytest.mark.parametrize("events", STREAMS.values(), ids=STREAMS)
def test_a_stream_is_read_as_a_list_or_as_it_was_sent(saved, events):
    for response in (events, b"".join(map(write_event, events)).decode().rstrip()):
        sessions = read_history([saved({"messages": [user("Hi")], "response": response})])
        assert (told(sessions), counted(sessions)) == ([[("Hi", ["a"])]], [(100, 60, 5, 0)])


@pytest.mark.parametrize("write", [json.dumps, lambda body: body], ids=["as text", "as JSON"])
@pytest.mark.parametrize("bodies", APIS.values(), ids=APIS)
def test_each_apis_bodies_give_calls_counts_and_tools(saved, bodies, write):
    path = saved({"request": write(bodies[0]), "response": write(bodies[1])})
    sessions = read_history([path])
    assert (told(sessions), counted(sessions)) == ([[("Hi", ["a"])]], [(100, 60, 5, 0)])
    assert [tool.name for tool in read_catalog(path)] == ["a"]


def test_a_stored_conversation_is_followed_by_its_replies_ids(saved):
    inputs = ["Hi", [{"type": "function_call_output", "output": "done"}], "More"]
    outputs = [{"type": "function_call", "name": "a"}, model("Done."), model("Done.")]
    rows = [
        {
            "request": {
                "model": "m",
                "input": asked,
                "previous_response_id": n and f"resp_{n - 1}",
            },
            "response": {"id": f"resp_{n}", "output": [said]},
        }
        for n, (asked, said) in enumerate(zip(inputs, outputs, strict=True))
    ]
    assert told(read_history([saved(*rows)])) == [[("Hi", ["a"]), ("More", [])]]


def test_litellms_spend_logs_are_read_and_its_made_up_session_ids_split_nothing(saved, caplog):
    rows = [
        {key: each[key] for key in ("call_type", "startTime", "model", "response")}
        | {"request_id": each["id"], "session_id": each["trace_id"], "messages": "{}"}
        | {"proxy_server_request": {"messages": each["messages"], **each["model_parameters"]}}
        for each in exported("litellm")
    ]
    path = saved({"data": [*rows, {"call_type": "aembedding", "request_id": "e"}]})
    assert (told(read_history([path])), len(read_catalog(path))) == (TOLD, 3)
    assert "Left out 1 requests that are no conversation" in caplog.text


def shared(*pairs):
    return {"conversations": [{"from": role, "value": text} for role, text in pairs]}


CALL = '{"name": "a", "arguments": {}}'
FINE_TUNING = {
    "ShareGPT": shared(
        ("human", "Hi"), ("function_call", CALL), ("observation", "1"), ("gpt", "Ok")
    ),
    "Hermes": shared(
        ("system", "Write <tool_call>{}</tool_call>"),
        ("human", "Hi"),
        ("gpt", f"<tool_call>\n{CALL}\n</tool_call>"),
        ("human", "<tool_response>1</tool_response>"),
    ),
    "Glaive": shared(
        ("human", "Hi"), ("gpt", """<functioncall> {"name": "a", "arguments": '{}'}""")
    ),
    "Mistral": [user("Hi"), model(f"[TOOL_CALLS] [{CALL}]")],
    "a list in a tag": [user("Hi"), model(f"<TOOLCALL>[{CALL}]</TOOLCALL>")],
    "a prompt and its completion": {"prompt": [user("Hi")], "completion": [model(None, "a")]},
    "smolagents": [user("Hi"), {"role": "tool-call", "content": "Calling tools: [{'name': 'a'}]"}],
    "a role for calls": {"messages": [user("Hi"), {"role": "tool_call", "content": CALL}]},
    "typed values": {
        "messages": [
            user([{"type": "text", "value": "Hi"}]),
            {"role": "assistant", "content": [{"type": "tool_call", "value": CALL}]},
        ]
    },
    "messages as text": {"messages": json.dumps([user("Hi"), model(None, "a")])},
    "preferences": {"input": {"messages": [user("Hi")]}, "preferred_output": [model(None, "a")]},
    "a batch": {"custom_id": "1", "body": {"messages": [user("Hi"), model(None, "a")]}},
    "Gemini": {
        "contents": [
            {"role": "user", "parts": [{"text": "Hi"}]},
            {"role": "model", "parts": [{"functionCall": {"name": "a"}}]},
            {"role": "user", "parts": [{"functionResponse": {"name": "a"}}]},
        ]
    },
    "Bedrock": {
        "messages": [
            user([{"text": "Hi"}]),
            {"role": "assistant", "content": [{"toolUse": {"name": "a", "input": {}}}]},
            user([{"toolResult": {}}]),
        ]
    },
    "LangChain": [
        {"type": "human", "data": {"content": "Hi"}},
        {"type": "ai", "data": {"content": "", "tool_calls": [{"name": "a", "args": {}}]}},
    ],
}


@pytest.mark.parametrize("example", FINE_TUNING.values(), ids=FINE_TUNING)
def test_fine_tuning_files_are_read(saved, example):
    assert told(read_history([saved(example, example)]))[0] == [("Hi", ["a"])]


def test_tools_that_every_example_repeats_make_one_catalogue(saved):
    tools = [{"type": "function", "function": {"name": name, "description": "."}} for name in "ab"]
    rows = [
        {"messages": [user("Hi")], "tools": listed} for listed in (tools, json.dumps(tools[:1]))
    ]
    assert [tool.name for tool in read_catalog(saved(*rows))] == ["a", "b"]


def test_an_agent_that_is_not_adks_keeps_tools_with_adks_names(saved):
    assert read_history([saved([user("Hi"), model(None, "load_memory")])])[0].needed == {
        "load_memory"
    }


def _text(words):
    return {"type": "text", "text": words}


_RAN = {"toolCallId": "c", "state": "output-available", "input": {"id": 7}, "output": "ok"}
_INVOKED = {"toolCallId": "c", "state": "result", "toolName": "refund", "args": {"id": 7}}
_INVOCATION = {"type": "tool-invocation", "toolInvocation": _INVOKED}


@pytest.mark.parametrize(
    ("reply", "name"),
    [
        (
            {"parts": [{"type": "step-start"}, _RAN | {"type": "tool-refund"}, _text("Ok")]},
            "refund",
        ),
        ({"parts": [_RAN | {"type": "tool-call"}]}, "call"),
        ({"parts": [_RAN | {"type": "dynamic-tool", "toolName": "refund"}]}, "refund"),
        ({"parts": [_INVOCATION]}, "refund"),
        ({"content": "Ok", "parts": [_INVOCATION, _text("Ok")]}, "refund"),
        ({"content": "Ok", "parts": [_INVOCATION], "toolInvocations": [_INVOKED]}, "refund"),
        ({"content": "Ok", "toolInvocations": [_INVOKED]}, "refund"),
    ],
)
def test_calls_in_the_ai_sdks_ui_messages_are_read(reply, name, saved):
    messages = [{"role": "user", "parts": [_text("Refund it")]}, {"role": "assistant"} | reply]
    [session] = read_history([saved({"messages": messages})])
    [turn] = session.turns
    assert (turn.user, [(c.name, c.args) for c in turn.calls]) == ("Refund it", [(name, {"id": 7})])


@pytest.mark.parametrize("continues", [True, False])
def test_rows_that_share_an_id_are_reported_unless_one_continues_the_other(
    continues, saved, caplog
):
    first = [user("Hi"), model(None, "greet"), RESULT, model("Hello.")]
    second = [*first * continues, user("Refund it"), model(None, "refund")]
    sessions = read_history(
        [saved({"id": "1", "messages": first}, {"id": "1", "messages": second})]
    )
    assert told(sessions) == [[("Hi", ["greet"]), ("Refund it", ["refund"])]]
    assert ("1 ids are on several rows" in caplog.text) != continues


@pytest.mark.parametrize(
    "texts", [["My PIN is {}"], ["Hello", "{}"], ["I am patient {}"]], ids=["key", "later", "own"]
)
def test_a_made_up_id_tells_nothing_that_push_leaves_out(saved, texts):
    def id_with(secret):
        history = History()
        said = [{"role": "user", "content": text.format(secret)} for text in texts]
        history.read(saved({"messages": said}))
        return history.sessions(patterns=[re.compile(r"patient \d+")])[0].id

    assert id_with(1234) == id_with(9876)
