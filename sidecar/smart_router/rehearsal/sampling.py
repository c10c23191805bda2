"""Which steps to rehearse. Rare kinds matter most, so they are taken more often and weigh less."""

from collections import Counter
from random import Random

from smart_router.protocol import Need

# How many rehearsals each kind of step gets, for one of a step whose tool was absent.
_EMPHASIS = {Need.ABSENT: 1, Need.HANDED: 1, Need.DECLARED: 0.5, Need.NOTHING: 0.25}
# A small chance is a large weight, with which one noisy step would swamp the others.
_LEAST_CHANCE = 0.1
_FIRST_STEPS = 5  # of each kind are all taken, or a short run might rehearse none


class Sampler:
    """A step's chance depends only on the steps before it, so its inverse is a fair weight."""

    def __init__(self, random: Random) -> None:
        self._random = random
        self._seen = Counter[Need]()

    def chance(self, need: Need) -> float:
        """For the next step, which has this need."""
        self._seen[need] += 1
        if self._seen[need] <= _FIRST_STEPS:
            return 1
        chance = _EMPHASIS[need] * max(self._seen[Need.ABSENT], _FIRST_STEPS) / self._seen[need]
        return min(max(chance, _LEAST_CHANCE), 1)

    def weight(self, need: Need) -> float | None:
        """How many steps this one stands for, or None if it is passed over."""
        chance = self.chance(need)
        return 1 / chance if self._random.random() < chance else None
