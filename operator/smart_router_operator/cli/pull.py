import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from smart_router_operator.cli.options import AppName, AsJson, Days, Namespace, flag
from smart_router_operator.printing import print_json, print_text

if TYPE_CHECKING:
    from smart_router_operator.store.transfer import Pulled


def command(
    name: AppName,
    out: Annotated[Path, flag("DIR", "The folder to write.")],
    days: Days = 35,
    namespace: Namespace = None,
    as_json: AsJson = False,
) -> None:
    """Fetch an app's artifact, catalogue, history and reports.

    \b
    Example:
      smart-router pull support --out pulled/
    """
    from smart_router_operator.store.access import connect
    from smart_router_operator.store.transfer import pull

    pulled = pull(*connect(name, namespace), out, days)
    if as_json:
        print_json(pulled)
    else:
        _print(pulled, out)


def _print(pulled: "Pulled", out: Path) -> None:
    from smart_router_operator.store.transfer import CATALOG_FILE, HISTORY_FILE, REPORTS_FOLDER

    reports = sum(name.startswith(REPORTS_FOLDER) for name in pulled.files)
    print_text(f"Pulled {pulled.namespace}/{pulled.app} into {out}")
    print_text(f"  artifact  {pulled.generation or 'none: no generation is Live'}")
    print_text(f"  tools     {pulled.tools:,}")
    print_text(f"  sessions  {pulled.sessions:,}")
    print_text(f"  reports   {reports:,}")
    if pulled.tools and pulled.sessions:
        verb = ["evaluate", "--artifact", str(out)] if pulled.generation else ["readiness"]
        files = ["--catalog", str(out / CATALOG_FILE), "--history", str(out / HISTORY_FILE)]
        print_text(f"Next: {shlex.join(['smart-router', *verb, *files])}")
