"""Stand-in models with known habits, and the rehearsals that an app's traffic gets from them."""

from dataclasses import dataclass
from random import Random

from smart_router.protocol import Rehearsal, Session
from smart_router.rehearsal.labels import compared, need_of
from smart_router.rehearsal.sampling import Sampler

DECLARED, HANDED, ABSENT = ("a", "b", "c"), ("h", "i", "j"), ("x", "y", "z")
# What a step means to call. The shares are about those of `lean`.
INTENTS = {None: 30, **dict.fromkeys(DECLARED, 35 / 3), **dict.fromkeys(HANDED, 9)}
INTENTS |= dict.fromkeys(ABSENT, 8 / 3)
STEPS_IN_A_SESSION = 6
MODEL = "gpt-5"


@dataclass(frozen=True)
class Habits:
    asks: float = 1  # when its tool is absent
    reads_text: float = 1  # it calls a tool that came as text
    keeps_arguments: float = 1  # when it does
    noise: float = 0  # the chance of any other move. Half of the sessions have all of it.
    slips: float = 0  # it makes no call, or a needless one, in any routed step

    def move(self, intent, noise, random):
        if random.random() < noise:
            intent = random.choice([each for each in INTENTS if each != intent])
        return [(intent, {"id": 1})] if intent else []

    def routed(self, calls, random):
        """The calls that it makes when routed, and whether it asked first."""
        if random.random() < self.slips:
            return ([] if calls else [("a", {})]), False
        if not calls or (tool := calls[0][0]) in DECLARED:
            return calls, False
        if tool in ABSENT and random.random() >= self.asks:
            return [], False
        if random.random() >= self.reads_text:
            return [], tool in ABSENT
        return [(tool, {"id": int(random.random() < self.keeps_arguments)})], tool in ABSENT


class EveryStep:
    def weight(self, _):
        return 1


def rehearsed(habits, steps, seed, sampler=None):
    """Sessions, until `steps` of their steps have been rehearsed."""
    random = Random(seed)
    sampler, sessions, undeclared = sampler or Sampler(random), [], HANDED + ABSENT
    while steps > 0:
        noise, records = random.choice([0, 2 * habits.noise]), []
        for intent in random.choices(list(INTENTS), list(INTENTS.values()), k=STEPS_IN_A_SESSION):
            real = habits.move(intent, noise, random)
            need = need_of(real, HANDED, ABSENT)
            if (weight := sampler.weight(need)) is None:
                continue
            calls, asked = habits.routed(habits.move(intent, noise, random), random)
            again = habits.move(intent, noise, random)
            records.append(
                Rehearsal(
                    id=f"{len(sessions)}-{len(records)}",
                    model=MODEL,
                    need=need,
                    weight=weight,
                    tools=[name for name, _ in real if name in undeclared],
                    routed=compared(real, calls, undeclared, asked=asked),
                    unchanged=compared(real, again, undeclared),
                )
            )
        steps -= len(records)
        sessions.append(Session(id=str(len(sessions)), turns=[], rehearsals=records))
    return sessions
