"""Logged model calls.

`rows.py` finds a request and its response in a log's row, `bodies.py` reads them, and `logged.py`
keeps their gist. `conversations.py` then finds the calls that belong together, and `turns.py` makes
sessions of them.
"""
