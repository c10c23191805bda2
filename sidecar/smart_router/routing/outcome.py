"""What a decision is given beside the message, and what it returns."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Self

import numpy as np

from smart_router.limits import DEFAULT_MAX_DECLARATIONS
from smart_router.protocol import Instruction, Ranked, Reason, TopUp, Wire
from smart_router.providers.pricing import Price
from smart_router.routing.arrays import Floats

_EXPLAINED_TOOLS = 50


@dataclass(frozen=True)
class Conditions:
    """What decides a menu's price."""

    routed_share: float = 1  # of all the app's sessions
    price: Price = field(default_factory=Price)
    shares_prefix: bool = True  # if not, every session's first call finds nothing cached
    prompt_tokens: float | None = None  # the whole unpruned prompt, if the caller knows it
    never_prune: frozenset[str] = frozenset()
    max_declarations: int = DEFAULT_MAX_DECLARATIONS
    top_up: TopUp = TopUp.NONE
    recovery: bool = False  # the model can ask for what it lacks
    native: bool = False  # a tool that is handed over needs no `call_tool`
    instruction: Instruction | None = None

    @property
    def can_ask(self) -> bool:
        return self.recovery or self.top_up is TopUp.LEAN


class Candidate(Wire):
    """A menu that was weighed, and what it was expected to cost."""

    label: str  # "full list", "widest", "bespoke", "pool N", or lean's "menu N"
    tools: int
    warm: float  # the chance that its prefix is cached
    billed_tokens: float
    miss: float  # the chance that the session needs a tool outside it
    expected_cost: float
    chosen: bool


@dataclass(frozen=True)
class Explanation:
    ranking: list[Ranked]  # best first, the top few
    evidence: Mapping[str, Mapping[str, float]]  # by tool, then by kind
    candidates: list[Candidate]  # cheapest first
    miss_cost_tokens: float

    @classmethod
    def of(
        cls,
        names: list[str],
        chances: Floats,
        evidence: Mapping[str, Floats],
        candidates: list[Candidate],
        miss_cost: float,
    ) -> Self:
        """`evidence` has a row for each part of the message, and the strongest is shown."""
        order = np.argsort(-chances, kind="stable")[:_EXPLAINED_TOOLS].tolist()
        columns = {kind: values[:, order].max(axis=0).tolist() for kind, values in evidence.items()}
        return cls(
            ranking=[Ranked(name=names[at], score=float(chances[at])) for at in order],
            evidence={
                names[at]: {kind: values[row] for kind, values in columns.items()}
                for row, at in enumerate(order)
            },
            candidates=sorted(candidates, key=lambda candidate: candidate.expected_cost),
            miss_cost_tokens=miss_cost,
        )


@dataclass(frozen=True)
class MenuChoice:
    menu: list[str] | None  # in the catalogue's order; None is the full list, or the widest set
    reason: Reason  # routed, or why not: small, cheap, floor or lowconf
    confidence: float = 0  # the chance that the best-ranked tool is needed
    warm: float = 1  # the forecast chance that the first call finds its prefix cached
    explanation: Explanation | None = None
    hand_over: list[str] = field(default_factory=list)  # with the first turn, beside the menu
    listed: list[str] | None = None  # as in `RouteReply`
    undecided: bool = False
