"""Starts the sidecar's processes: the server alone, or the server and the proxy under a supervisor.

The flags are still text here. The server checks its own, so that under `--supervise` a bad one
ends neither PID 1 nor the proxy.
"""

import logging
import os
import socket
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from smart_router.errors import InputError, SmartRouterError
from smart_router.protocol import DEFAULT_PORT, SECRET_VARIABLE
from smart_router.proxy.upstreams import parse_upstreams, with_built_in
from smart_router.secret import app_secret
from smart_router.server import memory
from smart_router.server.process.supervisor import Child, Supervisor
from smart_router.server.vitals import Vitals

log = logging.getLogger(__name__)

Announce = Callable[[int, int | None], None]  # takes the server's port and the proxy's
ReadPricing = Callable[[Path], object]  # the file's form is the operator's

_LOOPBACK = "127.0.0.1"
_PROXY_BACKLOG = 4096  # where connections wait while the proxy restarts
_POD_MEMORY = Path("/dev/shm")  # belongs to the pod, so it outlives our container


def launch(
    flags: Mapping[str, object],
    proxy_port: str | None,
    upstreams: Sequence[str],
    announce: Announce,
    read_pricing: ReadPricing,
) -> int:
    """Runs until it is told to stop, and returns the status to exit with."""
    restart = bool(flags.get("supervise"))
    if upstreams and proxy_port is None:
        log.warning("ignoring --upstream: the proxy runs only with --proxy-port")
    elif not restart:  # in a pod, the proxy passes over a bad upstream and serves the others
        parse_upstreams(list(upstreams))
    vitals = _vitals()
    vitals.proxy_port, vitals.proxy_error = 0, None  # an earlier container may have left its own
    proxy = None
    if proxy_port is not None:
        # The proxy must know the server's port before the server has one, and over its restarts.
        port = str(flags.get("port", DEFAULT_PORT))
        port = _free_port() if port == "0" else port
        flags = {**flags, "port": port}
        # In a pod the webhook lists every upstream, so that no call goes to a host nobody named.
        upstreams = upstreams if "rollout" in flags else with_built_in(upstreams)
        proxy = _Proxy(proxy_port, upstreams, f"http://{_LOOPBACK}:{port}", vitals)
    server = _Server(
        flags, read_pricing, vitals, lambda bound: announce(bound, vitals.proxy_port or None)
    )
    if not (proxy or restart):
        server.run()
    os.environ[SECRET_VARIABLE] = app_secret()  # so that a child keeps it when it is restarted
    # The proxy stops first, since its last requests still report to the server.
    children = [proxy, server] if proxy else [server]
    return Supervisor(children, restart, memory.container_limit() if restart else None).run()


class _Server(Child):
    name = "server"
    # Longer than its own limit for the last flush, shorter than a pod's default grace period.
    grace_seconds = 12
    longest_pause_seconds = 30
    expendable = True

    def __init__(
        self,
        flags: Mapping[str, object],
        read_pricing: ReadPricing,
        vitals: Vitals,
        listening: Callable[[int], None],
    ) -> None:
        super().__init__()
        self._flags = flags
        self._read_pricing = read_pricing
        self._vitals = vitals
        self._listening = listening

    def run(self) -> None:
        self._vitals.note_start()

        from smart_router.server.options import SidecarOptions

        flags = dict(self._flags)
        if "pricing" in flags:
            flags["pricing"] = self._read_pricing(Path(str(flags["pricing"])))
        options = SidecarOptions.parse(flags)

        from smart_router.server.process import app

        app.run(options, self._vitals, self._listening)


class _Proxy(Child):
    """The supervisor holds its socket, so that a restart refuses no connection."""

    name = "proxy"
    grace_seconds = 600  # it ends when its last stream has
    longest_pause_seconds = 2  # the agent's requests wait meanwhile

    def __init__(
        self, port: str, upstreams: Sequence[str], sidecar_url: str, vitals: Vitals
    ) -> None:
        super().__init__()
        self._wanted_port = port
        self._upstreams = list(upstreams)
        self._sidecar_url = sidecar_url
        self._vitals = vitals
        self._listener: socket.socket | None = None

    def prepare(self) -> None:
        self._listener = self._listener or _listen(self._wanted_port)
        self._vitals.proxy_port = self._listener.getsockname()[1]

    def run(self) -> None:
        from smart_router.proxy import process

        assert self._listener
        process.run(self._listener, self._upstreams, self._sidecar_url)

    def release(self) -> None:
        if self._listener:
            self._listener.close()

    def report(self, problem: str | None) -> None:
        self._vitals.proxy_error = problem


def _listen(port: str) -> socket.socket:
    try:
        return socket.create_server((_LOOPBACK, int(port)), backlog=_PROXY_BACKLOG)
    except (ValueError, OverflowError) as error:
        raise InputError(
            "--proxy-port (SMART_ROUTER_PROXY_PORT): give a number from 0 to 65535"
        ) from error
    except OSError as error:
        cause = os.strerror(error.errno or 0)
        raise SmartRouterError(f"cannot listen on port {port}: {cause}") from error


def _free_port() -> str:
    with socket.create_server((_LOOPBACK, 0)) as probe:
        return str(probe.getsockname()[1])


def _vitals() -> Vitals:
    if os.getpid() == 1:
        with suppress(OSError):
            return Vitals.shared(_POD_MEMORY / f"smart-router-{socket.gethostname()}")
    return Vitals.shared()
