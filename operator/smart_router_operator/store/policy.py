"""Who may do what in the store. A token's namespace confines it, and its audience is its role."""

import re
from dataclasses import dataclass
from datetime import date, timedelta
from typing import Literal

from smart_router.limits import MAX_ARTIFACT_BYTES, MAX_REQUEST_BYTES

Action = Literal["read", "list", "write", "delete"]

_ARTIFACT = re.compile(r"[^/]+/[^/]+/artifacts/[^/]+")
_RECORDING = re.compile(r"[^/]+/[^/]+/(history|catalogs|budget)/(?P<day>\d{4}-\d\d-\d\d)/[^/]+")


@dataclass(frozen=True)
class Caller:
    namespace: str
    account: str
    is_sidecar: bool

    @property
    def max_object_bytes(self) -> int:
        return MAX_REQUEST_BYTES if self.is_sidecar else MAX_ARTIFACT_BYTES


def refusal(caller: Caller, action: Action, key: str, today: date) -> str | None:
    """Why the caller may not, if it may not. The key is already known not to climb."""
    if key.partition("/")[0] != caller.namespace:
        return f"a token from the namespace {caller.namespace} reaches only {caller.namespace}/"
    if action == "write" and key.count("/") < 3:
        return "an object's key is NAMESPACE/APP/KIND/NAME"
    if not caller.is_sidecar or (action == "read" and _ARTIFACT.fullmatch(key)):
        return None
    recording = _RECORDING.fullmatch(key)
    if action != "write" or not recording:
        return "a sidecar may only read artifacts, and add history, catalogues and budget claims"
    # Retention goes by the day in the key.
    if recording["day"] > (today + timedelta(days=1)).isoformat():
        return f"{recording['day']} is in the future"
    return None
