"""The operator with 200 apps and 2,000 pods: how soon it acts, its memory, and its idle writes.

    tests/cluster/harness/cluster.sh install
    python tests/bench/operator_scale.py

It starts a real control plane on loopback, with no node. So the pods are objects only, their
sidecars' /status is a stand-in, and the generations are applied as a restore would bring them:
already trained. It takes about five minutes, and exits with 1 if a target is missed.
"""

import argparse
import asyncio
import json
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import AsyncExitStack
from datetime import UTC, datetime
from pathlib import Path

import aiohttp
import yaml
from aiohttp import web

from smart_router.storage.store import StoreAddress
from smart_router_operator.api import names
from smart_router_operator.api.orders import TrainResult
from smart_router_operator.api.records import Record
from smart_router_operator.api.specs import GenerationSpec
from smart_router_operator.controller.state import Installation
from smart_router_operator.controller.webhook.injection import inject
from smart_router_operator.controller.writes import Write, create
from smart_router_operator.kube.client import AsyncCluster, own_cluster
from smart_router_operator.kube.requests import Kind

ROOT = Path(__file__).parents[2]
CLUSTER = ROOT / "tests/cluster/harness/cluster.sh"
EXAMPLE = ROOT / "docs/examples/support/app.yaml"
INSTALLATION = Installation("smart-router:0.1.0", StoreAddress(url="gs://unused"))
APPS_PER_NAMESPACE = PODS_PER_APP = 10
SHA256, NEVER = "a" * 64, "0 0 29 2 *"
MAX_SECONDS, MAX_MEGABYTES = 5, 300


def cluster(*words, stdin=None):
    subprocess.run([CLUSTER, *words], input=stdin, check=True, text=True, stdout=subprocess.DEVNULL)


def generation(namespace, app):
    spec = {"app": app, "retrain": {"schedule": NEVER}}
    record = Record(
        subject=f"{namespace}/{app}/{app}",
        line=app,
        line_id=app,
        intent=1,
        model=GenerationSpec(app=app).fingerprint(),
        outcome="accepted",
        result=TrainResult(outcome="passed", message="Restored", sha256=SHA256),
        finished_at=datetime.now(UTC),
    )
    annotations = {names.RECORD_ANNOTATION: record.model_dump_json()}
    return {"metadata": {"name": app, "annotations": annotations}, "spec": spec}


def injected_pod(template, app, number, port):
    """The example's agent with its sidecar, so that a pod is of a real size."""
    pod = json.loads(json.dumps(template))
    pod["metadata"] |= {"name": f"{app}-{number}"}
    pod["metadata"]["labels"][names.APP_LABEL] = app
    pod["metadata"]["annotations"] = {f"{names.GROUP}/status-port": str(port)}
    pod["spec"]["schedulerName"] = "none"
    for step in inject(pod, INSTALLATION).patch:
        pod["spec"][step["path"].removeprefix("/spec/")] = step["value"]
    return pod


def running():
    def container(name):
        state = {"running": {"startedAt": "2026-01-01T00:00:00Z"}}
        return [{"name": name, "state": state, "ready": True, "image": "x", "imageID": "x"}]

    status = {"phase": "Running", "podIP": "127.0.0.1", "containerStatuses": container("agent")}
    status["initContainerStatuses"] = container(names.SIDECAR_CONTAINER)
    return [{"op": "add", "path": "/status", "value": status}]


async def stand_in_sidecar(stack, app):
    async def status(_):
        return web.json_response({"mode": "active", "generation": app, "sha256": SHA256})

    server = web.Application()
    server.router.add_get("/status", status)
    runner = web.AppRunner(server, access_log=None)
    await runner.setup()
    stack.push_async_callback(runner.cleanup)
    await web.TCPSite(runner, "127.0.0.1", 0, backlog=1024).start()
    return runner.addresses[0][1]


async def populate(api, stack, apps):
    template = next(yaml.safe_load_all(EXAMPLE.read_text()))["spec"]["template"]
    ports = {app: await stand_in_sidecar(stack, app) for app in {app for _, app in apps}}

    async def add_pod(namespace, app, number):
        pod = create(Kind.POD, injected_pod(template, app, number, ports[app]))
        await api.write(namespace, pod)
        await api.write(namespace, Write("status", Kind.POD, pod.name, running()))

    for namespace, app in apps:
        spec = {"mode": "active", "routeFraction": 1, "watchdog": {"schedule": NEVER}}
        await api.write(namespace, create(Kind.HOLDOUT, {"metadata": {"name": app}, "spec": spec}))
        await api.write(namespace, create(Kind.GENERATION, generation(namespace, app)))
        await asyncio.gather(*(add_pod(namespace, app, n) for n in range(PODS_PER_APP)))


async def start_operator(stack, pki, tls):
    for ours, theirs in {"tls.crt": "apiserver.crt", "tls.key": "apiserver.key"}.items():
        (tls / ours).write_bytes((pki / theirs).read_bytes())
    (tls / "ca.crt").write_bytes((pki / "ca.crt").read_bytes())
    operator = await asyncio.create_subprocess_exec(
        *(sys.executable, "-m", "smart_router_operator", "operator", "--json", f"--tls-dir={tls}"),
        *(f"--image={INSTALLATION.image}", f"--store={INSTALLATION.store.url}"),
        *("--host=127.0.0.1", "--webhook-port=0", "--metrics-port=0"),
        stdout=subprocess.PIPE,
        stderr=stack.enter_context((tls / "operator.log").open("a")),
    )
    stack.push_async_callback(operator.wait)
    stack.callback(operator.terminate)
    return operator.pid, json.loads(await operator.stdout.readline())["metricsPort"]


async def metric(port, pattern):
    async with aiohttp.request("GET", f"http://127.0.0.1:{port}/metrics") as response:
        found = re.findall(rf"^{pattern}\S* (\S+)$", await response.text(), re.MULTILINE)
    return sum(map(float, found))


async def until_serving(port, pods):
    started = time.monotonic()
    async with asyncio.timeout(900):
        while await metric(port, r'smart_router_operator_pods\S*state="serving"') < pods:
            await asyncio.sleep(1)
    return time.monotonic() - started


async def reaction(api, namespace, app):
    """From an edit of a Holdout until every pod has been told of the new rollout."""
    started = time.monotonic()
    await api.write(namespace, Write("patch", Kind.HOLDOUT, app, {"spec": {"routeFraction": 0.5}}))
    while time.monotonic() - started < 60:
        rollout = await api.get(Kind.CONFIG_MAP, namespace, names.rollout_name(app))
        selector = f"{names.APP_LABEL}={app}"
        pods = api.each(Kind.POD, namespace, only_metadata=True, labelSelector=selector)
        told = {pod["metadata"]["annotations"][names.ROLLOUT_ANNOTATION] async for pod in pods}
        split = json.loads(rollout["data"]["rollout.json"])["split"]
        if split["routeFraction"] == 0.5 and told == {rollout["metadata"]["resourceVersion"]}:
            break
        await asyncio.sleep(0.05)
    return time.monotonic() - started


OURS = Kind.GENERATION, Kind.HOLDOUT, Kind.CONFIG_MAP, Kind.JOB, Kind.CRON_JOB


async def versions(api):
    """Read from the API server, so that the operator's own count of writes need not be trusted."""
    return {
        (each["metadata"]["uid"], each["metadata"]["resourceVersion"])
        for kind in (*OURS, Kind.POD, Kind.EVENT, Kind.SECRET)
        async for each in api.each(kind, None, only_metadata=True)
        if each["metadata"]["namespace"].startswith("team-")
    }


def peak_megabytes(pid):
    return int(re.search(r"VmHWM:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) / 1000


async def measure(apps, pki, tls, idle_seconds):
    pods = len(apps) * PODS_PER_APP
    async with AsyncExitStack() as stack:
        api = AsyncCluster(own_cluster())
        await populate(api, stack, apps)
        async with AsyncExitStack() as first:
            pid, port = await start_operator(first, pki, tls)
            print(f"first start: {pods} pods counted in {await until_serving(port, pods):.0f} s")
            times = [await reaction(api, *app) for app in apps[:: max(1, len(apps) // 20)]]
            print(f"a change: median {statistics.median(times):.2f} s, worst {max(times):.2f} s")
            await asyncio.sleep(5)  # the last change's CronJobs and statuses
            peak = peak_megabytes(pid)
        before = await versions(api)
        pid, port = await start_operator(stack, pki, tls)
        print(f"restart: {pods} pods counted in {await until_serving(port, pods):.0f} s")
        await asyncio.sleep(idle_seconds / 2)
        cpu = await metric(port, "process_cpu_seconds_total")
        await asyncio.sleep(idle_seconds / 2)
        cpu = (await metric(port, "process_cpu_seconds_total") - cpu) / (idle_seconds / 2)
        sent = await metric(port, "smart_router_operator_writes_total")
        changed = len(await versions(api) - before)
        print(f"restart and {idle_seconds} s idle: {sent:.0f} writes, {changed} objects changed")
        peak = max(peak, peak_megabytes(pid))
        print(f"idle CPU: {cpu:.1%} of a core. Peak memory: {peak:.0f} MB")
    return max(times) <= MAX_SECONDS and peak < MAX_MEGABYTES and sent == changed == 0


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--apps", type=int, default=200)
    parser.add_argument("--idle-seconds", type=int, default=140, help="two resyncs and audits")
    options = parser.parse_args()
    slots = (divmod(number, APPS_PER_NAMESPACE) for number in range(options.apps))
    apps = [(f"team-{team}", f"app-{app}") for team, app in slots]
    with tempfile.TemporaryDirectory() as scratch:
        data = Path(scratch, "cluster/data")
        os.environ.pop("KUBERNETES_SERVICE_HOST", None)
        os.environ["TESTCLUSTER_DIR"] = str(data.parent)
        os.environ["KUBECONFIG"] = str(data / "admin.kubeconfig")
        cluster("up", "--control-plane-only")
        try:
            spaces = [
                {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}}
                for name in dict(apps)
            ]
            kubectl = ("run", "kubectl")
            cluster(*kubectl, "create", "-f", ROOT / "crds", "-f-", stdin=yaml.dump_all(spaces))
            cluster(*kubectl, "wait", "--for=condition=Established", "crd", "--all")
            cluster(*kubectl, "wait", "--for=create", "sa/default", "-n", apps[-1][0])
            met = asyncio.run(measure(apps, data / "pki", Path(scratch), options.idle_seconds))
        finally:
            cluster("down")
    sys.exit(0 if met else 1)


if __name__ == "__main__":
    main()
