"""What happened in a session, in a line or step by step. All of it is as history recorded it."""

from collections.abc import Iterator, Sequence
from datetime import date, datetime
from itertools import islice
from typing import Self

from smart_router.protocol import Arm, CacheLoss, Reason, Session, Step, TopUp, Turn, Usage, Wire
from smart_router.providers.bill import billed_call, dollars
from smart_router.providers.pricing import Pricing, tariff_for
from smart_router.session.record import is_control, missed_tools
from smart_router.storage.rollout import DAY_ZERO
from smart_router_operator.api.verdicts import SYMPTOMS, usd
from smart_router_operator.printing import counted, is_unnamed
from smart_router_operator.watchdog.observations import Observation

_ARMS = {Arm.ROUTED: "routed", Arm.HOLDOUT: "control", Arm.NONE: "not enrolled", None: "no arm"}
_REASONS: dict[str | None, str] = {
    None: "This session was logged, and no router saw it.",
    Reason.ROUTED: "The router chose a menu for its first message.",
    Reason.REUSED: "It kept the menu that was chosen for it earlier.",
    Reason.CONTROL: "It was left untouched, to be compared with routed sessions.",
    Reason.SHADOW: "Its requests were passed on untouched.",
    Reason.DISABLED: "Routing was disabled.",
    Reason.NO_GENERATION: "No router was in service.",
    Reason.WITHDRAWN: "Its router had been withdrawn.",
    Reason.STALE: "Its router had expired.",
    Reason.LOWCONF: "No menu was safe enough for its message.",
    Reason.CACHE_GUARD: "Pruning was paused, since the full list had been cheaper.",
    Reason.FAIL_OPEN: "The sidecar was indexing new tools, overloaded or broken.",
    Reason.SMALL: "The agent has too few tools to prune.",
    Reason.CHEAP: "Pruning would not have paid.",
    Reason.LATE: "It had called the model before the router first saw it.",
    Reason.FLOOR: "A pruned prompt would have been too short to cache.",
    Reason.LIVE: "It used a live connection, which cannot be pruned.",
    Reason.REFUSED: "The provider refused a pruned request.",
}


class Tokens(Wire):
    """As the provider counted them."""

    prompt: int
    cached: int
    billed: int  # the prompt's cost, in uncached tokens
    output: int  # with the model's thoughts
    usd: float

    @classmethod
    def of(cls, calls: Sequence[Usage], pricing: Pricing, day: date | None = None) -> Self | None:
        if not calls:
            return None
        prices = [tariff_for(call.model, pricing, day).at(call.prompt) for call in calls]
        return cls(
            prompt=sum(call.prompt for call in calls),
            cached=sum(call.cached for call in calls),
            billed=round(sum(map(billed_call, calls, prices))),
            output=sum(call.output + call.thoughts for call in calls),
            usd=round(sum(map(dollars, calls, prices)), 6),
        )

    def __str__(self) -> str:
        return (
            f"{self.prompt:,} tokens in, {self.cached:,} of them cached, billed as "
            f"{self.billed:,}; {self.output:,} out; {usd(self.usd)}"
        )


class StepStory(Wire):
    handed: list[str]
    found: list[str]
    hidden: int  # model calls in which it only asked for tools
    calls: list[str]
    lacked: list[str]
    lost_cache: list[CacheLoss]
    tokens: Tokens | None

    def told(self, agent: "AgentStory") -> str:
        would = "Would have been" if agent.untouched else "Was"
        sentences = {
            f"{would} handed {', '.join(self.handed)}": self.handed,
            f"Asked for tools in {counted(self.hidden, 'extra model call')}": self.hidden,
            f"Found {', '.join(self.found)}": self.found,
            f"Called {', '.join(self.calls)}" if self.calls else "Replied": True,
            f"{_lacked(agent.untouched, agent.is_lean)} {', '.join(self.lacked)}": self.lacked,
            **{f"Lost the cache: {SYMPTOMS[loss].lower()}": True for loss in self.lost_cache},
        }
        return " ".join(f"{sentence}." for sentence, applies in sentences.items() if applies)


class TurnStory(Wire):
    user: str  # empty unless the history holds it
    steps: list[StepStory]
    tokens: Tokens | None
    uncounted: int  # model calls that reported no tokens
    failed: bool
    reason: str | None  # set if the session's reason changed in this turn

    @property
    def notes(self) -> str:
        sentences = {
            _REASONS.get(self.reason, f"{self.reason}."): self.reason,
            "The turn failed, or was cut off.": self.failed,
            "No reply was recorded.": not self.steps,
            f"{counted(self.uncounted, 'model call')} reported no tokens.": self.uncounted,
        }
        return " ".join(sentence for sentence, applies in sentences.items() if applies)


class AgentStory(Wire):
    agent: str
    arm: Arm | None
    reason: str | None
    generation: str | None
    untouched: bool  # so its menu and its hand-overs are what it would have had
    is_lean: bool
    menu: list[str] | None  # None is the full list
    turns: list[TurnStory]

    @property
    def why(self) -> str:
        name = "untrained" if self.generation == DAY_ZERO else self.generation
        router = f" The router was {name}." if name else ""
        arm = "shadow" if self.reason == Reason.SHADOW else _ARMS[self.arm]
        return f"{arm.capitalize()}. {_REASONS.get(self.reason, self.reason)}{router}"

    @property
    def offer(self) -> str:
        if self.menu is None:
            return "It had the full list."
        verb = "would have had" if self.untouched else "had"
        return f"It {verb} a menu of {counted(len(self.menu), 'tool')}."


class Summary(Wire):
    """A session with its sub-agents."""

    id: str
    time: datetime | None
    arm: str
    opening: str
    turns: int
    calls: int
    failed: bool
    missed: bool  # it lacked a tool, or in a control would have, whether or not it then asked
    trouble: str
    tokens: Tokens | None


class Story(Summary):
    agents: list[AgentStory]

    @property
    def names_agents(self) -> bool:
        """A hash is worth showing only to tell one agent from another."""
        first, *others = (each.agent for each in self.agents)
        return bool(others or (first and not is_unnamed(first)))


def lacked_a_tool(root: Observation) -> bool:
    return root.missed or root.recovered


def badness(root: Observation) -> tuple[float, ...]:
    """Of two sessions that went equally well, the one that sent more tokens is worse."""
    shortfall = 0 if root.outcome is None else 1 - root.outcome
    sent = sum(call.prompt for call in root.usage)
    return root.cut_short, root.missed, shortfall, root.recovered, sent


def summary_of(root: Observation, pricing: Pricing) -> Summary:
    first = root.sessions[0]
    lacked = _lacked(root.is_control, root.is_lean)
    troubles = {
        "Failed": any(session.failed for session in root.sessions),
        "Cut off": any(session.cancelled for session in root.sessions),
        f"{lacked} {', '.join(sorted(root.missed_tools)) or 'a tool'}": root.missed,
        "Had to ask for a tool": root.recovered,
        f"Scored {root.outcome or 0:.2f}": root.outcome not in (None, 1),
    }
    return Summary(
        id=first.root_id,
        time=root.began if root.day else None,
        arm="shadow" if root.shadowed else _ARMS[root.arm],
        opening=first.opening,
        turns=root.turns,
        calls=root.work,
        failed=root.cut_short,
        missed=lacked_a_tool(root),
        trouble=". ".join(text for text, applies in troubles.items() if applies),
        tokens=Tokens.of(root.usage, pricing, root.day),
    )


def story_of(root: Observation, pricing: Pricing) -> Story:
    agents = [
        AgentStory(
            agent=session.agent,
            arm=session.arm,
            reason=session.reason,
            generation=session.generation,
            untouched=is_control(session),
            is_lean=session.top_up is TopUp.LEAN,
            menu=session.menu if session.pruned or is_control(session) else None,
            turns=list(_turns(session, pricing, root.day)),
        )
        for session in root.sessions
    ]
    return Story(**dict(summary_of(root, pricing)), agents=agents)


def _turns(session: Session, pricing: Pricing, day: date | None) -> Iterator[TurnStory]:
    missed = set(missed_tools(session))
    for turn in session.turns:
        recorded, steps = turn.steps or _as_one_step(turn), []
        names, usage = (call.name for call in turn.calls), iter(turn.usage)
        # With a count missing or to spare, there is no telling which belongs to which step.
        is_aligned = len(turn.usage) == sum(1 + step.hidden for step in turn.steps)
        for place, step in enumerate(recorded, start=1):
            calls = list(islice(names, None if place == len(recorded) else step.calls))
            own = list(islice(usage, (1 + step.hidden) * is_aligned))
            steps.append(
                StepStory(
                    **step.model_dump(include={"handed", "found", "hidden", "lost_cache"}),
                    calls=calls,
                    lacked=sorted(missed.intersection(calls)),
                    tokens=Tokens.of(own, pricing, day),
                )
            )
            missed.difference_update(calls)
        yield TurnStory(
            **turn.model_dump(by_alias=False, include={"user", "uncounted", "failed", "reason"}),
            steps=steps,
            tokens=Tokens.of(turn.usage, pricing, day),
        )


def _as_one_step(turn: Turn) -> list[Step]:
    """For a log that does not show a turn's steps. A turn that got no reply has none."""
    return [Step(handed=turn.handed, found=turn.found)] if turn.calls or turn.usage else []


def _lacked(untouched: bool, is_lean: bool) -> str:
    if not untouched:
        return "Lacked"
    return "Would have had to ask for" if is_lean else "Would have lacked"
