"""Fits the forecaster, on evidence from precedents that leave out each session's own task."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from smart_router.routing.arrays import Flags, Floats, Ints
from smart_router.routing.catalog.index import IndexedCatalog
from smart_router.routing.scoring.evidence import Evidence
from smart_router.routing.scoring.forecast import (
    USUAL,
    Forecaster,
    Foresight,
    Position,
    Weights,
    chances_from,
)
from smart_router.routing.scoring.precedents import Precedents
from smart_router_operator.training.courses import Course, precedents_of, within
from smart_router_operator.training.examples import Examples
from smart_router_operator.training.fit_memory import main_directions
from smart_router_operator.training.logistic import Pairs, fit_linear

_FOLDS = 10  # so that each step has nearly as many precedents as it will in service
# Bounds on the steps whose evidence is held at once.
_MOST_STEPS, _MOST_PAIRS = 3_000, 1_000_000
_WHOLE_CHANCE = 0.02  # unneeded tools with less are sampled, and weighted to make up for it


@dataclass(frozen=True)
class Steps:
    """One row for each step of some control sessions. A session's steps follow each other."""

    evidence: Evidence
    positions: list[Position]
    called: Flags  # before this step
    now: Flags  # called in it
    later: Flags  # in it or after it
    has_text: Flags  # history kept its turn's message
    starts: Ints  # each session's first row
    families: Ints  # of each session

    @classmethod
    def of(
        cls, held_out: Sequence[tuple[Course, int, Forecaster, Precedents]], catalog: IndexedCatalog
    ) -> Self:
        """Each session comes with its family, and with a forecaster that never saw that family."""
        evidence, steps, now, later = [], [], [], []
        for course, _, forecaster, precedents in held_out:
            readings = course.readings(precedents)
            evidence += [forecaster.evidence(readings[at.turn], at) for _, at in course.steps]
            steps += [(at, bool(course.messages[at.turn].original)) for _, at in course.steps]
            now.append(np.array([catalog.mask(beat.calls) for beat, _ in course.steps]))
            later.append(np.logical_or.accumulate(now[-1][::-1])[::-1])
        shape = (len(steps), len(catalog))

        def column(kind: str) -> Floats:
            values = np.array([each.pop(kind) for each in evidence], np.float32)
            return np.broadcast_to(values.reshape(len(steps), -1), shape)

        return cls(
            evidence={kind: column(kind) for kind in list(evidence[0])},
            positions=[position for position, _ in steps],
            called=np.array([catalog.mask(position.called) for position, _ in steps]),
            now=np.vstack(now),
            later=np.vstack(later),
            has_text=np.array([has_text for _, has_text in steps]),
            starts=np.cumsum([0, *map(len, now[:-1])]),
            families=np.array([family for _, family, _, _ in held_out]),
        )

    def pairs(self, needed: Flags, prior: Weights) -> Pairs:
        """A tool that has been called is held already, so only first calls need foreseeing."""
        chance = np.clip(chances_from(self.evidence, prior)[1] / _WHOLE_CHANCE, _WHOLE_CHANCE, 1)
        chance[needed] = 1
        return Pairs.drawn(self.evidence, needed, ~self.called & self.has_text[:, None], chance)


def fit_foresight(examples: Examples, catalog: IndexedCatalog) -> tuple[Foresight, Steps | None]:
    """Also returns the steps that it was fitted on, if history has more than one task."""
    courses, examples = examples.courses, examples.first(len(examples.courses))
    space = main_directions(np.array([m.meaning for course in courses for m in course.messages]))
    precedents = precedents_of(courses, *space)

    controls = np.flatnonzero(examples.control)
    most = min(_MOST_STEPS, _MOST_PAIRS // len(catalog))
    controls = controls[: within(most, [courses[row].script for row in controls])]
    folds, held_out = examples.dealt(_FOLDS), []
    for fold in np.unique(folds[controls]) if folds.any() else ():
        others = precedents_of([courses[row] for row in np.flatnonzero(folds != fold)], *space)
        forecaster = Forecaster(catalog, Foresight(others))
        held_out += [
            (courses[row], int(examples.families[row]), forecaster, others)
            for row in controls[folds[controls] == fold]
        ]
    if not held_out:
        return Foresight(precedents), None
    steps = Steps.of(held_out, catalog)
    now, later = (
        fit_linear(steps.pairs(needed, USUAL), list(steps.evidence), prior)
        for needed, prior in zip((steps.now, steps.later), USUAL, strict=True)
    )
    return Foresight(precedents, Weights(now, later)), steps
