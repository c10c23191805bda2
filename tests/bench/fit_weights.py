"""Fits the weights that are written in the source, on corpora's train splits.

    python -m tests.bench.fit_weights prototype|turn|day-zero|usual CORPUS_DIR...

Each corpus counts alike. For the turn judge, a tool counts as needed at a turn if that turn or the
next calls it for the first time, because people often ask in one turn and confirm in the next.
"""

import argparse
from functools import partial
from pathlib import Path

import numpy as np

from smart_router.inference.embedder import embed_messages
from smart_router.routing.scoring import forecast
from smart_router.routing.scoring.evidence import catalog_evidence
from smart_router.routing.scoring.judges import PROTOTYPE, Linear
from smart_router_operator.history.readers import read_catalog, read_history
from smart_router_operator.replay.script import scripts_of
from smart_router_operator.training.courses import courses_of, within
from smart_router_operator.training.examples import Examples
from smart_router_operator.training.foresight import fit_foresight
from smart_router_operator.training.logistic import Pairs, fit_linear
from tests.support import routers

SESSIONS, STEPS = 1200, 2500  # at most, from each corpus


def examples_of(corpus, engine):
    tools = read_catalog(corpus / "tools.json")
    catalog, embed = engine.index(tools).router.catalog, partial(embed_messages, engine.embedder)
    sessions = read_history([corpus / "train.jsonl.gz"])
    sessions = sessions[:: -(-len(sessions) // SESSIONS)]
    scripts = scripts_of(sessions, {"": tools})
    courses = courses_of(scripts[:: -(-len(scripts) // within(STEPS, scripts))], catalog, embed)
    sessions, openings = zip(*((c.script.session, c.messages[0]) for c in courses), strict=True)
    return Examples.of(sessions, list(openings), courses, catalog), catalog


def for_the_prototype(examples, catalog):
    evidence = catalog_evidence(catalog, examples.messages)
    return [Pairs.sample(evidence, examples.needed, np.ones_like(examples.needed))]


def for_the_turn_judge(examples, catalog):
    rows, needed, called = [], [], []
    for course in examples.courses:
        for position in (at for _, at in course.steps if not at.step):
            message = course.messages[position.turn]
            previous = course.messages[position.turn - 1] if position.turn else None
            evidence = catalog_evidence(catalog, [message])
            evidence |= forecast.message_evidence(catalog, [message], previous)
            rows.append(evidence | forecast.call_evidence(catalog, position))
            soon = course.script.session.turns[position.turn : position.turn + 2]
            needed.append(catalog.mask(call.name for turn in soon for call in turn.calls))
            called.append(catalog.mask(position.called))
    zeros = np.zeros((1, len(catalog)), np.float32)
    evidence = {
        kind: np.vstack([row.get(kind, 0) + zeros for row in rows])
        for kind in forecast.TURN_JUDGE.weights
    }
    return [Pairs.sample(evidence, np.array(needed), ~np.array(called))]


def for_the_forecast(examples, catalog):
    steps = fit_foresight(examples, catalog)[1]
    return [steps.pairs(needed, forecast.USUAL) for needed in (steps.now, steps.later)]


FITS = {
    "prototype": (for_the_prototype, PROTOTYPE),
    "turn": (for_the_turn_judge, forecast.TURN_JUDGE),
    "day-zero": (for_the_forecast, forecast.DAY_ZERO.now),
    "usual": (for_the_forecast, forecast.USUAL.now),
}


def fit(parts, kinds):
    pooled = Pairs(
        {kind: np.concatenate([part.evidence[kind] for part in parts]) for kind in kinds},
        np.concatenate([part.needed for part in parts]),
        np.concatenate([part.weights * SESSIONS / part.needed.sum() for part in parts]),
    )
    return fit_linear(pooled, kinds, Linear(weights={}, bias=0))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("weights", choices=FITS)
    parser.add_argument("corpora", nargs="+", type=Path)
    args = parser.parse_args()
    pairs_of, current = FITS[args.weights]
    corpora = [pairs_of(*examples_of(corpus, routers.engine())) for corpus in args.corpora]
    for parts in zip(*corpora, strict=True):
        print(repr(fit(parts, list(current.weights))))
