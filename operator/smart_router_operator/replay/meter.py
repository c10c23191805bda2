"""Bills what was sent at each step, through a prefix cache.

A prompt is the declarations, the instruction and then the conversation. A call reads from the cache
all of the call before it, if it begins with that. Otherwise it can read only the declarations and
the instruction, and only if another session has sent the same ones lately. The sessions may be a
thin sample of the traffic, so that is a chance, which follows from how many of them send those.
"""

import math
from collections import Counter
from collections.abc import Collection, Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from enum import IntEnum, auto
from typing import NamedTuple

import numpy as np

from smart_router.protocol import REPAIRABLE, CacheLoss, Session, TopUp
from smart_router.routing.arrays import Flags, Floats, Ints
from smart_router.routing.cost import ASKING_TOKENS
from smart_router.routing.outcome import MenuChoice
from smart_router_operator.replay.script import Script, sessions_per_lifetime, usual_profile

_SECONDS_PER_DAY = 86_400


class Part(IntEnum):
    DECLARATIONS = 0  # wherever they stand in the prompt, and our own among them
    INSTRUCTION = auto()
    CONVERSATION = auto()
    RESULTS = auto()
    OUTPUT = auto()


class Sent(NamedTuple):
    """What one step would have sent beside the agent's own messages. Sizes are in tokens."""

    prefix: Hashable  # the same for the same declarations; None is the full list
    declared: float
    handed: float = 0  # declarations that joined the conversation just before it
    hidden: int = 0  # model calls in which the model asked for tools
    found: float = 0  # the declarations that it got for that
    wrapping: float = 0  # what it wrote to call its tools through `call_tool`


@dataclass
class Play:
    """One session, as one way of sending tools would have served it."""

    script: Script
    full_list: float  # tokens
    menu: Collection[str] | None = None
    top_up: TopUp = TopUp.NONE
    choice: MenuChoice | None = None  # the router's, at the first step
    sent: list[Sent] = field(default_factory=list)  # these three have one entry for each beat
    handed: list[Sequence[str]] = field(default_factory=list)
    lacked: list[Sequence[str]] = field(default_factory=list)  # called, and not foreseen
    dispatched: int = 0  # calls that went through `call_tool`
    can_ask: bool = False
    keeps_cache: bool = False
    compressed: float = 0  # tokens taken out of the tools' results
    warm: float | None = None  # the router's forecast that its first call finds the menu cached
    # The turns with neither text nor a record of their top-up.
    unread: set[int] = field(default_factory=set)

    def first_calls(self) -> Iterator[bool]:
        """For each step with a first call to some tool, whether the model had no need to ask."""
        called: set[str] = set()
        for beat, lacked in zip(self.script.beats, self.lacked, strict=True):
            if not called.issuperset(beat.calls):
                yield called.issuperset(lacked)
                called.update(beat.calls)


@dataclass(frozen=True)
class Bill:
    """By session, by `Part`, and by whether it was read from the cache."""

    tokens: Floats
    usd: Floats

    @property
    def totals(self) -> Floats:
        return np.asarray(self.usd.sum(axis=(1, 2)))

    @property
    def input_usd(self) -> float:
        return float(self.usd[:, : Part.OUTPUT].sum())


class Meter:
    """Reads the scripts once, to bill any number of ways of playing them.

    `sessions_per_day` replaces the traffic that their times show, and so does `arrivals`, which is
    for one lifetime of the cache. Sessions of different `folds` had different routers, so one's
    menus say nothing of how common the other's are.
    """

    def __init__(
        self,
        scripts: Sequence[Script],
        routed_share: float = 1,
        *,
        sessions_per_day: float | None = None,
        arrivals: float | None = None,
        traffic: Sequence[Session] = (),
        folds: Sequence[int] | None = None,
    ) -> None:
        """`traffic` is all the sessions, where `scripts` are a sample of them."""
        self.scripts, self._routed_share = scripts, routed_share
        self._groups = [
            (script.session.agent, fold)
            for script, fold in zip(scripts, folds or [0] * len(scripts), strict=True)
        ]
        self._arrivals = (
            _arrivals(scripts, traffic, sessions_per_day)
            if arrivals is None
            else {script.session.agent: arrivals for script in scripts}
        )
        beats = [(script, beat) for script in scripts for beat in script.beats]
        self._session = np.repeat(np.arange(len(scripts)), [len(s.beats) for s in scripts])
        self._own = np.array(
            [(0, s.instruction, b.conversation, b.results, b.output) for s, b in beats], float
        ).reshape(-1, len(Part))
        losses = [script.losses_at(beat) for script, beat in beats]
        self._lost = {loss: np.array([loss in own for own in losses], bool) for loss in CacheLoss}
        self._prices = np.array(
            [
                (p.input / 1e6, p.output / 1e6, p.cached_ratio, p.cache_write_ratio, p.cache_floor)
                for p in (script.price for script in scripts)
            ]
        ).reshape(-1, 5)

    def sessions_with(self, loss: CacheLoss) -> int:
        return len(np.unique(self._session[self._lost[loss]]))

    def bill(self, plays: Sequence[Play], mended: Collection[CacheLoss] = REPAIRABLE) -> Bill:
        """`mended` is what the plays that keep the cache are spared."""
        sent = np.array([each[1:] for play in plays for each in play.sent], float).reshape(-1, 5)
        keeps = np.array([play.keeps_cache for play in plays], bool)[self._session]
        lost = {loss: at & ~(keeps & (loss in mended)) for loss, at in self._lost.items()}

        # From here on there is a row for each model call. A step's hidden calls come before it.
        step, is_first, sizes = self._calls(sent)
        session, prompts = self._session[step], sizes[:, : Part.OUTPUT]
        per_input, per_output, read_ratio, write_ratio, floor = self._prices[session].T
        same_tools, warm = (each[step] for each in self._prefixes(plays))
        new_tools = lost[CacheLoss.TOOL_ORDER] | lost[CacheLoss.TOOLS_CHANGED]
        new_instruction = lost[CacheLoss.INSTRUCTION_CHANGED][step]
        changed = new_tools[step] | new_instruction | lost[CacheLoss.CONVERSATION_CHANGED][step]
        goes_on = ~is_first | (same_tools & ~changed)

        readable = np.zeros_like(prompts)
        readable[:, Part.DECLARATIONS] = sent[step, 0] * ~new_tools[step]
        readable[:, Part.INSTRUCTION] = prompts[:, Part.INSTRUCTION]
        readable[new_tools[step] | new_instruction, Part.INSTRUCTION] = 0
        readable[goes_on] = np.roll(prompts, 1, axis=0)[goes_on]
        caches = ~lost[CacheLoss.NO_MARKS][step]
        chance = np.where(goes_on | same_tools, 1, warm) * caches * (readable.sum(axis=1) >= floor)
        write_ratio = np.where(caches & (prompts.sum(axis=1) >= floor), write_ratio, 1)

        tokens, rates = np.zeros((2, len(step), len(Part), 2))
        tokens[:, : Part.OUTPUT, 1] = readable * chance[:, None]
        tokens[:, :, 0] = sizes - tokens[:, :, 1]
        rates[:, :, 0] = (per_input * write_ratio)[:, None]
        rates[:, :, 1] = (per_input * read_ratio)[:, None]
        rates[:, Part.OUTPUT, 0] = per_output
        starts = np.searchsorted(session, np.arange(len(plays)))
        return Bill(np.add.reduceat(tokens, starts), np.add.reduceat(tokens * rates, starts))

    def _calls(self, sent: Floats) -> tuple[Ints, Flags, Floats]:
        """For each model call: its step, whether it is that step's first, and its parts' sizes."""
        declared, handed, hidden, found, wrapping = sent.T
        step = np.repeat(np.arange(len(sent)), hidden.astype(int) + 1)
        earlier = np.arange(len(step)) - np.searchsorted(step, step)  # calls of the same step
        written = hidden * ASKING_TOKENS + wrapping
        sizes = self._own[step]
        sizes[:, Part.DECLARATIONS] = (declared + self._before(handed + found) + handed)[step]
        sizes[:, Part.DECLARATIONS] += found[step] * ((earlier > 0) | (hidden[step] == 0))
        sizes[:, Part.CONVERSATION] += self._before(written)[step] + earlier * ASKING_TOKENS
        sizes[:, Part.OUTPUT] += wrapping[step]
        sizes[earlier < hidden[step], Part.OUTPUT] = ASKING_TOKENS
        return step, earlier == 0, sizes

    def _before(self, values: Floats) -> Floats:
        """For each step, the sum over the earlier steps of its session."""
        sums = values.cumsum() - values
        return np.asarray(sums - sums[np.searchsorted(self._session, self._session)])

    def _prefixes(self, plays: Sequence[Play]) -> tuple[Flags, Floats]:
        """For each step: whether it declares what the last did, and if not, how warm that is."""
        sessions = Counter(self._groups)
        senders = Counter(
            (group, prefix)
            for group, play in zip(self._groups, plays, strict=True)
            for prefix in {each.prefix for each in play.sent}
        )
        rows = []
        for group, play in zip(self._groups, plays, strict=True):
            last: Hashable = play  # no prefix is this
            for each in play.sent:
                if each.prefix == last:
                    rows.append((True, 0.0))
                    continue
                last = each.prefix
                alike, others = senders[group, last] - 1, sessions[group] - 1
                rows.append((False, self._warmth(play, last is None, alike, others)))
        same, warm = np.array(rows).reshape(-1, 2).T
        return same.astype(bool), warm

    def _warmth(self, play: Play, is_full_list: bool, alike: int, others: int) -> float:
        """The chance that a prefix is cached, if `alike` of the `others` sessions send it too."""
        arrivals, routed = self._arrivals[play.script.session.agent], self._routed_share
        share = alike / others if others else is_full_list
        cold = math.exp(-arrivals * (share * routed + is_full_list * (1 - routed)))
        if play.warm is None or is_full_list or others >= arrivals:
            return 1 - cold
        # The sample has fewer sessions than arrive in one lifetime of the cache, so a shared menu
        # would look rare. The router's forecast stands in for the sessions that it lacks.
        seen, forecast_cold = others / arrivals, max(1 - play.warm, math.exp(-arrivals))
        return float(1 - cold**seen * forecast_cold ** (1 - seen))


def _arrivals(
    scripts: Sequence[Script], traffic: Sequence[Session], sessions_per_day: float | None
) -> dict[str, float]:
    """For each agent, its sessions in one lifetime of the cache."""
    agents: dict[str, list[Session]] = {}
    for session in traffic or [script.session for script in scripts]:
        agents.setdefault(session.agent, []).append(session)
    busiest = max(map(len, agents.values()))
    arrivals = {}
    for agent in {script.session.agent for script in scripts}:
        profile = usual_profile([each for each in scripts if each.session.agent == agent])
        arrivals[agent] = sessions_per_lifetime(agents[agent], profile.model)
        if sessions_per_day and arrivals[agent]:
            per_second = sessions_per_day * len(agents[agent]) / busiest / _SECONDS_PER_DAY
            arrivals[agent] = per_second * profile.family.cache_seconds
    return arrivals
