"""An app's store, from a laptop: through the API server, with nothing but a kubeconfig."""

import re
import time

from pydantic import ValidationError

from smart_router.errors import InputError, SmartRouterError, first_problem
from smart_router.storage.backends import open_store
from smart_router.storage.builtin import TOKEN_HEADER, BuiltinStore
from smart_router.storage.rollout import ROLLOUT_KEY, Rollout
from smart_router.storage.store import JOB_AUDIENCE, Store, StoreError
from smart_router_operator.api.names import rollout_name
from smart_router_operator.kube.client import ApiError, Cluster, api_error, user_cluster
from smart_router_operator.kube.requests import Kind

_SERVICE_URL = re.compile(
    r"https://(?P<name>[\w-]+)\.(?P<namespace>[\w-]+)\.svc[\w.-]*(:(?P<port>\d+))?/?"
)
_ACCOUNT = "default"  # every namespace has it, and the store looks only at the namespace
_TOKEN_SECONDS = 600  # the least that Kubernetes grants


def connect(app: str, namespace: str | None = None) -> tuple[Rollout, Store]:
    with user_cluster(namespace) as cluster:
        rollout = _read_rollout(cluster, app)
    if rollout.store is None:
        raise SmartRouterError(f"the operator has given {app} no store")
    if rollout.store.url.startswith("gs://"):
        return rollout, open_store(rollout.store)
    service = _SERVICE_URL.fullmatch(rollout.store.url)
    if not service:
        raise SmartRouterError(f"the store {rollout.store.url} is neither a Service nor gs://")
    target = f"https:{service['name']}:{service['port'] or 443}"
    return rollout, _ProxiedStore(cluster, service["namespace"], target)


def _read_rollout(cluster: Cluster, app: str) -> Rollout:
    name = rollout_name(app)
    if (found := cluster.get(Kind.CONFIG_MAP, cluster.namespace, name)) is None:
        raise InputError(
            f"the operator knows no app {app!r} in the namespace {cluster.namespace}: "
            "apply its RouterGeneration or Holdout first, or give --namespace"
        )
    try:
        return Rollout.model_validate_json(found.get("data", {}).get(ROLLOUT_KEY, ""))
    except ValidationError as error:
        raise SmartRouterError(f"the ConfigMap {name}: {first_problem(error)}") from error


class _ProxiedStore(BuiltinStore):
    """The built-in store, behind the API server's proxy to its Service."""

    def __init__(self, cluster: Cluster, namespace: str, target: str) -> None:
        url = f"{cluster.host}/api/v1/namespaces/{namespace}/services/{target}/proxy"
        super().__init__(cluster.pool, url, self._credentials)
        self._cluster = cluster
        self._token = ""
        self._renew_at = 0.0

    def _credentials(self) -> dict[str, str]:
        if time.time() >= self._renew_at:
            self._token = self._request_token()
            self._renew_at = time.time() + _TOKEN_SECONDS / 2
        return {TOKEN_HEADER: self._token} | self._cluster.credentials()

    def _request_token(self) -> str:
        namespace = self._cluster.namespace
        path = f"/api/v1/namespaces/{namespace}/serviceaccounts/{_ACCOUNT}/token"
        spec = {"audiences": [JOB_AUDIENCE], "expirationSeconds": _TOKEN_SECONDS}
        try:
            return str(self._cluster.send("POST", path, {"spec": spec})["status"]["token"])
        except ApiError as error:
            raise StoreError(
                "reaching the store needs the right to create serviceaccounts/token in "
                f"{namespace}, as in the `edit` role: {error}"
            ) from error

    def foreign_refusal(self, status: int, text: str) -> StoreError:
        said = api_error(status, text)
        if status == 403:
            return StoreError(
                "you may not reach the store's Service: ask for a place in the chart's "
                f"`store.users`. {said}"
            )
        return StoreError(f"the API server cannot reach the store ({status}): {said}")
