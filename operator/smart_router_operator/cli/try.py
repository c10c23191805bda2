import os
import shutil
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer.core import TyperCommand

from smart_router.errors import InputError
from smart_router_operator.cli.options import (
    ArtifactFolder,
    NeverPrune,
    PricingFile,
    TopUpChoice,
    flag,
    read_pricing,
)
from smart_router_operator.printing import print_text

if TYPE_CHECKING:
    from smart_router_operator.trial.folder import Folder

_NOT_FOUND = 127  # as in a shell


class Command(TyperCommand):
    """Keeps the user's command apart, since the parser forgets where `--` stood."""

    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        return ["[OPTIONS]", "API...", "--", "COMMAND..."]

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        end = args.index("--") if "--" in args else len(args)
        if (end == len(args) and {"-h", "--help"}.isdisjoint(args)) or args[end:] == ["--"]:
            raise InputError("put your command after --, as in: smart-router try openai -- pytest")
        ctx.meta["command"] = args[end + 1 :]
        return super().parse_args(ctx, args[:end])


def command(
    context: typer.Context,
    apis: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="API", help="What your agent calls: openai, anthropic, gemini or NAME=URL."
        ),
    ] = None,
    out: Annotated[Path, flag("DIR", "The folder to write. Each run adds to it.")] = Path(
        "smart-router-try"
    ),
    active: Annotated[
        bool, typer.Option("--active", help="Route every session, where shadow changes nothing.")
    ] = False,
    rehearse_usd: Annotated[
        float, flag("USD", "What this run may spend on rehearsals in a day.", min=0)
    ] = 0,
    artifact: ArtifactFolder = None,
    top_up: TopUpChoice = "append",
    never_prune: NeverPrune = None,
    history_text: Annotated[
        str, flag("WHAT", "Which messages to record: none, opening or turns.")
    ] = "turns",
    pricing: PricingFile = None,
) -> None:
    """Run your agent unchanged, and report what it would save.

    The command keeps its input, output, signals and exit code. An address in the environment or
    in .env stays where its calls go. DIR gets report.html, report.json, tools.json and history/.

    \b
    Examples:
      smart-router try openai -- python agent.py
      smart-router try anthropic openai=http://localhost:8000/v1 -- npm test
    """
    from smart_router.proxy.variables import SIDECAR_URL_VARIABLE
    from smart_router_operator.trial import command, sidecar, silence, wiring
    from smart_router_operator.trial.folder import KEYS, Folder
    from smart_router_operator.trial.settings import possible_addresses, settings_of

    if active and rehearse_usd:
        raise InputError("only a session in shadow is rehearsed, so leave out --active")
    argv, folder = context.meta["command"], Folder(out)
    addresses, settings = wiring.addresses_of(apis or []), settings_of(argv, os.environ)
    wiring.refuse_to_guess(apis or [], settings, possible_addresses(settings))
    planned = wiring.wire(addresses, settings, port=0)
    if not shutil.which(argv[0]):
        _say(f"error: {argv[0]} is not a command that can be run")
        raise typer.Exit(_NOT_FOUND)
    folder.prepare()
    sidecar.fetch_embedder(_say)
    options = {
        **{"mode": "active" if active else "shadow", "route-fraction": 1, "holdout-fraction": 0},
        **{"store": folder.history.absolute(), "namespace": KEYS.namespace, "app": KEYS.app},
        **{"artifact": artifact, "top-up": top_up, "never-prune": never_prune, "pricing": pricing},
        **{"history-text": history_text, "rehearse-usd-per-day": rehearse_usd},
        "upstream": ",".join(map("=".join, planned.upstreams.items())),
    }
    flags = [f"--{name}={value}" for name, value in options.items() if value is not None]
    flags += ["--supervise", "--proxy-port=0"]
    before, began, status = folder.objects(), datetime.now(UTC), None
    try:
        with sidecar.running(flags, {**settings.environment, **planned.egress}) as proxy:
            for line in wiring.destinations(planned, settings):
                _say(line)
            ours = wiring.wire(addresses, settings, proxy.proxy_port).variables
            ours[SIDECAR_URL_VARIABLE] = proxy.url
            status = command.run(argv, {**settings.environment, **ours})
            events, rehearsals = proxy.events()
        recorded = folder.objects() > before
        lines = silence.remarks(events, recorded=recorded) + silence.not_rehearsed(rehearsals)
        if recorded and (active or rehearse_usd):
            lines += silence.of_run(folder.sessions_since(began), top_up, active=active)
        for line in lines:
            _say(line)
        if recorded:
            _report(folder, pricing)
        elif not events["request"]:
            risk = wiring.override_risk(planned, settings)
            cause = silence.why_no_call(silence.source_of(argv), addresses, risk, status)
            _say(f"No call came through the proxy. {cause}")
    except (Exception, KeyboardInterrupt) as error:
        if status is None or os.environ.get("SMART_ROUTER_DEBUG"):
            raise
        # The command has run, and its exit code is not ours to change.
        _say(f"No report was written: {str(error) or 'interrupted'}. The history is in {out}.")
    raise typer.Exit(status)


def _report(folder: "Folder", pricing: Path | None) -> None:
    from smart_router_operator.report.folder import write_report

    folder.write_tools()
    for line in write_report(folder.path, pricing=read_pricing(pricing)):
        _say(line)


def _say(line: str) -> None:
    """On stderr, since stdout is the command's. The terminal may be gone by the end."""
    with suppress(OSError):
        print_text(line, stderr=True)
