"""Writes crds/, the chart's copy and docs/reference/resources.md. Run it from a clone's root."""

import json
from collections.abc import Iterator
from pathlib import Path

import yaml

from smart_router_operator.api import names
from smart_router_operator.api.crds import (
    RESOURCES,
    ResourceKind,
    Schema,
    definition,
    object_schema,
)

_NOTICE = "Written by `make generate` from api/specs.py and statuses.py. Do not edit."
_KEEP = {
    "helm.sh/resource-policy": "keep",
    "argocd.argoproj.io/sync-options": "Delete=false,Prune=false",
}
# One row each: Kubernetes' own shapes, and counts whose names say it all.
_NOT_EXPANDED = {
    "savingByCause",
    "lostCache",
    "asked",
    *("conditions", "tolerations", "resources", "valueFrom"),
    *("drift", "misses", "routedFailures", "controlFailures", "traffic"),
    *("rehearsal.models", "rehearsal.options", "recovered", "routedOutcomes", "controlOutcomes"),
}
# One row each too, because the page lists the same fields elsewhere.
_REPEATED = {"history[].configMap", "history[].volume", "watchdog.job", "watchdog.history"}


def files() -> dict[str, str]:
    """Each file's text, by its path in the repository."""
    written = {"docs/reference/resources.md": _reference()}
    kept = []
    for resource in RESOURCES:
        crd = definition(resource)
        written[f"crds/{resource.plural}.yaml"] = f"# {_NOTICE}\n{_as_yaml(crd)}"
        kept.append(_as_yaml(crd | {"metadata": crd["metadata"] | {"annotations": _KEEP}}))
    written["charts/smart-router/templates/crds.yaml"] = (
        "{{- if .Values.crds.install }}\n" + f"# {_NOTICE}\n" + "---\n".join(kept) + "{{- end }}\n"
    )
    return written


def _as_yaml(document: Schema) -> str:
    # The round trip unshares equal parts, which YAML would write as aliases.
    return yaml.safe_dump(json.loads(json.dumps(document)), sort_keys=False, width=100)


def _reference() -> str:
    lines = [
        f"<!-- {_NOTICE} -->",
        "# Resources",
        "",
        f"Smart Router has two namespaced resources in `{names.API_VERSION}`, and",
        "`kubectl get smartrouter` lists both. [Lifecycle](lifecycle.md) says how they behave.",
        "A `configMap` or `volume` under `history` has the same fields as under `catalog`.",
    ]
    for resource in RESOURCES:
        lines += _section(resource)
    return "\n".join(lines) + "\n"


def _section(resource: ResourceKind) -> Iterator[str]:
    schema = object_schema(resource)
    short = ", ".join(f"`{name}`" for name in resource.short_names)
    yield from ("", f"## {resource.kind}", "", f"{schema['description']} Short names: {short}.")
    yield from ("", "| `spec` | Type | Default | Meaning |", "|---|---|---|---|")
    for path, field, required in _fields(schema["properties"]["spec"]):
        default = field.get("default", {})
        shown = "required" if required else "" if default == {} else f"`{json.dumps(default)}`"
        yield f"| `{path}` | {_type(field)} | {shown} | {field['description']} |"
    yield from ("", "| `status` | Type | Meaning |", "|---|---|---|")
    for path, field, _ in _fields(schema["properties"]["status"]):
        yield f"| `{path}` | {_type(field)} | {field['description']} |"


def _fields(parent: Schema, prefix: str = "") -> Iterator[tuple[str, Schema, bool]]:
    required = parent.get("required", [])
    fields = parent.get("properties", {})
    for name in sorted(fields, key=lambda name: name not in required):
        field = fields[name]
        yield prefix + name, field, name in required
        if _NOT_EXPANDED.isdisjoint((name, prefix + name)) and prefix + name not in _REPEATED:
            yield from _fields(field, f"{prefix}{name}.")
            yield from _fields(field.get("items", {}), f"{prefix}{name}[].")
            yield from _fields(field.get("additionalProperties", {}), f"{prefix}{name}.*.")


def _type(field: Schema) -> str:
    if "enum" in field:
        return ", ".join(f"`{value}`" for value in field["enum"])
    if "items" in field:
        return f"list of {_type(field['items'])}"
    if "additionalProperties" in field:
        return "map"
    if "minimum" in field and "maximum" in field:
        above = "above " if field.get("exclusiveMinimum") else ""
        return f"{field['type']}, {above}{field['minimum']} to {field['maximum']}"
    return "time" if field.get("format") == "date-time" else str(field["type"])


if __name__ == "__main__":
    for name, text in files().items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text, encoding="utf-8")
