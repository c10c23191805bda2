"""Runs the engine for a front end, and takes its questions to the sidecar.

No method raises because of the sidecar. The engine is told that there was no answer.
"""

import threading
import time
from collections.abc import Awaitable, Callable, Hashable

from cachetools import LRUCache

from smart_router.client.link import AgentCatalog, Link
from smart_router.client.notices import Notices
from smart_router.client.transport import SidecarError
from smart_router.engine.conversation import Conversation, Reply, Toolset
from smart_router.engine.dialogue import Context, Dialogue
from smart_router.engine.edit import Delivery, Edit
from smart_router.engine.habits import Habits
from smart_router.engine.model_words import ModelWords
from smart_router.engine.questions import Question
from smart_router.engine.step import model_step
from smart_router.protocol import Reason, RouteRequest, State, TopUpRequest, Wire

# Tool lists may differ by user. Past this many, the least recently used is posted again.
_MOST_CATALOGS = 64
_MOST_AGENTS = 256

# A front end's chance to change a question, given the time by which it must be answered.
Amend = Callable[[Question, float], Awaitable[Question]]


class Advisor:
    def __init__(self, link: Link, notices: Notices) -> None:
        self.link = link
        self.notices = notices
        self._catalogs: LRUCache[tuple[str, str], AgentCatalog] = LRUCache(_MOST_CATALOGS)
        self._habits: LRUCache[Hashable, Habits] = LRUCache(_MOST_AGENTS)
        self._model_words = ModelWords()
        self.lock = threading.RLock()  # the plugin may be called from several threads

    def catalog(self, agent: str, tools: Toolset) -> AgentCatalog:
        key = (agent, tools.catalog_digest)
        with self.lock:
            if key not in self._catalogs:
                self._catalogs[key] = AgentCatalog(agent, tools.catalog)
            return self._catalogs[key]

    @property
    def model_words(self) -> ModelWords | None:
        state = self.link.state
        return self._model_words if state and state.history_text == "opening" else None

    def context(self, policy: State | None, *traffic: str) -> Context:
        """`traffic` names the agent, its model and where that is served."""
        with self.lock:
            if traffic not in self._habits:
                self._habits[traffic] = Habits()
            return Context(policy, self._habits[traffic], time.time(), model_words=self.model_words)

    async def answer(
        self, question: Question, catalog: AgentCatalog | None, seconds: float
    ) -> Wire | None:
        """Only a session that is ruled out from pruning may have no catalogue."""
        try:
            if isinstance(question, RouteRequest):
                reply = await self.link.route(catalog, question, seconds)
                if question.skip is Reason.FAIL_OPEN:
                    self.notices.warn("A session opens with over 1 MiB, so it gets every tool.")
                elif reply.reason is Reason.FAIL_OPEN and not question.skip:
                    self.notices.warn(
                        "The sidecar could not decide, so a session gets the full tool list. That"
                        " is usual while it is indexing an agent's tools; its log gives the cause."
                    )
                return reply
            assert catalog is not None
            if isinstance(question, TopUpRequest):
                return await self.link.top_up(catalog, question, seconds)
            return await self.link.search(catalog, question, seconds)
        except SidecarError as error:
            self.link.report(error)
            return None


class RunningStep:
    """A model step, as its front end sees it: each `Edit` to send, and then the `Delivery`."""

    def __init__(
        self,
        advisor: Advisor,
        dialogue: Dialogue,
        conversation: Conversation,
        context: Context,
        amend: Amend | None = None,
    ) -> None:
        self.dialogue, self.conversation, self.context = dialogue, conversation, context
        self._advisor = advisor
        self._amend = amend
        self._step = model_step(dialogue, conversation, context)

    async def begin(self, seconds: float) -> Edit:
        edit = await self.advance(None, seconds)
        assert isinstance(edit, Edit)
        return edit

    async def advance(self, reply: Reply | None, seconds: float) -> Edit | Delivery:
        """The questions that come before the next model call share the `seconds`."""
        advisor, deadline = self._advisor, time.monotonic() + seconds
        effect = self._send(reply)
        while not isinstance(effect, Edit | Delivery):
            question = await self._amend(effect, deadline) if self._amend else effect
            catalog = advisor.catalog(self.dialogue.identity.agent, self.conversation.tools)
            answer = await advisor.answer(question, catalog, deadline - time.monotonic())
            if isinstance(effect, RouteRequest):  # its answer may be newer than the last poll
                self.context.policy = advisor.link.state
                self.context.model_words = advisor.model_words
            effect = self._send(answer)
        for event, count in (+self.context.counts).items():
            advisor.link.outbox.count(event, count)
        self.context.counts.clear()
        return effect

    def _send(self, outcome: object) -> Question | Edit | Delivery:
        with self._advisor.lock:
            try:
                return self._step.send(outcome)
            except StopIteration as finished:
                delivery: Delivery = finished.value
                return delivery
