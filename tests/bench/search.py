"""How often one call to `find_tools` finds a tool that the model does not name.

    python -m tests.bench.search CORPUS_DIR...

The router is untrained, and each query is for one of the tools that the test split calls.
"""

import argparse
import re
from pathlib import Path

from smart_router.routing.reading.text import words
from smart_router_operator.history.readers import read_catalog, read_history
from tests.support import routers

MOST = 300


def start_of(description):
    """Up to twelve words of its first sentence, less any markers that a client put around it."""
    text = re.sub(r"<<<\w+>>>", "", description).strip()
    return " ".join(re.split(r"\.\s|\n", text)[0].split()[:12])


def queries(tools, sessions):
    """By kind, pairs of a query and the tool that it should find."""
    called = frozenset().union(*(session.needed for session in sessions))
    wanted = [tool for tool in tools if tool.name in called][:MOST]
    alone = [session for session in sessions if len(session.needed) == len(session.turns) == 1]
    return {
        "the words of its name": [(" ".join(words(tool.name)), tool.name) for tool in wanted],
        "the start of its description": [
            (start_of(tool.description), tool.name) for tool in wanted
        ],
        "a request that needs it alone": [(each.opening, *each.needed) for each in alone[:MOST]],
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpora", nargs="+", type=Path)
    for corpus in parser.parse_args().corpora:
        tools, engine = read_catalog(corpus / "tools.json"), routers.engine()
        index = engine.index(tools)
        for kind, pairs in queries(tools, read_history([corpus / "test.jsonl.gz"])).items():
            found = sum(name in engine.search(index, query) for query, name in pairs)
            print(f"{corpus.name:<16} from {kind:<30} {found:3} of {len(pairs):3}")


if __name__ == "__main__":
    main()
