"""Fits the `prototype` judge's weights on corpora's train splits, each corpus counting alike.

python tests/bench/fit_prototype.py CORPUS_DIR...
"""

import argparse
from pathlib import Path

import numpy as np

from smart_router.inference.embedder import embed_messages
from smart_router.inference.engine import Engine
from smart_router.routing.scoring.evidence import catalog_evidence
from smart_router.routing.scoring.judges import PROTOTYPE, Linear
from smart_router_operator.history.readers import read_catalog, read_history
from smart_router_operator.training.logistic import Pairs, fit_linear

SESSIONS = 1200  # from each corpus


def pairs_of(corpus, engine):
    sessions = read_history([corpus / "train.jsonl.gz"])[:SESSIONS]
    catalog = engine.index(read_catalog(corpus / "tools.json")).router.catalog
    messages = embed_messages(engine.embedder, [session.opening for session in sessions])
    needed = np.array([catalog.mask(session.needed) for session in sessions])
    pairs = Pairs.sample(catalog_evidence(catalog, messages), needed, np.ones_like(needed))
    return Pairs(pairs.evidence, pairs.needed, pairs.weights * SESSIONS / needed.sum())


def fit(parts, kinds):
    pooled = Pairs(
        {kind: np.concatenate([part.evidence[kind] for part in parts]) for kind in kinds},
        np.concatenate([part.needed for part in parts]),
        np.concatenate([part.weights for part in parts]),
    )
    return fit_linear(pooled, kinds, Linear(weights={}, bias=0))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpora", nargs="+", type=Path)
    engine = Engine(None)
    parts = [pairs_of(corpus, engine) for corpus in parser.parse_args().corpora]
    print(repr(fit(parts, list(PROTOTYPE.weights))))
