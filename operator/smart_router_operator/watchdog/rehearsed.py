"""An epoch's rehearsals, with the advice that the router in service makes possible."""

import logging
from collections.abc import Callable, Mapping, Sequence

from smart_router.errors import SmartRouterError
from smart_router.protocol import Tool
from smart_router.storage.artifact import Artifact
from smart_router.storage.rollout import Rollout
from smart_router_operator.api.rehearsals import RehearsalSummary
from smart_router_operator.watchdog.observations import Observation

_log = logging.getLogger(__name__)

FetchArtifact = Callable[[], Artifact | None]


def with_advice(
    summary: RehearsalSummary,
    observations: Sequence[Observation],
    fetch: FetchArtifact,
    catalogs: Mapping[str, Sequence[Tool]],
    rollout: Rollout,
    max_miss_rate: float,
) -> RehearsalSummary:
    """Advice is never worth a verdict, or the price of a hosted embedder at every run."""
    from smart_router.inference.engine import Engine  # other runs need no embedder
    from smart_router_operator.rehearsal.advice import advised

    sessions = [session for each in observations for session in each.sessions]
    try:
        if (artifact := fetch()) and artifact.settings.embedder.provider == "local":
            return advised(summary, Engine(artifact), sessions, catalogs, rollout, max_miss_rate)
    except SmartRouterError as error:
        _log.warning("append and lean were not compared: %s", error)
    return summary
