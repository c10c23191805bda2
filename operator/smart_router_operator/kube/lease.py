"""Chooses the one replica that reconciles.

The holder renews a Lease every two seconds. Another replica takes it when it has not changed for
its whole duration, measured on that replica's own clock, so the clocks need not agree. The holder
stops leading well before that if it cannot renew, and hands the Lease back when it shuts down.
"""

import asyncio
import logging
import time
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime

from smart_router_operator.kube.client import ApiError, AsyncCluster
from smart_router_operator.kube.requests import Json, Kind, WriteRequest

RENEW_SECONDS = 2
_DURATION_SECONDS = 15
# How long a holder leads after its last renewal. It may notice 5 s late, which is still in time.
_LEADING_SECONDS = 8
_ATTEMPT_SECONDS = 3
_log = logging.getLogger(__name__)


class Lease:
    def __init__(
        self,
        api: AsyncCluster,
        namespace: str,
        name: str,
        identity: str,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self.refusal: str | None = None  # the API server's words, while it forbids the Lease
        self._api, self._namespace, self._name, self._identity = api, namespace, name, identity
        self._clock = clock
        self._last_change = "", 0.0  # its version, and when we first saw that
        self._renewed_at: float | None = None

    async def hold(self) -> bool:
        """Takes or renews the Lease if it can, and says whether this replica leads."""
        started = self._clock()
        try:
            async with asyncio.timeout(_ATTEMPT_SECONDS):
                self._renewed_at = started if await self._claim() else None
            self.refusal = None
        except ApiError as error:
            self.refusal = str(error) if error.status == 403 else None
            if error.status != 409:  # another replica was quicker
                _log.warning("cannot hold the Lease %s: %s", self._name, error)
        except TimeoutError:
            _log.warning("cannot hold the Lease %s: the API server is slow", self._name)
        return self._renewed_at is not None and self._clock() - self._renewed_at < _LEADING_SECONDS

    async def release(self) -> None:
        with suppress(ApiError, TimeoutError):  # a Lease that is not handed back runs out
            async with asyncio.timeout(_ATTEMPT_SECONDS):
                found = await self._api.get(Kind.LEASE, self._namespace, self._name)
                if found and found["spec"].get("holderIdentity") == self._identity:
                    await self._write(found, holder="")

    async def _claim(self) -> bool:
        found = await self._api.get(Kind.LEASE, self._namespace, self._name)
        holder = found["spec"].get("holderIdentity") if found else None
        if found and holder and holder != self._identity and not self._has_run_out(found):
            return False
        await self._write(found, holder=self._identity)
        return True

    def _has_run_out(self, lease: Json) -> bool:
        version = lease["metadata"]["resourceVersion"]
        if version != self._last_change[0]:
            self._last_change = version, self._clock()
        return self._clock() - self._last_change[1] >= _DURATION_SECONDS

    async def _write(self, found: Json | None, holder: str) -> None:
        spec = {
            "holderIdentity": holder,
            "leaseDurationSeconds": _DURATION_SECONDS,
            "renewTime": f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%S.%fZ}",
        }
        metadata = found["metadata"] if found else {"name": self._name}
        body = Kind.LEASE.header() | {"metadata": metadata, "spec": spec}
        request = WriteRequest("replace" if found else "create", Kind.LEASE, self._name, body)
        await self._api.write(self._namespace, request)
