"""One decision with all that went into it, and what each turn of the conversation is handed."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import zip_longest
from typing import Literal

from smart_router.errors import InputError
from smart_router.inference.embedder import embed_messages
from smart_router.inference.engine import Engine
from smart_router.protocol import Call, Session, Tool, Turn, Wire
from smart_router.routing.outcome import Conditions, Explanation, MenuChoice
from smart_router.routing.reading.message import EmbeddedMessage
from smart_router.routing.router import Router
from smart_router.session.misses import missed_tools
from smart_router.storage.artifact import Artifact
from smart_router_operator.evaluation.conversations import play

_BEST_MATCHES = 3

Availability = Literal["declared", "handed over", "not sent"]


class ExplainedTurn(Wire):
    message: str
    handed: list[str]
    best_matches: dict[str, Availability]
    missed: list[str]  # of the tools that it called


def explain(
    messages: Sequence[str],
    called: Sequence[Sequence[str]],
    artifact: Artifact | None,
    tools: Sequence[Tool] | None,
    agent: str | None,
    conditions: Conditions,
) -> tuple[MenuChoice, Explanation, list[ExplainedTurn]]:
    """The decision's menu is what would be sent, which over the limit is never the full list."""
    agents = artifact.report.agents if artifact else {}
    if agent is None:
        agent = max(agents, key=lambda name: agents[name].sessions, default="")
    elif any(agents) and agent not in agents:
        raise InputError(f"the artifact has no agent {agent}; it has {', '.join(agents)}")
    if tools is None:
        tools = artifact.tools_of(agent) if artifact else []
    engine = Engine(artifact)
    if (router := engine.index(tools, agent).router) is None:
        raise InputError("there are no tools to rank; give --catalog")
    session = _session(messages, called, router.catalog.names)
    embedded = embed_messages(engine.embedder, messages)
    decision = router.decide(embedded[0], conditions, explain=True)
    assert decision.explanation
    (played,) = play(router, [session], [embedded], [decision], conditions)
    turns = list(_turns(router, played.at_worst, embedded))
    sent = replace(decision, menu=decision.menu or router.widest(conditions))
    return sent, decision.explanation, turns


def _session(
    messages: Sequence[str], called: Sequence[Sequence[str]], catalog: Sequence[str]
) -> Session:
    if len(called) > len(messages):
        raise InputError("there are more --called than messages; give one for each turn")
    if unknown := [name for names in called for name in names if name not in catalog]:
        raise InputError(f"--called: the agent has no tool {unknown[0]}")
    turns = [
        Turn(user=message, calls=[Call(name=name) for name in names])
        for message, names in zip_longest(messages, called, fillvalue="")
    ]
    return Session(id="explained", turns=turns)


def _turns(
    router: Router, session: Session, embedded: list[EmbeddedMessage]
) -> Iterator[ExplainedTurn]:
    names = router.catalog.names
    held: dict[str, Availability] = dict.fromkeys(session.menu or names, "declared")
    for turn, message in zip(session.turns, embedded, strict=True):
        held.update(dict.fromkeys(turn.handed, "handed over"))
        best = [names[at] for at in router.best_tools(message, _BEST_MATCHES)]
        alone = Session(id=session.id, turns=[turn], menu=list(held))
        yield ExplainedTurn(
            message=turn.user,
            handed=turn.handed,
            best_matches={name: held.get(name, "not sent") for name in best},
            missed=sorted(missed_tools(alone)),
        )
