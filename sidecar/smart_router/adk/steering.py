"""Starts the model step for an ADK request, with what only the plugin knows of its session."""

import asyncio
import inspect
import time
from collections.abc import Awaitable, Callable

from google.adk.agents.invocation_context import InvocationContext
from google.adk.models.llm_request import LlmRequest

from smart_router.adk import persistence
from smart_router.adk.config import RouterConfig
from smart_router.adk.judge import consult
from smart_router.adk.turns import AgentTurn, Run
from smart_router.client.advisor import Advisor, RunningStep
from smart_router.dialects.adk import ADK, text_of
from smart_router.engine.conversation import Conversation, Progress
from smart_router.engine.edit import Edit
from smart_router.engine.questions import Question, live_question, routed_live
from smart_router.limits import MOST_CALLS_TOLD, MOST_RECORDED_CHARACTERS
from smart_router.protocol import Mode, Reason, RouteReply, RouteRequest, State, TopUp
from smart_router.rehearsal.rehearser import Rehearser
from smart_router.results.compression import ResultCompression
from smart_router.session.text import well_formed

_SWITCHED_OFF = State(mode=Mode.DISABLED)

_Hook = Callable[[str], str | Awaitable[str]]


class Steering:
    def __init__(
        self, config: RouterConfig, advisor: Advisor, compression: ResultCompression | None
    ) -> None:
        self.config = config
        self.advisor = advisor
        self.rehearser = Rehearser(advisor)
        self.switched_off = config.mode is Mode.DISABLED
        self._compression = compression

    @property
    def policy(self) -> State | None:
        return _SWITCHED_OFF if self.switched_off else self.advisor.link.state

    @property
    def disabled(self) -> bool:
        return self.policy is not None and self.policy.mode is Mode.DISABLED

    async def wait_for_policy(self) -> None:
        """It waits only for the sidecar's first word."""
        if not self.switched_off:
            await self.advisor.link.current_state(self.config.deadline_seconds)

    async def begin(
        self,
        context: InvocationContext,
        run: Run,
        turn: AgentTurn,
        request: LlmRequest,
        model: object,
    ) -> tuple[RunningStep, Edit]:
        deadline, dialogue = time.monotonic() + self.config.deadline_seconds, turn.dialogue
        conversation, agent = ADK.read(request, model), dialogue.identity.agent

        async def with_opinions(question: Question, deadline: float) -> Question:
            return await self._judged(question, conversation, deadline)

        async with turn.deciding:  # parallel branches can run the same agent
            turn.reused = dialogue.state.route is not None
            conversation.late = not turn.reused and persistence.has_spoken(context.session, agent)
            if request.config.cached_content:  # the model reads its tools from that cache
                conversation.late = True
                dialogue.release(Reason.CHEAP)
            conversation = await self._with_progress(conversation, context, run, turn, deadline)
            world = self.advisor.context(self.policy, agent, conversation.model)
            step = RunningStep(self.advisor, dialogue, conversation, world, with_opinions)
            edit = await step.begin(deadline - time.monotonic())
            if dialogue.turn.text != turn.redacted:
                message, dialogue.turn.text = conversation.stops[-1].progress.message, ""
                text = await self._through("redact", self.config.redact, message, deadline)
                dialogue.turn.text = turn.redacted = (text or "")[:MOST_RECORDED_CHARACTERS]
        if self._compression:
            await self._compression.apply(step, edit, context, request)
        return step, edit

    async def go_live(self, turn: AgentTurn) -> None:
        """A live connection declares every tool before any plugin is asked."""
        await self.wait_for_policy()
        dialogue = turn.dialogue
        if dialogue.state.route is None and not self.disabled:
            question = live_question(dialogue.identity)
            reply = await self.advisor.answer(question, None, self.config.deadline_seconds)
            dialogue.state = routed_live(reply if isinstance(reply, RouteReply) else None)
        dialogue.release(Reason.LIVE)

    async def _with_progress(
        self,
        conversation: Conversation,
        context: InvocationContext,
        run: Run,
        turn: AgentTurn,
        deadline: float,
    ) -> Conversation:
        """A request may lack earlier messages, or give other agents' words as the user's."""
        state, said = turn.dialogue.state, text_of(context.user_content)
        events = persistence.standing_events(context.session)
        users = [(e.invocation_id, text_of(e.content)) for e in events if e.author == "user"]
        earlier = [text for its, text in users if text and its != context.invocation_id]
        own = (event for event in events if event.author == turn.dialogue.identity.agent)
        called = [well_formed(call.name or "") for e in own for call in e.get_function_calls()]
        recorded = self.policy is not None and self.policy.history_text == "turns"
        is_read = state.route is None or state.route.undecided or state.top_up is not TopUp.NONE
        texts = [earlier[0], earlier[-1], said] if earlier else [said, "", said]
        for text in texts if (is_read or recorded) and not self.disabled else ():
            if text and text not in turn.routed_texts:
                halfway = (time.monotonic() + deadline) / 2  # the sidecar needs time too
                chosen = await self._through("route_on", self.config.route_on, text, halfway)
                turn.routed_texts[text] = text if chosen is None else chosen
        opening, previous, message = (turn.routed_texts.get(text, "") for text in texts)
        step = conversation.stops[-1].progress.step
        progress = Progress(
            opening, previous, message, len(earlier), step, (*called[-MOST_CALLS_TOLD:],)
        )
        # A sub-agent or a workflow's node is given its arguments as if the user had sent them.
        is_the_users = next(filter(None, (text for _, text in users)), None) == said
        return conversation.at(progress, opens=is_the_users and not run.trimmed)

    async def _judged(
        self, question: Question, conversation: Conversation, deadline: float
    ) -> Question:
        judges, tools = self.config.judges, conversation.tools
        if not (judges and tools.prunable and isinstance(question, RouteRequest)) or question.skip:
            return question
        self.advisor.link.register(self.advisor.catalog(question.agent, tools))
        seconds, notices = (deadline - time.monotonic()) / 2, self.advisor.notices
        opinions = await consult(judges, question.message, tools.catalog, seconds, notices)
        return question.model_copy(update={"opinions": opinions})

    async def _through(
        self, name: str, hook: _Hook | None, text: str, deadline: float
    ) -> str | None:
        """None if the user's hook fails."""
        if hook is None:
            return text
        try:
            result = hook(text)
            async with asyncio.timeout(deadline - time.monotonic()):
                return well_formed(await result if inspect.isawaitable(result) else result)
        except Exception as error:
            # No traceback: its message may quote the very text that was to be hidden.
            instead = "no text is recorded" if name == "redact" else "the whole message is read"
            self.advisor.notices.warn(f"`{name}` failed with {type(error).__name__}; {instead}.")
            return None
