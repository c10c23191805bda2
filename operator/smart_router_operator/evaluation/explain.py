"""One decision with all that went into it, and what each turn of the conversation is handed."""

from collections.abc import Iterator, Sequence
from itertools import zip_longest
from typing import Literal

from smart_router.errors import InputError
from smart_router.inference.engine import Engine
from smart_router.protocol import Call, Session, Tool, Turn, Wire
from smart_router.routing.outcome import Explanation, MenuChoice
from smart_router.storage.artifact import Artifact
from smart_router.storage.rollout import Rollout
from smart_router_operator.printing import describe_agent
from smart_router_operator.replay.advisers import RouterAdviser
from smart_router_operator.replay.meter import Play
from smart_router_operator.replay.player import play
from smart_router_operator.replay.script import scripts_of

_BEST_MATCHES = 3

Availability = Literal["declared", "handed over", "asked for", "not sent"]


class ExplainedTurn(Wire):
    message: str
    handed: list[str]
    best_matches: dict[str, Availability]
    missed: list[str]  # called and not foreseen, so the model must ask for them, if it can


def explain(
    messages: Sequence[str],
    called: Sequence[Sequence[str]],
    artifact: Artifact | None,
    tools: Sequence[Tool] | None,
    agent: str | None,
    rollout: Rollout,
    model: str | None,
) -> tuple[MenuChoice, Explanation, list[ExplainedTurn]]:
    """The decision's menu is what would be sent, which over the limit is never the full list."""
    agents = artifact.report.agents if artifact else {}
    if agent is None:
        agent = max(agents, key=lambda name: agents[name].sessions, default="")
    elif artifact and any(agents) and agent not in agents:
        raise InputError(f"the artifact has no agent {agent}; it has {_agents_in(artifact)}")
    if tools is None:
        tools = artifact.tools_of(agent) if artifact else []
    if not tools:
        raise InputError("there are no tools to rank; give --catalog")
    session = _session(messages, called, [tool.name for tool in tools], agent)
    scripts = scripts_of([session], {agent: tools}, rollout.pricing, model)
    adviser = RouterAdviser(Engine(artifact), rollout, explain=True)
    (played,) = play(scripts, adviser, rollout)
    assert played.choice
    assert played.choice.explanation
    return played.choice, played.choice.explanation, list(_turns(played, adviser))


def _agents_in(artifact: Artifact) -> str:
    return "; ".join(
        describe_agent(
            agent, len(model.tools), dict(zip(model.tools, model.frequency, strict=True))
        )
        if model
        else agent
        for agent, model in artifact.agents.items()
    )


def _session(
    messages: Sequence[str], called: Sequence[Sequence[str]], catalog: Sequence[str], agent: str
) -> Session:
    if len(called) > len(messages):
        raise InputError("there are more --called than messages; give one for each turn")
    if unknown := [name for names in called for name in names if name not in catalog]:
        raise InputError(f"--called: the agent has no tool {unknown[0]}")
    turns = [
        Turn(user=message, calls=[Call(name=name) for name in names])
        for message, names in zip_longest(messages, called, fillvalue="")
    ]
    return Session(id="explained", turns=turns, agent=agent)


def _turns(played: Play, adviser: RouterAdviser) -> Iterator[ExplainedTurn]:
    script = played.script
    held: dict[str, Availability] = dict.fromkeys(played.menu or script.tools.tokens, "declared")
    for number, turn in enumerate(script.session.turns):
        rows = [row for row, beat in enumerate(script.beats) if beat.turn == number]
        handed = [name for row in rows for name in played.handed[row]]
        lacked = sorted(name for row in rows for name in played.lacked[row])
        held.update(dict.fromkeys(handed, "handed over"))
        best = adviser.engine.shortlist(adviser.index(script), turn.user, _BEST_MATCHES)
        yield ExplainedTurn(
            message=turn.user,
            handed=handed,
            best_matches={tool.name: held.get(tool.name, "not sent") for tool in best},
            missed=lacked,
        )
        held.update(dict.fromkeys(lacked if played.can_ask else (), "asked for"))
