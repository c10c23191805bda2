"""`smart-router sessions`"""

from collections.abc import Iterator, Sequence
from textwrap import shorten
from typing import TYPE_CHECKING, Annotated

import typer

from smart_router.errors import InputError
from smart_router_operator.cli.options import (
    AsJson,
    Days,
    Namespace,
    OptionalHistory,
    PricingFile,
    ScoreName,
    flag,
    read_pricing,
)
from smart_router_operator.printing import (
    counted,
    print_json,
    print_table,
    print_text,
    print_wrapped,
)

if TYPE_CHECKING:
    from smart_router_operator.report.stories import Story, Summary
    from smart_router_operator.watchdog.observations import Observation


def command(
    session: Annotated[
        str | None, typer.Argument(metavar="ID", help="A session's id, or the start of one.")
    ] = None,
    history: OptionalHistory = None,
    app: Annotated[str | None, flag("NAME", "An app in the cluster.")] = None,
    missed: Annotated[
        bool, typer.Option("--missed", help="Only those that lacked a tool, or would have.")
    ] = False,
    failed: Annotated[
        bool, typer.Option("--failed", help="Only those that ended in an error, or were cut off.")
    ] = False,
    limit: Annotated[int, flag("N", "How many to show.", min=1)] = 20,
    pricing: PricingFile = None,
    score: ScoreName = None,
    days: Days = 7,
    namespace: Namespace = None,
    as_json: AsJson = False,
) -> None:
    """List recent sessions, or tell what happened in one, step by step.

    \b
    Examples:
      smart-router sessions --missed
      smart-router sessions 7f3a --app support
    """
    from smart_router_operator.report import source, stories
    from smart_router_operator.watchdog.observations import by_root

    found = source.choose(app, namespace, days, history or [], None, score)
    prices = (found.rollout.pricing if found.rollout else {}) | read_pricing(pricing)
    roots = sorted(by_root(found.sessions), key=lambda each: each.began)[::-1]
    chosen = [
        each
        for each in (_with_id(session, roots) if session else roots)
        if not (missed or failed)
        or (missed and stories.lacked_a_tool(each))
        or (failed and each.cut_short)
    ]
    if as_json:
        tell = stories.story_of if session else stories.summary_of
        print_json([tell(each, prices) for each in chosen[:limit]])
    elif session and chosen:
        for each in chosen[:limit]:
            for label, text in _told(stories.story_of(each, prices)):
                print_wrapped(text, f"{label:<12}")
    else:
        if chosen:
            _print_list([stories.summary_of(each, prices) for each in chosen[:limit]])
        print_text(f"{len(chosen):,} of {counted(len(roots), 'session')} matched.")
        if chosen:
            print_text(f"For one's story: smart-router sessions ID {found.flags}")


def _with_id(wanted: str, roots: Sequence["Observation"]) -> list["Observation"]:
    """Several, if several users have had that id."""
    ids = {each.sessions[0].root_id for each in roots}
    ids = ids & {wanted} or {each for each in ids if each.startswith(wanted)}
    if not ids:
        raise InputError(f"no session's id begins with {wanted!r}")
    if len(ids) > 1:
        raise InputError(f"{len(ids):,} ids begin with {wanted!r}, such as {min(ids)}; give more")
    return [each for each in roots if each.sessions[0].root_id in ids]


def _print_list(summaries: Sequence["Summary"]) -> None:
    from smart_router_operator.api.verdicts import usd

    rows = [
        (
            *(each.id, _when(each), each.arm, _about(each), each.turns, each.calls),
            usd(each.tokens.usd) if each.tokens else "",
        )
        for each in summaries
    ]
    print_table(
        ("session", "began (UTC)", "arm", "trouble or message", "turns", "calls", "cost"), rows, 4
    )


def _about(summary: "Summary") -> str:
    """An id is often a hash, so a session with no trouble is known by its first words."""
    return shorten(summary.trouble or (summary.opening and f'"{summary.opening}"'), 60)


def _when(summary: "Summary") -> str:
    return f"{summary.time:%Y-%m-%d %H:%M}" if summary.time else ""


def _told(story: "Story") -> Iterator[tuple[str, str]]:
    yield "Session", f"{story.id} {_when(story)}"
    if story.trouble:
        yield "Trouble", f"{story.trouble}."
    for agent in story.agents:
        if story.names_agents:
            yield "Agent", agent.agent
        yield "Arm", agent.why
        yield "Menu", f"{agent.offer} {', '.join(agent.menu or ())}"
        for number, turn in enumerate(agent.turns, start=1):
            yield f"Turn {number}", f'"{turn.user}"' if turn.user else "Its text was not recorded."
            for place, step in enumerate(turn.steps, start=1):
                yield f"  Step {place}", step.told(agent)
                if step.tokens:
                    yield "", str(step.tokens)
            if turn.tokens and not any(step.tokens for step in turn.steps):
                yield "  In all", str(turn.tokens)
            if turn.notes:
                yield "", turn.notes
    yield "Total", str(story.tokens or "No token counts were recorded.")
