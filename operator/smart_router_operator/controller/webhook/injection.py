"""Adds the sidecar to a pod. No mistake in an annotation may keep the pod from starting."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import count
from typing import NamedTuple

from smart_router.protocol import DEFAULT_PORT, SECRET_VARIABLE
from smart_router.proxy.variables import SIDECAR_URL_VARIABLE
from smart_router.storage.rollout import ROLLOUT_KEY, STATUS_PORT
from smart_router.storage.store import SIDECAR_AUDIENCE
from smart_router_operator.api import names
from smart_router_operator.api.specs import OBJECT_NAME
from smart_router_operator.controller import containers
from smart_router_operator.controller.state import Installation, NamespaceRule
from smart_router_operator.controller.webhook.pod_spec import ContainerEnv, PodWishes
from smart_router_operator.controller.webhook.proxying import PROXY_PORT, Proxying
from smart_router_operator.controller.webhook.sizing import NoRoomError, sidecar_resources
from smart_router_operator.kube.requests import Json

_ROLLOUT_VOLUME, _ROLLOUT_FOLDER = "smart-router-rollout", "/etc/smart-router"
_IMAGE_USER = 65532
_PORT = r"[0-9]{4,5}"
_PORTS = range(1024, 65536)


@dataclass(frozen=True)
class Injection:
    outcome: str  # injected, present, mended or skipped
    patch: list[Json]
    warnings: list[str]


class _Ports(NamedTuple):
    plugin: int
    status: int
    proxy: int


def find_sidecar(pod: Json) -> Json | None:
    """Our container, even if another webhook has taken its `restartPolicy` away."""
    for each in pod["spec"].get("initContainers") or ():
        mounted = any(it["name"] == _ROLLOUT_VOLUME for it in each.get("volumeMounts") or ())
        if each["name"] == names.SIDECAR_CONTAINER and (each.get("restartPolicy") or mounted):
            return dict(each)
    return None


def inject(pod: Json, installation: Installation, rules: Sequence[NamespaceRule] = ()) -> Injection:
    if sidecar := find_sidecar(pod):
        return _mend(pod, sidecar)
    spec, wishes = pod["spec"], PodWishes(pod["metadata"].get("annotations"))
    app = (pod["metadata"].get("labels") or {}).get(names.APP_LABEL, "")
    ports = _ports(spec, wishes)
    if obstacle := _obstacle(spec, app, ports, wishes):
        return skip(pod, obstacle)
    sidecar = _sidecar(spec, app, ports, wishes, installation)
    # Pod-level resources must cover the containers' own, so ours could invalidate the pod.
    if not spec.get("resources"):
        try:
            defaults = installation.sidecar_resources
            sidecar["resources"] = sidecar_resources(spec, wishes, defaults, rules)
        except NoRoomError as error:
            return skip(pod, str(error))

    annotation, left_alone = wishes.proxy, []
    if annotation and spec.get("hostNetwork") and not wishes.asked("proxy-port", ports.proxy):
        annotation = ""
        left_alone.append(f"with hostNetwork, set {names.GROUP}/proxy-port to a free port")
    proxying = Proxying(annotation, ports.proxy, containers=len(spec.get("containers") or ()))
    patch = _env_patch(spec, ports, proxying)
    if proxying.equip(sidecar) and spec.get("hostNetwork"):
        sidecar["ports"].append({"containerPort": ports.proxy})
    rollout = {"name": names.rollout_name(app), "optional": True}
    volumes = [{"name": _ROLLOUT_VOLUME, "configMap": rollout}]
    volumes.append(containers.token_volume(SIDECAR_AUDIENCE))
    secrets = [{"name": name} for name in installation.pull_secrets]
    missing = [each for each in secrets if each not in (spec.get("imagePullSecrets") or ())]
    left_alone += proxying.left_alone
    notes = {names.WARNING_ANNOTATION: wishes.warnings, names.NOT_PROXIED_ANNOTATION: left_alone}
    patch += [
        # Last, so that it delays no other init container and adds to none's resources.
        *_append(spec, "initContainers", [sidecar]),
        *_append(spec, "volumes", volumes),
        *_append(spec, "imagePullSecrets", missing),
        *_annotate(pod, notes),
    ]
    return Injection("injected", patch, wishes.warnings + left_alone)


def skip(pod: Json, why: str) -> Injection:
    warnings = [f"no sidecar: {why}"]
    return Injection("skipped", _annotate(pod, {names.WARNING_ANNOTATION: warnings}), warnings)


def _mend(pod: Json, sidecar: Json) -> Injection:
    """We are asked again after later webhooks. One from before Kubernetes 1.28 drops this field."""
    if sidecar.get("restartPolicy"):
        return Injection("present", [], [])
    path = f"/spec/initContainers/{pod['spec']['initContainers'].index(sidecar)}/restartPolicy"
    return Injection("mended", [{"op": "add", "path": path, "value": "Always"}], [])


def _every_container(spec: Json) -> list[Json]:
    return [*(spec.get("containers") or ()), *(spec.get("initContainers") or ())]


def _ports(spec: Json, wishes: PodWishes) -> _Ports:
    """The sidecar's ports, which keep clear of those that the pod declares."""
    declared = (port for each in _every_container(spec) for port in each.get("ports") or ())
    taken = {port.get("containerPort") for port in declared}

    def choose(name: str, default: int) -> int:
        wish = wishes.get(name, _PORT, "a port from 1024 to 65535")
        if wish and (int(wish) in taken or int(wish) not in _PORTS):
            wishes.ignore(name, f"{wish} is taken, or above 65535 or below 1024")
            wish = None
        port = int(wish) if wish else next(each for each in count(default) if each not in taken)
        taken.add(port)
        return port

    plugin = choose("port", DEFAULT_PORT)
    status = choose("status-port", plugin + 1 if plugin + 1 in _PORTS else STATUS_PORT)
    return _Ports(plugin, status, choose("proxy-port", PROXY_PORT))


def _obstacle(spec: Json, app: str, ports: _Ports, wishes: PodWishes) -> str | None:
    used = {each.get("name") for each in [*_every_container(spec), *(spec.get("volumes") or ())]}
    if not app:
        return f"the label {names.APP_LABEL} is empty"
    if clash := used & {names.SIDECAR_CONTAINER, _ROLLOUT_VOLUME, containers.TOKEN_VOLUME}:
        return f"the pod already uses the name {min(map(str, clash))}"
    if (spec.get("os") or {}).get("name") == "windows":
        return "it runs on Linux only"
    if spec.get("hostNetwork") and not wishes.asked("port", ports.plugin):
        # On the default port, one app's plugin could reach another app's sidecar.
        return f"with hostNetwork, set {names.GROUP}/port to one that the node has free"
    return None


def _sidecar(
    spec: Json, app: str, ports: _Ports, wishes: PodWishes, installation: Installation
) -> Json:
    args = ["sidecar", "--supervise", "--rollout", f"{_ROLLOUT_FOLDER}/{ROLLOUT_KEY}"]
    args += ["--port", str(ports.plugin), "--status-port", str(ports.status)]
    mount = {"name": _ROLLOUT_VOLUME, "mountPath": _ROLLOUT_FOLDER, "readOnly": True}
    # Optional, so that a missing key never blocks a pod. The sidecar then makes its own.
    key = {"name": names.key_name(app), "key": SECRET_VARIABLE, "optional": True}
    # No readiness or liveness probe: the kubelet counts a native sidecar in its pod's readiness.
    sidecar: Json = containers.container(names.SIDECAR_CONTAINER, args, [mount], installation) | {
        "image": installation.sidecar_image or installation.image,
        "restartPolicy": "Always",
        "env": [{"name": SECRET_VARIABLE, "valueFrom": {"secretKeyRef": key}}],
        "ports": [{"name": names.STATUS_PORT_NAME, "containerPort": ports.status}],
    }
    if spec.get("hostNetwork"):  # declared, it keeps two such pods off one node
        sidecar["ports"].append({"containerPort": ports.plugin})
    if (spec.get("securityContext") or {}).get("runAsUser") == 0:
        sidecar["securityContext"]["runAsUser"] = _IMAGE_USER
    if secret := wishes.get("env-secret", OBJECT_NAME, "a Secret's name"):
        sidecar["envFrom"] = [{"secretRef": {"name": secret, "optional": True}}]
    return sidecar


def _env_patch(spec: Json, ports: _Ports, proxying: Proxying) -> list[Json]:
    patch = []
    for index, container in enumerate(spec.get("containers") or ()):
        env = ContainerEnv(container)
        proxying.redirect(container, env)
        if ports.plugin != DEFAULT_PORT and not env.entry(SIDECAR_URL_VARIABLE):
            env.set(SIDECAR_URL_VARIABLE, f"http://127.0.0.1:{ports.plugin}")
        if env.entries != (container.get("env") or []):
            path = f"/spec/containers/{index}/env"
            patch.append({"op": "add", "path": path, "value": env.entries})
    return patch


def _annotate(pod: Json, notes: dict[str, list[str]]) -> list[Json]:
    """Writes the warnings on the pod, since the controller that creates it discards them."""
    said = {name: "; ".join(lines) for name, lines in notes.items() if lines}
    value = (pod["metadata"].get("annotations") or {}) | said
    return [{"op": "add", "path": "/metadata/annotations", "value": value}] if said else []


def _append(spec: Json, field: str, values: list[Json]) -> list[Json]:
    if spec.get(field):
        return [{"op": "add", "path": f"/spec/{field}/-", "value": each} for each in values]
    return [{"op": "add", "path": f"/spec/{field}", "value": values}] if values else []
