"""Judges a generation by comparing routed sessions with controls. Private: not public API.

epochs.py         chooses the sessions to judge, and groups them into observations.py's units
evidence.py       turns each into numbers and adds those up by arm; warmth.py corrects the cost
checks.py         the questions that are asked of them; caveats.py asks if they can be trusted
verdict.py        shares out the error rate, and turns the answers into a verdict
review.py         runs all that, and works out the dollars
"""

__all__: list[str] = []
