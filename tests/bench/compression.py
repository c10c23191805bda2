"""What the real Headroom saves on recorded tool results, in o200k_base tokens.

The corpus is a folder with outputs.jsonl.gz, whose lines are {"source", "text"} with JSON as text.
"""

import argparse
import asyncio
import gzip
import json
import os
import statistics
import time
from collections import Counter, defaultdict
from pathlib import Path

import tiktoken
from pydantic_core import to_json

from smart_router.client.outbox import Outbox
from smart_router.optimize import IsolatedHeadroom, Origin, Reason, TokenOptimizer
from smart_router.protocol import short_hash
from smart_router.results.envelope import Compressed, RetrieveOriginal, text_of

SCOPE = {"tenant": "bench", "run": "bench", "deadline_seconds": 120}
ANSWERED = (Reason.COMPRESSED, Reason.NO_SAVING, Reason.SMALL)


def tokens(value):
    text = value if isinstance(value, str) else to_json(value).decode()
    return len(tiktoken.get_encoding("o200k_base").encode_ordinary(text))


async def compress(optimizer, text, seconds):
    start = time.perf_counter()
    result = await optimizer.optimize(
        text, origin=Origin.API, allow_external=True, allow_lossy=True, **SCOPE
    )
    seconds.append(time.perf_counter() - start)
    assert result.reason in ANSWERED, result
    assert not result.handle or await optimizer.retrieve(result.handle, **SCOPE) == text
    return result


def tally(totals, before, after, *, lossy, reported):
    """`after` is None for a result that is left as it is."""
    totals.update(results=1, tokens=tokens(before))
    if after is None:
        return
    for setting in ["lossy"] if lossy else ["lossy", "lossless"]:
        totals.update({setting: tokens(before) - tokens(after), f"{setting} changed": 1})
    totals.update(reported=reported)


async def measure(outputs, headroom):
    totals, seconds = defaultdict(Counter), []
    start = time.perf_counter()
    async with headroom(SCOPE["tenant"], SCOPE["run"]) as session:
        print(f"Headroom started in {time.perf_counter() - start:.1f} s.")
        optimizer = TokenOptimizer(session)
        for output in outputs:
            text = output["text"]
            library = await compress(optimizer, text, seconds)
            # As a tool that returns a dict or a list: ADK has no spaces to remove.
            value = json.loads(text)
            response = value if isinstance(value, dict) else {"result": value}
            sent = text_of(response)
            plugin = sent and Compressed.of(await compress(optimizer, sent, seconds))
            for source in (output["source"], "all"):
                after = library.content if library.handle else None
                row = totals["library", source]
                tally(row, text, after, lossy=library.lossy, reported=library.tokens_saved)
                row = totals["plugin", source]
                if plugin:
                    after = plugin.response(short_hash(text))
                    tally(row, response, after, lossy=plugin.lossy, reported=plugin.tokens_saved)
                else:
                    tally(row, response, None, lossy=False, reported=0)
    print(f"The first compression took {seconds[0]:.1f} s, the median", end=" ")
    print(f"{statistics.median(seconds) * 1000:.0f} ms. Every original was retrieved exactly.")
    return totals


def report(totals):
    print(f"{'':<22}{'results':>8}{'tokens':>8}{'lossless':>16}{'with lossy':>16}{'reported':>10}")
    for (way, source), row in sorted(totals.items()):
        saved = [
            f"{row[setting] / row['tokens']:.1%} ({row[f'{setting} changed']})"
            for setting in ("lossless", "lossy")
        ]
        print(f"{way:<9}{source:<13}{row['results']:>8}{row['tokens']:>8}", end="")
        print(f"{saved[0]:>16}{saved[1]:>16}{row['reported'] / row['tokens']:>10.1%}")
    declaration = RetrieveOriginal(Outbox())._get_declaration().model_dump(exclude_none=True)
    print("In brackets: the results changed. Reported: our own account of the lossy saving.")
    print(f"The plugin also declares its retrieval tool: {tokens(declaration)} tokens a call.")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("--headroom", default=".venv-headroom/bin/headroom")
    options = parser.parse_args()

    headroom = IsolatedHeadroom(options.headroom)
    # Headroom's own copy, so that nothing is downloaded.
    os.environ["TIKTOKEN_CACHE_DIR"] = str(headroom._find_vocabulary(headroom._find_executable()))
    with gzip.open(options.corpus / "outputs.jsonl.gz") as lines:
        outputs = [json.loads(line) for line in lines]
    report(asyncio.run(measure(outputs, headroom)))


if __name__ == "__main__":
    main()
