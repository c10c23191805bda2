"""Asks the API server whose token this is."""

import hashlib
import time
from collections.abc import Callable

from cachetools import TTLCache

from smart_router.storage.store import JOB_AUDIENCE, SIDECAR_AUDIENCE, StoreError
from smart_router_operator.kube.client import ApiError, AsyncCluster
from smart_router_operator.kube.requests import Json, Kind, WriteRequest
from smart_router_operator.store.policy import Caller

_AUDIENCES = [SIDECAR_AUDIENCE, JOB_AUDIENCE]

_CACHE_SECONDS = 60  # how long a token outlives its expiry, or its pod
_MAX_CACHED = 10_000


class ApiUnansweredError(StoreError):
    """The API server failed, or would not say."""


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
            raise ApiUnansweredError(f"the store cannot check tokens just now: {error}") from error


def _caller_of(status: Json) -> Caller | None:
    # An authenticator that knows nothing of audiences accepts a token and names none.
    audiences = set(status.get("audiences") or []).intersection(_AUDIENCES)
    if not status.get("authenticated") or not audiences:
        return None
    match status.get("user", {}).get("username", "").split(":"):
        case ["system", "serviceaccount", namespace, account]:
            return Caller(namespace, account, is_sidecar=JOB_AUDIENCE not in audiences)
    return None
