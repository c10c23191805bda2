"""What is remembered of one agent's part in one session, from one model step to the next.

A session only ever widens. It gains tools, or it is *released* from routing for good. The plugin
stores this state in ADK's session, and the proxy keeps it in memory.
"""

import base64
import functools
import zlib
from collections.abc import Iterable
from typing import Annotated, Any, Self

from pydantic import AfterValidator

from smart_router.protocol import Mode, Reason, RouteReply, State, TopUp, Wire
from smart_router.session.record import is_treated

_MARK_BYTES = 4
_MOST_ASIDES_ELSEWHERE = 64  # an agent can hold several conversations at once in one session


@functools.lru_cache(maxsize=64)
def pack(names: frozenset[str]) -> str:
    """A set of names at four bytes each, because analytics logs session state on every row."""
    return base64.b64encode(b"".join(sorted(map(_mark, names)))).decode()


@functools.lru_cache(maxsize=256)
def among(packed: str, names: frozenset[str]) -> frozenset[str]:
    """Those of the names that were packed. Every step of every session asks the same."""
    data = base64.b64decode(packed)
    marks = {data[start : start + _MARK_BYTES] for start in range(0, len(data), _MARK_BYTES)}
    return frozenset(name for name in names if _mark(name) in marks)


def _mark(name: str) -> bytes:
    return zlib.crc32(name.encode(errors="replace")).to_bytes(_MARK_BYTES)


def _readable(packed: str) -> str:
    base64.b64decode(packed, validate=True)
    return packed


Packed = Annotated[str, AfterValidator(_readable)]


class Offer(Wire):
    """How the declarations that the model gets differ from the agent's."""

    withheld: Packed = ""
    listed: Packed = ""  # the tools that find_tools names
    searches: bool = False  # find_tools is declared
    hands_over: bool = False  # further tools are handed over, and not declared
    native: bool = False  # by the API's own means, so call_tool is not needed
    ordered: bool = False  # the tools are sorted by name

    @property
    def has_asides(self) -> bool:
        return self.searches or self.hands_over


class Answer(Wire):
    """What we say to a call of one of our own tools. It holds none of the call's arguments."""

    id: str = ""
    name: str = ""
    tools: list[str] = []  # whose declarations it gives
    declared: list[str] = []  # were asked for, though the model has them
    error: str = ""


class Aside(Wire):
    """Something that the model has seen and the agent has not. Every later request repeats it.

    It is either tools that were handed over, or a *hidden step*: a reply that only we answered.
    """

    at: str  # the key of the stop that it follows
    tools: list[str] = []
    note: str = ""
    verbatim: str = ""
    answers: list[Answer] = []
    # A hidden step holds the model's words. So it is repeated only after exactly the same prompt,
    # and only in a request that carries the reply which it led to.
    after: str = ""
    led_to: str = ""  # that reply's gists

    def is_hidden_at(self, stop: str) -> bool:
        return bool(self.led_to) and self.at == stop

    @property
    def shown(self) -> list[str]:
        return [*self.tools, *(name for answer in self.answers for name in answer.tools)]


class Seen(Wire):
    """Digests of the agent's latest request."""

    tools: str
    order: str
    instruction: str
    stop: str
    exact: str
    time: float


class SessionState(Wire):
    route: RouteReply | None = None  # the sidecar's answer. Its `menu` may be applied or not.
    catalog: str | None = None  # the digest of its tools. None if the sidecar did not answer.
    known: Packed = ""  # the tools that the menu was chosen from. Any other is declared.
    widest: Packed = ""  # stands for the full list, where the model would refuse that
    released: Reason | None = None

    offer: Offer | None = None  # the latest
    declared: list[str] = []  # beside the menu
    handed: list[str] = []  # handed over, or in a control would have been
    asides: list[Aside] = []
    thinking_from: str = ""  # the stop before which the model's thoughts are dropped
    rebuilt: bool = False  # its first requests went through another replica, or none

    # Left over from the latest reply:
    waiting: list[Answer] = []  # for our calls that came beside the agent's
    resume: tuple[str, str] | None = None  # the reply's id as the agent knows it, and its real one
    seen: Seen | None = None

    def changed(self, **fields: Any) -> Self:
        same = all(getattr(self, name) == value for name, value in fields.items())
        return self if same else self.model_copy(update=fields)

    @property
    def menu(self) -> list[str] | None:
        return self.route.menu if self.route else None

    @property
    def top_up(self) -> TopUp:
        return self.route.top_up if self.route and self.route.menu else TopUp.NONE

    @property
    def reason(self) -> Reason | None:
        return self.released or (self.route.reason if self.route else None)

    @property
    def pruning(self) -> bool:
        return self.reason is Reason.ROUTED and bool(self.menu)

    @property
    def edited(self) -> bool:
        """Whether the model may have seen a prompt that differs from the agent's."""
        return self.rebuilt or self.released is not None or self.offer not in (None, Offer())

    def off_menu(self, names: frozenset[str]) -> frozenset[str]:
        return _without(among(self.known, names), tuple(self.menu)) if self.menu else frozenset()

    def lacking(self, names: frozenset[str]) -> frozenset[str]:
        """What the session has not been given, or as a control would not have been."""
        return self.off_menu(names).difference(self.handed, self.declared)

    def release(self, reason: Reason) -> Self:
        return self.changed(released=reason) if self.pruning else self

    def under(self, policy: State | None) -> Self:
        """Leaving `active`, or a withdrawal, releases the session. A lost sidecar does not."""
        reason = self._ended_by(policy) if policy else None
        return self.release(reason) if reason else self

    def treated(self, policy: State | None) -> bool:
        """Whether the session may be changed in other ways too, such as to keep its cache."""
        if policy is None or self.route is None or self._ended_by(policy):
            return False
        return is_treated(self.route.arm, self.reason) and self.reason is not Reason.LIVE

    def _ended_by(self, policy: State) -> Reason | None:
        if policy.mode is not Mode.ACTIVE:
            return Reason(policy.mode.value)
        withdrawn = self.route is not None and self.route.generation in policy.withdrawn
        return Reason.WITHDRAWN if withdrawn else None

    def handing(self, names: Iterable[str]) -> Self:
        return self.changed(handed=list(dict.fromkeys([*self.handed, *names])))

    def declaring(self, names: Iterable[str]) -> Self:
        return self.changed(declared=list(dict.fromkeys([*self.declared, *names])))

    def adding(self, *asides: Aside) -> Self:
        return self.changed(asides=[*self.asides, *asides])

    def keeping(self, standing: list[Aside]) -> Self:
        """Forgets the oldest asides that are not in the present conversation."""
        if len(self.asides) <= len(standing) + _MOST_ASIDES_ELSEWHERE:
            return self
        elsewhere = [aside for aside in self.asides if aside not in standing]
        return self.changed(asides=[*elsewhere[-_MOST_ASIDES_ELSEWHERE:], *standing])


@functools.lru_cache(maxsize=64)
def _without(names: frozenset[str], menu: tuple[str, ...]) -> frozenset[str]:
    """Cached, so that an agent's sessions share one set, whose hash is found once."""
    return names.difference(menu)
