"""A session as the steps that really happened, each with the size of its prompt and its reply.

The sizes come from `Turn.steps`, else from how the token counts grew, else from the assumptions in
`providers.pricing`.
"""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from typing import Literal, NamedTuple

import numpy as np

from smart_router.protocol import (
    CHARS_PER_TOKEN,
    CONTROL_NAMES,
    FIND_TOOLS,
    RETRIEVE_ORIGINAL,
    CacheLoss,
    Session,
    Step,
    Tool,
    Turn,
    Usage,
)
from smart_router.providers.pricing import (
    ASSUMED_INSTRUCTION_TOKENS,
    ASSUMED_OUTPUT_TOKENS,
    ASSUMED_TOKENS_PER_CALL,
    ASSUMED_WARM_SESSIONS,
    Price,
    Pricing,
)
from smart_router.providers.profiles import Profile, family_of, profile_for, used_the_cache
from smart_router.routing.arrays import Ints
from smart_router.session.key import root_key

Basis = Literal["steps", "usage", "assumed"]

_NEVER_PRUNED = CONTROL_NAMES | {FIND_TOOLS, RETRIEVE_ORIGINAL}
ENOUGH_TO_SHOW_TRAFFIC = 20  # sessions
_MOST_RUNS_OF_A_TASK = 8


class Catalog:
    """One agent's catalogue. It is empty where only the history is at hand."""

    def __init__(self, tools: Sequence[Tool]) -> None:
        self.by_name = {tool.name: tool for tool in tools}
        self.tokens = {name: tool.tokens() for name, tool in self.by_name.items()}
        self.total = sum(self.tokens.values())

    def can_lack(self, name: str) -> bool:
        return name in self.tokens if self.tokens else name not in _NEVER_PRUNED


class Beat(NamedTuple):
    """One reply that the agent got. Sizes are in tokens."""

    turn: int
    step: int  # replies before it in its turn
    calls: tuple[str, ...]  # to tools that can be pruned
    conversation: float  # the user's and the model's words in its prompt
    results: float  # the tools' results in its prompt
    output: float  # with the model's thoughts
    recorded: Step


@dataclass(frozen=True, eq=False)
class Script:
    session: Session
    tools: Catalog
    profile: Profile
    instruction: float  # tokens
    beats: list[Beat]  # at least one
    basis: Basis  # the weakest source of any turn's sizes
    unmarked: bool  # its model caches only on request, and its counts show that nobody asked

    @property
    def price(self) -> Price:
        return self.profile.price

    @cached_property
    def needed(self) -> frozenset[str]:
        return frozenset(name for beat in self.beats for name in beat.calls)

    def losses_at(self, beat: Beat) -> Sequence[CacheLoss]:
        if self.unmarked and CacheLoss.NO_MARKS not in beat.recorded.lost_cache:
            return [*beat.recorded.lost_cache, CacheLoss.NO_MARKS]
        return beat.recorded.lost_cache


def scripts_of(
    sessions: Sequence[Session],
    catalogs: Mapping[str, Sequence[Tool]],
    pricing: Pricing | None = None,
    model: str | None = None,
) -> list[Script]:
    """Each session is priced for `model`, or else for the one that answered it."""
    toolsets = {agent: Catalog(catalogs.get(agent, ())) for agent in {s.agent for s in sessions}}
    models = list(map(_model_of, sessions))
    usual = usual_model(sessions)
    profiles = {own: profile_for(model or own or usual, pricing) for own in set(models)}
    unmarked = _unmarked_agents(sessions)
    return [
        Script(
            session,
            toolsets[session.agent],
            profiles[own],
            _instruction(session, toolsets[session.agent]),
            list(_beats(session, toolsets[session.agent])),
            _basis(session),
            session.agent in unmarked and profiles[own].family.caches_on_request,
        )
        for session, own in zip(sessions, models, strict=True)
    ]


def tasks_of(sessions: Sequence[Session]) -> list[str]:
    """A key for each session. Runs with one opening share it, unless that is as common as "hi"."""
    openings: dict[str, str] = {}
    for session in sessions:
        openings.setdefault(root_key(session), session.opening)
    runs = Counter(openings.values())
    most = max(_MOST_RUNS_OF_A_TASK, len(openings) / 100)
    keys = map(root_key, sessions)
    return [openings[key] if openings[key] and runs[openings[key]] <= most else key for key in keys]


def task_numbers(scripts: Sequence[Script]) -> Ints:
    return np.unique(
        np.array(tasks_of([each.session for each in scripts]), object), return_inverse=True
    )[1]


def usage_of(session: Session) -> list[Usage]:
    return [usage for turn in session.turns for usage in turn.usage]


def usual_model(sessions: Sequence[Session]) -> str | None:
    models = Counter(filter(None, map(_model_of, sessions)))
    return models.most_common(1)[0][0] if models else None


def usual_profile(scripts: Sequence[Script]) -> Profile:
    return Counter(script.profile for script in scripts).most_common(1)[0][0]


def sessions_per_lifetime(sessions: Sequence[Session], model: str | None = None) -> float:
    """How many of one agent's sessions could have left their prefix in the cache for the next."""
    if len(sessions) < ENOUGH_TO_SHOW_TRAFFIC:
        return ASSUMED_WARM_SESSIONS
    if _never_share_a_prefix(sessions):
        return 0
    times = np.sort([session.time.timestamp() for session in sessions if session.time])
    if len(times) <= len(sessions) / 2:
        return ASSUMED_WARM_SESSIONS
    lifetime = family_of(model or usual_model(sessions)).cache_seconds
    # What the typical session finds, which in bursty traffic is more than the mean rate.
    recent = np.arange(len(times)) - np.searchsorted(times, times - lifetime)
    mean_rate = len(times) * lifetime / (np.ptp(times) + lifetime)
    return float(np.median(recent)) or min(float(mean_rate), 1)


def _never_share_a_prefix(sessions: Sequence[Session]) -> bool:
    """As when the only cache mark is on the last message, or each session has its own cache key."""
    rereading = 0
    for calls in (usage_of(session) for session in sessions if not _shows_a_loss(session)):
        if calls and calls[0].cached:
            return False
        rereading += any(call.cached for call in calls)
    return rereading >= ENOUGH_TO_SHOW_TRAFFIC


def _shows_a_loss(session: Session) -> bool:
    return any(step.lost_cache for turn in session.turns for step in turn.steps)


def _model_of(session: Session) -> str | None:
    return next((usage.model for turn in session.turns for usage in turn.usage), None)


def _unmarked_agents(sessions: Sequence[Session]) -> set[str]:
    """A log holds no cache marks, but a marked request reports what it read or wrote."""
    counted, cached = set[str](), set[str]()
    for session in sessions:
        if (calls := usage_of(session)) and family_of(calls[0].model).caches_on_request:
            (cached if used_the_cache(calls) else counted).add(session.agent)
    return counted - cached


def _has_counts(turn: Turn) -> bool:
    return bool(turn.usage) and all(usage.prompt for usage in turn.usage)


def _basis(session: Session) -> Basis:
    if session.turns and all(turn.steps for turn in session.turns):
        return "steps"
    known = session.turns and all(turn.steps or _has_counts(turn) for turn in session.turns)
    return "usage" if known else "assumed"


def _instruction(session: Session, tools: Catalog) -> float:
    if session.instruction:
        return session.instruction.tokens
    if not session.turns or not _has_counts(first := session.turns[0]):
        # A log that shows its messages and has no instruction among them may just leave it out.
        return ASSUMED_INSTRUCTION_TOKENS
    declared = session.tool_tokens or tools.total
    if session.pruned:
        sent = [*(session.menu or ()), *first.handed]
        declared = session.menu_tokens or sum(tools.tokens.get(name, 0) for name in sent)
    opening = first.steps[0].added if first.steps else _tokens_in(first.user)
    return max(first.usage[0].prompt - declared - opening, 0)


def _beats(session: Session, tools: Catalog) -> Iterator[Beat]:
    conversation = results = 0.0
    before: Usage | None = None
    for number, turn in enumerate(session.turns or [Turn()]):
        steps = turn.steps or (_counted(turn, before) if _has_counts(turn) else _assumed(turn))
        before = turn.usage[-1] if _has_counts(turn) else None
        thoughts = sum(usage.thoughts for usage in turn.usage) / len(steps)
        names = (call.name for call in turn.calls)
        for place, step in enumerate(steps):
            if place:
                results += step.added
            else:
                conversation += step.added
            made = names if place == len(steps) - 1 else islice(names, step.calls)
            calls = tuple(filter(tools.can_lack, made))
            yield Beat(number, place, calls, conversation, results, step.output + thoughts, step)
            conversation += step.output


def _counted(turn: Turn, before: Usage | None) -> list[Step]:
    """The counts do not say which reply made which call, so the calls are spread evenly."""
    steps, calling, calls = [], max(len(turn.usage) - 1, 1), len(turn.calls)
    for place, usage in enumerate(turn.usage):
        grown = usage.prompt - before.prompt - before.output if before else _tokens_in(turn.user)
        made = (calls + calling - 1 - place) // calling if place < calling else 0
        handed = [] if place else turn.handed
        steps.append(Step(calls=made, added=max(grown, 0), output=usage.output, handed=handed))
        before = usage
    return steps


_ASSUMED_STEP = Step(
    added=ASSUMED_TOKENS_PER_CALL - ASSUMED_OUTPUT_TOKENS, output=ASSUMED_OUTPUT_TOKENS
)


def _assumed(turn: Turn) -> list[Step]:
    """One reply that makes all of the turn's calls, and then one for the user."""
    first = Step(
        calls=len(turn.calls),
        added=max(_ASSUMED_STEP.added, _tokens_in(turn.user)),
        output=_ASSUMED_STEP.output,
        handed=turn.handed,
    )
    return [first, _ASSUMED_STEP] if turn.calls else [first]


def _tokens_in(text: str) -> int:
    return len(text) // CHARS_PER_TOKEN
