"""A real model with and without routing. Private: nothing here is public API."""

__all__: list[str] = []
