"""The rules that never break. Each is checked after every scenario, and yields what broke it."""

import json
import re
from itertools import pairwise

OURS = {"call_tool", "router_call_tool", "find_tools"}
_ADKS = {"transfer_to_agent", "helper"}


def _answered(world, asker):
    return [each for each in world.model.heard if each.whole and each.asker[0] is asker]


def no_fault(world):
    """A front end hides its own faults from the agent, but logs where they happened."""
    for record in world.log.records:
        if record.name.startswith("smart_router"):
            text = f"{record.getMessage()} {record.exc_text}"
            yield from [text] * ('  File "' in text)


def no_refusal(world):
    yield from world.model.refusals


def only_the_agents_tools(world):
    for heard in world.model.heard:
        if heard.prompt and (foreign := heard.prompt.offered - {*heard.asker[1], *OURS, *_ADKS}):
            yield foreign


def within_the_limit(world):
    limit = world.router.state.get("max_declarations")
    yield from (p.declared for p in world.prompts if limit and len(p.declared) > limit)


def append_only(world):
    for asker in world.askers:
        prompts = [each.prompt.pieces for each in _answered(world, asker)]
        for number, (earlier, later) in enumerate(pairwise(prompts), 1):
            changes = [(a, b) for a, b in zip(earlier, [*later, None], strict=False) if a != b]
            if changes:
                yield f"request {number} has {changes[0][1]} in place of {changes[0][0]}"


def nothing_of_ours_is_seen(world):
    for asker in world.askers:
        seen = repr([asker.agent.history, asker.agent.ran])
        if not OURS.intersection(asker.tools):
            yield from re.findall(r"(?:call_tool|find_tools|Does \w+\.).{0,60}", seen)


def every_reply_is_whole(world):
    for asker in world.askers:
        if asker.agent.ending not in (None, "stop"):
            yield asker.agent.ending


def controls_are_untouched(world):
    if world.router.arm == "holdout" and "max_declarations" not in world.router.state:
        for heard in world.model.heard:
            if heard.prompt and (heard.prompt.declared, heard.prompt.loaded) != (
                heard.asker[1],
                [],
            ):
                yield heard.prompt.declared


def no_reply_reaches_another(world):
    """By the random ids that the provider puts in its replies."""
    owners = {}
    for heard in world.model.heard:
        for issued in re.findall(r"_([0-9a-f]{24})", heard.raw.decode()):
            if owners.get(issued, heard.asker[0]) is not heard.asker[0]:
                yield issued
        for issued in re.findall(r"_([0-9a-f]{24})", json.dumps(heard.whole)):
            owners[issued] = heard.asker[0]


def every_token_is_told(world):
    """An error has no place for token counts."""
    for asker in world.askers:
        billed = sum(each.prompt.tokens for each in _answered(world, asker))
        if not asker.had_an_error and asker.agent.prompt_tokens != billed:
            yield f"billed {billed}, and told {asker.agent.prompt_tokens}"


RULES = [
    no_fault,
    *(no_refusal, only_the_agents_tools, within_the_limit, append_only, nothing_of_ours_is_seen),
    *(every_reply_is_whole, controls_are_untouched, no_reply_reaches_another, every_token_is_told),
]


def broken(world):
    kept = [rule for rule in RULES if rule not in world.waived]
    return [f"{rule.__name__}: {found}" for rule in kept for found in list(rule(world))[:1]]
