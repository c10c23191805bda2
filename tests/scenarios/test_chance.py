"""Seeded conversations that mix what the other scenarios try one at a time."""

import random

import pytest

from tests.proxy.agents import API_ERRORS, NAMES
from tests.proxy.servers import wants
from tests.proxy.wire import Reply
from tests.scenarios import rules
from tests.scenarios.rows import on
from tests.scenarios.world import ORDER


def any_step(chance):
    text, query = chance.choice(["", "Let me look."]), {"query": chance.choice(NAMES)}
    beside = [("find_order", ORDER)] * chance.randrange(2)

    def search(prompt):
        if "find_tools" not in prompt.declared:
            return Reply("I have every tool.", beside)
        return Reply(text, [("find_tools", query), *beside])

    calls = wants(*chance.sample(NAMES, chance.randint(1, 2)), text=text)
    return chance.choices([search, calls, 403], weights=[3, 3, 1])[0]


def error_of(turn):
    try:
        turn()
    except API_ERRORS as error:
        return str(error)
    return None


@on(variants=True)
@pytest.mark.parametrize("seed", range(2))
def test_between_two_replicas_only_the_providers_own_errors_reach_the_agent(
    world, model, router, row, seed
):
    world.waive(rules.append_only, rules.no_refusal)
    chance = random.Random(f"{row.name} {world.stream} {seed}")
    router.top_up = chance.choice(["none", "append", "lean"])
    replicas = world.replica(), world.replica()
    agent = world.agent(session=chance.choice([None, "s"]))
    ask = agent.ask

    def ask_either(*turn):
        world.move(agent, chance.choice(replicas))
        return ask(*turn)

    agent.ask = ask_either
    for turn in range(5):
        model.script = [any_step(chance) for _ in range(chance.randrange(4))]
        agent.add_user(f"{chance.choice(['a refund', 'an invoice', 'help'])} for order {turn}")
        while error := error_of(agent.resume):
            assert "Try again later" in error
