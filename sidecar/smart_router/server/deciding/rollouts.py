"""Follows the rollout: its settings apply at once, its artifact once that is loaded and indexed."""

import asyncio
import hashlib
import logging
from collections.abc import Callable, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

from pydantic import ValidationError

from smart_router.backoff import Backoff
from smart_router.errors import InputError, SmartRouterError, describe, first_problem
from smart_router.inference.embedder import Embedder
from smart_router.inference.engine import Engine
from smart_router.inference.live_judge import LiveJudge
from smart_router.protocol import Reason
from smart_router.routing.settings import Judge
from smart_router.server import memory
from smart_router.server.deciding.catalogs import PostedCatalogs
from smart_router.server.deciding.policy import Policy
from smart_router.server.options import SidecarOptions
from smart_router.storage import artifact as artifacts
from smart_router.storage.backends import open_store
from smart_router.storage.rollout import (
    DAY_ZERO,
    ArtifactFault,
    LiveGeneration,
    Rollout,
    SidecarStatus,
)
from smart_router.storage.store import NotFoundError, StoreAddress

log = logging.getLogger(__name__)

_POLL_SECONDS = 0.1
_FIRST_RETRY_SECONDS = 0.5
_LONGEST_RETRY_SECONDS = 10
_UNUSABLE_RETRY_SECONDS = 60  # for an artifact that is whole, and that we cannot use


class Rollouts:
    def __init__(self, options: SidecarOptions, catalogs: PostedCatalogs) -> None:
        self.policy = Policy(Rollout())
        self.judge: LiveJudge | None = None
        self.listeners: list[Callable[[Policy], None]] = []
        self.settled = False  # the first attempt to load is over
        self._options = options
        self._catalogs = catalogs
        self._loading: asyncio.Task[None] | None = None
        self._file_error: str | None = None
        self._load_error: str | None = None
        self._artifact_fault: ArtifactFault | None = None

    def status(self) -> SidecarStatus:
        unusable = self.policy.unusable(datetime.now(UTC))
        in_use = None if unusable else self.policy.loaded
        expired = "the generation has expired" if unusable is Reason.STALE else None
        return SidecarStatus(
            mode=self.policy.mode,
            generation=in_use and in_use.name,
            sha256=in_use and in_use.sha256,
            error=self._file_error or self._load_error or expired,
            artifact_fault=self._artifact_fault,
        )

    async def load_by_hand(self) -> None:
        """Serves `--artifact`, or else day zero. Unlike a rollout's, its errors are the user's."""
        folder = self._options.artifact
        data = None if folder is None else artifacts.read(folder)
        sha256 = "" if data is None else hashlib.sha256(data).hexdigest()
        name = DAY_ZERO if data is None else f"local-{sha256[:8]}"
        generation = LiveGeneration(name=name, artifact="", sha256=sha256)
        engine = open_engine(data, self._options.judges, previous=None)
        self.judge = open_judge(engine, self._options)
        await self._catalogs.adopt(engine)
        rollout = self._options.rollout_by_hand()
        self._set(Policy(rollout.model_copy(update={"generation": generation}), generation))
        self.settled = True

    def refresh(self, path: Path) -> None:
        rollout = self._read(path)
        if rollout != self.policy.rollout:
            self._apply(rollout)
        self.settled |= rollout.generation is None

    async def follow(self, path: Path) -> None:
        # Polling sees the kubelet's swap of symbolic links, and a folder that appears later.
        try:
            while True:
                await asyncio.sleep(_POLL_SECONDS)
                self.refresh(path)
        finally:
            if self._loading:
                self._loading.cancel()

    def _read(self, path: Path) -> Rollout:
        """A file that cannot be read may hold a kill switch, so it counts as one."""
        rollout, error = Rollout(), None
        try:
            rollout = Rollout.model_validate_json(path.read_text(encoding="utf-8-sig"))
        except FileNotFoundError:
            pass
        except ValidationError as invalid:
            error = f"{path} is not a rollout: {first_problem(invalid)}"
        except (OSError, UnicodeError) as unreadable:
            error = f"cannot read {path}: {unreadable}"
        if error and error != self._file_error:
            log.error("%s; routing is off", error)
        self._file_error = error
        return rollout

    def _apply(self, rollout: Rollout) -> None:
        before, loaded, wanted = self.policy.rollout, self.policy.loaded, rollout.generation
        if wanted and loaded and wanted.sha256 == loaded.sha256:
            loaded = wanted  # the same artifact, under a new name or expiry
        self._set(Policy(rollout, loaded))
        if _source(rollout) == _source(before):
            return
        if self._loading:
            self._loading.cancel()
        self._loading = self._load_error = self._artifact_fault = None
        if wanted and wanted is not loaded:
            self._loading = asyncio.create_task(self._load_until_it_works(wanted))

    async def _load_until_it_works(self, generation: LiveGeneration) -> None:
        pauses = Backoff(_FIRST_RETRY_SECONDS, _LONGEST_RETRY_SECONDS)
        while True:
            try:
                await self._load(generation)
            except Exception as error:  # whatever is loaded serves on
                self._report(f"cannot load {generation.name}: {describe(error)}")
                self._artifact_fault = error.fault if isinstance(error, BadArtifactError) else None
                permanent = isinstance(error, InputError)
            else:
                self._load_error, self._artifact_fault, self.settled = None, None, True
                memory.release()
                return
            await asyncio.sleep(_UNUSABLE_RETRY_SECONDS if permanent else pauses.next())

    async def _load(self, generation: LiveGeneration) -> None:
        store, judges = self.policy.rollout.store, self._options.judges
        data = await asyncio.to_thread(fetch, generation, store, self._options.token_file)
        engine = await asyncio.to_thread(open_engine, data, judges, self._catalogs.engine)
        del data
        judge = await asyncio.to_thread(open_judge, engine, self._options)
        await self._catalogs.adopt(engine)
        # No await between the switches. Had the artifact changed, this task would be cancelled.
        self.judge = judge
        self._set(replace(self.policy, loaded=self.policy.rollout.generation))

    def _report(self, message: str) -> None:
        if message != self._load_error:
            log.error("%s", message)
        self._load_error, self.settled = message, True

    def _set(self, policy: Policy) -> None:
        self.policy = policy
        split = policy.rollout.split
        log.info(
            "mode %s, route fraction %g, holdout fraction %g, generation %s",
            *(split.mode, split.route_fraction, split.holdout_fraction),
            self.status().generation or "none",
        )
        for listener in self.listeners:
            listener(policy)


def _source(rollout: Rollout) -> object:
    """What must change for a load to start afresh."""
    return rollout.generation and (rollout.generation.sha256, rollout.store)


class BadArtifactError(SmartRouterError):
    """The store answered, and has no good copy. The operator has one made when it hears that."""

    def __init__(self, fault: ArtifactFault, message: str) -> None:
        super().__init__(message)
        self.fault = fault


def fetch(generation: LiveGeneration, store: StoreAddress | None, token_file: Path) -> bytes:
    if store is None:
        raise InputError("the rollout names no store")
    try:
        data = open_store(store, token_file).get(generation.artifact)
    except NotFoundError as error:
        raise BadArtifactError(ArtifactFault.MISSING, str(error)) from error
    if hashlib.sha256(data).hexdigest() != generation.sha256:
        raise BadArtifactError(
            ArtifactFault.CORRUPT,
            "the artifact is corrupt: its SHA-256 is not the one in the rollout",
        )
    return data


def open_engine(data: bytes | None, judges: Sequence[Judge], previous: Engine | None) -> Engine:
    """With no artifact, day zero. `judges`, if there are any, replace the artifact's own."""
    if data is None:
        return Engine(None)
    artifact = artifacts.decode(data)
    if judges:
        unwanted = "xgboost" in artifact.settings.judges and "xgboost" not in judges
        artifact = replace(
            artifact,
            settings=artifact.settings.model_copy(update={"judges": list(judges)}),
            agents={} if unwanted else artifact.agents,
        )
    return Engine(artifact, _embedder_for(artifact, previous))


def _embedder_for(artifact: artifacts.Artifact, previous: Engine | None) -> Embedder | None:
    """The one in use if it will do, since a second would double the memory during a swap."""
    named, files = artifact.settings.embedder, artifact.embedder_files
    old = previous.artifact if previous else None
    if previous and old and (old.settings.embedder, old.embedder_files) == (named, files):
        return previous.embedder
    if named.provider == "gemini":
        from smart_router.inference.gemini import GeminiEmbedder

        return GeminiEmbedder(named, serving=True)
    return None


def open_judge(engine: Engine, options: SidecarOptions) -> LiveJudge | None:
    judges = options.judges or engine.settings.judges
    if "llm_live" not in judges:
        return None
    return LiveJudge(options.judge_model, options.judge_deadline, alone=len(set(judges)) == 1)
