"""Scores any choice of menus and hand-overs. The bill is simulated by the router's cost model.

A tool that is handed over joins the conversation as text. The next model call pays for it in full,
and every call after that reads it from the cache.
"""

import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from statistics import fmean

import numpy as np

from smart_router.protocol import Session, Tool, TopUp, Turn, Wire
from smart_router.providers.bill import billed_input
from smart_router.routing.arrays import Floats
from smart_router.routing.choosing.hand_over import CALL_TOOL_TOKENS, HAND_OVER_TOKENS
from smart_router.routing.cost import CostModel, SessionShape, billed_tokens
from smart_router.routing.outcome import Conditions
from smart_router.session import own_tools
from smart_router.session.misses import missed_tools
from smart_router_operator.evaluation.conversations import Menu, Played
from smart_router_operator.training.traffic import measure_traffic, model_calls


@dataclass(frozen=True)
class Score:
    missed: list[frozenset[str]]  # for each session
    in_doubt: list[bool]  # likewise: it missed only in turns whose text history lacks
    tools_sent: float  # the mean number declared
    tools_handed: float  # the mean
    handed_calls: float  # the share of tool calls that go to a tool that was handed over
    billed_tokens: float  # of all the sessions, in uncached input tokens
    full_list_tokens: float  # the same without routing

    @property
    def complete(self) -> float:
        return fmean(not tools for tools in self.missed)

    @property
    def saving(self) -> float:
        return 1 - self.billed_tokens / self.full_list_tokens


class Point(Wire):
    complete: float
    saving: float  # simulated
    tools_sent: float  # the mean

    @classmethod
    def of(cls, score: Score) -> "Point":
        return cls(
            complete=round(score.complete, 4),
            saving=round(score.saving, 4),
            tools_sent=round(score.tools_sent, 1),
        )


class Simulator:
    """The sessions may be a thin sample of the traffic, so warmth comes from each menu's share."""

    def __init__(
        self,
        sessions: Sequence[Session],
        catalogs: Mapping[str, Sequence[Tool]],
        traffic: Mapping[str, SessionShape],
    ) -> None:
        self.sessions = sessions
        self.tokens = {
            agent: {tool.name: tool.tokens() for tool in tools} for agent, tools in catalogs.items()
        }
        self.rows: dict[str, list[int]] = {agent: [] for agent in catalogs}
        for row, session in enumerate(sessions):
            self.rows[session.agent].append(row)
        self.traffic = {
            agent: traffic.get(agent)
            or measure_traffic([sessions[row] for row in rows], sum(self.tokens[agent].values()))
            for agent, rows in self.rows.items()
        }

    def score(self, menus: Sequence[Menu], conditions: Conditions) -> Score:
        """Each session keeps its menu, and has no way to get more."""
        pairs = zip(self.sessions, menus, strict=True)
        played = [Played.with_menu(*pair) for pair in pairs]
        return self.score_played(played, replace(conditions, recovery=False))

    def as_recorded(self, conditions: Conditions) -> Score:
        """Had each session been given the menu and the hand-overs in its record."""
        return self.score_played(list(map(Played.as_recorded, self.sessions)), conditions)

    def score_played(
        self, played: Sequence[Played], conditions: Conditions, forecast: Floats | None = None
    ) -> Score:
        """`forecast` is how often the router expects each session's menu to be cached."""
        missed = [self._missed(each.at_worst) for each in played]
        routed = unrouted = declared = 0.0
        for agent, rows in self.rows.items():
            costs = CostModel(self.traffic[agent], conditions.price, conditions.routed_share)
            bill = _AgentBill(self.tokens[agent], costs, [played[row] for row in rows])
            routed += bill.routed(conditions.recovery, None if forecast is None else forecast[rows])
            unrouted += bill.unrouted()
            declared += sum(map(len, bill.menus))
        sessions = [each.at_worst for each in played]
        calls = [handed for session in sessions for handed in calls_to_handed_tools(session)]
        return Score(
            missed=missed,
            in_doubt=[
                bool(tools) and not self._missed(each.at_best)
                for each, tools in zip(played, missed, strict=True)
            ],
            tools_sent=declared / len(played),
            tools_handed=fmean(sum(len(turn.handed) for turn in s.turns) for s in sessions),
            handed_calls=fmean(calls) if calls else 0,
            billed_tokens=routed,
            full_list_tokens=unrouted,
        )

    def _missed(self, session: Session) -> frozenset[str]:
        return missed_tools(session, self.tokens[session.agent])


def calls_to_handed_tools(session: Session) -> Iterator[bool]:
    """For each tool call, whether its tool came by a hand-over."""
    handed: set[str] = set()
    for turn in session.turns:
        handed.update(turn.handed, turn.found)
        yield from (call.name in handed for call in turn.calls)


class _AgentBill:
    def __init__(
        self, tokens: Mapping[str, float], costs: CostModel, played: Sequence[Played]
    ) -> None:
        self._tokens, self._costs, self._played = tokens, costs, played
        self._full_list = frozenset(tokens)
        self._calls = np.array([model_calls(each.at_worst) for each in played], float)
        self.menus = [
            self._full_list if (menu := each.at_worst.menu) is None else self._full_list & {*menu}
            for each in played
        ]

    def unrouted(self) -> float:
        count = len(self._played)
        return self._of_prefixes([sum(self._tokens.values())] * count, self._costs.warmth(1))

    def routed(self, recovery: bool, forecast: Floats | None) -> float:
        sizes = {menu: self._menu_tokens(menu, recovery) for menu in set(self.menus)}
        declarations = [
            sizes[menu] + CALL_TOOL_TOKENS * _is_topped_up(each.at_worst)
            for menu, each in zip(self.menus, self._played, strict=True)
        ]
        prefixes = self._of_prefixes(declarations, self._warmth(forecast))
        return prefixes + self._of_hand_overs(declarations)

    def _menu_tokens(self, menu: frozenset[str], recovery: bool) -> float:
        tokens = math.fsum(self._tokens[name] for name in menu)
        if recovery and (undeclared := self._full_list - menu):
            return tokens + own_tools.find_tools(undeclared).tokens()
        return tokens

    def _warmth(self, forecast: Floats | None) -> Floats:
        """A sample with fewer sessions than a cache's lifetime sees makes a shared menu look rare.

        So it speaks for its own part of that lifetime, and the forecast speaks for the rest.
        """
        costs, counts, others = self._costs, Counter(self.menus), len(self.menus) - 1
        is_full = np.array([menu == self._full_list for menu in self.menus])
        # A session is warmed by the others, never by itself.
        alike = np.array([counts[menu] - 1 for menu in self.menus]) / others if others else is_full
        warm = costs.warmth(alike * costs.routed_share + is_full * (1 - costs.routed_share))
        if forecast is None or others >= costs.traffic.sessions_per_lifetime:
            return warm
        seen = others / costs.traffic.sessions_per_lifetime
        expected = np.minimum(forecast, costs.warmth(1))
        return np.asarray(1 - (1 - warm) ** seen * (1 - expected) ** (1 - seen))

    def _of_prefixes(self, declarations: list[float], warm: Floats) -> float:
        costs = self._costs
        billed = billed_tokens(
            np.array(declarations), warm, costs.traffic, costs.price, self._calls
        )
        return float(billed.sum())

    def _of_hand_overs(self, declarations: list[float]) -> float:
        """An unread turn pays for the tools that it needs, and for a usual hand-over on top."""
        topped_up = [
            (each, declared, self._handed_tokens(each.at_best))
            for each, declared in zip(self._played, declarations, strict=True)
            if _is_topped_up(each.at_best)
        ]
        known = [
            tokens
            for each, _, handed in topped_up
            for number, tokens in enumerate(handed)
            if number not in each.unread
        ]
        usual, total = fmean(known) if known else 0, 0.0
        for each, declared, handed in topped_up:
            for number in each.unread:
                handed[number] += usual
            total += self._of_text(each.at_best, declared, handed)
        return total

    def _handed_tokens(self, session: Session) -> list[float]:
        unheld = set(self._full_list.difference(session.menu or ()))
        sizes = []
        for turn in session.turns:
            new = unheld.intersection(turn.handed)
            unheld -= new
            sizes.append(
                math.fsum(self._tokens[name] for name in new) + HAND_OVER_TOKENS * bool(new)
            )
        return sizes

    def _of_text(self, session: Session, declared: float, handed: list[float]) -> float:
        traffic, price = self._costs.traffic, self._costs.price
        prompt, calls_left = traffic.instruction_tokens + declared, model_calls(session)
        total = 0.0
        for turn, tokens in zip(session.turns, handed, strict=True):
            prompt += tokens
            rereads, stored = max(calls_left - 1, 0), tokens * (prompt >= price.cache_floor)
            total += billed_input(tokens * (1 + rereads), stored * rereads, price, stored)
            calls_left -= _model_calls_in(turn)
            prompt += traffic.tokens_per_call * _model_calls_in(turn)
        return total


def _is_topped_up(session: Session) -> bool:
    return session.menu is not None and session.top_up is not TopUp.NONE


def _model_calls_in(turn: Turn) -> int:
    return len(turn.usage) or 1 + bool(turn.calls)
