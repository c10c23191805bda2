import textwrap
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from smart_router_operator.cli.options import AsJson, flag
from smart_router_operator.printing import console, print_json, print_table, print_text

if TYPE_CHECKING:
    from smart_router_operator.demo.chapters import Chapter, ChapterFigures

_SIMULATED = (
    "The model and the bill are simulated: a scripted server stands in for Gemini and its cache, "
    "and the customers' messages are model-written. A real model may have other habits than the "
    "script. The ADK agent, the plugin, the sidecar, the trainer and the watchdog are real."
)
_NOTICE = "In this demo a script stands in for the model, so even the measured bill is simulated."
_REPORTED = "shift"  # the last chapter in which the first router is at work
_OPENING = "A support agent with 101 tools goes through Smart Router's whole loop."
_TITLES = {
    "rehearsal": "Rehearse topUp: lean on a model that never asks for a tool. No session is routed",
    "shadow": "With a model that does ask, and topUp: append, shadow goes on recording",
    "train": "Train a router on what was recorded",
    "active": "Set mode: active, the one manual step. Half the sessions keep the full list",
    "shift": "The traffic shifts: a strike and a recall call for tools that nobody needed before",
    "harm": "The model is swapped for one that ignores the tools that it is handed",
    "retrain": "A successor trains on the traffic so far",
    "recovered": "The successor's menus have the new tools, so even this model copes",
}
_COLUMNS = {"routed": "routed", "holdout": "full list"}
_ROWS: dict[str, Callable[["ChapterFigures"], str]] = {
    "sessions with every tool they needed": lambda arm: f"{arm.complete} of {arm.sessions}",
    "calls to a tool that was handed over": lambda arm: f"{arm.dispatched}",
    "  after asking find_tools for it": lambda arm: f"{arm.asked}",
    "tool declarations per request": lambda arm: f"{arm.declarations_per_request:.0f}",
    "input tokens per session": lambda arm: f"{arm.input_tokens_per_session:,.0f}",
    "  of which cached": lambda arm: f"{arm.cached_share:.0%}",
    "simulated bill per 1,000 sessions": lambda arm: f"${arm.dollars_per_thousand_sessions:.2f}",
}
_INDENT = "   "
_WIDTH = 96


def command(
    out: Annotated[Path, flag("DIR", "The folder for the report and its history.")] = Path(
        "smart-router-demo"
    ),
    as_json: AsJson = False,
) -> None:
    """Run the whole loop on this machine, with a simulated model.

    A rehearsal catches a model that cannot cope. The demo then records a support agent with 101
    tools, trains a router and routes its traffic. The watchdog withdraws a router that does harm,
    and a new one takes over. It needs no cluster and no API key. The first run downloads the
    embedding model (23 MB).

    \b
    Example:
      smart-router demo
    """
    from smart_router.signals import exiting_on_sigterm
    from smart_router_operator.demo.stage import staged
    from smart_router_operator.demo.story import Story
    from smart_router_operator.report.folder import write_report
    from smart_router_operator.store.transfer import check_replaceable, pull

    check_replaceable(out)
    if not as_json:
        _say(f"{_OPENING} {_SIMULATED}", indent="")
    spinner = console(stderr=True).status("", refresh_per_second=5)  # on a terminal only
    with exiting_on_sigterm(), staged() as stage:
        story = Story(stage, spinner.update)
        told = story.chapters()

        def next_chapter() -> "Chapter | None":
            with spinner:
                chapter = next(told, None)
                if chapter and chapter.step == _REPORTED:
                    pull(story.rollout, stage.store, out, days=1)
                return chapter

        chapters = iter(next_chapter, None)
        if as_json:
            print_json({"simulated": _SIMULATED, "chapters": list(chapters)})
        else:
            narrate(chapters)
    write_report(out, notice=_NOTICE)
    if not as_json:
        print_text(f"\nThe report, as it stood after the traffic shifted: {out}/report.html")
        print_text("Next, your own agent: smart-router try openai -- python agent.py")


def narrate(chapters: Iterator["Chapter"]) -> None:
    told = {}
    for number, (step, title) in enumerate(_TITLES.items(), start=1):
        print()
        _say(title, indent=f"{number}. ", style="bold")
        told[step] = next(chapters)  # after its title, since it takes a while
        _print_chapter(told[step])
    routed, control = (told["active"].arms[arm].dollars_per_thousand_sessions for arm in _COLUMNS)
    shifted = told["shift"].arms["routed"]
    harmed = sum(arm.sessions for arm in told["harm"].arms.values())
    print()
    _say(
        f"Routing cut the simulated bill by {1 - routed / control:.0%}. When the traffic shifted, "
        f"{shifted.complete} of {shifted.sessions} routed sessions still had every tool. When the "
        f"model stopped coping, the router was withdrawn within {harmed} sessions and replaced, "
        "with no manual step.",
        indent="",
    )


def _print_rehearsal(chapter: "Chapter") -> None:
    from smart_router_operator.rehearsal.lines import rehearsal_lines

    for label, text in rehearsal_lines(chapter.watchdog.rehearsal if chapter.watchdog else None):
        if label != "Harm":  # the watchdog's message has it
            _say(text, indent=f"{_INDENT}{label:<14}")


def _print_chapter(chapter: "Chapter") -> None:
    if chapter.attempts:
        for name, result in chapter.attempts.items():
            fate = "is Live" if name == chapter.live else "is rejected, so more traffic is recorded"
            _say(f"{name} {fate}. {result.message}")
        _say("That estimate is simulated, and is rough with so few sessions.")
    elif chapter.step == "rehearsal":
        _print_rehearsal(chapter)
    elif chapter.step == "shadow":
        (arm,) = chapter.arms.values()
        _say(
            f"The first generation, {chapter.live}, only observes. {arm.sessions} sessions sent "
            f"an average of {arm.declarations_per_request:.0f} tool declarations with each request."
        )
    else:
        arms = [chapter.arms[arm] for arm in _COLUMNS]
        rows = [[_INDENT + label, *map(show, arms)] for label, show in _ROWS.items()]
        print_table(["", *_COLUMNS.values()], rows)
    if example := chapter.example:
        ending = f"called {', '.join(example.called)}"
        if example.dispatched:
            ending += f". It was handed {' and '.join(example.dispatched)} on the way"
        if example.missed:
            ending = f"later needed {example.missed}, which was not among them"
        _say(f'Example: "{example.opening}" got {example.declarations} tools and {ending}.')
    if verdict := chapter.watchdog:
        style = "red" if verdict.withdraw else "green"
        _say(f"Watchdog: {verdict.verdict}. {verdict.message}", style=style)
        if verdict.withdraw:
            _say(f"{verdict.generation} is withdrawn, and every session has the full list again.")


def _say(text: str, indent: str = _INDENT, style: str | None = None) -> None:
    out = console()
    lines = textwrap.wrap(
        text,
        min(out.width, _WIDTH),
        initial_indent=indent,
        subsequent_indent=" " * len(indent),
        break_on_hyphens=False,
    )
    out.print("\n".join(lines), style=style)
