"""Reads an app's objects from the user's cluster, for `doctor` and `status`."""

from contextlib import suppress
from dataclasses import dataclass, field

from smart_router_operator.api import names, statuses
from smart_router_operator.kube import workloads
from smart_router_operator.kube.client import ApiError, Cluster, user_cluster
from smart_router_operator.kube.requests import Json, Kind
from smart_router_operator.kube.workloads import RefusedWorkload

_OUR_PODS = "app.kubernetes.io/name=smart-router,app.kubernetes.io/component in (operator,store)"


@dataclass(frozen=True)
class ClusterState:
    app: str
    namespace: str
    pods: list[Json] = field(default_factory=list)
    holdout: Json | None = None
    generations: list[Json] = field(default_factory=list)
    claims: list[Json] = field(default_factory=list)  # of the namespace
    # The operator's and the store's, in any namespace. None: this user may not list them.
    our_pods: list[Json] | None = None
    our_claims: list[Json] = field(default_factory=list)
    refused: list[RefusedWorkload] = field(default_factory=list)
    why_operator_unready: ApiError | None = None  # in its own words


def fetch_state(app: str, namespace: str | None) -> ClusterState:
    names.check_app_name(app)
    with user_cluster(namespace) as cluster:
        here = cluster.namespace
        holdouts, generations = cluster.all(Kind.HOLDOUT, here), cluster.all(Kind.GENERATION, here)
        our_pods, our_claims = _installation(cluster)
        return ClusterState(
            app=app,
            namespace=here,
            pods=cluster.all(Kind.POD, here, labelSelector=f"{names.APP_LABEL}={app}"),
            holdout=next((each for each in holdouts if each["metadata"]["name"] == app), None),
            generations=[each for each in generations if each["spec"]["app"] == app],
            claims=cluster.all(Kind.CLAIM, here),
            our_pods=our_pods,
            our_claims=our_claims,
            refused=_refused_workloads(cluster, app),
            why_operator_unready=_ask_operator(cluster, our_pods or []),
        )


def _installation(cluster: Cluster) -> tuple[list[Json] | None, list[Json]]:
    try:
        pods = cluster.all(Kind.POD, None, labelSelector=_OUR_PODS)
        namespaces = sorted({pod["metadata"]["namespace"] for pod in pods})
        return pods, [claim for each in namespaces for claim in cluster.all(Kind.CLAIM, each)]
    except ApiError as error:
        if error.status != 403:
            raise
        return None, []


def _refused_workloads(cluster: Cluster, app: str) -> list[RefusedWorkload]:
    """From the Events themselves, since the operator may be down or the app have no Holdout."""
    found = []
    with suppress(ApiError):  # without the rights, the Holdout's condition must do
        events = cluster.all(Kind.EVENT, cluster.namespace, fieldSelector=workloads.REFUSAL_EVENTS)
        in_order = sorted(events, key=workloads.happened_at)
        for address, event in {workloads.workload_of(each): each for each in in_order}.items():
            if address and (workload := cluster.get(*address)):
                found.append(workloads.refusal(event, workload))
    return [each for each in found if each and each.app == app]


def is_ready(pod: Json) -> bool:
    conditions = pod.get("status", {}).get("conditions", [])
    return any((each["type"], each["status"]) == ("Ready", "True") for each in conditions)


def part_of(pod: Json) -> str:
    """`operator` or `store`"""
    return str(pod["metadata"]["labels"]["app.kubernetes.io/component"])


def _ask_operator(cluster: Cluster, our_pods: list[Json]) -> ApiError | None:
    operators = [pod for pod in our_pods if part_of(pod) == "operator"]
    running = [pod["metadata"] for pod in operators if pod["status"].get("phase") == "Running"]
    if running and not any(map(is_ready, operators)):
        pod = Kind.POD.path(running[0]["namespace"], f"{running[0]['name']}:{names.METRICS_PORT}")
        try:
            cluster.send("GET", f"{pod}/proxy/readyz")
        except ApiError as error:
            if error.reason in (statuses.OPERATOR_FORBIDDEN, statuses.OPERATOR_UNREADY):
                return error
    return None
