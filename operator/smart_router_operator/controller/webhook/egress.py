"""How an agent reaches the outside: its HTTP proxy and the CAs that it trusts.

Our proxy makes the agent's model calls for it, so the sidecar needs the same settings. The agent
in turn must not send its calls to 127.0.0.1 through its HTTP proxy.
"""

from dataclasses import dataclass, field
from pathlib import PurePosixPath

from smart_router.proxy.variables import CannotProxyError
from smart_router_operator.controller.webhook.pod_spec import ContainerEnv
from smart_router_operator.kube.requests import Json

LOOPBACK = "127.0.0.1"
_HTTP_PROXIES = ("HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "http_proxy", "https_proxy", "all_proxy")
_EXEMPTIONS = ("NO_PROXY", "no_proxy")
_CA_VARIABLES = (
    *("SSL_CERT_FILE", "SSL_CERT_DIR", "REQUESTS_CA_BUNDLE"),
    *("CURL_CA_BUNDLE", "NODE_EXTRA_CA_CERTS"),
)
_SYSTEM_BUNDLE = PurePosixPath("/etc/ssl/certs/ca-certificates.crt")
# The agent's own paths could hide files of our image.
_CA_FOLDER = PurePosixPath("/var/run/smart-router-ca")


@dataclass
class Egress:
    """What the sidecar's container needs to go out as the agent does."""

    env: list[Json] = field(default_factory=list)
    mounts: list[Json] = field(default_factory=list)


def egress_of(container: Json) -> Egress:
    env, egress = ContainerEnv(container), Egress()
    for name in (*_HTTP_PROXIES, *_EXEMPTIONS):
        entry = env.entry(name)
        if entry and not entry.get("valueFrom"):
            env.literal(name)  # a reference to another variable would mean nothing in the sidecar
        egress.env += [entry] if entry else env.possible_sources(name)
    mounts = container.get("volumeMounts") or []
    for name in _CA_VARIABLES:
        if paths := env.literal(name):
            moved = [_share(name, PurePosixPath(it), mounts, egress) for it in paths.split(":")]
            egress.env.append({"name": name, "value": ":".join(moved)})
    for mount in mounts:  # a bundle that is mounted over the system's needs no variable
        if PurePosixPath(mount["mountPath"]) in (_SYSTEM_BUNDLE, _SYSTEM_BUNDLE.parent):
            egress.mounts.append(_read_only(mount, mount["mountPath"]))
    return egress


def _share(variable: str, path: PurePosixPath, mounts: list[Json], egress: Egress) -> str:
    """Mounts the volume that holds the path, and returns where the sidecar finds it."""
    holders = [each for each in mounts if path.is_relative_to(each["mountPath"])]
    if not holders:
        raise CannotProxyError(
            f"{variable} names a file of the agent's image, which the sidecar cannot read "
            "(mount it from a ConfigMap)"
        )
    holder = max(holders, key=lambda each: len(each["mountPath"]))
    folder = _CA_FOLDER / str(mounts.index(holder))
    if (mount := _read_only(holder, str(folder))) not in egress.mounts:
        egress.mounts.append(mount)
    return str(folder / path.relative_to(holder["mountPath"]))


def _read_only(mount: Json, path: str) -> Json:
    if mount.get("subPathExpr"):
        raise CannotProxyError(f"the CA's volume {mount['name']} has a subPathExpr")
    part = {key: mount[key] for key in ("name", "subPath") if key in mount}
    return part | {"mountPath": path, "readOnly": True}


def exempt_loopback(env: ContainerEnv) -> None:
    """Clients differ in which spelling they read first, so each must keep the agent's list."""
    if not any(env.entry(name) or env.possible_sources(name) for name in _HTTP_PROXIES):
        return
    spelled = [name for name in _EXEMPTIONS if env.entry(name)]
    hidden = [name for name in _EXEMPTIONS if env.possible_sources(name)]
    for name in spelled:
        entry = env.entry(name) or {}
        if entry.get("valueFrom"):  # the kubelet expands this to the earlier entry's value
            env.entries.append({"name": name, "value": f"$({name}),{LOOPBACK}"})
        elif entry.get("value") != "*":
            env.set(name, f"{entry.get('value', '')},{LOOPBACK}".lstrip(","))
    # A reference to a variable that is not set stays as it is, and matches no host.
    inherited = [f"$({name})" for name in spelled + hidden]
    for name in hidden if spelled else _EXEMPTIONS:
        env.set(name, ",".join([*inherited, LOOPBACK]))
