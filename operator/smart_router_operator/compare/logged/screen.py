"""What `compare --history` says and asks."""

import asyncio
import sys
from collections.abc import Iterable

import typer

from smart_router.client.advisor import Advisor
from smart_router.client.link import Link
from smart_router.client.notices import Notices
from smart_router.errors import InputError
from smart_router.providers.pricing import Pricing
from smart_router_operator import printing
from smart_router_operator.api.verdicts import usd
from smart_router_operator.compare.logged.journal import Journal
from smart_router_operator.compare.logged.run import LoggedComparison, comparison, rehearse
from smart_router_operator.compare.logged.steps import Draw, LoggedStep, draw
from smart_router_operator.history.readers import Exchange
from smart_router_operator.rehearsal.lines import rehearsal_lines
from smart_router_operator.rehearsal.summary import is_erratic
from smart_router_operator.trial.sidecar import running, without_own_settings

_MOST_LISTED = 20


def compare_logged(
    exchanges: Iterable[Exchange],
    upstream: str,
    flags: list[str],
    pricing: Pricing,
    most_steps: int,
    *,
    agreed: bool,
) -> LoggedComparison:
    """`flags` are the sidecar's."""
    _say("Playing the log through the router")
    with running(["--mode=shadow", *flags], without_own_settings()) as sidecar:
        advisor = Advisor(Link(sidecar.url, notices := Notices()), notices)
        try:
            drawn = asyncio.run(draw(exchanges, advisor, pricing, most_steps))
            _say_what_was_drawn(drawn)
            steps = {step.key: step for step in drawn.steps}
            journal = Journal(upstream, list(steps))
            left = [step for key, step in steps.items() if key not in journal.done]
            if journal.done:
                _say(f"An earlier run has done {len(journal.done):,} of them.")
            _ask(left, pricing, agreed=agreed)
            with printing.progress() as progress:

                def show(done: float) -> None:
                    progress(f"Rehearsing: {done * 10 // 1 / 10:.0%} done", done)

                show(len(journal.done) / len(steps))
                asyncio.run(rehearse(steps, advisor, upstream, journal, show))
        finally:
            if flushing := advisor.link.stop():
                flushing.result()
    journal.discard()
    return comparison(steps, journal, pricing)


def _say(text: str) -> None:
    printing.print_text(text, stderr=True)


def _say_what_was_drawn(drawn: Draw) -> None:
    for reason, count in drawn.left_out.most_common():
        _say(f"Left out {count:,} steps that {reason}.")
    if not drawn.steps:
        none_read = "" if drawn.left_out else ": it holds no whole requests or messages"
        raise InputError(f"the log has no step to rehearse{none_read}")
    _say(f"Drew {len(drawn.steps):,} of {drawn.eligible:,} steps.")


def _ask(steps: list[LoggedStep], pricing: Pricing, *, agreed: bool) -> None:
    if not steps:
        return
    cost = usd(sum(step.likely_usd(pricing) for step in steps))
    models = printing.some(sorted({step.exchange.model for step in steps}))
    _say(
        f"To rehearse {printing.counted(len(steps), 'step')} on {models} will cost about {cost}, "
        "and more if the model thinks at length. No tool will run. "
        "If it is stopped, the same command goes on from there."
    )
    if agreed:
        return
    if not sys.stdin.isatty():
        raise InputError("nothing was sent; add --yes to agree to that cost")
    if not typer.confirm("Go on?", err=True):
        raise InputError("nothing was sent")


def print_comparison(result: LoggedComparison) -> None:
    for label, text in rehearsal_lines(result):
        printing.print_wrapped(text, f"{label:<14}")
    if result.changed:
        print("\nSteps that changed only when routed:")
    for step in result.changed[:_MOST_LISTED]:
        logged, routed = (", ".join(names) or "no call" for names in (step.logged, step.routed))
        became = "got other arguments" if {*step.logged} == {*step.routed} else f"became {routed}"
        printing.print_wrapped(f"{step.session}, step {step.step}: {logged} {became}", "  ")
    if (more := len(result.changed) - _MOST_LISTED) > 0:
        print(f"  and {more:,} more, which --json lists")
    print()
    if result.harm:
        printing.print_wrapped("Routing does harm beyond the model's own noise.", style="red")
    elif result.cleared:
        printing.print_wrapped("No harm was seen beyond the model's own noise.", style="green")
    else:
        advice = "Rehearse more, with a higher --steps or a longer log."
        if any(map(is_erratic, result.models)):
            advice = "Check that the model and the tools are those that made the log."
        printing.print_wrapped(f"This does not show that routing is safe. {advice}", style="yellow")
