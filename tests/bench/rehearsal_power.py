"""How often rehearsals find harm in stand-in models, and how often their intervals are right.

python -m tests.bench.rehearsal_power [TRIALS]
"""

import sys

from smart_router.protocol import Need, Usage
from smart_router.providers.bill import total_dollars
from smart_router_operator.rehearsal.summary import summarise
from tests.rehearsal.habits import EveryStep, Habits, rehearsed

NOISE = 0.1
# Each with the numbers of rehearsed steps at which it is judged.
MODELS = {
    "always asks": (Habits(), (100,)),
    "is merely noisy": (Habits(noise=NOISE), (25, 100, 400)),
    "asks half of the time": (Habits(noise=NOISE, asks=0.5), (400, 800)),
    "never asks": (Habits(noise=NOISE, asks=0), (50, 100, 150)),
    "ignores tools that come as text": (Habits(noise=NOISE, reads_text=0), (50, 100)),
    "falls 10 points on all steps": (Habits(noise=NOISE, slips=0.125), (200, 400, 800)),
}
FIGURES = ("same_tools", "same_tools_unchanged", "fall", "asked_and_called", "same_arguments")


def figures(sessions, *, looks_again=False):
    return summarise(sessions, {}, looks_again=looks_again).models[0]


def first(sessions, steps):
    taken = []
    for session in sessions:
        taken.append(session)
        if (steps := steps - len(session.rehearsals)) <= 0:
            break
    return taken


def row(name, habits, looks, trials):
    truth = figures(rehearsed(habits, 20_000, seed=-1, sampler=EveryStep()))
    once, watched, covered = dict.fromkeys(looks, 0), dict.fromkeys(looks, 0), []
    for seed in range(trials):
        sessions, seen = rehearsed(habits, looks[-1], seed), False
        for steps in looks:
            own = figures(first(sessions, steps))
            seen = seen or figures(first(sessions, steps), looks_again=True).harm
            once[steps] += bool(own.harm)
            watched[steps] += bool(seen)
            pairs = [(getattr(own, each), getattr(truth, each)) for each in FIGURES]
            covered += [one.low <= true.value <= one.high for one, true in pairs if one and true]
    found = ", ".join(f"{n}: {once[n] / trials:.0%} / {watched[n] / trials:.0%}" for n in looks)
    print(f"{name:<32}{truth.fall.value:6.1%}{sum(covered) / len(covered):8.1%}  {found}")


def cost(model, steps=400):
    """With 20,000 tokens in the full prompt, 8,000 in a routed one, and nothing cached."""
    records = [each for one in rehearsed(Habits(), steps, seed=0) for each in one.rehearsals]
    routed_calls = sum(1 + (each.need is Need.ABSENT) for each in records)
    prompts = [20_000] * len(records) + [8_000] * routed_calls
    usd = total_dollars(Usage(prompt=prompt, output=150, model=model) for prompt in prompts)
    print(f"{steps} steps cost ${usd:.0f} on {model}")


if __name__ == "__main__":
    for model in ("gpt-5.4-mini", "gpt-5.4", "claude-sonnet-4-5"):
        cost(model)
    print(f"{'The model':<32}  fall covered  steps: harm found by compare / by the watchdog")
    for name, (habits, looks) in MODELS.items():
        row(name, habits, looks, int(sys.argv[1]) if sys.argv[1:] else 100)
