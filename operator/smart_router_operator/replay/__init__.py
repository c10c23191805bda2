"""Plays a history as we would have served it, and bills it. Private: not public API.

script.py     the steps that each session really took, and their sizes
player.py     runs the engine on them, and notes what it sends; advisers.py asks the router
recorded.py   the same with the router's recorded choices, as in shadow
peers.py      the same for a fixed list, and for the providers' tool search
meter.py      what that costs, through each model's prefix cache
score.py      the saving with its interval and its causes, and what the model lacked
estimate.py   all of it for one history, as the commands and the report show it
"""

__all__: list[str] = []
