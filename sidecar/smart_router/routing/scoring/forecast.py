"""The chance that a session calls each tool at its next step, and at all from there on.

The turn judge reads only the catalogue, the last two messages and the calls so far, so it is as
good on a tool that history never called as on any other. The precedents know what this app's
sessions do. Two small logistic models weigh them against each other.

What depends on text is worked out once for each turn, so that a step inside it is quick.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from smart_router.routing.arrays import Flags, Floats, Ints, best, log_softmax, sigmoid, unit
from smart_router.routing.catalog.index import IndexedCatalog
from smart_router.routing.reading.message import EmbeddedMessage
from smart_router.routing.reading.text import asks_for_something, words
from smart_router.routing.scoring.evidence import Evidence, catalog_evidence, upstream_chance
from smart_router.routing.scoring.judges import Linear, inexperience, plainly_described, strangeness
from smart_router.routing.scoring.precedents import Precedents, Voters

# tests/bench/fit_weights.py fits all of these on public corpora's train splits.
TURN_JUDGE = Linear(
    weights={
        "similarity": -2.21,
        "keywords": 1.0,
        "clause_match": 0.65,
        "rank": 0.39,
        "similar_tools": 1.39,
        "catalog_size": -0.09,
        "name_words": 0.82,
        "previous_message": 1.68,
        "like_called": 0.95,
        "downstream": 0.37,
        "call_rate": 0.82,
    },
    bias=-0.73,
)


class Weights(NamedTuple):
    now: Linear
    later: Linear


def _weights(bias: tuple[float, float], **kinds: tuple[float, float]) -> Weights:
    """Each pair has the weight for now, and then the weight for later."""
    columns = ({kind: pair[at] for kind, pair in kinds.items()} for at in (0, 1))
    return Weights(*(Linear(weights=own, bias=b) for own, b in zip(columns, bias, strict=True)))


DAY_ZERO = _weights(
    bias=(-8.07, -6.64),
    text=(0.625, 0.618),
    text_of_new_message=(0.121, 0.164),
    like_latest=(1.686, 1.458),
    new_message=(1.538, 0.920),
    turns=(-0.567, 0.168),
    steps=(0.431, 0.850),
    tools_called=(-0.487, -0.940),
)
# Training starts from these, and a short history stays near them.
USUAL = _weights(
    bias=(-7.41, -7.27),
    text=(0.830, 0.567),
    text_of_new_message=(0.060, 0.111),
    like_latest=(0.498, 0.575),
    new_message=(0.497, -0.023),
    turns=(-0.087, -0.080),
    steps=(0.007, 0.241),
    tools_called=(-0.224, -0.416),
    next_votes=(-0.055, -1.206),
    later_votes=(-0.033, 1.014),
    session_votes=(0.817, 0.672),
    sequel_votes=(0.225, 0.199),
    nearest=(-5.082, -2.097),
    trusted_votes=(1.391, 0.986),
    sure_votes=(0.079, 0.115),
    text_of_voted=(-0.135, -0.092),
    frequency=(-0.319, -0.106),
    never_called=(0.410, 0.781),
    text_of_never_called=(-0.117, 0.044),
)

_FAINT_LINK, _FAINT_VOTE = 0.005, 0.003
# With this many sessions that called a tool, history knows whether a fitting description means it.
_WELL_KNOWN = 3
_BEST_DESCRIBED = 2  # tools of one message that may be handed over for their description alone
_WORDS_TO_TELL_A_LANGUAGE = 3  # "ok thx" looks foreign too
_LOWEST_CALL_RATE = 0.2  # or a long chat would leave the judge deaf to its next request
_FAINT_LOGIT = -7  # the turn judge's say on a tool that has nothing to do with the message
# Keywords alone judge the passages that were not embedded.
_UNREAD_SHARPNESS, _UNREAD_SHARE = 4.0, 0.5


@dataclass(frozen=True)
class Foresight:
    """What training learns about the course of an agent's sessions."""

    precedents: Precedents
    weights: Weights = USUAL


@dataclass(frozen=True)
class Position:
    """Where a session stands before a model call."""

    turn: int = 0  # how many came before
    step: int = 0  # replies so far in this turn
    called: Sequence[str] = ()  # the latest last
    held: Collection[str] = ()  # declared, handed over or found
    prompt_tokens: float | None = None  # the instruction and the conversation


@dataclass(frozen=True)
class Reading:
    """What a turn's text says about each tool."""

    is_obscure: bool  # it may hold a request that the judges cannot see
    logits: Floats  # the turn judge's, less what the calls add
    least: Floats  # a chance from evidence that the judge was not fitted on
    asked_for: Flags  # named, or plainly described and new to history
    voters: Voters | None


@dataclass(frozen=True)
class Forecast:
    now: Floats
    later: Floats  # now or after
    # The turn judge's own chance, where history knows too little of the tool or of such a request.
    unproven: Floats


class Forecaster:
    def __init__(
        self, catalog: IndexedCatalog, foresight: Foresight | None = None, foreign_share: float = 0
    ) -> None:
        self._catalog, self._foreign_share = catalog, foreign_share
        self._precedents = foresight.precedents if foresight else None
        self._weights = foresight.weights if foresight else DAY_ZERO

    def read(
        self,
        message: EmbeddedMessage,
        previous: EmbeddedMessage | None = None,
        opening: EmbeddedMessage | None = None,
        instruction: str = "",
    ) -> Reading:
        """`opening` is None if the message is the opening. `instruction` is a digest."""
        catalog = self._catalog
        evidence = catalog_evidence(catalog, message.parts())
        voters = None
        if self._precedents:
            vector = message.meaning
            first = opening.meaning if opening else vector
            voters = self._precedents.voters(first, vector, instruction)
        logits, least = (each.max(axis=0) for each in self._judge(message, previous, evidence))
        described = plainly_described(evidence, strangeness(voters.nearest) if voters else 1)
        asked_for = np.asarray(described.any(axis=0))
        if self._precedents:
            # A request's words often fit the siblings of the tool that it needs.
            asked_for &= self._precedents.sessions.take(self._columns) < _WELL_KNOWN
            asked_for &= logits >= logits[best(logits, _BEST_DESCRIBED)].min()
        asked_for |= catalog.mentioned_in(message.original)
        if message.unread:
            shares = log_softmax(_UNREAD_SHARPNESS * catalog.keywords.scores(message.unread))
            asked_for |= np.exp(shares.max(axis=0)) > _UNREAD_SHARE
        if previous is None and not asks_for_something(message.texts[0]):
            logits, least = np.full_like(logits, _FAINT_LOGIT), np.zeros_like(least)
        return Reading(self._is_obscure(message), logits, least, asked_for, voters)

    def first_glance(self, message: EmbeddedMessage, evidence: Evidence | None = None) -> Floats:
        """The turn judge's chances, from each part of a message alone.

        `evidence` is the catalogue's on those parts, if the caller has it.
        """
        evidence = evidence or catalog_evidence(self._catalog, message.parts())
        logits, least = self._judge(message, None, evidence)
        return np.asarray(np.maximum(sigmoid(logits), least))

    def _judge(
        self, message: EmbeddedMessage, previous: EmbeddedMessage | None, evidence: Evidence
    ) -> tuple[Floats, Floats]:
        """`Reading.logits` and `Reading.least`, with a row for each part of the message."""
        catalog, least = self._catalog, upstream_chance(evidence)
        evidence = evidence | message_evidence(catalog, message.parts(), previous)
        return TURN_JUDGE.logits_of(evidence), least

    def evidence(self, reading: Reading, position: Position) -> Evidence:
        """Each kind has a value for each tool, or one for all."""
        of_calls = call_evidence(self._catalog, position)
        logits = reading.logits + TURN_JUDGE.logits_of(of_calls) - TURN_JUDGE.bias
        chances = np.maximum(sigmoid(logits), reading.least)
        text = np.log((chances + 1e-5) / (1.001 - chances)) - _FAINT_LOGIT
        opens_turn = np.float32(not position.step)
        evidence = {
            "text": text,
            "text_of_new_message": text * opens_turn,
            "like_latest": of_calls["like_latest"],
            "new_message": opens_turn,
            "turns": np.log1p(np.float32(position.turn)),
            "steps": np.log1p(np.float32(position.step)),
            "tools_called": np.log1p(np.float32(len(set(position.called)))),
        }
        if self._precedents is None or reading.voters is None:
            return evidence
        uncalled = len(self._precedents.tools)
        called = [self._column_of.get(name, uncalled) for name in position.called]
        votes = self._precedents.votes(reading.voters, called, not position.step)
        shares = np.array(list(votes.values()), np.float32).take(self._columns, axis=1)
        evidence |= dict(zip(votes, np.log1p(shares / _FAINT_VOTE), strict=True))
        nearest = np.asarray(reading.voters.nearest, np.float32)
        return evidence | {
            "nearest": nearest,
            "trusted_votes": nearest * evidence["next_votes"],
            "sure_votes": evidence["next_votes"] ** 2,
            "text_of_voted": text * evidence["session_votes"],
            "frequency": self._frequency,
            "never_called": self._never_called,
            "text_of_never_called": text * self._never_called,
        }

    def forecast(self, reading: Reading, position: Position) -> Forecast:
        evidence = self.evidence(reading, position)
        unproven = sigmoid(evidence["text"] + _FAINT_LOGIT) * (not position.step)
        if self._precedents and reading.voters:
            sessions = self._precedents.sessions.take(self._columns)
            unproven *= inexperience(reading.voters.nearest, sessions)
        return Forecast(*chances_from(evidence, self._weights), unproven)

    def _is_obscure(self, message: EmbeddedMessage) -> bool:
        is_long_enough = len(words(message.texts[0])) >= _WORDS_TO_TELL_A_LANGUAGE
        return message.is_obscure(self._foreign_share) and is_long_enough

    @cached_property
    def _column_of(self) -> dict[str, int]:
        tools = self._precedents.tools if self._precedents else []
        return {name: column for column, name in enumerate(tools)}

    @cached_property
    def _columns(self) -> Ints:
        uncalled = len(self._column_of)
        return np.array([self._column_of.get(name, uncalled) for name in self._catalog.names])

    @cached_property
    def _frequency(self) -> Floats:
        assert self._precedents
        shares = self._precedents.sessions / len(self._precedents.opening)
        return np.log1p(shares.take(self._columns) / _FAINT_VOTE)

    @cached_property
    def _never_called(self) -> Floats:
        return np.asarray(self._columns == len(self._column_of), np.float32)


def chances_from(evidence: Evidence, weights: Weights) -> tuple[Floats, Floats]:
    now, later = (sigmoid(each.logits(evidence)) for each in weights)
    return now, np.maximum(now, later)


def message_evidence(
    catalog: IndexedCatalog, parts: Sequence[EmbeddedMessage], previous: EmbeddedMessage | None
) -> Evidence:
    """What the turn judge reads of the text, beside the catalogue's evidence."""
    evidence = {"name_words": catalog.name_words.coverage([part.texts[0] for part in parts])}
    if previous:
        evidence["previous_message"] = catalog.similarity(previous.vectors[:1])
    return evidence


def call_evidence(catalog: IndexedCatalog, position: Position) -> Evidence:
    called = [catalog.positions[name] for name in position.called if name in catalog.positions]
    distinct = np.array(sorted(set(called)))
    rate = min(max((len(distinct) + 1) / (position.turn + 1), _LOWEST_CALL_RATE), 2)
    like_called = like_latest = downstream = np.zeros(len(catalog), np.float32)
    if called:
        vectors = catalog.vectors_at(np.append(distinct, called[-1]))
        like_called, like_latest = catalog.similarity(
            np.array([unit(vectors[:-1].sum(axis=0)), vectors[-1]])
        )
        latest = (np.arange(len(catalog)) == called[-1]).astype(np.float32)
        downstream = np.log1p(catalog.downstream(latest[None])[0] / _FAINT_LINK)
    return {
        "like_called": like_called,
        "like_latest": like_latest,
        "downstream": downstream,
        "call_rate": np.log(np.float32(rate)),
    }
