"""The root of all our errors. Their messages are written for a person.

    SmartRouterError
      InputError              what the user gave is wrong
      SidecarError            the sidecar gave no usable answer (client/transport.py)
      StoreError              the store failed or refused (storage/store.py)
      OptimizeError           Headroom could not be used (optimize/outcome.py)
      RefusalError            the sidecar will not take a request (server/http/bodies.py)
      OverloadedError         the sidecar has no time for it (server/deciding/queue.py)
      NoMemoryError           the sidecar has no room for it (server/memory.py)
      BadArtifactError        the store has no good copy of a router (server/deciding/rollouts.py)
      NoRoomError             a namespace's rules leave too little for a sidecar (the webhook)
      ApiError                Kubernetes failed or refused (the operator's API client)

A library's error is translated where we call the library, and kept as the cause.
"""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pydantic import ValidationError

_DESCRIPTION_CHARACTERS = 500


class SmartRouterError(Exception):
    """Something failed, and the message says what. A command exits with 1."""


class InputError(SmartRouterError, ValueError):
    """What the user gave is wrong, and retrying will not help. A command exits with 2."""


def describe(error: BaseException) -> str:
    """One printable line, so that no text in an error can pass for a log record of its own."""
    ours = isinstance(error, SmartRouterError)
    text = str(error) if ours else f"{type(error).__name__}: {error}"
    return "".join(c if c.isprintable() else " " for c in text[:_DESCRIPTION_CHARACTERS])


def first_problem(error: "ValidationError") -> str:
    """One line that names the offending field and never repeats the user's text."""
    problem = error.errors(include_input=False)[0]
    field = ".".join(str(step) for step in problem["loc"])
    message = problem["msg"].removeprefix("Value error, ")
    return f"{field}: {message}" if field else message
