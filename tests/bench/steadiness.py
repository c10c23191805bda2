"""How much the saving depends on which sessions a router happened to be trained on.

    python -m tests.bench.steadiness

Each router learns from its own 300 sessions of the demo's traffic, and all play the same new ones.
"""

from statistics import median

from smart_router_operator.demo.export import catalog, history_lines
from smart_router_operator.demo.traffic import distinct
from smart_router_operator.evaluation.trials import try_router
from smart_router_operator.replay.player import trial_rollout
from smart_router_operator.training.trainer import train
from tests.support import routers

SAMPLES, SESSIONS, PLAYED = 20, 300, 200
TARGET = 2 / 3


def history(seed, count):
    return [
        line
        for number, conversation in enumerate(distinct("usual", seed, count))
        for line in history_lines(f"{seed}-{number}", conversation)
        if line.agent == "support"
    ]


def main():
    tools, new = list(catalog()), history(SAMPLES, PLAYED)
    savings = {"append": [], "lean": []}
    for seed in range(SAMPLES):
        engine = routers.engine(train(tools, history(seed, SESSIONS), embedder=routers.embedder()))
        for top_up, own in savings.items():
            score = try_router(engine, tools, new, trial_rollout(top_up=top_up))
            own.append(score.saving)
            print(f"{seed:2} {top_up:6} saves {score.saving:.1%}, foresees {score.foreseen:.1%}")
    for top_up, own in savings.items():
        print(f"{top_up}: worst / median {min(own) / median(own):.2f}     target {TARGET:.2f}")


if __name__ == "__main__":
    main()
