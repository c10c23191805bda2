"""From an artifact's address to an engine. Every call blocks."""

import hashlib
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from smart_router.errors import InputError, SmartRouterError
from smart_router.inference.embedder import Embedder
from smart_router.inference.engine import Engine
from smart_router.inference.live_judge import LiveJudge
from smart_router.routing.settings import Judge
from smart_router.server.options import SidecarOptions
from smart_router.storage import artifact as artifacts
from smart_router.storage.backends import open_store
from smart_router.storage.rollout import ArtifactFault, LiveGeneration
from smart_router.storage.store import NotFoundError, StoreAddress

_DESCRIPTION_CHARACTERS = 500


class BadArtifactError(SmartRouterError):
    """The store answered, and has no good copy. The operator has one made when it hears that."""

    def __init__(self, fault: ArtifactFault, message: str) -> None:
        super().__init__(message)
        self.fault = fault


def describe(error: BaseException) -> str:
    """One printable line, so that no text in an error can pass for a log record of its own."""
    ours = isinstance(error, SmartRouterError)
    text = str(error) if ours else f"{type(error).__name__}: {error}"
    return "".join(c if c.isprintable() else " " for c in text[:_DESCRIPTION_CHARACTERS])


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
