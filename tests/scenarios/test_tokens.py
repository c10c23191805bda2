"""Token counts: what the history keeps, what the agent is told, and requests that only count."""

import httpx
import pytest

from smart_router.protocol import Usage
from tests.proxy.servers import wants
from tests.proxy.wire import Reply
from tests.scenarios import rules
from tests.scenarios.rows import on
from tests.scenarios.world import ORDER, next_request, searches

CACHE = {"cached_tokens": 600, "cache_write_tokens": 300}
THOUGHTS = {"reasoning_tokens": 5}
GEMINI = {
    **{"promptTokenCount": 900, "toolUsePromptTokenCount": 100, "cachedContentTokenCount": 600},
    **{"candidatesTokenCount": 7, "thoughtsTokenCount": 5, "totalTokenCount": 1012},
}
# One bill in each API's words: 1,000 tokens in, 600 of them cached, and 7 out beside the thoughts.
BILLS = {
    "chat": {"prompt_tokens": 1000, "prompt_tokens_details": CACHE, "total_tokens": 1012}
    | {"completion_tokens": 12, "completion_tokens_details": THOUGHTS},
    "responses": {"input_tokens": 1000, "input_tokens_details": CACHE, "total_tokens": 1012}
    | {"output_tokens": 12, "output_tokens_details": THOUGHTS},
    "messages": {"input_tokens": 100, "cache_read_input_tokens": 600, "output_tokens": 7}
    | {"cache_creation_input_tokens": 300}
    | {"cache_creation": {"ephemeral_5m_input_tokens": 100, "ephemeral_1h_input_tokens": 200}},
    "gemini": GEMINI,
    "adk": GEMINI,
}
BESIDE = {
    "chat": {"cache_written": 300, "thoughts": 5},
    "responses": {"cache_written": 300, "thoughts": 5},
    "messages": {"cache_written": 300, "cache_written_long": 200},
    "gemini": {"thoughts": 5},
    "adk": {"thoughts": 5},
}


def billed(counts):
    return lambda whole: whole.update({"usage" if "usage" in whole else "usageMetadata": counts})


@pytest.fixture
def own_bills(world):
    world.waive(rules.every_token_is_told)


@on()
@pytest.mark.usefixtures("own_bills")
def test_the_history_counts_the_cache_as_part_of_the_prompt(world, model, row):
    model.will(Reply("Done.", edit=billed(BILLS[row.api])))
    world.agent().say("where is my order")

    usage = Usage(prompt=1000, cached=600, output=7, model=row.model, **BESIDE[row.api])
    assert world.turns()[0].usage == [usage]


@on(api="chat")
@pytest.mark.usefixtures("own_bills")
@pytest.mark.parametrize(
    ("counts", "read"),
    [
        ({"prompt_cache_hit_tokens": 600, "prompt_cache_miss_tokens": 400}, {"cached": 600}),
        (
            {"cache_read_input_tokens": 600, "cache_creation_input_tokens": 300},
            {"cached": 600, "cache_written": 300},
        ),
        ({"prompt_tokens": 400, "cache_read_input_tokens": 600}, {"cached": 600}),
        ({"total_tokens": 1012}, {"thoughts": 5}),
        ({"prompt_tokens_details": None, "completion_tokens_details": None}, {}),
    ],
    ids=["DeepSeek", "Claude through a gateway", "the cache apart", "Gemini's thoughts", "nulls"],
)
def test_counts_that_other_servers_spell_their_own_way_are_read(world, model, row, counts, read):
    usual = {"prompt_tokens": 1000, "completion_tokens": 7, "total_tokens": 1007}
    model.will(Reply("Done.", edit=billed(usual | counts)))
    world.agent().say("where is my order")

    assert world.turns()[0].usage == [Usage(prompt=1000, output=7, model=row.model, **read)]


@on(api="chat", stream=True)
def test_counts_of_zero_do_not_end_a_stream(world, model):
    zeros = {"prompt_tokens": 0, "completion_tokens": 0, "total_tokens": 0}
    model.restream = lambda events: (
        each if each == "[DONE]" else each | {"usage": each["usage"] or zeros} for each in events
    )
    model.will(searches("track_parcel"))
    world.agent().say("when will it come")

    assert [usage.prompt for usage in world.turns()[0].usage] == [p.tokens for p in world.prompts]


@on(api="messages")
@pytest.mark.usefixtures("own_bills")
def test_claudes_own_further_calls_are_counted(world, model):
    last = {"input_tokens": 100, "output_tokens": 7}
    compaction = {"type": "compaction", "input_tokens": 900, "output_tokens": 50}
    iterations = [compaction, {"type": "message", **last}]
    model.will(Reply("Done.", edit=billed(last | {"iterations": iterations})))
    world.agent().say("where is my order")

    usage = world.turns()[0].usage
    assert (sum(each.prompt for each in usage), sum(each.output for each in usage)) == (1000, 57)


def doubled(counts):
    """Less the counts that a client takes for the size of its context, with keys as ours."""
    return {
        "".join(f"_{c.lower()}" if c.isupper() else c for c in key): (
            doubled(count) if isinstance(count, dict) else 2 * count
        )
        for key, count in counts.items()
        if not key.startswith(("total", "promptToken", "toolUse"))
    }


@on()
@pytest.mark.usefixtures("own_bills")
def test_the_agent_is_told_the_sum_of_every_kind_of_token(world, model, row):
    edit = billed(BILLS[row.api])
    model.will(searches("track_parcel", edit=edit), Reply("Done.", edit=edit))
    agent = world.agent()
    agent.say("when will it come")

    (told,), twice = agent.usage, doubled(BILLS[row.api])
    assert {key: told.get(key) for key in twice} == twice
    assert agent.prompt_tokens == 2000
    if row.api == "messages":
        assert [call["input_tokens"] for call in told["iterations"]] == [100, 100]


@on(api=("chat", "responses", "gemini", "adk"))
def test_a_hidden_step_does_not_make_the_conversation_look_twice_as_long(world, model):
    model.will(searches("track_parcel"))
    agent = world.agent(instruction="Be brief. " * 1000)
    agent.say("when will it come")

    (told,), last = agent.usage, world.prompts[-1].tokens
    assert last <= (told.get("total_tokens") or told["prompt_token_count"]) < 1.2 * last


@on(name=("chat", "older_claude"))
def test_a_client_with_one_number_for_bill_and_context_is_not_made_to_compact_early(world, model):
    agent = world.agent(model="gpt-4o" if world.row.api == "chat" else "claude-sonnet-4-5")
    agent.headers["User-Agent"] = "langchain-anthropic/1.9"
    agent.say("where is my order")
    assert "track_parcel" not in world.prompts[-1].offered
    model.will(wants("track_parcel"))
    agent.say("It has not come. " * 17_000)

    assert agent.ran == [("track_parcel", ORDER)]
    assert len(world.prompts) == len(agent.usage)  # there was no hidden step


COUNTING = {
    "responses": ["/v1/responses/input_tokens", "/v1/responses/compact"],
    "messages": ["/v1/messages/count_tokens"],
    "gemini": ["/v1beta/models/gemini-3.5-flash:countTokens"],
}


@on(api=tuple(COUNTING), stream=False)
def test_counting_and_compacting_go_out_as_the_next_call_would(world, model, row):
    model.will(wants("track_parcel"), wants("track_parcel", "refund_order"))
    agent = world.agent()
    agent.add_user("a refund please")
    agent.add_results(agent.ask()[1])
    body, headers = next_request(world, agent)
    body.pop("max_tokens", None)
    if row.api == "gemini":
        body = {"generateContentRequest": body | {"model": f"models/{row.model}"}}
    for path in COUNTING[row.api]:
        assert httpx.post(agent.url + path, json=body, headers=headers).status_code == 200
    agent.resume()

    _, _, *counted, sent = world.prompts
    assert counted == [sent] * len(COUNTING[row.api])
    assert [len(turn.usage) for turn in world.turns()] == [3]
