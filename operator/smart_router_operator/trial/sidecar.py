"""A local sidecar, for as long as one command runs."""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import httpx
from huggingface_hub import try_to_load_from_cache
from prometheus_client.parser import text_string_to_metric_families

from smart_router.client.link import POLL_SECONDS
from smart_router.errors import InputError, SmartRouterError
from smart_router.routing.settings import DEFAULT_LOCAL_MODEL

_START_SECONDS = 120
_ASK_SECONDS = 10
_NOT_INHERITED = ("SMART_ROUTER_ROLLOUT", "SMART_ROUTER_STATUS_PORT")
# A run may have only one session, so it is worth waiting while that one's tools are indexed.
_PATIENCE = {"SMART_ROUTER_DEADLINE_SECONDS": "30"}


@dataclass(frozen=True)
class Sidecar:
    url: str
    proxy_port: int  # 0 without a proxy

    def events(self) -> tuple[Counter[str], Counter[str]]:
        """What the proxy met, and what came of rehearsals. Empty if it does not answer."""
        time.sleep(2 * POLL_SECONDS)  # the proxy sends its counts at that pace
        text = ""
        with suppress(httpx.HTTPError):
            text = httpx.get(f"{self.url}/metrics", trust_env=False, timeout=_ASK_SECONDS).text
        samples = {each.name: each.samples for each in text_string_to_metric_families(text)}
        proxy, rehearsals = (
            Counter({it.labels["event"]: int(it.value) for it in samples.get(name, ())})
            for name in ("smart_router_proxy_events", "smart_router_rehearsals")
        )
        return proxy, rehearsals


def fetch_embedder(say: Callable[[str], None]) -> None:
    """The sidecar would do so too, but in silence."""
    if not try_to_load_from_cache(DEFAULT_LOCAL_MODEL, "tokenizer.json"):
        from smart_router.inference.onnx import model_files

        say(f"Downloading the embedding model {DEFAULT_LOCAL_MODEL}. This happens only once.")
        model_files(None)


def without_own_settings() -> dict[str, str]:
    """The user's variables are for their own sidecar, and might point ours at their store."""
    return {name: it for name, it in os.environ.items() if not name.startswith("SMART_ROUTER_")}


@contextmanager
def running(flags: Sequence[str], environment: Mapping[str, str]) -> Iterator[Sidecar]:
    """Yields once it can decide. On leaving, it has stored every turn, the unfinished ones too."""
    own = ("sidecar", "--json", "--port=0")
    inherited = {name: it for name, it in environment.items() if name not in _NOT_INHERITED}
    with (
        tempfile.NamedTemporaryFile() as log,
        subprocess.Popen(
            [sys.executable, "-P", "-m", "smart_router_operator.cli.lifeline", *own, *flags],
            env=_PATIENCE | inherited,
            stdin=subprocess.PIPE,
            stdout=log,
            stderr=log,
            start_new_session=True,  # or Ctrl-C would end it while the command still needs it
        ) as process,
    ):
        yield _announced(process, Path(log.name))


def _announced(process: subprocess.Popen[bytes], log: Path) -> Sidecar:
    """It prints its addresses once the router is loaded."""
    deadline = time.monotonic() + _START_SECONDS
    while True:
        ended = process.poll() is not None or time.monotonic() > deadline
        lines = log.read_text(errors="replace").split("\n")[:-1]
        for line in lines:
            if line.startswith("error: "):
                raise InputError(line.removeprefix("error: "))
            if line.startswith("{") and "url" in (facts := json.loads(line)):
                return Sidecar(facts["url"], facts.get("proxyPort", 0))
        if ended:
            raise SmartRouterError(f"the sidecar did not start. {''.join(lines[-1:])}")
        time.sleep(0.02)
