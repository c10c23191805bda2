import socket

import pytest

from smart_router.proxy.upstreams import BUILT_IN
from tests.clients.internet import internet
from tests.clients.running import clients
from tests.controller.pods import injected, pod


@pytest.fixture(scope="session")
def providers(tmp_path_factory):
    with internet(tmp_path_factory.mktemp("internet")) as providers:
        yield providers


@pytest.fixture(scope="session")
def running(providers, tmp_path_factory):
    with clients(providers, tmp_path_factory.mktemp("home")) as running:
        yield running


@pytest.fixture(scope="module")
def webhook():
    """Gives the variables of an agent's container and of its sidecar, once they are injected."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]

    def variables(addresses=BUILT_IN, **own):
        notes = {"proxy": ",".join(map("=".join, addresses.items())), "proxy-port": str(port)}
        env = [{"name": name, "value": value} for name, value in own.items()]
        spec = injected(pod(notes, containers=[{"name": "agent", "env": env}]))["spec"]
        containers = spec["containers"][0], spec["initContainers"][0]
        return [{it["name"]: it.get("value") for it in each["env"]} for each in containers]

    return variables
