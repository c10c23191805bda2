"""Judges a generation by comparing routed sessions with controls. Private: not public API.

observations.py   groups history into root sessions and epochs
evidence.py       turns each root session into numbers, and adds those up by arm
checks.py         the questions that are asked of them; caveats.py asks if they can be trusted
verdict.py        shares out the error rate, and turns the answers into a verdict
savings.py        the dollars, with warmth.py
review.py         runs all that, on the epoch that epochs.py chooses
"""

__all__: list[str] = []
