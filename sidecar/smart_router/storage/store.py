"""What every back end offers, and where things are kept in it."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum
from typing import Protocol

from smart_router.errors import SmartRouterError
from smart_router.protocol import Wire

# A token's audience is its role. A sidecar may only read artifacts and append what it records.
SIDECAR_AUDIENCE = "sidecar.smartrouter.dev"
JOB_AUDIENCE = "job.smartrouter.dev"
TOKEN_FILE = "/var/run/secrets/smartrouter.dev/token"


class StoreCause(StrEnum):
    """Why a store takes nothing, as a sidecar's status and metrics name it."""

    DOWN = "store-down"
    FULL = "store-full"
    QUOTA = "store-quota"
    REFUSED = "store-refused"


class StoreError(SmartRouterError):
    """The store could not be reached, or refused."""

    cause = StoreCause.DOWN


class NotFoundError(StoreError):
    pass


class AlreadyExistsError(StoreError):
    pass


class StoreFullError(StoreError):
    cause = StoreCause.FULL


class StoreQuotaError(StoreError):
    """The store has room, but not for this namespace."""

    cause = StoreCause.QUOTA


class StoreCredentialsError(StoreError):
    """The store does not know who we are. A new token may mend that."""

    cause = StoreCause.REFUSED


class StoreRefusedError(StoreError):
    """The store knows who we are and said no, so asking again will seldom help."""

    cause = StoreCause.REFUSED


class InvalidKeyError(StoreRefusedError):
    pass


class StoreAddress(Wire):
    url: str  # https://, gs:// or a folder
    ca: str | None = None  # PEM, for the built-in store


@dataclass(frozen=True)
class Entry:
    key: str
    size: int
    created: datetime


class Store(Protocol):
    """Write-once objects under slash-separated keys. Calls block."""

    def put(self, key: str, data: bytes) -> None: ...

    def get(self, key: str) -> bytes: ...

    def entries(self, prefix: str) -> list[Entry]:
        """Every object below a prefix that ends in a slash, sorted by key."""
        ...

    def read_all(self, prefix: str, start: str = "") -> Iterator[tuple[str, bytes]]:
        """The key and content of each of `entries`, from the key `start` on. Faster than `get`."""
        ...

    def delete(self, key: str) -> None:
        """Does nothing if the object is gone."""
        ...


@dataclass(frozen=True)
class Keys:
    """One app's prefixes. The namespace comes first because it is the security boundary."""

    namespace: str
    app: str

    def _prefix(self, kind: str) -> str:
        return f"{self.namespace}/{self.app}/{kind}/"

    @property
    def artifacts(self) -> str:
        return self._prefix("artifacts")

    def artifact(self, sha256: str) -> str:
        return f"{self.artifacts}{sha256}.zip"

    @property
    def history(self) -> str:
        """Below it, YYYY-MM-DD/UNIQUE.jsonl.gz, by the UTC day of writing."""
        return self._prefix("history")

    @property
    def catalogs(self) -> str:
        """Below it, YYYY-MM-DD/HASH.json: a `CatalogRequest`, once for each day it was in use."""
        return self._prefix("catalogs")

    @property
    def budget(self) -> str:
        """Below it, YYYY-MM-DD/NUMBER: an empty object for each share that a sidecar has taken."""
        return self._prefix("budget")

    @property
    def reports(self) -> str:
        return self._prefix("reports")

    @property
    def retention(self) -> str:
        """Below it, one empty object whose name is the app's retention period in days."""
        return self._prefix("retention")

    @property
    def ledger(self) -> str:
        return self._prefix("ledger")
