from pathlib import Path
from typing import Annotated

import typer

from smart_router.errors import InputError
from smart_router_operator import printing
from smart_router_operator.cli.options import (
    AppTarget,
    ArtifactFolder,
    AsJson,
    NeverPrune,
    PricingFile,
    Recovery,
    TopUpChoice,
    catalog_flag,
    flag,
    read_pricing,
)


def command(
    history: Annotated[
        list[str] | None, flag("FILE...", "Logs that hold whole requests or messages.")
    ] = None,
    upstream: Annotated[str | None, flag("URL", "The model's base URL, for --history.")] = None,
    catalog: Annotated[Path | None, catalog_flag("The tools, for a log that has none.")] = None,
    model: Annotated[str | None, flag("NAME", "The model to ask. Default: the log's.")] = None,
    steps: Annotated[int, flag("N", "How many of the log's steps to rehearse.", min=1)] = 400,
    yes: Annotated[bool, typer.Option("--yes", help="Agree to the cost that it states.")] = False,
    app: AppTarget = None,
    evalset: Annotated[Path | None, flag("FILE", "An ADK eval set, for --app.")] = None,
    artifact: ArtifactFolder = None,
    top_up: TopUpChoice = "append",
    recovery: Recovery = True,
    never_prune: NeverPrune = None,
    config: Annotated[
        Path | None, flag("FILE", "ADK's criteria. Default: test_config.json beside the eval set.")
    ] = None,
    repeats: Annotated[
        int, flag("N", "How often each case runs with routing, and without.", min=1)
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
        from smart_router_operator.compare.logged.screen import compare_logged, print_comparison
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
    from smart_router_operator.compare.screen import compare_on_eval_set

    fell = compare_on_eval_set(app, evalset, config, repeats, flags, overrides, as_json=as_json)
    raise typer.Exit(1 if fell else 0)
