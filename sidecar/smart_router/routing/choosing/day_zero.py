"""Plans made from the catalogue alone. Nothing has validated them.

With no history to build menus from, we make up sessions. Each of these stand-ins asks for one
tool, in the words of that tool's own declaration.
"""

from functools import cache

import numpy as np

from smart_router.providers.pricing import Price
from smart_router.routing.arrays import Floats
from smart_router.routing.catalog.index import IndexedCatalog
from smart_router.routing.choosing.options import FULL_LIST, Bounds, Pool, hazards
from smart_router.routing.choosing.pool import build_pool, cluster
from smart_router.routing.cost import CostModel, SessionShape
from smart_router.routing.model import ROUTED_SHARES, Plan
from smart_router.routing.reading.message import EmbeddedMessage
from smart_router.routing.scoring.scorer import Scorer
from smart_router.routing.settings import MenuSettings

_STAND_IN_SESSIONS = 256
_BLOCK = 32
# Real messages match a tool less well than its own declaration does, so each stand-in's embedding
# is scaled down by one of these factors. A lower factor gives wider, safer menus. We use the lowest
# factor at which nearly all of the stand-ins still choose a menu over the full list.
_CLARITIES = (0.65, 0.72, 0.85, 1)
# If more stand-ins than this prefer the full list, too few real sessions would keep the pool warm.
_MOST_TURNED_AWAY = 0.05
# The sessions that a menu needs within one lifetime of the cache. The number is high because most
# real sessions will take the full list.
_SESSIONS_TO_WARM_A_MENU = 12
# The target limits the mean chance of a miss. Most sessions are far below it, so the riskiest
# one may be this many times above it.
_WORST_RISK_OVER_MEAN = 4


def day_zero_plans(catalog: IndexedCatalog, bounds: Bounds, settings: MenuSettings) -> list[Plan]:
    traffic = SessionShape()
    full_bill = float(CostModel(traffic, Price()).billed(float(catalog.tokens.sum()), 1))
    worst_risk = _WORST_RISK_OVER_MEAN * max(1 - settings.target_complete, 1e-4)
    miss_cost = settings.miss_cost_tokens or full_bill / worst_risk
    stand_ins = cache(lambda clarity: _stand_ins(catalog, clarity))

    def pool_for(share: float) -> Pool:
        warm_menus = int(share * traffic.sessions_per_lifetime / _SESSIONS_TO_WARM_A_MENU)
        for hazard in map(stand_ins, _CLARITIES):
            groups = cluster(hazard, settings.count or max(warm_menus, 1))
            pool = build_pool(hazard, groups, bounds, CostModel(traffic, Price(), share), miss_cost)
            if pool.shares[FULL_LIST] <= _MOST_TURNED_AWAY:
                return pool
        return Pool(np.zeros((0, len(catalog)), bool), np.ones(1))

    return [Plan(share, miss_cost, pool_for(share)) for share in ROUTED_SHARES]


def _stand_ins(catalog: IndexedCatalog, clarity: float) -> Floats:
    """The hazards of sessions that each ask for one tool."""
    tools = np.argsort(catalog.names)[:: -(-len(catalog) // _STAND_IN_SESSIONS)]
    messages = [
        EmbeddedMessage([catalog.names[at]], clarity * catalog.vectors_at(at[None])) for at in tools
    ]
    scorer = Scorer(catalog, None)
    blocks = [messages[start : start + _BLOCK] for start in range(0, len(messages), _BLOCK)]
    return np.vstack([hazards(scorer.chances(scorer.evidence(block))) for block in blocks])
