"""The units that were randomised: root sessions, each with its sub-agents, and what they did."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, date, datetime, timedelta
from functools import cached_property
from statistics import fmean

from smart_router.protocol import (
    CONTROL_NAMES,
    FIND_TOOLS,
    RETRIEVE_ORIGINAL,
    Arm,
    CacheLoss,
    Call,
    Reason,
    Session,
    TopUp,
    Usage,
)
from smart_router.session.arms import Split
from smart_router.session.key import root_key
from smart_router.session.record import (
    has_missed,
    is_control,
    is_fully_counted,
    is_whole,
    missed_tools,
    recovered_tools,
    was_cut_short,
)
from smart_router_operator.api.verdicts import Activity, EpochTraffic, Share

LONGEST_NAME = 64  # of a tool or model in the result, which must fit a termination message
_NOT_WORK = CONTROL_NAMES | {FIND_TOOLS, RETRIEVE_ORIGINAL}
_UNDATED = datetime.min.replace(tzinfo=UTC)
_MOST_MISSED = 5  # the result must fit a termination message
_KNOWN_REASONS = frozenset(Reason)


@dataclass(frozen=True)
class Observation:
    sessions: list[Session]  # one for each agent
    arm: Arm | None
    untouched: bool = False  # nothing was routed in its epoch, whatever its own record says

    @property
    def root_id(self) -> str:
        return root_key(self.sessions[0])

    @cached_property
    def is_control(self) -> bool:
        return self.untouched or all(
            is_control(each if each.arm is self.arm else each.model_copy(update={"arm": self.arm}))
            for each in self.sessions
        )

    @property
    def calls(self) -> Iterator[Call]:
        return (call for session in self.sessions for turn in session.turns for call in turn.calls)

    @property
    def turns(self) -> int:
        """Agents share turns, and the first agent need not take part in all of them."""
        return max(len(session.turns) for session in self.sessions)

    @property
    def work(self) -> int:
        """Its tool calls. Looking for a tool or passing the user on gets nothing done."""
        return sum(call.name not in _NOT_WORK for call in self.calls)

    @property
    def usage(self) -> list[Usage]:
        return [call for session in self.sessions for turn in session.turns for call in turn.usage]

    @property
    def overhead(self) -> list[Usage]:
        return [call for session in self.sessions for call in session.overhead]

    @property
    def cut_short(self) -> bool:
        return any(map(was_cut_short, self.sessions))

    @property
    def outcome(self) -> float | None:
        scores = [session.outcome for session in self.sessions if session.outcome is not None]
        return fmean(scores) if scores else None

    @property
    def has_menu(self) -> bool:
        return any(session.menu is not None for session in self.sessions)

    @property
    def missed_tools(self) -> set[str]:
        """What it called outside the menus that it had, or would have had."""
        return {name for session in self.sessions for name in missed_tools(session)}

    @cached_property
    def missed(self) -> bool:
        return any(map(has_missed, self.sessions))

    @property
    def is_lean(self) -> bool:
        return any(session.top_up is TopUp.LEAN for session in self.sessions)

    @property
    def lost_cache(self) -> set[CacheLoss]:
        return {loss for session in self.sessions for loss in cache_losses(session)}

    @cached_property
    def whole(self) -> bool:
        return all(map(is_whole, self.sessions))

    @property
    def recovered(self) -> bool:
        """`find_tools` made good all that it lacked."""
        return any(map(recovered_tools, self.sessions)) and not self.missed

    @cached_property
    def priced(self) -> bool:
        """One model call with no token counts would make the whole session look cheap."""
        return all(map(is_fully_counted, self.sessions))

    @property
    def shadowed(self) -> bool:
        return self.sessions[0].reason == Reason.SHADOW

    @property
    def generation(self) -> str | None:
        return next((s.generation for s in self.sessions if s.generation), None)

    @property
    def day(self) -> date | None:
        return None if self.began == _UNDATED else self.began.date()

    @cached_property
    def began(self) -> datetime:
        return min((s.time for s in self.sessions if s.time), default=_UNDATED)

    def is_settled(self, now: datetime, settle_seconds: int) -> bool:
        last = max(session.ended or session.time or _UNDATED for session in self.sessions)
        return not settle_seconds or now - last >= timedelta(seconds=settle_seconds)


def by_root(sessions: Iterable[Session]) -> list[Observation]:
    roots: dict[str, list[Session]] = {}
    for session in sessions:
        roots.setdefault(root_key(session), []).append(session)
    return [Observation(own, next((s.arm for s in own if s.arm), None)) for own in roots.values()]


def cache_losses(session: Session) -> set[CacheLoss]:
    return {loss for turn in session.turns for step in turn.steps for loss in step.lost_cache}


def with_arms(observations: Sequence[Observation], split: Split) -> list[Observation]:
    """Where arms were recorded, a session without one never reached a sidecar."""
    recorded = [each for each in observations if each.arm]
    return recorded or [replace(each, arm=split.arm(each.root_id)) for each in observations]


def describe(observations: Sequence[Observation], *, shadow: bool) -> EpochTraffic:
    """None of this decides a verdict."""
    arms = {arm: [each for each in observations if each.arm is arm] for arm in Arm}
    controls = [each for each in observations if each.is_control]
    sessions = [session for each in observations for session in each.sessions]
    reasons = Counter(
        reason if reason in _KNOWN_REASONS else "other" for s in sessions if (reason := s.reason)
    )
    missed = Counter(name for each in controls if each.missed for name in sorted(each.missed_tools))
    cached = [call.cached for each in arms[Arm.ROUTED] if not shadow for call in each.calls]
    return EpochTraffic(
        arms={arm.value: _activity(own) for arm, own in arms.items() if own},
        reasons=dict(reasons.most_common()),
        most_missed={name[:LONGEST_NAME]: n for name, n in missed.most_common(_MOST_MISSED)},
        cached_calls=Share(count=sum(cached), of=len(cached)),
        optimized_tokens=sum(session.optimized_tokens for session in sessions),
        topped_up=_topped_up(observations if shadow else arms[Arm.ROUTED]),
    )


def _topped_up(observations: Sequence[Observation]) -> Share | None:
    handed = [
        any(turn.handed for session in each.sessions for turn in session.turns)
        for each in observations
        if any(session.top_up is not TopUp.NONE for session in each.sessions)
    ]
    return Share(count=sum(handed), of=len(handed)) if handed else None


def _activity(observations: Sequence[Observation]) -> Activity:
    called = [[call.name for call in each.calls] for each in observations]
    return Activity(
        sessions=len(observations),
        turns=round(fmean(each.turns for each in observations), 2),
        tool_calls=round(fmean(map(len, called)), 2),
        distinct_tools=round(fmean(len(set(names)) for names in called), 2),
    )
