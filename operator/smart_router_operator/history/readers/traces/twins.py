"""Joins the two spans that two instrumentors wrote for one model call.

Where a framework and its client library are both instrumented, their spans may stand side by side,
or even in different traces. Nothing links them but their time and their content.
"""

import re
from datetime import timedelta

from smart_router_operator.history.readers.calls.logged import LoggedCall
from smart_router_operator.history.readers.calls.usage import fullest

_MOST_APART = timedelta(seconds=2)  # between the starts of the two spans
_MOST_COMPARED = 100  # of the latest calls whose token counts are the same


def without_twins(calls: list[LoggedCall]) -> list[LoggedCall]:
    recent: dict[object, list[LoggedCall]] = {}
    dropped = set()
    for call in sorted((c for c in calls if c.billed and c.time), key=lambda c: c.time or 0):
        usage = call.usage
        gist = (usage.prompt, usage.output + usage.thoughts) if usage else _last_words(call)
        if not gist:
            continue
        alike = recent.setdefault(gist, [])
        del alike[:-_MOST_COMPARED]
        if twin := next((other for other in reversed(alike) if _are_twins(other, call)), None):
            alike.remove(twin)
            # The framework's span begins first, and is the one that knows the session.
            kept, other = (call, twin) if call.session and not twin.session else (twin, call)
            _complete(kept, other)
            dropped.add(other)
        else:
            alike.append(call)
    return [call for call in calls if call not in dropped]


def _last_words(call: LoggedCall) -> str | None:
    return next((said.user for said in call.messages() if said.user), None)


def _model(call: LoggedCall) -> str:
    """Without its provider and its date, which one of the two may leave out."""
    return re.sub(r".*/|[-@][\d-]{8,}$", "", (call.usage and call.usage.model) or "")


def _are_twins(first: LoggedCall, second: LoggedCall) -> bool:
    """A field that one of the two lacks is no difference."""
    if first.span == second.span or not (first.time and second.time):
        return False
    known = [
        (call.owner, call.session, _last_words(call), _model(call)) for call in (first, second)
    ]
    agree = all(one == other or not one or not other for one, other in zip(*known, strict=True))
    return agree and second.time - first.time <= _MOST_APART


def _complete(kept: LoggedCall, other: LoggedCall) -> None:
    if not kept.asked:
        kept.asked, kept.answered, kept.results = other.asked, other.answered, other.results
    kept.usage, kept.tools = fullest(kept.usage, other.usage), kept.tools or other.tools
    kept.instruction, kept.whole = kept.instruction or other.instruction, other.whole or kept.whole
    kept.prefix = kept.prefix or other.prefix
