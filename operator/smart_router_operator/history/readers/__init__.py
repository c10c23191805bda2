"""Catalogues and histories, as people really have them. Private: nothing here is public API.

`files/` turns a place into JSON documents, and `records.py` tells their formats apart. Our own
format needs only `native.py`. Request logs go through `calls/`, traces through `traces/` and then
`calls/`, and ADK's stores through `adk/`. All of those end in `events.py`, which makes sessions,
and `history.py` merges the sessions that several places hold. `catalog.py` reads the same
documents for their tools.
"""

from smart_router_operator.history.readers.calls.exchanges import Exchange
from smart_router_operator.history.readers.catalog import read_catalog, read_catalog_and_api
from smart_router_operator.history.readers.history import read_exchanges, read_history

__all__ = ["Exchange", "read_catalog", "read_catalog_and_api", "read_exchanges", "read_history"]
