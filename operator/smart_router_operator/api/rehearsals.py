"""What rehearsals have shown, as the watchdog and `compare` answer it."""

from smart_router.protocol import TopUp, Wire
from smart_router_operator.api.specs import Documented


class Estimate(Wire):
    """A figure with its 95% interval, and the rehearsed steps behind it."""

    value: float
    low: float
    high: float
    steps: int

    def shown(self, form: str = ".0%") -> str:
        return f"{self.value:{form}} ({self.low:{form}} to {self.high:{form}})"


class ModelRehearsals(Wire):
    """One model's figures, weighted back to all steps. A figure with no steps is left out."""

    model: str
    steps: int
    # How often each form chose the same tools as the real step, and the second less the first.
    same_tools: Estimate | None = None
    same_tools_unchanged: Estimate | None = None
    fall: Estimate | None = None
    # Of the steps whose tool was absent, and was chosen again by the unchanged step.
    asked: Estimate | None = None
    asked_and_called: Estimate | None = None
    called_handed: Estimate | None = None  # likewise, of those whose tool was handed over
    handed_fall: Estimate | None = None  # as `fall`, in all steps whose tool was handed over
    same_arguments: Estimate | None = None
    same_arguments_unchanged: Estimate | None = None
    # Input tokens for a step, as the provider counted them, with the calls spent on asking.
    tokens: Estimate | None = None
    tokens_unchanged: Estimate | None = None
    harm: str | None = None  # what fell by more than the model's own noise


class TopUpOption(Wire):
    """A kind of top-up, simulated with the rates that rehearsals measured."""

    top_up: TopUp
    saved_usd: float  # over the sessions that were judged
    miss_rate: float


class RehearsalSummary(Documented):
    steps: int
    """The steps that were rehearsed."""
    unanswered: int = 0
    """Further steps, for which the model gave no whole answer."""
    usd: float = 0
    """What they all cost. It has been taken off `savedUsd`."""
    models: list[ModelRehearsals] = []
    """Each model's figures with their intervals, and any harm. Those with harm come first."""
    never_prune: list[str] = []
    """The tools that the model loses unless they are declared."""
    options: list[TopUpOption] = []
    """The simulated saving and miss rate of `append` and of `lean`, at the measured rates."""
    recommended: TopUp | None = None
    """The option that saves most within the miss rate's limit, or `none` if neither does."""

    @property
    def harm(self) -> str | None:
        return " ".join(each.harm for each in self.models if each.harm) or None
