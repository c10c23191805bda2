import json
import logging
import os
from typing import Annotated

import typer

from smart_router_operator.cli.options import AsJson, flag, read_pricing
from smart_router_operator.printing import start_server_log

# Values stay text until the server checks them, so that under --supervise a bad variable
# cannot end PID 1 and take the pod out of service.
Text = str | None
SETTINGS = {"auto_envvar_prefix": "SMART_ROUTER"}
_NOT_THE_SERVERS = {"as_json", "proxy_port", "upstream"}


def command(
    context: typer.Context,
    artifact: Annotated[
        Text, flag("DIR", "The folder that `train` or `pull` wrote. Default: route untrained.")
    ] = None,
    mode: Annotated[
        Text, flag("MODE", "disabled (or off), shadow or active. Default: disabled.")
    ] = None,
    route_fraction: Annotated[
        Text, flag("X", "The share of sessions to enrol. Default: 0.")
    ] = None,
    holdout_fraction: Annotated[
        Text, flag("X", "The share of enrolled sessions that keeps the full list. Default: 0.1.")
    ] = None,
    never_prune: Annotated[
        Text, flag("NAMES", "Tools to keep on every menu, separated by commas.")
    ] = None,
    recovery: Annotated[
        bool | None, flag(None, "Let the model ask for tools with find_tools. Default: on.")
    ] = None,
    keep_cache: Annotated[
        bool | None,
        flag(None, "Keep tools in one order, and add missing cache marks. Default: on."),
    ] = None,
    top_up: Annotated[
        Text, flag("HOW", "The kind of top-up: none, append (default) or lean.")
    ] = None,
    max_declarations: Annotated[
        Text, flag("N", "The most tools that the model accepts. Default: its own limit, or 512.")
    ] = None,
    pricing: Annotated[Text, flag("FILE", "Your own prices, in YAML or JSON.")] = None,
    rehearse_usd_per_day: Annotated[
        Text,
        flag(
            "USD",
            "What all sidecars with this --store may spend on rehearsals in a day. Default: 0.",
        ),
    ] = None,
    store: Annotated[
        Text, flag("URL", "A folder or gs://BUCKET for history. Default: record nothing.")
    ] = None,
    namespace: Annotated[
        Text, flag("NAME", "History is stored under NAMESPACE/APP/. Default: default.")
    ] = None,
    app: Annotated[Text, flag("NAME", "The app's name in the store. Default: default.")] = None,
    history_text: Annotated[
        Text,
        flag(
            "WHAT", "Which messages to record: none (default), opening (the first) or turns (all)."
        ),
    ] = None,
    redact: Annotated[
        list[str] | None,
        flag("REGEX", "Also remove what this matches from stored text. May be repeated."),
    ] = None,
    rollout: Annotated[
        Text,
        flag("FILE", "Take the settings above from the operator's file, and ignore their flags."),
    ] = None,
    port: Annotated[
        Text, flag("N", "The port on 127.0.0.1. 0 takes a free one. Default: 7878.")
    ] = None,
    status_port: Annotated[
        Text, flag("N", "A second port that serves only /status and /metrics.")
    ] = None,
    status_host: Annotated[
        Text, flag("ADDRESS", "Where the status port listens. Default: every interface.")
    ] = None,
    proxy_port: Annotated[Text, flag("N", "Also run the proxy, on this port of 127.0.0.1.")] = None,
    upstream: Annotated[
        list[str] | None, flag("NAME=URL", "Where the proxy sends /NAME/. May be repeated.")
    ] = None,
    judges: Annotated[
        Text, flag("NAMES", "Any of xgboost, prototype and llm_live. Default: as trained.")
    ] = None,
    judge_model: Annotated[
        Text, flag("MODEL", "The model that llm_live asks. Default: gemini-3.5-flash-lite.")
    ] = None,
    judge_deadline: Annotated[
        Text, flag("SECONDS", "How long to wait for llm_live. Default: 0.7.")
    ] = None,
    flush_seconds: Annotated[
        Text, flag("SECONDS", "How often history is written to the store. Default: 30.")
    ] = None,
    memory_mib: Annotated[
        Text, flag("N", "Refuse work that would need more memory than this. Default: 400.")
    ] = None,
    token_file: Annotated[
        Text, flag("FILE", "The token for the built-in store. Default: the pod's.")
    ] = None,
    supervise: Annotated[
        bool, typer.Option("--supervise", help="Restart the server or the proxy if it exits.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Serve routing decisions, and optionally the proxy.

    The operator injects this into an app's pods. Each flag has a variable, such as
    SMART_ROUTER_ROUTE_FRACTION for --route-fraction. The flag wins if both are set.

    \b
    Example:
      smart-router sidecar --artifact router/ --mode active --route-fraction 1
    """
    from smart_router.server.process.launch import launch

    given = {name: value for name, value in context.params.items() if value or value is False}
    flags = {name: value for name, value in given.items() if name not in _NOT_THE_SERVERS}
    source = context.get_parameter_source("redact")
    if source and source.name == "ENVIRONMENT":
        # Typer splits a variable at its spaces, and a pattern may hold some.
        flags["redact"] = list(filter(None, os.environ["SMART_ROUTER_REDACT"].splitlines()))
    upstreams = [
        each.strip() for text in upstream or () for each in text.split(",") if each.strip()
    ]
    start_server_log("smart_router")
    logging.getLogger("urllib3").setLevel(logging.ERROR)  # we report an outage once, not each retry

    def announce(port: int, proxy_port: int | None) -> None:
        url, proxy_url = (f"http://127.0.0.1:{each}" for each in (port, proxy_port))
        facts, text = {"url": url, "port": port}, f"Serving {url}"
        if proxy_port:
            facts |= {"proxyUrl": proxy_url, "proxyPort": proxy_port}
            text += f", and the proxy on {proxy_url}"
        print(json.dumps(facts) if as_json else text, flush=True)

    raise typer.Exit(launch(flags, proxy_port or None, upstreams, announce, read_pricing))
