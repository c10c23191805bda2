"""What a report of 4,000 tools and 100,000 sessions costs, against reading its history.

python -m tests.bench.report [SESSIONS]
"""

import random
import resource
import sys
import tempfile
import time
from pathlib import Path

from smart_router_operator.history.readers import read_history
from smart_router_operator.report.folder import write_report
from tests.report.browser import chromium
from tests.report.recording import session, tried
from tests.support import shop


def seconds(work):
    began = time.process_time()
    work()
    return time.process_time() - began


def record(folder, count):
    rng, tools = random.Random(0), shop.tools([f"area{n}" for n in range(667)])[:4000]
    menus = [[tool.name for tool in tools[at : at + 30]] for at in range(0, 600, 30)]
    picks = ((menu, rng.choice([*menu, rng.choice(tools).name])) for menu in menus * (count // 20))
    sessions = (session(n, tool, "gpt-5.4", menu=menu) for n, (menu, tool) in enumerate(picks))
    return tried(folder, sessions, tools)


def main(count):
    with tempfile.TemporaryDirectory() as name:
        folder = record(Path(name), count)
        reading = seconds(lambda: read_history([folder]))
        writing = seconds(lambda: write_report(folder))
        megabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
        print(f"{writing:.0f} s of CPU, {writing / reading:.1f} times reading; {megabytes:.0f} MB")
        with chromium() as browser:
            page = browser.new_page()
            page.goto((folder / "report.html").as_uri())
            loading = page.evaluate("performance.getEntriesByType('navigation')[0].domComplete")
        print(
            f"{(folder / 'report.html').stat().st_size / 1000:.0f} kB, loaded in {loading:.0f} ms"
        )


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 100_000)
