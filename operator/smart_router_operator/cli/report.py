"""`smart-router report`"""

from pathlib import Path
from typing import Annotated

import typer

from smart_router.errors import InputError
from smart_router_operator.cli.options import (
    AsJson,
    Days,
    Namespace,
    OptionalHistory,
    PricingFile,
    ScoreName,
    SessionsPerDay,
    catalog_flag,
    flag,
    read_pricing,
)
from smart_router_operator.printing import print_json, print_wrapped


def command(
    name: Annotated[
        str | None, typer.Argument(metavar="NAME", help="An app in the cluster.")
    ] = None,
    history: OptionalHistory = None,
    catalog: Annotated[
        Path | None, catalog_flag("The tool declarations, if the history lacks them.")
    ] = None,
    out: Annotated[Path, flag("FILE", "The page to write.")] = Path("smart-router-report.html"),
    sessions_per_day: SessionsPerDay = None,
    pricing: PricingFile = None,
    score: ScoreName = None,
    days: Days = 35,
    namespace: Namespace = None,
    as_json: AsJson = False,
) -> None:
    """Write one HTML page on what an agent would save, and what to do next.

    \b
    Examples:
      smart-router report --sessions-per-day 20000
      smart-router report --history traces.json
      smart-router report support -n shop
    """
    from smart_router_operator.report import folder, source

    if out.suffix.lower() not in (".html", ".htm") or not out.parent.is_dir():
        raise InputError(f"--out {out} must name a .html file in a folder that exists")
    prices = read_pricing(pricing)
    found = source.choose(name, namespace, days, history or [], catalog, score)
    report = folder.write_page(found, out, prices, sessions_per_day)
    if as_json:
        print_json(report)
        return
    for line in folder.summary(report, out):
        print_wrapped(line)
