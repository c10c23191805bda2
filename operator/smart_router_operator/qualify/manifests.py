"""The manifests that start an app in shadow mode."""

import base64
import gzip
import json
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass

from smart_router.protocol import Tool
from smart_router_operator.qualify.inputs import render_catalog

# `kubectl apply` copies an object into an annotation, and those stop at 262,144 bytes.
_MAX_APPLIED_BYTES = 255_000

_CONFIG_MAP = """\
apiVersion: v1
kind: ConfigMap
metadata:
  name: {config_map}{namespace}
{field}:
  {key}: |-
{content}
---
"""
_CATALOG = """
  catalog:
    configMap: {{name: {config_map}, key: {key}}}"""
_RESOURCES = """\
apiVersion: smartrouter.dev/v1alpha1
kind: RouterGeneration
metadata:
  name: {name}{namespace}
spec:
  app: {name}{catalog}
---
apiVersion: smartrouter.dev/v1alpha1
kind: Holdout
metadata:
  name: {name}{namespace}
spec:
  mode: shadow  # decides and records, but changes no request; `active` prunes
  routeFraction: 1  # the share of sessions that `active` enrols
  holdoutFraction: 0.1  # the share of those that keeps the full list, as the control
  topUp: append  # at each turn, hands over the tools that the session's menu lacks
  recovery:
    enabled: true  # lets the model ask for any other tool, through find_tools
  history:
    text: turns  # stores users' messages, redacted, to train the menus and validate the top-up
    retentionDays: 35
"""


@dataclass(frozen=True)
class Manifests:
    text: str
    has_catalog: bool  # if not, training takes the declarations that the sidecars record


def render_manifests(name: str, namespace: str | None, tools: Sequence[Tool]) -> Manifests:
    # Always quoted: to kubectl a bare `y`, `no` or `1e3` is not a string.
    names = {
        "name": json.dumps(name),
        "config_map": json.dumps(f"{name}-tools"),
        "namespace": f"\n  namespace: {json.dumps(namespace)}" if namespace else "",
    }
    for field, key, content in _encodings(render_catalog(tools)):
        if _applied_size(content) <= _MAX_APPLIED_BYTES:
            block = textwrap.indent(content.rstrip(), "    ")
            config_map = _CONFIG_MAP.format(field=field, key=key, content=block, **names)
            catalog = _CATALOG.format(key=key, **names)
            return Manifests(config_map + _RESOURCES.format(catalog=catalog, **names), True)
    return Manifests(_RESOURCES.format(catalog="", **names), False)


def _encodings(catalog: str) -> list[tuple[str, str, str]]:
    packed = base64.b64encode(gzip.compress(catalog.encode(), mtime=0)).decode()
    return [("data", "tools.json", catalog), ("binaryData", "tools.json.gz", packed)]


def _applied_size(content: str) -> int:
    """Go's JSON spends six bytes on each of <, > and &."""
    return len(json.dumps(content)) + 5 * sum(map(content.count, "<>&"))
