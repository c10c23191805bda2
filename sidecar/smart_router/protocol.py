"""The wire types that the plugin and the sidecar share. A history line is a `Session`."""

import hashlib
import json
from collections.abc import Iterable
from datetime import datetime
from enum import StrEnum
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationInfo, model_validator
from pydantic.alias_generators import to_camel

from smart_router.limits import DEFAULT_MAX_DECLARATIONS

# Raised when a front end and a sidecar of different releases can no longer work together.
PROTOCOL = 2
USER_AGENT = f"smart-router/{PROTOCOL}"
UPGRADE_TOGETHER = "Upgrade the plugin and the chart together, and restart the app's pods."

DEFAULT_PORT = 7878
CHARS_PER_TOKEN = 4

PATIENCE_HEADER = "x-smart-router-seconds"  # how long the caller will wait for the answer
SECRET_VARIABLE = "SMART_ROUTER_SECRET"  # keys the ids that are made from what users say
STAMP_KEY = "smart_router"  # in an ADK event's `custom_metadata`
ROUTED_HEADER = "x-smart-router"  # on a model request that the plugin has already seen
FIND_TOOLS = "find_tools"
CALL_TOOL = "call_tool"
RETRIEVE_ORIGINAL = "retrieve_original"
# ADK's flow depends on these, or its system instruction tells the model to call them.
CONTROL_NAMES = frozenset(
    {
        *("transfer_to_agent", "set_model_response", "finish_task", "task_completed"),
        *("exit_loop", "get_user_choice", "adk_request_input"),
        *("load_memory", "load_artifacts"),
    }
)

Fraction = Annotated[float, Field(ge=0, le=1)]
Count = Annotated[int, Field(ge=0)]
HistoryText = Literal["none", "opening", "turns"]


class Wire(BaseModel):
    """camelCase in JSON. Unknown keys are ignored, so that a new field breaks no reader."""

    model_config = ConfigDict(
        alias_generator=to_camel,
        validate_by_name=True,
        serialize_by_alias=True,
        frozen=True,
        allow_inf_nan=False,
        defer_build=True,
    )


class Mode(StrEnum):
    DISABLED = "disabled"
    SHADOW = "shadow"
    ACTIVE = "active"

    @classmethod
    def _missing_(cls, value: object) -> Self | None:
        return cls("disabled") if value == "off" else None


class TopUp(StrEnum):
    """How a session gets the tools that its first message did not foresee."""

    NONE = "none"  # it keeps its menu
    APPEND = "append"  # the same menu, and more tools at the end of the conversation
    LEAN = "lean"  # one small base for all sessions, and the rest at the end of the conversation


class Arm(StrEnum):
    ROUTED = "routed"
    HOLDOUT = "holdout"
    NONE = "none"  # not enrolled


class Reason(StrEnum):
    ROUTED = "routed"
    REUSED = "reused"
    CONTROL = "control"
    SHADOW = "shadow"
    DISABLED = "disabled"
    NO_GENERATION = "no-generation"
    WITHDRAWN = "withdrawn"
    STALE = "stale"
    LOWCONF = "lowconf"
    CACHE_GUARD = "cache-guard"
    FAIL_OPEN = "fail-open"
    SMALL = "small"  # too few declarations
    CHEAP = "cheap"  # pruning would not pay
    LATE = "late"  # first seen after its first model call
    FLOOR = "floor"  # the prompt would fall under the cache floor
    LIVE = "live"  # a live (bidirectional) connection, which cannot be pruned
    REFUSED = "refused"  # the model's provider refused a call to a pruned tool


class CacheLoss(StrEnum):
    """What in the agent's own request keeps the provider's cache from being read."""

    NO_MARKS = "no-marks"  # the model caches only on request, and the agent does not ask
    TOOL_ORDER = "tool-order"  # the same tools come in another order
    TOOLS_CHANGED = "tools-changed"
    INSTRUCTION_CHANGED = "instruction-changed"  # as when it holds a clock
    CONVERSATION_CHANGED = "conversation-changed"  # earlier messages were cut or rewritten


# `keepCache` mends these. The others are the agent's to mend.
REPAIRABLE = frozenset({CacheLoss.NO_MARKS, CacheLoss.TOOL_ORDER})


class Tool(Wire):
    """One declaration. `parameters` and `response` are JSON Schema."""

    name: str = Field(min_length=1)
    description: str = ""
    parameters: dict[str, Any] | None = None
    response: dict[str, Any] | None = None

    def tokens(self) -> float:
        """Roughly what the declaration adds to a prompt."""
        sent = self.model_dump(exclude={"response"}, exclude_none=True)
        return len(json.dumps(sent, separators=(",", ":"))) / CHARS_PER_TOKEN

    def digest(self) -> str:
        return short_hash(json.dumps(self.model_dump(), sort_keys=True))


def short_hash(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def catalog_digest(tools: Iterable[Tool]) -> str:
    """The same for the same declarations, in any order."""
    return joint_digest(tool.digest() for tool in tools)


def joint_digest(digests: Iterable[str]) -> str:
    return short_hash("".join(sorted(digests)))


# History's models use factories, because copying a default doubles the time to read one.
class Call(Wire):
    name: str
    args: dict[str, Any] = Field(default_factory=dict)  # always empty in what we record
    cached: bool = False  # answered from the result cache


class Usage(Wire):
    """The tokens of one model call. `prompt` includes what was read from or written to a cache."""

    prompt: Count
    cached: Count = 0
    output: Count = 0  # without the thoughts
    thoughts: Count = 0
    model: str | None = None  # the one that answered
    cache_written: Count = 0
    cache_written_long: Count = 0  # the part of that which was bought for an hour or more
    # An explicit cache that was made for this call. It is billed beside the prompt.
    cache_created: Count = 0
    cache_created_seconds: Count = 0


class Instruction(Wire):
    """What is kept of an agent's instruction. Its words are never stored."""

    digest: str = ""  # one byte of a hash of its opening words
    tokens: Count = 0
    names: list[str] = Field(default_factory=list)  # the tools that it calls by name


class Step(Wire):
    """One reply that the agent got. Sizes are estimates, in tokens, of the agent's own messages."""

    calls: Count = 0  # how many of the turn's calls it made, after those of the earlier steps
    added: Count = 0  # the user's message, or the tools' results, that came just before it
    output: Count = 0
    handed: list[str] = Field(default_factory=list)  # those of the turn's that came just before it
    found: list[str] = Field(default_factory=list)  # likewise
    hidden: Count = 0  # model calls before it that only we answered
    lost_cache: list[CacheLoss] = Field(default_factory=list)


class Turn(Wire):
    user: str = ""
    calls: list[Call] = Field(default_factory=list)
    usage: list[Usage] = Field(default_factory=list)
    # handed over before this turn's calls, or in a control would have been
    handed: list[str] = Field(default_factory=list)
    found: list[str] = Field(default_factory=list)  # by find_tools
    # called in this turn, and handed over or found in an earlier one
    carried: list[str] = Field(default_factory=list)
    uncounted: Count = 0  # model calls that reported no tokens
    steps: list[Step] = Field(default_factory=list)  # empty where a log does not show them
    # Merging sets these two, since the session that it makes has only one of each.
    failed: bool = False  # or was cancelled
    reason: str | None = None  # set if the session's reason changed in this turn


class Need(StrEnum):
    """How a routed session would have had a real reply's tools. Of several, the last counts."""

    NOTHING = "nothing"  # the reply called no tool
    DECLARED = "declared"
    HANDED = "handed"
    ABSENT = "absent"


class Label(StrEnum):
    """A rehearsed reply against the real one."""

    SAME = "same"  # the same tools, or like the real reply none
    ASKED = "asked"  # the same, after it asked for a tool
    OTHER = "other"
    NO_CALL = "no-call"


class Take(Wire):
    """One form of a rehearsed step: routed, or unchanged."""

    label: Label | None = None  # None: the model gave no whole answer
    asked: bool = False  # it called find_tools
    # For the tools that were handed over or absent. None where it called none of them.
    same_arguments: bool | None = None
    usage: list[Usage] = Field(default_factory=list)
    uncounted: Count = 0  # model calls that may have been billed, and reported no tokens


class Rehearsal(Wire):
    """A step that was sent twice more. It holds no word of the request or of any reply."""

    id: str
    model: str
    need: Need
    weight: float = Field(default=1, ge=1)  # how many steps it stands for
    tools: list[str] = Field(default_factory=list)  # those that were handed over or absent
    can_ask: bool = True  # the routed form had find_tools
    routed: Take = Take()
    unchanged: Take = Take()


class Session(Wire):
    """What one agent did in one session, or a part of that."""

    id: str
    turns: list[Turn]
    time: datetime | None = None  # when this session, or this part, began
    ended: datetime | None = None  # when its last part began; set by merging
    agent: str = ""
    owner: str = ""  # a hash of the user's id, since session ids are unique only for one user
    # What a sidecar stores in place of `owner`: a mark of its key, a dash, and a keyed hash.
    keyed_owner: str = ""
    birth: str = ""  # tells apart the sessions that were made, one after another, under one id
    root: str | None = None  # the session that this one serves, if it is an AgentTool's
    part: str | None = None  # unique among a session's parts: the key for removing duplicates
    arm: Arm | None = None
    reason: str | None = None  # a `Reason`; text, so that a later release's history still opens
    generation: str | None = None
    epoch: str | None = None
    catalog: str | None = None  # the digest of the agent's declarations
    menu: list[str] | None = None  # what the router chose, applied or not; None is the full list
    pruned: bool = False  # the model was sent `menu`, so its calls give no negative labels
    missed: bool = False  # a miss that no call shows, such as a refused call
    failed: bool = False
    cancelled: bool = False  # a turn was cut off, or never reported its end
    outcome: Fraction | None = None  # how well it went. A part with no turns may bring it later.
    top_up: TopUp = TopUp.NONE
    # our own calls to a hosted judge or embedder
    overhead: list[Usage] = Field(default_factory=list)
    # Tool-result tokens that compression saved, or in shadow would have saved.
    optimized_tokens: Count = 0
    api: str | None = None  # the dialect's name: chat, responses, messages, gemini or adk
    instruction: Instruction | None = None
    tool_tokens: Count = 0  # an estimate for all of the agent's declarations
    menu_tokens: Count = 0  # the same for the menu and our own tools, whether or not it was sent
    cache_kept: bool = False  # its steps' `REPAIRABLE` losses were mended
    # They come later, in parts with no turns, and count in neither arm's bill.
    rehearsals: list[Rehearsal] = Field(default_factory=list)

    @property
    def root_id(self) -> str:
        return self.root or self.id

    @property
    def opening(self) -> str:
        return self.turns[0].user if self.turns else ""

    @property
    def needed(self) -> frozenset[str]:
        return frozenset(call.name for turn in self.turns for call in turn.calls)


class FromSidecar(Wire):
    """Says which protocol the sidecar speaks. The first one did not say."""

    protocol: int = PROTOCOL

    @model_validator(mode="before")
    @classmethod
    def _first_unless_stated(cls, data: object, info: ValidationInfo) -> object:
        return {"protocol": 1} | data if info.mode == "json" and isinstance(data, dict) else data


class State(FromSidecar):
    """GET /v1/state"""

    mode: Mode
    withdrawn: list[str] = []
    history_text: HistoryText = "none"
    max_declarations: int = DEFAULT_MAX_DECLARATIONS
    never_prune: list[str] = []
    proxy_port: int | None = None
    keep_cache: bool = True
    rehearse: bool = False


class CatalogRequest(Wire):
    """POST /v1/catalogs"""

    agent: str = ""
    tools: list[Tool]


class CatalogReply(Wire):
    catalog: str
    ready: bool


class Opinion(Wire):
    """A judge's chance, per tool, that the session needs it."""

    name: str
    weight: float = Field(default=1, ge=0)  # the built-in judges together weigh 1
    scores: dict[str, Fraction]


class RouteRequest(Wire):
    """POST /v1/route. A catalogue that the sidecar does not know gives 404: post it again."""

    session: str
    agent: str = ""
    catalog: str
    message: str
    root: str | None = None
    prompt_tokens: Count | None = None  # the whole unpruned prompt, declarations included
    model: str | None = None
    explain: bool = False
    opinions: list[Opinion] = []
    # The plugin has already ruled pruning out (late, live) and wants only the arm and the epoch.
    skip: Reason | None = None
    # Declarations sent beside the catalogue, such as ADK's own. They count against the limit.
    reserved: Count = 0
    user: str = ""  # a hash of the session's owner, since ids are unique only for one user
    birth: str = ""  # as in `Session`
    asks_for_cache: bool | None = None  # Claude caches only on request. None: not known.
    # False if no other session can read its prefix, for lack of a cache mark or of a common key.
    shares_prefix: bool | None = None
    instruction: Instruction | None = None
    native: bool = False  # the API can load a tool in mid-conversation, so none needs call_tool


class Ranked(Wire):
    name: str
    score: float


class RouteReply(Wire):
    arm: Arm
    reason: Reason
    generation: str | None = None
    tools: list[str] | None = None  # what to send; None leaves the request alone
    ranking: list[Ranked] | None = None
    menu: list[str] | None = None  # what the router chose, applied or not
    widest: list[str] | None = None  # over the declaration limit: what stands for the full list
    epoch: str | None = None
    recovery: bool = False  # a list that leaves tools out also carries find_tools
    top_up: TopUp = TopUp.NONE
    hand_over: list[str] = []  # for the first turn; sent only if `menu` is
    # The message asked for nothing, as a greeting does. Ask again at the user's next one.
    undecided: bool = False
    # The undeclared tools that find_tools names. None is all of them, where that many is cheap.
    listed: list[str] | None = None
    overhead: list[Usage] = []


class TopUpRequest(Wire):
    """POST /v1/top-up, before each later model call of a session with a menu and a `TopUp`."""

    agent: str = ""
    catalog: str
    top_up: TopUp
    message: str
    previous: str = ""  # the message of the turn before
    turn: Count = 1  # how many came before it
    called: list[str] = []  # so far, the latest last
    held: list[str] = []  # what the session has been declared or handed
    model: str | None = None
    asks_for_cache: bool | None = None
    shares_prefix: bool | None = None
    # Replies so far in this turn. Above 0, tools' results have come and `message` is not new.
    step: Count = 0
    opening: str = ""  # the message that the menu was chosen for
    instruction: Instruction | None = None
    prompt_tokens: Count | None = None  # the agent's instruction and conversation, without tools
    native: bool = False


class TopUpReply(Wire):
    tools: list[str]
    overhead: list[Usage] = []


class SearchRequest(Wire):
    """POST /v1/search"""

    catalog: str
    query: str
    exclude: list[str] = []  # what the session already has


class SearchReply(Wire):
    tools: list[str]


class RehearsalRequest(Wire):
    """POST /v1/rehearsals reserves the worst case. The `Rehearsal` with its id settles it."""

    id: str = Field(max_length=64)
    model: str
    calls: Count  # at most; the two counts below are the most for each call
    prompt_tokens: Count
    output_tokens: Count


class RehearsalReply(Wire):
    refusal: str | None = None  # budget, unpriced or no-store


class OutcomeReport(Wire):
    """POST /v1/outcomes"""

    session: str = Field(min_length=1)
    user: str = ""  # the user's id. Only a keyed hash of it is stored.
    score: Fraction


class Events(Wire):
    """POST /v1/events"""

    sessions: list[Session] = []
    outcomes: list[OutcomeReport] = []
    # Increments of counters that only the plugin can see, such as result-cache hits.
    counts: dict[str, Count] = {}
