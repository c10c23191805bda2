"""The operator's view of the cluster, by app.

Watches, lists and the answers to our own writes all feed it, in any order. The newest version of
an object wins, so a reconcile always sees what the one before it wrote.
"""

from collections import defaultdict
from dataclasses import dataclass, replace
from typing import NamedTuple

from smart_router_operator.controller.runtime import objects
from smart_router_operator.controller.state import App, AppKey, Object
from smart_router_operator.kube.requests import Json, Kind


class Address(NamedTuple):
    kind: Kind
    namespace: str
    name: str


class _Entry(NamedTuple):
    version: int
    app: AppKey | None  # None: deleted or not ours, and kept so that older news cannot revive it


def address_of(kind: Kind, body: Json) -> Address:
    return Address(kind, body["metadata"]["namespace"], body["metadata"]["name"])


def version_of(body: Json) -> int:
    return int(body["metadata"]["resourceVersion"])


def _apps_only(key: AppKey) -> set[AppKey]:
    """A quota's usage changes with every pod, and is news to no app."""
    return set() if key.name == objects.WHOLE_NAMESPACE else {key}


class ClusterCache:
    def __init__(self) -> None:
        self._entries: dict[Address, _Entry] = {}
        self._apps: defaultdict[AppKey, dict[Address, Object]] = defaultdict(dict)

    def put(self, kind: Kind, body: Json, *, deleted: bool = False) -> set[AppKey]:
        """Returns the apps for which this is news."""
        address, version = address_of(kind, body), version_of(body)
        known = self.version(address)
        if version < known or (version == known and not deleted):
            return set()
        app = None if deleted else objects.app_of(kind, body)
        read = objects.read(kind, body, app) if app else None
        changed = self.drop(address)
        self._entries[address] = _Entry(version, app)
        if app and read:
            self._apps[app][address] = read
            changed |= _apps_only(app)
        return changed

    def drop(self, address: Address) -> set[AppKey]:
        entry = self._entries.get(address)
        if entry is None or entry.app is None:
            return set()
        self._entries[address] = entry._replace(app=None)
        del self._apps[entry.app][address]
        if not self._apps[entry.app]:
            del self._apps[entry.app]
        return _apps_only(entry.app)

    def forget(self, address: Address) -> set[AppKey]:
        """For an object that a list has shown to be gone."""
        changed = self.drop(address)
        self._entries.pop(address, None)
        return changed

    def version(self, address: Address) -> int:
        entry = self._entries.get(address)
        return entry.version if entry else -1

    def versions(self, kind: Kind) -> dict[Address, int]:
        return {at: entry.version for at, entry in self._entries.items() if at.kind is kind}

    def holds(self, address: Address) -> bool:
        entry = self._entries.get(address)
        return entry is not None and entry.app is not None

    def apps(self) -> list[AppKey]:
        return [key for key in self._apps if _apps_only(key)]

    def app(self, key: AppKey) -> App:
        keys = key, AppKey(key.namespace, objects.WHOLE_NAMESPACE)
        found = (each for one in keys for each in self._apps.get(one, {}).values())
        gathered = objects.gather(key, found)
        return replace(gathered, taken_names=_GenerationNames(self, key.namespace))


@dataclass(frozen=True)
class _GenerationNames:
    cache: ClusterCache
    namespace: str

    def __contains__(self, name: object) -> bool:
        return self.cache.holds(Address(Kind.GENERATION, self.namespace, str(name)))
