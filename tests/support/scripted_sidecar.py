"""A loopback sidecar whose answers a test dictates, faulty ones included."""

import json

from smart_router.protocol import (
    PROTOCOL,
    CatalogRequest,
    Events,
    RouteRequest,
    TopUpRequest,
    catalog_digest,
)
from tests.support.model_server import LoopbackServer, as_json


class ScriptedSidecar(LoopbackServer):
    def __init__(self, menu=(), port=0):
        super().__init__(port)
        self.state = {"mode": "active", "withdrawn": [], "historyText": "none"}
        self.state["keepCache"] = False  # so tools stay in the agent's order
        self.menu = list(menu)  # cut down to each catalogue's own tools
        self.reply = {}  # overrides of the route's answer
        self.found = []
        self.top_ups = {}  # by message: what to hand over
        self.turns = []
        self.outcomes = []
        self.ready = True
        self.faults = {}  # by path: a function that answers in its place, unless it returns None
        self.catalogs = {}
        self.asked = []
        self.parts = []
        self.counts = {}
        self.polls = 0

    def answer(self, method, path, raw):
        if path in self.faults and (answer := self.faults[path]()):
            return answer
        return getattr(self, "_" + path.removeprefix("/v1/").replace("-", "_"))(raw)

    def _state(self, _):
        answer = as_json({"protocol": PROTOCOL} | self.state)
        self.polls += 1
        return answer

    def _catalogs(self, raw):
        request = CatalogRequest.model_validate_json(raw)
        digest = catalog_digest(request.tools)
        self.catalogs[digest] = request
        return as_json({"catalog": digest, "ready": self.ready})

    def _route(self, raw):
        request = RouteRequest.model_validate_json(raw)
        if request.catalog not in self.catalogs and request.skip != "live":
            return as_json({"error": "unknown catalogue"}, 404)
        self.asked.append(request)
        reply = {"arm": "routed", "generation": "g1", "epoch": "e1"}
        if request.skip or not self.ready:
            widest = self.reply.get("widest") if self.ready else None
            reason = request.skip or "fail-open"
            return as_json(reply | {"reason": reason, "tools": widest, "widest": widest})
        menu = [
            tool.name for tool in self.catalogs[request.catalog].tools if tool.name in self.menu
        ]
        reply |= {"reason": "routed", "tools": menu, "menu": menu} if menu else {"reason": "small"}
        return as_json(reply | self.reply)

    def _top_up(self, raw):
        self.turns.append(request := TopUpRequest.model_validate_json(raw))
        return as_json({"tools": self.top_ups.get(request.message, [])})

    def _search(self, raw):
        if json.loads(raw)["catalog"] not in self.catalogs:
            return as_json({"error": "unknown catalogue"}, 404)
        return as_json({"tools": self.found})

    def _events(self, raw):
        events = Events.model_validate_json(raw)
        self.parts += events.sessions
        self.outcomes += events.outcomes
        for name, increment in events.counts.items():
            self.counts[name] = self.counts.get(name, 0) + increment
        return as_json({})
