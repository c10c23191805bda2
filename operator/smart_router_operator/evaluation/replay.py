"""Replays sessions through a router, and simulates what they would have been billed."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean

import numpy as np

from smart_router.inference.embedder import embed_messages
from smart_router.inference.engine import Engine
from smart_router.protocol import Session, Tool, TopUp
from smart_router.routing.outcome import Conditions, MenuChoice
from smart_router.routing.reading.message import EmbeddedMessage
from smart_router_operator.evaluation.conversations import Messages, Played, play
from smart_router_operator.evaluation.simulation import Score, Simulator
from smart_router_operator.training.trainer import tools_by_agent

_USUAL = Conditions()
_EMBEDDING_BLOCK = 256


@dataclass(frozen=True)
class Replay(Score):
    decisions: list[MenuChoice]  # in the sessions' order
    played: list[Played]  # likewise

    @property
    def confidence(self) -> float:
        return fmean(decision.confidence for decision in self.decisions)


class Replayer:
    """Embeds each message once, to replay the sessions under any number of conditions."""

    def __init__(
        self,
        engine: Engine,
        tools: Sequence[Tool],
        sessions: Sequence[Session],
        agent_tools: Mapping[str, Sequence[Tool]] | None = None,
    ) -> None:
        """There is at least one session, and each has an opening message."""
        self.sessions, self._embedder = sessions, engine.embedder
        self._embedded: dict[str, EmbeddedMessage] = {}
        self._embed([session.opening for session in sessions])
        self.openings = [self._embedded[session.opening] for session in sessions]
        models = engine.artifact.agents if engine.artifact else {}
        known = {tool.name for tool in engine.artifact.tools} if engine.artifact else set()
        as_trained = {
            agent: [tool for tool in tools if tool.name in own or tool.name not in known]
            for agent, model in models.items()
            if model and (own := set(model.tools))
        }
        catalogs = tools_by_agent(tools, sessions, {**as_trained, **(agent_tools or {})})
        self.routers = {
            agent: router
            for agent, own_tools in catalogs.items()
            if (router := engine.index(own_tools, agent).router)
        }
        traffic = {agent: model.traffic for agent, model in models.items() if model}
        self.simulator = Simulator(sessions, catalogs, traffic)

    def run(self, conditions: Conditions = _USUAL) -> Replay:
        decisions = [
            self.routers[session.agent].decide(message, conditions)
            for session, message in zip(self.sessions, self.openings, strict=True)
        ]
        if conditions.top_up is not TopUp.NONE:
            turns = (turn for session in self.sessions for turn in session.turns)
            self._embed([turn.user for turn in turns if turn.user.strip()])
        by_row: dict[int, Played] = {}
        for agent, rows in self.simulator.rows.items():
            sessions, choices = [self.sessions[r] for r in rows], [decisions[r] for r in rows]
            messages = list(map(self._messages, sessions))
            own = play(self.routers[agent], sessions, messages, choices, conditions)
            by_row.update(zip(rows, own, strict=True))
        played = [by_row[row] for row in range(len(self.sessions))]
        forecast = np.array([decision.warm for decision in decisions])
        score = self.simulator.score_played(played, conditions, forecast)
        return Replay(**vars(score), decisions=decisions, played=played)

    def _embed(self, texts: Sequence[str]) -> None:
        new = [text for text in dict.fromkeys(texts) if text not in self._embedded]
        for start in range(0, len(new), _EMBEDDING_BLOCK):
            block = new[start : start + _EMBEDDING_BLOCK]
            self._embedded.update(zip(block, embed_messages(self._embedder, block), strict=True))

    def _messages(self, session: Session) -> Messages:
        return [self._embedded.get(turn.user) for turn in session.turns]


def replay(
    engine: Engine,
    tools: Sequence[Tool],
    sessions: Sequence[Session],
    conditions: Conditions = _USUAL,
) -> Replay:
    return Replayer(engine, tools, sessions).run(conditions)
