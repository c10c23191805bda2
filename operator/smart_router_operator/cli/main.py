"""The `smart-router` command.

Each command is the function `command` of a module here. Those modules import the product only
inside that function, which keeps `--help` quick and lets a bare install name a missing extra.
A module may also give the parser its own `Command` class and `SETTINGS`.
"""

import os
import sys
from importlib import import_module
from typing import Any, NoReturn

import typer
from typer.core import TyperGroup

from smart_router.errors import InputError, SmartRouterError
from smart_router_operator.cli.history_flag import spread_history
from smart_router_operator.printing import make_logs_printable, print_text

_HELP = """Cut what agents spend on tool declarations.

Start with `try`. It runs your agent unchanged, in any language, and writes a report.

\b
Examples:
  smart-router try openai -- python agent.py
  smart-router demo
  smart-router qualify --app my_agent.agent:root_agent
"""

# By what a person is doing, and in the order that a newcomer meets them.
GROUPS = {
    "See what you would save": ("try", "report", "demo", "qualify"),
    "Train a router and test it": (
        *("readiness", "train", "evaluate", "explain", "compare", "check-arguments"),
    ),
    "Start an app in a cluster": ("init", "push", "doctor"),
    "Look after a running app": ("status", "sessions", "watchdog", "pull", "disable"),
    "Run a server": ("sidecar", "operator", "store"),
}
_PRIVATE_COMMANDS = ("job",)
_OTHER_EXTRAS = {"demo": "all", "explain": "sidecar", "sidecar": "sidecar"}
# Each command, with the extra that it needs.
EXTRAS = {
    name: _OTHER_EXTRAS.get(name, "operator")
    for names in (*GROUPS.values(), _PRIVATE_COMMANDS)
    for name in names
}
_SETTINGS = {"help_option_names": ["-h", "--help"]}
_EXTRA_BY_MODULE = {"google.api_core": "gcp", "google.cloud": "gcp", "mcp": "optimize"}
_EXTRA_BY_MODULE |= dict.fromkeys(("pandas", "rouge_score"), "compare")


class _GroupedHelp(TyperGroup):
    def format_commands(self, ctx: Any, formatter: Any) -> None:
        width = max(map(len, self.commands))
        for title, names in GROUPS.items():
            summaries = (self.commands[name].get_short_help_str(sys.maxsize) for name in names)
            with formatter.section(title):
                formatter.write_dl(
                    list(zip((n.ljust(width) for n in names), summaries, strict=True))
                )


def build_app(only: str | None = None) -> typer.Typer:
    """Every command; or just the one about to run, whose help is then twice as quick."""
    app = typer.Typer(
        cls=_GroupedHelp,
        add_completion=False,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
        context_settings=_SETTINGS,
    )
    if not only:
        app.callback(help=_HELP, no_args_is_help=True)(_root)
    for name in [only] if only else EXTRAS:
        module = import_module(f"{__package__}.{name.replace('-', '_')}")
        app.command(
            name,
            cls=getattr(module, "Command", None),
            hidden=name in _PRIVATE_COMMANDS,
            context_settings=_SETTINGS | getattr(module, "SETTINGS", {}),
        )(module.command)
    return app


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(version("smart-router-operator"))
        raise typer.Exit


def _root(
    version: bool = typer.Option(
        False, "--version", callback=_print_version, is_eager=True, help="Print the version."
    ),
) -> None:
    pass


def main(argv: list[str] | None = None) -> None:
    argv = sys.argv[1:] if argv is None else argv
    name = argv[0] if argv else ""
    # Our matrices are small, and idle BLAS threads spin on cores that the agent needs.
    if name != "try":  # whose command would inherit it
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    make_logs_printable()
    try:
        if name in EXTRAS:
            app = build_app(name)
            app(spread_history(argv[1:], app), prog_name=f"smart-router {name}")
        else:
            build_app()(argv, prog_name="smart-router")
    except Exception as error:
        if os.environ.get("SMART_ROUTER_DEBUG"):
            raise
        _report(error, name)


def _report(error: Exception, command: str) -> NoReturn:
    if isinstance(error, ImportError):
        missing = error.name or str(error)
        extras = [extra for root, extra in _EXTRA_BY_MODULE.items() if missing.startswith(root)]
        extra = extras[0] if extras else EXTRAS.get(command, "all")
        message = (
            f"`{command}` needs the `{extra}` extra ({missing} is missing). "
            f"From a clone: pip install '.[{extra}]'"
        )
    elif isinstance(error, SmartRouterError | OSError):
        message = str(error)
    else:
        message = f"{type(error).__name__}: {error} (SMART_ROUTER_DEBUG=1 shows where)"
    print_text(f"error: {message}", stderr=True)
    sys.exit(2 if isinstance(error, InputError) else 1)
