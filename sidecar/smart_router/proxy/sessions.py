"""Which session and which agent a request belongs to. No I/O.

A conversation is known by its caller and by what has been said: each reply is noted under a key
that the next request will contain. Sessions in which every word was the same cannot be told apart,
and need not be, so each such request takes one of the sessions that are waiting.

A client may name its session. Otherwise the id is a keyed hash of its opening, which every replica
with the same secret works out alike. If this replica has met that opening before, a random nonce is
added, so that a thousand sessions that open with "hi" still split between the arms.
"""

import asyncio
import weakref
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

from cachetools import LRUCache, TTLCache

from smart_router.engine.conversation import Conversation, Progress, ToolCall, Toolset, digest_of
from smart_router.engine.dialogue import Dialogue, Identity
from smart_router.engine.tags import NO_NONCE, Tag, new_nonce, untag
from smart_router.session.instruction import faint_digest
from smart_router.session.key import keyed_hash

# A session takes a few kilobytes. One that was forgotten is met as on another replica.
_MOST_REMEMBERED = 5000
_MOST_OPENINGS = 20_000
_MOST_ALIKE = 256
_RETRY_SECONDS = 120  # longer than the SDKs wait before they try again
# More agents than this with the same tools means that instructions vary, as with a user's name.
_MOST_AGENTS_WITH_THE_SAME_TOOLS = 8
_SHARED = ""  # in place of a stop's key: more than one session has opened in this way


class Caller(NamedTuple):
    """As the request gives them. Only keyed hashes of the first two are kept."""

    credential: str
    user: str
    session: str = ""
    agent: str = ""
    root: str | None = None  # the session that a sub-agent's session serves


class Place(NamedTuple):
    """What a request does not show when the provider holds the conversation."""

    progress: Progress = Progress()
    opens: bool = False  # as in `Conversation`
    unrouted: bool = False  # no agent in it has had a tool to prune yet
    calls: tuple[ToolCall, ...] = ()  # that the agent got in the last reply


@dataclass(eq=False)
class Thread:
    """One agent's part in one session."""

    dialogue: Dialogue
    tools: frozenset[str]
    deciding: asyncio.Lock = field(default_factory=asyncio.Lock)
    # For a request that follows another replica's reply:
    place: Place = field(default_factory=Place)
    replies: int = 0


@dataclass(eq=False)
class ProxiedSession:
    identity: Identity  # with no agent
    caller: str
    named: bool = False
    first_reply: str = ""  # tells apart, in history, the unnamed sessions that have one id
    # It was first met in mid-conversation, and nothing tells what it was sent before.
    doubtful: bool = False
    instruction: str = ""  # the digest of its latest
    threads: dict[str, Thread] = field(default_factory=dict)

    def thread_of(self, agent: str, tools: frozenset[str], *, continuing: bool) -> Thread | None:
        """An agent whose instruction or tools change a little is still the same agent."""
        if agent in self.threads or not continuing:
            return self.threads.get(agent)
        alike = (t for t in self.threads.values() if len(t.tools & tools) > len(t.tools ^ tools))
        return next(alike, None)


class SessionBook:
    def __init__(self, secret: str) -> None:
        self._keyed = partial(keyed_hash, secret)
        self._waiting: LRUCache[str, list[ProxiedSession]] = LRUCache(_MOST_REMEMBERED, len)
        self._taken: LRUCache[str, weakref.ref[ProxiedSession]] = LRUCache(_MOST_REMEMBERED)
        self._unanswered: TTLCache[str, list[ProxiedSession]] = TTLCache(
            _MOST_REMEMBERED, _RETRY_SECONDS, getsizeof=len
        )
        self._by_name: LRUCache[str, ProxiedSession] = LRUCache(_MOST_REMEMBERED)
        self._first = weakref.WeakValueDictionary[str, ProxiedSession]()  # by its opening
        # These two outlast the sessions, and a change of credential. They hold only hashes.
        self._met_at: LRUCache[str, str] = LRUCache(_MOST_OPENINGS)  # a stop, by the opening
        self._openings: LRUCache[str, str] = LRUCache(_MOST_OPENINGS)  # the first, by the name
        self._agents: LRUCache[str, set[str]] = LRUCache(_MOST_ALIKE)
        self._tool_names: weakref.WeakKeyDictionary[Toolset, str] = weakref.WeakKeyDictionary()
        self._places: LRUCache[str, Place] = LRUCache(_MOST_REMEMBERED)  # by a stored reply

    def agent_of(self, conversation: Conversation) -> str:
        """The name of an agent that sends none. It has no key, since a router must outlast one."""
        tools, instruction = conversation.tools, faint_digest(conversation.instruction)
        if tools not in self._tool_names:
            self._tool_names[tools] = digest_of(*sorted(tools.prunable))[:6]
        names = self._tool_names[tools]
        met = self._agents.setdefault(names, set())
        if len(met) < _MOST_AGENTS_WITH_THE_SAME_TOOLS:
            met.add(instruction)
        return f"agent-{names}{instruction if instruction in met else faint_digest('')}"

    def find(self, caller: Caller, said: Conversation, *, claim: bool = True) -> ProxiedSession:
        """A request that only counts or compacts a conversation must not `claim` its session."""
        who, name = self._keyed(caller.credential, caller.user), caller.session
        opening = said.stops[0].key
        session: ProxiedSession | None
        if said.stored:
            resumed = self._take(who + said.stored, said, claim=claim)
            session = resumed or self._by_name.get(who + name) or self._stored(caller, who, said)
        elif name:
            session = self._by_name.get(f"{who}{name}\n{opening}")
            # The client may have cut or summarised the conversation's start.
            latest = self._by_name.get(who + name) if len(said.stops) > 1 else None
            session = session or latest or self._named(caller, who, said, claim=claim)
        else:
            session = self._continued(who, said, claim=claim)
            session = session or self._unnamed(caller, who, said, claim=claim)
        if claim:
            session.instruction = said.instruction_digest
        if claim and name:
            self._by_name[who + name] = self._by_name[f"{who}{name}\n{opening}"] = session
        return session

    def expect(
        self, session: ProxiedSession, said: Conversation, gists: Sequence[str], ids: Sequence[str]
    ) -> None:
        """The session's next request will hold a reply with one of these gists, or these ids."""
        keys = [] if session.named else [said.stops[-1].key + gist for gist in gists]
        if keys and not session.first_reply:
            session.first_reply = self._keyed(keys[0])
        for each in [*ids, *keys]:
            self._wait(session, session.caller + each)

    def expect_again(self, session: ProxiedSession, said: Conversation) -> None:
        """The request got no reply, so the client may well repeat it."""
        if keys := [said.stored] if said.stored else _reply_keys(said):
            self._wait(session, session.caller + keys[-1])
        elif not session.named:
            key = session.caller + said.instruction_digest + said.stops[0].key
            self._unanswered[key] = [*self._unanswered.get(key, [])[-_MOST_ALIKE:], session]

    def note_place(self, session: ProxiedSession, ids: Sequence[str], place: Place) -> None:
        self._places.update({session.caller + each: place for each in ids})

    def place_of(self, session: ProxiedSession, said: Conversation) -> Place | None:
        return self._places.get(session.caller + said.stored)

    def _wait(self, session: ProxiedSession, key: str) -> None:
        self._waiting[key] = [*self._waiting.get(key, [])[-_MOST_ALIKE:], session]

    def _take(self, key: str, said: Conversation, *, claim: bool) -> ProxiedSession | None:
        tag, waiting = _tag_in(said), self._waiting.get(key, [])
        earlier = self._taken[key]() if key in self._taken else None  # a retry, or a rewind
        alike = [s for s in (earlier, *waiting) if s and (not tag or tag.nonce == s.identity.nonce)]
        alike.sort(key=lambda session: session.instruction == said.instruction_digest)
        if alike and claim:
            self._taken[key] = weakref.ref(alike[-1])
            self._waiting.pop(key, None)
            if others := [session for session in waiting if session is not alike[-1]]:
                self._waiting[key] = others
        return alike[-1] if alike else None

    def _continued(self, who: str, said: Conversation, *, claim: bool) -> ProxiedSession | None:
        # The last stop has a reply too if the model is to go on from it.
        for key in reversed([stop.key + stop.reply for stop in said.stops if stop.reply]):
            if session := self._take(who + key, said, claim=claim):
                return session
        if len(said.stops) > 1:
            return None
        unanswered = self._unanswered.get(who + said.instruction_digest + said.stops[0].key)
        return unanswered.pop() if unanswered and claim else None

    def _birth(self, caller: Caller) -> str:
        """Two users may each have a session with one name."""
        return self._keyed(caller.user) if caller.user else ""

    def _stored(self, caller: Caller, who: str, said: Conversation) -> ProxiedSession:
        """It may be new if it has a name, or goes on from an agent with nothing to prune."""
        name = caller.session
        doubtful = not (said.appends or self._places.get(who + said.stored, Place()).unrouted)
        birth = self._birth(caller) if name else ""
        identity = Identity(name or self._keyed(said.stored), birth=birth, root=caller.root)
        return ProxiedSession(identity, who, named=bool(name), doubtful=doubtful)

    def _named(
        self, caller: Caller, who: str, said: Conversation, *, claim: bool
    ) -> ProxiedSession:
        name, opening, keys = caller.session, said.stops[0].key, _reply_keys(said)
        owned = self._keyed(caller.user, name)
        identity = Identity(name, birth=self._birth(caller), root=caller.root)
        if self._openings.get(owned, opening) != opening and not keys:
            # A second conversation needs a menu of its own, in the same arm.
            root = caller.root or name
            identity = identity._replace(session=f"{name}/{self._keyed(opening)}", root=root)
        # Examples in the prompt look like an earlier turn, but the same in every session.
        untagged = keys[:1] if _tag_in(said) is None else []
        doubtful = any(self._met_at.get(key, owned) != owned for key in untagged)
        if claim:
            self._openings.setdefault(owned, opening)
            self._met_at.update(dict.fromkeys(untagged, owned))
        return ProxiedSession(identity, who, named=True, doubtful=doubtful)

    def _unnamed(
        self, caller: Caller, who: str, said: Conversation, *, claim: bool
    ) -> ProxiedSession:
        opening, tag, keys = (
            self._keyed(caller.user, said.stops[0].key),
            _tag_in(said),
            _reply_keys(said),
        )
        # If only one session has opened in this way, a request that goes on from there is its own.
        met_at = self._met_at.get(opening)
        is_only = met_at is None or any(stop.key == met_at for stop in said.stops[:-1])
        nonce = tag.nonce if tag else NO_NONCE if is_only else new_nonce()
        if met_at and is_only and nonce == NO_NONCE and (known := self._first.get(who + opening)):
            return known  # the client has rewritten a reply before sending it back
        if claim:
            alone = is_only and nonce == NO_NONCE
            self._met_at[opening] = (met_at or said.stops[-1].key) if alone else _SHARED
        identity = Identity(opening if nonce == NO_NONCE else f"{opening}-{nonce}", nonce=nonce)
        doubtful = bool(keys) and not (is_only or tag)
        first_reply = self._keyed(keys[0]) if keys else ""
        session = ProxiedSession(identity, who, first_reply=first_reply, doubtful=doubtful)
        if claim and nonce == NO_NONCE:
            self._first[who + opening] = session
        return session


def _reply_keys(said: Conversation) -> list[str]:
    return [stop.key + stop.reply for stop in said.stops[:-1]]


def _tag_in(said: Conversation) -> Tag | None:
    """Any of them, since a session that has left routing no longer tags its calls."""
    return next(filter(None, (untag(c.id)[1] for stop in said.stops for c in stop.calls)), None)
