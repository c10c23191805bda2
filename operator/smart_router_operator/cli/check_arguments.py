from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from smart_router_operator.cli.options import AppTarget, AsJson, HistoryFiles, OptionalCatalog, flag
from smart_router_operator.printing import print_json, print_table, print_wrapped

if TYPE_CHECKING:
    from smart_router_operator.qualify.arguments import ArgumentCheck


def command(
    arguments: Annotated[
        Path, flag("FILE", "The file from `qualify --write-arguments`, with your marks.")
    ],
    history: HistoryFiles,
    catalog: OptionalCatalog = None,
    app: AppTarget = None,
    as_json: AsJson = False,
) -> None:
    """Check the marks in an arguments file against a history.

    You mark an argument `held` if users know its value, and `supplied` if another tool returns it.
    This lists the `supplied` ones that sessions pass in their first call, before any tool has
    answered. Training never uses the marks. A history without argument values needs --catalog or
    --app.

    \b
    Example:
      smart-router check-arguments --arguments arguments.yaml --history history.jsonl
    """
    from smart_router.errors import InputError
    from smart_router_operator.history.readers import read_history
    from smart_router_operator.qualify.arguments import check_arguments, read_markings
    from smart_router_operator.qualify.inputs import all_tools, declared_agents

    markings = read_markings(arguments)
    if not markings:
        raise InputError(f"{arguments}: no argument is marked `held` or `supplied` yet")
    tools = all_tools(declared_agents(app, catalog)) if app or catalog else []
    check = check_arguments(read_history(history), markings, tools)
    if as_json:
        print_json(check)
    else:
        _print(check)


def _print(check: "ArgumentCheck") -> None:
    print_wrapped(
        f"Of {check.first_calls:,} first calls, {check.compared:,} pass a marked argument, and "
        f"{check.disagreeing:,} disagree with its mark."
    )
    if not check.disagreements:
        return
    print()
    print_table(
        ["marked supplied", "first calls", "user typed it", "mostly in", "example session"],
        (
            [each.argument, each.sessions, each.typed_by_user, each.tools[0], each.examples[0]]
            for each in check.disagreements
        ),
    )
    print()
    print_wrapped(
        "If users mostly typed it, mark it `held`. If not, read the example: the value may come "
        "from the instruction, or the model may have invented it. No mark was changed."
    )
