import signal
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from smart_router.errors import InputError
from smart_router_operator import printing
from smart_router_operator.cli.options import (
    AppTarget,
    ArtifactFolder,
    AsJson,
    PricingFile,
    Recovery,
    TopUpChoice,
    read_pricing,
)

if TYPE_CHECKING:
    from smart_router.providers.pricing import Pricing
    from smart_router_operator.compare.pairs import Comparison, PairedChange


def command(
    history: Annotated[
        list[str] | None,
        typer.Option(metavar="FILE...", help="Logs that hold whole requests or messages."),
    ] = None,
    upstream: Annotated[
        str | None, typer.Option(metavar="URL", help="The model's base URL, for --history.")
    ] = None,
    catalog: Annotated[
        Path | None, typer.Option(metavar="FILE", help="The tools, for a log that has none.")
    ] = None,
    model: Annotated[
        str | None, typer.Option(metavar="NAME", help="The model to ask. Default: the log's.")
    ] = None,
    steps: Annotated[
        int, typer.Option(min=1, metavar="N", help="How many of the log's steps to rehearse.")
    ] = 400,
    yes: Annotated[bool, typer.Option("--yes", help="Agree to the cost that it states.")] = False,
    app: AppTarget = None,
    evalset: Annotated[
        Path | None, typer.Option(metavar="FILE", help="An ADK eval set, for --app.")
    ] = None,
    artifact: ArtifactFolder = None,
    top_up: TopUpChoice = "append",
    recovery: Recovery = True,
    never_prune: Annotated[
        str | None,
        typer.Option(metavar="NAMES", help="Tools to keep on every menu, separated by commas."),
    ] = None,
    config: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE", help="ADK's criteria. Default: test_config.json beside the eval set."
        ),
    ] = None,
    repeats: Annotated[
        int,
        typer.Option(
            min=1, metavar="N", help="How often each case runs with routing, and without."
        ),
    ] = 2,
    pricing: PricingFile = None,
    as_json: AsJson = False,
) -> None:
    """Ask your real model what it does with fewer tools.

    With --history it rehearses logged steps of any framework, and runs no tool. The key comes from
    OPENAI_API_KEY, ANTHROPIC_API_KEY or GOOGLE_API_KEY. With --app it runs an ADK eval set on your
    real tools, which needs the `compare` extra. It exits with 1 on harm beyond chance. Without
    --artifact, it uses an untrained router.

    \b
    Examples:
      smart-router compare --history requests.jsonl --upstream https://api.openai.com/v1
      smart-router compare --app my_agent.agent:root_agent --evalset my.evalset.json \\
        --artifact router/ --top-up lean
    """
    overrides = read_pricing(pricing)
    given = {"top-up": top_up, "artifact": artifact, "never-prune": never_prune, "pricing": pricing}
    flags = [f"--{name}={value}" for name, value in given.items() if value]
    flags.append("--recovery" if recovery else "--no-recovery")
    if history and upstream and not (app or evalset or config):
        from smart_router_operator.cli.compare_logged import compare_logged, print_comparison
        from smart_router_operator.compare.logged.steps import completed
        from smart_router_operator.compare.logged.upstream import checked_url
        from smart_router_operator.history.readers import read_catalog, read_exchanges

        url, tools = checked_url(upstream), read_catalog(catalog) if catalog else []
        exchanges = completed(read_exchanges(history), tools, model)
        result = compare_logged(exchanges, url, flags, overrides, steps, agreed=yes)
        (printing.print_json if as_json else print_comparison)(result)
        raise typer.Exit(1 if result.harm else 0)
    if not (app and evalset) or history or upstream or catalog or model:
        raise InputError("give either --history and --upstream, or --app and --evalset")
    _run_eval_set(app, evalset, config, repeats, flags, overrides, as_json=as_json)


def _run_eval_set(
    app: str,
    evalset: Path,
    config: Path | None,
    repeats: int,
    flags: list[str],
    overrides: "Pricing",
    *,
    as_json: bool,
) -> None:
    from smart_router_operator.compare.evaluator import AdkEvaluator
    from smart_router_operator.compare.pairs import compare
    from smart_router_operator.compare.runs import require_routing, run_pairs
    from smart_router_operator.qualify.project import load_project, users_code

    with users_code():
        project = load_project(app)  # first, since a custom criterion may live in it
        evaluator = AdkEvaluator.load(evalset, config)
    require_routing(project)
    cases = len(evaluator.cases)
    printing.console(stderr=as_json).print(
        f"This calls your agent's real model and tools in {2 * cases * repeats:,} runs: "
        f"{cases:,} cases, each {repeats} with the full list and {repeats} routed."
    )
    usual = signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))  # to clean up
    try:
        with users_code(), printing.progress() as progress:
            pairs = run_pairs(project, evaluator, repeats, flags, progress)
    finally:
        signal.signal(signal.SIGTERM, usual)
    result = compare(pairs, evaluator.criteria, overrides)
    if as_json:
        printing.print_json(result)
    else:
        _print_table(result)
        _print_findings(result)
        _print_verdict(result)
    raise typer.Exit(1 if result.dropped else 0)


def _print_table(result: "Comparison") -> None:
    rows = [_row(criterion, change, ".2f") for criterion, change in result.scores.items()]
    costs = {
        "input tokens per run": (result.input_tokens, ",.0f"),
        "output tokens per run": (result.output_tokens, ",.0f"),
        "dollars per 1,000 runs": (result.usd_per_thousand_runs, ",.2f"),
    }
    rows += [_row(label, change, form) for label, (change, form) in costs.items() if change]
    print()
    printing.print_table(["", "full list", "routed", "change", "95% interval"], rows)
    print()


def _row(label: str, each: "PairedChange", form: str) -> list[str]:
    interval = " to ".join(f"{end:+{form}}" for end in each.interval or ())
    figures = f"{each.full_list:{form}}", f"{each.routed:{form}}", f"{each.change:+{form}}"
    return [label, *figures, interval]


def _print_findings(result: "Comparison") -> None:
    say, pairs = printing.print_wrapped, result.runs // 2
    say(
        f"{result.pruned_runs:,} of {pairs:,} routed runs were pruned. {result.handed_calls:,} of "
        f"their {result.tool_calls:,} tool calls went to a tool that was handed over."
    )
    if any(failed := result.failed_runs.values()):
        say("Runs that failed score 0: {:,} with the full list and {:,} routed.".format(*failed))
    if any(unscored := result.unscored_runs.values()):
        say(
            "ADK left some runs without a score, so their pairs are not compared: {:,} with the "
            "full list and {:,} routed.".format(*unscored)
        )
    if result.billed_pairs < pairs:
        say(
            f"Tokens and dollars come from {result.billed_pairs:,} of {pairs:,} pairs of runs. "
            "The others got worse, failed, or lack a score or token counts, and are no saving."
        )
    for caveat in result.price_caveats:
        say(caveat)
    if result.worse:
        print("\nCases that got worse:")
    for case in result.worse:
        falls = [f"{name} {old:.2f} to {new:.2f}" for name, (old, new) in case.scores.items()]
        failure = f" A run failed with: {case.error}" if case.error else ""
        say(f"{case.case}: {', '.join(falls)}.{failure}", lead="  ")


def _print_verdict(result: "Comparison") -> None:
    say = printing.print_wrapped
    print()
    if result.dropped:
        say(f"Routing lowered {' and '.join(result.dropped)} beyond chance.", style="red")
    elif not result.pruned_runs:
        reasons = ", ".join(result.reasons)
        say(f"No run was pruned ({reasons}), so this does not show how your model copes.")
    elif result.worse:
        say("No score fell by more than chance explains. More --repeats would tell more surely.")
    elif any(result.unscored_runs.values()):
        say("No case that was scored got worse.")
    else:
        say("No case got worse.", style="green")
