"""What users write in the two resources. The CRDs and their reference page come from here."""

from typing import Annotated, Any, Literal

from pydantic import ConfigDict, Field

from smart_router.limits import DEFAULT_MAX_DECLARATIONS
from smart_router.protocol import Fraction, HistoryText, Mode, TopUp, Wire
from smart_router.providers.pricing import Price
from smart_router.routing.settings import (
    DEFAULT_JUDGES,
    EmbedderSettings,
    Judge,
    MenuSettings,
    ModelSettings,
)
from smart_router_operator.api import names

OBJECT_NAME = r"^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$"
QUANTITY = r"^([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[mkMGTPE]|[eE][0-9]+)?$"
_SCHEDULE = (
    r"^(@(hourly|daily|midnight|weekly|monthly|yearly|annually)"
    r"|[-0-9*/,?]+( +[-0-9A-Za-z*/,?]+){4})$"
)
_KEY = r"^\.?[-_a-zA-Z0-9][-._a-zA-Z0-9]*$"
_VARIABLE = r"^((GOOGLE|GEMINI|HF)_[A-Z0-9_]+|(HTTPS?|NO|ALL)_PROXY|(https?|no|all)_proxy)$"

ObjectName = Annotated[str, Field(pattern=OBJECT_NAME, max_length=253)]
Days = Annotated[int, Field(ge=1, le=3650)]
Schedule = Annotated[str, Field(pattern=_SCHEDULE, max_length=200)]
Quantity = int | Annotated[str, Field(pattern=QUANTITY)]


class Documented(Wire):
    """The string under each field becomes its description in `kubectl explain`."""

    model_config = ConfigDict(use_attribute_docstrings=True)


def _rule(cel: str, message: str) -> dict[str, Any]:
    return {"x-kubernetes-validations": [{"rule": cel, "message": message}]}


def _exactly_one(*fields: str) -> ConfigDict:
    present = ", ".join(f"has(self.{field})" for field in fields)
    rule = _rule(f"[{present}].exists_one(x, x)", f"set exactly one of {', '.join(fields)}")
    return ConfigDict(json_schema_extra=rule)


class KeyRef(Documented):
    name: ObjectName
    """The name of the object, which must be in this namespace."""
    key: str = Field(pattern=_KEY, max_length=253)
    """The key that holds the data."""


class VolumeRef(Documented):
    claim_name: ObjectName
    """A PersistentVolumeClaim in this namespace. Jobs mount it read-only."""
    path: str = Field(
        default="",
        max_length=1024,
        json_schema_extra=_rule("!self.matches('(^|/)[.][.](/|$)')", "must not contain .."),
    )
    """A file or folder, relative to the volume's root."""


class FileSource(Documented):
    model_config = _exactly_one("configMap", "volume")

    config_map: KeyRef | None = None
    """A file in a ConfigMap."""
    volume: VolumeRef | None = None
    """A file on a volume."""


class Recorded(Documented):
    days: Days = 35
    """How many days of history to read."""


class BigQuerySource(Documented):
    project: str = Field(min_length=1)
    """The project that holds the table and pays for the query."""
    dataset: str = Field(min_length=1)
    """The table's dataset."""
    table: str = Field(default="agent_events", min_length=1)
    """The table that ADK's analytics plugin writes."""
    days: Days = 35
    """How many days of history to read."""
    agents: list[str] = []
    """The agents to read. If it is empty, all are read."""
    max_bytes_billed: int | None = Field(default=None, ge=1)
    """The most bytes that a query may scan. The default is 100 GiB."""

    @property
    def byte_cap(self) -> int:
        return self.max_bytes_billed or 100 * 2**30


class SessionDatabaseSource(Documented):
    secret_name: ObjectName
    """A Secret in this namespace."""
    key: str = Field(default="url", pattern=_KEY, max_length=253)
    """The key in the Secret that holds the database's URL."""


class Source(FileSource):
    model_config = _exactly_one(
        "recorded", "configMap", "volume", "uri", "bigQuery", "sessionDatabase"
    )

    recorded: Recorded | None = None
    """What the app's sidecars recorded, and what `smart-router push` added."""
    uri: str | None = Field(default=None, pattern=r"^gs://.+")
    """A `gs://` object or folder."""
    big_query: BigQuerySource | None = None
    """The log of ADK's BigQuery analytics plugin."""
    session_database: SessionDatabaseSource | None = None
    """The database of ADK's `DatabaseSessionService`."""
    score: str | None = Field(default=None, min_length=1, max_length=253)
    """The name of the score in these logs that says how well a session went, from 0 to 1."""


class OptionalKeyRef(KeyRef):
    optional: bool | None = None
    """Whether the Job may start if the key is missing."""


class ValueSource(Documented):
    model_config = _exactly_one("secretKeyRef", "configMapKeyRef")

    secret_key_ref: OptionalKeyRef | None = None
    """A key of a Secret."""
    config_map_key_ref: OptionalKeyRef | None = None
    """A key of a ConfigMap."""


class Variable(Documented):
    model_config = ConfigDict(
        json_schema_extra=_rule(
            "!(has(self.value) && has(self.valueFrom))", "set value or valueFrom, not both"
        )
    )

    name: str = Field(pattern=_VARIABLE)
    """`GOOGLE_*`, `GEMINI_*`, `HF_*` or a proxy variable."""
    value: str | None = None
    """The variable's value."""
    value_from: ValueSource | None = None
    """The `secretKeyRef` or `configMapKeyRef` that holds the value."""


class Resources(Documented):
    requests: dict[str, Quantity] = {}
    """The container's resource requests."""
    limits: dict[str, Quantity] = {}
    """The container's resource limits."""


# What the webhook requests for a sidecar, unless the chart or the pod says otherwise.
SIDECAR_MILLICORES, SIDECAR_MIB = 50, 256


class Toleration(Wire):
    key: str | None = None
    operator: Literal["Exists", "Equal"] | None = None
    value: str | None = None
    effect: Literal["", "NoSchedule", "PreferNoSchedule", "NoExecute"] | None = None
    toleration_seconds: int | None = None


class JobSettings(Documented):
    service_account_name: ObjectName | None = None
    """The pod's ServiceAccount, for Workload Identity. It needs no Kubernetes rights."""
    resources: Resources | None = None
    """The default is to request 100m and 512Mi, with limits of 2 CPUs and 4Gi."""
    node_selector: dict[str, str] = {}
    """The pod's node selector."""
    tolerations: list[Toleration] = []
    """The pod's tolerations."""
    env: list[Variable] = Field(default=[], max_length=64)
    """Variables, as in a pod: `GOOGLE_*`, `GEMINI_*`, `HF_*` and those for an HTTP proxy."""
    deadline_seconds: int = Field(default=3600, ge=1, le=7 * 86400)
    """How long a Job may take, including time spent waiting to start."""


class RetrainSettings(Documented):
    model_config = ConfigDict(
        json_schema_extra=_rule(
            # The API server also checks the default, `{}`, before it has filled that in.
            "!has(self.maxAgeDays) || self.maxAgeDays <= self.expireAfterDays",
            "maxAgeDays must not exceed expireAfterDays, or it expires before a retrain is due",
        )
    )

    schedule: Schedule = "17 3 * * *"
    """When to check whether retraining is due, as a cron schedule in UTC."""
    max_age_days: int = Field(default=14, ge=0, le=3650)
    """Retraining is due this many days after a generation goes Live."""
    expire_after_days: Days = 28
    """A generation expires this many days after it went Live or last passed the gate."""


class ModelFields(Documented):
    """An edit to any of these starts a successor."""

    catalog: FileSource | None = None
    """The tool declarations. The default is all those that sidecars recorded."""
    history: list[Source] = Field(default=[Source(recorded=Recorded())], max_length=32)
    """The sessions to train on. Each entry names exactly one source."""
    judges: list[Judge] = Field(default=list(DEFAULT_JUDGES), min_length=1, max_length=3)
    """The models that score the tools. `[prototype]` needs no history, but is not validated."""
    embedder: EmbedderSettings = Field(
        default=EmbedderSettings(),
        json_schema_extra=_rule(
            "!has(self.dimensions) || self.provider == 'gemini'", "dimensions is for gemini only"
        ),
    )
    """The embedding model."""
    menus: MenuSettings = MenuSettings()
    """The target for tuning, and any settings that you fix yourself."""

    def model_part(self) -> dict[str, Any]:
        return self.model_dump(
            mode="json", include=set(ModelFields.model_fields), exclude_none=True
        )

    def fingerprint(self) -> str:
        """Leaves out defaults, so that a release with a new field retrains nothing."""
        fields = set(ModelFields.model_fields)
        return names.digest(self.model_dump_json(include=fields, exclude_defaults=True))

    def settings(self) -> ModelSettings:
        return ModelSettings(judges=self.judges, embedder=self.embedder, menus=self.menus)


class GenerationSpec(ModelFields):
    """Trains a router for one app, and retrains it when that is due."""

    app: str = Field(
        pattern=OBJECT_NAME,
        max_length=names.MAX_NAME,
        json_schema_extra=_rule("self == oldSelf", "app cannot change: apply a new generation"),
    )
    """The value of the label `smartrouter.dev/app` on the app's pods. It cannot change."""
    retrain: RetrainSettings = RetrainSettings()
    """When to retrain, and when a generation expires."""
    job: JobSettings = JobSettings()
    """Settings for the pods of the training and retrain Jobs."""
    suspend: bool = False
    """Stops all training. The Live generation keeps serving."""
    withdrawn: bool = False
    """Takes this generation and its successors out of service, until you clear it."""


class Recovery(Documented):
    enabled: bool = True
    """Adds the tool `find_tools` to every pruned menu. With `topUp: lean` it is always on."""


class RehearsalSettings(Documented):
    usd_per_day: float = Field(default=0, ge=0)
    """The most that all of the app's pods together spend on it in a UTC day. 0 turns it off."""


class Recording(Documented):
    text: HistoryText = "none"
    """`opening` records each session's first message, which training needs. `turns` records all."""
    redact: list[Annotated[str, Field(max_length=1000)]] = Field(default=[], max_length=100)
    """Python regular expressions to remove. Keys, e-mail addresses and long numbers always go."""
    retention_days: Days = 35
    """How many days the store keeps history."""


class Limits(Documented):
    max_cost_increase: float = Field(default=0, gt=-1)
    """The tolerated relative rise in cost per session."""
    max_miss_rate: Fraction = 0.05
    """The tolerated share of sessions that need a tool outside their menu."""
    max_failure_increase: Fraction = 0.01
    """The tolerated rise in the share of sessions that end in an error."""
    max_outcome_drop: Fraction = 0.02
    """The tolerated fall in the mean outcome, which is a score from 0 to 1."""
    max_work_drop: Fraction = 0.1
    """The tolerated relative fall in tool calls or turns per session."""
    settle_seconds: int = Field(default=1800, ge=0)
    """A session counts once it has been idle this long."""


class WatchdogSettings(Limits):
    schedule: Schedule = "*/30 * * * *"
    """When the watchdog runs, as a cron schedule in UTC."""
    dry_run: bool = False
    """Makes the watchdog give verdicts without withdrawing anything."""
    job: JobSettings = JobSettings()
    """Settings for the watchdog's pods, with the fields of a RouterGeneration's `job`."""
    history: list[Source] = Field(default=[], max_length=32)
    """The sessions to judge, as in a RouterGeneration's `history`. The default is `recorded`."""


class HoldoutSpec(Documented):
    """Splits one app's traffic and watches the result. It must have the app's name."""

    mode: Mode = Mode.DISABLED
    """`shadow` decides and records but changes nothing. `active` prunes routed sessions."""
    route_fraction: Fraction = 0
    """The share of sessions to enrol. The others keep the full list."""
    holdout_fraction: Fraction = 0.1
    """The share of enrolled sessions that keeps the full list, as controls."""
    pinned_generation: str = Field(default="", max_length=253)
    """A RouterGeneration to keep serving. No other is promoted, and it is never cleaned up."""
    top_up: TopUp = TopUp.APPEND
    """`append` adds the tools that each turn needs. `lean` does too, but starts with fewer."""
    recovery: Recovery = Recovery()
    """Lets the model look for a tool that its menu lacks."""
    keep_cache: bool = True
    """Gives routed sessions a steady order of tools, and the cache marks that Claude needs."""
    never_prune: list[str] = []
    """Tools that are on every menu."""
    rehearsal: RehearsalSettings = RehearsalSettings()
    """Sends a sample of unrouted steps to your model again, as if routed. No user sees them."""
    max_declarations: int = Field(default=DEFAULT_MAX_DECLARATIONS, ge=1)
    """The most tools that the model accepts. At 512, the model's own limit is used if known."""
    history: Recording = Recording()
    """What sidecars record."""
    pricing: dict[str, Price] = {}
    """Your own prices and cache floors. Each key is the start of a model's name."""
    watchdog: WatchdogSettings = WatchdogSettings()
    """The scheduled check that withdraws a harmful generation."""
