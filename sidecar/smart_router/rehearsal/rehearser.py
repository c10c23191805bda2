"""Rehearses a sample of a front end's steps in the background, within the app's budget.

No method that a front end calls waits or raises. What is not rehearsed is counted, by its cause.
"""

import asyncio
import contextvars
import time
import uuid
from collections.abc import Awaitable, Callable
from contextlib import suppress
from random import Random
from typing import NamedTuple

from smart_router.backoff import Backoff
from smart_router.client.advisor import Advisor, RunningStep
from smart_router.client.transport import SidecarError
from smart_router.engine.conversation import Conversation, Reply
from smart_router.engine.edit import Edit
from smart_router.limits import MIB
from smart_router.protocol import CHARS_PER_TOKEN, Rehearsal, RehearsalRequest
from smart_router.rehearsal.sampling import Sampler
from smart_router.rehearsal.scene import Ask, Playing, Scene, wanted_output

_SIDECAR_SECONDS = 5
_LONGEST_SECONDS = 600
# A rehearsal keeps its request in memory. Each counts as at least one of these mebibytes.
_ROOM_BYTES = 8 * MIB
_USUAL_CALLS = 3  # one unchanged, one that asks for a tool, and one that calls it
_PROMPT_GROWTH = 1.25  # our own tools and hidden steps can outweigh what is pruned


class Resender(NamedTuple):
    """Sends copies of one request, to where the agent sent it and with the agent's own key."""

    send: Callable[[Edit], Awaitable[Reply]]
    most_output: int


# Given the limit that a reply should have. None if the request must not be sent twice.
Copier = Callable[[int], Resender | None]


class Rehearser:
    def __init__(self, advisor: Advisor) -> None:
        self._advisor, self._link = advisor, advisor.link
        self._sampler = Sampler(Random())
        self._running: dict[asyncio.Task[None], int] = {}  # with the room that each takes
        self._pauses = Backoff(60, 3600)
        self._paused_until = 0.0

    def scene(self, step: RunningStep) -> Scene | None:
        """Call it before the model is asked. None if the step is not one to rehearse."""
        policy = step.context.policy
        if policy and policy.rehearse:
            try:
                return Scene.of(step.dialogue, step.conversation, step.context)
            except Exception as error:
                self._fault(error)
        return None

    def note(self, reply: Reply) -> None:
        """Of any model call. Rehearsals share the agent's rate limit, so they give way at once."""
        if reply.rate_limited and not self._is_paused():
            self._paused_until = time.monotonic() + self._pauses.next()

    def after(self, scene: Scene, real: Reply, copier: Copier, birth: str = "") -> None:
        """The agent has had the `real` reply. `birth` is the session's, if that is known late."""
        try:
            with self._advisor.lock:
                self._consider(scene, real, copier, birth)
        except Exception as error:
            self._fault(error)

    async def finish(self, seconds: float) -> None:
        """Gives this loop's rehearsals some time, and then ends them."""
        loop = asyncio.get_running_loop()
        if tasks := [task for task in list(self._running) if task.get_loop() is loop]:
            await asyncio.wait(tasks, timeout=seconds)
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks)

    def _consider(self, scene: Scene, real: Reply, copier: Copier, birth: str) -> None:
        if real.failed or real.cut_off or not (weight := self._sampler.weight(scene.need(real))):
            return
        running = self._running.items()
        self._running = {t: n for t, n in running if not (t.done() or t.get_loop().is_closed())}
        room = max(_size(scene.conversation), MIB)
        if self._is_paused():
            self._count("rate-limited")
        elif room + sum(self._running.values()) > _ROOM_BYTES:
            self._count("busy")
        elif (resender := copier(wanted_output(real))) is None:
            self._count("unsafe")
        else:
            # In an empty context, so that the agent's traces show nothing of it.
            work = self._rehearse(scene, real, resender, weight, birth)
            self._running[asyncio.create_task(work, context=contextvars.Context())] = room

    async def _rehearse(
        self, scene: Scene, real: Reply, resender: Resender, weight: float, birth: str
    ) -> None:
        conversation, calls = scene.conversation, 0
        reservation = RehearsalRequest(
            id=uuid.uuid4().hex,
            model=conversation.model,
            calls=_USUAL_CALLS,
            prompt_tokens=round(_PROMPT_GROWTH * prompt_tokens(conversation, real)),
            output_tokens=resender.most_output,
        )

        async def send(edit: Edit) -> Reply | None:
            nonlocal calls
            calls += 1
            one_more = reservation.model_copy(update={"calls": 1})
            if (calls > _USUAL_CALLS and not await self._reserve(one_more)) or not self._may_send():
                return None
            self.note(reply := await resender.send(edit))
            return reply

        if not await self._reserve(reservation):
            return
        playing = Playing(scene, real, asking(self._advisor, scene), send)
        try:
            with suppress(TimeoutError):
                await asyncio.wait_for(playing.play(), _LONGEST_SECONDS)
        except Exception as error:
            self._fault(error)
        finally:
            self._record(scene, playing.record(reservation.id, weight), birth)

    async def _reserve(self, ask: RehearsalRequest) -> bool:
        try:
            return (await self._link.reserve(ask, _SIDECAR_SECONDS)).refusal is None
        except SidecarError as error:
            self._fault(error)
            return False

    def _record(self, scene: Scene, rehearsal: Rehearsal, birth: str) -> None:
        if rehearsal.routed.label:
            self._pauses.reset()
        ending = "rate-limited" if self._is_paused() else "unanswered"
        self._count("done" if rehearsal.routed.label else ending)
        if part := scene.control.part():
            own = {"turns": [], "menu": None, "rehearsals": [rehearsal]}
            self._link.outbox.add(part.model_copy(update=own | {"birth": birth or part.birth}))

    def _may_send(self) -> bool:
        policy = self._link.state
        return policy is not None and policy.rehearse and not self._is_paused()

    def _is_paused(self) -> bool:
        return time.monotonic() < self._paused_until

    def _count(self, event: str) -> None:
        self._link.outbox.count(f"rehearsal_{event}")

    def _fault(self, error: Exception) -> None:
        """Without the error's message, which may quote a request or a key."""
        self._count("fault")
        self._advisor.notices.warn(f"A rehearsal failed with {type(error).__name__}.")


def asking(advisor: Advisor, scene: Scene) -> Ask:
    """Takes a rehearsal's searches to the sidecar."""
    catalog = advisor.catalog(scene.control.identity.agent, scene.conversation.tools)
    return lambda question: advisor.answer(question, catalog, _SIDECAR_SECONDS)


def prompt_tokens(conversation: Conversation, real: Reply) -> float:
    """As the provider counted them, or else an estimate."""
    if real.usage:
        return real.usage.prompt
    instruction = len(conversation.instruction) / CHARS_PER_TOKEN
    return conversation.tools.tokens + instruction + conversation.stops[-1].tokens


def _size(conversation: Conversation) -> int:
    said = conversation.messages
    return sum(len(text) for each in said for text in (each.text, each.results, *each.media))
