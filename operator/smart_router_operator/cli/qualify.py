from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from smart_router_operator.cli.options import (
    AppTarget,
    AsJson,
    MenuTools,
    OptionalCatalog,
    PricingFile,
    SessionsPerDay,
    flag,
    read_pricing,
)
from smart_router_operator.printing import (
    console,
    print_json,
)


def command(
    app: AppTarget = None,
    catalog: OptionalCatalog = None,
    model: Annotated[
        str | None, flag("NAME", "The model whose prices to use. Default: each agent's own.")
    ] = None,
    api: Annotated[
        Literal["chat", "responses"] | None,
        typer.Option(help="Which of OpenAI's APIs the agent uses. Default: the catalogue's form."),
    ] = None,
    sessions_per_day: SessionsPerDay = None,
    pricing: PricingFile = None,
    model_calls: Annotated[
        int, flag("N", "The number of model calls in a typical session.", min=1)
    ] = 4,
    pods: Annotated[int, flag("N", "The number of pods that would run a sidecar.", min=1)] = 2,
    usd_per_pod: Annotated[
        float | None, flag("X", "The monthly cost of a sidecar. Default: $2.52.", min=0, max=1e6)
    ] = None,
    cache_control: Annotated[
        bool | None,
        typer.Option(
            help="Whether requests ask Claude to cache. Default: read from --app, else yes."
        ),
    ] = None,
    history_tokens: Annotated[
        int, flag("N", "The tokens of conversation in a typical later call.", min=0)
    ] = 500,
    instruction_tokens: Annotated[
        int | None,
        flag(
            "N", "The tokens in the instruction. Default: measured from --app, else 2,000.", min=0
        ),
    ] = None,
    menu_tools: MenuTools = None,
    write_catalog: Annotated[
        Path | None, flag("FILE", "Save the tool declarations to this file.")
    ] = None,
    write_arguments: Annotated[
        Path | None,
        flag("FILE", "List the tools' required arguments in this file, for you to mark. Optional."),
    ] = None,
    arguments: Annotated[
        Path | None,
        flag("FILE", "Read your marks, and report which tools need no earlier call. Optional."),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Estimate the saving from the tool declarations alone.

    It needs no cluster and no credentials. Each agent gets a verdict: GO, TRAP (the bill would
    rise), TOO_SMALL (not worth it) or OVER_LIMIT (more tools than the model accepts).

    \b
    Examples:
      smart-router qualify --app my_agent.agent:root_agent --write-catalog tools.json
      smart-router qualify --catalog tools.json --model gemini-3.5-flash --sessions-per-day 5000
    """
    from dataclasses import replace

    from smart_router_operator.qualify import arguments as marks
    from smart_router_operator.qualify import inputs, screen
    from smart_router_operator.qualify.payoff import qualify
    from smart_router_operator.qualify.worth import weigh

    prices = read_pricing(pricing)
    markings = marks.read_markings(arguments) if arguments else {}
    if write_arguments and write_arguments.is_file() and write_arguments.stat().st_size:
        markings = marks.read_markings(write_arguments) | markings
    agents = inputs.declared_agents(app, catalog)
    flags = {
        "model": model,
        "api": api,
        "instruction_tokens": instruction_tokens,
        "asks_for_cache": cache_control,
    }
    given: dict[str, Any] = {
        name: value for name, value in flags.items() if value not in (None, "")
    }
    agents = [replace(agent, **given) for agent in agents]
    results = [qualify(agent, history_tokens, menu_tools, prices, model_calls) for agent in agents]
    worth = weigh(results, sessions_per_day, pods, usd_per_pod)
    tools = inputs.all_tools(agents)
    reached = marks.measure_reach(tools, markings)

    notes = console(stderr=True)
    if unknown := marks.unknown_markings(tools, markings):
        notes.print(f"warning: marked, but required by no tool: {', '.join(unknown)}")
    if write_catalog:
        inputs.write_file(write_catalog, inputs.render_catalog(tools))
        notes.print(f"Wrote {len(tools)} tools to {write_catalog}.")
    if write_arguments:
        listed = marks.list_arguments(tools)
        inputs.write_file(write_arguments, marks.render_markings(listed, markings))
        notes.print(f"Wrote {len(listed)} arguments to {write_arguments}.")

    if as_json:
        print_json({**worth.model_dump(), "agents": results, "reach": reached})
        return
    screen.print_agents(results)
    if marked_in := write_arguments or arguments:
        screen.print_reach(reached, marked_in)
    screen.print_dollars(results, worth, model_calls, pods, own_price=usd_per_pod is not None)
    screen.print_verdict(worth, from_catalog=catalog is not None)
