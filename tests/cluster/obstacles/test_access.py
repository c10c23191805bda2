"""Who may do what: the operator in the API, and each token in the store."""

import pytest

from smart_router.storage.builtin import OBJECTS_ROUTE, TOKEN_HEADER
from smart_router.storage.store import JOB_AUDIENCE, SIDECAR_AUDIENCE
from tests.cluster.kube import RELEASE


@pytest.mark.parametrize(
    ("verb", "what"),
    [
        ("get", "secrets"),
        ("list", "secrets"),
        ("watch", "secrets"),
        ("update", "secrets"),
        ("patch", "secrets"),
        ("delete", "secrets"),
        ("create", "pods"),
        ("update", "resourcequotas"),
        ("create", "pods/exec"),
        ("create", "serviceaccounts/token"),
        ("get", "nodes"),
    ],
)
def test_the_operator_may_not(system, default, verb, what):
    assert default.allows(system.account("operator"), "list", "pods")
    assert not default.allows(system.account("operator"), verb, what)
    assert not system.allows(system.account("operator"), verb, what)


def test_the_store_may_not_even_read(system, default):
    assert not default.allows(system.account("store"), "list", "pods")
    assert not system.allows(system.account("store"), "get", "secrets")


def test_the_store_confines_real_tokens(system, default):
    url = system.path("services", f"https:{RELEASE}-store:443/proxy{OBJECTS_ROUTE}")

    def token(namespace, audience, *options):
        return namespace.kubectl("create", "token", "default", f"--audience={audience}", *options)

    def status(method, token):
        key, headers = "default/scratch/reports/one.json", {TOKEN_HEADER: token.strip()}
        body = b"{}" if method == "PUT" else None
        return system.api.request(method, url + key, headers=headers, content=body).status_code

    default.kubectl("create", "secret", "generic", "anchor")
    binding = ["--bound-object-kind=Secret", "--bound-object-name=anchor"]
    revoked = token(default, JOB_AUDIENCE, *binding)
    default.delete("secrets", "anchor")

    job = token(default, JOB_AUDIENCE)
    assert [status("PUT", job), status("PUT", job), status("GET", job)] == [201, 409, 200]
    assert status("GET", token(system, JOB_AUDIENCE)) == 403
    assert status("GET", token(default, SIDECAR_AUDIENCE)) == 403
    assert status("GET", token(default, "another.example")) == 401
    assert status("GET", revoked) == 401
