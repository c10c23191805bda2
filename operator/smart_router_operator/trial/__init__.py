"""What `smart-router try` does. Private: nothing here is public API."""

__all__: list[str] = []
