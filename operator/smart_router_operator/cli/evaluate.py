from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from smart_router.errors import InputError
from smart_router.limits import DEFAULT_MAX_DECLARATIONS
from smart_router_operator import printing
from smart_router_operator.cli.options import (
    ArtifactFolder,
    AsJson,
    CatalogFile,
    EmbedderName,
    HistoryFiles,
    Judges,
    KeepCache,
    MaxDeclarations,
    PricedModel,
    PricingFile,
    Recovery,
    RoutedShare,
    SessionsPerDay,
    TargetComplete,
    TopUpChoice,
    flag,
    model_settings,
    read_pricing,
)

if TYPE_CHECKING:
    from smart_router_operator.evaluation.evaluate import Evaluation


def command(
    catalog: CatalogFile,
    history: HistoryFiles,
    artifact: ArtifactFolder = None,
    report: Annotated[
        Path | None, flag("OUT.html", "Also write a report as one HTML page.")
    ] = None,
    unseen: Annotated[
        int,
        flag(
            "N",
            "Hide N tools from training, and score the sessions that need them separately.",
            min=0,
        ),
    ] = 0,
    seed: Annotated[int, flag("N", "The seed for choosing test sessions and hidden tools.")] = 0,
    target_complete: TargetComplete = 0.98,
    judges: Judges = "xgboost,prototype",
    embedder: EmbedderName = None,
    route_fraction: RoutedShare = 1,
    max_declarations: MaxDeclarations = DEFAULT_MAX_DECLARATIONS,
    top_up: TopUpChoice = "append",
    recovery: Recovery = True,
    keep_cache: KeepCache = True,
    model: PricedModel = None,
    pricing: PricingFile = None,
    sessions_per_day: SessionsPerDay = None,
    as_json: AsJson = False,
) -> None:
    """Replay a history to estimate a router's misses and saving.

    Without --artifact, it trains on four fifths of the history and tests on the rest.

    \b
    Example:
      smart-router evaluate --catalog tools.json --history history.jsonl --top-up lean
    """
    from smart_router.protocol import TopUp
    from smart_router.providers.profiles import profile_for
    from smart_router.storage.artifact import decode, read
    from smart_router_operator.evaluation import trials
    from smart_router_operator.evaluation.evaluate import evaluate
    from smart_router_operator.history.readers import read_catalog, read_history
    from smart_router_operator.replay.player import trial_rollout
    from smart_router_operator.replay.script import usual_model

    settings = model_settings(judges, embedder, target_complete=target_complete)
    if artifact and (unseen or settings.model_dump() != type(settings)().model_dump()):
        raise InputError(
            "--unseen, --target-complete, --judges and --embedder shape training: "
            "leave them out, or leave out --artifact"
        )
    if report and not report.parent.is_dir():
        raise InputError(f"--report: the folder {report.parent} does not exist")
    if report and report.is_dir():
        raise InputError(f"--report {report} is a folder; name a file")
    overrides = read_pricing(pricing)
    tools, sessions = read_catalog(catalog), read_history(history)
    price = profile_for(model or usual_model(sessions), overrides).price
    rollout = trial_rollout(
        route_fraction,
        max_declarations=max_declarations,
        top_up=TopUp(top_up),
        recovery=recovery,
        keep_cache=keep_cache,
        pricing=overrides,
    )
    with printing.progress() as progress:
        if artifact:
            trial = trials.of_artifact(decode(read(artifact)), sessions)
        else:
            trial = trials.of_history(tools, sessions, settings, price, unseen, seed, progress)
        progress("Replaying the sessions", 0)
        result = evaluate(trial, tools, sessions, rollout, model, sessions_per_day)
    if report:
        from smart_router_operator.report.page import render_evaluation

        report.write_text(render_evaluation(result), encoding="utf-8")
    if as_json:
        printing.print_json(result)
    else:
        _print_summary(result, report)


def _print_summary(result: "Evaluation", report: Path | None) -> None:
    from smart_router_operator.evaluation import findings

    printing.print_wrapped(f"{result.method} {findings.on_unseen(result)}")
    print()
    printing.print_table(findings.COMPARISON_HEADER, findings.comparison(result))
    print()
    for finding in findings.findings(result):
        printing.print_wrapped(finding)
    if missed := [f"{tool.name} ({tool.missed})" for tool in result.most_missed[:5]]:
        lead = "Most asked for: " if result.top_up == "lean" else "Most missed: "
        printing.print_wrapped(", ".join(missed), lead)
    if report:
        printing.print_wrapped(f"Wrote {report}")
