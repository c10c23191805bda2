"""Hand-overs where ADK's requests are not one plain, growing conversation."""

import json

import pytest
from google.adk.agents.context_cache_config import ContextCacheConfig
from google.adk.apps.app import ResumabilityConfig
from google.adk.models import FallbackModel
from google.adk.sessions.sqlite_session_service import SqliteSessionService
from google.adk.tools.long_running_tool import LongRunningFunctionTool
from google.genai import types
from pydantic import BaseModel

from smart_router.protocol import Tool
from tests.plugin.test_top_up import SING, calls_of, handed, only_grows, parts, through
from tests.support import model_server
from tests.support.agents import MENU, Chat, Declared, make_tool, shop
from tests.support.model_server import Calls, Fails, ModelServer, Received, Says, as_json

FIND = Calls(("find_tools", {"query": "play_song"}))
HALF = "\ud83d"


@pytest.fixture(autouse=True)
def _appending(sidecar):
    sidecar.reply = {"topUp": "append", "recovery": True}
    sidecar.top_ups = {"Sing": ["play_song"], "Fly": ["book_flight"]}


async def test_a_step_of_ours_does_not_move_with_the_dynamic_instruction(model, router):
    chat = Chat(shop(model, static_instruction="Be brief.", instruction="It is noon."), [router()])
    model.script(Calls("get_order"), FIND, Calls(SING))
    await chat.say()
    await chat.say("Thanks")

    lasting = [[m for m in r.messages if "noon" not in json.dumps(m)] for r in model.requests]
    assert all(lasting[-1][: len(earlier)] == earlier for earlier in lasting)
    called = [call["name"] for call in parts(model.requests[-1], "functionCall")]
    assert called == ["get_order", "find_tools", "call_tool"]


async def test_claudes_cache_marks_stay_ahead_of_the_dynamic_instruction(model, router):
    marked = []
    for plugins in [], [router()]:
        agent = shop(model, llm=model.claude(), static_instruction="Be brief.", instruction="Noon.")
        chat = Chat(agent, plugins, context_cache_config=ContextCacheConfig(min_tokens=0))
        await chat.say()
        await chat.say("Thanks")
        marked.append(["cache_control" in json.dumps(m) for m in model.requests[-1].messages])

    assert any(marked[0])
    assert marked[1] == marked[0]


async def test_each_request_to_a_sub_agent_is_read_and_keeps_its_own_edits(model, sidecar, router):
    with ModelServer() as boss:
        helper = shop(model, name="helper", mode="single_turn")
        chat = Chat(shop(boss, sub_agents=[helper]), [router()])
        asks = [("helper", {"request": text}) for text in ("Hello", "Sing", "Fly")]
        boss.script(Calls(asks[0]), Calls(*asks[1:]))
        model.script(Says(), *[lambda r: Says() if len(r.results) > 1 else Calls("get_order")] * 6)
        await chat.say()

    for text, tool in ("Sing", "play_song"), ("Fly", "book_flight"):
        requests = [request for request in model.requests if text in parts(request, "text")]
        assert (len(requests), only_grows(requests)) == (3, True)
        assert tool in handed(requests[0])


class InteractionsServer(ModelServer):
    """Gemini's Interactions API, which keeps the conversation under the ids of its replies."""

    def answer(self, method, path, raw):
        self.requests.append(Received(path, raw))
        reply, number = self._script.popleft() if self._script else Says(), len(self.requests)
        steps = [
            {"type": "function_call", "id": f"c{number}", "name": name, "arguments": arguments}
            for name, arguments in getattr(reply, "calls", ())
        ] or [{"type": "model_output", "content": [{"type": "text", "text": "ok"}]}]
        return as_json({"id": f"i{number}", "status": "completed", "steps": steps})


async def test_the_interactions_api_gets_one_chain_and_each_tool_once(router):
    with InteractionsServer() as model:
        llm = model.gemini().model_copy(update={"use_interactions_api": True})
        chat = Chat(shop(model, llm=llm), [router()])
        await chat.say()
        model.script(FIND, Calls(SING))
        events = await chat.say("Fly")
        await chat.say("Fly")

    assert calls_of(events) == [("play_song", {"id": "7"})]
    chain = [request.body.get("previous_interaction_id") for request in model.requests]
    assert chain == [None, "i1", "i2", "i3", "i4"]
    sent = [json.dumps(request.body["input"]) for request in model.requests]
    assert ["book flight" in text for text in sent] == [False, True, False, False, False]
    assert ["play song" in text for text in sent] == [False, False, True, False, False]


async def test_a_tool_forced_by_a_dict_is_declared(model, router):
    def force(callback_context, llm_request):
        calling = {"mode": "ANY", "allowed_function_names": ["play_song"]}
        llm_request.config.tool_config = {"function_calling_config": calling}

    await Chat(shop(model, before_model_callback=force), [router()]).say()
    assert model.requests[0].names[:4] == [*MENU, "play_song", "call_tool"]


async def test_half_a_surrogate_pair_stops_nothing(model, sidecar, router, tmp_path):
    schema = {"type": "object", "properties": {"mood": {"description": HALF}}}
    odd = Declared(Tool(name="react", description=f"Cut short {HALF}", parameters=schema))
    plugin, sessions = router(), SqliteSessionService(str(tmp_path / "sessions.db"))
    chat = Chat(shop(model, extra=[odd]), [plugin], sessions)
    model.script(Calls(("find_tools", {"query": f"react {HALF}"})))
    await chat.say()
    await plugin.report_outcome(user_id=HALF, session_id=f"s{HALF}", score=1)
    await chat.say("Thanks")
    await chat.close()

    assert model.requests[-1].names == [*MENU, "call_tool", "find_tools"]
    assert (len(sidecar.parts), len(sidecar.outcomes)) == (2, 1)


async def test_callbacks_learn_which_of_a_fallbacks_models_answered(model, router):
    seen = []
    llm = FallbackModel(models=[model.gemini(), model.gemini("gemini-2.5-pro")])
    agent = shop(model, llm=llm, before_model_callback=lambda **given: seen.append(given))
    model.script(Fails(503))
    await Chat(agent, [router()]).say()

    assert model.requests[0].raw == model.requests[1].raw
    assert seen[0]["llm_request"].model == "gemini-2.5-pro"


@pytest.mark.parametrize("resumable", [False, True])
async def test_a_long_running_tool_is_answered_later(model, router, resumable):
    agent = shop(model, extra=[LongRunningFunctionTool(make_tool("approve"))])
    chat = Chat(agent, [router()], resumability_config=ResumabilityConfig(is_resumable=resumable))
    model.script(FIND, Calls(through("approve", id="7")))
    (call,) = (call for event in await chat.say() for call in event.get_function_calls())
    done = types.FunctionResponse(id=call.id, name=call.name, response={"approved": True})
    await chat.say(types.Content(role="user", parts=[types.Part(function_response=done)]))

    results = parts(model.requests[-1], "functionResponse")
    assert [each["name"] for each in results] == ["find_tools", "call_tool"]
    assert results[-1]["response"] == {"approved": True}


async def test_an_agent_without_history_is_handed_its_tools_in_every_turn(model, router):
    chat = Chat(shop(model, include_contents="none"), [router()])
    for message in "Hello", "Sing", "Fly":
        model.script(*[Calls(SING)] * (message == "Fly"))
        await chat.say(message)

    assert handed(model.requests[-1]) == ["book_flight", "play_song"]
    assert only_grows(model.requests[-2:])


async def test_an_output_schema_is_still_filled(model, router):
    class Answer(BaseModel):
        song: str

    chat = Chat(shop(model, output_schema=Answer, output_key="answer"), [router()])
    model.script(Calls(SING), Calls(("set_model_response", {"song": "7"})))
    await chat.say()

    assert (await chat.session()).state["answer"] == {"song": "7"}
    assert only_grows(model.requests)


async def test_a_step_of_ours_makes_no_second_explicit_cache(model, router):
    agent = shop(model, instruction="Be brief. " * 2000)
    chat = Chat(agent, [router()], context_cache_config=ContextCacheConfig(min_tokens=0))
    await chat.say()
    model.script(FIND)
    events = await chat.say()

    assert len(model.caches) == 1
    assert events[-1].cache_metadata.cache_name == "cachedContents/1"


async def test_nothing_is_handed_over_beside_a_cache_of_the_agents_own(model, router):
    def use_cache(callback_context, llm_request):
        llm_request.config.cached_content = "cachedContents/ours"

    agent = shop(model, before_model_callback=use_cache)
    chat = Chat(agent, [router()], context_cache_config=ContextCacheConfig())
    await chat.say()
    model.script(Calls("play_song"))
    await chat.say("Sing")

    assert model.requests[-1].body["cachedContent"] == "cachedContents/ours"
    assert b"call_tool" not in model.requests[-1].raw


async def test_claude_as_a_fallback_gets_no_changed_prefix(model, sidecar, router, announce):
    sidecar.reply["topUp"] = "none"
    with ModelServer() as busy:
        busy.script(Fails(503), Fails(503))
        llm = FallbackModel(models=[busy.gemini(), model.claude()])
        chat = Chat(shop(model, llm=llm), [router()])
        await chat.say()
        await announce(withdrawn=["g1"])
        await chat.say()

    assert model.requests[1].continues(model.requests[0])


async def test_claudes_thoughts_stay_between_its_calls(model, router, monkeypatch):
    usual, replies = model_server._anthropic, []

    def thinks_twice(reply, number):
        replies.append(body := usual(reply, number))
        body["content"].insert(2, {"type": "thinking", "thinking": "And.", "signature": "again"})
        return body

    monkeypatch.setattr(model_server, "_anthropic", thinks_twice)
    model.script(Calls(SING, SING))
    await Chat(shop(model, llm=model.claude()), [router()]).say()

    assert model.requests[1].messages[1]["content"] == replies[0]["content"]
