"""Plays a log as shadow would have seen it, and draws the steps to rehearse. It calls no model."""

import heapq
import json
from collections import Counter
from collections.abc import AsyncIterator, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from random import Random

from smart_router.client.advisor import Advisor, RunningStep
from smart_router.dialects import DIALECTS
from smart_router.dialects.base import MALFORMED, Json
from smart_router.engine.conversation import Message, Reply, digest_of
from smart_router.engine.dialogue import Dialogue, Identity
from smart_router.errors import InputError
from smart_router.protocol import Need, Tool, Usage
from smart_router.providers.bill import dollars
from smart_router.providers.pricing import Pricing, tariff_for
from smart_router.rehearsal.copies import may_act
from smart_router.rehearsal.rehearser import prompt_tokens
from smart_router.rehearsal.sampling import Sampler
from smart_router.rehearsal.scene import Scene
from smart_router_operator.history.readers import Exchange

PATIENCE_SECONDS = 300  # for the sidecar, which must index each catalogue first


@dataclass(frozen=True)
class LoggedStep:
    exchange: Exchange
    number: int  # in its session, from 1
    scene: Scene
    weight: float = 1

    @property
    def real(self) -> Reply:
        return Reply(text=self.exchange.text, calls=self.exchange.calls)

    @property
    def key(self) -> str:
        """It differs wherever either take would be sent differently."""
        exchange, state = self.exchange, self.scene.routed.state
        routed = state.model_dump_json(include={"asides", "declared", "handed"})
        route = state.route and state.route.model_dump_json(exclude={"arm", "epoch"})
        sent = json.dumps([exchange.session, exchange.model, exchange.request], default=str)
        return digest_of(sent, routed, route or "")

    def likely_usd(self, pricing: Pricing) -> float:
        """As if nothing were cached, and every call were as large as the real one."""
        prompt = round(prompt_tokens(self.scene.conversation, self.real))
        output = round(Message("assistant", self.exchange.text, self.exchange.calls).tokens)
        price = tariff_for(self.exchange.model, pricing).at(prompt)
        calls = 3 if self.scene.need(self.real) is Need.ABSENT else 2
        return calls * dollars(Usage(prompt=prompt, output=output), price)


@dataclass
class Draw:
    steps: list[LoggedStep] = field(default_factory=list)
    eligible: int = 0
    left_out: Counter[str] = field(default_factory=Counter)  # by the reason, in words


def completed(
    exchanges: Iterable[Exchange], catalog: Sequence[Tool], model: str | None
) -> Iterator[Exchange]:
    """With the catalogue's tools where the log has none, and with `model` in place of its own."""
    declared = {api: _declarations(api, catalog) for api in DIALECTS}
    for exchange in exchanges:
        request, name = exchange.request, model or exchange.model
        if not name:
            raise InputError("the log does not name its model; give one with --model")
        if catalog and not request.get("tools"):
            request = request | {"tools": declared[exchange.api]}
        named = {} if exchange.api == "gemini" else {"model": name}
        yield exchange._replace(model=name, request=request | named)


def _declarations(api: str, catalog: Sequence[Tool]) -> list[Json]:
    schema = {"messages": "input_schema", "gemini": "parametersJsonSchema"}.get(api, "parameters")
    functions = [
        {"name": t.name, "description": t.description, schema: t.parameters or {"type": "object"}}
        for t in catalog
    ]
    forms: dict[str, list[Json]] = {
        "chat": [{"type": "function", "function": each} for each in functions],
        "responses": [{"type": "function", "strict": False, **each} for each in functions],
        "gemini": [{"functionDeclarations": functions}],
    }
    return forms.get(api, functions)


async def draw(
    exchanges: Iterable[Exchange], advisor: Advisor, pricing: Pricing, most: int
) -> Draw:
    """Priority sampling: it holds only the steps that it will keep, and its weights are fair."""
    drawn, sampler, random = Draw(), Sampler(Random()), Random(0)
    best: list[tuple[float, int, float, LoggedStep]] = []
    async for step in _steps(exchanges, advisor, pricing, drawn.left_out):
        drawn.eligible += 1
        chance = sampler.chance(step.scene.need(step.real))
        heapq.heappush(best, (chance / (1 - random.random()), drawn.eligible, chance, step))
        if len(best) > most + 1:
            heapq.heappop(best)
    bar = heapq.heappop(best)[0] if len(best) > most else 0
    for _, _, chance, step in sorted(best, key=lambda entry: entry[1]):
        drawn.steps.append(replace(step, weight=max(bar / chance, 1)))
    return drawn


async def _steps(
    exchanges: Iterable[Exchange], advisor: Advisor, pricing: Pricing, left_out: Counter[str]
) -> AsyncIterator[LoggedStep]:
    policy = await advisor.link.current_state(PATIENCE_SECONDS)
    dialogue, number = Dialogue(Identity("")), 0
    for exchange in exchanges:
        if (identity := Identity(exchange.session, exchange.agent)) != dialogue.identity:
            dialogue, number = Dialogue(identity), 0
        number += 1
        try:
            heard = DIALECTS[exchange.api].read(exchange.request, exchange.model)
        except MALFORMED:
            left_out["cannot be read"] += 1
            continue
        if not (heard.stops and heard.tools.prunable):
            left_out["have no tools or no message (--catalog gives the tools)"] += 1
        elif may_act(exchange.request, exchange.model):
            left_out["have a tool that the provider runs, or a dearer tier"] += 1
        elif not tariff_for(exchange.model, pricing).known:
            left_out[f"are for {exchange.model}, whose price is unknown (see --pricing)"] += 1
        elif not all(heard.tools.has(call.name) for call in exchange.calls):
            left_out["call a tool that is not declared"] += 1
        else:
            context = advisor.context(policy, exchange.agent, exchange.model)
            await RunningStep(advisor, dialogue, heard, context).begin(PATIENCE_SECONDS)
            if scene := Scene.of(dialogue, heard, context):
                yield LoggedStep(exchange, number, scene)
            else:
                left_out["would keep every tool (`explain` says why)"] += 1
