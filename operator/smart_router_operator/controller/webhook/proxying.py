"""Points an agent's model clients at the proxy in its sidecar.

Calls go only to an address that the pod names, in a container's variable or in the annotation
`smartrouter.dev/proxy`. The webhook cannot see an image's variables or a `.env` file, and a guess
could send a company's key to a public host. So whatever the pod does not spell out is left alone
and reported.

The proxy makes the agent's model calls for it, so the sidecar also needs the agent's HTTP proxy
and CAs. The agent in turn must not send its calls to 127.0.0.1 through its HTTP proxy.
"""

import re
from copy import deepcopy
from dataclasses import dataclass, field
from functools import partial
from pathlib import PurePosixPath

from smart_router.proxy.upstreams import BUILT_IN, is_own_host
from smart_router.proxy.variables import (
    CA_VARIABLES,
    EXEMPTIONS,
    HTTP_PROXIES,
    LOOPBACK,
    PROVIDERS,
    CannotProxyError,
    NoAddressError,
    Redirects,
)
from smart_router_operator.api.names import proxy_line
from smart_router_operator.controller.webhook.pod_spec import ContainerEnv
from smart_router_operator.kube.requests import Json

_SYSTEM_BUNDLE = PurePosixPath("/etc/ssl/certs/ca-certificates.crt")
# The agent's own paths could hide files of our image.
_CA_FOLDER = PurePosixPath("/var/run/smart-router-ca")
PROXY_PORT = 7880
_PORT_VARIABLE, _UPSTREAM_VARIABLE = "SMART_ROUTER_PROXY_PORT", "SMART_ROUTER_UPSTREAM"
_IN_THIS_POD = re.compile(r"https?://(localhost|127\.[0-9.]+|0\.0\.0\.0|\[::1\])([:/]|$)", re.I)
_PROBE_SECONDS = 90  # the operator has stepped in long before


@dataclass
class _Egress:
    """What the sidecar's container needs to go out as the agent does."""

    env: list[Json] = field(default_factory=list)
    mounts: list[Json] = field(default_factory=list)


class Proxying:
    """Collects what the sidecar needs, as one container after another is pointed at it."""

    def __init__(self, annotation: str, port: int, *, containers: int) -> None:
        self._port, self._containers, self._redirects = port, containers, Redirects(port)
        self._problems: list[str] = []
        self._named: dict[str, str | None] = {}  # each provider's address; None for a bare name
        self._egress: _Egress | None = None
        for entry in re.sub(r"\s*=\s*", "=", annotation).replace(",", " ").split():
            try:
                self._add(entry)
            except CannotProxyError as error:
                self._problems.append(str(error))
        self._without_address = set(self._named)

    def _add(self, entry: str) -> None:
        """No message repeats an address, which may hold a password."""
        name, equals, url = entry.partition("=")
        if (name := name.lower()) not in PROVIDERS:
            shown = repr(name) if re.fullmatch(r"[\w-]{1,30}", name) else "an entry's name"
            raise CannotProxyError(f"{shown} is none of {', '.join(PROVIDERS)}")
        named = self._redirects.plain(url, f"the address of {name}") if equals else None
        if self._named.setdefault(name, named) != named:
            self._named[name] = None
            raise CannotProxyError(f"the annotation gives {name} two addresses")

    def redirect(self, container: Json, env: ContainerEnv) -> None:
        redirects, variables = deepcopy(self._redirects), dict[str, str]()
        for name, named in self._named.items():
            # With several containers, one may be that very server, and would then call itself.
            ambiguous = self._containers > 1 and _IN_THIS_POD.match(named or "")
            address = None if ambiguous else named
            try:
                wanted = redirects.variables_for(name, address, partial(_read, env, name, address))
            except NoAddressError:
                continue
            except CannotProxyError as error:
                self._problems.append(f"{name} is not proxied in {container['name']}: {error}")
            else:
                # The annotation names the address of the provider's own SDK. `envFrom` may give
                # another library another one.
                own = PROVIDERS[name].variable
                kept = (each for each in wanted if each == own or not env.possible_sources(each))
                variables |= {each: wanted[each] for each in kept}
            self._without_address.discard(name)
        if variables and self._goes_out_alike(container):
            self._redirects = redirects
            for variable, value in variables.items():
                env.set(variable, value)
            _exempt_loopback(env)

    def _goes_out_alike(self, container: Json) -> bool:
        """Whether the sidecar can reach the outside just as this container does."""
        try:
            egress = _egress_of(container)
            if self._egress not in (None, egress):
                raise CannotProxyError("its HTTP proxy or CAs differ from an earlier one's")
        except CannotProxyError as error:
            self._problems.append(f"the container {container['name']} is not proxied: {error}")
            return False
        self._egress = egress
        return True

    @property
    def left_alone(self) -> list[str]:
        """What was not proxied, and what to write instead."""
        notes = list(self._problems)
        lacking = [name for name in self._named if name in self._without_address]
        if bare := [name for name in lacking if not self._named[name]]:
            line = proxy_line(self._named | {name: BUILT_IN[name] for name in bare})
            notes.append(
                f"the pod's spec holds no address for {' or '.join(bare)}. Write {line} on the pod "
                "template, with your own address if the calls go through a gateway"
            )
        for name in (name for name in lacking if name not in bare):
            entry = f'{{name: {PROVIDERS[name].variable}, value: "{self._named[name]}"}}'
            notes.append(f"{name} is served inside the pod, so add {entry} to the agent's `env`")
        return notes

    def equip(self, sidecar: Json) -> bool:
        """Turns the sidecar's proxy on, if any variable points at it."""
        if self._egress is None:
            return False
        upstreams = ",".join(map("=".join, self._redirects.upstreams.items()))
        own = {_PORT_VARIABLE: str(self._port), _UPSTREAM_VARIABLE: upstreams}
        sidecar["env"] += [{"name": name, "value": value} for name, value in own.items()]
        sidecar["env"] += self._egress.env
        sidecar["volumeMounts"] += self._egress.mounts
        # The agent starts once this passes. The kubelet's own TCP probe cannot reach loopback.
        connect = f"import socket; socket.create_connection(('{LOOPBACK}', {self._port}), 2)"
        sidecar["startupProbe"] = {
            "exec": {"command": ["python", "-I", "-S", "-c", connect]},
            "periodSeconds": 1,
            "timeoutSeconds": 5,
            "failureThreshold": _PROBE_SECONDS,
        }
        return True


def _read(env: ContainerEnv, provider: str, named: str | None, variable: str) -> str:
    """The annotation may stand for a base URL that comes from a Secret.

    Not if it names the provider's public host, since few people keep that address in a Secret.
    """
    try:
        return env.literal(variable)
    except CannotProxyError as error:
        if variable != PROVIDERS[provider].variable:
            raise
        if named and not is_own_host(named):
            return named
        line = proxy_line({provider: "ADDRESS"})
        raise CannotProxyError(
            f"{error}. Write {line} with your gateway's address, or put the plain address in `env`"
        ) from error


def has_proxy(sidecar: Json) -> bool:
    return ContainerEnv(sidecar).entry(_PORT_VARIABLE) is not None


def _egress_of(container: Json) -> _Egress:
    env, egress = ContainerEnv(container), _Egress()
    for name in (*HTTP_PROXIES, *EXEMPTIONS):
        entry = env.entry(name)
        if entry and not entry.get("valueFrom"):
            env.literal(name)  # a reference to another variable would mean nothing in the sidecar
        egress.env += [entry] if entry else env.possible_sources(name)
    mounts = container.get("volumeMounts") or []
    for name in CA_VARIABLES:
        if paths := env.literal(name):
            moved = [_share(name, PurePosixPath(it), mounts, egress) for it in paths.split(":")]
            egress.env.append({"name": name, "value": ":".join(moved)})
    for mount in mounts:  # a bundle that is mounted over the system's needs no variable
        if PurePosixPath(mount["mountPath"]) in (_SYSTEM_BUNDLE, _SYSTEM_BUNDLE.parent):
            egress.mounts.append(_read_only(mount, mount["mountPath"]))
    return egress


def _share(variable: str, path: PurePosixPath, mounts: list[Json], egress: _Egress) -> str:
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


def _exempt_loopback(env: ContainerEnv) -> None:
    """Clients differ in which spelling they read first, so each must keep the agent's list."""
    if not any(env.entry(name) or env.possible_sources(name) for name in HTTP_PROXIES):
        return
    spelled = [name for name in EXEMPTIONS if env.entry(name)]
    hidden = [name for name in EXEMPTIONS if env.possible_sources(name)]
    for name in spelled:
        entry = env.entry(name) or {}
        if entry.get("valueFrom"):  # the kubelet expands this to the earlier entry's value
            env.entries.append({"name": name, "value": f"$({name}),{LOOPBACK}"})
        elif entry.get("value") != "*":
            env.set(name, f"{entry.get('value', '')},{LOOPBACK}".lstrip(","))
    # A reference to a variable that is not set stays as it is, and matches no host.
    inherited = [f"$({name})" for name in spelled + hidden]
    for name in hidden if spelled else EXEMPTIONS:
        env.set(name, ",".join([*inherited, LOOPBACK]))
