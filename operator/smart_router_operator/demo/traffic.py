"""Sends the example agent some sessions, and reports what the scripted model received.

Example:
  python -m smart_router_operator.demo.traffic --sessions 50 --mix shifted
"""

import argparse
import os
import sys
import uuid
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from itertools import cycle, repeat
from statistics import mean
from typing import Any

import httpx

from smart_router.protocol import FIND_TOOLS, Usage
from smart_router_operator.printing import print_json, print_table

from .scenarios import MIXES, DemoConversation, conversations

_AT_ONCE = 4
_MOST_SESSIONS = 5000  # well short of the distinct openings that either mix can give
# What the agents declare unpruned, transfer_to_agent included. A test keeps these true.
FULL_LISTS = {"support": 79, "billing": 24}


@dataclass
class Result:
    session: str
    opening: str
    needed: list[str]
    called: list[str] = field(default_factory=list)
    dispatched: list[str] = field(default_factory=list)  # the calls that went through call_tool
    asked: int = 0  # the calls to find_tools
    complete: bool = False
    error: str | None = None
    declarations: dict[str, list[int]] = field(default_factory=dict)  # by agent, for each request
    pruned: bool = False
    usage: list[Usage] = field(default_factory=list)


def distinct(mix: str, seed: int, count: int) -> list[DemoConversation]:
    """No two open alike, since the model server tells sessions apart by their opening."""
    drawn: dict[str, DemoConversation] = {}
    stream = conversations(mix, seed)
    while len(drawn) < count:
        conversation = next(stream)
        drawn.setdefault(conversation.messages[0], conversation)
    return list(drawn.values())


def converse(
    client: httpx.Client, url: str, session: str, conversation: DemoConversation
) -> Result:
    result = Result(session, conversation.messages[0], conversation.needed)
    try:
        for message in conversation.messages:
            reply = client.post(f"{url}/chat", json={"session": session, "message": message})
            result.called += reply.raise_for_status().json()["tools"]
    except httpx.HTTPError as error:
        result.error = f"{type(error).__name__}: {error}".splitlines()[0]
    result.complete = set(result.needed) <= set(result.called)
    return result


def send(
    replicas: list[str], model_url: str, batch: list[DemoConversation], run: str
) -> list[Result]:
    """Each session stays with one of the agent's replicas. `run` starts the sessions' ids."""
    sessions = [f"{run}-{number}" for number in range(len(batch))]
    with httpx.Client(timeout=60, trust_env=False) as client, ThreadPoolExecutor(_AT_ONCE) as pool:

        def received(after: int) -> Any:
            return client.get(f"{model_url}/received?after={after}").raise_for_status().json()

        latest = max((entry["number"] for entry in received(0)), default=0)
        results = list(pool.map(converse, repeat(client), cycle(replicas), sessions, batch))
        by_opening = {result.opening: result for result in results}
        for entry in received(latest):
            if result := by_opening.get(entry["opening"]):
                result.declarations.setdefault(entry["agent"], []).append(entry["declarations"])
                result.pruned |= entry["declarations"] < FULL_LISTS[entry["agent"]]
                result.dispatched += [entry["called"]] * entry["dispatched"]
                result.asked += entry["called"] == FIND_TOOLS
                result.usage.append(Usage.model_validate(entry))
    return results


def summarise(results: list[Result]) -> dict[str, Any]:
    return {
        "sessions": len(results),
        "failed": sum(result.error is not None for result in results),
        "complete": sum(result.complete for result in results),
        "pruned": sum(result.pruned for result in results),
        "results": results,
    }


def _print(results: list[Result]) -> None:
    counts: dict[str, list[int]] = defaultdict(list)
    for result in results:
        for agent, seen in result.declarations.items():
            counts[agent] += seen
    for result in results[:5]:
        print(f"{result.opening}\n  called {', '.join(result.called) or 'nothing'}")
    print()
    print_table(
        ["Declarations that the model received", "requests", "fewest", "mean", "full list"],
        [
            [agent, len(seen), min(seen), f"{mean(seen):.0f}", FULL_LISTS[agent]]
            for agent, seen in counts.items()
        ],
    )
    line = "\n{sessions} sessions: {pruned} pruned, {complete} called every tool they needed, "
    print((line + "{failed} failed.").format(**summarise(results)))


def _parse(argv: list[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--sessions", type=int, default=20, metavar="N")
    parser.add_argument("--mix", choices=MIXES, default="usual")
    parser.add_argument("--seed", type=int, default=1, help="0 repeats the example's history")
    parser.add_argument("--url", default="http://127.0.0.1:8080", help="the agent")
    parser.add_argument(
        "--model-url",
        default=os.environ.get("SCRIPTED_MODEL_URL", "http://127.0.0.1:8081"),
        help="the scripted model (default: $SCRIPTED_MODEL_URL)",
    )
    parser.add_argument("--json", action="store_true", help="print every session, as JSON")
    args = parser.parse_args(argv)
    if not 1 <= args.sessions <= _MOST_SESSIONS:
        parser.error(f"--sessions must be from 1 to {_MOST_SESSIONS}")
    return args


def main(argv: list[str] | None = None) -> None:
    args = _parse(argv)
    batch = distinct(args.mix, args.seed, args.sessions)
    try:
        results = send([args.url], args.model_url, batch, run=uuid.uuid4().hex[:12])
    except httpx.HTTPError as error:
        sys.exit(f"error: the scripted model at {args.model_url} did not answer: {error}")
    if args.json:
        print_json(summarise(results))
    else:
        _print(results)
    if errors := [result.error for result in results if result.error]:
        sys.exit(f"error: {len(errors)} sessions failed, the first with {errors[0]}")


if __name__ == "__main__":
    main()
