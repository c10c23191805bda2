"""Writes docs/reference/commands.md from the commands' help. Run it from the root of a clone."""

import inspect
import re
import textwrap
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import typer.main

from smart_router_operator.cli.main import EXTRAS, build_app

PAGE = Path("docs/reference/commands.md")
_INTRODUCTION = """\
<!-- Written by `make generate` from the help texts in cli/. Do not edit. -->
# Commands

A bare install has only the plugin. Each command needs an extra, which you install from a clone with
`pip install '.[operator]'`. The `operator` extra includes `sidecar`, and `gcp` adds BigQuery and
Cloud Storage.

Every command takes `--help`, and all but `try` take `--json`. `--catalog` and `--history`
read [several formats](files.md). The exit code is 0 for success, 2 for a bad flag or file, and 1
for any other failure. Set `SMART_ROUTER_DEBUG=1` to see an error's traceback.
"""


def page() -> str:
    group: Any = typer.main.get_command(build_app())
    lines = [_INTRODUCTION]
    for name, command in group.commands.items():
        if not command.hidden:
            lines += _section(name, command)
    return "\n".join(lines)


def _section(name: str, command: Any) -> Iterator[str]:
    about, examples = re.split(r"\n\n\x08\nExamples?:\n", inspect.cleandoc(command.help))
    summary, *details = _as_markdown(about).split("\n\n")
    yield from (f"## {name}", "", f"{summary} (Extra: `{EXTRAS[name]}`.)", "")
    yield from ("```sh", textwrap.dedent(examples), "```", "")
    yield from (f"{paragraph}\n" for paragraph in details)
    if rows := [_row(each) for each in command.params if each.name != "as_json"]:
        yield from ("| Option | Meaning |", "|---|---|", *rows, "")


def _row(parameter: Any) -> str:
    flags = [flag for flag in parameter.opts + parameter.secondary_opts if flag.startswith("-")]
    usage = f"{', '.join(flags)} {parameter.metavar or ''}".strip()
    meaning = _as_markdown(parameter.help)
    if parameter.required:
        meaning += " Required."
    elif parameter.default is not None and parameter.default is not False:
        meaning += f" Default: `{parameter.default}`."
    return f"| `{usage}` | {meaning} |"


def _as_markdown(text: str) -> str:
    """Sets flags, variables and URLs as code, unless they are already."""
    code = r"--[a-z-]+|SMART_ROUTER_\w+|\w+://\w+"
    return re.sub(rf"`[^`]*`|{code}", lambda match: f"`{match[0].strip('`')}`", text)


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
