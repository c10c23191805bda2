"""Fits the trees with xgboost, and turns them into the arrays that a sidecar walks."""

import json
from typing import Any

import numpy as np
import xgboost

from smart_router.routing.arrays import Flags, Floats
from smart_router.routing.scoring.judges import Trees

_DEPTH = 4
_MAX_ROUNDS = 60
_NEEDED_PAIRS_PER_ROUND = 60  # a small history supports only a few trees


def fit_booster(rows: Floats, needed: Flags, rising: list[bool]) -> xgboost.Booster:
    """Column 0 is the logit to correct. More of a `rising` column never lowers a tool's chance."""
    parameters = {
        "objective": "binary:logistic",
        "max_depth": _DEPTH,
        "eta": 0.2,
        "lambda": 10,
        "min_child_weight": 2,
        "max_bin": 64,
        "monotone_constraints": tuple(map(int, rising)),
        "nthread": 1,  # threads fight each other under a container's CPU limit
    }
    rounds = int(np.clip(needed.sum() // _NEEDED_PAIRS_PER_ROUND, 1, _MAX_ROUNDS))
    data = xgboost.QuantileDMatrix(rows, needed, base_margin=rows[:, 0], max_bin=64, nthread=1)
    return xgboost.train(parameters, data, rounds)


def export(booster: xgboost.Booster) -> Trees:
    trees = json.loads(booster.save_raw("json"))["learner"]["gradient_booster"]["model"]["trees"]
    features, thresholds, leaves = zip(*map(_as_full_tree, trees), strict=True)
    return Trees(
        np.array(features, np.int32), np.array(thresholds, np.float32), np.array(leaves, np.float32)
    )


def _as_full_tree(tree: dict[str, Any]) -> tuple[list[int], list[float], list[float]]:
    """An early leaf stands in for all the nodes below it."""
    left, right, value = tree["left_children"], tree["right_children"], tree["split_conditions"]
    level, inner = [0], []
    for _ in range(_DEPTH):
        inner += level
        level = [
            side[node] if left[node] >= 0 else node for node in level for side in (left, right)
        ]
    return (
        [tree["split_indices"][node] for node in inner],
        [value[node] for node in inner],
        [value[node] for node in level],
    )
