"""A decision over HTTP beside one bare embedding of the same message. Linux only.

    python -m tests.bench.decision CORPUS

The two take turns, so that whatever else the machine does falls on both.
"""

import time

import numpy as np

from smart_router.inference.onnx import OnnxEmbedder, model_files
from tests.bench import sidecars

SMALL_CATALOG = 200
P99_TARGET = 4


def seconds(work, *arguments):
    started = time.perf_counter()
    work(*arguments)
    return time.perf_counter() - started


def main():
    parser = sidecars.parser(__doc__)
    parser.add_argument("--decisions", type=int, default=2000)
    args = parser.parse_args()
    tools, openings = sidecars.tools_of(args.corpus), sidecars.openings_of(args.corpus)
    embedder = OnnxEmbedder(model_files(None))
    with sidecars.serving(args.corpus, args.artifact) as sidecar:
        started = time.perf_counter()
        catalog = sidecar.register(tools)
        ready = time.perf_counter() - started
        connection, pairs = sidecars.Connection(sidecar), []
        ours, theirs = 0, -sidecars.cpu_seconds(sidecar)
        for number in range(args.decisions):
            message = openings[number % len(openings)]
            ask = {"session": str(number), "catalog": catalog, "message": message}
            before = time.process_time()
            bare = seconds(embedder.embed, [message])
            ours += time.process_time() - before
            pairs.append((bare, seconds(connection.post, "/v1/route", ask)))
        theirs += sidecars.cpu_seconds(sidecar)
        assert sidecar.metric("fail_open_total") == 0
        peak = sidecars.megabytes(sidecar, "VmHWM")

    (bare, median), (bare_p99, p99) = np.percentile(pairs, [50, 99], axis=0) * 1000
    times, memory = (1.5, 220) if len(tools) <= SMALL_CATALOG else (4, 300)
    print(f"{len(tools)} tools, {len(pairs)} decisions")
    print(f"embedding  median {bare:.2f} ms, p99 {bare_p99:.2f} ms")
    print(f"decision   median {median:.2f} ms, p99 {p99:.2f} ms")
    print(f"median / embedding  {median / bare:6.2f}     target {times}")
    print(f"the same in CPU time{theirs / ours:6.2f}     which a busy machine distorts less")
    print(f"p99 / median        {p99 / median:6.2f}     target {P99_TARGET}")
    print(f"peak memory         {peak:6.0f} MB  target {memory}")
    print(f"catalogue ready in  {ready:6.2f} s   target 1")
    sidecars.print_load()


if __name__ == "__main__":
    main()
