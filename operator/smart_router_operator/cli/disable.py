from smart_router_operator.cli.options import AppName, AsJson, Namespace
from smart_router_operator.printing import print_json, print_wrapped


def command(
    name: AppName,
    namespace: Namespace = None,
    as_json: AsJson = False,
) -> None:
    """Turn an app's routing off within seconds.

    It works even while the operator is down.

    \b
    Example:
      smart-router disable support -n shop
    """
    from smart_router_operator.api import names
    from smart_router_operator.kube.client import user_cluster
    from smart_router_operator.kube.kill_switch import disable

    names.check_app_name(name)
    with user_cluster(namespace) as cluster:
        told = disable(cluster, name)
    undo = f"kubectl annotate holdout {name} -n {cluster.namespace} {names.DISABLED_ANNOTATION}-"
    if as_json:
        print_json({"app": name, "namespace": cluster.namespace, "podsTold": told, "undo": undo})
        return
    print_wrapped(f"Routing is off for {cluster.namespace}/{name}. Pods told: {told}.")
    print(f"To turn it on again, once the operator runs:\n  {undo}")
