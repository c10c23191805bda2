"""Hand-overs and `call_tool` beside ADK's callbacks, confirmations, caches and stored sessions."""

import re
from itertools import pairwise

import pytest
from google.adk.agents.context_cache_config import ContextCacheConfig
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
from tests.support.agents import MENU, Chat, Declared, make_tool, shop
from tests.support.model_server import Calls, ModelServer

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
    return re.findall(r'"name": ?"(\w+)"', " ".join(parts(request, "text")))


def calls_of(events):
    return [(call.name, call.args) for event in events for call in event.get_function_calls()]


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


async def test_through_litellm_each_call_keeps_its_id(model, router):
    chat = Chat(shop(model, llm=model.litellm()), [router()])
    await chat.say()
    model.script(Calls(through("book_flight"), SING))
    await chat.say("Sing")

    *_, called, first, second, _schema_of_the_guessed_tool = model.requests[-1].messages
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
