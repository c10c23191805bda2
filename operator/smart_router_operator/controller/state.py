"""One app's objects, as the plain data that the pure functions read."""

from collections.abc import Container, Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import NamedTuple, Self

from smart_router.protocol import Mode
from smart_router.session.arms import Split
from smart_router.storage.rollout import Rollout, SidecarStatus
from smart_router.storage.store import StoreAddress
from smart_router_operator.api.records import HoldoutRecord, InjectionPause, Record
from smart_router_operator.api.specs import GenerationSpec, HoldoutSpec, Resources
from smart_router_operator.kube.requests import Json, Kind
from smart_router_operator.kube.workloads import RefusedWorkload


class AppKey(NamedTuple):
    namespace: str
    name: str

    def subject(self, resource: str) -> str:
        return f"{self.namespace}/{self.name}/{resource}"


@dataclass(frozen=True)
class Installation:
    """What the chart tells the operator."""

    image: str
    store: StoreAddress
    pull_policy: str = "IfNotPresent"
    pull_secrets: tuple[str, ...] = ()
    sidecar_image: str | None = None  # None: the same image
    sidecar_resources: Resources = field(default_factory=Resources)


@dataclass(frozen=True, kw_only=True)
class Object:
    kind: Kind
    name: str
    uid: str = ""  # empty until it has been created
    version: str = ""
    owners: frozenset[str] = frozenset()

    def reference(self) -> Json:
        return self.kind.header() | {"name": self.name, "uid": self.uid}


@dataclass(frozen=True, kw_only=True)
class Resource(Object):
    created: datetime
    revision: int = 1  # metadata.generation
    status: Json = field(default_factory=dict)  # read only to tell what has changed


@dataclass(frozen=True, kw_only=True)
class Unreadable(Resource):
    """Accepted by a CRD that does not match this release."""

    problem: str


@dataclass(frozen=True, kw_only=True)
class NewGeneration(Resource):
    """Applied, and not yet given its record."""

    spec: GenerationSpec
    retrain_token: str | None = None


@dataclass(frozen=True, kw_only=True)
class Generation(Resource):
    spec: GenerationSpec
    record: Record
    retrain_token: str | None = None

    @property
    def is_applied(self) -> bool:
        return self.record.trigger == "applied"

    @property
    def finished(self) -> bool:
        return self.record.outcome is not None

    @property
    def sha256(self) -> str | None:
        """Its artifact, if that was accepted."""
        result = self.record.result
        return result.sha256 if result and self.record.outcome == "accepted" else None

    @property
    def trained(self) -> bool:
        return self.record.result is not None and self.record.result.outcome == "passed"

    @property
    def observing(self) -> bool:
        return self.record.result is not None and self.record.result.outcome == "observing"

    @property
    def rank(self) -> tuple[int, str, int]:
        return self.record.intent, self.record.line, self.record.number

    def noting(self, **facts: object) -> Self:
        return replace(self, record=self.record.model_copy(update=facts))


@dataclass(frozen=True, kw_only=True)
class Holdout(Resource):
    spec: HoldoutSpec
    record: HoldoutRecord | None
    disabled: bool  # by the annotation

    @property
    def split(self) -> Split:
        return Split(
            mode=Mode.DISABLED if self.disabled else self.spec.mode,
            route_fraction=self.spec.route_fraction,
            holdout_fraction=self.spec.holdout_fraction,
        )

    def epoch(self, artifact_sha256: str | None) -> str:
        rollout = Rollout(
            split=self.split,
            top_up=self.spec.top_up,
            recovery=self.spec.recovery.enabled,
            keep_cache=self.spec.keep_cache,
        )
        return rollout.epoch(artifact_sha256)


@dataclass(frozen=True, kw_only=True)
class ManagedObject(Object):
    """A ConfigMap or a CronJob."""

    digest: str
    pause: InjectionPause | None = None  # in the ConfigMap that holds one, unless it is damaged


@dataclass(frozen=True, kw_only=True)
class NamespaceRule(Object):
    """A LimitRange or a ResourceQuota."""

    spec: Json
    used: Json = field(default_factory=dict)  # of a quota


@dataclass(frozen=True, kw_only=True)
class Job(Object):
    task: str  # train, retrain or watchdog
    line: str | None
    artifact: str | None  # the live one that it checks or must beat
    finished_at: datetime | None
    failure: str | None  # as the Job controller words it
    # Copied from its pods, which may be deleted at any time.
    obstacle: str | None
    answer: str | None  # the JSON of a result or a Failure; empty if its pod had gone


class Blockage(NamedTuple):
    """How our container keeps an agent from starting, or its pod from being Ready."""

    reason: str
    message: str
    counts_from: datetime  # until then, it may pass by itself


class Fault(NamedTuple):
    """Of the store, or of the operator itself."""

    reason: str
    message: str


@dataclass(frozen=True, kw_only=True)
class Pod(Object):
    injected: bool
    status_url: str | None  # once its sidecar runs
    trouble: str | None  # why it lacks a sidecar, or why that does not run
    rollout: str | None  # the version that it was last told to fetch
    created: datetime
    wishes: str = ""  # a digest of what its annotations ask of the sidecar
    has_controller: bool = False
    agent_started: bool = False  # False again if it has stopped, and our image holds it up
    blockage: Blockage | None = None
    proxied: bool = False
    not_proxied: str | None = None  # what the webhook left alone, and why


@dataclass(frozen=True)
class Sighting:
    """What a sidecar answered, and which rollout its pod had been told of by then."""

    status: SidecarStatus
    rollout: str | None


@dataclass(frozen=True)
class App:
    key: AppKey
    generations: tuple[Generation, ...] = ()
    new: tuple[NewGeneration, ...] = ()
    holdout: Holdout | None = None
    unreadable: tuple[Unreadable, ...] = ()
    children: tuple[ManagedObject, ...] = ()
    jobs: tuple[Job, ...] = ()
    pods: tuple[Pod, ...] = ()
    sightings: Mapping[str, Sighting] = field(default_factory=dict)  # by the pod's UID
    taken_names: Container[str] = ()  # of every generation in the namespace
    # The writes that the API server has refused in this pass, with its reasons.
    refusals: Mapping[tuple[Kind, str], str] = field(default_factory=dict)
    rules: tuple[NamespaceRule, ...] = ()
    refused_workloads: tuple[RefusedWorkload, ...] = ()
    store_fault: Fault | None = None
    missing_rights: str = ""  # the operator's, such as "delete pods in shop"

    @property
    def pause(self) -> InjectionPause | None:
        return next((child.pause for child in self.children if child.pause), None)

    @property
    def artifact_fault(self) -> bool:
        """A sidecar says that the store has lost or damaged the Live artifact."""
        return any(seen.status.artifact_fault for seen in self.sightings.values())

    def child(self, kind: Kind, name: str) -> ManagedObject | None:
        return next((it for it in self.children if (it.kind, it.name) == (kind, name)), None)

    def job(self, name: str) -> Job | None:
        return next((job for job in self.jobs if job.name == name), None)

    def having(self, *changed: Generation) -> Self:
        """With these in place of their namesakes, or added."""
        by_name = {each.name: each for each in (*self.generations, *changed)}
        return replace(self, generations=tuple(by_name.values()))
