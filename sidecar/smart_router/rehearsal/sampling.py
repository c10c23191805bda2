"""Which steps to rehearse. Rare kinds matter most, so they are taken more often and weigh less."""

from collections import Counter
from random import Random

from smart_router.protocol import Need

# How many rehearsals each kind of step gets, for one of a step whose tool was absent.
_EMPHASIS = {Need.ABSENT: 1, Need.HANDED: 1, Need.DECLARED: 0.5, Need.NOTHING: 0.25}
# A small chance is a large weight, with which one noisy step would swamp the others.
_LEAST_CHANCE = 0.1
_ASSUMED_STEPS = 5  # of each kind, before any is seen


class Sampler:
    """A step's chance depends only on the steps before it, so its inverse is a fair weight."""

    def __init__(self, random: Random) -> None:
        self._random = random
        self._seen = Counter(dict.fromkeys(Need, _ASSUMED_STEPS))

    def chance(self, need: Need) -> float:
        """For the next step, which has this need."""
        chance = _EMPHASIS[need] * self._seen[Need.ABSENT] / self._seen[need]
        self._seen[need] += 1
        return min(max(chance, _LEAST_CHANCE), 1)

    def weight(self, need: Need) -> float | None:
        """How many steps this one stands for, or None if it is passed over."""
        chance = self.chance(need)
        return 1 / chance if self._random.random() < chance else None
