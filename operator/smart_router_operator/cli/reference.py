"""Writes docs/reference/commands.md from the commands' help. Run it from the root of a clone."""

import inspect
import re
import textwrap
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import typer.main

from smart_router_operator.cli.main import EXTRAS, GROUPS, build_app

PAGE = Path("docs/reference/commands.md")
_INTRODUCTION = """\
<!-- Written by `make generate` from the help texts in cli/. Do not edit. -->
# Commands

`smart-router COMMAND --help` explains each flag and gives its default. All commands but `try` take
`--json`, and `--catalog` and `--history` read [several formats](files.md).

A bare install has only the plugin. Most commands need the `operator` extra, which includes
`sidecar`. From a clone, run `pip install '.[operator]'`. The `gcp` extra adds BigQuery and Cloud
Storage.

The exit code is 0 for success, 2 for a bad flag or file, and 1 for any other failure. Set
`SMART_ROUTER_DEBUG=1` to see an error's traceback.
"""


def page() -> str:
    group: Any = typer.main.get_command(build_app())
    lines = [_INTRODUCTION]
    for title, names in GROUPS.items():
        lines.append(f"## {title}\n")
        lines += (f"{part}\n" for name in names for part in _section(name, group.commands[name]))
    return "\n".join(lines)


def _section(name: str, command: Any) -> Iterator[str]:
    about, examples = re.split(r"\n\n\x08\nExamples?:\n", inspect.cleandoc(command.help))
    summary, *details = _as_markdown(about).split("\n\n")
    extra = "" if EXTRAS[name] == "operator" else f" It needs the `{EXTRAS[name]}` extra."
    yield from (f"### {name}", summary + extra, f"```sh\n{textwrap.dedent(examples)}\n```")
    yield from details
    flags = {
        each.opts[0]: each.help
        for each in command.params
        if each.param_type_name == "option" and each.name != "as_json"
    }
    if command.context_settings.get("auto_envvar_prefix"):  # people set these in manifests
        rows = (f"| `{flag}` | {_as_markdown(meaning)} |" for flag, meaning in flags.items())
        yield "\n".join(["| Flag | Meaning |", "|---|---|", *rows])
    elif flags:
        listed = f"Flags: {', '.join(f'`{flag}`' for flag in flags)}."
        yield textwrap.fill(listed, 100, break_on_hyphens=False)


def _as_markdown(text: str) -> str:
    """Sets flags, variables and URLs as code, unless they are already."""
    code = r"--[a-z-]+|SMART_ROUTER_\w+|\w+://\w+"
    return re.sub(rf"`[^`]*`|{code}", lambda match: f"`{match[0].strip('`')}`", text)


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
