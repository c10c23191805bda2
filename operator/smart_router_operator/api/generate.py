"""Writes crds/, the chart's copy and docs/reference/resources.md. Run it from a clone's root."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml
from pydantic import BaseModel

from smart_router_operator.api import names
from smart_router_operator.api.specs import GenerationSpec, HoldoutSpec
from smart_router_operator.api.statuses import GenerationStatus, HoldoutStatus

Schema = dict[str, Any]

_READY = '.status.conditions[?(@.type=="Ready")]'
_LAST_COLUMNS = [
    {"name": "Ready", "type": "string", "jsonPath": f"{_READY}.status"},
    {"name": "Age", "type": "date", "jsonPath": ".metadata.creationTimestamp"},
    {"name": "Message", "type": "string", "jsonPath": f"{_READY}.message", "priority": 1},
]
_NOTICE = "Written by `make generate` from api/specs.py and statuses.py. Do not edit."
_KEEP = {
    "helm.sh/resource-policy": "keep",
    "argocd.argoproj.io/sync-options": "Delete=false,Prune=false",
}
# One row each: Kubernetes' own shapes, and what the page lists elsewhere.
_NOT_EXPANDED = {
    *("job.tolerations", "job.resources", "job.env"),
    *("history[].configMap", "history[].volume", "watchdog.job", "watchdog.history"),
}


@dataclass(frozen=True)
class ResourceKind:
    kind: str
    short_names: list[str]
    spec: type[BaseModel]
    status: type[BaseModel]
    columns: dict[str, str]
    max_name: int | None = None

    @property
    def plural(self) -> str:
        return f"{self.kind.lower()}s"


RESOURCES = [
    ResourceKind(
        "RouterGeneration",
        ["rg", "rgen"],
        GenerationSpec,
        GenerationStatus,
        {
            "App": ".spec.app",
            "Phase": ".status.phase",
            "Complete": ".status.columns.complete",
            "Est-Saving": ".status.columns.saving",
            "Serving": ".status.columns.serving",
        },
    ),
    ResourceKind(
        "Holdout",
        ["ho"],
        HoldoutSpec,
        HoldoutStatus,
        {
            "Mode": ".status.mode",
            "Routed": ".status.columns.routed",
            "Live": ".status.liveGeneration",
            "Cost-Change": ".status.columns.costChange",
            "Verdict": ".status.verdict",
            "Saved": ".status.columns.saved",
        },
        max_name=names.MAX_NAME,
    ),
]


def definition(resource: ResourceKind) -> Schema:
    columns = [
        {"name": name, "type": "string", "jsonPath": path}
        for name, path in resource.columns.items()
    ]
    version = {
        "name": names.VERSION,
        "served": True,
        "storage": True,
        "subresources": {"status": {}},
        "additionalPrinterColumns": columns + _LAST_COLUMNS,
        "schema": {"openAPIV3Schema": object_schema(resource)},
    }
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{resource.plural}.{names.GROUP}"},
        "spec": {
            "group": names.GROUP,
            "scope": "Namespaced",
            "names": {
                "kind": resource.kind,
                "listKind": f"{resource.kind}List",
                "plural": resource.plural,
                "singular": resource.kind.lower(),
                "shortNames": resource.short_names,
                "categories": ["smartrouter"],
            },
            "versions": [version],
        },
    }


def object_schema(resource: ResourceKind) -> Schema:
    spec, status = _schema_of(resource.spec, defaults=True), _schema_of(resource.status, False)
    # Without it, GitOps tools call an object healthy that the operator has not yet seen.
    status["default"] = {"observedGeneration": -1}
    root: Schema = {
        "description": spec.pop("description"),
        "type": "object",
        "properties": {
            "apiVersion": {"type": "string"},
            "kind": {"type": "string"},
            "metadata": {"type": "object"},
            "spec": spec,
            "status": status,
        },
    }
    if "required" in spec:
        root["required"] = ["spec"]
    else:
        spec["default"] = {}
    if limit := resource.max_name:
        message = f"the name is the app's, a label value of at most {limit} characters"
        rule = {"rule": f"size(self.metadata.name) <= {limit}", "message": message}
        root["x-kubernetes-validations"] = [rule]
    return root


def _schema_of(model: type[BaseModel], defaults: bool) -> Schema:
    schema = model.model_json_schema()
    return _structural(schema, schema.pop("$defs"), defaults)


def _structural(node: Schema, shared: Schema, defaults: bool) -> Schema:
    """Kubernetes takes a subset of OpenAPI 3.0: no references, no nulls and no unions."""
    node = _inline(node, shared)
    node.pop("title", None)
    default = node.pop("default", None)
    if defaults and default not in (None, [], {}):
        node["default"] = {} if "properties" in node else _without_nulls(default)
    if "exclusiveMinimum" in node:
        node |= {"minimum": node["exclusiveMinimum"], "exclusiveMinimum": True}
    if "properties" in node:
        fields = node["properties"].items()
        node["properties"] = {name: _structural(each, shared, defaults) for name, each in fields}
    if pair := node.pop("prefixItems", None):
        node["items"] = pair[0]
    if "items" in node:
        node["items"] = _structural(node["items"], shared, defaults)
    if "additionalProperties" in node:
        # A map's entries are overrides: a default would replace what the user left alone.
        node["additionalProperties"] = _structural(node["additionalProperties"], shared, False)
    return dict(sorted(node.items(), key=lambda item: (item[0] == "properties", item[0])))


def _inline(node: Schema, shared: Schema) -> Schema:
    node = dict(node)
    match [each for each in node.pop("anyOf", []) if each.get("type") != "null"]:
        case [only]:
            node = only | node
        case [{"type": "integer"}, {"type": "string", "pattern": pattern}]:
            node |= {"x-kubernetes-int-or-string": True, "pattern": pattern}
        case [_, *_] as union:
            raise TypeError(f"a CRD cannot hold the union {union}")
    if reference := node.pop("$ref", None):
        node = shared[reference.rpartition("/")[2]] | node
    return node


def _without_nulls(value: Any) -> Any:
    if isinstance(value, list):
        return [_without_nulls(each) for each in value]
    if isinstance(value, dict):
        return {key: _without_nulls(each) for key, each in value.items() if each is not None}
    return value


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
        "For the fields inside a status, run `kubectl explain`, as in",
        "`kubectl explain holdout.status.watchdog`.",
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
    yield from ("", "| `status` | Meaning |", "|---|---|")
    for name, field in schema["properties"]["status"]["properties"].items():
        yield f"| `{name}` | {field['description']} |"


def _fields(parent: Schema, prefix: str = "") -> Iterator[tuple[str, Schema, bool]]:
    required = parent.get("required", [])
    fields = parent.get("properties", {})
    for name in sorted(fields, key=lambda name: name not in required):
        field = fields[name]
        yield prefix + name, field, name in required
        if prefix + name not in _NOT_EXPANDED:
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
