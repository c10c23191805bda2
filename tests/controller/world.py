"""The real reconciler on an API server in memory, with a clock, and Jobs that end when told."""

import asyncio
import hashlib
import json
from datetime import timedelta

from smart_router.storage.rollout import ROLLOUT_KEY, Rollout
from smart_router.storage.store import StoreAddress
from smart_router_operator.api import names
from smart_router_operator.controller.runtime.cache import ClusterCache
from smart_router_operator.controller.runtime.metrics import OperatorMetrics
from smart_router_operator.controller.runtime.monitors import Monitors
from smart_router_operator.controller.runtime.reconciler import AppKeys, Reconciler
from smart_router_operator.controller.state import AppKey, Installation
from smart_router_operator.kube.requests import Kind
from tests.controller.memory_api import NAMESPACE, MemoryApi

INSTALLATION = Installation("router:1", StoreAddress(url="https://store.system.svc", ca="PEM"))
RESOURCES = (Kind.GENERATION, Kind.HOLDOUT)
UNWATCHED = (
    Kind.EVENT,
    Kind.LEASE,
    Kind.SECRET,
    Kind.REPLICA_SET,
    Kind.STATEFUL_SET,
    Kind.DAEMON_SET,
)


def sha(text):
    return hashlib.sha256(text.encode()).hexdigest()


class Sightings(dict):
    """In place of `StatusPoller`: what each pod's sidecar says, by the pod's UID."""

    def sightings(self, app):
        return dict(self)

    def follow(self, app, rollout):
        pass


class World:
    def __init__(self, app="support"):
        self.app, self.api, self.sidecars = app, MemoryApi(), Sightings()
        self.installation = INSTALLATION
        self.observed = Monitors(self.api, ClusterCache(), lambda apps: None)
        self.automatic = True  # reconcile after each step
        self.restart_operator()

    def restart_operator(self):
        cache = self.cache = ClusterCache()
        self.metrics, self.keys = OperatorMetrics(), AppKeys(self.api)

        def watch(kind, body, deleted):
            if kind not in UNWATCHED:
                cache.put(kind, body, deleted=deleted)

        self.api.watch = watch
        for (kind, _), body in self.api.objects.items():
            watch(kind, body, False)

    def reconcile(self):
        """Returns the writes that it made."""
        already = len(self.api.written)
        parts = self.api, self.cache, self.observed, self.sidecars, self.keys, self.metrics
        reconciler = Reconciler(*parts, lambda: self.installation, lambda: self.api.now)
        self.next_pass = asyncio.run(reconciler.reconcile(AppKey(NAMESPACE, self.app)))
        return self.api.written[already:]

    def _stepped(self):
        self.api.now += timedelta(seconds=1)
        if self.automatic:
            self.reconcile()

    # What users do.

    def apply(self, name="support", **spec):
        self._apply(Kind.GENERATION, name, {"app": self.app} | spec)

    def holdout(self, **spec):
        self._apply(Kind.HOLDOUT, self.app, spec)

    def _apply(self, kind, name, spec):
        if (kind, name) in self.api.objects:
            self.api.patch(kind, name, {"spec": spec})
        else:
            self.api.create(kind, {"metadata": {"name": name}, "spec": spec})
        self._stepped()

    def annotate(self, name, key, value, kind=Kind.GENERATION):
        self.api.patch(kind, name, {"metadata": {"annotations": {f"{names.GROUP}/{key}": value}}})
        self._stepped()

    def retrain(self, name="support"):
        self.annotate(name, "retrain", self.api.stamp)

    def delete(self, name, kind=Kind.GENERATION):
        self.api.delete(kind, name)
        self._stepped()

    def wait(self, **span):
        self.api.now += timedelta(**span)
        self._stepped()

    def restore(self):
        """Into an empty cluster: new UIDs, and no status, owners or children."""
        backup = [(kind, body) for (kind, _), body in self.api.objects.items() if kind in RESOURCES]
        self.api.objects.clear()
        self.restart_operator()
        for kind, body in backup:
            kept = {key: body["metadata"].get(key) for key in ("name", "annotations")}
            self.api.create(kind, {"metadata": kept, "spec": body["spec"]})
        self._stepped()

    # What Jobs do.

    def training(self):
        """The unfinished training Jobs, by their generation."""
        jobs = (job for job in self.api.all(Kind.JOB).values() if "status" not in job)
        ours = (job for job in jobs if job["metadata"]["labels"][names.JOB_LABEL] == "train")
        return {order_of(job)["generation"]: job for job in ours}

    def train(self, name="support", outcome="passed", artifact=None, **result):
        accepted = {} if outcome == "rejected" else {"sha256": sha(artifact or name)}
        answer = {"outcome": outcome, "message": f"It {outcome}."} | accepted | result
        self.end(self.training()[name], json.dumps(answer))

    def fail(self, name, error):
        self.end(self.training()[name], json.dumps({"error": error}), code=2)

    def start(self, cron_job):
        template = self.api.all(Kind.CRON_JOB)[cron_job]["spec"]["jobTemplate"]
        metadata = template["metadata"] | {"generateName": f"{cron_job}-"}
        return self.api.create(Kind.JOB, template | {"metadata": metadata})

    def watchdog(self, verdict, job=None, **result):
        answer = {"verdict": verdict, "message": "Cost +31% (+9% to +53%)."}
        answer |= {"withdraw": verdict == "fail"} | result
        self.end(job or self.start(names.watchdog_name(self.app)), json.dumps(answer))

    def check(self, line="support", due=True, **result):
        answer = {"due": due, "message": "Due." if due else "Not due."} | result
        self.end(self.start(names.retrain_name(line)), json.dumps(answer))

    def job_pod(self, job, status):
        labels = {"batch.kubernetes.io/controller-uid": job["metadata"]["uid"]}
        owners = [{"uid": job["metadata"]["uid"]}]
        metadata = {"generateName": "pod-", "labels": labels, "ownerReferences": owners}
        spec = job["spec"]["template"]["spec"]
        return self.api.create(Kind.POD, {"metadata": metadata, "spec": spec, "status": status})

    def end(self, job, message, code=0, reason=None):
        ended = {"terminated": {"exitCode": code, "message": message, "reason": reason}}
        containers = [{"name": names.JOB_CONTAINER, "state": ended}]
        phase = "Failed" if code else "Succeeded"
        self.job_pod(job, {"phase": phase, "containerStatuses": containers})
        self.conclude(job, "PodFailurePolicy" if code else None)

    def conclude(self, job, failure=None):
        condition = {"type": "Failed" if failure else "Complete", "status": "True"}
        condition |= {
            "reason": failure,
            "message": "so it goes",
            "lastTransitionTime": self.api.stamp,
        }
        self.api.patch(Kind.JOB, job["metadata"]["name"], {"status": {"conditions": [condition]}})
        self._stepped()

    # What users see.

    def status(self, name="support", kind=Kind.GENERATION):
        return self.api.objects[kind, name].get("status", {})

    @property
    def split(self):
        return self.status(self.app, Kind.HOLDOUT)

    @property
    def phases(self):
        return {name: self.status(name).get("phase") for name in self.api.all(Kind.GENERATION)}

    def conditions(self, name="support", kind=Kind.GENERATION):
        return {each["type"]: each for each in self.status(name, kind)["conditions"]}

    def state(self, name="support", kind=Kind.GENERATION):
        """Such as "Stalled: TrainingFailed"."""
        found = self.conditions(name, kind)
        (word,) = [it for it in ("Ready", "Reconciling", "Stalled") if true(found, it)] or ["Idle"]
        return f"{word}: {found['Ready']['reason']}"

    def message(self, name="support", kind=Kind.GENERATION):
        return self.conditions(name, kind)["Ready"]["message"]

    def events(self, name="support", kind=Kind.GENERATION):
        every = self.api.all(Kind.EVENT).values()
        about = {"name": name, "kind": kind.title}.items()
        return [each for each in every if about <= each["involvedObject"].items()]

    @property
    def rollout(self):
        found = self.api.all(Kind.CONFIG_MAP).get(names.rollout_name(self.app))
        return found and Rollout.model_validate_json(found["data"][ROLLOUT_KEY])

    @property
    def served(self):
        return self.rollout and self.rollout.generation and self.rollout.generation.name


def true(conditions, kind):
    return conditions.get(kind, {}).get("status") == "True"


def order_of(job):
    return json.loads(job["spec"]["template"]["spec"]["containers"][0]["env"][0]["value"])
