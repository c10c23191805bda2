"""What to try when the provider refuses a request that we have edited.

Each try has less of ours in it, and the last is the agent's own request. If that is refused too,
the fault was the agent's, and the session goes on as it was.
"""

import re
from dataclasses import dataclass, replace
from enum import Enum, auto
from typing import Self

from smart_router.engine.conversation import Cause, Conversation, Refusal, Reply
from smart_router.engine.edit import Edit
from smart_router.engine.habits import ServerHabits
from smart_router.engine.own_tools import likeliest
from smart_router.engine.state import SessionState
from smart_router.engine.tags import untag

_MOST_LOST_CALLS = 16
_MOST_WANTED = 16
_MOST_MISSED = 3  # a refusal that names more of the pruned tools only quotes our request
_ABOUT_A_CALL = (Cause.MALFORMED_CALL, Cause.UNDECLARED_CALL)


class Blame(Enum):
    """What a refusal was due to, if the agent's own request then goes through."""

    MISS = auto()  # the model wanted a tool that we had left out
    SERVER = auto()  # it does not take our edit
    MODEL = auto()  # it wrote a call badly, which it may have done with every tool too


@dataclass(frozen=True)
class Caution:
    """What this step's request does without, or adds, after its refusals so far."""

    uncounted: bool = False
    drop_thinking: bool = False
    as_text: bool = False  # tools are not loaded by the API's own means
    unanswered: tuple[str, ...] = ()  # ids of our calls that only another replica knew of
    answered_elsewhere: bool = False  # another replica has given our stored calls their results
    results_as_text: bool = False
    whole: bool = False  # the agent's own request, as nearly as the model takes it
    blame: Blame | None = None
    was_native: bool = False
    wanted: tuple[str, ...] = ()  # the tools that were likeliest missed

    def after(
        self, reply: Reply, edit: Edit, conversation: Conversation, state: SessionState
    ) -> Self | None:
        """The next thing to try. None if the reply is no refusal, or is not ours to mend."""
        caution = reply.refusal and self._mending(reply.refusal, edit, conversation, state)
        if caution is None or not reply.streamed:
            return caution
        # A stream cannot be taken back. A second reply's calls would run into the first one's, and
        # its words would be said twice, which only a call that went wrong is worth.
        has_shown_a_call = any(call.name not in edit.own for call in reply.calls[:1])
        repeats_in_vain = reply.begun and caution.blame not in (Blame.MISS, Blame.MODEL)
        return None if has_shown_a_call or repeats_in_vain else caution

    def _mending(
        self, refusal: Refusal, edit: Edit, conversation: Conversation, state: SessionState
    ) -> Self | None:
        cause = refusal.cause
        # Another replica may have hidden a call of ours in the part that the provider holds.
        may_be_routed = state.edited or conversation.late or conversation.appends
        may_be_lost = conversation.stored and may_be_routed
        may_be_lost = may_be_lost and len(self.unanswered) < _MOST_LOST_CALLS
        the_agents = (untag(call.id)[0] for call in conversation.stops[-1].calls)
        is_new = refusal.call_id not in ("", *self.unanswered, *the_agents)
        if cause is Cause.UNANSWERED_CALL and may_be_lost and is_new:
            return replace(self, unanswered=(*self.unanswered, refusal.call_id))
        may_be_stale = conversation.appends and state.waiting and not self.answered_elsewhere
        if cause is Cause.UNKNOWN_CALL and may_be_stale:
            return replace(self, answered_elsewhere=True)
        # A joined stream has its first reply's id, which lacks the last one's calls. And a request
        # that failed after a hidden step has left its results behind, before it is tried again.
        may_lack_calls = may_be_lost and (state.edited or conversation.late)
        if cause is Cause.UNKNOWN_CALL and may_lack_calls and not self.results_as_text:
            return replace(self, results_as_text=True)
        if edit.count_tokens and (cause is Cause.TOKEN_COUNTS or not edit.changes_prompt):
            return replace(self, uncounted=True)
        may_have_moved = conversation.has_thinking and (state.edited or conversation.late)
        if cause is Cause.THINKING and may_have_moved and not self.drop_thinking:
            return replace(self, drop_thinking=True)
        if cause is Cause.LOADING and edit.native:
            return replace(self, as_text=True, drop_thinking=self._drops(conversation))
        if self.whole or not edit.changes_prompt:
            return None
        named = conversation.tools.functions.keys() & set(re.findall(r"[\w-]+", refusal.text))
        missed = cause is Cause.UNDECLARED_CALL or 0 < len(named & edit.withheld) <= _MOST_MISSED
        is_of_a_declared_tool = named and not missed and named.isdisjoint(edit.withheld)
        if cause in _ABOUT_A_CALL and (not edit.withheld or is_of_a_declared_tool):
            return None
        clue = f"{refusal.text} {conversation.stops[-1].progress.message}"
        return replace(
            self.giving_up(edit, conversation),
            blame=Blame.MISS if missed else Blame.MODEL if cause in _ABOUT_A_CALL else Blame.SERVER,
            wanted=tuple(likeliest(edit.withheld, clue)[:_MOST_WANTED]) if missed else (),
        )

    def giving_up(self, edit: Edit, conversation: Conversation) -> Self:
        drop = self._drops(conversation)
        return replace(self, whole=True, was_native=edit.native, drop_thinking=drop)

    def _drops(self, conversation: Conversation) -> bool:
        return self.drop_thinking or conversation.bound

    def teach(self, server: ServerHabits, now: float) -> None:
        """Once the provider has taken the request, so that other sessions are not refused too."""
        if self.uncounted:
            server.counts_streams = False
        if self.as_text and not self.whole:
            server.cannot_load(now)
        # A model that keeps asking may be behind a gateway that drops loaded tools in silence.
        kept_asking = self.whole and self.blame is None and self.was_native
        if self.blame is Blame.SERVER or kept_asking:
            server.refused(now, native=self.was_native)
