"""What happens in one model step, for every API and every front end. Begin with `step.py`.

It does no I/O, and never sees a provider's JSON or an ADK object. Nothing here is public API.
"""

__all__: list[str] = []
