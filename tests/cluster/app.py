"""The example agent in the cluster, seen from outside: its traffic, its sidecar and its Jobs."""

import json
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import count
from pathlib import Path

from smart_router.storage import history
from smart_router_operator.demo import traffic
from tests.cluster.kube import attempt, until

COMMAND = Path(sys.executable).with_name("smart-router")
PROMISED_SECONDS = 5  # for a promotion, a withdrawal or the kill switch to reach a pod
FULL_LIST = traffic.FULL_LISTS["support"]


def resource(kind, name, **spec):
    header = {"apiVersion": "smartrouter.dev/v1alpha1", "kind": kind}
    return header | {"metadata": {"name": name}, "spec": spec}


def day_zero(name, app, **spec):
    """A generation that learns from no history, and so trains in a few seconds."""
    empty = {"configMap": {"name": "samples", "key": "empty.jsonl"}}
    catalog = {"configMap": {"name": "support-tools", "key": "tools.json"}}
    defaults = {"judges": ["prototype"], "catalog": catalog, "history": [empty]}
    return resource("RouterGeneration", name, app=app, **defaults | spec)


def hasten(namespace):
    """Returns a patch to the example's Deployment that only makes the tests quicker."""
    flush = "--from-literal=SMART_ROUTER_FLUSH_SECONDS=1"  # or history would wait for up to 30 s
    namespace.kubectl("create", "secret", "generic", "sidecar", flush)
    # Nothing collects spans here, and filling them with every declaration is slow.
    env = [
        {"name": "ADK_TELEMETRY_SCHEMA_VERSION_OPT_IN", "value": "1"},
        {"name": "ADK_CAPTURE_MESSAGE_CONTENT_IN_SPANS", "value": "false"},
    ]
    template = {
        "metadata": {"annotations": {"smartrouter.dev/env-secret": "sidecar"}},
        "spec": {"containers": [{"name": "agent", "env": env}]},
    }
    return {"spec": {"template": template}}


class App:
    name = "support"

    def __init__(self, namespace):
        self.namespace = namespace
        # Probes are repeated until something has happened, so they are numbered apart.
        self._batches, self._probes = count(1), count(1000)

    def pod(self):
        return self.namespace.list("pods", f"smartrouter.dev/app={self.name}")[0]

    def incarnation(self):
        """Changes if the pod is replaced, or any container of it restarts."""
        pod = self.pod()
        containers = pod["status"]["containerStatuses"] + pod["status"]["initContainerStatuses"]
        return pod["metadata"]["uid"], [each["restartCount"] for each in containers]

    def sidecar(self, route):
        pod = self.namespace.path("pods", f"{self.pod()['metadata']['name']}:7879")
        return self.namespace.api.get(f"{pod}/proxy/{route}").raise_for_status()

    def serving(self):
        return self.sidecar("status").json().get("generation")

    def holdout(self):
        return self.namespace.get("holdouts", self.name)["status"]

    def live(self):
        return self.holdout().get("liveGeneration")

    def settle(self):
        """Waits until the Live generation is in use, and the status says so."""
        until(lambda: self.serving() == self.live() and self.holdout()["pods"]["serving"] == 1)

    def replace_pod(self, *command):
        self.namespace.kubectl(*command)
        self.namespace.kubectl("rollout", "status", f"deployment/{self.name}", "--timeout=3m")
        until(lambda: len(self.namespace.list("pods", f"smartrouter.dev/app={self.name}")) == 1)
        self.settle()

    def _url(self, service):
        return self.namespace.path("services", f"{service}:http/proxy")

    def _converse(self, session, conversation):
        return traffic.converse(self.namespace.api, self._url("support"), session, conversation)

    def send(self, sessions, mix="usual", probe=False):
        """The ids are the same on every run, and so are the arms and the held-out tenth."""
        batch = next(self._probes if probe else self._batches)
        ids = [f"{mix}-{batch}-{number}" for number in range(sessions)]
        with ThreadPoolExecutor(4) as pool:
            results = list(pool.map(self._converse, ids, traffic.distinct(mix, batch, sessions)))
        assert not [result.error for result in results if result.error]
        return results

    def prunes(self):
        """Whether the model is sent a shorter list in any of ten new sessions."""

        def received(after):
            url = f"{self._url('support-model')}/received"
            return self.namespace.api.get(url, params={"after": after}).raise_for_status().json()

        before = max((each["number"] for each in received(0)), default=0)
        self.send(10, probe=True)
        sizes = [each["declarations"] for each in received(before) if each["agent"] == "support"]
        return min(sizes) < FULL_LIST

    @contextmanager
    def under_traffic(self):
        """Yields the sessions so far. None may fail, and nothing in the pod may restart."""
        results, done, before = [], threading.Event(), self.incarnation()

        def keep_sending():
            while not done.wait(0.3):
                results.extend(self.send(1, probe=True))

        with ThreadPoolExecutor(1) as pool:
            sender = pool.submit(keep_sending)
            try:
                until(lambda: results or sender.done())
                yield results
            finally:
                done.set()
            sender.result()
        assert self.incarnation() == before

    def cli(self, verb, *args, app=name, exit_code=0):
        done = attempt(COMMAND, verb, app, "--namespace", self.namespace.name, *args)
        assert exit_code in (None, done.returncode), done.stdout + done.stderr
        return json.loads(done.stdout) if "--json" in args else done.stdout

    def findings(self, app=name, exit_code=1):
        """What `doctor` says, by code."""
        found = self.cli("doctor", "--json", app=app, exit_code=exit_code)["findings"]
        return {each["code"]: each["problem"] for each in found}

    def recorded(self, folder):
        """The ids of the sessions that the store holds."""
        self.cli("pull", "--out", folder)
        file = next(folder.glob("history.jsonl*"))
        return {part.id for part in history.decode(file.read_bytes(), file.name)}

    def flush(self):
        until(lambda: "\nsmart_router_spool_depth 0.0\n" in self.sidecar("metrics").text)

    def run_now(self, task):
        """Stands in for the clock: runs a CronJob's Job, and waits until its answer is read."""
        job = f"{self.name}-{task}-now-{time.monotonic_ns()}"
        self.flush()
        self.namespace.kubectl("create", "job", job, f"--from=cronjob/{self.name}-{task}")
        ended = until(lambda: self.namespace.get("jobs", job)["status"]["completionTime"])
        reader = "holdouts" if task == "watchdog" else "routergenerations"

        def reading():
            status = self.namespace.get(reader, self.name)["status"][task]
            # Kubernetes may stamp the Job's condition a second after its completion time.
            return status["lastRun"] >= ended and status

        return until(reading)


def seconds_until(check):
    started = time.monotonic()
    until(check)
    return time.monotonic() - started
