"""The flags that several commands share."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from smart_router.providers.pricing import Price

AsJson = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]
CatalogFile = Annotated[
    Path, typer.Option("--catalog", metavar="FILE", help="The file that declares the tools.")
]
HistoryFiles = Annotated[
    list[str],
    typer.Option("--history", metavar="FILE...", help="Past sessions: files, folders or URLs."),
]
ScoreName = Annotated[
    str | None,
    typer.Option("--score", metavar="NAME", help="The logs' score that is a session's outcome."),
]
Namespace = Annotated[
    str | None,
    typer.Option("--namespace", "-n", help="The app's namespace. Default: your kubeconfig's."),
]
AppTarget = Annotated[
    str | None,
    typer.Option("--app", metavar="MODULE:NAME", help="The ADK agent, App or Runner to import."),
]
OptionalCatalog = Annotated[
    Path | None,
    typer.Option(
        "--catalog", metavar="FILE", help="A file of tool declarations, in place of --app."
    ),
]
MenuTools = Annotated[
    int | None,
    typer.Option(
        "--menu-tools",
        min=1,
        metavar="N",
        help="The menu size to assume. Default: a quarter of the tools, and at least 10.",
    ),
]
PricingFile = Annotated[
    Path | None,
    typer.Option("--pricing", metavar="FILE", help="Your own prices, in YAML or JSON."),
]
SessionsPerDay = Annotated[
    int | None,
    typer.Option(
        "--sessions-per-day", min=1, metavar="N", help="Your traffic, for the saving per month."
    ),
]


def read_pricing(path: Path | None) -> dict[str, "Price"]:
    """The overrides that `--pricing` names. Without the flag there are none."""
    from smart_router_operator.api.pricing_file import read_overrides

    return read_overrides(path) if path else {}
