"""The faults of test_containment.py take a minute to show, so the other tests here run first."""

import base64
from pathlib import Path

import pytest

from tests.cluster.app import day_zero, resource
from tests.cluster.kube import Namespace, deployment, pod, run, until

_DENY_OUR_CONTAINER = """
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: meddler}
spec:
  matchConstraints:
    objectSelector: {matchLabels: {smartrouter.dev/app: denied}}
    resourceRules: [{apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE]}]
  validations: [{expression: "!has(object.spec.initContainers)", message: that image is not ours}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: meddler}
spec: {policyName: meddler, validationActions: [Deny]}
"""


def start_meddler(cluster, folder):
    key, cert, host = folder / "tls.key", folder / "tls.crt", f"meddler.{cluster.name}.svc"
    options = f"-x509 -newkey rsa:2048 -nodes -subj /CN=m -addext subjectAltName=DNS:{host}"
    run("openssl", "req", *options.split(), "-keyout", key, "-out", cert)
    cluster.kubectl("create", "secret", "tls", "meddler", f"--key={key}", f"--cert={cert}")
    container = {
        "command": ["python", "-c", Path(__file__).with_name("meddler.py").read_text()],
        "volumeMounts": [{"name": "tls", "mountPath": "/tls"}],
        "resources": {},
    }
    volumes = [{"name": "tls", "secret": {"secretName": "meddler"}}]
    server = pod("meddler", container=container, volumes=volumes, terminationGracePeriodSeconds=1)
    server["metadata"]["labels"] = {"run": "meddler"}
    cluster.apply(server)
    cluster.kubectl("expose", "pod/meddler", "--port=443", "--target-port=8443")
    hook = {
        "name": "meddler.example.com",
        "admissionReviewVersions": ["v1"],
        "sideEffects": "None",
        "reinvocationPolicy": "IfNeeded",
        "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": cluster.name}},
        "rules": [
            {
                "apiGroups": [""],
                "apiVersions": ["v1"],
                "resources": ["pods"],
                "operations": ["CREATE"],
            }
        ],
        "clientConfig": {
            "service": {"name": "meddler", "namespace": cluster.name},
            "caBundle": base64.b64encode(cert.read_bytes()).decode(),
        },
    }
    header = {
        "apiVersion": "admissionregistration.k8s.io/v1",
        "kind": "MutatingWebhookConfiguration",
    }
    # Webhooks run in the order of their names.
    cluster.apply(header | {"metadata": {"name": "z-meddler"}, "webhooks": [hook]})
    cluster.kubectl("apply", "-f", "-", stdin=_DENY_OUR_CONTAINER)
    until(lambda: "absent" in cluster.admit(pod("unpullable", "unpullable")).text)
    until(lambda: "not ours" in cluster.admit(pod("denied", "denied")).text)


@pytest.fixture(scope="package", autouse=True)
def hostile(api, system, default, tmp_path_factory):
    """A namespace in which another webhook and a policy get in the sidecar's way."""
    until(system.injects)
    cluster = Namespace(api, "hostile").create()
    start_meddler(cluster, tmp_path_factory.mktemp("meddler"))
    for app in ("unpullable", "unstartable", "stripped", "denied", "crashing"):
        cluster.apply(resource("Holdout", app, mode="shadow"), deployment(app))
    for name in ("samples", "support-tools"):
        cluster.apply(default.get("configmaps", name) | {"metadata": {"name": name}})
    cluster.apply(day_zero("meshed", "meshed"))
    yield cluster
    policy = "validatingadmissionpolicy/meddler", "validatingadmissionpolicybinding/meddler"
    cluster.kubectl("delete", "mutatingwebhookconfiguration/z-meddler", *policy)
    cluster.kubectl("delete", "namespace", cluster.name, "--wait=false")
