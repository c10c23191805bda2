"""What an artifact says about its own training."""

from pydantic import Field

from smart_router.protocol import TopUp, Wire


class Trial(Wire):
    """One setting that the tuner tried, and how it did on sessions that it was not fitted on."""

    menus: int
    fixed_tools: int | None = None  # set if it is one fixed list, of this length
    miss_cost_tokens: float
    complete: float
    saving: float


class Tuning(Wire):
    """The tuner's work for one share of the traffic."""

    routed_share: float
    chosen: Trial
    why: str
    tried: list[Trial]


class Figures(Wire):
    """How one setting of the top-up did on sessions that the router was not fitted on."""

    sessions: int
    complete: float
    saving: float  # of the whole bill; in artifacts of format 1, of the input
    saving_interval: tuple[float, float] | None = None
    foreseen: float | None = None  # the share of first calls for which the model need not ask


class AgentReport(Wire):
    sessions: int
    validated_sessions: int = 0
    tunings: list[Tuning] = []  # all the traffic first; none if there were too few sessions
    # `append` and `lean` are missing if history lacks the text of later turns.
    top_up: dict[TopUp, Figures] = {}
    notes: list[str] = []  # where the router is not what was asked for, and why

    def figures(self, top_up: TopUp) -> Figures | None:
        """None if that setting was not validated."""
        return self.top_up.get(top_up)


class Report(Wire):
    """The figures are cross-validated, with all the traffic routed. The saving is simulated."""

    sessions: int = 0
    complete: float | None = None
    saving: float | None = None
    saving_interval: tuple[float, float] | None = None
    foreseen: float | None = None
    # The setting that those are for. They are None if history could not validate it.
    top_up: TopUp = Field(default=TopUp.NONE, exclude_if=lambda top_up: top_up is TopUp.NONE)
    confidence: float | None = None  # the mean chance of each session's best-ranked tool
    # The gate had too few sessions to settle it, and raised the cost of a miss.
    cautious: bool = Field(default=False, exclude_if=lambda cautious: not cautious)
    called_tools: list[str] = []
    agents: dict[str, AgentReport] = {}
