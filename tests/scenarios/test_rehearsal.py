"""A control's step is sent twice more, and nobody but the history hears of it."""

import asyncio

import pytest
from google.adk.agents.context_cache_config import ContextCacheConfig
from google.adk.tools import google_search

from smart_router.rehearsal import rehearser, sampling
from smart_router.storage.history import merge_parts
from tests.proxy.agents import API_ERRORS, KEY, NAMES, gemini_client
from tests.proxy.servers import wants
from tests.scenarios import rules
from tests.scenarios.adk_agent import _http, run
from tests.scenarios.rows import on
from tests.scenarios.world import EVERY_TOOL, ORDER, calls, dispatches, says, searches
from tests.support.sidecar import eventually

plain = on(stream=False)
one_of_each = on(api=("chat", "adk"), stream=False)


@pytest.fixture(autouse=True)
def rehearsing_every_step(world, router, monkeypatch):
    router.state = {"mode": "shadow", "rehearse": True}
    monkeypatch.setattr(sampling.Sampler, "weight", lambda *_: 2.0)
    # These take each of the provider's requests for the agent's own.
    world.waive(rules.append_only, rules.every_token_is_told, rules.controls_are_untouched)


def agent_in(world, **attributes):
    """Each of its turns is one step, so that the provider's script is played in order."""
    return world.agent(enders=NAMES, **attributes)


def wait_for(world, condition):
    """The plugin rehearses on the agent's loop, which runs only when it is told to."""
    eventually(lambda: run(asyncio.sleep(0.01)) or condition(), "a rehearsal")


def events(world, count=1):
    def counted():
        counts = world.router.counts.items()
        return {name[10:]: n for name, n in counts if name.startswith("rehearsal_")}

    wait_for(world, lambda: sum(counted().values()) >= count)
    return counted()


def rehearsals(world, count=1):
    events(world, count)
    return [each for part in world.history() for each in part.rehearsals]


@on(variants=True, stored=False)
def test_a_model_that_asks_for_its_tool(world, model, router):
    model.will(*[wants("track_parcel")] * 4)
    agent = agent_in(world)
    agent.say("when will it come")
    (rehearsal,) = rehearsals(world)

    assert (rehearsal.need, rehearsal.tools, rehearsal.weight) == ("absent", ["track_parcel"], 2)
    assert (rehearsal.routed.label, rehearsal.unchanged.label) == ("asked", "same")
    assert rehearsal.routed.same_arguments
    real, unchanged, *routed = world.prompts
    assert unchanged == real
    assert "track_parcel" not in routed[0].offered
    assert [usage.prompt for usage in rehearsal.routed.usage] == [each.tokens for each in routed]
    assert [usage.prompt for usage in rehearsal.unchanged.usage] == [real.tokens]

    assert agent.ran == [("track_parcel", ORDER)]
    assert agent.prompt_tokens == real.tokens
    assert [(len(turn.usage), turn.found) for turn in world.turns()] == [(1, [])]
    assert not router.counts["find_tools"]
    assert "when will it come" not in repr(world.history())


@one_of_each
@pytest.mark.parametrize(
    ("routed", "label", "same_arguments"),
    [
        (dispatches("refund_order"), "same", True),
        (dispatches("refund_order", {"id": "8"}), "same", False),
        (calls("cancel_order"), "other", None),
        (says("Sorry, I cannot."), "no-call", None),
        (calls("cancel_order", cut_off=True), "other", None),
        (503, None, None),
    ],
    ids=["same", "garbled", "another", "apology", "cut off", "error"],
)
def test_a_tool_that_would_have_been_handed_over(world, model, routed, label, same_arguments):
    model.will(calls("refund_order"), calls("refund_order"), routed)
    agent_in(world).say("I want a refund")
    (rehearsal,) = rehearsals(world)

    assert "refund_order" in world.prompts[2].offered - {*world.prompts[2].declared}
    assert (rehearsal.need, rehearsal.routed.label) == ("handed", label)
    assert rehearsal.routed.same_arguments is same_arguments


@one_of_each
def test_asking_for_one_tool_while_calling_another_is_no_loss(world, model):
    model.will(*[wants("find_order", "track_parcel")] * 3)
    agent_in(world).say("where is it")
    assert [each.routed.label for each in rehearsals(world)] == ["asked"]


@on(variants=True, stream=False, stored=False)
def test_a_later_step_is_rehearsed_and_the_session_goes_on_untouched(world, model, router):
    router.state["mode"], router.arm = "active", "holdout"
    model.will(*[wants("track_parcel")] * 4, *[wants("refund_order")] * 3)
    agent = agent_in(world)
    agent.say("when will it come")
    events(world)
    agent.say("I want a refund")
    first, second = rehearsals(world, 2)

    real, later, routed = world.prompts[0], world.prompts[4], world.prompts[-1]
    assert later.pieces[: len(real.pieces)] == real.pieces
    assert routed.offered & EVERY_TOOL == EVERY_TOOL - {"send_invoice", "reset_password"}
    assert (first.need, second.need, second.routed.label) == ("absent", "handed", "same")


@on(stored=True, stream=False)
def test_a_reply_that_goes_on_from_a_stored_one_is_given_all_its_tools_anew(world, model):
    model.will(*[says("Which order?")] * 3, *[wants("refund_order")] * 3)
    agent = agent_in(world)
    agent.say("I want a refund")
    events(world)
    agent.say("order 7")

    assert rehearsals(world, 2)[1].routed.label == "same"
    assert [each.body.get("store") for each in model.heard[3:]] == [None, False, False]


@one_of_each
def test_the_agent_does_not_wait_for_it(world, model, router, monkeypatch):
    for front_end in ("proxy.process", "adk.plugin"):
        monkeypatch.setattr(f"smart_router.{front_end}._REHEARSING_SECONDS", 0.01)
    router.hung.add("rehearsals")
    agent = agent_in(world)
    assert [agent.say("hello"), agent.say("again")] == ["Done.", "Done."]
    assert len(model.heard) == 2
    assert not router.counts["rehearsal_fault"]  # which is what ends the wait for the sidecar


@one_of_each
@pytest.mark.parametrize("state", [{"mode": "shadow"}, {"mode": "active", "rehearse": True}])
def test_it_is_off_by_default_and_a_routed_session_is_never_rehearsed(world, model, router, state):
    router.state = state
    agent_in(world).say("hello")
    world.history()
    assert (len(model.heard), router.reservations) == (1, [])


@plain
def test_a_copy_has_the_agents_key_and_a_limit_and_is_not_taken_for_a_retry(world, model, router):
    agent = agent_in(world, headers={"Idempotency-Key": "once"})
    if not world.row.proxied:
        agent.options["http_options"] = {"headers": agent.headers}
    agent.say("hello")
    rehearsals(world)

    assert ["Idempotency-Key" in each.headers for each in model.heard] == [True, False, False]
    assert all(KEY in repr(each.headers) for each in model.heard)
    (reserved,) = router.reservations
    assert all(
        f":{reserved.output_tokens}" in e.raw.decode().replace(" ", "") for e in model.heard[1:]
    )
    assert reserved.prompt_tokens >= world.prompts[0].tokens
    assert KEY not in repr([world.history(), router.reservations, world.log.text])


@plain
def test_a_request_with_a_tool_that_the_provider_runs_is_sent_once(world, model, router):
    hosted = {
        "chat": {"type": "a_type_that_we_do_not_know"},
        "responses": {"type": "web_search"},
        "messages": {"type": "web_search_20250305", "name": "web_search"},
        "gemini": {"google_search": {}},
        "adk": google_search,
    }
    agent_in(world, other_tools=[hosted[world.row.api]]).say("hello")
    assert events(world) == {"unsafe": 1}
    assert (len(model.heard), router.reservations) == (1, [])


@on(name="conversation", stream=False)
def test_a_request_that_adds_to_a_stored_conversation_is_sent_once(world, model):
    agent_in(world).say("hello")
    assert (events(world), len(model.heard)) == ({"unsafe": 1}, 1)


@on(name="adk", stream=False)
def test_a_copy_makes_no_cache_at_gemini(world, model, monkeypatch):
    caching = "google.adk.models.gemini_context_cache_manager.GeminiContextCacheManager"
    asked = []

    async def handle(_, request):
        asked.append(request)

    monkeypatch.setattr(f"{caching}.handle_context_caching", handle)
    agent_in(world, app={"context_cache_config": ContextCacheConfig()}).say("hello")
    assert (events(world), len(asked)) == ({"done": 1}, 1)


@one_of_each
@pytest.mark.parametrize("calls_afforded", [0, 3])
def test_no_call_is_made_that_the_budget_has_not_covered(world, model, router, calls_afforded):
    router.affords = lambda _: sum(each.calls for each in router.reservations) <= calls_afforded
    model.will(*[wants("track_parcel")] * 2, *[searches("send_invoice")] * 3)
    agent_in(world).say("when will it come")
    wait_for(world, lambda: router.reservations and not router.affords(None))

    assert [each.routed.label for part in world.history() for each in part.rehearsals] in (
        [],
        [None],
    )
    assert len(model.heard) == 1 + calls_afforded


@one_of_each
def test_it_backs_off_at_its_first_429(world, model):
    model.will(says("Hello."), 429)
    agent = agent_in(world)
    agent.say("hello")
    events(world)
    agent.say("again")
    assert (events(world, 2), len(model.heard)) == ({"rate-limited": 2}, 3)


@on(api="adk", variants=True, stream=False)
def test_the_agents_client_does_not_retry_a_copy(world, model):
    model.will(says("Hello."), 429)
    agent = agent_in(world)
    llm = agent.llm()
    if world.row.family == "claude":
        llm.client.max_retries = 2
    else:
        retrying = {"retry_options": {"attempts": 3, "initial_delay": 0.001}}
        llm.client = gemini_client(agent.url, KEY, httpx_async_client=_http(None), **retrying)
    agent.llm = lambda: llm
    agent.say("hello")
    assert (events(world), len(model.heard)) == ({"rate-limited": 1}, 2)


@one_of_each
def test_it_backs_off_when_the_agent_gets_a_429(world, model):
    model.will(429)
    with pytest.raises(API_ERRORS):
        agent_in(world).say("hello")
    agent_in(world).say("hello")
    assert (events(world), len(model.heard)) == ({"rate-limited": 1}, 2)


@one_of_each
@pytest.mark.parametrize("part", ["Scene.of", "Playing.play", "wanted_output"])
def test_a_fault_in_it_is_counted_and_reaches_nobody(world, monkeypatch, part):
    def broken(*_):
        raise RuntimeError(KEY)

    monkeypatch.setattr(f"{rehearser.__name__}.{part}", broken)
    assert agent_in(world).say("hello") == "Done."
    assert events(world)["fault"] == 1
    assert KEY not in world.log.text


@one_of_each
def test_a_rehearsal_finds_its_session_in_the_history(world):
    agent_in(world).say("hello")
    events(world)
    (session,) = merge_parts(world.history())
    assert (len(session.turns), len(session.rehearsals)) == (1, 1)
