"""A loopback sidecar that applies the real rules. A test dictates only the router's choices."""

from datetime import UTC, datetime

from smart_router.protocol import Reason, RouteRequest
from smart_router.routing.outcome import MenuChoice
from smart_router.server.deciding.policy import Policy
from smart_router.session.arms import Split
from smart_router.storage.rollout import LiveGeneration, Rollout
from tests.support.model_server import as_json
from tests.support.scripted_sidecar import ScriptedSidecar


class RuledSidecar(ScriptedSidecar):
    def __init__(self, menu, **rollout):
        super().__init__(menu)
        self.policy, self._generations = (
            Policy(Rollout(**{"top_up": "none", "recovery": False} | rollout)),
            0,
        )
        self.set_mode("active")
        self.promote(menu)

    def change(self, **rollout):
        self.policy = Policy(self.policy.rollout.model_copy(update=rollout), self.policy.loaded)

    def set_mode(self, mode):
        self.change(split=Split(mode=mode, route_fraction=1, holdout_fraction=0))

    def promote(self, menu):
        self.menu, self._generations = list(menu), self._generations + 1
        live = LiveGeneration(name=f"g{self._generations}", artifact="", sha256="")
        self.policy = Policy(self.policy.rollout.model_copy(update={"generation": live}), live)

    def withdraw(self):
        """With nothing to fall back on."""
        rollout = self.policy.rollout
        if rollout.generation:
            self.change(generation=None, withdrawn=[*rollout.withdrawn, rollout.generation.name])

    def restart(self):
        """A new pod loads only what the rollout names."""
        self.policy = Policy(self.policy.rollout, self.policy.rollout.generation)
        self.catalogs.clear()

    def _state(self, _):
        self.polls += 1
        return as_json(self.policy.state().model_dump(mode="json"))

    def _route(self, raw):
        request = RouteRequest.model_validate_json(raw)
        if request.catalog not in self.catalogs:
            return as_json({"error": "unknown catalogue"}, 404)
        self.asked.append(request)
        menu = [t.name for t in self.catalogs[request.catalog].tools if t.name in self.menu]
        choice = MenuChoice(menu, Reason.ROUTED)
        reply = self.policy.decide(request, choice, datetime.now(UTC), suspended=False)
        return as_json(reply.model_dump(mode="json"))
