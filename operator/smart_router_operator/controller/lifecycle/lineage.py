"""What follows from an app's records: its lines, and which generation serves."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime, timedelta

from smart_router_operator.api import names
from smart_router_operator.api.records import Trigger
from smart_router_operator.controller.state import App, Generation

# For this long after a training, a sidecar's report of damage may be about the previous artifact.
_SETTLING = timedelta(seconds=30)
_FIRST_REPAIR_WAIT, _LONGEST_REPAIR_WAIT = timedelta(minutes=2), timedelta(days=1)


@dataclass(frozen=True)
class Line:
    """An applied generation and its successors, oldest first."""

    members: tuple[Generation, ...]

    @property
    def applied(self) -> Generation:
        return self.members[0]

    @property
    def head(self) -> Generation:
        return self.members[-1]

    @property
    def last_number(self) -> int:
        return max(self.head.record.number, self.applied.record.last_number)

    @property
    def accepted(self) -> list[Generation]:
        return [each for each in self.members if each.sha256]

    @property
    def last_two_served(self) -> list[Generation]:
        """The last two distinct artifacts that went Live since a user last acted on the line."""
        intent = self.head.record.intent
        served = [each for each in self.accepted if each.record.promoted_at]
        latest = {each.sha256: each for each in served if each.record.intent == intent}
        return sorted(latest.values(), key=lambda each: each.rank)[-2:]

    @property
    def halted(self) -> bool:
        return [bool(each.record.withdrawal) for each in self.last_two_served] == [True, True]

    @property
    def may_train(self) -> bool:
        return not (self.applied.spec.suspend or self.applied.spec.withdrawn)

    @property
    def request(self) -> Trigger | None:
        """An edit or a retrain annotation for which no successor has been started yet."""
        # `kubectl replace` drops the applied one's record, and its new one has a later intent.
        replaced = self.applied.record.intent > self.head.record.intent
        if replaced or self.applied.spec.fingerprint() != self.head.record.model:
            return "edit"
        token = self.applied.retrain_token
        return "annotation" if token and token != self.head.record.retrain_token else None


class Lineage:
    def __init__(self, app: App, now: datetime) -> None:
        self._now = now
        self.lines = _lines(app.generations)
        self._line_of = {each.name: line for line in self.lines for each in line.members}
        self.orphans = [each for each in app.generations if each.name not in self._line_of]
        self.banned = _banned(app)

        accepted = (each for line in self.lines for each in line.accepted)
        self._ranked = sorted(accepted, key=lambda each: each.rank, reverse=True)
        pin = app.holdout.spec.pinned_generation if app.holdout else ""
        self.pinned = next((each for each in self._ranked if each.name == pin), None)
        # The watchdog overrides a pin, or a withdrawal would leave the app without successors.
        self.pin = "" if self.pinned and self.pinned.sha256 in self.banned else pin
        self.live = self._choose()
        self._sidecar_reports_damage = app.artifact_fault

    def line_of(self, generation: Generation) -> Line:
        return self._line_of[generation.name]

    def withdrawn_by_user(self, generation: Generation) -> bool:
        return generation.spec.withdrawn or self.line_of(generation).applied.spec.withdrawn

    def withdrawn(self, generation: Generation) -> bool:
        return generation.sha256 in self.banned or self.withdrawn_by_user(generation)

    def expires_at(self, generation: Generation) -> datetime | None:
        record = generation.record
        start = record.promoted_at or record.finished_at
        if start is None or not generation.sha256 or generation.observing:
            return None
        days = self.line_of(generation).applied.spec.retrain.expire_after_days
        return max(start, record.passed_gate_at or start) + timedelta(days=days)

    def expired(self, generation: Generation) -> bool:
        expiry = self.expires_at(generation)
        return expiry is not None and expiry <= self._now

    def is_live(self, generation: Generation) -> bool:
        return self.live is not None and self.live.name == generation.name

    def is_held(self, generation: Generation) -> bool:
        """Whether only the Holdout's pin keeps this generation from being promoted."""
        waiting = bool(self.pin and generation.sha256) and not generation.record.promoted_at
        return waiting and (self.live is None or generation.rank > self.live.rank)

    @property
    def rival(self) -> Generation | None:
        """What a scheduled successor must beat."""
        return self.live if self.live and not self.live.observing else None

    @property
    def fallback(self) -> Generation | None:
        """What would serve if the watchdog withdrew the Live one."""
        live = self.live and self.live.sha256
        return self._first_sound(each for each in self._ranked if each.sha256 != live)

    def superseded(self, line: Line) -> bool:
        return self.live is not None and self.live.rank[:2] > line.head.rank[:2]

    def keeps_schedule(self, line: Line) -> bool:
        if line.applied.spec.withdrawn or line.halted or self.superseded(line):
            return False
        # A line that has never passed the gate is retried only while the app has nothing Live.
        return bool(line.accepted) or self.live is None

    @property
    def live_artifact_damaged(self) -> bool:
        """Whether a sidecar or the last scheduled check found it missing or corrupt."""
        if self.live is None:
            return False
        return self._sidecar_reports_damage or self._checked_as_lost(self.line_of(self.live))

    def _checked_as_lost(self, line: Line) -> bool:
        check = line.applied.record.check
        about_live = check and self.live and check.artifact == self.live.sha256
        return bool(about_live and check and check.result and check.result.artifact_lost)

    def _repair_due(self, line: Line) -> bool:
        """A repair that does not help is followed by another, each after a longer wait."""
        if self.live is None or self.live.record.line != line.applied.name:
            return False
        head, check = line.head.record, line.applied.record.check
        if check and check.due_after == line.last_number and self._checked_as_lost(line):
            return True
        longer = min(_FIRST_REPAIR_WAIT * 2 ** min(head.repair - 1, 10), _LONGEST_REPAIR_WAIT)
        wait = longer if head.repair else _SETTLING
        waited = head.finished_at is not None and head.finished_at + wait <= self._now
        return self._sidecar_reports_damage and waited

    def successor_due(self, line: Line) -> Trigger | None:
        """Why the line needs a successor, if it does, even while it may not train."""
        if line.request:
            return line.request
        if not self.keeps_schedule(line):
            return None
        if self._repair_due(line):
            return "repair"
        withdrawal = line.accepted[-1].record.withdrawal if line.accepted else None
        if withdrawal and withdrawal.last_number >= line.last_number:
            return "withdrawal"
        check = line.applied.record.check
        if self.pin or check is None or check.due_after != line.last_number:
            return None
        return "schedule" if check.artifact == (self.live and self.live.sha256) else None

    def _choose(self) -> Generation | None:
        candidates = self._ranked
        if self.pin:
            if self.pinned and not self.withdrawn(self.pinned):
                return self.pinned
            candidates = [each for each in candidates if each.record.promoted_at]
        if candidates and not self.withdrawn(candidates[0]):
            return candidates[0]
        return self._first_sound(candidates)

    def _first_sound(self, candidates: Iterable[Generation]) -> Generation | None:
        trained = (each for each in candidates if each.trained)
        return next((it for it in trained if not self.withdrawn(it) and not self.expired(it)), None)


def training_job_name(generation: Generation, line: Line) -> str:
    """Changes with `spec.job`, so that mending a node selector replaces a Job that is stuck."""
    settings = line.applied.spec.job.model_dump_json(exclude_defaults=True)
    attempt = names.digest(generation.uid, generation.record.attempt, settings)[:5]
    return names.training_job_name(generation.name, attempt)


def _banned(app: App) -> set[str]:
    banned = {each.sha256 for each in app.generations if each.sha256 and each.record.withdrawal}
    records = [each.record for each in (*app.generations, app.holdout) if each and each.record]
    return banned.union(*(record.banned for record in records))


def _lines(generations: tuple[Generation, ...]) -> list[Line]:
    successors = [each for each in generations if not each.is_applied]
    successors.sort(key=lambda each: each.record.number)
    return [
        Line((applied, *(each for each in successors if _descends(each, applied))))
        for applied in generations
        if applied.is_applied
    ]


def _descends(successor: Generation, applied: Generation) -> bool:
    # A restore changes UIDs and may drop owners. `kubectl replace` keeps them and drops the record.
    same_line = (
        successor.record.line_id == applied.record.line_id or applied.uid in successor.owners
    )
    return same_line and successor.record.line == applied.name
