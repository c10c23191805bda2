"""What was decided for one agent in one session, and what is left of that as the world changes.

A front end makes a `Decision` from a `RouteReply`, and keeps it for the rest of the session.

A decision only ever widens. The session gains tools, or it is *released* from routing for good.
A released session gets the full list, unless it is *bound*: its model refuses a changed prefix, so
the declarations stay as they were and all the other tools are handed over.
"""

from collections.abc import Collection, Iterable
from typing import Any, Literal, Self

from pydantic import ValidationError

from smart_router.protocol import Arm, Mode, Reason, RouteReply, RouteRequest, State, TopUp, Wire
from smart_router.providers.profiles import family_of
from smart_router.session.own_tools import OwnAnswer
from smart_router.session.packing import Packed, among, pack
from smart_router.session.treatment import is_treated


class Edit(Wire):
    """Something that the model has seen and the agent has not. Every later request repeats it."""

    at: str  # the front end's mark for the message that this follows or replaces
    tools: list[str] = []  # handed over as text
    written: list[dict[str, Any]] = []  # the model's own words, in its API's form
    answers: list[OwnAnswer | None] = []  # one for each call in that; None if the agent ran it
    interaction: str = ""  # where the provider keeps the conversation: its id for `written`

    @property
    def shown(self) -> list[str]:
        return [*self.tools, *(name for each in self.answers if each for name in each.tools)]


class Decision(Wire):
    version: Literal[1, 2] = 1
    # State gets copied between sessions, and a decision must not travel with it.
    session: str
    owner: str = ""
    birth: str = ""

    reason: Reason
    arm: Arm | None = None  # None: the sidecar did not answer
    generation: str | None = None
    epoch: str | None = None
    catalog: str | None = None
    menu: list[str] | None = None  # what the router chose, applied or not
    known: Packed = ""  # the tools that the menu or `widest` was chosen from; any other is sent
    widest: Packed | None = None  # over the declaration limit: what stands for the full list
    recovery: bool = False
    top_up: TopUp = TopUp.NONE

    pruning: bool = False
    was_released: bool = False
    bound: bool = False
    # Its model refuses a changed prefix, so `limit` and `widest` hold whatever the policy becomes.
    pinned: bool = False
    limit: int | None = None
    found: list[str] = []  # declared since, beside the menu
    handed: list[str] = []  # handed over, or in a control session would have been
    edits: list[Edit] = []

    @classmethod
    def about(cls, ask: RouteRequest, reason: Reason, **more: Any) -> Self:
        return cls(session=ask.session, owner=ask.user, birth=ask.birth, reason=reason, **more)

    @classmethod
    def from_reply(
        cls, reply: RouteReply, ask: RouteRequest, catalog: str | None, names: Collection[str]
    ) -> Self:
        pruning = reply.tools is not None and reply.tools != reply.widest
        menu = reply.tools if pruning else reply.menu
        return cls.about(
            ask,
            Reason.ROUTED if reply.reason is Reason.REUSED else reply.reason,
            arm=reply.arm,
            generation=reply.generation,
            epoch=reply.epoch,
            catalog=catalog,
            menu=menu,
            known=pack(names) if menu is not None or reply.widest else "",
            widest=pack(reply.widest) if reply.widest else None,
            recovery=reply.recovery,
            top_up=reply.top_up,
            pruning=pruning,
            bound=pruning and family_of(ask.model).binds_prefix,
            handed=reply.hand_over,
        )

    @classmethod
    def restore(cls, stored: object, session: str, owner: str) -> Self | None:
        """None unless it is this session's and well formed: callers can write to state too."""
        if stored is None:
            return None
        try:
            decision = cls.model_validate(stored)
        except ValidationError:
            return None
        ours = decision.session == session and decision.owner in ("", owner)
        return decision if ours and (decision.menu or not decision.narrowed) else None

    def stored(self) -> dict[str, object]:
        # An earlier plugin cannot hand over tools. It ignores version 2, and sends the full list.
        version = 2 if self.dispatching else 1
        return {**self.model_dump(mode="json", exclude_defaults=True), "version": version}

    @property
    def narrowed(self) -> bool:
        """Whether the declarations are the menu's."""
        return self.pruning or self.bound

    @property
    def dispatching(self) -> bool:
        """Whether further tools are handed over, and not declared."""
        return self.bound or (self.pruning and self.top_up is not TopUp.NONE)

    @property
    def tops_up(self) -> bool:
        """Whether each turn is read. A control's are too, to show what it would have had."""
        return self.menu is not None and self.top_up is not TopUp.NONE and not self.was_released

    @property
    def tried(self) -> list[str]:
        """The tools whose calls went back to the model because their arguments did not fit."""
        return [each.tried for edit in self.edits for each in edit.answers if each and each.tried]

    def pinned_to(self, limit: int | None) -> Self:
        return self.model_copy(update={"bound": self.pruning, "pinned": True, "limit": limit})

    def limit_given(self, policy: int | None) -> int | None:
        """The session's declaration limit, where the policy now sets this one."""
        return self.limit if self.pinned else policy

    def released(self, reason: Reason) -> Self:
        if not self.pruning:
            return self
        edits = self.edits if self.bound else []
        return self.model_copy(
            update={"pruning": False, "was_released": True, "reason": reason, "edits": edits}
        )

    def under(self, state: State | None) -> Self:
        """Leaving `active`, or a withdrawal, releases the session. A lost sidecar does not."""
        reason = self._ended_by(state) if state else None
        return self.released(reason) if reason else self

    def treated(self, state: State | None) -> bool:
        """Whether the session may be changed in other ways too, such as by the result cache."""
        in_force = state is not None and self._ended_by(state) is None
        return in_force and is_treated(self.arm, self.reason) and self.reason is not Reason.LIVE

    def _ended_by(self, state: State) -> Reason | None:
        if state.mode is not Mode.ACTIVE:
            return Reason(state.mode.value)
        return Reason.WITHDRAWN if self.generation in state.withdrawn else None

    def handing(self, names: Iterable[str]) -> Self:
        new = [name for name in dict.fromkeys(names) if name not in self.handed]
        return self.model_copy(update={"handed": [*self.handed, *new]}) if new else self

    def declaring(self, names: Collection[str]) -> Self:
        """The latest come last, so that they are the last to go at the declaration limit."""
        found = list(dict.fromkeys([*(n for n in self.found if n not in names), *names]))
        return self if found == self.found else self.model_copy(update={"found": found})

    def with_edits(self, edits: list[Edit]) -> Self:
        return self if edits == self.edits else self.model_copy(update={"edits": edits})

    def unseen(self, names: frozenset[str]) -> frozenset[str]:
        """Those of the names that appeared after the decision."""
        return names - among(self.known, names)

    def off_menu(self, names: frozenset[str]) -> frozenset[str]:
        return among(self.known, names).difference(self.menu or ())
