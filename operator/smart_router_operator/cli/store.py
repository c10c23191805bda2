from pathlib import Path
from typing import Annotated

from smart_router_operator.cli.options import AsJson, Host, flag
from smart_router_operator.printing import start_server_log


def command(
    root: Annotated[Path, flag("DIR", "Where objects are kept.")],
    tls_cert: Annotated[Path, flag("FILE", "The certificate. It is reloaded when it changes.")],
    tls_key: Annotated[Path, flag("FILE", "The certificate's key.")],
    host: Host = None,
    port: Annotated[int, flag("N", "The HTTPS port.", min=0, max=65535)] = 8443,
    namespace: Annotated[
        list[str] | None, flag("NAME", "Serve only this namespace. May be repeated.")
    ] = None,
    namespace_quota: Annotated[
        str, flag("SIZE", "The most that one namespace may store, such as 80% or 2Gi.")
    ] = "80%",
    deleted_namespace_days: Annotated[
        float,
        flag(
            "N",
            "Days to keep a deleted namespace's data, if its retention period is unknown.",
            min=0,
        ),
    ] = 35,
    as_json: AsJson = False,
) -> None:
    """Serve the built-in store of artifacts and history.

    The chart runs this.

    \b
    Example:
      smart-router store --root /data --tls-cert tls.crt --tls-key tls.key
    """
    import asyncio
    import json
    import os

    from smart_router.errors import InputError
    from smart_router_operator.kube.client import own_cluster
    from smart_router_operator.store.server import StoreSettings, serve
    from smart_router_operator.store.space import NamespaceQuota

    def listening(bound: int) -> None:
        as_text = f"Serving {root} on port {bound}"
        print(json.dumps({"root": str(root), "port": bound}) if as_json else as_text, flush=True)

    quota = NamespaceQuota.parse(namespace_quota)
    if "KUBERNETES_SERVICE_HOST" not in os.environ:
        raise InputError(
            "the store checks tokens with Kubernetes, so it runs in a pod. "
            "Elsewhere, give a folder to the sidecar's --store"
        )
    start_server_log("smart_router_operator")
    settings = StoreSettings(
        root,
        tls_cert,
        tls_key,
        own_cluster(),
        host,
        port,
        frozenset(namespace or ()),
        quota=quota,
        deleted_namespace_days=deleted_namespace_days,
    )
    asyncio.run(serve(settings, listening))
