"""What the watchdog answers."""

from typing import Literal, Self

from smart_router.protocol import CacheLoss, Wire
from smart_router_operator.api.rehearsals import RehearsalSummary
from smart_router_operator.api.specs import Documented

Verdict = Literal["pass", "fail", "inconclusive", "error"]
Interval = tuple[float, float]


class Share(Wire):
    """A percentage with the counts behind it."""

    count: int
    of: int

    @property
    def value(self) -> float | None:
        return self.count / self.of if self.of else None

    def __str__(self) -> str:
        return (
            f"{self.count / self.of:.1%} ({self.count:,} of {self.of:,})" if self.of else "no data"
        )


def usd(amount: float) -> str:
    """Such as $1,234, -$0.42 or $0.0031."""
    size = abs(amount)
    digits = 0 if size >= 100 else 4 if 0 < size < 0.01 else 2
    return f"{'-' * (amount < 0)}${size:,.{digits}f}"


class Activity(Wire):
    """One arm's root sessions, and what they did on average."""

    sessions: int
    turns: float
    tool_calls: float
    distinct_tools: float


class EpochTraffic(Wire):
    """What the settled sessions of one epoch did."""

    arms: dict[str, Activity] = {}
    reasons: dict[str, int] = {}  # decisions: one for each agent of a session
    most_missed: dict[str, int] = {}  # the top five tools, with the control sessions that missed
    cached_calls: Share = Share(count=0, of=0)  # answered from the result cache
    optimized_tokens: int = 0  # that compression saved, or in shadow would have saved
    # Sessions that were handed a tool, or in shadow would have been.
    topped_up: Share | None = None


class SavingByCause(Wire):
    """Simulated shares of the whole bill. They add up to the simulated saving."""

    fewer_tools: float
    steady_order: float
    cache_marks: float
    compression: float

    def __str__(self) -> str:
        shares = ((name, share) for name, share in self if share or name == "fewer_tools")
        return ", ".join(f"{name.replace('_', ' ')} {share:z.1%}" for name, share in shares)


SYMPTOMS = {
    CacheLoss.NO_MARKS: "Requests do not ask for the cache",
    CacheLoss.TOOL_ORDER: "The tools change their order",
    CacheLoss.TOOLS_CHANGED: "The tools change",
    CacheLoss.INSTRUCTION_CHANGED: "The instruction changes",
    CacheLoss.CONVERSATION_CHANGED: "Earlier messages change",
}
_FIXES = {
    CacheLoss.NO_MARKS: "Add cache_control marks; keepCache does so for routed sessions.",
    CacheLoss.TOOL_ORDER: "Send the tools in one order; keepCache does so for routed sessions.",
    CacheLoss.TOOLS_CHANGED: "Declare the same tools, in the same words, on every call.",
    CacheLoss.INSTRUCTION_CHANGED: "Move what varies, such as a clock, into the last message.",
    CacheLoss.CONVERSATION_CHANGED: "Trim or rewrite earlier messages seldom, and in large pieces.",
}


class LostCache(Wire):
    """Something in the agent's own requests that keeps the provider's cache from being read."""

    cause: CacheLoss
    share_of_sessions: float
    share_of_bill: float | None = None  # that mending it would save without us; simulated
    fix: str

    @classmethod
    def of(cls, cause: CacheLoss, sessions: float, bill: float | None = None) -> Self:
        return cls(
            cause=cause,
            share_of_sessions=round(sessions, 4),
            share_of_bill=bill and round(bill, 4),
            fix=_FIXES[cause],
        )

    def __str__(self) -> str:
        cost = f", which costs {self.share_of_bill:.1%} of the bill" if self.share_of_bill else ""
        return (
            f"{SYMPTOMS[self.cause]} in {self.share_of_sessions:.0%} of sessions{cost}. {self.fix}"
        )


class Dollars(Documented):
    saved_usd: float | None = None
    """The dollars saved under this generation and split, after our costs. Negative is a loss."""
    saved_usd_interval: Interval | None = None
    """The confidence interval of `savedUsd`. An estimate has none."""
    saved_usd_per_month: float | None = None
    """The saving as a monthly rate."""
    saved_usd_estimated: bool | None = None
    """True in shadow, where the saving is simulated."""


class WatchdogFigures(Dollars):
    """The part of the watchdog's answer that the Holdout's status shows."""

    verdict: Verdict
    """The result. In shadow, `pass` means that you can switch to `active`."""
    message: str
    """The verdict with its figures."""
    generation: str | None = None
    """The generation that it judged."""
    routed_sessions: int = 0
    """Finished sessions in the routed arm."""
    control_sessions: int = 0
    """Finished sessions that kept the full list."""
    cost_change: float | None = None
    """The measured change in billed cost per session. Negative is a saving."""
    cost_interval: Interval | None = None
    """The confidence interval of `costChange`."""
    estimated_saving: float | None = None
    """The simulated saving of the whole bill, in shadow."""
    estimated_saving_interval: Interval | None = None
    """The 95% interval of `estimatedSaving`."""
    saving_by_cause: SavingByCause | None = None
    """The simulated shares of the bill that fewer tools, a kept cache and compression save."""
    lost_cache: list[LostCache] = []
    """What in the agent's own requests breaks the cache, with the fix for each."""
    asked: Share | None = None
    """With `topUp: lean`, the control sessions that would have had to ask for a tool."""
    miss_rate: float | None = None
    """The share of control sessions that called a tool outside their menu."""
    misses: Share | None = None
    """The counts behind `missRate`."""
    miss_interval: Interval | None = None
    """The confidence interval of `missRate`."""
    routed_failures: Share | None = None
    """Routed sessions that ended in an error."""
    control_failures: Share | None = None
    """Control sessions that ended in an error."""
    unpriced_sessions: int = 0
    """Sessions left out of the cost, for lack of token counts."""
    traffic: EpochTraffic = EpochTraffic()
    """Activity by arm, decisions by reason, the most missed tools, and the result cache."""
    sessions_needed: int | None = None
    """About how many more sessions a verdict needs."""
    recovered: Share | None = None
    """Routed sessions that got a tool that they needed from `find_tools`."""
    routed_outcomes: Share | None = None
    """Routed sessions that have an outcome."""
    control_outcomes: Share | None = None
    """Control sessions that have an outcome."""
    outcome_change: float | None = None
    """The mean outcome of routed sessions, minus that of controls."""
    outcome_interval: Interval | None = None
    """The confidence interval of `outcomeChange`."""
    work_change: float | None = None
    """The relative change in tool calls per session."""
    overhead_usd: float | None = None
    """What the router's own calls to a hosted judge or embedder cost."""
    priced_sessions: int | None = None
    """The sessions behind the cost figure."""


class WatchdogResult(WatchdogFigures):
    withdraw: bool = False  # never in shadow. The operator still honours dryRun
    epoch: str | None = None
    shadow: bool = False  # nothing was pruned, so every session is a control
    warmed_sessions: int = 0  # controls whose cold opening was priced as warm
    unsettled_sessions: int = 0
    rehearsal: RehearsalSummary | None = None
