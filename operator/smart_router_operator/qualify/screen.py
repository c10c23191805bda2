"""What `qualify` prints."""

from itertools import groupby
from pathlib import Path

from smart_router.providers.pricing import ASSUMED_TOKENS_PER_CALL
from smart_router.providers.profiles import profile_for
from smart_router_operator.api.names import APP_LABEL, PROXY_ANNOTATION
from smart_router_operator.api.verdicts import usd
from smart_router_operator.printing import print_table, print_text, print_wrapped, some
from smart_router_operator.qualify.arguments import Reach
from smart_router_operator.qualify.payoff import Qualification, ToolSearch, Verdict
from smart_router_operator.qualify.worth import (
    SIDECAR_CORES,
    SIDECAR_GIB,
    USD_PER_CORE_HOUR,
    USD_PER_GIB_HOUR,
    Worth,
    gains,
)

_STYLES = {"GO": "bold green", "TRAP": "bold red"}
_MOST_BLOCKS = 5
_MOST_NAMES = 8
_NEXT_STEP = (
    "`smart-router init NAME --catalog FILE` prints the manifests. An ADK agent then adds the "
    f"plugin. Any other agent needs no code change: its pods get the label {APP_LABEL} and the "
    f"annotation {PROXY_ANNOTATION}, which sends their model calls through the proxy."
)


def print_verdict(worth: Worth, *, from_catalog: bool) -> None:
    print_wrapped(f"{worth.verdict}. {worth.advice}", style=_STYLES.get(worth.verdict, "bold"))
    if from_catalog and worth.verdict in (Verdict.GO, Verdict.OVER_LIMIT):
        print_wrapped(_NEXT_STEP, "Next: ")


def print_agents(results: list[Qualification]) -> None:
    """Those that matter come first, and the others share a line for each verdict."""
    ranks = {"OVER_LIMIT": 0, "GO": 1, "TRAP": 2, "TOO_SMALL": 3}
    ordered = sorted(results, key=lambda e: (ranks[e.verdict], -abs(e.usd_per_1000_sessions)))
    shown = [each for each in ordered if each.verdict != "TOO_SMALL"][:_MOST_BLOCKS] or ordered[:1]
    for result in shown:
        _print_agent(result, with_dollars=len(shown) > 1 or not gains(result))
    rest = ordered[len(shown) :]
    for verdict, group in groupby(rest, lambda each: each.verdict):
        print_wrapped(f"{some([each.agent for each in group], _MOST_NAMES)}: {verdict}")
    said = {warning for each in shown for warning in each.warnings}
    for each in rest:
        for warning in (warning for warning in each.warnings if warning not in said):
            print_wrapped(f"{each.agent}: {warning}", "  warning: ", style="yellow")
    if rest:
        print_text()


def print_dollars(
    results: list[Qualification], worth: Worth, model_calls: int, pods: int, *, own_price: bool
) -> None:
    gaining = list(filter(gains, results))
    if not gaining:
        return
    each_agent = ", if each reaches every agent that gains" if gaining[1:] else ""
    saving = f"{_per_1000(worth.usd_per_1000_sessions)} of {model_calls} model calls{each_agent}."
    if worth.usd_per_month is not None and worth.net_usd_per_month is not None:
        saving += (
            f" At your traffic that is {usd(worth.usd_per_month)} a month, or "
            f"{usd(worth.net_usd_per_month)} after the sidecars."
        )
    else:
        saving += " Give --sessions-per-day for the monthly figure."
    print_wrapped(saving, "Estimate: ")
    basis = (
        f". Each requests {SIDECAR_CORES} cores and {SIDECAR_GIB} GiB, at an assumed "
        f"${USD_PER_CORE_HOUR} a core-hour and ${USD_PER_GIB_HOUR} a GiB-hour"
    )
    sidecars = f"{pods} would cost {usd(worth.sidecar_usd_per_month)} a month"
    sidecars += "." if own_price else f"{basis}."
    if worth.break_even_sessions_per_day:
        sidecars += f" It takes {worth.break_even_sessions_per_day:,} sessions a day to pay that."
    print_wrapped(sidecars, "Sidecars: ")
    warnings = list(worth.warnings)
    if any(not each.model and not each.price_known for each in gaining):
        warnings.append(f"{profile_for(None).caveat} Give --model NAME.")
    for warning in warnings:
        print_wrapped(warning, "warning: ", style="yellow")
    print_text()


def _per_1000(saved: float) -> str:
    return f"Pruning {'costs' if saved < 0 else 'saves'} about {usd(abs(saved))} per 1,000 sessions"


def _print_agent(result: Qualification, *, with_dollars: bool) -> None:
    full, pruned = result.full, result.pruned
    print_wrapped(f"{result.agent}: {result.verdict}", style=_STYLES.get(result.verdict, "bold"))
    print_wrapped(result.reason, "  ")
    if pruned.tools < full.tools:

        def row(label: str, field: str) -> list[str]:
            return [f"    {label}", *(f"{getattr(side, field):,}" for side in (full, pruned))]

        assumed = " (assumed)" if result.instruction_assumed else ""
        rows = [
            row(f"  instruction{assumed}", "instruction"),
            row("+ declarations", "declarations"),
            row("+ find_tools and call_tool", "own_tools"),
            row("= shared prefix", "prefix"),
            row("+ conversation", "conversation"),
            row("= prompt", "prompt"),
            row("first call, billed on the prefix", "first_call"),
            row("later call, billed on the prompt", "later_call"),
        ]
        header = ["    estimated tokens", f"all {full.tools} tools", f"a menu of {pruned.tools}"]
        print_table(header, rows)
        print_wrapped(
            f"billed = tokens x {result.cached_ratio:g} if at least {result.cache_floor:,} "
            f"({result.model or 'the default'} cache floor), else x 1; "
            f"+ {ASSUMED_TOKENS_PER_CALL} new; at ${result.usd_per_million_input:g} a million",
            "    ",
        )
        if search := result.tool_search:
            ways: dict[str, Qualification | ToolSearch] = {
                "Smart Router": result,
                "tool search": search,
            }
            print_table(
                ["    estimated saving", "of input", "per 1,000 sessions"],
                [
                    [f"    {name}", f"{way.session_saving:z.0%}", usd(way.usd_per_1000_sessions)]
                    for name, way in ways.items()
                ],
            )
        elif with_dollars:
            print_wrapped(_per_1000(result.usd_per_1000_sessions) + ".", "  ")
    for warning in result.warnings:
        print_wrapped(warning, "  warning: ", style="yellow")
    print_text()


def print_reach(reach: Reach, marked_in: Path) -> None:
    if not reach.tools:
        return
    if reach.exact is not None:
        share, rest = f"{reach.exact:.0%}", ""
    else:
        share = f"between {reach.lower:.0%} and {reach.upper:.0%}"
        how = f"mark {len(reach.unmarked)} more in {marked_in}, {reach.unmarked[0]} first"
        guess = f" Their declared results suggest {reach.guess:.0%}."
        rest = guess * (reach.guess < reach.upper) + f" For the exact share, {how}."
    print_wrapped(
        f"A first message can reach {share} of the {reach.tools} tools without another tool's "
        f"result.{rest}",
        "Reach: ",
    )
    print_text()
