"""Asks the model what it would have done with fewer tools. Private: nothing here is public API."""

__all__: list[str] = []
