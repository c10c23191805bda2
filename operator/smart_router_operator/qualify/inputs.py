"""The agents that `--app` or `--catalog` names, and their catalogue."""

import json
from collections.abc import Sequence
from pathlib import Path

from smart_router.errors import InputError
from smart_router.protocol import Tool
from smart_router_operator.history.readers.catalog import read_catalog_and_api, union
from smart_router_operator.qualify.payoff import Declared


def declared_agents(app: str | None, catalog: Path | None) -> list[Declared]:
    if app and not catalog:
        from smart_router_operator.qualify.agents import inspect_app  # ADK is slow to import

        return [each.declared for each in inspect_app(app)[1]]
    if catalog and not app:
        tools, api = read_catalog_and_api(catalog)
        return [Declared(catalog.name, tools, api=api)]
    raise InputError("give either --app MODULE:AGENT or --catalog FILE")


def all_tools(agents: Sequence[Declared]) -> list[Tool]:
    return union({agent.name: list(agent.tools) for agent in agents})


def render_catalog(tools: Sequence[Tool]) -> str:
    """One tool a line: compact, and a diff shows which tools changed."""
    lines = (
        json.dumps(tool.model_dump(exclude_none=True), separators=(",", ":")) for tool in tools
    )
    return "[\n" + ",\n".join(lines) + "\n]\n"


def write_file(path: Path, text: str) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8")
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from error
