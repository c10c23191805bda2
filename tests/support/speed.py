"""Fixtures that spare a test the waits and the set-up which it is not about."""

import os
import ssl

import certifi
import pytest

_BUNDLES = ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "NODE_EXTRA_CA_CERTS")


@pytest.fixture(autouse=True)
def no_public_certificates(monkeypatch):
    """Each new client or proxy would spend longer on loading them than a test takes."""
    public = {certifi.where(), *map(os.environ.get, _BUNDLES)} - {None}
    load = ssl.SSLContext.load_verify_locations

    def load_unless_public(context, cafile=None, capath=None, cadata=None):
        if cafile not in public:
            load(context, cafile, capath, cadata)

    monkeypatch.setattr(ssl.SSLContext, "load_verify_locations", load_unless_public)


@pytest.fixture
def quick_polls(monkeypatch):
    """A front end hears of a change in the sidecar's state within milliseconds."""
    monkeypatch.setattr("smart_router.client.link.POLL_SECONDS", 0.01)
