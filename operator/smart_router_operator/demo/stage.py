"""An app on this machine: two replicas of the agent, a sidecar, a store and the scripted model."""

import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import httpx

from smart_router.client.link import POLL_SECONDS
from smart_router.errors import SmartRouterError
from smart_router.inference.onnx import model_files
from smart_router.protocol import Arm, State, TopUp
from smart_router.storage import history
from smart_router.storage.directory import DirectoryStore
from smart_router.storage.rollout import ROLLOUT_KEY, Rollout, SidecarStatus
from smart_router.storage.store import Keys, StoreAddress

from . import traffic
from .gemini.server import ScriptedGemini, serving
from .processes import Server, started, wait_until

KEYS = Keys(namespace="demo", app="support")
_REPLICAS = 2
# Nothing collects spans here, and filling them with every declaration is slow.
_LIGHT_TELEMETRY = {
    "ADK_TELEMETRY_SCHEMA_VERSION_OPT_IN": "1",
    "ADK_CAPTURE_MESSAGE_CONTENT_IN_SPANS": "false",
}


@dataclass
class Stage:
    folder: Path
    model: ScriptedGemini
    sidecar: Server
    replicas: list[Server]
    arms: dict[str, Arm] = field(default_factory=dict)  # by session, as they were recorded
    _batches: int = 0
    _recorded_calls: dict[str, int] = field(default_factory=dict)  # by the store's key

    @property
    def store(self) -> DirectoryStore:
        return DirectoryStore(self.folder / "store")

    def blank_rollout(self) -> Rollout:
        address = StoreAddress(url=str(self.folder / "store"))
        return Rollout(
            namespace=KEYS.namespace,
            app=KEYS.app,
            store=address,
            history_text="opening",
            top_up=TopUp.APPEND,
            recovery=True,
        )

    def roll_out(self, rollout: Rollout) -> None:
        """Replaces the file, as the kubelet does, and waits until the sidecar serves it."""
        draft = self.folder / "draft"
        draft.write_text(rollout.model_dump_json(exclude_unset=True), encoding="utf-8")
        draft.replace(self.folder / ROLLOUT_KEY)
        generation = rollout.generation.name if rollout.generation else None
        wanted = (rollout.split.mode, generation, rollout.rehearse_usd_per_day > 0)
        servers = [self.sidecar, *self.replicas]
        wait_until(lambda: all(one.listening() for one in servers), "its servers", servers)
        with httpx.Client(base_url=self.sidecar.url, timeout=60, trust_env=False) as client:

            def served() -> bool:
                status = SidecarStatus.model_validate(client.get("/status").json())
                rehearses = State.model_validate(client.get("/v1/state").json()).rehearse
                return (status.mode, status.generation, rehearses) == wanted

            wait_until(served, "the sidecar to take the rollout", servers)
        time.sleep(POLL_SECONDS)  # for the plugins to hear of it

    def serve(self, mix: str, count: int) -> list[traffic.Result]:
        """Runs new sessions, and waits until the sidecar has put them in the store."""
        self._batches += 1
        batch = traffic.distinct(mix, seed=self._batches, count=count)
        urls = [replica.url for replica in self.replicas]
        results = traffic.send(urls, self.model.url, batch, run=f"demo-{self._batches}")
        if errors := [result.error for result in results if result.error]:
            raise SmartRouterError(f"a session of the demo failed with {errors[0]}")
        wait_until(self._all_recorded, "the sessions to be recorded", [self.sidecar])
        return results

    def _all_recorded(self) -> bool:
        for entry in self.store.entries(KEYS.history):
            if entry.key not in self._recorded_calls:
                parts = history.decode(self.store.get(entry.key), entry.key)
                calls = sum(len(turn.usage) for part in parts for turn in part.turns)
                rehearsals = (each for part in parts for each in part.rehearsals)
                calls += sum(len(each.routed.usage + each.unchanged.usage) for each in rehearsals)
                self._recorded_calls[entry.key] = calls
                self.arms.update((part.root_id, part.arm) for part in parts if part.arm)
        return sum(self._recorded_calls.values()) >= len(self.model.received())


@contextmanager
def staged() -> Iterator[Stage]:
    """Leaves nothing behind but the embedder, in the Hugging Face cache."""
    model_files(None)  # download it once, before anything waits for it
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="smart-router-")))
        model = stack.enter_context(serving())
        sidecar = stack.enter_context(
            started(
                "sidecar",
                ["smart_router_operator", "sidecar", "--port"],
                folder,
                {
                    "SMART_ROUTER_ROLLOUT": str(folder / ROLLOUT_KEY),
                    "SMART_ROUTER_FLUSH_SECONDS": "0.2",
                },
            )
        )
        variables = {
            "SCRIPTED_MODEL_URL": model.url,
            "SMART_ROUTER_SIDECAR_URL": sidecar.url,
            "SMART_ROUTER_DEADLINE_SECONDS": "30",  # the machine may be busy with other things
            **_LIGHT_TELEMETRY,
        }
        replicas = [
            stack.enter_context(
                started(f"agent-{n}", [f"{__package__}.replica"], folder, variables)
            )
            for n in range(_REPLICAS)
        ]
        yield Stage(folder, model, sidecar, replicas)
