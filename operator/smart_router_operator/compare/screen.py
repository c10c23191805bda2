"""What `compare --app` does and says."""

from pathlib import Path

from smart_router.providers.pricing import Pricing
from smart_router.signals import exiting_on_sigterm
from smart_router_operator import printing
from smart_router_operator.compare.evaluator import AdkEvaluator
from smart_router_operator.compare.pairs import Comparison, PairedChange, compare
from smart_router_operator.compare.runs import require_routing, run_pairs
from smart_router_operator.qualify.project import load_project, users_code


def compare_on_eval_set(
    app: str,
    evalset: Path,
    config: Path | None,
    repeats: int,
    flags: list[str],
    overrides: Pricing,
    *,
    as_json: bool,
) -> bool:
    """Returns whether a score fell beyond chance. `flags` are the sidecar's."""
    with users_code():
        project = load_project(app)  # first, since a custom criterion may live in it
        evaluator = AdkEvaluator.load(evalset, config)
    require_routing(project)
    cases = len(evaluator.cases)
    printing.console(stderr=as_json).print(
        f"This calls your agent's real model and tools in {2 * cases * repeats:,} runs: "
        f"{cases:,} cases, each {repeats} with the full list and {repeats} routed."
    )
    with exiting_on_sigterm(), users_code(), printing.progress() as progress:
        pairs = run_pairs(project, evaluator, repeats, flags, progress)
    result = compare(pairs, evaluator.criteria, overrides)
    if as_json:
        printing.print_json(result)
    else:
        _print_table(result)
        _print_findings(result)
        _print_verdict(result)
    return bool(result.dropped)


def _print_table(result: Comparison) -> None:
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


def _row(label: str, each: PairedChange, form: str) -> list[str]:
    interval = " to ".join(f"{end:+{form}}" for end in each.interval or ())
    figures = f"{each.full_list:{form}}", f"{each.routed:{form}}", f"{each.change:+{form}}"
    return [label, *figures, interval]


def _print_findings(result: Comparison) -> None:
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


def _print_verdict(result: Comparison) -> None:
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
