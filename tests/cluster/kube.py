"""The test cluster, as a user reaches it: kubectl and helm, and plain GETs for polling."""

import os
import re
import subprocess
import time
from contextlib import contextmanager
from pathlib import Path

import httpx
import yaml

ROOT = Path(__file__).parents[2]
CHART = ROOT / "charts/smart-router"
RELEASE, SYSTEM = "smart-router", "smart-router-system"
# Read on import, before tests/conftest.py hides it. run.sh has pointed it at the test cluster.
KUBECONFIG = os.environ["KUBECONFIG"] if os.environ.get("TESTCLUSTER") else os.devnull
PATIENCE_SECONDS = 180
TRAINING_SECONDS = 480  # a minute of CPU, which it may have to share with several tests

_GROUPS = {
    "routergenerations": "apis/smartrouter.dev/v1alpha1",
    "holdouts": "apis/smartrouter.dev/v1alpha1",
    "jobs": "apis/batch/v1",
    "cronjobs": "apis/batch/v1",
    "deployments": "apis/apps/v1",
    "leases": "apis/coordination.k8s.io/v1",
}


def attempt(*argv, stdin=None):
    return subprocess.run(
        [str(word) for word in argv],
        input=stdin,
        cwd=ROOT,
        env=os.environ | {"KUBECONFIG": KUBECONFIG},
        capture_output=True,
        text=True,
        timeout=2 * PATIENCE_SECONDS,
    )


def run(*argv, stdin=None):
    done = attempt(*argv, stdin=stdin)
    assert done.returncode == 0, f"{done.args}\n{done.stdout[-3000:]}{done.stderr[-3000:]}"
    return done.stdout


def helm(verb, *args):
    return run("helm", verb, RELEASE, *args, "--namespace", SYSTEM)


def pod(name, app=None, **spec):
    """A pod that passes `restricted` and exits at once. With `app`, it asks for the sidecar."""
    container = {
        "name": "main",
        "image": "support-agent:0.1.0",
        "command": ["true"],
        "securityContext": {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}},
        "resources": {"limits": {"cpu": "100m", "memory": "64Mi"}},
    } | spec.pop("container", {})
    defaults = {
        "containers": [container],
        "restartPolicy": "Never",
        "securityContext": {"runAsNonRoot": True, "seccompProfile": {"type": "RuntimeDefault"}},
    }
    metadata = {"name": name, "labels": {"smartrouter.dev/app": app} if app else {}}
    return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": defaults | spec}


def deployment(app, annotations=None, **container):
    """Of one pod that asks for the sidecar, and sleeps."""
    options = {"restartPolicy": "Always", "terminationGracePeriodSeconds": 1}
    one = pod(app, app, container={"command": ["sleep", "3600"]} | container, **options)
    labels = one["metadata"]["labels"]
    template = {
        "metadata": {"labels": labels, "annotations": annotations or {}},
        "spec": one["spec"],
    }
    spec = {"selector": {"matchLabels": labels}, "template": template}
    return {"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": app}, "spec": spec}


def shell_lines(page, heading):
    """The commands in one section of a page."""
    section = (ROOT / page).read_text().split(f"# {heading}\n")[1].split("\n## ")[0]
    return "".join(re.findall(r"```sh\n(.*?)```", section, re.DOTALL)).splitlines()


def until(check, seconds=PATIENCE_SECONDS):
    """Calls `check` until it returns something true. What it looks up may be missing meanwhile."""
    deadline = time.monotonic() + seconds
    while True:
        try:
            if last := check():
                return last
        except (LookupError, httpx.HTTPError) as error:
            last = error
        assert time.monotonic() < deadline, f"gave up after {seconds} s, at {last!r}"
        time.sleep(0.2)


@contextmanager
def api_client(folder):
    """A kubectl for each poll would take the cores that the cluster needs."""
    socket = folder / "api.sock"
    argv = ["kubectl", "proxy", f"--kubeconfig={KUBECONFIG}", f"--unix-socket={socket}"]
    with subprocess.Popen(argv, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as proxy:
        try:
            transport = httpx.HTTPTransport(uds=str(socket))
            with httpx.Client(transport=transport, base_url="http://localhost", timeout=60) as api:
                until(lambda: api.get("/readyz").is_success, seconds=60)
                yield api
        finally:
            proxy.terminate()


class Namespace:
    def __init__(self, api, name):
        self.api = api
        self.name = name

    def create(self, security="restricted"):
        labels = {"pod-security.kubernetes.io/enforce": security}
        metadata = {"name": self.name, "labels": labels}
        self.apply({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata})
        until(lambda: self.get("serviceaccounts", "default"))
        return self

    def kubectl(self, *args, stdin=None):
        return run("kubectl", "--namespace", self.name, *args, stdin=stdin)

    def apply(self, *manifests):
        self.kubectl("apply", "-f", "-", stdin=yaml.safe_dump_all(manifests))

    def path(self, plural, name=""):
        return f"/{_GROUPS.get(plural, 'api/v1')}/namespaces/{self.name}/{plural}/{name}"

    def get(self, plural, name):
        return self.api.get(self.path(plural, name)).raise_for_status().json()

    def list(self, plural, labels=""):
        reply = self.api.get(self.path(plural), params={"labelSelector": labels})
        return reply.raise_for_status().json()["items"]

    def patch(self, plural, name, changes):
        headers = {"Content-Type": "application/merge-patch+json"}
        reply = self.api.patch(self.path(plural, name), json=changes, headers=headers)
        assert reply.is_success, reply.text

    def admit(self, manifest):
        """The API server's answer to a pod, which it does not keep."""
        return self.api.post(self.path("pods"), json=manifest, params={"dryRun": "All"})

    def set_quota(self, hard):
        """Waits until the API server enforces it, which is a moment after its status is there."""
        self.kubectl("create", "quota", "budget", f"--hard={hard}")
        unbounded = pod("unbounded", container={"resources": {}})
        until(lambda: "must specify" in self.admit(unbounded).text)

    def injects(self):
        spec = self.admit(pod("probe", app="probe")).raise_for_status().json()["spec"]
        return "initContainers" in spec

    def allows(self, user, verb, what):
        plural, _, part = what.partition("/")
        about = {"namespace": self.name, "verb": verb, "resource": plural, "subresource": part}
        review = {"spec": {"user": user, "resourceAttributes": about}}
        reply = self.api.post("/apis/authorization.k8s.io/v1/subjectaccessreviews", json=review)
        return reply.raise_for_status().json()["status"]["allowed"]

    def delete(self, plural, name):
        options = {"propagationPolicy": "Background"}
        self.api.request("DELETE", self.path(plural, name), json=options).raise_for_status()

    def phase(self, generation):
        return self.get("routergenerations", generation)["status"]["phase"]

    def phases(self, app):
        return {
            each["metadata"]["name"]: each.get("status", {}).get("phase")
            for each in self.list("routergenerations")
            if each["spec"]["app"] == app
        }

    def condition(self, plural, name, kind):
        conditions = self.get(plural, name)["status"]["conditions"]
        return {each["type"]: each for each in conditions}[kind]

    def events(self, name):
        return [each for each in self.list("events") if each["involvedObject"]["name"] == name]


class System(Namespace):
    """Where the chart is installed."""

    def pods(self, component):
        pods = self.list("pods", f"app.kubernetes.io/component={component}")
        return [each["metadata"]["name"] for each in pods]

    def pod(self, component):
        """Of the operator's, the leader."""
        return until(self._leader) if component == "operator" else self.pods(component)[0]

    def _leader(self):
        holder = self.get("leases", f"{RELEASE}-operator")["spec"]["holderIdentity"]
        return holder in self.pods("operator") and holder

    def metrics(self, pod):
        return self.api.get(self.path("pods", f"{pod}:8080/proxy/metrics")).raise_for_status().text

    def account(self, component):
        return f"system:serviceaccount:{self.name}:{RELEASE}-{component}"

    def shell(self, component, command):
        return self.kubectl("exec", self.pod(component), "--", "sh", "-c", command)

    @contextmanager
    def without(self, *components):
        """Kills them with no time to tidy up, and keeps them down until the block ends."""
        deployments = [f"deployment/{RELEASE}-{component}" for component in components]
        pods = [name for component in components for name in self.pods(component)]
        replicas = {
            it: self.get("deployments", it.split("/")[1])["spec"]["replicas"] for it in deployments
        }
        self.kubectl("scale", "--replicas=0", *deployments)
        self.kubectl("delete", "pod", *pods, "--grace-period=1", "--ignore-not-found")
        try:
            yield
        finally:
            for deployment, count in replicas.items():
                self.kubectl("scale", f"--replicas={count}", deployment)
            self.wait_until_up()

    def wait_until_up(self):
        for component in ("operator", "store"):
            self.kubectl("rollout", "status", f"deployment/{RELEASE}-{component}", "--timeout=3m")


def diagnosis():
    """What someone would look at first, for a failed test's report."""
    commands = [
        "get routergenerations,holdouts,cronjobs,jobs,pods --all-namespaces --output=wide",
        "get events --all-namespaces --field-selector=type=Warning",
        f"logs --namespace={SYSTEM} -l app.kubernetes.io/component=operator --tail=60",
        f"logs --namespace={SYSTEM} deployment/{RELEASE}-store --tail=20",
        "logs --selector=smartrouter.dev/app --all-containers --prefix --tail=20",
    ]
    results = {command: attempt("kubectl", *command.split()) for command in commands}
    return "\n".join(
        f"$ kubectl {command}\n{(done.stdout + done.stderr)[-8000:]}"
        for command, done in results.items()
    )
