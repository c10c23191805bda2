"""The report, and the stories of sessions. Private: nothing here is public API.

source.py     loads a history and its tools, from files or from an app
figures.py    gathers what the player, the watchdog and rehearsals make of them
decision.py   turns the figures into a next step
warnings.py   says what could make the monthly figures wrong
stories.py    tells what happened in one session
page.py       renders page.html, and folder.py writes it
"""

__all__: list[str] = []
