"""The rollout ConfigMap, Jobs and CronJobs that an app should have."""

from collections.abc import Iterator, Sequence
from pathlib import PurePosixPath

from smart_router.session.arms import Split
from smart_router.storage.rollout import ROLLOUT_KEY, LiveGeneration, Rollout
from smart_router.storage.store import JOB_AUDIENCE, Keys
from smart_router_operator.api import names, orders
from smart_router_operator.api.orders import RetrainOrder, TrainOrder, WatchdogOrder
from smart_router_operator.api.records import InjectionPause
from smart_router_operator.api.specs import (
    FileSource,
    HoldoutSpec,
    JobSettings,
    Limits,
    Recorded,
    Resources,
    Source,
)
from smart_router_operator.controller import containers
from smart_router_operator.controller.lifecycle.lineage import Line, Lineage, training_job_name
from smart_router_operator.controller.lifecycle.pauses import must_idle
from smart_router_operator.controller.state import App, Generation, Holdout, Installation, Object
from smart_router_operator.kube.requests import Json

_RESOURCES = Resources(
    requests={"cpu": "100m", "memory": "512Mi"}, limits={"cpu": "2", "memory": "4Gi"}
)
_RETRIES = 4  # 10, 20, 40 and 80 s apart, which outlasts a restart of the store
# Bad input, or a kill for lack of memory, would only happen again.
_FINAL_EXITS = {"containerName": names.JOB_CONTAINER, "operator": "In", "values": [2, 137]}
_FAILURE_RULES = [
    {"action": "Ignore", "onPodConditions": [{"type": "DisruptionTarget", "status": "True"}]},
    {"action": "FailJob", "onExitCodes": _FINAL_EXITS},
]
_KEPT_SCHEDULED_JOBS = 2  # that succeeded, and as many that failed

# A mesh's proxy never exits, so the Job would never finish.
_NO_MESH_LABELS = {"sidecar.istio.io/inject": "false", "kuma.io/sidecar-injection": "disabled"}
_NO_MESH_NOTES = {
    "sidecar.istio.io/inject": "false",
    "linkerd.io/inject": "disabled",
    "consul.hashicorp.com/connect-inject": "false",
}


def _rollout_of(app: App, lineage: Lineage, installation: Installation) -> Rollout:
    spec = app.holdout.spec if app.holdout else HoldoutSpec()
    accepted = (each for line in lineage.lines for each in line.accepted)
    return Rollout(
        namespace=app.key.namespace,
        app=app.key.name,
        split=app.holdout.split if app.holdout else Split(),
        generation=_serving(app, lineage, lineage.live),
        withdrawn=[each.name for each in accepted if lineage.withdrawn(each)],
        store=installation.store,
        never_prune=spec.never_prune,
        recovery=spec.recovery.enabled,
        top_up=spec.top_up,
        pricing=dict(sorted(spec.pricing.items())),
        max_declarations=spec.max_declarations,
        keep_cache=spec.keep_cache,
        history_text=spec.history.text,
        redact=spec.history.redact,
        rehearse_usd_per_day=spec.rehearsal.usd_per_day,
    )


def _serving(app: App, lineage: Lineage, generation: Generation | None) -> LiveGeneration | None:
    if generation is None or generation.sha256 is None:
        return None
    return LiveGeneration(
        name=generation.name,
        artifact=Keys(*app.key).artifact(generation.sha256),
        sha256=generation.sha256,
        observing=generation.observing,
        expires_at=lineage.expires_at(generation),
    )


class Children:
    def __init__(self, app: App, lineage: Lineage, installation: Installation) -> None:
        self._app, self._lineage, self._installation = app, lineage, installation
        self.rollout = _rollout_of(app, lineage, installation)
        # Sidecars get `served`. While one keeps crashing, that has no router, to free memory.
        idle = {"split": Split(), "generation": None} if must_idle(app) else {}
        self.served = self.rollout.model_copy(update=idle)

    def config_maps(self, pause: InjectionPause | None) -> Iterator[Json]:
        app = self._app
        if pause:
            metadata = self._metadata(names.pause_name(app.key.name), [])
            yield {"metadata": metadata, "data": {names.PAUSE_KEY: pause.model_dump_json(indent=2)}}
        # All of the app's resources own the rollout, so that it goes with the last of them.
        applied = (line.applied for line in self._lineage.lines)
        if owners := [*applied, *app.new, *app.unreadable, *filter(None, [app.holdout])]:
            metadata = self._metadata(names.rollout_name(app.key.name), owners)
            rollout = self.served.model_dump_json(exclude_unset=True, indent=2)
            yield {"metadata": metadata, "data": {ROLLOUT_KEY: rollout}}

    def training_job(self, line: Line) -> Json:
        head, inputs = line.head, _JobSources()
        rival = self._lineage.rival if head.record.trigger == "schedule" else None
        order = TrainOrder(
            rollout=self.rollout,
            history=inputs.history(head.spec.history),
            generation=head.name,
            catalog=inputs.file(head.spec.catalog),
            model=head.spec.settings(),
            must_beat=_serving(self._app, self._lineage, rival),
            candidate_sha256=head.record.candidate,
        )
        metadata = self._metadata(training_job_name(head, line), [head])
        return {
            "metadata": metadata | self._marks("train", rival, line),
            "spec": _job_spec("train", order, inputs, line.applied.spec.job, self._installation),
        }

    def cron_jobs(self) -> Iterator[Json]:
        if self._app.holdout:
            yield self._watchdog(self._app.holdout)
        for line in self._lineage.lines:
            if self._lineage.keeps_schedule(line):
                yield self._retrain(line)

    def _retrain(self, line: Line) -> Json:
        spec, inputs, live = line.applied.spec, _JobSources(), self._lineage.live
        order = RetrainOrder(
            rollout=self.rollout,
            history=inputs.history(spec.history),
            catalog=inputs.file(spec.catalog),
            model=spec.settings(),
            promoted_at=live.record.promoted_at if live else None,
            max_age_days=spec.retrain.max_age_days,
        )
        job = _job_spec("retrain", order, inputs, spec.job, self._installation)
        marks = self._marks("retrain", live, line)
        return {
            "metadata": self._metadata(names.retrain_name(line.applied.name), [line.applied]),
            "spec": _cron_job_spec(spec.retrain.schedule, marks, job, spec.suspend),
        }

    def _watchdog(self, holdout: Holdout) -> Json:
        settings, inputs = holdout.spec.watchdog, _JobSources()
        days = holdout.spec.history.retention_days
        kept = {each.sha256 or each.record.candidate for each in self._app.generations}
        order = WatchdogOrder(
            rollout=self.rollout,
            history=inputs.history(settings.history or [Source(recorded=Recorded(days=days))]),
            **settings.model_dump(include=set(Limits.model_fields), by_alias=False),
            retention_days=days,
            # An empty list prunes nothing, and an unreadable generation's artifact is unknown.
            keep_artifacts=[] if self._app.unreadable else sorted(filter(None, kept)),
        )
        job = _job_spec("watchdog", order, inputs, settings.job, self._installation)
        marks = self._marks("watchdog", self._lineage.live)
        return {
            "metadata": self._metadata(names.watchdog_name(holdout.name), [holdout]),
            "spec": _cron_job_spec(settings.schedule, marks, job),
        }

    def _metadata(self, name: str, owners: Sequence[Object]) -> Json:
        references = [owner.reference() for owner in owners]
        return {
            "name": name,
            "labels": names.own_labels(self._app.key.name),
            "ownerReferences": references,
        }

    def _marks(self, task: str, about: Generation | None, line: Line | None = None) -> Json:
        """What a Job's answer refers to, which may have changed by the time it comes."""
        annotations = {
            names.ARTIFACT_ANNOTATION: about and about.sha256,
            names.LINE_ANNOTATION: line and line.applied.name,
        }
        return {
            "labels": names.own_labels(self._app.key.name) | {names.JOB_LABEL: task},
            "annotations": {key: value for key, value in annotations.items() if value},
        }


class _JobSources:
    """Turns a spec's sources into an order's, and collects the volumes that they need."""

    def __init__(self) -> None:
        self._folders: dict[tuple[str, str], str] = {}

    def file(self, source: FileSource | None) -> orders.Mounted | None:
        if source and source.config_map:
            return self._mount("configMap", source.config_map.name, source.config_map.key)
        if source and source.volume:
            return self._mount("claim", source.volume.claim_name, source.volume.path)
        return None

    def history(self, sources: Sequence[Source]) -> list[orders.HistorySource]:
        return [self._source(each) for each in sources]

    def _source(self, source: Source) -> orders.HistorySource:
        if source.recorded:
            return orders.HistorySource(recorded_days=source.recorded.days)
        if source.big_query:
            return orders.HistorySource(big_query=source.big_query)
        if database := source.session_database:
            url_file = self._mount("secret", database.secret_name, database.key)
            return orders.HistorySource(database=url_file)
        if source.uri:
            return orders.HistorySource(uri=source.uri, score=source.score)
        return orders.HistorySource(mounted=self.file(source), score=source.score)

    def _mount(self, kind: str, name: str, path: str) -> orders.Mounted:
        # Once for each object: a pod that names one claim twice may never start.
        folder = self._folders.setdefault((kind, name), f"input-{len(self._folders)}")
        inside = path.lstrip("/")
        return orders.Mounted(
            path=str(PurePosixPath("/inputs", folder, inside)),
            label=str(PurePosixPath(name, inside)),
        )

    def volumes(self) -> list[Json]:
        return [{"name": folder} | _volume(*source) for source, folder in self._folders.items()]

    def mounts(self) -> list[Json]:
        folders = self._folders.values()
        return [{"name": it, "mountPath": f"/inputs/{it}", "readOnly": True} for it in folders]


def _volume(kind: str, name: str) -> Json:
    if kind == "configMap":
        return {"configMap": {"name": name}}
    if kind == "secret":
        return {"secret": {"secretName": name}}
    return {"persistentVolumeClaim": {"claimName": name, "readOnly": True}}


def _job_spec(
    task: orders.Kind,
    order: orders.Order,
    inputs: _JobSources,
    settings: JobSettings,
    installation: Installation,
) -> Json:
    given = settings.model_dump(mode="json", exclude_none=True)
    # The kubelet expands $(NAME) in a variable, which would let a tool's name read a Secret.
    text = order.model_dump_json(exclude_unset=True).replace("$", "\\u0024")
    mounts = [{"name": "tmp", "mountPath": "/tmp"}, *inputs.mounts()]
    container = containers.container(names.JOB_CONTAINER, ["job", task], mounts, installation) | {
        "env": [{"name": orders.ORDER_VARIABLE, "value": text}, *given["env"]],
        "resources": (settings.resources or _RESOURCES).model_dump(),
    }
    scratch = {"name": "tmp", "emptyDir": {}}
    passed_on = ("serviceAccountName", "nodeSelector", "tolerations")
    pod = {
        "restartPolicy": "Never",
        "automountServiceAccountToken": False,
        "enableServiceLinks": False,
        "securityContext": {"runAsNonRoot": True, "seccompProfile": {"type": "RuntimeDefault"}},
        "imagePullSecrets": [{"name": name} for name in installation.pull_secrets],
        "containers": [container],
        "volumes": [containers.token_volume(JOB_AUDIENCE), scratch, *inputs.volumes()],
    } | {field: given[field] for field in passed_on if given.get(field)}
    metadata = {"labels": {names.JOB_LABEL: task} | _NO_MESH_LABELS, "annotations": _NO_MESH_NOTES}
    return {
        "activeDeadlineSeconds": settings.deadline_seconds,
        "backoffLimit": _RETRIES,
        "podFailurePolicy": {"rules": _FAILURE_RULES},
        "template": {"metadata": metadata, "spec": pod},
    }


def _cron_job_spec(schedule: str, metadata: Json, job: Json, suspend: bool = False) -> Json:
    return {
        "schedule": schedule,
        "timeZone": "Etc/UTC",
        "suspend": suspend,
        "concurrencyPolicy": "Forbid",
        "successfulJobsHistoryLimit": _KEPT_SCHEDULED_JOBS,
        "failedJobsHistoryLimit": _KEPT_SCHEDULED_JOBS,
        "jobTemplate": {"metadata": metadata, "spec": job},
    }
