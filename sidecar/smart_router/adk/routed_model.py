"""Stands between ADK and the model for one call.

Requests are edited here, after every callback, and replies are translated here, before any. So the
agent's callbacks, other plugins, traces and stored events see the whole tool list and real calls.
And a tool that a callback forces is kept, while one that it takes away is never offered.

ADK has no hook at this place. After the before_model callbacks it asks the invocation's agent for
its model, so for that moment the invocation is given a stand-in for the agent. The agent itself,
which other sessions share, is never changed. If ADK does not ask, the request goes out whole.
"""

import time
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from google.adk.agents.invocation_context import InvocationContext
from google.adk.models.base_llm import BaseLlm
from google.adk.models.llm_request import LlmRequest
from google.adk.models.llm_response import LlmResponse

from smart_router.adk import proxied, resending
from smart_router.adk.steering import Steering
from smart_router.adk.turns import AgentTurn, Run
from smart_router.client.advisor import RunningStep
from smart_router.dialects.adk import ADK, failure_of, joined, parts_of, response_with
from smart_router.engine.conversation import Reply
from smart_router.engine.edit import Delivery, Edit
from smart_router.protocol import Reason
from smart_router.rehearsal.scene import Scene

_Responses = AsyncGenerator[LlmResponse, None]
_FAILED = Reply(failed=True)


def intercept(context: InvocationContext, wrap: Callable[[BaseLlm], object]) -> None:
    """Has this invocation's next model call go through `wrap(model)`."""
    agent: Any = agent_of(context)

    async def model(readonly_context: object) -> object:
        context.agent = agent
        resolve = getattr(agent, "canonical_model_async", None)
        return wrap(await resolve(readonly_context) if resolve else agent.canonical_model)

    context.agent = _StandIn(agent, model)  # type: ignore[assignment]


def agent_of(context: InvocationContext) -> object:
    """The real agent. The stand-in stays in place if a callback answers for the model."""
    agent: Any = context.agent
    return agent._agent if type(agent) is _StandIn else agent


class _StandIn:
    """The agent in every way but one."""

    def __init__(self, agent: object, model: object) -> None:
        self.__dict__.update(_agent=agent, canonical_model_async=model)

    def __getattribute__(self, name: str) -> Any:
        own = object.__getattribute__(self, "__dict__")
        if name == "__dict__" and not own:
            return own
        return own[name] if name in own else getattr(own["_agent"], name)

    def __setattr__(self, name: str, value: object) -> None:
        setattr(self._agent, name, value)

    def __eq__(self, other: object) -> bool:
        return bool(self._agent == other)


@dataclass
class RoutedModel:
    model: BaseLlm
    steering: Steering
    context: InvocationContext
    run: Run
    turn: AgentTurn

    async def generate_content_async(self, request: LlmRequest, stream: bool = False) -> _Responses:
        model, step = self.model, None
        try:
            if proxied.has_proxy(self.steering.policy):
                model = await proxied.marking(model)
            step, edit = await self.steering.begin(
                self.context, self.run, self.turn, request, model
            )
        except Exception:
            self._fail_open()
        routed = step and self._routed(model, request, stream, step, edit)
        if step and routed and (scene := self.steering.rehearser.scene(step)):
            routed = self._rehearsed(routed, scene, model, request, stream)
        async with aclosing(routed or model.generate_content_async(request, stream)) as responses:
            async for response in responses:
                yield response

    async def _rehearsed(
        self, responses: _Responses, scene: Scene, model: BaseLlm, request: LlmRequest, stream: bool
    ) -> _Responses:
        heard, whole, real = scene.conversation, [], _FAILED
        copier = partial(resending.resender, model, resending.kept(request), stream, heard)
        async with aclosing(responses):
            async for response in responses:
                if not response.partial:  # read now, since a callback may change it
                    whole.append(response)
                    real = ADK.reply(joined(whole), heard, time.time())
                yield response
        if request.model == heard.model:  # and not a fallback
            self.steering.rehearser.after(scene, real, copier)

    async def _routed(
        self, model: BaseLlm, request: LlmRequest, stream: bool, step: RunningStep, edit: Edit
    ) -> _Responses:
        hidden: list[LlmResponse] = []
        billed = len(step.dialogue.turn.usage)
        while True:
            sent, edit = self._written(request, step, edit)
            # Only a whole reply shows which calls are ours. An untouched one is just noted.
            holds = sent is not request or bool(edit.own or hidden)
            held: list[LlmResponse] = []
            called_at, noted = time.time(), False
            responses = model.generate_content_async(sent, stream)
            passing = _holding(responses, edit, held) if holds else responses
            try:
                async with aclosing(responses), aclosing(passing):
                    async for response in passing:
                        if not response.partial:
                            await self._note(step, response, called_at, again=noted)
                            noted = True
                        yield response
            except Exception as error:
                effect = None if noted else await self._settle(step, failure_of(error) or _FAILED)
                if not isinstance(effect, Edit):
                    raise
                edit = effect
                continue
            request.model = sent.model  # FallbackModel names the one that answered there
            if not held:
                return
            response = joined(held)
            effect = await self._settle(step, ADK.reply(response, step.conversation, called_at))
            if isinstance(effect, Delivery):
                self.turn.unstamped += step.dialogue.turn.usage[billed:]
                yield ADK.show(response, self._within_compaction(effect), hidden)
                return
            # The next call uses the explicit cache that this one may have made.
            request.cache_metadata = response.cache_metadata or request.cache_metadata
            hidden.append(response)
            edit = effect

    def _written(
        self, request: LlmRequest, step: RunningStep, edit: Edit
    ) -> tuple[LlmRequest, Edit]:
        try:
            return ADK.write(request, step.conversation, edit), edit
        except Exception:
            self._fail_open()
            return request, Edit()

    async def _settle(self, step: RunningStep, reply: Reply) -> Edit | Delivery:
        self.steering.rehearser.note(reply)
        try:
            return await step.advance(reply, self.steering.config.deadline_seconds)
        except Exception:
            self._fail_open()
            return Delivery()

    async def _note(
        self, step: RunningStep, response: LlmResponse, called_at: float, *, again: bool
    ) -> None:
        """One streamed reply can end in several whole responses, which ADK acts on one by one."""
        reply, turn = ADK.reply(response, step.conversation, called_at), step.dialogue.turn
        if again:
            step.dialogue.amend_step(reply, step.conversation.model)
        else:
            await self._settle(step, replace(reply, refusal=None))
        self.turn.unstamped = turn.usage[-1:] if reply.usage else []

    def _within_compaction(self, delivery: Delivery) -> Delivery:
        """ADK compacts by the size of the prompt, so it is told no more than the true one."""
        compaction = self.context.events_compaction_config
        by_tokens = compaction is not None and compaction.token_threshold is not None
        return replace(delivery, spared_tokens=0) if by_tokens else delivery

    def _fail_open(self) -> None:
        self.turn.dialogue.release(Reason.FAIL_OPEN)  # this call goes out whole, so the rest must
        self.steering.advisor.link.outbox.count("fail_open")
        notices = self.steering.advisor.notices
        notices.warn("Smart Router's edit of a request failed and was skipped.", exc_info=True)


async def _holding(responses: _Responses, edit: Edit, held: list[LlmResponse]) -> _Responses:
    """A stream's chunks, less our calls. Whole responses are put in `held`."""
    hiding = True  # the latest call may be ours. Only one of its chunks names it.
    async for response in responses:
        if not response.partial:
            held.append(response)
            continue
        parts, kept = parts_of(response), []
        for part in parts:
            if part.function_call and (name := part.function_call.name):
                hiding = any(own.startswith(name) for own in edit.own)
            kept += [] if part.function_call and hiding else [part]
        if not response.error_code and (kept or not parts):  # the whole response tells of an error
            yield response if kept == parts else response_with(response, kept)
