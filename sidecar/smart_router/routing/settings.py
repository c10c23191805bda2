"""The model fields that shape a router. Resources, Jobs and artifacts share these types."""

from typing import Literal

from pydantic import Field

from smart_router.protocol import Wire

Judge = Literal["xgboost", "prototype", "llm_live"]

DEFAULT_JUDGES: tuple[Judge, ...] = ("xgboost", "prototype")
DEFAULT_LOCAL_MODEL = "Xenova/all-MiniLM-L6-v2"


class EmbedderSettings(Wire):
    provider: Literal["local", "gemini"] = Field(
        default="local", description="`local` runs an ONNX model; `gemini` calls Google's API."
    )
    model: str | None = Field(
        default=None,
        description="A Hugging Face name or a folder (local), or a Gemini embedding model.",
    )
    dimensions: int | None = Field(
        default=None, ge=1, le=3072, description="The size of the vectors (gemini only)."
    )


class MenuSettings(Wire):
    target_complete: float = Field(
        default=0.98,
        gt=0,
        le=1,
        description="The share of sessions that must get every tool they need.",
    )
    target_foreseen: float = Field(
        default=0.9,
        ge=0,
        le=1,
        description="With `lean`, the least share of first calls that the model need not ask for.",
    )
    count: int | None = Field(
        default=None, ge=1, le=256, description="Shared menus per agent. Tuned unless set."
    )
    max_tools: int | None = Field(
        default=None, ge=1, description="The most tools on a pruned menu. Unlimited unless set."
    )
    miss_cost_tokens: float | None = Field(
        default=None,
        gt=0,
        description="What an incomplete session costs, in input tokens. Tuned unless set.",
    )

    @property
    def max_miss(self) -> float:
        """The highest chance of a miss that any one session is exposed to.

        An easy history gives a low miss cost. This limit then protects the unusual sessions.
        """
        return max(10 * (1 - self.target_complete), 0.2)


class ModelSettings(Wire):
    judges: list[Judge] = Field(default=list(DEFAULT_JUDGES), min_length=1)
    embedder: EmbedderSettings = EmbedderSettings()
    menus: MenuSettings = MenuSettings()
