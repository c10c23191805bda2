"""OpenTelemetry, Langfuse and LangSmith, from what their real exporters wrote."""

import json
import random

import pytest
from pydantic.alias_generators import to_snake

from smart_router.errors import InputError
from smart_router.session.key import owner_of
from smart_router.storage.store import Keys
from smart_router_operator.api.orders import HistorySource, Mounted
from smart_router_operator.history.readers import read_catalog, read_history
from smart_router_operator.history.sources import load_history, logged_catalogs
from tests.readers.exports import (
    FOLDER,
    as_jaeger,
    as_langfuse,
    as_otlp,
    counted,
    exported,
    spans_of,
    through_langfuse,
    told,
)
from tests.readers.shop import CACHED, OUTPUT, PROMPT, THOUGHTS, TOLD

COUNTS = [(PROMPT + call, CACHED, OUTPUT, THOUGHTS) for call in range(1, 7)]
WHOLE_LOGS = [
    *("otlp-adk-genai", "otlp-adk-legacy", "otlp-adk-openinference", "otlp-pydantic-ai"),
    *("otlp-openai-openinference", "otlp-openai-openllmetry", "otlp-langgraph-openinference"),
    *("otlp-langgraph-langfuse", "langsmith", "litellm", "otlp-litellm", "otlp-openai-agents"),
    *("otlp-langgraph-twice", "otlp-langgraph-two-vendors", "otlp-ai-sdk-6"),
]


def assert_whole(*paths):
    sessions = sorted(read_history(paths), key=lambda each: each.time)
    assert (told(sessions), counted(sessions)) == (TOLD, COUNTS)
    assert not any(each.failed or each.cancelled for each in sessions)
    return sessions


@pytest.mark.parametrize("name", WHOLE_LOGS)
def test_every_exporter_gives_the_same_history_and_catalogue(name):
    path = FOLDER / f"{name}.jsonl.gz"
    sessions = assert_whole(path, path)
    assert sessions[0].turns[0].calls[0].args == {"order_id": "7"}
    assert sessions[0].turns[0].usage[0].model in ("gemini-3.5-flash", "gpt-4o-2024-08-06")
    tools = {tool.name: tool for tool in read_catalog(path)}
    assert list(tools) == ["cancel_order", "get_order", "get_weather"]
    assert tools["get_order"].description == "Looks up an order."
    assert tools["get_order"].parameters["required"] == ["order_id"]


def test_the_ai_sdks_newer_spans_count_thoughts_as_output():
    sessions = read_history([FOLDER / "otlp-ai-sdk-7.jsonl.gz"])
    assert told(sessions) == TOLD
    assert counted(sessions) == [(prompt, CACHED, OUTPUT + THOUGHTS, 0) for prompt, *_ in COUNTS]


def test_claude_codes_tools_have_the_names_that_the_model_knows():
    path = FOLDER / "otlp-claude-code.jsonl.gz"
    sessions = read_history([path])
    named = [[(text, [f"mcp__shop__{name}"]) for text, [name] in turns] for turns in TOLD]
    assert told(sessions) == named
    assert counted(sessions) == [(prompt, CACHED, OUTPUT, 0) for prompt, *_ in COUNTS]
    assert {tool.name for tool in read_catalog(path)} == sessions[0].needed | sessions[1].needed


@pytest.mark.parametrize(
    ("name", "inputs", "outputs"),
    [
        (
            "otlp-pydantic-ai",
            ("pydantic_ai.all_messages", "gen_ai.input.messages", "gen_ai.tool.definitions"),
            ("final_result", "gen_ai.output.messages"),
        ),
        (
            "otlp-ai-sdk-6",
            ("ai.prompt.messages", "ai.prompt", "ai.toolCall.args"),
            ("ai.response.text", "ai.toolCall.result", "ai.response.toolCalls"),
        ),
    ],
)
def test_a_frameworks_spans_are_read_from_langfuse_too(saved, name, inputs, outputs):
    path = saved(*through_langfuse(spans_of(name), inputs, outputs))
    assert_whole(path)
    assert len(read_catalog(path)) == 3


def test_an_ai_sdk_tool_is_named_by_its_span_if_the_reply_is_missing(saved):
    traces = through_langfuse(spans_of("otlp-ai-sdk-6"), ["ai.prompt.messages"], [])
    for observation in (each for trace in traces for each in trace["observations"]):
        observation["metadata"] = observation["metadata"].replace("ai.response.toolCalls", "lost")
        if "tool-result" in (observation["input"] or ""):
            observation["input"] = None
    assert told(read_history([saved(*traces)])) == TOLD


def test_alike_calls_of_one_instrumentor_or_of_two_models_are_not_twins(saved):
    calls = [chat("chat", "", 0, "Hi", trace=trace) for trace in "tu"]
    calls += [chat(name, "", 9, "Hi", trace=name, **{"llm.model_name": name}) for name in "ab"]
    assert len(read_history([saved(as_otlp(calls))])) == 4


def test_a_tracer_that_logs_no_tools_still_gives_a_history():
    path = FOLDER / "otlp-openai-genai.jsonl.gz"
    assert told(read_history([path])) == TOLD
    with pytest.raises(InputError, match="tools were not logged"):
        read_catalog(path)


def test_without_content_the_calls_are_read_and_the_lack_is_said(caplog):
    path = FOLDER / "otlp-adk.jsonl.gz"
    sessions = read_history([path])
    assert told(sessions) == [[("", calls) for _, calls in turns] for turns in TOLD]
    assert (counted(sessions), len(read_catalog(path))) == (COUNTS, 3)
    assert "2 logged sessions have no opening message" in caplog.text
    assert "lacks the parameters of 3 tools" in caplog.text


@pytest.mark.parametrize(
    "export",
    [
        as_jaeger,
        lambda spans: {"batches": as_otlp(spans)["resourceSpans"]},
        lambda spans: {"trace": as_otlp(spans), "metrics": {}},
    ],
    ids=["Jaeger", "Tempo", "Tempo v2"],
)
def test_a_servers_export_of_shuffled_spans_gives_the_same(saved, export):
    spans = spans_of("otlp-adk-legacy")
    random.Random(0).shuffle(spans)
    assert_whole(saved(export(spans[::2]), name="a"), saved(export(spans[1::2]), name="b"))


def test_langfuses_exports_agree(saved):
    traces = as_langfuse(spans_of("otlp-langgraph-langfuse"))
    from_ui = [{"trace": each | {"observations": None}} | each for each in traces]
    rows = [row for each in traces for row in each["observations"]]
    rows += [each | {"observations": None, "project_id": "p", "input": None} for each in traces]
    in_bucket = [
        {to_snake(key): v for key, v in row.items() if key != "observations"} for row in rows
    ]
    for records in (traces, [{"data": traces, "meta": {}}], from_ui, in_bucket):
        sessions = assert_whole(saved(*records))
        assert (sessions[0].id, sessions[0].owner) == ("first", owner_of("ann"))


def test_two_users_traces_of_one_session_id_stay_apart(saved):
    traces = as_langfuse(spans_of("otlp-langgraph-langfuse"))
    traces[2] |= {"sessionId": "first", "userId": "bo"}
    assert {each.id for each in assert_whole(saved(*traces))} == {"first"}


def test_langsmiths_runs_may_be_nested_and_their_project_is_no_session(saved):
    runs = {
        run["id"]: run | {"session_id": "project", "child_runs": []}
        for run in exported("langsmith")
    }
    for run in runs.values():
        if run["parent_run_id"]:
            runs[run["parent_run_id"]]["child_runs"].append(run)
    sessions = assert_whole(saved([run for run in runs.values() if not run["parent_run_id"]]))
    assert [each.id for each in sessions] == ["first", "second"]


def test_roots_alone_give_the_calls_that_their_output_shows(saved, caplog):
    roots = [run for run in exported("langsmith") if not run["parent_run_id"]]
    assert told(read_history([saved(*roots)])) == TOLD
    assert "3 traces have no model call" in caplog.text


def test_a_run_that_failed_or_never_ended_is_marked_unless_it_is_still_going(saved):
    runs = exported("langsmith")
    first, _, last = (run for run in runs if not run["parent_run_id"])
    first["error"], last["end_time"] = "ValueError", None

    def marks():
        return [(each.failed, each.cancelled) for each in read_history([saved(*runs)])][:2]

    assert marks() == [(True, False), (False, False)]
    model = next(run for run in runs if run["run_type"] == "llm")
    runs.append(model | {"id": "x", "trace_id": "x", "extra": {}, "start_time": "2099-01-01"})
    assert marks() == [(True, False), (False, True)]


def span(name, parent="", second=0, trace="t", **attributes):
    pairs = [
        {"key": key, "value": {"stringValue": v if isinstance(v, str) else json.dumps(v)}}
        for key, v in attributes.items()
    ]
    ids = {"traceId": trace, "spanId": name, "parentSpanId": parent}
    return ids | {"name": name, "startTimeUnixNano": 1769851800 + second, "attributes": pairs}


def chat(name, parent, second, text, calls=(), tools=("a", "b"), **more):
    parts = [{"type": "tool_call", "name": call} for call in calls]
    attributes = {
        "gen_ai.operation.name": "chat",
        "gen_ai.input.messages": [{"role": "user", "parts": [{"type": "text", "content": text}]}],
        "gen_ai.output.messages": [{"role": "assistant", "parts": parts}],
        "gen_ai.tool.definitions": [{"name": tool} for tool in tools],
        "gen_ai.usage.input_tokens": 100,
    }
    return span(name, parent, second, **attributes | more)


def test_guardrails_tools_own_calls_and_other_traffic_are_left_out_and_counted(saved, caplog):
    spans = [
        span("root"),
        chat("guard", "root", 1, "Is this safe?", tools=()),
        chat("main", "root", 2, "Do it", ["a"]),
        span("execute_tool a", "root", 3),
        chat("inside", "execute_tool a", 4, "Summarise", tools=()),
        span("GET /healthz", trace="other"),
    ]
    assert told(read_history([saved(as_otlp(spans))])) == [[("Do it", ["a"])]]
    assert [message.split(" that")[0] for message in caplog.messages] == [
        *("Left out 1 model calls", "Left out 1 traces", "Left out 1 model calls")
    ]


def test_an_agent_inside_a_tool_serves_the_users_session(saved):
    spans = [
        span("invoke_agent shop", **{"gen_ai.conversation.id": "s"}),
        chat("outer", "invoke_agent shop", 1, "Look into it", ["researcher"]),
        span("execute_tool researcher", "outer", 2),
        span("invoke_agent researcher", "execute_tool researcher", **{"session.id": "child"}),
        span("POST", "invoke_agent researcher"),
        chat("inner", "POST", 3, "Search", ["b"]),
    ]
    found = [(s.id, s.agent, s.root, s.needed) for s in read_history([saved(as_otlp(spans))])]
    assert found == [("s", "shop", None, {"researcher"}), ("child", "researcher", "s", {"b"})]


def test_a_tool_that_waited_for_a_confirmation_is_one_call_in_one_turn(saved):
    session = {"gen_ai.conversation.id": "s"}
    spans = [
        chat("asks", "", 1, "Refund it", ["a"], **session),
        span("execute_tool a", "", 2, trace="resumed", **session),
        chat("answers", "", 3, "Refund it", trace="resumed", **session),
    ]
    assert told(read_history([saved(as_otlp(spans))])) == [[("Refund it", ["a"])]]


def test_numbered_attributes_stand_in_for_json_that_was_cut_short(saved, caplog):
    cut = {"gen_ai.input.messages": '[{"role": "user", "parts": [{"con'}
    numbered = {"gen_ai.prompt.0.role": "user", "gen_ai.prompt.0.content": "Do it"}
    spans = [chat("a", "", 0, "", **cut | numbered), chat("a", "", 1, "", trace="u", **cut)]
    assert [each.opening for each in read_history([saved(as_otlp(spans))])] == ["Do it", ""]
    assert "The messages of 1 model calls are cut short" in caplog.text


def test_messages_that_python_printed_give_way_to_numbered_ones(saved):
    """As OpenInference logs LlamaIndex and smolagents."""
    printed = {
        "openinference.span.kind": "LLM",
        "input.value": {"messages": ["ChatMessage(role=<MessageRole.USER: 'user'>, text='Hi')"]},
    }
    numbered = {
        "llm.input_messages.0.message.role": "user",
        "llm.input_messages.0.message.content": "Hi",
        "llm.output_messages.0.message.tool_calls.0.tool_call.function.name": "a",
    }
    spans = [
        span("OpenAI._prepare_chat_with_tools", "root", 1, **printed),
        span("OpenAI.achat", "root", 2, **printed | numbered),
    ]
    assert told(read_history([saved(as_otlp(spans))])) == [[("Hi", ["a"])]]


def test_tools_on_the_agents_span_and_blocks_in_events_are_read(saved):
    """As Strands logs them."""
    tools = [{"name": "a", "inputSchema": {"json": {"type": "object"}}}]
    events = [
        span("gen_ai.user.message", content=[{"text": "Hi"}]),
        span("gen_ai.choice", message=[{"toolUse": {"name": "a"}}]),
    ]
    agent = span("invoke_agent shop", **{"gen_ai.tool.definitions": tools})
    call = span("chat", "invoke_agent shop", **{"gen_ai.operation.name": "chat"})
    path = saved(as_otlp([agent, call | {"events": events}]))
    assert told(read_history([path])) == [[("Hi", ["a"])]]
    assert [(tool.name, tool.parameters) for tool in read_catalog(path)] == [
        ("a", {"type": "object"})
    ]


def test_a_replys_id_in_place_of_the_conversations_links_the_turns(saved):
    """As Microsoft's Agent Framework logs the Responses API."""
    spans = [
        span("invoke_agent"),
        chat("one", "invoke_agent", 1, "Hi", ["a"], **{"gen_ai.response.id": "resp_1"}),
        span("invoke_agent", trace="next", **{"gen_ai.conversation.id": "resp_1"}),
        chat("two", "invoke_agent", 2, "More", ["b"], trace="next"),
    ]
    assert told(read_history([saved(as_otlp(spans))])) == [[("Hi", ["a"]), ("More", ["b"])]]


def scored_traces(saved):
    traces = as_langfuse(spans_of("otlp-langgraph-langfuse"))
    scores = [
        *((0, "helpful", 0.0), (1, "helpful", 1.0), (1, "correct", 0.5), (2, "helpful", 0.25)),
        *((0, "toxicity", 0.0), (0, "stars", 5), (2, "stars", 1)),
    ]
    for time, (place, name, value) in enumerate(scores, 1):
        traces[place]["scores"].append({"name": name, "value": value, "timestamp": time})
    return saved(*traces)


def test_no_score_is_an_outcome_until_it_is_named(saved, caplog):
    assert [each.outcome for each in read_history([scored_traces(saved)])] == [None, None]
    assert "none is used: correct, helpful, stars, toxicity" in caplog.text


def test_a_score_is_named_by_a_flag_a_path_or_a_source_and_its_latest_value_counts(saved):
    path = scored_traces(saved)
    source = HistorySource(mounted=Mounted(path=str(path), label="traces"), score="helpful")
    for sessions in (
        read_history([path], score="helpful"),
        read_history([f"{path}?score=helpful"]),
        load_history([source], None, Keys("shop", "support")),
    ):
        assert [each.outcome for each in sessions] == [1, 0.25]


def test_naming_a_score_for_one_source_does_not_name_it_for_the_next(saved):
    first = scored_traces(saved)
    later = {"name": "correct", "value": 1, "sessionId": "second"}
    sessions = read_history([f"{first}?score=correct", saved(later, name="other.json")])
    assert [each.outcome for each in sessions] == [0.5, None]


@pytest.mark.parametrize(
    ("score", "words"),
    [("good", r"no score named good\. It has: correct, helpful"), ("stars", "has the value 5")],
)
def test_a_score_that_cannot_be_an_outcome_is_refused(saved, score, words):
    with pytest.raises(InputError, match=words):
        read_history([scored_traces(saved)], score=score)


def test_langsmiths_feedback_and_opentelemetrys_evaluations_are_scores(saved):
    runs = exported("langsmith")
    runs[0]["feedback_stats"] = {"good": {"n": 2, "avg": 0.5}}
    result = {"gen_ai.evaluation.name": "good", "gen_ai.evaluation.score.value": 0.5}
    evaluated = chat("a", "", 0, "Hi") | {"events": [span("gen_ai.evaluation.result", **result)]}
    for records in (runs, [as_otlp([evaluated])]):
        assert read_history([saved(*records)])[0].outcome is None
        assert read_history([saved(*records)], score="good")[0].outcome == 0.5


def test_a_job_takes_its_history_and_each_agents_tools_from_traces():
    path = str(FOLDER / "otlp-adk-genai.jsonl.gz")
    sources = [HistorySource(mounted=Mounted(path=path, label="traces"))]
    assert told(load_history(sources, None, Keys("shop", "support"))) == TOLD
    assert {agent: len(tools) for agent, tools in logged_catalogs(sources).items()} == {"shop": 3}
