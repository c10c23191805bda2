import os
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated, Literal

import typer

from smart_router_operator.cli.options import flag
from smart_router_operator.printing import start_server_log


def command(
    kind: Annotated[Literal["train", "retrain", "watchdog"], typer.Argument(metavar="KIND")],
    result_file: Annotated[
        Path | None, flag("FILE", "Where to write the result. Default: the termination message.")
    ] = None,
) -> None:
    """Do the work that SMART_ROUTER_JOB describes. The operator's Jobs run this.

    \b
    Example:
      smart-router job train
    """
    from smart_router_operator.api.orders import ORDER_VARIABLE, RESULT_FILE
    from smart_router_operator.jobs import runner

    start_server_log("smart_router_operator.jobs")
    if result_file is None:
        result_file = Path(RESULT_FILE if Path(RESULT_FILE).exists() else os.devnull)
    try:
        result = runner.run(kind, os.environ.get(ORDER_VARIABLE, ""), datetime.now(UTC))
        result_file.write_bytes(runner.termination_message(result))
    except Exception as error:
        result_file.write_bytes(runner.termination_message(runner.failure(error)))
        raise
    print(result.model_dump_json(indent=2, exclude_none=True))
