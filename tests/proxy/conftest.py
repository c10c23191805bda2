from contextlib import ExitStack

import pytest

from tests.proxy.agents import MENU
from tests.proxy.servers import NamingSidecar, Provider, proxying, serving
from tests.support.speed import no_public_certificates  # noqa: F401


@pytest.fixture(autouse=True)
def _no_http_proxy_and_a_patient_deadline(monkeypatch):
    for name in ("http_proxy", "https_proxy", "all_proxy", "no_proxy"):
        monkeypatch.delenv(name, raising=False)
        monkeypatch.delenv(name.upper(), raising=False)
    monkeypatch.setenv("SMART_ROUTER_DEADLINE_SECONDS", "60")  # for a busy machine


@pytest.fixture
def provider():
    provider = Provider()
    with serving(provider) as port:
        provider.url = f"http://127.0.0.1:{port}"
        yield provider


@pytest.fixture
def sidecar():
    with NamingSidecar(MENU) as sidecar:
        sidecar.reply = {"topUp": "append", "recovery": True}
        yield sidecar


class Replicas(ExitStack):
    def __init__(self, provider, sidecar):
        super().__init__()
        self._provider, self._sidecar = provider, sidecar

    def start(self):
        """The base URL of a proxy that knows no session yet."""
        proxy = proxying({"model": self._provider.url}, self._sidecar.url)
        return f"{self.enter_context(proxy)}/model"

    def recorded(self):
        """Stops them all, and returns their history."""
        self.close()
        return self._sidecar.parts


@pytest.fixture
def replicas(provider, sidecar):
    with Replicas(provider, sidecar) as replicas:
        yield replicas


@pytest.fixture
def url(replicas):
    return replicas.start()
