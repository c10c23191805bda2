"""The Jobs and CronJobs that carry out an order."""

from collections.abc import Sequence
from pathlib import PurePosixPath

from smart_router.storage.store import JOB_AUDIENCE
from smart_router_operator.api import names, orders
from smart_router_operator.api.specs import FileSource, JobSettings, Resources, Source
from smart_router_operator.controller import containers
from smart_router_operator.controller.state import Installation
from smart_router_operator.kube.requests import Json

_RESOURCES = Resources(
    requests={"cpu": "100m", "memory": "512Mi"}, limits={"cpu": "2", "memory": "4Gi"}
)
_RETRIES = 4  # 10, 20, 40 and 80 s apart, which outlasts a restart of the store
_BAD_INPUT, _KILLED = 2, 137
KEPT_SCHEDULED_JOBS = 2  # that succeeded, and as many that failed

# A mesh's proxy never exits, so the Job would never finish.
_NO_MESH_LABELS = {"sidecar.istio.io/inject": "false", "kuma.io/sidecar-injection": "disabled"}
_NO_MESH_ANNOTATIONS = {
    "sidecar.istio.io/inject": "false",
    "linkerd.io/inject": "disabled",
    "consul.hashicorp.com/connect-inject": "false",
}


class JobSources:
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


def job_spec(
    task: orders.Kind,
    order: orders.Order,
    inputs: JobSources,
    settings: JobSettings,
    installation: Installation,
) -> Json:
    on_exit = {"containerName": names.JOB_CONTAINER, "operator": "In"}
    return {
        "activeDeadlineSeconds": settings.deadline_seconds,
        "backoffLimit": _RETRIES,
        "podFailurePolicy": {
            "rules": [
                {
                    "action": "Ignore",
                    "onPodConditions": [{"type": "DisruptionTarget", "status": "True"}],
                },
                {"action": "FailJob", "onExitCodes": on_exit | {"values": [_BAD_INPUT, _KILLED]}},
            ]
        },
        "template": {
            "metadata": {
                "labels": {names.JOB_LABEL: task} | _NO_MESH_LABELS,
                "annotations": _NO_MESH_ANNOTATIONS,
            },
            "spec": _pod_spec(task, order, inputs, settings, installation),
        },
    }


def _pod_spec(
    task: orders.Kind,
    order: orders.Order,
    inputs: JobSources,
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
    return {
        "restartPolicy": "Never",
        "automountServiceAccountToken": False,
        "enableServiceLinks": False,
        "securityContext": {"runAsNonRoot": True, "seccompProfile": {"type": "RuntimeDefault"}},
        "imagePullSecrets": [{"name": name} for name in installation.pull_secrets],
        "containers": [container],
        "volumes": [containers.token_volume(JOB_AUDIENCE), scratch, *inputs.volumes()],
    } | {field: given[field] for field in passed_on if given.get(field)}


def cron_job_spec(schedule: str, metadata: Json, job: Json, suspend: bool = False) -> Json:
    return {
        "schedule": schedule,
        "timeZone": "Etc/UTC",
        "suspend": suspend,
        "concurrencyPolicy": "Forbid",
        "successfulJobsHistoryLimit": KEPT_SCHEDULED_JOBS,
        "failedJobsHistoryLimit": KEPT_SCHEDULED_JOBS,
        "jobTemplate": {"metadata": metadata, "spec": job},
    }
