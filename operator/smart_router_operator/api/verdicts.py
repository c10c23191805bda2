"""What the watchdog is held to, and what it answers."""

from typing import Literal, Self

from smart_router.protocol import CacheLoss, Wire
from smart_router_operator.api.rehearsals import RehearsalSummary

Verdict = Literal["pass", "fail", "inconclusive", "error"]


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


class Limits(Wire):
    max_cost_increase: float = 0
    max_miss_rate: float = 0.05
    max_failure_increase: float = 0.01
    max_outcome_drop: float = 0.02
    max_work_drop: float = 0.1
    settle_seconds: int = 1800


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


_SYMPTOMS = {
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
            f"{_SYMPTOMS[self.cause]} in {self.share_of_sessions:.0%} of sessions{cost}. {self.fix}"
        )


class WatchdogResult(Wire):
    verdict: Verdict  # in shadow, pass is "go" and fail is "no-go", which withdraws nothing
    message: str
    withdraw: bool = False  # the operator still honours dryRun
    generation: str | None = None
    epoch: str | None = None
    routed_sessions: int = 0
    control_sessions: int = 0
    cost_change: float | None = None  # relative; negative is a saving
    cost_interval: tuple[float, float] | None = None
    miss_rate: float | None = None
    shadow: bool = False  # nothing was pruned, so every session is a control
    estimated_saving: float | None = None  # in shadow, where no cost change can be measured
    estimated_saving_interval: tuple[float, float] | None = None
    saving_by_cause: SavingByCause | None = None
    lost_cache: list[LostCache] = []
    asked: Share | None = None  # in `lean`: control sessions that would have had to ask for a tool
    misses: Share | None = None  # of the control sessions
    miss_interval: tuple[float, float] | None = None
    routed_failures: Share | None = None
    control_failures: Share | None = None
    priced_sessions: int | None = None  # those behind the cost figure
    unpriced_sessions: int = 0  # some or all of their token counts are missing
    warmed_sessions: int = 0  # controls whose cold opening was priced as warm
    unsettled_sessions: int = 0
    sessions_needed: int | None = None  # about how many more, if inconclusive
    traffic: EpochTraffic = EpochTraffic()
    recovered: Share | None = None  # routed sessions that got a needed tool from find_tools
    routed_outcomes: Share | None = None  # the sessions that have an outcome
    control_outcomes: Share | None = None
    outcome_change: float | None = None  # the routed arm's mean outcome, less the controls'
    outcome_interval: tuple[float, float] | None = None
    work_change: float | None = None  # relative, in tool calls a session
    saved_usd: float | None = None  # in this epoch, after our own costs; negative is a loss
    saved_usd_interval: tuple[float, float] | None = None  # an estimate has none
    saved_usd_per_month: float | None = None  # at this epoch's rate
    saved_usd_estimated: bool | None = None  # true in shadow: what `active` would have saved
    rehearsal: RehearsalSummary | None = None
    overhead_usd: float | None = None  # our own calls to a hosted judge or embedder
