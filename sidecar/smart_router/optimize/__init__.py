"""Shrinks what tools return: RTK for commands, Headroom for content.

The caller states where content comes from and whether it may be disclosed. Nothing is inferred.
"""

from smart_router.optimize.isolated import IsolatedHeadroom
from smart_router.optimize.optimizer import CommandPlan, TokenOptimizer
from smart_router.optimize.outcome import (
    Backend,
    Optimized,
    OptimizeError,
    Reason,
    RetrievalError,
    ScopeError,
)
from smart_router.optimize.selection import OptimizeConfig, Origin, ToolPolicy

__all__ = [
    "Backend",
    "CommandPlan",
    "IsolatedHeadroom",
    "OptimizeConfig",
    "OptimizeError",
    "Optimized",
    "Origin",
    "Reason",
    "RetrievalError",
    "ScopeError",
    "TokenOptimizer",
    "ToolPolicy",
]
