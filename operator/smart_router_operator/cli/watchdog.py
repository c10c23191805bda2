from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated, Any

from smart_router_operator.cli.options import (
    AsJson,
    HistoryFiles,
    PricingFile,
    ScoreName,
    catalog_flag,
    flag,
    read_pricing,
)
from smart_router_operator.printing import print_json, print_wrapped


def _share(text: str) -> Any:
    return flag("X", text, min=0, max=1)


def command(
    history: HistoryFiles,
    holdout_fraction: Annotated[
        float, _share("The share of enrolled sessions that kept the full list.")
    ] = 0.1,
    route_fraction: Annotated[float, _share("The share of all sessions that was enrolled.")] = 1,
    max_cost_increase: Annotated[
        float, flag("X", "The tolerated relative rise in cost per session.")
    ] = 0,
    max_miss_rate: Annotated[float, _share("The share of sessions that may miss a tool.")] = 0.05,
    max_failure_increase: Annotated[
        float, _share("The tolerated rise in the failure rate.")
    ] = 0.01,
    max_outcome_drop: Annotated[float, _share("The tolerated fall in the mean outcome.")] = 0.02,
    max_work_drop: Annotated[
        float, _share("The tolerated relative fall in tool calls or turns.")
    ] = 0.1,
    settle_seconds: Annotated[
        int, flag("N", "Leave out sessions that were active in the last N seconds.", min=0)
    ] = 0,
    epoch: Annotated[str | None, flag("ID", "The epoch to judge. Default: the newest.")] = None,
    catalog: Annotated[
        Path | None, catalog_flag("The tool declarations, to simulate the saving and its causes.")
    ] = None,
    pricing: PricingFile = None,
    score: ScoreName = None,
    as_json: AsJson = False,
) -> None:
    """Give the watchdog's verdict on a recorded history.

    The verdict is pass, fail, inconclusive or error. The exit code is 0 for all four.

    \b
    Example:
      smart-router watchdog --history history.jsonl --holdout-fraction 0.1
    """
    from pydantic import ValidationError

    from smart_router.errors import InputError, first_problem
    from smart_router.session.arms import Split
    from smart_router_operator.api.specs import Limits
    from smart_router_operator.history.readers import read_catalog, read_history
    from smart_router_operator.status.lines import traffic_lines, verdict_lines
    from smart_router_operator.watchdog.epochs import review_history

    try:
        split = Split(route_fraction=route_fraction, holdout_fraction=holdout_fraction)
        limits = Limits(
            max_cost_increase=max_cost_increase,
            max_miss_rate=max_miss_rate,
            max_failure_increase=max_failure_increase,
            max_outcome_drop=max_outcome_drop,
            max_work_drop=max_work_drop,
            settle_seconds=settle_seconds,
        )
    except ValidationError as error:
        raise InputError(first_problem(error)) from error
    prices = read_pricing(pricing)
    tools = read_catalog(catalog) if catalog else []
    sessions, now = read_history(history, score=score), datetime.now(UTC)
    result = review_history(sessions, split, limits, now, epoch=epoch, tools=tools, pricing=prices)
    if as_json:
        print_json(result)
        return
    lines = [("Verdict", f"{result.verdict}. {result.message}")]
    if result.other_epochs:
        others = ", ".join(f"{name} ({count:,})" for name, count in result.other_epochs.items())
        lines.append(("Epoch", f"{result.epoch or 'unnamed'}; --epoch takes one of {others}"))
    for label, text in lines + verdict_lines(result) + traffic_lines(result):
        print_wrapped(text, f"{label:<14}")
