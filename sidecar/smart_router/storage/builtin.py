"""The client of the built-in store, and what it shares with the server."""

import io
import json
import ssl
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path
from typing import Self, cast
from urllib.parse import urlencode

import urllib3

from smart_router.storage.directory import check_key
from smart_router.storage.store import (
    AlreadyExistsError,
    Entry,
    InvalidKeyError,
    NotFoundError,
    StoreAddress,
    StoreCredentialsError,
    StoreError,
    StoreFullError,
    StoreQuotaError,
    StoreRefusedError,
)

# Not Authorization, which the API server's service proxy takes for itself.
TOKEN_HEADER = "Smart-Router-Token"

OBJECTS_ROUTE = "/v1/objects/"  # + key
ENTRIES_ROUTE = "/v1/entries/"  # + prefix; for each object, a line [key, size, created]
CONTENTS_ROUTE = "/v1/contents/"  # + prefix; for each object, a line "KEY SIZE" and its bytes

ERROR_BY_STATUS: dict[int, type[StoreError]] = {
    400: InvalidKeyError,
    401: StoreCredentialsError,
    403: StoreRefusedError,
    404: NotFoundError,
    409: AlreadyExistsError,
    413: StoreRefusedError,
    429: StoreQuotaError,
    507: StoreFullError,
}

_TIMEOUT = urllib3.Timeout(connect=5, read=60)
# Enough for a connection that went stale in the pool. Outlasting an outage is the caller's job.
_RETRY = urllib3.Retry(total=2, redirect=False, other=0, backoff_factor=0.1)


class BuiltinStore:
    def __init__(
        self, pool: urllib3.PoolManager, url: str, headers: Callable[[], dict[str, str]]
    ) -> None:
        self._pool = pool
        self._url = url.rstrip("/")
        self._headers = headers

    @classmethod
    def direct(cls, address: StoreAddress, token_file: Path) -> Self:
        """From a pod. The kubelet replaces the token file, so each request reads it again."""

        def headers() -> dict[str, str]:
            try:
                return {TOKEN_HEADER: token_file.read_text().strip()}
            except OSError as error:
                raise StoreCredentialsError(f"cannot read the store's token: {error}") from error

        try:
            trust = ssl.create_default_context(cadata=address.ca)
        except ssl.SSLError as error:
            raise StoreError("the store's CA is not a PEM certificate") from error
        return cls(urllib3.PoolManager(ssl_context=trust, maxsize=4), address.url, headers)

    def put(self, key: str, data: bytes) -> None:
        self._fetch("PUT", OBJECTS_ROUTE + check_key(key), data)

    def get(self, key: str) -> bytes:
        return self._fetch("GET", OBJECTS_ROUTE + check_key(key))

    def delete(self, key: str) -> None:
        self._fetch("DELETE", OBJECTS_ROUTE + check_key(key))

    def entries(self, prefix: str) -> list[Entry]:
        lines = self._fetch("GET", ENTRIES_ROUTE + check_key(prefix.removesuffix("/")))
        rows = map(json.loads, lines.splitlines())
        return [Entry(key, size, datetime.fromisoformat(created)) for key, size, created in rows]

    def read_all(self, prefix: str, start: str = "") -> Iterator[tuple[str, bytes]]:
        route = CONTENTS_ROUTE + check_key(prefix.removesuffix("/"))
        with self._request("GET", f"{route}?{urlencode({'start': start})}") as response:
            body = cast(urllib3.HTTPResponse, response)
            body.auto_close = False  # lets the buffer be read after the socket is done
            stream = io.BufferedReader(body)
            while heading := stream.readline():
                key, size = heading.decode().split()
                yield key, stream.read(int(size))

    def _fetch(self, method: str, route: str, body: bytes | None = None) -> bytes:
        with self._request(method, route, body) as response:
            return response.read()

    @contextmanager
    def _request(
        self, method: str, route: str, body: bytes | None = None
    ) -> Iterator[urllib3.BaseHTTPResponse]:
        try:
            response = self._pool.request(
                method,
                self._url + route,
                body=body,
                headers=self._headers(),
                timeout=_TIMEOUT,
                retries=_RETRY,
                redirect=False,
                preload_content=False,
            )
            with response:
                if response.status >= 300:
                    raise self._refusal(response.status, response.read(4096))
                yield response
        except urllib3.exceptions.HTTPError as error:
            cause = getattr(error, "reason", None) or error
            raise StoreError(f"cannot reach the store at {self._url}: {cause}") from error

    def _refusal(self, status: int, body: bytes) -> StoreError:
        try:
            return ERROR_BY_STATUS.get(status, StoreError)(json.loads(body)["error"])
        except (ValueError, KeyError, TypeError):
            # A proxy's 404 must not pass for a missing object.
            return self.foreign_refusal(status, body.decode(errors="replace"))

    def foreign_refusal(self, status: int, text: str) -> StoreError:
        """The error for an answer from something between us and the store."""
        return StoreError(f"{self._url} answered {status}: {text[:300].strip()}")
