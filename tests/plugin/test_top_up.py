"""Handing over tools, and `call_tool`: what the model gets, and what the agent sees."""

import json
from itertools import pairwise

import pytest
from google.adk.agents.context_cache_config import ContextCacheConfig
from google.adk.agents.run_config import RunConfig, StreamingMode
from google.adk.apps.app import EventsCompactionConfig
from google.adk.apps.llm_event_summarizer import LlmEventSummarizer
from google.adk.auth.auth_credential import AuthCredential
from google.adk.auth.auth_tool import AuthConfig
from google.adk.plugins.base_plugin import BasePlugin
from google.adk.sessions.sqlite_session_service import SqliteSessionService
from google.adk.tools.authenticated_function_tool import AuthenticatedFunctionTool
from google.adk.tools.function_tool import FunctionTool
from google.genai import types

from smart_router.protocol import Tool
from smart_router.session.misses import has_missed, missed_tools, recovered_tools
from smart_router.session.own_tools import MOST_OWN_STEPS
from tests.support.agents import MENU, NAMES, Chat, Declared, make_tool, shop
from tests.support.model_server import Calls, ModelServer, Says, as_json

DECLARED = [*MENU, "call_tool", "find_tools"]
PAY = Tool(
    name="pay",
    parameters={
        "type": "object",
        "properties": {"cents": {"type": "integer"}, "note": {"type": "string"}},
        "required": ["cents"],
    },
)


def through(name, **arguments):
    return "call_tool", {"name": name, "arguments": arguments}


SING = through("play_song", id="7")


@pytest.fixture(autouse=True)
def _appending(sidecar):
    sidecar.reply = {"topUp": "append", "recovery": True}
    sidecar.top_ups = {"Sing": ["play_song"], "Fly": ["book_flight"], "Pay": ["pay"]}


def only_grows(requests):
    return all(later.continues(earlier) for earlier, later in pairwise(requests))


def parts(request, kind):
    return [part[kind] for each in request.messages for part in each["parts"] if kind in part]


def handed(request):
    texts = [text for text in parts(request, "text") if text.startswith("More tools")]
    return [json.loads(line)["name"] for text in texts for line in text.splitlines()[1:]]


def calls_of(events):
    return [(call.name, call.args) for event in events for call in event.get_function_calls()]


@pytest.mark.parametrize("streaming", [StreamingMode.NONE, StreamingMode.SSE])
async def test_a_handed_tool_is_called_and_shown_again_as_it_was_written(
    chat, model, sidecar, streaming
):
    await chat.say()
    model.script(Calls(SING, "get_order", signature="c2lnbmVk"))
    events = await chat.say("Sing", run_config=RunConfig(streaming_mode=streaming))
    await chat.say("Sing")
    await chat.close()

    whole = [event for event in events if not event.partial]
    assert calls_of(whole) == [("play_song", {"id": "7"}), ("get_order", {})]
    assert "call_tool" not in repr([event.content for event in events])
    last = model.requests[-1]
    assert (last.names, handed(last), only_grows(model.requests)) == (DECLARED, ["play_song"], True)
    assert last.messages[4]["parts"] == [
        {"functionCall": {"name": SING[0], "args": SING[1]}, "thoughtSignature": "c2lnbmVk"},
        {"functionCall": {"name": "get_order", "args": {}}},
    ]
    assert [each["name"] for each in parts(last, "functionResponse")] == ["call_tool", "get_order"]
    assert [part.turns[0].handed for part in sidecar.parts] == [[], ["play_song"], []]
    assert (sidecar.counts["call_tool"], sidecar.counts["tool_call"]) == (1, 2)


async def test_the_sidecar_is_told_the_turn_before_and_the_calls_so_far(chat, model, sidecar):
    model.script(Calls("get_order"))
    for message in "Hello", "Sing", "Fly":
        await chat.say(message)

    ask = sidecar.turns[-1]
    assert (ask.message, ask.previous, ask.turn, ask.called) == ("Fly", "Sing", 2, ["get_order"])
    assert ask.held == sorted([*MENU, "play_song"])


async def test_no_callback_plugin_or_stored_event_sees_our_tools(model, router):
    seen = []

    def note(**given):
        things = ("llm_request", "llm_response", "tool_args", "args")
        seen.extend(repr(given[key]) for key in things if key in given)
        seen.extend([given["tool"].name] if "tool" in given else [])

    class Watcher(BasePlugin):
        async def before_model_callback(self, **given):
            note(**given)

        after_model_callback = before_tool_callback = before_model_callback

    hooks = ("before_model_callback", "after_model_callback", "before_tool_callback")
    agent = shop(model, **dict.fromkeys(hooks, note))
    chat = Chat(agent, [Watcher("first"), router(), Watcher("last")])
    await chat.say()
    model.script(Calls(("find_tools", {"query": "book_flight"})), Calls(SING))
    await chat.say("Sing")

    seen += [repr(event.content) for event in (await chat.session()).events]
    assert seen.count("play_song") == 3
    assert not [text for text in seen if "call_tool" in text or "find_tools" in text]


async def test_a_trace_has_the_real_call(chat, model, monkeypatch):
    from google.adk.telemetry import tracing
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import SimpleSpanProcessor
    from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

    provider, exporter = TracerProvider(), InMemorySpanExporter()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    monkeypatch.setattr(tracing.tracer, "_real_tracer", provider.get_tracer("test"))
    model.script(Calls(SING))
    await chat.say()

    spans = exporter.get_finished_spans()
    assert "execute_tool play_song" in [span.name for span in spans]
    assert "call_tool" not in repr([dict(span.attributes) for span in spans])


async def test_a_confirmation_is_asked_for_the_real_call(model, router):
    runs = []
    guarded = FunctionTool(make_tool("refund", runs=runs), require_confirmation=True)
    chat = Chat(shop(model, extra=[guarded]), [router()])
    model.script(Calls(through("refund", id="7")))
    *_, asked = (c for event in await chat.say() for c in event.get_function_calls())
    assert (asked.args["originalFunctionCall"]["name"], runs) == ("refund", [])

    yes = types.FunctionResponse(id=asked.id, name=asked.name, response={"confirmed": True})
    await chat.say(types.Content(role="user", parts=[types.Part(function_response=yes)]))
    assert runs == ["refund"]
    assert [each["name"] for each in parts(model.requests[-1], "functionResponse")] == ["call_tool"]
    assert only_grows(model.requests)


async def test_a_tool_that_needs_a_credential_still_asks_for_it(model, router):
    from fastapi.openapi.models import OAuth2

    flow = {"authorizationUrl": "http://127.0.0.1:1/a", "tokenUrl": "http://127.0.0.1:1/t"}
    config = AuthConfig(
        auth_scheme=OAuth2(flows={"authorizationCode": flow}),
        raw_auth_credential=AuthCredential(
            auth_type="oauth2", oauth2={"client_id": "fake", "client_secret": "fake"}
        ),
    )
    runs = []
    private = AuthenticatedFunctionTool(func=make_tool("read_mail", runs=runs), auth_config=config)
    model.script(Calls(through("read_mail")))
    events = await Chat(shop(model, extra=[private]), [router()]).say()

    assert [name for name, _ in calls_of(events)] == ["read_mail", "adk_request_credential"]
    assert runs == []


async def test_a_tool_that_a_callback_takes_away_is_neither_offered_nor_run(model, router):
    def forbid(callback_context, llm_request):
        entry = llm_request.config.tools[0]
        entry.function_declarations = entry.function_declarations[:-1]

    runs = []
    chat = Chat(shop(model, runs, before_model_callback=forbid), [router()])
    await chat.say()
    model.script(Calls(SING))
    await chat.say("Sing")

    assert b"play_song" not in model.requests[1].raw
    assert runs == []


@pytest.mark.parametrize(
    ("call", "error", "counted"),
    [
        (through("play_sing"), "Did you mean play_song", "call_tool_unknown_name"),
        (through("pay"), "'cents' is a required property", "call_tool_bad_arguments"),
        (through("pay", cents="ten"), "is not of type 'integer'", "call_tool_bad_arguments"),
        (("call_tool", {"name": "pay", "arguments": "{"}), "an object", "call_tool_bad_arguments"),
        (("call_tool", {"name": "pay", "args": {}}), "inside", "call_tool_bad_arguments"),
        (
            ("call_tool", {"name": "pay", "arguments": {"cents": 1}, "note": "Thanks"}),
            "inside",
            "call_tool_bad_arguments",
        ),
    ],
    ids=["wrong name", "missing argument", "wrong type", "not an object", "wrong key", "beside"],
)
async def test_a_wrong_call_goes_back_to_the_model_alone(
    model, sidecar, router, call, error, counted
):
    chat = Chat(shop(model, extra=[Declared(PAY)]), [router()])
    await chat.say()
    model.script(Calls(call, signature="c2lnbmVk"), Calls(through("pay", cents=10, note=None)))
    events = await chat.say("Pay")
    await chat.say()
    await chat.close()

    answer = model.requests[2].results[0]
    assert error in answer["error"]
    assert counted == "call_tool_unknown_name" or "cents" in answer["parameters"]["properties"]
    assert calls_of(events) == [("pay", {"cents": 10, "note": None})]
    assert only_grows(model.requests)
    assert (sidecar.counts[counted], len(sidecar.parts[1].turns[0].usage)) == (1, 3)


async def test_the_next_turn_is_read_with_the_call_that_went_back(model, sidecar, router):
    chat = Chat(shop(model, extra=[Declared(PAY)]), [router()])
    model.script(Calls("get_order"), Calls(through("pay")), Says("How much?"))
    await chat.say()
    await chat.say("Ten cents")

    assert sidecar.turns[-1].called == ["get_order", "pay"]


async def test_a_good_call_beside_a_wrong_one_runs(model, router):
    chat = Chat(shop(model, extra=[Declared(PAY)]), [router()])
    model.script(Calls(through("pay"), SING, signature="c2lnbmVk"))
    events = await chat.say()
    await chat.say()

    assert calls_of(events) == [("play_song", {"id": "7"})]
    refusal, result = model.requests[1].results
    assert (refusal["tools"][0]["parameters"], result["tool"]) == (PAY.parameters, "play_song")
    assert json.dumps(model.requests[1].messages).count("c2lnbmVk") == 1
    assert only_grows(model.requests)


@pytest.mark.parametrize(
    "call",
    [
        ("play_song", {"id": "7"}),
        through("get_order", id="7"),
        ("call_tool", {"name": "play_song", "arguments": '{"id": "7"}'}),
        ("call_tool", {"name": "play_song", "id": "7"}),
    ],
    ids=["undeclared, directly", "declared, through call_tool", "arguments as text", "flat"],
)
async def test_an_unusual_call_runs_and_is_shown_again_as_it_was_written(chat, model, call):
    model.script(Calls(call))
    ((_, arguments),) = calls_of(await chat.say())
    await chat.say()

    assert arguments == {"id": "7"}
    assert parts(model.requests[-1], "functionCall") == [{"name": call[0], "args": call[1]}]
    assert only_grows(model.requests)


async def test_a_model_that_never_gets_it_right_is_given_the_full_list(chat, model):
    model.script(*[Calls(through("nothing"))] * MOST_OWN_STEPS, Says("At last"))
    events = await chat.say()

    assert (model.requests[-1].names, events[-1].content.parts[0].text) == (NAMES, "At last")


async def test_find_tools_lists_the_names_and_hands_over_those_asked_for(chat, model, sidecar):
    model.script(Calls(("find_tools", {"query": "play_song, book_flight"})), Calls(SING))
    await chat.say()
    await chat.say("Sing")
    await chat.close()

    listed = model.requests[0].declarations[-1]["description"].split()
    assert set(NAMES).intersection(listed) == set(NAMES) - set(MENU)
    found = model.requests[1].results[0]["tools"]
    assert [tool["description"] for tool in found] == ["play song", "book flight"]
    assert (handed(model.requests[-1]), only_grows(model.requests)) == ([], True)
    assert (recovered_tools(sidecar.parts[0]), has_missed(sidecar.parts[0])) == (
        {"play_song"},
        False,
    )


@pytest.mark.parametrize(
    "call",
    [through("find_tools", query="play_song"), ("find_tools", {"names": ["play_song"]})],
    ids=["through call_tool", "another key"],
)
async def test_an_unusual_call_to_find_tools_is_answered(chat, model, call):
    model.script(Calls(call))
    await chat.say()

    assert [tool["name"] for tool in model.requests[1].results[0]["tools"]] == ["play_song"]


async def test_an_agents_own_call_tool_keeps_its_name(model, sidecar, router):
    sidecar.menu, runs = ["call_tool"], []
    chat = Chat(shop(model, runs, extra=[make_tool("call_tool", runs=runs)]), [router()])
    await chat.say()
    model.script(Calls("call_tool"), Calls(("router_call_tool", SING[1])))
    await chat.say("Sing")

    assert model.requests[0].names == ["call_tool", "router_call_tool", "find_tools"]
    assert "through router_call_tool" in parts(model.requests[1], "text")[-1]
    assert runs == ["call_tool", "play_song"]


async def test_another_replica_and_a_restart_send_the_same_bytes(model, router, tmp_path):
    steps = [Calls(("find_tools", {"query": "send_email"}), signature="c2lnbmVk"), Calls(SING)]
    for message in "Hello", "Sing", "Fly", "Sing":
        sessions = SqliteSessionService(str(tmp_path / "sessions.db"))
        model.script(*steps if message == "Sing" else ())
        await Chat(shop(model), [router()], sessions).say(message)

    assert handed(model.requests[-1]) == ["play_song", "book_flight"]
    assert only_grows(model.requests)


async def test_each_agent_is_handed_its_own_tools_across_a_transfer(model, sidecar, router):
    sidecar.menu = [*MENU, "get_invoice"]
    billing = shop(model, name="billing", tools=[make_tool("get_invoice"), Declared(PAY)])
    chat = Chat(shop(model, sub_agents=[billing]), [router()])
    await chat.say()
    model.script(Calls(SING), Calls(("transfer_to_agent", {"agent_name": "billing"})))
    await chat.say("Sing")
    model.script(
        Calls(through("pay", cents=5)), Calls(("transfer_to_agent", {"agent_name": "shop"}))
    )
    events = await chat.say("Pay")

    assert calls_of(events)[0] == ("pay", {"cents": 5})
    for own, tools in ("get_order", ["play_song"]), ("get_invoice", ["pay"]):
        requests = [request for request in model.requests if own in request.names]
        assert (handed(requests[-1]), only_grows(requests)) == (tools, True)


async def test_hand_overs_keep_one_explicit_cache(model, router):
    agent = shop(model, instruction="Be brief. " * 2000)
    chat = Chat(agent, [router()], context_cache_config=ContextCacheConfig(min_tokens=0))
    for message in "Hello", "Sing", "Fly":
        model.script(*[Calls(SING)] * (message == "Fly"))
        await chat.say(message)

    assert [cache.names for cache in model.caches] == [DECLARED]
    assert all("cachedContent" in request.body for request in model.requests[1:])
    assert handed(model.requests[-1]) == ["play_song", "book_flight"]


async def test_what_a_compaction_takes_out_is_handed_over_again(model, router):
    with ModelServer() as summariser:
        config = EventsCompactionConfig(
            summarizer=LlmEventSummarizer(summariser.gemini()),
            compaction_interval=2,
            overlap_size=0,
        )
        chat = Chat(shop(model), [router()], events_compaction_config=config)
        for message in "Hello", "Sing", "Thanks":
            await chat.say(message)

    assert "Sing" not in parts(model.requests[-1], "text")
    assert handed(model.requests[-1]) == ["play_song"]


@pytest.mark.parametrize("to_turn", [0, 2])
async def test_a_rewind_takes_back_the_hand_overs_since(chat, model, to_turn):
    turns = [await chat.say(message) for message in ("Hello", "Sing", "Fly")]
    await chat.runner.rewind_async(
        user_id="ann", session_id="s", rewind_before_invocation_id=turns[to_turn][0].invocation_id
    )
    await chat.say("Thanks")

    last = model.requests[-1]
    assert (last.names, handed(last)) == (DECLARED, ["play_song"] if to_turn else [])


async def test_a_control_session_is_untouched_and_records_its_top_ups(model, sidecar, router):
    sidecar.reply |= {"arm": "holdout", "reason": "control", "tools": None}
    for plugins in [], [router()]:
        chat = Chat(shop(model), plugins)
        await chat.say()
        model.script(Calls("play_song", "send_email"))
        await chat.say("Sing")
    await chat.close()

    assert [r.raw for r in model.requests[:3]] == [r.raw for r in model.requests[3:]]
    assert sidecar.parts[1].turns[0].handed == ["play_song"]
    assert missed_tools(sidecar.parts[1]) == {"send_email"}


@pytest.mark.parametrize(("top_up", "then"), [("append", DECLARED), ("lean", NAMES)])
async def test_without_a_top_up_only_a_lean_session_gets_the_full_list(
    chat, model, sidecar, top_up, then
):
    sidecar.reply["topUp"] = top_up
    await chat.say()
    sidecar.faults["/v1/top-up"] = lambda: as_json({}, 503)
    await chat.say("Use play_song")

    assert model.requests[-1].names == then
    assert handed(model.requests[-1]) == ["play_song"] * (top_up == "append")


async def test_a_session_that_leaves_routing_is_shown_its_real_calls(chat, model, announce):
    await chat.say()
    model.script(Calls(SING))
    await chat.say("Sing")
    await announce(withdrawn=["g1"])
    await chat.say()

    assert model.requests[-1].names == NAMES
    assert b"call_tool" not in model.requests[-1].raw


@pytest.mark.parametrize("top_up", ["none", "lean"])
@pytest.mark.parametrize("change", [{"withdrawn": ["g1"]}, {"mode": "disabled"}], ids=str)
async def test_claude_never_gets_a_changed_prefix(model, sidecar, router, announce, top_up, change):
    sidecar.reply["topUp"], runs = top_up, []
    chat = Chat(shop(model, runs, llm=model.claude()), [router()])
    model.script(Calls(("find_tools", {"query": "play_song"})), Calls(SING))
    await chat.say()
    await announce(**change)
    model.script(Calls(through("send_email")))
    await chat.say("Mail it")
    await chat.say("Thanks")

    assert only_grows(model.requests)
    assert all(f'\\"name\\":\\"{name}\\"'.encode() in model.requests[3].raw for name in NAMES[2:5])
    assert runs == ["play_song", "send_email"]
    assert all(f"signed {n}".encode() in model.requests[-1].raw for n in range(1, 6))


async def test_through_litellm_each_call_keeps_its_id(model, router):
    chat = Chat(shop(model, llm=model.litellm()), [router()])
    await chat.say()
    model.script(Calls(through("nothing"), SING))
    await chat.say("Sing")

    *_, called, first, second = model.requests[-1].messages
    assert [call["function"]["name"] for call in called["tool_calls"]] == ["call_tool"] * 2
    assert [first["tool_call_id"], second["tool_call_id"]] == ["c0", "c1"]
    assert only_grows(model.requests)


async def test_route_on_chooses_the_text_and_the_model_gets_all_of_it(model, sidecar, router):
    chat = Chat(shop(model), [router(route_on=lambda text: text.rpartition("Q: ")[2])])
    await chat.say("A long page. Q: Hello")
    await chat.say("Another page. Q: Sing")

    assert (sidecar.asked[0].message, sidecar.turns[0].previous) == ("Hello", "Hello")
    assert handed(model.requests[-1]) == ["play_song"]
    assert "Another page. Q: Sing" in parts(model.requests[-1], "text")


async def test_later_messages_are_recorded_only_where_that_is_asked_for(chat, sidecar, announce):
    sidecar.state["historyText"] = "opening"
    await chat.say("Hello")
    await chat.say("Sing")
    await announce(historyText="turns")
    await chat.say("Fly")
    await chat.close()

    assert [part.opening for part in sidecar.parts] == ["Hello", "", "Fly"]
