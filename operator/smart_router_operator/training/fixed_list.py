"""The fixed list, which a router has to beat.

Finding the smallest list that keeps enough sessions complete is a hard problem, so we search
greedily. Tools are dropped one at a time, each time the one that the fewest sessions depend on.
"""

import numpy as np

from smart_router.routing.arrays import Flags, Floats, Ints
from smart_router.routing.choosing.options import Bounds, Pool


def by_dependence(needed: Flags, tokens: Floats) -> Ints:
    """The tools in the reverse of the order in which they are best dropped."""
    dependents, served = needed.sum(axis=0).astype(float), np.ones(len(needed), bool)
    # Of tools that tie, the one that fewer ever needed goes first, and then the larger.
    dependents += np.lexsort((-tokens, dependents)).argsort() / len(tokens)
    dropped = []
    for _ in tokens:
        dropped.append(tool := dependents.argmin())
        lost = served & needed[:, tool]
        dependents -= needed[lost].sum(axis=0)
        dependents[tool], served[lost] = np.inf, False
    return np.array(dropped[::-1], int)


def lengths_needed(order: Ints, needed: Flags) -> Ints:
    """For each session, the shortest start of that order that holds all of its tools."""
    return np.asarray((needed * (order.argsort() + 1)).max(axis=1, initial=0))


def fixed_pool(order: Ints, length: int, bounds: Bounds) -> Pool:
    """That many tools for every session, or as many more as reach the cache floor."""
    cached = int(np.searchsorted(bounds.tokens[order].cumsum(), bounds.min_tokens)) + 1
    menu = order.argsort() < max(length, min(cached, bounds.max_tools))
    return Pool(menu[None], np.array([0.0, 1.0]), fixed=True)
