"""Sets up an evaluation: which router, and which sessions it is judged by."""

import random
from collections.abc import Sequence
from dataclasses import dataclass

from smart_router.errors import InputError
from smart_router.inference.engine import Engine
from smart_router.protocol import Session, Tool
from smart_router.providers.pricing import Price
from smart_router.routing.settings import ModelSettings
from smart_router.session.arms import uniform
from smart_router.session.record import is_control, is_whole
from smart_router.storage.artifact import Artifact
from smart_router.storage.rollout import Rollout
from smart_router_operator.replay.advisers import RouterAdviser
from smart_router_operator.replay.meter import Meter
from smart_router_operator.replay.player import play
from smart_router_operator.replay.score import Score
from smart_router_operator.replay.script import scripts_of, tasks_of
from smart_router_operator.training import gates
from smart_router_operator.training.agent import Progress
from smart_router_operator.training.trainer import (
    AgentTools,
    can_train,
    tools_by_agent,
    train,
    untrained,
)

_HELD_OUT_SHARE = 0.2
_HINDSIGHT = ' "most frequent" has seen their calls, which flatters it.'


@dataclass(frozen=True)
class EvaluationSetup:
    engine: Engine
    sessions: list[Session]
    past: Sequence[Session]  # where the "most frequent" baseline counts calls
    method: str
    unseen: frozenset[str] = frozenset()


def of_artifact(artifact: Artifact, sessions: Sequence[Session]) -> EvaluationSetup:
    judged = _judgeable(sessions)
    method = (
        f"The artifact, judged by {len(judged):,} sessions. "
        "If it was trained on them, these figures flatter it."
    )
    return EvaluationSetup(
        Engine(artifact), judged, sessions, method + _HINDSIGHT + _left_out(sessions)
    )


def of_history(
    tools: Sequence[Tool],
    sessions: Sequence[Session],
    settings: ModelSettings,
    price: Price,
    unseen: int,
    seed: int,
    progress: Progress,
) -> EvaluationSetup:
    """Trains as if the unseen tools had not been deployed yet."""
    hidden = _pick_tools(tools, sessions, unseen, seed)
    past, held_out = [], []
    for session, task in zip(sessions, tasks_of(sessions), strict=True):
        if uniform(f"evaluate {seed}", task) < _HELD_OUT_SHARE:
            held_out.append(session)
        elif not session.needed & hidden:
            past.append(session)
    if not can_train(past) and not hidden:
        judged = _judgeable(sessions)
        method = f"Too few sessions to train on: day zero, judged by all {len(judged):,}."
        method += _HINDSIGHT + _left_out(sessions)
        return EvaluationSetup(Engine(untrained(tools, settings)), judged, sessions, method)
    judged = _judgeable(held_out)
    deployed = [tool for tool in tools if tool.name not in hidden]
    whatever_the_model = {"": Price(**dict(price))}  # with every field set, it overrides them all
    artifact = train(deployed, past, settings, progress=progress, pricing=whatever_the_model)
    method = f"Trained on {artifact.report.sessions:,} sessions, judged by {len(judged):,} others."
    return EvaluationSetup(Engine(artifact), judged, past, method + _left_out(held_out), hidden)


def try_router(
    engine: Engine,
    tools: Sequence[Tool],
    sessions: Sequence[Session],
    rollout: Rollout,
    agent_tools: AgentTools | None = None,
    traffic: Sequence[Session] = (),
) -> Score:
    """Plays the sessions through that router. `traffic` is the history that they are a part of."""
    catalogs = catalogs_for(engine.artifact, tools, sessions, agent_tools)
    scripts, adviser = (
        scripts_of(sessions, catalogs, rollout.pricing),
        RouterAdviser(engine, rollout),
    )
    adviser.embed_ahead(scripts)
    meter = Meter(scripts, rollout.split.routed_share, traffic=traffic)
    return Score(play(scripts, adviser, rollout), meter)


def catalogs_for(
    artifact: Artifact | None,
    tools: Sequence[Tool],
    sessions: Sequence[Session],
    declared: AgentTools | None = None,
) -> dict[str, list[Tool]]:
    """An agent that is not `declared` has the tools that it was trained with, and any new ones."""
    known = {tool.name for tool in artifact.tools} if artifact else set()
    as_trained = {
        agent: [tool for tool in tools if tool.name in own or tool.name not in known]
        for agent, model in (artifact.agents if artifact else {}).items()
        if model and (own := set(model.tools))
    }
    return tools_by_agent(tools, sessions, {**as_trained, **(declared or {})})


def _judgeable(sessions: Sequence[Session]) -> list[Session]:
    if not (judged := gates.judged(sessions)):
        raise InputError(
            f"of {len(sessions)} sessions to judge by, none has an opening message, "
            "had the full list and ran to its end"
        )
    return judged


def _left_out(sessions: Sequence[Session]) -> str:
    if not (count := sum(is_control(session) and not is_whole(session) for session in sessions)):
        return ""
    return f" Left out: {count:,} that failed, were cancelled or lack some of their token counts."


def _pick_tools(
    tools: Sequence[Tool], sessions: Sequence[Session], count: int, seed: int
) -> frozenset[str]:
    called = frozenset[str]().union(*(session.needed for session in sessions))
    names = [tool.name for tool in tools if tool.name in called]
    if count and count >= len(names):
        raise InputError(f"--unseen {count} is too many: the history calls {len(names)} tools")
    return frozenset(random.Random(seed).sample(names, count))
