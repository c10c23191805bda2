from datetime import UTC, datetime

from smart_router_operator.cli.options import AppName, AsJson, Namespace
from smart_router_operator.printing import print_json, print_wrapped


def command(
    name: AppName,
    namespace: Namespace = None,
    as_json: AsJson = False,
) -> None:
    """Show what an app's router is doing, and whether it pays.

    \b
    Example:
      smart-router status support
    """
    from smart_router_operator.kube.cluster_state import fetch_state
    from smart_router_operator.status.screen import screen
    from smart_router_operator.status.summary import read_ledger, summarise

    cluster, now = fetch_state(name, namespace), datetime.now(UTC)
    status = summarise(cluster, *read_ledger(name, cluster.namespace), now)
    if as_json:
        print_json(status)
        return
    for label, text in screen(status, now):
        print_wrapped(text, f"{label:<14}", style="red" if label == "Problem" else None)
