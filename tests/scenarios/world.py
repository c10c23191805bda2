"""One scenario's stage: a model, a router, the replicas between them, and the agents."""

from contextlib import ExitStack
from dataclasses import dataclass, field

import pytest
from aiohttp import web

from smart_router import SmartRouterPlugin
from tests.proxy.agents import API_ERRORS, NAMES
from tests.proxy.servers import Provider, proxying, serving
from tests.proxy.wire import Reply
from tests.scenarios.adk_agent import run
from tests.scenarios.router import Router
from tests.support.sidecar import eventually

ORDER = {"id": "7"}
EVERY_TOOL = set(NAMES)


def says(text):
    return Reply(text)


def calls(name, arguments=ORDER, **more):
    """Exactly this call, whatever the model was offered."""
    return Reply(calls=[(name, arguments)], **more)


def searches(query, **more):
    return calls("find_tools", {"query": query}, **more)


def dispatches(name, arguments=ORDER):
    return calls("call_tool", {"name": name, "arguments": arguments})


def declared(prompt):
    """The agent's own tools among the declarations."""
    return {name for name in prompt.declared if name not in ("call_tool", "find_tools")}


def next_request(world, agent):
    """The body and the credential that the agent would send now."""
    drafts = []

    async def keep(request):
        keys = {k: v for k, v in request.headers.items() if agent.key in v}
        drafts.append((await request.json(), keys))
        return web.json_response({"error": {"message": "Only a draft."}}, status=404)

    url, agent.url = agent.url, world.serve(keep)
    with pytest.raises(API_ERRORS):
        type(agent).ask(agent)
    agent.url = url
    return drafts[0]


@dataclass(eq=False)
class Asker:
    """What the rules need to know of one agent's conversation."""

    agent: object
    tools: list = field(default_factory=list)  # the names in its latest request
    had_an_error: bool = False


class World(ExitStack):
    def __init__(self, row, stream, log):
        super().__init__()
        self.row, self.stream, self.log = row, stream, log
        self.model, self.router = Provider(), Router()
        self.model_url, self.router_url = self.serve(self.model), self.serve(self.router)
        self.askers, self.waived = [], set()
        self._running = self.enter_context(ExitStack())
        self._replicas = []

    def serve(self, handler):
        return f"http://127.0.0.1:{self.enter_context(serving(handler))}"

    def proxy(self):
        proxy = proxying({"model": self.model_url}, self.router_url)
        return f"{self._running.enter_context(proxy)}/model"

    def plugin(self, **settings):
        plugin = SmartRouterPlugin(sidecar_url=self.router_url, **settings)
        self._running.callback(lambda: run(plugin.close()))
        return plugin

    def replica(self):
        """Starts a copy of the front end, which has met no session yet."""
        self._replicas.append(self.proxy() if self.row.proxied else self.plugin())
        return self._replicas[-1]

    def move(self, agent, replica):
        """The agent's next requests go through this replica, or with None straight to the model."""
        if self.row.proxied:
            agent.url = replica or self.model_url
        else:
            agent.plugins = [replica] if replica else []

    def agent(self, names=NAMES, session=None, **attributes):
        """A new conversation, on the first replica."""
        agent = self.row.agent(
            self.model_url, stream=self.stream, names=names, model=self.row.model
        )
        vars(agent).update({"asks_for_counts": True} | attributes)
        if session:
            agent.name_session(session)
        self.move(agent, self._replicas[0] if self._replicas else self.replica())
        self._watch(agent)
        return agent

    def _watch(self, agent):
        self.askers.append(asker := Asker(agent))
        ask = agent.ask

        def watched(*turn):
            asker.tools = [spec["name"] for spec in agent.specs]
            self.model.asker = asker, asker.tools
            try:
                return ask(*turn)
            except API_ERRORS:
                asker.had_an_error = True
                raise

        agent.ask = watched

    def waive(self, *rules):
        """For a scenario whose very point is that one of `rules.py`'s cannot hold."""
        self.waived.update(rules)

    def announce(self, **state):
        """Changes the router's state, and returns when the one running replica has heard of it."""
        self.router.state |= state
        polls = self.router.polls
        eventually(lambda: self.router.polls >= polls + 2, "two polls")

    def history(self):
        """Stops every replica, and returns the parts that they recorded."""
        self._running.close()
        self._replicas.clear()
        return self.router.parts

    def turns(self):
        return [turn for part in self.history() for turn in part.turns]

    def sessions(self):
        """The history's parts, by session."""
        found = {}
        for part in self.history():
            found.setdefault((part.owner, part.birth, part.id), []).append(part)
        return list(found.values())

    @property
    def prompts(self):
        return self.model.prompts
