"""Rehearses the steps that were drawn, and says what came of them."""

import asyncio
from collections import defaultdict
from collections.abc import Callable, Mapping
from functools import partial

from smart_router.client.advisor import Advisor
from smart_router.errors import InputError
from smart_router.protocol import Label, Rehearsal, Session, Wire
from smart_router.providers.pricing import Pricing
from smart_router.rehearsal.rehearser import asking
from smart_router.rehearsal.scene import Playing
from smart_router_operator.api.rehearsals import RehearsalSummary
from smart_router_operator.compare.logged.journal import Journal, Rehearsed
from smart_router_operator.compare.logged.steps import LoggedStep
from smart_router_operator.compare.logged.upstream import Upstream
from smart_router_operator.rehearsal.summary import agreed, all_cleared, summarise

_AT_ONCE = 4
_MOST_UNANSWERED_AT_FIRST = 8


class ChangedStep(Wire):
    """The unchanged take did as the log did, and the routed one did not."""

    session: str
    step: int
    logged: list[str]
    routed: list[str]  # the same tools, if only their arguments changed


class LoggedComparison(RehearsalSummary):
    cleared: bool  # there is no harm, and there were enough steps to see it
    changed: list[ChangedStep] = []


async def rehearse(
    steps: Mapping[str, LoggedStep],
    advisor: Advisor,
    url: str,
    journal: Journal,
    progress: Callable[[float], None],
) -> None:
    """Adds the steps that the journal lacks. They are given by their keys."""
    upstream, waiting = Upstream(url), [key for key in steps if key not in journal.done][::-1]

    async def work() -> None:
        while waiting and not _is_hopeless(journal):
            step = steps[key := waiting.pop()]
            send = partial(upstream.send, step)
            playing = Playing(step.scene, step.real, asking(advisor, step.scene), send)
            await playing.play()
            rehearsal = playing.record(key, step.weight)
            journal.add(Rehearsed(rehearsal=rehearsal, routed_tools=playing.routed_tools))
            progress(len(journal.done) / len(steps))

    try:
        async with asyncio.TaskGroup() as group:
            for _ in range(_AT_ONCE):
                group.create_task(work())
    except ExceptionGroup as failures:
        raise failures.exceptions[0] from None
    finally:
        await upstream.close()
    if not _has_an_answer(journal):
        journal.discard()
        why = upstream.latest_refusal or "its replies are not in the log's API"
        raise InputError(f"--upstream gave no whole answer to {len(journal.done)} steps: {why}")


def _has_an_answer(journal: Journal) -> bool:
    return any(each.rehearsal.routed.label for each in journal.done.values())


def _is_hopeless(journal: Journal) -> bool:
    return len(journal.done) >= _MOST_UNANSWERED_AT_FIRST and not _has_an_answer(journal)


def comparison(
    steps: Mapping[str, LoggedStep], journal: Journal, pricing: Pricing
) -> LoggedComparison:
    by_session: dict[str, list[Rehearsal]] = defaultdict(list)
    changed = []
    for key, step in steps.items():
        entry, session = journal.done[key], step.exchange.session
        by_session[session].append(entry.rehearsal)
        if _has_changed(entry.rehearsal):
            logged = [call.name for call in step.exchange.calls]
            changed.append(
                ChangedStep(
                    session=session, step=step.number, logged=logged, routed=entry.routed_tools
                )
            )
    sessions = [Session(id=name, turns=[], rehearsals=own) for name, own in by_session.items()]
    summary = summarise(sessions, pricing, looks_again=False)
    assert summary
    return LoggedComparison(**dict(summary), cleared=all_cleared(summary), changed=changed)


def _has_changed(rehearsal: Rehearsal) -> bool:
    routed, unchanged = rehearsal.routed, rehearsal.unchanged
    garbled = routed.same_arguments is False and bool(unchanged.same_arguments)
    return agreed(unchanged) and (routed.label in (Label.OTHER, Label.NO_CALL) or garbled)
