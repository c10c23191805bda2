"""The flags that several commands share."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from smart_router.errors import InputError, first_problem

if TYPE_CHECKING:
    from smart_router.providers.pricing import Price
    from smart_router.routing.settings import ModelSettings


def flag(metavar: str | None, meaning: str, **limits: Any) -> Any:
    """One that is spelled as its parameter is."""
    return typer.Option(metavar=metavar, help=meaning, **limits)


def catalog_flag(meaning: str) -> Any:
    return typer.Option("--catalog", metavar="FILE", help=meaning, callback=_catalog_file)


def _catalog_file(path: Path | None) -> Path | None:
    if not (path and os.path.isdir(path)):  # noqa: PTH112 - a long URL makes Path raise
        return path
    from smart_router_operator.trial.folder import catalog_in

    return catalog_in(path)


AsJson = Annotated[
    bool, typer.Option("--json", allow_from_autoenv=False, help="Print the result as JSON.")
]
CatalogFile = Annotated[Path, catalog_flag("The file that declares the tools.")]
HistoryFiles = Annotated[list[str], flag("FILE...", "Past sessions: files, folders or URLs.")]
OptionalHistory = Annotated[
    list[str] | None,
    flag("FILE...", "Past sessions: files, folders or URLs. Default: the folder that `try` wrote."),
]
Days = Annotated[int, flag("N", "How many days of the app's history to fetch.", min=1)]
ScoreName = Annotated[str | None, flag("NAME", "The logs' score that is a session's outcome.")]
Namespace = Annotated[
    str | None,
    typer.Option("--namespace", "-n", help="The app's namespace. Default: your kubeconfig's."),
]
AppTarget = Annotated[
    str | None,
    typer.Option("--app", metavar="MODULE:NAME", help="The ADK agent, App or Runner to import."),
]
OptionalCatalog = Annotated[
    Path | None, catalog_flag("A file of tool declarations, in place of --app.")
]
MenuTools = Annotated[
    int | None,
    flag("N", "The menu size to assume. Default: a quarter of the tools, and at least 10.", min=1),
]
PricingFile = Annotated[Path | None, flag("FILE", "Your own prices, in YAML or JSON.")]
PricedModel = Annotated[
    str | None, flag("NAME", "The model whose prices to use. Default: the history's.")
]
SessionsPerDay = Annotated[int | None, flag("N", "Your traffic, for the saving per month.", min=1)]
TargetComplete = Annotated[
    float, flag("X", "The share of sessions that must keep every tool they need.")
]
Judges = Annotated[
    str, flag("NAMES", "Any of xgboost, prototype and llm_live, separated by commas.")
]
EmbedderName = Annotated[
    str | None,
    flag(
        "MODEL", "An ONNX sentence model (name or folder), gemini, or a gemini-embedding-* model."
    ),
]
ArtifactFolder = Annotated[Path | None, flag("DIR", "The folder that `train` or `pull` wrote.")]
RoutedShare = Annotated[
    float, flag("X", "The share of all sessions that is routed.", min=0.001, max=1)
]
MaxDeclarations = Annotated[int, flag("N", "The most tools that the model accepts.", min=1)]
TopUpChoice = Annotated[
    Literal["none", "append", "lean"], flag("HOW", "The kind of top-up: none, append or lean.")
]
NeverPrune = Annotated[
    str | None, flag("NAMES", "Tools to keep on every menu, separated by commas.")
]
Recovery = Annotated[
    bool, typer.Option(help="Let the model ask for tools with find_tools. Always on with lean.")
]
KeepCache = Annotated[
    bool, typer.Option(help="Send the tools in a steady order, and add missing cache marks.")
]
AppName = Annotated[str, typer.Argument(metavar="NAME", help="The app's name.")]
Host = Annotated[str | None, flag("ADDRESS", "Where to listen. Default: every interface.")]


def read_pricing(path: Path | None) -> dict[str, "Price"]:
    """The overrides that `--pricing` names. Without the flag there are none."""
    from smart_router_operator.api.pricing_file import read_overrides

    return read_overrides(path) if path else {}


def model_settings(judges: str, embedder: str | None, **menus: float | None) -> "ModelSettings":
    from pydantic import ValidationError

    from smart_router.routing.settings import ModelSettings

    remote = embedder is not None and (embedder == "gemini" or "gemini-embedding" in embedder)
    fields = {
        "judges": [name.strip() for name in judges.split(",")],
        "embedder": {
            "provider": "gemini" if remote else "local",
            "model": None if embedder == "gemini" else embedder,
        },
        "menus": menus,
    }
    try:
        return ModelSettings.model_validate(fields)
    except ValidationError as error:
        raise InputError(first_problem(error)) from error
