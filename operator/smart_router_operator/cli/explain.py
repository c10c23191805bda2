from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from smart_router.errors import InputError
from smart_router.limits import DEFAULT_MAX_DECLARATIONS
from smart_router_operator import printing
from smart_router_operator.cli.options import (
    ArtifactFolder,
    AsJson,
    MaxDeclarations,
    PricingFile,
    Recovery,
    RoutedShare,
    TopUpChoice,
    catalog_flag,
    flag,
    read_pricing,
)

if TYPE_CHECKING:
    from smart_router.routing.outcome import Explanation, MenuChoice
    from smart_router_operator.evaluation.explain import ExplainedTurn

# The kinds of evidence that a person can read, under short headings. --json has them all.
_EVIDENCE = {
    "similarity": "meaning",
    "keywords": "keywords",
    "clause_match": "clause",
    "upstream": "upstream",
    "similar_tools": "similar",
    "near_votes": "votes",
    "centroid": "centroid",
    "head": "head",
    "frequency": "frequency",
}
_WHY_NOT = {
    "small": "there are too few tools for pruning to be worth a risk",
    "cheap": "no menu's saving outweighs its risk of a miss",
    "floor": "a menu would take the prompt under the model's cache floor",
    "lowconf": (
        "no shorter list is safe enough. The message asks for nothing, could not be read whole, "
        "or may need tools that every menu lacks"
    ),
}


def command(
    message: Annotated[
        list[str],
        typer.Argument(metavar="MESSAGE...", help="A session's first message, and any later ones."),
    ],
    artifact: ArtifactFolder = None,
    catalog: Annotated[
        Path | None, catalog_flag("The tool declarations. Default: the artifact's.")
    ] = None,
    agent: Annotated[
        str | None, flag("NAME", "The agent to route for. Default: the one with most sessions.")
    ] = None,
    model: Annotated[str | None, flag("NAME", "The model whose prices to use.")] = None,
    route_fraction: RoutedShare = 1,
    max_declarations: MaxDeclarations = DEFAULT_MAX_DECLARATIONS,
    top_up: TopUpChoice = "append",
    recovery: Recovery = True,
    called: Annotated[
        list[str] | None,
        flag(
            "NAMES", "The tools that a turn called, separated by commas. Repeat it for each turn."
        ),
    ] = None,
    pricing: PricingFile = None,
    top: Annotated[int, flag("N", "How many tools to show.", min=1, max=50)] = 10,
    as_json: AsJson = False,
) -> None:
    """Show how a message or a conversation is routed, and why.

    With --catalog and no --artifact, it uses an untrained router.

    \b
    Examples:
      smart-router explain "Where is my parcel?" --artifact router/
      smart-router explain "Where is my parcel?" "Cancel it" --artifact router/ --top-up lean
    """
    from smart_router.protocol import TopUp
    from smart_router.providers.profiles import profile_for
    from smart_router.storage.artifact import decode, read
    from smart_router_operator.evaluation.explain import explain
    from smart_router_operator.history.readers import read_catalog
    from smart_router_operator.replay.player import trial_rollout

    if not artifact and not catalog:
        raise InputError("give --artifact, --catalog or both")
    rollout = trial_rollout(
        route_fraction,
        max_declarations=max_declarations,
        top_up=TopUp(top_up),
        recovery=recovery,
        pricing=read_pricing(pricing),
    )
    decision, explanation, turns = explain(
        message,
        [names.replace(",", " ").split() for names in called or []],
        decode(read(artifact)) if artifact else None,
        read_catalog(catalog) if catalog else None,
        agent,
        rollout,
        model,
    )
    caveat = profile_for(model, rollout.pricing).caveat if model else None
    if as_json:
        printing.print_json(
            {
                "reason": decision.reason,
                "tools": decision.menu,
                "ranking": [
                    {**dict(tool), "evidence": explanation.evidence[tool.name]}
                    for tool in explanation.ranking
                ],
                "candidates": explanation.candidates,
                "missCostTokens": explanation.miss_cost_tokens,
                "turns": turns,
                "priceCaveat": caveat,
            }
        )
    else:
        _print_ranking(explanation, top)
        _print_decision(decision, explanation)
        if turns[1:] or top_up != "none":
            _print_turns(turns)
        if caveat:
            printing.print_wrapped(caveat)


def _print_ranking(explanation: "Explanation", top: int) -> None:
    rows = [(tool, explanation.evidence[tool.name]) for tool in explanation.ranking[:top]]
    kinds = [kind for kind in _EVIDENCE if kind in rows[0][1]]
    printing.print_table(
        ["tool", "chance", *(_EVIDENCE[kind] for kind in kinds)],
        [
            [tool.name, f"{tool.score:.1%}", *(f"{evidence[kind]:.2f}" for kind in kinds)]
            for tool, evidence in rows
        ],
    )


def _print_decision(decision: "MenuChoice", explanation: "Explanation") -> None:
    miss_cost = f"{explanation.miss_cost_tokens:,.0f}"
    print(f"\nExpected cost = billed tokens (simulated) + chance of a miss x {miss_cost}\n")
    printing.print_table(
        ["menu", "tools", "warm", "billed", "miss", "expected cost", ""],
        [
            [
                option.label,
                option.tools,
                f"{option.warm:.0%}",
                f"{option.billed_tokens:,.0f}",
                f"{option.miss:.1%}",
                f"{option.expected_cost:,.0f}",
                "chosen" if option.chosen else "",
            ]
            for option in explanation.candidates
        ],
    )
    print()
    outcome = f"send {', '.join(decision.menu or [])}"
    if why := _WHY_NOT.get(decision.reason):
        widest = f"the widest set ({decision.reason}): {why}. The full list is over the limit, so"
        outcome = (
            f"{widest} {outcome}" if decision.menu else f"not pruned ({decision.reason}): {why}."
        )
    printing.print_wrapped(outcome, "Decision: ")


def _print_turns(turns: "list[ExplainedTurn]") -> None:
    for number, turn in enumerate(turns, start=1):
        print()
        printing.print_wrapped(turn.message, f"Turn {number}: ")
        printing.print_wrapped(", ".join(turn.handed) or "nothing", "  Handed over: ")
        matches = (f"{name} ({state})" for name, state in turn.best_matches.items())
        printing.print_wrapped(", ".join(matches), "  Best matches: ")
        if turn.missed:
            printing.print_wrapped(", ".join(turn.missed), "  Not foreseen: ")
