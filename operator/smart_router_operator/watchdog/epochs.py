"""Chooses the epoch to review: the one that a rollout has in force, or one from a history alone."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import datetime

from smart_router.errors import InputError
from smart_router.protocol import Mode, Session, Tool
from smart_router.providers.pricing import Pricing
from smart_router.session.arms import Split
from smart_router.storage.rollout import Rollout
from smart_router_operator.api.specs import Limits
from smart_router_operator.api.verdicts import WatchdogResult
from smart_router_operator.watchdog.observations import Observation, by_root
from smart_router_operator.watchdog.review import FetchArtifact, Terms, review


def review_rollout(
    rollout: Rollout,
    limits: Limits,
    now: datetime,
    history: Callable[[], Sequence[Session]],
    catalogs: Callable[[], Mapping[str, Sequence[Tool]]],
    artifact: FetchArtifact | None = None,
) -> WatchdogResult:
    """The last three load those things, and are called only if the verdict needs them."""
    split, live = rollout.split, rollout.generation
    epoch = rollout.epoch(live.sha256 if live else None)
    if split.mode is Mode.DISABLED:
        return WatchdogResult(verdict="inconclusive", message="Routing is disabled.", epoch=epoch)

    epochs = by_epoch(history())
    observations, unplaced = epochs.get(epoch, []), 0
    if live and list(epochs) == [None]:
        observations, unplaced = _by_generation(epochs[None], live.name, split.mode)
    idle = _why_nothing_is_routed(rollout, now)
    if idle:
        shadow = split.model_copy(update={"mode": Mode.SHADOW})
        rollout = rollout.model_copy(update={"split": shadow})
    terms = Terms(rollout, limits) if idle else Terms(rollout, limits, catalogs(), None, artifact)
    result = review(observations, terms, now)

    about: dict[str, object] = {"generation": live and live.name, "epoch": epoch}
    if idle:
        harm = result.rehearsal and result.rehearsal.harm
        message = f"{idle} Rehearsals show harm. {harm}" if harm else idle
        about |= {"verdict": "inconclusive", "message": message, "sessions_needed": None}
    elif unplaced:
        left_out = f"{unplaced:,} sessions name neither an epoch nor a generation, so do not count."
        about["message"] = f"{result.message} {left_out}"
    return result.model_copy(update=about)


def _by_generation(
    observations: list[Observation], name: str, mode: Mode
) -> tuple[list[Observation], int]:
    """For a log that no sidecar wrote: the sessions that name it, and how many name none."""
    decided = [each for each in observations if each.arm]
    shadow = mode is Mode.SHADOW
    own = [each for each in decided if each.generation == name and each.shadowed is shadow]
    return own, sum(not each.generation for each in decided)


def _why_nothing_is_routed(rollout: Rollout, now: datetime) -> str | None:
    live = rollout.generation
    if live is None:
        return "No generation is Live, so every session has the full list."
    if live.observing:
        return f"{live.name} only observes, so every session has the full list."
    if live.expires_at and live.expires_at <= now:
        return f"{live.name} has expired, so every session has the full list."
    return None


class FileResult(WatchdogResult):
    other_epochs: dict[str, int] = {}  # with their sessions, oldest first; never pooled


def review_history(
    sessions: Sequence[Session],
    split: Split,
    limits: Limits,
    now: datetime,
    *,
    epoch: str | None = None,
    tools: Sequence[Tool] = (),
    pricing: Pricing | None = None,
) -> FileResult:
    """Takes the newest epoch unless one is named, and its mode from the recorded reasons."""
    epoch, observations, others = choose_epoch(sessions, epoch)
    split = split.model_copy(update={"mode": mode_of(observations)})
    catalogs = {}
    if tools:
        from smart_router_operator.training.trainer import tools_by_agent

        catalogs = tools_by_agent(tools, sessions)
    rollout = Rollout(split=split, pricing=dict(pricing or {}))
    result = review(observations, Terms(rollout, limits, catalogs), now)
    about = {
        "epoch": epoch,
        "generation": next(filter(None, (each.generation for each in observations)), None),
        "other_epochs": others,
    }
    return FileResult(**dict(result) | about)


def choose_epoch(
    sessions: Sequence[Session], epoch: str | None = None
) -> tuple[str | None, list[Observation], dict[str, int]]:
    """The named epoch or else the newest, its sessions, and the sizes of the others."""
    epochs = by_epoch(sessions)
    if list(epochs) == [None]:
        epochs = _inferred_epochs(epochs[None])
        labels = list(epochs)
    else:
        labels = [label for label in epochs if label]  # the rest never reached a sidecar
    if epoch and epoch not in labels:
        known = ", ".join(filter(None, labels)) or "none"
        raise InputError(f"the history has no epoch {epoch!r}; it has {known}")
    epoch = epoch or next(reversed(labels), None)
    others = {label: len(epochs[label]) for label in labels if label and label != epoch}
    return epoch, epochs.get(epoch, []), others


def mode_of(observations: Sequence[Observation]) -> Mode:
    pruned = any(session.pruned for each in observations for session in each.sessions)
    shadow = any(each.shadowed for each in observations) and not pruned
    return Mode.SHADOW if shadow else Mode.ACTIVE


def by_epoch(sessions: Iterable[Session]) -> dict[str | None, list[Observation]]:
    """Oldest epoch first. A root session whose agents were decided in two belongs to neither."""
    epochs: dict[str | None, list[Observation]] = {}
    for root in by_root(sessions):
        named = {session.epoch for session in root.sessions if session.epoch}
        if len(named) <= 1:
            epochs.setdefault(next(iter(named), None), []).append(root)
    return _oldest_first(epochs)


def _inferred_epochs(observations: Sequence[Observation]) -> dict[str | None, list[Observation]]:
    """For a history that names no epoch: its generations and modes tell the stretches apart."""
    # Some logs name the generation in only some arms. Splitting by it would part them.
    naming = {each.arm for each in observations if each.generation}
    named = bool(naming) and all(each.arm in naming for each in observations if each.arm)
    epochs: dict[str | None, list[Observation]] = {}
    for each in observations:
        if named and not each.generation:
            continue  # a stray, which must not pass for the newest stretch
        label = (each.generation if named else None, "shadow" if each.shadowed else None)
        epochs.setdefault("/".join(filter(None, label)) or None, []).append(each)
    return _oldest_first(epochs)


def _oldest_first(
    epochs: dict[str | None, list[Observation]],
) -> dict[str | None, list[Observation]]:
    return dict(sorted(epochs.items(), key=lambda item: max(each.began for each in item[1])))
