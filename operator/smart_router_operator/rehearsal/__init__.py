"""From rehearsals to figures and advice. Private: nothing here is public API."""

__all__: list[str] = []
