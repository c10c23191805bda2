"""The kinds of object that we read and write, and a write to one, as data."""

from dataclasses import dataclass
from enum import Enum
from typing import Any, Literal, Self

from smart_router_operator.api import names

Json = dict[str, Any]


class Kind(Enum):
    GENERATION = names.API_VERSION, "RouterGeneration"
    HOLDOUT = names.API_VERSION, "Holdout"
    CONFIG_MAP = "v1", "ConfigMap"
    JOB = "batch/v1", "Job"
    CRON_JOB = "batch/v1", "CronJob"
    POD = "v1", "Pod"
    SECRET = "v1", "Secret"
    CLAIM = "v1", "PersistentVolumeClaim"
    EVENT = "v1", "Event"
    NAMESPACE = "v1", "Namespace"
    LIMIT_RANGE = "v1", "LimitRange"
    RESOURCE_QUOTA = "v1", "ResourceQuota"
    REPLICA_SET = "apps/v1", "ReplicaSet"
    STATEFUL_SET = "apps/v1", "StatefulSet"
    DAEMON_SET = "apps/v1", "DaemonSet"
    LEASE = "coordination.k8s.io/v1", "Lease"
    TOKEN_REVIEW = "authentication.k8s.io/v1", "TokenReview"
    RULES_REVIEW = "authorization.k8s.io/v1", "SelfSubjectRulesReview"
    ACCESS_REVIEW = "authorization.k8s.io/v1", "SelfSubjectAccessReview"

    def __init__(self, api_version: str, title: str) -> None:
        self.api_version, self.title, self.plural = api_version, title, f"{title.lower()}s"

    def header(self) -> Json:
        return {"apiVersion": self.api_version, "kind": self.title}

    def path(self, namespace: str | None, name: str = "") -> str:
        root = "/apis" if "/" in self.api_version else "/api"
        scope = f"/namespaces/{namespace}" if namespace else ""
        return f"{root}/{self.api_version}{scope}/{self.plural}/{name}".rstrip("/")


@dataclass(frozen=True)
class WriteRequest:
    verb: Literal["create", "replace", "patch", "status", "delete"]
    kind: Kind
    name: str
    body: Any

    @classmethod
    def review(cls, kind: Kind, spec: Json) -> Self:
        """A question to the API server, which answers in the `status` and stores nothing."""
        return cls("create", kind, "", kind.header() | {"spec": spec})

    @property
    def target(self) -> tuple[Kind, str]:
        return self.kind, self.name
