"""Keeps the sessions in memory, starts each request's model step, and writes turns as history.

A turn ends when the model answers without calling a tool. An agent may also just stop, and tell
nobody, so a turn that has been quiet for long is ended too.
"""

import time
import traceback
from collections.abc import Sequence
from dataclasses import dataclass, replace

from smart_router.client.advisor import Advisor, RunningStep
from smart_router.client.link import Link
from smart_router.client.notices import Notices
from smart_router.engine.conversation import ENDING_TOOLS, Conversation, Progress, Reply, ToolCall
from smart_router.engine.dialogue import Dialogue
from smart_router.engine.edit import Delivery, Edit
from smart_router.engine.state import SessionState
from smart_router.limits import MOST_RECORDED_CHARACTERS
from smart_router.protocol import Mode, State
from smart_router.proxy.sessions import Caller, Place, ProxiedSession, SessionBook, Thread
from smart_router.rehearsal.rehearser import Rehearser

_QUIET_SECONDS = 300  # a turn whose tool runs for longer is recorded as two
_MOST_OPEN_TURNS = 5000
_LONGEST_KEPT_ARGUMENTS = 1000  # in characters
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
    generates: bool

    @property
    def claimed(self) -> bool:
        return self.generates and bool(self.heard.tools.prunable)


class Steering:
    def __init__(self, link: Link, notices: Notices, deadline_seconds: float, secret: str) -> None:
        self.link = link
        self.notices = notices
        self.advisor = Advisor(link, notices)
        self.rehearser = Rehearser(self.advisor)
        self.deadline_seconds = deadline_seconds
        self._sessions = SessionBook(secret)
        self._open: dict[Thread, tuple[ProxiedSession, float]] = {}  # the quietest first

    def follows(self, heard: Conversation, *, generates: bool) -> bool:
        """Whether a request must be read, and not only relayed, though it has nothing to prune.

        A stored conversation may hold a call of ours that needs its result, or pass to an agent
        with many tools. And any reply may be a summary, which must not be taken for an opening.
        """
        wants_the_reply = heard.abilities.resumes or self.advisor.model_words is not None
        return bool(heard.stored) or (generates and wants_the_reply)

    async def begin(
        self, heard: Conversation, caller: Caller, upstream: str, *, generates: bool
    ) -> ModelCall:
        """A request with nothing to prune, or that generates nothing, leaves its session alone."""
        claim = generates and bool(heard.tools.prunable)
        session = self._sessions.find(caller, heard, claim=claim)
        thread, conversation = self._thread(session, caller, heard, claim=claim)
        if heard.tools.prunable:
            policy = await self.link.current_state(self.deadline_seconds)
            agent = thread.dialogue.identity.agent
            context = self.advisor.context(policy, agent, heard.model, upstream)
        else:
            context = self.advisor.context(_NOT_ROUTED)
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
        return ModelCall(session, thread, step, edit, heard, generates)

    def _thread(
        self, session: ProxiedSession, caller: Caller, heard: Conversation, *, claim: bool
    ) -> tuple[Thread, Conversation]:
        tools, last = heard.tools.prunable, heard.stops[-1]
        continuing = len(heard.stops) > 1 or bool(heard.stored)
        agent = caller.agent or self._sessions.agent_of(heard)
        thread = session.thread_of(agent, tools, continuing=continuing and not caller.agent)
        if thread is None and heard.stored and not tools:
            thread = next(reversed(session.threads.values()), None)
        takes_over = thread is None and bool(session.threads)
        if thread is None:
            thread = Thread(Dialogue(session.identity._replace(agent=agent)), tools)
            if claim:
                session.threads[agent] = thread
        if not heard.stored:
            # Several messages at once may be a summary of earlier ones, and then a new turn.
            roles = [message.role for message in heard.messages if message.role != "system"]
            heard.opens = roles[0] == "user" and roles.count("user") == 1
            heard.late = session.doubtful and not heard.takes_over_at(last)
            return thread, heard.at(last.progress, opens=heard.opens) if takes_over else heard
        place = self._sessions.place_of(session, heard) or thread.place._replace(calls=())
        progress = place.progress
        if not last.progress.step and last.progress.turn >= 0:
            progress = progress.after_message(last.progress.message)
        # Every request to a stored `conversation` gives the same id.
        stored = f"{heard.stored} {thread.replies}" if heard.appends else heard.stored
        known = replace(heard, stored=stored, late=session.doubtful)
        return thread, known.at(progress, opens=place.opens, calls=place.calls)

    def answered(self, call: ModelCall, reply: Reply, delivery: Delivery) -> None:
        session, thread, calls = call.session, call.thread, delivery.calls(reply)
        if call.generates and call.heard.abilities.resumes:
            self._note_stored(call, calls, delivery.ids)
        if not call.claimed:
            return
        self._sessions.expect(session, call.heard, delivery.gists, delivery.ids)
        if not call.step.context.disabled:
            self._keep_open(session, thread)
        if not reply.waits and all(made.name.startswith(ENDING_TOOLS) for made in calls):
            self._end_turn(thread)

    def _note_stored(self, call: ModelCall, calls: list[ToolCall], ids: Sequence[str]) -> None:
        """The next request may name this reply, and leave out all that came before."""
        session, thread, conversation = call.session, call.thread, call.step.conversation
        progress = _brief(conversation.stops[-1].progress).after_reply(calls)
        unrouted = not (session.threads or conversation.late)
        thread.place = Place(progress, conversation.opens, unrouted, tuple(map(_brief_call, calls)))
        thread.replies += 1
        names = [call.heard.stored] if call.heard.appends else ids
        self._sessions.note_place(session, names, thread.place)
        if session.threads and not call.claimed:
            self._sessions.expect(session, call.heard, (), ids)
            if call.heard.appends:  # the results that it waited for have gone with this request
                thread.dialogue.state = thread.dialogue.state.changed(waiting=[])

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


def _brief_call(call: ToolCall) -> ToolCall:
    return call if len(call.written()) <= _LONGEST_KEPT_ARGUMENTS else call._replace(arguments=None)
