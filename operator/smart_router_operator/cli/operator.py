from pathlib import Path
from typing import Annotated, Literal

from smart_router.errors import InputError, first_problem
from smart_router_operator.cli.options import AsJson, Host, flag
from smart_router_operator.printing import start_server_log


def command(
    image: Annotated[str, flag("REF", "The image for Jobs and sidecars.")],
    store: Annotated[str, flag("URL", "The store: https://SERVICE or gs://BUCKET.")],
    tls_dir: Annotated[
        Path, flag("DIR", "The folder with tls.crt, tls.key and the store's ca.crt.")
    ],
    sidecar_image: Annotated[
        str | None, flag("REF", "The image for sidecars. Default: --image.")
    ] = None,
    sidecar_resources: Annotated[
        str, flag("JSON", "The sidecar's default requests and limits.")
    ] = "{}",
    lease: Annotated[
        str | None, flag("NAMESPACE/NAME", "Reconcile only while holding this Lease.")
    ] = None,
    image_pull_policy: Annotated[
        Literal["Always", "IfNotPresent", "Never"], flag("POLICY", "Always, IfNotPresent or Never.")
    ] = "IfNotPresent",
    image_pull_secret: Annotated[
        list[str] | None, flag("NAME", "A pull Secret in each app's namespace. May be repeated.")
    ] = None,
    namespace: Annotated[
        list[str] | None, flag("NAME", "Watch only this namespace. May be repeated.")
    ] = None,
    host: Host = None,
    webhook_port: Annotated[int, flag("N", "The webhook's HTTPS port.", min=0, max=65535)] = 10250,
    metrics_port: Annotated[
        int, flag("N", "The port for metrics and probes.", min=0, max=65535)
    ] = 8080,
    as_json: AsJson = False,
) -> None:
    """Run the operator and the webhook that injects sidecars.

    The chart runs this.

    \b
    Example:
      smart-router operator --image smart-router:0.1.0 --store gs://bucket --tls-dir tls/
    """
    import asyncio
    import json

    from pydantic import ValidationError

    from smart_router.storage.store import StoreAddress
    from smart_router_operator.api.specs import Resources
    from smart_router_operator.controller.runtime.process import OperatorSettings, serve
    from smart_router_operator.controller.state import Installation

    if not store.startswith(("https://", "gs://")):
        raise InputError(f"--store {store} is not one that pods can reach: give https:// or gs://")

    lease_namespace, _, lease_name = (lease or "").partition("/")
    if lease and not (lease_namespace and lease_name):
        raise InputError(f"--lease {lease} is not NAMESPACE/NAME")
    try:
        resources = Resources.model_validate_json(sidecar_resources)
    except ValidationError as error:
        raise InputError(f"--sidecar-resources: {first_problem(error)}") from error

    def listening(webhook: int, metrics: int) -> None:
        ports = {"webhookPort": webhook, "metricsPort": metrics}
        as_text = f"Serving the webhook on port {webhook}, and metrics on port {metrics}"
        print(json.dumps(ports) if as_json else as_text, flush=True)

    start_server_log("smart_router_operator")
    secrets = tuple(image_pull_secret or ())
    installation = Installation(
        image, StoreAddress(url=store), image_pull_policy, secrets, sidecar_image, resources
    )
    namespaces = tuple(dict.fromkeys(namespace or ()))
    settings = OperatorSettings(
        installation,
        tls_dir,
        namespaces,
        host,
        webhook_port,
        metrics_port,
        (lease_namespace, lease_name) if lease else None,
    )
    asyncio.run(serve(settings, listening))
