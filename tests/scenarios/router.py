"""A sidecar whose choices a scenario dictates. The same question always gets the same answer."""

import asyncio
from collections import Counter

from aiohttp import web

from smart_router import protocol
from smart_router.protocol import RouteReply
from tests.proxy.agents import MENU

# The words of a message from which it foresees a tool. Nothing foretells the other tools.
FORESEEN = {"refund": "refund_order", "invoice": "send_invoice"}


class Router:
    def __init__(self):
        self.state = {"mode": "active"}  # the fields of `State`
        self.menu = list(MENU)
        self.top_up, self.recovery = "append", True
        self.arm = "routed"  # or a function of the question
        self.declines = lambda ask: None  # the fields of a reply that prunes nothing
        self.after = {}  # for a tool, those that its result is likely to lead to
        self.found = []  # by any search
        self.broken, self.hung = set(), set()  # paths
        self.catalogs = {}
        self.routes, self.top_ups, self.searches = [], [], []
        self.parts, self.counts = [], Counter()
        self.reservations, self.affords = [], lambda ask: True
        self.polls = 0

    async def __call__(self, request):
        path, raw = request.path.removeprefix("/v1/"), await request.content.read()
        if path in self.hung:
            await asyncio.Event().wait()
        if path in self.broken:
            return web.json_response({"error": "scripted"}, status=500)
        reply = getattr(self, "_" + path.replace("-", "_"))(raw)
        return web.json_response(text=reply.model_dump_json())

    def _state(self, _):
        self.polls += 1
        return protocol.State(**self.state)

    def _catalogs(self, raw):
        tools = protocol.CatalogRequest.model_validate_json(raw).tools
        self.catalogs[protocol.catalog_digest(tools)] = [tool.name for tool in tools]
        return protocol.CatalogReply(catalog=protocol.catalog_digest(tools), ready=True)

    def _route(self, raw):
        self.routes.append(ask := protocol.RouteRequest.model_validate_json(raw))
        names, mode = self.catalogs[ask.catalog], self.state["mode"]
        if mode == "disabled":
            return RouteReply(arm="none", reason="disabled")
        arm = self.arm(ask) if callable(self.arm) else self.arm
        room = self.state.get("max_declarations", len(names) + ask.reserved) - ask.reserved
        widest = names[:room] if len(names) > room and mode == "active" else None
        reply = {"arm": arm, "epoch": "e1", "tools": widest, "widest": widest}
        if "g1" in self.state.get("withdrawn", ()):
            return RouteReply(**reply, reason="withdrawn")
        reply |= {"generation": "g1", "recovery": self.recovery, "top_up": self.top_up}
        named = ask.instruction.names if ask.instruction else []
        menu = [name for name in names if name in self.menu or name in named]
        declined = {"reason": ask.skip} if ask.skip else self.declines(ask)
        if declined or not menu:
            return RouteReply(**reply | (declined or {"reason": "small"}))
        foreseen = [] if self.top_up == "none" else self._foreseen(ask, menu)
        reply |= {"menu": menu, "hand_over": foreseen}
        if mode == "shadow" or arm != "routed":
            return RouteReply(**reply, reason="shadow" if mode == "shadow" else "control")
        return RouteReply(**reply | {"tools": menu}, reason="routed")

    def _foreseen(self, ask, held):
        likely = [FORESEEN[word] for word in ask.message.split() if word in FORESEEN]
        return [name for name in likely if name in self.catalogs[ask.catalog] and name not in held]

    def _top_up(self, raw):
        self.top_ups.append(ask := protocol.TopUpRequest.model_validate_json(raw))
        if not ask.step:
            return protocol.TopUpReply(tools=self._foreseen(ask, ask.held))
        likely = [name for called in ask.called[-1:] for name in self.after.get(called, [])]
        return protocol.TopUpReply(tools=[name for name in likely if name not in ask.held])

    def _search(self, raw):
        self.searches.append(ask := protocol.SearchRequest.model_validate_json(raw))
        return protocol.SearchReply(tools=[name for name in self.found if name not in ask.exclude])

    def _rehearsals(self, raw):
        self.reservations.append(ask := protocol.RehearsalRequest.model_validate_json(raw))
        return protocol.RehearsalReply(refusal=None if self.affords(ask) else "budget")

    def _events(self, raw):
        events = protocol.Events.model_validate_json(raw)
        self.parts += events.sessions
        self.counts.update(events.counts)
        return protocol.Wire()
