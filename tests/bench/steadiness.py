"""How much the saving depends on which sessions a router happened to be trained on.

    python -m tests.bench.steadiness

Each router learns from its own 300 sessions of the demo's traffic.
"""

from statistics import median

from smart_router_operator.demo.export import catalog, history_lines
from smart_router_operator.demo.traffic import distinct
from smart_router_operator.training.trainer import train
from tests.support import routers

SAMPLES, SESSIONS = 20, 300
TARGET = 2 / 3


def history(seed, count=SESSIONS):
    return [
        line
        for number, conversation in enumerate(distinct("usual", seed, count))
        for line in history_lines(f"{seed}-{number}", conversation)
        if line.agent == "support"
    ]


def main():
    tools, savings = list(catalog()), []
    for seed in range(SAMPLES):
        report = train(tools, history(seed), embedder=routers.embedder()).report
        savings.append(report.saving)
        print(f"sample {seed:2}: saving {report.saving:.1%}, complete {report.complete:.1%}")
    print(f"worst / median  {min(savings) / median(savings):.2f}     target {TARGET:.2f}")


if __name__ == "__main__":
    main()
