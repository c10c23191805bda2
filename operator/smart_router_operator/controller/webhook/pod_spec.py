"""What the webhook reads from a pod: its annotations, and its containers' variables."""

import re

from smart_router.proxy.variables import CannotProxyError
from smart_router_operator.api import names
from smart_router_operator.kube.requests import Json


class PodWishes:
    """What a pod's annotations ask of its sidecar. An invalid one is ignored with a warning."""

    def __init__(self, annotations: dict[str, str] | None) -> None:
        notes = annotations or {}
        self._values = {name: notes.get(f"{names.GROUP}/{name}") for name in names.POD_WISHES}
        self.proxy = notes.get(names.PROXY_ANNOTATION, "")
        self.warnings: list[str] = []

    def get(self, name: str, pattern: str, meaning: str) -> str | None:
        value = self._values[name]
        if value is None or (len(value) <= 253 and re.fullmatch(pattern, value)):
            return value
        self.ignore(name, f"it is not {meaning}")
        return None

    def ignore(self, name: str, why: str) -> None:
        self.warnings.append(f"ignored {names.GROUP}/{name}: {why}")

    def asked(self, name: str, value: object) -> bool:
        return self._values[name] == str(value)


class ContainerEnv:
    """The variables in a container's spec. Those of its image or a `.env` file do not show."""

    def __init__(self, container: Json) -> None:
        self.entries: list[Json] = list(container.get("env") or ())
        self._sources: list[Json] = container.get("envFrom") or []

    def entry(self, name: str) -> Json | None:
        """The last of that name, which is the one that counts."""
        return next((each for each in reversed(self.entries) if each["name"] == name), None)

    def literal(self, name: str) -> str:
        """Empty if `env` does not set it."""
        entry = self.entry(name) or {}
        if entry.get("valueFrom"):
            raise CannotProxyError(f"{name} comes from a Secret, a ConfigMap or a field")
        if "$(" in entry.get("value", ""):
            raise CannotProxyError(f"{name} refers to another variable")
        return str(entry.get("value", ""))

    def possible_sources(self, name: str) -> list[Json]:
        """An `env` entry for each Secret or ConfigMap of `envFrom` that may hold the variable."""
        entries = []
        for source in self._sources if self.entry(name) is None else ():
            prefix = source.get("prefix", "")
            for kind in ("secret", "configMap"):
                if (reference := source.get(f"{kind}Ref")) and name.startswith(prefix):
                    key = {"name": reference["name"], "key": name[len(prefix) :], "optional": True}
                    entries.append({"name": name, "valueFrom": {f"{kind}KeyRef": key}})
        return entries

    def set(self, name: str, value: str) -> None:
        """In place, since later entries may refer to it."""
        new = {"name": name, "value": value}
        if self.entry(name):
            self.entries = [new if each["name"] == name else each for each in self.entries]
        else:
            self.entries.append(new)
