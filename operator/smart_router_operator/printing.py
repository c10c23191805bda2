"""Output that every command shares. Colour and progress bars appear only on a terminal.

Names and messages come from users' files. So everything here shows a control code as text, such
as `\\x1b`, and never lets a terminal act on it.
"""

import json
import logging
import os
import re
import sys
import textwrap
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Sized
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from rich.console import Console
    from rich.segment import Segment

    from smart_router.protocol import Session

# All but the tab and the newline, with the codes that reverse the direction of text.
_CONTROL_CODES = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_UNNAMED_AGENT = re.compile(r"agent-[0-9a-f]{8,}")
_TELLING_TOOLS = 3
HOW_TO_NAME_AN_AGENT = (
    "To name an agent, have it send the header x-agent-name with its model calls."
)


def printable(text: object) -> str:
    return _CONTROL_CODES.sub(lambda code: ascii(code[0])[1:-1], str(text))


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def some(names: Sequence[str], most: int = 3) -> str:
    """Such as "a, b, c and 2 more"."""
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if names[most:] else "")


def is_unnamed(agent: str) -> bool:
    """The proxy knows an agent that sends no name by a hash of its tools and its instruction."""
    return bool(_UNNAMED_AGENT.fullmatch(agent))


def describe_agent(agent: str, tools: int, calls: Mapping[str, float]) -> str:
    """Its name, and where that is only a hash, what a person would know it by."""
    if not is_unnamed(agent):
        return agent
    commonest = sorted(filter(calls.get, calls), key=lambda name: -calls[name])[:_TELLING_TOOLS]
    mostly = f", mostly {', '.join(commonest)}" if commonest else ""
    return f"{agent} ({tools:,} tools{mostly})"


def describe_agents(sessions: Iterable["Session"], catalogs: Mapping[str, Sized]) -> dict[str, str]:
    calls: dict[str, Counter[str]] = {}
    for session in sessions:
        calls.setdefault(session.agent, Counter()).update(sorted(session.needed))
    return {a: describe_agent(a, len(catalogs.get(a, ())), own) for a, own in calls.items()}


def print_text(text: object = "", *, stderr: bool = False) -> None:
    print(printable(text), file=sys.stderr if stderr else sys.stdout)


class _PrintableRecord(logging.LogRecord):
    def getMessage(self) -> str:
        return printable(super().getMessage())


def make_logs_printable() -> None:
    """Covers libraries' logs too, whichever handler prints them."""
    logging.setLogRecordFactory(_PrintableRecord)


def start_server_log(package: str) -> None:
    """With times, and with what `package` is doing as well as everyone's warnings."""
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    level = logging.DEBUG if os.environ.get("SMART_ROUTER_DEBUG") else logging.INFO
    logging.getLogger(package).setLevel(level)


def console(*, stderr: bool = False) -> "Console":
    """Markup is off, so users' text stays text; style with `style=` or `rich.text.Text`."""
    from rich.console import Console

    class PrintableConsole(Console):
        def render(self, *args: Any, **kwargs: Any) -> Iterator["Segment"]:
            for each in super().render(*args, **kwargs):
                yield each if each.control else each._replace(text=printable(each.text))

    width = None if (sys.stderr if stderr else sys.stdout).isatty() else 200
    return PrintableConsole(
        stderr=stderr, width=width, markup=False, emoji=False, highlight=False, soft_wrap=True
    )


def print_json(result: object) -> None:
    """Prints models, dataclasses and plain data."""
    from pydantic_core import to_jsonable_python

    print(json.dumps(to_jsonable_python(result, inf_nan_mode="null"), indent=2))


def print_wrapped(text: str, lead: str = "", *, style: str | None = None) -> None:
    """A paragraph that hangs from `lead`. In a pipe it stays on one line, for grep."""
    out = console()
    width = min(out.width, 100) if out.is_terminal else sys.maxsize
    lines = textwrap.wrap(
        printable(text),
        width,
        initial_indent=lead,
        subsequent_indent=" " * len(lead),
        break_on_hyphens=False,
    )
    out.print("\n".join(lines), style=style)


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]], labels: int = 1) -> None:
    """The first columns are labels; the others are figures."""
    from rich.table import Table

    table = Table(box=None, pad_edge=False)
    for position, title in enumerate(header):
        table.add_column(title, justify="left" if position < labels else "right", overflow="fold")
    for row in rows:
        table.add_row(*map(printable, row))
    console().print(table, soft_wrap=False)


@contextmanager
def progress() -> Iterator[Callable[[str, float], None]]:
    """Yields `report(step, share done)`: a bar on a terminal, else a line for each new step."""
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn

    out = console(stderr=True)
    columns = TextColumn("{task.description}", markup=False), BarColumn(), TaskProgressColumn()
    with Progress(*columns, console=out, transient=True, disable=not out.is_terminal) as bar:
        task = bar.add_task("", total=1)

        def report(step: str, done: float) -> None:
            if bar.disable and step != bar.tasks[0].description:
                out.print(step)
            bar.update(task, description=step, completed=done)

        yield report
