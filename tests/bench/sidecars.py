"""What the sidecar's benchmarks share: a corpus, a serving sidecar, and readings of its process."""

import argparse
import http.client
import json
import os
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

from smart_router.storage import history
from tests.support.sidecar import running_sidecar

ACTIVE = ("--mode", "active", "--route-fraction", 1, "--holdout-fraction", 0)


def parser(description):
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("corpus", type=Path, help="holds tools.json and {train,test}.jsonl.gz")
    parser.add_argument("--artifact", type=Path, help="use this, and do not train")
    return parser


def tools_of(corpus):
    return json.loads((corpus / "tools.json").read_bytes())


def openings_of(corpus):
    path = corpus / "test.jsonl.gz"
    return [session.opening for session in history.decode(path.read_bytes(), str(path))]


@contextmanager
def trained(corpus, artifact):
    """The given router, or else one that is trained on the corpus."""
    with tempfile.TemporaryDirectory() as folder:
        if artifact is None:
            artifact = Path(folder, "router")
            files = ["--catalog", corpus / "tools.json", "--history", corpus / "train.jsonl.gz"]
            train = [sys.executable, "-m", "smart_router_operator", "train", *files]
            subprocess.run([*train, "--out", artifact], check=True, stdout=subprocess.DEVNULL)
        yield artifact


@contextmanager
def serving(corpus, artifact):
    """An active sidecar that records to a folder, with the corpus's trained router."""
    with (
        trained(corpus, artifact) as router,
        tempfile.TemporaryDirectory() as folder,
        running_sidecar("--artifact", router, "--store", folder, *ACTIVE) as sidecar,
    ):
        yield sidecar


class Connection:
    """The lightest client at hand, since its time is part of what is measured."""

    def __init__(self, sidecar):
        self._http = http.client.HTTPConnection("127.0.0.1", sidecar.port)

    def post(self, path, body):
        self._http.request("POST", path, json.dumps(body).encode())
        reply = self._http.getresponse()
        answer = json.load(reply)
        assert reply.status == 200, answer
        return answer


def megabytes(sidecar, field="VmRSS"):
    status = Path(f"/proc/{sidecar.process.pid}/status").read_text()
    return int(status.split(f"{field}:")[1].split()[0]) / 1024


def cpu_seconds(sidecar):
    return cpu_seconds_of(sidecar.process.pid)


def cpu_seconds_of(pid):
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def print_load():
    print(f"load average {os.getloadavg()[0]:.1f} on {os.cpu_count()} cores")
