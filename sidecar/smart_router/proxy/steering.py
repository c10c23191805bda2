"""Keeps the sessions in memory, starts each request's model step, and writes turns as history.

A turn ends when the model answers without calling a tool. An agent may also just stop, and tell
nobody, so a turn that has been quiet for long is ended too.
"""

import time
import traceback
from dataclasses import dataclass, replace

from smart_router.client.advisor import Advisor, RunningStep
from smart_router.client.link import Link
from smart_router.client.notices import Notices
from smart_router.engine.conversation import ENDING_TOOLS, Conversation, Progress, Reply
from smart_router.engine.dialogue import Dialogue
from smart_router.engine.edit import Delivery, Edit
from smart_router.engine.state import SessionState
from smart_router.limits import MOST_RECORDED_CHARACTERS
from smart_router.protocol import Mode, State
from smart_router.proxy.sessions import Caller, ProxiedSession, SessionBook, Thread
from smart_router.rehearsal.rehearser import Rehearser

_QUIET_SECONDS = 300  # a turn whose tool runs for longer is recorded as two
_MOST_OPEN_TURNS = 5000
# A replica that has just started must index the tools first, and a routed session is worth a wait.
_DEADLINES_FOR_A_REBUILD = 5
_NOT_ROUTED = State(mode=Mode.DISABLED)


@dataclass
class ModelCall:
    """One request from an agent, on its way through the engine."""

    session: ProxiedSession
    thread: Thread
    step: RunningStep
    edit: Edit  # for the first request to the model
    heard: Conversation  # as the request has it. The step's has what we know beside.
    claimed: bool


class Steering:
    def __init__(self, link: Link, notices: Notices, deadline_seconds: float, secret: str) -> None:
        self.link = link
        self.notices = notices
        self.advisor = Advisor(link, notices)
        self.rehearser = Rehearser(self.advisor)
        self.deadline_seconds = deadline_seconds
        self._sessions = SessionBook(secret)
        self._open: dict[Thread, tuple[ProxiedSession, float]] = {}  # the quietest first

    async def begin(
        self, heard: Conversation, caller: Caller, upstream: str, *, generates: bool
    ) -> ModelCall:
        """A request with nothing to prune, or that generates nothing, leaves its session alone."""
        claim = generates and bool(heard.tools.prunable)
        session = self._sessions.find(caller, heard, claim=claim)
        thread, conversation = self._thread(session, caller, heard, claim=claim)
        policy = await self.link.current_state(self.deadline_seconds)
        policy = policy if heard.tools.prunable else _NOT_ROUTED
        agent = thread.dialogue.identity.agent
        context = self.advisor.context(policy, agent, heard.model, upstream)
        async with thread.deciding:
            dialogue, stop = thread.dialogue, conversation.stops[-1]
            state, seen = dialogue.state, dialogue.state.seen
            if claim and not stop.progress.step and (seen is None or seen.stop != stop.key):
                self._begin_turn(session, thread)
            if not claim:
                # With no tools, all that can matter is what the provider holds and waits for.
                bare = SessionState(rebuilt=True, waiting=state.waiting, resume=state.resume)
                dialogue = Dialogue(dialogue.identity, state if heard.tools.prunable else bare)
            patience = _DEADLINES_FOR_A_REBUILD if seen is None and stop.calls else 1
            step = RunningStep(self.advisor, dialogue, conversation, context)
            edit = await step.begin(self.deadline_seconds * patience)
        if claim and not context.disabled:
            self._keep_open(session, thread)
        return ModelCall(session, thread, step, edit, heard, claim)

    def _thread(
        self, session: ProxiedSession, caller: Caller, heard: Conversation, *, claim: bool
    ) -> tuple[Thread, Conversation]:
        tools, last = heard.tools.prunable, heard.stops[-1]
        continuing = len(heard.stops) > 1 or bool(heard.stored)
        agent = caller.agent or self._sessions.agent_of(heard)
        thread = session.thread_of(agent, tools, continuing=continuing and not caller.agent)
        if thread is None and not tools:
            thread = next(reversed(session.threads.values()), None)
        takes_over = thread is None and bool(session.threads)
        if thread is None:
            thread = Thread(Dialogue(session.identity._replace(agent=agent)), tools)
            if takes_over:
                thread.progress = next(reversed(session.threads.values())).progress
            if claim:
                session.threads[agent] = thread
        # Several messages at once may be a summary of an earlier conversation, and then a new turn.
        is_alone = sum(message.role != "system" for message in heard.messages) == 1
        if not heard.stored:
            heard.late = session.doubtful and not heard.takes_over_at(last)
            heard.opens = is_alone and not self._sessions.was_an_argument(last.progress.message)
            return thread, heard.at(last.progress, opens=heard.opens) if takes_over else heard
        progress = thread.progress
        if not last.progress.step and last.progress.turn >= 0:
            progress = progress.after_message(last.progress.message)
        # Every request to a stored `conversation` gives the same id.
        stored = f"{heard.stored} {thread.replies}" if heard.appends else heard.stored
        return thread, replace(heard, stored=stored, late=session.doubtful).at(progress)

    def answered(self, call: ModelCall, reply: Reply, delivery: Delivery) -> None:
        if not call.claimed:
            return
        session, thread, conversation = call.session, call.thread, call.step.conversation
        calls = delivery.calls(reply)
        self._sessions.expect(session, call.heard, delivery.gists, delivery.ids)
        self._sessions.note_arguments(calls)
        if conversation.abilities.resumes:
            thread.progress = _brief(conversation.stops[-1].progress).after_reply(calls)
            thread.replies += 1
        if not call.step.context.disabled:
            self._keep_open(session, thread)
        if not reply.waits and all(made.name.startswith(ENDING_TOOLS) for made in calls):
            self._end_turn(thread)

    def unanswered(self, call: ModelCall) -> None:
        if call.claimed:
            self._sessions.expect_again(call.session, call.heard)

    def report_fault(self, error: Exception) -> None:
        """Without the error's message, which may quote a request."""
        self.link.outbox.count("proxy_fault")
        place = "".join(traceback.format_tb(error.__traceback__))
        self.notices.warn(f"The proxy failed with {type(error).__name__}:\n{place}")

    def end_quiet_turns(self, seconds: float = _QUIET_SECONDS) -> None:
        latest = time.monotonic() - seconds
        for thread in [each for each, (_, heard) in self._open.items() if heard <= latest]:
            self._end_turn(thread)

    def _begin_turn(self, session: ProxiedSession, thread: Thread) -> None:
        # An agent that has passed the conversation on will not come back to end its turn.
        for each in [thread] if session.named else session.threads.values():
            self._end_turn(each)
        thread.dialogue.end_turn()  # so that the record begins now

    def _keep_open(self, session: ProxiedSession, thread: Thread) -> None:
        self._open.pop(thread, None)
        self._open[thread] = session, time.monotonic()
        if len(self._open) > _MOST_OPEN_TURNS:
            self._end_turn(next(iter(self._open)))

    def _end_turn(self, thread: Thread) -> None:
        if thread in self._open:
            session, _ = self._open.pop(thread)
            if part := thread.dialogue.end_turn():
                birth = session.first_reply or part.birth
                self.link.outbox.add(part.model_copy(update={"birth": birth}))


def _brief(progress: Progress) -> Progress:
    """Short enough to keep for thousands of sessions."""
    most = MOST_RECORDED_CHARACTERS
    texts = {name: getattr(progress, name)[:most] for name in ("opening", "previous", "message")}
    return replace(progress, **texts)
