"""A tool's result as Headroom gets it and as the model gets it, and how it is retrieved."""

import copy
import threading
from dataclasses import dataclass
from typing import Any, Self

from cachetools import LRUCache
from google.adk.tools.base_tool import BaseTool
from google.adk.tools.tool_context import ToolContext
from google.genai import types
from pydantic_core import from_json, to_json

from smart_router.client.outbox import Outbox
from smart_router.limits import MIB
from smart_router.optimize import Optimized
from smart_router.optimize.loss import GAP
from smart_router.protocol import RETRIEVE_ORIGINAL
from smart_router.results.stored_results import is_failure

_LOSSY_NOTE = f"Parts are left out. {RETRIEVE_ORIGINAL} returns them."
# What we wrap around the compressed text, rounded up from o200k_base's counts.
_ENVELOPE_TOKENS = 20
_NOTE_TOKENS = 15
_MOST_REMEMBERED_BYTES = 16 * MIB
_ENTRY_OVERHEAD_BYTES = 512

_DESCRIPTION = "Returns the whole original of a compressed tool result, if you need more of it."


def text_of(response: dict[str, Any] | None) -> str | None:
    """None for a failure, which the model should read in full, and for what is not JSON."""
    # ADK wraps whatever is not a dict, and Headroom only knows a log or a listing when it is bare.
    bare = response["result"] if response and response.keys() == {"result"} else response
    if is_failure(bare):
        return None
    try:
        # Compact, so that spaces which the model would never have seen are not counted as saved.
        return bare if isinstance(bare, str) else to_json(response).decode()
    except ValueError:
        return None


@dataclass(frozen=True)
class Compressed:
    text: str
    lossy: bool
    tokens_saved: int

    @classmethod
    def of(cls, result: Optimized) -> Self | None:
        """None unless it still saves something inside its envelope."""
        saved = result.tokens_saved - _ENVELOPE_TOKENS - _NOTE_TOKENS * result.lossy
        return cls(result.content, result.lossy, saved) if saved > 0 else None

    def response(self, handle: str) -> dict[str, Any]:
        try:  # inside a string, each of JSON's quotes would cost an escape
            body = from_json(self.text, allow_inf_nan=False)
        except ValueError:
            body = self.text
        return {"compressed": body, "handle": handle} | (
            {"note": _LOSSY_NOTE} if self.lossy else {}
        )


class Sent:
    """What the model was first sent for each result. None stands for the original.

    Later calls send the same, since any change would cost the session its cached prefix.
    """

    def __init__(self, most_bytes: int = _MOST_REMEMBERED_BYTES) -> None:
        self._entries: LRUCache[str, Compressed | None] = LRUCache(most_bytes, _size)
        self._lock = threading.Lock()

    def recall(self, handles: list[str]) -> dict[str, Compressed | None]:
        with self._lock:
            return {handle: self._entries[handle] for handle in handles if handle in self._entries}

    def remember(self, handle: str, compressed: Compressed | None) -> Compressed | None:
        """Returns the one that stands: a parallel branch may have come first."""
        with self._lock:
            fits = _size(compressed) <= self._entries.maxsize
            return self._entries.setdefault(handle, compressed if fits else None)


def _size(compressed: Compressed | None) -> int:
    return _ENTRY_OVERHEAD_BYTES + (len(compressed.text.encode()) if compressed else 0)


class RetrieveOriginal(BaseTool):
    """The originals come from the request's own history.

    So a handle redeems nothing of another session's, and works whatever has become of Headroom.
    """

    def __init__(self, outbox: Outbox) -> None:
        super().__init__(name=RETRIEVE_ORIGINAL, description=_DESCRIPTION)
        self._outbox = outbox
        self._originals: dict[str, object] = {}

    def hold(self, handle: str, original: object, compressed: Compressed | None) -> None:
        self._originals[handle] = original
        if compressed and compressed.lossy:
            for gap in GAP.findall(compressed.text):  # a model may well take these for handles
                self._originals.setdefault(gap, original)

    def _get_declaration(self) -> types.FunctionDeclaration:
        return types.FunctionDeclaration(
            name=self.name,
            description=self.description,
            parameters_json_schema={
                "type": "object",
                "properties": {"handle": {"type": "string"}},
                "required": ["handle"],
            },
        )

    async def run_async(self, *, args: dict[str, Any], tool_context: ToolContext) -> Any:
        original = self._originals.get(str(args.get("handle")))
        if original is None:
            self._outbox.count("optimize_retrieve_failed")
            return {"error": "No result in this conversation has that handle."}
        self._outbox.count("optimize_retrieved")
        return copy.deepcopy(original)  # callbacks may edit a result in place
