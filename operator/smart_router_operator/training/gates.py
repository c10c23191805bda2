"""Whether a router may go Live.

A fixed tenth of the sessions is held out, and no Job ever fits or tunes on it. So a new router and
the one in service can be compared on sessions that neither has seen.
"""

from collections import Counter
from collections.abc import Iterable, Sequence
from datetime import datetime, timedelta

from smart_router.protocol import Session, Wire
from smart_router.session.arms import uniform
from smart_router.session.key import root_key
from smart_router.session.record import shows_its_needs, was_cut_short
from smart_router_operator.api.verdicts import Share
from smart_router_operator.statistics import wilson

# Of one agent. Twice what the trainer needs, so that the held-out tenth has some to judge by.
SESSIONS_NEEDED = 100
RECENT = timedelta(days=7)  # a whole week, since weekends differ

_HELD_OUT_SHARE = 0.1
_MOST_JUDGED = 5000  # pins a 98% share to 0.4 points
_Z_95 = 1.96
_TOLERATED = 2.5  # times the misses that the target allows, which the sessions must rule out


class Gate(Wire):
    """Few sessions can neither fail it nor settle it."""

    complete: Share
    target: float
    # In `lean` the model asks for what it lacks, so the target is for this share of first calls.
    foreseen: Share | None = None

    @property
    def judged(self) -> Share:
        return self.foreseen or self.complete

    @property
    def finding(self) -> str:
        what = "first calls foreseen" if self.foreseen else "sessions complete"
        return f"{self.judged} of held-out {what}"

    @property
    def upper_bound(self) -> float:
        return wilson(self.judged.count, self.judged.of, _Z_95).high

    @property
    def passed(self) -> bool:
        return self.upper_bound >= self.target

    @property
    def lower_bound(self) -> float:
        return wilson(self.judged.count, self.judged.of, _Z_95).low

    @property
    def is_settled(self) -> bool:
        """Whether the sessions also rule out a share that is well below the target."""
        return 1 - self.lower_bound <= _TOLERATED * (1 - self.target)

    def __str__(self) -> str:
        interval = f"95% interval {self.lower_bound:.1%} to {self.upper_bound:.1%}"
        side = "against" if self.passed else "below"
        return f"{self.finding} ({interval}), {side} the target of {self.target:.1%}"


class HeldOutResult(Wire):
    """How one artifact did on the held-out tenth, with all the traffic routed."""

    gate: Gate
    recent_gate: Gate
    saving: float  # simulated
    saving_at_split: float | None = None  # with only the rollout's share of the traffic routed
    confidence: float
    most_missed: dict[str, int]
    in_doubt: int = 0  # sessions that were left out, because history lacks their later turns' text

    @property
    def is_proven(self) -> bool:
        """A gate that had nothing to judge does not fail, and proves nothing."""
        return self.gate.complete.of > 0 and self.failed_gate is None

    @property
    def failed_gate(self) -> Gate | None:
        """For an artifact in service, where a good month must not hide a bad week."""
        return next((gate for gate in (self.gate, self.recent_gate) if not gate.passed), None)


def hold_out(sessions: Sequence[Session]) -> tuple[list[Session], list[Session]]:
    """The sessions to train on, and the held-out tenth.

    A session must never change sides. Earlier releases chose by the id alone, and read the same
    logs without their owners. So the id still decides, unless it is known not to be unique.
    """
    keys_by_id = Counter(id_ for id_, _ in {(each.root_id, root_key(each)) for each in sessions})
    to_train_on: list[Session] = []
    held_out: list[Session] = []
    for session in sessions:
        id_is_enough = not session.birth and keys_by_id[session.root_id] == 1
        key = session.root_id if id_is_enough else root_key(session)
        (held_out if uniform("held-out", key) < _HELD_OUT_SHARE else to_train_on).append(session)
    return to_train_on, held_out


def is_recent(session: Session, now: datetime) -> bool:
    return session.time is not None and session.time >= now - RECENT


def controls(sessions: Iterable[Session]) -> list[Session]:
    """The sessions that have an opening message, had the full list, and ran to their end."""
    return [session for session in sessions if shows_its_needs(session) and session.opening.strip()]


def judged(held_out: Iterable[Session]) -> list[Session]:
    """The held-out control sessions, or a sample if there are many."""
    return sorted(controls(held_out), key=lambda s: uniform("order", root_key(s)))[:_MOST_JUDGED]


def usable_count(sessions: Iterable[Session]) -> int:
    return max(Counter(session.agent for session in controls(sessions)).values(), default=0)


def shortfall(sessions: Sequence[Session]) -> str | None:
    """Why this history cannot train and gate a router yet."""
    count = usable_count(sessions)
    if count >= SESSIONS_NEEDED:
        can_judge = controls(hold_out(sessions)[1])
        return None if can_judge else "No control session is in the held-out tenth yet."
    progress = f"It has {count:,} of the {SESSIONS_NEEDED} sessions that training needs."
    if sessions and not any(session.opening.strip() for session in sessions):
        return f"{progress} None of the {len(sessions):,} in its history has an opening message."
    if cut_short := sum(map(was_cut_short, sessions)):
        return f"{progress} Sessions that failed or were cancelled do not count ({cut_short:,})."
    return progress


def compare(candidate: HeldOutResult, live: HeldOutResult) -> tuple[bool, str]:
    """Whether a scheduled successor that passed the gate replaces the live artifact, and why."""
    if gate := live.failed_gate:
        return True, f"fails the gate, with {gate.finding}"
    if live.saving <= candidate.saving:
        return True, f"saves no more ({live.saving:.1%})"
    return False, f"passes the gate too, and saves more ({live.saving:.1%})"
