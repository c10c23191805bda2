from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from smart_router.errors import InputError
from smart_router_operator import printing
from smart_router_operator.cli.options import (
    AsJson,
    CatalogFile,
    EmbedderName,
    HistoryFiles,
    Judges,
    PricedModel,
    PricingFile,
    TargetComplete,
    TopUpChoice,
    flag,
    model_settings,
    read_pricing,
)

if TYPE_CHECKING:
    from smart_router.storage.artifact import Artifact


def command(
    catalog: CatalogFile,
    history: HistoryFiles,
    out: Annotated[Path, flag("DIR", "Where to write the artifact.")],
    target_complete: TargetComplete = 0.98,
    target_foreseen: Annotated[
        float, flag("X", "With lean, the share of first calls that must need no find_tools.")
    ] = 0.9,
    judges: Judges = "xgboost,prototype",
    embedder: EmbedderName = None,
    menus: Annotated[
        int | None, flag("N", "The number of shared menus per agent. Default: tuned.")
    ] = None,
    max_tools: Annotated[int | None, flag("N", "The most tools on a pruned menu.")] = None,
    miss_cost_tokens: Annotated[
        float | None, flag("N", "The cost of a missing tool, in tokens. Default: tuned.")
    ] = None,
    top_up: TopUpChoice = "none",
    model: PricedModel = None,
    pricing: PricingFile = None,
    as_json: AsJson = False,
) -> None:
    """Train a router from a catalogue and a history.

    One router works with every kind of top-up, so --top-up only chooses which figures to print.

    \b
    Example:
      smart-router train --catalog tools.json --history history.jsonl --out router/
    """
    from smart_router.protocol import TopUp
    from smart_router.providers.profiles import profile_for
    from smart_router.storage.artifact import ARTIFACT_FILE, save
    from smart_router_operator.history.readers import read_catalog, read_history
    from smart_router_operator.replay.script import usual_model
    from smart_router_operator.training.trainer import train

    settings = model_settings(
        judges,
        embedder,
        target_complete=target_complete,
        target_foreseen=target_foreseen,
        count=menus,
        max_tools=max_tools,
        miss_cost_tokens=miss_cost_tokens,
    )
    if file := next((path for path in (out, *out.parents) if path.is_file()), None):
        raise InputError(f"--out: {file} is a file; name a folder")
    prices = read_pricing(pricing)
    tools, sessions = read_catalog(catalog), read_history(history)
    with printing.progress() as report:
        artifact = train(
            tools,
            sessions,
            settings,
            progress=report,
            top_up=TopUp(top_up),
            pricing=prices,
            model=model,
        )
    if caveat := profile_for(model or usual_model(sessions), prices).caveat:
        printing.print_text(caveat, stderr=True)
    sha256 = save(artifact, out)
    if as_json:
        written = {"artifact": out / ARTIFACT_FILE, "sha256": sha256, "tools": len(tools)}
        printing.print_json(written | artifact.report.model_dump())
    else:
        print(f"Wrote {out / ARTIFACT_FILE} (sha256 {sha256[:12]})\n")
        _print_summary(artifact)


def _print_summary(artifact: "Artifact") -> None:
    whole, targets = artifact.report, artifact.settings.menus
    rows: list[list[object]] = []
    validated, notes = 0, list[str]()
    for name, report in whole.agents.items():
        if (model := artifact.agents[name]) is None:
            rows.append([name or "-", f"{report.sessions:,}", "", "", "too few sessions", ""])
            continue
        calls = dict(zip(model.tools, model.frequency.tolist(), strict=True))
        is_lean = whole.top_up == "lean" and not model.lean_follows_append
        menus = model.lean.audiences[0].demand if is_lean else model.plans[0].pool.menus
        shown = printing.describe_agent(name, len(model.tools), calls) if name else "-"
        row: list[object] = [shown, f"{report.sessions:,}", len(model.tools), len(menus)]
        notes += [f"{name}: {note}" if name else note for note in report.notes]
        if figures := report.figures(whole.top_up):
            validated += figures.sessions
            rows.append([*row, f"{figures.complete:.1%}", f"{figures.saving:z.1%}"])
        else:
            rows.append([*row, "not validated", ""])
    printing.print_table(["agent", "sessions", "tools", "shared menus", "complete", "saving"], rows)
    printing.print_text("".join(f"\n{note}\n" for note in notes))
    if whole.saving_interval is None:
        print(
            f"The router can be used with --top-up {whole.top_up}, but that was not validated,"
            " because the history lacks the text of later turns."
            "\nTo record it, set history.text to turns in the Holdout."
        )
        return
    if whole.top_up == "lean":
        met = f"Foreseen: {whole.foreseen:.1%} of first calls in"
        target = targets.target_foreseen
    else:
        met, target = f"Complete: {whole.complete:.1%} of", targets.target_complete
    print(f"{met} {validated:,} sessions, cross-validated (target {target:.1%})")
    low, high = whole.saving_interval
    print(
        f"Estimated saving: {whole.saving:z.1%} of the whole bill"
        f" (simulated; 95% interval {low:z.1%} to {high:z.1%})"
    )
