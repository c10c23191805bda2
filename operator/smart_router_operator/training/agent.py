"""Trains and validates the router of one agent."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import islice, repeat
from statistics import fmean

import numpy as np

from smart_router.limits import DEFAULT_MAX_DECLARATIONS
from smart_router.protocol import Session, TopUp
from smart_router.routing.catalog.index import IndexedCatalog
from smart_router.routing.choosing.options import Bounds, widest
from smart_router.routing.choosing.pool import best_pool
from smart_router.routing.cost import CostModel
from smart_router.routing.model import ROUTED_SHARES, AgentModel, Plan
from smart_router.routing.reading.message import EmbeddedMessage
from smart_router.routing.scoring.scorer import Scorer
from smart_router.routing.settings import Judge, ModelSettings
from smart_router.storage.report import AgentReport, Figures
from smart_router_operator.training.conversations import Conversations, has_its_text
from smart_router_operator.training.examples import FOLDS, Examples
from smart_router_operator.training.fitting import fit_judge, predict
from smart_router_operator.training.top_up_tuning import Start, TopUpTuner
from smart_router_operator.training.tuning import Fold, MenusSent, Tuner

Progress = Callable[[str, float], None]
Embed = Callable[[Sequence[str]], list[EmbeddedMessage]]
_Validated = tuple[
    Scorer, Session, EmbeddedMessage
]  # a judge fitted without the session, and its opening

# Enough to pin a 98% share to about 0.2 points. Fewer where the catalogue is large.
_VALIDATION_SESSIONS = 5_000
_VALIDATION_PAIRS = 10_000_000
_MENU_SESSIONS = 4_000
# For tuning the top-up. Each later turn has to be embedded.
_TOP_UP_TURNS = 8_000
_TOP_UP_PAIRS = 4_000_000
# The share of sessions that must have every turn's text. Below it, those that do are mostly the
# short ones, which would bias the tuning.
_ENOUGH_WITH_TEXT = 0.9


@dataclass(frozen=True)
class TrainedAgent:
    model: AgentModel
    report: AgentReport
    confidence: float


def train_agent(
    examples: Examples,
    catalog: IndexedCatalog,
    costs: CostModel,
    settings: ModelSettings,
    embed: Embed,
    progress: Progress,
) -> TrainedAgent:
    foreign_share = fmean(not message.readable for message in examples.messages)
    frequency = examples.needed.mean(axis=0, dtype=np.float32)
    nothing = catalog.mask(())
    bounds = Bounds(
        tokens=catalog.tokens,
        full_list=widest(catalog.names, frequency, nothing, DEFAULT_MAX_DECLARATIONS),
        required=nothing,
        max_tools=settings.menus.max_tools or DEFAULT_MAX_DECLARATIONS,
        max_miss=settings.menus.max_miss,
        min_tokens=costs.least_cached_menu(float(catalog.tokens.sum())),
    )
    folds, validated = _validate(examples, catalog, settings.judges, foreign_share, progress)
    progress("Fitting the judge", 0.7)
    learned, hazard = fit_judge(examples, catalog, settings.judges)

    tuner, tunings, plans = Tuner(folds, bounds, settings.menus), [], []
    for done, share in enumerate(ROUTED_SHARES):
        progress("Tuning the menus", 0.75 + 0.15 * done / len(ROUTED_SHARES))
        costs_at_share = CostModel(costs.traffic, costs.price, share)
        tunings.append(tuner.tune(costs_at_share))
        chosen = tunings[-1].chosen
        pool = best_pool(hazard, chosen.menus, bounds, costs_at_share, chosen.miss_cost_tokens)
        plans.append(Plan(share, chosen.miss_cost_tokens, pool))

    model = AgentModel(
        catalog.names, frequency, costs.traffic, learned, plans, bounds.min_tokens, foreign_share
    )

    figures: dict[TopUp, Figures] = {}
    if rows := _rows_for_top_up([session for _, session, _ in validated], len(catalog)):
        conversations = _conversations([validated[row] for row in rows], embed)
        progress("Tuning the top-up", 0.9)
        chosen = tunings[0].chosen
        sent = tuner.menus_sent(chosen.menus, chosen.miss_cost_tokens, costs)
        top_ups = TopUpTuner(conversations, model, bounds, costs, settings.menus)
        model = replace(model, top_up=(plan := top_ups.tune()))
        figures = {
            TopUp.APPEND: top_ups.append_figures(plan, _start(sent, rows)),
            TopUp.LEAN: top_ups.lean_figures(plan),
        }

    held = np.concatenate([fold.held.max(axis=1) for fold in folds])
    report = AgentReport(
        sessions=len(examples), validated_sessions=len(held), tunings=tunings, top_up=figures
    )
    return TrainedAgent(model, report, confidence=float(-np.expm1(-held).mean()))


def _rows_for_top_up(sessions: Sequence[Session], tools: int) -> list[int]:
    """An even sample of the sessions, or none if history lacks the text of later turns."""
    rows = [row for row, session in enumerate(sessions) if has_its_text(session)]
    if len(rows) < _ENOUGH_WITH_TEXT * len(sessions):
        return []
    turns = sum(len(sessions[row].turns) for row in rows)
    share = min(_TOP_UP_TURNS / turns, _TOP_UP_PAIRS / tools / turns, 1)
    return [rows[int(at / share)] for at in range(max(int(share * len(rows)), 1))]


def _conversations(validated: Sequence[_Validated], embed: Embed) -> Conversations:
    later = iter(embed([turn.user for _, session, _ in validated for turn in session.turns[1:]]))
    return Conversations.of(
        [
            (scorer, session, [opening, *islice(later, len(session.turns) - 1)])
            for scorer, session, opening in validated
        ]
    )


def _start(sent: MenusSent, rows: list[int]) -> Start:
    return Start(sent.menus[rows], sent.warm[rows], sent.pruned[rows])


def _validate(
    examples: Examples,
    catalog: IndexedCatalog,
    judges: Sequence[Judge],
    foreign_share: float,
    progress: Progress,
) -> tuple[list[Fold], list[_Validated]]:
    """Fits a judge for each fold without that fold's sessions, and scores them with it."""
    wanted = min(_VALIDATION_SESSIONS, _VALIDATION_PAIRS // len(catalog))
    folds: list[Fold] = []
    validated: list[_Validated] = []
    for rest, held in examples.folds():
        held = held.take(np.flatnonzero(held.control)[:wanted])
        if len(held):
            progress("Cross-validating", 0.7 * len(folds) / FOLDS)
            learned, fitted = fit_judge(rest, catalog, judges)
            scorer = Scorer(catalog, learned)
            hazard = predict(scorer, held.messages)
            validated += zip(repeat(scorer), held.sessions, held.messages)
            doubtful = np.array([message.is_doubtful(foreign_share) for message in held.messages])
            folds.append(Fold(fitted[:_MENU_SESSIONS], hazard, held.needed, doubtful))
        if sum(len(fold.held) for fold in folds) >= wanted:
            break
    return folds, validated
