from typing import TYPE_CHECKING

from smart_router_operator.cli.options import (
    AppTarget,
    AsJson,
    HistoryFiles,
    MenuTools,
    OptionalCatalog,
)
from smart_router_operator.printing import print_json, print_wrapped

if TYPE_CHECKING:
    from smart_router_operator.qualify.readiness import Readiness


def command(
    history: HistoryFiles,
    catalog: OptionalCatalog = None,
    app: AppTarget = None,
    menu_tools: MenuTools = None,
    as_json: AsJson = False,
) -> None:
    """Check whether a history is enough to train a router.

    \b
    Examples:
      smart-router readiness --catalog tools.json --history history.jsonl
      smart-router readiness --catalog tools.json --history bq://project.dataset.agent_events
    """
    from smart_router_operator.history.readers import read_history
    from smart_router_operator.qualify.inputs import all_tools, declared_agents
    from smart_router_operator.qualify.readiness import assess

    result = assess(all_tools(declared_agents(app, catalog)), read_history(history), menu_tools)
    if as_json:
        print_json(result)
        return
    for label, figure in _figures(result).items():
        print_wrapped(figure, f"{label:<19}")
    print()
    for warning in result.warnings:
        print_wrapped(warning, "warning: ", style="yellow")
    if result.ready:
        print_wrapped(
            "READY. This history can train a router. `smart-router evaluate` estimates its saving.",
            style="bold green",
        )
    else:
        print_wrapped(f"NOT READY. {' '.join(result.problems)}", style="bold red")


def _figures(result: "Readiness") -> dict[str, str]:
    openings, coverage = result.openings, result.coverage
    figures = {
        "Openings": f"{openings.with_text:,} of {openings.sessions:,} sessions have text",
        "Coverage": f"{coverage.sessions:,} of those call a tool; {coverage.tools_called:,} of "
        f"{coverage.tools:,} tools are called, "
        f"{coverage.tools_well_covered:,} of them in 5 sessions or more",
        "Tools per session": "no data",
        "A fixed list": "no data",
    }
    if (breadth := result.tools_per_session) and (fixed := result.most_called):
        figures["Tools per session"] = (
            f"median {breadth.median}, most {breadth.most}; "
            f"{breadth.fits_menu:.1%} of sessions fit a menu of {breadth.menu}"
        )
        figures["A fixed list"] = (
            f"the {breadth.menu} most-called tools would be enough for {fixed.complete:.1%} of "
            f"sessions; to be enough for {fixed.target:.0%}, it needs {fixed.tools_for_target:,} "
            f"of the {coverage.tools:,} tools"
        )
    return figures
