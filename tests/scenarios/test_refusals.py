"""What a provider refuses, and other errors."""

import json
from itertools import takewhile

import pytest

from tests.proxy.agents import API_ERRORS, MENU, NAMES
from tests.proxy.servers import HANGS_UP, Fails, wants
from tests.proxy.wire import Reply
from tests.scenarios import rules
from tests.scenarios.rows import on
from tests.scenarios.world import EVERY_TOOL, ORDER, calls, declared, says, searches

GEMINIS = ("gemini", "adk")


@pytest.fixture
def refusing(world):
    world.waive(rules.no_refusal, rules.append_only)


def when_edited(refusal):
    return lambda body: "find_tools" in str(body.get("tools")) and refusal


@on()
@pytest.mark.usefixtures("refusing")
@pytest.mark.parametrize(
    ("refusal", "missed"),
    [
        (Fails(400, "Invalid schema."), False),
        (Fails(422, "Tool call validation failed: reset_password is not in the request."), True),
        (Fails(400, "Invalid schema for function 'find_tools'.", in_stream=True), False),
        (Fails(404, "No endpoints found that take these tools."), False),
        (Fails(400, f"1 validation error. The input was: {NAMES}"), False),
    ],
    ids=["for no tool's sake", "for a pruned tool", "inside a stream", "as a 404", "quoting all"],
)
def test_a_refused_edit_is_taken_back_for_good(world, model, row, refusal, missed):
    model.refuses = when_edited(refusal)
    agent = world.agent()
    assert agent.say("I am locked out") == "Done."
    refused = len(model.refusals)
    assert agent.say("thanks") == "Done."

    assert 1 <= refused == len(model.refusals) <= 1 + row.native
    assert [set(prompt.declared) for prompt in world.prompts] == [EVERY_TOOL] * 2
    first, second = world.history()
    assert (first.missed, first.failed, first.reason) == (missed, False, "refused")
    assert (second.missed, second.pruned) == (False, False)


@on(name="adk_claude", stream=True)
@pytest.mark.usefixtures("refusing")
def test_a_refusal_that_a_models_client_raises_from_a_stream_is_one_too(world, model):
    model.refuses = when_edited(Fails(400, "Invalid schema.", in_stream=True))
    assert world.agent().say("I am locked out") == "Done."


def first_stream_is(model, event):
    streams = [[event]]
    model.restream = lambda events: streams.pop() if streams else events


@on(api="chat", stream=True)
@pytest.mark.usefixtures("refusing")
@pytest.mark.parametrize(
    "event",
    [
        {"error": "Cannot compile the tools' grammar."},
        {"error": {"message": "Cannot compile the tools' grammar.", "code": None}},
        {"error": {"message": "Invalid schema for function 'get_policy'."}},
        {"object": "error", "type": "BadRequestError", "message": "Bad tools.", "code": 400},
        {"choices": [{"delta": {}, "finish_reason": "error", "error": {"code": 400}}]},
        b'{"error": {"code": 400, "status": "INVALID_ARGUMENT"}}\n',
    ],
    ids=[
        "a string",
        "of no kind",
        "naming a tool",
        "at the top",
        "in the choice",
        "not as an event",
    ],
)
def test_a_refusal_inside_a_stream_is_known_in_any_form(world, model, event):
    world.waive(rules.every_token_is_told)
    first_stream_is(model, event)

    assert world.agent().say("I am locked out") == "Done."
    assert set(world.prompts[-1].declared) == EVERY_TOOL


@on(api="chat", stream=True)
@pytest.mark.parametrize(
    "error",
    ["Rate limit reached.", {"type": "overloaded_error"}, {"code": 502, "message": "Bad tools."}],
    ids=str,
)
def test_another_error_inside_a_stream_is_no_refusal(world, model, error):
    first_stream_is(model, {"error": error})
    with pytest.raises(API_ERRORS):
        world.agent().say("I am locked out")
    assert len(model.heard) == 1


def breaks_off_at(model, words, error):
    def restream(events):
        model.restream = lambda events: events
        yield from takewhile(lambda event: words not in str(event), events)
        yield {"error": error} | ({} if "/chat/" in model.heard[-1].path else {"type": "error"})

    model.restream = restream


@on(api=("chat", "responses", "messages"), stream=True)
@pytest.mark.parametrize(
    ("reply", "words", "message"),
    [
        (says("It comes tomorrow."), "tomorrow", "Invalid."),
        (calls("find_order", {"id": "7, or else 4417x"}), "4417x", "No tool reset_password."),
    ],
    ids=["words", "a call"],
)
def test_what_has_been_streamed_is_not_streamed_again(world, model, reply, words, message):
    breaks_off_at(model, words, {"type": "invalid_request_error", "message": message})
    model.will(reply)
    with pytest.raises(API_ERRORS, match=message):
        world.agent().say("where is my order")
    assert len(model.heard) == 1


@on(api="chat", stream=True)
@pytest.mark.usefixtures("refusing")
def test_a_call_that_goes_wrong_after_some_words_is_asked_for_again(world, model):
    world.waive(rules.every_token_is_told)
    breaks_off_at(model, "call_tool", {"code": "tool_use_failed", "message": "Bad JSON."})
    model.will(calls("call_tool", text="Let me look."), says("Tomorrow."))

    assert world.agent().say("when will it come") == "Let me look.Tomorrow."


@on(api="responses")
def test_a_hidden_step_names_no_reasoning_that_the_provider_has_not_kept(world, model):
    model.refuses = lambda body: '"rs_' in json.dumps(body) and Fails(404, "Item not found.")
    model.will(searches("track_parcel"))

    assert world.agent(options={"store": False}).say("when will it come") == "Done."
    assert declared(world.prompts[-1]) == set(MENU)


@on(stored=True, stream=False, variants=True)
@pytest.mark.usefixtures("refusing")
@pytest.mark.parametrize("arm", ["routed", "holdout"])
def test_an_agent_that_leaves_a_stored_call_unanswered_is_told_so(world, model, router, arm):
    router.arm = arm
    model.will(wants("find_order"))
    agent = world.agent()
    agent.add_user("where is my order")
    agent.ask()
    with pytest.raises(API_ERRORS, match="No tool output found"):
        agent.say("never mind")


@on(stored=True, stream=False, variants=True)
@pytest.mark.usefixtures("refusing")
def test_a_control_that_answers_a_call_which_was_never_made_is_told_so(world, router):
    router.arm = "holdout"
    agent = world.agent()
    agent.say("good day")
    agent.history = [{"type": "function_call_output", "call_id": "call_none", "output": "ok"}]
    with pytest.raises(API_ERRORS, match="No tool call found"):
        agent.resume()


@on(name=("chat", "responses", "messages", "gemini", "adk", "adk_claude"), variants=True)
@pytest.mark.usefixtures("refusing")
def test_the_agents_own_mistake_reaches_it_and_the_session_stays_routed(world, model, row):
    model.refuses = lambda _: Fails(400, "The tool's result is too long.", in_stream=True)
    agent = world.agent(session="s")
    with pytest.raises(API_ERRORS, match="too long"):
        agent.say("where is my order")
    assert 2 <= len(model.heard) <= 2 + row.native
    model.refuses = lambda _: None

    assert (agent.resume() if row.proxied else agent.say("well?")) == "Done."
    assert declared(world.prompts[0]) == set(MENU)
    assert not any(part.missed for part in world.history())


@on(stream=False)
@pytest.mark.usefixtures("refusing")
def test_a_controls_refusal_is_not_tried_again(world, model, router):
    router.arm, model.refuses = "holdout", lambda _: "Invalid schema for function 'find_order'."
    with pytest.raises(API_ERRORS, match="Invalid schema"):
        world.agent().say("where is my order")
    assert len(model.heard) == 1


@on(api=GEMINIS)
@pytest.mark.usefixtures("refusing")
@pytest.mark.parametrize(
    ("ending", "missed"),
    [
        (Reply(finish="UNEXPECTED_TOOL_CALL"), True),
        (Reply(finish="MALFORMED_FUNCTION_CALL", why="print(default_api.reset_password())"), True),
        (Reply(finish="MALFORMED_FUNCTION_CALL"), False),
    ],
    ids=["unexpected", "malformed, of a pruned tool", "malformed, of no tool"],
)
def test_a_call_that_gemini_refuses_is_asked_for_again_with_every_tool(
    world, model, ending, missed
):
    model.will(ending, wants("reset_password"))
    agent = world.agent()

    assert (agent.say("I am locked out"), agent.ran) == ("Done.", [("reset_password", ORDER)])
    assert set(world.prompts[1].declared) == EVERY_TOOL
    (part,) = world.history()
    assert (part.missed, part.failed, part.reason) == (missed, False, "refused")


@on(api=GEMINIS)
def test_a_malformed_call_to_a_declared_tool_is_the_agents_own(world, model):
    world.waive(rules.every_reply_is_whole)
    model.will(Reply(finish="MALFORMED_FUNCTION_CALL", why="print(default_api.find_order())"))
    agent = world.agent()
    agent.say("where is my order")

    assert (agent.ending, len(world.prompts)) == ("MALFORMED_FUNCTION_CALL", 1)
    assert not world.history()[0].missed


@on(api=GEMINIS)
@pytest.mark.usefixtures("refusing")
def test_a_call_that_gemini_refuses_with_every_tool_too_is_no_miss(world, model):
    model.will(*[Reply(finish="UNEXPECTED_TOOL_CALL")] * 2)
    agent = world.agent(session="s")
    agent.say("I am locked out")
    assert (agent.ending, len(world.prompts)) == ("UNEXPECTED_TOOL_CALL", 2)
    agent.say("well?")

    assert declared(world.prompts[-1]) == set(MENU)
    assert not any(part.missed for part in world.history())


@on(stream=False)
@pytest.mark.usefixtures("refusing")
def test_a_server_that_always_refuses_our_edit_is_left_alone_for_a_while(world, model, row, clock):
    model.refuses = when_edited("Invalid schema.")
    for number in range(8):
        assert world.agent().say(f"question {number}") == "Done."
    assert 3 <= len(model.refusals) <= (6 if row.native else 3)

    model.refuses = lambda _: None
    world.agent(model=f"{row.model}-other").say("another model")
    assert declared(world.prompts[-1]) == set(MENU)
    clock.ahead = 3600
    world.agent().say("an hour later")
    assert declared(world.prompts[-1]) == set(MENU)


@on(stream=False, native=False)
@pytest.mark.usefixtures("refusing")
def test_a_server_that_always_crashes_on_our_edit_is_left_alone_too(world, model):
    model.refuses = when_edited(Fails(500, "Cannot compile the grammar."))
    for number in range(2):  # which an SDK would try again
        with pytest.raises(API_ERRORS):
            world.agent().say(f"try {number}")
    for number in range(5):
        assert world.agent().say(f"question {number}") == "Done."

    assert len(model.refusals) == 5


@on(stream=False, native=False)
@pytest.mark.usefixtures("refusing")
@pytest.mark.parametrize(
    "refusals",
    [["No tool is called reset_password."] * 3, ["Invalid.", "Invalid.", None, "Invalid."]],
    ids=["for a tool's sake", "not in a row"],
)
def test_other_refusals_do_not_stop_routing(world, model, refusals):
    for number, refusal in enumerate([*refusals, None]):
        model.refuses = when_edited(refusal)
        world.agent().say(f"question {number}")
    assert declared(world.prompts[-1]) == set(MENU)


@on(native=True)
@pytest.mark.usefixtures("refusing")
def test_a_gateway_that_cannot_load_tools_gets_them_as_text(world, model):
    unknown = ("additional_tools", "defer_loading")
    model.refuses = lambda body: next((f"Unknown: {w}" for w in unknown if w in str(body)), None)
    for number in range(5):
        model.will(wants("refund_order"))
        agent = world.agent()
        agent.say(f"a refund for order {number}")
        assert agent.ran == [("refund_order", ORDER)]

    assert len(model.refusals) <= 3
    assert set(world.prompts[-1].declared) == {*MENU, "call_tool", "find_tools"}


@on(api="chat", stream=True)
@pytest.mark.usefixtures("refusing")
def test_a_server_that_cannot_count_a_stream_is_asked_only_once(world, model):
    world.waive(rules.every_token_is_told)
    model.refuses = lambda body: "stream_options" in body and "unknown field stream_options"
    for text in ("where is my order", "good day"):
        assert world.agent(asks_for_counts=False).say(text) == "Done."

    assert len(model.refusals) == 1
    assert [(part.pruned, part.turns[0].uncounted) for part in world.history()] == [(True, 1)] * 2


@on()
def test_any_other_error_reaches_the_agent_at_once_and_is_recorded(world, model):
    model.will(500)
    with pytest.raises(API_ERRORS, match="Try again later"):
        world.agent().say("where is my order")

    assert len(model.heard) == 1
    assert [(part.failed, part.missed) for part in world.history()] == [(True, False)]


@on(proxied=True, stream=False)
def test_a_clients_retry_is_the_same_session_and_no_failure(world, model):
    model.will(429)
    agent = world.agent()
    with pytest.raises(API_ERRORS):
        agent.say("where is my order")
    agent.resume()
    world.agent().say("where is my order")

    (part,), _ = world.sessions()
    assert (part.failed, len(part.turns[0].usage), part.turns[0].uncounted) == (False, 1, 0)


@on(binds=False)  # thinking would have reached the agent already
def test_a_rate_limit_after_a_hidden_step_is_the_clients_to_wait_for(world, model, row):
    model.will(searches("track_parcel"), Fails(429, headers={"Retry-After": "2"}))
    agent = world.agent()
    with pytest.raises(API_ERRORS) as raised:
        agent.say("when will it come")
    response = raised.value.response
    assert (response.status_code, response.headers["Retry-After"], len(model.heard)) == (
        429,
        "2",
        2,
    )

    if row.proxied:
        model.will(wants("track_parcel"), wants("track_parcel"))
        agent.resume()
        assert agent.ran == [("track_parcel", ORDER)]
        assert model.heard[2].body == model.heard[0].body  # the failed step left nothing behind


@on(proxied=True, stream=True)
def test_once_words_are_streamed_the_proxy_waits_as_long_as_it_is_told(world, model):
    model.will(searches("track_parcel", text="Let me look."))
    model.will(Fails(429, headers={"Retry-After": "1"}), says("Tomorrow."))

    assert world.agent().say("when will it come") == "Let me look.Tomorrow."
    _, limited, answered = model.heard
    assert answered.time - limited.time >= 1


@on(api="gemini", stream=True)
def test_gemini_says_in_its_errors_body_how_long_to_wait(world, model):
    wait = {"@type": "type.googleapis.com/google.rpc.RetryInfo", "retryDelay": "3600s"}
    model.will(searches("track_parcel", text="Let me look."), Fails(429, details=[wait]))

    with pytest.raises(API_ERRORS, match="3600s"):
        world.agent().say("when will it come")
    assert len(model.heard) == 2


@on(api="chat", stream=True)
def test_once_words_are_streamed_the_proxy_makes_a_lost_connection_again(world, model):
    model.will(searches("track_parcel", text="Let me look."), HANGS_UP, says("Tomorrow."))
    assert world.agent().say("when will it come") == "Let me look.Tomorrow."


@on(stream=True)
def test_an_error_after_a_stream_has_begun_reaches_the_client(world, model):
    model.will(searches("track_parcel", text="Let me look."), 403)
    with pytest.raises(API_ERRORS, match="Try again later"):
        world.agent().say("when will it come")
