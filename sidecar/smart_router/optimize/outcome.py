"""What became of a command or of some content, and why.

A compression that fails is no error, since it gives back the original.
"""

import math
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Self

from smart_router.errors import SmartRouterError
from smart_router.protocol import CHARS_PER_TOKEN


class Backend(StrEnum):
    RTK = "rtk"
    HEADROOM = "headroom"
    PASSTHROUGH = "passthrough"


class Reason(StrEnum):
    ALLOWLISTED = "allowlisted"
    NOT_ALLOWLISTED = "not-allowlisted"

    COMPRESSED = "compressed"
    # The content stayed in this process:
    UNKNOWN_ORIGIN = "unknown-origin"
    COMMAND_OUTPUT = "command-output"  # RTK works on the command, before there is any output
    NOT_PERMITTED = "not-permitted"
    SMALL = "small"
    TOO_LARGE = "too-large"
    NOT_TEXT = "not-text"  # half a surrogate pair, which would break the MCP connection
    NO_SESSION = "no-session"
    # It was sent, and the answer was not used:
    NO_SAVING = "no-saving"
    LOSSY = "lossy"
    TIMEOUT = "timeout"
    FAILED = "failed"
    INVALID_REPLY = "invalid-reply"


@dataclass(frozen=True)
class Optimized:
    """The content to use, with its account."""

    content: str = field(repr=False)  # a repr ends up in logs
    backend: Backend
    reason: Reason
    tokens_before: int  # Headroom's counts; on passthrough, four characters a token
    tokens_after: int
    transforms: tuple[str, ...] = ()
    handle: str | None = None  # redeems the original; None when `content` is the original
    lossy: bool = False

    @property
    def tokens_saved(self) -> int:
        return self.tokens_before - self.tokens_after

    @classmethod
    def unchanged(cls, content: str, reason: Reason) -> Self:
        tokens = math.ceil(len(content) / CHARS_PER_TOKEN)
        return cls(content, Backend.PASSTHROUGH, reason, tokens, tokens)


class OptimizeError(SmartRouterError):
    """Headroom could not be used, and there is no original to fall back on."""


class ScopeError(OptimizeError):
    """The session or the handle is not this tenant's and run's. Nothing was sent."""


class RetrievalError(OptimizeError):
    """The exact original could not be had."""
