"""Who is calling the store, and what they may do.

The API server says whose a token is. Its namespace confines it, and its audience is its role.
"""

import hashlib
import re
import time
from collections.abc import Callable
from dataclasses import dataclass
from datetime import date, timedelta
from typing import Literal

from cachetools import TTLCache

from smart_router.limits import MAX_ARTIFACT_BYTES, MAX_REQUEST_BYTES
from smart_router.storage.store import JOB_AUDIENCE, SIDECAR_AUDIENCE, StoreError
from smart_router_operator.kube.client import ApiError, AsyncCluster
from smart_router_operator.kube.requests import Json, Kind, WriteRequest

Action = Literal["read", "list", "write", "delete"]

_ARTIFACT = re.compile(r"[^/]+/[^/]+/artifacts/[^/]+")
_RECORDING = re.compile(r"[^/]+/[^/]+/(history|catalogs|budget)/(?P<day>\d{4}-\d\d-\d\d)/[^/]+")
_AUDIENCES = [SIDECAR_AUDIENCE, JOB_AUDIENCE]

_CACHE_SECONDS = 60  # how long a token outlives its expiry, or its pod
_MAX_CACHED = 10_000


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


class RefusedError(StoreError):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


class TokenReviewer:
    def __init__(self, api: AsyncCluster, clock: Callable[[], float] = time.monotonic) -> None:
        self._api = api
        self._known: TTLCache[bytes, Caller] = TTLCache(_MAX_CACHED, _CACHE_SECONDS, clock)

    async def caller(self, token: str) -> Caller | None:
        """None if the token is not a ServiceAccount's, has expired, or is not meant for us."""
        digest = hashlib.sha256(token.encode(errors="replace")).digest()
        if known := self._known.get(digest):
            return known
        # Only good tokens are kept, so that a flood of bad ones cannot push them out.
        if caller := _caller_of(await self._review(token)):
            self._known[digest] = caller
        return caller

    async def _review(self, token: str) -> Json:
        review = WriteRequest.review(Kind.TOKEN_REVIEW, {"token": token, "audiences": _AUDIENCES})
        try:
            return dict((await self._api.write("", review)).get("status") or {})
        except ApiError as error:
            raise RefusedError(503, f"the store cannot check tokens just now: {error}") from error


def _caller_of(status: Json) -> Caller | None:
    # An authenticator that knows nothing of audiences accepts a token and names none.
    audiences = set(status.get("audiences") or []).intersection(_AUDIENCES)
    if not status.get("authenticated") or not audiences:
        return None
    match status.get("user", {}).get("username", "").split(":"):
        case ["system", "serviceaccount", namespace, account]:
            return Caller(namespace, account, is_sidecar=JOB_AUDIENCE not in audiences)
    return None
