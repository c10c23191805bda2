"""Finds which logged calls belong to one conversation.

A session's id settles it. Without one, a call continues the call whose messages it begins with.
Many conversations open with the same words, so each call is continued at most once: by the call
that repeats its reply, if there is one.
"""

import math
from bisect import bisect_right, insort
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from smart_router_operator.history.readers.calls.logged import LoggedCall, Said
from smart_router_operator.history.readers.notes import Notes

Calls = list[LoggedCall]


def conversations(calls: Iterable[LoggedCall], notes: Notes) -> list[Calls]:
    """In the order that they first appear, each with its calls in the order that they ran."""
    grouped: dict[object, Calls] = {}
    for call in calls:
        name = call.session or call.group
        key = (call.owner, bool(call.session), name) if name else call
        grouped.setdefault(key, []).append(call)
    notes.add(
        "{} ids are on several rows whose messages do not continue each other. The rows of each id "
        "were read as one session. If they are separate conversations, give each its own id.",
        sum(map(_may_reuse_an_id, grouped.values())),
    )
    groups = [_without_side_calls(_in_order(group), notes) for group in grouped.values()]
    unnamed = [group for group in groups if not group[0].session]
    _join_by_reply_id(unnamed)
    unnamed = [group for group in unnamed if group]
    _join_by_messages(unnamed)
    left = sum(map(bool, unnamed))
    if left < len(unnamed):
        notes.add(
            f"{{}} logged requests or traces have no session id. They make {left:,} conversations, "
            "going by the messages that each repeats.",
            len(unnamed),
        )
    return [_in_order(group) for group in groups if group]


def _may_reuse_an_id(calls: Calls) -> bool:
    """Whether rows share an id although the longest does not begin with all the others."""
    if len(calls) == 1 or not calls[0].by_row_id:
        return False
    repeated = {None, *max(calls, key=lambda call: call.depth).messages()}
    return any(call.asked not in repeated for call in calls)


def _seconds(call: LoggedCall) -> float:
    return call.time.timestamp() if call.time else math.inf


def _first_message(call: LoggedCall) -> Said | None:
    return [*call.messages()][-1] if call.asked else None


def _in_order(calls: Calls) -> Calls:
    """Where times do not tell, a longer request is the later, if all repeat the same opening."""
    has_ties = len(set(map(_seconds, calls))) < len(calls)
    if has_ties and len(set(map(_first_message, calls))) == 1:
        calls.sort(key=lambda call: call.depth)
    calls.sort(key=_seconds)
    return calls


def _without_side_calls(calls: Calls, notes: Notes) -> Calls:
    """A guardrail or a title generator runs beside the agent, and its prompt is not the user's."""
    if all(call.tools for call in calls):
        return calls
    openings = {_first_message(call) for call in calls if call.tools}
    agents = {call.agent for call in calls if call.tools}
    kept = [
        call
        for call in calls
        if call.tools
        or not (call.billed and call.asked and call.agent in agents)
        or (call.answered or call.asked).has_called
        or _first_message(call) in openings
    ]
    notes.add(
        "Left out {} model calls that had no tools and ran beside a conversation that had some.",
        len(calls) - len(kept),
    )
    return kept


def _join_by_reply_id(groups: Sequence[Calls]) -> None:
    """With the Responses API, a request may name the reply before it and repeat nothing."""
    holders = {call.reply_id: group for group in groups for call in group if call.reply_id}
    for group in groups:
        earlier = holders.get(group[0].continues) if group else None
        if earlier and earlier is not group:
            holders |= {call.reply_id: earlier for call in group if call.reply_id}
            earlier += group
            group.clear()


@dataclass(slots=True, eq=False)
class _End:
    """Where a conversation has got to."""

    last: LoggedCall
    calls: Calls
    continued: bool = False


class _OpenEnds:
    def __init__(self) -> None:
        self._ends: dict[tuple[str, str, Said | None], list[_End]] = {}

    def add(self, end: _End) -> None:
        last = end.last
        failed = last.asked if last.failed or last.hidden else None
        for kind, said in (("asked", last.asked), ("answered", last.answered), ("failed", failed)):
            if said:
                insort(self._ends.setdefault((last.owner, kind, said), []), end, key=_ended)

    def take(self, call: LoggedCall) -> _End | None:
        """The end with the longest start of the call's messages; of several, the latest."""
        for said in call.messages():
            # The very same request is a new conversation, unless the first got the agent no reply.
            for kind in ("failed" if said is call.asked else "asked", "answered"):
                ends = self._ends.get((call.owner, kind, said), [])
                for place in reversed(range(bisect_right(ends, _seconds(call), key=_ended))):
                    if not (found := ends.pop(place)).continued:
                        found.continued = True
                        return found
        return None


def _ended(end: _End) -> float:
    return end.last.time.timestamp() if end.last.time else 0


def _join_by_messages(groups: Sequence[Calls]) -> None:
    """Moves each group's calls into the group that it continues."""
    ends = _OpenEnds()
    joined: dict[tuple[str, Said | None], Calls] = {}
    for group in sorted(groups, key=lambda group: (group[0].depth, _seconds(group[0]))):
        first, last = group[0], max(reversed(group), key=lambda call: call.depth)
        end = ends.take(first)
        # If a request was sent twice, its first copy has taken the end that both continue.
        earlier = end.calls if end else joined.get((first.owner, first.asked))
        if earlier:
            earlier += group
            group.clear()
            if first.asked and (first.billed or first.asked.user is not None):
                joined[first.owner, first.asked] = earlier
        ends.add(_End(last, earlier or group))
