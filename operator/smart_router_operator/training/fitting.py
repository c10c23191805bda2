"""Fits the `xgboost` judge on evidence that each session had no part in."""

from collections.abc import Sequence

import numpy as np

from smart_router.routing.arrays import Floats, rows_of
from smart_router.routing.catalog.index import IndexedCatalog
from smart_router.routing.choosing.options import hazards
from smart_router.routing.reading.message import EmbeddedMessage
from smart_router.routing.scoring.evidence import Evidence, catalog_evidence
from smart_router.routing.scoring.judges import PROTOTYPE, Booster, candidate_rows
from smart_router.routing.scoring.memory import history_evidence, uncalled_match
from smart_router.routing.scoring.scorer import Learned, Scorer
from smart_router.routing.settings import Judge
from smart_router_operator.training.boosting import export, fit_booster
from smart_router_operator.training.examples import FOLDS, Examples
from smart_router_operator.training.fit_memory import remember
from smart_router_operator.training.logistic import Pairs, fit_linear

# Bounds on the sessions whose evidence is held at once. The memory learns from all of them.
_MAX_PAIRS = 5_000_000
_MAX_SESSIONS = 8_000
_BLOCK = 128
_USUAL_SHARE = 0.99  # of history's openings; one that is unlike them counts as novel
_CONTEXT = "nearest_opening"  # about the message alone, so it may speak for or against a tool


def fit_judge(
    examples: Examples, catalog: IndexedCatalog, judges: Sequence[Judge]
) -> tuple[Learned | None, Floats]:
    """Also returns hazards to build menus on: the control sessions', each scored without itself."""
    most = min(_MAX_SESSIONS, _MAX_PAIRS // len(catalog))
    # Each fold is scored by the calls of the others, so two of them must have some.
    calling = np.unique(examples.dealt(FOLDS)[examples.needed.any(axis=1)])
    if "xgboost" not in judges or len(calling) <= 1:
        sample = examples.take(np.flatnonzero(examples.control)[:most])
        return None, predict(Scorer(catalog, None), sample.messages)

    parts = [(rest, held.first(most // FOLDS)) for rest, held in examples.folds() if len(held)]
    evidence = _joined([_evidence_without(rest, held, catalog) for rest, held in parts])
    needed = np.vstack([held.needed for _, held in parts])
    control = np.concatenate([held.control for _, held in parts])
    labelled = needed | control[:, None]

    pairs = Pairs.sample(evidence, needed, labelled)
    linear = fit_linear(pairs, list(evidence), PROTOTYPE)
    candidates, rows = candidate_rows(linear, evidence, linear.logits(evidence))
    kept = labelled[rows_of(needed), candidates].ravel()
    rising = [True, *(kind != _CONTEXT for kind in linear.weights), False]
    trees = fit_booster(rows[kept], needed[rows_of(needed), candidates].ravel()[kept], rising)
    booster = Booster(
        linear, export(trees), fit_linear(pairs, [*PROTOTYPE.weights, "upstream"], PROTOTYPE)
    )

    memory, called = remember(examples)
    learned = Learned(
        called=[catalog.names[at] for at in called],
        memory=memory,
        booster=booster,
        with_prototype="prototype" in judges,
        usual_uncalled_match=float(np.quantile(uncalled_match(evidence), _USUAL_SHARE)),
    )
    scorer = Scorer(catalog, learned)
    blocks = (
        {kind: values[start : start + _BLOCK] for kind, values in evidence.items()}
        for start in range(0, len(needed), _BLOCK)
    )
    return learned, np.vstack([hazards(scorer.chances(block)) for block in blocks])[control]


def predict(scorer: Scorer, messages: Sequence[EmbeddedMessage]) -> Floats:
    return np.vstack([hazards(scorer.chances_of(block)) for block in _blocks(messages)])


def _evidence_without(rest: Examples, held: Examples, catalog: IndexedCatalog) -> Evidence:
    memory, called = remember(rest)
    columns = np.full(len(catalog), len(called))
    columns[called] = np.arange(len(called))
    return _joined(
        [
            catalog_evidence(catalog, block) | history_evidence(memory, columns, catalog, block)
            for block in _blocks(held.messages)
        ]
    )


def _blocks(messages: Sequence[EmbeddedMessage]) -> list[Sequence[EmbeddedMessage]]:
    return [messages[start : start + _BLOCK] for start in range(0, len(messages), _BLOCK)]


def _joined(parts: list[Evidence]) -> Evidence:
    return {kind: np.vstack([part.pop(kind) for part in parts]) for kind in list(parts[0])}
