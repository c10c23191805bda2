"""Catalogues and histories, as people really have them. Private: nothing here is public API."""

from smart_router_operator.history.readers.calls.exchanges import Exchange
from smart_router_operator.history.readers.catalog import read_catalog, read_catalog_and_api
from smart_router_operator.history.readers.history import read_exchanges, read_history

__all__ = ["Exchange", "read_catalog", "read_catalog_and_api", "read_exchanges", "read_history"]
