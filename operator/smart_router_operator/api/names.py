"""The labels, annotations and derived names that tie an app's objects together."""

import hashlib
import re
from collections.abc import Mapping

from smart_router.errors import InputError

GROUP = "smartrouter.dev"
VERSION = "v1alpha1"
API_VERSION = f"{GROUP}/{VERSION}"

APP_LABEL = f"{GROUP}/app"
# On Jobs and their pods: train, retrain or watchdog. The pods lack APP_LABEL, being no part of it.
JOB_LABEL = f"{GROUP}/job"
# On every Secret, ConfigMap, Job and CronJob of ours. Users may put APP_LABEL on their own.
MANAGED_LABEL, MANAGER = "app.kubernetes.io/managed-by", "smart-router"

# What users write.
DISABLED_ANNOTATION = f"{GROUP}/disabled"
RETRAIN_ANNOTATION = f"{GROUP}/retrain"
PROXY_ANNOTATION = f"{GROUP}/proxy"
POD_WISHES = (  # on a pod, each after the group and a slash
    *("cpu-request", "cpu-limit", "memory-request", "memory-limit"),
    *("port", "status-port", "env-secret", "proxy", "proxy-port"),
)

# What the operator writes.
RECORD_ANNOTATION = f"{GROUP}/record"
ROLLOUT_ANNOTATION = f"{GROUP}/rollout"
DIGEST_ANNOTATION = f"{GROUP}/digest"
ARTIFACT_ANNOTATION = f"{GROUP}/artifact"
LINE_ANNOTATION = f"{GROUP}/line"
ANSWER_ANNOTATION = f"{GROUP}/answer"
WARNING_ANNOTATION = f"{GROUP}/warning"
NOT_PROXIED_ANNOTATION = f"{GROUP}/not-proxied"
# On a Job whose pod outlives our container.
ENDED_AT_ANNOTATION = f"{GROUP}/ended-at"
EXIT_CODE_ANNOTATION = f"{GROUP}/exit-code"
PAUSE_KEY = "pause.json"  # in its ConfigMap

JOB_CONTAINER = "job"
SIDECAR_CONTAINER = "smart-router"
STATUS_PORT_NAME = "router-status"
METRICS_PORT = 8080  # the operator's, which also has its probes

MAX_NAME = 63
_MAX_CRON_JOB_NAME = 52  # Kubernetes adds eleven characters for each of its Jobs
_DNS_LABEL = re.compile(r"[a-z0-9]([-a-z0-9]*[a-z0-9])?")


def digest(*parts: object) -> str:
    return hashlib.sha256("\0".join(map(str, parts)).encode()).hexdigest()[:10]


def own_labels(app: str) -> dict[str, str]:
    return {APP_LABEL: app, MANAGED_LABEL: MANAGER}


def wishes_digest(annotations: dict[str, str] | None) -> str:
    """The same for any two pods that ask for the same sidecar."""
    return digest(*((annotations or {}).get(f"{GROUP}/{name}") for name in POD_WISHES))


def proxy_line(addresses: Mapping[str, str | None]) -> str:
    """The annotation as a user writes it. A provider with no address is a bare name."""
    entries = (f"{name}={url}" if url else name for name, url in addresses.items())
    return f'{PROXY_ANNOTATION}: "{",".join(entries)}"'


def is_disabled(annotations: dict[str, str]) -> bool:
    """A kill switch errs towards off: any value but a plain no counts."""
    return annotations.get(DISABLED_ANNOTATION, "").lower() not in ("", "false", "no", "0")


def told_again(version: str | None) -> str:
    """A pod's rollout annotation, once it has been told of that version a second time."""
    return f"{version}-again"


def check_app_name(app: str) -> None:
    """Before a name from the command line goes into a selector or a path."""
    if not re.fullmatch(r"\w[\w.-]*", app, re.ASCII):
        raise InputError(f"{app!r} cannot name an app: give the value of {APP_LABEL}")


def check_name(name: str, what: str) -> None:
    """Before a name from the command line goes into a manifest."""
    if len(name) > MAX_NAME or not _DNS_LABEL.fullmatch(name):
        raise InputError(
            f"{name!r} cannot name {what}: use up to 63 lower-case letters, digits and inner dashes"
        )


def pause_name(app: str) -> str:
    return _derive(app, "smart-router-pause")


def key_name(app: str) -> str:
    return _derive(app, "smart-router-key")


def rollout_name(app: str) -> str:
    return _derive(app, "smart-router")


def successor_name(applied: str, number: int) -> str:
    return _derive(applied, str(number))


def training_job_name(generation: str, attempt: str) -> str:
    return _derive(generation, f"train-{attempt}")


def retrain_name(applied: str) -> str:
    return _derive(applied, "retrain", _MAX_CRON_JOB_NAME)


def watchdog_name(app: str) -> str:
    return _derive(app, "watchdog", _MAX_CRON_JOB_NAME)


def _derive(base: str, suffix: str, limit: int = MAX_NAME) -> str:
    """BASE-SUFFIX. A base that must be cut or cleaned gains a hash, which keeps it distinct."""
    name = f"{base}-{suffix}"
    if len(name) <= limit and _DNS_LABEL.fullmatch(name):
        return name
    tail = f"{digest(base)}-{suffix}"
    head = re.sub(r"[^a-z0-9]", "-", base.lower())[: limit - len(tail) - 1]
    return f"{head.strip('-')}-{tail}".lstrip("-")
