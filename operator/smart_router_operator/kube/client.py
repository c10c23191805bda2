"""Every request to the API server, as plain JSON. kopf makes the watches.

The `kubernetes` package finds the credentials, renews them and keeps the connections. We leave its
typed calls alone, because they take a second to import.
"""

import asyncio
import json
import os
from collections.abc import AsyncIterator, Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from typing import TypeVar, cast
from urllib.parse import urlencode

import urllib3
import yaml
from kubernetes import client, config

from smart_router.errors import InputError, SmartRouterError
from smart_router_operator.kube.requests import Json, Kind, WriteRequest

PAGE = 250
_CONNECTIONS = 16
_REQUEST_SECONDS = 20
_ONLY_METADATA = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1"
_METHODS = {
    "create": ("POST", "application/json"),
    "replace": ("PUT", "application/json"),
    "patch": ("PATCH", "application/merge-patch+json"),
    "status": ("PATCH", "application/json-patch+json"),
    "delete": ("DELETE", "application/json"),
}
_Result = TypeVar("_Result")


class ApiError(SmartRouterError):
    """`status` is 0 if the API server was not reached."""

    def __init__(self, status: int, message: str, reason: str | None = None) -> None:
        super().__init__(message)
        self.status, self.reason = status, reason
        # The API server's own trouble, which says nothing about the request.
        self.is_passing = status in (0, 401, 429, 502, 503, 504)


class NoSuchObjectError(ApiError):
    """The API server itself says so. A 404 from a proxy, or for an unknown kind, is not this."""


def api_error(status: int, body: str) -> ApiError:
    with suppress(ValueError, KeyError, TypeError):
        answer = json.loads(body)
        gone = status == 404 and answer["kind"] == "Status"
        kind = NoSuchObjectError if gone else ApiError
        return kind(status, answer["message"], answer.get("reason"))
    return ApiError(status, body[:300].strip())


class Cluster:
    """Its calls block."""

    def __init__(self, settings: client.Configuration, namespace: str = "") -> None:
        settings.retries, settings.connection_pool_maxsize = 0, _CONNECTIONS
        self.settings, self.host = settings, settings.host.rstrip("/")
        self.namespace = namespace  # that a user's command is about
        self.pool = client.ApiClient(settings).rest_client.pool_manager

    def credentials(self) -> dict[str, str]:
        users = cast(dict[str, dict[str, str]], self.settings.auth_settings())
        return {each["key"]: each["value"] for each in users.values()}

    def send(self, method: str, path: str, body: object = None, **headers: str) -> Json:
        headers = {"Content-Type": "application/json", "User-Agent": "smart-router"} | headers
        try:
            answer = self.pool.request(
                method,
                self.host + path,
                body=None if body is None else json.dumps(body),
                headers=headers | self.credentials(),
                timeout=_REQUEST_SECONDS,
            )
        except urllib3.exceptions.HTTPError as error:
            cause = getattr(error, "reason", None) or error
            raise ApiError(0, f"cannot reach the cluster at {self.host}: {cause}") from error
        if answer.status < 300:
            with suppress(ValueError):
                return dict(answer.json())
        raise api_error(answer.status, answer.data.decode(errors="replace"))

    def get(self, kind: Kind, namespace: str, name: str) -> Json | None:
        try:
            return self.send("GET", kind.path(namespace, name))
        except NoSuchObjectError:
            return None

    def pages(
        self, kind: Kind, namespace: str | None, only_metadata: bool = False, **selectors: str
    ) -> Iterator[list[Json]]:
        accept = _ONLY_METADATA if only_metadata else "application/json"
        query = {"limit": str(PAGE), **selectors}
        while True:
            page = self.send("GET", f"{kind.path(namespace)}?{urlencode(query)}", Accept=accept)
            yield page.get("items") or []
            if not (token := page.get("metadata", {}).get("continue")):
                return
            query["continue"] = token

    def all(self, kind: Kind, namespace: str | None, **selectors: str) -> list[Json]:
        return [each for page in self.pages(kind, namespace, False, **selectors) for each in page]

    def write(self, namespace: str, write: WriteRequest) -> Json:
        method, content_type = _METHODS[write.verb]
        tail = {"create": "", "status": f"/{write.name}/status"}.get(write.verb, f"/{write.name}")
        path = write.kind.path(namespace) + tail
        return self.send(method, path, write.body, **{"Content-Type": content_type})


class AsyncCluster:
    """The same calls for a server. They have their own threads, so that they hold up no others."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster, self._threads = cluster, ThreadPoolExecutor(_CONNECTIONS)

    async def get(self, kind: Kind, namespace: str, name: str) -> Json | None:
        return await self._in_thread(lambda: self._cluster.get(kind, namespace, name))

    async def each(
        self, kind: Kind, namespace: str | None, *, only_metadata: bool = False, **selectors: str
    ) -> AsyncIterator[Json]:
        pages = self._cluster.pages(kind, namespace, only_metadata, **selectors)
        while (page := await self._in_thread(lambda: next(pages, None))) is not None:
            for item in page:
                yield item

    async def write(self, namespace: str, write: WriteRequest) -> Json:
        return await self._in_thread(lambda: self._cluster.write(namespace, write))

    async def _in_thread(self, call: Callable[[], _Result]) -> _Result:
        return await asyncio.get_running_loop().run_in_executor(self._threads, call)


def own_cluster() -> Cluster:
    """As the pod's ServiceAccount. Outside a pod, as the kubeconfig's user."""
    if "KUBERNETES_SERVICE_HOST" not in os.environ:
        return from_kubeconfig()
    settings = client.Configuration()
    try:
        config.load_incluster_config(settings)  # type: ignore[no-untyped-call]
    except config.ConfigException as error:
        raise InputError(f"this pod needs its ServiceAccount's token: {error}") from error
    settings.proxy = None  # an HTTP proxy in the pod's variables is for the outside
    return Cluster(settings)


def from_kubeconfig(path: str | None = None, namespace: str | None = None) -> Cluster:
    # The library reads KUBECONFIG only once, on import.
    path = path or os.environ.get("KUBECONFIG") or "~/.kube/config"
    settings = client.Configuration()
    try:
        config.load_kube_config(path, client_configuration=settings, persist_config=False)  # type: ignore[no-untyped-call]
        _, current = config.list_kube_config_contexts(path)  # type: ignore[no-untyped-call]
    except (config.ConfigException, yaml.YAMLError, OSError, TypeError, ValueError) as error:
        # A YAML error quotes the file, which holds credentials.
        cause = "it is not YAML" if isinstance(error, yaml.YAMLError) else error
        raise InputError(
            f"no usable kubeconfig at {path}; check `kubectl config current-context` ({cause})"
        ) from error
    return Cluster(settings, namespace or current["context"].get("namespace") or "default")


@contextmanager
def user_cluster(namespace: str | None = None) -> Iterator[Cluster]:
    """For a command. An API error that leaves the block is worded for its user."""
    cluster = from_kubeconfig(namespace=namespace)
    there = f"the cluster at {cluster.host}"
    try:
        yield cluster
    except ApiError as error:
        if error.status == 404:
            advice = "install the chart, or check `kubectl config current-context`"
            raise InputError(f"{there} has no such resource ({error}): {advice}") from error
        said = {
            0: str(error),
            401: f"{there} refused your credentials; log in again",
            403: f"your kubeconfig's user lacks a right: {error}",
        }.get(error.status, f"{there} answered {error.status}: {error}")
        raise SmartRouterError(said) from error
