"""Fits the turn judge's weights on corpora's train splits, each corpus counting alike.

    python -m tests.bench.fit_turn_judge CORPUS_DIR...

A tool counts as needed at a turn if that turn or the next calls it for the first time. People often
ask in one turn and confirm in the next, when the request is no longer in view.
"""

import argparse
from pathlib import Path

import numpy as np

from smart_router.inference.embedder import embed_messages
from smart_router.inference.engine import Engine
from smart_router.routing.scoring.evidence import catalog_evidence
from smart_router.routing.scoring.turns import TURN_JUDGE, turn_evidence
from smart_router_operator.history.readers import read_catalog, read_history
from smart_router_operator.training.conversations import contexts_of
from smart_router_operator.training.logistic import Pairs
from tests.bench.fit_prototype import fit

SESSIONS = 600  # from each corpus


def pairs_of(corpus, engine):
    catalog = engine.index(read_catalog(corpus / "tools.json")).router.catalog
    turns, needed = [], []
    for session in read_history([corpus / "train.jsonl.gz"])[:SESSIONS]:
        messages = embed_messages(engine.embedder, [turn.user for turn in session.turns])
        turns += contexts_of(session, messages)
        for number in range(len(session.turns)):
            soon = session.turns[number : number + 2]
            needed.append(catalog.mask(call.name for turn in soon for call in turn.calls))
    evidence = catalog_evidence(catalog, [turn.message for turn in turns])
    uncalled = ~np.array([catalog.mask(turn.called) for turn in turns])
    pairs = Pairs.sample(evidence | turn_evidence(catalog, turns), np.array(needed), uncalled)
    return Pairs(pairs.evidence, pairs.needed, pairs.weights * SESSIONS / pairs.needed.sum())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpora", nargs="+", type=Path)
    engine = Engine(None)
    parts = [pairs_of(corpus, engine) for corpus in parser.parse_args().corpora]
    print(repr(fit(parts, list(TURN_JUDGE.weights))))
