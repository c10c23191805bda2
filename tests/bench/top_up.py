"""A later turn's top-up beside one bare embedding, and a subset's index beside one decision.

    python -m tests.bench.top_up CORPUS [--artifact DIR]

Without an artifact it routes as on day zero. Both are measured in the engine, as CPU time, and the
things compared take turns.
"""

import argparse
import random
import time
import tracemalloc
from pathlib import Path
from statistics import median

from smart_router.inference.engine import Engine
from smart_router.protocol import TopUp, TopUpRequest
from smart_router.routing.outcome import Conditions
from smart_router.storage.artifact import decode, read
from smart_router_operator.history.readers import read_catalog, read_history

SESSIONS, LISTS = 100, 40


def timed(work, *arguments):
    started = time.process_time()
    result = work(*arguments)
    return time.process_time() - started, result


def top_ups(engine, index, sessions):
    """For each later turn, the seconds of a bare embedding, of the top-up, and of its next step."""
    for session in sessions:
        choice = engine.decide(index, session.opening, Conditions(top_up=TopUp.LEAN))
        held, called = [*(choice.menu or ()), *choice.hand_over], []
        for number, turn in enumerate(session.turns[1:], 1):
            before = session.turns[number - 1]
            called += [call.name for call in before.calls]
            request = TopUpRequest(
                catalog="",
                top_up=TopUp.LEAN,
                message=turn.user,
                previous=before.user,
                turn=number,
                called=called,
                held=held,
            )
            bare, _ = timed(engine.embedder.embed, [turn.user])
            seconds, handed = timed(engine.top_up, index, request)
            held += handed
            inside = {"step": 1, "held": held, "called": [*called, *(c.name for c in turn.calls)]}
            yield bare, seconds, timed(engine.top_up, index, request.model_copy(update=inside))[0]


def subsets(tools):
    """Four fifths of the tools each, as fresh objects, like those of a posted catalogue."""
    rng = random.Random(0)
    for _ in range(LISTS):
        yield [tool.model_copy(deep=True) for tool in tools if rng.random() < 0.8]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path, help="holds tools.json and test.jsonl.gz")
    parser.add_argument("--artifact", type=Path)
    args = parser.parse_args()
    tools = read_catalog(args.corpus / "tools.json")
    sessions = read_history([args.corpus / "test.jsonl.gz"])[:SESSIONS]
    engine = Engine(decode(read(args.artifact)) if args.artifact else None)
    whole = engine.index(tools)

    if pairs := list(top_ups(engine, whole, sessions)):
        bare, top_up, step = map(median, zip(*pairs, strict=True))
        print(f"top-up {top_up * 1000:.2f} ms / embedding  {top_up / bare:5.2f}     target 2")
        print(f"a step inside a turn {step * 1000:.2f} ms              target 1")

    lists, pairs = list(subsets(tools)), []
    for own, session in zip(lists, sessions, strict=False):
        deciding, _ = timed(engine.decide, whole, session.opening)
        indexing, index = timed(engine.index, own)
        first, _ = timed(engine.decide, index, session.opening)
        # What its first decision works out beyond the usual is part of a new list's cost.
        pairs.append((deciding, indexing + first - deciding))
    decision, subset = map(median, zip(*pairs, strict=True))
    print(f"subset {subset * 1000:.2f} ms / decision   {subset / decision:5.2f}     target 2")

    tracemalloc.start()
    indexes = [engine.index(own) for own in lists]
    for index in indexes:
        engine.decide(index, sessions[0].opening)
    held, _ = tracemalloc.get_traced_memory()
    print(f"each subset of {len(tools)} tools holds {held // LISTS // 1024} KiB")


if __name__ == "__main__":
    main()
