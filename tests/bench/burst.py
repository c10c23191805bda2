"""Many conversations through the proxy at once, and what one step inside a turn costs. Linux only.

python -m tests.bench.burst CORPUS

The model is a loopback server that answers at once. It, the callers, the proxy and the sidecar
share two cores. Each conversation has two turns, and each turn has a tool call and an answer.
"""

import asyncio
import itertools
import json
import os
import statistics
import sys
import time

import aiohttp
from aiohttp import web

from smart_router.client.link import AgentCatalog, Link
from smart_router.client.notices import Notices
from smart_router.protocol import Tool, TopUpRequest
from tests.bench import sidecars
from tests.proxy.command import child, running_proxy

LEAST_ROUTED, MOST_STEP_MS = 0.95, 1
INSTRUCTION = {"role": "system", "content": "Help the user, and be brief. " * 300}
STEPS = 300


class Model:
    """Calls the tool that the caller names, and answers once it has the result."""

    def __init__(self):
        self.requests = {}  # by conversation; parsed only once the burst is over

    async def answer(self, request):
        seen = self.requests.setdefault(request.headers["x-conversation"], [])
        seen.append(await request.read())
        message = {"role": "assistant", "content": "Done."}
        if len(seen) % 2:
            call = {"name": request.headers["x-tool"], "arguments": "{}"}
            calls = [{"id": f"call_{len(seen)}", "type": "function", "function": call}]
            message = {"role": "assistant", "content": None, "tool_calls": calls}
        usage = {"prompt_tokens": 5000, "completion_tokens": 10}
        usage["prompt_tokens_details"] = {"cached_tokens": 4900}
        choice = {"index": 0, "message": message, "finish_reason": "stop"}
        return web.json_response({"model": "bench", "choices": [choice], "usage": usage})

    def outcome(self, conversation, tools):
        """Whether it was routed, and whether any request did not begin with the one before."""
        sent = [json.loads(raw) for raw in self.requests.pop(conversation)]
        rewritten = any(
            after["tools"] != before["tools"]
            or after["messages"][: len(before["messages"])] != before["messages"]
            for before, after in itertools.pairwise(sent)
        )
        return len(sent[0]["tools"]) < len(tools), rewritten


class Callers:
    def __init__(self, http, url, tools, openings):
        self._http, self._url, self._tool = http, f"{url}/v1/chat/completions", tools[0]["name"]
        self._tools = json.dumps([{"type": "function", "function": tool} for tool in tools])
        self._openings, self._numbers = itertools.cycle(openings), itertools.count()

    async def converse(self):
        name, messages = str(next(self._numbers)), [INSTRUCTION]
        for text in (next(self._openings), next(self._openings)):
            messages.append({"role": "user", "content": f"{text} (ticket {name})"})
            messages.append(said := await self._ask(name, messages))
            call = said["tool_calls"][0]["id"]
            messages.append({"role": "tool", "tool_call_id": call, "content": "ok"})
            messages.append(await self._ask(name, messages))
        return name

    async def _ask(self, name, messages):
        body = f'{{"model":"bench","tools":{self._tools},"messages":{json.dumps(messages)}}}'
        headers = {"content-type": "application/json", "x-conversation": name, "x-tool": self._tool}
        async with self._http.post(self._url, data=body, headers=headers) as reply:
            return (await reply.json())["choices"][0]["message"]


async def burst(callers, model, tools, size, pids):
    before = {name: sidecars.cpu_seconds_of(pid) for name, pid in pids.items()}
    started = time.perf_counter()
    names = await asyncio.gather(*(callers.converse() for _ in range(size)))
    seconds = time.perf_counter() - started
    used = {name: sidecars.cpu_seconds_of(pid) - before[name] for name, pid in pids.items()}
    routed, rewritten = map(sum, zip(*(model.outcome(name, tools) for name in names), strict=True))
    print(f"{size:>5} at once: {routed:>4} routed, {rewritten} rewritten, in {seconds:.1f} s")
    each = (f"{name} {seconds / size * 1000:.0f}" for name, seconds in used.items())
    print(f"      processor milliseconds for each conversation: {', '.join(each)}")
    return routed / size, rewritten


async def step_ms(sidecar, tools, message):
    """The median time of a top-up inside a turn, through the front ends' own link."""
    link = Link(sidecar.url, Notices())
    catalog = AgentCatalog("", [Tool(**tool) for tool in tools])
    names, times = [tool["name"] for tool in tools], []
    about = {"catalog": "", "top_up": "lean", "message": message, "opening": message, "step": 1}
    ask = TopUpRequest(**about, turn=0, called=names[:2], held=names[:20])
    for _ in range(STEPS):
        started = time.perf_counter()
        await link.top_up(catalog, ask, 60)
        times.append(time.perf_counter() - started)
    return statistics.median(times) * 1000


async def measure(args, artifact):
    tools, openings = sidecars.tools_of(args.corpus)[:128], sidecars.openings_of(args.corpus)
    model = Model()
    loop, server = asyncio.get_running_loop(), web.Server(model.answer, access_log=None)
    listener = await loop.create_server(server, "127.0.0.1", 0, backlog=4096)
    upstream = f"http://127.0.0.1:{listener.sockets[0].getsockname()[1]}"
    flags = (*sidecars.ACTIVE, "--artifact", artifact, "--top-up", "lean")
    with running_proxy(upstream, *flags, deadline_seconds=args.deadline) as sidecar:
        step = await step_ms(sidecar, tools, openings[0])
        print(f"a top-up inside a turn takes {step:.2f} ms; target under {MOST_STEP_MS}")
        connector = aiohttp.TCPConnector(limit=0)
        async with aiohttp.ClientSession(connector=connector, raise_for_status=True) as http:
            callers = Callers(http, sidecar.base_url, tools, openings)
            for _ in range(5):  # lets the sidecar index the proxy's catalogue
                await callers.converse()
            pids = {"sidecar": child(sidecar, proxy=False), "proxy": child(sidecar, proxy=True)}
            pids["callers and model"] = os.getpid()
            # The last, small one shows whether the flood before it has left a jam.
            sizes = (args.size, args.flood, 10)
            results = [
                await burst(callers, model, tools, size, pids) for size in filter(None, sizes)
            ]
        print(f"decisions given up by the sidecar: {sidecar.metric('fail_open_total'):.0f}")
    sidecars.print_load()
    print(f"target: {LEAST_ROUTED:.0%} of the first and the last burst routed, and none rewritten")
    routed, rewritten = zip(*results, strict=True)
    return min(routed[0], routed[-1]) >= LEAST_ROUTED and not any(rewritten)


def main():
    parser = sidecars.parser(__doc__)
    parser.add_argument("--size", type=int, default=200)
    parser.add_argument("--flood", type=int, default=1000, help="a second burst; 0 skips it")
    parser.add_argument("--deadline", type=float, default=2, help="the proxy's, in seconds")
    args = parser.parse_args()
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:2])
    with sidecars.trained(args.corpus, args.artifact) as artifact:
        sys.exit(0 if asyncio.run(measure(args, artifact)) else 1)


if __name__ == "__main__":
    main()
