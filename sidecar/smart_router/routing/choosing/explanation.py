"""Turns a decision's arrays into what `explain` shows."""

import numpy as np

from smart_router.protocol import Ranked
from smart_router.routing.arrays import Floats
from smart_router.routing.choosing.options import Bespoke, MenuOptions, Weighed
from smart_router.routing.outcome import Candidate, Explanation
from smart_router.routing.scoring.evidence import Evidence

_EXPLAINED_TOOLS = 50


def explanation(
    names: list[str],
    chances: Floats,
    evidence: Evidence,
    candidates: list[Candidate],
    miss_cost: float,
) -> Explanation:
    """`evidence` has a row for each part of the message, and the strongest is shown."""
    order = np.argsort(-chances, kind="stable")[:_EXPLAINED_TOOLS].tolist()
    columns = {kind: values[:, order].max(axis=0).tolist() for kind, values in evidence.items()}
    return Explanation(
        ranking=[Ranked(name=names[at], score=float(chances[at])) for at in order],
        evidence={
            names[at]: {kind: values[row] for kind, values in columns.items()}
            for row, at in enumerate(order)
        },
        candidates=sorted(candidates, key=lambda candidate: candidate.expected_cost),
        miss_cost_tokens=miss_cost,
    )


def menu_candidates(
    weighed: Weighed, options: MenuOptions, bespoke: Bespoke, choice: int
) -> list[Candidate]:
    labels = [
        "full list" if options.bounds.full_list.all() else "widest",
        *(f"pool {number}" for number in range(1, len(options.menus))),
        "bespoke",
    ]
    sizes = np.vstack([options.menus, bespoke.menus]).sum(axis=1)
    return [
        Candidate(
            label=label,
            tools=int(sizes[at]),
            warm=float(weighed.warm[at]),
            billed_tokens=float(weighed.billed[0, at]),
            miss=float(weighed.miss[0, at]),
            expected_cost=float(weighed.cost[0, at]),
            chosen=at == choice,
        )
        for at, label in enumerate(labels)
    ]
