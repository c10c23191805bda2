"""From a catalogue and a history to an artifact."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from statistics import fmean
from typing import Any

import numpy as np

from smart_router.errors import InputError
from smart_router.inference.embedder import Embedder, embed_messages, open_embedder
from smart_router.inference.engine import Engine
from smart_router.inference.onnx import model_files
from smart_router.limits import DEFAULT_MAX_DECLARATIONS
from smart_router.protocol import Session, Tool, TopUp
from smart_router.providers.pricing import Pricing
from smart_router.providers.profiles import profile_for
from smart_router.routing.catalog.declarations import summary
from smart_router.routing.catalog.index import IndexedCatalog
from smart_router.routing.cost import CostModel
from smart_router.routing.model import AgentModel
from smart_router.routing.reading.message import EmbeddedMessage
from smart_router.routing.settings import DEFAULT_LOCAL_MODEL, ModelSettings
from smart_router.session.arms import uniform
from smart_router.session.record import missed_tools
from smart_router.storage.artifact import Artifact
from smart_router.storage.report import AgentReport, Figures, Report
from smart_router_operator.replay.advisers import Remembering, RouterAdviser
from smart_router_operator.replay.player import trial_rollout
from smart_router_operator.replay.script import scripts_of, usual_model
from smart_router_operator.training.agent import MIN_SESSIONS, Progress, TrainedAgent, train_agent
from smart_router_operator.training.courses import courses_of, within
from smart_router_operator.training.examples import Examples
from smart_router_operator.training.gates import usable_count
from smart_router_operator.training.traffic import measure_traffic

FEWEST_SESSIONS = 20  # of one agent, to learn anything from
# For each agent. A larger history is sampled, which bounds the time and the artifact's size.
_MAX_SESSIONS = 20_000
_MAX_STEPS = 12_000  # that a router keeps as precedents
_EMBEDDING_BLOCK = 256
_DEFAULTS = ModelSettings()

AgentTools = Mapping[str, Sequence[Tool]]


def usable(sessions: Iterable[Session]) -> list[Session]:
    return [session for session in sessions if session.opening.strip()]


def can_train(sessions: Iterable[Session]) -> bool:
    return usable_count(sessions) >= MIN_SESSIONS


def by_agent(sessions: Iterable[Session]) -> dict[str, list[Session]]:
    agents = defaultdict(list)
    for session in sessions:
        agents[session.agent].append(session)
    return dict(sorted(agents.items()))


def tools_by_agent(
    tools: Sequence[Tool], sessions: Iterable[Session], declared: AgentTools | None = None
) -> dict[str, list[Tool]]:
    """Each agent's tools. If they are unknown, it gets all except those only others called."""
    called = {
        agent: frozenset().union(*(session.needed for session in own))
        for agent, own in by_agent(sessions).items()
    }
    by_anyone = frozenset[str]().union(*called.values())
    catalogs = {}
    for agent, own in called.items():
        names = {tool.name for tool in (declared or {}).get(agent, ())}
        mine = [tool for tool in tools if tool.name in names]
        likely = [tool for tool in tools if tool.name in own or tool.name not in by_anyone]
        catalogs[agent] = mine or likely or list(tools)
    return catalogs


def untrained(
    tools: Sequence[Tool], settings: ModelSettings = _DEFAULTS, embedder: Embedder | None = None
) -> Artifact:
    return _embedded(tools, settings, embedder)[0]


def train(
    tools: Sequence[Tool],
    sessions: Sequence[Session],
    settings: ModelSettings = _DEFAULTS,
    *,
    agent_tools: AgentTools | None = None,
    progress: Progress | None = None,
    embedder: Embedder | None = None,
    top_up: TopUp = TopUp.NONE,
    pricing: Pricing | None = None,
    model: str | None = None,
) -> Artifact:
    """Fits on all that it is given. Its figures come from cross-validation.

    The router serves every setting of the top-up. `top_up` says which one the report leads with.
    """
    progress = progress or (lambda step, done: None)
    _require_enough(tools, sessions)
    histories = by_agent(sessions)
    lessons = {agent: _lessons(own) for agent, own in histories.items()}
    ready = [agent for agent, own in lessons.items() if usable_count(own) >= FEWEST_SESSIONS]
    progress("Embedding the tools", 0)
    artifact, embedder = _embedded(tools, settings, embedder)
    embedder = Remembering(embedder)
    rows = {tool.name: row for row, tool in enumerate(tools)}
    catalogs = tools_by_agent(tools, sessions, agent_tools)

    trained = {}
    for agent in ready:
        own_tools, history = catalogs[agent], histories[agent]
        catalog = IndexedCatalog(
            own_tools, artifact.vectors[[rows[tool.name] for tool in own_tools]]
        )
        report, own = _naming(agent, progress), lessons[agent]
        embed = partial(_embed, embedder=embedder, progress=report)
        scripts = scripts_of(own[:_MAX_STEPS], catalogs, pricing, model)
        courses = courses_of(scripts[: within(_MAX_STEPS, scripts)], catalog, embed)
        examples = Examples.of(own, embed([each.opening for each in own]), courses, catalog)
        profile = profile_for(model or usual_model(history), pricing)
        costs = CostModel(measure_traffic(scripts, history), profile.price)
        # Tuned to a low limit, most menus are bespoke and cold. So the sidecar cuts them.
        limit = max(profile.family.declaration_limit(), DEFAULT_MAX_DECLARATIONS)
        serve = partial(_serving, artifact, embedder, agent, pricing or {})
        trained[agent] = train_agent(examples, catalog, costs, limit, settings, serve, report)
    models = {agent: trained[agent].model if agent in trained else None for agent in histories}
    return replace(artifact, agents=models, report=_report(trained, lessons, histories, top_up))


def _serving(
    artifact: Artifact, embedder: Embedder, agent: str, pricing: Pricing, model: AgentModel
) -> RouterAdviser:
    engine = Engine(replace(artifact, agents={agent: model}), embedder)
    return RouterAdviser(engine, trial_rollout(pricing=pricing))


def _embedded(
    tools: Sequence[Tool], settings: ModelSettings, embedder: Embedder | None
) -> tuple[Artifact, Embedder]:
    named, files = settings.embedder, {}
    if named.provider == "local":
        named = named.model_copy(update={"model": named.model or DEFAULT_LOCAL_MODEL})
        # The image has the default model; any other travels with the artifact.
        files = {} if named.model == DEFAULT_LOCAL_MODEL else model_files(named.model)
    embedder = embedder or open_embedder(named, files)
    texts = [summary(tool) for tool in tools]
    vectors = embedder.embed(texts, documents=True) if texts else np.zeros((0, 0), np.float32)
    settings = settings.model_copy(update={"embedder": named})
    return Artifact(settings, list(tools), vectors, embedder_files=files), embedder


def _lessons(sessions: Sequence[Session]) -> list[Session]:
    """Sessions that had the full list or missed, in an order that only their ids decide.

    A pruned session that stayed on its menu may have given up, and would only teach the router
    its own choices.
    """
    telling = [
        session for session in usable(sessions) if not session.pruned or missed_tools(session)
    ]
    return sorted(telling, key=lambda session: uniform("order", session.id))[:_MAX_SESSIONS]


def _require_enough(tools: Sequence[Tool], sessions: Sequence[Session]) -> None:
    if (most := usable_count(sessions)) < FEWEST_SESSIONS:
        raise InputError(
            f"training needs {FEWEST_SESSIONS} sessions of one agent that have an opening message, "
            f"had the full list and ran to their end; of {len(sessions)} sessions, "
            f"the history has {most}"
        )
    names = {tool.name for tool in tools}
    if not any(session.needed & names for session in usable(sessions)):
        raise InputError("no session in the history calls a tool of the catalogue")


def _naming(agent: str, progress: Progress) -> Progress:
    return lambda step, done: progress(f"{step} ({agent})" if agent else step, done)


def _embed(texts: Sequence[str], embedder: Embedder, progress: Progress) -> list[EmbeddedMessage]:
    distinct = list(dict.fromkeys(texts))
    embedded: dict[str, EmbeddedMessage] = {}
    for start in range(0, len(distinct), _EMBEDDING_BLOCK):
        progress("Embedding the messages", start / len(distinct))
        block = distinct[start : start + _EMBEDDING_BLOCK]
        embedded.update(zip(block, embed_messages(embedder, block), strict=True))
    return [embedded[text] for text in texts]


def _report(
    trained: Mapping[str, TrainedAgent],
    lessons: Mapping[str, list[Session]],
    histories: Mapping[str, list[Session]],
    top_up: TopUp,
) -> Report:
    """Means over the trained agents, by their share of the sessions."""
    weights = [len(histories[agent]) for agent in trained]
    figures = [agent.report.figures(top_up) for agent in trained.values()]

    def mean(figure: Callable[[Figures], Any]) -> Any:
        values = [figure(each) for each in figures if each]
        return np.average(values, 0, weights).round(4).tolist() if all(figures) else None

    everything = [session for own in histories.values() for session in own]
    return Report(
        sessions=sum(map(len, lessons.values())),
        complete=mean(lambda each: each.complete),
        saving=mean(lambda each: each.saving),
        saving_interval=mean(lambda each: each.saving_interval),
        foreseen=mean(lambda each: each.foreseen),
        top_up=top_up,
        confidence=round(fmean([agent.confidence for agent in trained.values()], weights), 4),
        called_tools=sorted({name for session in everything for name in session.needed}),
        agents={
            agent: trained[agent].report if agent in trained else AgentReport(sessions=len(own))
            for agent, own in lessons.items()
        },
    )
