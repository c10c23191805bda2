"""What one agent's traffic to one model has shown, over all of its sessions in this process."""

from collections import Counter, deque
from collections.abc import Sequence
from dataclasses import dataclass, field

from cachetools import LRUCache

from smart_router.engine.conversation import ENDING_TOOLS, Conversation, Marks, ToolCall, Toolset
from smart_router.engine.state import Seen
from smart_router.protocol import CacheLoss
from smart_router.providers.families import family_of

# A write costs a quarter more, and a read saves nine tenths, so one read in four pays for them.
_PAYING_SHARE = 0.25
_LEARNING_RATE = 0.05
_MOST_PREFIXES = 256

_STRIKES = 3
_FORGIVEN_PER_SESSION = 0.1
_PAUSE_SECONDS = 900

_FOLLOW_UP_SECONDS = 30  # most tools have answered by then
_LEAST_ENDINGS = 3
_NEIGHBOURS = 3  # frameworks list their output tools side by side


def seen_in(conversation: Conversation, now: float = 0) -> Seen:
    tools, stop = conversation.tools, conversation.stops[-1]
    return Seen(
        tools=tools.digest,
        order=tools.order,
        instruction=conversation.instruction_digest,
        stop=stop.key,
        exact=stop.exact,
        time=now,
    )


@dataclass
class CacheHabits:
    """What breaks the agent's cache, and whether a cache that we wrote would be read."""

    reorders: bool = False
    instruction_varies: bool = False
    _sent_at: LRUCache[str, float] = field(default_factory=lambda: LRUCache(_MOST_PREFIXES))
    _treated_at: LRUCache[str, float] = field(default_factory=lambda: LRUCache(_MOST_PREFIXES))
    _sessions_by_key: LRUCache[int, int] = field(default_factory=lambda: LRUCache(_MOST_PREFIXES))
    # For each part of a prompt, the share of recent requests that could have read it from a cache.
    _read: list[float] = field(default_factory=lambda: [1.0] * len(Marks._fields))

    def losses(
        self, conversation: Conversation, before: Seen | None, now: float
    ) -> list[CacheLoss]:
        if before is None:
            key = hash(conversation.cache_key)
            self._sessions_by_key[key] = self._sessions_by_key.get(key, 0) + 1
        return self.losses_of(
            seen_in(conversation, now),
            before,
            conversation.model,
            marked=conversation.marks.conversation,
            continues=before is None or _continues(conversation, before),
        )

    def losses_of(
        self, seen: Seen, before: Seen | None, model: str, *, marked: bool, continues: bool
    ) -> list[CacheLoss]:
        """Against the session's request `before`, or for its first, against other sessions'."""
        if before:
            known = {before.tools, before.order, before.instruction}
        else:
            known = set(self._sent_at) or {seen.tools, seen.order, seen.instruction}
        self._sent_at.update(dict.fromkeys((seen.tools, seen.order, seen.instruction), seen.time))
        found = {
            CacheLoss.NO_MARKS: family_of(model).caches_on_request and not marked,
            CacheLoss.TOOL_ORDER: seen.tools in known and seen.order not in known,
            CacheLoss.TOOLS_CHANGED: seen.tools not in known,
            CacheLoss.INSTRUCTION_CHANGED: seen.instruction not in known,
            CacheLoss.CONVERSATION_CHANGED: not continues,
        }
        self.reorders |= found[CacheLoss.TOOL_ORDER]
        self.instruction_varies |= found[CacheLoss.INSTRUCTION_CHANGED]
        return [loss for loss, happened in found.items() if happened]

    def note_treated(self, conversation: Conversation, before: Seen | None, now: float) -> None:
        """Only requests whose cache we keep can read what we have had written."""
        seen, since = seen_in(conversation, now), now - family_of(conversation.model).cache_seconds
        prefixes = (seen.tools, seen.tools + seen.instruction)
        warm = [self._treated_at.get(prefix, since) > since for prefix in prefixes]
        follows = before is not None and before.time > since and _continues(conversation, before)
        for part, hit in enumerate([*warm, follows and warm[-1]]):
            self._read[part] += (hit - self._read[part]) * _LEARNING_RATE
        self._treated_at.update(dict.fromkeys(prefixes, now))

    def is_shared(self, cache_key: str) -> bool:
        """A key is taken for one conversation's own until a second session has opened with it."""
        return not cache_key or self._sessions_by_key.get(hash(cache_key), 0) > 1

    @property
    def paying_marks(self) -> Marks:
        tools, instruction, conversation = (share > _PAYING_SHARE for share in self._read)
        return Marks(tools and self.instruction_varies, instruction, conversation)


def _continues(conversation: Conversation, before: Seen) -> bool:
    exacts = (stop.exact for stop in conversation.stops)
    return bool(conversation.stored) or before.exact in exacts


@dataclass
class ServerHabits:
    """Which of our edits the model's server takes, so that few sessions pay for a refusal."""

    counts_streams: bool = True
    crashes: int = 0  # on edited requests, in a row
    _strikes: float = 0
    _as_text_until: float = 0
    _unedited_until: float = 0

    def loads_tools(self, now: float) -> bool:
        return now >= self._as_text_until

    def takes_edits(self, now: float) -> bool:
        return now >= self._unedited_until

    @property
    def keeps_crashing(self) -> bool:
        """Some servers answer 500 to what they cannot take. An SDK tries that three times."""
        return self.crashes >= _STRIKES

    def accepted(self) -> None:
        """An edited first request. It counts for little, as a later one may still be refused."""
        self._strikes = max(self._strikes - _FORGIVEN_PER_SESSION, 0)

    def cannot_load(self, now: float) -> None:
        self._as_text_until = now + _PAUSE_SECONDS

    def refused(self, now: float, *, native: bool) -> None:
        """A gateway may serve a model's name without its way to load tools, so text comes next."""
        self._strikes += 1
        if self._strikes >= _STRIKES:
            self._strikes = 0
            self._as_text_until = now + _PAUSE_SECONDS * (1 if native else 2)
            self._unedited_until = 0 if native else now + _PAUSE_SECONDS


@dataclass
class Endings:
    """Which tools end a run, where every reply must call one: those whose result never comes."""

    _waiting: deque[tuple[float, str]] = field(default_factory=lambda: deque(maxlen=1024))
    _called: Counter[str] = field(default_factory=Counter)
    _followed: Counter[str] = field(default_factory=Counter)

    def note_calls(self, calls: Sequence[ToolCall], tools: Toolset, now: float) -> None:
        self._waiting.extend((now, call.name) for call in calls if call.name in tools.functions)

    def note_results(self, calls: Sequence[ToolCall], tools: Toolset) -> None:
        self._followed.update(call.name for call in calls if call.name in tools.functions)

    def among(self, tools: Toolset, now: float) -> list[str] | None:
        """The tools that may end the run. None while any of them may."""
        while self._waiting and self._waiting[0][0] < now - _FOLLOW_UP_SECONDS:
            self._called[self._waiting.popleft()[1]] += 1
        names = list(tools.functions)
        ends = [
            place
            for place, name in enumerate(names)
            if self._called[name] >= max(_LEAST_ENDINGS, 4 * self._followed[name])
        ]
        if not ends:
            return [] if any(name.startswith(ENDING_TOOLS) for name in names) else None
        near = (n for at in ends for n in names[max(at - _NEIGHBOURS, 0) : at + _NEIGHBOURS + 1])
        return [*(names[at] for at in ends), *(name for name in near if not self._followed[name])]


@dataclass
class Habits:
    cache: CacheHabits = field(default_factory=CacheHabits)
    server: ServerHabits = field(default_factory=ServerHabits)
    endings: Endings = field(default_factory=Endings)
